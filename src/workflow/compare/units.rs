use bytesize::ByteSize;

use crate::model::seconds_in;
use crate::model::{Error, Metric, Result};

/// What turns the old side's readings into the new side's unit. A side without a unit is taken to share the other's.
pub fn factor(old: &Metric, new: &Metric) -> Result<f64> {
    let Some((from, to)) = old.unit.as_deref().zip(new.unit.as_deref()) else { return Ok(1.0) };
    let refuse = || {
        Error::input(format!(
            "`{}` is in {from} on one side and in {to} on the other, which can't be converted",
            new.name
        ))
        .help("give it the same `unit` on both")
    };
    match (from.split_once('/'), to.split_once('/')) {
        (Some(from), Some(to)) => ratio(from.0, to.0).zip(ratio(from.1, to.1)).map(|(top, bottom)| top / bottom),
        _ => ratio(from, to),
    }
    .ok_or_else(refuse)
}

fn ratio(from: &str, to: &str) -> Option<f64> {
    let bytes = |unit: &str| {
        format!("1 {unit}").parse::<ByteSize>().ok().filter(|_| unit.ends_with('B')).map(|size| size.as_u64() as f64)
    };
    let prefixed = |unit: &str, base: &str| {
        Some(10_f64.powi(
            3 * ["", "k", "M", "G", "T"].iter().position(|prefix| unit.strip_suffix(base) == Some(prefix))? as i32,
        ))
    };
    let with_prefixes = || {
        [from, to, from.get(1..)?]
            .into_iter()
            .filter(|base| !base.is_empty())
            .find_map(|base| Some(prefixed(from, base)? / prefixed(to, base)?))
    };
    (from == to)
        .then_some(1.0)
        .or_else(|| Some(seconds_in(from)? / seconds_in(to)?))
        .or_else(|| Some(bytes(from)? / bytes(to)?))
        .or_else(with_prefixes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_units_convert_and_unlike_ones_are_refused() {
        let convert = |from, to| factor(&Metric::new("m", from, None), &Metric::new("m", to, None)).ok();
        assert_eq!(
            [
                convert("s", "ms"),
                convert("MiB", "KiB"),
                convert("GB/s", "MB/s"),
                convert("Gflop/s", "Mflop/s"),
                convert("", "s")
            ],
            [1e3, 1024.0, 1e3, 1e3, 1.0].map(Some)
        );
        assert_eq!(
            [convert("s", "B"), convert("B/s", "B"), convert("moves/s", "games/s"), convert("Mb/s", "MB/s")],
            [None; 4]
        );
    }
}
