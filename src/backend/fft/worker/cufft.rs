//! cuFFT, NVIDIA's FFT library. Like NVRTC, it is loaded here by path, in order to find the copies in CUDA toolkits and
//! pip wheels.

use std::ffi::c_int;
use std::time::Duration;

use libloading::Library;

use super::Executable;
use super::data::FftArrays;
use crate::backend::device::select::check_limit;
use crate::backend::device::{Cuda, CudaBuffer};
use crate::backend::fft::generator::{Direction, FftProblem, Layout, Precision};
use crate::backend::fft::protocol::LibraryProbe;
use crate::host::libraries;
use crate::model::{Failure, Status};

type Handle = c_int;
/// A list with one extent for each dimension.
type Shape = *const i64;
/// `cufftMakePlanMany64`: the plan, the rank and the lengths; `inembed`, `istride` and `idist`; the same three for the
/// output; then the type of transform, the batch, and where to put the size of the work area.
type MakePlan = unsafe extern "C" fn(Handle, c_int, Shape, Shape, i64, i64, Shape, i64, i64, c_int, i64, Size) -> c_int;
type Size = *mut usize;
type ExecuteComplex = unsafe extern "C" fn(Handle, *mut u8, *mut u8, c_int) -> c_int;
type ExecuteReal = unsafe extern "C" fn(Handle, *mut u8, *mut u8) -> c_int;

/// The function that runs a plan. That for complex transforms also takes the sign of the exponent.
enum Execute {
    Complex(ExecuteComplex, c_int),
    Real(ExecuteReal),
}

pub struct CufftPlan {
    handle: Handle,
    execute: Execute,
    library: Library,
}

/// Loads the newest cuFFT that the driver supports. Its major version is one less than that of its CUDA.
fn open() -> Result<Library, String> {
    let cuda = Cuda::major_version()?;
    let files = (11..cuda).rev().flat_map(|major| libraries::cuda_files(&format!("libcufft.so.{major}")));
    // SAFETY: this is NVIDIA's library, in a process that exists to load it.
    files.into_iter().find_map(|path| unsafe { Library::new(path) }.ok()).ok_or_else(|| {
        let (major, wheel) = (cuda - 1, if cuda >= 13 { "nvidia-cufft" } else { "nvidia-cufft-cu12" });
        format!("cuFFT (libcufft.so.{major}) is missing; run `pip install {wheel}`, or set CUDA_HOME to a CUDA toolkit")
    })
}

/// # Safety
/// `T` must be the function's type in cufft.h.
unsafe fn function<T: Copy>(library: &Library, name: &str) -> Result<T, Failure> {
    // SAFETY: the caller guarantees the type.
    unsafe { library.get::<T>(name) }.map(|it| *it).map_err(|_| Failure::unsupported(format!("cuFFT lacks `{name}`")))
}

fn check(code: c_int) -> Result<(), Failure> {
    let (status, cause) = match code {
        0 => return Ok(()),
        2 => (Status::Lost, "it is out of memory"),
        4 | 8 | 14 | 16 => (Status::Unsupported, "it doesn't take this size or layout"),
        // A failed launch may have made the CUDA context unusable.
        _ => (Status::Crashed, "it failed"),
    };
    Err(Failure::new(status, format!("cuFFT error {code}: {cause}")))
}

pub fn probe() -> LibraryProbe {
    let (library, mut version) = (open()?, 0);
    // SAFETY: the type is that in cufft.h.
    let get_version = unsafe { function::<unsafe extern "C" fn(*mut c_int) -> c_int>(&library, "cufftGetVersion") };
    // SAFETY: the pointer is to a live integer.
    get_version.and_then(|get| check(unsafe { get(&raw mut version) })).map_err(|failure| failure.reason)?;
    Ok(format!("cuFFT {}.{}.{}", version / 1_000, version % 1_000 / 100, version % 100))
}

/// Converts a layout to cuFFT's "advanced data layout": the enclosing extents, the stride and the distance. That
/// describes an array as part of a larger packed one, so each stride must be a multiple of the next.
fn embed(layout: &Layout) -> Result<(Vec<i64>, i64, i64), Failure> {
    let axes = &layout.dimensions[1..];
    let mut extents = vec![axes[0].count as i64];
    for pair in axes.windows(2) {
        let extent = pair[0].stride.checked_div(pair[1].stride).filter(|it| it * pair[1].stride == pair[0].stride);
        match extent.filter(|extent| *extent >= pair[1].count) {
            Some(extent) => extents.push(extent as i64),
            None => return Err(Failure::unsupported("cuFFT needs each stride to be a multiple of the next")),
        }
    }
    Ok((extents, axes[axes.len() - 1].stride as i64, layout.dimensions[0].stride as i64))
}

impl CufftPlan {
    pub fn new(problem: &FftProblem) -> Result<Self, Failure> {
        let library = open().map_err(Failure::unsupported)?;
        let ((from, istride, idist), (to, ostride, odist)) = (embed(&problem.input)?, embed(&problem.output)?);
        // The values of `cufftType`, and the functions that go with them.
        let (code, name) = match (problem.real, problem.direction, problem.precision) {
            (false, _, Precision::Single) => (0x29, "cufftExecC2C"),
            (false, _, Precision::Double) => (0x69, "cufftExecZ2Z"),
            (true, Direction::Forward, Precision::Single) => (0x2a, "cufftExecR2C"),
            (true, Direction::Forward, Precision::Double) => (0x6a, "cufftExecD2Z"),
            (true, Direction::Backward, Precision::Single) => (0x2c, "cufftExecC2R"),
            (true, Direction::Backward, Precision::Double) => (0x6c, "cufftExecZ2D"),
        };
        let length: Vec<i64> = problem.length.iter().map(|length| *length as i64).collect();
        let (rank, batch, mut handle, mut work) = (length.len() as c_int, problem.batch as i64, 0, 0);
        // SAFETY: the types are those in cufft.h, and each list has `rank` numbers.
        unsafe {
            let execute = match problem.real {
                true => Execute::Real(function(&library, name)?),
                false => Execute::Complex(function(&library, name)?, problem.direction.sign()),
            };
            let make: MakePlan = function(&library, "cufftMakePlanMany64")?;
            check(function::<unsafe extern "C" fn(*mut Handle) -> c_int>(&library, "cufftCreate")?(&raw mut handle))?;
            // From here on, returning an error drops the plan, which destroys the handle.
            let plan = Self { handle, execute, library };
            let [length, from, to] = [&length, &from, &to].map(|list| list.as_ptr());
            let mut call = |function: MakePlan| {
                check(function(
                    handle,
                    rank,
                    length,
                    from,
                    istride,
                    idist,
                    to,
                    ostride,
                    odist,
                    code,
                    batch,
                    &raw mut work,
                ))
            };
            let made = call(make);
            // If the arrays and the work area exceed all of the device's memory, waiting won't help.
            if made.as_ref().is_err_and(|failure| failure.status == Status::Lost)
                && function(&plan.library, "cufftGetSizeMany64").and_then(call).is_ok()
            {
                let [input, output] = problem.array_lengths().map(|length| length * problem.precision.bytes());
                let bytes = input + if problem.inplace { 0 } else { output } + work as u64;
                check_limit("bytes of memory, with cuFFT's work area", bytes, Cuda::total_memory()?)?;
            }
            made?;
            Ok(plan)
        }
    }
}

impl Executable<Cuda> for CufftPlan {
    fn run(&self, cuda: &Cuda, arrays: &mut FftArrays<Cuda>, passes: u32) -> Result<Duration, Failure> {
        let [input, output] = [&arrays.input, arrays.output()].map(CudaBuffer::address);
        // SAFETY: the arrays were allocated for the plan's problem.
        let pass = |_| unsafe {
            check(match self.execute {
                Execute::Complex(execute, sign) => execute(self.handle, input, output, sign),
                Execute::Real(execute) => execute(self.handle, input, output),
            })
        };
        // cuFFT uses the default stream, on which the timing events are recorded too.
        cuda.time(|| (0..passes).try_for_each(pass))
    }
}

impl Drop for CufftPlan {
    fn drop(&mut self) {
        // SAFETY: the type is that in cufft.h, and the plan is live.
        drop(unsafe {
            function::<unsafe extern "C" fn(Handle) -> c_int>(&self.library, "cufftDestroy").map(|it| it(self.handle))
        });
    }
}
