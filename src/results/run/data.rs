//! A run's points, problems and samples, as read from its folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::computed;
use super::decision::{self, Decision, Measured};
use super::points::{self, PointResult, ProblemResult};
use crate::config::experiment::Goal;
use crate::math::stats::{self, Interval};
use crate::model::{
    Better, Bindings, Error, InputFile, InvocationFinish, InvocationStart, Machine, Metric, Phase, Result, RunLayout,
    SearchLimit,
};
use crate::results::journal::{self, History, Samples};

/// A run as its journals record it. Points, problems and metrics are referred to by their index.
#[derive(Debug)]
pub struct Run {
    folder: PathBuf,
    start: InvocationStart,
    points: Vec<PointResult>,
    unvisited: usize,
    problems: Vec<ProblemResult>,
    groups: Vec<Vec<usize>>,
    metrics: Vec<Metric>,
    goal: Goal,
    /// The rest of what the journals hold. Its points have moved to `points`.
    history: History,
}

/// A figure with its 95% interval, if there are enough samples for one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub interval: Option<Interval>,
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut history = History::read(&journal::files_in(folder))?;
        let Some(mut start) = history.start.take() else {
            let damage: String = history.damage.iter().map(|text| format!(" ({text})")).collect();
            return Err(Error::input(format!("{} holds no run that has started{damage}", folder.display()))
                .help("`runner run FILE --out DIR --resume` takes up whatever it holds"));
        };
        let (layout, mut names) = (&start.layout, HashSet::new());
        let mut columns = layout.params.iter().chain(&layout.derived).chain(layout.metrics.iter().map(|it| &it.name));
        if layout.metrics.is_empty() || !columns.all(|name| names.insert(name)) {
            let message = format!("the journal in {} names no metric, or a column twice", folder.display());
            return Err(Error::input(message)
                .help("it was edited or made by another program; `--resume` writes the experiment's own columns"));
        }
        // The limits mean what they meant while measuring, when no metric had its unit from its samples yet.
        let goal = Goal::of_stored(layout)?;
        let (mut points, mut problems, unvisited) = points::group(&mut history, layout);
        history.by_key = Default::default();
        computed::summarise_texts(layout, &mut points, &history.samples);
        let metrics = computed::arrange_columns(layout, &points, &mut history.samples);
        // A metric may have got its unit from its samples, and formulas and claims must know that.
        let count = layout.metrics.len();
        start.layout.metrics.clone_from_slice(&metrics[..count]);
        let layout = &start.layout;
        computed::apply_formulas(layout, &points, &problems, &mut history.samples)?;
        let groups = decision::groups(&problems);
        let measured =
            Measured { layout, goal: &goal, points: &points, problems: &problems, samples: &history.samples };
        let decisions: Vec<Decision> = groups.par_iter().flat_map_iter(|group| measured.decide(group)).collect();
        for Decision { problem, winner, front } in decisions {
            (problems[problem].winner, problems[problem].front) = (winner, front);
        }
        Ok(Self { folder: folder.into(), start, points, unvisited, problems, groups, metrics, goal, history })
    }

    pub(super) fn measured(&self) -> Measured<'_> {
        let Self { goal, points, problems, .. } = self;
        Measured { layout: self.layout(), goal, points, problems, samples: self.samples() }
    }

    /// The indices of the problems of each group. See [`ProblemResult::group`].
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The record that began the latest invocation.
    pub fn start(&self) -> &InvocationStart {
        &self.start
    }

    pub fn layout(&self) -> &RunLayout {
        &self.start.layout
    }

    /// The points that were visited.
    pub fn points(&self) -> &[PointResult] {
        &self.points
    }

    /// How many points were planned but never visited.
    pub fn unvisited(&self) -> usize {
        self.unvisited
    }

    pub fn problems(&self) -> &[ProblemResult] {
        &self.problems
    }

    /// The experiment's metrics, followed by any others that the backend reported.
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// The samples. Their columns are in the order of [`metrics`](Self::metrics), and include computed ones.
    pub fn samples(&self) -> &Samples {
        &self.history.samples
    }

    pub fn is_finished(&self) -> bool {
        self.history.finished && !self.history.has_pending_finals
    }

    /// Whether `search.total_time` ended the search while there were points left to visit.
    pub fn is_out_of_time(&self) -> bool {
        self.history.out_of_time
    }

    /// The limit that ended a grid before its last point, other than `search.total_time`.
    pub fn grid_cut_by(&self) -> Option<SearchLimit> {
        self.history.grid_cut_by
    }

    /// One record that says how the latest invocations of all its journals ended.
    pub fn finish_record(&self, time: String) -> InvocationFinish {
        InvocationFinish { time, out_of_time: self.is_out_of_time(), grid_cut_by: self.grid_cut_by() }
    }

    pub fn has_total_time(&self) -> bool {
        let setting = &self.start.experiment["search"]["total_time"];
        setting.is_string() || setting.is_number()
    }

    /// A description of each part of the journals that could not be read.
    pub fn damage(&self) -> &[String] {
        &self.history.damage
    }

    /// The machines that took samples.
    pub fn machines(&self) -> &[Machine] {
        &self.history.machines
    }

    /// The files that the experiment names.
    pub fn files(&self) -> impl Iterator<Item = &InputFile> {
        self.history.files.values()
    }

    /// Fails if the run's shards measured different versions of a file.
    pub fn ensure_one_version(&self) -> Result<()> {
        let Some(file) = self.history.mixed_files.first() else { return Ok(()) };
        Err(Error::input(format!("the shards of {} measured different versions of {file}", self.folder().display()))
            .help("resume the run, or each of its shards, with one version"))
    }

    /// The backend's name, and its table as the experiment file had it.
    pub fn backend(&self) -> (&str, &serde_json::Value) {
        let first = self.start.experiment["backend"].as_object().and_then(|tables| tables.iter().next());
        first.map_or(("", &serde_json::Value::Null), |(name, table)| (name, table))
    }

    /// Whether the run looks for winners. A paired comparison doesn't, even if its experiment has an objective.
    pub fn is_tuning(&self) -> bool {
        self.layout().objective.is_some() && self.points.first().is_none_or(|point| point.side.is_none())
    }

    /// The names of the parameters, followed by those of the derived values.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.layout().params.iter().chain(&self.layout().derived)
    }

    /// The indices of the parameters whose values differ between points.
    pub fn varying(&self) -> Vec<usize> {
        let differs = |slot: &usize| self.points.iter().any(|it| it.point[*slot] != self.points[0].point[*slot]);
        (0..self.layout().params.len()).filter(differs).collect()
    }

    /// A point's values of the parameters with the given indices.
    pub fn bindings(&self, point: usize, slots: &[usize]) -> Bindings {
        let binding = |slot: &usize| (self.layout().params[*slot].clone(), self.points[point].point[*slot].clone());
        slots.iter().map(binding).collect()
    }

    /// The index of the metric with this name.
    pub fn metric(&self, name: &str) -> Result<usize> {
        if self.layout().text_metrics.iter().any(|text| text == name) {
            return Err(Error::input(format!("metric `{name}` is text, and a number is needed here")));
        }
        let names = || self.metrics.iter().map(|metric| &metric.name);
        names().position(|known| known == name).ok_or_else(|| Error::unknown_name("metric", name, names()))
    }

    /// The metric that stopping rules and speed-ups use.
    pub fn primary_metric(&self) -> usize {
        self.metric(&self.layout().primary_metric).unwrap_or_default()
    }

    /// The metrics that tuning optimises, in the order of the experiment file.
    pub fn objectives(&self) -> Vec<usize> {
        self.goal.metrics[..self.goal.directions.len()].into()
    }

    /// The metric that tuning optimises, or the first of several.
    pub fn objective(&self) -> Option<usize> {
        self.metric(&self.layout().objective.as_ref()?.metric).ok()
    }

    /// The metric that summaries and reports show.
    pub fn shown_metric(&self) -> usize {
        let layout = self.layout();
        let named = layout.report.metric.as_ref().or(layout.objective.as_ref().map(|objective| &objective.metric));
        named.and_then(|name| self.metric(name).ok()).unwrap_or(self.primary_metric())
    }

    /// Overrides the experiment's `report.metric`.
    pub fn set_shown_metric(&mut self, name: &str) {
        self.start.layout.report.metric = Some(name.into());
    }

    /// Replaces the claims that the run was made with, so that others can be checked against its samples.
    pub fn set_claims(&mut self, claims: indexmap::IndexMap<String, String>) {
        self.start.layout.claims = claims;
    }

    /// The direction in which a metric improves. Lower is better unless the metric says otherwise.
    pub fn better(&self, metric: usize) -> Better {
        self.metrics[metric].better.unwrap_or_default()
    }

    /// The direction in which a metric improves, if the objective or the metric states one.
    pub fn direction(&self, metric: usize) -> Option<Better> {
        let objective = self.layout().objectives().find(|objective| objective.metric == self.metrics[metric].name);
        objective.map(|objective| objective.better).or(self.metrics[metric].better)
    }

    /// A point's samples of a metric, sorted.
    pub fn series(&self, point: usize, phase: Phase, metric: usize) -> Vec<f64> {
        self.points[point].series(phase, &self.samples().metrics[metric])
    }

    pub fn median(&self, point: usize, phase: Phase, metric: usize) -> Option<f64> {
        stats::median(&self.series(point, phase, metric))
    }

    /// The number of points that a point was chosen from by its samples of this phase. Only a winner's is above 1.
    pub fn contenders(&self, point: usize, phase: Phase) -> usize {
        let winner = self.problems[self.points[point].problem].winner.as_ref();
        winner.filter(|winner| phase == Phase::Final && winner.point == point).map_or(1, |winner| winner.contenders)
    }

    /// The median with its interval, which for a winner allows for its having been chosen.
    pub fn estimate(&self, point: usize, phase: Phase, metric: usize) -> Option<Estimate> {
        let series = self.series(point, phase, metric);
        let interval = stats::median_interval_of_best(&series, self.contenders(point, phase));
        stats::median(&series).map(|value| Estimate { value, interval })
    }
}
