//! Collects recorded figures from several sources, puts them into the order of their commits, and finds their steps.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jiff::Timestamp;
use rayon::prelude::*;

use super::commits;
use super::trend::{Series, Trend};
use crate::host::git::{self, Commit};
use crate::math::{stats, steps};
use crate::model::{Bindings, Error, Metric, Result, units};

/// A series with fewer commits than this can't show a step reliably.
const MIN_COMMITS: usize = 6;

/// Figures in the order in which they were read, each with the index of its commit.
type Entries = Vec<(usize, f64)>;

/// For each commit, its index once the commits are in order. One that is left out has none.
type Ranks = Vec<Option<usize>>;

/// Figures that were measured at different times.
#[derive(Default)]
pub struct Timeline {
    /// That of the first source, whose unit all figures have.
    metric: Option<Metric>,
    /// Each commit with the earliest time that a source gives for it.
    commits: IndexMap<String, Option<Timestamp>>,
    series: IndexMap<Vec<(String, String)>, (Bindings, Entries)>,
    /// The repositories that may know the commits, the likeliest first.
    repositories: Vec<PathBuf>,
    pub(super) notes: Vec<String>,
}

impl Timeline {
    pub(super) fn metric_name(&self) -> Option<&str> {
        self.metric.as_ref().map(|metric| metric.name.as_str())
    }

    /// Takes a source's metric, and returns the factor that converts its figures.
    pub(super) fn add_metric(&mut self, metric: &Metric) -> Result<f64> {
        let own = self.metric.get_or_insert_with(|| metric.clone());
        own.better = own.better.or(metric.better);
        let (from, to) = (metric.unit.as_deref(), own.unit.as_deref());
        let factor =
            if from == to { Some(1.0) } else { from.zip(to).and_then(|(from, to)| units::conversion(from, to)) };
        factor.ok_or_else(|| {
            let [from, to] = [from, to].map(|unit| unit.map_or("no unit".into(), |unit| format!("the unit {unit}")));
            Error::input(format!("`{}` has {from} here and {to} in another source", metric.name))
                .help("give it units that convert into each other")
        })
    }

    /// Returns the commit's index.
    pub(super) fn add_commit(&mut self, id: &str, time: Option<Timestamp>) -> usize {
        let index = self.commits.get_index_of(id).unwrap_or_else(|| self.commits.insert_full(id.into(), time).0);
        self.commits[index] = self.commits[index].into_iter().chain(time).min();
        index
    }

    pub(super) fn add_figures(&mut self, name: Bindings, entries: impl IntoIterator<Item = (usize, f64)>) {
        let mut key: Vec<_> = name.iter().map(|(name, value)| (name.clone(), value.match_key())).collect();
        key.sort();
        let finite = entries.into_iter().filter(|(_, figure)| figure.is_finite());
        self.series.entry(key).or_insert((name, Vec::new())).1.extend(finite);
    }

    /// Notes that the repository which holds `path`, if any does, may know the commits.
    pub fn look_for_commits_at(&mut self, path: &Path) {
        let path = path.canonicalize().unwrap_or_default();
        let root = git::repository(&path).filter(|root| !self.repositories.iter().any(|known| known == root));
        self.repositories.extend(root.map(PathBuf::from));
    }

    /// `threshold` is the smallest relative change that counts as a step.
    pub fn find_steps(mut self, threshold: f64) -> Result<Trend> {
        let (commits, ranks) = self.order()?;
        let fit = |(name, mut entries): (Bindings, Entries)| {
            if let Some(ranks) = &ranks {
                entries = entries.into_iter().filter_map(|(commit, figure)| Some((ranks[commit]?, figure))).collect();
                entries.sort_by_key(|(commit, _)| *commit);
            }
            let (commits, figures) = median_of_each_commit(entries);
            Series { fit: steps::in_history(&figures, threshold), name, commits, figures }
        };
        let series: Vec<_> = self.series.into_values().collect();
        let series: Vec<Series> = series.into_par_iter().map(fit).filter(|series| !series.figures.is_empty()).collect();
        let (Some(metric), Some(longest)) = (self.metric, series.iter().map(|series| series.figures.len()).max())
        else {
            let reasons: String = self.notes.iter().map(|note| format!("; {note}")).collect();
            return Err(Error::input(format!("the sources have no figures of any commit{reasons}"))
                .help("`runner trend FILE --measure A..B` measures a range of commits now"));
        };
        let mut notes = self.notes;
        if longest < 3 {
            let reasons: String = notes.iter().map(|note| format!("; {note}")).collect();
            return Err(Error::input(format!("no series has 3 commits or more, so none can show a step{reasons}")).help(
                "`runner compare` takes two runs, `--measure A..B` measures a range of commits now, and `--by` names \
                 the columns of a CSV that tell its series apart",
            ));
        }
        let short = series.iter().filter(|series| series.figures.len() < MIN_COMMITS).count();
        if short > 0 {
            let total = series.len();
            notes.push(format!(
                "{short} of {total} series have fewer than {MIN_COMMITS} commits, too few to rule out a step"
            ));
        }
        Ok(Trend { metric, commits, series, notes })
    }

    /// The commits in git's order, or else in that of their times. Without either order there are no ranks, and
    /// each series keeps the order of its own rows.
    fn order(&mut self) -> Result<(Vec<Commit>, Option<Ranks>)> {
        let ids: Vec<&str> = self.commits.keys().map(String::as_str).collect();
        let unknown = |index: usize| Commit { id: ids[index].into(), ..Commit::default() };
        let mut by_time: Vec<usize> = (0..ids.len()).collect();
        let has_times = self.commits.values().all(Option::is_some);
        if has_times {
            // Where the rows are listed newest first, so are those of one day.
            if self.commits.first().map(|(_, time)| time) > self.commits.last().map(|(_, time)| time) {
                by_time.reverse();
            }
            by_time.sort_by_key(|index| self.commits[*index]);
        }
        let Some(newest) = by_time.last().map(|index| ids[*index]) else { return Ok((Vec::new(), None)) };
        for root in &self.repositories {
            let Some(found) = commits::find_on_branch(root, &ids, newest)? else { continue };
            let mut ordered: IndexMap<usize, Commit> = found.iter().flatten().cloned().collect();
            ordered.sort_keys();
            let ranks: Vec<_> = found.iter().map(|found| ordered.get_index_of(&found.as_ref()?.0)).collect();
            if let Some(first) = ranks.iter().position(Option::is_none) {
                self.notes.push(format!(
                    "{} of {} commits, such as {}, are left out because they aren't on the branch's line of first parents",
                    ranks.iter().filter(|rank| rank.is_none()).count(),
                    ranks.len(),
                    unknown(first).short()
                ));
            }
            return Ok((ordered.into_values().collect(), Some(ranks)));
        }
        if !has_times {
            return Ok(((0..ids.len()).map(unknown).collect(), None));
        }
        self.notes
            .push("no repository here has the history of these commits, so they are ordered by their dates".into());
        let mut ranks = vec![None; ids.len()];
        by_time.iter().enumerate().for_each(|(rank, index)| ranks[*index] = Some(rank));
        Ok((by_time.into_iter().map(unknown).collect(), Some(ranks)))
    }
}

/// The commits in the order of their first entries, and the median of each one's figures.
fn median_of_each_commit(entries: Entries) -> (Vec<usize>, Vec<f64>) {
    if entries.is_sorted_by(|a, b| a.0 < b.0) {
        return entries.into_iter().unzip();
    }
    let mut by_commit: IndexMap<usize, Vec<f64>> = IndexMap::new();
    entries.into_iter().for_each(|(commit, figure)| by_commit.entry(commit).or_default().push(figure));
    by_commit
        .into_iter()
        .filter_map(|(commit, figures)| Some((commit, stats::median(&stats::sorted(figures))?)))
        .unzip()
}
