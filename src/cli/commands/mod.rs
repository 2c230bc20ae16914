//! One file for each command.

pub mod best;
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
