//! `reproduce` and `doctor` on a slower or noisier machine.
