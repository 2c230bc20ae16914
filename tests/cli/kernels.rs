//! Tests of `[backend.kernel]` on the CPU.

use serde_json::json;

use crate::project::{TestProject, assert_failure, column, kill, wait_until};

/// A project whose kernel computes y += 2x and z[i] = i for 1,000 elements. It has a point for each of `bodies`, which
/// is a further statement to run for each element.
fn axpy(bodies: &[&str]) -> TestProject {
    let project = TestProject::with(&format!(
        "params.body = {}\n[backend.kernel]\nsource = 'k.c'\nname = 'axpy'\nsize = 1000\nblock = 64\n\
         reference = {{ source = 'reference.c', name = 'plain' }}\n[backend.kernel.args]\n\
         a = {{ type = 'f32', value = 2 }}\nx = {{ type = 'f32', shape = 1000, fill = 'random', role = 'in' }}\n\
         y = {{ type = 'f32', shape = 1000, fill = 1 }}\nz = {{ type = 'i32', shape = [10, 100] }}\n[measure]\n\
         repeat = 2\n",
        json!(bodies)
    ));
    project.write(
        "k.c",
        "#include <stdlib.h>\n#include \"step.h\"\n\
         void axpy(runner_block b, float a, float *x, float *y, int *z) {\n\
         for (long i = b.x0; i < b.x1; i++) { y[i] += STEP; {{ body }}; z[i] = i; }\n}\n",
    );
    project.write("step.h", "#define STEP a * x[i]\n");
    project.write(
        "reference.c",
        "void plain(float a, const float *x, float *y, int *z) {\n\
         for (int i = 0; i < 1000; i++) y[i] += a * x[i], z[i] = i; }\n",
    );
    project
}

#[test]
fn a_bad_candidate_fails_only_its_point() {
    let failures = [
        ("oops", "build_failed", "k.c:4"),
        ("*(volatile int *)0 = 1", "crashed", "SIGSEGV"),
        ("for (;;) __asm__ volatile(\"\")", "timeout", "limit of 5s"),
        ("y[i] += i == 777", "wrong", "y[777] is"),
        ("if (i == 123) continue", "wrong", "z[1, 23] was never written"),
        ("y[i] = 0.0f / 0.0f", "wrong", "is NaN"),
        ("x[i] = 0", "wrong", "`x` was changed"),
        ("z[1000] = 1", "wrong", "wrote outside `z`"),
        ("exit(0)", "failed", "exited"),
    ];
    let project = axpy(&[&failures.map(|(body, ..)| body)[..], &["", "(void)0"]].concat());
    project.append("e.toml", "[[override]]\nwhen = \"'for' in body\"\nmeasure.timeout = '5s'\n");
    let rows = project.run(1);
    rows.iter().zip(failures).for_each(|(row, (_, status, reason))| assert_failure(row, status, reason));
    assert_eq!(column(&rows[9..], "samples"), json!([2, 2]));
    project.assert_no_live_processes();
}

#[test]
fn every_timed_pass_of_an_in_place_kernel_starts_from_the_initial_data() {
    assert_eq!(axpy(&["if (y[i] > 3) abort()"]).run(0)[0]["samples"], 2);
}

#[test]
fn compiles_are_cached_by_content_and_an_edited_header_is_measured_again() {
    let project = axpy(&["", "(void)0"]).env("RUNNER_COMPILER", "sh counting.sh");
    project.write("counting.sh", "test \"$1\" = --version || echo >> compiles\nexec cc \"$@\"\n");
    project.run(0);
    project.run(0);
    assert_eq!(project.read("compiles").len(), 3);
    project.write("step.h", "#define STEP x[i]\n");
    project.runner("run e.toml --resume").exits(1).stderr_has("should be");
    assert_eq!(project.read("compiles").len(), 5);
}

#[test]
fn a_missing_compiler_exits_3_with_a_remedy() {
    let project = axpy(&[""]).env("CC", "no-such-cc");
    project.runner_ok("plan e.toml");
    project.runner("run e.toml").exits(3).stderr_has("no-such-cc").stderr_has("apt install");
    project.runner_ok("doctor").stdout_has("apt install build-essential");
}

#[test]
fn arguments_are_checked_before_and_by_the_compiler() {
    let project = axpy(&[""]);
    for (set, code, cause) in [
        ("args.z.type=i16", 1, "incompatible pointer type"),
        ("args.more={type='i32',value=1}", 1, "too many arguments"),
        ("args.a={type='u8',value=300}", 2, "fits in u8"),
        ("swap=[['x','w']]", 2, "unknown argument `w`"),
        ("args.x.shape=1_000_000_000_000_000", 1, "bytes of memory"),
    ] {
        project.runner(&format!("run e.toml --set \"backend.kernel.{set}\"")).exits(code).stderr_has(cause);
    }
}

#[test]
fn passes_chain_kernels_see_their_index_and_swap_buffers() {
    let project = TestProject::once(
        "params.factor = [2, 3]\n[backend.kernel]\nsource = 'k.c'\nsize = [3, 2]\nblock = [2, 1]\n\
         swap = [['now', 'next']]\nverify_passes = 3\npasses = 3\ncold_cache = true\n\
         launch = [{ name = 'scale', args = ['now', 'next'] }, { name = 'add', args = ['pass', 'next'] }]\n\
         [backend.kernel.args]\npass = { type = 'pass' }\nnow = { file = 'in.npy', expect = 'out.npy' }\n\
         next = { type = 'f64', shape = 6, role = 'scratch' }",
    );
    project.write(
        "k.c",
        "static const int unused[2][2] = {{1, 2}, {3, 4}};\n\
         #define EACH for (long y = b.y0; y < b.y1; y++) for (long i = 3 * y + b.x0; i < 3 * y + b.x1; i++)\n\
         void scale(runner_block b, double *now, double *next) { EACH next[i] = factor * now[i]; }\n\
         void add(runner_block b, int pass, double *next) { EACH next[i] += pass; }\n",
    );
    project.shell_ok(
        "python3 -c \"import numpy as n; a = n.arange(6.).reshape(2, 3); \
         n.save('in', n.asfortranarray(a.astype('>f8'))); n.save('out', 8 * a + 4)\"",
    );
    let rows = project.run(1);
    assert_eq!(rows[0]["status"], "ok");
    assert_failure(&rows[1], "wrong", "now[0, 0] is 5, and should be 4");
    project.shell_ok("truncate -s 140 in.npy");
    project.runner("run e.toml").exits(2).stderr_has("cut short");
}

#[test]
fn bounds_and_conservation_are_checked_without_a_reference() {
    let project = TestProject::once(
        "params.change = [0, 1, 20]\n[backend.kernel]\nsource = 'k.c'\nname = 'move'\nsetup = { name = 'start' }\n\
         args.h = { type = 'f32', shape = 2, min = 0, max = 10, conserve = 1e-6 }",
    );
    let source = "void start(float *h) { h[0] = h[1] = 4; }\nvoid move(float *h) { h[0] -= 1; h[1] += 1 + change; }\n";
    project.write("k.c", source);
    project.runner("run e.toml").exits(1).stderr_has("no `reference`");
    let rows = project.rows("show e.toml");
    assert_eq!(rows[0]["status"], "ok");
    assert_failure(&rows[1], "wrong", "sum of `h` went from 8 to 9");
    assert_failure(&rows[2], "wrong", "above its `max`");
}

#[test]
fn killing_runner_ends_its_worker() {
    let project = axpy(&["if (system(\"touch spinning\") == 0) for (;;) __asm__ volatile(\"\")"]);
    let runner = project.spawn("run e.toml");
    wait_until("the kernel spins", || project.path("spinning").exists());
    kill(runner);
    wait_until("the worker has ended", || project.live_processes().is_empty());
}

#[test]
fn an_infinity_is_accepted_only_where_the_reference_has_it() {
    let project = TestProject::once(
        "params.value = ['INFINITY', '42']\n[backend.kernel]\nsource = 'k.c'\nname = 'k'\nreference.name = 'right'\n\
         args.y = { type = 'f32', shape = 1 }",
    );
    project
        .write("k.c", "#include <math.h>\nvoid k(float *y) { *y = value; }\nvoid right(float *y) { *y = INFINITY; }\n");
    assert_eq!(column(&project.run(1), "status"), json!(["ok", "wrong"]));
}
