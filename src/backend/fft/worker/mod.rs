//! The worker process of the FFT backend, which verifies and times plans.
//!
//! `FftWorker` answers runner's requests. Preparing a point turns its solver into an [`Executable`], which is either a
//! library's plan or a generated program, and checks its result against the reference. All plans for one problem run on
//! the same arrays, which [`FftData`] holds, so that their times are comparable.

mod data;
mod fftw;
mod generated;
mod gpu_fft;
mod mkl;
mod rust_fft;

use std::time::{Duration, Instant};

use self::data::{FftArrays, FftData};
use self::generated::GeneratedPlan;
use self::gpu_fft::GpuFftPlan;
use self::rust_fft::RustFftPlan;
use super::generator::{Accuracy, FftProblem, Precision};
use super::protocol::{FftTask, LibraryProbe, Solver};
use crate::backend::device::protocol::Api;
use crate::backend::device::schedule::{CheckSchedule, in_timed_passes};
use crate::backend::device::{AnswerCache, Cpu, Device, Gpu, Opencl};
use crate::backend::worker::serve::{self, WorkerReading};
use crate::backend::worker::timing::Calibration;
use crate::model::{Failure, Key};

/// A plan that is ready to run, on any arrays that were allocated for its problem.
pub trait Executable<D: Device> {
    /// Transforms the whole batch `passes` times, back to back, and returns the total time.
    fn run(&self, device: &D, arrays: &mut FftArrays<D>, passes: u32) -> Result<Duration, Failure>;

    /// Whether it wrote outside its own work array since the last check.
    fn has_overrun(&self, _device: &D) -> Result<bool, Failure> {
        Ok(false)
    }

    /// The time that planning took at first, if that is not the time that making this plan took. A plan may have been
    /// kept from an earlier worker, and loading a library doesn't count.
    fn first_plan_time(&self) -> Option<Duration> {
        None
    }
}

type PlanResult<D> = Result<Box<dyn Executable<D>>, Failure>;

/// A device, with the FFT libraries that run on it.
pub trait FftDevice: Device + 'static {
    /// Has the task's library make a plan. Planning may overwrite the arrays.
    fn library_plan(&self, _task: &FftTask, _arrays: &FftArrays<Self>, _cache: &AnswerCache) -> PlanResult<Self> {
        Err(Failure::unsupported("the library doesn't run on this device"))
    }
}

impl FftDevice for Opencl {}

impl FftDevice for Gpu {
    fn library_plan(&self, task: &FftTask, _: &FftArrays<Self>, _: &AnswerCache) -> PlanResult<Self> {
        Ok(Box::new(GpuFftPlan::new(self, &task.problem)?))
    }
}

impl FftDevice for Cpu {
    fn library_plan(
        &self,
        FftTask { problem, solver, threads }: &FftTask,
        arrays: &FftArrays<Self>,
        cache: &AnswerCache,
    ) -> PlanResult<Self> {
        Ok(match (solver, problem.precision) {
            (Solver::Fftw { effort, limit }, _) => {
                let wisdom = cache.path(Key::of(&(problem, solver, threads)));
                Box::new(
                    fftw::FftwPlan::new(problem, *effort, *limit, *threads, arrays, &wisdom)
                        .map_err(Failure::unsupported)?,
                )
            }
            (Solver::Mkl, _) => Box::new(mkl::MklPlan::new(problem, *threads).map_err(Failure::unsupported)?),
            (_, Precision::Single) => Box::new(RustFftPlan::<f32>::new(self, problem, *threads, arrays)),
            (_, Precision::Double) => Box::new(RustFftPlan::<f64>::new(self, problem, *threads, arrays)),
        })
    }
}

/// Loads the library `fftw`, `mkl`, `cufft` or `hipfft` for the device with this index, and returns its version.
pub fn probe(library: &str, index: usize) -> LibraryProbe {
    match library {
        "fftw" => fftw::probe(),
        "mkl" => mkl::probe(),
        "hipfft" => gpu_fft::probe(Api::Hip, index),
        _ => gpu_fft::probe(Api::Cuda, index),
    }
}

pub struct FftWorker<D: FftDevice> {
    data: Option<FftData<D>>,
    device: D,
    cache: AnswerCache,
}

/// A point whose plan has been made and verified.
pub struct PreparedFft<D: FftDevice> {
    problem: FftProblem,
    plan: Box<dyn Executable<D>>,
    plan_time: Duration,
    accuracy: Accuracy,
    /// Gives the passes in a sample. The first sample measures it.
    calibration: Option<Calibration>,
    schedule: CheckSchedule,
}

impl<D: FftDevice> FftWorker<D> {
    pub fn new(device: D, cache: AnswerCache) -> Self {
        Self { data: None, device, cache }
    }

    /// Returns the data for a problem. Only one set is in memory at a time, so another problem's is dropped first.
    fn data(&mut self, problem: &FftProblem) -> Result<(&D, &mut FftData<D>, &AnswerCache), Failure> {
        let current = self.data.take().filter(|data| data.problem == *problem);
        let data = current.map_or_else(|| FftData::new(&self.device, problem, &self.cache), Ok)?;
        Ok((&self.device, self.data.insert(data), &self.cache))
    }
}

impl<D: FftDevice> serve::WorkerService for FftWorker<D> {
    type Settings = FftTask;
    type Point = PreparedFft<D>;

    fn prepare(&mut self, task: FftTask) -> Result<PreparedFft<D>, Failure> {
        let (device, data, cache) = self.data(&task.problem)?;
        let point = PreparedFft::verify(device, data, task, cache);
        device.restore_process();
        // Other points share these arrays, and must not run on what a plan that failed has left in them.
        point.inspect_err(|_| drop(data.restore_input(device)))
    }

    fn sample(&mut self, point: &mut PreparedFft<D>, _: bool, _: Option<Duration>) -> Result<WorkerReading, Failure> {
        let (device, data, _) = self.data(&point.problem)?;
        let measured = point.sample(device, data).map_err(in_timed_passes);
        device.restore_process();
        measured.inspect_err(|_| drop(data.restore_input(device)))
    }
}

impl<D: FftDevice> PreparedFft<D> {
    /// Makes the task's plan, runs it once and checks its result.
    fn verify(device: &D, data: &mut FftData<D>, task: FftTask, cache: &AnswerCache) -> Result<Self, Failure> {
        let started = Instant::now();
        let plan = match &task.solver {
            Solver::Generated { routine, roots, work } => {
                Box::new(GeneratedPlan::new(device, task.problem.precision, routine, roots, *work)?)
            }
            _ => device.library_plan(&task, &data.arrays, cache)?,
        };
        let plan_time = plan.first_plan_time().unwrap_or(started.elapsed());
        data.reset(device)?;
        plan.run(device, &mut data.arrays, 1)?;
        let accuracy = data.check(device, &*plan)?;
        Ok(Self {
            problem: task.problem,
            plan,
            plan_time,
            accuracy,
            calibration: None,
            schedule: CheckSchedule::default(),
        })
    }

    fn sample(&mut self, device: &D, data: &mut FftData<D>) -> Result<WorkerReading, Failure> {
        let (started, is_checked) = (Instant::now(), self.schedule.next_is_due());
        // A checked sample starts from clean arrays, so that what the check finds is this plan's own doing.
        is_checked.then(|| data.reset(device)).transpose()?;
        let mut time = |passes: u32| {
            if self.problem.keeps_input() {
                return self.plan.run(device, &mut data.arrays, passes);
            }
            (0..passes)
                .map(|_| data.restore_input(device).and_then(|()| self.plan.run(device, &mut data.arrays, 1)))
                .sum()
        };
        // One untimed pass leaves the caches as this plan uses them, whichever plan ran before it.
        time(1)?;
        let calibration = self.calibration.take().map_or_else(|| Calibration::measure(&mut time), Ok)?;
        let passes = calibration.passes();
        let seconds = time(passes)?.as_secs_f64().max(1e-9) / f64::from(passes);
        self.calibration.insert(calibration).update(seconds);
        if is_checked {
            let check_started = Instant::now();
            data.check(device, &*self.plan)?;
            self.schedule.note_cost(started, check_started);
        } else {
            data.check_overruns(device, &*self.plan)?;
        }
        let metrics = [
            ("time", seconds),
            ("gflops", self.problem.flops() / seconds / 1e9),
            ("plan_time", self.plan_time.as_secs_f64()),
            ("error", self.accuracy.rms),
            ("peak_error", self.accuracy.peak),
        ];
        Ok(WorkerReading {
            metrics: metrics.into_iter().collect(),
            iterations: passes.into(),
            warnings: device.timing_warning().into_iter().collect(),
            ..WorkerReading::default()
        })
    }
}
