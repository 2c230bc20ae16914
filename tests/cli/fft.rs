//! Tests of `[backend.fft]`: every kind of problem, on each device and with each library.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cuda::emulated;
use crate::project::{
    ONCE, RUNNER, TestProject, assert_all, assert_cells, assert_failure, capture, column, number, repo_path,
};

const DEFAULTS: &str = "batch = 1\ndirection = 'forward'\nreal = false\ninplace = false\nprecision = 'single'\n\
    istride = 'packed'\nidist = 'packed'\nostride = 'packed'\nodist = 'packed'\n";

/// Together these cover every radix, each way of reading and writing lines, and batches that don't fill a vector.
const PROBLEMS: [&str; 12] = [
    "length = 1, batch = 3",
    "length = 187, batch = 19",
    "length = 130, batch = 3, direction = 'backward', precision = 'double', inplace = true",
    "length = 24, batch = 21, istride = 21, idist = 1, ostride = 2, odist = 51",
    "length = 56, batch = 18, real = true, inplace = true",
    "length = 45, batch = 17, real = true, precision = 'double'",
    "length = 60, batch = 5, real = true, direction = 'backward', ostride = 3",
    "length = [6, 21], batch = 2, real = true, direction = 'backward', inplace = true",
    "length = [4, 18], batch = 2, real = true, direction = 'backward', precision = 'double'",
    "length = [9, 14], real = true, batch = 2, istride = [20, 1], ostride = [24, 2]",
    "length = [3, 4, 10], batch = 2, direction = 'backward'",
    "length = [16, 12], inplace = true, istride = [1, 17]",
];

/// Problems whose lines are long enough to be split into two shorter transforms.
const SPLIT_PROBLEMS: [&str; 4] = [
    "length = 8192, batch = 2, split = 128, inplace = true",
    "length = 2401, split = 49, direction = 'backward', precision = 'double', istride = 2",
    "length = 2400, batch = 2, split = 40, real = true",
    "length = [2, 1080], split = 20, real = true, direction = 'backward'",
];

/// An experiment that measures each problem once. `plan` holds further parameters.
pub fn study(problems: &[&str], plan: &str, device: &str) -> String {
    let rows: Vec<String> = problems.iter().map(|problem| format!("{{ {problem} }}")).collect();
    format!("[params]\nproblem = [{}]\n{DEFAULTS}{plan}\n[backend.fft]\ndevice = '{device}'\n{ONCE}", rows.join(", "))
}

/// Runs `e.toml`, and checks that it has `count` points and that all are accurate.
#[track_caller]
pub fn run_and_assert_accurate(project: &TestProject, count: usize) -> Vec<Value> {
    let rows = project.run(0);
    assert_eq!(rows.len(), count);
    assert_all(&rows, |row| row["status"] == "ok");
    assert_all(&rows, |row| number(row, "error") < if row["precision"] == "single" { 4e-7 } else { 1.5e-15 });
    rows
}

/// Runs `e.toml` with a compiler that first applies the `sed` script `edit` to each source, and returns the points.
fn run_with_edited_source(project: &TestProject, edit: &str) -> Vec<Value> {
    let script = r#"[ "$1" = --version ] || sed -i "$0" "$1"; exec cc "$@""#;
    let set = format!("backend.fft.compiler={}", json!(["sh", "-c", script, edit]));
    capture(project.command(RUNNER).args(["run", "e.toml", "--set", &set])).exits(1);
    project.rows("show e.toml")
}

/// A project that extends the shipped FFT experiment with these problems and a small budget.
pub fn tuning(problems: &str) -> TestProject {
    TestProject::with(&format!(
        "extends = '{}'\nparams.problem = {problems}\nbackend.fft = {{ device = 'cpu', planning_limit = '10ms' }}\n\
         search.budget = 2\nmeasure.repeat = 2\nobjective.repeat = 6\n",
        repo_path("experiments/fft.toml")
    ))
}

/// The Python environment with PyPI's `mkl` that `scripts/setup` makes.
fn mkl_environment() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache")).join("runner-dev/mkl")
}

fn with_mkl(project: TestProject) -> TestProject {
    project.env("MKLROOT", mkl_environment())
}

#[test]
fn every_kind_of_problem_is_solved_on_the_cpu_by_the_generator_and_each_library() {
    let plan = "library = ['generated', 'rustfft', 'fftw']\neffort = 'estimate'";
    let rows = run_and_assert_accurate(&TestProject::with(&study(&PROBLEMS, plan, "cpu")), 3 * PROBLEMS.len());
    let (complex, real) = (&rows[3], &rows[12]);
    let flops = |row: &Value| number(row, "gflops") * number(row, "time") * 1e9;
    assert!((flops(complex) / (5.0 * 187.0 * 187_f64.log2() * 19.0) - 1.0).abs() < 1e-9);
    assert!((flops(real) / (2.5 * 56.0 * 56_f64.log2() * 18.0) - 1.0).abs() < 1e-9);
    assert!(number(complex, "plan_time") > 0.0 && number(complex, "peak_error") > number(complex, "error"));
}

#[test]
fn every_kind_of_problem_is_solved_by_mkl_and_by_each_library_on_several_threads() {
    let plans = "way = [{ library = 'mkl', threads = 1 }, { library = 'mkl' }, { library = 'rustfft' }, \
        { library = 'fftw' }]\nthreads = 3\neffort = 'estimate'";
    let problems = [&PROBLEMS[..], &["length = 65536", "length = [64, 48], batch = 5, real = true"]].concat();
    run_and_assert_accurate(&with_mkl(TestProject::with(&study(&problems, plans, "cpu"))), 4 * problems.len());
}

#[test]
fn mkl_is_found_in_each_place_and_only_a_broken_copy_is_warned_of() {
    let mkl = mkl_environment();
    for (variable, folder) in
        [("MKLROOT", mkl.clone()), ("VIRTUAL_ENV", mkl.clone()), ("LD_LIBRARY_PATH", mkl.join("lib"))]
    {
        let project = tuning("[{ length = 8 }]").env(variable, folder);
        assert_eq!(project.rows("plan e.toml --profile peers --where \"library == 'mkl'\"").len(), 9, "{variable}");
    }
    // The user's choice of threads doesn't count, even if it can't be loaded.
    with_mkl(TestProject::new())
        .env("MKL_THREADING_LAYER", "TBB")
        .runner_ok("doctor")
        .stdout_has("MKL")
        .stdout_has("with its code for");
    let project = tuning("[{ length = 8 }]");
    project.runner_ok("plan e.toml").stderr_lacks("MKL");
    project.shell_ok("mkdir lib && echo 'int x;' | cc -shared -xc -o lib/libmkl_rt.so.2 -");
    project.env_path("MKLROOT", "").runner_ok("plan e.toml").stderr_has("this copy of MKL lacks");
}

#[test]
fn mkl_has_the_threads_of_its_plan_whatever_the_environment_says() {
    for (threads, other) in [(1, "2"), (2, "1")] {
        let plan = format!("library = 'mkl'\nthreads = {threads}");
        let mut project = with_mkl(TestProject::with(&study(&["length = 256, batch = 512"], &plan, "cpu")));
        for variable in ["MKL_NUM_THREADS", "OMP_NUM_THREADS", "OMP_THREAD_LIMIT"] {
            project = project.env(variable, other);
        }
        // A thread that went on spinning would fail the point.
        let project = project.env("OMP_WAIT_POLICY", "active").env("KMP_BLOCKTIME", "infinite");
        let project = project.env("MKL_VERBOSE", "1").env_path("MKL_VERBOSE_OUTPUT_FILE", "calls");
        run_and_assert_accurate(&project, 1);
        let calls = project.read("calls");
        assert!(calls.contains(&format!("tLim:{threads}")) && !calls.contains(&format!("tLim:{other}")), "{calls}");
    }
}

#[test]
fn fftw_calls_its_own_functions_and_threads_in_a_worker_that_has_loaded_mkl() {
    // Each precision is a library of its own, so one of them is loaded after MKL.
    let problems = ["length = 64", "length = 64, precision = 'double'"];
    let plan = "library = ['mkl', 'fftw']\neffort = 'estimate'\nthreads = 2";
    let project = with_mkl(TestProject::with(&study(&problems, plan, "cpu")));
    let project = project.env("LD_DEBUG", "bindings").env_path("LD_DEBUG_OUTPUT", "bindings");
    run_and_assert_accurate(&project, 4);
    project.shell_ok("grep -q fftwf_plan_with_nthreads bindings.* && grep -q DftiComputeForward bindings.*");
    project.shell("grep -E 'libfftw3.* to .*libmkl|libmkl.* to .*libfftw3' bindings.*").exits(1);
}

#[test]
fn more_threads_than_cores_are_reported() {
    let project =
        TestProject::with(&study(&["length = 8"], "library = 'rustfft'\nthreads = [0, 1, 1000, 5000]", "cpu"));
    project.runner_ok("plan e.toml").stderr_has("more threads than the").stdout_has("at most 1024 threads");
    project.runner_ok("plan e.toml --where 'threads < 2'").stderr_lacks("more threads");
}

#[test]
fn plans_for_two_threads_are_stored_apart_from_those_for_one() {
    let project = tuning("[{ length = 64, batch = 64 }]");
    project.append("e.toml", "params.library = ['rustfft']");
    let threads = |flags: &str| project.column(&format!("best e.toml {flags}"), "threads");
    assert_eq!(threads("--set params.threads=2"), json!([2]));
    project.runner_ok("run e.toml --set 'params.threads=[1,2]'");
    assert_eq!(project.column("show e.toml", "threads"), json!([1, 2]));
    project.runner_ok("promote e.toml");
    project.runner("best e.toml --no-tune").exits(1).stderr_has("no tuned setting");
    assert_eq!(threads(""), json!([1]));
    assert_eq!(threads("--no-tune --set params.threads=2"), json!([2]));
    project.runner_ok("best e.toml --no-tune --set 'params.threads=[2,1]'");

    // An entry may be from a time when `threads` was 0 on a CPU, and the plan had fewer parameters.
    project.shell_ok(r#"sed -i 's/"threads":1,"transforms":0/"threads":0/' results/tuned/e/*"#);
    assert_eq!(threads("--no-tune"), json!([0]));
}

#[test]
fn a_search_starts_from_the_stored_plans_of_other_batches_directions_and_lengths() {
    let project = tuning("[{ length = 48, batch = 64 }]");
    project.append("e.toml", "params.library = 'generated'");
    // This plan is not among the first that a search would try by itself.
    let plan = "split == 0 and radices == [3, 16] and width == 2 and traffic == 'prefetch'";
    let axes = "--set 'params.width=[4,2]' --set params.split=[0]";
    let only = "--set 'params.radices=[[3,16]]' --set 'params.width=[2]' --set 'params.traffic=[\"prefetch\"]'";
    project.runner_ok(&format!("best e.toml {axes} {only}"));
    let second_point = |problem: &str, flags: &str| {
        project.runner_ok(&format!("run e.toml {axes} --set 'params.problem=[{{ {problem} }}]' {flags}"));
        project.rows("show e.toml").swap_remove(1)
    };
    let radices = "--set 'params.radices=[[8,6],[16,3],[3,16]]'";
    for problem in ["length = 48, batch = 32", "length = 48, batch = 64, direction = \"backward\""] {
        second_point(problem, radices);
        assert_eq!(project.rows(&format!("show e.toml --where \"{plan}\"")).len(), 1, "{problem}");
    }
    let radices = "--set 'params.radices=[[10,8],[16,5],[5,16]]'";
    let adapted = second_point("length = 80, batch = 64", radices);
    assert_cells(&adapted, json!({ "radices": "[5,16]", "width": 2, "traffic": "prefetch" }));
    let cold = second_point("length = 80, batch = 64", &format!("{radices} --set search.from_store=false"));
    assert!(cold["radices"] != adapted["radices"] || cold["traffic"] != adapted["traffic"], "{cold}");

    // A run that began without the store's present entries still resumes without measuring.
    let samples = project.rows("show e.toml --samples").len();
    second_point("length = 80, batch = 64", &format!("{radices} --resume"));
    assert_eq!(project.rows("show e.toml --samples").len(), samples);
}

#[test]
fn long_lines_are_split_at_any_width_and_traffic() {
    let plan = "way = [{ width = 2, traffic = 'prefetch' }, { width = 8, traffic = 'stream' }]";
    run_and_assert_accurate(&TestProject::with(&study(&SPLIT_PROBLEMS, plan, "cpu")), 2 * SPLIT_PROBLEMS.len());
}

#[test]
fn the_gpu_kernels_are_accurate_on_opencl() {
    run_and_assert_accurate(&TestProject::with(&study(&PROBLEMS[..11], "", "opencl")), 11);
    run_and_assert_accurate(
        &TestProject::with(&study(&SPLIT_PROBLEMS, "layout = 'halved'", "opencl")),
        SPLIT_PROBLEMS.len(),
    );
    let plan = "radices = [[4, 6, 5]]\nthreads = [6, 24]\ntransforms = 11\nlayout = 'interleaved'";
    run_and_assert_accurate(&TestProject::with(&study(&["length = 120, batch = 13"], plan, "opencl")), 2);
}

#[test]
fn split_transforms_are_accurate_on_cuda() {
    let problems = [SPLIT_PROBLEMS[1], SPLIT_PROBLEMS[2], SPLIT_PROBLEMS[3], "length = [11, 26], split = 0"];
    let project = emulated(TestProject::with(&study(&problems, "library = 'generated'", "cuda")), "cuda");
    run_and_assert_accurate(&project, problems.len());
}

#[test]
fn cufft_is_the_baseline_on_cuda_and_is_given_each_layout() {
    let project = emulated(TestProject::with(&study(&PROBLEMS, "", "cuda")), "cuda").env("EMULATED_GPU_LAUNCH_MS", "4");
    project.runner_ok("doctor").stdout_has("cuFFT 12.3.4");
    let rows = project.run(0);
    assert_all(&rows[..11], |row| row["status"] == "ok" && row["time"] == 0.004);
    assert_failure(&rows[11], "unsupported", "multiple of the next");
    project.write("e.toml", study(&PROBLEMS[..1], "", "cuda"));
    let project = project.env("EMULATED_GPU_FAIL", "cufftMakePlanMany64 2 full");
    project.write("full", "1");
    assert_eq!(project.run(0)[0]["status"], "ok", "a plan that lacked memory once is made again");
    let project = project.env("EMULATED_GPU_FFT_WORK", "1000000000000");
    assert_failure(&project.run(1)[0], "unsupported", "work area");
    project.write("e.toml", study(&PROBLEMS[..1], "library = ['generated']", "cuda") + "[objective]\nbaseline = {}");
    project.edit("e.toml", "['generated']", "['generated', 'fftw']");
    assert_eq!(project.column("plan e.toml", "library"), json!(["generated", "fftw", "cufft"]));
}

#[test]
fn hipfft_is_the_baseline_on_hip_and_generated_kernels_compete() {
    let project = emulated(TestProject::with(&study(&PROBLEMS[..11], "", "auto")), "hip");
    project.runner_ok("doctor").stdout_has("rocFFT 1.0.17");
    run_and_assert_accurate(&project, 11);
    // The worker first makes one small plan, so that starting the library isn't part of a `plan_time`.
    let calls = project.read("calls");
    assert!(calls.matches("warm-up").count() == 1 && calls.contains("warm-up\nhipfftMakePlanMany64"));
    project.write("e.toml", study(&SPLIT_PROBLEMS[1..3], "library = 'generated'", "hip"));
    run_and_assert_accurate(&project, 2);
    project.write("e.toml", study(&PROBLEMS[..1], "library = ['cufft', 'hipfft']", "hip"));
    project.runner_ok("plan e.toml").stdout_has("cufft doesn't run on the device hip");
}

#[test]
fn cufft_without_its_compilers_is_not_a_crash() {
    let failures = [
        (0x11, "unsupported", "can't load NVRTC"),
        (0x12, "build_failed", "NVRTC"),
        (0x13, "build_failed", "nvJitLink"),
    ];
    for (code, status, reason) in failures {
        let project = emulated(TestProject::with(&study(&PROBLEMS[..1], "", "cuda")), "cuda");
        let rows = project.env("EMULATED_GPU_FAIL", format!("cufftMakePlanMany64 {code}")).run(1);
        assert_failure(&rows[0], status, reason);
    }
}

#[test]
fn one_wrong_twiddle_factor_is_caught_at_any_length() {
    let problems = [
        "length = 64, batch = 16, split = 0, radices = [16, 4]",
        "length = 131072, split = 256, radices = [16, 16, 16, 8, 4]",
        "length = 131072, split = 256, radices = [16, 16, 16, 8, 4], precision = 'double'",
    ];
    let project = TestProject::with(&study(&problems, "", "cpu"));
    run_and_assert_accurate(&project, 3);
    // The first edit changes a factor in the last pass. The second changes one between the two halves of a split
    // transform, where it is used once and affects only a few hundred elements.
    let in_a_pass = r"s/w\[0\], w\[1\])/w[0], w[1] + (real)(k == 1 ? 1e-4 : 0))/";
    let between_legs = "s/ROTATE(c, s, scales.*/& static long calls; if (calls++ == 5) c[1] += 1e-3;/";
    for (edit, first) in [(in_a_pass, 0), (between_legs, 1)] {
        run_with_edited_source(&project, edit)[first..]
            .iter()
            .for_each(|row| assert_failure(row, "wrong", "beyond the bound"));
    }
}

#[test]
fn a_plan_that_writes_outside_its_output_elements_is_wrong() {
    let project = TestProject::with(&study(&["length = 8, batch = 2, ostride = 2"], "library = 'generated'", "cpu"));
    for (statement, reason) in [
        ("output[2] = 0", "between the output's elements"),
        ("output[-1] = 0", "outside its arrays"),
        ("input[0] = 1", "changed its input"),
    ] {
        // The first call is the one that verifies the plan.
        for (calls, prefix) in [(0, "it "), (1, "in the timed passes: it ")] {
            let arrays = "static int calls; float *input = runner_a[0], *output = runner_a[1]";
            let edit = format!("/^void runner_entry/s/; }}/; {arrays}; if (calls++ >= {calls}) {statement}; }}/");
            let row = &run_with_edited_source(&project, &edit)[0];
            assert_failure(row, "wrong", reason);
            assert!(row["reason"].as_str().unwrap().starts_with(prefix), "{row}");
        }
    }
}

#[test]
fn a_finalist_keeps_its_fftw_plan_in_new_workers() {
    let plans = "library = 'fftw'\neffort = ['measure', 'patient']";
    let objective = "[objective]\nminimize = 'time'\nrepeat = 3";
    let project = TestProject::with(&(study(&["length = 64"], plans, "cpu") + objective));
    project.run(0);
    let sql = "select count(distinct phase) as phases, count(distinct plan_time) as plans from samples";
    assert_eq!(project.rows(&format!("query '{sql}' e.toml")), [json!({"phases": 2, "plans": 2})]);
}

#[test]
fn a_bad_problem_exits_2_and_is_named() {
    for (problem, name, cause) in [
        ("length = 0", "length=0", "`length` of 0"),
        ("length = [8, 0]", "length=[8,0]", "`length` of 0"),
        ("length = -4", "length=-4", "a whole number from 1"),
        ("length = [2, 2, 2, 2]", "length=[2,2,2,2]", "1 to 3"),
        ("length = 8, batch = 0", "batch=0", "`batch` of 0"),
        ("length = 8, precision = 'half'", "precision=half", "\"single\" or \"double\""),
        ("length = 8, batch = 2, odist = 7", "odist=7", "its output overlap"),
        ("length = [4, 4], istride = [2, 1]", "istride=[2,1]", "its input overlap"),
        ("length = [4, 4], istride = [16, 4, 1]", "length=[4,4]", "one stride for each dimension"),
        ("length = 8, inplace = true, istride = 1, ostride = 2", "ostride=2", "impossible in place"),
        ("length = 8, batch = 2, real = true, inplace = true, idist = 8", "idist=8", "impossible in place"),
        ("length = 8, real = true, inplace = true, istride = 2", "istride=2", "impossible in place"),
    ] {
        let project = tuning(&format!("[{{ length = 4 }}, {{ {problem} }}]"));
        project.runner("run e.toml").exits(2).stderr_has("the problem length=").stderr_has(name).stderr_has(cause);
        assert!(!project.path("results").exists());
    }
    let project = TestProject::with(&study(&["length = 64"], "radices = [8, 8]", "cpu"));
    project.runner("plan e.toml").exits(2).stderr_has("[[8, 8], [16, 4]]");
    let output = project.runner("plan e.toml --set 'params.radices=[[8,8]]' --set params.library=ipp").exits(2);
    output.stderr_has("`library` is `ipp`").stderr_has("| params.library =");
    project.runner("plan e.toml --set params.tile.offered=true").exits(2).stderr_has("offered parameter `tile`");
}

#[test]
fn a_problem_that_is_too_large_or_fails_does_not_affect_the_others() {
    let too_large = "{ length = [65536, 65536, 65536], batch = 4000000000 }, { length = 1024, batch = 1000000000 }";
    let rows = tuning(&format!("[{too_large}, {{ length = 46 }}]")).run(0);
    let (small, large): (Vec<Value>, Vec<Value>) = rows.into_iter().partition(|row| row["batch"] == 1);
    large.iter().for_each(|row| assert_failure(row, "unsupported", "memory"));
    assert_eq!((large.len(), column(&small, "status")), (4, json!(["ok", "ok"])));
    let project = tuning("[{ length = 8 }, { length = 12 }]");
    let broken = "[[override]]\nwhen = 'length == 8'\nbackend.fft.flags = ['-no-such-flag']";
    project.append("e.toml", &format!("params.library = 'generated'\n{broken}"));
    project.runner("run e.toml").exits(1).stdout_has("No winner for length=8");
    assert_eq!(project.column("show e.toml --best", "length"), json!([12]));
}

#[test]
fn plan_lists_the_candidates_and_why_some_are_rejected() {
    let project = tuning("[{ length = 4096 }, { length = 48, min_wgs = 128, max_wgs = 192 }, { length = 67108879 }]");
    project.runner_ok("plan e.toml").stdout_has("exhaustive").stdout_has("1 point, by the backend");
    let rejected =
        project.rows("plan e.toml --profile opencl --rejected --set 'constraints.small=\"transforms < 100\"'");
    let reasons = column(&rejected, "reason").to_string();
    let expected = [
        "bounds of 64 to 512",
        "bounds of 128 to 192",
        "local memory",
        "idle",
        "butterflies",
        "lengths up to",
        "small",
    ];
    for reason in expected {
        assert!(reasons.contains(reason), "no `{reason}`");
    }
    let points = project.rows("plan e.toml --profile opencl --where 'length == 48'");
    let accepted = points.iter().filter(|row| row["reason"].is_null());
    let sizes = accepted.map(|row| number(row, "threads") * number(row, "transforms"));
    assert!(sizes.clone().count() > 10 && sizes.clone().all(|size| (128.0..=192.0).contains(&size)));
    let output = project.runner_ok("run e.toml --profile opencl --where 'length == 48' --set search.budget=3");
    output.stdout_has("3 points (3 ok)");
}

#[test]
fn a_search_starts_with_each_library_once_and_the_default_kernels() {
    let project = tuning("[{ length = 30, batch = 64 }]");
    project.append("e.toml", "constraints.any_machine = \"library != 'mkl'\"");
    project
        .runner_ok("run e.toml --set 'params.width=[4,8]' --set 'params.effort=[\"estimate\"]' --set search.budget=5");
    let rows = project.rows("show e.toml --where 'width > 0'");
    assert_eq!(column(&rows, "library"), json!(["fftw", "generated", "generated", "generated"]));
    assert_eq!(column(&rows[1..3], "radices"), json!(["[6,5]", "[6,5]"]));
}

#[test]
fn without_fftw_the_others_still_compete() {
    let project = tuning("[{ length = 23 }]").env_path("LD_LIBRARY_PATH", "lib");
    project.shell_ok("mkdir lib && echo 'int x;' | cc -shared -xc -o lib/libfftw3f.so.3 -");
    project.runner_ok("run e.toml").stderr_has("this copy of FFTW lacks").stdout_has("2 points (2 ok)");
    project.runner_ok("doctor").stdout_has("install FFTW");
}

#[test]
fn a_problem_list_of_the_rocfft_tuner_is_read_as_a_suite() {
    let project = tuning("{ file = 'list.json' }");
    let mut list = json!({ "dump_candidates": true, "problems": [
        { "length": [64], "nbatch": 10, "direction": 1, "inplace": true, "precision": "double", "max_wgs": 128 },
        { "length": [8, 4], "real": true, "direction": -1, "full_token": true },
    ] });
    let problems = |list: &Value, names: &[&str]| {
        project.write("list.json", list.to_string());
        let rows = project.rows("plan e.toml --where \"library == 'rustfft'\"");
        names.iter().map(|name| column(&rows, name)).collect::<Value>()
    };
    assert_eq!(
        problems(&list, &["batch", "direction", "real", "inplace", "max_wgs", "exact"]),
        json!([[10, 1], ["backward", "forward"], [false, true], [true, false], [128, 512], [false, true]])
    );
    (list["overwrite_max_wgs"], list["force_full_token"]) = (json!(256), json!(true));
    assert_eq!(problems(&list, &["max_wgs", "exact"]), json!([[256, 256], [true, true]]));
    project.write("list.json", r#"{"problems": [{"length": [8]}, {"length": [8], "nbatchs": 2}]}"#);
    project.runner("plan e.toml").exits(2).stderr_has("problem 2").stderr_has("did you mean `nbatch`");
}

#[test]
fn a_csv_is_read_as_a_suite_and_a_typo_in_its_header_is_reported() {
    let project = tuning("{ file = 'suite.csv' }");
    project.write("suite.csv", "length,batch,nbatch\n\"[4, 6]\",1e1,5\n");
    let output = project.runner_ok("run e.toml").stderr_has("doesn't read `nbatch`; did you mean `batch`?");
    // The shipped file's claim is about a problem of another suite.
    output.stdout_lacks("generating_pays");
    let row = &project.rows("show e.toml --samples")[0];
    let flops = number(row, "gflops") * number(row, "time") * 1e9;
    assert!((flops / (5.0 * 24.0 * 24_f64.log2() * 10.0) - 1.0).abs() < 1e-9, "{row}");
}

#[test]
fn a_lookup_takes_the_exact_problem_then_any_batch_unless_that_is_exact_only() {
    let project =
        tuning("[{ length = 12, batch = 4 }, { length = 12, batch = 900 }, { length = 20, batch = 4, exact = true }]");
    project.edit("e.toml", "search.budget = 2", "search.budget = 1\nparams.library = 'generated'");
    project.runner_ok("run e.toml");
    project.runner_ok("promote e.toml");
    let best = |values: &str| project.rows(&format!("best e.toml --no-tune {values}"));
    assert_eq!(column(&best("--for length=12"), "borrowed_from"), json!([null, null]));
    let borrowed = &best("--for length=12 --for batch=1000")[0];
    assert!(borrowed["batch"] == 1000 && borrowed["borrowed_from"].to_string().contains("batch=900"), "{borrowed}");
    assert_eq!(best("--for length=20 --for batch=4").len(), 1);
    project.runner("best e.toml --no-tune --for length=20 --for batch=5").exits(1).stderr_has("no tuned setting");
    project.runner("best e.toml --no-tune --for length=12 --for real=true").exits(1);
    // A length that no row has is tuned as one problem, whose other values are the file's constants.
    let tuned = project.rows("best e.toml --for length=30");
    assert_eq!((tuned.len(), &tuned[0]["batch"]), (1, &json!(1)));
}
