//! The command line: a file for each command, holding only wiring and exit codes.

mod against;
mod commands;
mod common;
mod examples;
mod executor;
mod output;
mod report;
mod starter;
mod table;
mod verdicts;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::commands::{
    best, cancel, compare, doctor, export, init, man, plan, promote, publish, query, reproduce, run, schema, show,
    status,
};
use crate::backend::Registry;
use crate::host::WORKER_FLAG;
use crate::model::{Cause, Error, Result};
use crate::workflow::slurm;

const AFTERWORD: &str = "\
To begin, `runner init -- COMMAND` writes an experiment for a command of yours, and `runner run FILE` measures it.

Exit status: 0 done; 1 done, with a negative result; 2 a bad file or argument; 3 the machine lacks \
something, or results could not be written; 130 interrupted, with all that was measured kept.";

/// Runs parameter sweeps and autotuning experiments from one TOML file.
#[derive(Parser)]
#[command(name = "runner", version, max_term_width = 100, after_long_help = AFTERWORD)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure an experiment
    Run(run::Arguments),
    /// Check experiments and show what would run, without starting anything
    Plan(plan::Arguments),
    /// Print a run's points, winners or samples
    Show(show::Arguments),
    /// Answer SQL over the tables `points` and `samples`
    Query(query::Arguments),
    /// Write a report with plots, as HTML or Markdown
    Report(commands::report::Arguments),
    /// Give a verdict on each point of two finished runs
    Compare(compare::Arguments),
    /// Move a run's winners into the tuning store, if they prove better
    Promote(promote::Arguments),
    /// Print this machine's tuned settings, tuning first where there are none
    Best(best::Arguments),
    /// Write a run, with all that it needs, into a small folder to commit
    Publish(publish::Arguments),
    /// Measure published results again, and judge each figure and claim
    Reproduce(reproduce::Arguments),
    /// Show how far a run is, here or on Slurm
    Status(status::Arguments),
    /// Stop a run, here or on Slurm, and keep what it has measured
    Cancel(cancel::Arguments),
    /// Write out the source of tuned kernels, to build into your own program
    Export(export::Arguments),
    /// Write a starter experiment
    Init(init::Arguments),
    /// List what this machine can run, and how to get the rest
    Doctor(doctor::Arguments),
    /// Print a JSON Schema
    Schema(schema::Arguments),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man(man::Arguments),
    /// What a Slurm job runs
    #[command(hide = true)]
    Job { run: std::path::PathBuf, name: String },
}

/// How a command that ran to its end came out.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Answer {
    Positive,
    Negative,
}

impl Answer {
    fn negative_if(condition: bool) -> Self {
        if condition { Self::Negative } else { Self::Positive }
    }
}

/// The `runner` command, with the backends of `registry`. Call it first thing in `main`, since
/// workers are started as the same executable.
pub fn main(registry: &Registry) -> ExitCode {
    crate::host::serve_as_worker();
    if std::env::args_os().nth(1).is_some_and(|first| first == WORKER_FLAG) {
        return crate::backend::dispatch::main(&std::env::args().skip(2).collect::<Vec<_>>());
    }
    // A fault in runner or Polars is still reported as an error, and unwinding ends the children.
    std::panic::set_hook(Box::new(|panic| {
        view::say(
            Error::machine(format!("internal error: {panic}"))
                .help("every finished sample is kept; please report this")
                .report(false),
        );
    }));
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| dispatch(Arguments::parse().command, registry))) {
        Ok(Ok(Answer::Positive)) => ExitCode::SUCCESS,
        Ok(Ok(Answer::Negative)) => ExitCode::from(1),
        Ok(Err(error)) => {
            view::say(error.report(view::is_colourful(&std::io::stderr())));
            ExitCode::from(match error.cause() {
                Cause::Negative => 1,
                Cause::Input => 2,
                Cause::Machine => 3,
                Cause::Interrupted => 130,
            })
        }
        Err(_) => ExitCode::from(3),
    }
}

fn dispatch(command: Command, registry: &Registry) -> Result<Answer> {
    match command {
        Command::Run(arguments) => return run::run(&arguments, registry),
        Command::Compare(arguments) => return compare::run(&arguments, registry),
        Command::Promote(arguments) => return promote::run(&arguments, registry),
        Command::Reproduce(arguments) => return reproduce::run(&arguments, registry),
        Command::Publish(arguments) => publish::run(&arguments, registry),
        Command::Best(arguments) => best::run(&arguments, registry),
        Command::Plan(arguments) => plan::run(&arguments, registry),
        Command::Show(arguments) => show::run(&arguments, registry),
        Command::Query(arguments) => query::run(&arguments, registry),
        Command::Report(arguments) => commands::report::run(&arguments, registry),
        Command::Export(arguments) => export::run(&arguments, registry),
        Command::Status(arguments) => status::run(&arguments, registry),
        Command::Cancel(arguments) => cancel::run(&arguments, registry),
        Command::Job { run, name } => {
            slurm::serve(&slurm::SlurmFolder::of(&run), &name, registry, &view::Progress::default())
        }
        Command::Init(arguments) => init::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Man(arguments) => man::run(&arguments, Arguments::command()),
        Command::Schema(arguments) => schema::run(&arguments, registry),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "runner", &mut script);
            output::print(|stdout| stdout.write_all(&script))
        }
    }
    .map(|()| Answer::Positive)
}
