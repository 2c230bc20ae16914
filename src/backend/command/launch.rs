//! Takes one sample of a command: writes its files, runs `setup`, runs the copies, reads their metrics, and runs
//! `teardown`.

use std::path::{Path, PathBuf};

use super::extract::{Extractor, FileStamp};
use super::render::{LaunchVariables, RenderedCommand};
use super::table::CommandLine;
use super::values::{MetricValue, failure};
use super::{CommandBackend, cores, rows, suite};
use crate::backend::{Reading, SampleError, SampleRequest, prefixed};
use crate::config::experiment::Case;
use crate::host::{FinishedJob, Job, JobEnding, disk, signals};
use crate::model::{Error, Failure, number};

/// One result for each of the points that share a launch.
type Readings = Vec<Result<Reading, SampleError>>;

/// The file with one copy's value of a metric, if it comes from a file, and the file's stamp from before the sample.
type MetricFile = Option<(PathBuf, Option<FileStamp>)>;

impl CommandBackend {
    /// Runs the command that `cases` share. An error applies to all of them.
    pub(super) fn launch(&mut self, cases: &[&Case], request: &SampleRequest) -> Result<Readings, SampleError> {
        let case = cases[0];
        let build_dir = self.build_dir(case);
        let sample_dir = self.scratch.join(format!("sample-{}", case.id()));
        let addresses = self.services.addresses(case);
        let variables = |rank| LaunchVariables {
            rank,
            sample: request.index,
            build_dir: &build_dir,
            sample_dir: &sample_dir,
            addresses: Some(&addresses),
        };
        // The templates were rendered once before the run. An error now comes from a particular `rank` or `sample`, and
        // fails only this point.
        let mut render = |rank| self.renderer.render(case, variables(rank)).map_err(Failure::failed);
        let mut copies = vec![render(0)?];
        for rank in 1..copies[0].table.copies() {
            copies.push(render(rank)?);
        }
        let uses_sample_dir =
            copies[0].uses_sample_dir || self.extractors.iter().any(|extractor| extractor.path_uses("sample_dir"));
        if uses_sample_dir {
            drop(std::fs::remove_dir_all(&sample_dir));
            disk::create_folder(&sample_dir)?;
        }
        let readings = self.run_with_hooks(cases, request, &copies, &build_dir);
        // After a failure the folder stays, so that the printed command can be repeated.
        let has_failed = match &readings {
            Ok(readings) => readings.iter().any(Result::is_err),
            Err(error) => matches!(error, SampleError::Point(_)),
        };
        if uses_sample_dir && !has_failed {
            drop(std::fs::remove_dir_all(&sample_dir));
        }
        readings
    }

    /// Runs the copies between `setup` and `teardown`.
    fn run_with_hooks(
        &mut self,
        cases: &[&Case],
        request: &SampleRequest,
        copies: &[RenderedCommand],
        build_dir: &Path,
    ) -> Result<Readings, SampleError> {
        let (case, first) = (cases[0], &copies[0]);
        let mut programs: Vec<_> =
            copies.iter().filter_map(|copy| Some(copy.program(&copy.table.main_command()?))).collect();
        let cutoff = request.cutoff.filter(|cutoff| *cutoff < case.timeout());
        let timeout = cutoff.unwrap_or(case.timeout());
        let (job, launch) = match first.table.ranks.zip(self.launcher.as_ref()) {
            Some((ranks, launcher)) => {
                let mut program = programs.remove(0);
                let launch = cores::launch_on_ranks(case, &first.table, &mut program, ranks.get(), launcher)?;
                let (launch, warning) =
                    self.trial_launches.choose(launch, &program, &self.supervisor, case.timeout())?;
                self.warnings.extend(warning);
                (launch.job(program, &[], Some(timeout)), Some(launch))
            }
            None => {
                self.warnings.extend(cores::assign_cores(&first.table, &mut programs, self.services.free_cores())?);
                (Job { ready: first.table.ready.clone(), ..Job::new(programs, Some(timeout)) }, None)
            }
        };
        // The build has already written the files that are inside its folder.
        let is_built = |path: &Path| first.table.build.is_some() && path.starts_with(build_dir);
        for (path, content) in copies.iter().flat_map(|copy| &copy.files).filter(|(path, _)| !is_built(path)) {
            disk::write(path, content.as_bytes())?;
        }
        let sources = self.metric_files(copies, build_dir).map_err(Failure::failed)?;
        // From here on, `teardown` runs whatever happens.
        signals::check()?;
        // What `setup` leaves running, such as a server, lives until its supervisor is dropped as this function
        // returns.
        let (setup, _setup_supervisor) = match self.run_hook("setup", first.table.setup.as_ref(), case, first, true) {
            Ok(true) => (Ok(()), self.supervisor.take()),
            result => (result.map(drop), None),
        };
        let mut readings = setup.and_then(|()| {
            let output_files = suite::output_files(first);
            let finished = self.run_client(&job)?;
            match self.read_suite(case, first, &job, &finished, output_files) {
                Some(_) if cutoff.is_some() && finished.report.ending == JobEnding::TimedOut => Err(SampleError::Cut),
                Some(failure) if let Some(launch) = &launch => Err(launch.classify_error(failure.into())),
                Some(failure) => Err(failure.into()),
                None => self.read_metrics(cases, &job, &finished, &sources, first),
            }
        });
        // A failed teardown fails the sample. If the run is stopping, there is none, so the user is told directly.
        let teardown = self.run_hook("teardown", first.table.teardown.as_ref(), case, first, false);
        if let Err(SampleError::Point(failure)) = teardown {
            match readings {
                Ok(_) => readings = Err(failure.into()),
                Err(SampleError::Run(_)) => _ = self.warnings.insert(failure.reason),
                Err(_) => {}
            }
        }
        // To repeat the failure by hand, the user must run `setup` first.
        if let (Err(SampleError::Point(Failure { repeat: Some(line), reason, .. })), Some(setup)) =
            (&mut readings, &first.table.setup)
            && !reason.starts_with("setup")
        {
            *line = format!("{} && {line}", first.program(setup).shell_line());
        }
        readings
    }

    /// Runs `setup` or `teardown` if it is given, and returns whether it left processes running. Those of `setup`
    /// live as long as the current supervisor. A request to stop interrupts only `setup`.
    fn run_hook(
        &mut self,
        key: &str,
        command: Option<&CommandLine>,
        case: &Case,
        rendered: &RenderedCommand,
        is_setup: bool,
    ) -> Result<bool, SampleError> {
        let Some(command) = command else { return Ok(false) };
        let job = Job { linger: is_setup, ..Job::new(vec![rendered.program(command)], Some(case.timeout())) };
        let finished = if is_setup { self.supervisor.run(&job) } else { self.supervisor.run_to_end(&job) }?;
        if finished.report.ending == JobEnding::LeftChildren {
            return Ok(true);
        }
        finished.failure(&job).map_or(Ok(false), |failure| Err(prefixed(&format!("{key}: "), failure).into()))
    }

    /// The files that the metrics will be read from, by extractor and then by copy.
    fn metric_files(&self, copies: &[RenderedCommand], build_dir: &Path) -> Result<Vec<Vec<MetricFile>>, Error> {
        let source = |extractor: &Extractor, copy| {
            // A file whose size is the metric, or which the build wrote, need not be written again in each sample.
            let must_be_fresh = |path: &Path| extractor.table.file_size.is_none() && !path.starts_with(build_dir);
            Ok(extractor.path(copy)?.map(|path| {
                let stamp = if must_be_fresh(&path) { FileStamp::before_write(&path) } else { None };
                (path, stamp)
            }))
        };
        let needed = |extractor: &Extractor| if extractor.is_shared() { &copies[..1] } else { copies };
        self.extractors.iter().map(|it| needed(it).iter().map(|copy| source(it, copy)).collect()).collect()
    }

    /// Makes each point's reading from a launch that succeeded.
    fn read_metrics(
        &mut self,
        cases: &[&Case],
        job: &Job,
        finished: &FinishedJob,
        sources: &[Vec<MetricFile>],
        first: &RenderedCommand,
    ) -> Result<Readings, SampleError> {
        let report = &finished.report;
        let wall = report.wall.as_secs_f64();
        let usage = [
            ("time", wall),
            ("wall", wall),
            ("user", report.user.as_secs_f64()),
            ("sys", report.system.as_secs_f64()),
            ("max_rss", report.max_rss as f64),
        ];
        let (mut reading, layout) = (Reading::new(usage), &cases[0].experiment.layout);
        let annotate = |copy, error| match error {
            SampleError::Point(failure) => finished.annotate_failure(job, copy, failure).into(),
            error => error,
        };
        for (extractor, sources) in self.extractors.iter().zip(sources) {
            let value = |(copy, source): (usize, &MetricFile)| {
                let path = source.as_ref().map(|(path, _)| path.as_path());
                let value = match source {
                    Some((path, before @ Some(_))) if *before == FileStamp::of(path) => Err(failure(
                        layout,
                        &extractor.name,
                        format!("{} is left from before this sample", path.display()),
                    )
                    .into()),
                    _ => extractor.read(&finished.outputs[copy], path, &cases[0].experiment, &mut self.values),
                };
                value.map_err(|error| annotate(copy, error))
            };
            let values = sources.iter().enumerate().map(value).collect::<Result<Vec<_>, _>>()?;
            MetricValue::fold(extractor.table.combine, &values).add_to(&mut reading, &extractor.name, layout)?;
        }
        let Some(pattern) = &first.table.table else {
            self.warn_if_too_short(cases[0], report.wall);
            return Ok(vec![Ok(reading); cases.len()]);
        };
        let regex = self.table_regex(pattern)?;
        let text = finished.outputs[0].stdout.text();
        let text = number::strip_escapes(&text);
        let lines: Vec<_> = regex.captures_iter(&text).collect();
        let mut with_row = |case: &Case| -> Result<Reading, SampleError> {
            let mut reading = reading.clone();
            for (name, printed) in
                rows::pick(&regex, &text, &lines, case).map_err(|cause| Failure::of_metric(layout, cause))?
            {
                let table = self.declared.get(name).cloned().unwrap_or_default();
                self.values.read(&case.experiment, name, &table, &printed)?.add_to(&mut reading, name, layout)?;
            }
            Ok(reading)
        };
        Ok(cases.iter().map(|case| with_row(case).map_err(|error| annotate(0, error))).collect())
    }
}
