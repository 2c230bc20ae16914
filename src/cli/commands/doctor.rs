//! `runner doctor`: lists what this machine can run, and how noisy it is.

use std::path::Path;

use crate::backend::survey;
use crate::cli::output::OutputArguments;
use crate::cli::table::{Column, DataTable};
use crate::cli::verdicts::DEFAULT_THRESHOLD;
use crate::cli::view::count;
use crate::config::experiment::Site;
use crate::host::{machine, noise};
use crate::model::Result;
use crate::workflow::noise::NoiseEstimate;

/// A load average above this share of the machine's cores counts as noisy.
const NOISY_LOAD: f64 = 0.25;

/// What a row is about, its state, and the detail.
type Row = (String, &'static str, String);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let site = Site::for_folder(&std::env::current_dir().unwrap_or_else(|_| Path::new("/").into()))?;
    // The noise is measured first, because the survey starts programs that would add to it.
    let noise = noise_rows();
    let findings = survey(&site)?.into_iter().map(|(what, found)| match found {
        Ok(detail) => (what, "ok", detail),
        Err(remedy) => (what, "missing", remedy),
    });
    let rows: Vec<Row> = findings.chain(noise).collect();
    let columns = vec![
        Column::values("what", rows.iter().map(|(what, ..)| Some(what.as_str()))),
        Column::values("state", rows.iter().map(|(_, state, _)| Some(*state))),
        Column::values("detail", rows.iter().map(|(.., detail)| Some(detail.as_str()))),
    ];
    arguments.output.table(&DataTable::new(rows.len(), columns))
}

fn noise_rows() -> [Row; 4] {
    let governor = machine().governor.as_deref().map(|name| match name {
        "performance" => ("ok", name.into()),
        _ => ("noisy", format!("{name}; for a steadier clock, run `cpupower frequency-set -g performance` as root")),
    });
    let turbo = noise::is_turbo_on().map(|is_on| match is_on {
        true => ("noisy", "on, so the clock changes with heat and with the number of busy cores".into()),
        false => ("ok", "off".into()),
    });
    let load = noise::load_average().map(|load| {
        let cores = noise::online_cores();
        let detail = format!("{load:.2} on {} over the last minute", count(cores as u64, "core"));
        if load > NOISY_LOAD * cores as f64 { ("noisy", detail + "; stop other work") } else { ("ok", detail) }
    });
    let change = NoiseEstimate::measure().map(|NoiseEstimate { sample_seconds, scatter, smallest_change }| {
        // Rounding up keeps the figure from promising too much, and from reading 0.
        let percent = (smallest_change * 1e4).ceil().max(1.0) / 100.0;
        let detail = format!(
            "{percent:.2}% in a minute of `--against`, for a {:.0} ms program whose samples vary by {:.1}%",
            sample_seconds * 1e3,
            scatter * 100.0
        );
        (if smallest_change > DEFAULT_THRESHOLD { "noisy" } else { "ok" }, detail)
    });
    [("governor", governor), ("turbo", turbo), ("load", load), ("smallest change", change)].map(|(what, found)| {
        let (state, detail) = found.unwrap_or(("unknown", "this machine doesn't tell".into()));
        (what.into(), state, detail)
    })
}
