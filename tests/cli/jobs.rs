//! `run --jobs`, which measures several points at a time.
