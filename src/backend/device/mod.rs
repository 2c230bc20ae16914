//! The devices that kernels run on: a CPU, CUDA, HIP and OpenCL. The kernel and FFT backends share this code.
//!
//! [`Device`] is what a worker needs in order to allocate buffers and to run and time kernels, and [`Cpu`], [`Gpu`]
//! and [`Opencl`] implement it. [`Compile`] is the compiler of a GPU API. Both are used only in worker processes,
//! because a driver or a kernel may crash. The main process picks a device in `select`, and describes kernels with the
//! plain data in `protocol`. Compiled code is stored as an `artifact`. `process_state` undoes what a C kernel does to
//! its worker, and `schedule` says which samples have their results checked. `answers` saves later workers from
//! running a reference again.

#[cfg(feature = "engine")]
mod answers;
pub mod artifact;
#[cfg(feature = "engine")]
mod cpu;
#[cfg(feature = "engine")]
pub mod element;
#[cfg(feature = "engine")]
pub mod gpu;
#[cfg(feature = "engine")]
mod interface;
#[cfg(feature = "engine")]
pub mod memory;
#[cfg(feature = "engine")]
mod opencl;
#[cfg(feature = "engine")]
mod process_state;
pub mod protocol;
#[cfg(feature = "engine")]
pub mod schedule;
pub mod select;
#[cfg(feature = "engine")]
pub mod signature;
mod types;

#[cfg(feature = "engine")]
pub use self::answers::AnswerCache;
#[cfg(feature = "engine")]
pub use self::cpu::Cpu;
#[cfg(feature = "engine")]
pub use self::gpu::{Gpu, GpuBuffer, GpuCompiler, Hardware, options as gpu_options};
#[cfg(feature = "engine")]
pub use self::interface::{Call, Compile, Device, Operand};
#[cfg(feature = "engine")]
pub use self::opencl::Opencl;
