//! Lets a backend supply the values of its own parameters, and rule points in or out before they are measured.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use super::Grid;
use super::axis::AxisValues;
use crate::model::{Bindings, Key, Result, Value};

/// Supplies the axes that a file writes as `{ offered = true }`, and says which points are worth measuring.
pub trait AxisProvider: Debug + Send + Sync {
    /// The parameters that it has values for.
    fn names(&self) -> &[&str];

    /// The values worth trying, with the default first. `known` holds the earlier parameters and the constants.
    fn values(&self, name: &str, known: &Bindings) -> Result<Vec<Value>>;

    /// Whether a point is worth measuring. `point` holds every parameter and derived value.
    fn prospect(&self, point: &Bindings) -> Eligibility;

    /// The rows in a JSON file of parameters, or `None` if the file isn't in a format of the backend's own.
    fn rows(&self, _file: &serde_json::Value) -> Option<Result<Vec<Bindings>>> {
        None
    }

    /// Whether a parameter is the number of cores that a point may use. Settings that were tuned with other values of
    /// it than the offered ones are stored apart.
    fn counts_cores(&self, _name: &str) -> bool {
        false
    }
}

/// A backend's assessment of a point before it is measured.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Eligibility {
    /// The backend would reject the point for this reason, so a search spends none of its budget on it.
    Rejected(String),
    /// The search strategy decides whether to visit the point.
    Ordinary,
    /// A search visits the point before any that its strategy proposes. Points with the same key differ only in
    /// parameters that have no effect on them, so only the first of them is visited.
    Favourite(Key),
}

impl Grid {
    /// Stands for the values of an offered axis that are known only once the program has run, and for those derived
    /// from them. No constraint rejects it.
    pub const NOT_YET_FOUND: &str = "<found>";

    pub fn is_not_yet_found(value: &Value) -> bool {
        value.as_str() == Some(Self::NOT_YET_FOUND)
    }

    /// Whether an expression that reads these slots of a point has to wait until the program has run.
    pub(super) fn reads_not_yet_found(&self, slots: &[usize], point: &[Value]) -> bool {
        self.provider.is_some() && slots.iter().any(|slot| Self::is_not_yet_found(&point[*slot]))
    }

    /// The same axes, with their offered values coming from another provider.
    #[must_use]
    pub fn with_provider(self, provider: Option<Arc<dyn AxisProvider>>) -> Self {
        Self { provider, ..self }
    }

    pub fn has_axis_provider(&self) -> bool {
        self.provider.is_some()
    }

    pub fn eligibility(&self, point: &[Value]) -> Eligibility {
        let bindings = || self.names.iter().cloned().zip(point.iter().cloned()).collect();
        self.provider.as_ref().map_or(Eligibility::Ordinary, |provider| provider.prospect(&bindings()))
    }

    /// Why a point is left out, if it is: the first constraint that it breaks, or the backend's reason.
    pub fn rejection(&self, point: &[Value]) -> Option<String> {
        self.broken_constraint(point).cloned().or_else(|| self.eligibility(point).reason())
    }

    /// Whether the backend supplies this parameter's values.
    pub fn is_offered(&self, name: &str) -> bool {
        self.axes.iter().any(|axis| axis.name == name && matches!(axis.values, AxisValues::Offered))
    }

    /// The distinct values that the file gives a parameter, in order of size, if it is a number of cores.
    pub fn core_counts(&self, name: &str) -> Option<BTreeSet<u64>> {
        self.provider.as_ref().filter(|provider| provider.counts_cores(name) && !self.is_offered(name))?;
        let combinations = self.combinations_of(&[name.into()]).unwrap_or_default();
        Some(combinations.iter().filter_map(|values| Some(values.get(name)?.as_f64()? as u64)).collect())
    }

    /// The backend's values for the parameter in `slot`. Only the earlier slots and the constants are read.
    pub(super) fn offered_values(&self, slot: usize, point: &[Value]) -> Result<Vec<Value>> {
        let is_constant = |other: &usize| self.axes.iter().any(|it| it.is_constant() && it.slots.contains(other));
        let known = (0..self.param_count).filter(|other| *other < slot || is_constant(other));
        let known = known.map(|other| (self.names[other].clone(), point[other].clone())).collect();
        self.provider.as_ref().map_or(Ok(Vec::new()), |provider| provider.values(&self.names[slot], &known))
    }

    /// The grid with each of the backend's parameters that still varies pinned to its default.
    pub fn with_defaults(&self) -> Result<Self> {
        let mut grid = self.clone();
        let Some(provider) = &self.provider else { return Ok(grid) };
        for (slot, name) in self.params().iter().enumerate() {
            if provider.names().contains(&name.as_str())
                && !grid.is_constant(name)
                && let Some(point) = grid.unconstrained().first()?
            {
                let default = grid.offered_values(slot, &point)?.into_iter().take(1);
                grid = grid.pinned(&default.map(|value| (name.clone(), value)).collect());
            }
        }
        Ok(grid)
    }
}

impl Eligibility {
    /// The reason, if the point is rejected.
    pub fn reason(self) -> Option<String> {
        if let Self::Rejected(reason) = self { Some(reason) } else { None }
    }
}
