//! Compares a new run with a published one, and decides whether its figures and claims are reproduced.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use indexmap::IndexMap;

use super::manifest::FileStorage;
use super::privacy::{UserIdentity, mapped};
use super::rerun::Rerun;
use crate::math::stats::{self, Interval};
use crate::model::{InputFile, InvocationStart, Key, Phase, StopReason, Tolerance};
use crate::results::run::{Claim, Run};

/// The facts that must be the same on two machines for their figures to be expected to agree.
const HARDWARE_FACTS: [&str; 3] = ["processor", "number of cores", "device"];

/// The published and the new median of one metric at one point.
pub struct Figure {
    /// The point's index in the published run.
    pub point: usize,
    /// The metric's index in the published run.
    pub metric: usize,
    pub published: f64,
    pub measured: Option<f64>,
    /// The confidence interval of `measured / published`.
    pub interval: Option<Interval>,
    pub verdict: FigureVerdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FigureVerdict {
    /// The new median is within the tolerance.
    Reproduced,
    /// The new median is outside the tolerance, but noise may be the reason.
    Inconclusive,
    /// The new median is outside the tolerance, and so is its whole interval.
    Differs,
    Failed,
    /// The point wasn't measured, or the backend declined it.
    Missing,
}

impl FigureVerdict {
    pub fn name(self) -> &'static str {
        ["reproduced", "inconclusive", "differs", "failed", "missing"][self as usize]
    }
}

/// The name of a fact about the machine or the tools, its published value, and its present value.
type Difference = (String, String, String);

/// How a new run compares with the published one.
pub struct Reproduction {
    pub figures: Vec<Figure>,
    /// Each claim as evaluated on the new run, and on the published run if that has it.
    pub claims: Vec<(Claim, Option<Claim>)>,
    pub differences: Vec<Difference>,
    /// Whether the figures count towards the conclusion. On other hardware, only the claims do.
    is_similar_hardware: bool,
    tolerance: Tolerance,
    is_finished: bool,
}

impl Rerun<'_> {
    /// How the machine and the tools of `start` differ from the published ones. `overrides` holds the facts that
    /// `--set host.…` gives in place of the real ones.
    pub fn differences(
        &self,
        start: &InvocationStart,
        overrides: &IndexMap<String, String>,
        identity: &UserIdentity,
    ) -> Vec<Difference> {
        let published = self.run.start().environment();
        let difference = |(name, value): (String, String)| {
            let (name, value) = (identity.hide(&name), identity.hide(overrides.get(&name).unwrap_or(&value)));
            let before = published.get(&name).map_or("none", String::as_str);
            (before != value).then(|| (name, before.into(), value))
        };
        start.environment().into_iter().filter_map(difference).collect()
    }

    /// Compares the run `new` with the published one. `overrides` is as for [`Self::differences`].
    pub fn compare(&self, new: &Run, overrides: &IndexMap<String, String>, identity: &UserIdentity) -> Reproduction {
        let (old, mut differences) = (self.run, self.differences(new.start(), overrides, identity));
        // A file outside the project, such as an installed program, is matched by its file name.
        for entry in self.published.manifest.files.iter().filter(|entry| entry.kept == FileStorage::Outside) {
            let has_same_name = |input: &&InputFile| {
                Path::new(&input.path).is_absolute()
                    && Path::new(&input.path).file_name() == Path::new(&entry.path).file_name()
            };
            let Some(InputFile { path, hash: Some(hash), .. }) = new.files().find(has_same_name) else { continue };
            let before = format!("{} ({:.8})", entry.path, entry.blake3);
            let after = format!("{} ({:.8})", identity.mark(path), hash.to_string());
            differences.extend((before != after).then(|| ("a program or input".into(), before, after)));
        }

        let point_id = |run: &Run, point: usize, map: &dyn Fn(&str) -> String| {
            let values = run.points()[point].point.iter().map(|value| mapped(value, map));
            Key::of(&run.layout().params.iter().zip(values).collect::<BTreeMap<_, _>>())
        };
        let new_points: HashMap<Key, usize> =
            (0..new.points().len()).map(|point| (point_id(new, point, &str::to_owned), point)).collect();
        let declared = &old.start().experiment["metrics"];
        let is_compared = |metric: &usize| {
            *metric == old.primary_metric() || declared[&old.metrics()[*metric].name].get("better").is_some()
        };
        let mut figures = Vec::new();
        for point in self.selected_points() {
            let new_point = new_points.get(&point_id(old, point, &|text| identity.unmark(text))).copied();
            let metrics = (0..old.metrics().len()).filter(is_compared);
            figures.extend(metrics.filter_map(|metric| compare_figure(old, point, metric, new, new_point)));
        }
        let published_claims = Claim::all(old);
        let with_published = |claim: Claim| {
            let published = published_claims.iter().find(|known| known.name == claim.name).cloned();
            (claim, published)
        };
        Reproduction {
            figures,
            claims: Claim::all(new).into_iter().map(with_published).collect(),
            is_similar_hardware: differences.iter().all(|(name, ..)| !HARDWARE_FACTS.contains(&name.as_str())),
            differences,
            tolerance: new.layout().reference.tolerance,
            is_finished: new.is_finished(),
        }
    }
}

/// A point's sorted values of a metric, and whether its sampling was completed.
///
/// A finalist was chosen because its exploration samples were good, so those are biased. Its samples from the final
/// stage are used instead.
fn readings(run: &Run, point: usize, metric: usize) -> (Vec<f64>, bool) {
    let result = &run.points()[point];
    let phase = if result.finals.is_empty() { Phase::Explore } else { Phase::Final };
    (run.series(point, phase, metric), phase == Phase::Final || result.stopped == StopReason::Done)
}

/// The tolerance for a metric. An absolute tolerance is in the unit of the reference's metrics, or of the primary
/// metric if there are no reference figures. Any other metric then gets the default tolerance.
fn tolerance(run: &Run, metric: &str) -> Tolerance {
    let reference = &run.layout().reference;
    let has_same_unit = match &reference.figures[..] {
        [] => metric == run.layout().primary_metric,
        figures => figures.iter().any(|figure| figure.metric == metric),
    };
    match reference.tolerance {
        Tolerance::Absolute(_) if !has_same_unit => Tolerance::default(),
        tolerance => tolerance,
    }
}

/// Compares a metric at a published point with the same one at `new_point`. It returns `None` if the published point
/// has no value of it.
fn compare_figure(old: &Run, point: usize, metric: usize, new: &Run, new_point: Option<usize>) -> Option<Figure> {
    let (name, (before, was_complete)) = (&old.metrics()[metric].name, readings(old, point, metric));
    let published = stats::median(&before)?;
    let (after, is_complete) =
        new_point.zip(new.metric(name).ok()).map(|(point, metric)| readings(new, point, metric)).unwrap_or_default();
    let measured = stats::median(&after);
    let are_positive = [&before, &after].iter().all(|series| series.first().is_some_and(|least| *least > 0.0));
    let interval = are_positive.then(|| stats::ratio_interval(&after, &before)).flatten();
    let is_within_tolerance = |value: f64| tolerance(new, name).accepts(published, value);
    // The interval reaches into the tolerance if the ratio in it that is nearest to 1 does.
    let reaches_tolerance = |Interval { low, high }| is_within_tolerance(published * 1_f64.clamp(low, high));
    let verdict = match measured {
        None if new_point.is_some_and(|point| new.points()[point].status().is_fault()) => FigureVerdict::Failed,
        None => FigureVerdict::Missing,
        Some(median) if is_within_tolerance(median) => FigureVerdict::Reproduced,
        // A point that racing dropped has too few samples to refute anything.
        Some(_) if !(was_complete && is_complete) => FigureVerdict::Inconclusive,
        Some(_) if interval.is_some_and(reaches_tolerance) => FigureVerdict::Inconclusive,
        Some(_) => FigureVerdict::Differs,
    };
    Some(Figure { point, metric, published, measured, interval, verdict })
}

impl Reproduction {
    fn count(&self, verdict: FigureVerdict) -> usize {
        self.figures.iter().filter(|figure| figure.verdict == verdict).count()
    }

    /// Whether the published run is not reproduced, in which case `reproduce` exits with 1.
    pub fn is_negative(&self) -> bool {
        // A claim that was published as false isn't refuted by being false again.
        let is_false = |claim: &Claim| claim.holds == Some(false);
        self.claims.iter().any(|(new, old)| is_false(new) && !old.as_ref().is_some_and(is_false))
            || !self.is_finished
            || self.count(FigureVerdict::Failed) > 0
            || (!self.figures.is_empty() && self.count(FigureVerdict::Missing) == self.figures.len())
            || (self.is_similar_hardware && self.count(FigureVerdict::Differs) > 0)
    }

    /// Whether the evidence is conclusive. No claim may have become inconclusive. On similar hardware, every figure
    /// must be reproduced too. On other hardware, at least one claim must be decided.
    pub fn is_conclusive(&self) -> bool {
        let is_decided = |claim: &Claim| claim.holds.is_some();
        let has_evidence = if self.is_similar_hardware {
            self.count(FigureVerdict::Reproduced) == self.figures.len()
        } else {
            self.claims.iter().any(|(new, _)| is_decided(new))
        };
        has_evidence && !self.claims.iter().any(|(new, old)| !is_decided(new) && old.as_ref().is_none_or(is_decided))
    }

    /// The conclusion as one sentence, and the sentences that support it.
    pub fn conclusion(&self) -> (&'static str, Vec<String>) {
        let headline = match (self.is_negative(), self.is_conclusive()) {
            (true, _) => "Not reproduced.",
            (false, true) => "Reproduced.",
            (false, false) => "Nothing is refuted, but not all could be confirmed.",
        };
        let basis = if self.is_similar_hardware {
            format!("The hardware is alike, so figures are held to {}.", self.tolerance)
        } else {
            "The hardware differs, so the claims decide.".into()
        };
        let figures = count_verdicts(self.figures.iter().map(|figure| figure.verdict.name()));
        let claims = count_verdicts(self.claims.iter().map(|(claim, _)| claim.verdict()));
        (headline, vec![basis, format!("Figures: {figures}."), format!("Claims: {claims}.")])
    }
}

/// Says how often each verdict occurs, as in `13 reproduced, 3 inconclusive`.
fn count_verdicts(verdicts: impl Iterator<Item = &'static str>) -> String {
    let mut counts: IndexMap<&str, usize> = IndexMap::new();
    verdicts.for_each(|verdict| *counts.entry(verdict).or_default() += 1);
    let counts: Vec<String> = counts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}
