//! The user's copy of FFTW. It is under the GPL, so it is loaded at run time and never linked.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::time::Duration;

use libloading::Library;

use super::Executable;
use super::data::Arrays;
use crate::backend::device::Cpu;
use crate::backend::fft::generator::{Dimension, Direction, Effort, Precision, Problem};
use crate::backend::fft::protocol::Probe;
use crate::host::libraries;
use crate::model::Failure;

const PRESERVE_INPUT: c_uint = 1 << 4;
const NO_TIME_LIMIT: f64 = -1.0;

/// `fftw_iodim64`: a count, and the strides of the input and the output.
type Extent = [isize; 3];
type Handle = *mut c_void;
type PlanComplex =
    unsafe extern "C" fn(c_int, *const Extent, c_int, *const Extent, *mut u8, *mut u8, c_int, c_uint) -> Handle;
type PlanReal = unsafe extern "C" fn(c_int, *const Extent, c_int, *const Extent, *mut u8, *mut u8, c_uint) -> Handle;
type Execute = unsafe extern "C" fn(Handle, *mut u8, *mut u8);

struct Fftw {
    library: Library,
    prefix: &'static str,
}

pub struct Plan {
    handle: Handle,
    execute: Execute,
    fftw: Fftw,
}

// SAFETY: only FFTW's planner isn't thread-safe, and it is called from one thread.
unsafe impl Sync for Plan {}

impl Fftw {
    fn open(precision: Precision) -> Result<Self, String> {
        let (file, prefix) =
            if precision == Precision::Single { ("libfftw3f.so.3", "fftwf") } else { ("libfftw3.so.3", "fftw") };
        // SAFETY: this is the user's FFTW, in a process that exists to load it.
        let library = libraries::fftw_files(file).find_map(|path| unsafe { Library::new(path) }.ok());
        let remedy = "install it with `apt install libfftw3-single3 libfftw3-double3`, or put it on LD_LIBRARY_PATH";
        library.map(|library| Self { library, prefix }).ok_or(format!("FFTW ({file}) is missing; {remedy}"))
    }

    /// # Safety
    /// `T` must be the symbol's type in fftw3.h.
    unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T, String> {
        let name = format!("{}_{name}", self.prefix);
        // SAFETY: the caller's promise.
        let symbol = unsafe { self.library.get::<T>(name.as_str()) };
        symbol.map(|symbol| *symbol).map_err(|_| format!("this copy of FFTW lacks `{name}`; install FFTW 3.3"))
    }
}

pub fn probe() -> Probe {
    let version = |precision| {
        let fftw = Fftw::open(precision)?;
        // SAFETY: the symbol is an array of characters that ends in NUL.
        Ok::<_, String>(
            unsafe { CStr::from_ptr(fftw.symbol::<*const c_char>("version")?) }.to_string_lossy().into_owned(),
        )
    };
    let (single, double) = (version(Precision::Single)?, version(Precision::Double)?);
    Ok(if single == double { single } else { format!("{single} and {double}") })
}

impl Plan {
    pub fn new(problem: &Problem, effort: Effort, limit: Option<f64>, arrays: &Arrays<Cpu>) -> Result<Self, Failure> {
        Self::make(problem, effort, limit, arrays).map_err(Failure::unsupported)
    }

    fn make(problem: &Problem, effort: Effort, limit: Option<f64>, arrays: &Arrays<Cpu>) -> Result<Self, String> {
        let fftw = Fftw::open(problem.precision)?;
        let extent = |((count, from), to): ((&u64, &Dimension), &Dimension)| {
            [*count, from.stride, to.stride].map(|number| number as isize)
        };
        let counts = [&problem.batch].into_iter().chain(&problem.length);
        let extents: Vec<Extent> =
            counts.zip(&problem.input.dimensions).zip(&problem.output.dimensions).map(extent).collect();
        let (batch, own, rank) = (extents.as_ptr(), extents[1..].as_ptr(), problem.length.len() as c_int);
        let effort: c_uint = match effort {
            Effort::Estimate => 1 << 6,
            Effort::Measure => 0,
            Effort::Patient => 1 << 5,
            Effort::Exhaustive => 1 << 3,
        };
        let flags = effort | if problem.keeps_input() { PRESERVE_INPUT } else { 0 };
        let kind = match (problem.real, problem.direction) {
            (false, _) => "dft",
            (true, Direction::Forward) => "dft_r2c",
            (true, Direction::Backward) => "dft_c2r",
        };
        let (planner, input, output) =
            (format!("plan_guru64_{kind}"), arrays.input.pointer(), arrays.output().pointer());
        // SAFETY: the types are those in fftw3.h, and the arrays span what the extents describe.
        let (execute, handle) = unsafe {
            // What an earlier effort learnt would flatter this one.
            fftw.symbol::<unsafe extern "C" fn()>("forget_wisdom")?();
            fftw.symbol::<unsafe extern "C" fn(f64)>("set_timelimit")?(limit.unwrap_or(NO_TIME_LIMIT));
            let execute = fftw.symbol::<Execute>(&format!("execute_{kind}"))?;
            let sign = problem.direction.sign();
            match problem.real {
                true => (execute, fftw.symbol::<PlanReal>(&planner)?(rank, own, 1, batch, input, output, flags)),
                false => {
                    (execute, fftw.symbol::<PlanComplex>(&planner)?(rank, own, 1, batch, input, output, sign, flags))
                }
            }
        };
        if handle.is_null() {
            Err("FFTW has no plan for this layout".into())
        } else {
            Ok(Self { handle, execute, fftw })
        }
    }

    fn transform(&self, arrays: &Arrays<Cpu>) {
        // SAFETY: the arrays are of the plan's problem, and as aligned as those that it was made on.
        unsafe { (self.execute)(self.handle, arrays.input.pointer(), arrays.output().pointer()) }
    }
}

impl Executable<Cpu> for Plan {
    fn run(&self, cpu: &Cpu, arrays: &Arrays<Cpu>, passes: u32) -> Result<Duration, Failure> {
        Ok(cpu.time(|| (0..passes).for_each(|_| self.transform(arrays))))
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the type is that in fftw3.h, and the plan is live.
        drop(unsafe {
            self.fftw.symbol::<unsafe extern "C" fn(Handle)>("destroy_plan").map(|destroy| destroy(self.handle))
        });
    }
}
