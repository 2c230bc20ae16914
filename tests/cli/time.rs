//! `runner time`.
