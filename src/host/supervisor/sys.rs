//! The system calls that the standard library lacks. This program is built without Cargo, so it
//! declares them itself. The constants are those of 64-bit Linux on x86, Arm, POWER and RISC-V.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_short, c_ulong, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{FromRawFd, RawFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::wire::Process;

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
const WNOHANG: c_int = 1;
const POLLIN: c_short = 1;

type SignalSet = [u64; 16];

/// The limits on open files as they were inherited, which programs get back.
static FILE_LIMITS: OnceLock<[c_ulong; 2]> = OnceLock::new();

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
    rest: [c_long; 13],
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

/// Leaves the terminal's session, adopts orphans, and returns a file that is readable after SIGCHLD.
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
        // Each copy takes several pipes.
        let mut limits = [0; 2];
        if getrlimit(RLIMIT_NOFILE, &raw mut limits) == 0 {
            setrlimit(RLIMIT_NOFILE, &[FILE_LIMITS.get_or_init(|| limits)[1]; 2]);
        }
        // A scheduler signals every process of a job. Runner decides what follows, by closing the pipe.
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

pub fn wait_for(fds: &mut [PollFd], timeout: Option<Duration>) {
    let milliseconds = timeout.map_or(-1, |left| left.as_micros().div_ceil(1_000).min(60_000) as c_int);
    // SAFETY: the pointer and the count describe one slice.
    unsafe { poll(fds.as_mut_ptr(), fds.len() as c_ulong, milliseconds) };
}

pub enum Reaped {
    Child { pid: c_int, status: c_int, usage: Usage },
    AllRunning,
    NoChildren,
}

pub fn reap() -> Reaped {
    let (mut status, mut usage) = (0, Usage::default());
    // SAFETY: both pointers are to live values of the right types.
    match unsafe { wait4(-1, &mut status, WNOHANG, &mut usage) } {
        0 => Reaped::AllRunning,
        pid if pid > 0 => Reaped::Child { pid, status, usage },
        _ => Reaped::NoChildren,
    }
}

impl Usage {
    /// User time, system time, and peak resident bytes.
    pub fn totals(&self) -> (Duration, Duration, u64) {
        let duration = |[seconds, micros]: [c_long; 2]| Duration::new(seconds as u64, micros as u32 * 1_000);
        (duration(self.user), duration(self.system), self.max_rss_kib as u64 * 1_024)
    }
}

/// Starts a process on the given standard streams, and tells when.
/// With a `gate`, it first waits for a byte there.
pub fn spawn(process: &Process, streams: [RawFd; 3], gate: Option<&io::PipeReader>) -> io::Result<(c_int, Instant)> {
    let text = |bytes: &Vec<u8>| CString::new(bytes.clone()).map_err(io::Error::other);
    let (program, cwd) = (text(&process.program)?, text(&process.cwd)?);
    let args = process.args.iter().map(text).collect::<io::Result<Vec<_>>>()?;
    let declared = process.env.iter().map(text).collect::<io::Result<Vec<_>>>()?;
    let args: Vec<_> = args.iter().map(|arg| arg.as_ptr()).chain([std::ptr::null()]).collect();
    let mut mask = vec![0_u64; process.cpus.iter().max().map_or(0, |last| *last as usize / 64 + 1)];
    process.cpus.iter().for_each(|cpu| mask[*cpu as usize / 64] |= 1 << (cpu % 64));
    // SAFETY: this program has one thread, which waits for as long as a child shares its memory.
    unsafe {
        // Ahead of the clock, since a deeper folder takes longer to enter.
        let has_entered = chdir(cwd.as_ptr()) == 0;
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
                ("pin", &program)
            } else if !has_entered && chdir(cwd.as_ptr()) < 0 {
                ("enter", &cwd)
            } else {
                gate.into_iter().for_each(|mut gate| drop(gate.read(&mut [0])));
                execvp(program.as_ptr(), args.as_ptr());
                ("start", &program)
            };
            eprintln!("can't {step} {}: {}", path.to_string_lossy(), io::Error::last_os_error());
        };
        // `execvp` takes both the environment and the PATH to search from `environ`.
        let (inherited, combined) = (environ, environment(&declared));
        environ = combined.as_ptr();
        let started = Instant::now();
        // Sharing memory until the `exec` spares copying it, but a child that waits needs its own.
        let pid = in_child(&mut child, if gate.is_some() { 0 } else { CLONE_VM_VFORK });
        environ = inherited;
        Ok((pid?, started))
    }
}

/// The inherited variables that aren't declared anew, the declared ones, and a null.
unsafe fn environment(declared: &[CString]) -> Vec<*const c_char> {
    fn name(entry: &CStr) -> Option<&[u8]> {
        entry.to_bytes().split(|byte| *byte == b'=').next()
    }
    // SAFETY: `environ` is a list of strings that ends in a null.
    unsafe {
        let inherited = (0..).map(|index| *environ.add(index)).take_while(|entry| !entry.is_null());
        let kept = inherited.filter(|entry| declared.iter().all(|new| name(new) != name(CStr::from_ptr(*entry))));
        kept.chain(declared.iter().map(|entry| entry.as_ptr())).chain([std::ptr::null()]).collect()
    }
}

/// Runs `work` in a new process, which exits with 127 if it returns.
unsafe fn in_child(mut work: &mut dyn FnMut(), flags: c_int) -> io::Result<c_int> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: it is the pointer passed below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        _exit(127)
    }
    let mut stack = Box::<[u128]>::new_uninit_slice(7_000);
    // SAFETY: the child has the stack to itself, in a copy of this memory or while this process waits.
    checked(unsafe { clone(enter, stack.as_mut_ptr_range().end.cast(), flags | SIGCHLD, (&raw mut work).cast()) })
}
