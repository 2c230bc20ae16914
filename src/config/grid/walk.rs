//! Depth-first enumeration that applies each constraint as soon as its parameters are known.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use rand::RngExt;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::axis::{Axis, Choices};
use super::{Constraint, Derived, Grid};
use crate::model::{Error, Point, Result, Value, limits};

/// Below this many combinations, starting threads costs more than it saves.
const PARALLEL_FROM: u128 = 50_000;
const TASKS: usize = 64;

/// What a walk does with the points that it meets.
pub trait Sink: Send + Sized {
    /// Returns whether to go on.
    fn keep(&mut self, values: &[Value]) -> bool;
    fn reject(&mut self, _constraint: usize, _points: impl FnOnce() -> u128) {}
    fn absorb(&mut self, later: Self);
}

/// Points, as long as there is room for them.
struct Listing<'a> {
    points: Vec<Point>,
    /// Their weight, on all threads.
    held: &'a AtomicUsize,
}

impl Sink for Listing<'_> {
    fn keep(&mut self, values: &[Value]) -> bool {
        self.points.push(values.into());
        let weight = values.iter().map(limits::weight).sum();
        self.held.fetch_add(weight, Ordering::Relaxed) + weight <= limits::GRID_VALUES
    }

    fn absorb(&mut self, later: Self) {
        self.points.extend(later.points);
    }
}

impl Sink for Option<Point> {
    fn keep(&mut self, values: &[Value]) -> bool {
        *self = Some(values.into());
        false
    }

    fn absorb(&mut self, later: Self) {
        *self = self.take().or(later);
    }
}

#[derive(Clone, Copy)]
enum Step<'g> {
    Derive(&'g Derived),
    Check(usize, &'g Constraint),
}

struct Level<'g> {
    /// The first level has none: it holds what can be decided from constants.
    axis: Option<&'g Axis>,
    steps: Vec<Step<'g>>,
    /// Combinations of the later axes, where none of them is computed.
    below: Option<u128>,
}

#[derive(Clone)]
struct State {
    values: Vec<Value>,
    /// An error counts only if no constraint rejects the point, so that one can guard another.
    pending: Option<Error>,
    steps: u64,
}

pub struct Walk<'g> {
    grid: &'g Grid,
    levels: Vec<Level<'g>>,
    start: State,
    steps: AtomicU64,
}

impl<'g> Walk<'g> {
    pub fn whole(grid: &'g Grid) -> Self {
        let mut walk = Self::over(grid, grid.axes.iter().filter(|axis| axis.len() != Some(1)), true);
        let scheduled = |walk: &Self, slot| {
            walk.levels
                .iter()
                .flat_map(|level| &level.steps)
                .any(|step| matches!(step, Step::Derive(done) if done.slot == slot))
        };
        let rest: Vec<Step<'_>> =
            grid.derived.iter().filter(|derived| !scheduled(&walk, derived.slot)).map(Step::Derive).collect();
        walk.levels.last_mut().into_iter().for_each(|level| level.steps.extend(&rest));
        walk
    }

    /// A walk over some of the axes that aren't constants, with the constraints that they decide.
    /// Those that constants alone decide are included on request.
    pub fn over(grid: &'g Grid, axes: impl Iterator<Item = &'g Axis>, with_constant_rules: bool) -> Self {
        let mut values = vec![Value::Bool(false); grid.names.len()];
        let mut known = vec![false; grid.names.len()];
        for axis in grid.axes.iter().filter(|axis| axis.len() == Some(1)) {
            if let Choices::Fixed(row) = &axis.choices {
                axis.slots
                    .iter()
                    .zip(row.iter())
                    .for_each(|(slot, value)| (values[*slot], known[*slot]) = (value.clone(), true));
            }
        }
        let mut waiting: Vec<_> =
            grid.constraints.iter().enumerate().map(|(index, rule)| (index, grid.needs(&rule.formula))).collect();
        let mut levels: Vec<Level<'_>> = Vec::new();
        for axis in std::iter::once(None).chain(axes.map(Some)) {
            axis.iter().flat_map(|axis| &axis.slots).for_each(|slot| known[*slot] = true);
            let ready: Vec<_> =
                waiting.extract_if(.., |(_, needs)| (0..grid.params).all(|slot| known[slot] || !needs[slot])).collect();
            let mut steps = Vec::new();
            for (index, needs) in ready.into_iter().filter(|_| axis.is_some() || with_constant_rules) {
                let missing = grid
                    .derived
                    .iter()
                    .filter(|derived| needs[derived.slot] && !std::mem::replace(&mut known[derived.slot], true));
                steps.extend(missing.map(Step::Derive));
                steps.push(Step::Check(index, &grid.constraints[index]));
            }
            if let Some(axis) = axis {
                levels.iter_mut().for_each(|level| {
                    level.below = level.below.zip(axis.len()).map(|(below, len)| below.saturating_mul(len as u128))
                });
            }
            levels.push(Level { axis, steps, below: Some(1) });
        }
        Self { grid, levels, start: State { values, pending: None, steps: 0 }, steps: AtomicU64::new(0) }
    }

    pub fn list(&self) -> Result<Vec<Point>> {
        let held = AtomicUsize::new(0);
        let points = self.run(|| Listing { points: Vec::new(), held: &held })?.points;
        if held.into_inner() > limits::GRID_VALUES {
            return Err(Error::input(format!("the points have more than {} values in all", limits::GRID_VALUES))
                .help("narrow the axes, or keep fewer parameters and shorter lists"));
        }
        Ok(points)
    }

    pub fn first(&self) -> Result<Option<Point>> {
        let mut first = None;
        self.descend(&mut self.start.clone(), 0, &mut first).map(|_| first)
    }

    /// A random point. The first tries start over at a rejection, which is uniform. Later ones try
    /// other values at the level that was rejected, which finds points in a sparse grid too.
    pub fn draw(&self, random: &mut Pcg64) -> Result<Option<Point>> {
        'attempts: for attempt in 0..5_000 {
            let mut state = self.start.clone();
            for level in &self.levels {
                let rows = level.axis.map(|axis| axis.rows(self.grid, &state.values)).transpose()?.unwrap_or_default();
                let slots = level.axis.map_or(&[][..], |axis| &axis.slots);
                if rows.is_empty() && !slots.is_empty() {
                    continue 'attempts;
                }
                let count = rows.len() / slots.len().max(1);
                let inherited = state.pending.clone();
                let mut try_one = || {
                    let row = &rows[random.random_range(0..count.max(1)) * slots.len()..];
                    slots.iter().zip(row).for_each(|(slot, value)| state.values[*slot] = value.clone());
                    state.pending.clone_from(&inherited);
                    self.rejecting(&mut state, &level.steps).is_none()
                };
                if !(0..if attempt < 200 { 1 } else { (2 * count).clamp(1, 1_000) }).any(|_| try_one()) {
                    continue 'attempts;
                }
            }
            return state.pending.map_or(Ok(Some(state.values.into())), Err);
        }
        Ok(None)
    }

    pub fn run<S: Sink>(&self, new_sink: impl Fn() -> S + Sync) -> Result<S> {
        let mut sink = new_sink();
        if self.levels[0].below.is_some_and(|combinations| combinations < PARALLEL_FROM) {
            self.descend(&mut self.start.clone(), 0, &mut sink)?;
            return Ok(sink);
        }
        let (mut frontier, mut depth) = (vec![self.start.clone()], 0);
        while frontier.len() < TASKS
            && self.levels.get(depth).is_some_and(|level| level.axis.and_then(Axis::len).unwrap_or(0) < 4_096)
        {
            let mut next = Vec::new();
            for mut state in frontier {
                self.branch(&mut state, depth, &mut sink, &mut |state, _| {
                    next.push(state.clone());
                    Ok(true)
                })?;
            }
            (frontier, depth) = (next, depth + 1);
        }
        let part = |mut state| {
            let mut sink = new_sink();
            self.descend(&mut state, depth, &mut sink).map(|_| sink)
        };
        let parts: Vec<Result<S>> = frontier.into_par_iter().map(part).collect();
        parts.into_iter().try_for_each(|part| part.map(|part| sink.absorb(part)))?;
        Ok(sink)
    }

    fn descend<S: Sink>(&self, state: &mut State, depth: usize, sink: &mut S) -> Result<bool> {
        if depth < self.levels.len() {
            return self.branch(state, depth, sink, &mut |state, sink| self.descend(state, depth + 1, sink));
        }
        state.pending.clone().map_or_else(|| Ok(sink.keep(&state.values)), Err)
    }

    /// Calls `next` for each value of a level's axis that its constraints keep.
    fn branch<S: Sink>(
        &self,
        state: &mut State,
        depth: usize,
        sink: &mut S,
        next: &mut impl FnMut(&mut State, &mut S) -> Result<bool>,
    ) -> Result<bool> {
        let level = &self.levels[depth];
        let mut visit = |state: &mut State| {
            let inherited = state.pending.is_some();
            let go_on = match self.rejecting(state, &level.steps) {
                Some(constraint) => {
                    sink.reject(constraint, || self.count_below(state, depth));
                    true
                }
                None => next(state, sink)?,
            };
            state.pending.take_if(|_| !inherited);
            Ok(go_on)
        };
        let Some(axis) = level.axis else { return visit(state) };
        let rows = axis.rows(self.grid, &state.values)?;
        self.spend(state, rows.len(), axis)?;
        for row in rows.chunks(axis.slots.len()) {
            axis.slots.iter().zip(row).for_each(|(slot, value)| state.values[*slot] = value.clone());
            if !visit(state)? {
                return Ok(false);
            }
            self.spend(state, 0, axis)?;
        }
        Ok(true)
    }

    fn spend(&self, state: &mut State, steps: usize, axis: &Axis) -> Result<()> {
        state.steps += steps as u64;
        if state.steps <= 10_000 {
            return Ok(());
        }
        let spent = std::mem::take(&mut state.steps);
        if self.steps.fetch_add(spent, Ordering::Relaxed) + spent > limits::GRID_STEPS {
            return Err(Error::input(format!("applying the constraints takes more than {} steps", limits::GRID_STEPS))
                .help("put the most constrained parameters first, or search the grid with `search.strategy = \"auto\"`")
                .at(&axis.origin));
        }
        Ok(())
    }

    /// Runs a level's steps, and returns the first constraint that rejects the point.
    fn rejecting(&self, state: &mut State, steps: &[Step<'_>]) -> Option<usize> {
        for step in steps {
            if let Step::Check(index, Constraint { fast: Some(fast), .. }) = step
                && let Some(holds) = fast.holds(&state.values)
            {
                if holds { continue } else { return Some(*index) }
            }
            let (Step::Check(_, Constraint { formula, .. }) | Step::Derive(Derived { formula, .. })) = step;
            if formula.reads.iter().any(|slot| matches!(state.values[*slot], Value::Float(failed) if failed.is_nan())) {
                // What rests on a value that couldn't be derived decides nothing.
                if let Step::Derive(derived) = step {
                    state.values[derived.slot] = Value::Float(f64::NAN);
                }
                continue;
            }
            // The general evaluator is about ten times slower.
            state.steps += 10;
            let scope = self.grid.scope(&state.values);
            let (formula, error) = match step {
                Step::Check(index, Constraint { formula, .. }) => match formula.expression.holds(&scope) {
                    Ok(true) => continue,
                    Ok(false) => return Some(*index),
                    Err(error) => (formula, error),
                },
                Step::Derive(Derived { formula, slot }) => match formula.expression.value(&scope) {
                    Ok(value) => {
                        state.steps += limits::weight(&value) as u64;
                        state.values[*slot] = value;
                        continue;
                    }
                    Err(error) => {
                        state.values[*slot] = Value::Float(f64::NAN);
                        (formula, error)
                    }
                },
            };
            state.pending.get_or_insert_with(|| formula.blame(error, &self.grid.names, &state.values));
        }
        None
    }

    /// The points that a partial one stands for. It gives up once the steps are spent, which ends the walk.
    fn count_below(&self, state: &mut State, depth: usize) -> u128 {
        if let Some(count) = self.levels[depth].below {
            return count;
        }
        let Some(axis) = self.levels[depth + 1].axis else { return 1 };
        if state.steps + self.steps.load(Ordering::Relaxed) > limits::GRID_STEPS {
            return 0;
        }
        let rows = axis.rows(self.grid, &state.values).unwrap_or_default();
        state.steps += 10 + rows.len() as u64;
        rows.chunks(axis.slots.len()).fold(0, |count: u128, row| {
            axis.slots.iter().zip(row).for_each(|(slot, value)| state.values[*slot] = value.clone());
            count.saturating_add(self.count_below(state, depth + 1))
        })
    }
}
