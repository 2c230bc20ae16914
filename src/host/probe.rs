//! Measures the machine's present speed with a few milliseconds of fixed work.
//!
//! Probes are compared between runs that may be years apart, so the work must never change. It is written in assembly,
//! which makes it the same whatever the compiler and its optimisation level.

use std::sync::RwLock;
use std::thread;
use std::time::Instant;

use rustix::thread::{CpuSet, sched_setaffinity};

use super::noise::runnable_per_core;
use super::{Topology, machine};
use crate::model::Probe;

/// Whether the work is written for this architecture. On others, no probe is taken.
const IS_SUPPORTED: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
const COMPUTE_ITERATIONS: u64 = 50_000;
/// This is more than the private caches of a core hold, so the work goes to the shared cache or to memory.
const BUFFER_BYTES: usize = 8 << 20;
/// The longest pause after a probe, as a multiple of its length. It keeps probing to 2% of a run's time.
const MAX_PAUSE_FACTOR: u32 = 50;

/// Takes a probe now and then.
#[derive(Default)]
pub struct Prober {
    /// It is kept between probes, because mapping it takes longer than a probe does.
    buffer: Vec<u8>,
    due: Option<Instant>,
    /// It starts small and grows, because a short run needs several probes to show how the machine's speed varies.
    pause_factor: u32,
}

impl Prober {
    /// Takes a probe, unless the last one is recent.
    pub fn probe_if_due(&mut self) -> Option<Probe> {
        if self.due.is_some_and(|due| Instant::now() < due) { None } else { self.probe() }
    }

    /// The seconds that a longer stretch of the probe's work takes on one core, with any interruptions. It stands for
    /// one sample of a short program.
    pub fn time_sample(&mut self) -> Option<f64> {
        self.prepare()?;
        let started = Instant::now();
        for _ in 0..6 {
            (0..3).for_each(|_| add_integers());
            update_lines(&mut self.buffer);
        }
        Some(started.elapsed().as_secs_f64())
    }

    /// Maps the buffer, or returns `None` on an unsupported architecture.
    fn prepare(&mut self) -> Option<()> {
        if IS_SUPPORTED && self.buffer.is_empty() {
            self.buffer = vec![1; BUFFER_BYTES];
        }
        IS_SUPPORTED.then_some(())
    }

    /// It also returns `None` if no thread can be started.
    fn probe(&mut self) -> Option<Probe> {
        self.prepare()?;
        let started = Instant::now();
        let (compute, memory) = (median_seconds(add_integers), median_seconds(|| update_lines(&mut self.buffer)));
        // By now, the threads of a worker have stopped spinning after their sample.
        let load = runnable_per_core();
        let on_each_core = compute_on_each_core().into_iter();
        self.pause_factor = (2 * self.pause_factor).clamp(2, MAX_PAUSE_FACTOR);
        self.due = Some(Instant::now() + started.elapsed() * self.pause_factor);
        let (fastest_core, slowest_core) = (on_each_core.clone().reduce(f64::min)?, on_each_core.reduce(f64::max)?);
        Some(Probe { compute, memory, fastest_core, slowest_core, load })
    }
}

/// The median time of three calls. It leaves out a call that was preempted or that found the caches cold.
fn median_seconds(mut work: impl FnMut()) -> f64 {
    let mut times = [(); 3].map(|()| {
        let started = Instant::now();
        work();
        started.elapsed()
    });
    times.sort_unstable();
    times[1].as_secs_f64()
}

/// Times the arithmetic on all usable cores at once.
fn compute_on_each_core() -> Vec<f64> {
    // A barrier would wait for ever for a thread that failed to start, so the threads wait for this lock instead.
    let start = &RwLock::new(());
    thread::scope(|scope| {
        let held = start.write();
        let spawn = |cpu: usize| {
            thread::Builder::new().spawn_scoped(scope, move || {
                let mut only = CpuSet::new();
                only.set(cpu);
                _ = sched_setaffinity(None, &only);
                drop(start.read());
                median_seconds(add_integers)
            })
        };
        let cpus = Topology::get().assign(machine().cores, 1).unwrap_or_default().concat();
        let threads: Vec<_> = cpus.into_iter().flat_map(spawn).collect();
        drop(held);
        threads.into_iter().flat_map(|thread| thread.join()).collect()
    })
}

/// Runs four independent chains of additions. A single chain would follow only the clock. Several fill the core, so
/// they also slow down when its other hardware thread is in use, which is a common reason for a virtual machine's
/// drift.
fn add_integers() {
    // SAFETY: this changes only the registers that it declares.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(
            ".p2align 6", "2:",
            ".rept 8", "add r8, rcx", "xor r9, rcx", "add r10, rcx", "xor r11, rcx", ".endr",
            "dec rcx", "jnz 2b",
            inout("rcx") COMPUTE_ITERATIONS => _, out("r8") _, out("r9") _, out("r10") _, out("r11") _,
            options(nomem, nostack),
        );
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!(
            ".p2align 6", "2:",
            ".rept 8", "add x1, x1, x0", "eor x2, x2, x0", "add x3, x3, x0", "eor x4, x4, x0", ".endr",
            "subs x0, x0, #1", "b.ne 2b",
            inout("x0") COMPUTE_ITERATIONS => _, out("x1") _, out("x2") _, out("x3") _, out("x4") _,
            options(nomem, nostack),
        );
    }
}

/// Reads and writes one byte in every 64, which is one in each cache line.
fn update_lines(buffer: &mut [u8]) {
    let (first, lines) = (buffer[..BUFFER_BYTES].as_mut_ptr(), BUFFER_BYTES / 64);
    // SAFETY: this touches only the first `BUFFER_BYTES` of the buffer, and the registers that it declares.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(
            ".p2align 6", "2:", "add byte ptr [rdi], 1", "add rdi, 64", "dec rcx", "jnz 2b",
            inout("rdi") first => _, inout("rcx") lines => _,
            options(nostack),
        );
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!(
            ".p2align 6", "2:", "ldrb w2, [x1]", "add w2, w2, #1", "strb w2, [x1], #64", "subs x0, x0, #1", "b.ne 2b",
            inout("x1") first => _, inout("x0") lines => _, out("x2") _,
            options(nostack),
        );
    }
}
