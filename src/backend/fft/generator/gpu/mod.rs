//! Writes CUDA or OpenCL source, with one kernel for each leg of each sweep.
//!
//! A block transforms several lines, with a group of threads for each ([`BlockShape`]). A thread loads the inputs of
//! its butterflies from global memory into registers. Between two Stockham passes, the threads exchange their values
//! through local memory, and after the last pass they store them. In a split sweep, the first kernel also multiplies by
//! the four-step twiddle factors and writes to the work array, and the second reads from there. [`LegKernel`] writes
//! one kernel. HIP takes the CUDA source: threads meet only at barriers, so the size of a warp doesn't matter.
//!
//! A convolution that isn't split is one kernel, which runs its passes twice. A split one is three: its second transform
//! takes the legs in reverse order, so the middle kernel can end the first transform and begin the second.

mod kernel;
mod shape;
mod transfer;

use self::kernel::{LegAccess, LegKernel};
use self::shape::BlockShape;
pub use self::shape::{check, max_leg_length, thread_counts};
use super::butterfly;
use super::plan::{Design, Threads};
use super::problem::{FftProblem, Precision};
use super::program::{GeneratedProgram, ProgramArray, ProgramStep};
use super::roots::RootTable;
use super::sweep::{BatchLoop, LineAccess, LineFormat, Sweep};
use crate::backend::device::protocol::Geometry;

/// The kernels are written in terms of these macros, so that the same text serves for both APIs.
const CUDA_MACROS: &str = "#define INLINE static __device__ __forceinline__
#define KERNEL(size) extern \"C\" __global__ __launch_bounds__(size)
#define GLOBAL
#define LOCAL __shared__
#define THREAD ((int)threadIdx.x)
#define BLOCK ((long)blockIdx.x)
#define BARRIER __syncthreads()
";

const OPENCL_MACROS: &str = "#define INLINE static inline __attribute__((always_inline))
#define KERNEL(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1)))
#define GLOBAL __global
#define LOCAL __local
#define THREAD ((int)get_local_id(0))
#define BLOCK ((long)get_group_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
";

const COMMON_MACROS: &str = "#define UNROLLED _Pragma(\"unroll\")
#define ROTATE(re, im, at) { const pair w = *(GLOBAL const pair *)(roots + (at)); const value turned = re * w.x - im * w.y; im = im * w.x + re * w.y, re = turned; }

";

pub fn generate(problem: &FftProblem, design: &Design, mapping: Threads, name: &str) -> GeneratedProgram {
    let real = problem.precision.c_type();
    let is_double = problem.precision == Precision::Double && !mapping.is_cuda;
    let extension = if is_double { "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" } else { "" };
    let macros = if mapping.is_cuda { CUDA_MACROS } else { OPENCL_MACROS };
    let butterflies = butterfly::definitions(problem, design);
    let source =
        format!("{extension}typedef {real} value;\ntypedef {real}2 pair;\n{macros}{COMMON_MACROS}{butterflies}");
    let mut program = GeneratedProgram { source, steps: Vec::new(), roots: RootTable::new(problem.direction), work: 1 };
    for sweep in Sweep::all(problem) {
        let (kernels, work) = kernels(&sweep, design, mapping, problem.precision);
        program.work = program.work.max(work);
        for kernel in kernels {
            let name = format!("{name}_{}", program.steps.len());
            program.source += &kernel.text(&name, &mut program.roots);
            let block = kernel.shape.threads * kernel.shape.transforms;
            let size = kernel.lines().div_ceil(kernel.shape.transforms).saturating_mul(block);
            program
                .steps
                .push(ProgramStep { name, geometry: Some(Geometry { size: [size, 1, 1], block: [block, 1, 1] }) });
        }
    }
    program
}

/// A sweep's kernels, in the order in which they run, and the length of the work array that they need.
fn kernels<'a>(
    sweep: &'a Sweep,
    design: &'a Design,
    mapping: Threads,
    precision: Precision,
) -> (Vec<LegKernel<'a>>, u64) {
    let (legs, convolution) = (&design.legs[sweep.axis], design.convolutions[sweep.axis]);
    // The work array holds the intermediate result of every line, packed.
    let work = LineAccess { array: ProgramArray::Work, format: LineFormat::Complex, stride: 2 };
    let (mut in_work, mut size) = (sweep.loops.clone(), 2 * convolution.map_or(sweep.length, |it| it.padded));
    for it in in_work.iter_mut().rev() {
        (it.from, it.to, size) = (size, size, size.saturating_mul(it.count));
    }
    let kernel = |leg, ends: [(LineAccess, [u64; 2]); 2], applies_filter| {
        let [from, to] = ends.map(|(line, _)| if line.array == ProgramArray::Work { &in_work } else { &sweep.loops });
        let loops = from.iter().zip(to).map(|(from, to)| BatchLoop { to: to.to, ..*from }).collect();
        let accesses = ends.map(|(line, steps)| LegAccess { line, steps });
        let shape = BlockShape::new(design, mapping, leg, precision);
        LegKernel { sweep, convolution, applies_filter, leg, shape, layout: mapping.layout, loops, accesses }
    };
    let [first, second] = &legs[..] else {
        let whole = [sweep.source, sweep.target].map(|line| (line, [1, 0]));
        return (vec![kernel(&legs[0], whole, convolution.is_some())], 0);
    };
    let (columns, rows) = ([second.length, 1], [1, second.length]);
    let mut kernels = vec![kernel(first, [(sweep.source, columns), (work, columns)], false)];
    if convolution.is_some() {
        kernels.push(kernel(second, [(work, rows), (work, rows)], true));
        kernels.push(kernel(first, [(work, columns), (sweep.target, columns)], false));
    } else {
        kernels.push(kernel(second, [(work, rows), (sweep.target, [first.length, 1])], false));
    }
    (kernels, size)
}
