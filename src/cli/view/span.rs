//! Stretches of numbers to draw.

/// A stretch of numbers, on a log scale if it spans magnitudes.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub low: f64,
    pub high: f64,
    pub is_log: bool,
}

impl Span {
    pub fn new(low: f64, high: f64) -> Self {
        Self { low, high, is_log: low > 0.0 && high / low > 50.0 }
    }

    /// For an axis's ascending numbers: a log scale where they grow by factors, with room for a 0.
    pub fn of_axis(numbers: &[f64]) -> Self {
        let (first, last) = (numbers[0], numbers[numbers.len() - 1]);
        let is_geometric = numbers.len() > 2 && numbers[numbers.len() / 2] < first + (last - first) / 5.0;
        let least_positive = numbers.iter().copied().find(|number| *number > 0.0).unwrap_or(1.0);
        match is_geometric && first >= 0.0 {
            true => Self { low: if first > 0.0 { first } else { least_positive / 2.0 }, high: last, is_log: true },
            false => Self { low: first, high: last, is_log: false },
        }
    }

    /// From 0 at the low end to 1 at the high one. What lies beyond an end is put on it.
    pub fn share(self, value: f64) -> f64 {
        let share = if self.is_log {
            (value.max(self.low).ln() - self.low.ln()) / (self.high.ln() - self.low.ln())
        } else {
            (value - self.low) / (self.high - self.low)
        };
        if share.is_finite() { share.clamp(0.0, 1.0) } else { 0.5 }
    }

    pub fn at(self, share: f64) -> f64 {
        // Neither the ratio nor the difference of the ends need be finite.
        if self.is_log {
            self.low.powf(1.0 - share) * self.high.powf(share)
        } else {
            self.low * (1.0 - share) + self.high * share
        }
    }
}

/// The least and the greatest.
pub fn extremes(numbers: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let finite = numbers.into_iter().filter(|number| number.is_finite());
    finite.map(|number| (number, number)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
