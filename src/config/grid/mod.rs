//! The grid: axes, derived values and constraints, and the points that they make.
//!
//! [`Grid`] is read from `[params]`, `[derived]` and `[constraints]`. A point is a slice of values, the parameters
//! followed by the derived values, and a *slot* is a position in it. An `Axis` gives the values of one or more slots.
//! A `Walk` enumerates or draws the points that the constraints keep, and [`GridCounts`] counts them without listing
//! them. `GridSpace` presents a grid to a search strategy. A backend supplies axes through an [`AxisProvider`].

mod axis;
mod count;
#[cfg(feature = "engine")]
mod dependence;
mod known;
mod params;
#[cfg(test)]
mod properties;
mod provider;
mod range;
mod rows;
#[cfg(feature = "engine")]
mod space;
mod walk;

use std::sync::Arc;

use indexmap::IndexMap;

use self::axis::{Axis, AxisValues};
pub use self::count::GridCounts;
pub use self::params::ParamForm;
pub use self::provider::{AxisProvider, Eligibility};
#[cfg(feature = "engine")]
pub use self::space::GridSpace;
use self::walk::Walk;
use super::document::Node;
use super::expr::{Arithmetic, Expr, KnownNames, Names, Scope, evaluation_order};
use crate::model::{Bindings, Error, Key, Origin, Point, Result, Value, describe_bindings, limits};

#[derive(Debug, Clone)]
pub struct Grid {
    /// The name of each slot.
    names: Names,
    /// How many of the slots are parameters.
    param_count: usize,
    facts: Scope,
    axes: Vec<Axis>,
    /// Each derived value comes after those that it reads.
    derived: Arc<[Derived]>,
    constraints: Arc<[Constraint]>,
    provider: Option<Arc<dyn AxisProvider>>,
}

/// A named expression over a point.
#[derive(Debug, Clone)]
struct Formula {
    name: String,
    expression: Expr,
    origin: Origin,
    /// The slots that it reads.
    reads: Vec<usize>,
}

#[derive(Debug)]
struct Derived {
    formula: Formula,
    slot: usize,
}

/// A condition that the points of a grid must meet.
#[derive(Debug, Clone)]
pub struct Constraint {
    formula: Formula,
    /// The same expression for the fast evaluator, if it is simple enough for that.
    fast: Option<Arithmetic>,
}

impl Constraint {
    fn new(formula: Formula, names: &[String], facts: &Bindings) -> Self {
        Self { fast: Arithmetic::compile(&formula.expression, names, facts), formula }
    }
}

impl Formula {
    fn read(name: &str, node: &Node, names: &[String], known: &KnownNames) -> Result<Self> {
        let expression = node.expression(known)?;
        let reads = expression.names().filter_map(|read| names.iter().position(|name| name == read)).collect();
        Ok(Self { name: name.into(), expression, origin: node.origin.clone(), reads })
    }

    /// Adds the formula's name, its line and the values that it read to an error from evaluating it.
    fn add_context(&self, error: Error, names: &[String], values: &[Value]) -> Error {
        let inputs = describe_bindings(self.reads.iter().map(|slot| (&names[*slot], &values[*slot])));
        let at = if inputs.is_empty() { "" } else { " at " };
        error.with_context(format!("`{}`{at}{inputs}", self.name)).at(&self.origin)
    }
}

impl Grid {
    /// Reads `[params]`, `[derived]` and `[constraints]`.
    pub fn read(file: &Node, facts: &Bindings, provider: Option<Arc<dyn AxisProvider>>) -> Result<Self> {
        let (mut names, axes) = params::read(&file.section_entries("params")?, facts, provider.as_deref())?;
        let param_count = names.len();
        for (name, entry) in file.section_entries("derived")? {
            params::check_name(name, entry, names.len())?;
            if names.iter().any(|known| known == name) {
                let error = entry.key_error(format!("`{name}` is both a parameter and a derived value"));
                return Err(error.help("rename one"));
            }
            names.push(name.into());
        }
        let known = KnownNames::of_facts(facts).with(&names);
        let formulas = |key| -> Result<Vec<Formula>> {
            let entries = file.section_entries(key)?;
            entries.into_iter().map(|(name, entry)| Formula::read(name, &entry.node, &names, &known)).collect()
        };
        let unordered = formulas("derived")?;
        let named: Vec<_> = unordered.iter().map(|formula| (formula.name.as_str(), &formula.expression)).collect();
        let order = evaluation_order(&named).map_err(|(index, error)| error.at(&unordered[index].origin))?;
        let to_derived = |index: usize| Derived { formula: unordered[index].clone(), slot: param_count + index };
        let derived = order.into_iter().map(to_derived).collect();
        let constraints = formulas("constraints")?.into_iter().map(|it| Constraint::new(it, &names, facts)).collect();
        Ok(Self { names: names.into(), param_count, facts: Scope::new(facts), axes, derived, constraints, provider })
    }

    /// The names of the parameters, followed by those of the derived values.
    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn params(&self) -> &[String] {
        &self.names[..self.param_count]
    }

    pub fn facts(&self) -> &Scope {
        &self.facts
    }

    pub fn scope(&self, point: &[Value]) -> Scope {
        self.facts.with(&self.names, point)
    }

    /// The parameters that `name` stands for: itself, or the keys of a group of rows.
    pub fn expand(&self, name: &str) -> Result<Vec<String>> {
        if self.params().iter().any(|known| known == name) {
            return Ok(vec![name.into()]);
        }
        let known = self.params().iter().chain(self.axes.iter().map(|axis| &axis.name));
        let group = self.axes.iter().find(|axis| axis.name == name);
        let group = group.ok_or_else(|| Error::unknown_name("parameter", name, known))?;
        Ok(group.slots.iter().map(|slot| self.names[*slot].clone()).collect())
    }

    /// The axes that aren't constants.
    fn varying_axes(&self) -> impl Iterator<Item = &Axis> {
        self.axes.iter().filter(|axis| !axis.is_constant())
    }

    /// How many values each axis has, or `None` where that depends on other parameters.
    pub fn axis_lengths(&self) -> IndexMap<&str, Option<usize>> {
        self.axes.iter().map(|axis| (axis.name.as_str(), axis.len())).collect()
    }

    pub fn is_constant(&self, name: &str) -> bool {
        self.axes.iter().any(|axis| axis.is_constant() && axis.slots.iter().any(|slot| self.names[*slot] == name))
    }

    /// Every point that the constraints keep, with the last axis varying fastest. An empty grid is an error.
    pub fn list(&self) -> Result<Vec<Point>> {
        let Some(points) = self.list_up_to(limits::POINTS)? else {
            let message = format!("the grid has more than {} points, the limit for listing them", limits::POINTS);
            let help = "narrow the axes, add constraints, or search it with `search.strategy = \"auto\"`";
            return Err(error_at_axis(self.axes.iter().max_by_key(|axis| axis.len()), &message).help(help));
        };
        if points.is_empty() { Err(self.empty_error(&self.counts()?)) } else { Ok(points) }
    }

    /// The points, unless there are more than `limit`.
    pub fn list_up_to(&self, limit: usize) -> Result<Option<Vec<Point>>> {
        let limit = limit as u128;
        let fits = self.combinations().is_some_and(|all| all <= limit) || self.count_up_to(limit)?.points <= limit;
        fits.then(|| Walk::whole(self).list()).transpose()
    }

    /// The first point, found without listing the others.
    pub fn first(&self) -> Result<Option<Point>> {
        Walk::whole(self).first()
    }

    /// The size of the grid before constraints, or `None` if an axis depends on other parameters.
    pub fn combinations(&self) -> Option<u128> {
        self.axes.iter().try_fold(1_u128, |product, axis| Some(product.saturating_mul(axis.len()? as u128)))
    }

    /// The error for a grid without points. It points at the constraint that rejects the most, if any does.
    pub fn empty_error(&self, counts: &GridCounts) -> Error {
        let rejecting = || self.constraints.iter().zip(&counts.rejected).filter(|(_, (_, count))| **count > 0);
        let Some((strictest, _)) = rejecting().max_by_key(|(_, (_, count))| **count) else {
            let computed = self.axes.iter().find(|axis| axis.len().is_none());
            let error = error_at_axis(computed, "the grid is empty: an axis has no values");
            return error.help("check the expressions under `values`");
        };
        let reasons: Vec<_> = rejecting().map(|(_, (name, count))| format!("`{name}` rejects {count}")).collect();
        let error = Error::input(format!("the constraints leave no points: {}", reasons.join(", ")));
        error.help("loosen a constraint or widen an axis").at(&strictest.formula.origin)
    }

    /// The grid with some parameters held at given values, which need not be on their axes.
    #[must_use]
    pub fn pinned(&self, pins: &Bindings) -> Self {
        Self { axes: self.axes.iter().map(|axis| axis.pinned(pins, &self.names)).collect(), ..self.clone() }
    }

    /// Reads a condition on its points that isn't among the file's constraints.
    pub fn read_constraint(&self, name: &str, condition: &Node, facts: &Bindings) -> Result<Constraint> {
        let known = KnownNames::of_facts(facts).with(self.names.iter());
        Ok(Constraint::new(Formula::read(name, condition, &self.names, &known)?, &self.names, facts))
    }

    /// The grid with one more constraint.
    #[must_use]
    pub fn with_constraint(&self, added: Constraint) -> Self {
        Self { constraints: self.constraints.iter().cloned().chain([added]).collect(), ..self.clone() }
    }

    /// The grid with each axis that has a `default` held at that value, unless `selection` depends on it.
    ///
    /// This lets a file gain an axis while a `--where` that was written for the others still selects one point.
    #[must_use]
    pub fn held_at_defaults(&self, selection: &Constraint) -> Self {
        let mut read = selection.formula.reads.clone();
        for Derived { formula, slot } in self.derived.iter().rev() {
            if read.contains(slot) {
                read.extend(&formula.reads);
            }
        }
        let unread = self.axes.iter().filter(|axis| !read.contains(&axis.slots[0]));
        let pins = unread.filter_map(|axis| Some((self.names[axis.slots[0]].clone(), axis.default.clone()?)));
        self.pinned(&pins.collect())
    }

    /// The distinct combinations of values that some parameters take. Only their own axes, and the axes that those
    /// depend on, are walked. So a constraint that also reads other axes is not applied.
    pub fn combinations_of(&self, params: &[String]) -> Result<Vec<Bindings>> {
        let slots: Vec<usize> = (0..self.param_count).filter(|slot| params.contains(&self.names[*slot])).collect();
        let mut needed = slots.clone();
        for axis in self.axes.iter().rev() {
            if needed.contains(&axis.slots[0]) {
                needed.extend(axis.reads());
            }
        }
        let is_needed = |axis: &&Axis| axis.slots.iter().any(|slot| needed.contains(slot));
        let axes: Vec<&Axis> = self.varying_axes().filter(is_needed).collect();
        if axes.iter().filter_map(|axis| axis.len()).fold(1_usize, usize::saturating_mul) > limits::POINTS {
            let error = Error::input(format!("there are more than {} problems", limits::POINTS));
            return Err(error.help("name fewer parameters in `objective.per`").at(&axes[0].origin));
        }
        let mut distinct = IndexMap::new();
        for point in Walk::over(self, axes.into_iter(), true).list()? {
            let values: Bindings = slots.iter().map(|slot| (self.names[*slot].clone(), point[*slot].clone())).collect();
            distinct.insert(Key::of(&values), values);
        }
        Ok(distinct.into_values().collect())
    }

    #[must_use]
    pub fn unconstrained(&self) -> Self {
        Self { constraints: Arc::new([]), ..self.clone() }
    }

    /// The grid with only the constraints that were added to `original` to make it.
    #[must_use]
    pub fn without_constraints_of(&self, original: &Self) -> Self {
        Self { constraints: self.constraints[original.constraints.len()..].into(), ..self.clone() }
    }

    /// Whether the axes have the point's values and the constraints keep it.
    pub fn contains(&self, point: &[Value]) -> bool {
        self.contains_on_axes(point, |_| true)
    }

    /// As [`contains`](Self::contains), but checks only the axes that `should_check` selects.
    fn contains_on_axes(&self, point: &[Value], should_check: impl Fn(&Axis) -> bool) -> bool {
        let has_values = |axis: &Axis| match &axis.values {
            AxisValues::Fixed(values) => {
                values.chunks(axis.slots.len()).any(|row| axis.slots.iter().map(|slot| &point[*slot]).eq(row))
            }
            _ => axis.rows(self, point).is_ok_and(|values| {
                values.contains(&point[axis.slots[0]]) || values.iter().any(Self::is_not_yet_found)
            }),
        };
        self.axes.iter().filter(|axis| should_check(axis)).all(has_values) && self.broken_constraint(point).is_none()
    }

    /// The name of the first constraint that is false for a point, or can't be evaluated.
    fn broken_constraint(&self, point: &[Value]) -> Option<&String> {
        let (scope, mut formulas) = (self.scope(point), self.constraints.iter().map(|constraint| &constraint.formula));
        formulas.find(|formula| !formula.expression.holds(&scope).unwrap_or(false)).map(|formula| &formula.name)
    }

    /// Makes a point from the values of the parameters, by computing its derived values.
    pub fn complete_point(&self, params: &[Value]) -> Result<Point> {
        let mut point = params.to_vec();
        point.resize(self.names.len(), Value::Bool(false));
        let mut scope = self.scope(params);
        for Derived { formula, slot } in self.derived.iter() {
            point[*slot] = if self.reads_not_yet_found(&formula.reads, &point) {
                Self::NOT_YET_FOUND.into()
            } else {
                formula.expression.value(&scope).map_err(|error| formula.add_context(error, &self.names, &point))?
            };
            scope.set(*slot, &point[*slot]);
        }
        Ok(point.into())
    }
}

fn error_at_axis(axis: Option<&Axis>, message: &str) -> Error {
    axis.map_or_else(|| Error::input(message), |axis| Error::input(message).at(&axis.origin))
}
