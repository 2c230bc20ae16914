//! Tests that the seven shallow-water schemes of the main job compute correct results.

use crate::project::{TestProject, assert_failure, repo_path};
use crate::shipped::run_quick;

/// Flags for a grid that no block size divides, with enough verified passes for the waves to reflect from the walls.
pub const ODD_GRID: &str = "--set params.nx=67 --set params.ny=45 --set backend.kernel.verify_passes=120 \
    --set backend.kernel.atol=1e-4 --set measure.repeat=1 --set objective.repeat=1";

/// Runs every scheme on the odd grid with these block shapes and settings, and at the baseline. Returns the number of
/// points, all of which are right.
fn run_on_odd_grid(shapes: &str, settings: &str, flags: &str) -> usize {
    let params = format!("--set 'params={{{shapes},{settings}}}'");
    let every_point = "--set search.strategy=grid --set 'constraints.has_roots=\"true\"'";
    let flags = format!("--profile cpu {ODD_GRID} {every_point} {params} {flags}");
    run_quick(&TestProject::new(), "autotune", &flags).1.len()
}

/// Short strips, so that some lie clear of the walls, with every other setting away from the baseline's.
const TUNED: &str =
    "strip_width=20,unroll=2,prefetch_rows=2,streaming=true,estimate_divisions=true,estimate_roots=true";

#[test]
fn every_scheme_agrees_with_the_reference_and_conserves_mass() {
    let plain = "strip_width=16,unroll=1,prefetch_rows=0,streaming=false,estimate_divisions=false,estimate_roots=false";
    for settings in [plain, TUNED] {
        assert_eq!(run_on_odd_grid("block_width=[1,16,23,128],block_height=[1,7]", settings, ""), 7 * 9);
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn every_scheme_is_right_with_narrower_vectors() {
    for flag in ["-mno-avx512f", "-mno-avx"] {
        let flags = format!("--set 'backend.kernel.flags=[\"{flag}\"]'");
        assert_eq!(run_on_odd_grid("block_width=[23,48],block_height=7", TUNED, &flags), 7 * 3);
    }
}

/// On the smooth bump, terms that are of second order in a jump are too small to see.
#[test]
fn every_scheme_agrees_with_the_reference_on_rough_water() {
    let project = TestProject::new();
    let rough = "#include <stdlib.h>
        void initial(int nx, int ny, float dx, float dy, float g, float *dt, float *h, float *hu, float *hv) {
            srand48(1);
            for (int i = 0; i < nx * ny; i++)
                h[i] = 0.45 + 0.1 * drand48(), hu[i] = 0.1 * drand48() - 0.05, hv[i] = 0.1 * drand48() - 0.05;
            *dt = 0.1 * dx;
        }";
    project.write("rough.c", rough);
    let setup = format!("--set 'backend.kernel.setup.source={}'", project.path("rough.c").display());
    // WAF's limiter divides one jump by another, which magnifies rounding errors where both are small.
    let grid = "--set params.nx=67 --set params.ny=45 --set backend.kernel.atol=1e-4";
    let flags = format!("--profile cpu {setup} {grid} --set search.budget=3");
    assert_eq!(run_quick(&project, "autotune", &flags).1.len(), 7 * 3);
}

#[test]
fn verification_catches_a_changed_limiter_constant() {
    let project = TestProject::new();
    project.shell_ok(&format!("cp -r '{}' .", repo_path("experiments")));
    project.edit("experiments/kernels/shallow_water/flux.h", "1.8f", "1.3f");
    let flags = format!("--profile cpu {ODD_GRID} --set params.scheme=hll2 --set search.budget=1");
    project.runner(&format!("run experiments/autotune.toml {flags} --out run")).exits(1);
    assert_failure(&project.rows("show run")[0], "wrong", "should be");
}

#[test]
fn every_scheme_follows_the_exact_dam_break_in_both_directions() {
    let (kernels, driver) = (repo_path("experiments/kernels/shallow_water"), repo_path("tests/fixtures/dam_break.c"));
    let mut template = std::fs::read_to_string(format!("{kernels}/cpu.c")).unwrap();
    let switches = ["streaming | int", "estimate_divisions | int", "estimate_roots | int", "prefetch_rows"];
    for (name, value) in switches.map(|name| (name, "0")).into_iter().chain([("strip_width", "32"), ("unroll", "1")]) {
        template = template.replace(&format!("{{{{ {name} }}}}"), value);
    }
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

#[test]
fn a_block_shape_selects_one_setting_from_the_grid() {
    let file = repo_path("experiments/autotune.toml");
    let count = |condition: &str| {
        let shape = "scheme == 'hll' and block_width == 512 and block_height == 16";
        let flags = format!("--profile cpu --set search.strategy=grid --where \"{shape}{condition}\" --format csv");
        let points = TestProject::new().runner_ok(&format!("plan {file} {flags}"));
        points.stdout.lines().filter(|line| line.contains(",512,16,")).count()
    };
    assert_eq!([count(""), count(" and unroll == 4"), count(" and unroll > 1")], [1, 1, 2]);
}
