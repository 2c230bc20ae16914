//! The user's copy of FFTW, used through its guru interface. FFTW is under the GPL, so it is loaded at run time and
//! never linked.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::Executable;
use super::data::FftArrays;
use crate::backend::device::{Cpu, artifact};
use crate::backend::fft::generator::{Dimension, Direction, Effort, FftProblem, Precision};
use crate::backend::fft::protocol::LibraryProbe;
use crate::host::libraries;
use crate::model::Failure;

/// This and the other flags and constants here are those of fftw3.h.
const PRESERVE_INPUT: c_uint = 1 << 4;
const NO_TIME_LIMIT: f64 = -1.0;

/// `fftw_iodim64`: a count, and the strides of the input and the output.
type IoDim = [isize; 3];
type Handle = *mut c_void;
type PlanComplex =
    unsafe extern "C" fn(c_int, *const IoDim, c_int, *const IoDim, *mut u8, *mut u8, c_int, c_uint) -> Handle;
type PlanReal = unsafe extern "C" fn(c_int, *const IoDim, c_int, *const IoDim, *mut u8, *mut u8, c_uint) -> Handle;
type Execute = unsafe extern "C" fn(Handle, *mut u8, *mut u8);

/// FFTW for one precision. Each precision is a library of its own, with its own prefix for symbols.
struct Fftw {
    library: Library,
    path: PathBuf,
    prefix: &'static str,
}

pub struct FftwPlan {
    handle: Handle,
    execute: Execute,
    plan_time: Duration,
    fftw: Fftw,
}

// SAFETY: a shared reference can only execute the plan, which FFTW documents as thread-safe.
unsafe impl Sync for FftwPlan {}

/// Loads one of FFTW's libraries for good, since its threads outlive a plan.
///
/// MKL has functions with FFTW's names, and makes them global when it is loaded. Without deep binding, FFTW's calls to
/// its own functions would reach those. FFTW's own names stay local, so they can't take the place of MKL's either.
fn load(path: &Path) -> Option<Library> {
    // SAFETY: this is the user's FFTW, in a process that exists to load it.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL | libc::RTLD_DEEPBIND | libc::RTLD_NODELETE) }.ok()
}

impl Fftw {
    fn open(precision: Precision) -> Result<Self, String> {
        let (file, prefix) =
            if precision == Precision::Single { ("libfftw3f.so.3", "fftwf") } else { ("libfftw3.so.3", "fftw") };
        let found = libraries::fftw_files(file).find_map(|path| Some(Self { library: load(&path)?, path, prefix }));
        let remedy = "install it with `apt install libfftw3-single3 libfftw3-double3`, or put it on LD_LIBRARY_PATH";
        found.ok_or(format!("FFTW ({file}) is missing; {remedy}"))
    }

    /// Lets later plans use up to `threads` threads. That takes a further library, which lies beside the main one.
    fn allow_threads(&self, threads: usize) -> Result<(), String> {
        let file = self.path.file_name().unwrap_or_default().to_string_lossy().replace(".so", "_threads.so");
        let path = self.path.with_file_name(&file);
        let missing = || format!("FFTW's threads ({file}) are missing; build FFTW with `--enable-threads`");
        let extension = Self { library: load(&path).ok_or_else(missing)?, path, prefix: self.prefix };
        // SAFETY: the types are those in fftw3.h.
        unsafe {
            if extension.symbol::<unsafe extern "C" fn() -> c_int>("init_threads")?() == 0 {
                return Err("FFTW can't start its threads".into());
            }
            extension.symbol::<unsafe extern "C" fn(c_int)>("plan_with_nthreads")?(threads as c_int);
        }
        Ok(())
    }

    /// # Safety
    /// `T` must be the symbol's type in fftw3.h.
    unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T, String> {
        let name = format!("{}_{name}", self.prefix);
        // SAFETY: the caller guarantees the type.
        let symbol = unsafe { self.library.get::<T>(name.as_str()) };
        symbol.map(|symbol| *symbol).map_err(|_| format!("this copy of FFTW lacks `{name}`; install FFTW 3.3"))
    }

    /// What the planner has learnt since it was last told to forget.
    fn wisdom(&self) -> Result<String, String> {
        extern "C" fn append(character: c_char, text: *mut c_void) {
            // SAFETY: FFTW passes on the pointer that it was given below.
            unsafe { &mut *text.cast::<String>() }.push(char::from(character as u8));
        }
        type Export = unsafe extern "C" fn(extern "C" fn(c_char, *mut c_void), *mut c_void);
        let mut text = String::new();
        // SAFETY: the type is that in fftw3.h, and the text outlives the call.
        unsafe { self.symbol::<Export>("export_wisdom")?(append, (&raw mut text).cast()) };
        Ok(text)
    }
}

pub fn probe() -> LibraryProbe {
    let version = |precision| {
        let fftw = Fftw::open(precision)?;
        // SAFETY: the symbol is an array of characters that ends in NUL.
        let version = unsafe { CStr::from_ptr(fftw.symbol::<*const c_char>("version")?) };
        Ok::<_, String>(version.to_string_lossy().into_owned())
    };
    let (single, double) = (version(Precision::Single)?, version(Precision::Double)?);
    Ok(if single == double { single } else { format!("{single} and {double}") })
}

impl FftwPlan {
    /// Runs FFTW's planner, which at every effort but `Estimate` times transforms on the arrays and overwrites them.
    ///
    /// That is slow, and gives another plan each time. So the outcome is kept in the file `wisdom`, from which a later
    /// worker gets the same plan at once.
    pub fn new(
        problem: &FftProblem,
        effort: Effort,
        limit: Option<f64>,
        threads: usize,
        arrays: &FftArrays<Cpu>,
        wisdom: &Path,
    ) -> Result<Self, String> {
        let kept = artifact::read(wisdom).and_then(|bytes| serde_json::from_slice::<(Duration, String)>(&bytes).ok());
        let fftw = Fftw::open(problem.precision)?;
        // All plans of a worker have the same number of threads, so this never needs to be undone.
        if threads > 1 {
            fftw.allow_threads(threads)?;
        }
        let started = Instant::now();
        let dim = |((count, from), to): ((&u64, &Dimension), &Dimension)| {
            [*count, from.stride, to.stride].map(|number| number as isize)
        };
        let counts = [&problem.batch].into_iter().chain(&problem.length);
        let dims: Vec<IoDim> = counts.zip(&problem.input.dimensions).zip(&problem.output.dimensions).map(dim).collect();
        let (batch, axes, rank) = (dims.as_ptr(), dims[1..].as_ptr(), problem.length.len() as c_int);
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
        let (planner, sign) = (format!("plan_guru64_{kind}"), problem.direction.sign());
        let [input, output] = [&arrays.input, arrays.output()].map(|array| array.as_raw().cast());
        // SAFETY: the types are those in fftw3.h, and the arrays cover everything that the dimensions describe.
        let (execute, handle) = unsafe {
            // Wisdom from an earlier plan would make this effort look better than it is.
            fftw.symbol::<unsafe extern "C" fn()>("forget_wisdom")?();
            if let Some(text) = kept.as_ref().and_then(|(_, text)| CString::new(text.as_str()).ok()) {
                fftw.symbol::<unsafe extern "C" fn(*const c_char) -> c_int>("import_wisdom_from_string")?(
                    text.as_ptr(),
                );
            }
            fftw.symbol::<unsafe extern "C" fn(f64)>("set_timelimit")?(limit.unwrap_or(NO_TIME_LIMIT));
            let execute = fftw.symbol::<Execute>(&format!("execute_{kind}"))?;
            if problem.real {
                (execute, fftw.symbol::<PlanReal>(&planner)?(rank, axes, 1, batch, input, output, flags))
            } else {
                (execute, fftw.symbol::<PlanComplex>(&planner)?(rank, axes, 1, batch, input, output, sign, flags))
            }
        };
        if handle.is_null() {
            return Err("FFTW has no plan for this layout".into());
        }
        let plan_time = kept.as_ref().map_or(started.elapsed(), |(time, _)| *time);
        if kept.is_none() {
            // Without the file, a later worker only has to plan again.
            drop(artifact::write(wisdom, serde_json::json!((plan_time, fftw.wisdom()?)).to_string().as_bytes()));
        }
        Ok(Self { handle, execute, plan_time, fftw })
    }
}

impl Executable<Cpu> for FftwPlan {
    fn run(&self, cpu: &Cpu, arrays: &mut FftArrays<Cpu>, passes: u32) -> Result<Duration, Failure> {
        Ok(cpu.time(move || {
            let [input, output] = [&arrays.input, arrays.output()].map(|array| array.as_raw().cast());
            // SAFETY: the arrays were allocated for the plan's problem, and are aligned like those it was made on.
            (0..passes).for_each(|_| unsafe { (self.execute)(self.handle, input, output) });
        }))
    }

    fn first_plan_time(&self) -> Option<Duration> {
        Some(self.plan_time)
    }
}

impl Drop for FftwPlan {
    fn drop(&mut self) {
        // SAFETY: the type is that in fftw3.h, and the plan is live.
        drop(unsafe {
            self.fftw.symbol::<unsafe extern "C" fn(Handle)>("destroy_plan").map(|destroy| destroy(self.handle))
        });
    }
}
