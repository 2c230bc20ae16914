//! Puts the findings of a run or a comparison into sentences, which the terminal and reports share.

use super::interval::with_ends;
use super::labels::{Labels, PointNames};
use super::outcomes::{self, count_each};
use super::scaling::Scaling;
use super::span::min_max;
use super::units::{quantity, range_text, thousands};
use super::{count, goal};
use crate::cli::table::{self, DataTable, Role};
use crate::math::stats::{TestResult, Verdict};
use crate::model::{Better, Bindings, Phase, Result};
use crate::results::run::{Outlier, Outliers, ProblemResult, Ranking, Run};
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
    pub fn of_run(run: &Run, outliers: &Outliers) -> Self {
        let names = PointNames::of(run);
        let mut remarks =
            if run.is_tuning() { tuning_lines(run, &names) } else { Vec::from_iter(study_headline(run, &names)) };
        let is_measured = !remarks.is_empty();
        if !is_measured {
            remarks.push(outcomes::no_result(run));
        }
        if run.is_tuning() {
            remarks.extend(outcomes::without_winner(run, &names).take(MAX_LISTED).chain(ties_remark(run, &names)));
            remarks.extend(goal::limit_remarks(run));
        }
        // In a study, the outliers or the scaling are the main finding, so they come first.
        let mut findings = Vec::new();
        if is_measured && run.layout().report.outliers.is_some() {
            findings = outlier_lines(run, outliers, &names);
        }
        findings.extend(Scaling::of(run).and_then(|scaling| scaling.remark));
        let place = if run.is_tuning() { remarks.len() } else { 0 };
        remarks.splice(place..place, findings);
        let mut headline = remarks.remove(0);
        let faults = outcomes::failures(run.points().iter().filter(|point| point.status().is_fault()));
        if let Some(faults) = faults.filter(|_| is_measured && !run.is_tuning()) {
            headline = format!("{faults}. {headline}");
        }
        remarks.extend(total_time_remark(run));
        remarks.push(totals(run));
        let tone = match () {
            () if !run.is_finished() => Tone::Doubtful,
            () if Ranking::of(run).is_negative() => Tone::Bad,
            () if !outliers.found.is_empty() => Tone::Doubtful,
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
        let labels = Labels::of_rows(&varying, rows.iter().map(|(point, _)| point));
        let at = |point: &Bindings| {
            let mut point = point.clone();
            point.retain(|name, _| varying.contains(name));
            in_parentheses(labels.describe(&point))
        };
        let largest = |verdict: Verdict, noun: &str| {
            let judged = || rows.iter().filter(|(_, judgement)| judgement.verdict == verdict);
            // If a value at or below zero leaves one point without a ratio, only differences can rank them all.
            let have_ratios = judged().all(|(_, judgement)| judgement.ratio.is_some());
            let size = |judgement: &TestResult| {
                let size = if have_ratios { judgement.ratio?.ln() } else { judgement.new? - judgement.old? };
                Some(size.abs())
            };
            let sized = judged().filter_map(|(point, judgement)| Some((size(judgement)?, point, judgement)));
            let (_, point, judgement) = sized.max_by(|a, b| a.0.total_cmp(&b.0))?;
            let (old, new, unit) = (judgement.old?, judgement.new?, metric.unit.as_deref());
            let change = match judgement.ratio {
                Some(ratio) => format!("{:+.1}%", (ratio - 1.0) * 100.0),
                None => format!("{}{}", if new > old { "+" } else { "" }, quantity(new - old, unit)),
            };
            Some(format!("Largest {noun}{}: {} → {}, {change}.", at(point), quantity(old, unit), quantity(new, unit)))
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
    let title = match best.height() {
        _ if run.layout().has_front() => "Pareto front, measured afresh",
        1 => "Best, measured afresh",
        _ => "Winners, measured afresh",
    };
    Ok((best.height() > 0).then_some((title, best)))
}

/// Formats a number and a word, as in `1,234 ok`.
fn with_number(number: u64, word: &str) -> String {
    format!("{} {word}", thousands(number))
}

fn in_parentheses(point: String) -> String {
    if point.is_empty() { point } else { format!(" ({point})") }
}

/// The headline of a tuning run, and any remarks that belong to it. There are none if every point failed.
fn tuning_lines(run: &Run, names: &PointNames<'_>) -> Vec<String> {
    let mut lines =
        if run.layout().has_front() { goal::front_lines(run, names) } else { goal::shared_lines(run, names) };
    lines.truncate(MAX_LISTED);
    if lines.is_empty() { Vec::from_iter(tuning_headline(run, names)) } else { lines }
}

fn tuning_headline(run: &Run, names: &PointNames<'_>) -> Option<String> {
    let winners: Vec<usize> = run.problems().iter().filter_map(|problem| Ranking::of(run).leader(problem)).collect();
    let metric = run.objective()?;
    match (&winners[..], run.problems()) {
        ([], _) if run.points().iter().all(|point| point.failure.is_some()) => None,
        ([], _) => Some(if run.is_finished() { "Nothing won." } else { "Nothing has won yet." }.into()),
        ([winner], [problem]) => winner_headline(run, problem, metric, names.setting(*winner)),
        (_, problems) => {
            let gains: Vec<f64> = winners
                .iter()
                .filter_map(|winner| Some(Ranking::of(run).speedup(*winner, Phase::Final)?.value))
                .collect();
            let noun = if gains.len() == 1 { "a speed-up" } else { "speed-ups" };
            let some = if gains.len() < winners.len() { format!(" in {} of them", gains.len()) } else { String::new() };
            let gains = min_max(gains)
                .map(|gains| format!(", with {noun} of {} over the baseline{some}", range_text(gains, Some("×"))));
            let (won, all) = (with_number(winners.len() as u64, "of"), count(problems.len() as u64, "problem"));
            Some(format!("{won} {all} found a winner{}.", gains.unwrap_or_default()))
        }
    }
}

/// The headline of a run with a single problem, whose winner has this `setting`.
fn winner_headline(run: &Run, problem: &ProblemResult, metric: usize, setting: String) -> Option<String> {
    let winner = Ranking::of(run).winner(problem)?;
    let (name, unit) = (&run.metrics()[metric].name, run.metrics()[metric].unit.as_deref());
    let median = run.median(winner.point, Phase::Final, metric)?;
    let figure = format!("{name} at {}", quantity(median, unit));
    let speedup = Ranking::of(run).speedup(winner.point, Phase::Final).map(|gain| with_ends(gain, Some("×")));
    if problem.baseline.is_some_and(|baseline| winner.ties.contains(&baseline)) {
        let gain = speedup.map(|speedup| format!(" and a speed-up of {speedup}")).unwrap_or_default();
        return Some(format!("Nothing clearly beats the baseline. {setting} leads, with {figure}{gain}."));
    }
    let gain = match (speedup, problem.baseline.and_then(|baseline| run.median(baseline, Phase::Final, metric))) {
        _ if problem.baseline == Some(winner.point) => " It is the baseline.".into(),
        (Some(speedup), _) => format!(" Its speed-up over the baseline is {speedup}."),
        (None, Some(base)) => format!(" It is better than the baseline by {}.", quantity((median - base).abs(), unit)),
        (None, None) => String::new(),
    };
    Some(format!("{} wins, with {figure}.{gain}", if setting.is_empty() { "The only point" } else { &setting }))
}

fn study_headline(run: &Run, names: &PointNames<'_>) -> Option<String> {
    let metric = run.shown_metric();
    let (name, unit) = (&run.metrics().get(metric)?.name, run.metrics()[metric].unit.as_deref());
    let mut medians: Vec<(f64, usize)> =
        (0..run.points().len()).filter_map(|point| Some((run.median(point, Phase::Explore, metric)?, point))).collect();
    medians.sort_by(|a, b| a.0.total_cmp(&b.0));
    if run.direction(metric) == Some(Better::Higher) {
        medians.reverse();
    }
    let at = |point: usize| in_parentheses(names.point(point));
    let end = |(median, point): &(f64, usize)| quantity(*median, unit) + &at(*point);
    Some(match &medians[..] {
        [] => return None,
        [(_, only)] => {
            format!("{name}{} is {}.", at(*only), with_ends(run.estimate(*only, Phase::Explore, metric)?, unit))
        }
        [best, .., worst] if best.0 == worst.0 => format!("{name} is {} throughout.", quantity(best.0, unit)),
        [best, .., worst] => format!("{name} runs from {} to {}.", end(best), end(worst)),
    })
}

/// Says which settings tie with the winner, if the run has only one.
fn ties_remark(run: &Run, names: &PointNames<'_>) -> Option<String> {
    let winner = Ranking::of(run).winner(run.problems().first().filter(|_| run.groups().len() == 1)?)?;
    let labels: Vec<String> = winner.ties.iter().take(MAX_TIES).map(|tie| names.setting(*tie)).collect();
    let more = if winner.ties.len() > MAX_TIES { ", …" } else { "" };
    (!labels.is_empty()).then(|| format!("Not told apart from it: {}{more}", labels.join(", ")))
}

fn outlier_lines(run: &Run, outliers: &Outliers, names: &PointNames<'_>) -> Vec<String> {
    let unit = run.metrics()[run.shown_metric()].unit.as_deref();
    let line = |Outlier { point, factor, difference }: &Outlier| {
        let labels: String = run.points()[*point].labels.iter().map(|(name, text)| format!(" {name}={text}")).collect();
        let size = factor.map_or_else(|| quantity(*difference, unit), |factor| format!("{factor:.1}×"));
        format!("  {size} worse: {}{labels}", names.point(*point))
    };
    let reasons = [
        (outliers.without_interval, "an interval needs 6 samples"),
        (outliers.without_ratio, "a factor doesn't apply to values at or below zero"),
    ];
    let unjudged = reasons.into_iter().filter(|(number, _)| *number > 0).map(|(number, reason)| {
        format!("The search for outliers left out {}, because {reason}.", count(number as u64, "point"))
    });
    let opening = match outliers.found.len() {
        0 if outliers.without_interval + outliers.without_ratio > 0 => None,
        0 => Some("No point is clearly worse than its like.".into()),
        number => Some(format!("Clearly worse than their like ({number}):")),
    };
    opening.into_iter().chain(outliers.found.iter().take(MAX_LISTED).map(line)).chain(unjudged).collect()
}

/// Says how far the search came in `search.total_time`, and what the final stages gave up for it.
fn total_time_remark(run: &Run) -> Option<String> {
    let visited = min_max(run.problems().iter().map(|problem| problem.members.len() as f64));
    let search = visited.filter(|_| run.is_out_of_time()).map(|(least, most)| {
        let least = if least < most { format!("{} to ", thousands(least as u64)) } else { String::new() };
        let each = if run.problems().len() > 1 { " in each problem" } else { "" };
        format!("The time allowed for {least}{}{each}.", count(most as u64, "point"))
    });
    let shortened = run.problems().iter().filter(|problem| problem.has_short_final).count();
    let finals = (shortened > 0).then(|| {
        let stages = count(shortened as u64, "final stage");
        format!("To save time, {stages} had fewer finalists or rounds than usual, so more points may tie.")
    });
    search.into_iter().chain(finals).reduce(|search, finals| format!("{search} {finals}"))
}

fn totals(run: &Run) -> String {
    let statuses = count_each(run.points().iter().map(|point| point.status()));
    let statuses: Vec<String> = statuses.iter().map(|(status, number)| with_number(*number, status.name())).collect();
    let samples = run.points().iter().map(|point| point.all_rows().count() as u64).sum::<u64>();
    format!(
        "{}{}, {}.",
        count(run.points().len() as u64, "point"),
        in_parentheses(statuses.join(", ")),
        count(samples, "sample")
    )
}
