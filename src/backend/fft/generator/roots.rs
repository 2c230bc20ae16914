//! The twiddle factors that a generated program is given, described by their exponents.

use std::f64::consts::FRAC_PI_2;

use serde::{Deserialize, Serialize};

use super::problem::Direction;

/// The cosine and sine of `power / order` of a turn. The angle is reduced in whole numbers, so
/// large orders lose nothing, and quarter turns are exact.
pub fn root(power: u64, order: u64, direction: Direction) -> [f64; 2] {
    let quarters = 4 * (power % order);
    let rest = quarters % order;
    let (sin, cos) = (FRAC_PI_2 * (rest.min(order - rest) as f64 / order as f64)).sin_cos();
    let (sin, cos) = if 2 * rest > order { (cos, sin) } else { (sin, cos) };
    let [cos, sin] = [[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]][(quarters / order) as usize];
    [cos, sin * f64::from(direction.sign())]
}

/// `count` whole numbers from `start`, `step` apart.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub start: u64,
    pub step: u64,
    pub count: u64,
}

impl Run {
    pub const ONE: Self = Self { start: 1, step: 1, count: 1 };

    pub fn below(count: u64) -> Self {
        Self { start: 0, step: 1, count }
    }

    fn numbers(self) -> impl Iterator<Item = u64> + Clone {
        (0..self.count).map(move |index| self.start + index * self.step)
    }
}

/// A root of unity raised to the product of each row and column.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub order: u64,
    pub rows: Run,
    pub columns: Run,
    /// Whether a row holds all its real parts first, to be read as two vectors.
    pub is_planar: bool,
}

impl Block {
    /// For a Stockham pass, after passes whose radices multiply to `done`.
    pub fn of_pass(done: u64, radix: u64) -> Self {
        let columns = Run { count: radix - 1, ..Run::ONE };
        Self { order: done * radix, rows: Run::below(done), columns, is_planar: false }
    }

    pub fn of_powers(order: u64, rows: Run) -> Self {
        Self { order, rows, columns: Run::ONE, is_planar: false }
    }

    /// Floating-point numbers, padded so that the next block is as aligned as the first.
    fn len(&self) -> u64 {
        (2 * self.rows.count * self.columns.count).next_multiple_of(16)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Roots {
    direction: Direction,
    blocks: Vec<Block>,
}

impl Roots {
    pub fn new(direction: Direction) -> Self {
        Self { direction, blocks: Vec::new() }
    }

    /// Where the block starts in the table.
    pub fn place(&mut self, block: Block) -> u64 {
        if !self.blocks.contains(&block) {
            self.blocks.push(block);
        }
        self.blocks.iter().take_while(|known| **known != block).map(Block::len).sum()
    }

    /// Floating-point numbers in the table. There is always one, since devices refuse an empty array.
    pub fn len(&self) -> u64 {
        self.blocks.iter().map(Block::len).sum::<u64>().max(1)
    }

    pub fn table(&self) -> Vec<f64> {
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
