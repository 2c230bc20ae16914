//! One sample of a command: files, `setup`, the copies, their metrics and `teardown`.

use std::path::{Path, PathBuf};

use super::extract::{Stamp, fold};
use super::render::{Place, Rendered};
use super::table::Script;
use super::{Command, cores, rows};
use crate::backend::{Reading, SampleError, SampleRequest, launcher};
use crate::config::experiment::Case;
use crate::host::{Ending, Finished, Job, Supervisor, disk};
use crate::model::{Error, Failure, Metrics, number};

type Readings = Vec<Result<Reading, SampleError>>;

/// The file that one copy's value of a metric is in, and its stamp from before the sample.
type Source = Option<(PathBuf, Option<Stamp>)>;

impl Command {
    /// A fault here is shared by all of `cases`.
    pub(super) fn launch(&mut self, cases: &[&Case], turn: &SampleRequest) -> Result<Readings, SampleError> {
        let case = cases[0];
        let build_dir = self.build_dir(case);
        let sample_dir = self.scratch.join(format!("sample-{}", case.id()));
        let place = |rank| Place { rank, sample: turn.index, build_dir: &build_dir, sample_dir: &sample_dir };
        // Only `rank` and `sample` weren't tried before the run, so this is the point's own fault.
        let mut render = |rank| self.renderer.render(case, place(rank)).map_err(Failure::failed);
        let mut copies = vec![render(0)?];
        for rank in 1..copies[0].table.copies() {
            copies.push(render(rank)?);
        }
        let uses_sample_dir =
            copies[0].uses_sample_dir || self.extractors.iter().any(|extractor| extractor.reads("sample_dir"));
        if uses_sample_dir {
            drop(std::fs::remove_dir_all(&sample_dir));
            disk::create_folder(&sample_dir)?;
        }
        let readings = self.surround(cases, turn, &copies, &build_dir);
        // After a failure the folder stays, so that the printed command can be repeated.
        if uses_sample_dir && readings.as_ref().is_ok_and(|readings| readings.iter().all(Result::is_ok)) {
            drop(std::fs::remove_dir_all(&sample_dir));
        }
        readings
    }

    fn surround(
        &mut self,
        cases: &[&Case],
        turn: &SampleRequest,
        copies: &[Rendered],
        build_dir: &Path,
    ) -> Result<Readings, SampleError> {
        let (case, first) = (cases[0], &copies[0]);
        let mut programs: Vec<_> =
            copies.iter().filter_map(|copy| Some(copy.program(&copy.table.main_script()?))).collect();
        let cutoff = turn.cutoff.filter(|cutoff| *cutoff < case.timeout());
        let timeout = cutoff.unwrap_or(case.timeout());
        let job = match first.table.ranks.zip(self.launcher.as_ref()) {
            Some((ranks, launcher)) => {
                cores::on_ranks(case, &first.table, programs.remove(0), ranks.get(), launcher, timeout)
            }
            None => {
                self.warnings.extend(cores::share_out(&first.table, &mut programs)?);
                Job { ready: first.table.ready.clone(), ..Job::new(programs, Some(timeout)) }
            }
        };
        let mut files = copies
            .iter()
            .flat_map(|copy| &copy.files)
            .filter(|(path, _)| first.table.build.is_none() || !path.starts_with(build_dir));
        files.try_for_each(|(path, content)| disk::write(path, content.as_bytes()))?;
        let sources = self.sources(copies, build_dir).map_err(Failure::failed)?;
        let mut services = None;
        let setup = first
            .table
            .setup
            .as_ref()
            .map_or(Ok(()), |script| self.run_hook("setup", script, case, first, Some(&mut services)));
        let mut readings = setup.and_then(|()| {
            let finished = self.supervisor.run(&job)?;
            match finished.failure(&job) {
                Some(_) if cutoff.is_some() && finished.report.ending == Ending::TimedOut => Err(SampleError::Cut),
                Some(failure) if first.table.ranks.is_some() => Err(launcher::explain(failure.into())),
                Some(failure) => Err(failure.into()),
                None => self.read(cases, &job, &finished, &sources, first),
            }
        });
        if let (Some(script), false) = (&first.table.teardown, matches!(readings, Err(SampleError::Run(_)))) {
            match self.run_hook("teardown", script, case, first, None) {
                // An interrupted teardown takes nothing from the sample before it.
                Err(failure @ SampleError::Point(_)) if readings.is_ok() => readings = Err(failure),
                _ => {}
            }
        }
        if let (Err(SampleError::Point(Failure { repeat: Some(line), reason, .. })), Some(script)) =
            (&mut readings, &first.table.setup)
            && !reason.starts_with("setup")
        {
            *line = format!("{} && {line}", first.program(script).shell_line());
        }
        readings
    }

    /// With `keeper`, processes that the hook leaves running live as long as the supervisor put there.
    fn run_hook(
        &mut self,
        name: &str,
        script: &Script,
        case: &Case,
        rendered: &Rendered,
        keeper: Option<&mut Option<Supervisor>>,
    ) -> Result<(), SampleError> {
        let job = Job { linger: keeper.is_some(), ..Job::new(vec![rendered.program(script)], Some(case.timeout())) };
        let finished = self.supervisor.run(&job)?;
        if finished.report.ending == Ending::LeftChildren {
            keeper.into_iter().for_each(|keeper| *keeper = self.supervisor.take());
            return Ok(());
        }
        finished
            .failure(&job)
            .map_or(Ok(()), |failure| Err(Failure { reason: format!("{name}: {}", failure.reason), ..failure }.into()))
    }

    /// For each extractor and copy.
    fn sources(&self, copies: &[Rendered], build_dir: &Path) -> Result<Vec<Vec<Source>>, Error> {
        let source = |extractor: &super::Extractor, copy| {
            let must_be_fresh = |path: &Path| extractor.table.file_size.is_none() && !path.starts_with(build_dir);
            Ok(extractor.path(copy)?.map(|path| {
                let stamp = if must_be_fresh(&path) { Stamp::settled(&path) } else { None };
                (path, stamp)
            }))
        };
        let needed = |extractor: &super::Extractor| if extractor.is_shared() { &copies[..1] } else { copies };
        self.extractors
            .iter()
            .map(|extractor| needed(extractor).iter().map(|copy| source(extractor, copy)).collect())
            .collect()
    }

    fn read(
        &mut self,
        cases: &[&Case],
        job: &Job,
        finished: &Finished,
        sources: &[Vec<Source>],
        first: &Rendered,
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
        let mut metrics: Metrics = usage.into_iter().collect();
        for (extractor, sources) in self.extractors.iter().zip(sources) {
            let value = |(copy, source): (usize, &Source)| {
                let value = match source {
                    Some((path, before @ Some(_))) if *before == Stamp::of(path) => {
                        Err(format!("{} is left from before this sample", path.display()))
                    }
                    _ => extractor.read(&finished.outputs[copy], source.as_ref().map(|(path, _)| path.as_path())),
                };
                value.map_err(|cause| {
                    finished.blame(job, copy, Failure::failed(format!("metric `{}`: {cause}", extractor.name)))
                })
            };
            metrics.set(
                &extractor.name,
                fold(extractor.table.combine, &sources.iter().enumerate().map(value).collect::<Result<Vec<_>, _>>()?),
            );
        }
        let Some(pattern) = &first.table.table else {
            self.note_time(cases[0], report.wall);
            return Ok(vec![Ok(Reading::new(metrics.iter())); cases.len()]);
        };
        let regex = self.table_regex(pattern)?;
        let text = finished.outputs[0].stdout.text();
        let text = number::without_colour(&text);
        let lines: Vec<_> = regex.captures_iter(&text).collect();
        let reading = |case: &&Case| {
            let own =
                rows::pick(&regex, &lines, case).map_err(|cause| finished.blame(job, 0, Failure::failed(cause)))?;
            let mut reading = Reading::new(metrics.iter());
            own.iter().for_each(|(name, value)| reading.metrics.set(name, value));
            Ok(reading)
        };
        Ok(cases.iter().map(reading).collect())
    }
}
