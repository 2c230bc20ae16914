//! Finals and comparisons keep their stated error rates.
