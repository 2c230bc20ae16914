//! A `runner` with one more backend, `[backend.sort]`, which times Rust's two sorts.
//!
//! `cargo run --release --example custom_backend -- run examples/custom_backend.toml`

use std::process::ExitCode;
use std::time::Instant;

use runner::{Backend, Capabilities, Case, Failure, Fingerprint, Key, Metric, Reading, Registry, Result};
use runner::{SampleError, SampleRequest, Status};

/// The keys of `[backend.sort]`. Templates are rendered before they arrive here.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    length: u32,
    stable: bool,
}

/// Sorts the same scrambled numbers in each sample, and checks the result.
struct Sort;

impl Backend for Sort {
    fn offer(&self, _: &[String]) -> Capabilities {
        Capabilities::new(vec![Metric::time()])
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        // Hashing this file too makes `--resume` measure again after the code has changed.
        Ok(Fingerprint::new(Key::of(&(case.settings::<Settings>()?, include_str!("custom_backend.rs")))))
    }

    fn sample(&mut self, case: &Case, _: &SampleRequest) -> Result<Reading, SampleError> {
        let settings: Settings = case.settings()?;
        let mut numbers: Vec<u32> = (0..settings.length).map(|index| index.wrapping_mul(2_654_435_761)).collect();
        let started = Instant::now();
        if settings.stable {
            numbers.sort();
        } else {
            numbers.sort_unstable();
        }
        let time = started.elapsed().as_secs_f64();
        if !numbers.is_sorted() {
            return Err(Failure::new(Status::Wrong, "the numbers are out of order").into());
        }
        Ok(Reading::new([("time", time)]))
    }
}

fn main() -> ExitCode {
    runner::main(&Registry::default().with::<Settings, _>("sort", || Sort))
}
