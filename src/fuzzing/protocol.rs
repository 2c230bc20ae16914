//! Fuzzes the worker protocol's messages, and the engine's handling of any replies.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs;

use super::{attempt, file};
use crate::backend::worker::protocol::{self, Hello, Numbered, Reply};
use crate::backend::{Backend, Fingerprint, Reading, Registry, SampleError, SampleRequest};
use crate::config::experiment::{Capabilities, Case, ExperimentRequest, Layers};
use crate::engine::{self, Event, LoadedExperiment, Observer, RunOptions};
use crate::model::{Failure, Metric, Result, Status};
use crate::results::journal::History;

const EXPERIMENT: &str = r#"
params.n = [1, 2, 4, 8]
backend.scripted = {}
metrics.rate.expr = "n / time"
measure.repeat = { min = 2, max = 7 }
objective = { minimize = "time", baseline = { n = 1 }, finalists = 2, repeat = 6 }
search = { strategy = "auto", budget = 4, seed = 1 }
claims.pays = "best().speedup > 1.1"
report = { x = "n", outliers = { factor = 1.5 } }
"#;

thread_local! {
    static REPLIES: RefCell<VecDeque<Reply>> = RefCell::default();
    static SETUP: (Registry, Layers) = {
        let registry = Registry::default().with::<serde_json::Value, _>("scripted", || Scripted);
        let request = ExperimentRequest { file: file("protocol.toml", EXPERIMENT.as_bytes()), ..ExperimentRequest::default() };
        let layers = Layers::read(&request, &registry.format()).unwrap();
        (registry, layers)
    };
}

/// The input is lines of the protocol. The replies among them are then used, cyclically, to answer a whole search.
pub fn protocol(input: &[u8]) {
    let mut replies = VecDeque::new();
    for line in input.split(|byte| *byte == b'\n') {
        drop(serde_json::from_slice::<Hello>(line));
        if let Ok(Numbered { body: protocol::Request::Prepare { settings, .. }, .. }) = serde_json::from_slice(line) {
            drop(serde_json::from_value::<crate::backend::kernel::protocol::KernelTask>(settings.clone()));
            drop(serde_json::from_value::<crate::backend::mpi::protocol::BenchmarkSpec>(settings));
        }
        replies.extend(serde_json::from_slice(line).map(|reply: Numbered<Reply>| reply.body));
    }
    if replies.is_empty() {
        return;
    }
    REPLIES.set(replies);
    SETUP.with(|(registry, layers)| {
        let folder = layers.path().with_file_name("run");
        drop(fs::remove_dir_all(&folder));
        let mut loaded = LoadedExperiment::of(layers.clone(), registry).unwrap();
        let options = RunOptions::fresh(loaded.experiment.grid.clone());
        engine::run(&mut loaded, &options, || Ok(folder.clone()), &Scripted).expect("a reply costs only its point");
        let history = History::read(&crate::results::journal::files_in(&folder)).unwrap();
        assert!(history.finished && history.damage.is_empty(), "{:?}", history.damage);
        attempt(|| super::journal::examine(&folder));
    });
}

struct Scripted;

impl Backend for Scripted {
    fn offer(&self, _: &[String]) -> Capabilities {
        Capabilities::new(vec![Metric::time()])
    }

    fn recipe(&mut self, _: &Case) -> Result<Fingerprint> {
        Ok(Fingerprint::default())
    }

    fn sample(&mut self, _: &Case, _: &SampleRequest) -> Result<Reading, SampleError> {
        REPLIES.with_borrow_mut(|replies| {
            replies.rotate_left(1);
            match &replies[0] {
                Reply::Reading { metrics, iterations, labels, .. } => Ok(Reading {
                    labels: labels.clone(),
                    units: Default::default(),
                    iterations: iterations.unwrap_or(1),
                    // A fixed cost, so that an input does the same each time.
                    elapsed: Some(std::time::Duration::from_millis(1)),
                    metrics: metrics.clone(),
                }),
                Reply::Failure { status, reason, .. } => {
                    Err(Failure::new(status.filter(|status| *status != Status::Ok).unwrap_or(Status::Failed), reason)
                        .into())
                }
                Reply::Ready => Err(Failure::failed("no reading").into()),
            }
        })
    }
}

impl Observer for Scripted {
    fn on_event(&self, _: Event<'_>) {}
}
