//! Tests that the seven shallow-water schemes of the main job compute correct results.

use crate::project::{TestProject, assert_failure, repo_path};
use crate::shipped::run_quick;

/// Flags for a grid that no block size divides, with enough verified passes for the waves to reflect from the walls.
pub const ODD_GRID: &str = "--set params.nx=67 --set params.ny=45 --set backend.kernel.verify_passes=120 \
    --set backend.kernel.atol=1e-4 --set measure.repeat=1 --set objective.repeat=1";

#[test]
fn every_scheme_agrees_with_the_reference_and_conserves_mass() {
    let flags = format!("--profile cpu {ODD_GRID} --set params.block_width=[1,16,23] --set params.block_height=[1,7]");
    assert_eq!(run_quick(&TestProject::new(), "autotune", &flags).1.len(), 7 * 7);
}

#[test]
fn verification_catches_a_changed_limiter_constant() {
    let project = TestProject::new();
    project.shell_ok(&format!("cp -r '{}' .", repo_path("experiments")));
    project.edit("experiments/kernels/shallow_water/flux.h", "1.8f", "1.3f");
    let flags = format!("--profile cpu {ODD_GRID} --set params.scheme=hll2");
    project.runner(&format!("run experiments/autotune.toml {flags} --out run")).exits(1);
    assert_failure(&project.rows("show run")[0], "wrong", "should be");
}

#[test]
fn every_scheme_follows_the_exact_dam_break_in_both_directions() {
    let (kernels, driver) = (repo_path("experiments/kernels/shallow_water"), repo_path("tests/fixtures/dam_break.c"));
    let template = std::fs::read_to_string(format!("{kernels}/cpu.c")).unwrap();
    // `allowed` bounds the mean error of the depth. A kernel that changed nothing would have an error of 0.17.
    for (scheme, allowed) in [
        ("LXF", 0.03),
        ("FORCE", 0.015),
        ("HLL", 0.01),
        ("HLL2", 0.003),
        ("KP07", 0.003),
        ("KP07_DIMSPLIT", 0.003),
        ("WAF", 0.003),
    ] {
        let project = TestProject::new();
        project.write("kernel.c", template.replace("{{ scheme | upper }}", scheme));
        project.shell_ok(&format!("cc -O1 -I. -I'{kernels}' -DKERNEL='\"kernel.c\"' '{driver}' -lm -o dam_break"));
        let figures = |axis: &str, steps: u32| -> Vec<f64> {
            let output = project.shell_ok(&format!("./dam_break {axis} {steps}"));
            output.stdout.split_whitespace().map(|text| text.parse().unwrap()).collect()
        };
        for axis in ["x", "y"] {
            // The mass is checked after a longer run, in which the waves reflect from the walls.
            let (error, mass_change) = (figures(axis, 200)[0], figures(axis, 1500)[1]);
            assert!(error < allowed && mass_change < 1e-5, "{scheme} along {axis}: {error}, {mass_change}");
        }
    }
}
