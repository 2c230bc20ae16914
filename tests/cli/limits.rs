//! Limits on an objective: `objective.subject_to`.
