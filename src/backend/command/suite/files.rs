//! Reads the file or folder that `from` names, leaving out whatever was there before the launch.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::backend::command::extract::FileStamp;
use crate::config::document::decode_text;
use crate::config::result_sheet::harness::{Benchmark, Harness, criterion};
use crate::model::{Error, Key, Result, limits};

/// A file or folder that a harness is about to write.
pub struct OutputFiles {
    harness: Harness,
    path: PathBuf,
    /// The stamp, the length and the hash of each file that exists already.
    earlier: HashMap<PathBuf, (FileStamp, usize, Key)>,
}

impl OutputFiles {
    pub fn before_launch(harness: Harness, path: PathBuf) -> Self {
        let describe = |file: PathBuf| {
            let (stamp, content) = (FileStamp::settled(&file)?, read(&file).unwrap_or_default());
            Some((file, (stamp, content.len(), Key::of_bytes(&content))))
        };
        Self { earlier: list(harness, &path).into_iter().filter_map(describe).collect(), harness, path }
    }

    /// Reads what the launch has written. `console` is what it printed.
    pub fn read(&self, console: &str) -> Result<Vec<Benchmark>> {
        let (path, mut files) = (&self.path, list(self.harness, &self.path));
        let is_folder = path.metadata().map_err(|error| Error::unreadable(path, error))?.is_dir();
        files.retain(|file| self.earlier.get(file).map(|(stamp, ..)| stamp) != FileStamp::exact(file).as_ref());
        if files.is_empty() {
            let what = if is_folder { "has only what is" } else { "is" };
            return Err(Error::input(format!("{} {what} left from before this launch", path.display()))
                .help("`from` must name what the command writes each time"));
        }
        if is_folder && self.harness == Harness::Criterion {
            return criterion::read_baselines(&Vec::from_iter(files.iter().map(|file| file.with_file_name(""))));
        }
        let texts = files.iter().map(|file| self.new_text(file));
        // A folder may hold other files too, such as plots.
        let texts: Vec<String> = if is_folder { texts.flatten().collect() } else { texts.collect::<Result<_>>()? };
        self.harness.read(path, &texts.join("\n"), Some(console))
    }

    /// A file's text. If the launch has only appended to it, that is the part which it added.
    fn new_text(&self, file: &Path) -> Result<String> {
        let mut content = read(file).map_err(|error| Error::unreadable(file, error))?;
        if let Some((_, length, hash)) = self.earlier.get(file)
            && *length < content.len()
            && Key::of_bytes(&content[..*length]) == *hash
        {
            content.drain(..*length);
        }
        decode_text(file, content, limits::RECORDING_BYTES)
    }
}

fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    if file.metadata()?.len() > limits::RECORDING_BYTES {
        return Err(std::io::ErrorKind::FileTooLarge.into());
    }
    fs::read(file)
}

/// The files at `path` that may hold results. pytest-benchmark saves its own in a subfolder for each platform.
fn list(harness: Harness, path: &Path) -> Vec<PathBuf> {
    if harness == Harness::Criterion && path.is_dir() {
        let baselines = criterion::find_baselines(path, criterion::LATEST);
        return baselines.iter().map(|folder| folder.join(criterion::ESTIMATES)).collect();
    }
    let open = |path: PathBuf| match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path],
    };
    let mut files: Vec<PathBuf> = open(path.into()).into_iter().flat_map(open).filter(|it| it.is_file()).collect();
    files.sort();
    files
}
