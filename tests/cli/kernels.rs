//! `[backend.kernel]` on the CPU.

use serde_json::json;

use crate::lab::{Lab, ONCE, assert_fault, column, signal, wait_until};

/// y += 2x over 1,000 elements and into z, with `body` as a further statement for each element.
fn axpy(bodies: &[&str]) -> Lab {
    let lab = Lab::with(&format!(
        "params.body = {}\n[backend.kernel]\nsource = 'k.c'\nname = 'axpy'\nsize = 1000\nblock = 64\nreference = {{ source = 'reference.c', name = 'plain' }}\n\
         [backend.kernel.args]\na = {{ type = 'f32', value = 2 }}\nx = {{ type = 'f32', shape = 1000, fill = 'random', role = 'in' }}\n\
         y = {{ type = 'f32', shape = 1000, fill = 1 }}\nz = {{ type = 'i32', shape = [10, 100] }}\n[measure]\nrepeat = 2\n",
        json!(bodies)
    ));
    lab.write("k.c", "#include <stdlib.h>\n#include \"step.h\"\nvoid axpy(runner_block b, float a, float *x, float *y, int *z) {\nfor (long i = b.x0; i < b.x1; i++) { y[i] += STEP; {{ body }}; z[i] = i; }\n}\n");
    lab.write("step.h", "#define STEP a * x[i]\n");
    lab.write("reference.c", "void plain(float a, const float *x, float *y, int *z) { for (int i = 0; i < 1000; i++) y[i] += a * x[i], z[i] = i; }\n");
    lab
}

#[test]
fn a_bad_candidate_costs_only_its_point() {
    let faults = [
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
    let lab = axpy(&[&faults.map(|(body, ..)| body)[..], &["", "(void)0"]].concat());
    lab.write("e.toml", lab.read("e.toml") + "[[override]]\nwhen = \"'for' in body\"\nmeasure.timeout = '5s'\n");
    let rows = lab.run(1);
    rows.iter().zip(faults).for_each(|(row, (_, status, reason))| assert_fault(row, status, reason));
    assert_eq!(column(&rows[9..], "samples"), json!([2, 2]));
    lab.assert_no_survivors();
}

#[test]
fn every_timed_pass_of_an_in_place_kernel_starts_from_the_initial_data() {
    assert_eq!(axpy(&["if (y[i] > 3) abort()"]).run(0)[0]["samples"], 2);
}

#[test]
fn compiles_are_cached_by_content_and_an_edited_header_is_measured_again() {
    let lab = axpy(&["", "(void)0"]).env("RUNNER_COMPILER", "sh counting.sh");
    lab.write("counting.sh", "test \"$1\" = --version || echo >> compiles\nexec cc \"$@\"\n");
    lab.run(0);
    lab.run(0);
    assert_eq!(lab.read("compiles").len(), 3);
    lab.write("step.h", "#define STEP x[i]\n");
    lab.runner("run e.toml --resume").exits(1).says("should be");
    assert_eq!(lab.read("compiles").len(), 5);
}

#[test]
fn a_missing_compiler_exits_3_with_a_remedy() {
    let lab = axpy(&[""]).env("CC", "no-such-cc");
    lab.runner("plan e.toml").exits(0);
    lab.runner("run e.toml").exits(3).says("no-such-cc").says("apt install");
    lab.runner("doctor").exits(0).prints("apt install build-essential");
}

#[test]
fn arguments_are_checked_before_and_by_the_compiler() {
    let lab = axpy(&[""]);
    for (set, code, cause) in [
        ("args.z.type=i16", 1, "incompatible pointer type"),
        ("args.more={type='i32',value=1}", 1, "too many arguments"),
        ("args.a={type='u8',value=300}", 2, "fits in u8"),
        ("swap=[['x','w']]", 2, "unknown argument `w`"),
        ("args.x.shape=1_000_000_000_000_000", 1, "bytes of memory"),
    ] {
        lab.runner(&format!("run e.toml --set \"backend.kernel.{set}\"")).exits(code).says(cause);
    }
}

#[test]
fn passes_chain_kernels_see_their_index_and_swap_buffers() {
    let lab = Lab::with(&format!(
        "params.factor = [2, 3]\n[backend.kernel]\nsource = 'k.c'\nsize = [3, 2]\nblock = [2, 1]\nswap = [['now', 'next']]\nverify_passes = 3\npasses = 3\ncold_cache = true\n\
         launch = [{{ name = 'scale', args = ['now', 'next'] }}, {{ name = 'add', args = ['pass', 'next'] }}]\n[backend.kernel.args]\npass = {{ type = 'pass' }}\n\
         now = {{ file = 'in.npy', expect = 'out.npy' }}\nnext = {{ type = 'f64', shape = 6, role = 'scratch' }}\n{ONCE}"
    ));
    lab.write(
        "k.c",
        "static const int unused[2][2] = {{1, 2}, {3, 4}};\n#define EACH for (long y = b.y0; y < b.y1; y++) for (long i = 3 * y + b.x0; i < 3 * y + b.x1; i++)\n\
         void scale(runner_block b, double *now, double *next) { EACH next[i] = factor * now[i]; }\nvoid add(runner_block b, int pass, double *next) { EACH next[i] += pass; }\n",
    );
    lab.shell("python3 -c \"import numpy as n; a = n.arange(6.).reshape(2, 3); n.save('in', n.asfortranarray(a.astype('>f8'))); n.save('out', 8 * a + 4)\"").exits(0);
    let rows = lab.run(1);
    assert_eq!(rows[0]["status"], "ok");
    assert_fault(&rows[1], "wrong", "now[0, 0] is 5, and should be 4");
    lab.shell("truncate -s 140 in.npy").exits(0);
    lab.runner("run e.toml").exits(2).says("cut short");
}

#[test]
fn bounds_and_conservation_hold_without_a_reference() {
    let lab = Lab::with(&format!(
        "params.change = [0, 1, 20]\n[backend.kernel]\nsource = 'k.c'\nname = 'move'\nsetup = {{ name = 'start' }}\nargs.h = {{ type = 'f32', shape = 2, min = 0, max = 10, conserve = 1e-6 }}\n{ONCE}"
    ));
    lab.write(
        "k.c",
        "void start(float *h) { h[0] = h[1] = 4; }\nvoid move(float *h) { h[0] -= 1; h[1] += 1 + change; }\n",
    );
    lab.runner("run e.toml").exits(1).says("no `reference`");
    let rows = lab.rows("show e.toml");
    assert_eq!(rows[0]["status"], "ok");
    assert_fault(&rows[1], "wrong", "sum of `h` went from 8 to 9");
    assert_fault(&rows[2], "wrong", "above its `max`");
}

#[test]
fn a_killed_runner_takes_its_worker_along() {
    let lab = axpy(&["if (system(\"touch spinning\") == 0) for (;;) __asm__ volatile(\"\")"]);
    let mut runner = lab.spawn("run e.toml");
    wait_until("the kernel spins", || lab.path("spinning").exists());
    signal(&runner, "KILL");
    runner.wait().unwrap();
    wait_until("the worker has ended", || lab.survivors().is_empty());
}

#[test]
fn an_infinity_is_right_only_where_the_reference_has_it() {
    let lab = Lab::with(&format!(
        "params.value = ['INFINITY', '42']\n[backend.kernel]\nsource = 'k.c'\nname = 'k'\nreference.name = 'right'\nargs.y = {{ type = 'f32', shape = 1 }}\n{ONCE}"
    ));
    lab.write("k.c", "#include <math.h>\nvoid k(float *y) { *y = value; }\nvoid right(float *y) { *y = INFINITY; }\n");
    assert_eq!(column(&lab.run(1), "status"), json!(["ok", "wrong"]));
}
