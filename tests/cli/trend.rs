//! `runner trend`.
