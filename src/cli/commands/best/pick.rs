//! `best --where`: picks one setting from each stored front.

use indexmap::IndexMap;

use crate::cli::table;
use crate::config::experiment::{Experiment, Formulas};
use crate::config::expr::{Expr, Names, Scope};
use crate::engine::parse_condition;
use crate::model::{Bindings, Error, Key, Objective, Result, Value, describe_bindings};
use crate::workflow::store::StoredSetting;

pub struct Picker<'a> {
    condition: &'a str,
    expression: Expr,
    /// The names of the stored figures.
    figures: Names,
    /// The objective that decides among the settings that meet the condition.
    objective: Option<Objective>,
}

impl<'a> Picker<'a> {
    /// Checks the condition, so that a mistake in it is found before any tuning. Whoever bounds one objective wants the
    /// best in another, so the first objective that the condition doesn't mention decides.
    pub fn new(experiment: &Experiment, condition: &'a str) -> Result<Self> {
        let layout = &experiment.layout;
        let columns = |metric: &str| [metric.into(), format!("{metric}_low"), format!("{metric}_high")];
        let stores_all = layout.has_front() || !layout.limits.is_empty();
        let stored = layout.metrics.iter().filter(|metric| stores_all || Some(*metric) == layout.objective_metric());
        let figures: Names = stored.flat_map(|metric| columns(&metric.name)).collect();
        let known = experiment.known_names().with(figures.iter());
        let expression = parse_condition(condition)?.expression(&known.with_units(Formulas::column_units(layout)))?;
        let is_free = |it: &&Objective| !expression.names().any(|name| columns(&it.metric).contains(&name.into()));
        let objective = layout.objectives().find(is_free).or(layout.objective.as_ref()).cloned();
        let picker = Self { condition, expression, figures, objective };
        picker.ensure_condition(&Scope::new(&layout.facts)).map(|()| picker)
    }

    /// Fails if the expression gives something other than true or false, with placeholders for the figures. One that
    /// reads parameters can be tried only in the `scope` of a point.
    fn ensure_condition(&self, scope: &Scope) -> Result<()> {
        let mut scope = scope.with(&self.figures, []);
        (0..self.figures.len()).for_each(|slot| scope.set(slot, &Value::Float(1.0)));
        match self.expression.value(&scope) {
            Ok(Value::Bool(_)) | Err(_) => Ok(()),
            Ok(_) => Err(Error::input(format!("--where: `{}` is not a condition", self.condition))
                .help("write a comparison, such as `size < '1 MiB'`")),
        }
    }

    /// Picks from the stored settings of each problem. The problems of `objective.across` get the same setting, which
    /// meets the condition in all of them.
    pub fn pick(&self, experiment: &Experiment, fronts: &[Vec<StoredSetting>]) -> Result<Vec<StoredSetting>> {
        let mut groups: IndexMap<Key, (Bindings, Vec<&[StoredSetting]>)> = IndexMap::new();
        for front in fronts {
            self.ensure_condition(&experiment.grid.scope(&front[0].point))?;
            let group = experiment.layout.group_of(&experiment.problem_of(&front[0].point));
            groups.entry(Key::of(&group)).or_insert_with(|| (group, Vec::new())).1.push(front);
        }
        let mut picked = Vec::new();
        for (group, fronts) in groups.into_values() {
            let mut members: Vec<usize> = (0..fronts[0].len()).collect();
            for front in &fronts {
                let rows = table::rows_where(&table::stored(experiment, front), self.condition, &experiment.layout)?;
                members.retain(|member| rows.contains(&(*member as u32)));
            }
            let loss = |member: &usize| self.loss(fronts.iter().map(|front| &front[*member]).collect());
            let Some(best) = members.into_iter().min_by(|a, b| loss(a).total_cmp(&loss(b))) else {
                let which =
                    if group.is_empty() { String::new() } else { format!(" for {}", describe_bindings(&group)) };
                return Err(Error::negative(format!("no stored setting{which} meets `{}`", self.condition))
                    .help("leave out `--where` to list the stored settings"));
            };
            picked.extend(fronts.iter().map(|front| front[best].clone()));
        }
        Ok(picked)
    }

    /// A number that is lower for a better setting, given as its entry in each problem. Over several problems, it ranks
    /// settings as their geometric means do.
    fn loss(&self, setting: Vec<&StoredSetting>) -> f64 {
        let Some(Objective { metric, better }) = &self.objective else { return 0.0 };
        let term = |stored: &&StoredSetting| {
            let median = stored.entry.evidence.figure(metric)?.median;
            Some(better.loss(if setting.len() > 1 { median.ln() } else { median }))
        };
        setting.iter().map(term).sum::<Option<f64>>().unwrap_or(f64::INFINITY)
    }
}
