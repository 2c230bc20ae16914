//! A program's table of constants: twiddle factors, which are roots of unity, and those of any convolution. The program
//! only describes them, which is compact enough to send to a worker and to hash. The worker computes their values.

mod filter;

use std::f64::consts::FRAC_PI_2;

use serde::{Deserialize, Serialize};

use self::filter::{chirp, filter};
use super::convolution::{Convolution, permutation};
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
    /// It is always false, and is here only because stored results are identified by a hash that includes it.
    is_planar: bool,
}

impl RootBlock {
    pub fn new(order: u64, rows: Progression, columns: Progression) -> Self {
        Self { order, rows, columns, is_planar: false }
    }

    /// The factors of a pass. There is a row for each position in the span, and a column for each input of a
    /// butterfly but the first, whose factor is 1.
    pub fn of_pass(span: u64, radix: u64) -> Self {
        let columns = Progression { count: radix - 1, ..Progression::ONE };
        Self::new(span * radix, Progression::below(span), columns)
    }

    /// A single column, with the powers in `rows`.
    pub fn of_powers(order: u64, rows: Progression) -> Self {
        Self::new(order, rows, Progression::ONE)
    }

    fn write(&self, direction: Direction, table: &mut Vec<f64>) {
        for row in self.rows.numbers() {
            table.extend(self.columns.numbers().flat_map(|column| root(row * column, self.order, direction)));
        }
    }
}

/// A part of a [`RootTable`]. The module `convolution` says what the first three are for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Block {
    /// Bluestein's chirp for a dimension of this length, as that many complex numbers.
    Chirp(u64),
    /// Rader's permutation for this prime, as one whole number for each index but 0.
    Permutation(u64),
    /// The spectrum that a convolution multiplies by, as `padded` complex numbers.
    Filter(Convolution),
    /// Twiddle factors as vectors, for `groups` groups of as many columns as there are `lanes`. Each group has a vector
    /// of real parts and one of imaginary parts for each of `rows`. `lanes` says which of its columns is in each lane.
    Lanes { order: u64, rows: u64, groups: u64, lanes: Vec<u64> },
    /// It is serialised without a tag, because the table goes into identity hashes, which must not change.
    #[serde(untagged)]
    Roots(RootBlock),
}

impl From<RootBlock> for Block {
    fn from(roots: RootBlock) -> Self {
        Self::Roots(roots)
    }
}

impl Block {
    /// Its length in floating-point numbers, padded so that the next block is aligned like the first.
    fn len(&self) -> u64 {
        let numbers = match self {
            Self::Chirp(length) => 2 * length,
            Self::Permutation(prime) => prime - 1,
            Self::Filter(convolution) => 2 * convolution.padded,
            Self::Lanes { rows, groups, lanes, .. } => 2 * rows * groups * lanes.len() as u64,
            Self::Roots(roots) => 2 * roots.rows.count * roots.columns.count,
        };
        numbers.next_multiple_of(16)
    }
}

/// The contents of a program's `roots` array: one block after another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RootTable {
    direction: Direction,
    blocks: Vec<Block>,
}

impl RootTable {
    pub fn new(direction: Direction) -> Self {
        Self { direction, blocks: Vec::new() }
    }

    /// Adds a block unless the table already has it, and returns its offset in floating-point numbers.
    pub fn offset_of(&mut self, block: impl Into<Block>) -> u64 {
        let block = block.into();
        if !self.blocks.contains(&block) {
            self.blocks.push(block.clone());
        }
        self.blocks.iter().take_while(|known| **known != block).map(Block::len).sum()
    }

    /// Its length in floating-point numbers. That is at least 1, because devices refuse to allocate an empty array.
    pub fn len(&self) -> u64 {
        self.blocks.iter().map(Block::len).sum::<u64>().max(1)
    }

    /// Computes the array, in double precision.
    pub fn values(&self) -> Vec<f64> {
        let mut table = Vec::new();
        for block in &self.blocks {
            let end = table.len() + block.len() as usize;
            match *block {
                Block::Chirp(length) => table.extend((0..length).flat_map(|n| chirp(n, length, self.direction))),
                Block::Permutation(prime) => table.extend(permutation(prime).map(|index| index as f64)),
                Block::Filter(convolution) => table.extend(filter(convolution, self.direction).flatten()),
                Block::Lanes { order, rows, groups, ref lanes } => {
                    for (group, row) in (0..groups).flat_map(|group| (0..rows).map(move |row| (group, row))) {
                        let first = group * lanes.len() as u64;
                        let roots: Vec<_> =
                            lanes.iter().map(|it| root(row * (first + it), order, self.direction)).collect();
                        table.extend([0, 1].iter().flat_map(|part| roots.iter().map(|root| root[*part])));
                    }
                }
                Block::Roots(roots) => roots.write(self.direction, &mut table),
            }
            table.resize(end, 0.0);
        }
        table.resize(self.len() as usize, 0.0);
        table
    }
}
