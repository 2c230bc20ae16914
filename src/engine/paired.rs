//! Measures pairs of points in the same shuffled rounds, until each has a verdict.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::Options;
use super::rounds::StoppingRule;
use super::sampler::Sampler;
use super::trial::{Stage, Trial};
use crate::config::experiment::Repeat;
use crate::math::stats::{Judgement, Rule, Test, Verdict};
use crate::model::{Key, Point, Result, Side, Stopped};

/// What a test that isn't sequential gets.
const FIXED_ROUNDS: u32 = 20;

#[derive(Debug, Clone, Copy)]
pub struct ComparisonOptions {
    pub rule: Rule,
    pub rounds: u32,
    /// For all samples together.
    pub time: Duration,
    /// Whether only a gain matters, so that a pair is settled once one is ruled out.
    /// It is then the objective that is compared, and not `measure.metric`.
    pub for_promotion: bool,
}

/// Without an old point, the new one is only verified and measured.
pub struct Pair {
    pub old: Option<Point>,
    pub new: Point,
}

#[derive(Debug)]
pub struct PairResult {
    pub judgement: Judgement,
    /// Each side's readings in the order taken. One that failed has none.
    pub old: Vec<f64>,
    pub new: Vec<f64>,
}

struct Judge {
    terms: ComparisonOptions,
    /// Places among the entrants.
    pairs: Vec<(Option<usize>, usize)>,
    fewest_rounds: u32,
    /// The points that are to go on.
    open: HashSet<Key>,
}

impl Judge {
    fn readings<'e>(&self, entrants: &'e [Trial], place: Option<usize>) -> &'e [f64] {
        match place.map(|place| &entrants[place]).filter(|entrant| !entrant.has_failed()) {
            Some(entrant) if self.terms.for_promotion => &entrant.scores,
            Some(entrant) => &entrant.readings,
            None => &[],
        }
    }

    fn judgements(&self, entrants: &[Trial]) -> Vec<Judgement> {
        self.terms.rule.judge(
            self.pairs.iter().map(|(old, new)| (self.readings(entrants, *old), self.readings(entrants, Some(*new)))),
        )
    }
}

impl StoppingRule for Judge {
    fn review(&mut self, entrants: &[Trial]) {
        let is_late = entrants.iter().map(|entrant| entrant.spent).sum::<f64>() >= self.terms.time.as_secs_f64();
        let mut open = HashSet::new();
        for ((old, new), judgement) in self.pairs.iter().zip(self.judgements(entrants)) {
            let sides =
                || old.iter().chain([new]).map(|place| &entrants[*place]).filter(|entrant| !entrant.has_failed());
            let rounds = sides().map(|entrant| entrant.round).min().unwrap_or(u32::MAX);
            let is_settled = match self.terms.rule.test {
                _ if sides().count() < 2 => rounds >= Repeat::FINAL.min,
                Test::Sequential if self.terms.for_promotion && self.terms.rule.rules_out_gain(&judgement) => true,
                Test::Sequential => {
                    judgement.verdict < Verdict::Inconclusive || (is_late && rounds >= self.fewest_rounds)
                }
                _ => false,
            };
            // A resumed run may find one side a sample ahead.
            open.extend(
                sides()
                    .filter(|entrant| !is_settled || sides().any(|other| other.round > entrant.round))
                    .map(|entrant| entrant.planned.key),
            );
        }
        self.open = open;
    }

    fn verdict(&self, entrant: &Trial) -> Option<Stopped> {
        (!self.open.contains(&entrant.planned.key) || entrant.round >= self.repeat(entrant).max)
            .then_some(Stopped::Done)
    }

    fn repeat(&self, _: &Trial) -> Repeat {
        let (min, max) = if self.terms.rule.test == Test::Sequential {
            (self.fewest_rounds, self.terms.rounds.max(self.fewest_rounds))
        } else {
            (FIXED_ROUNDS, FIXED_ROUNDS)
        };
        Repeat { min, max, time: self.terms.time / (2 * self.pairs.len() as u32), ..Repeat::FINAL }
    }
}

pub struct PairedComparison<'a> {
    pub subject: &'a mut LoadedExperiment,
    /// What measures the old points, where that is other code.
    pub old: Option<&'a mut LoadedExperiment>,
    pub pairs: Vec<Pair>,
    pub terms: ComparisonOptions,
}

impl PairedComparison<'_> {
    /// A bout for each pair.
    pub fn fight(
        mut self,
        options: &Options,
        folder: impl FnOnce() -> Result<PathBuf>,
        observer: &dyn Observer,
    ) -> Result<Vec<PairResult>> {
        let (mut planned, mut places) = (Vec::new(), Vec::new());
        for Pair { old, new } in std::mem::take(&mut self.pairs) {
            let new = self.enlist(new, Side::New, None)?;
            // Sides that took turns in blocks wouldn't share their rounds.
            planned.extend(old.clone().map(|old| self.enlist(old, Side::Old, new.context)).transpose()?);
            planned.push(new);
            places.push((old.map(|_| planned.len() - 2), planned.len() - 1));
        }
        self.add_baselines(&mut planned)?;
        let has_two_subjects = self.old.is_some();
        let mut bench = Sampler::open(self.subject, options, &folder()?, observer)?;
        bench.old = self.old;
        bench.threshold = Some(self.terms.rule.threshold);
        bench.begin(&planned, None)?;
        observer.notice(Event::Started { points: Some(places.len()), kept_samples: bench.history.samples.len() });
        let problem = |planned: &PlannedPoint| {
            Key::of(&(
                planned.case.experiment.problem_of(&planned.case.point),
                planned.side.filter(|_| has_two_subjects),
            ))
        };
        planned
            .iter()
            .filter(|planned| planned.baseline)
            .for_each(|planned| drop(bench.enter(Arc::clone(planned), problem(planned), Stage::Explore)));
        let mut entrants: Vec<Trial> = planned
            .iter()
            .map(|planned| bench.enter(Arc::clone(planned), problem(planned), Stage::Explore).reopened())
            .collect();
        let fewest_rounds = Test::Sequential.samples_needed(places.len()) as u32;
        let mut judge = Judge { terms: self.terms, pairs: places, fewest_rounds, open: HashSet::new() };
        bench.build(&entrants)?;
        bench.forecast.enter(0, entrants.len());
        let measured = bench.rounds(&mut entrants, Stage::Explore, &mut judge);
        bench.finish(measured)?;
        let bout = |(judgement, (old, new)): (Judgement, &(Option<usize>, usize))| PairResult {
            judgement,
            old: judge.readings(&entrants, *old).into(),
            new: judge.readings(&entrants, Some(*new)).into(),
        };
        Ok(judge.judgements(&entrants).into_iter().zip(&judge.pairs).map(bout).collect())
    }

    fn enlist(&mut self, point: Point, side: Side, context: Option<Key>) -> Result<Arc<PlannedPoint>> {
        let subject = self.old.as_deref_mut().filter(|_| side == Side::Old).unwrap_or(self.subject);
        let is_baseline = subject.experiment.baseline_for(&point)?.is_some_and(|baseline| baseline == point);
        let planned = subject.identify(point, is_baseline)?;
        let apart = |key: Key| Key::of(&(key, side, &subject.revision));
        Ok(Arc::new(PlannedPoint {
            key: apart(planned.key),
            launch: planned.launch.map(apart),
            context: context.or(planned.context),
            side: Some(side),
            ..planned
        }))
    }

    /// Formulas may read a baseline that is in no pair. It is then measured once.
    fn add_baselines(&mut self, planned: &mut Vec<Arc<PlannedPoint>>) -> Result<()> {
        let experiment = Arc::clone(&self.subject.experiment);
        if !experiment.needs_baseline() {
            return Ok(());
        }
        for index in 0..planned.len() {
            let baseline = experiment.baseline_for(&planned[index].case.point)?;
            if let Some(baseline) =
                baseline.filter(|baseline| planned.iter().all(|known| known.case.point != *baseline))
            {
                planned.push(self.enlist(baseline, Side::New, None)?);
            }
        }
        Ok(())
    }
}
