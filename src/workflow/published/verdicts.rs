//! Whether a new run bears out a published one.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;

use super::manifest::Kept;
use super::privacy::{Identity, mapped};
use super::unpack::Rerun;
use crate::math::stats::{self, Interval};
use crate::model::{InputFile, Key, Phase, Start, Stopped, Tolerance};
use crate::results::run::{Claim, Run};

/// The circumstances in which figures can be expected to repeat.
const HARDWARE: [&str; 3] = ["processor", "number of cores", "device"];

pub struct Figure {
    /// Among the published points.
    pub point: usize,
    pub metric: usize,
    pub published: f64,
    pub measured: Option<f64>,
    /// Of measured ÷ published.
    pub interval: Option<Interval>,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Reproduced,
    /// Outside the tolerance, but the noise may be why.
    Inconclusive,
    Differs,
    Failed,
    /// It wasn't measured, or the backend declined it.
    Missing,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["reproduced", "inconclusive", "differs", "failed", "missing"][self as usize]
    }
}

pub struct Reproduction {
    pub figures: Vec<Figure>,
    /// Each as it came out now, with the published verdict.
    pub claims: Vec<(Claim, Option<Claim>)>,
    /// What differs, with its published value and its present one.
    pub differences: Vec<(String, String, String)>,
    pub is_like_hardware: bool,
    pub tolerance: Tolerance,
    is_finished: bool,
}

impl Rerun<'_> {
    /// `stand_ins` are circumstances that the command line gives in place of the real ones.
    pub fn differences(
        &self,
        start: &Start,
        stand_ins: &IndexMap<String, String>,
        identity: &Identity,
    ) -> Vec<(String, String, String)> {
        let before = self.run.start().circumstances();
        let now = start
            .circumstances()
            .into_iter()
            .map(|(what, fact)| (identity.hide(&what), identity.hide(stand_ins.get(&what).unwrap_or(&fact))));
        let changed = |(what, fact): (String, String)| {
            let earlier = before.get(&what).map_or("none", String::as_str);
            (earlier != fact).then(|| (what, earlier.into(), fact))
        };
        now.filter_map(changed).collect()
    }

    pub fn judge(&self, new: &Run, stand_ins: &IndexMap<String, String>, identity: &Identity) -> Reproduction {
        let (old, mut differences) = (self.run, self.differences(new.start(), stand_ins, identity));
        for entry in self.published.manifest.files.iter().filter(|entry| entry.kept == Kept::Outside) {
            let is_namesake = |input: &&InputFile| {
                Path::new(&input.path).is_absolute()
                    && Path::new(&input.path).file_name() == Path::new(&entry.path).file_name()
            };
            let Some((path, hash)) =
                new.files().find(is_namesake).and_then(|input| Some((&input.path, input.hash?.to_string())))
            else {
                continue;
            };
            let (then, now) =
                (format!("{} ({:.8})", entry.path, entry.blake3), format!("{} ({hash:.8})", identity.mark(path)));
            differences.extend((then != now).then(|| ("a program or input".into(), then, now)));
        }
        let identify = |run: &Run, point: usize, marks: &dyn Fn(&str) -> String| {
            let params =
                run.layout().params.iter().zip(run.points()[point].point.iter().map(|value| mapped(value, marks)));
            Key::of(&params.collect::<std::collections::BTreeMap<_, _>>())
        };
        let counterparts: HashMap<Key, usize> =
            (0..new.points().len()).map(|point| (identify(new, point, &str::to_owned), point)).collect();
        let declared = &old.start().experiment["metrics"];
        let is_figure = |metric: &usize| {
            *metric == old.primary_metric() || declared[&old.metrics()[*metric].name].get("better").is_some()
        };
        let mut figures = Vec::new();
        for point in self.chosen() {
            let counterpart = counterparts.get(&identify(old, point, &|text| identity.unmark(text))).copied();
            figures.extend(
                (0..old.metrics().len())
                    .filter(is_figure)
                    .filter_map(|metric| figure(old, point, metric, new, counterpart)),
            );
        }
        let earlier = Claim::all(old);
        let with_earlier = |claim: Claim| {
            let published = earlier.iter().find(|known| known.name == claim.name).cloned();
            (claim, published)
        };
        Reproduction {
            figures,
            claims: Claim::all(new).into_iter().map(with_earlier).collect(),
            is_like_hardware: differences.iter().all(|(what, ..)| !HARDWARE.contains(&what.as_str())),
            differences,
            tolerance: new.layout().reference.tolerance,
            is_finished: new.is_finished(),
        }
    }
}

/// A finalist's fresh samples where it has them, since the earlier ones were picked for being good.
fn readings(run: &Run, point: usize, metric: usize) -> (Vec<f64>, bool) {
    let outcome = &run.points()[point];
    let is_finalist = !outcome.finals.is_empty();
    (
        run.series(point, if is_finalist { Phase::Final } else { Phase::Explore }, metric),
        is_finalist || outcome.stopped == Stopped::Done,
    )
}

fn tolerance(run: &Run, metric: &str) -> Tolerance {
    let reference = &run.layout().reference;
    let has_its_unit = match &reference.figures[..] {
        [] => metric == run.layout().watched,
        figures => figures.iter().any(|figure| figure.metric == metric),
    };
    if matches!(reference.tolerance, Tolerance::Absolute(_)) && !has_its_unit {
        Tolerance::default()
    } else {
        reference.tolerance
    }
}

fn figure(old: &Run, point: usize, metric: usize, new: &Run, counterpart: Option<usize>) -> Option<Figure> {
    let (name, (before, was_complete)) = (&old.metrics()[metric].name, readings(old, point, metric));
    let published = stats::median(&before)?;
    let (after, is_complete) =
        counterpart.zip(new.metric(name).ok()).map(|(point, metric)| readings(new, point, metric)).unwrap_or_default();
    let measured = stats::median(&after);
    let are_positive = [&before, &after].iter().all(|series| series.first().is_some_and(|least| *least > 0.0));
    let interval = are_positive.then(|| stats::ratio_interval(&after, &before)).flatten();
    let admits = |found: f64| tolerance(new, name).admits(published, found);
    let verdict = match measured {
        None if counterpart.is_some_and(|point| new.points()[point].status().is_fault()) => Verdict::Failed,
        None => Verdict::Missing,
        Some(found) if admits(found) => Verdict::Reproduced,
        // A point that was dropped from a race has too few samples to refute anything.
        Some(_) if !(was_complete && is_complete) => Verdict::Inconclusive,
        Some(_) if interval.is_some_and(|Interval { low, high }| admits(published * 1_f64.clamp(low, high))) => {
            Verdict::Inconclusive
        }
        Some(_) => Verdict::Differs,
    };
    Some(Figure { point, metric, published, measured, interval, verdict })
}

impl Reproduction {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.figures.iter().filter(|figure| figure.verdict == verdict).count()
    }

    /// A claim that was published as false isn't refuted by being false again.
    fn refuted_claims(&self) -> usize {
        let is_false = |claim: &Claim| claim.holds == Some(false);
        self.claims.iter().filter(|(now, then)| is_false(now) && !then.as_ref().is_some_and(is_false)).count()
    }

    pub fn is_negative(&self) -> bool {
        self.refuted_claims() > 0
            || !self.is_finished
            || self.count(Verdict::Failed) > 0
            || (self.count(Verdict::Missing) > 0 && self.count(Verdict::Missing) == self.figures.len())
            || (self.is_like_hardware && self.count(Verdict::Differs) > 0)
    }

    /// Whether nothing that decides is inconclusive, and something does decide.
    pub fn is_certain(&self) -> bool {
        let is_open = |(now, then): &(Claim, Option<Claim>)| {
            now.holds.is_none() && then.as_ref().is_none_or(|then| then.holds.is_some())
        };
        let figures_agree = self.count(Verdict::Reproduced) == self.figures.len();
        !self.claims.iter().any(is_open)
            && if self.is_like_hardware {
                figures_agree
            } else {
                self.claims.iter().any(|(now, _)| now.holds.is_some())
            }
    }

    /// The answer, and what it rests on.
    pub fn conclusion(&self) -> (&'static str, Vec<String>) {
        let answer = match () {
            () if self.is_negative() => "Not reproduced.",
            () if self.is_certain() => "Reproduced.",
            () => "Nothing is refuted, but not all could be confirmed.",
        };
        let tally = |words: &mut dyn Iterator<Item = &'static str>| {
            let mut counts: IndexMap<&str, usize> = IndexMap::new();
            words.for_each(|word| *counts.entry(word).or_default() += 1);
            let counts: Vec<String> = counts.iter().map(|(word, count)| format!("{count} {word}")).collect();
            if counts.is_empty() { "none".into() } else { counts.join(", ") }
        };
        let basis = match self.is_like_hardware {
            true => format!("The hardware is alike, so figures are held to {}", self.tolerance),
            false => "The hardware differs, so the claims decide".into(),
        };
        let figures = tally(&mut self.figures.iter().map(|figure| figure.verdict.name()));
        let claims = tally(&mut self.claims.iter().map(|(claim, _)| claim.verdict()));
        (answer, vec![format!("{basis}."), format!("Figures: {figures}."), format!("Claims: {claims}.")])
    }
}
