//! Passes the events of many runs on to one observer, saying which commit they are about.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use crate::engine::{Event, OLD_WARNING, Observer};
use crate::host::git::Commit;
use crate::model::Failure;

pub struct Messages<'a> {
    pub observer: &'a dyn Observer,
    /// What has been said once, and would be said again for every commit.
    said: Mutex<HashSet<String>>,
}

/// The observer of one run.
pub struct RunMessages<'a> {
    messages: &'a Messages<'a>,
    /// The old and the new commit of a comparison, or else the run's commit twice.
    commits: [&'a Commit; 2],
}

impl<'a> Messages<'a> {
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, said: Mutex::default() }
    }

    pub fn about<'m>(&'m self, commits: [&'m Commit; 2]) -> RunMessages<'m> {
        RunMessages { messages: self, commits }
    }

    pub fn note(&self, commit: &Commit, text: &str) {
        self.observer.on_event(Event::Note(&format!("{} {text}", commit.short())));
    }

    pub fn note_once(&self, text: &str) {
        if self.is_new(text) {
            self.observer.on_event(Event::Note(text));
        }
    }

    /// Texts that differ only in their figures count as one.
    fn is_new(&self, text: &str) -> bool {
        self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(text.replace(|c: char| c.is_ascii_digit(), ""))
    }
}

impl Observer for RunMessages<'_> {
    fn on_event(&self, event: Event<'_>) {
        let ([old, new], Messages { observer, .. }) = (self.commits, self.messages);
        let is_comparison = old.id != new.id;
        match event {
            Event::Warning(text) => {
                let text = text.strip_prefix(OLD_WARNING).unwrap_or(text);
                if self.messages.is_new(text) {
                    observer.on_event(Event::Warning(text));
                }
            }
            Event::Failed { point, failure, output } => {
                let label = if is_comparison { old.range_to(new) } else { new.short().into() };
                // The command that repeats the failure would name a checkout that is about to be deleted.
                let failure = &Failure { repeat: None, ..failure.clone() };
                observer.on_event(Event::Failed { point: format!("{label} {point}").trim_end(), failure, output });
            }
            Event::Started { .. } if is_comparison => observer.on_event(Event::Stage(&old.range_to(new))),
            Event::Building { .. } | Event::Progress { .. } if is_comparison => observer.on_event(event),
            _ => {}
        }
    }
}
