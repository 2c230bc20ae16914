//! Benchmark harnesses read through `suite`.
