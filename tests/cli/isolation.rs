//! A fault stays with the point that caused it.
