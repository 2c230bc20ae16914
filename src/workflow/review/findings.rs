//! Finds the claims and reference figures that a change leaves without support: those whose point is no longer
//! measured, and new claims that the published results refute.

use std::collections::{HashMap, HashSet};

use super::points::ExperimentVersion;
use super::stale::{self, Publication, StalePublication};
use super::weakening::Weakening;
use crate::config::experiment::{Case, claim_lookups, match_key};
use crate::config::expr::PointLookup;
use crate::host::disk;
use crate::model::{Bindings, Key, Metric, Value, describe_bindings};
use crate::results::run::{Claim, Run};
use crate::workflow::compare::RevisionExport;

/// The claims and reference figures whose points the new grid lacks, or can't tell apart.
pub fn without_points(old: Option<&ExperimentVersion>, new: &ExperimentVersion) -> Vec<Weakening> {
    let (layout, mut found) = (&new.loaded.experiment.layout, Vec::new());
    let (mut before, mut after) = (old.map(PointCounter::new), PointCounter::new(new));
    for (name, text) in &layout.claims {
        // Under `--where` a point may be on the grid and still not be listed, so only one that was listed is missed.
        let is_new = !new.is_narrowed && old.is_none_or(|old| !has_claim(old, text));
        let reason = claim_lookups(text, layout).into_iter().find_map(|PointLookup { function, arguments, .. }| {
            let was_found = before.as_mut().is_some_and(|before| before.count(&arguments, function != "at") == 1);
            let cause = match after.count(&arguments, function != "at") {
                0 if was_found => "has left the grid",
                0 if is_new => "is not on the grid",
                2.. if was_found || is_new => "matches several points",
                _ => return None,
            };
            Some(format!("can't be judged, since {function}({}) {cause}", describe_bindings(&arguments)))
        });
        found.extend(reason.map(|reason| Weakening::new(&format!("claims.{name}"), reason)));
    }
    let figures = &layout.reference.figures;
    let has_left =
        |at: &&Bindings| after.count(at, true) == 0 && before.as_mut().is_some_and(|it| it.count(at, true) > 0);
    let left: Vec<_> = figures.iter().map(|figure| &figure.at).filter(has_left).collect();
    if let Some(first) = left.first() {
        let (count, total, first) = (left.len(), figures.len(), describe_bindings(*first));
        let reason = format!("the grid no longer has a point for {count} of its {total} figures, such as {first}");
        found.push(Weakening::new("reference", reason));
    }
    found
}

/// The claims that published results refute, or else the published results that are gone.
pub fn of_publications(
    old: Option<&ExperimentVersion>,
    new: &ExperimentVersion,
    publications: &mut [Publication],
    stale: &[StalePublication],
    export: &RevisionExport,
) -> Vec<Weakening> {
    let mut found = Vec::new();
    for publication in publications.iter_mut() {
        let folder = disk::relative(publication.run.folder(), &export.root);
        let remark = if stale.iter().any(|stale| stale.folder == folder) { " (which are stale)" } else { "" };
        let source = format!("the results in {}{remark}", folder.display());
        // Results that the change itself adds are news about the old claims too.
        let old = old.filter(|_| export.tree.join(&folder).exists());
        found.extend(refuted(old, new, &mut publication.run, &source));
    }
    if let Some(document) = old.map(|old| &old.loaded.experiment.document)
        && publications.is_empty()
        && document.site.results.starts_with(&export.tree)
    {
        for gone in stale::publications(&document.site.results, &document.path, &mut Vec::new()) {
            let folder = disk::relative(gone.run.folder(), &export.tree).display().to_string();
            found.push(Weakening::new(&folder, "these published results are gone or damaged, and none replace them"));
        }
    }
    found
}

/// The claims of `new` that a published `run` refutes, leaving out those that `old` made too. `source` names the run.
fn refuted(old: Option<&ExperimentVersion>, new: &ExperimentVersion, run: &mut Run, source: &str) -> Vec<Weakening> {
    let layout = &new.loaded.experiment.layout;
    // The run's figures say nothing about a metric that has since got another unit or formula.
    let is_redefined = |metric: &&Metric| {
        let differs = |then: &Metric| then.expr != metric.expr || (metric.unit.is_some() && then.unit != metric.unit);
        run.layout().metric(&metric.name).is_some_and(differs)
    };
    let redefined: Vec<&str> = layout.metrics.iter().filter(is_redefined).map(|metric| metric.name.as_str()).collect();
    let reads_redefined = |lookup: &PointLookup| {
        let of_statistic = lookup.column.rsplit_once('_').filter(|_| layout.metric(&lookup.column).is_none());
        redefined.contains(&of_statistic.map_or(lookup.column.as_str(), |(metric, _)| metric))
    };
    let mut claims = layout.claims.clone();
    claims.retain(|_, text| {
        old.is_none_or(|old| !has_claim(old, text)) && !claim_lookups(text, layout).iter().any(reads_redefined)
    });
    run.set_claims(claims);
    let weakening = |claim: Claim| Weakening {
        subject: format!("claims.{}", claim.name),
        reason: format!("{} is false by {source}", claim.text),
        refuted: Some(claim),
    };
    Claim::all(run).into_iter().filter(|claim| claim.holds == Some(false)).map(weakening).collect()
}

fn has_claim(version: &ExperimentVersion, text: &str) -> bool {
    version.loaded.experiment.layout.claims.values().any(|known| known == text)
}

/// The points or the problems of a version, by their values of some parameters.
type Index = HashMap<Vec<String>, HashSet<Key>>;

/// Counts the points or the problems that have given values. It builds one index for each set of names.
struct PointCounter<'v> {
    version: &'v ExperimentVersion,
    indices: HashMap<(Vec<String>, bool), Index>,
}

impl<'v> PointCounter<'v> {
    fn new(version: &'v ExperimentVersion) -> Self {
        Self { version, indices: HashMap::new() }
    }

    /// In a grid that is too large to list, the count is 1 unless an axis or a constraint rules the values out.
    fn count(&mut self, pins: &Bindings, of_problems: bool) -> usize {
        let (version, experiment) = (self.version, &self.version.loaded.experiment);
        let index = self.indices.entry((pins.keys().cloned().collect(), of_problems)).or_insert_with(|| {
            let id = |case: &Case| if of_problems { Key::of(&experiment.problem_of(&case.point)) } else { case.id() };
            let mut index = Index::new();
            for case in version.points.values().map(|point| &point.case) {
                let values = pins.keys().filter_map(|name| case.get(name)).map(match_key).collect();
                index.entry(values).or_default().insert(id(case));
            }
            index
        });
        let listed = index.get(&Vec::from_iter(pins.values().map(match_key))).map_or(0, HashSet::len);
        if version.is_listed {
            return listed;
        }
        let grid = &experiment.grid;
        let on_axis = |name: &String| -> Option<Value> {
            let values = grid.axis_values(name)?;
            let Some(pin) = pins.get(name) else { return (values.len() == 1).then(|| values[0].clone()) };
            values.iter().find(|value| match_key(value) == match_key(pin)).cloned()
        };
        let is_off_axis = pins.keys().any(|name| grid.axis_values(name).is_some() && on_axis(name).is_none());
        let whole_point = grid.params().iter().map(on_axis).collect::<Option<Vec<_>>>();
        let is_rejected = whole_point.is_some_and(|it| !grid.complete_point(&it).is_ok_and(|it| grid.contains(&it)));
        usize::from(listed > 0 || !(is_off_axis || is_rejected))
    }
}
