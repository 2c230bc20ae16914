//! Edits, deletions and interruptions during a run lose nothing.
