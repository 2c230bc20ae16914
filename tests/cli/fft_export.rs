//! Exported FFTs, built into programs.
