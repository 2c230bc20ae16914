//! Chooses which charts to draw for a run, from the shape of its grid.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::chart::{Chart, ChartAxis, ChartKind, Datum, Highlight, MAX_SERIES, Position, axis_over};
use super::labels::{Labels, PointNames};
use super::scaling::Scaling;
use super::trade_off_choice::has_trade_off;
use crate::cli::table::is_summary_metric;
use crate::model::{Bindings, Metric, Phase};
use crate::results::run::{Outlier, ProblemResult, Ranking, Run, facets, facets_by};

/// Parameters beyond the two axes get a chart for each combination of their values. With more combinations than this, a
/// single chart shows the best value over them.
const MAX_FACETS: usize = 8;

#[derive(Debug, Default)]
pub struct Charts {
    pub shown: Vec<Chart>,
    /// How many charts were left out because of the limit.
    pub omitted: usize,
}

pub struct ChartChooser<'r> {
    run: &'r Run,
    varying: Vec<usize>,
    labels: Labels<'r>,
    outliers: HashSet<usize>,
    /// In a scaling study, the slot of the parameter that counts the workers.
    workers: Option<usize>,
}

/// A parameter's axis over some points, and each point's index on it.
struct Dimension {
    slot: usize,
    axis: ChartAxis,
    indices: Vec<usize>,
}

impl Charts {
    /// Adds a chart for each group until there are `max`, and counts the remaining groups as omitted.
    fn fill<T>(&mut self, max: usize, groups: &[T], chart: impl Fn(&T) -> Option<Chart>) {
        for group in groups {
            if self.shown.len() < max {
                self.shown.extend(chart(group).filter(|chart| chart.range().is_some()));
            } else {
                self.omitted += 1;
            }
        }
    }
}

impl<'r> ChartChooser<'r> {
    pub fn new(run: &'r Run, outliers: &[Outlier]) -> Self {
        let outliers = outliers.iter().map(|outlier| outlier.point).collect();
        let PointNames { varying, labels, .. } = PointNames::of(run);
        Self { run, varying, labels, outliers, workers: Scaling::of(run).map(|scaling| scaling.slot) }
    }

    /// The charts of the run's primary metric. A plot of a trade-off takes the place of those of the grid.
    pub fn main(&self, max: usize) -> Charts {
        let (run, mut charts) = (self.run, Charts::default());
        let is_search = run.layout().is_search && run.is_tuning();
        charts.shown.extend(Scaling::of(run).map(|scaling| scaling.chart));
        // No one point is best so far in several objectives.
        if is_search && !run.layout().has_front() {
            charts.fill(max, run.problems(), |problem| self.best_so_far(problem));
        }
        if !(is_search || has_trade_off(run)) || run.layout().report.x.is_some() {
            charts.fill(max, &self.groups(), |group| self.grid(group, run.shown_metric()));
        }
        charts
    }

    /// The charts of [`Self::main`], and further ones that only a report has space for.
    pub fn all(&self, max: usize) -> Charts {
        let (run, mut charts) = (self.run, self.main(max));
        charts.shown.splice(0..0, self.winners().into_iter().chain(self.single_point_samples()));
        if has_trade_off(run) && !run.layout().is_search && run.layout().report.x.is_none() {
            let groups = self.groups();
            run.objectives().into_iter().for_each(|metric| charts.fill(max, &groups, |group| self.grid(group, metric)));
        }
        if run.is_tuning() || run.layout().report.metric.is_some() {
            return charts;
        }
        let groups = self.groups();
        for metric in (0..run.metrics().len()).filter(|metric| *metric != run.shown_metric()) {
            if run.metrics()[metric].better.is_some() && is_summary_metric(run, metric) {
                charts.fill(max, &groups, |group| self.grid(group, metric));
            }
        }
        charts
    }

    /// For each chart, the parameter values that it fixes and its points.
    fn groups(&self) -> Vec<(Bindings, Vec<usize>)> {
        let run = self.run;
        if run.layout().report.x.is_some() {
            return facets(run);
        }
        if run.is_tuning() {
            return run.problems().iter().map(|problem| (self.name_of(problem), problem.members.clone())).collect();
        }
        let all_points: Vec<usize> = (0..run.points().len()).collect();
        let remaining: Vec<usize> = self.shape(&all_points).map(|(_, _, remaining)| remaining).unwrap_or_default();
        let facets = facets_by(run, &remaining);
        if facets.len() <= MAX_FACETS { facets } else { vec![(Bindings::new(), all_points)] }
    }

    /// Chooses the x and y axes. Also returns the slots of the parameters that those two don't determine.
    fn shape(&self, members: &[usize]) -> Option<(Dimension, Option<Dimension>, Vec<usize>)> {
        let (run, report) = (self.run, &self.run.layout().report);
        let dimension = |slot: &usize| {
            let (axis, indices) = axis_over(run, &[*slot], members);
            (axis.values.len() > 1).then_some(Dimension { slot: *slot, axis, indices })
        };
        let mut others: Vec<Dimension> = self.varying.iter().filter_map(dimension).collect();
        others.sort_by_cached_key(|Dimension { slot, axis, .. }| {
            let preference = (self.workers == Some(*slot), axis.holds_sizes(), axis.values.len());
            Reverse((report.x == Some(axis.name()), report.y != Some(axis.name()), preference))
        });
        let x = (!others.is_empty()).then(|| others.remove(0))?;
        // A parameter that is determined by others, as in a table of rows, adds no dimension.
        let combinations = |y: Option<&Dimension>, z: Option<&Dimension>| {
            let at = |index| [Some(&x), y, z].map(|dimension| dimension.map(|dimension| dimension.indices[index]));
            (0..members.len()).map(at).collect::<HashSet<_>>().len()
        };
        let is_second =
            |y: &Dimension| report.y == Some(y.axis.name()) || combinations(Some(y), None) > x.axis.values.len();
        let y = others.iter().position(is_second).map(|position| others.remove(position));
        let cells = combinations(y.as_ref(), None);
        let remaining = others.iter().filter(|z| combinations(y.as_ref(), Some(z)) > cells).map(|z| z.slot).collect();
        Some((x, y, remaining))
    }

    fn grid(&self, (fixed, members): &(Bindings, Vec<usize>), metric: usize) -> Option<Chart> {
        let (mut x, mut y, _) = self.shape(members)?;
        let is_scaling = self.workers == Some(x.slot) && y.is_some();
        let kind = if is_scaling { ChartKind::Lines } else { kind_for(&x.axis, y.as_ref().map(|y| &y.axis)) };
        // Text labels fit better beside a heat map's rows than under its columns.
        if kind == ChartKind::HeatMap && x.axis.numbers().is_none() && self.run.layout().report.x.is_none() {
            y = y.map(|y| std::mem::replace(&mut x, y));
        }
        let (y, rows) = y.map(|y| (y.axis, y.indices)).unzip();
        let mut chart = Chart::new(self.metric(metric), kind, x.axis, y, IndexMap::new());
        let problems: HashSet<usize> = members.iter().map(|member| self.run.points()[*member].problem).collect();
        let leader = |problem: &usize| Ranking::of(self.run).leader(&self.run.problems()[*problem]);
        let winners: HashSet<usize> = problems.iter().filter_map(leader).collect();
        for (index, member) in members.iter().enumerate() {
            let position: Position = (x.indices[index], rows.as_ref().map_or(0, |rows| rows[index]));
            let highlight = winners.contains(member).then_some(Highlight::Winner);
            let highlight = highlight.or(self.outliers.contains(member).then_some(Highlight::Outlier));
            let datum = Datum { highlight, ..self.datum(*member, Phase::Explore, metric) };
            if chart.cells.get(&position).is_none_or(|known| chart.prefers(&datum, known)) {
                chart.cells.insert(position, datum);
            }
        }
        if chart.cells.len() < members.len() {
            chart.title += ", best over the other parameters";
        }
        Some(Chart { fixed: self.labels.bindings(fixed), ..chart })
    }

    /// The values that identify a problem. If there are several problems, constants are left out.
    fn name_of(&self, problem: &ProblemResult) -> Bindings {
        let varies = |name: &String| self.varying.iter().any(|slot| self.run.layout().params[*slot] == *name);
        problem.values.clone().into_iter().filter(|(name, _)| self.run.problems().len() == 1 || varies(name)).collect()
    }

    fn best_so_far(&self, problem: &ProblemResult) -> Option<Chart> {
        let metric = self.run.objective()?;
        let cell = |(x, point): (usize, &usize)| ((x, 0), self.datum(*point, Phase::Explore, metric));
        let cells = problem.members.iter().enumerate().map(cell).collect();
        let x = ChartAxis::counting("points visited", problem.members.len());
        let chart = Chart::new(self.metric(metric), ChartKind::BestSoFar, x, None, cells);
        let fixed = self.labels.bindings(&self.name_of(problem));
        Some(Chart { fixed, title: format!("best so far: {}", chart.title), ..chart })
    }

    /// A chart of each problem's winner, if there are several.
    fn winners(&self) -> Option<Chart> {
        let (run, metric) = (self.run, self.run.objective()?);
        let winners: Vec<usize> =
            run.problems().iter().filter_map(|problem| Ranking::of(run).leader(problem)).collect();
        if winners.len() < 2 {
            return None;
        }
        let names_problem = |slot: &usize| run.layout().per.contains(&run.layout().params[*slot]);
        let slots: Vec<usize> = self.varying.iter().copied().filter(names_problem).collect();
        let (x, indices) = axis_over(run, &slots, &winners);
        let cell = |(x, point): (usize, &usize)| ((x, 0), self.datum(*point, Phase::Final, metric));
        let cells = indices.into_iter().zip(&winners).map(cell).collect();
        let chart = Chart::new(self.metric(metric), kind_for(&x, None), x, None, cells);
        Some(Chart { title: format!("{} of each winner", chart.title), ..chart })
    }

    /// A chart of the samples of a run with a single point, which shows their drift and scatter.
    fn single_point_samples(&self) -> Option<Chart> {
        let (run, metric) = (self.run, self.run.shown_metric());
        let [only] = run.points() else { return None };
        let readings = only.rows(Phase::Explore).iter().map(|row| run.samples().metrics[metric][*row as usize]);
        let cell = |(x, value)| ((x, 0), Datum::new(Some(value), None, None));
        let cells: IndexMap<_, _> = readings.filter(|value| value.is_finite()).enumerate().map(cell).collect();
        let chart =
            Chart::new(self.metric(metric), ChartKind::Lines, ChartAxis::counting("sample", cells.len()), None, cells);
        (chart.cells.len() > 1).then(|| Chart { title: format!("{} of each sample", chart.title), ..chart })
    }

    fn datum(&self, point: usize, phase: Phase, metric: usize) -> Datum {
        // A point that misses a limit must not look like the best one.
        if self.run.is_tuning() && Ranking::of(self.run).feasible(point, phase) == Some(false) {
            return Datum { estimate: Err("infeasible"), highlight: None };
        }
        Datum::of_point(self.run, point, self.run.estimate(point, phase, metric))
    }

    fn metric(&self, metric: usize) -> Metric {
        Metric { better: self.run.direction(metric), ..self.run.metrics()[metric].clone() }
    }
}

/// The kind of chart that suits these axes.
pub fn kind_for(x: &ChartAxis, y: Option<&ChartAxis>) -> ChartKind {
    let (length, is_numeric) = (x.values.len(), x.numbers().is_some());
    match y {
        None if is_numeric && (length > 8 || x.holds_sizes()) => ChartKind::Lines,
        None => ChartKind::Bars,
        Some(y) if !is_numeric || y.values.len() > MAX_SERIES => ChartKind::HeatMap,
        Some(y) if length > 12 || x.holds_sizes() || (length > 3 && y.numbers().is_none()) => ChartKind::Lines,
        Some(_) => ChartKind::HeatMap,
    }
}
