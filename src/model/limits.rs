//! Limits on the size of input, set well above any real use. `docs/experiment.md` lists them.

use super::Value;

/// Divides a limit by 1,000 under fuzzing, so that an input which is still slow there must have evaded the limits.
const fn work_limit(limit: usize) -> usize {
    if cfg!(fuzzing) { limit / 1_000 } else { limit }
}

/// The size of an experiment file, a file of rows, a kernel's source, or a template's output.
pub const FILE_BYTES: u64 = 16 << 20;
/// The size of a file of recorded results, after decompression.
pub const RECORDING_BYTES: u64 = work_limit(1 << 30) as u64;
/// The number of values on one axis, or in any list that an expression yields.
pub const AXIS_VALUES: usize = work_limit(1_000_000);
/// The [`weight`] of one expression's result, or of the results of all the templates of one point.
pub const RESULT_VALUES: usize = 4 * AXIS_VALUES;
/// The total [`weight`] of all axes, and also that of all the points that a run lists.
pub const GRID_VALUES: usize = work_limit(64_000_000);
/// The number of cells or JSON values in an imported file.
pub const IMPORTED_VALUES: usize = work_limit(32_000_000);
/// The number of columns in an imported file.
pub const COLUMNS: usize = 10_000;
/// The number of parameters and derived values together. The same limit applies separately to metrics.
pub const NAMES: usize = 1_000;
/// The number of points that a run lists and measures one by one.
pub const POINTS: usize = work_limit(2_000_000);
/// The number of partial points that are examined while applying constraints.
pub const GRID_STEPS: u64 = work_limit(500_000_000) as u64;
pub const EXPRESSION_BYTES: usize = 8 << 10;
/// The number of operations in a claim, or of `elif`s in a template. Each one takes a stack frame.
pub const CHAIN_LENGTH: usize = 1_000;
/// The number of instructions in one evaluation of a template or an expression.
pub const TEMPLATE_STEPS: u64 = work_limit(10_000_000) as u64;
/// The depth of nested lists, and of files that extend other files.
pub const NESTING: usize = 32;
/// The number of bytes kept from each end of a program's output.
pub const OUTPUT_END_BYTES: usize = 8 << 20;
/// The number of copies of a command in one launch.
pub const PROCS: usize = 4_096;
/// The number of shards of a run, or of Slurm jobs with the same resources.
pub const SHARDS: usize = 100_000;
/// The length of one line of the worker protocol.
pub const MESSAGE_BYTES: usize = 16 << 20;

/// Estimates a value's memory use in units of one plain [`Value`], including any text, items or entries inside it.
pub fn weight(value: &Value) -> usize {
    1 + match value {
        Value::Text(text) => text.len() / size_of::<Value>(),
        Value::List(items) => items.iter().map(weight).sum(),
        Value::Table(entries) => entries.iter().map(|(name, value)| 4 + name.len() / 8 + weight(value)).sum(),
        _ => 0,
    }
}
