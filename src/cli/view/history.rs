//! The charts of a history, and the sentences that sum up a trend or a bisection.

use indexmap::IndexSet;

use super::answer::{Conclusion, Tone};
use super::chart::{Chart, ChartAxis, ChartKind, Datum, Overlay};
use super::choice::Charts;
use super::count;
use super::span::min_max;
use super::units::{quantity, significant};
use crate::math::stats::{self, TestResult, Verdict};
use crate::math::steps::Step;
use crate::model::{Bindings, Metric, Result, Value, describe_bindings};
use crate::workflow::history::{Bisection, CommitRange, Regression, Series, Trend};

const MAX_LISTED: usize = 8;

/// A change as a percentage, as in `+4.90%`, or as its two figures if it has no ratio.
fn change(old: f64, new: f64, ratio: Option<f64>, metric: &Metric) -> String {
    let show = |figure| quantity(figure, metric.unit.as_deref());
    match ratio {
        Some(ratio) => format!("{}{}%", if ratio < 1.0 { "" } else { "+" }, significant((ratio - 1.0) * 100.0)),
        None => format!("from {} to {}", show(old), show(new)),
    }
}

/// The words ` at n=1`, or nothing for a point without parameters.
fn at(point: &Bindings) -> String {
    if point.is_empty() { String::new() } else { format!(" at {}", describe_bindings(point)) }
}

fn name_among(series: &Series, varying: &IndexSet<&String>) -> Bindings {
    series.name.clone().into_iter().filter(|(name, _)| varying.contains(name)).collect()
}

fn size(step: &Step) -> f64 {
    stats::ratio(step.new, step.old).map_or(f64::MAX, |ratio| ratio.ln().abs())
}

/// A chart for each of at most `max` series. Those with the largest steps come first.
pub fn charts(trend: &Trend, max: usize) -> Charts {
    let mut series: Vec<&Series> = trend.series.iter().filter(|series| series.figures.len() > 1).collect();
    let largest = |series: &Series| series.fit.steps.iter().map(size).fold(0.0, f64::max);
    series.sort_by(|a, b| largest(b).total_cmp(&largest(a)));
    let varying = trend.varying();
    let chart = |series: &&Series| {
        let positions = || 0..series.figures.len();
        let values = positions().map(|position| Value::from(trend.commit(series, position).short())).collect();
        let x = ChartAxis { params: vec!["commit".into()], values, unit: None };
        let cells = positions().map(|x| ((x, 0), Datum::new(Some(series.figures[x]), None, None))).collect();
        let mut chart = Chart::new(trend.metric.clone(), ChartKind::History, x, None, cells);
        let levels = positions().map(|x| ((x, 0), series.fit.level_at(x))).collect();
        chart.overlays.push(Overlay { name: "level".into(), is_line: true, values: levels });
        chart.fixed = name_among(series, &varying);
        chart
    };
    Charts { shown: series.iter().take(max).map(chart).collect(), omitted: series.len().saturating_sub(max) }
}

/// The range of values that a history's chart shows. It leaves out far outliers, which would flatten the steps.
pub fn shown_range(chart: &Chart) -> (f64, f64) {
    let values = stats::sorted(chart.cells.values().filter_map(Datum::value));
    let (trimmed, (min, max)) = (values.len() / 20, chart.range().unwrap_or_default());
    let usual = values[trimmed..values.len() - trimmed].iter().copied();
    let (low, high) = min_max(usual.chain(chart.overlay_values())).unwrap_or_default();
    let margin = if high > low { (high - low) / 2.0 } else { f64::INFINITY };
    (min.max(low - margin).min(low), max.min(high + margin).max(high))
}

pub fn trend_conclusion(trend: &Trend, threshold: f64) -> Conclusion {
    let (steps, varying) = (trend.steps(), trend.varying());
    let commits: IndexSet<&usize> = trend.series.iter().flat_map(|series| &series.commits).collect();
    let (total, commits) = (trend.series.len(), count(commits.len() as u64, "commit"));
    let scope = format!("{} in {total} series over {commits}", trend.metric.name);
    let [worse, better] =
        [true, false].map(|is_worse| steps.clone().filter(|(_, step)| trend.is_worse(step) == Some(is_worse)).count());
    let found = match steps.count() {
        0 => "no step".into(),
        found if worse + better == 0 => count(found as u64, "step"),
        found => format!("{}, {worse} worse and {better} better", count(found as u64, "step")),
    };
    let unconfirmed = trend.series.iter().filter_map(|series| Some((series, series.fit.unconfirmed.as_ref()?)));
    let describe = |(series, step): (&Series, &Step)| {
        let change = change(step.old, step.new, stats::ratio(step.new, step.old), &trend.metric);
        format!("  {change} since {}{}", trend.commit(series, step.at).short(), at(&name_among(series, &varying)))
    };
    let mut unconfirmed: Vec<_> = unconfirmed.collect();
    unconfirmed.sort_by(|(_, a), (_, b)| size(b).total_cmp(&size(a)));
    let mut remarks = Vec::new();
    if !unconfirmed.is_empty() {
        remarks.push(format!(
            "The newest figures of {} series stand out, but are too few to tell a step from outliers:",
            unconfirmed.len()
        ));
        remarks.extend(unconfirmed.into_iter().take(MAX_LISTED).map(describe));
    }
    let has_unconfirmed = !remarks.is_empty();
    let resolutions =
        stats::sorted(trend.series.iter().filter(|it| it.figures.len() > 2).filter_map(|it| it.fit.resolution));
    if let Some((usual, largest)) = stats::median(&resolutions).zip(resolutions.last()).filter(|it| *it.1 > threshold) {
        let [usual, largest] = [usual.max(threshold), *largest].map(|share| significant(share * 100.0));
        let noisiest = if usual == largest { String::new() } else { format!(", or {largest}% in the noisiest series") };
        remarks.push(format!(
            "The noise may hide a step of up to about {usual}%{noisiest}, and a larger one that is brief."
        ));
    }
    let tone = match (worse, better) {
        (1.., _) => Tone::Bad,
        _ if has_unconfirmed => Tone::Doubtful,
        (_, 1..) => Tone::Good,
        _ => Tone::Plain,
    };
    Conclusion { tone, headline: format!("{scope}: {found}."), remarks }
}

/// A sentence for each regression that was found, or else for why there is none.
pub fn bisection_sentences(bisection: &Bisection, range: &CommitRange, metric: &Metric) -> Result<Vec<String>> {
    let (commits, name) = (&range.commits, &metric.name);
    let change_of = |result: &TestResult| {
        change(result.old.unwrap_or_default(), result.new.unwrap_or_default(), result.ratio, metric)
    };
    let with_verdict = |verdict| bisection.overall.iter().filter(move |(_, result)| result.verdict == verdict);
    let mut sentences = Vec::new();
    for regression @ Regression { from, to, points } in &bisection.regressions {
        let (point, result) = &points[0];
        let whole = bisection.overall.iter().find(|(own, _)| own == point).filter(|_| to - from < commits.len() - 1);
        let whole = whole.map(|(_, whole)| format!(", of {} over the whole range", change_of(whole)));
        let effect = format!("made {name} worse{}: {}{}", at(point), change_of(result), whole.unwrap_or_default());
        if regression.is_one_commit() {
            sentences.push(format!("{} {effect}. A comparison with its parent confirms it.", commits[*to].short()));
            let branch = range.merged_branch(*to)?;
            sentences.extend(branch.map(|branch| format!("It is a merge. To search its branch, bisect {branch}.")));
            continue;
        }
        let why = if bisection.is_blocked(regression) {
            "All but the last of them can't be measured."
        } else {
            "No single one could be confirmed: the change may be gradual, or need a higher `--max-rounds`."
        };
        let (span, size) = (commits[*from].range_to(&commits[*to]), to - from);
        sentences.push(format!("The range could only be narrowed: the {size} commits of {span} {effect}. {why}"));
    }
    for (Regression { to, points, .. }, recovery) in &bisection.reverted {
        let (commit, change, recovery) = (commits[*to].short(), change_of(&points[0].1), commits[*recovery].short());
        sentences.push(format!("{commit} cost {change}{} too, but {recovery} took that back.", at(&points[0].0)));
    }
    let [first, last] = [&commits[0], &commits[commits.len() - 1]].map(|commit| commit.short());
    if with_verdict(Verdict::Worse).next().is_none() {
        sentences.push(match (with_verdict(Verdict::Inconclusive).next(), with_verdict(Verdict::Better).next()) {
            (Some((point, result)), _) => format!(
                "It is inconclusive whether {name} is worse at {last} than at {first}: {}{} is within the noise or the \
                 threshold. Raise `--max-rounds` or `--max-time`.",
                change_of(result),
                at(point)
            ),
            (None, Some((point, result))) => {
                format!(
                    "{name} is not worse at {last} than at {first}, but better{}: {}.",
                    at(point),
                    change_of(result)
                )
            }
            (None, None) => format!("{name} is not worse at {last} than at {first}, so there is no commit to find."),
        });
    }
    if bisection.has_more {
        sentences.push("The range has more regressions than these. Bisect a part of it for the others.".into());
    } else if let Some(point) = bisection.unexplained().next() {
        sentences.push(format!("No commit was found for the regression{}. Try `runner trend --measure`.", at(point)));
    }
    if let Some((point, _)) = with_verdict(Verdict::Missing).next() {
        let left_out = count(with_verdict(Verdict::Missing).count() as u64, "point");
        sentences
            .push(format!("Left out for lack of a figure at {first} or {last}: {left_out}, the first{}.", at(point)));
    }
    Ok(sentences)
}
