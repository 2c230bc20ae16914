//! NVIDIA's management library: energy, clocks and throttling. Nothing here changes a setting.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::{Duration, Instant};

use libloading::Library;

use crate::model::Failure;

type Handle = *mut c_void;

const SM_CLOCK: c_int = 1;
/// The bits of `nvmlClocksThrottleReasons` that a kernel's own load can set.
const THROTTLES: [(u64, &str); 5] =
    [(0x4, "its power cap"), (0x8, "a hardware slowdown"), (0x20, "heat"), (0x40, "heat"), (0x80, "a power brake")];
/// The energy counter moves only every 20 to 100 ms, so it is read from one move to a later one.
const METERING: Duration = Duration::from_millis(80);
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Nvml {
    library: Library,
    device: Handle,
}

impl Nvml {
    /// CUDA and NVML number devices differently, so the device is named by its bus address.
    pub fn open(bus_id: &CStr) -> Option<Self> {
        // SAFETY: the types are those in nvml.h.
        unsafe {
            let library = Library::new("libnvidia-ml.so.1").ok()?;
            let mut device = std::ptr::null_mut();
            let is_found = library.get::<unsafe extern "C" fn() -> c_int>("nvmlInit_v2").ok()?() == 0
                && library
                    .get::<unsafe extern "C" fn(*const c_char, *mut Handle) -> c_int>(
                        "nvmlDeviceGetHandleByPciBusId_v2",
                    )
                    .ok()?(bus_id.as_ptr(), &raw mut device)
                    == 0;
            is_found.then_some(Self { library, device })
        }
    }

    fn counter(&self, name: &str) -> Option<u64> {
        let mut value = 0;
        // SAFETY: both functions that are named have this type in nvml.h.
        let status = unsafe {
            self.library.get::<unsafe extern "C" fn(Handle, *mut u64) -> c_int>(name).ok()?(self.device, &raw mut value)
        };
        (status == 0).then_some(value)
    }

    pub fn megahertz(&self) -> Option<u32> {
        let mut value = 0;
        // SAFETY: the type is that in nvml.h.
        let status =
            unsafe {
                self.library
                    .get::<unsafe extern "C" fn(Handle, c_int, *mut u32) -> c_int>("nvmlDeviceGetClockInfo")
                    .ok()?(self.device, SM_CLOCK, &raw mut value)
            };
        (status == 0).then_some(value)
    }

    pub fn throttled_by(&self) -> Option<&'static str> {
        let reasons = self
            .counter("nvmlDeviceGetCurrentClocksEventReasons")
            .or_else(|| self.counter("nvmlDeviceGetCurrentClocksThrottleReasons"))?;
        THROTTLES.iter().find(|(bit, _)| reasons & bit != 0).map(|(_, cause)| *cause)
    }

    pub fn power(&self, work: &mut dyn FnMut() -> Result<(), Failure>) -> Result<Option<f64>, Failure> {
        let millijoules = || self.counter("nvmlDeviceGetTotalEnergyConsumption");
        let Some(mut last) = millijoules() else { return Ok(None) };
        let (mut first_move, mut moved) = (None, Instant::now());
        loop {
            work()?;
            let Some(now) = millijoules() else { return Ok(None) };
            if now == last {
                if moved.elapsed() > PATIENCE { return Ok(None) } else { continue }
            }
            (last, moved) = (now, Instant::now());
            let (start, started) = *first_move.get_or_insert((now, moved));
            if moved - started >= METERING {
                return Ok(Some(now.saturating_sub(start) as f64 / 1_000.0 / (moved - started).as_secs_f64()));
            }
        }
    }
}
