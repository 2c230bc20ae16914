//! The generator's code for a CPU: its vector widths, its blocks and its threads.

use crate::fft::{run_and_assert_accurate, study};
use crate::project::TestProject;

fn assert_accurate(problems: &[&str], ways: &[&str]) {
    let plan = format!("library = 'generated'\nway = [{{ {} }}]", ways.join(" }, { "));
    run_and_assert_accurate(&TestProject::with(&study(problems, &plan, "cpu")), problems.len() * ways.len());
}

/// A compiler splits a vector that is wider than the processor's, so the code for AVX-512 is checked on any machine.
#[test]
fn each_width_transposes_whole_and_partial_groups() {
    let problems = [
        "length = 24, batch = 35, split = 0",
        "length = 357, split = 17",
        "length = 1000, split = 20, real = true, direction = 'backward'",
    ];
    assert_accurate(
        &problems,
        &["width = 2, traffic = 'plain'", "width = 4, traffic = 'stream'", "width = 16, traffic = 'stream'"],
    );
}

#[test]
fn several_dimensions_are_transformed_block_by_block() {
    let problems = [
        "length = [12, 10], batch = 60, inplace = true",
        "length = [6, 40, 36], batch = 2, real = true, direction = 'backward'",
        "length = [4, 32, 48], real = true, inplace = true, precision = 'double'",
        "length = [30, 40], batch = 3, istride = [120, 3], idist = 1",
    ];
    assert_accurate(&problems, &["traffic = 'prefetch'"]);
}

#[test]
fn threads_share_a_batch_or_one_transform() {
    let problems = [
        "length = 20, batch = 100, split = 0",
        "length = 6, split = 0",
        "length = 10000, batch = 2, split = 100, inplace = true",
        "length = 24000, split = 120, real = true",
        "length = [20, 24, 30], split = 0, real = true, direction = 'backward'",
        "length = 8191, split = 90, precision = 'double'",
    ];
    assert_accurate(&problems, &["threads = 3, traffic = 'prefetch'"]);
}
