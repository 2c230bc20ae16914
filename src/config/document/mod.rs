//! TOML as a tree that remembers where each key and value was written, through layering and
//! rendering, so that every error can show its line.

mod de;
mod frozen;
mod keys;
mod node;
mod parse;
mod render;
mod types;

pub use frozen::{Frozen, inline};
pub use keys::check_keys;
pub use node::{Entry, Kind, Node};
pub use parse::{decode_text, parse_assignment, read_text, read_toml};
pub use types::{Bytes, FilePath, Fraction, OneOrMany, ShortOr, Span, Word, parse_size};
