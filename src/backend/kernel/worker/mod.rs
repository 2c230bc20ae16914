//! The worker that verifies and times kernels, in the same way on every device.

mod data;
mod fill;
mod stage;
mod verify;

use std::time::{Duration, Instant};

use self::data::Data;
use crate::backend::device::Device;
use crate::backend::device::protocol::{Metering, Task};
use crate::backend::worker::serve::{self, Measured};
use crate::backend::worker::timing;
use crate::model::Failure;

/// Passes between two looks at the energy meter last this long, so that the device is hardly idle.
const BURST: Duration = Duration::from_millis(10);

pub struct Service<D: Device> {
    data: Option<Data<D>>,
    device: D,
}

pub struct Point<D: Device> {
    task: Task,
    kernels: Vec<D::Kernel>,
    /// The arrays to restore, so that a pass doesn't work on an earlier one's output.
    changed: Vec<usize>,
    /// Passes in a sample, once calibrated.
    passes: Option<u32>,
    is_metered: bool,
}

impl<D: Device> Service<D> {
    pub fn new(device: D) -> Self {
        Self { data: None, device }
    }

    /// Only one set of data is held at a time.
    fn data(&mut self, task: &Task) -> Result<(&D, &mut Data<D>), Failure> {
        let data = match self.data.take().filter(|data| data.key == task.data_key()) {
            Some(data) => data,
            None => Data::new(&self.device, task)
                .and_then(|mut data| data.restore(&self.device, 0..task.arrays.len()).map(|()| data))?,
        };
        Ok((&self.device, self.data.insert(data)))
    }
}

impl<D: Device> serve::Service for Service<D> {
    type Settings = Task;
    type Point = Point<D>;

    fn prepare(&mut self, task: Task) -> Result<Point<D>, Failure> {
        let kernels = self.device.load(&task.candidate)?;
        let (device, data) = self.data(&task)?;
        let verified = data.verify(device, &task, &kernels);
        // What a wrong kernel left must not reach the points that are already prepared.
        if verified.is_err() {
            drop(data.restore(device, 0..task.arrays.len()));
        }
        Ok(Point { changed: verified?, passes: task.passes, task, kernels, is_metered: false })
    }

    fn sample(&mut self, point: &mut Point<D>, warmup: bool, cutoff: Option<Duration>) -> Result<Measured, Failure> {
        let (device, data) = self.data(&point.task)?;
        let passes = point.passes.map_or_else(|| point.calibrate(device, data), Ok)?;
        let (time, passes) = point.time(device, data, passes, cutoff)?;
        let seconds = time.as_secs_f64() / f64::from(passes);
        let mut measured = Measured { iterations: passes.into(), ..Measured::default() };
        measured.metrics.set("time", seconds);
        device.report(&point.kernels, &point.task.candidate, &mut measured);
        // Restoring data between passes draws power too, so that is metered only on request.
        let runs_on = !point.task.cold_cache
            && point.changed.iter().all(|array| point.task.candidate.swaps.iter().any(|pair| pair.contains(array)));
        let is_due = point.task.metering == Metering::Always
            || (point.task.metering == Metering::Once && runs_on && !warmup && !point.is_metered);
        let burst = passes.saturating_mul((BURST.as_secs_f64() / time.as_secs_f64().max(1e-6)).ceil() as u32);
        let mut work = || match runs_on {
            true => data.stage.run(device, &point.task.candidate, &point.kernels, 0..burst).map(drop),
            false => point.time(device, data, passes, None).map(drop),
        };
        if is_due && let Some(watts) = device.power(&mut work)? {
            measured.metrics.set("energy", watts * seconds);
            point.is_metered = true;
        }
        Ok(measured)
    }
}

impl<D: Device> Point<D> {
    fn calibrate(&mut self, device: &D, data: &mut Data<D>) -> Result<u32, Failure> {
        let passes = timing::calibrate(|passes| Ok(self.time(device, data, passes, None)?.0))?;
        Ok(*self.passes.insert(passes))
    }

    /// The time of up to `passes` passes, and how many there were.
    fn time(
        &self,
        device: &D,
        data: &mut Data<D>,
        passes: u32,
        cutoff: Option<Duration>,
    ) -> Result<(Duration, u32), Failure> {
        let (task, started) = (&self.task, Instant::now());
        let run = |data: &mut Data<D>, passes| data.stage.run(device, &task.candidate, &self.kernels, passes);
        data.restore(device, self.changed.iter().copied())?;
        run(data, 0..task.warmup_passes)?;
        let starts_afresh = task.passes.is_none() && !self.changed.is_empty();
        let timed = task.warmup_passes..task.warmup_passes.saturating_add(passes);
        if !starts_afresh && !task.cold_cache && cutoff.is_none() {
            return Ok((run(data, timed)?, passes));
        }
        let (mut total, mut done) = (Duration::ZERO, 0);
        for pass in timed {
            if starts_afresh {
                data.restore(device, self.changed.iter().copied())?;
            }
            if task.cold_cache {
                device.evict_cache()?;
            }
            total += run(data, if starts_afresh { 0..1 } else { pass..pass + 1 })?;
            done += 1;
            if cutoff.is_some_and(|cutoff| started.elapsed() > cutoff) {
                break;
            }
        }
        Ok((total, done))
    }
}
