//! Fuzzes the readers of other programs' files.

use std::path::{Path, PathBuf};

use super::{attempt, file, two_files};
use crate::backend::device::gpu::code_object;
use crate::backend::device::signature;
use crate::backend::kernel::npy::Npy;
use crate::config::cells::KnownValues;
use crate::config::document::parse_assignment;
use crate::config::grid::Grid;
use crate::math::stats::SignificanceTest;
use crate::model::{Bindings, Result};
use crate::results::recording::ResultsFile;
use crate::workflow::compare::{self, ComparisonSide, ImportOptions};
use crate::workflow::history::{self, Timeline};
use crate::workflow::published::{Manifest, PublishedFolder};
use crate::workflow::store::StoreFile;

/// The input is a file that another program or person wrote. Every reader of such files gets it.
pub fn imports(input: &[u8]) {
    let path = file("rows.csv", input);
    let known = [("n", 1.into()), ("width", "3.10".into())];
    let known = known.map(|(name, value)| (name.into(), KnownValues::new([value].iter()))).into();
    attempt(|| ResultsFile::read(&path)?.interpret(&path, &known).map(drop));
    attempt(|| compare_with_itself(&path));
    attempt(|| compare_with_itself(&criterion_folder(input)));
    attempt(|| trend(&path));
    attempt(|| rows(&path));
    attempt(|| rows(&file("rows.json", input)));
    attempt(|| array(&path));
    attempt(|| store(&path));
    let folder = file("published/published.json", input).with_file_name("");
    file("published/checksums.b3", input);
    attempt(|| Manifest::read(&folder).map(drop));
    attempt(|| PublishedFolder::open(&folder).map(drop));
    let text = String::from_utf8_lossy(input);
    drop((signature::from_ptx(&text, "k"), signature::from_opencl(&text), code_object::parameters(input, "k")));
}

/// The folder of one benchmark. Its three files have different keys, so one text can stand for two of them.
fn criterion_folder(input: &[u8]) -> PathBuf {
    let [summary, sample] = two_files(input);
    file("criterion/new/sample.json", sample);
    file("criterion/new/estimates.json", summary);
    file("criterion/new/benchmark.json", summary).with_file_name("")
}

fn trend(path: &Path) -> Result<()> {
    let mut timeline = Timeline::default();
    history::csv::read(&mut timeline, path, None, &[])?;
    let trend = timeline.find_steps(0.01)?;
    trend.steps().for_each(|(series, step)| drop(trend.range(series, step)));
    Ok(())
}

fn compare_with_itself(path: &Path) -> Result<()> {
    let side = || ComparisonSide::of_file(path, &ImportOptions { metric: "time", params: None, may_guess: true });
    compare::compare(side()?, side()?, &[], SignificanceTest::MannWhitney, 0.01, None).map(drop)
}

fn rows(path: &Path) -> Result<()> {
    let file = parse_assignment("rows", "params.case.file", &path.to_string_lossy())?;
    Grid::read(&file, &Bindings::new(), None)?.list().map(drop)
}

fn array(path: &Path) -> Result<()> {
    let array = Npy::open(path)?;
    let bytes = array.shape.iter().product::<u64>() as usize * array.kind.bytes();
    array.read_into(&mut vec![0; bytes]).expect("a file that opens holds all its data");
    Ok(())
}

fn store(path: &Path) -> Result<()> {
    let hardware = serde_json::from_str(r#"{ "model": "", "arch": "" }"#).unwrap();
    let entries = StoreFile { path: path.into(), hardware }.read()?;
    assert!(entries.sorted().into_iter().all(|entry| entries.get(&entry.problem) == Some(entry)));
    Ok(())
}
