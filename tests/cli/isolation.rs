//! A fault stays with the point that caused it: tests of C kernels that share a worker, its arrays and the cache.

use serde_json::{Value, json};

use crate::project::{TestProject, assert_all, assert_failure, column};

/// A project whose kernel computes y = 2x and then runs one of `bodies`. `keys` go into `[backend.kernel]`.
fn doubling(bodies: &[&str], keys: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params.body = {}\n[backend.kernel]\nsource = 'k.c'\nname = 'k'\nthreads = 1\n{keys}\n\
         reference = {{ source = 'plain.c', name = 'plain' }}\nargs.pass = {{ type = 'pass' }}\n\
         args.x = {{ type = 'f32', shape = 100, fill = 'random', role = 'in' }}\n\
         args.y = {{ type = 'f32', shape = 100 }}\n[measure]\nrepeat = 3\n",
        json!(bodies)
    ));
    let headers =
        ["fenv", "pthread", "signal", "stdlib", "sys/time", "unistd"].map(|it| format!("#include <{it}.h>\n"));
    let source = "static int calls;\nstatic void *spin(void *it) { for (;;) __asm__ volatile(\"\"); }\n\
        void k(int pass, float *x, float *y) {\n{{ body }};\nfor (int i = 0; i < 100; i++) y[i] = 2 * x[i];\n}\n";
    project.write("k.c", headers.concat() + source);
    project.write(
        "plain.c",
        "void plain(int pass, float *x, float *y) { for (int i = 0; i < 100; i++) y[i] = 2 * x[i]; }",
    );
    project
}

/// Checks that the first points are `wrong` in the timed passes for these reasons, and that all others are `ok`.
#[track_caller]
fn assert_wrong_later(rows: &[Value], reasons: &[&str]) {
    for (row, reason) in rows.iter().zip(reasons) {
        assert_failure(row, "wrong", "in the timed passes: ");
        assert_failure(row, "wrong", reason);
    }
    assert_all(&rows[reasons.len()..], |row| row["status"] == "ok");
}

#[test]
fn what_a_kernel_must_not_do_it_must_not_do_in_timed_passes() {
    let faults = [
        ("if (pass > 1) y[100] = 1", "wrote outside `y`"),
        ("if (calls++) x[3] = 5", "`x` was changed"),
        ("if (pass > 1) return", "y[0] was never written"),
        ("if (calls++) { y[0] = 9; return; }", "y[0] is 9"),
    ];
    let bodies = [&faults.map(|fault| fault.0)[..], &["", "(void)0"]].concat();
    for keys in ["", "passes = 5", "passes = 5\ncold_cache = true"] {
        assert_wrong_later(&doubling(&bodies, keys).run(1), &faults.map(|fault| fault.1));
    }
}

/// A project whose kernel changes each element `v` of an array as one of `steps` says, for 60 passes.
fn iteration(steps: &[&str], reference: &str, keys: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params.step = {}\n[backend.kernel]\nsource = 'k.c'\nname = 'k'\npasses = 60\nargs.pass = {{ type = 'pass' }}\n\
         args.y = {{ type = 'f32', shape = 100, fill = 'random', range = [0.1, 0.9] }}\n{keys}\n\
         [measure]\nrepeat = 2\n",
        json!(steps)
    ));
    let function = |name, step| {
        format!(
            "void {name}(int pass, float *y) {{\n\
             for (int i = 0; i < 100; i++) {{ float v = y[i]; y[i] = {step}; }} }}\n"
        )
    };
    project.write("k.c", function("k", "{{ step }}") + &function("plain", reference));
    project
}

#[test]
fn passes_that_follow_from_each_other_are_compared_with_the_reference_or_the_bounds() {
    let steps = ["pass == 30 ? v : v + 1", "v + 1", "v + 0.5f + 0.5f"];
    assert_wrong_later(&iteration(&steps, "v + 1", "reference.name = 'plain'").run(1), &["should be"]);
    let project = iteration(&["pass == 30 ? 0.0f / 0.0f : v + 1", "v + 2", "v + 1"], "v", "");
    project.edit("e.toml", "0.9]", "0.9], max = 61");
    assert_wrong_later(&project.run(1), &["is NaN", "above its `max`"]);
}

#[test]
fn rounding_errors_that_a_chaotic_iteration_magnifies_are_not_wrong() {
    let project = iteration(&["3.9 * v - 3.9 * v * v"], "3.9f * v * (1 - v)", "reference.name = 'plain'");
    assert_eq!(project.run(0)[0]["samples"], 2);
}

#[test]
fn a_slow_reference_runs_once_and_what_it_cannot_check_is_said() {
    let project = iteration(
        &["v + 1", "1 + v"],
        "v + 1; if (!i) system(\"echo >> runs; sleep 0.1\")",
        "reference.name = 'plain'",
    );
    project.write("k.c", "#include <stdlib.h>\n".to_owned() + &project.read("k.c"));
    project.append("e.toml", "[objective]\nminimize = 'time'\nrepeat = 3\n");
    project.runner_ok("run e.toml").stderr_has("aren't compared with the reference");
    assert_eq!(
        project.read("runs").len(),
        2,
        "each point's source has its own reference, which the final stage reuses"
    );
}

/// A statement that gives a wrong result unless the process is in the state that it started in.
const NEEDS_CLEAN_STATE: &str = "volatile float tiny = 1e-38f; sigset_t mask; struct itimerval timer; \
    pthread_sigmask(0, 0, &mask); getitimer(ITIMER_REAL, &timer); \
    if (tiny / 8 == 0 || fegetround() != FE_TONEAREST || signal(SIGUSR1, SIG_DFL) != SIG_DFL \
    || sigismember(&mask, SIGUSR2) || timer.it_value.tv_sec) { y[0] = 9; return; }";

#[test]
fn a_kernel_leaves_no_state_behind_for_the_others() {
    let bodies = [
        NEEDS_CLEAN_STATE,
        "fesetround(FE_UPWARD)",
        "signal(SIGUSR1, SIG_IGN)",
        "alarm(1000)",
        "sigset_t mask; sigfillset(&mask); pthread_sigmask(SIG_BLOCK, &mask, 0)",
    ];
    assert_all(&doubling(&bodies, "").run(0), |row| row["samples"] == 3);
}

#[test]
fn a_kernel_leaves_no_state_behind_in_openmp() {
    let bodies = [
        "int omp_get_max_threads(void), changed = omp_get_max_threads() != 2;\n\
         #pragma omp parallel reduction(| : changed)\nchanged |= fegetround() != FE_TONEAREST;\nif (changed) return",
        "void omp_set_num_threads(int); omp_set_num_threads(1)",
        "#pragma omp parallel\nfesetround(FE_UPWARD)",
    ];
    let project = doubling(&bodies, "passes = 1\nflags = ['-fopenmp -O1']").env("OMP_NUM_THREADS", "2");
    assert_all(&project.run(0), |row| row["samples"] == 3);
}

#[test]
fn a_library_that_changes_the_mode_when_it_is_loaded_does_not_affect_the_reference() {
    let project = doubling(&["", "(void)0"], "rtol = 0\natol = 0");
    project.append("k.c", "__attribute__((constructor)) static void load(void) { fesetround(FE_UPWARD); }\n");
    ["k.c", "plain.c"].into_iter().for_each(|file| project.edit(file, "2 * x[i]", "x[i] / 3"));
    assert_eq!(column(&project.run(0), "status"), json!(["ok", "ok"]));
}

#[test]
fn a_thread_that_is_left_running_fails_its_own_point() {
    let rows = doubling(&["pthread_t it; if (!calls++) pthread_create(&it, 0, spin, 0)", ""], "").run(1);
    assert_failure(&rows[0], "failed", "left a thread running");
    assert_eq!(rows[1]["samples"], 3);
}

#[test]
fn a_damaged_or_misplaced_kernel_in_the_cache_is_compiled_again() {
    let project = doubling(&["", "(void)0"], "");
    project.run(0);
    for damage in ["truncate -s 0 $f", "truncate -s 6000 $f", "cp $(ls *.so | head -1) $f.new && mv $f.new $f"] {
        project.shell_ok(&format!("cd cache/runner/kernels && for f in *.so; do {damage}; done"));
        assert_eq!(column(&project.run(0), "status"), json!(["ok", "ok"]));
        project.shell_ok("cd cache/runner/kernels && test $(cksum *.so | cut -d' ' -f1 | sort -u | wc -l) = 3");
    }
}

#[test]
fn a_parameter_may_hold_several_flags_or_none() {
    let body = "REAL two = 2; if (sizeof two != sizeof(long double) || FAST != (__FINITE_MATH_ONLY__ != 0)) abort()";
    let flags = "flags = ['{{ opt }}', '-DREAL=long double', \"-DFAST={{ 1 if 'fast' in opt else 0 }}\"]";
    let project = doubling(&[body], &format!("{flags}\ncompiler = 'cc -std=gnu11'"));
    project.write("e.toml", "params.opt = ['', '-O3 -ffast-math', '-O1 -g ']\n".to_owned() + &project.read("e.toml"));
    assert_eq!(column(&project.run(0), "status"), json!(["ok", "ok", "ok"]));
}

#[test]
fn the_folder_that_is_full_is_the_one_that_is_named() {
    for (variable, folder) in [("TMPDIR", "temporary"), ("RUNNER_CACHE", "cache")] {
        let project = doubling(&[""], "");
        // There is room for the sources, but not for what the compiler makes of them.
        project.write(
            "mounts.sh",
            format!("mount -t tmpfs -o size=12k none small || exit\n{variable}=$PROJECT/small \"$RUNNER\" run e.toml"),
        );
        project.append("k.c", "char large[1 << 16] = {[0 ... 65535] = 1};\n");
        let output = project.shell("mkdir small && unshare --map-root-user --mount sh mounts.sh").exits(3);
        output.stderr_has(&format!("the {folder} folder")).stderr_has(&format!("set {variable}"));
    }
}

#[test]
fn fast_math_that_breaks_a_kernel_does_not_break_its_reference_too() {
    let project = TestProject::once(
        "params.opt = ['-O2', '-Ofast', '-O2 -ffast-math']\n\
         [backend.kernel]\nsource = 'sum.c'\nname = 'sum'\nflags = ['{{ opt }}']\nreference.name = 'sum'\nrtol = 1e-6\n\
         args.x = { type = 'f32', shape = 1000000, fill = 0.1, role = 'in' }\nargs.out = { type = 'f32', shape = 1 }",
    );
    project.write(
        "sum.c",
        "void sum(const float *x, float *out) {\n  float sum = 0, lost = 0;\n  for (int i = 0; i < 1000000; i++) {\n\
         float term = x[i] - lost, next = sum + term;\n lost = next - sum - term, sum = next;\n  }\n  *out = sum;\n}\n",
    );
    assert_eq!(column(&project.run(1), "status"), json!(["ok", "wrong", "wrong"]));
}
