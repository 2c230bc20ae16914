//! The settings that a search may visit: those that exist in every problem of its group.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

use crate::config::grid::{Grid, GridSpace};
use crate::engine::loaded::{LoadedExperiment, PlannedPoint};
use crate::math::search::{Coordinates, SearchDimension, SearchSpace};
use crate::model::{Bindings, Point, Result, Value};

/// How many points of the first problem are drawn to find one whose setting the others have too.
const MAX_DRAWS: usize = 1_000;

/// One problem of a search.
pub struct SearchProblem<'a> {
    /// The values that name it.
    pub values: &'a Bindings,
    /// The grid of this problem alone.
    pub grid: Grid,
    pub baseline: Option<&'a Arc<PlannedPoint>>,
}

impl SearchProblem<'_> {
    /// Its point with the setting of another problem's point, if its grid has that.
    pub fn counterpart(&self, other: &[Value]) -> Option<Point> {
        let value = |(name, other): (&String, &Value)| self.values.get(name).unwrap_or(other).clone();
        let params: Vec<Value> = self.grid.params().iter().zip(other).map(value).collect();
        let point = self.grid.complete_point(&params).ok()?;
        (self.grid.contains(&point) && self.grid.eligibility(&point).reason().is_none()).then_some(point)
    }

    /// The same as a point to measure. The counterpart of a baseline is this problem's, which may be off its grid.
    pub fn plan(&self, loaded: &mut LoadedExperiment, other: &PlannedPoint) -> Result<Option<Arc<PlannedPoint>>> {
        if other.baseline {
            return Ok(self.baseline.cloned());
        }
        let Some(point) = self.counterpart(&other.case.point) else { return Ok(None) };
        let baseline = self.baseline.filter(|baseline| baseline.case.point == point).cloned();
        baseline.map_or_else(|| loaded.identify(point, false).map(Arc::new), Ok).map(Some)
    }
}

/// The first problem's lattice, without the settings that some other problem lacks.
pub struct CommonSpace<'a> {
    pub lattice: &'a GridSpace<'a>,
    pub others: &'a [SearchProblem<'a>],
    /// What [`list`](Self::list) returned.
    pub listed: Option<&'a [Coordinates]>,
}

impl CommonSpace<'_> {
    /// Lists the settings, if they can be listed and may be fewer than the lattice's.
    pub fn list(&self) -> Option<Vec<Coordinates>> {
        let all = self.lattice.listed().filter(|_| !self.others.is_empty())?;
        Some(all.iter().filter(|point| self.is_common(point)).cloned().collect())
    }

    fn is_common(&self, coordinates: &[u32]) -> bool {
        let is_in_all = |point: Point| self.others.iter().all(|problem| problem.counterpart(&point).is_some());
        self.others.is_empty() || self.lattice.point(coordinates).is_ok_and(is_in_all)
    }
}

impl SearchSpace for CommonSpace<'_> {
    fn dimensions(&self) -> &[SearchDimension] {
        self.lattice.dimensions()
    }

    fn contains(&self, point: &[u32]) -> bool {
        self.lattice.contains(point) && self.is_common(point)
    }

    fn listed(&self) -> Option<&[Coordinates]> {
        self.listed.or(self.lattice.listed())
    }

    fn draw(&self, random: &mut Pcg64) -> Option<Coordinates> {
        match self.listed {
            Some(all) => all.choose(random).cloned(),
            None => (0..MAX_DRAWS).map_while(|_| self.lattice.draw(random)).find(|point| self.is_common(point)),
        }
    }
}
