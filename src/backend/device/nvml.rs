//! Reads a GPU's energy counter, clock rate and throttling through NVIDIA's management library, NVML. Nothing here
//! changes a setting. If the library or one of its functions is missing, the figures that need it are left out.

use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::{Device, Nvml};

use crate::model::Failure;

/// The causes of throttling that a kernel's own load can bring about, as a warning words them.
const THROTTLE_CAUSES: [(ThrottleReasons, &str); 4] = [
    (ThrottleReasons::SW_POWER_CAP, "its power cap"),
    (ThrottleReasons::HW_SLOWDOWN, "a hardware slowdown"),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN), "heat"),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "a power brake"),
];
/// The shortest interval over which power is averaged.
const MIN_POWER_INTERVAL: Duration = Duration::from_millis(80);
/// An energy counter that doesn't change for this long is taken not to work.
const COUNTER_TIMEOUT: Duration = Duration::from_secs(2);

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

    /// Repeats `work` and returns the mean power in watts.
    ///
    /// The energy counter is updated only every 20 to 100 ms, so readings at arbitrary times would be far off. The
    /// interval therefore starts at one update and ends at a later one.
    pub fn measure_power(&self, work: &mut dyn FnMut() -> Result<(), Failure>) -> Result<Option<f64>, Failure> {
        let Ok(mut previous) = self.0.total_energy_consumption() else { return Ok(None) };
        let (mut first_update, mut updated) = (None, Instant::now());
        while updated.elapsed() <= COUNTER_TIMEOUT {
            work()?;
            let Ok(millijoules) = self.0.total_energy_consumption() else { break };
            if millijoules != previous {
                (previous, updated) = (millijoules, Instant::now());
                let (initial, started) = *first_update.get_or_insert((millijoules, updated));
                if updated - started >= MIN_POWER_INTERVAL {
                    let joules = millijoules.saturating_sub(initial) as f64 / 1_000.0;
                    return Ok(Some(joules / (updated - started).as_secs_f64()));
                }
            }
        }
        Ok(None)
    }
}
