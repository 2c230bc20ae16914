//! TOML as a tree that remembers where each key and value was written, so that every error can show its line.
//!
//! [`Node`] is the tree. It keeps its origins when layers are merged under [`MergeRules`] and when its templates are
//! rendered, and serde can read Rust types from it. [`check_keys`] compares it with a JSON Schema, and `TreeSnapshot`
//! stores it. `types` has the kinds of value that many tables share, such as paths, durations and sizes.

mod de;
mod keys;
mod merge;
mod node;
mod parse;
mod render;
mod snapshot;
mod types;

pub use keys::check_keys;
pub use merge::MergeRules;
pub use node::{Node, NodeKind, TableEntry};
pub use parse::{check_closed, decode_text, parse_assignment, read_text, read_toml};
pub use snapshot::{TreeSnapshot, to_inline_toml};
pub use types::{Bytes, FilePath, Fraction, OneOrMany, ShortOr, TimeSpan, Word, parse_size};
