use std::sync::Arc;

use super::loaded::PlannedPoint;
use crate::config::experiment::Repeat;
use crate::math::stats;
use crate::model::{Key, Phase, Stopped};

/// What the samples being taken are for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    Explore,
    Final { heat: Key, first_index: u32 },
}

impl Stage {
    pub fn phase(self) -> Phase {
        match self {
            Self::Explore => Phase::Explore,
            Self::Final { .. } => Phase::Final,
        }
    }

    pub fn heat(self) -> Option<Key> {
        match self {
            Self::Explore => None,
            Self::Final { heat, .. } => Some(heat),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    Active,
    Stopped(Stopped),
    Failed(Phase),
}

/// A point in one stage, with what that stage has seen of it.
#[derive(Debug, Clone)]
pub struct Trial {
    pub planned: Arc<PlannedPoint>,
    /// Tells its problem from the run's others.
    pub problem: Key,
    pub state: State,
    /// Readings of the watched metric, sorted.
    pub watched: Vec<f64>,
    /// The same, in the order taken.
    pub readings: Vec<f64>,
    /// Readings of the objective, in the order taken.
    pub scores: Vec<f64>,
    /// The objective in its latest warm-up, and the seconds that took.
    pub warmup: Option<(f64, f64)>,
    /// Seconds that its samples have taken.
    pub spent: f64,
    /// The round of its next sample.
    pub round: u32,
    pub is_warm: bool,
}

/// What one sample says, as far as the loop cares.
#[derive(Debug, Clone, Copy)]
pub struct Figures {
    pub watched: f64,
    pub score: Option<f64>,
}

impl Trial {
    pub fn new(planned: Arc<PlannedPoint>, problem: Key) -> Self {
        Self {
            planned,
            problem,
            state: State::Active,
            watched: Vec::new(),
            readings: Vec::new(),
            scores: Vec::new(),
            warmup: None,
            spent: 0.0,
            round: 0,
            is_warm: false,
        }
    }

    /// Active again, unless it has failed.
    pub fn reopened(self) -> Self {
        if self.has_failed() { self } else { Self { state: State::Active, ..self } }
    }

    pub fn is_active(&self) -> bool {
        self.state == State::Active
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed(_))
    }

    pub fn add(&mut self, phase: Phase, round: u32, figures: Figures, elapsed: f64) {
        if phase == Phase::Warmup {
            // Later warm-ups would make a resumed run judge by other readings.
            if self.watched.is_empty() {
                self.warmup = figures.score.map(|score| (score, elapsed));
            }
            return;
        }
        self.watched.insert(self.watched.partition_point(|known| *known < figures.watched), figures.watched);
        self.readings.push(figures.watched);
        self.scores.extend(figures.score);
        self.spent += elapsed;
        self.round = self.round.max(round.saturating_add(1));
    }

    pub fn has_enough(&self, repeat: &Repeat) -> bool {
        let count = self.watched.len() as u32;
        count >= repeat.max
            || (count >= repeat.min
                && (self.spent >= repeat.time.as_secs_f64() || stats::is_precise(&self.watched, repeat.precision)))
    }

    /// The median of the objective.
    pub fn score(&self) -> Option<f64> {
        stats::median(&stats::sorted(self.scores.iter().copied()))
    }

    /// Seconds for one sample.
    pub fn cost(&self) -> Option<f64> {
        if self.watched.is_empty() {
            self.warmup.map(|(_, elapsed)| elapsed)
        } else {
            Some(self.spent / self.watched.len() as f64)
        }
    }

    /// A guess at how many more samples it will need.
    pub fn samples_left(&self, repeat: &Repeat) -> u32 {
        let count = self.watched.len() as u32;
        let affordable = self.cost().map_or(0, |cost| (repeat.time.as_secs_f64() / cost.max(1e-9)).ceil() as u32);
        let hoped = if count < repeat.min { repeat.min } else { affordable.min(count * 2) };
        hoped.min(repeat.max).saturating_sub(count).max(1)
    }
}
