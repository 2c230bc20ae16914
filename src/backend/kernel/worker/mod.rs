//! The worker process of the kernel backend. It verifies and times kernels in the same way on every [`Device`].
//!
//! `KernelWorker` answers runner's requests. Preparing a point loads its kernels and verifies their result, which gives
//! a [`PreparedKernel`]. A sample then times a number of passes. [`KernelData`] holds the arrays, which consecutive
//! points share as long as their initial data is the same.

mod arrays;
mod data;
mod fill;
mod verify;

use std::time::{Duration, Instant};

use self::data::KernelData;
use crate::backend::device::Device;
use crate::backend::kernel::protocol::{EnergyMetering, KernelTask};
use crate::backend::worker::serve::{self, WorkerReading};
use crate::backend::worker::timing;
use crate::model::Failure;

/// How long passes run between two readings of the energy counter. It is long enough that the device is rarely idle.
const BURST: Duration = Duration::from_millis(10);

pub struct KernelWorker<D: Device> {
    /// It is declared before the device so that its buffers are freed first.
    data: Option<KernelData<D>>,
    device: D,
}

pub struct PreparedKernel<D: Device> {
    task: KernelTask,
    kernels: Vec<D::Kernel>,
    /// The arrays that the kernel both reads and changes. They are restored so that it doesn't run on its own output.
    changed: Vec<usize>,
    /// Passes in a sample. Unless the task sets this, the first sample calibrates it.
    passes: Option<u32>,
    /// Whether a sample has measured the energy yet.
    has_energy: bool,
}

impl<D: Device> KernelWorker<D> {
    pub fn new(device: D) -> Self {
        Self { data: None, device }
    }

    /// Returns the data for a task. Only one set is in memory at a time, so another task's data is dropped first.
    fn data(&mut self, task: &KernelTask) -> Result<(&D, &mut KernelData<D>), Failure> {
        let current = self.data.take().filter(|data| data.key == task.data_key());
        let data = current.map_or_else(|| KernelData::new(&self.device, task), Ok)?;
        Ok((&self.device, self.data.insert(data)))
    }
}

impl<D: Device> serve::WorkerService for KernelWorker<D> {
    type Settings = KernelTask;
    type Point = PreparedKernel<D>;

    fn prepare(&mut self, task: KernelTask) -> Result<PreparedKernel<D>, Failure> {
        let kernels = self.device.load(&task.candidate)?;
        let (device, data) = self.data(&task)?;
        let verified = data.verify(device, &task, &kernels);
        // Points that are already prepared share these arrays, and must not run on what a wrong kernel left in them.
        if verified.is_err() {
            drop(data.restore(device, 0..task.arrays.len()));
        }
        Ok(PreparedKernel { changed: verified?, passes: task.passes, task, kernels, has_energy: false })
    }

    fn sample(
        &mut self,
        point: &mut Self::Point,
        warmup: bool,
        cutoff: Option<Duration>,
    ) -> Result<WorkerReading, Failure> {
        let (device, data) = self.data(&point.task)?;
        let calibrate = || timing::calibrate(|passes| Ok(point.time(device, data, passes, None)?.0));
        let passes = point.passes.map_or_else(calibrate, Ok)?;
        point.passes = Some(passes);
        let (time, passes) = point.time(device, data, passes, cutoff)?;
        let seconds = time.as_secs_f64() / f64::from(passes);
        let mut measured = WorkerReading { iterations: passes.into(), ..WorkerReading::default() };
        measured.metrics.set("time", seconds);
        device.add_metrics(&point.kernels, &point.task.candidate, &mut measured);
        // Restoring arrays or evicting caches between passes draws power too, which would inflate the energy. Such a
        // point's energy is measured only if the experiment uses it.
        let is_back_to_back = !point.task.cold_cache
            && point.changed.iter().all(|array| point.task.candidate.swaps.iter().any(|pair| pair.contains(array)));
        let is_due = point.task.metering == EnergyMetering::Always
            || (point.task.metering == EnergyMetering::Once && is_back_to_back && !warmup && !point.has_energy);
        let burst = passes.saturating_mul((BURST.as_secs_f64() / time.as_secs_f64().max(1e-6)).ceil() as u32);
        let mut work = || match is_back_to_back {
            true => data.arrays.run(device, &point.task.candidate, &point.kernels, 0..burst).map(drop),
            false => point.time(device, data, passes, None).map(drop),
        };
        if is_due && let Some(watts) = device.measure_power(&mut work)? {
            measured.metrics.set("energy", watts * seconds);
            point.has_energy = true;
        }
        Ok(measured)
    }
}

impl<D: Device> PreparedKernel<D> {
    /// Times up to `passes` passes, stopping early once `cutoff` has elapsed. Returns their time and their number.
    fn time(
        &self,
        device: &D,
        data: &mut KernelData<D>,
        passes: u32,
        cutoff: Option<Duration>,
    ) -> Result<(Duration, u32), Failure> {
        let (task, started) = (&self.task, Instant::now());
        let run = |data: &mut KernelData<D>, passes| data.arrays.run(device, &task.candidate, &self.kernels, passes);
        data.restore(device, self.changed.iter().copied())?;
        run(data, 0..task.warmup_passes)?;
        let restores_each_pass = task.passes.is_none() && !self.changed.is_empty();
        let timed = task.warmup_passes..task.warmup_passes.saturating_add(passes);
        if !restores_each_pass && !task.cold_cache && cutoff.is_none() {
            return Ok((run(data, timed)?, passes));
        }
        let (mut total, mut done) = (Duration::ZERO, 0);
        for pass in timed {
            if restores_each_pass {
                data.restore(device, self.changed.iter().copied())?;
            }
            if task.cold_cache {
                device.evict_cache()?;
            }
            total += run(data, if restores_each_pass { 0..1 } else { pass..pass + 1 })?;
            done += 1;
            if cutoff.is_some_and(|cutoff| started.elapsed() > cutoff) {
                break;
            }
        }
        Ok((total, done))
    }
}
