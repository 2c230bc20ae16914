//! The parts that a run can be split into. Each has a journal of its own, which is named after it.

#[cfg(feature = "engine")]
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::{Key, limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Part {
    #[default]
    Whole,
    Shard(Shard),
    /// The final stages of the problems whose points were partitioned over several shards.
    Finals,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard {
    /// On Slurm, the job shape whose points are partitioned. With `None`, all points are.
    pub shape: Option<Key>,
    /// Counted from 1.
    pub number: usize,
    pub count: usize,
}

impl Part {
    pub fn journal(self, folder: &Path) -> PathBuf {
        folder.join(if self == Self::Whole { super::FILE_NAME.into() } else { format!("journal-{self}.jsonl") })
    }

    /// The journals of its helpers that exist, and then its own.
    #[cfg(feature = "engine")]
    pub fn journals(self, folder: &Path) -> Vec<PathBuf> {
        let own = self.journal(folder);
        let helpers = super::files_in(folder).into_iter().filter(|path| *path != own && main_journal(path) == own);
        Vec::from_iter(helpers).into_iter().chain([own]).collect()
    }

    /// The parts that have a journal in a run's folder.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        super::files_in(folder).iter().filter_map(|path| Self::of_journal(path)).collect()
    }

    pub(super) fn of_journal(path: &Path) -> Option<Self> {
        let rest = path.file_stem()?.to_str()?.strip_prefix("journal")?;
        if rest.is_empty() { Some(Self::Whole) } else { rest.strip_prefix('-')?.to_owned().try_into().ok() }
    }

    pub fn shard(self) -> Option<Shard> {
        if let Self::Shard(shard) = self { Some(shard) } else { None }
    }
}

/// The journal of the job with this number, counted from 1, which helps the job that writes `main`. Its name sorts
/// before that of `main`, so that the first job is read last and has the last word.
#[cfg(feature = "engine")]
pub fn helper_journal(main: &Path, number: usize) -> PathBuf {
    main.with_extension(format!("job-{number}.jsonl"))
}

/// The journal of the part that `journal` belongs to, which is `journal` itself unless that is a helper's.
#[cfg(feature = "engine")]
pub fn main_journal(journal: &Path) -> PathBuf {
    let stem = journal.with_extension("");
    let is_helper = stem.extension().is_some_and(|it| it.as_encoded_bytes().starts_with(b"job-"));
    if is_helper { stem.with_extension("jsonl") } else { journal.into() }
}

/// The shards that the names of these journals imply, but that have no journal among them.
#[cfg(feature = "engine")]
pub fn missing_shards(journals: &[PathBuf]) -> Vec<Shard> {
    let mut present: HashMap<(Option<Key>, usize), Vec<bool>> = HashMap::new();
    for Shard { shape, number, count } in journals.iter().filter_map(|path| Part::of_journal(path)?.shard()) {
        present.entry((shape, count)).or_insert_with(|| vec![false; count])[number - 1] = true;
    }
    let absent = |((shape, count), present): ((Option<Key>, usize), Vec<bool>)| {
        (1..=count).filter(move |number| !present[number - 1]).map(move |number| Shard { shape, number, count })
    };
    present.into_iter().flat_map(absent).collect()
}

impl FromStr for Shard {
    type Err = String;

    /// Parses `I/N`.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers =
            text.split_once('/').and_then(|(number, count)| Some((number.parse().ok()?, count.parse().ok()?)));
        match numbers {
            Some((_, count)) if count > limits::SHARDS => Err(format!("a run is limited to {} shards", limits::SHARDS)),
            Some((number, count)) if (1..=count).contains(&number) => Ok(Self { shape: None, number, count }),
            _ => Err("write a shard as I/N, with I from 1 to N".into()),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole => f.write_str("whole"),
            Self::Finals => f.write_str("finals"),
            Self::Shard(Shard { shape, number, count }) => {
                write!(f, "{}{number}-of-{count}", shape.map(|shape| format!("{shape}-")).unwrap_or_default())
            }
        }
    }
}

impl From<Part> for String {
    fn from(part: Part) -> Self {
        part.to_string()
    }
}

impl TryFrom<String> for Part {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let shard = |shape, number, count| Ok(Self::Shard(Shard { shape, ..format!("{number}/{count}").parse()? }));
        match name.split('-').collect::<Vec<_>>()[..] {
            ["whole"] => Ok(Self::Whole),
            ["finals"] => Ok(Self::Finals),
            [number, "of", count] => shard(None, number, count),
            [shape, number, "of", count] => {
                shard(Some(Key(u64::from_str_radix(shape, 16).map_err(|error| error.to_string())?)), number, count)
            }
            _ => Err(format!("`{name}` names no part of a run")),
        }
    }
}
