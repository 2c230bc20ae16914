//! Limits on input, set well above real use. `docs/experiment.md` lists them.

/// An experiment file, a file of rows, a kernel's source, or the output of a template.
pub const FILE_BYTES: u64 = 16 << 20;
/// A file of recorded results, once unpacked.
pub const RECORDING_BYTES: u64 = 1 << 30;
/// Values on one axis, or in any list that an expression yields.
pub const AXIS_VALUES: usize = 1_000_000;
/// Parameters and derived values together.
pub const NAMES: usize = 1_000;
/// Points that a run lists and measures one by one.
pub const POINTS: usize = 2_000_000;
/// Partial points looked at while applying constraints.
pub const GRID_STEPS: u64 = 500_000_000;
pub const EXPRESSION_BYTES: usize = 8 << 10;
/// Instructions in one evaluation of a template or an expression.
pub const TEMPLATE_STEPS: u64 = 10_000_000;
/// Lists within lists, and files that extend files.
pub const NESTING: usize = 32;
/// Bytes kept from each end of a program's output.
pub const OUTPUT_END_BYTES: usize = 8 << 20;
/// Copies of a command in one launch.
pub const PROCS: usize = 4_096;
/// Shards of a run, or jobs of one shape.
pub const SHARDS: usize = 100_000;
/// One line of the worker protocol.
pub const MESSAGE_BYTES: usize = 16 << 20;
