//! Groups a run's points by the values of some parameters, as a plot's facets do.

use indexmap::IndexMap;

use super::Run;
use crate::model::Bindings;

/// The points grouped by all varying parameters except `report.x` and `report.y`.
pub fn facets(run: &Run) -> Vec<(Bindings, Vec<usize>)> {
    let (layout, report) = (run.layout(), &run.layout().report);
    let is_axis = |slot: &usize| [&report.x, &report.y].into_iter().flatten().any(|axis| *axis == layout.params[*slot]);
    facets_by(run, &run.varying().into_iter().filter(|slot| !is_axis(slot)).collect::<Vec<_>>())
}

/// The points grouped by the parameters with the given indices. Each group comes with its values of them.
pub fn facets_by(run: &Run, slots: &[usize]) -> Vec<(Bindings, Vec<usize>)> {
    let mut facets: IndexMap<Vec<String>, (Bindings, Vec<usize>)> = IndexMap::new();
    for (index, result) in run.points().iter().enumerate() {
        let key = slots.iter().map(|slot| format!("{:?}", result.point[*slot])).collect();
        facets.entry(key).or_insert_with(|| (run.bindings(index, slots), Vec::new())).1.push(index);
    }
    facets.into_values().collect()
}
