//! `[backend.command]`: measures any program.

mod build;
mod cores;
pub mod extract;
mod launch;
mod render;
pub mod rows;
mod table;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use regex::Regex;

use self::build::Build;
use self::extract::{Extractor, line_regex};
use self::render::{BUILD_DIR, Place, Renderer};
pub use self::table::Table;
use super::USAGE_METRICS;
use super::inputs::Inputs;
use super::launcher::{self, Family, Launcher};
use super::{Backend, Fingerprint, Progress, Readiness, Reading, SampleError, SampleRequest, build_all};
use crate::config::experiment::{BackendInfo, BuildKeys, Capabilities, Case, Document};
use crate::host::{SharedSupervisor, disk};
use crate::model::{Better, Error, Failure, Key, Metric, Result};

pub const INFO: BackendInfo = BackendInfo {
    variables: &render::VARIABLES,
    commands: &["build", "setup", "run", "shell", "teardown"],
    scripts: &["shell", "build", "setup", "teardown"],
    exclusive_keys: &["run", "shell"],
    build: Some(BuildKeys { command: "build", sources: "inputs" }),
    secondary_metrics: &USAGE_METRICS,
    ..BackendInfo::DEFAULT
};

/// Below this, starting the process is a good part of what is timed.
const NEAR_LAUNCH_COST: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Command {
    extractors: Vec<Extractor>,
    /// The groups of the `table` regex.
    groups: Vec<String>,
    tables: HashMap<String, Regex>,
    renderer: Renderer,
    inputs: Inputs,
    supervisor: SharedSupervisor,
    /// The site's launcher and the experiment's folder, and what was found by them.
    site_launcher: (Vec<String>, PathBuf),
    launcher: Option<Launcher>,
    builds_in_parallel: bool,
    scratch: PathBuf,
    /// By point, for those that have a build.
    build_of: HashMap<Key, Key>,
    built: HashMap<Key, Option<Failure>>,
    /// By command, the build without a folder of its own that comes before it.
    shared_builds: HashMap<Key, Key>,
    warnings: IndexSet<String>,
}

impl Command {
    pub fn open(document: &Document) -> Result<Self> {
        let declared = document.root.nearest("metrics");
        let extracted = document.declared_metrics()?.into_iter().filter(|(_, table)| table.is_extracted());
        let extractors = extracted
            .map(|(name, table)| Extractor::new(&name, table, declared.get(&name).unwrap_or(declared)))
            .collect::<Result<_>>()?;
        let mut groups = Vec::new();
        if let Some(node) = document.backend_table().get("table") {
            // The pattern may be a template, so its groups are found in the text.
            let pattern: String = node.parse()?;
            let named = line_regex(r"\(\?P?<(\w+)>")?;
            groups.extend(named.captures_iter(&pattern).map(|found| found[1].to_owned()));
        }
        let site_launcher = (document.site.launcher.clone(), document.folder().into());
        Ok(Self {
            extractors,
            groups,
            site_launcher,
            builds_in_parallel: document.fixed("parallel_builds")?.unwrap_or(false),
            ..Self::default()
        })
    }

    fn table_regex(&mut self, pattern: &str) -> Result<Regex> {
        if !self.tables.contains_key(pattern) {
            self.tables.insert(pattern.into(), line_regex(pattern)?);
        }
        Ok(self.tables[pattern].clone())
    }

    fn build_dir(&self, case: &Case) -> PathBuf {
        self.scratch
            .join(self.build_of.get(&case.id()).map_or_else(|| "build".into(), |build| format!("build-{build}")))
    }

    fn note_time(&mut self, case: &Case, wall: Duration) {
        let layout = &case.experiment.layout;
        let is_wall = layout.watched == "wall"
            || (layout.watched == "time" && self.extractors.iter().all(|extractor| extractor.name != "time"));
        if is_wall && wall < NEAR_LAUNCH_COST {
            self.warnings.insert(
                "some times are under 5 ms, near the cost of a launch; give the program more work, or have it time itself and declare that as `time` under [metrics]".into(),
            );
        }
    }
}

impl Backend for Command {
    fn offer(&self, names: &[String]) -> Capabilities {
        let usage = [("wall", "s"), ("user", "s"), ("sys", "s"), ("max_rss", "B")]
            .map(|(name, unit)| Metric::new(name, unit, Some(Better::Lower)));
        let groups = self
            .groups
            .iter()
            .filter(|group| !names.contains(group) && *group != "time")
            .map(|group| Metric::new(group, "", None));
        Capabilities {
            metrics: [Metric::time()].into_iter().chain(usage).chain(groups).collect(),
            extracts: true,
            open_ended: false,
            builds_in_parallel: self.builds_in_parallel,
        }
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let mut rendered = self.renderer.render(case, Place::anywhere())?;
        let main = rendered.check(case)?;
        self.extractors.iter().try_for_each(|extractor| extractor.check(case, &rendered))?;
        if let Some(pattern) = &rendered.table.table {
            let regex = self.table_regex(pattern).map_err(|error| case.error_at("table", error))?;
            if rows::group_names(&regex).all(|group| case.get(group).is_some()) {
                let error = Error::input("this regex has no named group for a metric")
                    .help("name groups like `(?<size>\\d+)\\s+(?<latency>\\S+)`");
                return Err(case.error_at("table", error));
            }
        }
        let build = Build::of(case, &rendered, Path::new(BUILD_DIR));
        let mut inputs = self.inputs.listed(case, rendered.table.inputs.as_slice())?;
        for script in [
            Some(&main),
            rendered.table.build.as_ref(),
            rendered.table.setup.as_ref(),
            rendered.table.teardown.as_ref(),
        ]
        .into_iter()
        .flatten()
        {
            inputs.extend(self.inputs.implied(&rendered.program(script), build.is_some())?);
        }
        if let Some(build) = &build {
            self.build_of.insert(case.id(), build.key());
            let command = Key::of(&(&main, &rendered.cwd));
            if !build.has_own_folder() && *self.shared_builds.entry(command).or_insert(build.key()) != build.key() {
                self.warnings.insert("different builds lead to the same command, so the last one built may be what every point measures; build into `{{ build_dir }}`".into());
            }
        }
        self.renderer.template_files().for_each(|path| self.inputs.name(path));
        rendered.table.env.sort_keys();
        let metrics: Vec<_> =
            self.extractors.iter().map(|extractor| (&extractor.name, extractor.table.source())).collect();
        let cwd = disk::relative(&rendered.cwd, case.folder());
        let nodes = rendered.table.ranks.map(|_| case.nodes);
        let content = Key::of(&(&rendered.table, cwd, &rendered.files, &rendered.varying, inputs, metrics, nodes));
        let tools = rendered.table.ranks.iter().map(|_| launcher::TOOL.into()).collect();
        Ok(Fingerprint {
            tools,
            launch: rendered.table.table.is_some().then_some(content),
            ..self.inputs.recipe(content)
        })
    }

    fn tool_version(&mut self, _: &str) -> Result<String> {
        let (command, folder) = &self.site_launcher;
        Ok(self.launcher.insert(Launcher::find(command, Family::Unknown, folder)?).version.clone())
    }

    fn build(&mut self, cases: &[&Case], scratch: &Path, progress: &Progress<'_>) -> Result<()> {
        self.scratch = scratch.into();
        let mut wanted = IndexMap::new();
        let mut parallel = true;
        for case in cases {
            let Some(key) = self
                .build_of
                .get(&case.id())
                .copied()
                .filter(|key| !self.built.contains_key(key) && !wanted.contains_key(key))
            else {
                continue;
            };
            let folder = self.build_dir(case);
            let rendered = self.renderer.render(case, Place { build_dir: &folder, ..Place::anywhere() })?;
            parallel &= rendered.table.parallel_builds;
            wanted.extend(Build::of(case, &rendered, &folder).map(|build| (key, (build, *case, folder.clone()))));
        }
        self.built.extend(build_all(wanted, parallel, progress, |(build, case, folder)| build.run(case, &folder))?);
        Ok(())
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        let failure = self.build_of.get(&case.id()).and_then(|build| self.built.get(build)?.clone());
        failure.map_or(Ok(Readiness::Warm), |failure| Err(failure.into()))
    }

    fn sample(&mut self, case: &Case, turn: &SampleRequest) -> Result<Reading, SampleError> {
        self.sample_together(&[case], turn).swap_remove(0)
    }

    fn sample_together(&mut self, cases: &[&Case], turn: &SampleRequest) -> Vec<Result<Reading, SampleError>> {
        self.launch(cases, turn).unwrap_or_else(|fault| vec![Err(fault); cases.len()])
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.warnings.drain(..).collect()
    }
}
