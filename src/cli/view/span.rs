//! The range of numbers that an axis of a plot covers, on a linear or a logarithmic scale.

#[derive(Debug, Clone, Copy)]
pub struct AxisRange {
    pub low: f64,
    pub high: f64,
    pub is_log: bool,
}

impl AxisRange {
    /// Chooses a log scale if the range is positive and covers more than a factor of 50.
    pub fn new(low: f64, high: f64) -> Self {
        Self { low, high, is_log: low > 0.0 && high / low > 50.0 }
    }

    /// The range of an axis's ascending numbers. The scale is logarithmic if they grow by factors. A 0 is then drawn at
    /// half of the smallest positive number.
    pub fn of_axis(numbers: &[f64]) -> Self {
        let (first, last) = (numbers[0], numbers[numbers.len() - 1]);
        let is_geometric = numbers.len() > 2 && numbers[numbers.len() / 2] < first + (last - first) / 5.0;
        let least_positive = numbers.iter().copied().find(|number| *number > 0.0).unwrap_or(1.0);
        let is_log = is_geometric && first >= 0.0;
        Self { low: if is_log && first == 0.0 { least_positive / 2.0 } else { first }, high: last, is_log }
    }

    /// Where `value` lies, from 0 at the low end to 1 at the high end. Values outside the range are clamped.
    pub fn fraction(self, value: f64) -> f64 {
        let fraction = if self.is_log {
            (value.max(self.low).ln() - self.low.ln()) / (self.high.ln() - self.low.ln())
        } else {
            (value - self.low) / (self.high - self.low)
        };
        if fraction.is_finite() { fraction.clamp(0.0, 1.0) } else { 0.5 }
    }

    /// The inverse of [`Self::fraction`].
    pub fn at(self, fraction: f64) -> f64 {
        // This form avoids the ratio and the difference of the ends, either of which could overflow.
        if self.is_log {
            self.low.powf(1.0 - fraction) * self.high.powf(fraction)
        } else {
            self.low * (1.0 - fraction) + self.high * fraction
        }
    }
}

/// The smallest and the largest of the finite numbers.
pub fn min_max(numbers: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let finite = numbers.into_iter().filter(|number| number.is_finite());
    finite.map(|number| (number, number)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
