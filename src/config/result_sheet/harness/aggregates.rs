//! Tells Google Benchmark's statistics from its measurements, in formats that don't mark them.

use std::collections::HashMap;

/// Which rows are computed from others, as `BM_sort_mean` and `BM_sort_BigO` are. A row is a name and its iterations.
pub fn find_aggregates(rows: &[(&str, &str)]) -> Vec<bool> {
    // Only a benchmark that was repeated has a `_stddev`. Statistics that users add have that row's count.
    let repeated: HashMap<&str, &str> =
        rows.iter().filter_map(|(name, count)| Some((name.strip_suffix("_stddev")?, *count))).collect();
    let is_aggregate = |(name, count): &(&str, &str)| {
        let Some((stem, statistic)) = name.rsplit_once('_') else { return false };
        let is_statistic =
            |repetitions: &&str| ["mean", "median", "stddev", "cv"].contains(&statistic) || repetitions == count;
        let is_fit = ["BigO", "RMS"].contains(&statistic) && count.is_empty();
        !repeated.contains_key(name) && (is_fit || repeated.get(stem).is_some_and(is_statistic))
    };
    rows.iter().map(is_aggregate).collect()
}
