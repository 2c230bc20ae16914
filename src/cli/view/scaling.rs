//! Recognises a strong-scaling study, and charts its speed-ups beside the ideal ones.

use super::chart::{Chart, ChartKind, Datum, MAX_SERIES, Overlay, axis_over};
use super::span::min_max;
use super::units::{range_text, round_quantity};
use crate::backend;
use crate::model::{Better, Metric, Phase};
use crate::results::run::{Ranking, Run};

pub struct Scaling {
    /// The slot of the parameter that counts the workers.
    pub slot: usize,
    pub chart: Chart,
    /// A sentence on the speed-up with the most workers.
    pub remark: Option<String>,
}

impl Scaling {
    pub fn of(run: &Run) -> Option<Self> {
        let (layout, metric, varying) = (run.layout(), run.shown_metric(), run.varying());
        if !run.metrics()[metric].is_duration() && !run.metrics()[metric].is_rate() {
            return None;
        }
        let (workers, others): (Vec<usize>, Vec<usize>) =
            varying.iter().partition(|slot| counts_workers(run, &layout.params[**slot]));
        let [slot] = workers[..] else { return None };
        let all_points: Vec<usize> = (0..run.points().len()).collect();
        let ((x, columns), (y, series)) = (axis_over(run, &[slot], &all_points), axis_over(run, &others, &all_points));
        let counts = x.numbers().filter(|counts| counts[0] > 0.0)?;
        let is_wanted = layout.report.x.as_ref().is_none_or(|name| *name == x.name());
        if !is_wanted || y.values.len() > MAX_SERIES {
            return None;
        }
        let first = |line| all_points.iter().copied().find(|point| series[*point] == line && columns[*point] == 0);
        let baselines: Vec<usize> = (0..y.values.len()).map(first).collect::<Option<_>>()?;
        if all_points.iter().any(|point| changes_workload(run, baselines[series[*point]], *point)) {
            return None;
        }
        let cell = |point: &usize| {
            let gain = Ranking::of(run).gain(*point, baselines[series[*point]], Phase::Explore, metric);
            ((columns[*point], series[*point]), Datum::of_point(run, *point, gain))
        };
        let (title, last) = (format!("speed-up over {}={}", x.name(), x.label(0)), counts.len() - 1);
        let (speedup, y) = (Metric::new("speedup", "×", Some(Better::Higher)), (!others.is_empty()).then_some(y));
        let mut chart =
            Chart { title, ..Chart::new(speedup, ChartKind::Lines, x, y, all_points.iter().map(cell).collect()) };
        chart.range()?;
        let values = counts.iter().enumerate().map(|(index, count)| ((index, 0), count / counts[0])).collect();
        chart.overlays.push(Overlay { name: "ideal".into(), is_line: true, values });
        let at_most_workers =
            chart.cells.iter().filter(|((x, _), _)| *x == last).map(|(_, datum)| datum).filter_map(Datum::value);
        let remark = min_max(at_most_workers).map(|gains| {
            let ideal = round_quantity(counts[last] / counts[0], Some("×"));
            let at = format!("{}={}", chart.x.name(), chart.x.label(last));
            format!("At {at} the {} is {}, of an ideal {ideal}.", chart.title, range_text(gains, Some("×")))
        });
        Some(Self { slot, chart, remark })
    }
}

fn counts_workers(run: &Run, name: &str) -> bool {
    let (kind, table) = run.backend();
    let info = backend::info(kind);
    let is_given_as = |key: &str| table[key].as_str().is_some_and(|text| text.trim_matches(['{', '}', ' ']) == name);
    info.worker_keys.iter().any(|key| is_given_as(key)) || info.is_worker_name(name)
}

/// Whether two points do different work: a derived value grows with the workers, as in weak scaling, or one kind of
/// worker is traded for another.
fn changes_workload(run: &Run, first: usize, point: usize) -> bool {
    let derived = run.layout().derived.iter().zip(run.layout().params.len()..);
    derived.into_iter().any(|(name, slot)| {
        let [before, after] = [first, point].map(|point| run.points()[point].point[slot].as_f64());
        after > before || (after < before && counts_workers(run, name))
    })
}
