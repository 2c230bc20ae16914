use std::path::PathBuf;

use super::best::{Question, lament};
use crate::backend::Registry;
use crate::cli::common::shown;
use crate::cli::{output, view};
use crate::config::experiment::Case;
use crate::host::disk;
use crate::model::{Cause, Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: Question,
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
    let mut subject = arguments.question.subject(registry)?;
    if !subject.backend.exports() {
        return Err(Error::input(format!(
            "the backend `{}` has no source to write out",
            subject.experiment.document.backend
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
    let (answers, lacking) = arguments.question.answer(&mut subject, check)?;
    let (mut written, mut refusals) = (Vec::new(), Vec::new());
    for answer in answers {
        let case = Case::new(&subject.experiment, answer.point)?;
        match subject.backend.export(&case, arguments.name.as_deref()) {
            Ok(files) => {
                for (name, text) in files {
                    let path = arguments.out.join(name);
                    disk::write(&path, text.as_bytes())?;
                    written.push(format!("{}\n", shown(&path)));
                }
            }
            // One problem that a library won doesn't hold back the others.
            Err(error) if error.cause() == Cause::Negative => refusals.push(error),
            Err(error) => return Err(error),
        }
    }
    output::print(|stdout| stdout.write_all(written.concat().as_bytes()))?;
    lament(&lacking, &arguments.question)?;
    refusals.pop().map_or(Ok(()), |last| {
        refusals.iter().for_each(|refusal| view::warn(&refusal.to_string()));
        Err(last)
    })
}
