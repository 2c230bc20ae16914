//! Launches a suite before it is planned, to find its benchmarks and their counters.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use super::event::{Event, Observer};
use super::loaded::LoadedExperiment;
use super::options::RunOptions;
use crate::backend::found::{self, BENCHMARK, FoundAxis};
use crate::backend::{SampleError, SampleRequest};
use crate::config::experiment::{Case, Experiment};
use crate::config::grid::Grid;
use crate::host::signals;
use crate::model::{BenchmarkNames, Bindings, Error, Result, Value, list_first};
use crate::results::journal::{self, History, Part};

impl LoadedExperiment {
    /// Gives `grid`, and every other copy of the experiment's, the benchmarks of a suite. This replaces
    /// [`experiment`](Self::experiment), whose metrics now include the counters. For any other experiment, and for a
    /// suite whose benchmarks have been found, it does nothing.
    ///
    /// If no launch succeeds, the points keep the benchmark [`Grid::NOT_YET_FOUND`], and fail when they are sampled.
    pub fn find_benchmarks(&mut self, grid: &Grid, observer: &dyn Observer) -> Result<()> {
        self.find_benchmarks_for(&RunOptions::fresh(grid.clone()), None, observer)
    }

    pub(crate) fn is_suite(&self) -> bool {
        self.backend.found_axis().is_some()
    }

    /// Makes a benchmark that both suites have get one name, whatever others each has. Call it before this one's launch.
    pub(crate) fn share_benchmark_names(&self, other: &Self) {
        if let Some((own, other)) = self.backend.found_axis().zip(other.backend.found_axis()) {
            own.share_known(&other);
        }
    }

    pub(super) fn benchmark_names(&self) -> BenchmarkNames {
        self.backend.found_axis().map(|axis| axis.with_known(|known| known.clone())).unwrap_or_default()
    }

    /// Like [`find_benchmarks`](Self::find_benchmarks), for the points of a run whose folder may exist already.
    pub(super) fn find_benchmarks_for(
        &mut self,
        options: &RunOptions,
        existing: Option<&Path>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let Some(axis) = self.backend.found_axis().filter(|axis| !axis.is_found()) else { return Ok(()) };
        let history =
            existing.filter(|_| options.resume).map(|it| History::read(&journal::files_in(it))).transpose()?;
        if let Some(start) = history.as_ref().and_then(|history| history.start.as_ref()) {
            axis.with_known(|known| known.clone_from(&start.benchmarks));
        }
        // A shard would have to make every launch, and needs to only if it can't tell its own points otherwise.
        if options.part != Part::Whole && (axis.is_listed() || options.points.is_some()) {
            return Ok(());
        }
        let plan = options.plan(&self.experiment)?;
        let points = plan.problems.into_iter().flat_map(|problem| problem.points).chain(plan.examples);
        let planned = points.map(|point| self.identify(point, false)).collect::<Result<Vec<_>>>()?;
        let cases: Vec<&Case> = planned.iter().map(|planned| &planned.case).collect();
        check_findable(&self.experiment, options, &cases)?;

        signals::install_handlers()?;
        observer.on_event(Event::Note("Launching the suite to find its benchmarks"));
        // The backend builds a suite in a folder of its own.
        self.build(&cases, Path::new(""), &|done, total| observer.on_event(Event::Building { done, total }))?;
        let (mut launches, mut failure) = (HashMap::new(), None);
        for planned in &planned {
            if let Entry::Vacant(launch) = launches.entry(planned.launch) {
                let request = SampleRequest { index: 0, warmup: true, cutoff: None };
                let names = match self.launch(&planned.case, &request, |backend| backend.discover(&planned.case))? {
                    Ok(names) => names,
                    Err(SampleError::Run(error)) => return Err(error),
                    Err(SampleError::Cut) => Vec::new(),
                    Err(SampleError::Point(cause)) => {
                        failure.get_or_insert(cause.reason);
                        Vec::new()
                    }
                };
                signals::check()?;
                self.backend.release(&planned.case);
                launch.insert(names);
            }
            axis.add(&self.params_of(&planned.case.point), launches[&planned.launch].iter().cloned());
        }
        // Under `--against`, the other side is launched next, and its services must not meet these.
        self.backend.restart();

        let Experiment { document, grid, info, .. } = &*self.experiment;
        let capabilities = self.backend.offer(grid.names());
        self.experiment = if capabilities.open_ended {
            found::assume_counters(document, grid, capabilities, *info)
        } else {
            Experiment::new(document.clone(), grid.clone(), &capabilities, *info)
        }?;
        if let Some(history) = history.filter(|_| options.part == Part::Whole && !axis.is_listed()) {
            let found = launches.into_values().flatten().collect();
            self.compare_with_earlier(&axis, found, failure, &history, observer);
        }
        Ok(())
    }

    fn params_of(&self, point: &[Value]) -> Bindings {
        self.experiment.layout.params.iter().cloned().zip(point.iter().cloned()).collect()
    }

    /// Reports the benchmarks that have appeared or vanished since the run's last invocation. One that has vanished
    /// stays on the grid if nothing that it depends on has changed, so that a bad launch loses no results.
    fn compare_with_earlier(
        &mut self,
        axis: &FoundAxis,
        mut new: IndexSet<String>,
        failure: Option<String>,
        history: &History,
        observer: &dyn Observer,
    ) {
        let Some(start) = &history.start else { return };
        let (experiment, count) = (Arc::clone(&self.experiment), new.len());
        let (mut kept, mut vanished, mut gone) = (Vec::new(), IndexSet::new(), IndexSet::new());
        for earlier in &history.points {
            let recorded: Bindings = start.layout.params.iter().cloned().zip(earlier.point.iter().cloned()).collect();
            let name = recorded.get(BENCHMARK).filter(|name| !Grid::is_not_yet_found(name)).and_then(Value::as_str);
            let values: Option<Vec<_>> = experiment.layout.params.iter().map(|it| recorded.get(it).cloned()).collect();
            let Some((name, values)) = name.zip(values) else { continue };
            new.shift_remove(name);
            let params = self.params_of(&values);
            let is_found = axis.has(&params, name);
            if is_found == Some(true) {
                continue;
            }
            let now = experiment.grid.complete_point(&values).and_then(|point| self.identify(point, false));
            let is_unchanged = now.is_ok_and(|now| now.key == earlier.key);
            kept.extend(is_unchanged.then(|| (params, name.to_owned())));
            if is_found.is_some() {
                if is_unchanged { &mut vanished } else { &mut gone }.insert(name.to_owned());
            }
        }
        kept.into_iter().for_each(|(params, name)| axis.add(&params, [name]));
        let cause = failure.map(|reason| format!(" (a launch failed: {reason})")).unwrap_or_default();
        if !vanished.is_empty() {
            let warning =
                format!("the suite no longer reports {}{cause}; the earlier samples are kept", list(&vanished));
            observer.on_event(Event::Warning(&warning));
        }
        if !gone.is_empty() {
            observer.on_event(Event::Warning(&format!("the changed suite no longer reports {}{cause}", list(&gone))));
        }
        if !new.is_empty() && new.len() < count {
            observer.on_event(Event::Note(&format!("New in the suite: {}", list(&new))));
        }
    }
}

/// Refuses the runs that must know the benchmarks before they can make every launch.
fn check_findable(experiment: &Experiment, options: &RunOptions, cases: &[&Case]) -> Result<()> {
    if !cases.iter().any(|case| case.get(BENCHMARK).is_some_and(Grid::is_not_yet_found)) {
        return Ok(());
    }
    if options.only_problems.is_some() && experiment.layout.per.iter().any(|name| name == BENCHMARK) {
        return Err(Error::input("each benchmark of this suite has settings of its own")
            .help("name one with `--for benchmark=NAME`, or tune all with `runner run` and `runner promote`"));
    }
    if options.part.shard().is_some_and(|shard| shard.shape.is_some()) && experiment.shape_varies() {
        return Err(Error::input("one job can't find the benchmarks of points that need other resources")
            .help("list `benchmark` under [params]"));
    }
    Ok(())
}

fn list(names: &IndexSet<String>) -> String {
    const MAX_LISTED: usize = 10;
    list_first(MAX_LISTED, names.iter().map(|name| format!("`{name}`")))
}
