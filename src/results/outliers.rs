//! Points that are clearly worse than their like, such as a slow link among ranks.

use indexmap::IndexMap;

use super::Run;
use crate::error::Result;
use crate::expr::{Expr, Scope};
use crate::model::{Bindings, Phase};
use crate::stats;

#[derive(Debug)]
pub struct Outlier {
    pub point: usize,
    /// How many times worse it is than a good point of its kind.
    pub factor: f64,
}

impl Run {
    /// The points by the values of all varying parameters but those on the report's axes.
    pub fn facets(&self) -> Vec<(Bindings, Vec<usize>)> {
        let (layout, report) = (self.layout(), &self.layout().report);
        let is_axis =
            |slot: &usize| [&report.x, &report.y].into_iter().flatten().any(|axis| *axis == layout.params[*slot]);
        self.facets_by(&self.varying().into_iter().filter(|slot| !is_axis(slot)).collect::<Vec<_>>())
    }

    /// Some of a point's parameters.
    pub fn bindings(&self, point: usize, slots: &[usize]) -> Bindings {
        slots
            .iter()
            .map(|slot| (self.layout().params[*slot].clone(), self.points[point].point[*slot].clone()))
            .collect()
    }

    /// The points by the values of some parameters.
    pub fn facets_by(&self, slots: &[usize]) -> Vec<(Bindings, Vec<usize>)> {
        let mut facets: IndexMap<Vec<String>, (Bindings, Vec<usize>)> = IndexMap::new();
        for (index, outcome) in self.points.iter().enumerate() {
            let key = slots.iter().map(|slot| format!("{:?}", outcome.point[*slot])).collect();
            facets.entry(key).or_insert_with(|| (self.bindings(index, slots), Vec::new())).1.push(index);
        }
        facets.into_values().collect()
    }

    /// The metric that the report shows.
    pub fn shown_metric(&self) -> usize {
        let layout = self.layout();
        let named = layout.report.metric.as_ref().or(layout.goal.as_ref().map(|goal| &goal.metric));
        named.and_then(|name| self.metric(name).ok()).unwrap_or(self.watched())
    }

    /// Whether a metric is worth a reader's first look, as a command's accounting isn't.
    pub fn is_gist(&self, metric: usize) -> bool {
        [self.watched(), self.shown_metric()].contains(&metric)
            || !["wall", "user", "sys", "max_rss"].contains(&self.metrics[metric].name.as_str())
    }

    /// The worst first.
    pub fn outliers(&self) -> Result<Vec<Outlier>> {
        let Some(rule) = &self.layout().report.outliers else { return Ok(Vec::new()) };
        let alike = rule.alike.as_deref().map(Expr::parse).transpose()?;
        let (metric, mut outliers) = (self.shown_metric(), Vec::new());
        let loss = |value: f64| self.better(metric).loss(value.ln());
        for (_, members) in self.facets() {
            let mut kinds: IndexMap<String, Vec<(usize, Vec<f64>)>> = IndexMap::new();
            for point in members.into_iter().filter(|point| !self.points[*point].rows(Phase::Explore).is_empty()) {
                let kind = alike
                    .as_ref()
                    .map(|alike| alike.value(&self.scope_with_labels(point)))
                    .transpose()
                    .map_err(|error| error.within("`report.outliers.alike`"))?;
                kinds
                    .entry(format!("{kind:?}"))
                    .or_default()
                    .push((point, stats::sorted(self.series(point, Phase::Explore, metric).into_iter().map(loss))));
            }
            for kind in kinds.values() {
                // The better quartile, since one bad node slows many of the links.
                let medians = stats::sorted(kind.iter().filter_map(|(_, losses)| stats::median(losses)));
                let Some(good) = medians.get(medians.len().saturating_sub(1) / 4) else { continue };
                let is_clear = |losses: &[f64]| {
                    stats::median_interval(losses).is_some_and(|interval| interval.low - good > rule.factor.ln())
                };
                let worse = kind.iter().filter(|(_, losses)| is_clear(losses));
                outliers.extend(worse.filter_map(|(point, losses)| {
                    Some(Outlier { point: *point, factor: (stats::median(losses)? - good).exp() })
                }));
            }
        }
        outliers.sort_by(|a, b| b.factor.total_cmp(&a.factor));
        Ok(outliers)
    }

    fn scope_with_labels(&self, point: usize) -> Scope {
        let outcome = &self.points[point];
        let labels = outcome.labels.iter().map(|(name, text)| (name.clone(), text.as_str().into()));
        Scope::new(
            &self
                .layout()
                .facts
                .clone()
                .into_iter()
                .chain(labels)
                .chain(self.names().cloned().zip(outcome.point.iter().cloned()))
                .collect(),
        )
    }
}
