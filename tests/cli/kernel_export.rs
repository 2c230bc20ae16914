//! Tests of tuned settings and kernels in C programs: the lookup of `best --format c`, and `export`.

use crate::cuda::emulated;
use crate::fft_export::{CUDA_TOOLKIT, cuda_libraries, hip_libraries};
use crate::project::{TestProject, repo_path};

const STRICT: &str = "-Wall -Wextra -Wshadow -Werror";
/// Few samples, and a promotion that ends early, for tests that are not about which setting wins.
const QUICKLY: &str = "--set measure.repeat=2 --set measure.warmup=0 --max-rounds 1";

/// A project whose time is least where `block` is nearest to the expression `ideal`.
fn tunable(params: &str, ideal: &str, objective: &str) -> TestProject {
    TestProject::with(&format!(
        "{params}\nbackend.command.run = ['echo', '{{{{ 1 + (block - ({ideal})) ** 2 }}}}']\n\
         metrics.time.regex = '(.+)'\nmeasure = {{ repeat = 2, warmup = 0 }}\n[objective]\nminimize = 'time'\n\
         {objective}\n"
    ))
}

/// Checks that `e_lookup(n, kind)`, compiled as C and as C++, answers each query as the store does. Returns each answer
/// as `n=N kind=KIND: BLOCK`, which names the entry, or as `none`.
fn assert_lookup_agrees(project: &TestProject, sizes: &[i64], kinds: &[&str]) -> Vec<String> {
    project.runner_ok("best e.toml --out e.h");
    let (mut calls, mut expected) = (String::new(), Vec::new());
    for (n, kind) in sizes.iter().flat_map(|n| kinds.iter().map(move |kind| (n, kind))) {
        calls += &format!("show(e_lookup({n}, \"{kind}\"));\n");
        let output = project.runner(&format!("best e.toml --no-tune --for n={n} --for kind={kind} --format json"));
        let rows: serde_json::Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        let entry = rows[0]["borrowed_from"].as_str().map_or(format!("n={n} kind={kind}"), String::from);
        expected.push(if output.code == 0 { format!("{entry}: {}", rows[0]["block"]) } else { "none".into() });
    }
    let show = "static void show(const e_setting *s) {
        if (s) printf(\"n=%lld kind=%s: %lld\\n\", s->n, s->kind, s->block); else puts(\"none\"); }";
    let main =
        format!("#include <stdio.h>\n#include \"e.h\"\n#include \"e.h\"\n{show}\nint main(void) {{ {calls} }}\n");
    project.write("main.c", main);
    for compiler in ["cc -std=c99 -O2", "c++ -std=c++11 -xc++"] {
        let output = project.shell_ok(&format!("{compiler} -pedantic -Wconversion {STRICT} main.c -lm && ./a.out"));
        assert_eq!(Vec::from_iter(output.stdout.lines()), expected, "{}", project.read("e.h"));
    }
    expected
}

#[test]
fn the_lookup_borrows_from_the_nearest_problem_as_the_store_does() {
    let params = "params = { n = [4, 64, 1024, 536870912, 2147483648], kind = ['a', 'b'], block = [1, 2, 4] }";
    let objective = "per = ['n', 'kind']\nignore = 'n'\nexact = \"n == 64 and kind == 'b'\"";
    let project = tunable(params, "1 if n < 10 else 4", objective);
    let sizes = [200, 64, 1 << 30, -70, 0, 1, 4, 15, 16, 17, 63, 65, 255, 256, 257, 741_455, 741_456, i64::MAX];
    let answers = assert_lookup_agrees(&project, &sizes, &["a", "b", "c"]);
    let expected = ["n=64 kind=a: 4", "n=1024 kind=b: 4", "none", "n=64 kind=a: 4", "n=64 kind=b: 4", "none"];
    assert_eq!(answers[..6], expected, "nearness is by ratio, and an exact entry isn't lent");
    assert_eq!(answers[6], "n=536870912 kind=a: 4", "a tie goes to the smaller");
}

#[test]
fn the_lookup_lends_no_setting_that_the_problem_forbids() {
    let sizes = Vec::from_iter([20, 7].into_iter().chain(-2..34));
    let blocks = "params = { n = [2, 6, 16, 27], kind = 'a', block = [1, 3, 8, 9] }\nderived.rest = 'n % block'";
    let constrained = format!("{blocks}\nconstraints.fits = 'rest == 0 and n // block > 1 and 1 / (n - 12) != 5'");
    let divisors = "params = { n = [6, 16, 27], kind = 'a', block = { values = 'divisors(n)' } }";
    for (params, baseline, first) in [
        (&*constrained, "", ["n=2 kind=a: 1", "n=2 kind=a: 1"]),
        (&*constrained, "baseline.block = 3", ["n=6 kind=a: 3", "n=6 kind=a: 3"]),
        (divisors, "", ["none", "none"]),
    ] {
        let project = tunable(params, "n / 2", &format!("per = ['n', 'kind']\nignore = 'n'\n{baseline}"));
        let answers = assert_lookup_agrees(&project, &sizes, &["a"]);
        assert_eq!(answers[..2], first);
        assert_eq!(answers[2 + 2 + 24], "n=16 kind=a: 8", "27 is nearer to 24, but 9 doesn't divide it");
    }
}

#[test]
fn the_lookup_checks_negative_numbers_and_steps_and_guesses_nothing() {
    let params = "params = { n = [16, 64], kind = 'a', block = { values = 'range(1, n // 2, 7)' } }\n\
        constraints.fits = 'block - n < -1 and (n % 2 == 0 or block == 1)'";
    let project = tunable(params, "n", "per = ['n', 'kind']\nignore = 'n'");
    let answers = assert_lookup_agrees(&project, &[100, 101, 40, 2], &["a"]);
    assert_eq!(answers, ["n=64 kind=a: 29", "n=16 kind=a: 1", "n=16 kind=a: 1", "none"]);
    // As a double, this odd number would be even.
    project.write("main.c", "#include \"e.h\"\nint main(void) { return e_lookup((1LL << 53) + 1, \"a\") != 0; }");
    project.shell_ok("cc main.c -lm && ./a.out");
    project.runner("best e.toml --for 'n=1 MiB'").exits(2).stderr_has("`1 MiB` is text");
}

#[test]
fn the_lookup_follows_the_store_across_problems_and_without_borrowing() {
    let params = "params = { n = [4, 64], kind = ['a', 'b'], block = [1, 2, 4] }";
    for (objective, answer) in [
        ("per = 'n'\nacross = 'kind'\nignore = 'n'", "n=64 kind=a: 4"),
        ("per = ['n', 'kind']\nignore = ['n', 'kind']", "n=64 kind=a: 4"),
        ("per = 'kind'\nacross = 'n'", "none"),
        ("per = ['n', 'kind']", "none"),
    ] {
        let project = tunable(params, "n", objective);
        assert_eq!(assert_lookup_agrees(&project, &[50, 4, 9, 64], &["c", "a", "b"])[0], answer);
    }
}

#[test]
fn the_lookup_has_every_current_entry_and_no_stale_one() {
    let params = "params = { n = [4, 64], kind = 'a', block = [1, 2, 4] }";
    let project = tunable(params, "n / 8", "per = ['n', 'kind']\nignore = 'n'");
    project.runner_ok("best e.toml --for n=8");
    project.runner_ok("best e.toml --for n=16 --force");
    project.runner_ok("best e.toml --force");
    project.edit("e.toml", "n / 8", "n / 8 if n != 8 else 9");
    let answers = assert_lookup_agrees(&project, &[8, 9, 16], &["a"]);
    assert_eq!(answers, ["none", "n=16 kind=a: 2", "n=16 kind=a: 2"]);
}

#[test]
fn the_lookup_borrows_nothing_where_it_cannot_check_a_constraint() {
    let params = "params = { n = [4, 64], block = [1, 2] }\nconstraints.odd = 'block in divisors(n)'";
    let project = tunable(params, "n", "per = 'n'\nignore = 'n'");
    project.runner_ok("best e.toml --name tuned --out e.h").stderr_has("`tuned_lookup` finds only").stderr_has("`odd`");
    project
        .write("main.c", "#include \"e.h\"\nint main(void) { return tuned_lookup(4)->block != 2 || tuned_lookup(5); }");
    project.shell_ok(&format!("cc {STRICT} main.c && ./a.out"));
    project.runner("best e.toml --name tuned").exits(2).stderr_has("--format c");
    project.runner("best e.toml --name tuned --for n=4 --format c").exits(2).stderr_has("there is one");
}

#[test]
fn the_header_keeps_text_as_text_and_its_macros_as_they_were() {
    let params = r#"params = { int = ['a"*/\??/', "é\n"], fast = true, rate = [0.5, 2], block = [1, 2] }
        derived = { class = "int ~ '%'", shape = '[block, 3]' }"#;
    let project = tunable(params, "2", "per = ['int', 'fast', 'rate']\nignore = 'rate'");
    project.runner_ok("best e.toml --out e.h");
    let main = r#"#include "e.h"
        #if rate != 7 || int____fast_true_rate_0_5_block != 2
        #error
        #endif
        int main(void) {
            const e_setting *odd = e_lookup("a\"*/\\?\?/", 5, 1.5);
            return strcmp(odd->class_, "a\"*/\\?\?/%") || odd->shape[1] != 3 || !e_lookup("é\n", 1, 0) || e_lookup("é\n", 0, 2);
        }"#;
    project.write("main.c", main);
    for compiler in ["cc -std=c99", "c++ -xc++"] {
        project.shell_ok(&format!("{compiler} {STRICT} -Drate=7 main.c -lm && ./a.out"));
    }
}

#[test]
fn the_shipped_kernel_is_exported_with_its_winning_setting() {
    let project = TestProject::new();
    project.runner_ok("init --example transpose");
    let flags = format!("--set params.n=100 --set params.tile_width=[8,64] --set params.tile_height=[8,16] {QUICKLY}");
    let written = project.runner_ok(&format!("export transpose.toml {flags} --out made")).stdout;
    assert_eq!(written, "made/transpose_tuned.h\nmade/transpose_tuned.c\nmade/transpose_tuned.flags\n");
    let best = &project.rows(&format!("best transpose.toml {flags} --no-tune"))[0];
    assert!(project.read("made/transpose_tuned.c").contains(&format!("#pragma GCC unroll {}\n", best["unroll"])));
    assert!(project.read("made/transpose_tuned.flags").starts_with("-O3\n"));
    let main = format!(
        "#include \"made/transpose_tuned.h\"\nstatic float in[10000], out[10000];\nint main(void) {{
            for (int i = 0; i < 10000; i++) in[i] = i + 1;
            transpose_tuned(in, out);
            for (int i = 0; i < 10000; i++) if (out[i] != in[i % 100 * 100 + i / 100]) return 1;
            return TRANSPOSE_TUNED_PARAM_tile_width != {};\n}}\n",
        best["tile_width"]
    );
    project.write("main.c", main);
    let files = "made/transpose_tuned.c @made/transpose_tuned.flags";
    for more in ["-fopenmp", "-std=c99 -fsanitize=address,undefined"] {
        project.shell_ok(&format!("cc {STRICT} {more} main.c {files} && ./a.out"));
    }
    project.shell_ok(&format!("cc -c {files} && c++ {STRICT} -xc++ main.c -xnone transpose_tuned.o && ./a.out"));

    let source = project.read("kernels/transpose.c");
    let onto_source = format!("export transpose.toml {flags} --out kernels --name transpose");
    project.runner(&onto_source).exits(2).stderr_has("own sources");
    assert!(project.read("kernels/transpose.c") == source && !project.path("kernels/transpose.h").exists());
}

#[test]
fn the_exports_of_several_problems_link_into_one_program() {
    let project = TestProject::with(
        r#"params = { factor = [2, 3], tile = [4, 16], parallel = true, note = '*/ "??/' }
        objective = { minimize = 'time', per = ['factor', 'note'] }
        [backend.kernel]
        source = 'k.cpp'
        flags = ['-Imy headers', '-DOFFSET="a b"[0] - 96', '-fopenmp']
        threads = 2
        launch = [{ name = 'ops::scale<float>', args = ['y', 'x', 'a'], size = [10, 3], block = ['{{ tile }}', 2] },
                  { name = 'shift', args = ['y', 'by', 'step'], size = 1 }]
        [backend.kernel.args]
        a = { type = 'f32', value = 1.5 }
        by = { type = 'i8', value = -3 }
        x = { type = 'f32', shape = 30, fill = 1, role = 'in' }
        y = { type = 'f32', shape = 30 }
        step = { type = 'pass' }"#,
    );
    project
        .write("my headers/times.h", "inline __attribute__((noinline)) float times(float x) { return factor * x; }\n");
    let source = "#include <algorithm>\n#include \"times.h\"\nint calls = parallel;
        namespace ops { template <class T> void scale(runner_block b, T *y, const T *x, T a) {
            for (long j = b.y0; j < b.y1; j++)
                for (long i = b.x0; i < b.x1; i++) y[10 * j + i] = a * times(x[10 * j + i]) + OFFSET;
        } }
        void shift(runner_block, float *y, signed char by, int step) { y[29] += by * calls + std::min(step, 9); }";
    project.write("k.cpp", source);
    let written = project.runner_ok(&format!("export e.toml --out made {QUICKLY}")).stdout;
    let names = Vec::from_iter(written.lines().filter_map(|path| path.strip_prefix("made/")?.strip_suffix(".h")));
    let [two, three] = names[..] else { panic!("{written}") };
    let main = format!(
        "#include <stdio.h>\n#include \"{two}.h\"\n#include \"{three}.h\"\nint main(void) {{ float x[30], y[30], z[30];
            for (int i = 0; i < 30; i++) x[i] = i;
            {two}(1, x, y, 0), {three}(10, x, z, 5);
            printf(\"%g %g %g %g\", y[13], y[29], z[13], z[29]); }}"
    );
    project.write("made/main.c", main);
    let build = format!("cc {STRICT} main.c {two}.cpp {three}.cpp @{two}.flags");
    assert_eq!(project.shell_ok(&format!("rm -r k.cpp my* && cd made && {build} && ./a.out")).stdout, "27 56 391 873");
}

#[test]
fn exports_share_no_table_helper_or_flag() {
    let project = TestProject::with(
        r#"params = { factor = [2, 3], tile = [4, 16] }
        objective = { minimize = 'time', per = 'factor', ignore = 'factor' }
        [backend.kernel]
        source = 'k.cpp'
        name = 'fill'
        flags = ['-std=c++17', '-DOWN={{ factor }}', "-D{{ 'ODD' if factor == 3 else 'EVEN' }}"]
        size = 1
        args.at = { type = 'f32', value = 0 }
        args.y = { type = 'f32', shape = 6 }"#,
    );
    let source = "#include <array>\n#include <cmath>
        inline constexpr std::array<float, 2> table = {factor, 0};
        namespace fast { inline float steps[2] = {factor, 0}; inline float exp(float x) { return x + tile - tile; } }
        struct twin { float x; }; inline twin sqrt(twin t) { return {std::sqrt(t.x)}; }
        #define HELPER(name) inline __attribute__((noinline)) float name##_of(float x) { return x + factor; }
        HELPER(sum)
        #ifndef same
        inline float same(float x) { return x; }
        #endif
        void fill(runner_block, float at, float *y) {
            y[0] = table[(int)at], y[1] = fast::exp(fast::steps[(int)at]), y[2] = sum_of(at), y[3] = same(OWN);
            y[4] = sqrt(twin{factor * factor + at}).x * std::exp(at);
        #ifdef ODD
            y[5] = 3;
        #else
            y[5] = 2;
        #endif
        }";
    project.write("k.cpp", source);
    project.runner_ok(&format!("export e.toml {QUICKLY}")).stderr_lacks("prefix");
    let [two, three] = ["fill_tuned_factor_2", "fill_tuned_factor_3"];
    let main = format!(
        "#include <stdio.h>\n#include \"{two}.h\"\n#include \"{three}.h\"\nint main() {{ float y[12];
            {two}(0, y), {three}(0, y + 6);
            for (float value : y) printf(\"%g\", value); }}"
    );
    project.write("main.cpp", main);
    let build = format!("c++ main.cpp {two}.cpp {three}.cpp @{two}.flags @{three}.flags && ./a.out");
    assert_eq!(project.shell_ok(&build).stdout, "222222333333");

    project.runner_ok(&format!("export e.toml --for factor=5 --name five {QUICKLY}"));
    assert!(project.read("five.h").contains("is borrowed from factor=3"));
}

#[test]
fn an_export_warns_of_what_keeps_its_name_and_still_builds() {
    let project = TestProject::with(
        "objective.minimize = 'time'\n[backend.kernel]\nsource = 'k.cpp'\nname = 'fill'\nsize = 1\n\
         args.y = { type = 'f64', shape = 1 }",
    );
    let source = "#include <cmath>\ndouble sqrt(double x, int times) { return times * std::sqrt(x); }
        void fill(runner_block, double *y) { *y = sqrt(9.0, 2); }";
    project.write("k.cpp", source);
    project.runner_ok(&format!("export e.toml {QUICKLY}")).stderr_has("`sqrt` can't get a prefix");
    project.write("main.cpp", "#include \"fill_tuned.h\"\nint main() { double y; fill_tuned(&y); return y != 6; }");
    project.shell_ok("c++ main.cpp fill_tuned.cpp @fill_tuned.flags && ./a.out");
}

/// Tunes and exports two launches on a GPU, and builds `a.out` from them and `check_kernel_export.c`.
fn build_for_gpu(device: &str, file: &str, source: &str, more: &str, libraries: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params = {{ n = 100, lanes = [16, 32] }}\nobjective.minimize = 'time'\n[backend.kernel]\ndevice = '{device}'\n\
         source = '{file}'\nsize = '{{{{ n }}}}'\nblock = '{{{{ lanes }}}}'\nflags = ['-DTWO=2']\npasses = 1\n\
         args.n = {{ type = 'i32', value = '{{{{ n }}}}' }}\nargs.a = {{ type = 'f32', value = 1 }}\n\
         args.plan = {{ type = 'f32x2', value = [0, 1] }}\n\
         args.x = {{ type = 'f32', shape = 100, fill = 'random', role = 'in' }}\n\
         args.y = {{ type = 'f32', shape = 100 }}\n{more}\n"
    ));
    project.write(file, source);
    let project = if device == "opencl" { project } else { emulated(project, device) };
    project.runner_ok(&format!("export e.toml --name tuned {QUICKLY}")).stdout_has("tuned_host.c");
    assert!(project.read("tuned.flags").starts_with("-DTWO=2\n"));
    project.shell_ok(&format!("echo '#include \"tuned.h\"' | c++ {STRICT} -fsyntax-only -I. -xc++ -"));
    let (program, api) = (repo_path("tests/fixtures/check_kernel_export.c"), device.to_uppercase());
    project.shell_ok(&format!("cc -std=c99 {STRICT} -D{api} -I. '{program}' tuned_host.c {libraries}"));
    project
}

#[test]
fn an_opencl_kernel_is_exported_with_a_launcher() {
    let source = "/* \"é\" ??/ \\ */
        __kernel void scale(int n, float a, float2 plan, __global const float *x, __global float *y, __local float *tile) {
            int i = get_global_id(0), t = lanes - 1 - get_local_id(0);
            tile[t] = i < n ? x[i] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            if (i < n) y[i] = TWO * a * tile[t] + plan.y;
        }
        __kernel void add(__global float *y, int n) { if (get_global_id(0) < n) y[get_global_id(0)] += 5; }";
    let add = "{ name = 'add', args = ['y', 'n'] }";
    let launches = format!("launch = [{{ name = 'scale', shared_memory = '{{{{ 4 * lanes }}}}' }}, {add}, {add}]");
    let project = build_for_gpu("opencl", "k.cl", source, &launches, "-l:libOpenCL.so.1");
    project.shell_ok("./a.out").stdout_has("right");
}

/// A template in a namespace, which uses a standard header, constant memory and dynamic shared memory.
const CUDA_SOURCE: &str = "#include <stdint.h>
__constant__ float weights[2];
__constant__ int which;
namespace ops { template <class T> __global__ void scale(int n, T a, float2 plan, const T *x, T *y) {
    extern __shared__ float tile[];
    int32_t i = blockIdx.x * lanes + threadIdx.x;
    tile[threadIdx.x] = i < n ? x[i] : 0;
    if (i < n) y[i] = TWO * a * tile[threadIdx.x] + plan.y;
} }
__global__ void add(float *y, int n) { int i = blockIdx.x * lanes + threadIdx.x; if (i < n) y[i] += weights[which]; }
";
const CUDA_LAUNCHES: &str = "launch = [{ name = 'ops::scale<float>', shared_memory = 60000 },
    { name = 'add', args = ['y', 'n'] }, { name = 'add', args = ['y', 'n'] }]
    symbols = { weights = { type = 'f32', shape = 2, fill = 1 }, which = { type = 'i32', value = 1 } }";

#[test]
fn a_cuda_kernel_is_exported_with_a_launcher() {
    let source = format!("#include <cuda_fp16.h>\n{CUDA_SOURCE}");
    let libraries = format!("-DTOOLKIT_INCLUDE=\\\"{CUDA_TOOLKIT}/include\\\" {}", cuda_libraries());
    let project = build_for_gpu("cuda", "k.cu", &source, CUDA_LAUNCHES, &libraries);
    project.shell_ok("./a.out && EMULATED_GPU_ARCH=sm_990 ./a.out").stdout_has("right\nright");
    project.shell("EMULATED_GPU_FAIL='cuLaunchKernel 2' ./a.out").exits(1).stdout_has("tuned_run");
    assert!(project.read("tuned.flags").contains("--gpu-architecture=sm_"));
}

#[test]
fn a_hip_kernel_is_exported_with_a_launcher() {
    let project = build_for_gpu("hip", "k.cu", CUDA_SOURCE, CUDA_LAUNCHES, &hip_libraries());
    project.shell_ok("./a.out").stdout_has("right");
}
