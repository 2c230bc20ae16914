//! Sums up a comparison of a revision with the working tree: whether it passes, and what its reader should know.

use indexmap::IndexMap;

use super::Comparison;
use crate::config::experiment::Experiment;
use crate::engine::{ComparisonOptions, Limit, PairResult};
use crate::math::stats::{SignificanceTest, Verdict};
use crate::model::{Bindings, Failure, Metric, Phase, Side, describe_bindings, list_first};
use crate::results::run::{Ranking, Run, facets_by};

/// How many points, and how many reasons of failure, a note names.
const MAX_LISTED: usize = 5;

type Row = (Bindings, PairResult);

pub struct Findings {
    pub comparison: Comparison,
    /// The warnings of both sides, which the observer has had already.
    pub warnings: Vec<String>,
    /// Whether the change fails whatever the verdicts are: a point fails only in the working tree, or nothing could be
    /// compared although the revision isn't broken, or a point has come to break a limit.
    pub has_failed: bool,
    /// Whether a point fails on both sides, or may have come to break a limit. Only `--strict` fails for that.
    pub has_doubts: bool,
}

impl Findings {
    pub(super) fn new(
        experiment: &Experiment,
        rows: Vec<Row>,
        options: ComparisonOptions,
        setup_notes: Vec<String>,
        warnings: Vec<String>,
    ) -> Self {
        let layout = &experiment.layout;
        let mut params = layout.params.clone();
        for name in rows.iter().flat_map(|(point, _)| point.keys()) {
            params.extend((!params.contains(name)).then(|| name.clone()));
        }
        let judged = rows.iter().map(|(point, result)| (point.clone(), result.judgement)).collect();
        let metric = layout.metric(&layout.primary_metric).cloned().unwrap_or_else(Metric::time);
        let mut comparison = Comparison { metric, params, rows: judged, notes: Vec::new() };
        let notes = Notes { rows: &rows, varying: comparison.varying() };

        let results = || rows.iter().map(|(_, result)| result);
        let has_compared = results().any(|result| result.judgement.verdict != Verdict::Missing);
        let is_repair = results().all(|it| it.old.is_empty()) && results().any(|it| !it.new.is_empty());
        let has_old_failure = results().any(|it| it.old_failure.is_some());
        let is_new_failure = |result: &PairResult| {
            let is_broken = |failure: &Failure| failure.status.is_fault() || !result.old.is_empty();
            result.new_failure.as_ref().is_some_and(is_broken)
                && !(result.old.is_empty() && result.old_failure.is_some())
        };
        let mut all =
            notes.failures("only the working tree fails", |it| it.new_failure.as_ref().filter(|_| is_new_failure(it)));
        all.extend(notes.failures("both sides fail", |it| {
            it.new_failure.as_ref().filter(|_| it.old_failure.is_some() && !is_new_failure(it))
        }));
        all.extend(
            notes
                .failures("only the old side fails", |it| it.old_failure.as_ref().filter(|_| it.new_failure.is_none())),
        );
        let is_absent = |readings: &[f64], failure: &Option<Failure>| readings.is_empty() && failure.is_none();
        all.extend(notes.list("only the old side has", |it| is_absent(&it.new, &it.new_failure) && !it.old.is_empty()));
        all.extend(notes.list("only the working tree has", |it| {
            is_absent(&it.old, &it.old_failure) && !(is_repair && has_old_failure)
        }));
        if !has_compared && !is_repair && results().any(|result| !result.new.is_empty()) {
            all.push(
                "nothing was compared, since no point works on both sides; if the parameters have changed, \
                 `--same-experiment` measures both sides with the working tree's"
                    .into(),
            );
        }
        all.extend(notes.why_stopped(options));
        comparison.notes = all.into_iter().chain(setup_notes).collect();
        let has_failed = results().any(is_new_failure) || !(has_compared || is_repair);
        Self { comparison, warnings, has_failed, has_doubts: results().any(|result| result.new_failure.is_some()) }
    }

    /// Adds the limits of `objective.subject_to` that a point met on the old side, and misses in the working tree.
    pub(super) fn check_limits(&mut self, run: &Run) {
        let mut missed: IndexMap<String, Vec<Bindings>> = IndexMap::new();
        for (point, sides) in facets_by(run, &Vec::from_iter(0..run.layout().params.len())) {
            let checks = |side| {
                let index = sides.iter().find(|index| run.points()[**index].side == Some(side));
                index.map(|index| Ranking::of(run).limit_checks(*index, Phase::Explore)).unwrap_or_default()
            };
            for (old, new) in checks(Side::Old).into_iter().zip(checks(Side::New)) {
                if old.holds == Some(true) && new.holds == Some(false) {
                    let is_certain = new.certainly_holds == Some(false);
                    *(if is_certain { &mut self.has_failed } else { &mut self.has_doubts }) = true;
                    let verb = if is_certain { "breaks" } else { "may break" };
                    let start = format!("only the working tree {verb} the limit `{}` ({})", new.name, new.text);
                    missed.entry(start).or_default().push(point.clone());
                }
            }
        }
        let notes = Notes { rows: &[], varying: self.comparison.varying() };
        let note =
            |(start, points): (&String, &Vec<Bindings>)| format!("{start} at {}", notes.names(&Vec::from_iter(points)));
        self.comparison.notes.splice(..0, missed.iter().map(note));
    }
}

struct Notes<'a> {
    rows: &'a [Row],
    /// The parameters that tell the rows apart.
    varying: Vec<String>,
}

impl Notes<'_> {
    fn name(&self, point: &Bindings) -> String {
        let name = describe_bindings(point.iter().filter(|(name, _)| self.varying.contains(name)));
        if name.is_empty() { "the only point".into() } else { name }
    }

    fn names(&self, points: &[&Bindings]) -> String {
        list_first(MAX_LISTED, points.iter().map(|point| self.name(point)))
    }

    fn list(&self, start: &str, applies: impl Fn(&PairResult) -> bool) -> Option<String> {
        let points: Vec<_> = self.rows.iter().filter(|(_, result)| applies(result)).map(|(point, _)| point).collect();
        (!points.is_empty()).then(|| format!("{start} {}", self.names(&points)))
    }

    /// A note for each reason among the failures that `select` gives.
    fn failures(&self, start: &str, select: impl Fn(&PairResult) -> Option<&Failure>) -> Vec<String> {
        let mut by_reason: IndexMap<&str, Vec<&Bindings>> = IndexMap::new();
        for (point, result) in self.rows {
            select(result).iter().for_each(|failure| by_reason.entry(failure.reason.as_str()).or_default().push(point));
        }
        let note = |(reason, points): (&&str, &Vec<&Bindings>)| format!("{start} at {}: {reason}", self.names(points));
        let others: Vec<&Bindings> = by_reason.values().skip(MAX_LISTED).flatten().copied().collect();
        let rest = (!others.is_empty()).then(|| format!("{start} for other reasons at {}", self.names(&others)));
        by_reason.iter().take(MAX_LISTED).map(note).chain(rest).collect()
    }

    /// Why the measuring ended, and the largest regression that the intervals leave possible where none was found.
    fn why_stopped(&self, options: ComparisonOptions) -> Option<String> {
        let compared = || self.rows.iter().filter(|(_, result)| result.judgement.verdict != Verdict::Missing);
        let rounds = compared().map(|(_, result)| result.old.len().min(result.new.len())).max()?;
        let is_at = |limit| compared().any(|(_, result)| result.limit == Some(limit));
        let open = compared().filter(|(_, result)| result.judgement.verdict == Verdict::Inconclusive).count();
        let cause = match () {
            () if is_at(Limit::Time) => format!("at `--max-time` ({})", humantime::format_duration(options.max_time)),
            () if is_at(Limit::Rounds) => format!("at `--max-rounds` ({})", options.max_rounds),
            () if open > 0 => "when the old side failed".into(),
            () => "with every verdict settled".into(),
        };
        let mut stopped = format!("stopped {cause}, after {rounds} round{}", if rounds == 1 { "" } else { "s" });
        if is_at(Limit::Time) && rounds <= SignificanceTest::Sequential.samples_needed(compared().count()) {
            stopped += ", which a verdict needs even if they take longer";
        }
        let possible_loss = |result: &PairResult| match result.judgement.interval {
            Some(interval) if options.rule.higher_is_better => 1.0 - interval.low,
            Some(interval) => interval.high - 1.0,
            None if result.judgement.verdict == Verdict::Same => 0.0,
            None => f64::INFINITY,
        };
        let unchanged =
            compared().filter(|(_, it)| matches!(it.judgement.verdict, Verdict::Same | Verdict::Inconclusive));
        let losses = unchanged.map(|(point, result)| (possible_loss(result), point));
        let Some((loss, point)) = losses.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(loss, _)| *loss > 0.0) else {
            return Some(stopped);
        };
        // Rounding up keeps the bound true.
        let size = if loss.is_finite() {
            format!("up to {:.1}%", (loss * 1e3 - 1e-6).ceil() / 10.0)
        } else {
            "any size".into()
        };
        let place = if self.varying.is_empty() { String::new() } else { format!(", at {}", self.name(point)) };
        Some(format!("{stopped}; a regression of {size} could have been missed{place}"))
    }
}
