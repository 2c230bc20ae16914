//! A `runner` with one more backend, `[backend.sort]`, which times Rust's two sorts.
//!
//! `cargo run --release --example custom_backend -- run examples/custom_backend.toml`

use std::process::ExitCode;
use std::time::Instant;

use runner::{Backend, Case, Failure, Fault, Key, Metric, Offer, Reading, Recipe, Registry, Result, Status, Turn};

/// The keys of `[backend.sort]`. Templates are rendered before they arrive here.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    length: u32,
    stable: bool,
}

struct Sort;

impl Backend for Sort {
    fn offer(&self, _: &[String]) -> Offer {
        Offer::new(vec![Metric::time()])
    }

    fn recipe(&mut self, case: &Case) -> Result<Recipe> {
        Ok(Recipe::new(Key::of(&(case.settings::<Settings>()?, include_str!("custom_backend.rs")))))
    }

    fn sample(&mut self, case: &Case, _: &Turn) -> Result<Reading, Fault> {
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
