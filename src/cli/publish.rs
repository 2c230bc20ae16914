use std::path::PathBuf;

use super::common::{find_run, shown};
use crate::backend::Registry;
use crate::error::Result;
use crate::published;
use crate::results::Run;
use crate::view::{self, report::Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's folder, or an experiment file for its newest run
    run: PathBuf,
    /// The folder to write; by default a new one under results/
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let run = Run::open(&find_run(&arguments.run, registry)?)?;
    let to = arguments.to.clone().map_or_else(|| published::default_folder(&run), Ok)?;
    let warnings =
        published::publish(&run, &to, |run, manifest| Report::of_publication(run, manifest).map(Report::markdown))?;
    run.damage.iter().chain(&warnings).for_each(|warning| view::warn(warning));
    view::say(format!("Published. Commit the folder, and anyone can check it with: runner reproduce {}", shown(&to)));
    super::output::print(|stdout| writeln!(stdout, "{}", to.display()))
}
