//! Finds points that are clearly worse than comparable ones, by the experiment's `report.outliers` rule.

use indexmap::IndexMap;

use super::{Run, facets};
use crate::config::expr::{Expr, Scope};
use crate::math::stats;
use crate::model::{Phase, Result};

#[derive(Debug)]
pub struct Outlier {
    pub point: usize,
    /// How many times worse it is than the better quartile of comparable points.
    pub factor: f64,
}

impl Outlier {
    /// The run's outliers, worst first.
    pub fn find(run: &Run) -> Result<Vec<Self>> {
        let Some(rule) = &run.layout().report.outliers else { return Ok(Vec::new()) };
        let alike = rule.alike.as_deref().map(Expr::parse).transpose()?;
        let (metric, mut outliers) = (run.shown_metric(), Vec::new());
        let loss = |value: f64| run.better(metric).loss(value.ln());
        for (_, members) in facets(run) {
            let mut groups: IndexMap<String, Vec<(usize, Vec<f64>)>> = IndexMap::new();
            for point in members.into_iter().filter(|point| !run.points()[*point].rows(Phase::Explore).is_empty()) {
                let group = alike.as_ref().map(|alike| alike.value(&scope_with_labels(run, point))).transpose();
                let group = group.map_err(|error| error.with_context("`report.outliers.alike`"))?;
                let losses = stats::sorted(run.series(point, Phase::Explore, metric).into_iter().map(loss));
                groups.entry(format!("{group:?}")).or_default().push((point, losses));
            }
            for group in groups.values() {
                // The reference is the better quartile and not the median, because one cause can slow many points.
                let medians = stats::sorted(group.iter().filter_map(|(_, losses)| stats::median(losses)));
                let Some(good) = medians.get(medians.len().saturating_sub(1) / 4) else { continue };
                let is_clear = |losses: &[f64]| {
                    stats::median_interval(losses).is_some_and(|interval| interval.low - good > rule.factor.ln())
                };
                outliers.extend(group.iter().filter(|(_, losses)| is_clear(losses)).filter_map(|(point, losses)| {
                    Some(Self { point: *point, factor: (stats::median(losses)? - good).exp() })
                }));
            }
        }
        outliers.sort_by(|a, b| b.factor.total_cmp(&a.factor));
        Ok(outliers)
    }
}

fn scope_with_labels(run: &Run, point: usize) -> Scope {
    let result = &run.points()[point];
    let labels = result.labels.iter().map(|(name, text)| (name.clone(), text.as_str().into()));
    let values = run.names().cloned().zip(result.point.iter().cloned());
    Scope::new(&run.layout().facts.clone().into_iter().chain(labels).chain(values).collect())
}
