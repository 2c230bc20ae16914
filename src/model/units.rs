//! Units of measurement.

/// The length of a unit of time in seconds, or `None` for any other unit.
pub fn seconds_in(unit: &str) -> Option<f64> {
    match unit.to_lowercase().trim_end_matches("econds").trim_end_matches("econd") {
        "s" => Some(1.0),
        // Some published result files have the misspelling "miliseconds".
        "ms" | "millis" | "milis" => Some(1e-3),
        "us" | "µs" | "micros" => Some(1e-6),
        "ns" | "nanos" => Some(1e-9),
        _ => None,
    }
}
