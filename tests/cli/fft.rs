//! `[backend.fft]`.
