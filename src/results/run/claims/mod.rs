//! Checks a run against the experiment's claims and reference figures.

mod standing;

use std::collections::HashMap;

use self::standing::Standing;
use super::{Estimate, Ranking, Run, SharedSetting};
use crate::config::experiment::{Formulas, LOOKUP_FUNCTIONS, claim_lookups, match_key};
use crate::config::expr::{IntervalExpr, IntervalValue, PointLookup};
use crate::math::stats::Interval;
use crate::model::{Bindings, Phase, ReferenceFigure, Side, Value, describe_bindings};

const NO_INTERVAL: &str = "an interval needs 6 samples, or 8 for a winner with several ties";

/// Loosens what is known about a value, given its lookup and its point.
type Widen<'a> = &'a dyn Fn(&PointLookup, usize, IntervalValue) -> IntervalValue;

/// A claim, evaluated on a run.
#[derive(Debug, Clone)]
pub struct Claim {
    pub name: String,
    pub text: String,
    /// `None` if the claim is inconclusive.
    pub holds: Option<bool>,
    pub evidence: Vec<Evidence>,
    /// The points that it reads.
    pub points: Vec<usize>,
}

/// A value that a claim read, shown so that a reader can check the verdict.
#[derive(Debug, Clone)]
pub enum Evidence {
    /// A label, the figure and its unit.
    Figure(String, Estimate, Option<String>),
    Remark(String),
}

/// A reference figure, compared with the measured one.
#[derive(Debug, Clone)]
pub struct ReferenceCheck<'r> {
    pub figure: &'r ReferenceFigure,
    pub measured: Option<Estimate>,
    pub verdict: &'static str,
}

impl Claim {
    pub fn verdict(&self) -> &'static str {
        self.holds.map_or("inconclusive", |holds| if holds { "holds" } else { "false" })
    }
}

/// Finds points by the values of some parameters. It builds one index for each set of names that is asked for.
struct PointFinder<'r> {
    run: &'r Run,
    by_names: HashMap<Vec<String>, HashMap<Vec<String>, Vec<usize>>>,
}

impl<'r> PointFinder<'r> {
    fn new(run: &'r Run) -> Self {
        Self { run, by_names: HashMap::new() }
    }

    /// The points that have the values of `pins`. On an axis with both 1 and "1", the type decides.
    fn matching(&mut self, pins: &Bindings) -> Vec<usize> {
        let run = self.run;
        let index = self.by_names.entry(pins.keys().cloned().collect()).or_insert_with_key(|names| {
            let slots: Vec<usize> =
                names.iter().filter_map(|name| run.names().position(|known| known == name)).collect();
            let mut index: HashMap<_, Vec<usize>> = HashMap::new();
            for (point, result) in run.points().iter().enumerate().filter(|(_, result)| result.side != Some(Side::Old))
            {
                index
                    .entry(slots.iter().map(|slot| match_key(&result.point[*slot])).collect())
                    .or_default()
                    .push(point);
            }
            index
        });
        let mut found = index.get(&pins.values().map(match_key).collect::<Vec<_>>()).cloned().unwrap_or_default();
        for (slot, pin) in run.names().enumerate().filter_map(|(slot, name)| Some((slot, pins.get(name)?))) {
            let is_exact = |point: &usize| run.points()[*point].point[slot].matches(pin);
            if found.iter().any(is_exact) {
                found.retain(is_exact);
            }
        }
        found
    }

    /// Whether a claim names a problem that exists, but not in this run. An unfinished run may yet come to it.
    fn is_about_another_suite(&mut self, name: &String, text: &str) -> bool {
        let layout = self.run.layout();
        let is_absent = |lookup: &PointLookup| {
            layout.problem_among(&lookup.arguments).is_some_and(|problem| self.matching(&problem).is_empty())
        };
        layout.optional_claims.contains(name)
            && claim_lookups(text, layout).iter().any(is_absent)
            && self.run.is_finished()
    }

    /// The setting that `best(…)` stands for, if its values name a whole group of problems under `objective.across`.
    fn shared_setting(&mut self, lookup: &PointLookup) -> Option<SharedSetting> {
        let (run, across) = (self.run, &self.run.layout().across);
        let names_group = |name: &String| run.layout().per.contains(name) && !across.contains(name);
        if lookup.function != "best" || across.is_empty() || !lookup.arguments.keys().all(names_group) {
            return None;
        }
        let group = |point: &usize| run.problems()[run.points()[*point].problem].group;
        let found = self.matching(&lookup.arguments);
        let only = found.first().map(group).filter(|first| found.iter().all(|point| group(point) == *first))?;
        Ranking::of(run).shared_settings_of(only).pop()
    }

    /// Resolves `at(…)`, `baseline(…)` or `best(…)` to a point, its ties and the phase whose samples count.
    /// The error says why there is no such point.
    fn find(&mut self, finder: &str, pins: &Bindings) -> Result<(usize, Vec<usize>, Phase), String> {
        let run = self.run;
        let found = self.matching(pins);
        let first = &run.points()[*found.first().ok_or("no such point was measured")?];
        let is_single = |point: &usize| {
            if finder == "at" { *point == found[0] } else { run.points()[*point].problem == first.problem }
        };
        if finder == "best" && found.iter().all(|point| run.problems()[run.points()[*point].problem].front.is_empty()) {
            return Err("it has no winner".into());
        }
        if let Some(other) = found.iter().find(|point| !is_single(point)) {
            let names = run.layout().params.iter().zip(first.point.iter().zip(&run.points()[*other].point));
            let ambiguous =
                names.filter(|(name, (a, b))| a != b && (finder == "at" || run.layout().per.contains(name)));
            return Err(format!(
                "several match: give `{}` too",
                ambiguous.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join("`, `")
            ));
        }
        let problem = &run.problems()[first.problem];
        match finder {
            "at" => Ok((found[0], Vec::new(), Phase::Explore)),
            "baseline" => Ok((problem.baseline.ok_or("the baseline wasn't measured")?, Vec::new(), Phase::Explore)),
            _ if found.len() < problem.members.len() => Err("`best` takes only the values that name a problem".into()),
            _ => Ranking::of(run)
                .winner(problem)
                .map(|winner| (winner.point, winner.ties, Phase::Final))
                .ok_or_else(|| "it has no winner".into()),
        }
    }
}

impl Claim {
    /// Evaluates the experiment's claims on the run, apart from those about problems that its suite doesn't have.
    pub fn all(run: &Run) -> Vec<Self> {
        Self::all_widened(run, &|_, _, known| known)
    }

    /// Like [`all`](Self::all), but `widen` may loosen what is known about each value, given its lookup and its point.
    pub fn all_widened(run: &Run, widen: Widen<'_>) -> Vec<Self> {
        let standing = Standing { run, widen };
        let (mut index, units) = (PointFinder::new(run), Formulas::column_units(run.layout()));
        let mut claims: Vec<_> = run.layout().claims.iter().collect();
        claims.retain(|(name, text)| !index.is_about_another_suite(name, text));
        let evaluate = |(name, text): (&String, &String)| {
            let (mut evidence, mut points, mut seen) = (Vec::new(), Vec::new(), Vec::new());
            let holds = IntervalExpr::compile(text, &LOOKUP_FUNCTIONS, &run.layout().facts, &units).and_then(|claim| {
                claim.holds(&mut |lookup| {
                    let label =
                        format!("{}({}).{}", lookup.function, describe_bindings(&lookup.arguments), lookup.column);
                    let read = if let Some(shared) = index.shared_setting(lookup) {
                        points.extend(&shared.points);
                        Self::read_shared(standing, lookup, &label, &shared).map(|read| (shared.points[0], read))
                    } else {
                        index.find(&lookup.function, &lookup.arguments).and_then(|(point, ties, phase)| {
                            points.push(point);
                            Self::read(standing, lookup, &label, point, &ties, phase).map(|read| (point, read))
                        })
                    };
                    let read = read.map(|(point, (known, shown))| (widen(lookup, point, known), shown));
                    let (known, shown) = read
                        .unwrap_or_else(|why| (IntervalValue::Unknown, Evidence::Remark(format!("{label}: {why}"))));
                    evidence.extend((!seen.contains(&label)).then_some(shown));
                    seen.push(label);
                    Ok(known)
                })
            });
            evidence.extend(holds.as_ref().err().map(|error| Evidence::Remark(error.to_string())));
            Claim { name: name.clone(), text: text.clone(), holds: holds.unwrap_or_default(), evidence, points }
        };
        claims.into_iter().map(evaluate).collect()
    }

    /// Reads one column of the setting that a group of problems shares. Its `speedup` is the geometric mean.
    fn read_shared(
        standing: Standing<'_>,
        lookup: &PointLookup,
        label: &str,
        shared: &SharedSetting,
    ) -> Result<(IntervalValue, Evidence), String> {
        let run = standing.run;
        let (column, first) = (lookup.column.as_str(), &run.points()[shared.points[0]]);
        let is_common = |slot| shared.points.iter().all(|point| run.points()[*point].point[slot] == first.point[slot]);
        let slot = run.names().position(|name| name == column);
        let is_metric = run.layout().row_names().any(|name| name == column);
        let figure = match column {
            _ if is_metric => None,
            _ if slot.map_or(["ties", "status", "samples", "feasible"].contains(&column), is_common) => {
                let ties = run.problems()[first.problem].winner.as_ref().map_or(&[][..], |winner| &winner.ties);
                return Self::read(standing, lookup, label, shared.points[0], ties, Phase::Final);
            }
            "speedup" | "speedup_low" | "speedup_high" if slot.is_none() => Some(shared.speedup),
            "worst_speedup" if slot.is_none() => Some(shared.worst.map(|(_, speedup)| speedup)),
            _ => None,
        };
        let figure = figure.ok_or_else(|| format!("several match: give `{}` too", run.layout().across.join("`, `")))?;
        let estimate = figure.filter(|_| shared.is_against_baseline).ok_or("it has no value")?;
        let Interval { low, high } = estimate.interval.ok_or(NO_INTERVAL)?;
        let (known, estimate) = match column {
            "speedup_low" => (IntervalValue::between(low, low), Estimate { value: low, interval: None }),
            "speedup_high" => (IntervalValue::between(high, high), Estimate { value: high, interval: None }),
            _ => (IntervalValue::between(low, high), estimate),
        };
        Ok((known, Evidence::Figure(label.into(), estimate, Some("×".into()))))
    }

    /// Reads one column of a point: the range of values that it may have, and how to show it.
    fn read(
        standing: Standing<'_>,
        lookup: &PointLookup,
        label: &str,
        point: usize,
        ties: &[usize],
        phase: Phase,
    ) -> Result<(IntervalValue, Evidence), String> {
        let run = standing.run;
        let (result, column) = (&run.points()[point], lookup.column.as_str());
        let one_of = |mut values: Vec<Value>| {
            let known = IntervalValue::among(&values);
            values.dedup();
            Ok((
                known,
                Evidence::Remark(format!(
                    "{label} = {}",
                    values.iter().map(Value::to_string).collect::<Vec<_>>().join(" or ")
                )),
            ))
        };
        if let Some(slot) = run.names().position(|name| name == column) {
            return one_of([point].iter().chain(ties).map(|point| run.points()[*point].point[slot].clone()).collect());
        }
        match column {
            "status" => return one_of(vec![result.status().name().into()]),
            _ if result.failure.is_some() => return Err(format!("its status is `{}`", result.status().name())),
            _ if run.layout().text_metrics.iter().any(|name| name == column) => {
                let texts =
                    result.rows(phase).iter().filter_map(|row| run.samples().details.text(*row as usize, column));
                return one_of(texts.map(Value::from).collect());
            }
            _ if run.samples().details.is_rounded(column) => {
                return Err("its integers are too large for statistics; declare it `type = \"text\"`".into());
            }
            _ if run.metric(column).is_ok() => {}
            "samples" => return one_of(vec![result.rows(phase).len().into()]),
            "ties" => return one_of(vec![ties.len().into()]),
            "feasible" => {
                let meets = standing.is_feasible(point, phase);
                return one_of(vec![meets.ok_or("its intervals reach both sides of a limit")?.into()]);
            }
            "on_front" => return one_of(vec![standing.is_on_front(point)?.into()]),
            _ => {}
        }
        let (name, statistic) = column.rsplit_once('_').filter(|_| run.metric(column).is_err()).unwrap_or((column, ""));
        let estimate = Ranking::of(run).figure(point, phase, name).ok_or("it has no value")?;
        let interval = || estimate.interval.ok_or(NO_INTERVAL);
        let series =
            || run.metric(name).map(|metric| run.series(point, phase, metric)).map_err(|error| error.to_string());
        let unit = Ranking::of(run).unit(name).map(String::from);
        let value = match statistic {
            "" => {
                let Interval { low, high } = interval()?;
                return Ok((IntervalValue::between(low, high), Evidence::Figure(label.into(), estimate, unit)));
            }
            "low" => interval()?.low,
            "high" => interval()?.high,
            "min" => series()?.into_iter().fold(f64::MAX, f64::min),
            "max" => series()?.into_iter().fold(f64::MIN, f64::max),
            _ => series().map(|series| series.iter().sum::<f64>() / series.len() as f64)?,
        };
        Ok((
            IntervalValue::Exactly(value.into()),
            Evidence::Figure(label.into(), Estimate { value, interval: None }, unit),
        ))
    }
}

impl<'r> ReferenceCheck<'r> {
    /// Compares each of the experiment's reference figures with the run.
    pub fn all(run: &'r Run) -> Vec<Self> {
        let (reference, mut index) = (&run.layout().reference, PointFinder::new(run));
        let check = |figure: &'r ReferenceFigure| {
            let ReferenceFigure { at, metric, value, .. } = figure;
            let found = index.find("best", at).or_else(|_| index.find("at", at)).ok();
            let measured = found.as_ref().and_then(|(point, _, phase)| Ranking::of(run).figure(*point, *phase, metric));
            let verdict = match measured {
                None => "unmeasured",
                Some(measured) if reference.tolerance.accepts(*value, measured.value) => "within",
                Some(measured) if measured.value > *value => "above",
                Some(_) => "below",
            };
            ReferenceCheck { figure, measured, verdict }
        };
        reference.figures.iter().map(check).collect()
    }
}
