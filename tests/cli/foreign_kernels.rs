//! Tests of what kernels that were written for other tuners and libraries need.

use serde_json::json;

use crate::cuda::emulated;
use crate::project::{TestProject, assert_failure, column};

/// A project that calls `k` in a file with this name and text, once for each value of `fault`.
fn faulty(file: &str, source: &str, faults: &str, table: &str) -> TestProject {
    let project = TestProject::once(&format!(
        "params.fault = {faults}\n[backend.kernel]\nsource = '{file}'\nname = 'k'\n{table}"
    ));
    project.write(file, source);
    project
}

#[test]
fn half_precision_arrays_are_filled_read_and_verified() {
    let source = "__kernel void k(__global const half *x, __global half *y, __global half *r, __global ushort *b) {
        int i = get_global_id(0);
        if (fault != 1 || i != 5) vstore_half(vload_half(i, x) * (fault == 2 ? 3.03f : 3.001f), i, y);
        b[i] += fault == 3 ? 0x90 : 0x80;
    }";
    let project = faulty(
        "k.cl",
        source,
        "[0, 1, 2, 3]",
        "size = 8192\nargs.x = { file = 'x.npy', role = 'in' }\n\
         args.y = { type = 'f16', shape = 8192, expect = 'y.npy' }\n\
         args.r = { type = 'f16', shape = 8192, fill = 'random', range = [64, 65], min = 64, max = 64.99 }\n\
         args.b = { type = 'bf16', shape = 8192, fill = 1.5, expect = 'b.npy' }",
    );
    project.shell_ok(
        "python3 -c \"import numpy as n; x = n.linspace(1, 2, 8192).astype('>f2'); n.save('x', x); n.save('y', 3 * x); \
         b = (n.full(8192, 3, 'f4').view('u4') >> 16).astype('u2'); n.save('bits', b); n.save('b', b.view('V2'))\"",
    );
    let rows = project.run(1);
    assert_eq!(rows[0]["status"], "ok");
    assert_failure(&rows[1], "wrong", "y[5] was never written");
    assert_failure(&rows[2], "wrong", "y[0] is 3.029");
    assert_failure(&rows[3], "wrong", "b[0] is 3.25, and should be 3");
    for (set, code, cause) in [
        ("b.expect=bits.npy", 0, ""),
        ("b.fill=1e39", 2, "fits in bf16"),
        ("r.range=[0,1e5]", 2, "fits in f16"),
        ("r.type=bf16", 1, "`r` is an array of bf16"),
        ("r.type=half", 2, "unknown type `half`"),
    ] {
        let line = format!("run e.toml --where fault==0 --set backend.kernel.args.{set}");
        project.runner(&line).exits(code).stderr_has(cause);
    }
}

#[test]
fn complex_numbers_are_compared_by_their_modulus() {
    let source = "#include <complex.h>
        void k(double complex a, const float complex *one, float complex *y) {
            for (int i = 0; i < 3; i++) y[i] = a * y[i] * one[i] + fault * I;
        }";
    let project = faulty(
        "k.c",
        source,
        "[0, 0.001, 1]",
        "args.a = { type = 'c128', value = [0, 2] }\nargs.one = { type = 'c64', shape = 3, fill = 1, role = 'in' }\n\
         args.y = { type = 'c64', file = 'x.npy', expect = 'y.npy' }",
    );
    project.shell_ok(
        "python3 -c \"import numpy as n; x = n.array([1e3j, 2e3j, 1e3 + 5j], 'c8'); \
         n.save('x', x); n.save('y', 2j * x)\"",
    );
    let rows = project.run(1);
    assert_eq!(column(&rows[..2], "status"), json!(["ok", "ok"]));
    assert_failure(&rows[2], "wrong", "y[0, 1] is 1, and should be 0");
}

#[test]
fn vectors_are_passed_by_value_and_in_arrays() {
    let opencl = "__kernel void k(double4 a, __global float4 *y) { y[get_global_id(0)] *= convert_float4(a) + fault; }";
    let c = "typedef double D __attribute__((vector_size(32)));\ntypedef float F __attribute__((vector_size(16)));
        void k(runner_block b, D a, F *y) {
            for (long i = b.x0; i < b.x1; i++) y[i] *= __builtin_convertvector(a, F) + fault;
        }";
    for (file, source) in [("k.cl", opencl), ("k.c", c)] {
        let project = faulty(
            file,
            source,
            "[0, 1]",
            "size = 8\nblock = 4\nargs.a = { type = 'f64x4', value = [12, 6, 4, 3] }\n\
             args.y = { type = 'f32x4', shape = 8, fill = [1, 2, 3, 4], min = 12, max = 12 }",
        );
        let rows = project.run(1);
        assert_eq!(rows[0]["status"], "ok");
        assert_failure(&rows[1], "wrong", "y[0, 0] is 13, above its `max` of 12 (32 of 32");
        let set = "run e.toml --set backend.kernel.args.a";
        project.runner(&format!("{set}.type=f64x2")).exits(2).stderr_has("f64x2 has 2 components");
        project.runner(&format!("{set}.type=f32x4")).exits(1).stderr_has("build_failed");
    }
}

/// A project whose kernel `k` must write `wanted` to `y[0]`. `body` is C or OpenCL, and `head` comes before it.
fn writing(file: &str, params: &str, head: &str, body: &str, wanted: &str) -> TestProject {
    let (kernel, launch) = match file {
        "k.cl" => ("__kernel void k(__global int *y)", "size = [8, 6]\nblock = [4, 2]"),
        _ => ("void k(int *y)", ""),
    };
    let project = TestProject::once(&format!(
        "[params]\n{params}\n[backend.kernel]\nsource = '{file}'\nname = 'k'\n{launch}\n\
         args.y = {{ type = 'i32', shape = 1, min = '{{{{ {wanted} }}}}', max = '{{{{ {wanted} }}}}' }}"
    ));
    project.write(file, format!("{head}\n{kernel} {{\n{body};\n}}\n"));
    project
}

#[test]
fn a_source_gets_the_macros_that_kernel_tuner_defines() {
    let defaults = "#ifndef kernel_tuner\n#define tile 1\n#define block_size_x 64\n\
                    constant int grid_size_y = 9;\n#endif\n#define JOIN(a, b) a##b";
    let body = "*y = tile + 10 * block_size_x + 100 * block_size_y + 1000 * grid_size_y + term + JOIN(step_, x)";
    let params = "tile = [1, 8]\nterm = '2 * other'\nother = 10000\nstep_x = 100000";
    writing("k.cl", params, defaults, body, "123240 + tile").runner_ok("run e.toml").stderr_lacks("same code");
}

#[test]
fn kernel_tuners_names_yield_to_the_sources_own() {
    let body = "const int block_size_x = 5; struct { int grid_size_x; } s = {20};
        *y = block_size_x + s.grid_size_x + block_size_y";
    writing("k.cl", "n = 1", "#define block_size_y 300", body, "325").runner_ok("run e.toml");
}

#[test]
fn an_unroll_count_reaches_its_pragma() {
    let body = "*y = 0;\n#pragma GCC unroll count // tuned\nfor (int i = 0; i < 8; i++) *y += i";
    writing("k.c", "count = [0, 4]", "", body, "28").runner_ok("run e.toml");
}

#[test]
fn a_source_that_redefines_a_parameter_fails_to_build() {
    for file in ["k.c", "k.cl"] {
        let project = writing(file, "tile = [1, 8]", "#include \"defaults.h\"", "*y = 1", "1");
        project
            .write("defaults.h", "/* #define tile 3 */\n#undef tile\n#ifndef tile\n  # define tile \\\n 1\n#endif\n");
        for row in project.run(1) {
            assert_failure(&row, "build_failed", "the source redefines the parameter tile");
            assert_failure(&row, "build_failed", "defaults.h:4");
        }
    }
    let defines = "backend.kernel.defines.T='{{ tile }}'";
    let flags = "backend.kernel.flags=['-DT={{ tile }}']";
    for (head, setting, statuses) in [
        ("#ifndef tile\n#define tile 1\n#endif", "params.n=2", ["ok", "ok"]),
        ("#ifdef STANDALONE\n#define tile 1\n#endif", "params.n=2", ["ok", "ok"]),
        ("#if tile > 4\n#undef tile\n#define tile 4\n#endif", "params.n=2", ["ok", "build_failed"]),
        ("#define n 2", "params.n=2", ["ok", "ok"]),
        ("#define n (1 + 1)", "params.n=2", ["ok", "ok"]),
        ("#define n 3", "params.n=2", ["build_failed", "build_failed"]),
        ("#define T 1", defines, ["build_failed", "build_failed"]),
        ("#define T 1", flags, ["ok", "build_failed"]),
    ] {
        let project = writing("k.c", "tile = [1, 8]", head, "*y = 1", "1");
        project.runner(&format!("run e.toml --set \"{setting}\""));
        assert_eq!(project.column("show e.toml", "status"), json!(statuses), "{head}");
    }
}

#[test]
fn has_include_finds_a_header_beside_the_source() {
    let head = "#if __has_include(\"own.h\") && !__has_include(\"absent.h\")\n#include \"own.h\"\n\
                #else\n#define VALUE 1\n#endif";
    for file in ["k.c", "k.cl"] {
        let project = writing(file, "n = 3", head, "*y = VALUE", "n");
        project.write("own.h", "#define VALUE 3\n");
        project.runner_ok("run e.toml");
    }
}

#[test]
fn an_axis_that_leaves_the_code_as_it_is_gets_a_warning() {
    for file in ["k.c", "k.cl"] {
        let params = "absent = [1, 2]\ndead = [1, 2]\nused = [1, 2]";
        let project = writing(file, params, "", "int unused = dead; *y = used", "used");
        // The bounds would tell the points apart too.
        project.edit("e.toml", "min = '{{ used }}', max = '{{ used }}'", "min = 1, max = 2");
        let output = project.runner_ok("run e.toml").stderr_lacks("`used`");
        output.stderr_has("values of `absent` that were tried all compile to the same code").stderr_has("`dead`");
    }
}

#[test]
fn points_that_differ_only_in_their_launch_or_problem_share_a_build() {
    let project = TestProject::once(
        "[params]\nn = [64, 128]\nwidth = [8, 16]\nfactor = [2, 3]\n[backend.kernel]\nsource = 'k.c'\nname = 'k'\n\
         size = '{{ n }}'\nblock = '{{ width }}'\nargs.n = { type = 'i32', value = '{{ n }}' }\n\
         args.y = { type = 'i32', shape = '{{ n }}' }\n[objective]\nminimize = 'time'\nper = 'n'",
    )
    .env("RUNNER_COMPILER", "sh counting.sh");
    project.write("counting.sh", "test \"$1\" = --version || echo >> compiles\nexec cc \"$@\"\n");
    let source =
        "// Any width works.\nvoid k(runner_block b, int n, int *y) { while (b.x0 < b.x1) y[b.x0++] = factor * n; }";
    project.write("k.c", source);
    project.runner_ok("run e.toml").stderr_lacks("same code");
    assert_eq!(project.read("compiles").len(), 2);
}

#[test]
fn toolkits_and_large_libraries_are_hashed_and_not_inlined() {
    for marker in ["include/cuda_runtime_api.h", "include/nothing.h"] {
        let project = writing("k.c", "tile = 2", "#include <level0.h>", "*y = tile * ANSWER", "42");
        project.edit("e.toml", "name = 'k'", "name = 'k'\nflags = ['-Iinclude']");
        project.write(marker, "");
        // Inlining would repeat the last header 2⁹ times.
        for level in 0..9 {
            let next = format!("#include <level{}.h>\n", level + 1);
            project.write(&format!("include/level{level}.h"), format!("#pragma once\n{next}{next}"));
        }
        project.write("include/level9.h", format!("// {}\n#define ANSWER 21\n", "x".repeat(100_000)));
        project.runner_ok("run e.toml");
        project.edit("include/level9.h", "21", "22");
        project.runner("run e.toml --resume").exits(1).stderr_has("is 44");
    }
}

#[test]
fn a_cpp_template_is_called_by_name() {
    let project = TestProject::once(
        "params.T = 'long'\nparams.count = [2, 3]\n[backend.kernel]\nsource = 'k.cpp'\ndevice = 'cpu'\n\
         name = 'sums::k<T, count>'\nargs.y = { type = 'i64', shape = 1, min = '{{ count }}', max = '{{ count }}' }",
    );
    let source = "#include <vector>\n\
                  namespace sums { template <class T, int N> void k(T *y) { *y = std::vector<T>(N).size(); } }";
    project.write("k.cpp", source);
    project.runner_ok("run e.toml");
}

#[test]
fn a_source_with_c_linkage_is_cpp_and_takes_vectors_of_a_tuned_width() {
    let project = TestProject::once(
        "params.width = [1, 4]\n[backend.kernel]\nsource = 'k.c'\nname = 'k'\n\
         args.y = { type = 'f32x{{ width }}', shape = 1, fill = 2, min = 3, max = 3 }",
    );
    let vector = "typedef float V __attribute__((vector_size(4 * width)));";
    project.write("k.c", format!("{vector}\nextern \"C\" void k(V *y) {{ *y += 1; }}"));
    project.runner_ok("run e.toml");
}

#[test]
fn symbols_reach_a_template_kernel_and_its_references() {
    let source = "__constant__ float weights[8];\nnamespace physics { __constant__ float2 shift; }
        template <class T, int taps> __global__ void k(T *y) {
            T sum = physics::shift.y;
            #pragma unroll loop_unroll_factor_i
            for (int i = 0; i < taps; i++) sum += weights[i];
            y[blockIdx.x * block_size_x + threadIdx.x] = sum;
        }";
    for api in ["cuda", "hip"] {
        let project = TestProject::once(&format!(
            "params = {{ T = 'float', count = [4, 3], loop_unroll_factor_i = 2 }}\n[backend.kernel]\ndevice = '{api}'\n\
             source = 'k.cu'\nname = 'k<T, count>'\nsize = 128\nblock = 64\nargs.y = {{ type = 'f32', shape = 128 }}\n\
             reference = {{ source = 'plain.c', name = 'plain', args = ['weights', 'y'] }}\n[backend.kernel.symbols]\n\
             weights = {{ type = 'f32', shape = 4, fill = 'random' }}\n\
             'physics::shift' = {{ type = 'f32x2', value = [1, 7] }}"
        ));
        let project = emulated(project, api);
        project.write("k.cu", source);
        let plain =
            "void plain(float *w, float *y) { for (int i = 0; i < 128; i++) y[i] = 7 + w[0] + w[1] + w[2] + w[3]; }";
        project.write("plain.c", plain);
        assert_eq!(column(&project.run(1), "status"), json!(["ok", "wrong"]));
        project.edit("e.toml", "[1, 7]", "[1, 8]");
        project.runner("run e.toml --resume").exits(1);
        assert_eq!(project.column("show e.toml", "status"), json!(["wrong", "wrong"]));
        project.edit(
            "e.toml",
            "source = 'plain.c', name = 'plain', args = ['weights', 'y']",
            "name = 'k<T, 4>', block = 64",
        );
        assert_eq!(column(&project.run(1), "status"), json!(["ok", "wrong"]));
        for (set, code, cause) in [
            ("symbols.weights.shape=9", 1, "36"),
            ("symbols.absent={type='i32',value=1}", 1, "absent"),
            ("symbols.weights.role=out", 2, "never read back"),
            ("device=opencl", 2, "only CUDA and HIP"),
        ] {
            let line = format!("run e.toml --where count==4 --set \"backend.kernel.{set}\"");
            project.runner(&line).exits(code).stderr_has(cause);
        }
    }
}

#[test]
fn a_gpu_kernel_takes_half_and_complex_values_and_its_unused_axis_is_found() {
    let source = "#ifdef __HIPCC_RTC__\n#include <hip/hip_fp16.h>\n#else\n#include <cuda_fp16.h>\n#endif
        #ifndef kernel_tuner\n#define tile 1\n#endif
        __global__ void k(__half a, double2 z, __half *y) {
            int unused = tile;
            y[threadIdx.x] = __float2half(__half2float(a) * __half2float(y[threadIdx.x]) + (float)z.y + fault);
        }";
    for api in ["cuda", "hip"] {
        let table = format!(
            "device = '{api}'\nsize = 64\nblock = 64\nargs.a = {{ type = 'f16', value = 1.5 }}\n\
             args.z = {{ type = 'c128', value = [9, 1] }}\n\
             args.y = {{ type = 'f16', shape = 64, fill = 2, min = 4, max = 4 }}"
        );
        let project = emulated(faulty("k.cu", source, "[0, 1]\nparams.tile = [1, 2]", &table), api);
        project.runner("run e.toml").exits(1).stderr_has("values of `tile`").stderr_lacks("values of `fault`");
        assert_eq!(project.column("show e.toml", "status"), json!(["ok", "ok", "wrong", "wrong"]));
        project.runner("run e.toml --set backend.kernel.args.z.type=c64").exits(1).stderr_has("`z` is a scalar c64");
        project.edit("k.cu", "#ifndef kernel_tuner", "#if 1");
        project.runner("run e.toml").exits(1).stderr_has("the source redefines the parameter tile");
    }
}

#[test]
fn a_parameter_may_share_its_name_with_that_of_a_helpers_template() {
    let helper = "template <int N>\nint twice() { if (N) { return 2 * N; } return 0; }";
    let project = writing("k.c", "N = [2, 3]", helper, "*y = 0", "2 * N");
    project.edit("e.toml", "name = 'k'", "name = 'k{{ N }}'");
    let kernels = "extern \"C\" void k2(int *y) { *y = twice<2>(); }\nvoid k3(int *y) { *y = twice<3>(); }";
    project.write("k.c", format!("{helper}\n{kernels}"));
    assert_eq!(column(&project.run(0), "status"), json!(["ok", "ok"]));
    // Without its macro, each of these would get a wrong value or none.
    for rest in ["int other() { return twice<N>(); }", "#if N > 2\n#endif"] {
        project.write("k.c", format!("{helper}\n{kernels}\n{rest}"));
        assert_failure(&project.run(1)[0], "build_failed", "the macro N replaces this template parameter, so rename");
    }
}

#[test]
fn an_array_of_numbers_for_a_pointer_to_vectors_names_the_remedy() {
    for linkage in ["", "extern \"C\""] {
        let source =
            format!("typedef float V __attribute__((vector_size(16)));\n{linkage} void k(V *y) {{ *y += 1; }}");
        let project = faulty("k.c", &source, "0", "args.y = { type = 'f32', shape = 4, fill = 2, min = 3 }");
        assert_failure(&project.run(1)[0], "build_failed", "give the array a `type` such as \"f32x4\"");
        project.edit("e.toml", "'f32', shape = 4", "'f32x4', shape = 1");
        project.runner_ok("run e.toml");
    }
}

#[test]
fn constant_memory_that_nothing_sets_gets_a_warning() {
    let source = "#define CONSTANT __constant__
        __constant__ float given[2] = {1, 2}, forgotten[1 << 2] __attribute__((aligned(16))), braced{3}, unread;
        namespace physics { __constant__ float g; }
        __global__ void k(float *y) { *y = given[0] + forgotten[0] + braced + physics::g; }";
    let table = "size = 1\nblock = 1\nargs.y = { type = 'f32', shape = 1 }\n\
                 symbols.'physics::g' = { type = 'f32', value = 1 }";
    let project = emulated(faulty("k.cu", source, "0", table), "cuda");
    let output = project.runner_ok("run e.toml").stderr_has("nothing sets the `__constant__` variable `forgotten`");
    assert_eq!(output.stderr.matches("nothing sets").count(), 1, "{}", output.stderr);
}

#[test]
fn an_answer_that_is_all_zero_or_unchanged_gets_a_warning() {
    let source = "void k(const float *x, float *y, float *z) { *y = *x; *z += *x; }";
    let table = "reference.name = 'k'\nargs.x = { type = 'f32', shape = 1, fill = 0, role = 'in' }\n\
                 args.y = { type = 'f32', shape = 2 }\nargs.z = { type = 'f32', shape = 1, fill = 5 }";
    let project = faulty("k.c", source, "0", table);
    project.runner_ok("run e.toml").stderr_has("every output is all zero or unchanged");
    project.runner_ok("run e.toml --set backend.kernel.args.x.fill=1").stderr_lacks("all zero");
}
