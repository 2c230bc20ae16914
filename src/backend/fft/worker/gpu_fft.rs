//! cuFFT and hipFFT, the FFT libraries of CUDA and HIP. hipFFT copies cuFFT's functions and constants, so only the
//! prefix of the names differs.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use libloading::Library;

use super::Executable;
use super::data::FftArrays;
use crate::backend::device::protocol::Api;
use crate::backend::device::select::check_limit;
use crate::backend::device::{Gpu, GpuBuffer, Hardware};
use crate::backend::fft::generator::{Direction, FftLibrary, FftProblem, Layout, Precision};
use crate::backend::fft::protocol::LibraryProbe;
use crate::host::libraries;
use crate::model::{Bindings, Failure, Status, Value};

/// hipFFT's is a pointer. cuFFT's is an `int`, which is passed in the low half of the same register.
type Handle = usize;
/// A list with one extent for each dimension.
type Shape = *const i64;
/// `MakePlanMany64`: the plan, the rank and the lengths; `inembed`, `istride` and `idist`; the same three for the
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

struct GpuFft {
    kind: FftLibrary,
    library: Library,
}

pub struct GpuFftPlan {
    fft: &'static GpuFft,
    handle: Handle,
    execute: Execute,
    plan_time: Duration,
}

impl GpuFft {
    /// Loads the first copy of the library that can serve this GPU.
    fn open(hardware: Hardware) -> Result<Self, String> {
        let (kind, files, missing) = if hardware.api() == Api::Hip {
            let missing = "hipFFT (libhipfft.so.0) is missing; install ROCm's package `hipfft`, or set ROCM_PATH";
            (FftLibrary::Hipfft, libraries::rocm_files("libhipfft", &[0]), missing.into())
        } else {
            // cuFFT's major version is one less than that of its CUDA.
            let majors: Vec<i32> = hardware.cuda_versions().iter().map(|cuda| cuda - 1).collect();
            let (major, wheel) = (majors[0], if majors[0] == 11 { "nvidia-cufft-cu12" } else { "nvidia-cufft" });
            let remedy = format!("run `pip install {wheel}`, or set CUDA_HOME to a toolkit of CUDA {}", major + 1);
            let missing = format!("cuFFT (libcufft.so.{major}) is missing; {remedy}");
            (FftLibrary::Cufft, libraries::cuda_files("libcufft", &majors), missing)
        };
        // SAFETY: this is the vendor's library, in a process that exists to load it.
        let library = files.iter().find_map(|path| unsafe { Library::new(path) }.ok()).ok_or(missing)?;
        Ok(Self { kind, library })
    }

    /// # Safety
    /// `T` must be the function's type in cufft.h and hipfft.h.
    unsafe fn function<T: Copy>(&self, name: &str) -> Result<T, Failure> {
        let name = format!("{}{name}", self.kind.name());
        // SAFETY: the caller guarantees the type.
        let function = unsafe { self.library.get::<T>(name.as_str()) };
        function.map(|it| *it).map_err(|_| Failure::unsupported(format!("{} lacks `{name}`", self.kind.title())))
    }

    fn check(&self, code: c_int) -> Result<(), Failure> {
        let (status, cause) = match code {
            0 => return Ok(()),
            0x2 => (Status::Lost, "it is out of memory"),
            // hipFFT answers 0xc, a "parse error", if rocFFT can make no plan.
            0x4 | 0x8 | 0xc | 0xe | 0x10 => (Status::Unsupported, "it doesn't take this size or layout"),
            // cuFFT compiles some plans when they are made.
            0x11 => (Status::Unsupported, "it can't load NVRTC or nvJitLink; put its CUDA's on LD_LIBRARY_PATH"),
            0x12 => (Status::BuildFailed, "NVRTC failed to compile its kernels; take both from one CUDA release"),
            0x13 => (Status::BuildFailed, "nvJitLink failed to link its kernels; take both from one CUDA release"),
            // A failed launch may have made the device's context unusable.
            _ => (Status::Crashed, "it failed"),
        };
        Err(Failure::new(status, format!("{} error {code}: {cause}", self.kind.title())))
    }
}

pub fn probe(api: Api, index: usize) -> LibraryProbe {
    let (fft, mut version) = (GpuFft::open(Hardware::find(api, index)?)?, 0);
    // SAFETY: the type is that in the headers.
    let get_version = unsafe { fft.function::<unsafe extern "C" fn(*mut c_int) -> c_int>("GetVersion") };
    // SAFETY: the pointer is to a live integer.
    get_version.and_then(|get| fft.check(unsafe { get(&raw mut version) })).map_err(|failure| failure.reason)?;
    // hipFFT gives the version of rocFFT, which does its work.
    let (name, unit) = if api == Api::Hip { ("rocFFT", 10_000) } else { ("cuFFT", 1_000) };
    Ok(format!("{name} {}.{}.{}", version / unit, version % unit / 100, version % 100))
}

/// Converts a layout to the "advanced data layout": the enclosing extents, the stride and the distance. That
/// describes an array as part of a larger packed one, so each stride must be a multiple of the next.
fn embed(layout: &Layout, title: &str) -> Result<(Vec<i64>, i64, i64), Failure> {
    let axes = &layout.dimensions[1..];
    let mut extents = vec![axes[0].count as i64];
    for pair in axes.windows(2) {
        let extent = pair[0].stride.checked_div(pair[1].stride).filter(|it| it * pair[1].stride == pair[0].stride);
        match extent.filter(|extent| *extent >= pair[1].count) {
            Some(extent) => extents.push(extent as i64),
            None => {
                return Err(Failure::unsupported(format!("{title} needs each stride to be a multiple of the next")));
            }
        }
    }
    Ok((extents, axes[axes.len() - 1].stride as i64, layout.dimensions[0].stride as i64))
}

impl GpuFftPlan {
    pub fn new(gpu: &Gpu, problem: &FftProblem) -> Result<Self, Failure> {
        static LIBRARY: OnceLock<Result<GpuFft, String>> = OnceLock::new();
        let is_first = LIBRARY.get().is_none();
        let fft = LIBRARY.get_or_init(|| GpuFft::open(gpu.hardware)).as_ref().map_err(Failure::unsupported)?;
        // The library initialises itself while it makes its first plan, which must not count towards a `plan_time`.
        if is_first && let Ok(trivial) = FftProblem::read(&Bindings::from([("length".into(), Value::Int(2))])) {
            drop(Self::make(fft, gpu, &trivial));
        }
        Self::make(fft, gpu, problem)
    }

    fn make(fft: &'static GpuFft, gpu: &Gpu, problem: &FftProblem) -> Result<Self, Failure> {
        let (started, title) = (Instant::now(), fft.kind.title());
        let (from, istride, idist) = embed(&problem.input, title)?;
        let (to, ostride, odist) = embed(&problem.output, title)?;
        // The values of `cufftType`, and the functions that go with them.
        let (code, name) = match (problem.real, problem.direction, problem.precision) {
            (false, _, Precision::Single) => (0x29, "ExecC2C"),
            (false, _, Precision::Double) => (0x69, "ExecZ2Z"),
            (true, Direction::Forward, Precision::Single) => (0x2a, "ExecR2C"),
            (true, Direction::Forward, Precision::Double) => (0x6a, "ExecD2Z"),
            (true, Direction::Backward, Precision::Single) => (0x2c, "ExecC2R"),
            (true, Direction::Backward, Precision::Double) => (0x6c, "ExecZ2D"),
        };
        let length: Vec<i64> = problem.length.iter().map(|length| *length as i64).collect();
        let (rank, batch, mut handle, mut work) = (length.len() as c_int, problem.batch as i64, 0, 0);
        // SAFETY: the types are those in the headers, and each list has `rank` numbers.
        unsafe {
            let execute = match problem.real {
                true => Execute::Real(fft.function(name)?),
                false => Execute::Complex(fft.function(name)?, problem.direction.sign()),
            };
            fft.check(fft.function::<unsafe extern "C" fn(*mut Handle) -> c_int>("Create")?(&raw mut handle))?;
            // From here on, returning an error drops the plan, which destroys the handle.
            let mut plan = Self { fft, handle, execute, plan_time: Duration::ZERO };
            let ([length, from, to], size) = ([&length, &from, &to].map(|list| list.as_ptr()), &raw mut work);
            let call = |name| {
                let function: MakePlan = fft.function(name)?;
                fft.check(function(handle, rank, length, from, istride, idist, to, ostride, odist, code, batch, size))
            };
            let made = call("MakePlanMany64");
            // If the arrays and the work area exceed all of the device's memory, waiting won't help.
            if made.as_ref().is_err_and(|failure| failure.status == Status::Lost) && call("GetSizeMany64").is_ok() {
                let [input, output] = problem.array_lengths().map(|length| length * problem.precision.bytes());
                let bytes = input + if problem.inplace { 0 } else { output } + work as u64;
                let [_, total] = gpu.memory()?;
                check_limit(&format!("bytes of memory, with {title}'s work area"), bytes, total)?;
            }
            plan.plan_time = started.elapsed();
            made.map(|()| plan)
        }
    }
}

impl Executable<Gpu> for GpuFftPlan {
    fn run(&self, gpu: &Gpu, arrays: &mut FftArrays<Gpu>, passes: u32) -> Result<Duration, Failure> {
        let [input, output] = [&arrays.input, arrays.output()].map(GpuBuffer::address);
        // SAFETY: the arrays were allocated for the plan's problem.
        let pass = |_| unsafe {
            self.fft.check(match self.execute {
                Execute::Complex(execute, sign) => execute(self.handle, input, output, sign),
                Execute::Real(execute) => execute(self.handle, input, output),
            })
        };
        // Both libraries use the default stream, on which the timing events are recorded too.
        gpu.time(passes as usize, pass)
    }

    fn first_plan_time(&self) -> Option<Duration> {
        Some(self.plan_time)
    }
}

impl Drop for GpuFftPlan {
    fn drop(&mut self) {
        // SAFETY: the type is that in the headers, and the plan is live.
        drop(unsafe {
            self.fft.function::<unsafe extern "C" fn(Handle) -> c_int>("Destroy").map(|it| it(self.handle))
        });
    }
}
