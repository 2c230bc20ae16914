//! Reads a GPU's energy counter, clock rate and throttling through NVIDIA's management library, NVML. Nothing here
//! changes a setting. If the library or one of its functions is missing, the figures that need it are left out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::{Device, Nvml};

use super::power::{CounterValue, mean_power};
use crate::model::Failure;

/// The causes of throttling that a kernel's own load can bring about, as a warning words them.
const THROTTLE_CAUSES: [(ThrottleReasons, &str); 4] = [
    (ThrottleReasons::SW_POWER_CAP, "its power cap"),
    (ThrottleReasons::HW_SLOWDOWN, "a hardware slowdown"),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN), "heat"),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "a power brake"),
];
const POLL_INTERVAL: Duration = Duration::from_micros(500);

pub struct GpuMonitor(Device<'static>);

impl GpuMonitor {
    /// CUDA and NVML number devices differently, so the device is identified by its PCI bus address.
    pub fn open(bus_id: &str) -> Option<Self> {
        // The library stays loaded until the worker exits. Dropping it would panic if it lacked `nvmlShutdown`.
        let nvml: &Nvml = Box::leak(Box::new(Nvml::init().ok()?));
        nvml.device_by_pci_bus_id(bus_id).ok().map(Self)
    }

    /// The current clock rate of the multiprocessors.
    pub fn megahertz(&self) -> Option<u32> {
        self.0.clock_info(Clock::SM).ok()
    }

    /// What is slowing the GPU down at the moment, if anything.
    pub fn throttle_cause(&self) -> Option<&'static str> {
        // NVIDIA has renamed the query and deprecated the old name, which is the only one that nvml-wrapper calls.
        let by_new_name = || {
            let (query, mut bits) = (self.0.nvml().lib().nvmlDeviceGetCurrentClocksEventReasons.as_ref().ok()?, 0);
            // SAFETY: the handle came from this library, and the pointer is to a live integer.
            (unsafe { query(self.0.handle(), &raw mut bits) } == 0).then(|| ThrottleReasons::from_bits_truncate(bits))
        };
        let reasons = by_new_name().or_else(|| self.0.current_throttle_reasons().ok())?;
        THROTTLE_CAUSES.into_iter().find_map(|(bits, cause)| reasons.intersects(bits).then_some(cause))
    }

    /// Whether the card is divided into MIG instances. Its energy counter then covers all of them.
    pub fn is_partitioned(&self) -> bool {
        self.0.mig_mode().is_ok_and(|mode| mode.current != 0)
    }

    /// Repeats `work` and returns the mean power in watts.
    pub fn measure_power(&self, work: &mut dyn FnMut() -> Result<(), Failure>) -> Result<Option<f64>, Failure> {
        if self.is_partitioned() || self.0.total_energy_consumption().is_err() {
            return Ok(None);
        }
        let (started, has_failed) = (Instant::now(), AtomicBool::new(false));
        let read = || {
            thread::sleep(POLL_INTERVAL);
            let before = started.elapsed().as_secs_f64();
            let millijoules = self.0.total_energy_consumption().ok().filter(|_| !has_failed.load(Ordering::Relaxed))?;
            Some(CounterValue { joules: millijoules as f64 / 1_000.0, time: before..started.elapsed().as_secs_f64() })
        };
        // The counter is read on another thread, so that it is read often while the GPU is kept busy.
        thread::scope(|scope| {
            let reader = thread::Builder::new().spawn_scoped(scope, || mean_power(std::iter::from_fn(read)));
            let Ok(reader) = reader else { return Ok(None) };
            while !reader.is_finished() {
                work().inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
            }
            Ok(reader.join().ok().flatten())
        })
    }
}
