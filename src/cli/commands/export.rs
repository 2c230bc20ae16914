//! `runner export`: writes the source of tuned kernels.

use std::path::PathBuf;

use super::best::{LookupArguments, fail_if_missing};
use crate::backend::Registry;
use crate::cli::common::display_path;
use crate::cli::{output, view};
use crate::config::experiment::Case;
use crate::host::disk;
use crate::model::{Cause, Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    lookup: LookupArguments,
    /// The folder to write into
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// What to call the files and the function, where there is one problem
    #[arg(long, value_parser = identifier)]
    name: Option<String>,
}

fn identifier(text: &str) -> Result<String, String> {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_word.then(|| text.into()).ok_or("use letters, digits and `_`, and start with a letter".into())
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
    let check = |problems: usize| match problems {
        2.. if arguments.name.is_some() => {
            Err(Error::input(format!("`--name` is for one problem, and there are {problems}"))
                .help("choose one with `--for`"))
        }
        _ => Ok(()),
    };
    let (settings, missing) = arguments.lookup.settings(&mut loaded, check)?;
    let (mut written, mut refusals) = (Vec::new(), Vec::new());
    for setting in settings {
        let case = Case::new(&loaded.experiment, setting.point)?;
        match loaded.backend.export(&case, arguments.name.as_deref()) {
            Ok(files) => {
                for (name, text) in files {
                    let path = arguments.out.join(name);
                    disk::write(&path, text.as_bytes())?;
                    written.push(format!("{}\n", display_path(&path)));
                }
            }
            // A problem that a library won has no source, but the other problems are still exported.
            Err(error) if error.cause() == Cause::Negative => refusals.push(error),
            Err(error) => return Err(error),
        }
    }
    output::print(|stdout| stdout.write_all(written.concat().as_bytes()))?;
    fail_if_missing(&missing, &arguments.lookup)?;
    refusals.pop().map_or(Ok(()), |last| {
        refusals.iter().for_each(|refusal| view::warn(&refusal.to_string()));
        Err(last)
    })
}
