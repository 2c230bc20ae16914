//! Chooses what to plot from the shape of a grid.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::chart::{Axis, Chart, Flag, Form, MOST_SERIES, Place, Spot, axis_over, spot};
use super::scaling::Scaling;
use crate::cli::table::is_summary_metric;
use crate::model::{Bindings, Metric, Phase};
use crate::results::run::{Estimate, Outlier, ProblemResult, Ranking, Run, facets, facets_by};

/// A study with more combinations of its further parameters gets one chart, of the best over them.
const MOST_FACETS: usize = 8;

#[derive(Debug, Default)]
pub struct Charts {
    pub shown: Vec<Chart>,
    /// How many more groups of points would have had one.
    pub left_out: usize,
}

pub struct Chooser<'r> {
    run: &'r Run,
    varying: Vec<usize>,
    outliers: HashSet<usize>,
    /// In a study of scaling, the parameter that counts the workers.
    workers: Option<usize>,
}

/// A parameter's axis over some points, with the place of each.
struct Dimension {
    slot: usize,
    axis: Axis,
    places: Vec<usize>,
}

impl Charts {
    fn fill<T>(&mut self, most: usize, groups: &[T], chart: impl Fn(&T) -> Option<Chart>) {
        for group in groups {
            if self.shown.len() < most {
                self.shown.extend(chart(group).filter(|chart| chart.range().is_some()));
            } else {
                self.left_out += 1;
            }
        }
    }
}

impl<'r> Chooser<'r> {
    pub fn new(run: &'r Run, outliers: &[Outlier]) -> Self {
        let outliers = outliers.iter().map(|outlier| outlier.point).collect();
        Self { run, varying: run.varying(), outliers, workers: Scaling::of(run).map(|scaling| scaling.slot) }
    }

    /// The charts of the metric that the run is about.
    pub fn main(&self, most: usize) -> Charts {
        let (run, mut charts) = (self.run, Charts::default());
        let is_search = run.layout().is_search && run.is_tuning();
        charts.shown.extend(Scaling::of(run).map(|scaling| scaling.chart));
        if is_search {
            charts.fill(most, run.problems(), |problem| self.best_so_far(problem));
        }
        if !is_search || run.layout().report.x.is_some() {
            charts.fill(most, &self.groups(), |group| self.grid(group, run.shown_metric()));
        }
        charts
    }

    /// Those, and the charts for which only a page has room.
    pub fn all(&self, most: usize) -> Charts {
        let (run, mut charts) = (self.run, self.main(most));
        charts.shown.splice(0..0, self.winners().into_iter().chain(self.lone_samples()));
        if run.is_tuning() || run.layout().report.metric.is_some() {
            return charts;
        }
        let groups = self.groups();
        for metric in (0..run.metrics().len()).filter(|metric| *metric != run.shown_metric()) {
            if run.metrics()[metric].better.is_some() && is_summary_metric(run, metric) {
                charts.fill(most, &groups, |group| self.grid(group, metric));
            }
        }
        charts
    }

    /// The points of each chart.
    fn groups(&self) -> Vec<(Bindings, Vec<usize>)> {
        let run = self.run;
        if run.layout().report.x.is_some() {
            return facets(run);
        }
        if run.is_tuning() {
            return run.problems().iter().map(|problem| (self.name_of(problem), problem.members.clone())).collect();
        }
        let everyone: Vec<usize> = (0..run.points().len()).collect();
        let further: Vec<usize> = self.shape(&everyone).map(|(_, _, further)| further).unwrap_or_default();
        let facets = facets_by(run, &further);
        if facets.len() <= MOST_FACETS { facets } else { vec![(Bindings::new(), everyone)] }
    }

    /// What runs across and down, and the further parameters that those two don't determine.
    fn shape(&self, members: &[usize]) -> Option<(Dimension, Option<Dimension>, Vec<usize>)> {
        let (run, report) = (self.run, &self.run.layout().report);
        let dimension = |slot: &usize| {
            let (axis, places) = axis_over(run, &[*slot], members);
            (axis.values.len() > 1).then_some(Dimension { slot: *slot, axis, places })
        };
        let mut others: Vec<Dimension> = self.varying.iter().filter_map(dimension).collect();
        others.sort_by_cached_key(|Dimension { slot, axis, .. }| {
            let suits = (self.workers == Some(*slot), axis.holds_sizes(), axis.values.len());
            Reverse((report.x == Some(axis.name()), report.y != Some(axis.name()), suits))
        });
        let x = (!others.is_empty()).then(|| others.remove(0))?;
        // A parameter that only follows others, as in a group of rows, adds no dimension.
        let combinations = |y: Option<&Dimension>, z: Option<&Dimension>| {
            let at = |index| [Some(&x), y, z].map(|dimension| dimension.map(|dimension| dimension.places[index]));
            (0..members.len()).map(at).collect::<HashSet<_>>().len()
        };
        let is_second =
            |y: &Dimension| report.y == Some(y.axis.name()) || combinations(Some(y), None) > x.axis.values.len();
        let y = others.iter().position(is_second).map(|place| others.remove(place));
        let cells = combinations(y.as_ref(), None);
        let further = others.iter().filter(|z| combinations(y.as_ref(), Some(z)) > cells).map(|z| z.slot).collect();
        Some((x, y, further))
    }

    fn grid(&self, (fixed, members): &(Bindings, Vec<usize>), metric: usize) -> Option<Chart> {
        let (mut x, mut y, _) = self.shape(members)?;
        let is_scaling = self.workers == Some(x.slot) && y.is_some();
        let form = if is_scaling { Form::Lines } else { form_for(&x.axis, y.as_ref().map(|y| &y.axis)) };
        // Words have more room beside a heat map's rows than under its columns.
        if form == Form::HeatMap && x.axis.numbers().is_none() && self.run.layout().report.x.is_none() {
            y = y.map(|y| std::mem::replace(&mut x, y));
        }
        let (y, rows) = y.map(|y| (y.axis, y.places)).unzip();
        let mut chart = Chart::new(self.metric(metric), form, x.axis, y, IndexMap::new());
        let problems: HashSet<usize> = members.iter().map(|member| self.run.points()[*member].problem).collect();
        let winners: HashSet<usize> = problems
            .iter()
            .filter_map(|problem| Ranking::of(self.run).leader(&self.run.problems()[*problem]))
            .collect();
        for (index, member) in members.iter().enumerate() {
            let place: Place = (x.places[index], rows.as_ref().map_or(0, |rows| rows[index]));
            let flag = winners.contains(member).then_some(Flag::Winner);
            let flag = flag.or(self.outliers.contains(member).then_some(Flag::Outlier));
            let spot = Spot { flag, ..spot(self.run, *member, self.run.estimate(*member, Phase::Explore, metric)) };
            let rank = |spot: &Spot| (spot.flag.is_none(), chart.loss(spot));
            if chart.cells.get(&place).is_none_or(|known| rank(&spot) < rank(known)) {
                chart.cells.insert(place, spot);
            }
        }
        if chart.cells.len() < members.len() {
            chart.title += ", best over the other parameters";
        }
        Some(Chart { fixed: fixed.clone(), ..chart })
    }

    /// Of several problems, each is named by what tells them apart.
    fn name_of(&self, problem: &ProblemResult) -> Bindings {
        let varies = |name: &String| self.varying.iter().any(|slot| self.run.layout().params[*slot] == *name);
        problem.values.clone().into_iter().filter(|(name, _)| self.run.problems().len() == 1 || varies(name)).collect()
    }

    fn best_so_far(&self, problem: &ProblemResult) -> Option<Chart> {
        let (run, metric) = (self.run, self.run.objective()?);
        let cell =
            |(x, point): (usize, &usize)| ((x, 0), spot(run, *point, run.estimate(*point, Phase::Explore, metric)));
        let cells = problem.members.iter().enumerate().map(cell).collect();
        let x = Axis::counting("points visited", problem.members.len());
        let chart = Chart::new(self.metric(metric), Form::BestSoFar, x, None, cells);
        Some(Chart { fixed: self.name_of(problem), title: format!("best so far: {}", chart.title), ..chart })
    }

    fn winners(&self) -> Option<Chart> {
        let (run, metric) = (self.run, self.run.objective()?);
        let winners: Vec<usize> =
            run.problems().iter().filter_map(|problem| Ranking::of(run).leader(problem)).collect();
        if winners.len() < 2 {
            return None;
        }
        let names_problem = |slot: &usize| run.layout().per.contains(&run.layout().params[*slot]);
        let (x, places) =
            axis_over(run, &self.varying.iter().copied().filter(names_problem).collect::<Vec<_>>(), &winners);
        let cell =
            |(x, point): (usize, &usize)| ((x, 0), spot(run, *point, run.estimate(*point, Phase::Final, metric)));
        let cells = places.into_iter().zip(&winners).map(cell).collect();
        let chart = Chart::new(self.metric(metric), form_for(&x, None), x, None, cells);
        Some(Chart { title: format!("{} of each winner", chart.title), ..chart })
    }

    /// A single point has no grid, but its samples show drift and scatter.
    fn lone_samples(&self) -> Option<Chart> {
        let (run, metric) = (self.run, self.run.shown_metric());
        let [only] = run.points() else { return None };
        let readings = only.rows(Phase::Explore).iter().map(|row| run.samples().metrics[metric][*row as usize]);
        let cell = |(x, value)| ((x, 0), Spot { figure: Ok(Estimate { value, interval: None }), flag: None });
        let cells: IndexMap<_, _> = readings.filter(|value| value.is_finite()).enumerate().map(cell).collect();
        let chart = Chart::new(self.metric(metric), Form::Lines, Axis::counting("sample", cells.len()), None, cells);
        (chart.cells.len() > 1).then(|| Chart { title: format!("{} of each sample", chart.title), ..chart })
    }

    fn metric(&self, metric: usize) -> Metric {
        Metric { better: self.run.direction(metric), ..self.run.metrics()[metric].clone() }
    }
}

pub fn form_for(x: &Axis, y: Option<&Axis>) -> Form {
    let (length, is_numeric) = (x.values.len(), x.numbers().is_some());
    match y {
        None if is_numeric && (length > 8 || x.holds_sizes()) => Form::Lines,
        None => Form::Bars,
        Some(y) if !is_numeric || y.values.len() > MOST_SERIES => Form::HeatMap,
        Some(y) if length > 12 || x.holds_sizes() || (length > 3 && y.numbers().is_none()) => Form::Lines,
        Some(_) => Form::HeatMap,
    }
}
