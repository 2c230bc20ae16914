//! Chooses the ticks of an axis, and decides which labels fit at which width of the figure.

use super::markup::Markup;
use super::{ticks_show_unit, width_of};
use crate::cli::view::span::AxisRange;
use crate::cli::view::units::{Scale, round_quantity};

/// Widths of a figure in pixels, each with the CSS class that shows an element only from that width on. `plots.css` has
/// the same widths.
const BREAKPOINTS: [(f64, &str); 3] = [(290.0, ""), (480.0, "roomy"), (900.0, "roomier")];

pub struct Tick {
    /// The position along the axis, from 0 to 1.
    pub fraction: f64,
    pub label: String,
}

/// The width of the widest label, in pixels.
pub fn max_label_width(ticks: &[Tick]) -> f64 {
    ticks.iter().map(|tick| width_of(&tick.label)).fold(0.0, f64::max)
}

/// The CSS class for an element that needs a figure `width` pixels wide, or `None` if no breakpoint is that wide.
pub fn class_for_width(width: f64) -> Option<&'static str> {
    BREAKPOINTS.iter().find(|(breakpoint, _)| width <= *breakpoint).map(|(_, class)| *class)
}

/// For each label of a horizontal axis, the CSS class that shows it only if it doesn't overlap its neighbours.
/// `margins` is the part of the figure's width that the axis doesn't cover. A printed figure has only one width.
pub fn label_classes(page: &Markup, ticks: &[Tick], margins: f64) -> Vec<Option<&'static str>> {
    let stride = |breakpoint: f64| {
        let clears = |(a, b): (&Tick, &Tick)| {
            (b.fraction - a.fraction) * (breakpoint - margins) >= (width_of(&a.label) + width_of(&b.label)) / 2.0 + 6.0
        };
        let fits =
            |stride: &usize| ticks.iter().step_by(*stride).zip(ticks.iter().step_by(*stride).skip(1)).all(clears);
        (0..usize::BITS).map(|power| 1 << power).find(fits).unwrap_or(1)
    };
    let widths = page.paper.map_or(BREAKPOINTS.into(), |paper| vec![(paper.width, "")]);
    let strides = Vec::from_iter(widths.into_iter().map(|(width, class)| (stride(width), class)));
    let class = |index: usize| strides.iter().find(|(stride, _)| index.is_multiple_of(*stride)).map(|found| found.1);
    (0..ticks.len()).map(class).collect()
}

/// A round distance between ticks: 1, 2 or 5 times a power of ten, in the unit that is shown.
fn step(span: AxisRange, unit: Option<&str>) -> f64 {
    let factor = Scale::for_value(span.high.abs().max(span.low.abs()), unit).factor;
    let rough = (span.high - span.low) / factor / 5.5;
    let decade = 10_f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|digit| digit * decade >= rough).unwrap_or(10.0) * decade * factor
}

/// Pads a range at both ends. A linear range is extended to round numbers.
pub fn widened(span: AxisRange, unit: Option<&str>) -> AxisRange {
    if span.is_log {
        return AxisRange { low: span.at(-0.05).max(f64::MIN_POSITIVE), high: span.at(1.05).min(f64::MAX), ..span };
    }
    let span = if span.high > span.low { span } else { AxisRange { high: span.low + span.low.abs().max(1.0), ..span } };
    let rounded = |span: AxisRange| {
        let step = step(span, unit);
        AxisRange {
            low: (span.low / step + 1e-9).floor() * step,
            high: (span.high / step - 1e-9).ceil() * step,
            ..span
        }
    };
    // Rounding outwards can lengthen the step, so it is done twice.
    rounded(rounded(span))
}

/// Ticks at a few round numbers within a range.
pub fn round(span: AxisRange, unit: Option<&str>) -> Vec<Tick> {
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
        let indices = (0..12).map(|index| first + f64::from(index)).filter(|index| *index <= last);
        // Adding 0 turns -0 into 0.
        indices.map(|index| index * step + 0.0).collect()
    };
    values.into_iter().map(|value| Tick { fraction: span.fraction(value), label: label(value, unit) }).collect()
}

fn label(value: f64, unit: Option<&str>) -> String {
    let steps = [(1e12, "T"), (1e9, "G"), (1e6, "M")];
    match steps.into_iter().find(|(factor, _)| (*factor..1e15).contains(&value.abs())) {
        _ if value == 0.0 => "0".into(),
        _ if ticks_show_unit(unit) => round_quantity(value, unit),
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
            round(widened(AxisRange::new(low, high), unit), unit).into_iter().map(|tick| tick.label).collect()
        };
        assert_eq!(labels(0.0, 0.0173, Some("s")), ["0", "5 ms", "10 ms", "15 ms", "20 ms"]);
        assert_eq!(labels(0.0, 3e6, Some("B")), ["0", "1 MiB", "2 MiB", "3 MiB"]);
        assert_eq!(labels(1e-6, 4e-3, Some("s")), ["1 µs", "10 µs", "100 µs", "1 ms"]);
        assert_eq!(labels(1e-300, 1e300, None).len(), 8);
        assert_eq!(labels(0.0, 0.0, None), ["0", "0.2", "0.4", "0.6", "0.8", "1"]);
    }
}
