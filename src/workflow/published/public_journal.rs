//! Builds the journal of a published run. It has the samples of the run's current points, and nothing private.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::privacy::{UserIdentity, map_text, mapped};
use crate::config::experiment::PORTABLE_KEYS;
use crate::model::{
    Error, Failure, InvocationStart, Key, Phase, PointRecord, Record, Result, SamplingEnd, Status, StopReason, Value,
};
use crate::results::journal::{self, History};
use crate::results::run::Run;

/// Removes the settings that belong to a site, or that refer to earlier runs, from an experiment and from its profiles
/// and overrides.
pub fn remove_site_settings(tree: &mut Json) {
    let Some(layer) = tree.as_object_mut() else { return };
    layer.retain(|key, _| key != "site" && key != "extends");
    for (key, value) in layer.iter_mut() {
        match (key.as_str(), value) {
            ("slurm", Json::Object(slurm)) => slurm.retain(|key, _| PORTABLE_KEYS.contains(&key.as_str())),
            ("search", Json::Object(search)) => drop(search.shift_remove("warm_start")),
            ("profile", Json::Object(profiles)) => profiles.values_mut().for_each(remove_site_settings),
            ("override", Json::Array(overrides)) => overrides.iter_mut().for_each(remove_site_settings),
            _ => {}
        }
    }
    layer.retain(|key, value| key != "slurm" || value.as_object().is_none_or(|slurm| !slurm.is_empty()));
}

/// The `start` record to publish. It describes one unsharded invocation, without site settings or the user's name.
pub fn public_start(start: &InvocationStart, identity: &UserIdentity) -> InvocationStart {
    let hide = |text: &str| identity.hide(text);
    let mut public = mapped(&InvocationStart { invocation: 1, shard: None, team: None, ..start.clone() }, &|text| {
        identity.mark(text)
    });
    remove_site_settings(&mut public.experiment);
    public.sets.retain(|set| {
        let key = set.split('=').next().unwrap_or_default().trim();
        match key.strip_prefix("slurm.") {
            Some(key) => PORTABLE_KEYS.contains(&key),
            None => !["site", "slurm", "search.warm_start", "host.name"].iter().any(|private| key.starts_with(private)),
        }
    });
    public.machine.name = hide(&start.machine.name);
    public.git.iter_mut().flat_map(|git| &mut git.branch).for_each(|branch| *branch = hide(branch));
    public.tools = start.tools.iter().map(|(tool, version)| (hide(tool), hide(version))).collect();
    if let Some(Value::Table(host)) = public.layout.facts.get_mut("host") {
        std::sync::Arc::make_mut(host).insert("name".into(), public.machine.name.as_str().into());
    }
    public
}

/// A failure without the program's output, which follows the first colon of the reason and may hold anything. The
/// reason for an unsupported or a wrong point is kept whole.
fn public_failure(failure: &Failure, identity: &UserIdentity) -> Failure {
    let reason = match failure.status {
        Status::Unsupported | Status::Wrong => &failure.reason,
        _ => failure.reason.split(": ").next().unwrap_or_default(),
    };
    Failure::new(failure.status, identity.hide(reason))
}

/// Encodes a run as one journal, as if a single invocation had measured it. Warm-ups and replaced samples are left
/// out.
pub fn encode(run: &Run, start: InvocationStart, identity: &UserIdentity) -> Result<Vec<u8>> {
    let (mut bytes, mut first_error) = (Vec::new(), None);
    let mut write = |record: Record| first_error = first_error.take().or(journal::encode(&record, &mut bytes).err());
    write(Record::Format(journal::FORMAT));
    for (index, result) in run.points().iter().enumerate() {
        let mut values = serde_json::json!(run.names().zip(&result.point).collect::<indexmap::IndexMap<_, _>>());
        map_text(&mut values, &|text| identity.mark(text));
        let values = serde_json::from_value(values).map_err(Error::machine)?;
        let baseline = run.problems()[result.problem].baseline == Some(index);
        write(Record::Point(PointRecord {
            invocation: 1,
            key: result.key,
            values,
            baseline,
            side: None,
            position: None,
        }));
    }
    let time = start.time.clone();
    write(Record::Start(Box::new(start)));
    let keys: HashSet<Key> = run.points().iter().map(|result| result.key).collect();
    let journals = journal::files_in(run.folder());
    for path in &journals {
        journal::read(path, |record| match record {
            Record::Sample(mut sample)
                if sample.phase != Phase::Warmup && !sample.replaced && keys.contains(&sample.key) =>
            {
                sample.labels.values_mut().chain([&mut sample.node]).for_each(|text| *text = identity.hide(text));
                write(Record::Sample(sample));
            }
            _ => {}
        })?;
    }
    for result in run.points() {
        let (key, stopped) = (result.key, result.stopped);
        let failure = result.failure.as_ref().map(|failure| public_failure(failure, identity));
        if stopped != StopReason::Unfinished || failure.is_some() {
            write(Record::End(SamplingEnd { key, phase: Phase::Explore, stopped, failure, limit: None }));
        }
    }
    let stages = History::read(&journals)?.final_stages.into_values();
    let stages = stages.filter(|stage| stage.finalists.iter().all(|key| keys.contains(key)));
    stages
        .map(Record::FinalStage)
        .chain(run.is_finished().then_some(Record::Finish(run.finish_record(time))))
        .for_each(write);
    first_error.map_or(Ok(bytes), |error| Err(Error::machine(error)))
}
