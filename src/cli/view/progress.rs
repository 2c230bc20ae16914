//! Shows a run's progress on stderr: a bar on a terminal, and an occasional line elsewhere.
//!
//! The bar has no steady tick. It is drawn only when the engine sends an event, so nothing runs during a sample.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use console::{Term, style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{count, duration, printable, say, supports_colour, warn};
use crate::engine::{Event, Observer};
use crate::model::Status;

const BAR_STEPS: u64 = 1000;
/// How many failed points, and how many unsupported ones, are printed one by one.
const MAX_FAILURES: usize = 50;
const MAX_UNSUPPORTED: usize = 3;

pub struct Progress(Mutex<ProgressState>);

struct ProgressState {
    /// Whether stderr is a terminal that can redraw a line.
    can_redraw: bool,
    /// The bar, while it is on the screen. Dropping it erases it.
    bar: Option<ProgressBar>,
    next_draw: Instant,
    stage: String,
    failures: usize,
    unsupported: usize,
}

impl Default for Progress {
    fn default() -> Self {
        let can_redraw = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let next_draw = Instant::now() + Duration::from_secs(if can_redraw { 0 } else { 2 });
        let stage = String::new();
        Self(Mutex::new(ProgressState { can_redraw, bar: None, next_draw, stage, failures: 0, unsupported: 0 }))
    }
}

fn new_bar() -> ProgressBar {
    // `ProgressDrawTarget::stderr` would hide the bar when `TERM` is unset.
    let target = ProgressDrawTarget::term_like(Box::new(Term::buffered_stderr()));
    let style = ProgressStyle::with_template("{bar:24} {wide_msg}").expect("the template is valid");
    ProgressBar::with_draw_target(Some(BAR_STEPS), target).with_style(style.progress_chars("█░"))
}

impl ProgressState {
    /// Shows that `fraction` of the work is done, unless the last update was too recent.
    fn draw(&mut self, fraction: f64, describe: impl FnOnce(&Self) -> String) {
        if Instant::now() < self.next_draw {
            return;
        }
        self.next_draw = Instant::now() + Duration::from_millis(if self.can_redraw { 200 } else { 15_000 });
        let text = format!("{:3.0}% {}", fraction * 100.0, describe(self));
        if !self.can_redraw {
            return say(text);
        }
        let bar = self.bar.get_or_insert_with(new_bar).clone();
        bar.with_position((fraction * BAR_STEPS as f64) as u64).with_message(text).tick();
        // indicatif leaves the cursor at the right edge. There an echoed `^C` would start a new line, and the bar's own
        // line would never be erased.
        drop(Term::stderr().write_str("\r"));
    }
}

impl Observer for Progress {
    fn on_event(&self, event: Event<'_>) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Started { points, kept_samples } => {
                state.bar = None;
                let action =
                    points.map_or("Searching".into(), |points| format!("Measuring {}", count(points as u64, "point")));
                let resuming = format!(", resuming after {}", count(kept_samples as u64, "sample"));
                say(if kept_samples > 0 { action + &resuming } else { action });
            }
            Event::Building { done, total } => {
                state.draw(done as f64 / total as f64, |_| format!("building {} of {total}", done + 1))
            }
            Event::Stage(stage) => state.stage = printable(stage),
            Event::Progress { share, left } => state.draw(share, |state| {
                let left = left.map(|left| format!("about {} left", duration(left))).unwrap_or_default();
                format!("{left}  {}", state.stage).trim_end().into()
            }),
            Event::Note(text) => {
                state.bar = None;
                say(printable(text));
            }
            Event::Warning(text) => {
                state.bar = None;
                warn(text);
            }
            Event::Failed { point, failure, output } => {
                let (counter, limit) = if failure.status == Status::Unsupported {
                    (&mut state.unsupported, MAX_UNSUPPORTED)
                } else {
                    (&mut state.failures, MAX_FAILURES)
                };
                *counter += 1;
                let seen = *counter;
                if seen > limit + 1 {
                    return;
                }
                state.bar = None;
                if seen > limit {
                    return say("More points like these are left to `runner show`.");
                }
                let status = style(failure.status.name())
                    .red()
                    .force_styling(supports_colour(&io::stderr()) && failure.status.is_fault());
                say(format!("{status} at {}: {}", printable(point), printable(&failure.reason)));
                failure.repeat.iter().for_each(|line| say(format!("  repeat: {line}")));
                output.iter().for_each(|path| say(format!("  output: {}", path.display())));
            }
        }
    }
}
