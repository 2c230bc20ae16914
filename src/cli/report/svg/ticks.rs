//! Where axes are labelled, and which labels have room.

use super::{ticks_carry, width_of};
use crate::cli::view::span::Span;
use crate::cli::view::units::{Scale, round_quantity};

/// The least pixels inside a figure, and the class of what needs them. `plots.css` has the same widths.
const ROOMS: [(f64, &str); 3] = [(290.0, ""), (480.0, "roomy"), (900.0, "roomier")];

pub struct Tick {
    pub share: f64,
    pub label: String,
}

/// The class of something that needs a figure `width` wide, unless no figure is.
pub fn needing(width: f64) -> Option<&'static str> {
    ROOMS.iter().find(|(room, _)| width <= *room).map(|(_, class)| *class)
}

/// For each label along a line, the class that shows it where it has room. `margins` is the width beside the line.
pub fn fitted(ticks: &[Tick], margins: f64) -> Vec<Option<&'static str>> {
    let stride = |room: f64| {
        let clears = |(a, b): (&Tick, &Tick)| {
            (b.share - a.share) * (room - margins) >= (width_of(&a.label) + width_of(&b.label)) / 2.0 + 6.0
        };
        let fits =
            |stride: &usize| ticks.iter().step_by(*stride).zip(ticks.iter().step_by(*stride).skip(1)).all(clears);
        (0..usize::BITS).map(|power| 1 << power).find(fits).unwrap_or(1)
    };
    let strides = ROOMS.map(|(room, class)| (stride(room), class));
    (0..ticks.len())
        .map(|place| strides.iter().find(|(stride, _)| place % stride == 0).map(|(_, class)| *class))
        .collect()
}

fn step(span: Span, unit: Option<&str>) -> f64 {
    let factor = Scale::for_value(span.high.abs().max(span.low.abs()), unit).factor;
    let rough = (span.high - span.low) / factor / 5.5;
    let decade = 10_f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|digit| digit * decade >= rough).unwrap_or(10.0) * decade * factor
}

/// With room at the ends, which for a linear span are round numbers.
pub fn widened(span: Span, unit: Option<&str>) -> Span {
    if span.is_log {
        return Span { low: span.at(-0.05).max(f64::MIN_POSITIVE), high: span.at(1.05).min(f64::MAX), ..span };
    }
    let span = if span.high > span.low { span } else { Span { high: span.low + span.low.abs().max(1.0), ..span } };
    let rounded = |span: Span| {
        let step = step(span, unit);
        Span { low: (span.low / step + 1e-9).floor() * step, high: (span.high / step - 1e-9).ceil() * step, ..span }
    };
    // Rounding outwards can call for a longer step.
    rounded(rounded(span))
}

/// A few round numbers within a span.
pub fn round(span: Span, unit: Option<&str>) -> Vec<Tick> {
    let values: Vec<f64> = if span.is_log {
        let (base, digits): (f64, &[f64]) = match span.high / span.low {
            _ if unit == Some("B") => (2.0, &[1.0]),
            ratio if ratio < 200.0 => (10.0, &[1.0, 2.0, 5.0]),
            ratio if ratio < 3_000.0 => (10.0, &[1.0, 3.0]),
            _ => (10.0, &[1.0]),
        };
        let power = |end: f64| end.clamp(f64::MIN_POSITIVE, f64::MAX).log(base) as i32;
        let powers = power(span.low) - 1..=power(span.high) + 1;
        let values = powers.flat_map(|power| digits.iter().map(move |digit| digit * base.powi(power)));
        let values: Vec<f64> = values.filter(|value| (span.low..=span.high).contains(value)).collect();
        values.iter().copied().step_by(values.len().div_ceil(8).max(1)).collect()
    } else {
        let step = step(span, unit);
        let (first, last) = ((span.low / step - 1e-9).ceil(), (span.high / step + 1e-9).floor());
        (0..12)
            .map(|index| first + f64::from(index))
            .filter(|index| *index <= last)
            .map(|index| index * step + 0.0)
            .collect()
    };
    values.into_iter().map(|value| Tick { share: span.share(value), label: label(value, unit) }).collect()
}

fn label(value: f64, unit: Option<&str>) -> String {
    let steps = [(1e12, "T"), (1e9, "G"), (1e6, "M")];
    match steps.into_iter().find(|(factor, _)| (*factor..1e15).contains(&value.abs())) {
        _ if value == 0.0 => "0".into(),
        _ if ticks_carry(unit) => round_quantity(value, unit),
        Some((factor, prefix)) => round_quantity(value / factor, None) + prefix,
        None => round_quantity(value, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_in_the_unit_shown() {
        let labels = |low, high, unit| -> Vec<String> {
            round(widened(Span::new(low, high), unit), unit).into_iter().map(|tick| tick.label).collect()
        };
        assert_eq!(labels(0.0, 0.0173, Some("s")), ["0", "5 ms", "10 ms", "15 ms", "20 ms"]);
        assert_eq!(labels(0.0, 3e6, Some("B")), ["0", "1 MiB", "2 MiB", "3 MiB"]);
        assert_eq!(labels(1e-6, 4e-3, Some("s")), ["1 µs", "10 µs", "100 µs", "1 ms"]);
        assert_eq!(labels(1e-300, 1e300, None).len(), 8);
        assert_eq!(labels(0.0, 0.0, None), ["0", "0.2", "0.4", "0.6", "0.8", "1"]);
    }
}
