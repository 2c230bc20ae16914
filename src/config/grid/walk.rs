//! Enumerates a grid's points depth first, with one level for each axis. Each constraint is applied at the first level
//! where all its parameters are known, so that a rejection skips every point below it.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use rand::RngExt;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::axis::Axis;
use super::{Constraint, Derived, Grid};
use crate::model::{Error, Point, Result, Value, limits};

/// Below this many combinations, starting threads costs more than it saves.
const PARALLEL_FROM: u128 = 50_000;
/// A parallel walk is split into at least this many tasks, if the grid allows.
const TASKS: usize = 64;

/// Receives the points of a walk. Each task of a parallel walk has a sink of its own.
pub trait Sink: Send + Sized {
    /// Receives a point that the constraints keep, and returns whether to continue.
    fn keep(&mut self, values: &[Value]) -> bool;
    /// Notes that a constraint rejected a partial point. `points` counts the points that it would have led to.
    fn reject(&mut self, _constraint: usize, _points: impl FnOnce() -> u128) {}
    /// Adds the results of a later task.
    fn merge(&mut self, later: Self);
}

/// Collects points until they reach the limit on memory.
struct Collector<'a> {
    points: Vec<Point>,
    /// The weight of the points that all threads have collected.
    total_weight: &'a AtomicUsize,
}

impl Sink for Collector<'_> {
    fn keep(&mut self, values: &[Value]) -> bool {
        self.points.push(values.into());
        let weight = values.iter().map(limits::weight).sum();
        self.total_weight.fetch_add(weight, Ordering::Relaxed) + weight <= limits::GRID_VALUES
    }

    fn merge(&mut self, later: Self) {
        self.points.extend(later.points);
    }
}

/// Keeps only the first point.
impl Sink for Option<Point> {
    fn keep(&mut self, values: &[Value]) -> bool {
        *self = Some(values.into());
        false
    }

    fn merge(&mut self, later: Self) {
        *self = self.take().or(later);
    }
}

/// Something to evaluate once a level's axis has a value.
#[derive(Clone, Copy)]
enum Step<'g> {
    Derive(&'g Derived),
    /// Applies a constraint, which has this index in the grid.
    Check(usize, &'g Constraint),
}

struct Level<'g> {
    /// The first level has no axis. Its steps are those that read only constants.
    axis: Option<&'g Axis>,
    steps: Vec<Step<'g>>,
    /// The number of combinations of the later axes, if they are all fixed.
    below: Option<u128>,
}

/// The point that a walk is building.
#[derive(Clone)]
struct PartialPoint {
    /// A derived value that could not be computed is NaN.
    values: Vec<Value>,
    /// The first error from evaluating an expression. It is reported only if no constraint rejects the point, so that
    /// one constraint can guard another expression, as `n != 0` guards `m % n == 0`.
    pending_error: Option<Error>,
    /// The work that has not yet been added to [`Walk::work`].
    work: u64,
}

pub struct Walk<'g> {
    grid: &'g Grid,
    levels: Vec<Level<'g>>,
    /// A point in which only the constants are set.
    start: PartialPoint,
    /// The work done on all threads, which [`limits::GRID_STEPS`] limits.
    work: AtomicU64,
}

impl<'g> Walk<'g> {
    /// A walk over all the axes, which also computes every derived value.
    pub fn whole(grid: &'g Grid) -> Self {
        let mut walk = Self::over(grid, grid.varying_axes(), true);
        let steps = || walk.levels.iter().flat_map(|level| &level.steps);
        let is_scheduled = |slot| steps().any(|step| matches!(step, Step::Derive(done) if done.slot == slot));
        let rest: Vec<_> =
            grid.derived.iter().filter(|derived| !is_scheduled(derived.slot)).map(Step::Derive).collect();
        walk.levels.last_mut().into_iter().for_each(|level| level.steps.extend(&rest));
        walk
    }

    /// A walk over some of the varying axes. It applies the constraints that read only those axes and constants, and
    /// computes only the derived values that they need. Constraints that read nothing but constants are optional.
    pub fn over(grid: &'g Grid, axes: impl Iterator<Item = &'g Axis>, with_constant_constraints: bool) -> Self {
        let mut values = vec![Value::Bool(false); grid.names.len()];
        let mut known = vec![false; grid.names.len()];
        for axis in grid.axes.iter().filter(|axis| axis.is_constant()) {
            axis.assign(&axis.rows(grid, &[]).unwrap_or_default(), &mut values);
            axis.slots.iter().for_each(|slot| known[*slot] = true);
        }
        let mut waiting: Vec<_> = grid.constraints.iter().map(|it| grid.needs(&it.formula)).enumerate().collect();
        let mut levels: Vec<Level<'_>> = Vec::new();
        for axis in std::iter::once(None).chain(axes.map(Some)) {
            axis.iter().flat_map(|axis| &axis.slots).for_each(|slot| known[*slot] = true);
            let is_ready = |needs: &[bool]| (0..grid.param_count).all(|slot| known[slot] || !needs[slot]);
            let ready: Vec<_> = waiting.extract_if(.., |(_, needs)| is_ready(needs)).collect();
            let mut steps = Vec::new();
            for (index, needs) in ready.into_iter().filter(|_| axis.is_some() || with_constant_constraints) {
                let needed = grid.derived.iter().filter(|derived| needs[derived.slot]);
                steps.extend(needed.filter(|it| !std::mem::replace(&mut known[it.slot], true)).map(Step::Derive));
                steps.push(Step::Check(index, &grid.constraints[index]));
            }
            let length = axis.and_then(Axis::len);
            for level in &mut levels {
                level.below = level.below.zip(length).map(|(below, length)| below.saturating_mul(length as u128));
            }
            levels.push(Level { axis, steps, below: Some(1) });
        }
        Self { grid, levels, start: PartialPoint { values, pending_error: None, work: 0 }, work: AtomicU64::new(0) }
    }

    pub fn list(&self) -> Result<Vec<Point>> {
        let total_weight = AtomicUsize::new(0);
        let points = self.run(|| Collector { points: Vec::new(), total_weight: &total_weight })?.points;
        if total_weight.into_inner() > limits::GRID_VALUES {
            return Err(Error::input(format!("the points have more than {} values in all", limits::GRID_VALUES))
                .help("narrow the axes, or keep fewer parameters and shorter lists"));
        }
        Ok(points)
    }

    pub fn first(&self) -> Result<Option<Point>> {
        let mut first = None;
        self.descend(&mut self.start.clone(), 0, &mut first).map(|_| first)
    }

    /// Draws a random point, or returns `None` if it finds none.
    ///
    /// The first 200 attempts are plain rejection sampling, which is uniform over fixed axes but rarely succeeds where
    /// the constraints keep few points. Later attempts try other values at the level that was rejected before they
    /// start over. That finds points in a sparse grid too, though not uniformly.
    pub fn draw(&self, random: &mut Pcg64) -> Result<Option<Point>> {
        'attempts: for attempt in 0..5_000 {
            let mut point = self.start.clone();
            for level in &self.levels {
                let rows = level.axis.map(|axis| axis.rows(self.grid, &point.values)).transpose()?.unwrap_or_default();
                let slots = level.axis.map_or(&[][..], |axis| &axis.slots);
                if rows.is_empty() && !slots.is_empty() {
                    continue 'attempts;
                }
                let count = rows.len() / slots.len().max(1);
                let inherited = point.pending_error.clone();
                let mut try_one = || {
                    let row = &rows[random.random_range(0..count.max(1)) * slots.len()..];
                    slots.iter().zip(row).for_each(|(slot, value)| point.values[*slot] = value.clone());
                    point.pending_error.clone_from(&inherited);
                    self.first_rejection(&mut point, &level.steps).is_none()
                };
                if !(0..if attempt < 200 { 1 } else { (2 * count).clamp(1, 1_000) }).any(|_| try_one()) {
                    continue 'attempts;
                }
            }
            return point.pending_error.map_or(Ok(Some(point.values.into())), Err);
        }
        Ok(None)
    }

    /// Passes every point to a sink. A large grid is expanded breadth first into tasks that run in parallel, and their
    /// sinks are merged in order.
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
            for mut point in frontier {
                self.branch(&mut point, depth, &mut sink, &mut |point, _| {
                    next.push(point.clone());
                    Ok(true)
                })?;
            }
            (frontier, depth) = (next, depth + 1);
        }
        let run_task = |mut point| {
            let mut sink = new_sink();
            self.descend(&mut point, depth, &mut sink).map(|_| sink)
        };
        let parts: Vec<Result<S>> = frontier.into_par_iter().map(run_task).collect();
        parts.into_iter().try_for_each(|part| part.map(|part| sink.merge(part)))?;
        Ok(sink)
    }

    /// Walks the levels from `depth` down, and returns whether to continue.
    fn descend<S: Sink>(&self, point: &mut PartialPoint, depth: usize, sink: &mut S) -> Result<bool> {
        if depth < self.levels.len() {
            return self.branch(point, depth, sink, &mut |point, sink| self.descend(point, depth + 1, sink));
        }
        point.pending_error.clone().map_or_else(|| Ok(sink.keep(&point.values)), Err)
    }

    /// Calls `next` for each value of a level's axis that its constraints keep, and returns whether to continue.
    fn branch<S: Sink>(
        &self,
        point: &mut PartialPoint,
        depth: usize,
        sink: &mut S,
        next: &mut impl FnMut(&mut PartialPoint, &mut S) -> Result<bool>,
    ) -> Result<bool> {
        let level = &self.levels[depth];
        let mut visit = |point: &mut PartialPoint| {
            let inherited = point.pending_error.is_some();
            let should_continue = match self.first_rejection(point, &level.steps) {
                Some(constraint) => {
                    sink.reject(constraint, || self.count_below(point, depth));
                    true
                }
                None => next(point, sink)?,
            };
            point.pending_error.take_if(|_| !inherited);
            Ok(should_continue)
        };
        let Some(axis) = level.axis else { return visit(point) };
        let rows = axis.rows(self.grid, &point.values)?;
        self.add_work(point, rows.len(), axis)?;
        for row in rows.chunks(axis.slots.len()) {
            axis.assign(row, &mut point.values);
            if !visit(point)? {
                return Ok(false);
            }
            self.add_work(point, 0, axis)?;
        }
        Ok(true)
    }

    /// Counts work, and fails once there has been too much. Threads update the shared total only now and then.
    fn add_work(&self, point: &mut PartialPoint, work: usize, axis: &Axis) -> Result<()> {
        point.work += work as u64;
        if point.work <= 10_000 {
            return Ok(());
        }
        let recent = std::mem::take(&mut point.work);
        if self.work.fetch_add(recent, Ordering::Relaxed) + recent > limits::GRID_STEPS {
            return Err(Error::input(format!("applying the constraints takes more than {} steps", limits::GRID_STEPS))
                .help("put the most constrained parameters first, or search the grid with `search.strategy = \"auto\"`")
                .at(&axis.origin));
        }
        Ok(())
    }

    /// Runs a level's steps, and returns the index of the first constraint that rejects the point.
    fn first_rejection(&self, point: &mut PartialPoint, steps: &[Step<'_>]) -> Option<usize> {
        for step in steps {
            if let Step::Check(index, Constraint { fast: Some(fast), .. }) = step
                && let Some(holds) = fast.holds(&point.values)
            {
                if holds { continue } else { return Some(*index) }
            }
            let (Step::Check(_, Constraint { formula, .. }) | Step::Derive(Derived { formula, .. })) = step;
            if formula.reads.iter().any(|slot| matches!(point.values[*slot], Value::Float(failed) if failed.is_nan())) {
                // An input could not be derived, so this constraint is skipped, or this derived value fails too.
                if let Step::Derive(derived) = step {
                    point.values[derived.slot] = Value::Float(f64::NAN);
                }
                continue;
            }
            if self.grid.reads_not_yet_found(&formula.reads, &point.values) {
                if let Step::Derive(derived) = step {
                    point.values[derived.slot] = Grid::NOT_YET_FOUND.into();
                }
                continue;
            }
            // The general evaluator is about ten times slower.
            point.work += 10;
            let scope = self.grid.scope(&point.values);
            let result = match step {
                Step::Check(index, _) => match formula.expression.holds(&scope) {
                    Ok(false) => return Some(*index),
                    result => result.map(drop),
                },
                Step::Derive(Derived { slot, .. }) => {
                    point.values[*slot] = Value::Float(f64::NAN);
                    formula.expression.value(&scope).map(|value| {
                        point.work += limits::weight(&value) as u64;
                        point.values[*slot] = value;
                    })
                }
            };
            if let Err(error) = result {
                point.pending_error.get_or_insert_with(|| formula.add_context(error, &self.grid.names, &point.values));
            }
        }
        None
    }

    /// Counts the points that a partial point would lead to, without applying constraints. Once the limit on work is
    /// reached it returns 0, and the walk then fails.
    fn count_below(&self, point: &mut PartialPoint, depth: usize) -> u128 {
        if let Some(count) = self.levels[depth].below {
            return count;
        }
        let Some(axis) = self.levels[depth + 1].axis else { return 1 };
        if point.work + self.work.load(Ordering::Relaxed) > limits::GRID_STEPS {
            return 0;
        }
        let rows = axis.rows(self.grid, &point.values).unwrap_or_default();
        point.work += 10 + rows.len() as u64;
        rows.chunks(axis.slots.len()).fold(0, |count: u128, row| {
            axis.assign(row, &mut point.values);
            count.saturating_add(self.count_below(point, depth + 1))
        })
    }
}
