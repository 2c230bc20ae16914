//! What is known about the unit of a number in an expression, which follows from the units of the metrics in it.

use std::collections::HashMap;

use crate::model::units::Unit;
use crate::model::{Error, Result};

/// A written factor beyond this, or below its inverse, may be partly a conversion of units.
const MAX_PLAIN_FACTOR: f64 = 30.0;

/// The numeric columns that an expression may read, each with its scale.
pub type MetricUnits = HashMap<String, Scale>;

#[derive(Debug, Clone)]
pub struct Scale {
    pub(super) unit: Unit,
    /// Whether `unit` is the whole truth. If not, a parameter or a metric without a unit may add any dimension.
    pub(super) is_complete: bool,
    /// Whether a metric or a quantity is involved, so that the value is certainly a number.
    pub(super) is_measured: bool,
    /// Whether units have cancelled, so that the value is meant as a plain ratio, as in `lat / time`.
    pub(super) is_ratio: bool,
    /// The numbers that were multiplied in. They may be the user's own conversion, as in `lat < time * 1000`.
    factors: Vec<f64>,
}

impl Scale {
    pub(super) const PARAMETER: Self =
        Self { unit: Unit::ONE, is_complete: false, is_measured: false, is_ratio: false, factors: Vec::new() };

    /// The scale of a metric that has this unit.
    pub fn of_metric(unit: Option<&str>) -> Self {
        Self::measured(unit.map_or(Unit::ONE, Unit::parse), unit.is_some())
    }

    pub(super) fn measured(unit: Unit, is_complete: bool) -> Self {
        Self { unit, is_complete, is_measured: true, ..Self::PARAMETER }
    }

    pub(super) fn of_number(number: Option<f64>) -> Self {
        Self { is_complete: true, factors: number.into_iter().collect(), ..Self::PARAMETER }
    }

    /// The scale of a metric that is computed by an expression of this scale, and that declares no unit.
    #[must_use]
    pub fn of_formula(self) -> Self {
        Self { is_measured: true, ..self }
    }

    /// Whether its unit is known and has a prefix, as `ms` and `MiB` have.
    pub fn is_prefixed(&self) -> bool {
        self.unit.factor != 1.0
    }

    pub(super) fn has_factors(&self) -> bool {
        !self.factors.is_empty()
    }

    /// Whether a formula of this scale is arithmetic on metrics alone, which can be converted to `declared`.
    pub(super) fn is_convertible_to(&self, declared: &Self) -> bool {
        let is_plain = self.is_measured && self.is_complete && !self.has_factors();
        is_plain && declared.is_complete && self.unit.is_like(&declared.unit)
    }

    /// Whether a formula of this scale has another prefix than `unit`, and neither runner nor its own numbers convert it.
    pub fn misses_prefix_of(&self, unit: &str) -> bool {
        let declared = Self::of_metric(Some(unit));
        self.is_prefixed() && !self.is_convertible_to(&declared) && self.conversion_to(&declared).ok() != Some(1.0)
    }

    pub(super) fn times(mut self, other: &Self, power: i32) -> Self {
        let (had_dimension, unit) = (!self.unit.is_like(&Unit::ONE), self.unit.times(&other.unit, power));
        self.factors.extend(other.factors.iter().map(|factor| factor.powi(power)));
        Self {
            is_ratio: unit.is_like(&Unit::ONE) && (had_dimension || self.is_ratio || other.is_ratio),
            unit,
            is_complete: self.is_complete && other.is_complete,
            is_measured: self.is_measured || other.is_measured,
            factors: self.factors,
        }
    }

    /// What a value of this scale must be multiplied by before it meets one of `target`, whose unit is of the same
    /// kind. That is 1 if the expression converts by itself.
    pub(super) fn conversion_to(&self, target: &Self) -> Result<f64> {
        let needed = self.unit.convert(1.0, &target.unit);
        let written: Vec<f64> =
            self.factors.iter().copied().chain(target.factors.iter().map(|it| it.recip())).collect();
        let is_needed = |factor: f64| (factor / needed - 1.0).abs() < 1e-9;
        let is_large = |factor: &f64| *factor != 0.0 && factor.abs().ln().abs() > MAX_PLAIN_FACTOR.ln();
        let large = || written.iter().copied().filter(is_large);
        if is_needed(1.0) || large().any(is_needed) || is_needed(large().product()) {
            return Ok(1.0);
        }
        // A large factor that goes the other way can't be a conversion.
        if large().all(|factor| (factor.abs() > 1.0) != (needed > 1.0)) {
            return Ok(needed);
        }
        Err(mixed_units(needed))
    }
}

pub(super) fn mixed_units(factor: f64) -> Error {
    Error::input(format!("this combines metrics whose units differ by a factor of {factor}"))
        .help("give them the same `unit`, or divide each by a quantity, as in `lat / '1 ms' + time / '1 ms'`")
}
