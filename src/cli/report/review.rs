//! Builds the report of a review, which explains what a change to an experiment means.

use super::findings::text_table;
use super::{Block, Report, Section};
use crate::cli::table;
use crate::cli::view::answer::{Conclusion, Tone};
use crate::cli::view::units::thousands;
use crate::cli::view::{count, duration};
use crate::workflow::review::{CostEstimate, PointChangeKind, Review, SettingChange};

impl Report {
    pub fn of_reviews(reviews: &[Review], revision: &str) -> Self {
        let is_one = reviews.len() == 1;
        let titled = |review: &Review| {
            let mut sections = sections(review);
            for section in sections.iter_mut().filter(|_| !is_one) {
                section.title = format!("{}: {}", review.file.display(), section.title).trim_end_matches(": ").into();
            }
            sections
        };
        let name =
            if is_one { reviews[0].file.display().to_string() } else { count(reviews.len() as u64, "experiment") };
        let commit = reviews.first().map(|review| format!("{:.12}", review.commit));
        let commit = commit.filter(|commit| !revision.starts_with(commit));
        // The first section is the one that a terminal prints last. With several files, none should move.
        let opening = (!is_one).then(|| Section::new("", []));
        Self {
            title: format!("{name} against {revision}"),
            context: commit.into_iter().collect(),
            sections: opening.into_iter().chain(reviews.iter().flat_map(titled)).collect(),
        }
    }
}

fn sections(review: &Review) -> Vec<Section> {
    let settings = |are_findings: bool| {
        let settings = review.settings.iter().filter(|setting| setting.affects_findings() == are_findings);
        let rows = settings.map(|setting| [Some(&*setting.key), setting.old.as_deref(), setting.new.as_deref()]);
        text_table(["key", "old", "new"], rows.collect())
    };
    let sources = review.sources.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ");
    let stale = review.stale.iter().map(|stale| {
        let suffix = if stale.was_stale { " (stale before this change too)" } else { "" };
        (stale.folder.display().to_string(), stale.reasons.join("; ") + suffix)
    });
    let opening = [Block::Answer(answer(review))].into_iter().chain(review.notes.iter().cloned().map(Block::Warning));
    vec![
        Section::new("", opening),
        Section::new("Objective and claims", settings(true)),
        Section::new("Settings", settings(false)),
        Section::new("Changed sources", (!sources.is_empty()).then_some(Block::Text(sources))),
        Section::new("Stale published results", (!review.stale.is_empty()).then(|| Block::Facts(stale.collect()))),
        Section::new("Points", (!review.points.is_empty()).then(|| Block::Listing(table::point_changes(review)))),
    ]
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
    let time = time.as_ref().map_or("; no earlier run tells how long they take".into(), |(time, run)| {
        format!(", or about {} without builds, going by {run}", duration(*time))
    });
    format!("Estimated cost: {} and {from}{}{time}.", count(*points, "point"), count(*max, "sample"))
}
