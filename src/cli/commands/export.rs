//! `runner export`: writes the source of tuned kernels.

use std::fs;
use std::path::{Path, PathBuf};

use super::best::{LookupArguments, fail_if_missing, parse_identifier};
use crate::backend::Registry;
use crate::cli::common::display_path;
use crate::cli::view::definitions::{borrowing_notes, make_distinct};
use crate::cli::{output, view};
use crate::config::experiment::Case;
use crate::engine::LoadedExperiment;
use crate::host::disk;
use crate::model::{Cause, Error, Result, c_text};
use crate::workflow::store::StoredSetting;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    lookup: LookupArguments,
    /// The folder to write into
    #[arg(long, value_name = "DIR", default_value = ".", value_parser = output::parse_folder)]
    out: PathBuf,
    /// What to call the files and the function, where there is one problem
    #[arg(long, value_parser = parse_function_name)]
    name: Option<String>,
}

/// What the header of every built-in export says, and so tells an earlier export from a file of the user's.
const SIGNATURE: &str = "Tuned by runner";

fn parse_function_name(text: &str) -> Result<String, String> {
    let name = parse_identifier(text)?;
    let is_free = name != "main" && c_text::identifier(&name) == name;
    is_free.then_some(name).ok_or("that name has a meaning in C or C++".into())
}

/// `files` are those of one problem, with the header first. They may replace only an earlier export.
fn ensure_only_an_export_is_replaced(files: &[(PathBuf, String)]) -> Result<()> {
    let Some((header, _)) = files.first().filter(|(_, text)| text.contains(SIGNATURE)) else { return Ok(()) };
    if fs::read_to_string(header).is_ok_and(|earlier| earlier.contains(SIGNATURE)) {
        return Ok(());
    }
    let is_users =
        |(path, text): &&(PathBuf, String)| fs::read(path).is_ok_and(|it| !it.is_empty() && it != text.as_bytes());
    files.iter().find(is_users).map_or(Ok(()), |(path, _)| {
        Err(Error::input(format!("{} exists, and isn't part of an earlier export", display_path(path)))
            .help("remove it, or choose another `--out` or `--name`"))
    })
}

/// The name that a backend gave to a problem's files, without their extensions.
fn stem(files: &[(String, String)]) -> String {
    files.first().and_then(|(name, _)| Path::new(name).file_stem()).unwrap_or_default().to_string_lossy().into()
}

/// `loaded` must be freshly loaded, because a fingerprint lists only the files that no earlier one had.
fn ensure_no_source_is_replaced(
    outputs: &[(PathBuf, String)],
    loaded: &mut LoadedExperiment,
    settings: &[StoredSetting],
) -> Result<()> {
    let existing: Vec<PathBuf> = outputs.iter().filter_map(|(path, _)| path.canonicalize().ok()).collect();
    for setting in settings.iter().filter(|_| !existing.is_empty()) {
        let sources = loaded.fingerprint(&Case::new(&loaded.experiment, setting.point.clone())?)?.named;
        if let Some(path) = sources.iter().find(|path| path.canonicalize().is_ok_and(|it| existing.contains(&it))) {
            return Err(Error::input(format!("{} is one of the experiment's own sources", display_path(path)))
                .help("choose another `--out` or `--name`"));
        }
    }
    Ok(())
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let mut loaded = arguments.lookup.load(registry)?;
    if !loaded.backend.exports() {
        return Err(Error::input(format!(
            "the backend `{}` has no source to write out",
            loaded.experiment.document.backend
        ))
        .help("`runner best --format c` writes the tuned settings as a header"));
    }
    arguments.lookup.ensure_one_setting(&loaded.experiment)?;
    let check = |problems: usize| match problems {
        2.. if arguments.name.is_some() => {
            Err(Error::input(format!("`--name` is for one problem, and there are {problems}"))
                .help("choose one with `--for`"))
        }
        _ => Ok(()),
    };
    let (settings, missing) = arguments.lookup.settings(&mut loaded, check)?;
    let (mut exports, mut refusals) = (Vec::new(), Vec::new());
    for setting in &settings {
        let case = Case::new(&loaded.experiment, setting.point.clone())?;
        match loaded.backend.export(&case, arguments.name.as_deref()) {
            Ok(files) => exports.push((case, files, setting)),
            // A problem that a library won has no source, but the other problems are still exported.
            Err(error) if error.cause() == Cause::Negative => refusals.push(error),
            Err(error) => return Err(error),
        }
    }
    // A backend's own names may leave out something that tells problems apart, such as the strides of an FFT.
    let problems: Vec<_> = exports.iter().map(|(case, ..)| loaded.experiment.problem_of(&case.point)).collect();
    let mut names: Vec<_> = exports.iter().map(|(_, files, _)| stem(files)).zip(0..).collect();
    let notes = [borrowing_notes(&loaded.experiment, &settings), make_distinct(&mut names, &problems)];
    notes.iter().flatten().for_each(|note| view::note(note));
    let mut outputs = Vec::new();
    for ((case, files, setting), (name, _)) in exports.into_iter().zip(names) {
        let mut files = if name == stem(&files) { files } else { loaded.backend.export(&case, Some(&name))? };
        if let Some((_, header)) = files.first_mut().filter(|(name, _)| name.ends_with(".h")) {
            for note in borrowing_notes(&loaded.experiment, std::slice::from_ref(setting)) {
                header.insert_str(0, &format!("/* {}. */\n", c_text::comment_text(&note)));
            }
        }
        outputs.push(Vec::from_iter(files.into_iter().map(|(name, text)| (arguments.out.join(name), text))));
    }
    loaded.backend.take_warnings().iter().for_each(|warning| view::warn(warning));
    ensure_no_source_is_replaced(&outputs.concat(), &mut arguments.lookup.load(registry)?, &settings)?;
    outputs.iter().try_for_each(|files| ensure_only_an_export_is_replaced(files))?;
    let mut written = Vec::new();
    for (path, text) in outputs.concat() {
        disk::write(&path, text.as_bytes())?;
        written.push(format!("{}\n", display_path(&path)));
    }
    output::print(|stdout| stdout.write_all(written.concat().as_bytes()))?;
    fail_if_missing(&missing, &arguments.lookup)?;
    refusals.pop().map_or(Ok(()), |last| {
        refusals.iter().for_each(|refusal| view::warn(&refusal.to_string()));
        Err(last)
    })
}
