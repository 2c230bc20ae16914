//! A kernel that is loaded and verified, and how its samples are timed and checked.

use std::time::{Duration, Instant};

use super::data::KernelData;
use crate::backend::device::Device;
use crate::backend::device::protocol::ArgumentValue;
use crate::backend::device::schedule::CheckSchedule;
use crate::backend::kernel::protocol::{ArrayRole, EnergyMetering, KernelTask};
use crate::backend::worker::serve::WorkerReading;
use crate::backend::worker::timing::Calibration;
use crate::model::Failure;

/// How long passes run between two readings of the energy counter. It is long enough that the device is rarely idle.
const BURST: Duration = Duration::from_millis(10);
/// A pass that is shorter than this is much slowed by the cold caches that a check leaves behind.
const SHORT_PASS: Duration = Duration::from_millis(20);

pub struct PreparedKernel<D: Device> {
    pub task: KernelTask,
    kernels: Vec<D::Kernel>,
    /// The arrays that the kernel both reads and changes. They are restored so that it doesn't run on its own output.
    changed: Vec<usize>,
    /// Whether each sample starts with an untimed pass of runner's own, which warms the caches.
    warms_caches: bool,
    /// Gives the passes in a sample, unless the task does. The first sample measures it.
    calibration: Option<Calibration>,
    schedule: CheckSchedule,
    /// Whether a sample has measured the energy yet.
    has_energy: bool,
}

impl<D: Device> PreparedKernel<D> {
    /// Runs the kernels on the initial data, and checks their result.
    pub fn verify(
        device: &D,
        data: &mut KernelData<D>,
        task: &KernelTask,
        kernels: Vec<D::Kernel>,
    ) -> Result<Self, Failure> {
        data.expected(device, task)?;
        data.write_symbols(device, task, &kernels)?;
        data.restore(device, 0..task.arrays.len())?;
        data.has_clean_inputs = false;
        let time = data.arrays.run(device, &task.candidate, &kernels, 0..task.verify_passes);
        // This comes before the kernels can be unloaded, because a handler or a thread may still use their code.
        device.restore_process();
        let is_short = time? / task.verify_passes < SHORT_PASS;
        data.check_first(device, task)?;
        Ok(Self {
            task: task.clone(),
            kernels,
            changed: data.changed(task),
            warms_caches: is_short && task.warmup_passes == 0 && !task.cold_cache,
            calibration: None,
            schedule: CheckSchedule::default(),
            has_energy: false,
        })
    }

    pub fn sample(
        &mut self,
        device: &D,
        data: &mut KernelData<D>,
        warmup: bool,
        cutoff: Option<Duration>,
    ) -> Result<WorkerReading, Failure> {
        let (started, is_checked) = (Instant::now(), self.schedule.next_is_due());
        // A checked sample starts from clean arrays, so that what the check finds is this kernel's own doing.
        if !std::mem::take(&mut data.has_clean_inputs) && is_checked {
            data.restore_roles(device, &self.task, &[ArrayRole::In])?;
        }
        let restore = |data: &mut KernelData<D>, task: &KernelTask| {
            data.restore_roles(device, task, &[ArrayRole::Out, ArrayRole::Inout, ArrayRole::Scratch])
        };
        if self.task.passes.is_none() && self.calibration.is_none() {
            restore(data, &self.task)?;
            self.calibration = Some(Calibration::measure(|passes| Ok(self.time(device, data, passes, None)?.0))?);
        }
        if self.warms_caches {
            if is_checked { restore(data, &self.task) } else { data.restore(device, self.changed.iter().copied()) }?;
            self.run(device, data, 0..1)?;
        }
        // Passes that follow from each other must start where the reference does.
        if is_checked && !(self.warms_caches && self.is_stateless()) {
            let others = (0..self.task.arrays.len()).filter(|index| !self.changed.contains(index));
            data.restore(device, others.filter(|index| self.task.arrays[*index].role != ArrayRole::In))?;
        }
        let passes = self.calibration.as_ref().map(Calibration::passes).or(self.task.passes).unwrap_or(1);
        let (time, passes) = self.time(device, data, passes, cutoff)?;
        let seconds = time.as_secs_f64() / f64::from(passes);
        self.calibration.iter().for_each(|calibration| calibration.update(seconds));
        let mut measured = WorkerReading { iterations: passes.into(), ..WorkerReading::default() };
        measured.metrics.set("time", seconds);
        device.add_metrics(&self.kernels, &self.task.candidate, &mut measured);
        let in_a_row = if self.restores_each_pass() { 1 } else { self.task.warmup_passes.saturating_add(passes) };
        if is_checked {
            let check_started = Instant::now();
            self.check(device, data, in_a_row, &mut measured.warnings)?;
            self.schedule.note_cost(started, check_started);
        }
        if let Some(watts) = self.measure_power(device, data, warmup, (time, passes), in_a_row)? {
            measured.metrics.set("energy", watts * seconds);
            self.has_energy = true;
        }
        data.check_overruns(device, &self.task).map(|()| measured)
    }

    fn run(
        &self,
        device: &D,
        data: &mut KernelData<D>,
        passes: impl Iterator<Item = u32>,
    ) -> Result<Duration, Failure> {
        data.arrays.run(device, &self.task.candidate, &self.kernels, passes)
    }

    fn restores_each_pass(&self) -> bool {
        self.task.passes.is_none() && !self.changed.is_empty()
    }

    /// Whether a pass takes nothing from the one before it.
    fn is_stateless(&self) -> bool {
        let has_scratch = self.task.arrays.iter().any(|array| array.role == ArrayRole::Scratch);
        self.changed.is_empty() && (self.task.passes.is_none() || !has_scratch)
    }

    /// Times up to `passes` passes, stopping early once `cutoff` has elapsed. Returns their time and their number.
    fn time(
        &self,
        device: &D,
        data: &mut KernelData<D>,
        passes: u32,
        cutoff: Option<Duration>,
    ) -> Result<(Duration, u32), Failure> {
        let (task, started, restores_each_pass) = (&self.task, Instant::now(), self.restores_each_pass());
        data.restore(device, self.changed.iter().copied())?;
        self.run(device, data, 0..task.warmup_passes)?;
        let timed = task.warmup_passes..task.warmup_passes.saturating_add(passes);
        if !restores_each_pass && !task.cold_cache && cutoff.is_none() {
            return Ok((self.run(device, data, timed)?, passes));
        }
        let (mut total, mut done) = (Duration::ZERO, 0);
        for pass in timed {
            if restores_each_pass {
                data.restore(device, self.changed.iter().copied())?;
            }
            if task.cold_cache {
                device.evict_cache()?;
            }
            total += self.run(device, data, if restores_each_pass { 0..1 } else { pass..pass + 1 })?;
            done += 1;
            if cutoff.is_some_and(|cutoff| started.elapsed() > cutoff) {
                break;
            }
        }
        Ok((total, done))
    }

    /// Checks the arrays after a sample, which ended with `done` passes in a row. Results can be compared only after a
    /// multiple of `verify_passes`, so this may run some more.
    fn check(
        &self,
        device: &D,
        data: &mut KernelData<D>,
        done: u32,
        warnings: &mut Vec<String>,
    ) -> Result<(), Failure> {
        let (task, step) = (&self.task, self.task.verify_passes);
        let mut arguments = task.candidate.launches.iter().flat_map(|launch| &launch.args);
        let is_indexed = arguments.any(|argument| argument.binding == ArgumentValue::Pass);
        let expected = data.expected(device, task)?;
        if expected.is_trivial {
            let warning = "in the right answer every output is all zero or unchanged, so a wrong kernel may pass the \
                           check; give the inputs and any `symbols` data that shows errors, as with `fill = \"random\"`";
            warnings.push(warning.into());
        }
        let last = if is_indexed { (done / step).max(1) * step } else { step };
        let has_run_again = done > step || self.warms_caches;
        if self.is_stateless() && has_run_again && (last == step || expected.can_follow(step)) {
            // What earlier passes wrote would hide a kernel that has stopped writing.
            data.restore_roles(device, task, &[ArrayRole::Out])?;
            self.run(device, data, last - step..last)?;
            return if last == step {
                data.check_first(device, task)
            } else {
                data.check_later(device, task, last - step..last)
            };
        }
        let total = done.checked_next_multiple_of(step).unwrap_or(done);
        // A kernel may use the index of its pass as a subscript, so it must not get one beyond the sample's.
        let is_comparable = total == done || total == step || !is_indexed;
        let has_bounds = task.checks.iter().any(|checks| checks.min.or(checks.max).or(checks.conserve).is_some());
        if total > step && task.reference.is_some() && !(is_comparable && (has_bounds || expected.can_follow(total))) {
            warnings.push(format!(
                "the timed passes after the first {step} aren't compared with the reference; to compare them, set \
                 `verify_passes` to `warmup_passes` + `passes`"
            ));
        }
        if !is_comparable {
            return data.read_back(device, task);
        }
        self.run(device, data, done..total)?;
        if total == step { data.check_first(device, task) } else { data.check_later(device, task, 0..total) }
    }

    /// Measures the power, if that is due. The sample had this time and number of passes, with `in_a_row` indices.
    fn measure_power(
        &self,
        device: &D,
        data: &mut KernelData<D>,
        warmup: bool,
        (time, passes): (Duration, u32),
        in_a_row: u32,
    ) -> Result<Option<f64>, Failure> {
        // Restoring arrays or evicting caches between passes draws power too, which would inflate the energy. Such a
        // point's energy is measured only if the experiment uses it.
        let is_back_to_back = !self.task.cold_cache && self.changed.iter().all(|array| self.task.is_swapped(*array));
        let is_due = self.task.metering == EnergyMetering::Always
            || (self.task.metering == EnergyMetering::Once && is_back_to_back && !warmup && !self.has_energy);
        let burst = passes.saturating_mul((BURST.as_secs_f64() / time.as_secs_f64().max(1e-6)).ceil() as u32);
        let indices = in_a_row.max(self.task.verify_passes);
        let mut work = || {
            data.has_clean_inputs = false;
            match is_back_to_back {
                true => self.run(device, data, (0..burst).map(|pass| pass % indices)).map(drop),
                false => self.time(device, data, passes, None).map(drop),
            }
        };
        if is_due { device.measure_power(&mut work) } else { Ok(None) }
    }
}
