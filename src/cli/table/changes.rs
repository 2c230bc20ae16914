//! Tables of what has changed in an experiment since an earlier revision.

use indexmap::IndexSet;

use super::column::{Column, Role};
use super::frame::DataTable;
use super::points::param_column_name;
use crate::workflow::review::{PointChangeKind, Review};

/// A row for each point that was added, removed or changed.
pub fn point_changes(review: &Review) -> DataTable {
    let points = &review.points;
    let names: IndexSet<&String> = points.iter().flat_map(|point| point.params.keys()).collect();
    let kind = |change: &PointChangeKind| match change {
        PointChangeKind::Added => "added",
        PointChangeKind::Removed => "removed",
        PointChangeKind::Changed(_) => "changed",
    };
    let aspects = |change: &PointChangeKind| {
        if let PointChangeKind::Changed(aspects) = change { Some(aspects.join(", ")) } else { None }
    };
    let param = |name: &String| {
        let title = if ["change", "detail"].contains(&name.as_str()) {
            format!("param_{name}")
        } else {
            param_column_name(name, &[])
        };
        Column::values(title, points.iter().map(|point| point.params.get(name).cloned())).role(Role::Setting)
    };
    let mut columns: Vec<Column> = names.into_iter().map(param).collect();
    columns.push(Column::values("change", points.iter().map(|point| Some(kind(&point.change)))));
    columns.push(Column::values("detail", points.iter().map(|point| aspects(&point.change))));
    DataTable::new(points.len(), columns)
}

/// A row for each weakening, then those of [`point_changes`], then one for each changed setting, changed source file
/// and stale publication.
pub fn changes(review: &Review) -> DataTable {
    let value = |value: &Option<String>| value.clone().unwrap_or_else(|| "nothing".into());
    let settings = review
        .settings
        .iter()
        .map(|setting| ("setting", format!("{}: {} → {}", setting.key, value(&setting.old), value(&setting.new))));
    let sources = review.sources.iter().map(|file| ("source", file.display().to_string()));
    let stale =
        review.stale.iter().map(|stale| ("stale", format!("{}: {}", stale.folder.display(), stale.reasons.join("; "))));
    let weakenings = review.weakenings.iter().map(|it| ("weakened", format!("{}: {}", it.subject, it.reason)));
    let points = point_changes(review);
    // A table's columns are in the order in which they first appear, and the parameters belong first.
    let no_points = points.clone().head(0);
    DataTable::stack([&no_points, &rows(weakenings), &points, &rows(settings.chain(sources).chain(stale))])
}

/// A table of changes that belong to no point, each given by its kind and its detail.
fn rows(changes: impl Iterator<Item = (&'static str, String)>) -> DataTable {
    let (kinds, details): (Vec<_>, Vec<_>) = changes.map(|(kind, detail)| (Some(kind), Some(detail))).unzip();
    DataTable::new(kinds.len(), [Column::values("change", kinds), Column::values("detail", details)])
}
