//! The worker that verifies and times FFT plans. Libraries and generated kernels get the same arrays.

mod cufft;
mod data;
mod fftw;
mod generated;
mod rust;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use self::data::{Arrays, Data};
use self::generated::Generated;
use super::generator::{Accuracy, Precision, Problem};
use super::protocol::{Probe, Solver, Task};
use crate::backend::device::{Cpu, Cuda, Device, Opencl};
use crate::backend::worker::serve::{self, Measured};
use crate::backend::worker::timing;
use crate::model::{Failure, Key};

/// A plan that is ready to run, on any arrays of its problem.
pub trait Executable<D: Device> {
    /// The time of some transforms of the whole batch, back to back.
    fn run(&self, device: &D, arrays: &Arrays<D>, passes: u32) -> Result<Duration, Failure>;

    /// Whether it wrote past the ends of an array of its own.
    fn has_overrun(&self, _device: &D) -> bool {
        false
    }
}

type Planned<D> = Result<Box<dyn Executable<D>>, Failure>;

/// A device with the libraries that run on it. Planning may overwrite the arrays.
pub trait Libraries: Device + 'static {
    fn plan(&self, _task: &Task, _arrays: &Arrays<Self>) -> Planned<Self> {
        Err(Failure::unsupported("the library doesn't run on this device"))
    }
}

impl Libraries for Opencl {}

impl Libraries for Cuda {
    fn plan(&self, task: &Task, _: &Arrays<Self>) -> Planned<Self> {
        Ok(Box::new(cufft::Plan::new(&task.problem)?))
    }
}

impl Libraries for Cpu {
    fn plan(&self, Task { problem, solver }: &Task, arrays: &Arrays<Self>) -> Planned<Self> {
        Ok(match (solver, problem.precision) {
            (Solver::Fftw { effort, limit }, _) => Box::new(fftw::Plan::new(problem, *effort, *limit, arrays)?),
            (_, Precision::Single) => Box::new(rust::Plan::<f32>::new(problem, arrays)),
            (_, Precision::Double) => Box::new(rust::Plan::<f64>::new(problem, arrays)),
        })
    }
}

pub fn probe(library: &str) -> Probe {
    if library == "fftw" { fftw::probe() } else { cufft::probe() }
}

/// A plan and the time that it took to make.
type Timed<D> = Rc<(Box<dyn Executable<D>>, Duration)>;

pub struct Service<D: Libraries> {
    /// FFTW's plans are slow to make and differ each time, so a finalist keeps the one that it was explored with.
    kept: HashMap<Key, Timed<D>>,
    data: Option<Data<D>>,
    device: D,
}

pub struct Point<D: Libraries> {
    problem: Problem,
    plan: Timed<D>,
    accuracy: Accuracy,
    /// Passes in a sample, once calibrated.
    passes: Option<u32>,
}

impl<D: Libraries> Service<D> {
    pub fn new(device: D) -> Self {
        Self { kept: HashMap::new(), data: None, device }
    }

    /// Only one problem's data is held at a time.
    fn data(&mut self, problem: &Problem) -> Result<(&D, &mut Data<D>), Failure> {
        let held = self.data.take().filter(|data| data.problem == *problem);
        let data = held.map_or_else(|| Data::new(&self.device, problem), Ok)?;
        Ok((&self.device, self.data.insert(data)))
    }
}

fn plan<D: Libraries>(device: &D, task: &Task, arrays: &Arrays<D>) -> Result<Timed<D>, Failure> {
    let started = Instant::now();
    let plan = match &task.solver {
        Solver::Generated { routine, roots, work } => {
            Box::new(Generated::new(device, task.problem.precision, routine, roots, *work)?)
        }
        _ => device.plan(task, arrays)?,
    };
    Ok(Rc::new((plan, started.elapsed())))
}

impl<D: Libraries> serve::Service for Service<D> {
    type Settings = Task;
    type Point = Point<D>;

    fn prepare(&mut self, task: Task) -> Result<Point<D>, Failure> {
        let key = matches!(task.solver, Solver::Fftw { .. }).then(|| Key::of(&task));
        let kept = key.and_then(|key| self.kept.get(&key).cloned());
        let (device, data) = self.data(&task.problem)?;
        let verified = kept
            .map_or_else(|| plan(device, &task, &data.arrays), Ok)
            .and_then(|plan| Ok((data.verify(device, &*plan.0)?, plan)));
        // What a wrong plan left must not reach the points that are already prepared.
        if verified.is_err() {
            drop(data.restore(device));
        }
        let (accuracy, plan) = verified?;
        self.kept.extend(key.map(|key| (key, Rc::clone(&plan))));
        Ok(Point { problem: task.problem, plan, accuracy, passes: None })
    }

    fn sample(&mut self, point: &mut Point<D>, _: bool, _: Option<Duration>) -> Result<Measured, Failure> {
        let (device, data) = self.data(&point.problem)?;
        let (plan, planning) = &*point.plan;
        let mut time = |passes: u32| {
            if point.problem.keeps_input() {
                return plan.run(device, &data.arrays, passes);
            }
            (0..passes).map(|_| data.restore(device).and_then(|()| plan.run(device, &data.arrays, 1))).sum()
        };
        // Each plan is timed with the caches as it leaves them itself, not as its rival did.
        time(1)?;
        let passes = *point.passes.insert(point.passes.map_or_else(|| timing::calibrate(&mut time), Ok)?);
        let seconds = time(passes)?.as_secs_f64().max(1e-9) / f64::from(passes);
        let metrics = [
            ("time", seconds),
            ("gflops", point.problem.flops() / seconds / 1e9),
            ("plan_time", planning.as_secs_f64()),
            ("error", point.accuracy.mean),
            ("peak_error", point.accuracy.peak),
        ];
        Ok(Measured { metrics: metrics.into_iter().collect(), iterations: passes.into(), ..Measured::default() })
    }
}
