//! Fuzzes the loading and planning of experiment files.

use super::{attempt, file, two_files};
use crate::backend::Registry;
use crate::backend::kernel::source::external_names;
use crate::config::experiment::{ExperimentRequest, FileFormat, Layers};
use crate::engine::{LoadedExperiment, RunPlan};

/// How many points have their settings rendered.
const POINTS: usize = 4;

thread_local! {
    static REGISTRY: (Registry, FileFormat) = (Registry::default(), Registry::default().format());
}

/// An experiment file, taken as far as `runner plan` takes it. After each NUL comes a `--set`, or a profile's name.
/// After a form feed comes a source, which the experiment may name as `input.c` or `input.py`.
pub fn experiment(input: &[u8]) {
    let [input, source] = two_files(input);
    drop(["input.c", "input.py"].map(|name| file(name, source)));
    drop(external_names(&String::from_utf8_lossy(source), &["kernel"], true));
    let mut pieces = input.split(|byte| *byte == 0);
    let file = file("input.toml", pieces.next().unwrap_or_default());
    let (sets, profiles) =
        pieces.map(|piece| String::from_utf8_lossy(piece).into_owned()).partition(|piece| piece.contains('='));
    let request = ExperimentRequest { file, profiles, sets };
    REGISTRY.with(|(registry, format)| {
        attempt(|| {
            let mut loaded = LoadedExperiment::of(Layers::read(&request, format)?, registry)?;
            let experiment = loaded.experiment.clone();
            let frozen = experiment.document.snapshot().to_toml();
            assert!(frozen.parse::<toml::Table>().is_ok(), "a published experiment must read back:\n{frozen}");
            // An exported lookup needs the constraints as arithmetic on a problem's parameters.
            let (grid, layout) = (&experiment.grid, &experiment.layout);
            drop(grid.conditions_on(&layout.per, &layout.per, &layout.facts));
            let plan = RunPlan::new(&experiment, grid)?;
            let points = plan.problems.into_iter().flat_map(|problem| problem.points).chain(plan.examples);
            points.take(POINTS).try_for_each(|point| loaded.check(point)?.preview_settings().map(drop))
        });
    });
}
