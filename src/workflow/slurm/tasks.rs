//! The jobs that a run needs.

use indexmap::IndexMap;

use crate::config::experiment::Shape;
use crate::engine::{LoadedExperiment, Options, Plan, PointIndex, splits_a_problem};
use crate::model::{Point, Result};
use crate::results::journal::{Part, Shard};

pub struct Tasks {
    plan: Plan,
    all: IndexMap<Part, (Shape, Vec<PointIndex>)>,
}

impl Tasks {
    /// Checks every point's settings too. A shape keeps the number of shards that it has among `submitted`.
    pub fn new(subject: &mut LoadedExperiment, options: &Options, submitted: &[Part]) -> Result<Self> {
        let experiment = subject.experiment.clone();
        let plan = options.plan(&experiment)?;
        let points = plan.problems.iter().flat_map(|problem| &problem.points).chain(&plan.examples);
        points.cloned().try_for_each(|point| subject.check(point).map(drop))?;
        let (mut all, mut sharing) = (IndexMap::new(), Vec::new());
        for (shape, pile) in plan.piles(&experiment, true)? {
            let known = submitted.iter().filter_map(|part| part.shard()).find(|shard| shard.shape == shape);
            let mut hands = pile.deal(known.map_or(pile.shape.jobs().min(pile.len()), |shard| shard.count));
            while known.is_none() && hands.iter().any(Vec::is_empty) {
                hands = pile.deal(hands.iter().filter(|hand| !hand.is_empty()).count());
            }
            sharing.extend(hands.iter().any(|hand| splits_a_problem(&plan, hand)).then(|| pile.shape.clone()));
            let count = hands.len();
            let task =
                |(index, hand)| (Part::Shard(Shard { shape, number: index + 1, count }), (pile.shape.clone(), hand));
            all.extend(hands.into_iter().enumerate().map(task));
        }
        // The finals need room for whichever points get there.
        let gpus =
            |shape: &Shape| shape.gpus.as_ref().and_then(|gpus| gpus.0.rsplit(':').next()?.parse::<usize>().ok());
        let largest = sharing.into_iter().max_by_key(|shape| (shape.nodes(), gpus(shape), shape.cpus));
        all.extend(
            largest.filter(|_| experiment.layout.goal.is_some()).map(|shape| (Part::Finals, (shape, Vec::new()))),
        );
        Ok(Self { plan, all })
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.all.keys().copied()
    }

    pub fn contains(&self, part: Part) -> bool {
        self.all.contains_key(&part)
    }

    pub fn shape(&self, part: Part) -> &Shape {
        &self.all[&part].0
    }

    /// A part's points, each with whether it is a baseline.
    pub fn points(&self, part: Part) -> impl Iterator<Item = (&Point, bool)> {
        let point = |&(problem, seat): &PointIndex| {
            (&self.plan.seats(problem)[seat], self.plan.problems[problem].baseline == Some(seat))
        };
        self.all[&part].1.iter().map(point)
    }

    /// Groups parts into arrays of one shape and at most `limit` tasks.
    pub fn arrays(parts: &[Part], limit: usize) -> impl Iterator<Item = &[Part]> {
        let shape = |part: &Part| part.shard().map(|shard| shard.shape);
        parts.chunk_by(move |a, b| shape(a) == shape(b)).flat_map(move |alike| alike.chunks(limit.max(1)))
    }
}
