//! Describes where a set of lines lies in memory, and in which lane of a vector each of them goes.

use crate::backend::fft::generator::sweep::{LineAccess, LineFormat};

/// Equally spaced lines, as the arguments of `gather` and `scatter` describe them. Distances count floating-point numbers.
#[derive(Clone)]
pub struct Lines {
    /// A C expression for the address of the first line.
    pub start: String,
    /// Elements in a line.
    pub count: u64,
    /// From one element to the next.
    pub stride: u64,
    /// From an element's real part to its imaginary part, or 0 if there is none.
    pub gap: u64,
    /// From one line to the next.
    pub pitch: u64,
    /// Whether they are a result that the program doesn't read again.
    pub is_final: bool,
}

impl Lines {
    /// A sweep's source or target, whose lines are transformed at `length`. If `is_halved`, a real line is read as a
    /// complex one of half that length.
    pub fn of_sweep(start: String, access: LineAccess, length: u64, is_halved: bool) -> Self {
        let (count, stride, gap) = match access.format {
            LineFormat::Complex => (length, access.stride, 1),
            LineFormat::Hermitian => (length / 2 + 1, access.stride, 1),
            LineFormat::Real if is_halved => (length / 2, 2 * access.stride, access.stride),
            LineFormat::Real => (length, access.stride, 0),
        };
        Self { start, count, stride, gap, pitch: 0, is_final: false }
    }

    /// One contiguous complex line.
    pub fn packed(start: &str, count: u64) -> Self {
        Self { start: start.into(), count, stride: 2, gap: 1, pitch: 0, is_final: false }
    }

    /// Views one line as a matrix with `columns` columns, and returns those.
    pub fn columns(&self, columns: u64) -> Self {
        Self { count: self.count / columns, stride: self.stride * columns, pitch: self.stride, ..self.clone() }
    }

    /// The lines that start `step` numbers later for each unit of the C expression `index`.
    pub fn advanced(&self, index: &str, step: u64) -> Self {
        Self { start: format!("{} + {index} * {step}", self.start), ..self.clone() }
    }

    /// Whether the same element of neighbouring lines is contiguous, so that a pass can load or store it directly.
    pub fn are_adjacent(&self) -> bool {
        self.gap == 1 && self.pitch == 2
    }

    /// The arguments of `gather` and `scatter` that follow the address.
    pub fn shape(&self) -> String {
        format!("{}, {}, {}, {}", self.count, self.stride, self.gap, self.pitch)
    }
}

/// The lanes of a vector.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub width: u64,
    /// The lanes in 16 bytes, within which shuffles are cheapest.
    block: u64,
}

impl Lanes {
    pub fn new(width: u64, bytes_per_number: u64) -> Self {
        Self { width, block: width.min(16 / bytes_per_number) }
    }

    /// The line in each lane. They are out of order, because real and imaginary parts are separated by shuffles that
    /// stay within a block.
    pub fn lines(self) -> Vec<u64> {
        self.mask(|block, lane| self.evens(block, lane)).into_iter().map(|number| number / 2).collect()
    }

    /// In each block, the even lanes of that block of the first vector, and then those of the second.
    fn evens(self, block: u64, lane: u64) -> u64 {
        block * self.block + 2 * lane % self.block + 2 * lane / self.block * self.width
    }

    fn mask(self, source: impl Fn(u64, u64) -> u64) -> Vec<u64> {
        (0..self.width).map(|lane| source(lane / self.block, lane % self.block)).collect()
    }

    /// Defines the macros that `vectors.h` needs. A mask indexes two vectors that are laid end to end.
    pub fn definitions(self) -> String {
        let Self { width, block: size } = self;
        let interleaved = |block, lane| block * size + lane / 2 + lane % 2 * width;
        let lists = [
            ("WIDTH", vec![width]),
            ("BLOCK", vec![size]),
            ("LINES", self.lines()),
            ("EVENS", self.mask(|block, lane| self.evens(block, lane))),
            ("ODDS", self.mask(|block, lane| self.evens(block, lane) + 1)),
            ("LOW_HALVES", self.mask(interleaved)),
            ("HIGH_HALVES", self.mask(|block, lane| interleaved(block, lane) + size / 2)),
            ("REVERSED", (0..width).rev().collect()),
            ("EVEN_BLOCKS", self.mask(|block, lane| 2 * block * size + lane)),
            ("ODD_BLOCKS", self.mask(|block, lane| (2 * block + 1) * size + lane)),
        ];
        let define = |(name, numbers): &(&str, Vec<u64>)| {
            format!("#define {name} {}\n", numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(", "))
        };
        lists.iter().map(define).collect()
    }
}
