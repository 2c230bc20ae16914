//! Tests of what kernels that were written for other tuners and libraries need.

use serde_json::json;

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
        "size = 8192\nargs.x = { file = 'x.npy', role = 'in' }\nargs.y = { type = 'f16', shape = 8192, expect = 'y.npy' }\n\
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
        "python3 -c \"import numpy as n; x = n.array([1e3j, 2e3j, 1e3 + 5j], 'c8'); n.save('x', x); n.save('y', 2j * x)\"",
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
