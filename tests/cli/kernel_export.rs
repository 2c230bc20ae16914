//! Tuned settings and kernels in C programs.
