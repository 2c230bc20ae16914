//! Reads the settings and the load that make a machine's timings vary. Each is `None` if the kernel doesn't tell.

use std::fs;

fn cpu_setting(path: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/sys/devices/system/cpu/{path}")).ok()?.trim().into())
}

/// Whether the processor may raise its clock above the base frequency.
pub fn is_turbo_on() -> Option<bool> {
    let intel = cpu_setting("intel_pstate/no_turbo").map(|flag| flag == "0");
    intel.or_else(|| cpu_setting("cpufreq/boost").map(|flag| flag == "1"))
}

fn load_field(index: usize) -> Option<f64> {
    fs::read_to_string("/proc/loadavg").ok()?.split([' ', '/']).nth(index)?.parse().ok()
}

/// The load average of the last minute.
pub fn load_average() -> Option<f64> {
    load_field(0)
}

/// How many threads besides the caller are running or ready to run now, for each online core.
pub fn runnable_per_core() -> Option<f64> {
    Some((load_field(3)? - 1.0).max(0.0) / online_cores() as f64)
}

/// The cores of the whole machine, which the load is spread over. This process may be allowed fewer.
pub fn online_cores() -> usize {
    // SAFETY: this only reads a setting.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}
