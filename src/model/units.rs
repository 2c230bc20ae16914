//! The one system of units, for what programs print, what files state and what expressions quote.
//!
//! A unit is a product of powers of base units, with a factor. The base units are the second, the byte and the joule.
//! A word that only counts something, such as `op` or `request`, is the number 1, so `ns/op` is a time and `req/s` a
//! frequency. Any other word is a base unit of its own, which converts only to itself with another SI prefix.

use std::collections::BTreeMap;

const TIME: &str = "s";
const SIZE: &str = "B";
const ENERGY: &str = "J";

const LARGE_PREFIXES: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
const SMALL_PREFIXES: [(&str, f64); 12] = [
    ("m", 1e-3),
    ("u", 1e-6),
    ("µ", 1e-6),
    ("μ", 1e-6),
    ("n", 1e-9),
    ("p", 1e-12),
    ("f", 1e-15),
    ("milli", 1e-3),
    // Some published result files have the misspelling "miliseconds".
    ("mili", 1e-3),
    ("micro", 1e-6),
    ("nano", 1e-9),
    ("pico", 1e-12),
];
/// Words that count something, in the singular.
const COUNTS: [&str; 19] = [
    "1",
    "#",
    "x",
    "×",
    "op",
    "operation",
    "it",
    "iter",
    "iteration",
    "loop",
    "call",
    "req",
    "request",
    "event",
    "item",
    "elem",
    "key",
    "msg",
    "task",
];

/// A unit, as a multiple of a product of base units.
#[derive(Debug, Clone, PartialEq)]
pub struct Unit {
    pub factor: f64,
    powers: BTreeMap<String, i32>,
}

impl Unit {
    /// The unit of a plain number.
    pub const ONE: Self = Self { factor: 1.0, powers: BTreeMap::new() };

    /// Reads a unit such as `ms`, `MiB/s` or `Mcells/s`. `MB` and `KB` are powers of 1000.
    pub fn parse(text: &str) -> Self {
        Self::parse_with_kilo(text, 1e3)
    }

    /// Reads a unit in which each step of the prefixes of `kB`, `MB` and so on is `kilo`.
    pub fn parse_with_kilo(text: &str, kilo: f64) -> Self {
        let text = format!(" {text}").replace(" per ", "/");
        let mut words = text.split('/').map(|word| Self::of_word(word.trim(), kilo));
        let first = words.next().unwrap_or(Self::ONE);
        words.fold(first, |unit, divisor| unit.times(&divisor, -1))
    }

    /// This unit multiplied by a power of another.
    #[must_use]
    pub fn times(mut self, other: &Self, power: i32) -> Self {
        self.factor *= other.factor.powi(power);
        for (base, exponent) in &other.powers {
            let sum = self.powers.entry(base.clone()).or_default();
            *sum = sum.saturating_add(exponent.saturating_mul(power));
        }
        self.powers.retain(|_, exponent| *exponent != 0);
        self
    }

    /// Whether both measure the same kind of thing.
    pub fn is_like(&self, other: &Self) -> bool {
        self.powers == other.powers
    }

    /// Whether it is made only of the base units that runner knows.
    pub fn is_known(&self) -> bool {
        self.powers.keys().all(|base| [TIME, SIZE, ENERGY].contains(&base.as_str()))
    }

    pub fn is_rate(&self) -> bool {
        self.powers.get(TIME) == Some(&-1) && !self.powers.contains_key(ENERGY)
    }

    /// Whether it counts bytes, where programs disagree about what a prefix means.
    pub fn has_bytes(&self) -> bool {
        self.powers.contains_key(SIZE)
    }

    #[must_use]
    pub fn without_prefix(self) -> Self {
        Self { factor: 1.0, ..self }
    }

    /// The name of the same kind of unit without any prefix, such as `B/s` for `MiB/s`.
    pub fn base_name(&self) -> String {
        let with_sign = |sign: i32| {
            let powers = self.powers.iter().filter(move |(_, exponent)| exponent.signum() == sign);
            powers.flat_map(|(base, exponent)| vec![base.as_str(); exponent.unsigned_abs() as usize])
        };
        let top = with_sign(1).collect::<Vec<_>>().join("·");
        let top = if top.is_empty() && !self.powers.is_empty() { "1" } else { &top };
        [top].into_iter().chain(with_sign(-1)).collect::<Vec<_>>().join("/")
    }

    /// Converts a number of this unit to a number of `target`, without looking at their kinds. The result is rounded
    /// to 15 digits, so that 0.3 s is exactly 300 ms.
    pub fn convert(&self, value: f64, target: &Self) -> f64 {
        let converted = value * (self.factor / target.factor);
        if self.factor == target.factor || converted.fract() == 0.0 {
            return converted;
        }
        format!("{converted:.14e}").parse().unwrap_or(converted)
    }

    fn base(name: &str, factor: f64) -> Self {
        Self { factor, powers: [(name.into(), 1)].into() }
    }

    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        Self { factor: self.factor * factor, ..self }
    }

    fn of_word(word: &str, kilo: f64) -> Self {
        if let Some(unit) = Self::of_known_word(word, kilo) {
            return unit;
        }
        // Whether the `M` of `Mcells` is a prefix can't be known. Every such letter is taken as one, which gives the
        // right ratio between any two spellings of the same word.
        match word.split_at_checked(1).and_then(|(first, rest)| Some((prefix_steps(first)?, rest))) {
            Some((steps, rest)) if rest.len() > 1 && word.len() < 32 => {
                Self::of_word(rest.trim(), kilo).scaled(1e3_f64.powi(steps))
            }
            _ => Self::base(word, 1.0),
        }
    }

    fn of_known_word(word: &str, kilo: f64) -> Option<Self> {
        let per_second = |unit: Self| unit.times(&Self::base(TIME, 1.0), -1);
        let lower = word.to_lowercase();
        if lower == "iops" {
            return Some(per_second(Self::ONE));
        }
        if word.is_empty() || COUNTS.iter().any(|count| lower == *count || lower.strip_suffix('s') == Some(count)) {
            return Some(Self::ONE);
        }
        if let Some(seconds) = seconds_in_word(word) {
            return Some(Self::base(TIME, seconds));
        }
        if let Some(bytes) = bytes_in_word(word, kilo) {
            return Some(Self::base(SIZE, bytes));
        }
        let with_prefix = |name: &str| {
            let prefix = word.strip_suffix(name)?;
            let large = || prefix_steps(prefix).map(|steps| 1e3_f64.powi(steps));
            if prefix.is_empty() { Some(1.0) } else { large().or_else(|| small_prefix(prefix)) }
        };
        let energy = |name| with_prefix(name).map(|factor| Self::base(ENERGY, factor));
        let frequency = || with_prefix("Hz").map(|factor| per_second(Self::ONE.scaled(factor)));
        let bandwidth = || Some(per_second(Self::base(SIZE, bytes_in_word(word.strip_suffix("ps")?, kilo)?)));
        energy("J")
            .or_else(|| energy("Joules"))
            .or_else(|| energy("W").map(per_second))
            .or_else(frequency)
            .or_else(bandwidth)
    }
}

/// How many steps of 1000 a prefix such as `M` stands for.
pub fn prefix_steps(prefix: &str) -> Option<i32> {
    let prefix = if prefix == "K" { "k" } else { prefix };
    LARGE_PREFIXES.iter().zip(1..).find_map(|(known, steps)| (*known == prefix).then_some(steps))
}

fn small_prefix(prefix: &str) -> Option<f64> {
    SMALL_PREFIXES.iter().find_map(|(known, factor)| (*known == prefix).then_some(*factor))
}

fn seconds_in_word(word: &str) -> Option<f64> {
    // A capital M alone is the prefix, and `Ms` would be a million seconds.
    match word.to_lowercase().as_str() {
        _ if ["M", "Ms"].contains(&word) => None,
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60.0),
        "h" | "hr" | "hrs" | "hour" | "hours" => Some(3_600.0),
        "d" | "day" | "days" => Some(86_400.0),
        "week" | "weeks" => Some(604_800.0),
        lower => {
            let prefix = ["seconds", "second", "secs", "sec", "s"].iter().find_map(|end| lower.strip_suffix(end))?;
            if prefix.is_empty() { Some(1.0) } else { small_prefix(prefix) }
        }
    }
}

fn bytes_in_word(word: &str, kilo: f64) -> Option<f64> {
    let lower = word.to_lowercase();
    let spelled = [("bytes", 1.0), ("byte", 1.0), ("bits", 0.125), ("bit", 0.125)];
    let spelled = spelled.iter().find_map(|(end, bytes)| Some((lower.strip_suffix(end)?, *bytes)));
    let (prefix, bytes) = spelled.or_else(|| match word {
        _ if word.ends_with('B') => Some((lower.strip_suffix('b')?, 1.0)),
        // In `mb` and `kb` the case says nothing, so only `Mb`, `Gb` and the like are bits.
        _ if word.starts_with(['M', 'G', 'T', 'K']) => Some((lower.strip_suffix('b')?, 0.125)),
        _ => None,
    })?;
    let (letter, kilo) =
        prefix.strip_suffix('i').map_or((prefix, if bytes == 1.0 { kilo } else { 1e3 }), |it| (it, 1024.0));
    if prefix.is_empty() { Some(bytes) } else { Some(bytes * kilo.powi(prefix_steps(&letter.to_uppercase())?)) }
}

/// How many `to` make one `from`, or `None` if they measure different things.
pub fn conversion(from: &str, to: &str) -> Option<f64> {
    let (from, to) = (Unit::parse(from), Unit::parse(to));
    from.is_like(&to).then(|| from.convert(1.0, &to))
}

/// Whether a text is a unit of time, size, energy or a rate of these. A word that only counts, such as `x`, is none,
/// and neither is `m`, which means minutes only where a time is expected.
pub fn is_known(text: &str) -> bool {
    let unit = Unit::parse(text);
    text != "m" && unit.is_known() && !unit.is_like(&Unit::ONE)
}

/// The length of a unit of time in seconds, or `None` for any other unit.
pub fn seconds_in(unit: &str) -> Option<f64> {
    conversion(unit, TIME).filter(|_| unit != "m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_units_convert() {
        for (from, to, factor) in [
            ("s", "ms", 1e3),
            ("usec", "µs", 1.0),
            ("Milliseconds", "s", 1e-3),
            ("ns/op", "us", 1e-3),
            ("min", "s", 60.0),
            ("MiB", "KiB", 1024.0),
            ("kbytes", "B", 1e3),
            ("GB/s", "MB/sec", 1e3),
            ("Gbits/sec", "MB/s", 125.0),
            ("Mbps", "kB/s", 125.0),
            ("ops/ms", "1/s", 1e3),
            ("Mops/s", "kHz", 1e3),
            ("requests per second", "1/s", 1.0),
            ("Gflop/s", "Mflop/s", 1e3),
            ("Mmoves/s", "moves/s", 1e6),
            ("Mkernels", "kernels", 1e6),
            ("mW", "J/s", 1e-3),
        ] {
            assert_eq!(conversion(from, to), Some(factor), "{from} to {to}");
        }
    }

    #[test]
    fn unlike_units_do_not() {
        for (from, to) in [("s", "B"), ("B/s", "B"), ("moves/s", "games/s"), ("mb", "MB"), ("%", "")] {
            assert_eq!(conversion(from, to), None, "{from} to {to}");
        }
    }
}
