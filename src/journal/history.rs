//! What the journals of a run add up to.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexMap;

use super::{Samples, reader};
use crate::error::Result;
use crate::grid::Point;
use crate::model::{End, Heat, Key, Phase, PointRecord, Record, Side, Start};

#[derive(Debug, Default)]
pub struct History {
    /// The latest sitting's.
    pub start: Option<Start>,
    /// The points of each journal's latest sitting, in the order planned.
    pub points: Vec<Declared>,
    /// All that was measured, in any sitting.
    pub traces: HashMap<Key, Trace>,
    pub samples: Samples,
    /// The latest state of each heat, the latest heat last.
    pub heats: IndexMap<Key, Heat>,
    /// Seconds, by batch.
    pub batches: HashMap<Key, f64>,
    /// Whether the latest sitting of every journal measured all that it planned.
    pub finished: bool,
    /// The highest number of any sitting, even one that never started.
    pub sittings: u32,
    pub damage: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Declared {
    pub key: Key,
    pub point: Point,
    pub baseline: bool,
    pub side: Option<Side>,
}

/// All that is recorded under one key.
#[derive(Debug, Default, Clone)]
pub struct Trace {
    /// Its rows among the samples.
    pub rows: Vec<u32>,
    pub end: Option<End>,
    pub labels: Vec<(String, String)>,
    /// How often it has failed in a final.
    pub falls: u32,
}

/// The part of reading that is particular to one journal file.
#[derive(Default)]
struct Sitting {
    start: Option<Start>,
    points: Vec<Declared>,
    /// Points of a sitting whose start hasn't been seen yet.
    next: (u32, Vec<Declared>),
    finished: bool,
}

impl History {
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let mut history = Self { finished: true, ..Self::default() };
        for path in files {
            let mut sitting = Sitting::default();
            let damage = reader::read(path, |record| history.take(record, &mut sitting))?;
            history.damage.extend(damage);
            history.finished &= sitting.finished;
            history.points.append(&mut sitting.points);
            history.start = history.start.into_iter().chain(sitting.start).max_by(|a, b| a.time.cmp(&b.time));
        }
        Ok(history)
    }

    fn take(&mut self, record: Record, sitting: &mut Sitting) {
        match record {
            Record::Format(_) => {}
            Record::Point(PointRecord { sitting: number, key, values, baseline, side }) => {
                self.sittings = self.sittings.max(number);
                let declared = Declared { key, point: values.into_values().collect(), baseline, side };
                match &sitting.start {
                    Some(start) if start.sitting == number => sitting.points.push(declared),
                    _ if sitting.next.0 == number => sitting.next.1.push(declared),
                    _ => sitting.next = (number, vec![declared]),
                }
            }
            Record::Start(start) => {
                self.sittings = self.sittings.max(start.sitting);
                let (number, points) = std::mem::take(&mut sitting.next);
                let points = if number == start.sitting { points } else { Vec::new() };
                *sitting = Sitting { start: Some(*start), points, ..Sitting::default() };
            }
            Record::Sample(sample) => {
                let trace = self.traces.entry(sample.key).or_default();
                trace.rows.push(self.samples.len() as u32);
                trace.end.take_if(|end| {
                    sample.phase == Phase::Explore || (sample.phase == Phase::Final && end.phase == Phase::Final)
                });
                self.samples.push(&sample);
                if !sample.labels.is_empty() {
                    trace.labels = sample.labels.into_iter().collect();
                }
            }
            Record::End(end) => {
                let trace = self.traces.entry(end.key).or_default();
                trace.falls += u32::from(end.phase == Phase::Final);
                trace.end = Some(end);
            }
            Record::Batch(batch) => _ = self.batches.insert(batch.id, batch.seconds),
            Record::Heat(heat) => {
                self.heats.shift_remove(&heat.id);
                self.heats.insert(heat.id, heat);
            }
            Record::Finish(_) => sitting.finished = true,
        }
    }
}
