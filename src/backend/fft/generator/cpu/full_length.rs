//! Writes the transform of lines that are copied into a buffer as complex data of their full length. Those are lines
//! with a convolution, and real lines of odd length.

use super::writer::{Step, Writer};
use crate::backend::fft::generator::convolution::{Algorithm, Convolution};
use crate::backend::fft::generator::roots::Block;
use crate::backend::fft::generator::sweep::Sweep;

/// What the functions of `full_length.h` work on.
#[derive(Clone, Copy)]
pub enum Operand {
    /// A group of lines, in a buffer of vectors.
    Lanes,
    /// One contiguous complex line.
    Line,
}

pub struct FullLength<'a> {
    pub sweep: &'a Sweep,
    pub convolution: Option<Convolution>,
    pub operand: Operand,
    /// The addresses of the buffer that holds the input, of a second one, and of room for one element.
    pub buffers: &'a [String; 3],
}

impl<'a> FullLength<'a> {
    /// Returns the steps, and the buffer that then holds the result. `legs` writes the legs' transform from one buffer to
    /// another.
    pub fn transform(
        &self,
        writer: &mut Writer<'_>,
        legs: impl Fn(&mut Writer<'_>, &str, &str) -> Vec<Step>,
    ) -> (Vec<Step>, &'a str) {
        let ([a, b, first], length) = (self.buffers, self.sweep.length);
        let expand = if self.sweep.is_real() { self.call("expand", &[a], &length.to_string()) } else { Vec::new() };
        let Some(convolution) = self.convolution else { return ([expand, legs(writer, a, b)].concat(), b) };
        let (count, padded) = (convolution.count(), convolution.padded);
        let filter = format!("{padded}, {}", writer.table(Block::Filter(convolution)));
        let [before, between, after] = match convolution.algorithm {
            Algorithm::Bluestein => {
                let chirp = format!("{count}, {}", writer.table(Block::Chirp(length)));
                let multiply = |to, from, factors: &str| self.call("multiply", &[to, from], factors);
                [multiply(b, a, &chirp), multiply(a, a, &filter), multiply(a, b, &chirp)]
            }
            Algorithm::Rader => {
                let order = format!("{count}, {}", writer.table(Block::Permutation(length)));
                [
                    self.call("permute", &[b, a, first], &order),
                    self.call("filter_permuted", &[a, first], &filter),
                    self.call("unpermute", &[a, b, first], &order),
                ]
            }
        };
        let pad = self.call("pad", &[b], &format!("{count}, {padded}"));
        ([expand, before, pad, legs(writer, b, a), between, legs(writer, a, b), after].concat(), a)
    }

    /// A call of a function of `full_length.h`, whose first arguments are these addresses.
    fn call(&self, function: &str, addresses: &[&str], rest: &str) -> Vec<Step> {
        let (suffix, kind) = if let Operand::Lanes = self.operand { ("lanes", "value") } else { ("line", "real") };
        let addresses: String = addresses.iter().map(|address| format!("({kind} *)({address}), ")).collect();
        Step::of(format!("{function}_{suffix}({addresses}{rest});\n"))
    }
}
