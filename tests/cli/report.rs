//! `runner report`.
