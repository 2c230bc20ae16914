//! The `suite` key: the command runs a benchmark harness, and each launch gives one sample of all its benchmarks.
//!
//! The engine first has the backend discover each distinct launch, which gives the names of the benchmarks and their
//! counters. That launch is kept and serves as the first one that is asked for, so finding the names costs no time.

mod files;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use self::files::OutputFiles;
use super::CommandBackend;
use super::render::{BUILD_DIR, RenderedCommand};
use crate::backend::found::{BENCHMARK, FoundAxis};
use crate::backend::{Backend, Reading, SampleError, SampleRequest};
use crate::config::experiment::{Case, Document};
use crate::config::grid::Grid;
use crate::config::result_sheet::harness::{Benchmark, Harness};
use crate::host::interference::CpuUsage;
use crate::host::temporary::Temporary;
use crate::host::{FinishedJob, Job, JobEnding, disk, quote};
use crate::model::{Error, Failure, Interference, Key, Metric, Result, Status, units};

/// What the backend knows about its suite.
pub struct Suite {
    pub axis: Arc<FoundAxis>,
    /// The metrics that the first launches reported besides `time`.
    pub counters: IndexMap<String, Metric>,
    /// The folder in which `scratch` is made.
    cache: PathBuf,
    /// The builds are needed before the run has a folder, so they get one of their own.
    scratch: Option<Temporary>,
    /// The key of each point's launch, by the point's id.
    launch_keys: HashMap<Key, Key>,
    /// The benchmarks that the first of each launch had, or the reason why it failed.
    discovered: HashMap<Key, Result<HashSet<String>, Failure>>,
    /// The first launches that have not yet served as a sample.
    unused: HashMap<Key, SuiteLaunch>,
    /// What [`CommandBackend::read_suite`] has just read.
    latest: Option<SuiteOutput>,
}

struct SuiteOutput {
    harness: Harness,
    benchmarks: Vec<Benchmark>,
    /// The launch's command and output, for the failure of any one benchmark.
    context: Failure,
}

struct SuiteLaunch {
    output: SuiteOutput,
    /// The metrics of the whole launch, such as `wall`.
    shared: Reading,
    elapsed: Duration,
    cpu_usage: CpuUsage,
}

impl Suite {
    /// Returns `None` if the experiment is no suite.
    pub fn open(document: &Document) -> Result<Option<Self>> {
        let open = |_| {
            Ok(Self {
                axis: FoundAxis::new(document)?,
                counters: IndexMap::new(),
                cache: document.site.cache.join("builds"),
                scratch: None,
                launch_keys: HashMap::new(),
                discovered: HashMap::new(),
                unused: HashMap::new(),
                latest: None,
            })
        };
        document.backend_table().get("suite").map(open).transpose()
    }

    /// Whether all its counters are known, which they aren't before it is launched or after a launch has failed.
    pub fn knows_counters(&self) -> bool {
        !self.discovered.is_empty() && self.discovered.values().all(Result::is_ok)
    }

    pub fn scratch(&mut self) -> Result<PathBuf> {
        if self.scratch.is_none() {
            // The folder of temporary files will do where the cache can't be written, as in some containers.
            let in_cache = disk::create_folder(&self.cache).ok().and_then(|()| Temporary::folder_in(&self.cache).ok());
            let folder = in_cache.map_or_else(|| Temporary::folder_in(&std::env::temp_dir()), Ok);
            self.scratch = Some(folder.map_err(|error| Error::unwritable(&self.cache, error))?);
        }
        Ok(self.scratch.iter().map(Temporary::path).collect())
    }

    fn launch_key(&self, case: &Case) -> Key {
        self.launch_keys.get(&case.id()).copied().unwrap_or_default()
    }
}

/// Notes what `from` holds before a launch, if it names a file or folder.
pub fn output_files(rendered: &RenderedCommand) -> Option<OutputFiles> {
    let from = rendered.table.from.as_deref().filter(|from| !["stdout", "stderr"].contains(from))?;
    Some(OutputFiles::before_launch(rendered.table.suite?, rendered.cwd.join(from)))
}

impl CommandBackend {
    /// Checks a point's `suite` and `from`, and notes which launch measures it.
    pub(super) fn check_suite(&mut self, case: &Case, rendered: &RenderedCommand, launch: Key) -> Result<()> {
        let table = &rendered.table;
        let reject = |key: &str, message: &str, help: &str| Err(case.error_at(key, Error::input(message).help(help)));
        let Some(suite) = &mut self.suite else {
            return match (table.suite, &table.from) {
                (Some(_), _) => reject("suite", "only some points have a `suite`", "set it under [backend.command]"),
                (_, Some(_)) => reject("from", "`from` needs `suite`", "a metric has a `from` of its own"),
                _ => Ok(()),
            };
        };
        if table.table.is_some() || table.copies() > 1 {
            return reject("suite", "`suite` goes with neither `table` nor `procs`", "remove the other key");
        }
        let uses = |name: &str| {
            let templates = case.backend_table().templates();
            templates.iter().flat_map(|(template, _)| template.paths()).any(|path| path.split('.').next() == Some(name))
        };
        if let Some((name, _)) = case.values().find(|(name, value)| Grid::is_not_yet_found(value) && uses(name)) {
            let message = format!("the command can't use `{name}`, which is known only after it has run");
            return reject("suite", &message, "to launch each benchmark alone, list `benchmark` under [params]");
        }
        suite.launch_keys.insert(case.id(), launch);
        Ok(())
    }

    /// Reads the benchmarks of a launch, if it is a suite's. Returns the failure of the launch as a whole.
    pub(super) fn read_suite(
        &mut self,
        case: &Case,
        rendered: &RenderedCommand,
        job: &Job,
        finished: &FinishedJob,
        files: Option<OutputFiles>,
    ) -> Option<Failure> {
        let (failure, build_dir) = (finished.failure(job), self.build_dir(case).to_string_lossy().into_owned());
        let Some((suite, harness)) = self.suite.as_mut().zip(rendered.table.suite) else { return failure };
        let mut context = finished.annotate_failure(job, 0, Failure::failed(""));
        if let Some(build) = rendered.table.build.as_ref().filter(|_| job.copies[0].shell_line().contains(&build_dir)) {
            // The build is deleted when the run ends.
            let build = format!("mkdir -p {} && {}", quote(&build_dir), rendered.program(build).shell_line());
            context.repeat = context.repeat.map(|line| format!("{build} && {line}"));
        }
        // Some harnesses exit with an error if one benchmark fails. The others count if the output says which it was.
        let read = read_benchmarks(harness, rendered, finished, files);
        let is_faulty = |it: &Benchmark| it.outcome.as_ref().is_err_and(|failure| failure.status.is_fault());
        let blames_one = read.as_ref().is_ok_and(|benchmarks| benchmarks.iter().any(is_faulty));
        let completion = harness.check_finished(&finished.outputs[0].transcript(), blames_one);
        let is_explained =
            matches!(finished.report.ending, JobEnding::Failed { .. }) && completion.is_ok() && blames_one;
        if let Some(failure) = failure.filter(|failure| failure.status != Status::Failed || !is_explained) {
            return Some(Failure { repeat: context.repeat, ..failure });
        }
        let mut benchmarks = match completion.and(read) {
            Ok(benchmarks) => benchmarks,
            Err(error) => return Some(Failure { reason: error.to_string(), ..context }),
        };
        // hyperfine names a benchmark by its command, in which these folders differ between runs and between sides.
        let sample_dir = self.scratch.join(format!("sample-{}", case.id())).to_string_lossy().into_owned();
        let own = format!("{}/", case.folder().display());
        for (folder, name) in [(build_dir, BUILD_DIR), (sample_dir, "<sample_dir>"), (own, "./")] {
            benchmarks.iter_mut().for_each(|benchmark| benchmark.id.replace(&folder, name));
        }
        suite.axis.with_known(|known| known.assign(benchmarks.iter_mut().map(|benchmark| &mut benchmark.id)));
        suite.latest = Some(SuiteOutput { harness, benchmarks, context });
        None
    }

    fn launch_suite(&mut self, case: &Case, request: &SampleRequest) -> Result<SuiteLaunch, SampleError> {
        let started = Instant::now();
        let shared = self.launch_with_services(&[case], request)?.swap_remove(0)?;
        let output = self.suite.as_mut().and_then(|suite| suite.latest.take());
        let output = output.ok_or_else(|| Failure::failed("the suite's output was not read"))?;
        Ok(SuiteLaunch { output, shared, elapsed: started.elapsed(), cpu_usage: self.cpu_usage.clone() })
    }

    /// Launches the suite for the first time, and returns the names of its benchmarks.
    pub(super) fn discover_suite(&mut self, case: &Case) -> Result<Vec<String>, SampleError> {
        let request = SampleRequest { index: 0, warmup: case.measure.warmup > 0, cutoff: None };
        let launch = self.prepare(case).and_then(|_| self.launch_suite(case, &request));
        let benchmarks = || launch.iter().flat_map(|launch| &launch.output.benchmarks);
        let names: Vec<String> = benchmarks().map(|benchmark| benchmark.id.name.clone()).collect();
        let series = benchmarks().flat_map(|benchmark| benchmark.outcome.iter().flat_map(IndexMap::values));
        let counters: Vec<Metric> = series
            .filter_map(|it| Some(Metric { name: self.counter_name(case, &it.metric.name)?, ..it.metric.clone() }))
            .collect();
        let Some(suite) = &mut self.suite else { return Ok(names) };
        counters.into_iter().for_each(|metric| _ = suite.counters.entry(metric.name.clone()).or_insert(metric));
        let key = suite.launch_key(case);
        if let Err(SampleError::Point(failure)) = &launch {
            suite.discovered.insert(key, Err(failure.clone()));
        }
        suite.unused.insert(key, launch?);
        suite.discovered.insert(key, Ok(names.iter().cloned().collect()));
        Ok(names)
    }

    /// Takes one sample of the benchmarks that `cases` name.
    pub(super) fn sample_suite(
        &mut self,
        cases: &[&Case],
        request: &SampleRequest,
    ) -> Result<Vec<Result<Reading, SampleError>>, SampleError> {
        let Some(suite) = &mut self.suite else { return self.launch_with_services(cases, request) };
        let key = suite.launch_key(cases[0]);
        let known = suite.discovered.get(&key).cloned().transpose()?.filter(|_| !suite.axis.is_listed());
        let first = suite.unused.remove(&key).filter(|_| request.warmup || request.index == 0);
        let elapsed = first.as_ref().map(|launch| launch.elapsed);
        let SuiteLaunch { output, shared, cpu_usage, .. } =
            first.map_or_else(|| self.launch_suite(cases[0], request), Ok)?;
        self.cpu_usage = cpu_usage;
        let by_name: HashMap<&str, &Benchmark> = output.benchmarks.iter().map(|it| (it.id.name.as_str(), it)).collect();
        for new in
            output.benchmarks.iter().filter(|it| known.as_ref().is_some_and(|known| !known.contains(&it.id.name)))
        {
            self.warnings.insert(format!(
                "the benchmark `{}` appeared after the suite's first launch, so it isn't measured; `--resume` looks again",
                new.id.name
            ));
        }
        let sample = |case: &&Case| {
            let name = case.get(BENCHMARK).map(ToString::to_string).unwrap_or_default();
            // A name that wasn't found here may have an ending or a package that this output doesn't need, or lack one.
            let by_other_name = || {
                let mut fitting = output.benchmarks.iter().filter(|it| it.id.answers_to(&name));
                let is_found_here = known.as_ref().is_some_and(|known| known.contains(&name));
                fitting.next().filter(|_| !is_found_here && fitting.next().is_none())
            };
            let reading = match by_name.get(name.as_str()).copied().or_else(by_other_name) {
                Some(benchmark) => {
                    self.reading_of(case, benchmark, output.harness, Reading { elapsed, ..shared.clone() })
                }
                None if known.is_some() => Err(Failure::failed("it has vanished from the suite's output")),
                None => {
                    let names = output.benchmarks.iter().map(|benchmark| &benchmark.id.name);
                    Err(Failure::failed(Error::unknown_name("benchmark", &name, names)))
                }
            };
            reading.map_err(|Failure { status, reason, definitions, .. }| match status {
                Status::Unsupported => Failure::unsupported(reason).into(),
                _ => Failure { status, reason, definitions, ..output.context.clone() }.into(),
            })
        };
        Ok(cases.iter().map(sample).collect())
    }

    /// Adds a benchmark's time and counters to the reading of its launch.
    fn reading_of(
        &mut self,
        case: &Case,
        benchmark: &Benchmark,
        harness: Harness,
        mut reading: Reading,
    ) -> Result<Reading, Failure> {
        let layout = &case.experiment.layout;
        for series in benchmark.outcome.as_ref().map_err(Failure::clone)?.values() {
            let Some(name) = self.counter_name(case, &series.metric.name) else { continue };
            let own = series.metric.unit.as_deref();
            let unit = layout.metric(&name).and_then(|metric| metric.unit.as_deref()).or(own);
            let mut value = series.value();
            if let Some((own, unit)) = own.zip(unit) {
                let cause = || format!("metric `{name}` is reported in {own}, which can't be converted to {unit}");
                units::conversion(own, unit).ok_or_else(|| Failure::of_metric(layout, cause()))?;
                value = units::Unit::parse(own).convert(value, &units::Unit::parse(unit));
                reading.units.insert(name.clone(), unit.into());
            }
            reading.metrics.set(&name, value);
        }
        if benchmark.is_rounded {
            self.warnings.insert(harness.rounding_warning());
        }
        Ok(reading)
    }

    /// The name of the metric for what a harness reports. There is none if the file defines that metric itself.
    fn counter_name(&self, case: &Case, reported: &str) -> Option<String> {
        let is_taken = case.get(reported).is_some() || reported == "wall" || Interference::clashes_with(reported);
        let name = if is_taken { format!("counter_{reported}") } else { reported.into() };
        self.declared.get(&name).is_none_or(|table| !table.is_extracted() && table.expr.is_none()).then_some(name)
    }
}

/// Reads a finished launch's benchmarks, of which there must be some.
fn read_benchmarks(
    harness: Harness,
    rendered: &RenderedCommand,
    finished: &FinishedJob,
    files: Option<OutputFiles>,
) -> Result<Vec<Benchmark>> {
    let (output, source) = (&finished.outputs[0], rendered.table.from.as_deref().unwrap_or("stdout"));
    let stream = if source == "stderr" { &output.stderr } else { &output.stdout };
    let console = stream.text();
    let benchmarks = match files {
        Some(files) => files.read(&console)?,
        None if stream.is_complete() => harness.read(Path::new(source), &console, Some(&console))?,
        None => {
            return Err(Error::input(format!("{source} is too long to keep whole"))
                .help("write the results to a file, and name that with `from`"));
        }
    };
    if !benchmarks.is_empty() {
        return Ok(benchmarks);
    }
    let help = match Harness::of_text(&console) {
        Some(other) if other != harness => format!("its output looks like that of `suite = \"{}\"`", other.name()),
        Some(_) => "they are in stdout, so remove `from`".into(),
        None => "check the command's filter and, if it writes its results to a file, name that with `from`".into(),
    };
    Err(Error::input(format!("{source} has no benchmarks in the format `{}`", harness.name())).help(help))
}
