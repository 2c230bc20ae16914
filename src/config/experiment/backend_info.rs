//! What a backend declares about its table and its results, so that no other code has to know it by name.

use indexmap::IndexMap;

use crate::config::document::MergeRules;

/// Parameter names that count workers, with or without a prefix such as `num_`.
#[cfg(feature = "engine")]
const WORKER_NAMES: [&str; 10] =
    ["threads", "procs", "processes", "ranks", "cores", "cpus", "gpus", "nodes", "workers", "jobs"];

/// The static facts about one kind of backend. They also apply to stored runs, which name their backend.
#[derive(Debug, Clone, Copy)]
pub struct BackendInfo {
    /// The names that its templates can use besides the parameters and the host's facts. Each is a folder, or
    /// else a [counter](Self::is_counter).
    pub variables: &'static [&'static str],
    /// The keys that hold commands, in the order in which they run.
    pub commands: &'static [&'static str],
    /// The keys whose strings are shell scripts. Values that templates put into them are quoted. Here and in
    /// `folder_keys`, a key may be a dotted path in which `*` stands for any name.
    pub scripts: &'static [&'static str],
    /// The keys that name a folder which must exist before its programs start.
    pub folder_keys: &'static [&'static str],
    /// Keys that are alternatives to each other. A layer that sets one clears the others.
    pub exclusive_keys: &'static [&'static str],
    /// Whether its key `services` holds servers, whose addresses its templates can read.
    pub has_services: bool,
    /// Set if it runs a build command whose sources runner can't discover by itself.
    pub build: Option<BuildKeys>,
    /// The keys that say how many workers share a point's work. A parameter given to one makes a scaling study.
    pub worker_keys: &'static [&'static str],
    /// Whether a parameter with a name such as `threads` counts workers even if no key says so.
    pub infers_workers: bool,
    /// Metrics of resource usage, which summaries leave out unless the experiment selects them.
    pub secondary_metrics: &'static [&'static str],
    /// Whether its figures were recorded elsewhere, so that this machine's hardware says nothing about them.
    pub is_recorded: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct BuildKeys {
    /// The key of the build command.
    pub command: &'static str,
    /// The key that lists the build's sources.
    pub sources: &'static str,
}

impl BackendInfo {
    /// The conventions that hold unless a backend says otherwise, such as `cwd` being a folder.
    pub const DEFAULT: Self = Self {
        variables: &[],
        commands: &[],
        scripts: &[],
        folder_keys: &["cwd"],
        exclusive_keys: &[],
        has_services: false,
        build: None,
        worker_keys: &["threads", "ranks"],
        infers_workers: true,
        secondary_metrics: &[],
        is_recorded: false,
    };

    /// The keys that are alternatives, in its own table and in those of its services.
    fn exclusive_keys_by_table(self, backend: &str) -> Vec<(String, &'static [&'static str])> {
        let mut tables = vec![(backend.into(), self.exclusive_keys)];
        if self.has_services {
            tables.push((format!("{backend}.services.*"), self.exclusive_keys));
            tables.push((format!("{backend}.services.*.ready"), &["line", "port", "command"]));
        }
        tables
    }

    /// Whether a parameter is taken to count workers because of its name.
    #[cfg(feature = "engine")]
    pub(crate) fn is_worker_name(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let nouns = ["num_", "n_", "n"].iter().filter_map(|prefix| name.strip_prefix(prefix));
        self.infers_workers && nouns.chain([&*name]).any(|noun| WORKER_NAMES.contains(&noun))
    }

    /// Whether a name is one of its variables that count from 0, such as `rank`. Those that end in `_dir` are folders.
    pub(crate) fn is_counter(&self, name: &str) -> bool {
        self.variables.contains(&name) && !name.ends_with("_dir")
    }
}

/// What an experiment file may contain, given the backends that are registered.
#[derive(Debug, Clone)]
pub struct FileFormat {
    /// The JSON Schema of the file.
    pub schema: serde_json::Value,
    pub backends: IndexMap<String, BackendInfo>,
}

/// How the layers of an experiment merge, given backends by name. An axis is replaced whole, since its forms must not
/// mix. Overrides accumulate. The two directions of an objective clear each other, as do a backend's exclusive keys.
pub(super) fn merge_rules<'a>(backends: impl IntoIterator<Item = (&'a str, BackendInfo)>) -> MergeRules {
    let backends = backends.into_iter().flat_map(|(name, info)| info.exclusive_keys_by_table(name));
    let exclusive_keys = backends.chain([("objective".into(), &["minimize", "maximize"][..])]).collect();
    MergeRules { shallow_tables: &["params"], appended_lists: &["override"], exclusive_keys }
}
