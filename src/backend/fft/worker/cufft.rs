//! NVIDIA's FFT library. Like NVRTC it is loaded here, to find the copies in toolkits and pip wheels.

use std::ffi::c_int;
use std::time::Duration;

use libloading::Library;

use super::Executable;
use super::data::Arrays;
use crate::backend::device::{Cuda, CudaBuffer};
use crate::backend::fft::generator::{Direction, Layout, Precision, Problem};
use crate::backend::fft::protocol::Probe;
use crate::host::libraries;
use crate::model::{Failure, Status};

type Handle = c_int;
/// `cufftMakePlanMany64`. The input and the output each have their enclosing extents, a stride and a distance.
type MakePlan = unsafe extern "C" fn(
    Handle,
    c_int,
    *const i64,
    *const i64,
    i64,
    i64,
    *const i64,
    i64,
    i64,
    c_int,
    i64,
    *mut usize,
) -> c_int;
type ExecuteComplex = unsafe extern "C" fn(Handle, *mut u8, *mut u8, c_int) -> c_int;
type ExecuteReal = unsafe extern "C" fn(Handle, *mut u8, *mut u8) -> c_int;

enum Execute {
    Complex(ExecuteComplex, c_int),
    Real(ExecuteReal),
}

pub struct Plan {
    handle: Handle,
    execute: Execute,
    library: Library,
}

/// The newest that the driver can use. Its number is one below that of its CUDA.
fn open() -> Result<Library, String> {
    let cuda = Cuda::major_version()?;
    let files = (11..cuda).rev().flat_map(|major| libraries::cuda_files(&format!("libcufft.so.{major}")));
    // SAFETY: this is NVIDIA's library, in a process that exists to load it.
    files.into_iter().find_map(|path| unsafe { Library::new(path) }.ok()).ok_or_else(|| {
        let wheel = if cuda >= 13 { "nvidia-cufft" } else { "nvidia-cufft-cu12" };
        format!(
            "cuFFT (libcufft.so.{}) is missing; run `pip install {wheel}`, or set CUDA_HOME to a CUDA toolkit",
            cuda - 1
        )
    })
}

/// # Safety
/// `T` must be the function's type in cufft.h.
unsafe fn function<T: Copy>(library: &Library, name: &str) -> Result<T, Failure> {
    // SAFETY: the caller's promise.
    unsafe { library.get::<T>(name) }.map(|it| *it).map_err(|_| Failure::unsupported(format!("cuFFT lacks `{name}`")))
}

fn check(code: c_int) -> Result<(), Failure> {
    let (status, cause) = match code {
        0 => return Ok(()),
        2 => (Status::Unsupported, "it is out of memory"),
        4 | 8 | 14 | 16 => (Status::Unsupported, "it doesn't take this size or layout"),
        // A launch that failed may have poisoned the context.
        _ => (Status::Crashed, "it failed"),
    };
    Err(Failure::new(status, format!("cuFFT error {code}: {cause}")))
}

pub fn probe() -> Probe {
    let (library, mut version) = (open()?, 0);
    // SAFETY: the type is that in cufft.h, and the pointer is to a live integer.
    let asked = unsafe {
        function::<unsafe extern "C" fn(*mut c_int) -> c_int>(&library, "cufftGetVersion")
            .map(|it| it(&raw mut version))
    };
    asked.and_then(check).map_err(|failure| failure.reason)?;
    Ok(format!("cuFFT {}.{}.{}", version / 1_000, version % 1_000 / 100, version % 100))
}

/// cuFFT takes an array as part of a larger packed one, so each stride must be a multiple of the next.
fn embed(layout: &Layout) -> Result<(Vec<i64>, i64, i64), Failure> {
    let own = &layout.dimensions[1..];
    let mut extents = vec![own[0].count as i64];
    for pair in own.windows(2) {
        let extent = pair[0].stride.checked_div(pair[1].stride).filter(|it| it * pair[1].stride == pair[0].stride);
        let extent = extent.filter(|extent| *extent >= pair[1].count);
        extents
            .push(extent.ok_or_else(|| Failure::unsupported("cuFFT needs each stride to be a multiple of the next"))?
                as i64);
    }
    Ok((extents, own[own.len() - 1].stride as i64, layout.dimensions[0].stride as i64))
}

impl Plan {
    pub fn new(problem: &Problem) -> Result<Self, Failure> {
        let library = open().map_err(Failure::unsupported)?;
        let ((from, istride, idist), (to, ostride, odist)) = (embed(&problem.input)?, embed(&problem.output)?);
        let (code, names) = match (problem.real, problem.direction) {
            (false, _) => (0x29, ["C2C", "Z2Z"]),
            (true, Direction::Forward) => (0x2a, ["R2C", "D2Z"]),
            (true, Direction::Backward) => (0x2c, ["C2R", "Z2D"]),
        };
        let is_double = problem.precision == Precision::Double;
        let (code, name) =
            (code + 0x40 * c_int::from(is_double), format!("cufftExec{}", names[usize::from(is_double)]));
        let length: Vec<i64> = problem.length.iter().map(|length| *length as i64).collect();
        let (rank, batch, mut handle, mut work) = (length.len() as c_int, problem.batch as i64, 0, 0);
        // SAFETY: the types are those in cufft.h, and each list has `rank` numbers.
        unsafe {
            let execute = match problem.real {
                true => Execute::Real(function(&library, &name)?),
                false => Execute::Complex(function(&library, &name)?, problem.direction.sign()),
            };
            let make: MakePlan = function(&library, "cufftMakePlanMany64")?;
            check(function::<unsafe extern "C" fn(*mut Handle) -> c_int>(&library, "cufftCreate")?(&raw mut handle))?;
            let (plan, [length, from, to]) =
                (Self { handle, execute, library }, [&length, &from, &to].map(|it| it.as_ptr()));
            check(make(handle, rank, length, from, istride, idist, to, ostride, odist, code, batch, &raw mut work))?;
            Ok(plan)
        }
    }
}

impl Executable<Cuda> for Plan {
    fn run(&self, cuda: &Cuda, arrays: &Arrays<Cuda>, passes: u32) -> Result<Duration, Failure> {
        let [input, output] = [&arrays.input, arrays.output()].map(CudaBuffer::address);
        // SAFETY: the arrays are of the plan's problem. It runs on the default stream, as the events do.
        let pass = |_| unsafe {
            check(match self.execute {
                Execute::Complex(execute, sign) => execute(self.handle, input, output, sign),
                Execute::Real(execute) => execute(self.handle, input, output),
            })
        };
        cuda.time(|| (0..passes).try_for_each(pass))
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the type is that in cufft.h, and the plan is live.
        drop(unsafe {
            function::<unsafe extern "C" fn(Handle) -> c_int>(&self.library, "cufftDestroy").map(|it| it(self.handle))
        });
    }
}
