//! Shows how far a run has come. It draws only when told something, so never during a sample.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use console::{Term, style};

use super::{count, duration, is_colourful, printable, say, warn};
use crate::engine::{Event, Observer};
use crate::model::Status;

const BAR_WIDTH: usize = 24;
/// After this many, failures are only counted.
const FAILURES_SHOWN: usize = 50;

pub struct Progress(Mutex<State>);

struct State {
    /// Whether stderr has a line that can be redrawn.
    is_live: bool,
    is_drawn: bool,
    next_draw: Instant,
    stage: String,
    failures: usize,
    declined: usize,
}

impl Default for Progress {
    fn default() -> Self {
        let is_live = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let next_draw = Instant::now() + Duration::from_secs(if is_live { 0 } else { 2 });
        Self(Mutex::new(State { is_live, is_drawn: false, next_draw, stage: String::new(), failures: 0, declined: 0 }))
    }
}

impl State {
    fn clear(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            drop(Term::stderr().clear_line());
        }
    }

    fn draw(&mut self, share: f64, text: impl FnOnce(&Self) -> String) {
        if Instant::now() < self.next_draw {
            return;
        }
        self.next_draw = Instant::now() + Duration::from_millis(if self.is_live { 200 } else { 15_000 });
        let text = format!("{:3.0}% {}", share * 100.0, text(self));
        if !self.is_live {
            return say(text);
        }
        let filled = ((share * BAR_WIDTH as f64) as usize).min(BAR_WIDTH);
        let line = format!("{}{} {text}", "█".repeat(filled), "░".repeat(BAR_WIDTH - filled));
        let terminal = Term::stderr();
        self.clear();
        drop(terminal.write_str(&console::truncate_str(&line, usize::from(terminal.size().1).saturating_sub(1), "…")));
        self.is_drawn = true;
    }
}

impl Observer for Progress {
    fn notice(&self, event: Event<'_>) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Started { points, kept_samples } => {
                let kept = if kept_samples > 0 {
                    format!(", resuming after {}", count(kept_samples as u64, "sample"))
                } else {
                    String::new()
                };
                say(points.map_or(format!("Searching{kept}"), |points| {
                    format!("Measuring {}{kept}", count(points as u64, "point"))
                }));
            }
            Event::Building { done, total } => {
                state.draw(done as f64 / total as f64, |_| format!("building {} of {total}", done + 1))
            }
            Event::Stage(stage) => state.stage = printable(stage),
            Event::Progress { share, left } => {
                state.draw(share, |state| {
                    format!(
                        "{}  {}",
                        left.map(|left| format!("about {} left", duration(left))).unwrap_or_default(),
                        state.stage
                    )
                    .trim_end()
                    .into()
                });
            }
            Event::Note(text) => {
                state.clear();
                say(printable(text));
            }
            Event::Warning(text) => {
                state.clear();
                warn(text);
            }
            Event::Failed { point, failure, output } => {
                let (seen, shown) = if failure.status == Status::Unsupported {
                    (&mut state.declined, 3)
                } else {
                    (&mut state.failures, FAILURES_SHOWN)
                };
                *seen += 1;
                let seen = *seen;
                if seen > shown + 1 {
                    return;
                }
                state.clear();
                if seen > shown {
                    return say("More points like these are left to `runner show`.");
                }
                let status = style(failure.status.name())
                    .red()
                    .force_styling(is_colourful(&io::stderr()) && failure.status.is_fault());
                say(format!("{status} at {}: {}", printable(point), printable(&failure.reason)));
                failure.repeat.iter().for_each(|line| say(format!("  repeat: {line}")));
                output.iter().for_each(|path| say(format!("  output: {}", path.display())));
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
