//! Several objectives, and one setting for many problems.
