//! Finds the stored setting for a problem, and checks that it isn't stale.

use crate::config::experiment::{Case, Experiment};
use crate::engine::LoadedExperiment;
use crate::model::{Bindings, Error, Key, Point, Result, Value, describe_bindings};
use crate::results::store_file::{Entries, StoreEntry, StoreFile, problem_id};

/// Distances are rounded to whole multiples of its inverse. Otherwise a maths library's last digit would decide between
/// two entries that are equally near, and a generated C header could pick the other.
pub const DISTANCE_SCALE: f64 = 1e9;

/// The entries of a store file, together with the experiment that they are checked against.
pub struct Lookup<'a> {
    pub loaded: &'a mut LoadedExperiment,
    pub entries: Entries,
}

#[derive(Debug, Clone)]
pub struct StoredSetting {
    /// The point that combines the requested problem with the stored setting.
    pub point: Point,
    pub entry: StoreEntry,
    /// Whether the entry is for exactly this problem, and not for a similar one.
    pub is_exact: bool,
}

impl StoredSetting {
    /// The parameters and derived values that are the same in all of `settings`, as those that were tuned are in the
    /// problems of `objective.across`.
    pub fn common_values(experiment: &Experiment, settings: &[&Self]) -> Bindings {
        let common = |(slot, name): (usize, &String)| {
            let value = &settings.first()?.point[slot];
            settings.iter().all(|other| other.point[slot] == *value).then(|| (name.clone(), value.clone()))
        };
        experiment.grid.names().iter().enumerate().filter_map(common).collect()
    }
}

impl<'a> Lookup<'a> {
    pub fn new(loaded: &'a mut LoadedExperiment, file: &StoreFile) -> Result<Self> {
        if loaded.experiment.layout.objective.is_none() {
            let error = loaded
                .experiment
                .document
                .root
                .nearest("objective")
                .error("this experiment is a study, so it has no tuned settings");
            return Err(error.help("set `objective.minimize` or `objective.maximize`"));
        }
        Ok(Self { entries: file.read()?, loaded })
    }

    /// The problems that have these values, which need not be on their axes.
    pub fn problems(&self, values: &Bindings) -> Result<Vec<Bindings>> {
        let experiment = &self.loaded.experiment;
        if let Some(name) = values.keys().find(|name| !experiment.layout.per.contains(name)) {
            let error = Error::unknown_name("problem parameter", name, &experiment.layout.per);
            return Err(if experiment.layout.params.contains(name) {
                error.help(format!("list it in `objective.per`, or use `--set params.{name}=…`"))
            } else {
                error
            });
        }
        let values = experiment.grid.interpret(values);
        // Text is equally far from every number, so it would borrow the first entry, however far that is from "1 MiB".
        let may_differ =
            |name| experiment.objective.ignore.as_slice().contains(name) || experiment.layout.across.contains(name);
        for (name, value) in values.iter().filter(|(name, value)| value.as_str().is_some() && may_differ(name)) {
            if experiment.grid.known_values()[name].are_numbers() {
                return Err(Error::input(format!("the values of `{name}` are numbers, and `{value}` is text"))
                    .help("write a plain number, without a unit"));
            }
        }
        let grid = experiment.grid.pinned(&values);
        let mut problems = Vec::new();
        for problem in grid.combinations_of(&experiment.layout.per)? {
            let has_points = self.entries.get(&problem).is_some()
                || !grid.is_cheap_to_count()
                || grid.pinned(&problem).first()?.is_some();
            problems.extend(has_points.then_some(problem));
        }
        if problems.is_empty() { Err(grid.empty_error(&grid.counts()?)) } else { Ok(problems) }
    }

    /// The problems that share their setting with this one, among the values that the axes of `objective.across` have.
    pub fn group_of(&self, problem: &Bindings) -> Result<Vec<Bindings>> {
        let layout = &self.loaded.experiment.layout;
        if layout.across.is_empty() { Ok(vec![problem.clone()]) } else { self.problems(&layout.group_of(problem)) }
    }

    /// A point's values of the parameters that don't name its problem.
    pub fn setting_of(&self, point: &Point) -> Bindings {
        let layout = &self.loaded.experiment.layout;
        layout
            .params
            .iter()
            .cloned()
            .zip(point.iter().cloned())
            .filter(|(name, _)| !layout.per.contains(name))
            .collect()
    }

    /// A hash of what runs at a point, and of what it was tuned for.
    pub fn code_hash(&mut self, point: &Point) -> Result<Key> {
        Ok(self.code_hashes(point)?.0)
    }

    /// Whether an entry that has the hash `code` still holds for `point`.
    pub fn is_current(&mut self, point: &Point, code: Key) -> Result<bool> {
        let (present, released) = self.code_hashes(point)?;
        Ok(code == present || Some(code) == released)
    }

    /// The hash that new entries get, and the one that the first release gave them, if that is still accepted. It
    /// doesn't cover the objective's unit and formula, and its figures are in the unit that they were measured in.
    fn code_hashes(&mut self, point: &Point) -> Result<(Key, Option<Key>)> {
        let fingerprint = self.loaded.fingerprint(&Case::new(&self.loaded.experiment, point.clone())?)?;
        let experiment = self.loaded.experiment.clone();
        let layout = &experiment.layout;
        if let Some(objective) = layout.objective.as_ref().filter(|_| !layout.has_compound_goal()) {
            let released = Key::of(&(fingerprint.content, &layout.objective));
            let names = experiment.formulas.inputs_of(&objective.metric);
            let metrics = || names.iter().filter_map(|name| layout.metric(name));
            let definitions = Vec::from_iter(metrics().map(|metric| (&metric.name, &metric.unit, &metric.expr)));
            let derived = layout.derived.iter().zip(&point[layout.params.len()..]);
            let derived = Vec::from_iter(derived.filter(|(name, _)| names.contains(name.as_str())));
            let is_unconverted = metrics().all(|metric| metric.measured_in.is_none());
            return Ok((Key::of(&(released, definitions, derived)), is_unconverted.then_some(released)));
        }
        let mut group = Vec::from_iter(self.group_of(&experiment.problem_of(point))?.iter().map(problem_id));
        group.sort();
        // What a limit means also depends on the units and formulas of metrics, on derived values and on the baseline.
        let derived = &point[layout.params.len()..];
        let mut baseline_code = None;
        if layout.goal_mentions("baseline").next().is_some()
            && let Some(baseline) = experiment.baseline_for_problem(&experiment.problem_of(point))?
        {
            baseline_code = Some(self.loaded.fingerprint(&Case::new(&experiment, baseline)?)?.content);
        }
        let baseline = (experiment.objective.baseline.as_ref().map(problem_id), baseline_code);
        let inputs = (layout.definitions(), derived, baseline);
        Ok((Key::of(&(fingerprint.content, layout.goal_key(), group, inputs)), None))
    }

    /// The point that combines a problem with a setting, if the current experiment still allows it.
    pub fn point(&self, problem: &Bindings, setting: &Bindings) -> Result<Option<Point>> {
        // The values that a backend provides for an axis are only a shortlist, and differ between problems that may
        // share a setting. So such parameters are pinned, and need not be on their axes.
        let offered = setting.iter().filter(|(name, _)| self.loaded.experiment.grid.is_offered(name));
        let pins = offered.chain(problem).map(|(name, value)| (name.clone(), value.clone())).collect();
        self.point_with(problem, setting, &pins)
    }

    /// Like [`point`](Self::point), but the setting only has to meet the constraints, and need not be on the axes.
    pub fn point_off_the_axes(&self, problem: &Bindings, setting: &Bindings) -> Result<Option<Point>> {
        self.point_with(problem, setting, &setting.clone().into_iter().chain(problem.clone()).collect())
    }

    fn point_with(&self, problem: &Bindings, setting: &Bindings, pins: &Bindings) -> Result<Option<Point>> {
        let experiment = &self.loaded.experiment;
        let names = &experiment.layout.params;
        let stored = |name: &String| problem.get(name).or(setting.get(name)).cloned();
        let point = match names.iter().map(stored).collect::<Option<Vec<Value>>>() {
            Some(params) => experiment.grid.complete_point(&params).ok(),
            // A parameter that the backend has gained since the setting was stored takes its default.
            None if names.iter().all(|name| stored(name).is_some() || experiment.grid.is_offered(name)) => {
                let values = names.iter().filter_map(|name| Some((name.clone(), stored(name)?))).collect();
                experiment.grid.pinned(&values).with_defaults()?.first()?
            }
            None => None,
        };
        let Some(point) = point else { return Ok(None) };
        let is_allowed = (experiment.grid.pinned(pins).contains(&point)
            && experiment.grid.eligibility(&point).reason().is_none())
            || experiment.baseline_for_problem(problem)?.is_some_and(|baseline| baseline == point);
        Ok(is_allowed.then_some(point))
    }

    /// The entry's point, unless the entry is stale.
    pub fn point_if_current(&mut self, entry: &StoreEntry) -> Result<Option<Point>> {
        let Some(point) = self.point(&entry.problem, &entry.setting)? else { return Ok(None) };
        Ok(self.is_current(&point, entry.code)?.then_some(point))
    }

    /// Finds the problem's stored setting, or all those of its front. There are none if any of them is stale.
    pub fn find(&mut self, problem: &Bindings) -> Result<Vec<StoredSetting>> {
        let group = self.group_of(problem)?;
        let is_listed = group.iter().any(|known| problem_id(known) == problem_id(problem));
        let Some(whole) = self.entries.get(problem).filter(|_| is_listed).cloned() else {
            return Ok(Vec::from_iter(self.borrow(problem, is_listed)?));
        };
        // A merge of two stores could leave the problems of a group with different settings.
        let settings = |entry: &StoreEntry| Vec::from_iter(entry.members().map(|member| member.setting));
        if group.iter().any(|other| self.entries.get(other).map(settings) != Some(settings(&whole))) {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for entry in whole.members() {
            let Some(point) = self.point_if_current(&entry)? else { return Ok(Vec::new()) };
            found.push(StoredSetting { point, entry, is_exact: true });
        }
        Ok(found)
    }

    /// Finds the nearest entry that differs only in `objective.ignore` parameters. Unless the problem `is_listed` on the
    /// axes of `objective.across`, it may differ in those too. `LookupTable` must follow the same rules.
    fn borrow(&mut self, problem: &Bindings, is_listed: bool) -> Result<Option<StoredSetting>> {
        let experiment = self.loaded.experiment.clone();
        // Another problem's figures say nothing of whether a limit is met here, or of which trade-off is on offer.
        match !experiment.layout.limits.is_empty() || experiment.layout.has_front() {
            true if is_listed => return Ok(None),
            true => {
                let error = Error::input(format!(
                    "{} is not among the problems of `objective.across`",
                    describe_bindings(problem)
                ));
                return Err(error.help("add it to its axis: limits and fronts hold only where they were measured"));
            }
            false => {}
        }
        let across = experiment.layout.across.iter().filter(|_| !is_listed);
        let ignorable: Vec<&String> = experiment.objective.ignore.as_slice().iter().chain(across).collect();
        let distance = |entry: &StoreEntry| {
            let gap = |(name, wanted): (&String, &Value)| match entry.problem.get(name)? {
                stored if stored.matches(wanted) => Some(0.0),
                stored if ignorable.contains(&name) => {
                    Some(stored.as_f64().zip(wanted.as_f64()).map_or(1.0, |(a, b)| (a.asinh() - b.asinh()).abs()))
                }
                _ => None,
            };
            Some((problem.iter().map(gap).sum::<Option<f64>>()? * DISTANCE_SCALE + 0.5).floor())
        };
        let candidates = if ignorable.is_empty() { Vec::new() } else { self.entries.sorted() };
        let mut near: Vec<(f64, StoreEntry)> = candidates
            .into_iter()
            .filter(|entry| !entry.exact)
            .filter_map(|entry| Some((distance(entry)?, entry.clone())))
            .collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, entry) in near {
            if let Some(point) = self.point(problem, &entry.setting)?
                && self.point_if_current(&entry)?.is_some()
            {
                return Ok(Some(StoredSetting { point, entry, is_exact: false }));
            }
        }
        Ok(None)
    }
}
