//! The worker process of the kernel backend. It verifies and times kernels in the same way on every [`Device`].
//!
//! `KernelWorker` answers runner's requests. Preparing a point loads its kernels and verifies their result, which gives
//! a [`PreparedKernel`]. A sample then times a number of passes, and checks the arrays again. [`KernelData`] holds the
//! arrays, which consecutive points share as long as their initial data is the same, and `reference` the right answers.

mod arrays;
mod data;
mod fill;
mod point;
mod reference;
mod verify;

use std::rc::Rc;
use std::time::Duration;

use self::data::KernelData;
use self::point::PreparedKernel;
use crate::backend::device::schedule::in_timed_passes;
use crate::backend::device::{AnswerCache, Device};
use crate::backend::kernel::protocol::KernelTask;
use crate::backend::worker::serve::{self, WorkerReading};
use crate::model::Failure;

pub struct KernelWorker<D: Device> {
    /// It is declared before the device so that its buffers are freed first.
    data: Option<KernelData<D>>,
    device: D,
    answers: Rc<AnswerCache>,
}

impl<D: Device> KernelWorker<D> {
    pub fn new(device: D, answers: AnswerCache) -> Self {
        Self { data: None, device, answers: Rc::new(answers) }
    }

    /// Returns the data for a task. Only one set is in memory at a time, so another task's data is dropped first.
    fn data(&mut self, task: &KernelTask) -> Result<(&D, &mut KernelData<D>), Failure> {
        let current = self.data.take().filter(|data| data.key == task.data_key());
        let data = current.map_or_else(|| KernelData::new(&self.device, task, Rc::clone(&self.answers)), Ok)?;
        Ok((&self.device, self.data.insert(data)))
    }
}

impl<D: Device> serve::WorkerService for KernelWorker<D> {
    type Settings = KernelTask;
    type Point = PreparedKernel<D>;

    fn prepare(&mut self, task: KernelTask) -> Result<PreparedKernel<D>, Failure> {
        let kernels = self.device.load(&task.candidate)?;
        let (device, data) = self.data(&task)?;
        PreparedKernel::verify(device, data, &task, kernels).inspect_err(|_| clean_up(device, data, &task))
    }

    fn sample(
        &mut self,
        point: &mut Self::Point,
        warmup: bool,
        cutoff: Option<Duration>,
    ) -> Result<WorkerReading, Failure> {
        let (device, data) = self.data(&point.task)?;
        let measured = point.sample(device, data, warmup, cutoff).map_err(in_timed_passes);
        device.restore_process();
        measured.inspect_err(|_| clean_up(device, data, &point.task))
    }
}

/// Other points share the arrays, and must not run on what a kernel that failed has left in and around them.
fn clean_up<D: Device>(device: &D, data: &mut KernelData<D>, task: &KernelTask) {
    drop(data.arrays.first_overrun(device).and_then(|_| data.restore(device, 0..task.arrays.len())));
}
