//! Puts the findings of a run or a comparison into sentences, which the terminal and reports share.

use std::collections::BTreeMap;

use super::count;
use super::scaling::Scaling;
use super::span::min_max;
use super::units::{quantity, range_text, thousands};
use crate::cli::table::{self, DataTable, Role};
use crate::math::stats::{TestResult, Verdict};
use crate::model::{Better, Bindings, Phase, Result, Status, describe_bindings};
use crate::results::run::{Estimate, Outlier, ProblemResult, Ranking, Run};
use crate::workflow::compare::Comparison;

const MAX_LISTED: usize = 48;
const MAX_TIES: usize = 4;

/// How good a finding is, which decides its colour.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Plain,
    Doubtful,
    Bad,
}

impl Tone {
    /// The tone of a status or a verdict.
    pub fn of_word(word: &str) -> Self {
        match word {
            "ok" | "better" | "holds" | "reproduced" => Self::Good,
            "same" | "unsupported" | "within" | "above" | "below" => Self::Plain,
            "inconclusive" | "missing" | "unmeasured" => Self::Doubtful,
            _ => Self::Bad,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Plain => "plain",
            Self::Doubtful => "doubtful",
            Self::Bad => "bad",
        }
    }
}

#[derive(Debug)]
pub struct Conclusion {
    pub tone: Tone,
    pub headline: String,
    /// Further sentences. An indented one is a list item under the one before it.
    pub remarks: Vec<String>,
}

impl Conclusion {
    pub fn of_run(run: &Run, outliers: &[Outlier]) -> Self {
        let varying = run.varying();
        let found = if run.is_tuning() { tuning_headline(run, &varying) } else { study_headline(run, &varying) };
        let has_failed = !run.points().is_empty() && run.points().iter().all(|point| point.failure.is_some());
        let is_measured = found.is_some();
        let absent = if has_failed { "No point could be measured." } else { "Nothing has been measured yet." };
        let mut remarks = vec![found.unwrap_or(absent.into())];
        if run.is_tuning() {
            remarks.extend(
                run.problems().iter().filter_map(|problem| problem_remark(run, problem, &varying)).take(MAX_LISTED),
            );
        }
        // In a study, the outliers or the scaling are the main finding, so they come first.
        let mut findings = Vec::new();
        if is_measured && run.layout().report.outliers.is_some() {
            findings = outlier_lines(run, outliers, &varying);
        }
        findings.extend(Scaling::of(run).and_then(|scaling| scaling.remark));
        let place = if run.is_tuning() { remarks.len() } else { 0 };
        remarks.splice(place..place, findings);
        let mut headline = remarks.remove(0);
        let faults = run.points().iter().filter(|point| point.status().is_fault()).count();
        if faults > 0 && is_measured && !run.is_tuning() {
            headline = format!("{} failed. {headline}", count(faults as u64, "point"));
        }
        remarks.push(totals(run));
        let tone = match () {
            () if !run.is_finished() => Tone::Doubtful,
            () if Ranking::of(run).is_negative() => Tone::Bad,
            () if !outliers.is_empty() => Tone::Doubtful,
            () if run.is_tuning() => Tone::Good,
            () => Tone::Plain,
        };
        Self { tone, headline, remarks }
    }

    pub fn of_comparison(comparison: &Comparison) -> Self {
        let Comparison { metric, rows, .. } = comparison;
        let verdicts = count_each(rows.iter().map(|(_, judgement)| judgement.verdict));
        let counts: Vec<String> =
            verdicts.iter().map(|(verdict, number)| with_number(*number, verdict.name())).collect();
        let headline = format!("{} at {}: {}.", metric.name, count(rows.len() as u64, "point"), counts.join(", "));
        let varying = comparison.varying();
        let at = |point: &Bindings| {
            in_parentheses(describe_bindings(point.iter().filter(|(name, _)| varying.contains(name))))
        };
        let largest = |verdict: Verdict, noun: &str| {
            let size = |judgement: &TestResult| judgement.ratio.map_or(0.0, |ratio| ratio.abs().ln().abs());
            let judged = rows.iter().filter(|(_, judgement)| judgement.verdict == verdict);
            let (point, judgement) = judged.max_by(|(_, a), (_, b)| size(a).total_cmp(&size(b)))?;
            let [old, new] = [judgement.old?, judgement.new?].map(|median| quantity(median, metric.unit.as_deref()));
            let change = judgement.ratio.map(|ratio| format!(", {:+.1}%", (ratio - 1.0) * 100.0)).unwrap_or_default();
            Some(format!("Largest {noun}{}: {old} → {new}{change}.", at(point)))
        };
        let mut remarks: Vec<String> =
            largest(Verdict::Worse, "regression").into_iter().chain(largest(Verdict::Better, "gain")).collect();
        let mut gone =
            rows.iter().filter(|(_, judgement)| judgement.old.is_some() && judgement.new.is_none()).peekable();
        if let Some(first) = gone.peek().map(|(point, _)| at(point)) {
            remarks.push(format!("Only the old side has a figure at {}{first}.", count(gone.count() as u64, "point")));
        }
        let tone = match () {
            () if verdicts.contains_key(&Verdict::Worse) => Tone::Bad,
            () if verdicts.keys().any(|verdict| *verdict >= Verdict::Inconclusive) => Tone::Doubtful,
            () => Tone::Good,
        };
        Self { tone, headline, remarks }
    }
}

/// The heading and table of the winners, if there are any. Constant parameters are hidden.
pub fn winners(run: &Run) -> Result<Option<(&'static str, DataTable)>> {
    if !run.is_tuning() {
        return Ok(None);
    }
    let (mut best, varying) = (table::best_summary(run)?, run.varying());
    let constants = (0..run.layout().params.len()).filter(|slot| !varying.contains(slot));
    constants.for_each(|slot| best.set_role(slot, Role::Detail));
    let title = if best.height() == 1 { "Best, measured afresh" } else { "Winners, measured afresh" };
    Ok((best.height() > 0).then_some((title, best)))
}

fn count_each<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, u64> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// Formats a number and a word, as in `1,234 ok`.
fn with_number(number: u64, word: &str) -> String {
    format!("{} {word}", thousands(number))
}

fn in_parentheses(point: String) -> String {
    if point.is_empty() { point } else { format!(" ({point})") }
}

fn with_interval(Estimate { value, interval }: Estimate, unit: Option<&str>) -> String {
    let interval = interval.filter(|interval| interval.low < interval.high);
    quantity(value, unit)
        + &in_parentheses(interval.map(|ends| range_text((ends.low, ends.high), unit)).unwrap_or_default())
}

/// The parameter values that distinguish a point from the others of its problem.
fn setting(run: &Run, point: usize, varying: &[usize]) -> String {
    describe_bindings(run.bindings(point, varying).iter().filter(|(name, _)| !run.layout().per.contains(name)))
}

fn tuning_headline(run: &Run, varying: &[usize]) -> Option<String> {
    let winners: Vec<usize> = run.problems().iter().filter_map(|problem| Ranking::of(run).leader(problem)).collect();
    let metric = run.objective()?;
    match (&winners[..], run.problems()) {
        ([], _) if run.points().iter().all(|point| point.failure.is_some()) => None,
        ([], _) => Some(if run.is_finished() { "Nothing won." } else { "Nothing has won yet." }.into()),
        ([winner], [problem]) => {
            let (name, unit) = (&run.metrics()[metric].name, run.metrics()[metric].unit.as_deref());
            let figure = quantity(run.median(*winner, Phase::Final, metric)?, unit);
            let is_tied_with_baseline = Ranking::of(run)
                .winner(problem)
                .zip(problem.baseline)
                .is_some_and(|(winner, baseline)| winner.ties.contains(&baseline));
            let gain = match Ranking::of(run).speedup(*winner, Phase::Final) {
                _ if problem.baseline == Some(*winner) => " It is the baseline.".into(),
                Some(gain) if is_tied_with_baseline => {
                    let setting = setting(run, *winner, varying);
                    return Some(format!(
                        "Nothing clearly beats the baseline. {setting} leads, with {name} at {figure} and a speed-up of {}.",
                        with_interval(gain, Some("×"))
                    ));
                }
                Some(gain) => format!(" Its speed-up over the baseline is {}.", with_interval(gain, Some("×"))),
                None => String::new(),
            };
            let setting = Some(setting(run, *winner, varying)).filter(|setting| !setting.is_empty());
            Some(format!("{} wins, with {name} at {figure}.{gain}", setting.unwrap_or("The only point".into())))
        }
        (_, problems) => {
            let gains = min_max(
                winners.iter().filter_map(|winner| Some(Ranking::of(run).speedup(*winner, Phase::Final)?.value)),
            );
            let noun = if winners.len() == 1 { "a speed-up" } else { "speed-ups" };
            let gains =
                gains.map(|gains| format!(", with {noun} of {} over the baseline", range_text(gains, Some("×"))));
            let (won, all) = (with_number(winners.len() as u64, "of"), count(problems.len() as u64, "problem"));
            Some(format!("{won} {all} found a winner{}.", gains.unwrap_or_default()))
        }
    }
}

fn study_headline(run: &Run, varying: &[usize]) -> Option<String> {
    let metric = run.shown_metric();
    let (name, unit) = (&run.metrics().get(metric)?.name, run.metrics()[metric].unit.as_deref());
    let mut medians: Vec<(f64, usize)> =
        (0..run.points().len()).filter_map(|point| Some((run.median(point, Phase::Explore, metric)?, point))).collect();
    medians.sort_by(|a, b| a.0.total_cmp(&b.0));
    if run.direction(metric) == Some(Better::Higher) {
        medians.reverse();
    }
    let at = |point: usize| in_parentheses(describe_bindings(&run.bindings(point, varying)));
    let end = |(median, point): &(f64, usize)| quantity(*median, unit) + &at(*point);
    Some(match &medians[..] {
        [] => return None,
        [(_, only)] => {
            format!("{name}{} is {}.", at(*only), with_interval(run.estimate(*only, Phase::Explore, metric)?, unit))
        }
        [best, .., worst] if best.0 == worst.0 => format!("{name} is {} throughout.", quantity(best.0, unit)),
        [best, .., worst] => format!("{name} runs from {} to {}.", end(best), end(worst)),
    })
}

/// Says that a problem has no winner, or which points tie with it.
fn problem_remark(run: &Run, problem: &ProblemResult, varying: &[usize]) -> Option<String> {
    if Ranking::of(run).leader(problem).is_none() {
        let name = if problem.values.is_empty() { "" } else { " for " };
        return run.is_finished().then(|| format!("No winner{name}{}.", describe_bindings(&problem.values)));
    }
    let winner = (run.problems().len() == 1).then(|| Ranking::of(run).winner(problem))??;
    let labels: Vec<String> = winner.ties.iter().take(MAX_TIES).map(|tie| setting(run, *tie, varying)).collect();
    let more = if winner.ties.len() > MAX_TIES { ", …" } else { "" };
    (!labels.is_empty()).then(|| format!("Not told apart from it: {}{more}", labels.join(", ")))
}

fn outlier_lines(run: &Run, outliers: &[Outlier], varying: &[usize]) -> Vec<String> {
    let line = |Outlier { point, factor }: &Outlier| {
        let labels: String = run.points()[*point].labels.iter().map(|(name, text)| format!(" {name}={text}")).collect();
        format!("  {factor:.1}× worse: {}{labels}", describe_bindings(&run.bindings(*point, varying)))
    };
    let opening = match outliers.len() {
        0 => "No point is clearly worse than its like.".into(),
        number => format!("Clearly worse than their like ({number}):"),
    };
    std::iter::once(opening).chain(outliers.iter().take(MAX_LISTED).map(line)).collect()
}

fn totals(run: &Run) -> String {
    let statuses: BTreeMap<Status, u64> = count_each(run.points().iter().map(|point| point.status()));
    let statuses: Vec<String> = statuses.iter().map(|(status, number)| with_number(*number, status.name())).collect();
    let samples = run.points().iter().map(|point| point.all_rows().count() as u64).sum::<u64>();
    format!(
        "{}{}, {}.",
        count(run.points().len() as u64, "point"),
        in_parentheses(statuses.join(", ")),
        count(samples, "sample")
    )
}
