//! What runner writes: names in generated headers, queries, and ratios.
