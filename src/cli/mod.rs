//! The command line: its commands, and everything that prints.
//!
//! [`main`] parses the arguments, calls a command in [`commands`], and turns its [`Exit`] or error into an exit code. A
//! command only wires the layers below together. [`table`] turns results into Polars tables, [`view`] formats them for
//! terminals and other programs, and [`report`] builds HTML and Markdown reports. [`output`] handles `--format` and
//! `--out` for all commands.

mod against;
mod commands;
mod commit_range;
mod common;
mod examples;
mod executor;
mod output;
mod quick;
mod report;
mod starter;
mod starter_suite;
mod table;
mod verdicts;
mod view;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::backend::Registry;
use crate::engine::LocalJob;
use crate::host::{WORKER_FLAG, signals};
use crate::model::{Cause, Error, Result};
use crate::workflow::slurm;

const AFTER_HELP: &str = "\
To begin, `runner time 'COMMAND' 'COMMAND'` compares commands. `runner init -- COMMAND` writes an experiment for a command of yours, and `runner run FILE` measures it.

Exit status: 0 done; 1 done, with a negative result; 2 a bad file or argument; 3 the machine lacks \
something, or results could not be written; 130 interrupted, with all that was measured kept.";

/// Runs parameter sweeps and autotuning experiments from one TOML file.
#[derive(Parser)]
#[command(name = "runner", version, max_term_width = 100, after_long_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure an experiment
    Run(commands::run::Arguments),
    /// Compare commands, without an experiment file
    Time(commands::time::Arguments),
    /// Check experiments and show what would run, without starting anything
    Plan(commands::plan::Arguments),
    /// Print a run's points, winners or samples
    Show(commands::show::Arguments),
    /// Run SQL over the tables `points` and `samples`
    Query(commands::query::Arguments),
    /// Write a report with plots, as HTML or Markdown
    Report(commands::report::Arguments),
    /// Give a verdict on each point of two finished runs
    Compare(commands::compare::Arguments),
    /// Find the commit that made an experiment slower
    Bisect(commands::bisect::Arguments),
    /// Find the steps in a history of results
    Trend(commands::trend::Arguments),
    /// Move a run's winners into the tuning store, if they prove better
    Promote(commands::promote::Arguments),
    /// Print this machine's tuned settings, tuning first where there are none
    Best(commands::best::Arguments),
    /// Write a run, with all that it needs, into a small folder to commit
    Publish(commands::publish::Arguments),
    /// Measure published results again, and judge each figure and claim
    Reproduce(commands::reproduce::Arguments),
    /// Show a run's progress, here or on Slurm
    Status(commands::status::Arguments),
    /// Stop a run, here or on Slurm, and keep what it has measured
    Cancel(commands::cancel::Arguments),
    /// Write out the source of tuned kernels, to build into your own program
    Export(commands::export::Arguments),
    /// Write a starter experiment
    Init(commands::init::Arguments),
    /// List what this machine can run, and how to get the rest
    Doctor(commands::doctor::Arguments),
    /// Print a JSON Schema
    Schema(commands::schema::Arguments),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man(commands::man::Arguments),
    /// Measure one part of a run, inside a Slurm job
    #[command(hide = true)]
    Job {
        run: std::path::PathBuf,
        name: String,
        #[arg(long)]
        as_job: Option<LocalJob>,
    },
}

/// The result of a command that ran to its end: exit code 0 or 1.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Exit {
    Success,
    Negative,
}

impl Exit {
    fn negative_if(condition: bool) -> Self {
        if condition { Self::Negative } else { Self::Success }
    }
}

/// Runs the `runner` command with the backends of `registry`.
///
/// Call it first thing in your `main`, because runner starts its workers by running the same executable again.
pub fn main(registry: &Registry) -> ExitCode {
    crate::host::declare_worker_support();
    if std::env::args_os().nth(1).is_some_and(|first| first == WORKER_FLAG) {
        return crate::backend::dispatch::main(&std::env::args().skip(2).collect::<Vec<_>>());
    }
    // A panic in runner or Polars is reported as an ordinary error, and unwinding ends the child processes.
    std::panic::set_hook(Box::new(|panic| {
        view::say(
            Error::machine(format!("internal error: {panic}"))
                .help("every finished sample is kept; please report this")
                .report(false),
        );
    }));
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument | ErrorKind::MissingRequiredArgument
            ) =>
        {
            drop(error.print());
            print_hint();
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| dispatch(command, registry))) {
        Ok(Ok(Exit::Success)) => ExitCode::SUCCESS,
        Ok(Ok(Exit::Negative)) => ExitCode::from(1),
        Ok(Err(error)) => {
            view::say(error.report(view::supports_colour(&std::io::stderr())));
            if error.cause() == Cause::Input {
                print_hint();
            }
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

/// Points to `runner time` if a command line that has failed seems to ask for it.
fn print_hint() {
    let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let is_known =
        words.first().is_some_and(|first| first == "help" || Arguments::command().find_subcommand(first).is_some());
    quick::hint(&words, is_known).iter().for_each(|hint| view::note(hint));
}

fn dispatch(command: Command, registry: &Registry) -> Result<Exit> {
    signals::clean_up_on_signals()?;
    match command {
        Command::Run(arguments) => return commands::run::run(&arguments, registry),
        Command::Time(arguments) => return commands::time::run(&arguments, registry),
        Command::Compare(arguments) => return commands::compare::run(&arguments, registry),
        Command::Bisect(arguments) => return commands::bisect::run(&arguments, registry),
        Command::Trend(arguments) => return commands::trend::run(&arguments, registry),
        Command::Promote(arguments) => {
            return commands::promote::run(&arguments, registry).map_err(common::with_restart_help);
        }
        Command::Reproduce(arguments) => return commands::reproduce::run(&arguments, registry),
        Command::Publish(arguments) => commands::publish::run(&arguments, registry),
        Command::Best(arguments) => commands::best::run(&arguments, registry).map_err(common::with_restart_help),
        Command::Plan(arguments) => commands::plan::run(&arguments, registry),
        Command::Show(arguments) => commands::show::run(&arguments, registry),
        Command::Query(arguments) => commands::query::run(&arguments, registry),
        Command::Report(arguments) => commands::report::run(&arguments, registry),
        Command::Export(arguments) => commands::export::run(&arguments, registry).map_err(common::with_restart_help),
        Command::Status(arguments) => commands::status::run(&arguments, registry),
        Command::Cancel(arguments) => commands::cancel::run(&arguments, registry),
        Command::Job { run, name, as_job } => {
            slurm::run_job(&slurm::SlurmFolder::of(&run), &name, as_job.as_ref(), registry, &view::Progress::default())
        }
        Command::Init(arguments) => commands::init::run(&arguments),
        Command::Doctor(arguments) => commands::doctor::run(&arguments),
        Command::Man(arguments) => commands::man::run(&arguments, Arguments::command()),
        Command::Schema(arguments) => commands::schema::run(&arguments, registry),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "runner", &mut script);
            output::print(|stdout| stdout.write_all(&script))
        }
    }
    .map(|()| Exit::Success)
}
