//! The code that measures each side of a comparison. Any other run has only the new side.

use crate::engine::evaluator::Evaluator;
use crate::engine::loaded::{LoadedExperiment, PlannedPoint};
use crate::model::Side;

/// An experiment with its backend, and what is kept about it between samples.
pub struct LoadedSide<'a> {
    pub loaded: &'a mut LoadedExperiment,
    /// Each side's experiment file may have its own metrics, formulas and checks.
    pub evaluator: Evaluator,
    /// Whether the backend may have services running.
    has_services: bool,
}

pub struct Sides<'a> {
    pub new: LoadedSide<'a>,
    /// There is none unless the old side runs other code.
    old: Option<LoadedSide<'a>>,
}

impl<'a> Sides<'a> {
    pub fn new(new: &'a mut LoadedExperiment, old: Option<&'a mut LoadedExperiment>) -> Self {
        let side = |loaded: &'a mut LoadedExperiment| LoadedSide {
            evaluator: Evaluator::new(&loaded.experiment),
            loaded,
            has_services: false,
        };
        Self { new: side(new), old: old.map(side) }
    }

    pub fn runs_old_code(&self, planned: &PlannedPoint) -> bool {
        self.old.is_some() && planned.side == Some(Side::Old)
    }

    /// The side that measures a point.
    pub fn of(&mut self, planned: &PlannedPoint) -> &mut LoadedSide<'a> {
        self.old.as_mut().filter(|_| planned.side == Some(Side::Old)).unwrap_or(&mut self.new)
    }

    /// Stops the other side's services before a point is prepared. The services of two revisions never run together,
    /// since they would share cores, and perhaps a port or a data folder.
    pub fn switch_to(&mut self, planned: &PlannedPoint) {
        let other = if self.runs_old_code(planned) { Some(&mut self.new) } else { self.old.as_mut() };
        if let Some(other) = other.filter(|other| other.has_services) {
            other.loaded.backend.restart();
            other.has_services = false;
        }
        self.of(planned).has_services |= planned.case.has_services();
    }

    /// Ends the workers of both sides.
    pub fn restart(&mut self) {
        std::iter::once(&mut self.new).chain(&mut self.old).for_each(|side| side.loaded.backend.restart());
    }
}
