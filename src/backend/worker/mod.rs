//! The worker protocol, and both of its ends.

pub mod client;
mod connection;
mod listener;
pub mod protocol;
pub mod serve;
pub mod timing;
