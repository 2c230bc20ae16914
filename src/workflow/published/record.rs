//! The journal of a published run: the current points' samples, and nothing private.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::privacy::{Identity, map_text, mapped};
use crate::config::experiment::PORTABLE_KEYS;
use crate::model::{
    End, Error, Failure, Finish, Key, Phase, PointRecord, Record, Result, Start, Status, Stopped, Value,
};
use crate::results::journal::{self, History};
use crate::results::run::Run;

/// Removes what belongs to a site, and to earlier runs, from an experiment.
pub fn drop_site_settings(tree: &mut Json) {
    let Some(layer) = tree.as_object_mut() else { return };
    layer.retain(|key, _| key != "site" && key != "extends");
    for (key, value) in layer.iter_mut() {
        match (key.as_str(), value) {
            ("slurm", Json::Object(slurm)) => slurm.retain(|key, _| PORTABLE_KEYS.contains(&key.as_str())),
            ("search", Json::Object(search)) => drop(search.shift_remove("warm_start")),
            ("profile", Json::Object(profiles)) => profiles.values_mut().for_each(drop_site_settings),
            ("override", Json::Array(overrides)) => overrides.iter_mut().for_each(drop_site_settings),
            _ => {}
        }
    }
    layer.retain(|key, value| key != "slurm" || value.as_object().is_none_or(|slurm| !slurm.is_empty()));
}

pub fn public_start(start: &Start, identity: &Identity) -> Start {
    let hide = |text: &str| identity.hide(text);
    let mut public = mapped(&Start { sitting: 1, share: None, ..start.clone() }, &|text| identity.mark(text));
    drop_site_settings(&mut public.experiment);
    let is_public = |set: &String| {
        let key = set.split('=').next().unwrap_or_default().trim();
        key.strip_prefix("slurm.").map_or(
            !["site", "slurm", "search.warm_start", "host.name"].iter().any(|private| key.starts_with(private)),
            |key| PORTABLE_KEYS.contains(&key),
        )
    };
    public.sets.retain(is_public);
    public.machine.name = hide(&start.machine.name);
    public.git.iter_mut().flat_map(|git| &mut git.branch).for_each(|branch| *branch = hide(branch));
    public.tools = start.tools.iter().map(|(tool, version)| (hide(tool), hide(version))).collect();
    if let Some(Value::Table(host)) = public.layout.facts.get_mut("host") {
        std::sync::Arc::make_mut(host).insert("name".into(), public.machine.name.as_str().into());
    }
    public
}

/// What a program printed may hold anything, so only runner's own words are kept.
fn public_failure(failure: &Failure, identity: &Identity) -> Failure {
    let reason = match failure.status {
        Status::Unsupported | Status::Wrong => &failure.reason,
        _ => failure.reason.split(": ").next().unwrap_or_default(),
    };
    Failure::new(failure.status, identity.hide(reason))
}

pub fn journal(run: &Run, start: Start, identity: &Identity) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut failed = None;
    let mut write = |record: Record| failed = failed.take().or(journal::encode(&record, &mut bytes).err());
    write(Record::Format(journal::FORMAT));
    for (index, outcome) in run.points().iter().enumerate() {
        let mut values = serde_json::json!(run.names().zip(&outcome.point).collect::<indexmap::IndexMap<_, _>>());
        map_text(&mut values, &|text| identity.mark(text));
        let (values, baseline) = (
            serde_json::from_value(values).map_err(Error::machine)?,
            run.problems()[outcome.problem].baseline == Some(index),
        );
        write(Record::Point(PointRecord { sitting: 1, key: outcome.key, values, baseline, side: None, place: None }));
    }
    let time = start.time.clone();
    write(Record::Start(Box::new(start)));
    let (keys, journals): (HashSet<Key>, _) =
        (run.points().iter().map(|outcome| outcome.key).collect(), journal::files_in(run.folder()));
    for path in &journals {
        journal::read(path, |record| match record {
            Record::Sample(mut sample) if sample.phase != Phase::Warmup && keys.contains(&sample.key) => {
                sample.labels.values_mut().chain([&mut sample.node]).for_each(|text| *text = identity.hide(text));
                write(Record::Sample(sample));
            }
            _ => {}
        })?;
    }
    for outcome in
        run.points().iter().filter(|outcome| outcome.stopped != Stopped::Unfinished || outcome.failure.is_some())
    {
        let failure = outcome.failure.as_ref().map(|failure| public_failure(failure, identity));
        write(Record::End(End {
            key: outcome.key,
            phase: Phase::Explore,
            stopped: outcome.stopped,
            failure,
            limit: None,
        }));
    }
    let heats = History::read(&journals)?
        .heats
        .into_values()
        .filter(|heat| heat.finalists.iter().all(|key| keys.contains(key)));
    heats
        .map(Record::FinalStage)
        .chain(run.is_finished().then_some(Record::Finish(Finish { time })))
        .for_each(&mut write);
    failed.map_or(Ok(bytes), |error| Err(Error::machine(error)))
}
