//! The user's copy of Intel's MKL, which is loaded at run time and used through its own interface, DFTI.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::ptr;
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use libloading::Library;

use super::Executable;
use super::data::FftArrays;
use crate::backend::device::Cpu;
use crate::backend::fft::generator::{Direction, FftProblem, Layout, Precision};
use crate::backend::fft::protocol::{LibraryProbe, MKL_IS_MISSING};
use crate::host::libraries;
use crate::model::Failure;

/// The settings of a descriptor, from `DFTI_CONFIG_PARAM` in mkl_dfti.h.
const NUMBER_OF_TRANSFORMS: c_int = 7;
const CONJUGATE_EVEN_STORAGE: c_int = 10;
const PLACEMENT: c_int = 11;
const INPUT_STRIDES: c_int = 12;
const OUTPUT_STRIDES: c_int = 13;
const INPUT_DISTANCE: c_int = 14;
const OUTPUT_DISTANCE: c_int = 15;
const DESTROY_INPUT: c_int = 28;

/// Their values, from `DFTI_CONFIG_VALUE`.
const COMPLEX: c_int = 32;
const REAL: c_int = 33;
const SINGLE: c_int = 35;
const DOUBLE: c_int = 36;
const COMPLEX_COMPLEX: c_int = 39;
const INPLACE: c_int = 43;
const NOT_INPLACE: c_int = 44;
const ALLOW: c_int = 51;

type Descriptor = *mut c_void;
/// It takes the output after the input, unless the transform is in place.
type Compute = unsafe extern "C" fn(Descriptor, *mut u8, ...) -> c_long;

/// `MKLVersion` in mkl_types.h.
#[repr(C)]
struct Version {
    major: c_int,
    minor: c_int,
    update: c_int,
    /// Older versions have padding here.
    patch: c_int,
    status: *const c_char,
    build: *const c_char,
    /// The processors for which the code that MKL has chosen is meant.
    processor: *const c_char,
    platform: *const c_char,
}

struct Mkl {
    create: unsafe extern "C" fn(*mut Descriptor, c_int, c_int, c_long, ...) -> c_long,
    set: unsafe extern "C" fn(Descriptor, c_int, ...) -> c_long,
    commit: unsafe extern "C" fn(Descriptor) -> c_long,
    forward: Compute,
    backward: Compute,
    free: unsafe extern "C" fn(*mut Descriptor) -> c_long,
    message: unsafe extern "C" fn(c_long) -> *const c_char,
    version: unsafe extern "C" fn(*mut Version),
    _library: Library,
}

/// MKL is never unloaded, because its idle threads would crash.
static MKL: LazyLock<Result<Mkl, String>> = LazyLock::new(Mkl::open);

pub struct MklPlan {
    mkl: &'static Mkl,
    descriptor: Descriptor,
    compute: Compute,
    threads: usize,
    plan_time: Duration,
}

// SAFETY: a shared reference can only compute with the committed descriptor, which MKL allows on any thread.
unsafe impl Sync for MklPlan {}

impl Mkl {
    fn get() -> Result<&'static Self, String> {
        MKL.as_ref().map_err(Clone::clone)
    }

    fn open() -> Result<Self, String> {
        /// # Safety
        /// `T` must be the symbol's type in MKL's headers.
        unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T, String> {
            // SAFETY: the caller guarantees the type.
            let symbol = unsafe { library.get::<T>(name) };
            symbol.map(|symbol| *symbol).map_err(|_| format!("this copy of MKL lacks `{name}`; reinstall it"))
        }
        let paths = libraries::mkl_files();
        // SAFETY: this is the user's MKL, in a process that exists to load it.
        let Some(library) = paths.iter().find_map(|path| unsafe { Library::new(path) }.ok()) else {
            let broken = paths.iter().find(|path| path.is_absolute());
            let broken = broken.map(|path| format!("MKL ({}) can't be loaded; reinstall it", path.display()));
            return Err(broken.unwrap_or(MKL_IS_MISSING.into()));
        };
        // SAFETY: the fields' types are those in mkl_dfti.h and mkl_service.h.
        unsafe {
            Ok(Self {
                create: symbol(&library, "DftiCreateDescriptor")?,
                set: symbol(&library, "DftiSetValue")?,
                commit: symbol(&library, "DftiCommitDescriptor")?,
                forward: symbol(&library, "DftiComputeForward")?,
                backward: symbol(&library, "DftiComputeBackward")?,
                free: symbol(&library, "DftiFreeDescriptor")?,
                message: symbol(&library, "DftiErrorMessage")?,
                version: symbol(&library, "MKL_Get_Version")?,
                _library: library,
            })
        }
    }

    /// The first plan loads the code for this processor, which shouldn't count as planning.
    fn warm_up(&self) {
        static DONE: Once = Once::new();
        let (mut descriptor, length): (Descriptor, c_long) = (ptr::null_mut(), 2);
        // SAFETY: the descriptor is used only if it was created.
        DONE.call_once(|| unsafe {
            if (self.create)(&raw mut descriptor, SINGLE, COMPLEX, 1, length) == 0 {
                (self.commit)(descriptor);
                (self.free)(&raw mut descriptor);
            }
        });
    }

    /// Turns a status that reports an error into MKL's message for it.
    fn check(&self, status: c_long) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: every status has a message, which ends in NUL.
        let message = unsafe { CStr::from_ptr((self.message)(status)) };
        Err(format!("MKL has no plan for this layout ({})", message.to_string_lossy()))
    }
}

/// The version includes the code that MKL has chosen, which `MKL_ENABLE_INSTRUCTIONS` and `MKL_CBWR` can change.
pub fn probe() -> LibraryProbe {
    let mkl = Mkl::get()?;
    // SAFETY: zeros are valid for integers and pointers, and MKL sets the pointers to texts that end in NUL.
    let (Version { major, update, .. }, [build, processor]) = unsafe {
        let mut version: Version = std::mem::zeroed();
        (mkl.version)(&raw mut version);
        let texts = [version.build, version.processor].map(|text| CStr::from_ptr(text).to_string_lossy());
        (version, texts)
    };
    Ok(format!("{major}.{update} (build {build}), with its code for {processor}"))
}

impl MklPlan {
    /// MKL takes the number of threads from the worker's environment, which agrees with `threads`.
    pub fn new(problem: &FftProblem, threads: usize) -> Result<Self, String> {
        let mkl = Mkl::get()?;
        mkl.warm_up();
        let started = Instant::now();
        let compute = if problem.direction == Direction::Forward { mkl.forward } else { mkl.backward };
        let mut plan = Self { mkl, descriptor: ptr::null_mut(), compute, threads, plan_time: Duration::ZERO };
        let precision = if problem.precision == Precision::Single { SINGLE } else { DOUBLE };
        let domain = if problem.real { REAL } else { COMPLEX };
        let lengths: Vec<c_long> = problem.length.iter().map(|length| *length as c_long).collect();
        // MKL's list of strides begins with the offset of the first element.
        let strides = |layout: &Layout| -> Vec<c_long> {
            [0].into_iter().chain(layout.dimensions[1..].iter().map(|it| it.stride as c_long)).collect()
        };
        // SAFETY: each setting gets a value of the type that MKL documents for it, and MKL copies the lists.
        unsafe {
            mkl.check(match lengths[..] {
                [length] => (mkl.create)(&raw mut plan.descriptor, precision, domain, 1, length),
                _ => {
                    (mkl.create)(&raw mut plan.descriptor, precision, domain, lengths.len() as c_long, lengths.as_ptr())
                }
            })?;
            let descriptor = plan.descriptor;
            mkl.check((mkl.set)(descriptor, PLACEMENT, if problem.inplace { INPLACE } else { NOT_INPLACE }))?;
            mkl.check((mkl.set)(descriptor, NUMBER_OF_TRANSFORMS, problem.batch as c_long))?;
            let sides =
                [(&problem.input, INPUT_STRIDES, INPUT_DISTANCE), (&problem.output, OUTPUT_STRIDES, OUTPUT_DISTANCE)];
            for (layout, strides_setting, distance_setting) in sides {
                mkl.check((mkl.set)(descriptor, strides_setting, strides(layout).as_ptr()))?;
                mkl.check((mkl.set)(descriptor, distance_setting, layout.dimensions[0].stride as c_long))?;
            }
            if problem.real {
                mkl.check((mkl.set)(descriptor, CONJUGATE_EVEN_STORAGE, COMPLEX_COMPLEX))?;
            }
            if !problem.keeps_input() && !problem.inplace {
                // This only permits a faster way, so it doesn't matter if an older version rejects it.
                (mkl.set)(descriptor, DESTROY_INPUT, ALLOW);
            }
            mkl.check((mkl.commit)(descriptor))?;
        }
        plan.plan_time = started.elapsed();
        Ok(plan)
    }
}

impl Executable<Cpu> for MklPlan {
    fn run(&self, cpu: &Cpu, arrays: &mut FftArrays<Cpu>, passes: u32) -> Result<Duration, Failure> {
        let mut outcome = Ok(());
        let result = &mut outcome;
        let mut transform = move || {
            let [input, output] = [&arrays.input, arrays.output()].map(|array| array.as_raw().cast::<u8>());
            // SAFETY: the arrays were allocated for the descriptor's problem.
            let compute = |_| self.mkl.check(unsafe { (self.compute)(self.descriptor, input, output) });
            *result = (0..passes).try_for_each(compute);
        };
        let time = if self.threads == 1 {
            cpu.time(transform)
        } else {
            // OpenMP starts a team for each thread that calls it, and the pool would choose another thread each time.
            let started = Instant::now();
            transform();
            started.elapsed()
        };
        outcome.map(|()| time).map_err(Failure::unsupported)
    }

    fn first_plan_time(&self) -> Option<Duration> {
        Some(self.plan_time)
    }
}

impl Drop for MklPlan {
    fn drop(&mut self) {
        if !self.descriptor.is_null() {
            // SAFETY: the descriptor is live.
            unsafe { (self.mkl.free)(&raw mut self.descriptor) };
        }
    }
}
