use std::path::Path;
use std::time::Duration;

use crate::model::Failure;

/// What a run tells whoever is watching. Events come between samples, never during one.
#[derive(Debug)]
pub enum Event<'a> {
    Started {
        points: Option<usize>,
        kept_samples: usize,
    },
    Building {
        done: usize,
        total: usize,
    },
    /// The stage that the samples to come belong to.
    Stage(&'a str),
    Progress {
        share: f64,
        left: Option<Duration>,
    },
    Failed {
        point: &'a str,
        failure: &'a Failure,
        output: Option<&'a Path>,
    },
    Note(&'a str),
    Warning(&'a str),
}

pub trait Observer: Sync {
    fn notice(&self, event: Event<'_>);
}
