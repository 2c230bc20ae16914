//! Recognises a study of strong scaling, and sets its speed-ups beside the ideal.

use super::chart::{Chart, Form, Guide, MOST_SERIES, Spot, axis_over, spot};
use super::span::extremes;
use super::units::{round_quantity, stretch};
use crate::backend;
use crate::model::{Better, Metric, Phase};
use crate::results::run::{Ranking, Run};

const WORKERS: [&str; 10] =
    ["threads", "procs", "processes", "ranks", "cores", "cpus", "gpus", "nodes", "workers", "jobs"];

pub struct Scaling {
    /// The parameter that counts the workers.
    pub slot: usize,
    pub chart: Chart,
    /// The speed-up with the most workers, in words.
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
        let everyone: Vec<usize> = (0..run.points().len()).collect();
        let ((x, columns), (y, series)) = (axis_over(run, &[slot], &everyone), axis_over(run, &others, &everyone));
        let counts = x.numbers().filter(|counts| counts[0] > 0.0)?;
        let is_wanted = layout.report.x.as_ref().is_none_or(|name| *name == x.name());
        if !is_wanted || y.values.len() > MOST_SERIES {
            return None;
        }
        let first = |line| everyone.iter().copied().find(|point| series[*point] == line && columns[*point] == 0);
        let firsts: Vec<usize> = (0..y.values.len()).map(first).collect::<Option<_>>()?;
        if everyone.iter().any(|point| changes_the_job(run, firsts[series[*point]], *point)) {
            return None;
        }
        let cell = |point: &usize| {
            let gain = Ranking::of(run).gain(*point, firsts[series[*point]], Phase::Explore, metric);
            ((columns[*point], series[*point]), spot(run, *point, gain))
        };
        let (title, last) = (format!("speed-up over {}={}", x.name(), x.label(0)), counts.len() - 1);
        let (speedup, y) = (Metric::new("speedup", "×", Some(Better::Higher)), (!others.is_empty()).then_some(y));
        let mut chart = Chart { title, ..Chart::new(speedup, Form::Lines, x, y, everyone.iter().map(cell).collect()) };
        chart.range()?;
        let values = counts.iter().enumerate().map(|(place, count)| ((place, 0), count / counts[0])).collect();
        chart.guides.push(Guide { name: "ideal".into(), is_line: true, values });
        let widest = chart.cells.iter().filter(|((x, _), _)| *x == last).map(|(_, spot)| spot).filter_map(Spot::value);
        let remark = extremes(widest).map(|gains| {
            let ideal = round_quantity(counts[last] / counts[0], Some("×"));
            let at = format!("{}={}", chart.x.name(), chart.x.label(last));
            format!("At {at} the {} is {}, of an ideal {ideal}.", chart.title, stretch(gains, Some("×")))
        });
        Some(Self { slot, chart, remark })
    }
}

fn counts_workers(run: &Run, name: &str) -> bool {
    let (kind, table) = run.backend();
    let info = backend::info(kind);
    let is_given_as = |key: &str| table[key].as_str().is_some_and(|text| text.trim_matches(['{', '}', ' ']) == name);
    let name = name.to_lowercase();
    let noun = ["num_", "n_", "n"].iter().filter_map(|prefix| name.strip_prefix(prefix));
    info.worker_keys.iter().any(|key| is_given_as(key))
        || (info.infers_workers && noun.chain([&*name]).any(|noun| WORKERS.contains(&noun)))
}

/// Whether a derived value grows with the workers, as in weak scaling, or trades one kind of worker for another.
fn changes_the_job(run: &Run, first: usize, point: usize) -> bool {
    let derived = run.layout().derived.iter().zip(run.layout().params.len()..);
    derived.into_iter().any(|(name, slot)| {
        let [before, after] = [first, point].map(|point| run.points()[point].point[slot].as_f64());
        after > before || (after < before && counts_workers(run, name))
    })
}
