//! Reads and updates the store's file for one experiment, with one set of constants and limits, on one kind of hardware.

mod entry;

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use self::entry::{FORMAT, Hardware, Header};
#[cfg(feature = "engine")]
pub use self::entry::{Figure, FrontMember, PromotionEvidence, StoreLine, short};
pub use self::entry::{SettingEvidence, StoreEntry, problem_id};
use crate::config::document::{Node, NodeKind, read_text};
use crate::config::experiment::Experiment;
use crate::host::{disk, lock, machine};
use crate::model::{Bindings, Error, Key, Result, Value, limits};

pub struct StoreFile {
    pub path: PathBuf,
    pub hardware: Hardware,
}

#[derive(Default)]
pub struct Entries(HashMap<Vec<(String, String)>, StoreEntry>);

impl Entries {
    pub fn get(&self, problem: &Bindings) -> Option<&StoreEntry> {
        self.0.get(&problem_id(problem))
    }

    pub fn put(&mut self, entry: StoreEntry) -> Option<StoreEntry> {
        self.0.insert(problem_id(&entry.problem), entry)
    }

    pub fn remove(&mut self, problem: &Bindings) {
        self.0.remove(&problem_id(problem));
    }

    /// The entries sorted by problem, with numbers in numeric order.
    pub fn sorted(&self) -> Vec<&StoreEntry> {
        let order = |a: &(String, String), b: &(String, String)| {
            let number = |text: &String| text.parse::<f64>().unwrap_or(f64::INFINITY);
            a.0.cmp(&b.0).then(number(&a.1).total_cmp(&number(&b.1))).then_with(|| a.1.cmp(&b.1))
        };
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_by(|(a, _), (b, _)| {
            a.iter().zip(*b).map(|(a, b)| order(a, b)).fold(Ordering::Equal, Ordering::then).then(a.len().cmp(&b.len()))
        });
        entries.into_iter().map(|(_, entry)| entry).collect()
    }
}

impl StoreFile {
    /// The file for this experiment and machine. Without `store`, it is in the site's store.
    pub fn new(experiment: &Experiment, store: Option<&Path>) -> Self {
        let (document, layout) = (&experiment.document, &experiment.layout);
        let hardware = Hardware {
            model: layout.device("name").unwrap_or(&machine().cpu).into(),
            arch: layout.device("arch").unwrap_or(&machine().arch).into(),
        };
        let name = format!("{} {}", hardware.model, hardware.arch).to_lowercase();
        let words: Vec<&str> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(12).collect();
        // The constants are part of the file's name, so that a quick run on small inputs can't replace a full run's
        // entries.
        let written = document
            .root
            .get("params")
            .into_iter()
            .flat_map(Node::entries)
            .filter(|(_, entry)| matches!(entry.node.kind, NodeKind::Scalar(_)));
        let constants: BTreeMap<&str, String> = written
            .filter(|(name, _)| layout.per.iter().all(|per| per != name))
            .map(|(name, entry)| (name, constant_text(&entry.node.to_value())))
            .collect();
        // So are the numbers of cores that were tried, so that a setting for two is never served to a run that has one.
        let core_counts: Vec<_> = (layout.params.iter())
            .filter(|name| !layout.per.contains(name) && !constants.contains_key(name.as_str()))
            .filter_map(|name| experiment.grid.core_counts(name))
            .collect();
        let mut key = Key::of(&(&hardware, constants));
        if !core_counts.is_empty() {
            key = Key::of(&(key, core_counts));
        }
        // So is the goal, so that trying another limit can't evict a setting that is right for this one.
        if layout.has_compound_goal() {
            let reads_derived = layout.derived.iter().any(|name| layout.goal_mentions(name).next().is_some());
            let derived = document.root.get("derived").filter(|_| reads_derived).map(Node::to_value);
            key = Key::of(&(key, layout.goal_key(), derived));
        }
        let file = format!("{}-{:.6}.jsonl", words.join("-"), key.to_string());
        Self {
            path: store.map_or_else(|| document.site.store(), Path::to_owned).join(document.name()).join(file),
            hardware,
        }
    }

    pub fn read(&self) -> Result<Entries> {
        let mut entries = Entries::default();
        if !self.path.exists() {
            return Ok(entries);
        }
        let text = read_text(&self.path, limits::RECORDING_BYTES)?;
        let refuse = |index: usize, cause: String, help: &str| {
            Error::input(format!("{}:{}: {cause}", self.path.display(), index + 1))
                .help(format!("nothing was changed; {help}"))
        };
        if let Some(index) = text
            .lines()
            .position(|line| ["<<<<<<<", "=======", ">>>>>>>", "|||||||"].iter().any(|mark| line.starts_with(mark)))
        {
            return Err(refuse(
                index,
                "the store holds a merge conflict".into(),
                "keep one line for each problem, and remove the marks",
            ));
        }
        let damaged = |index, error: serde_json::Error| {
            refuse(index, format!("the store is damaged: {error}"), "restore the file from git, or remove the line")
        };
        let Header { format } =
            serde_json::from_str(text.lines().next().unwrap_or_default()).map_err(|error| damaged(0, error))?;
        if format > FORMAT {
            return Err(refuse(
                0,
                format!("the store has format {format}, and this runner reads up to {FORMAT}"),
                "it was written by a newer version: upgrade runner",
            ));
        }
        for (index, line) in text.lines().enumerate().skip(1).filter(|(_, line)| !line.trim().is_empty()) {
            if entries.put(serde_json::from_str(line).map_err(|error| damaged(index, error))?).is_some() {
                return Err(refuse(index, "the store has two lines for this problem".into(), "keep one"));
            }
        }
        Ok(entries)
    }

    /// Reads, changes and writes the file under a lock, so that concurrent writers lose nothing.
    pub fn update(&self, change: impl FnOnce(&mut Entries)) -> Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        disk::create_folder(folder)?;
        // The lock is on the folder, because the file itself is replaced.
        let _lock = lock::lock_folder(folder)?;
        let mut entries = self.read()?;
        change(&mut entries);
        let lines = entries.sorted().into_iter().map(|entry| format!("{}\n", serde_json::json!(entry)));
        disk::write_atomically(
            &self.path,
            (format!("{}\n", serde_json::json!(Header { format: FORMAT })) + &lines.collect::<String>()).as_bytes(),
        )
    }
}

/// The text by which a constant enters a file's name. It must not change, or stored files would no longer be found.
fn constant_text(value: &Value) -> String {
    match value {
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::Float(number) => number.to_string(),
        Value::Text(text) if ["true", "false"].contains(&text.to_lowercase().as_str()) => {
            u8::from(text.eq_ignore_ascii_case("true")).to_string()
        }
        Value::Text(text) if text.contains('.') => {
            text.parse::<f64>().map_or_else(|_| text.to_string(), |number| number.to_string())
        }
        other => other.to_string(),
    }
}

/// Copies a store's files into a folder that has none of them yet.
pub fn copy_store(from: &Path, to: &Path) -> Result<()> {
    let pattern = Path::new(&glob::Pattern::escape(&from.to_string_lossy())).join("**/*.jsonl");
    let files: Vec<PathBuf> = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect();
    for file in files {
        let (content, target) = (
            std::fs::read(&file).map_err(|error| Error::unreadable(&file, error))?,
            to.join(disk::relative(&disk::normalize(&file), &disk::normalize(from))),
        );
        match std::fs::read(&target) {
            Ok(present) if present != content => {
                return Err(Error::input(format!("{} already holds other entries", target.display()))
                    .help("choose a new `--out`, or promote into it with `--store`"));
            }
            _ => disk::write_atomically(&target, &content)?,
        }
    }
    Ok(())
}
