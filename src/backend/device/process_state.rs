//! Undoes what a C kernel or its library does to the worker, so that the next kernel finds the worker as it was.
//!
//! That covers the floating-point mode, signal handlers and masks, timers, the cores that a thread may use, and the
//! number of OpenMP threads. A thread that a kernel leaves running can't be stopped, so that ends the worker.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsString, c_int, c_uint, c_void};
use std::hint::black_box;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, mem, ptr};

use libloading::os::unix::Library;
use rayon::ThreadPool;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// How much processor time a kernel's thread may use after the kernel has returned, in ticks of 10 ms. The idle threads
/// of libraries such as OpenBLAS spin for a part of this before they sleep.
const MAX_IDLE_TICKS: u64 = 100;

/// Room for C's `fenv_t` on any processor. It holds the MXCSR and the x87 control word, or the FPCR.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct FloatEnvironment([u64; 8]);

#[link(name = "m")]
unsafe extern "C" {
    safe fn fegetenv(environment: &mut FloatEnvironment) -> c_int;
    safe fn feholdexcept(environment: &mut FloatEnvironment) -> c_int;
    safe fn fegetround() -> c_int;
    fn fesetenv(environment: &FloatEnvironment) -> c_int;
}

impl FloatEnvironment {
    pub fn of_this_thread() -> Self {
        let mut environment = Self::default();
        fegetenv(&mut environment);
        environment
    }

    /// Gives this thread the environment. Returns whether it had been flushing subnormals or rounding differently.
    pub fn restore(&self) -> bool {
        // This masks any traps, which the test below could raise.
        feholdexcept(&mut Self::default());
        let flushes = black_box(black_box(f32::MIN_POSITIVE) / 2.0) * 2.0 != f32::MIN_POSITIVE;
        let was_changed = black_box(flushes) || fegetround() != 0;
        // SAFETY: the environment came from `fegetenv` before any kernel ran, so it is the one that Rust assumes.
        unsafe { fesetenv(self) };
        was_changed
    }
}

/// The functions of the OpenMP runtime that a kernel has loaded. LLVM's runtime has GCC's entry points too.
struct OpenMp {
    parallel: unsafe extern "C" fn(extern "C" fn(*const c_void), *const c_void, c_uint, c_uint),
    set_num_threads: unsafe extern "C" fn(c_int),
    default_threads: c_int,
}

static OPENMP: OnceLock<OpenMp> = OnceLock::new();

/// Notes the OpenMP runtime, if `library` uses one. Returns whether it is the first to do so. That library must stay
/// loaded, and the runtime with it.
pub fn find_openmp(library: &Library) -> bool {
    // SAFETY: the types are those of libgomp, and the caller keeps the library loaded.
    let find = || unsafe {
        Some(OpenMp {
            parallel: *library.get("GOMP_parallel").ok()?,
            set_num_threads: *library.get("omp_set_num_threads").ok()?,
            default_threads: library.get::<unsafe extern "C" fn() -> c_int>("omp_get_max_threads").ok()?(),
        })
    };
    find().is_some_and(|openmp| OPENMP.set(openmp).is_ok())
}

/// The worker's state before any kernel was loaded.
pub struct ProcessState {
    thread: ThreadState,
    handlers: Vec<(c_int, libc::sigaction)>,
    own_threads: HashSet<OsString>,
}

struct ThreadState {
    floats: FloatEnvironment,
    signal_mask: libc::sigset_t,
    cores: Option<CpuSet>,
}

impl ProcessState {
    /// The pool that runs kernels must have been started.
    pub fn save() -> Self {
        // This starts the threads that check results, so that they inherit nothing from a kernel.
        rayon::current_num_threads();
        // SAFETY: without a new action or mask, these calls only fill in the zeroed structures.
        let (handlers, signal_mask) = unsafe {
            let handler = |signal| {
                let mut action = mem::zeroed();
                (libc::sigaction(signal, ptr::null(), &raw mut action) == 0).then_some((signal, action))
            };
            let mut mask = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_SETMASK, ptr::null(), &raw mut mask);
            ((1..=libc::SIGRTMAX()).filter_map(handler).collect(), mask)
        };
        let (floats, cores) = (FloatEnvironment::of_this_thread(), sched_getaffinity(None).ok());
        Self { thread: ThreadState { floats, signal_mask, cores }, handlers, own_threads: thread_ids().collect() }
    }

    pub fn restore(&self, pool: &ThreadPool) {
        // SAFETY: a zeroed timer is one that is switched off, and each action is one that this process had.
        unsafe {
            for timer in [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF] {
                libc::setitimer(timer, &mem::zeroed(), ptr::null_mut());
            }
            self.handlers.iter().for_each(|(signal, action)| _ = libc::sigaction(*signal, action, ptr::null_mut()));
        }
        let thread = &self.thread;
        thread.restore();
        pool.broadcast(|_| thread.restore());
        // OpenMP's threads spin for as long as the user's `OMP_WAIT_POLICY` says.
        if OPENMP.get().is_none() && !self.await_kernel_threads() {
            eprintln!("error: it left a thread running, which would slow the other kernels; make it join its threads");
            std::process::exit(1);
        }
    }

    /// Waits until no thread that a kernel started is running. Returns false if one keeps running.
    fn await_kernel_threads(&self) -> bool {
        let mut first_seen = HashMap::new();
        loop {
            let others = thread_ids().filter(|id| !self.own_threads.contains(id));
            let running = others.filter_map(|id| Some((ticks_if_running(&id)?, id)));
            match running.map(|(ticks, id)| ticks.saturating_sub(*first_seen.entry(id).or_insert(ticks))).max() {
                None => return true,
                Some(ticks) if ticks > MAX_IDLE_TICKS => return false,
                Some(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

impl ThreadState {
    fn restore(&self) {
        extern "C" fn restore_floats(environment: *const c_void) {
            // SAFETY: the pointer is to `floats`, which outlives the parallel region.
            unsafe { &*environment.cast::<FloatEnvironment>() }.restore();
        }
        let had_other_mode = self.floats.restore();
        // SAFETY: the mask is one that this process had.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.signal_mask, ptr::null_mut()) };
        match OPENMP.get() {
            // SAFETY: the runtime stays loaded. A thread that changed its mode has probably changed its team's too.
            Some(openmp) => unsafe {
                if had_other_mode {
                    (openmp.parallel)(restore_floats, (&raw const self.floats).cast(), 0, 0);
                }
                (openmp.set_num_threads)(openmp.default_threads);
            },
            // With OpenMP, the user's `OMP_PROC_BIND` decides where threads run.
            None => self.cores.iter().for_each(|cores| _ = sched_setaffinity(None, cores)),
        }
    }
}

fn thread_ids() -> impl Iterator<Item = OsString> {
    fs::read_dir("/proc/self/task").into_iter().flatten().flatten().map(|entry| entry.file_name())
}

/// The processor time that a thread has used, if it is running or waiting for a core.
fn ticks_if_running(id: &OsString) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/self/task/{}/stat", id.display())).ok()?;
    // After the thread's name come its state and, 11 fields on, its user and system time.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state == "R")?;
    fields.skip(10).take(2).map(|ticks| ticks.parse::<u64>().ok()).sum()
}
