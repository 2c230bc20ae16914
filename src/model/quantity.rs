//! A number with the unit that was written beside it, such as `850.00us`, `1.2 MiB/s`, `12.3k` or `1m3.2s`.

use std::sync::LazyLock;

use regex::Regex;

use super::number;
use super::units::{Unit, prefix_steps, seconds_in};

#[derive(Debug, Clone, PartialEq)]
pub struct Quantity {
    pub value: f64,
    /// The unit as it was written. A duration in several parts, or in a clock's form, is in `s`.
    pub unit: Option<String>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

impl Quantity {
    /// The error is a message for the user.
    pub fn parse(text: &str) -> Result<Self, String> {
        static WITH_UNIT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^([-+−]?[0-9.,]+(?:[eEdD][-+]?[0-9]+)?)\s*((?:1/)?[^-+0-9.,:\s][^0-9]*)$"));
        let text = text.trim();
        let not_plain = match number::parse(text) {
            Ok(value) => return Ok(Self { value, unit: None }),
            Err(cause) => cause,
        };
        if let Some(value) = fortran_wide_exponent(text) {
            return Ok(Self { value: value?, unit: None });
        }
        // `1d2h` is a day and two hours, although `1d2` alone is Fortran for 100.
        let has_days =
            || text.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('d') && summed_seconds(text).is_some();
        if let Some(found) = WITH_UNIT.captures(text).filter(|found| !(found[1].contains('d') && has_days())) {
            return Ok(Self { value: number::parse(&found[1])?, unit: Some(found[2].trim_matches(['[', ']']).into()) });
        }
        let iso =
            || text.starts_with("PT").then(|| text.parse().ok().map(|it: jiff::SignedDuration| it.as_secs_f64()))?;
        let seconds = clock_seconds(text).or_else(|| summed_seconds(text)).or_else(iso).filter(|it| it.is_finite());
        seconds.map(|value| Self { value, unit: Some("s".into()) }).ok_or(not_plain)
    }

    /// Parses a number whose unit is given separately, and so must not have one of its own.
    pub fn parse_bare(text: &str) -> Result<Self, String> {
        Self::parse(text).and_then(|it| if it.unit.is_none() { Ok(it) } else { Err(format!("`{text}` has two units")) })
    }

    /// The value as a number of `target`. A bare number is taken to be one already. `kilo` says whether the prefixes of
    /// bytes are steps of 1000 or 1024. Without it, `MB` has its SI meaning, and `KB` or a lone `M` is refused.
    pub fn in_unit(&self, target: &str, kilo: Option<f64>) -> Result<f64, String> {
        let Some(written) = self.unit.as_deref().filter(|written| *written != target || kilo.is_some()) else {
            return Ok(self.value);
        };
        let (shown, goal) = (format!("`{} {written}`", self.value), Unit::parse(target));
        let (top, bottom) = written.split_once('/').or(written.split_once("per ")).unwrap_or((written, ""));
        let top = top.trim();
        // Programs that write these mostly mean 1024, against the SI.
        let has_unclear_prefix =
            |unit: &str| unit.starts_with("KB") || unit.get(1..5).is_some_and(|it| it.eq_ignore_ascii_case("byte"));
        let is_lone_prefix = prefix_steps(top).is_some();
        if goal.has_bytes()
            && kilo.is_none()
            && (is_lone_prefix || (has_unclear_prefix(top) && !has_unclear_prefix(target)))
        {
            return Err(format!("{shown} is ambiguous, since a kilobyte may be 1000 or 1024 bytes"));
        }
        // A lone prefix, as in `12.3k`, goes before the unit that is expected, and so replaces any prefix of that.
        let (target_top, target_bottom) = target.split_once('/').unwrap_or((target, ""));
        let counted = Unit::parse(target_top);
        let top = match top {
            _ if is_lone_prefix && counted.is_like(&Unit::ONE) => format!("{top}op"),
            _ if is_lone_prefix && counted.is_known() => format!("{top}{}", counted.base_name()),
            _ if is_lone_prefix && counted.factor == 1.0 => format!("{top}{target_top}"),
            _ => top.into(),
        };
        // A rate's label often carries its "per second", as in `Transfer/sec: 1.2MB`.
        let bottoms = [bottom, if bottom.is_empty() { target_bottom } else { bottom }];
        let mut units = bottoms.iter().map(|it| Unit::parse_with_kilo(&format!("{top}/{it}"), kilo.unwrap_or(1e3)));
        let converted = units.find(|unit| unit.is_like(&goal)).map(|unit| unit.convert(self.value, &goal));
        converted.filter(|value| value.is_finite()).ok_or_else(|| match target {
            "" => format!("{shown} is not a plain number"),
            _ => format!("{shown} can't be converted to {target}"),
        })
    }

    /// The unit without a prefix that it converts to, such as `s` or `B/s`. It is empty for a plain number or a count,
    /// and for a unit that runner doesn't know.
    pub fn base_unit(&self) -> String {
        let unit = self.unit.as_deref().map(Unit::parse).filter(Unit::is_known);
        unit.map(|unit| unit.base_name()).unwrap_or_default()
    }
}

/// Fortran leaves out the `E` when the exponent has three digits, as in `0.4215-101`.
fn fortran_wide_exponent(text: &str) -> Option<Result<f64, String>> {
    static WIDE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([-+]?[0-9]*\.[0-9]+)([-+][1-9][0-9]{2})$"));
    WIDE.captures(text).map(|found| number::parse(&format!("{}e{}", &found[1], &found[2])))
}

/// Reads `m:ss`, `h:mm:ss` and Slurm's `d-hh:mm:ss`, each with an optional fraction of a second.
fn clock_seconds(text: &str) -> Option<f64> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:(?:([0-9]+)(?:-| days?, ))?([0-9]+):([0-5][0-9])|([0-9]+)):([0-5][0-9](?:\.[0-9]+)?)$")
    });
    let found = CLOCK.captures(text)?;
    let parts = found.iter().skip(1).zip([86_400.0, 3_600.0, 60.0, 60.0, 1.0]);
    parts.filter_map(|(part, length)| Some(part?.as_str().parse().ok().map(|count: f64| count * length))).sum()
}

/// Reads a sum of ever shorter parts, such as `1m3.2s` or `1 h 5 min`.
fn summed_seconds(text: &str) -> Option<f64> {
    static PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([0-9]+(?:\.[0-9]+)?) ?([a-zµμ]+) ?"));
    let (mut rest, mut total, mut previous) = (text, 0.0, f64::INFINITY);
    while !rest.is_empty() {
        let part = PART.captures(rest)?;
        previous = if &part[2] == "m" { Some(60.0) } else { seconds_in(&part[2]) }.filter(|it| *it < previous)?;
        total += part[1].parse::<f64>().ok()? * previous;
        rest = &rest[part[0].len()..];
    }
    previous.is_finite().then_some(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, unit: &str) -> Result<f64, String> {
        Quantity::parse(text)?.in_unit(unit, None)
    }

    #[test]
    fn printed_quantities_are_converted() {
        for (text, unit, value) in [
            ("850.00us", "s", 850e-6),
            ("0.3 s", "ms", 300.0),
            ("1.5e3 ns/op", "us", 1.5),
            ("1.50m", "s", 90.0),
            ("1m3.25s", "s", 63.25),
            ("1d2h", "h", 26.0),
            ("4.5 [ms]", "us", 4500.0),
            ("1 h 5 min", "min", 65.0),
            ("0:01.50", "ms", 1500.0),
            ("1:02:03", "s", 3723.0),
            ("2-00:00:01", "s", 172_801.0),
            ("PT1M3.5S", "s", 63.5),
            ("1.5GiB", "MiB", 1536.0),
            ("1.2MB", "kB/s", 1200.0),
            ("12.34k", "1/s", 12_340.0),
            ("12.34k", "moves/s", 12_340.0),
            ("2M/s", "kops/s", 2000.0),
            ("5 per second", "1/min", 300.0),
            ("2G", "", 2e9),
            ("12.5%", "%", 12.5),
            ("7", "ms", 7.0),
            ("-0.4215-101", "", -0.4215e-101),
        ] {
            assert_eq!(read(text, unit), Ok(value), "{text}");
        }
        assert_eq!(Quantity::parse("2K").unwrap().in_unit("B/s", Some(1024.0)), Ok(2048.0));
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for (text, unit, cause) in [
            ("1.5G", "B", "ambiguous"),
            ("1680 kbytes", "KiB", "ambiguous"),
            ("900KB", "MB", "ambiguous"),
            ("1,234ms", "s", "ambiguous"),
            ("5 MB", "s", "can't be converted"),
            ("5 MB/s", "B", "can't be converted"),
            ("5k", "Mcells/s", "can't be converted"),
            ("12.5%", "", "not a plain number"),
            ("5m", "", "not a plain number"),
            ("1:75", "s", "not a number"),
            ("3s1m", "s", "not a number"),
            ("0x1f", "", "not a number"),
            ("", "s", "not a number"),
        ] {
            assert!(read(text, unit).is_err_and(|error| error.contains(cause)), "{text}: {:?}", read(text, unit));
        }
    }
}
