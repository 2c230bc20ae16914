//! Converts between the units in which the two sides of a comparison give a metric.

use bytesize::ByteSize;

use crate::model::{Error, Metric, Result, seconds_in};

/// The factor that converts the old side's readings to the new side's unit. A side that has no unit is assumed to use
/// the other side's.
pub fn conversion_factor(old: &Metric, new: &Metric) -> Result<f64> {
    let Some((from, to)) = old.unit.as_deref().zip(new.unit.as_deref()) else { return Ok(1.0) };
    let factor = match (from.split_once('/'), to.split_once('/')) {
        (Some(from), Some(to)) => ratio(from.0, to.0).zip(ratio(from.1, to.1)).map(|(top, bottom)| top / bottom),
        _ => ratio(from, to),
    };
    factor.ok_or_else(|| {
        let name = &new.name;
        Error::input(format!("`{name}` is in {from} on one side and in {to} on the other, which can't be converted"))
            .help("give it the same `unit` on both")
    })
}

/// How many `to` make one `from`. Both must be times, or sizes, or the same word with different SI prefixes.
fn ratio(from: &str, to: &str) -> Option<f64> {
    let bytes = |unit: &str| {
        format!("1 {unit}").parse::<ByteSize>().ok().filter(|_| unit.ends_with('B')).map(|size| size.as_u64() as f64)
    };
    let scale = |unit: &str, base: &str| {
        let power = ["", "k", "M", "G", "T"].iter().position(|prefix| unit.strip_suffix(base) == Some(prefix))?;
        Some(10_f64.powi(3 * power as i32))
    };
    let by_prefixes = || {
        let mut bases = [from, to, from.get(1..)?].into_iter().filter(|base| !base.is_empty());
        bases.find_map(|base| Some(scale(from, base)? / scale(to, base)?))
    };
    (from == to)
        .then_some(1.0)
        .or_else(|| Some(seconds_in(from)? / seconds_in(to)?))
        .or_else(|| Some(bytes(from)? / bytes(to)?))
        .or_else(by_prefixes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compatible_units_convert_and_others_are_refused() {
        let convert = |(from, to)| conversion_factor(&Metric::new("m", from, None), &Metric::new("m", to, None)).ok();
        let compatible = [("s", "ms"), ("MiB", "KiB"), ("GB/s", "MB/s"), ("Gflop/s", "Mflop/s"), ("", "s")];
        assert_eq!(compatible.map(convert), [1e3, 1024.0, 1e3, 1e3, 1.0].map(Some));
        assert_eq!([("s", "B"), ("B/s", "B"), ("moves/s", "games/s"), ("Mb/s", "MB/s")].map(convert), [None; 4]);
    }
}
