//! A run as its journals tell it: points, problems, winners and speed-ups.

mod claims;
mod computed;
mod doubts;
pub mod locate;
mod outliers;
mod standing;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

pub use self::claims::{Bearing, Claim, Evidence};
pub use self::doubts::doubts;
pub use self::outliers::Outlier;
pub use self::standing::Estimate;
use crate::error::{Error, Result};
use crate::grid::Point;
use crate::journal::{self, Declared, History, Samples, Trace};
use crate::model::{
    Bindings, Failure, Heat, InputFile, Key, Layout, Machine, Metric, Phase, Side, Start, Status, Stopped,
};

#[derive(Debug)]
pub struct Run {
    pub folder: PathBuf,
    pub start: Start,
    /// The points that were visited.
    pub points: Vec<Outcome>,
    /// How many more were planned.
    pub unvisited: usize,
    pub problems: Vec<Problem>,
    /// The layout's metrics, then any others that the backend reported.
    pub metrics: Vec<Metric>,
    /// Its metric columns are in the order of `metrics`, computed ones included.
    pub samples: Samples,
    pub finished: bool,
    pub damage: Vec<String>,
    /// Each machine that measured.
    pub machines: Vec<Machine>,
    pub files: Vec<InputFile>,
}

#[derive(Debug)]
pub struct Outcome {
    pub key: Key,
    pub point: Point,
    pub problem: usize,
    pub side: Option<Side>,
    pub failure: Option<Failure>,
    pub stopped: Stopped,
    pub labels: Vec<(String, String)>,
    /// Rows among the samples: those of exploring, those of the deciding heat, and those of other heats.
    pub explore: Vec<u32>,
    pub finals: Vec<u32>,
    pub superseded: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct Problem {
    pub values: Bindings,
    pub members: Vec<usize>,
    pub baseline: Option<usize>,
    /// Empty until its final is over.
    pub finalists: Vec<usize>,
}

impl Outcome {
    pub fn status(&self) -> Status {
        self.failure.as_ref().map_or(Status::Ok, |failure| failure.status)
    }

    /// The samples of a phase that statistics are made of. A point that isn't `ok` has none.
    pub fn rows(&self, phase: Phase) -> &[u32] {
        match phase {
            _ if self.failure.is_some() => &[],
            Phase::Final => &self.finals,
            _ => &self.explore,
        }
    }

    pub fn all_rows(&self) -> impl Iterator<Item = u32> {
        self.explore.iter().chain(&self.finals).chain(&self.superseded).copied()
    }
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        let History {
            start, points, mut traces, samples, heats, finished, lacks_finals, damage, machines, files, ..
        } = History::read(&journal::files_in(folder))?;
        let Some(start) = start else {
            let damage: String = damage.iter().map(|text| format!(" ({text})")).collect();
            return Err(Error::input(format!("{} holds no run that has started{damage}", folder.display()))
                .help("`runner run FILE --out DIR --resume` takes up whatever it holds"));
        };
        let metrics = start.layout.metrics.clone();
        let mut names = HashSet::new();
        let all =
            start.layout.params.iter().chain(&start.layout.derived).chain(metrics.iter().map(|metric| &metric.name));
        if metrics.is_empty() || !all.into_iter().all(|name| names.insert(name)) {
            return Err(Error::input(format!(
                "the journal in {} names no metric, or a column twice",
                folder.display()
            ))
            .help("it was edited or made by another program; `--resume` writes the experiment's own columns"));
        }
        let mut run = Self {
            folder: folder.into(),
            start,
            points: Vec::new(),
            unvisited: 0,
            problems: Vec::new(),
            metrics,
            samples,
            finished: finished && !lacks_finals,
            damage,
            machines,
            files: files.into_values().collect(),
        };
        let mut problems = IndexMap::new();
        let mut seen = HashSet::new();
        let width = run.layout().params.len() + run.layout().derived.len();
        for declared in points.into_iter().filter(|declared| declared.point.len() == width && seen.insert(declared.key))
        {
            let layout = run.layout();
            let values: Bindings = layout
                .params
                .iter()
                .zip(&declared.point)
                .filter(|(name, _)| layout.per.contains(name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
            let entry = problems.entry(Key::of(&(&values, declared.side)));
            let index = entry.index();
            let problem = entry.or_insert_with(|| Problem { values, ..Problem::default() });
            match traces.remove(&declared.key) {
                Some(trace) => run.admit(declared, trace, index, problem),
                None => run.unvisited += 1,
            }
        }
        run.problems = problems.into_values().collect();
        run.seat_finalists(&heats);
        run.compute_metrics()?;
        Ok(run)
    }

    pub fn layout(&self) -> &Layout {
        &self.start.layout
    }

    /// Parameters, then derived values.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.layout().params.iter().chain(&self.layout().derived)
    }

    pub fn metric(&self, name: &str) -> Result<usize> {
        let names = || self.metrics.iter().map(|metric| &metric.name);
        names().position(|known| known == name).ok_or_else(|| Error::unknown("metric", name, names()))
    }

    /// The metric that stopping and speed-ups go by.
    pub fn watched(&self) -> usize {
        self.metric(&self.layout().watched).unwrap_or_default()
    }

    /// The parameters whose values differ between points.
    pub fn varying(&self) -> Vec<usize> {
        let differs =
            |slot: &usize| self.points.iter().any(|outcome| outcome.point[*slot] != self.points[0].point[*slot]);
        (0..self.layout().params.len()).filter(differs).collect()
    }

    /// Whether the run's answer is no: a point failed or, when tuning, a problem has no winner.
    pub fn is_negative(&self) -> bool {
        let is_declined = |problem: &Problem| {
            problem.members.iter().all(|member| self.points[*member].status() == Status::Unsupported)
        };
        let is_amiss = match self.layout().goal {
            Some(_) => self.problems.iter().any(|problem| self.winner(problem).is_none() && !is_declined(problem)),
            None => self.points.iter().any(|outcome| outcome.status().is_fault()),
        };
        is_amiss || self.points.iter().all(|outcome| outcome.failure.is_some())
    }

    fn admit(&mut self, declared: Declared, trace: Trace, index: usize, problem: &mut Problem) {
        problem.members.push(self.points.len());
        if declared.baseline {
            problem.baseline = Some(self.points.len());
        }
        let rows =
            |phase| trace.rows.iter().copied().filter(|row| self.samples.phase[*row as usize] == phase).collect();
        let (explore, superseded) = (rows(Phase::Explore), rows(Phase::Final));
        let (stopped, failure) = trace.end.map_or((Stopped::Unfinished, None), |end| (end.stopped, end.failure));
        self.points.push(Outcome {
            key: declared.key,
            point: declared.point,
            problem: index,
            side: declared.side,
            failure,
            stopped,
            labels: trace.labels,
            explore,
            finals: Vec::new(),
            superseded,
        });
    }

    /// A problem is decided by its latest heat, if that is over and all its points are still here.
    fn seat_finalists(&mut self, heats: &IndexMap<Key, Heat>) {
        if heats.is_empty() {
            return;
        }
        let index: HashMap<Key, usize> =
            self.points.iter().enumerate().map(|(index, outcome)| (outcome.key, index)).collect();
        let mut settled = HashSet::new();
        for heat in heats.values().rev() {
            let Some(finalists) =
                heat.finalists.iter().map(|key| index.get(key).copied()).collect::<Option<Vec<usize>>>()
            else {
                continue;
            };
            let Some(problem) = finalists.first().map(|first| self.points[*first].problem) else { continue };
            if !settled.insert(problem) || !heat.done {
                continue;
            }
            for finalist in &finalists {
                let outcome = &mut self.points[*finalist];
                (outcome.finals, outcome.superseded) =
                    outcome.superseded.iter().partition(|row| self.samples.heat[**row as usize] == heat.id);
            }
            self.problems[problem].finalists = finalists;
        }
    }
}
