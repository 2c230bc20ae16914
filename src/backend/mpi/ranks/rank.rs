//! What every benchmark needs: the facts about this rank, the batch of iterations to time, and a way to abort.

use std::cell::OnceCell;
use std::env;
use std::time::Instant;

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use runner::Failure;
use runner::internal::mpi::GpuChoice;
use runner::internal::{Api, Gpu, Hardware};
use serde::{Deserialize, Serialize};

/// This process's place in `MPI_COMM_WORLD`.
pub struct Rank {
    pub index: usize,
    /// The number of ranks.
    pub size: usize,
    pub host: String,
    /// Its index among the ranks on its node.
    local_index: usize,
    /// For each [`GpuChoice`].
    gpus: [OnceCell<Result<Gpu, Failure>>; 3],
}

impl Rank {
    /// Every rank must call this, since it includes a collective operation.
    pub fn new(world: &SimpleCommunicator) -> Self {
        let (index, size) = (world.rank() as usize, world.size() as usize);
        let local_index = world.split_shared(world.rank()).rank() as usize;
        // Slurm's name for the node is used only if `srun` started this very rank. Other launchers may copy the first
        // node's environment to every rank.
        let is_set_to = |name, value: usize| env::var(name).is_ok_and(|text| text == value.to_string());
        let is_srun_task = is_set_to("SLURM_PROCID", index) && is_set_to("SLURM_STEP_NUM_TASKS", size);
        let node = env::var("SLURMD_NODENAME").ok().filter(|_| is_srun_task);
        let host = node.or_else(|| mpi::environment::processor_name().ok()).unwrap_or_default();
        Self { index, size, host, local_index, gpus: Default::default() }
    }

    /// This rank's GPU, which is opened on first use. A node's GPUs are assigned to its ranks round-robin.
    pub fn gpu(&self, choice: GpuChoice) -> Result<&Gpu, Failure> {
        let missing = |cause| Failure::unsupported(format!("device memory needs a GPU, and on {} {cause}", self.host));
        let list = || match choice {
            GpuChoice::Cuda => Hardware::all(Api::Cuda),
            GpuChoice::Hip => Hardware::all(Api::Hip),
            GpuChoice::Auto => Hardware::all(Api::Cuda)
                .or_else(|cuda| Hardware::all(Api::Hip).map_err(|hip| format!("{cuda}. Also, {hip}"))),
        };
        let open = || list().map_err(missing).and_then(|all| Gpu::open(all[self.local_index % all.len()]));
        self.gpus[choice as usize].get_or_init(open).as_ref().map_err(Failure::clone)
    }
}

/// The iterations of one sample.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Batch {
    pub warmups: u64,
    pub iterations: u64,
    /// Whether each iteration is timed separately.
    pub times_each: bool,
}

impl Batch {
    /// Runs the warm-ups and then the timed iterations. Returns the seconds for each iteration, or one total.
    #[inline]
    pub fn time(self, mut iteration: impl FnMut()) -> Vec<f64> {
        (0..self.warmups).for_each(|_| iteration());
        let (groups, each) = if self.times_each { (self.iterations, 1) } else { (1, self.iterations) };
        let group = |_| {
            let started = Instant::now();
            (0..each).for_each(|_| iteration());
            started.elapsed().as_secs_f64()
        };
        (0..groups).map(group).collect()
    }
}

/// Exits without `MPI_Finalize`, which would wait for the other ranks. The launcher then ends those.
pub fn abort(failure: &Failure) -> ! {
    eprintln!("error: {}", failure.reason);
    std::process::exit(1)
}

/// Aborts on a failure. This is for when other ranks are already blocked in MPI, and returning would leave them there.
pub fn or_abort<T>(result: Result<T, Failure>) -> T {
    result.unwrap_or_else(|failure| abort(&failure))
}
