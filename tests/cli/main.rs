//! End-to-end tests, which run the built binary as a user would. They form one test program, so that it links once.
//! `project.rs` has the helpers that they share.

mod against;
mod bad_input;
mod claims;
mod cluster;
mod commands;
mod compare;
mod cuda;
mod durability;
mod emulation;
mod error_rates;
mod extraction;
mod fft;
mod files;
mod foreign_kernels;
mod formats;
mod importance;
mod imported;
mod install;
mod interference;
mod isolation;
mod journal;
mod kernels;
mod kills;
mod machine_speed;
mod manual;
mod measuring;
#[cfg(feature = "mpi")]
mod mpi;
mod naming;
mod opencl;
mod plugins;
mod processes;
mod project;
mod publish;
mod replay;
mod report;
mod review;
mod search;
mod shallow_water;
mod shards;
mod shipped;
mod slurm;
mod store;
mod tables;
mod total_time;
