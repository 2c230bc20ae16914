//! A GPU as its driver describes it. Nothing here creates a context, so nothing takes memory on the device.

use std::ffi::{CStr, c_int};

use super::driver::{Driver, HipProperties, output};
use crate::backend::device::protocol::{Api, DeviceInfo};
use crate::model::Failure;

/// A device attribute, by its number in `CUdevice_attribute` and in `hipDeviceAttribute_t`.
#[derive(Clone, Copy)]
pub struct Attribute(c_int, c_int);

impl Attribute {
    const THREADS_PER_BLOCK: Self = Self(1, 56);
    const BLOCK: [Self; 3] = [Self(2, 26), Self(3, 27), Self(4, 28)];
    const GRID: [Self; 3] = [Self(5, 29), Self(6, 30), Self(7, 31)];
    /// On CUDA, this is what a kernel can opt in to.
    pub const SHARED_MEMORY: Self = Self(97, 74);
    pub const WARP_SIZE: Self = Self(10, 87);
    const UNITS: Self = Self(16, 63);
    pub const CACHE: Self = Self(38, 19);
    pub const THREADS_PER_UNIT: Self = Self(39, 57);
    /// Only CUDA is asked for this.
    const CAPABILITY: [Self; 2] = [Self(75, -1), Self(76, -1)];
}

#[derive(Clone, Copy)]
pub struct Hardware {
    pub(super) driver: &'static Driver,
    pub(super) device: c_int,
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().trim().into()
}

impl Hardware {
    /// Every GPU of CUDA or HIP, or why there are none.
    pub fn all(api: Api) -> Result<Vec<Self>, String> {
        let driver = Driver::open(api)?;
        // SAFETY: the pointers are to live integers.
        let devices = output(|count| unsafe { driver.device_count(count) }).and_then(|count| {
            (0..count).map(|index| output(|device| unsafe { driver.get_device(device, index) })).collect()
        });
        let devices: Vec<c_int> = devices.map_err(|failure| failure.reason)?;
        if devices.is_empty() {
            return Err(format!("the {} driver finds no device", api.title()));
        }
        Ok(devices.into_iter().map(|device| Self { driver, device }).collect())
    }

    pub fn find(api: Api, index: usize) -> Result<Self, String> {
        Self::all(api)?.get(index).copied().ok_or_else(|| format!("there is no {} device {index}", api.title()))
    }

    pub fn api(self) -> Api {
        self.driver.api
    }

    pub(super) fn attribute(self, Attribute(cuda, hip): Attribute) -> Result<u64, Failure> {
        let which = if self.api() == Api::Hip { hip } else { cuda };
        // SAFETY: the device came from the driver.
        let value = output(|value| unsafe { self.driver.device_attribute(value, which, self.device) })?;
        Ok(value.cast_unsigned().into())
    }

    /// The compute capability of an NVIDIA GPU, such as 86 for 8.6.
    pub(super) fn capability(self) -> Result<i32, Failure> {
        let [major, minor] = Attribute::CAPABILITY.map(|part| self.attribute(part));
        Ok((major? * 10 + minor?) as i32)
    }

    /// The architecture's name, such as `sm_90` or `gfx90a`.
    pub(super) fn arch(self) -> Result<String, Failure> {
        if self.api() == Api::Cuda {
            return Ok(format!("sm_{}", self.capability()?));
        }
        // SAFETY: the device came from the driver.
        let properties: HipProperties = output(|into| unsafe { self.driver.device_properties(into, self.device) })?;
        // Modes may follow, as in `gfx90a:sramecc+:xnack-`. Code that is compiled without them runs in every mode.
        Ok(text(&properties.arch).split(':').next().unwrap_or_default().into())
    }

    /// The major versions of CUDA whose libraries can serve an NVIDIA GPU, newest first.
    pub fn cuda_versions(self) -> Vec<i32> {
        // CUDA 13 dropped Maxwell, Pascal and Volta, although its driver still runs them.
        let newest = if self.capability().is_ok_and(|capability| capability < 75) { 12 } else { self.driver.version.0 };
        (12..=newest).rev().collect()
    }

    /// The PCI address of an NVIDIA GPU.
    pub(super) fn bus_id(self) -> Option<String> {
        let mut id = [0; 32];
        // SAFETY: the device came from the driver, and the length is the buffer's.
        unsafe { self.driver.bus_id(id.as_mut_ptr(), id.len() as c_int, self.device) }.ok().map(|()| text(&id))
    }

    /// `compiler` is the name of the device's compiler, or why it has none.
    pub(super) fn describe(self, index: usize, compiler: Result<String, String>) -> Result<DeviceInfo, Failure> {
        let (Self { driver, device }, mut name) = (self, [0; 256]);
        // SAFETY: the device came from the driver, and the length is the buffer's.
        let memory = unsafe {
            driver.device_name(name.as_mut_ptr(), name.len() as c_int, device)?;
            output(|bytes| driver.device_memory(bytes, device))?
        };
        let extents = |[x, y, z]: [Attribute; 3]| Ok([self.attribute(x)?, self.attribute(y)?, self.attribute(z)?]);
        let (major, minor) = driver.version;
        let runtime = if driver.api == Api::Hip { "HIP" } else { "driver for CUDA" };
        let suffix = compiler.as_ref().map(|name| format!(", {name}")).unwrap_or_default();
        Ok(DeviceInfo {
            api: driver.api,
            index,
            name: text(&name),
            arch: self.arch()?,
            software: format!("{runtime} {major}.{minor}{suffix}"),
            is_gpu: true,
            units: self.attribute(Attribute::UNITS)?,
            memory: memory as u64,
            max_threads: self.attribute(Attribute::THREADS_PER_BLOCK)?,
            max_block: extents(Attribute::BLOCK)?,
            shared_memory: self.attribute(Attribute::SHARED_MEMORY)?,
            max_grid: extents(Attribute::GRID)?,
            cache: self.attribute(Attribute::CACHE)?,
            unusable_reason: compiler.err(),
            warp_size: Some(self.attribute(Attribute::WARP_SIZE)?),
        })
    }
}
