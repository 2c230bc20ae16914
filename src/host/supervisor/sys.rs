//! The system calls that the standard library lacks. The supervisor is built without Cargo, and so without the `libc`
//! crate, which is why they are declared here. The constants are those of 64-bit Linux on x86, Arm, POWER and RISC-V.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_short, c_ulong, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{FromRawFd, RawFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::wire::{JobSummary, Program};

pub const SIGKILL: c_int = 9;
pub const SIGTERM: c_int = 15;
pub const SIGCONT: c_int = 18;
const SIGHUP: c_int = 1;
const SIGINT: c_int = 2;
const SIGPIPE: c_int = 13;
const SIGCHLD: c_int = 17;
const SIG_SETMASK: c_int = 2;
const PR_SET_PDEATHSIG: c_int = 1;
const PR_SET_NAME: c_int = 15;
const PR_SET_CHILD_SUBREAPER: c_int = 36;
const CLOEXEC_NONBLOCK: c_int = 0o2_000_000 | 0o4_000;
const CLONE_VM_VFORK: c_int = 0x100 | 0x4000;
const RLIMIT_NOFILE: c_int = 7;
const P_ALL: c_int = 0;
const WNOHANG: c_int = 1;
const WEXITED: c_int = 4;
const WNOWAIT: c_int = 0x0100_0000;
const POLLIN: c_short = 1;

type SignalSet = [u64; 16];

/// The soft and hard limits on open files that the supervisor inherited. They are restored for each program it starts.
static FILE_LIMITS: OnceLock<[c_ulong; 2]> = OnceLock::new();

/// `struct pollfd`.
#[repr(C)]
pub struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

/// `struct rusage`.
#[repr(C)]
#[derive(Default)]
pub struct Usage {
    user: [c_long; 2],
    system: [c_long; 2],
    max_rss_kib: c_long,
    others: [c_long; 12],
    involuntary_switches: c_long,
}

/// `siginfo_t`, as `waitid` fills it in.
#[repr(C, align(8))]
#[derive(Default)]
struct ChildInfo {
    header: [c_int; 4],
    pid: c_int,
    rest: [c_int; 27],
}

unsafe extern "C" {
    static mut environ: *const *const c_char;
    fn clone(
        entry: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
        ...
    ) -> c_int;
    fn execvp(program: *const c_char, args: *const *const c_char) -> c_int;
    fn chdir(path: *const c_char) -> c_int;
    fn sched_setaffinity(pid: c_int, size: usize, mask: *const u64) -> c_int;
    fn wait4(pid: c_int, status: *mut c_int, options: c_int, usage: *mut Usage) -> c_int;
    fn waitid(kind: c_int, id: c_int, info: *mut ChildInfo, options: c_int) -> c_int;
    fn poll(fds: *mut PollFd, count: c_ulong, milliseconds: c_int) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn sigprocmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn signalfd(fd: c_int, set: *const SignalSet, flags: c_int) -> c_int;
    fn signal(number: c_int, handler: usize) -> usize;
    fn getrlimit(resource: c_int, limits: *mut [c_ulong; 2]) -> c_int;
    fn setrlimit(resource: c_int, limits: *const [c_ulong; 2]) -> c_int;
    fn dup2(from: c_int, to: c_int) -> c_int;
    safe fn setsid() -> c_int;
    safe fn setpgid(pid: c_int, group: c_int) -> c_int;
    pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn _exit(code: c_int) -> !;
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Leaves the terminal's session and becomes a subreaper. Returns a file that becomes readable on SIGCHLD.
pub fn become_supervisor() -> io::Result<File> {
    let set = |signals: &[c_int]| -> SignalSet {
        std::array::from_fn(|word| signals.iter().filter(|_| word == 0).map(|number| 1 << (number - 1)).sum())
    };
    setsid();
    // SAFETY: the pointers are to live values of the right types, and the new descriptor has one owner.
    unsafe {
        prctl(PR_SET_NAME, c"supervisor".as_ptr());
        checked(prctl(PR_SET_CHILD_SUBREAPER, 1 as c_ulong))?;
        signal(SIGCHLD, 0);
        // Raise the soft limit on open files to the hard limit, since each copy needs several pipes.
        let mut limits = [0; 2];
        if getrlimit(RLIMIT_NOFILE, &raw mut limits) == 0 {
            setrlimit(RLIMIT_NOFILE, &[FILE_LIMITS.get_or_init(|| limits)[1]; 2]);
        }
        // A scheduler such as Slurm signals every process of a job. Block those signals, so that runner decides when
        // the supervisor stops, by closing its input.
        checked(sigprocmask(SIG_SETMASK, &set(&[SIGCHLD, SIGHUP, SIGINT, SIGTERM]), std::ptr::null_mut()))?;
        Ok(File::from_raw_fd(checked(signalfd(-1, &set(&[SIGCHLD]), CLOEXEC_NONBLOCK))?))
    }
}

impl PollFd {
    pub fn readable(fd: RawFd) -> Self {
        Self { fd, events: POLLIN, revents: 0 }
    }

    pub fn is_ready(&self) -> bool {
        self.revents != 0
    }
}

/// Calls `poll`. A timeout longer than a minute is cut to a minute.
pub fn wait_for(fds: &mut [PollFd], timeout: Option<Duration>) {
    let milliseconds = timeout.map_or(-1, |left| left.as_micros().div_ceil(1_000).min(60_000) as c_int);
    // SAFETY: the pointer and the count describe one slice.
    unsafe { poll(fds.as_mut_ptr(), fds.len() as c_ulong, milliseconds) };
}

pub enum Reaped {
    Child { status: c_int, usage: Usage },
    AllRunning,
    NoChildren,
}

/// A child that has exited. It isn't reaped, so its files in `/proc` can still be read.
pub fn exited_child() -> Option<c_int> {
    let mut info = ChildInfo::default();
    // SAFETY: the pointer is to a live value of the right size.
    unsafe { waitid(P_ALL, 0, &raw mut info, WEXITED | WNOHANG | WNOWAIT) };
    (info.pid > 0).then_some(info.pid)
}

/// Reaps the child `pid` if it has exited, or any such child if `pid` is -1. It doesn't block.
pub fn reap(pid: c_int) -> Reaped {
    let (mut status, mut usage) = (0, Usage::default());
    // SAFETY: both pointers are to live values of the right types.
    match unsafe { wait4(pid, &mut status, WNOHANG, &mut usage) } {
        0 => Reaped::AllRunning,
        1.. => Reaped::Child { status, usage },
        _ => Reaped::NoChildren,
    }
}

impl Usage {
    /// Adds one process's CPU times, preemptions and peak memory to a job's totals.
    pub fn add_to(&self, summary: &mut JobSummary) {
        let duration = |[seconds, micros]: [c_long; 2]| Duration::new(seconds as u64, micros as u32 * 1_000);
        summary.user += duration(self.user);
        summary.system += duration(self.system);
        summary.preemptions += self.involuntary_switches as u64;
        summary.max_rss = summary.max_rss.max(self.max_rss_kib as u64 * 1_024);
    }
}

/// Starts a program with the given standard streams, and returns its process ID and start time. If there is a
/// `barrier`, the child reads one byte from it before it executes the program.
pub fn spawn(program: &Program, streams: [RawFd; 3], barrier: Option<&io::PipeReader>) -> io::Result<(c_int, Instant)> {
    let name = CString::new(program.args.first().map_or("", String::as_str))?;
    let cwd = CString::new(program.cwd.as_os_str().as_encoded_bytes())?;
    let args = program.args.iter().map(|arg| CString::new(arg.as_str())).collect::<Result<Vec<_>, _>>()?;
    let variables = program.env.iter().map(|(name, value)| CString::new(format!("{name}={value}")));
    let overrides = variables.collect::<Result<Vec<_>, _>>()?;
    let args: Vec<_> = args.iter().map(|arg| arg.as_ptr()).chain([std::ptr::null()]).collect();
    let mut mask = vec![0_u64; program.cpus.iter().max().map_or(0, |last| last / 64 + 1)];
    program.cpus.iter().for_each(|cpu| mask[cpu / 64] |= 1 << (cpu % 64));
    // SAFETY: this program has one thread, which waits for as long as a child shares its memory.
    unsafe {
        // Change folder before the clock starts, since a deeper folder takes longer to enter. If that fails, the child
        // tries again, so that it can report the error.
        let has_changed_folder = chdir(cwd.as_ptr()) == 0;
        let mut child = || {
            setpgid(0, 0);
            prctl(PR_SET_PDEATHSIG, SIGKILL as c_ulong);
            signal(SIGPIPE, 0);
            sigprocmask(SIG_SETMASK, &[0; 16], std::ptr::null_mut());
            for (target, stream) in streams.into_iter().enumerate() {
                dup2(stream, target as c_int);
            }
            if let Some(limits) = FILE_LIMITS.get() {
                setrlimit(RLIMIT_NOFILE, limits);
            }
            let (step, path) = if !mask.is_empty() && sched_setaffinity(0, mask.len() * 8, mask.as_ptr()) < 0 {
                ("pin", &name)
            } else if !has_changed_folder && chdir(cwd.as_ptr()) < 0 {
                ("enter", &cwd)
            } else {
                barrier.into_iter().for_each(|mut barrier| drop(barrier.read(&mut [0])));
                execvp(name.as_ptr(), args.as_ptr());
                ("start", &name)
            };
            eprintln!("can't {step} {}: {}", path.to_string_lossy(), io::Error::last_os_error());
        };
        // `execvp` takes both the environment and the PATH to search from `environ`.
        let (inherited, combined) = (environ, environment(&overrides));
        environ = combined.as_ptr();
        let started = Instant::now();
        // Sharing memory until the `exec`, as `vfork` does, avoids copying it. But it suspends the parent, so a child
        // that waits at the barrier needs its own copy.
        let pid = run_in_child(&mut child, if barrier.is_some() { 0 } else { CLONE_VM_VFORK });
        environ = inherited;
        Ok((pid?, started))
    }
}

/// Builds a null-terminated `environ` list from the inherited variables and `overrides`, which replace those with the
/// same name.
unsafe fn environment(overrides: &[CString]) -> Vec<*const c_char> {
    fn name(entry: &CStr) -> Option<&[u8]> {
        entry.to_bytes().split(|byte| *byte == b'=').next()
    }
    // SAFETY: `environ` is a list of strings that ends in a null.
    unsafe {
        let inherited = (0..).map(|index| *environ.add(index)).take_while(|entry| !entry.is_null());
        let kept = inherited.filter(|entry| overrides.iter().all(|new| name(new) != name(CStr::from_ptr(*entry))));
        kept.chain(overrides.iter().map(|entry| entry.as_ptr())).chain([std::ptr::null()]).collect()
    }
}

/// Runs `work` in a new process, which exits with 127 if it returns.
unsafe fn run_in_child(mut work: &mut dyn FnMut(), flags: c_int) -> io::Result<c_int> {
    extern "C" fn child_main(work: *mut c_void) -> c_int {
        // SAFETY: `work` is the pointer that is passed to `clone` below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        _exit(127)
    }
    let mut stack = Box::<[u128]>::new_uninit_slice(7_000);
    // SAFETY: the child has the stack to itself, in a copy of this memory or while this process waits.
    checked(unsafe { clone(child_main, stack.as_mut_ptr_range().end.cast(), flags | SIGCHLD, (&raw mut work).cast()) })
}
