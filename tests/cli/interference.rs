//! Samples that other work on the machine disturbed.
