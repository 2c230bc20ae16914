//! What a backend knows about its own parameters, ahead of measuring.

use std::fmt::Debug;

use super::Grid;
use super::axis::Choices;
use crate::model::{Bindings, Key, Result, Value};

/// Supplies the axes that a file writes as `{ offered = true }`, and says which points are worth a visit.
pub trait AxisProvider: Debug + Send + Sync {
    /// The parameters that it has values for.
    fn names(&self) -> &[&str];

    /// The values worth trying, the default first. `known` holds the earlier parameters and the constants.
    fn values(&self, name: &str, known: &Bindings) -> Result<Vec<Value>>;

    /// `point` holds every parameter and derived value.
    fn prospect(&self, point: &Bindings) -> Eligibility;

    /// The rows of a JSON file, if it is in a form of the backend's own.
    fn rows(&self, _file: &serde_json::Value) -> Option<Result<Vec<Bindings>>> {
        None
    }
}

/// What a backend makes of a point before measuring it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Eligibility {
    /// The backend would decline it for this reason, so a search spends nothing on it.
    Rejected(String),
    Ordinary,
    /// A search visits it before it asks its strategy. Those of one key differ only in parameters that
    /// don't apply to them, so only the first is visited.
    Favourite(Key),
}

impl Grid {
    pub fn has_menu(&self) -> bool {
        self.menu.is_some()
    }

    pub fn prospect(&self, point: &[Value]) -> Eligibility {
        let bindings = || self.names.iter().cloned().zip(point.iter().cloned()).collect();
        self.menu.as_ref().map_or(Eligibility::Ordinary, |menu| menu.prospect(&bindings()))
    }

    /// Why a point of the axes isn't measured: the first constraint that it breaks, or the backend's reason.
    pub fn rejection(&self, point: &[Value]) -> Option<String> {
        let scope = self.scope(point);
        match self.constraints.iter().find(|rule| !rule.formula.expression.holds(&scope).unwrap_or(false)) {
            Some(rule) => Some(rule.formula.name.clone()),
            None => self.prospect(point).reason(),
        }
    }

    pub fn is_offered(&self, name: &str) -> bool {
        self.axes.iter().any(|axis| axis.name == name && matches!(axis.choices, Choices::Offered))
    }

    /// The backend's values for the parameter in `slot`. Of `values`, only the earlier ones and the constants are read.
    pub(super) fn offers(&self, slot: usize, values: &[Value]) -> Result<Vec<Value>> {
        let is_constant = |other: &usize| self.axes.iter().any(|it| it.len() == Some(1) && it.slots.contains(other));
        let known = (0..self.params).filter(|other| *other < slot || is_constant(other));
        let known = known.map(|other| (self.names[other].clone(), values[other].clone())).collect();
        self.menu.as_ref().map_or(Ok(Vec::new()), |menu| menu.values(&self.names[slot], &known))
    }

    /// The grid with the backend's default for each of its parameters that still varies.
    pub fn with_defaults(&self) -> Result<Self> {
        let mut grid = self.clone();
        let Some(menu) = &self.menu else { return Ok(grid) };
        for (slot, name) in self.params().iter().enumerate() {
            if menu.names().contains(&name.as_str())
                && !grid.is_constant(name)
                && let Some(point) = grid.unconstrained().first()?
            {
                let default = grid.offers(slot, &point)?.into_iter().take(1);
                grid = grid.pinned(&default.map(|value| (name.clone(), value)).collect());
            }
        }
        Ok(grid)
    }
}

impl Eligibility {
    pub fn reason(self) -> Option<String> {
        if let Self::Rejected(reason) = self { Some(reason) } else { None }
    }
}
