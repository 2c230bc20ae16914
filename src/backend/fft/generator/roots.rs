//! Twiddle factors, which are roots of unity. A program describes the ones it needs by their exponents, which is
//! compact enough to send to a worker and to hash. The worker computes their values.

use std::f64::consts::FRAC_PI_2;

use serde::{Deserialize, Serialize};

use super::problem::Direction;

/// The real and imaginary parts of exp(±2πi × `power` / `order`), with the direction's sign. The angle is reduced to
/// the first octant in integers, so large orders lose no accuracy and multiples of 90° are exact.
pub fn root(power: u64, order: u64, direction: Direction) -> [f64; 2] {
    let quarters = 4 * (power % order);
    let rest = quarters % order;
    let (sin, cos) = (FRAC_PI_2 * (rest.min(order - rest) as f64 / order as f64)).sin_cos();
    let (sin, cos) = if 2 * rest > order { (cos, sin) } else { (sin, cos) };
    let [cos, sin] = [[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]][(quarters / order) as usize];
    [cos, sin * f64::from(direction.sign())]
}

/// An arithmetic progression: `count` integers from `start`, `step` apart.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Progression {
    pub start: u64,
    pub step: u64,
    pub count: u64,
}

impl Progression {
    pub const ONE: Self = Self { start: 1, step: 1, count: 1 };

    /// The integers from 0 to `count - 1`.
    pub fn below(count: u64) -> Self {
        Self { start: 0, step: 1, count }
    }

    fn numbers(self) -> impl Iterator<Item = u64> + Clone {
        (0..self.count).map(move |index| self.start + index * self.step)
    }
}

/// A row-major matrix of twiddle factors. For a row `r` and a column `c`, it holds `root(r * c, order)`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RootBlock {
    pub order: u64,
    pub rows: Progression,
    pub columns: Progression,
    /// Whether each row has all its real parts before its imaginary parts, so that it can be loaded as two vectors.
    pub is_planar: bool,
}

impl RootBlock {
    /// The factors of a Stockham pass. There is a row for each position in the span, and a column for each input of a
    /// butterfly but the first, whose factor is 1.
    pub fn of_pass(span: u64, radix: u64) -> Self {
        let columns = Progression { count: radix - 1, ..Progression::ONE };
        Self { order: span * radix, rows: Progression::below(span), columns, is_planar: false }
    }

    /// A single column, with the powers in `rows`.
    pub fn of_powers(order: u64, rows: Progression) -> Self {
        Self { order, rows, columns: Progression::ONE, is_planar: false }
    }

    /// Its length in floating-point numbers, padded so that the next block is aligned like the first.
    fn len(&self) -> u64 {
        (2 * self.rows.count * self.columns.count).next_multiple_of(16)
    }
}

/// The contents of a program's `roots` array: one block after another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RootTable {
    direction: Direction,
    blocks: Vec<RootBlock>,
}

impl RootTable {
    pub fn new(direction: Direction) -> Self {
        Self { direction, blocks: Vec::new() }
    }

    /// Adds a block unless the table already has it, and returns its offset in floating-point numbers.
    pub fn offset_of(&mut self, block: RootBlock) -> u64 {
        if !self.blocks.contains(&block) {
            self.blocks.push(block);
        }
        self.blocks.iter().take_while(|known| **known != block).map(RootBlock::len).sum()
    }

    /// Its length in floating-point numbers. That is at least 1, because devices refuse to allocate an empty array.
    pub fn len(&self) -> u64 {
        self.blocks.iter().map(RootBlock::len).sum::<u64>().max(1)
    }

    /// Computes the array, in double precision.
    pub fn values(&self) -> Vec<f64> {
        let mut table = Vec::new();
        for block in &self.blocks {
            let end = table.len() + block.len() as usize;
            for row in block.rows.numbers() {
                let roots = block.columns.numbers().map(|column| root(row * column, block.order, self.direction));
                if block.is_planar {
                    table.extend(roots.clone().map(|[real, _]| real).chain(roots.map(|[_, imaginary]| imaginary)));
                } else {
                    table.extend(roots.flatten());
                }
            }
            table.resize(end, 0.0);
        }
        table.resize(self.len() as usize, 0.0);
        table
    }
}
