//! The section on which knobs mattered.

use super::{Block, Section};
use crate::cli::table::{Column, DataTable};
use crate::cli::view::count;
use crate::cli::view::units::range_text;
use crate::results::run::{Importance, Knob, Run};

/// A plot shows the effects of two axes, so it takes more than that to need this section.
const MIN_AXES: usize = 3;

impl Section {
    /// It is empty for a run with few axes.
    pub fn of_importance(run: &Run) -> Self {
        let metric = run.shown_metric();
        let importance = (run.varying().len() >= MIN_AXES).then(|| Importance::of(run, metric)).flatten();
        let importance = importance.filter(|importance| importance.axes >= MIN_AXES);
        Self::new("Which knobs mattered", importance.iter().flat_map(|importance| blocks(run, metric, importance)))
    }
}

fn blocks(run: &Run, metric: usize, importance: &Importance) -> Vec<Block> {
    let metric = &run.metrics()[metric];
    let unit = if importance.has_ratios { Some("×") } else { metric.unit.as_deref() };
    let name = |knob: &&Knob| Vec::from_iter(knob.slots.iter().map(|slot| &*run.layout().params[*slot])).join(" with ");
    let (clear, unclear): (Vec<&Knob>, Vec<&Knob>) = importance.knobs.iter().partition(|knob| knob.effect.is_some());
    let points = count(importance.points as u64, "point");
    let mut blocks = Vec::new();
    if !clear.is_empty() {
        let ranges = clear.iter().map(|knob| knob.range.map(|range| range_text(range, unit)));
        let columns = [
            Column::values("knob", clear.iter().map(|knob| Some(name(knob)))),
            Column::numbers("effect", clear.iter().map(|knob| knob.effect)).unit(unit),
            Column::values("by problem", ranges),
        ];
        blocks.push(Block::Table(DataTable::new(clear.len(), columns)));
        blocks.push(Block::Text(format!(
            "An effect is how much {} differs between a knob's best and worst value, in a Gaussian process model of \
             {points}.",
            metric.name
        )));
    }
    if !unclear.is_empty() {
        let names = Vec::from_iter(unclear.iter().map(name)).join(", ");
        blocks.push(Block::Text(format!("No clear effect on {} in {points}: {names}.", metric.name)));
    }
    blocks
}
