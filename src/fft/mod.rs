//! FFT problems, their plans, and the generator of kernels.
