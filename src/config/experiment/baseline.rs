//! Checks `[objective]`, and finds each problem's baseline: the point that speed-ups are relative to.

use super::{Experiment, Formulas, Repeat};
use crate::config::expr::Expr;
use crate::model::{Bindings, Error, Point, Result, Value, describe_bindings};

impl Experiment {
    /// Checks `repeat`, `exact` and `baseline`.
    pub(super) fn check_objective(&self) -> Result<()> {
        let (root, params) = (&self.document.root, &self.layout.params);
        let repeat = Repeat::FINAL.with(self.objective.repeat.as_ref());
        repeat.map_err(|error| error.at(&root.nearest("objective.repeat").origin))?;
        self.exact_condition()?;
        for (name, entry) in root.entries_at("objective.baseline") {
            let slot = params.iter().position(|known| known == name);
            let slot = slot.ok_or_else(|| Error::unknown_name("parameter", name, params).at(&entry.key))?;
            let is_quoted = entry.node.to_value().as_str().is_some_and(|text| text.parse::<f64>().is_ok());
            if is_quoted && self.grid.unconstrained().first()?.is_some_and(|point| point[slot].as_f64().is_some()) {
                let error = entry.node.error(format!("`{name}` is a number, and this is a string"));
                return Err(error.help("leave out the quotes"));
            }
            let value = entry.node.to_value();
            let is_respelled = value.as_f64().is_some() && value.to_string() != entry.node.spelling();
            if is_respelled && self.grid.known_values()[name].are_numerals() {
                let error = entry.node.error(format!("`{name}` is a string, and this is the number {value}"));
                return Err(error.help("put it in quotes"));
            }
            if self.per.contains(&slot) {
                let error = entry.key_error(format!("`{name}` names the problem, so the baseline can't fix it"));
                let key = if self.layout.across.iter().any(|across| across == name) { "across" } else { "per" };
                return Err(error.help(format!("remove it here or from `{key}`")));
            }
        }
        Ok(())
    }

    /// `objective.exact`. If it holds for a stored point, a lookup for any other problem won't return that point.
    pub fn exact_condition(&self) -> Result<Option<Expr>> {
        let node = self.objective.exact.as_ref().and(self.document.root.find("objective.exact"));
        node.map(|node| node.expression(&self.known_names())).transpose()
    }

    /// Whether a formula or a check reads the baseline.
    pub fn needs_baseline(&self) -> bool {
        let mut expressions = self.formulas.expressions().chain(self.checks.iter().map(|(_, check)| check));
        expressions.any(|expression| Formulas::reads_baseline(expression, &self.layout))
    }

    /// The baseline of the problem that a point belongs to.
    pub fn baseline_for_point(&self, point: &[Value]) -> Result<Option<Point>> {
        self.baseline_for_problem(&self.problem_of(point))
    }

    /// A problem's baseline, if the experiment has one. A parameter that `objective.baseline` leaves out takes the
    /// backend's default, where there is one.
    pub fn baseline_for_problem(&self, problem: &Bindings) -> Result<Option<Point>> {
        let Some(baseline) = &self.objective.baseline else { return Ok(None) };
        let pins = problem.iter().chain(baseline).map(|(name, value)| (name.clone(), value.clone())).collect();
        let pinned = self.grid.pinned(&pins).with_defaults()?;
        // A baseline may break the constraints. They are applied only if several points are left without them.
        for grid in [&pinned.unconstrained(), &pinned] {
            if let Some(point) = grid.list_up_to(1)?.and_then(|mut points| points.pop()) {
                return Ok(Some(point));
            }
        }
        let varying = pinned.axis_lengths().into_iter().filter(|(_, length)| *length != Some(1));
        let varying = varying.map(|(name, _)| name).collect::<Vec<_>>().join("`, `");
        let message = format!("the baseline doesn't name exactly one point: {}", describe_bindings(&pins));
        let help = format!("give it a value for `{varying}`, or list that in `objective.per`");
        Err(self.document.root.nearest("objective.baseline").error(message).help(help))
    }
}
