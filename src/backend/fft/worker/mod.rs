//! The worker process of the FFT backend, which verifies and times plans.
//!
//! `FftWorker` answers runner's requests. Preparing a point turns its solver into an [`Executable`], which is either a
//! library's plan or a generated program, and checks its result against the reference. All plans for one problem run on
//! the same arrays, which [`FftData`] holds, so that their times are comparable.

mod cufft;
mod data;
mod fftw;
mod generated;
mod rust_fft;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use self::data::{FftArrays, FftData};
use self::generated::GeneratedPlan;
use self::rust_fft::RustFftPlan;
use super::generator::{Accuracy, FftProblem, Precision};
use super::protocol::{FftTask, LibraryProbe, Solver};
use crate::backend::device::{Cpu, Cuda, Device, Opencl};
use crate::backend::worker::serve::{self, WorkerReading};
use crate::backend::worker::timing;
use crate::model::{Failure, Key};

/// A plan that is ready to run, on any arrays that were allocated for its problem.
pub trait Executable<D: Device> {
    /// Transforms the whole batch `passes` times, back to back, and returns the total time.
    fn run(&self, device: &D, arrays: &mut FftArrays<D>, passes: u32) -> Result<Duration, Failure>;

    /// Whether it wrote outside its own work array since the last check.
    fn has_overrun(&self, _device: &D) -> bool {
        false
    }
}

type PlanResult<D> = Result<Box<dyn Executable<D>>, Failure>;

/// A device, with the FFT libraries that run on it.
pub trait FftDevice: Device + 'static {
    /// Has the task's library make a plan. Planning may overwrite the arrays.
    fn library_plan(_task: &FftTask, _arrays: &FftArrays<Self>) -> PlanResult<Self> {
        Err(Failure::unsupported("the library doesn't run on this device"))
    }
}

impl FftDevice for Opencl {}

impl FftDevice for Cuda {
    fn library_plan(task: &FftTask, _: &FftArrays<Self>) -> PlanResult<Self> {
        Ok(Box::new(cufft::CufftPlan::new(&task.problem)?))
    }
}

impl FftDevice for Cpu {
    fn library_plan(FftTask { problem, solver }: &FftTask, arrays: &FftArrays<Self>) -> PlanResult<Self> {
        Ok(match (solver, problem.precision) {
            (Solver::Fftw { effort, limit }, _) => {
                Box::new(fftw::FftwPlan::new(problem, *effort, *limit, arrays).map_err(Failure::unsupported)?)
            }
            (_, Precision::Single) => Box::new(RustFftPlan::<f32>::new(problem, arrays)),
            (_, Precision::Double) => Box::new(RustFftPlan::<f64>::new(problem, arrays)),
        })
    }
}

/// Loads the library `fftw` or `cufft`, and returns its version.
pub fn probe(library: &str) -> LibraryProbe {
    if library == "fftw" { fftw::probe() } else { cufft::probe() }
}

/// A plan, and the time that it took to make.
type TimedPlan<D> = Rc<(Box<dyn Executable<D>>, Duration)>;

pub struct FftWorker<D: FftDevice> {
    /// FFTW's plans are slow to make and differ each time. They are kept, so that a finalist is measured with the same
    /// plan as during exploration.
    fftw_plans: HashMap<Key, TimedPlan<D>>,
    data: Option<FftData<D>>,
    device: D,
}

/// A point whose plan has been made and verified.
pub struct PreparedFft<D: FftDevice> {
    problem: FftProblem,
    plan: TimedPlan<D>,
    accuracy: Accuracy,
    /// Passes in a sample, which the first sample calibrates.
    passes: Option<u32>,
}

impl<D: FftDevice> FftWorker<D> {
    pub fn new(device: D) -> Self {
        Self { fftw_plans: HashMap::new(), data: None, device }
    }

    /// Returns the data for a problem. Only one set is in memory at a time, so another problem's is dropped first.
    fn data(&mut self, problem: &FftProblem) -> Result<(&D, &mut FftData<D>), Failure> {
        let current = self.data.take().filter(|data| data.problem == *problem);
        let data = current.map_or_else(|| FftData::new(&self.device, problem), Ok)?;
        Ok((&self.device, self.data.insert(data)))
    }
}

fn make_plan<D: FftDevice>(device: &D, task: &FftTask, arrays: &FftArrays<D>) -> Result<TimedPlan<D>, Failure> {
    let started = Instant::now();
    let plan = match &task.solver {
        Solver::Generated { routine, roots, work } => {
            Box::new(GeneratedPlan::new(device, task.problem.precision, routine, roots, *work)?)
        }
        _ => D::library_plan(task, arrays)?,
    };
    Ok(Rc::new((plan, started.elapsed())))
}

impl<D: FftDevice> serve::WorkerService for FftWorker<D> {
    type Settings = FftTask;
    type Point = PreparedFft<D>;

    fn prepare(&mut self, task: FftTask) -> Result<PreparedFft<D>, Failure> {
        let key = matches!(task.solver, Solver::Fftw { .. }).then(|| Key::of(&task));
        let cached = key.and_then(|key| self.fftw_plans.get(&key).cloned());
        let (device, data) = self.data(&task.problem)?;
        let plan = cached.map_or_else(|| make_plan(device, &task, &data.arrays), Ok);
        let verified = plan.and_then(|plan| Ok((data.verify(device, &*plan.0)?, plan)));
        // Points that are already prepared share these arrays, and must not run on what a wrong plan left in them.
        let (accuracy, plan) = verified.inspect_err(|_| drop(data.restore_input(device)))?;
        self.fftw_plans.extend(key.map(|key| (key, Rc::clone(&plan))));
        Ok(PreparedFft { problem: task.problem, plan, accuracy, passes: None })
    }

    fn sample(&mut self, point: &mut PreparedFft<D>, _: bool, _: Option<Duration>) -> Result<WorkerReading, Failure> {
        let (device, data) = self.data(&point.problem)?;
        let (plan, plan_time) = &*point.plan;
        let mut time = |passes: u32| {
            if point.problem.keeps_input() {
                return plan.run(device, &mut data.arrays, passes);
            }
            (0..passes).map(|_| data.restore_input(device).and_then(|()| plan.run(device, &mut data.arrays, 1))).sum()
        };
        // One untimed pass leaves the caches as this plan uses them, whichever plan ran before it.
        time(1)?;
        let passes = *point.passes.insert(point.passes.map_or_else(|| timing::calibrate(&mut time), Ok)?);
        let seconds = time(passes)?.as_secs_f64().max(1e-9) / f64::from(passes);
        let metrics = [
            ("time", seconds),
            ("gflops", point.problem.flops() / seconds / 1e9),
            ("plan_time", plan_time.as_secs_f64()),
            ("error", point.accuracy.rms),
            ("peak_error", point.accuracy.peak),
        ];
        Ok(WorkerReading {
            metrics: metrics.into_iter().collect(),
            iterations: passes.into(),
            ..WorkerReading::default()
        })
    }
}
