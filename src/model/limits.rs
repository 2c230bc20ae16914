//! Limits on input, set well above real use. `docs/experiment.md` lists them.

use super::Value;

/// A fuzzer gets a thousandth of a limit on work, so that whatever keeps it busy has got round one.
const fn work(limit: usize) -> usize {
    if cfg!(fuzzing) { limit / 1_000 } else { limit }
}

/// An experiment file, a file of rows, a kernel's source, or the output of a template.
pub const FILE_BYTES: u64 = 16 << 20;
/// A file of recorded results, once unpacked.
pub const RECORDING_BYTES: u64 = work(1 << 30) as u64;
/// Values on one axis, or in any list that an expression yields.
pub const AXIS_VALUES: usize = work(1_000_000);
/// The [`weight`] of what one expression yields, or all the templates of one point.
pub const RESULT_VALUES: usize = 4 * AXIS_VALUES;
/// The weight of all axes together, and that of all the points that a run lists.
pub const GRID_VALUES: usize = work(64_000_000);
/// Cells or JSON values in a file that is imported.
pub const IMPORTED_VALUES: usize = work(32_000_000);
pub const COLUMNS: usize = 10_000;
/// Parameters and derived values together. Metrics have as many again.
pub const NAMES: usize = 1_000;
/// Points that a run lists and measures one by one.
pub const POINTS: usize = work(2_000_000);
/// Partial points looked at while applying constraints.
pub const GRID_STEPS: u64 = work(500_000_000) as u64;
pub const EXPRESSION_BYTES: usize = 8 << 10;
/// The operations of a claim, or the `elif`s of a template. Each takes a frame of the stack.
pub const CHAIN: usize = 1_000;
/// Instructions in one evaluation of a template or an expression.
pub const TEMPLATE_STEPS: u64 = work(10_000_000) as u64;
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

/// How many values it amounts to, with those within it. Text counts by the room that it takes.
pub fn weight(value: &Value) -> usize {
    1 + match value {
        Value::Text(text) => text.len() / size_of::<Value>(),
        Value::List(items) => items.iter().map(weight).sum(),
        Value::Table(entries) => entries.iter().map(|(name, value)| 4 + name.len() / 8 + weight(value)).sum(),
        _ => 0,
    }
}
