//! Formats results as text, for terminals and for other programs.
//!
//! [`text`], [`markdown`], [`latex`] and [`formats`] write tables. [`Conclusion`] puts a run's findings into sentences,
//! [`choice`] and [`trade_off_choice`] select the charts that suit a run, and [`plot`] draws them in a terminal.
//! [`Progress`] shows the engine's events while it measures. [`definitions`] writes tuned settings for programs.

pub mod answer;
mod c_lookup;
pub mod chart;
pub mod choice;
pub mod commands;
pub mod definitions;
pub mod formats;
pub mod goal;
pub mod history;
pub mod interval;
pub mod jobs;
pub mod labels;
pub mod latex;
pub mod markdown;
pub mod outcomes;
pub mod plan;
pub mod plot;
pub mod progress;
pub mod scaling;
pub mod span;
pub mod t4;
pub mod text;
pub mod trade_off;
pub mod trade_off_choice;
pub mod units;

pub use answer::Conclusion;
pub use commands::commands;
pub use definitions::{c_header, shell_variables};
pub use formats::{first_formula, write_csv, write_json, write_spreadsheet};
pub use jobs::jobs;
pub use latex::write_latex;
pub use markdown::{escape_markdown, write_markdown};
pub use plan::{candidates, plan, rejections};
pub use progress::Progress;
pub use t4::t4;
pub use text::{printable, text_table};
pub use units::{count, duration};

/// Whether a stream may carry colour.
pub fn supports_colour(stream: &impl std::io::IsTerminal) -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    stream.is_terminal() && !is_set("NO_COLOR") && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Writes a line to stderr. Errors are ignored, so that a closed stderr doesn't stop a run.
pub fn say(text: impl std::fmt::Display) {
    use std::io::Write;
    drop(writeln!(std::io::stderr(), "{text}"));
}

pub fn note(text: &str) {
    say(format!("note: {}", printable(text)));
}

pub fn warn(text: &str) {
    say(format!(
        "{} {}",
        console::style("warning:").yellow().bold().force_styling(supports_colour(&std::io::stderr())),
        printable(text)
    ));
}
