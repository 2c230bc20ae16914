//! The commands, one in each file.
//!
//! Each has its `Arguments` for clap and a function `run`, and is listed in `Command` and `dispatch` in `cli/mod.rs`.

pub mod best;
pub mod bisect;
pub mod cancel;
pub mod compare;
pub mod doctor;
pub mod export;
pub mod init;
pub mod man;
pub mod plan;
pub mod promote;
pub mod publish;
pub mod query;
pub mod report;
pub mod reproduce;
pub mod run;
pub mod schema;
pub mod show;
pub mod status;
pub mod time;
pub mod trend;
