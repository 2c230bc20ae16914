//! Builds the report of a review, which explains what a change to an experiment means.

mod shortening;

use std::collections::HashMap;

use self::shortening::{around_differences, with_distinct_paths};
use super::findings::{describe_evidence, text_table};
use super::{Block, Report, Section};
use crate::cli::table::{self, DataTable};
use crate::cli::view::answer::{Conclusion, Tone};
use crate::cli::view::units::thousands;
use crate::cli::view::{count, duration};
use crate::model::Value;
use crate::workflow::review::{CostEstimate, EarlierTiming, PointChangeKind, Review, SettingChange, Weakening};

/// How many reasons are given for which old timings no longer apply.
const MAX_REASONS: usize = 3;

impl Report {
    /// `is_shared` says that it will be rendered as Markdown or HTML, which shorten paths and long values.
    pub fn of_reviews(reviews: &[Review], revision: &str, is_shared: bool) -> Self {
        let (name, mut conclusion, details) = match reviews {
            [review] => (review.file.display().to_string(), answer(review), sections(review, is_shared)),
            _ => {
                let changed = || reviews.iter().filter(|review| !review.is_unchanged());
                let details = changed().flat_map(|review| titled_sections(review, is_shared)).collect();
                let name = count(reviews.len() as u64, "experiment");
                let headline = match changed().count() {
                    0 => format!("No changes in {name}."),
                    changed => format!("Changes in {changed} of {name}."),
                };
                (name, Conclusion { tone: Tone::Plain, headline, remarks: Vec::new() }, details)
            }
        };
        let mut weakenings = Vec::new();
        for review in reviews {
            let file = if reviews.len() > 1 { format!("{}: ", review.file.display()) } else { String::new() };
            weakenings.extend(review.weakenings.iter().map(|it| (format!("{file}{}", it.subject), describe(it))));
        }
        if !weakenings.is_empty() {
            let headline = format!("This change weakens the evidence in {}.", count(weakenings.len() as u64, "place"));
            conclusion.remarks.insert(0, std::mem::replace(&mut conclusion.headline, headline));
            conclusion.tone = Tone::Doubtful;
        }
        let notes = if let [review] = reviews { &review.notes[..] } else { &[] };
        // A terminal prints the first section last, so there too the weakenings come before all other details.
        let opening = [
            Section::new("", [Block::Answer(conclusion)].into_iter().chain(notes.iter().cloned().map(Block::Warning))),
            Section::new("Weaker evidence", (!weakenings.is_empty()).then_some(Block::Facts(weakenings))),
        ];
        let commit = reviews.first().map(|review| format!("{:.12}", review.commit));
        let commit = commit.filter(|commit| !revision.starts_with(commit));
        Self {
            title: format!("{name} against {revision}"),
            context: commit.into_iter().collect(),
            sections: opening.into_iter().chain(details).collect(),
        }
    }
}

fn describe(weakening: &Weakening) -> String {
    let evidence = weakening.refuted.as_ref().map(|claim| format!(": {}", describe_evidence(claim)));
    format!("{}{}", weakening.reason, evidence.unwrap_or_default())
}

/// The answer and the sections of one file among several.
fn titled_sections(review: &Review, is_shared: bool) -> Vec<Section> {
    let file = review.file.display().to_string();
    let opening = [Block::Answer(answer(review))].into_iter().chain(review.notes.iter().cloned().map(Block::Warning));
    let titled = |section: Section| Section { title: format!("{file}: {}", section.title), ..section };
    [Section::new(&file, opening)].into_iter().chain(sections(review, is_shared).into_iter().map(titled)).collect()
}

fn sections(review: &Review, is_shared: bool) -> Vec<Section> {
    let settings = |are_findings: bool| {
        let settings = review.settings.iter().filter(|setting| setting.affects_findings() == are_findings);
        let rows: Vec<_> = settings.map(|setting| (setting.key.as_str(), shown_values(setting, is_shared))).collect();
        let rows = rows.iter().map(|(key, [old, new])| [Some(*key), old.as_deref(), new.as_deref()]);
        text_table(["key", "old", "new"], rows.collect())
    };
    let sources = review.sources.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ");
    let stale = review.stale.iter().map(|stale| {
        let suffix = if stale.was_stale { " (stale before this change too)" } else { "" };
        (stale.folder.display().to_string(), stale.reasons.join("; ") + suffix)
    });
    vec![
        Section::new("Objective and claims", settings(true)),
        Section::new("Settings", settings(false)),
        Section::new("Changed sources", (!sources.is_empty()).then_some(Block::Text(sources))),
        Section::new("Stale published results", (!review.stale.is_empty()).then(|| Block::Facts(stale.collect()))),
        Section::new("Points", (!review.points.is_empty()).then(|| Block::Listing(points(review, is_shared)))),
    ]
}

/// A setting's old and new value.
fn shown_values(setting: &SettingChange, is_shared: bool) -> [Option<String>; 2] {
    let (Some(old), Some(new), true) = (&setting.old, &setting.new, is_shared) else {
        return [setting.old.clone(), setting.new.clone()];
    };
    let both = with_distinct_paths(&[old.as_str(), new.as_str()]);
    [Some(around_differences(&both[0], &both[1])), Some(around_differences(&both[1], &both[0]))]
}

fn points(review: &Review, is_shared: bool) -> DataTable {
    let mut table = table::point_changes(review);
    for column in table.columns().into_iter().filter(|_| is_shared) {
        let texts: Vec<&str> = column.cells().filter_map(|cell| cell.as_value()?.as_str()).collect();
        let shortened: HashMap<&str, String> = texts.iter().copied().zip(with_distinct_paths(&texts)).collect();
        table.edit_values(|name, value| {
            if let Some(text) = value.as_str().filter(|_| name == column.name).and_then(|text| shortened.get(text)) {
                *value = Value::from(text.as_str());
            }
        });
    }
    table
}

fn answer(review: &Review) -> Conclusion {
    let counts = [
        (review.count(|change| *change == PointChangeKind::Added), "added"),
        (review.count(|change| *change == PointChangeKind::Removed), "removed"),
        (review.count(|change| matches!(change, PointChangeKind::Changed(_))), "changed"),
    ];
    let counts = counts.iter().filter(|(number, _)| *number > 0);
    let counts: Vec<_> = counts.map(|(number, word)| format!("{} {word}", count(*number as u64, "point"))).collect();
    let headline = match &counts[..] {
        [] if review.settings.is_empty() && review.sources.is_empty() => "No changes.".into(),
        [] => "No point is affected.".into(),
        counts => format!("{}; {} as before.", counts.join(", "), thousands(review.unchanged as u64)),
    };
    let newly_stale = review.stale.iter().filter(|stale| !stale.was_stale).count();
    let remarks = [
        review
            .settings
            .iter()
            .any(SettingChange::affects_findings)
            .then(|| "What is looked for or claimed has changed.".into()),
        (newly_stale > 0).then(|| format!("This makes {} stale.", count(newly_stale as u64, "published result"))),
        Some(review.cost.as_ref().map_or_else(|| "The file is deleted.".into(), cost)),
    ];
    let tone = if newly_stale > 0 { Tone::Doubtful } else { Tone::Plain };
    Conclusion { tone, headline, remarks: remarks.into_iter().flatten().collect() }
}

fn cost(CostEstimate { points, samples: (min, max), time, total_time }: &CostEstimate) -> String {
    if let Some(total_time) = total_time {
        return format!("Estimated cost: up to about {}, which is its `search.total_time`.", duration(*total_time));
    }
    let from = if min == max { String::new() } else { format!("{} to ", thousands(*min)) };
    let time = time.as_ref().map_or("; no earlier run tells how long they take".into(), describe_time);
    format!("Estimated cost: {} and {from}{}{time}.", count(*points, "point"), count(*max, "sample"))
}

fn describe_time(timing: &EarlierTiming) -> String {
    let EarlierTiming { run, outdated, .. } = timing;
    if !outdated.is_empty() {
        let more = (outdated.len() > MAX_REASONS).then_some("…");
        let reasons: Vec<&str> = outdated.iter().take(MAX_REASONS).map(String::as_str).chain(more).collect();
        return format!("; the timings of {run} no longer apply ({})", reasons.join("; "));
    }
    let guess = if timing.lacks_points { ", whose median stands in for the points that it lacks" } else { "" };
    format!(", or about {} without builds, going by {run}{guess}", duration(timing.duration))
}
