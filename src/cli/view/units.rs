//! Formats numbers for people: rounded, and with a convenient prefix on their unit.

use std::sync::LazyLock;
use std::time::Duration;

use crate::cli::table::RATIO;
use crate::model::units::conversion;

/// A prefixed unit such as `ms`, and how many of the base unit it is.
#[derive(Debug, Clone)]
pub struct Scale {
    pub factor: f64,
    pub unit: String,
}

/// The base units that are shown with a prefix, each with the units to choose from, the largest first. Any other unit
/// is shown as the experiment declares it.
const DISPLAY_UNITS: [(&str, &[&str]); 4] = [
    ("s", &["s", "ms", "µs", "ns"]),
    ("J", &["J", "mJ", "µJ", "nJ"]),
    ("B", &["TiB", "GiB", "MiB", "KiB", "B"]),
    ("B/s", &["TB/s", "GB/s", "MB/s", "kB/s", "B/s"]),
];

/// The display units that measure the same thing as `unit`, each with how many of `unit` it is.
pub fn like_scales(unit: &str) -> Vec<Scale> {
    let names = DISPLAY_UNITS.iter().flat_map(|(_, names)| *names);
    names.filter_map(|name| Some(Scale { factor: conversion(name, unit)?, unit: (*name).into() })).collect()
}

/// The scales in which a unit's values are shown, the largest first.
pub fn scales(unit: Option<&str>) -> &'static [Scale] {
    static SCALES: LazyLock<[Vec<Scale>; 4]> = LazyLock::new(|| DISPLAY_UNITS.map(|(base, _)| like_scales(base)));
    DISPLAY_UNITS.iter().position(|(base, _)| Some(*base) == unit).map_or(&[], |index| &SCALES[index])
}

impl Scale {
    /// A scale that suits all the numbers from `low` to `high`.
    pub fn for_range((low, high): (f64, f64), unit: Option<&str>) -> Self {
        Self::for_value(low.abs().max(high.abs() / 1_000.0), unit)
    }

    pub fn for_value(value: f64, unit: Option<&str>) -> Self {
        let steps = scales(unit);
        let step = steps.iter().find(|step| value.abs() >= step.factor).or(steps.last()).filter(|_| value != 0.0);
        step.cloned().unwrap_or_else(|| Self { factor: 1.0, unit: unit.unwrap_or_default().into() })
    }

    /// The scaled value, without the unit.
    pub fn digits(&self, value: f64) -> String {
        significant(value / self.factor)
    }
}

pub fn is_ratio(unit: Option<&str>) -> bool {
    matches!(unit, Some("×" | RATIO))
}

pub fn quantity(value: f64, unit: Option<&str>) -> String {
    let scale = Scale::for_value(value, unit);
    match scale.unit.as_str() {
        // A small ratio keeps its digits, so that it isn't shown as zero.
        "×" if value > 0.0 && value < 0.01 => format!("{}×", significant(value)),
        "×" => format!("{value:.2}×"),
        RATIO if value > 0.0 && value < 0.01 => significant(value),
        RATIO => format!("{value:.3}"),
        "" if value.fract() == 0.0 && value.abs() < 1e15 => format!("{value:.0}"),
        "" => scale.digits(value),
        "B" => format!("{value:.0} B"),
        unit => format!("{} {unit}", scale.digits(value)),
    }
}

/// Formats a range, as in `1.10× to 1.36×`. If both ends round alike, it gives one figure.
pub fn range_text((low, high): (f64, f64), unit: Option<&str>) -> String {
    let (low, high) = (quantity(low, unit), quantity(high, unit));
    if low == high { low } else { format!("{low} to {high}") }
}

/// Formats a quantity without trailing zeros, for the labels of an axis: `4 KiB`, `2.5 ms`.
pub fn round_quantity(value: f64, unit: Option<&str>) -> String {
    let text = quantity(value, unit);
    let (digits, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !"-.".contains(c)).unwrap_or(text.len()));
    let digits = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
    format!("{digits}{rest}")
}

/// Rounds to three significant digits, but keeps all the digits before the decimal point.
pub fn significant(value: f64) -> String {
    match value.abs() {
        size if size >= 1e15 || (size < 1e-4 && size > 0.0) => format!("{value:.2e}"),
        size if size >= 99.95 || size == 0.0 => format!("{value:.0}"),
        size => format!("{value:.*}", (2.0 - size.log10().floor()) as usize),
    }
}

/// Groups the digits, as in `1,234`.
pub fn thousands(number: impl Into<u128>) -> String {
    let digits = number.into().to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

/// Formats a number with a noun that agrees with it, as in `1,234 points`.
pub fn count(number: impl Into<u128>, noun: &str) -> String {
    let digits = thousands(number);
    format!("{digits} {noun}{}", if digits == "1" { "" } else { "s" })
}

pub fn duration(length: Duration) -> String {
    match length.as_secs() {
        0..10 => format!("{:.1} s", length.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds} s"),
        seconds @ 60..3_600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3_600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_take_a_readable_unit() {
        assert_eq!(quantity(0.012_345, Some("s")), "12.3 ms");
        assert_eq!(quantity(2.5e-7, Some("s")), "250 ns");
        assert_eq!(quantity(1_572_864.0, Some("B")), "1.50 MiB");
        assert_eq!(quantity(2.5e9, Some("B/s")), "2.50 GB/s");
        assert_eq!(quantity(12_345.6, Some("moves/s")), "12346 moves/s");
        assert_eq!(quantity(0.0, Some("s")), "0 s");
        assert_eq!(
            [4_096.0, 100.0, 1_536.0].map(|size| round_quantity(size, Some("B"))),
            ["4 KiB", "100 B", "1.5 KiB"]
        );
        assert_eq!(count(1_234_567_u32, "point"), "1,234,567 points");
    }
}
