//! `[backend.fft]`: every kind of problem, on each device and by each library.

use serde_json::{Value, json};

use crate::cuda::add_fake_driver;
use crate::lab::{Lab, ONCE, RUNNER, assert_fault, column, number, project};

const DEFAULTS: &str = "batch = 1\ndirection = 'forward'\nreal = false\ninplace = false\nprecision = 'single'\n\
    istride = 'packed'\nidist = 'packed'\nostride = 'packed'\nodist = 'packed'\n";

/// Between them they have every radix, each way of reading and writing lines, and batches that don't fill a vector.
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

/// Long lines, which are split in two.
const SPLIT: [&str; 4] = [
    "length = 8192, batch = 2, split = 128, inplace = true",
    "length = 2401, split = 49, direction = 'backward', precision = 'double', istride = 2",
    "length = 2400, batch = 2, split = 40, real = true",
    "length = [2, 1080], split = 20, real = true, direction = 'backward'",
];

fn study(problems: &[&str], plan: &str, device: &str) -> String {
    let rows: Vec<String> = problems.iter().map(|problem| format!("{{ {problem} }}")).collect();
    format!("[params]\nproblem = [{}]\n{DEFAULTS}{plan}\n[backend.fft]\ndevice = '{device}'\n{ONCE}", rows.join(", "))
}

/// Runs `e.toml`, and expects so many points, all accurate.
#[track_caller]
fn all_right(lab: &Lab, count: usize) -> Vec<Value> {
    let rows = lab.run(0);
    assert_eq!(rows.len(), count);
    for row in &rows {
        assert_eq!(row["status"], "ok", "{row}");
        assert!(number(row, "error") < if row["precision"] == "single" { 4e-7 } else { 1.5e-15 }, "{row}");
    }
    rows
}

/// The points of `e.toml`, with a compiler that first applies a `sed` script to each source.
fn sabotage(lab: &Lab, edit: &str) -> Vec<Value> {
    let script = r#"[ "$1" = --version ] || sed -i "$0" "$1"; exec cc "$@""#;
    let set = format!("backend.fft.compiler={}", json!(["sh", "-c", script, edit]));
    Lab::finish(lab.command(RUNNER).args(["run", "e.toml", "--set", &set])).exits(1);
    lab.rows("show e.toml")
}

/// The shipped experiment, on problems of the test's own.
fn tuning(problems: &str) -> Lab {
    Lab::with(&format!(
        "extends = '{}'\nparams.problem = {problems}\nbackend.fft = {{ device = 'cpu', planning_limit = '10ms' }}\n\
         search.budget = 2\nmeasure.repeat = 2\nobjective.repeat = 6\n",
        project("experiments/fft.toml")
    ))
}

#[test]
fn every_kind_of_problem_is_solved_on_the_cpu_by_the_generator_and_each_library() {
    let plan = "library = ['generated', 'rustfft', 'fftw']\neffort = 'estimate'";
    let rows = all_right(&Lab::with(&study(&PROBLEMS, plan, "cpu")), 3 * PROBLEMS.len());
    let (complex, real) = (&rows[3], &rows[12]);
    let flops = |row: &Value| number(row, "gflops") * number(row, "time") * 1e9;
    assert!((flops(complex) / (5.0 * 187.0 * 187_f64.log2() * 19.0) - 1.0).abs() < 1e-9);
    assert!((flops(real) / (2.5 * 56.0 * 56_f64.log2() * 18.0) - 1.0).abs() < 1e-9);
    assert!(number(complex, "plan_time") > 0.0 && number(complex, "peak_error") > number(complex, "error"));
}

#[test]
fn long_lines_are_split_at_any_width_and_traffic() {
    let plan = "way = [{ width = 2, traffic = 'prefetch' }, { width = 8, traffic = 'stream' }]";
    all_right(&Lab::with(&study(&SPLIT, plan, "cpu")), 2 * SPLIT.len());
}

#[test]
fn the_gpu_kernels_are_right_on_opencl() {
    all_right(&Lab::with(&study(&PROBLEMS[..11], "", "opencl")), 11);
    all_right(&Lab::with(&study(&SPLIT, "layout = 'halved'", "opencl")), SPLIT.len());
    let plan = "radices = [[4, 6, 5]]\nthreads = [6, 24]\ntransforms = 11\nlayout = 'interleaved'";
    all_right(&Lab::with(&study(&["length = 120, batch = 13"], plan, "opencl")), 2);
}

#[test]
fn the_gpu_kernels_compile_for_cuda_and_are_launched() {
    let problems = [SPLIT[1], SPLIT[2], SPLIT[3], "length = [11, 26], split = 0"];
    let lab = add_fake_driver(Lab::with(&study(&problems, "library = 'generated'", "cuda")));
    // The fake computes nothing.
    lab.run(1).iter().for_each(|row| assert_fault(row, "wrong", "never written"));
    assert_eq!(lab.read("calls").matches("cuLaunchKernel").count(), 2 + 2 + 3 + 2);
}

#[test]
fn cufft_is_the_baseline_on_cuda_and_is_given_each_layout() {
    let lab = add_fake_driver(Lab::with(&study(&PROBLEMS, "", "cuda")));
    let build = format!("cc -O1 -shared -fPIC -o lib/libcufft.so.12 '{}' -lm", project("tests/fixtures/fake_cufft.c"));
    lab.shell(&build).exits(0);
    lab.runner("doctor").exits(0).prints("cuFFT 12.3.4");
    let rows = lab.run(0);
    assert!(rows[..11].iter().all(|row| row["status"] == "ok" && row["time"] == 0.004), "{rows:?}");
    assert_fault(&rows[11], "unsupported", "multiple of the next");
    lab.write("e.toml", study(&PROBLEMS[..1], "library = ['generated']", "cuda") + "[objective]\nbaseline = {}");
    lab.edit("e.toml", "['generated']", "['generated', 'fftw']");
    assert_eq!(column(&lab.rows("plan e.toml"), "library"), json!(["generated", "fftw", "cufft"]));
}

#[test]
fn one_wrong_twiddle_factor_is_caught_at_any_length() {
    let problems = [
        "length = 64, batch = 16, split = 0, radices = [16, 4]",
        "length = 131072, split = 256, radices = [16, 16, 16, 8, 4]",
        "length = 131072, split = 256, radices = [16, 16, 16, 8, 4], precision = 'double'",
    ];
    let lab = Lab::with(&study(&problems, "", "cpu"));
    all_right(&lab, 3);
    // One of the last pass, then one between the legs, where it is used once and spoils only a few hundred elements.
    let in_a_pass = "s/root\\[-1\\])/root[-1] + (real)(radix == 4 \\&\\& q == 1 \\&\\& k == 1 ? 1e-4 : 0))/";
    let between_legs = "s/ROTATE(c, s, firsts.*/& static long calls; if (calls++ == 5) c[1] += 1e-3;/";
    for (edit, first) in [(in_a_pass, 0), (between_legs, 1)] {
        sabotage(&lab, edit)[first..].iter().for_each(|row| assert_fault(row, "wrong", "beyond the bound"));
    }
}

#[test]
fn a_plan_that_strays_from_its_elements_is_wrong() {
    let lab = Lab::with(&study(&["length = 8, batch = 2, ostride = 2"], "library = 'generated'", "cpu"));
    for (statement, reason) in [
        ("output[2] = 0", "between the output's elements"),
        ("output[-1] = 0", "outside its arrays"),
        ("input[0] = 1", "changed its input"),
    ] {
        let edit =
            format!("/^void runner_entry/s/; }}/; float *input = runner_a[0], *output = runner_a[1]; {statement}; }}/");
        assert_fault(&sabotage(&lab, &edit)[0], "wrong", reason);
    }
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
        let lab = tuning(&format!("[{{ length = 4 }}, {{ {problem} }}]"));
        lab.runner("run e.toml").exits(2).says("the problem length=").says(name).says(cause);
        assert!(!lab.path("results").exists());
    }
    let lab = Lab::with(&study(&["length = 64"], "radices = [8, 8]", "cpu"));
    lab.runner("plan e.toml").exits(2).says("[[8, 8], [16, 4]]");
    lab.runner("plan e.toml --set 'params.radices=[[8,8]]' --set params.library=mkl")
        .exits(2)
        .says("`library` is `mkl`");
    lab.runner("plan e.toml --set params.tile.offered=true").exits(2).says("offered parameter `tile`");
}

#[test]
fn a_problem_that_is_too_large_or_fails_costs_only_itself() {
    let lab = tuning(
        "[{ length = [65536, 65536, 65536], batch = 4000000000 }, { length = 1024, batch = 1000000000 }, { length = 46 }]",
    );
    let rows = lab.run(0);
    let (small, large): (Vec<Value>, Vec<Value>) = rows.into_iter().partition(|row| row["batch"] == 1);
    large.iter().for_each(|row| assert_fault(row, "unsupported", "memory"));
    assert_eq!((large.len(), column(&small, "status")), (4, json!(["ok", "ok"])));
    let lab = tuning("[{ length = 8 }, { length = 12 }]");
    let broken = "[[override]]\nwhen = 'length == 8'\nbackend.fft.flags = ['-no-such-flag']";
    lab.write("e.toml", lab.read("e.toml") + "params.library = 'generated'\n" + broken);
    lab.runner("run e.toml").exits(1).prints("No winner for length=8");
    assert_eq!(column(&lab.rows("show e.toml --best"), "length"), json!([12]));
}

#[test]
fn plan_lists_the_candidates_and_why_some_are_rejected() {
    let lab = tuning("[{ length = 4096 }, { length = 48, min_wgs = 128, max_wgs = 192 }, { length = 23 }]");
    lab.runner("plan e.toml").exits(0).prints("exhaustive").prints("1 point, by the backend");
    let rejected = lab.rows("plan e.toml --profile opencl --rejected --set 'constraints.small=\"transforms < 100\"'");
    let reasons = column(&rejected, "reason").to_string();
    for reason in
        ["bounds of 64 to 512", "bounds of 128 to 192", "local memory", "idle", "butterflies", "factor 23", "small"]
    {
        assert!(reasons.contains(reason), "no `{reason}`");
    }
    let points = lab.rows("plan e.toml --profile opencl --where 'length == 48'");
    let sizes = points
        .iter()
        .filter(|row| row["reason"].is_null())
        .map(|row| number(row, "threads") * number(row, "transforms"));
    assert!(sizes.clone().count() > 10 && sizes.clone().all(|size| (128.0..=192.0).contains(&size)));
    lab.runner("run e.toml --profile opencl --where 'length == 48' --set search.budget=3")
        .exits(0)
        .prints("3 points (3 ok)");
}

#[test]
fn a_search_starts_with_each_library_once_and_the_default_kernels() {
    let lab = tuning("[{ length = 30, batch = 64 }]");
    lab.runner("run e.toml --set 'params.width=[4,8]' --set 'params.effort=[\"estimate\"]' --set search.budget=5")
        .exits(0);
    let rows = lab.rows("show e.toml --where 'width > 0'");
    assert_eq!(column(&rows, "library"), json!(["fftw", "generated", "generated", "generated"]));
    assert_eq!(column(&rows[1..3], "radices"), json!(["[6,5]", "[6,5]"]));
}

#[test]
fn without_fftw_the_others_still_compete() {
    let lab = tuning("[{ length = 23 }]");
    lab.shell("mkdir lib && echo 'int x;' | cc -shared -xc -o lib/libfftw3f.so.3 -").exits(0);
    let folder = lab.path("lib");
    let lab = lab.env("LD_LIBRARY_PATH", folder);
    lab.runner("run e.toml").exits(0).says("this copy of FFTW lacks").prints("1 point (1 ok)");
    lab.runner("doctor").exits(0).prints("install FFTW");
}

#[test]
fn the_tuners_list_is_a_suite() {
    let lab = tuning("{ file = 'list.json' }");
    let mut list = json!({ "dump_candidates": true, "problems": [
        { "length": [64], "nbatch": 10, "direction": 1, "inplace": true, "precision": "double", "max_wgs": 128 },
        { "length": [8, 4], "real": true, "direction": -1, "full_token": true },
    ] });
    let problems = |list: &Value, names: &[&str]| {
        lab.write("list.json", list.to_string());
        let rows = lab.rows("plan e.toml --where \"library == 'rustfft'\"");
        names.iter().map(|name| column(&rows, name)).collect::<Value>()
    };
    assert_eq!(
        problems(&list, &["batch", "direction", "real", "inplace", "max_wgs", "exact"]),
        json!([[10, 1], ["backward", "forward"], [false, true], [true, false], [128, 512], [false, true]])
    );
    (list["overwrite_max_wgs"], list["force_full_token"]) = (json!(256), json!(true));
    assert_eq!(problems(&list, &["max_wgs", "exact"]), json!([[256, 256], [true, true]]));
    lab.write("list.json", r#"{"problems": [{"length": [8]}, {"length": [8], "nbatchs": 2}]}"#);
    lab.runner("plan e.toml").exits(2).says("problem 2").says("did you mean `nbatch`");
}

#[test]
fn a_spreadsheet_is_a_suite_and_a_slip_in_its_header_is_told() {
    let lab = tuning("{ file = 'suite.csv' }");
    lab.write("suite.csv", "length,batch,nbatch\n\"[4, 6]\",1e1,5\n");
    lab.runner("run e.toml").exits(0).says("doesn't read `nbatch`; did you mean `batch`?");
    let row = &lab.rows("show e.toml --samples")[0];
    let flops = number(row, "gflops") * number(row, "time") * 1e9;
    assert!((flops / (5.0 * 24.0 * 24_f64.log2() * 10.0) - 1.0).abs() < 1e-9, "{row}");
}

#[test]
fn a_lookup_takes_the_exact_problem_then_any_batch_unless_that_is_exact_only() {
    let lab =
        tuning("[{ length = 12, batch = 4 }, { length = 12, batch = 900 }, { length = 20, batch = 4, exact = true }]");
    lab.edit("e.toml", "search.budget = 2", "search.budget = 1\nparams.library = 'generated'");
    lab.runner("run e.toml").exits(0);
    lab.runner("promote e.toml").exits(0);
    let best = |values: &str| lab.rows(&format!("best e.toml --no-tune {values}"));
    assert_eq!(column(&best("--for length=12"), "borrowed_from"), json!([null, null]));
    let borrowed = &best("--for length=12 --for batch=1000")[0];
    assert!(borrowed["batch"] == 1000 && borrowed["borrowed_from"].to_string().contains("batch=900"), "{borrowed}");
    assert_eq!(best("--for length=20 --for batch=4").len(), 1);
    lab.runner("best e.toml --no-tune --for length=20 --for batch=5").exits(1).says("no tuned setting");
    lab.runner("best e.toml --no-tune --for length=12 --for real=true").exits(1);
    // A length that is in no row is one problem, with the file's constants.
    let tuned = lab.rows("best e.toml --for length=30");
    assert_eq!((tuned.len(), &tuned[0]["batch"]), (1, &json!(1)));
}

#[test]
fn an_exported_kernel_builds_into_a_c_program_and_is_right() {
    let lab = tuning("[{ length = 360, batch = 3, istride = 2, odist = 400 }, { length = 23 }]");
    lab.runner("export e.toml --for length=23").exits(1).says("has no source");
    lab.runner("export e.toml --name tuned").exits(2).says("one problem");
    let generated = "--set params.library=generated --set params.traffic=stream";
    lab.runner(&format!("export e.toml --for length=360 {generated} --name tuned --out made"))
        .exits(0)
        .prints("made/tuned.h");
    let program = project("tests/fixtures/use_fft.c");
    for flags in ["-O3 -march=native", "-std=c99 -O1 -fsanitize=address,undefined"] {
        lab.shell(&format!("cc {flags} -Wall -Wextra -Werror -Imade '{program}' made/tuned.c -lm && ./a.out"))
            .exits(0)
            .prints("right");
    }
    lab.runner("export e.toml --for length=360 --profile opencl --set search.budget=1 --out gpu").exits(0);
    let name = "gpu/fft_360_sp_op_complex_fwd_batch_3";
    assert!(lab.read(&format!("{name}.cl")).contains("void fft_360_sp_op_complex_fwd_batch_3_0("));
    lab.shell(&format!("cc -fsyntax-only {name}.h && grep -q '_launches.1.' {name}.h")).exits(0);
    lab.runner(&format!("export '{}'", project("experiments/compress.toml"))).exits(2).says("no source");
}
