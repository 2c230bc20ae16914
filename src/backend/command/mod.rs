//! `[backend.command]` measures any program, by starting it once for each sample.
//!
//! [`CommandBackend`] is the backend, and [`CommandTable`] has its keys. `render` fills in a point's templates, `build`
//! runs its build command, and `launch` takes one sample. `cores` pins the processes to cores. `extract` reads declared
//! metrics from the output, and `rows` reads the output of a program that prints one line for each point.
//! `json` finds a value in printed JSON, and `values` converts what any of them found to its metric's type and unit.
//! `suite` measures the benchmarks of a harness such as Google Benchmark.
//! `services` keeps the servers running that the command talks to, and `sharing` keeps jobs out of each other's way.

mod build;
mod cores;
pub mod extract;
mod json;
mod launch;
mod render;
pub mod rows;
mod services;
mod sharing;
mod suite;
mod table;
pub mod values;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use regex::Regex;

use self::build::BuildStep;
use self::extract::{Extractor, line_regex};
use self::render::{BUILD_DIR, CommandRenderer, LaunchVariables};
use self::services::Services;
use self::suite::Suite;
pub use self::table::CommandTable;
use self::values::ValueReader;
use super::found::FoundAxis;
use super::inputs::InputHasher;
use super::launcher::{self, Launcher, MpiFamily, TrialLaunches};
use super::{Backend, Fingerprint, Progress, Readiness, Reading, SampleError, SampleRequest, USAGE_METRICS, build_all};
use crate::config::experiment::{BackendInfo, BuildKeys, Capabilities, Case, Document, MetricTable};
use crate::config::grid::AxisProvider;
use crate::host::interference::CpuUsage;
use crate::host::{SharedSupervisor, disk};
use crate::model::{Better, Error, Failure, Key, Metric, Result};

pub const INFO: BackendInfo = BackendInfo {
    variables: &render::LAUNCH_VARIABLES,
    commands: &["build", "setup", "run", "shell", "teardown"],
    scripts: &[
        "shell",
        "build",
        "setup",
        "teardown",
        "services.*.shell",
        "services.*.setup",
        "services.*.ready.command",
    ],
    folder_keys: &["cwd", "services.*.cwd"],
    has_services: true,
    exclusive_keys: &["run", "shell"],
    build: Some(BuildKeys { command: "build", sources: "inputs" }),
    secondary_metrics: &USAGE_METRICS,
    ..BackendInfo::DEFAULT
};

/// For a wall time below this, starting the process is a large part of what is measured.
const MIN_RELIABLE_TIME: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct CommandBackend {
    extractors: Vec<Extractor>,
    /// The whole `[metrics]` table, which also says how the groups of `table` are read.
    declared: IndexMap<String, MetricTable>,
    values: ValueReader,
    /// The names of the groups in the `table` regex.
    table_groups: Vec<String>,
    /// Compiled `table` regexes, by pattern.
    table_regexes: HashMap<String, Regex>,
    suite: Option<Suite>,
    renderer: CommandRenderer,
    inputs: InputHasher,
    supervisor: SharedSupervisor,
    services: Services,
    /// The site's launcher command and the experiment's folder, from which `launcher` is found.
    site_launcher: (Vec<String>, PathBuf),
    /// Set when the engine asks for its version, which it does before any point with `ranks` is measured.
    launcher: Option<Launcher>,
    trial_launches: TrialLaunches,
    builds_in_parallel: bool,
    scratch: PathBuf,
    /// The key of each point's build, by the point's id.
    build_keys: HashMap<Key, Key>,
    /// The builds that have run, each with its failure if it failed.
    built: HashMap<Key, Option<Failure>>,
    /// For each measured command, the first build that doesn't use `build_dir`. Another would overwrite its product.
    in_place_builds: HashMap<Key, Key>,
    /// All the builds that don't use `build_dir`, and the one of them that ran last, if that is known.
    in_place_keys: HashSet<Key>,
    latest_in_place: Option<Key>,
    /// That of the last launch.
    cpu_usage: CpuUsage,
    warnings: IndexSet<String>,
}

impl CommandBackend {
    pub fn open(document: &Document) -> Result<Self> {
        let declared = document.root.nearest("metrics");
        let tables = document.declared_metrics()?;
        let extracted = tables.clone().into_iter().filter(|(_, table)| table.is_extracted());
        let extractors = extracted
            .map(|(name, table)| Extractor::new(&name, table, declared.get(&name).unwrap_or(declared)))
            .collect::<Result<_>>()?;
        let mut table_groups = Vec::new();
        if let Some(node) = document.backend_table().get("table") {
            // The pattern may be a template, which can't be compiled yet, so its text is searched for group names.
            let pattern: String = node.parse()?;
            let named = line_regex(r"\(\?P?<(\w+)>")?;
            table_groups.extend(named.captures_iter(&pattern).map(|found| found[1].to_owned()));
        }
        let site_launcher = (document.site.launcher.clone(), document.folder().into());
        let builds_in_parallel = document.constant_setting("parallel_builds")?.unwrap_or(false);
        let services = Services::new(document);
        let suite = Suite::open(document)?;
        Ok(Self {
            suite,
            extractors,
            declared: tables,
            table_groups,
            services,
            site_launcher,
            builds_in_parallel,
            ..Self::default()
        })
    }

    fn table_regex(&mut self, pattern: &str) -> Result<Regex> {
        if !self.table_regexes.contains_key(pattern) {
            self.table_regexes.insert(pattern.into(), line_regex(pattern)?);
        }
        Ok(self.table_regexes[pattern].clone())
    }

    /// Extends a fingerprint by the rules for reading that the metrics' sources don't already hold. Points that need
    /// none keep the identity that they had in runs from before there were such rules.
    fn with_reading_rules(&self, content: Key) -> Key {
        let unit_groups = self.extractors.iter().filter(|it| it.has_unit_group()).map(|it| (&it.name, None, None));
        let is_special =
            |(_, table): &(_, &MetricTable)| !table.is_extracted() && (table.kind.is_some() || table.kilo.is_some());
        let groups = self.declared.iter().filter(is_special).map(|(name, table)| (name, table.kind, table.kilo));
        let rules: Vec<_> = unit_groups.chain(groups).collect();
        if rules.is_empty() { content } else { Key::of(&(content, rules)) }
    }

    /// Whether the experiment gives a metric of this name a source of its own.
    fn has_own_metric(&self, name: &str) -> bool {
        self.table_groups.iter().any(|group| group == name)
            || self.declared.get(name).is_some_and(|table| table.is_extracted() || table.expr.is_some())
    }

    fn build_dir(&self, case: &Case) -> PathBuf {
        let build = self.build_keys.get(&case.id());
        self.scratch.join(build.map_or_else(|| "build".into(), |build| format!("build-{build}")))
    }

    /// Runs a point's build again if it writes outside `build_dir`, and another such build has run since.
    fn restore_in_place_build(&mut self, case: &Case) -> Result<(), SampleError> {
        let key = self.build_keys.get(&case.id()).copied().filter(|key| self.in_place_keys.contains(key));
        let Some(key) = key.filter(|key| self.latest_in_place != Some(*key)) else { return Ok(()) };
        self.built.remove(&key);
        self.build(&[case], &self.scratch.clone(), &|_, _| {})?;
        self.built.get(&key).cloned().flatten().map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Warns if the primary metric is the wall time, and that is too short to measure well.
    fn warn_if_too_short(&mut self, case: &Case, wall: Duration) {
        let layout = &case.experiment.layout;
        let is_wall = layout.primary_metric == "wall"
            || (layout.primary_metric == "time" && self.extractors.iter().all(|extractor| extractor.name != "time"));
        if is_wall && self.suite.is_none() && wall < MIN_RELIABLE_TIME {
            self.warnings.insert(
                "some times are under 5 ms, near the cost of a launch; give the program more work, \
                 or have it time itself and declare that as `time` under [metrics]"
                    .into(),
            );
        }
    }
}

impl Backend for CommandBackend {
    fn offer(&self, names: &[String]) -> Capabilities {
        let usage = [("wall", "s"), ("user", "s"), ("sys", "s"), ("max_rss", "B")]
            .map(|(name, unit)| Metric::new(name, unit, Some(Better::Lower)));
        let groups: Vec<&String> = self.table_groups.iter().filter(|group| !names.contains(group)).collect();
        let is_unit = |group: &str| rows::is_unit_group(group, &groups) && !self.declared.contains_key(group);
        let groups = groups.iter().filter(|group| **group != "time" && !is_unit(group));
        let groups = groups.map(|group| Metric::new(group, "", None));
        let services = self.services.metrics().filter(|it| !names.contains(&it.name) && !self.has_own_metric(&it.name));
        let counters = self.suite.iter().flat_map(|suite| suite.counters.values().cloned());
        let is_time_printed = self.table_groups.iter().any(|group| group == "time");
        let time = if is_time_printed { Metric::time() } else { Metric::time().measured_by_runner() };
        let (usage, services) = (usage.map(Metric::measured_by_runner), services.map(Metric::measured_by_runner));
        Capabilities {
            metrics: [time].into_iter().chain(counters).chain(usage).chain(groups).chain(services).collect(),
            extracts: true,
            open_ended: self.suite.as_ref().is_some_and(|suite| !suite.knows_counters()),
            builds_in_parallel: self.builds_in_parallel,
        }
    }

    fn menu(&self) -> Option<Arc<dyn AxisProvider>> {
        Some(self.found_axis().filter(|axis| !axis.is_listed())?)
    }

    fn found_axis(&self) -> Option<Arc<FoundAxis>> {
        Some(Arc::clone(&self.suite.as_ref()?.axis))
    }

    fn discover(&mut self, case: &Case) -> Result<Vec<String>, SampleError> {
        self.discover_suite(case)
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let mut rendered = self.renderer.render(case, LaunchVariables::placeholders())?;
        rendered.check(case)?;
        self.extractors.iter().try_for_each(|extractor| extractor.check(case, &rendered))?;
        if let Some(pattern) = &rendered.table.table {
            let regex = self.table_regex(pattern).map_err(|error| case.error_at("table", error))?;
            if rows::group_names(&regex).all(|group| case.get(group).is_some()) {
                let error = Error::input("this regex has no named group for a metric")
                    .help("name groups like `(?<size>\\d+)\\s+(?<latency>\\S+)`");
                return Err(case.error_at("table", error));
            }
        }
        let build = BuildStep::new(case, &rendered, Path::new(BUILD_DIR));
        let mut inputs = self.inputs.hash_listed(case, rendered.table.inputs.as_slice())?;
        for (_, command) in rendered.table.commands() {
            inputs.extend(self.inputs.hash_implied(&rendered.program(&command), build.is_some())?);
        }
        inputs.extend(self.hash_service_inputs(&rendered, build.as_ref())?);
        let services: Vec<Key> = rendered.services.iter().map(|service| service.identity(case)).collect();
        let context = self.plan_services(case, &rendered, build.as_ref().map(|it| (it.key(), it.uses_build_dir())));
        if let Some(build) = &build {
            self.build_keys.insert(case.id(), build.key());
            self.in_place_keys.extend((!build.uses_build_dir()).then(|| build.key()));
            let command = Key::of(&(services.is_empty().then(|| rendered.table.main_command()), &rendered.cwd));
            if !build.uses_build_dir() && *self.in_place_builds.entry(command).or_insert(build.key()) != build.key() {
                let warning = if services.is_empty() {
                    "different builds lead to the same command, so the last one built may be what every point \
                     measures; build into `{{ build_dir }}`"
                } else {
                    "the builds may overwrite each other, so each is repeated before its services start, and shards \
                     mustn't share their folder; build into `{{ build_dir }}`"
                };
                self.warnings.insert(warning.into());
            }
        }
        self.renderer.template_files().for_each(|path| self.inputs.record_named(path));
        rendered.table.env.sort_keys();
        let metrics: Vec<_> =
            self.extractors.iter().map(|extractor| (&extractor.name, extractor.table.source())).collect();
        let cwd = disk::relative(&rendered.cwd, case.folder());
        let nodes = rendered.table.ranks.map(|_| case.nodes);
        let content =
            Key::of(&(&rendered.table, cwd, &rendered.files, &rendered.varying_templates, inputs, metrics, nodes));
        let content = self.with_reading_rules(content);
        let content = if services.is_empty() { content } else { Key::of(&(content, services)) };
        let tools = rendered.table.ranks.iter().map(|_| launcher::TOOL_NAME.into()).collect();
        self.check_suite(case, &rendered, content)?;
        // With `table` or `suite`, points that run the very same command share each launch of it.
        let launch = (rendered.table.table.is_some() || self.suite.is_some()).then_some(content);
        Ok(Fingerprint { tools, context, launch, ..self.inputs.fingerprint(content) })
    }

    fn tool_version(&mut self, _: &str) -> Result<String> {
        let (command, folder) = &self.site_launcher;
        Ok(self.launcher.insert(Launcher::find(command, MpiFamily::Unknown, folder)?).version.clone())
    }

    fn build(&mut self, cases: &[&Case], scratch: &Path, progress: &Progress<'_>) -> Result<()> {
        let scratch = &self.suite.as_mut().map_or_else(|| Ok(scratch.into()), Suite::scratch)?;
        // A promotion and the shared final stages have scratch folders of their own, which hold no build yet.
        if std::mem::replace(&mut self.scratch, scratch.into()) != *scratch {
            self.built.clear();
            self.stop_services();
        }
        let mut pending = IndexMap::new();
        let mut parallel = true;
        for case in cases {
            let is_new = |key: &Key| !self.built.contains_key(key) && !pending.contains_key(key);
            let Some(key) = self.build_keys.get(&case.id()).copied().filter(is_new) else { continue };
            let folder = self.build_dir(case);
            let rendered = self
                .renderer
                .render(case, LaunchVariables { build_dir: &folder, ..LaunchVariables::placeholders() })?;
            parallel &= rendered.table.parallel_builds;
            pending.extend(
                BuildStep::new(case, &rendered, &folder).map(|build| (key, (key, build, *case, folder.clone()))),
            );
        }
        let in_place: Vec<Key> = pending.keys().copied().filter(|key| self.in_place_keys.contains(key)).collect();
        if let Some(last) = in_place.last() {
            self.stop_services();
            self.latest_in_place = (!parallel || in_place.len() == 1).then_some(*last);
        }
        self.built.extend(build_all(pending, parallel, progress, |(key, build, case, folder)| {
            let run = || build.run(case, &folder);
            if in_place.contains(&key) { sharing::build_once(key, run) } else { run() }
        })?);
        Ok(())
    }

    fn forget_builds(&mut self, cases: &[&Case]) {
        self.stop_services();
        for key in cases.iter().filter_map(|case| self.build_keys.get(&case.id())) {
            self.built.remove(key);
            sharing::forget_build(*key);
        }
    }

    fn check_shared_folder(&mut self, case: &Case) -> Result<()> {
        self.check_shared_files(case)
    }

    fn check_shared_machine(&mut self, case: &Case) -> Result<()> {
        self.check_shared_addresses(case)
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        let failure = self.build_keys.get(&case.id()).and_then(|build| self.built.get(build)?.clone());
        failure.map_or_else(|| self.prepare_services(case), |failure| Err(failure.into()))
    }

    fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError> {
        self.sample_together(&[case], request).swap_remove(0)
    }

    fn sample_together(&mut self, cases: &[&Case], request: &SampleRequest) -> Vec<Result<Reading, SampleError>> {
        self.sample_suite(cases, request).unwrap_or_else(|error| vec![Err(error); cases.len()])
    }

    fn cpu_usage(&self) -> Option<CpuUsage> {
        Some(self.cpu_usage.clone())
    }

    fn restart(&mut self) {
        self.stop_services();
    }

    fn finish(&mut self) {
        self.stop_services();
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.warnings.drain(..).chain(self.values.warnings.drain(..)).collect()
    }
}
