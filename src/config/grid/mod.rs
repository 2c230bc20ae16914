//! The grid: axes, derived values and constraints, and the points that they make.

mod axis;
mod count;
mod lattice;
mod params;
#[cfg(test)]
mod properties;
mod provider;
mod range;
mod rows;
mod walk;

use std::sync::Arc;

use indexmap::IndexMap;

use self::axis::{Axis, Choices};
pub use self::count::GridCounts;
pub use self::lattice::Lattice;
pub use self::params::ParamForm;
pub use self::provider::{AxisProvider, Eligibility};
use self::walk::Walk;
use super::document::Node;
use super::expr::{Arithmetic, Expr, Names, Scope, Vocabulary, evaluation_order};
use crate::model::{Bindings, Error, Key, Origin, Point, Result, Value, describe_bindings, limits};

#[derive(Debug, Clone)]
pub struct Grid {
    names: Names,
    params: usize,
    facts: Scope,
    axes: Vec<Axis>,
    /// Each follows those that it reads.
    derived: Arc<[Derived]>,
    constraints: Arc<[Constraint]>,
    menu: Option<Arc<dyn AxisProvider>>,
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

#[derive(Debug, Clone)]
struct Constraint {
    formula: Formula,
    fast: Option<Arithmetic>,
}

impl Formula {
    fn read(name: &str, node: &Node, names: &[String], known: &Vocabulary) -> Result<Self> {
        let expression = node.expression(known)?;
        let reads = expression.names().filter_map(|read| names.iter().position(|name| name == read)).collect();
        Ok(Self { name: name.into(), expression, origin: node.origin.clone(), reads })
    }

    /// Says which values an evaluation failed on.
    fn blame(&self, error: Error, names: &[String], values: &[Value]) -> Error {
        let inputs = describe_bindings(self.reads.iter().map(|slot| (&names[*slot], &values[*slot])));
        let context =
            if inputs.is_empty() { format!("`{}`", self.name) } else { format!("`{}` at {inputs}", self.name) };
        error.within(context).at(&self.origin)
    }
}

impl Grid {
    /// Reads `[params]`, `[derived]` and `[constraints]`.
    pub fn read(file: &Node, facts: &Bindings, menu: Option<Arc<dyn AxisProvider>>) -> Result<Self> {
        let section = |key: &str| match file.get(key) {
            Some(node) => node.expect_table(&format!("`{key}`")).map(|node| node.entries().collect::<Vec<_>>()),
            None => Ok(Vec::new()),
        };
        let (mut names, axes) = params::read(&section("params")?, facts, menu.as_deref())?;
        let params = names.len();
        for (name, entry) in section("derived")? {
            params::check_name(name, &entry.key, names.len())?;
            if names.iter().any(|known| known == name) {
                return Err(Error::input(format!("`{name}` is both a parameter and a derived value"))
                    .help("rename one")
                    .at(&entry.key));
            }
            names.push(name.into());
        }
        let known = Vocabulary::of_facts(facts).with(&names);
        let formulas = |key| -> Result<Vec<Formula>> {
            section(key)?.into_iter().map(|(name, entry)| Formula::read(name, &entry.node, &names, &known)).collect()
        };
        let unordered = formulas("derived")?;
        let named: Vec<_> = unordered.iter().map(|formula| (formula.name.as_str(), &formula.expression)).collect();
        let order = evaluation_order(&named).map_err(|(index, error)| error.at(&unordered[index].origin))?;
        let derived = order
            .into_iter()
            .map(|index| Derived { formula: unordered[index].clone(), slot: params + index })
            .collect();
        let constraint =
            |formula: Formula| Constraint { fast: Arithmetic::compile(&formula.expression, &names, facts), formula };
        let constraints = formulas("constraints")?.into_iter().map(constraint).collect();
        Ok(Self { names: names.into(), params, facts: Scope::new(facts), axes, derived, constraints, menu })
    }

    /// Parameters, then derived values.
    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn params(&self) -> &[String] {
        &self.names[..self.params]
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
        match self.axes.iter().find(|axis| axis.name == name) {
            Some(group) => Ok(group.slots.iter().map(|slot| self.names[*slot].clone()).collect()),
            None => Err(Error::unknown(
                "parameter",
                name,
                self.params().iter().chain(self.axes.iter().map(|axis| &axis.name)),
            )),
        }
    }

    /// How many values each axis has, or `None` where that depends on other parameters.
    pub fn axis_lengths(&self) -> IndexMap<&str, Option<usize>> {
        self.axes.iter().map(|axis| (axis.name.as_str(), axis.len())).collect()
    }

    pub fn is_constant(&self, name: &str) -> bool {
        self.axes.iter().any(|axis| axis.len() == Some(1) && axis.slots.iter().any(|slot| self.names[*slot] == name))
    }

    /// Every point that the constraints keep, the last axis varying fastest. Never empty.
    pub fn list(&self) -> Result<Vec<Point>> {
        let Some(points) = self.list_up_to(limits::POINTS)? else {
            let error =
                Error::input(format!("the grid has more than {} points, the limit for listing them", limits::POINTS))
                    .help("narrow the axes, add constraints, or search it with `search.strategy = \"auto\"`");
            let longest = self.axes.iter().max_by_key(|axis| axis.len());
            return Err(longest.map_or(error.clone(), |axis| error.at(&axis.origin)));
        };
        if points.is_empty() {
            return Err(self.explain_emptiness(&self.census()?));
        }
        Ok(points)
    }

    /// The points, unless there are more than `limit`.
    pub fn list_up_to(&self, limit: usize) -> Result<Option<Vec<Point>>> {
        if self.combinations().is_none_or(|combinations| combinations > limit as u128)
            && self.census_up_to(limit as u128)?.is_none()
        {
            return Ok(None);
        }
        Walk::whole(self).list().map(Some)
    }

    /// The first point, found without listing the others.
    pub fn first(&self) -> Result<Option<Point>> {
        Walk::whole(self).first()
    }

    /// The size of the grid before constraints, where no axis depends on another.
    pub fn combinations(&self) -> Option<u128> {
        self.axes.iter().try_fold(1_u128, |product, axis| Some(product.saturating_mul(axis.len()? as u128)))
    }

    pub fn explain_emptiness(&self, census: &GridCounts) -> Error {
        let culprit = self
            .constraints
            .iter()
            .zip(census.rejected.values())
            .filter(|(_, count)| **count > 0)
            .max_by_key(|(_, count)| **count);
        let Some((constraint, _)) = culprit else {
            let error =
                Error::input("the grid is empty: an axis has no values").help("check the expressions under `values`");
            return self
                .axes
                .iter()
                .find(|axis| axis.len().is_none())
                .map_or(error.clone(), |axis| error.at(&axis.origin));
        };
        let counts = census.rejected.iter().filter(|(_, count)| **count > 0);
        let counts: Vec<String> = counts.map(|(name, count)| format!("`{name}` rejects {count}")).collect();
        Error::input(format!("the constraints leave no points: {}", counts.join(", ")))
            .help("loosen a constraint or widen an axis")
            .at(&constraint.formula.origin)
    }

    /// The grid with some parameters held at given values, which need not be on their axes.
    #[must_use]
    pub fn pinned(&self, pins: &Bindings) -> Self {
        Self { axes: self.axes.iter().map(|axis| axis.pinned(pins, &self.names)).collect(), ..self.clone() }
    }

    /// The grid with one more constraint.
    pub fn narrowed(&self, name: &str, condition: &Node, facts: &Bindings) -> Result<Self> {
        let formula =
            Formula::read(name, condition, &self.names, &Vocabulary::of_facts(facts).with(self.names.iter()))?;
        let added = Constraint { fast: Arithmetic::compile(&formula.expression, &self.names, facts), formula };
        Ok(Self { constraints: self.constraints.iter().cloned().chain([added]).collect(), ..self.clone() })
    }

    /// The values that some parameters take together, as far as constraints on them alone can tell.
    pub fn combinations_of(&self, params: &[String]) -> Result<Vec<Bindings>> {
        let slots: Vec<usize> = (0..self.params).filter(|slot| params.contains(&self.names[*slot])).collect();
        let mut needed = slots.clone();
        for axis in self.axes.iter().rev() {
            if needed.contains(&axis.slots[0]) {
                needed.extend(axis.reads());
            }
        }
        let axes: Vec<&Axis> = self
            .axes
            .iter()
            .filter(|axis| axis.len() != Some(1) && axis.slots.iter().any(|slot| needed.contains(slot)))
            .collect();
        if axes.iter().filter_map(|axis| axis.len()).fold(1_usize, usize::saturating_mul) > limits::POINTS {
            return Err(Error::input(format!("there are more than {} problems", limits::POINTS))
                .help("name fewer parameters in `objective.per`")
                .at(&axes[0].origin));
        }
        let values = |point: &Point| {
            slots.iter().map(|slot| (self.names[*slot].clone(), point[*slot].clone())).collect::<Bindings>()
        };
        let distinct: IndexMap<Key, Bindings> = Walk::over(self, axes.into_iter(), true)
            .list()?
            .iter()
            .map(values)
            .map(|values| (Key::of(&values), values))
            .collect();
        Ok(distinct.into_values().collect())
    }

    #[must_use]
    pub fn unconstrained(&self) -> Self {
        Self { constraints: Arc::new([]), ..self.clone() }
    }

    /// The grid with only the constraints that were added since it was `wider`.
    #[must_use]
    pub fn without_constraints_of(&self, wider: &Self) -> Self {
        Self { constraints: self.constraints[wider.constraints.len()..].into(), ..self.clone() }
    }

    /// Whether the axes offer these values and the constraints keep them.
    pub fn contains(&self, point: &[Value]) -> bool {
        self.admits(point, |_| true)
    }

    fn admits(&self, point: &[Value], is_in_doubt: impl Fn(&Axis) -> bool) -> bool {
        let scope = self.scope(point);
        let offers = |axis: &Axis| match &axis.choices {
            Choices::Fixed(values) => {
                values.chunks(axis.slots.len()).any(|row| axis.slots.iter().map(|slot| &point[*slot]).eq(row))
            }
            _ => axis.rows(self, point).is_ok_and(|values| values.contains(&point[axis.slots[0]])),
        };
        self.axes.iter().filter(|axis| is_in_doubt(axis)).all(offers)
            && self.constraints.iter().all(|rule| rule.formula.expression.holds(&scope).unwrap_or(false))
    }

    /// The point with these parameters, and its derived values.
    pub fn complete(&self, params: &[Value]) -> Result<Point> {
        let mut point = params.to_vec();
        point.resize(self.names.len(), Value::Bool(false));
        let mut scope = self.scope(params);
        for Derived { formula, slot } in self.derived.iter() {
            point[*slot] =
                formula.expression.value(&scope).map_err(|error| formula.blame(error, &self.names, &point))?;
            scope.set(*slot, &point[*slot]);
        }
        Ok(point.into())
    }
}
