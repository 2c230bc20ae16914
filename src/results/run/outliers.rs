//! Finds points that are clearly worse than comparable ones, by the experiment's `report.outliers` rule.

use indexmap::IndexMap;

use super::{Estimate, Run, facets};
use crate::config::expr::{Expr, Scope};
use crate::math::stats;
use crate::model::{Better, Phase, Result};

#[derive(Debug, Default)]
pub struct Outliers {
    /// The worst comes first.
    pub found: Vec<Outlier>,
    /// How many points have too few samples for an interval.
    pub without_interval: usize,
    /// How many points can't be held to a factor, because the better quartile of their group is at or below zero.
    pub without_ratio: usize,
}

#[derive(Debug)]
pub struct Outlier {
    pub point: usize,
    /// How many times worse it is than the better quartile of comparable points, if its median is above zero.
    pub factor: Option<f64>,
    /// How far its median is from that quartile.
    pub difference: f64,
}

impl Outliers {
    pub fn find(run: &Run) -> Result<Self> {
        let mut outliers = Self::default();
        let Some(rule) = &run.layout().report.outliers else { return Ok(outliers) };
        let alike = rule.alike.as_deref().map(Expr::parse).transpose()?;
        let metric = run.shown_metric();
        for (_, members) in facets(run) {
            let mut groups: IndexMap<String, Vec<(usize, Estimate)>> = IndexMap::new();
            for point in members {
                let Some(estimate) = run.estimate(point, Phase::Explore, metric) else { continue };
                let group = alike.as_ref().map(|alike| alike.value(&scope_with_labels(run, point))).transpose();
                let group = group.map_err(|error| error.with_context("`report.outliers.alike`"))?;
                groups.entry(format!("{group:?}")).or_default().push((point, estimate));
            }
            groups.values().for_each(|group| outliers.judge(group, run.better(metric), rule.factor));
        }
        let size = |outlier: &Outlier| outlier.factor.unwrap_or(f64::INFINITY);
        outliers.found.sort_by(|a, b| size(b).total_cmp(&size(a)));
        Ok(outliers)
    }

    fn judge(&mut self, group: &[(usize, Estimate)], better: Better, min_factor: f64) {
        // The reference is the better quartile and not the median, because one cause can slow many points.
        let losses = stats::sorted(group.iter().map(|(_, estimate)| better.loss(estimate.value)));
        let good = better.loss(losses[(losses.len() - 1) / 4]);
        if good <= 0.0 {
            self.without_ratio += group.len();
            return;
        }
        for &(point, Estimate { value, interval }) in group {
            let Some(interval) = interval else {
                self.without_interval += 1;
                continue;
            };
            let (is_clear, factor) = match better {
                Better::Lower => (interval.low > good * min_factor, stats::ratio(value, good)),
                Better::Higher => (interval.high < good / min_factor, stats::ratio(good, value)),
            };
            self.found.extend(is_clear.then_some(Outlier { point, factor, difference: (value - good).abs() }));
        }
    }
}

fn scope_with_labels(run: &Run, point: usize) -> Scope {
    let result = &run.points()[point];
    let labels = result.labels.iter().map(|(name, text)| (name.clone(), text.as_str().into()));
    let values = run.names().cloned().zip(result.point.iter().cloned());
    Scope::new(&run.layout().facts.clone().into_iter().chain(labels).chain(values).collect())
}
