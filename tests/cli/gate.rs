//! The two sides of `run --against`, and its exit codes.
