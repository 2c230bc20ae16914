//! The seven schemes are right.

use crate::lab::{Lab, assert_fault, project};
use crate::shipped::quick;

/// A grid that no block divides, run until the waves have come back from the walls.
pub const AWKWARD_GRID: &str = "--set params.nx=67 --set params.ny=45 --set backend.kernel.verify_passes=120 --set backend.kernel.atol=1e-4 \
    --set measure.repeat=1 --set objective.repeat=1";

#[test]
fn every_scheme_agrees_with_the_plain_one_and_keeps_its_mass() {
    let (_, rows) = quick(
        &Lab::new(),
        "autotune",
        &format!("--profile cpu {AWKWARD_GRID} --set params.block_width=[1,16,23] --set params.block_height=[1,7]"),
    );
    assert_eq!(rows.len(), 7 * 7);
}

#[test]
fn verification_tells_the_schemes_apart() {
    let lab = Lab::new();
    lab.shell(&format!("cp -r '{}' .", project("experiments"))).exits(0);
    lab.edit("experiments/kernels/shallow_water/flux.h", "1.8f", "1.3f");
    lab.runner(&format!(
        "run experiments/autotune.toml --profile cpu {AWKWARD_GRID} --set params.scheme=hll2 --out run"
    ))
    .exits(1);
    assert_fault(&lab.rows("show run")[0], "wrong", "should be");
}

#[test]
fn every_scheme_follows_the_exact_dam_break_in_both_directions() {
    // The mean error of the depth. Water that stood still would be off by 0.17.
    for (scheme, allowed) in [
        ("LXF", 0.03),
        ("FORCE", 0.015),
        ("HLL", 0.01),
        ("HLL2", 0.003),
        ("KP07", 0.003),
        ("KP07_DIMSPLIT", 0.003),
        ("WAF", 0.003),
    ] {
        let lab = Lab::new();
        let kernels = project("experiments/kernels/shallow_water");
        lab.write(
            "kernel.c",
            std::fs::read_to_string(format!("{kernels}/cpu.c")).unwrap().replace("{{ scheme | upper }}", scheme),
        );
        lab.shell(&format!(
            "cc -O1 -I. -I'{kernels}' -DKERNEL='\"kernel.c\"' '{}' -lm -o dam_break",
            project("tests/fixtures/dam_break.c")
        ))
        .exits(0);
        let figures = |arguments: &str| -> Vec<f64> {
            lab.shell(&format!("./dam_break {arguments}"))
                .exits(0)
                .stdout
                .split_whitespace()
                .map(|text| text.parse().unwrap())
                .collect()
        };
        for axis in ["x", "y"] {
            let (error, mass_after_reflections) =
                (figures(&format!("{axis} 200"))[0], figures(&format!("{axis} 1500"))[1]);
            assert!(
                error < allowed && mass_after_reflections < 1e-5,
                "{scheme} along {axis}: {error}, {mass_after_reflections}"
            );
        }
    }
}
