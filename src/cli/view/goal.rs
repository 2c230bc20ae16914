//! Puts into sentences what a run found about its limits, its Pareto fronts, and settings that problems share.

use super::interval::with_ends;
use super::labels::PointNames;
use super::span::min_max;
use super::units::{count, quantity, range_text, thousands};
use crate::model::Phase;
use crate::results::run::{LimitCheck, NearestMiss, ProblemResult, Ranking, Run, SharedSetting};

/// Describes a limit with a point's figures, as in ``p99 at 2.30 ms against `prompt` (p99 < '2 ms')``.
fn describe_check(run: &Run, point: usize, phase: Phase, check: &LimitCheck) -> String {
    let figure = |metric: &usize| {
        let (name, unit) = (&run.metrics()[*metric].name, run.metrics()[*metric].unit.as_deref());
        let estimate = run.estimate(point, phase, *metric);
        estimate.map_or_else(|| format!("no value of {name}"), |it| format!("{name} at {}", with_ends(it, unit)))
    };
    let figures = Vec::from_iter(check.metrics.iter().map(figure)).join(" and ");
    format!("{figures} against `{}` ({})", check.name, check.text)
}

/// Says why a problem has no answer, and which point came closest.
pub fn nearest_miss(run: &Run, names: &PointNames<'_>, miss: &NearestMiss) -> String {
    let NearestMiss { point, phase, missed, is_undecided } = miss;
    let is_shared = !run.layout().across.is_empty();
    let subject = match (is_shared, run.layout().is_search) {
        (true, false) => "no setting",
        (true, true) => "no visited setting",
        (false, false) => "no point",
        (false, true) => "no visited point",
    };
    let clearly = if *is_undecided { " clearly" } else { "" };
    let everywhere =
        if is_shared { format!(" for every {}", run.layout().across.join(" and ")) } else { String::new() };
    let fresh = if *phase == Phase::Final { " in fresh samples" } else { "" };
    let place = if is_shared { format!(" at {}", names.case(*point)) } else { String::new() };
    let checks = Vec::from_iter(missed.iter().map(|check| describe_check(run, *point, *phase, check))).join(", and ");
    let advice = if *is_undecided { " More samples may decide it: raise `objective.repeat`, and resume." } else { "" };
    let setting = setting_name(names, *point);
    format!(
        "{subject}{clearly} meets the limits{everywhere}{fresh}. The nearest miss is {setting}{place}, with {checks}.{advice}"
    )
}

fn setting_name(names: &PointNames<'_>, point: usize) -> String {
    Some(names.setting(point)).filter(|name| !name.is_empty()).unwrap_or_else(|| "the only point".into())
}

/// How the winner of a single problem meets each limit, and how many points meet them all.
pub fn limit_remarks(run: &Run) -> Vec<String> {
    let (ranking, mut remarks) = (Ranking::of(run), Vec::new());
    if let [only] = run.problems()
        && let Some(winner) = ranking.leader(only)
    {
        let describe =
            |check: &LimitCheck| format!("The winner has {}.", describe_check(run, winner, Phase::Final, check));
        remarks.extend(ranking.limit_checks(winner, Phase::Final).iter().map(describe));
    }
    let judged: Vec<bool> =
        (0..run.points().len()).filter_map(|point| ranking.feasible(point, Phase::Explore)).collect();
    if !judged.is_empty() {
        let feasible = thousands(judged.iter().filter(|is_feasible| **is_feasible).count() as u64);
        remarks.push(format!("The medians of {feasible} of {} met the limits.", count(judged.len() as u64, "point")));
    }
    remarks
}

/// The first problem of each group, which stands for all of them.
pub fn group_leaders(run: &Run) -> impl Iterator<Item = &ProblemResult> {
    run.groups().iter().filter_map(|group| run.problems().get(*group.first()?))
}

/// The headline and remarks of a run with several objectives. There are none if it found no front.
pub fn front_lines(run: &Run, names: &PointNames<'_>) -> Vec<String> {
    let ranking = Ranking::of(run);
    let fronts: Vec<&[usize]> = group_leaders(run).map(|it| ranking.front(it)).filter(|it| !it.is_empty()).collect();
    let Some((least, most)) = min_max(fronts.iter().map(|front| front.len() as f64)) else { return Vec::new() };
    let objectives = Vec::from_iter(run.layout().objectives().map(|objective| objective.metric.as_str())).join(" and ");
    let least = if least < most { format!("{} to ", thousands(least as u64)) } else { String::new() };
    let size = least + &count(most as u64, "setting");
    if run.groups().len() > 1 {
        let (found, all) = (thousands(fronts.len() as u64), count(run.groups().len() as u64, "problem"));
        return vec![format!("{found} of {all} found a Pareto front of {objectives}, with {size}.")];
    }
    if run.problems().len() > 1 {
        let across = run.layout().across.join(" and ");
        return vec![format!("Across {across}, the Pareto front of {objectives} has {size}, by geometric means.")];
    }
    let figures = |point: usize| {
        let figure = |metric: usize| {
            let (name, unit) = (&run.metrics()[metric].name, run.metrics()[metric].unit.as_deref());
            Some(format!("{name} at {}", quantity(run.median(point, Phase::Final, metric)?, unit)))
        };
        Vec::from_iter(run.objectives().into_iter().filter_map(figure)).join(" and ")
    };
    if let [only] = fronts[0] {
        let setting = setting_name(names, *only);
        return vec![format!("The Pareto front of {objectives} is one setting: {setting}, with {}.", figures(*only))];
    }
    let best_in = |metric: usize| {
        let loss = |point: &usize| Some((run.better(metric).loss(run.median(*point, Phase::Final, metric)?), *point));
        let (_, best) = fronts[0].iter().filter_map(loss).min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(format!("Best in {}: {}, with {}.", run.metrics()[metric].name, names.setting(best), figures(best)))
    };
    let headline = format!("The Pareto front of {objectives} has {size}.");
    [headline].into_iter().chain(run.objectives().into_iter().filter_map(best_in)).collect()
}

/// The headline and remarks of a run with one objective and `objective.across`. There are none if nothing won.
pub fn shared_lines(run: &Run, names: &PointNames<'_>) -> Vec<String> {
    let settings = Ranking::of(run).shared_settings();
    if settings.is_empty() || run.groups().len() == 1 {
        return settings.iter().map(|shared| describe_shared(run, names, shared)).collect();
    }
    let gains = min_max(settings.iter().filter(|it| it.is_against_baseline).filter_map(|it| Some(it.speedup?.value)));
    let gains = gains.map(|gains| format!(", with geometric mean speed-ups of {}", range_text(gains, Some("×"))));
    let (won, all) = (thousands(settings.len() as u64), count(run.groups().len() as u64, "problem"));
    let across = run.layout().across.join(" and ");
    let headline = format!("{won} of {all} found a winner across {across}{}.", gains.unwrap_or_default());
    let remark = |it: &SharedSetting| format!("For {}: {}", names.problem(&it.group), describe_shared(run, names, it));
    [headline].into_iter().chain(settings.iter().map(remark)).collect()
}

fn describe_shared(run: &Run, names: &PointNames<'_>, shared: &SharedSetting) -> String {
    let first = shared.points[0];
    let problem = &run.problems()[run.points()[first].problem];
    let (setting, across) = (setting_name(names, first), run.layout().across.join(" and "));
    if shared.points.iter().all(|point| run.problems()[run.points()[*point].problem].baseline == Some(*point)) {
        return format!("{setting} wins across {across}. It is the baseline.");
    }
    let ties = problem.winner.as_ref().map_or(&[][..], |winner| &winner.ties);
    let opening = match problem.baseline {
        Some(baseline) if ties.contains(&baseline) => format!("Nothing clearly beats the baseline. {setting} leads"),
        _ => format!("{setting} wins"),
    };
    let reference = if shared.is_against_baseline { "the baseline" } else { "each problem's own best point" };
    let mean = shared
        .speedup
        .map(|mean| format!(", with a geometric mean speed-up of {} over {reference}", with_ends(mean, Some("×"))));
    let worst = shared
        .worst
        .map(|(point, gain)| format!(" Its worst case is {}, at {}.", names.case(point), with_ends(gain, Some("×"))));
    format!("{opening} across {across}{}.{}", mean.unwrap_or_default(), worst.unwrap_or_default())
}
