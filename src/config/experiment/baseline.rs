//! The point of each problem that speed-ups are relative to.

use super::{Experiment, Formulas, Repeat};
use crate::config::expr::Expr;
use crate::model::{Bindings, Error, Point, Result, Value, describe_bindings};

impl Experiment {
    pub(super) fn check_baseline(&self) -> Result<()> {
        Repeat::FINAL
            .with(self.objective.repeat.as_ref())
            .map_err(|error| error.at(&self.document.root.nearest("objective.repeat").origin))?;
        self.exactness()?;
        for (name, entry) in self
            .document
            .root
            .get("objective")
            .and_then(|table| table.get("baseline"))
            .into_iter()
            .flat_map(|node| node.entries())
        {
            if !self.layout.params.iter().any(|known| known == name) {
                return Err(Error::unknown("parameter", name, &self.layout.params).at(&entry.key));
            }
            let is_quoted_number = entry.node.to_value().as_str().is_some_and(|text| text.parse::<f64>().is_ok());
            let slot = self.layout.params.iter().position(|known| known == name).unwrap_or_default();
            if is_quoted_number
                && self.grid.unconstrained().first()?.is_some_and(|point| point[slot].as_f64().is_some())
            {
                return Err(entry
                    .node
                    .error(format!("`{name}` is a number, and this is a string"))
                    .help("leave out the quotes"));
            }
            if self.layout.per.iter().any(|known| known == name) {
                let error = Error::input(format!("`{name}` names the problem, so the baseline can't fix it"));
                return Err(error.help("remove it here or from `per`").at(&entry.key));
            }
        }
        Ok(())
    }

    /// `objective.exact`: where it holds, a stored entry is lent to no other problem.
    pub fn exactness(&self) -> Result<Option<Expr>> {
        let node = self.objective.exact.as_ref().map(|_| self.document.root.nearest("objective.exact"));
        node.map(|node| node.expression(&self.vocabulary())).transpose()
    }

    /// A parameter that it leaves open takes the backend's default, where there is one.
    /// Whether a formula or a check reads the baseline.
    pub fn needs_baseline(&self) -> bool {
        let mut expressions = self.formulas.expressions().chain(self.checks.iter().map(|(_, check)| check));
        expressions.any(|expression| Formulas::reads_baseline(expression, &self.layout))
    }

    /// That of a point's problem.
    pub fn baseline_for(&self, point: &[Value]) -> Result<Option<Point>> {
        self.baseline_of(&self.problem_of(point))
    }

    pub fn baseline_of(&self, problem: &Bindings) -> Result<Option<Point>> {
        let Some(baseline) = &self.objective.baseline else { return Ok(None) };
        let pins = problem.iter().chain(baseline).map(|(name, value)| (name.clone(), value.clone())).collect();
        let pinned = self.grid.pinned(&pins).with_defaults()?;
        // Constraints don't bind a baseline, but they may be what singles it out.
        for grid in [pinned.unconstrained(), pinned.clone()] {
            if let Some(point) = grid.list_up_to(1)?.and_then(|mut points| points.pop()) {
                return Ok(Some(point));
            }
        }
        let open: Vec<&str> =
            pinned.axis_lengths().into_iter().filter(|(_, length)| *length != Some(1)).map(|(name, _)| name).collect();
        let error = self
            .document
            .root
            .nearest("objective.baseline")
            .error(format!("the baseline doesn't name exactly one point: {}", describe_bindings(&pins)));
        Err(error.help(format!("give it a value for `{}`, or list that in `objective.per`", open.join("`, `"))))
    }
}
