//! Writes one sweep: the loops over its lines, and what real data and convolutions need around the legs.

use super::full_length::{FullLength, Operand};
use super::lines::Lines;
use super::pass::{Place, passes};
use super::split::SplitLine;
use super::transfer::{Group, can_stream, next_group, next_part};
use super::writer::{Step, Writer};
use crate::backend::fft::generator::convolution::Convolution;
use crate::backend::fft::generator::plan::{Design, Leg};
use crate::backend::fft::generator::product;
use crate::backend::fft::generator::roots::{Progression, RootBlock};
use crate::backend::fft::generator::sweep::{BatchLoop, LineFormat, Sweep};

/// Chooses the loop whose lines fill the lanes. Adjacent complex columns are best, because they can be loaded without a
/// transposition, provided that they fill more than half a vector. Otherwise it is the longest loop.
pub fn lane_loop(sweep: &Sweep, width: u64) -> usize {
    let score = |it: &BatchLoop| (it.from == 2 && 2 * it.count > width, it.count);
    (0..sweep.loops.len()).max_by_key(|index| score(&sweep.loops[*index])).unwrap_or(0)
}

/// A sweep with its part of the design.
pub struct SweepPlan<'a> {
    sweep: &'a Sweep,
    legs: &'a [Leg],
    convolution: Option<Convolution>,
}

impl<'a> SweepPlan<'a> {
    pub fn new(sweep: &'a Sweep, design: &'a Design) -> Self {
        Self { sweep, legs: &design.legs[sweep.axis], convolution: design.convolutions[sweep.axis] }
    }

    /// The length that the legs transform.
    fn points(&self) -> u64 {
        product(self.legs.iter().map(|leg| leg.length))
    }

    /// Whether a real line is transformed as a complex one of half the length.
    fn is_halved(&self) -> bool {
        self.convolution.is_none() && self.points() < self.sweep.length
    }

    /// `starts` are C expressions for the addresses of the input and of the output.
    pub fn write(&self, writer: &mut Writer<'_>, starts: &[String; 2]) -> Vec<Step> {
        let lines = [self.sweep.source, self.sweep.target].map(|access| {
            Lines::of_sweep(starts[access.array as usize].clone(), access, self.sweep.length, self.is_halved())
        });
        let [from, mut to] = lines;
        to.is_final = writer.problem.length.len() == 1;
        let mut loops = self.sweep.loops.clone();
        match self.legs {
            [first, second] => {
                let next = loops[loops.len() - 1];
                each_start(writer, &loops, self.points(), [from, to], &|writer, lines| {
                    self.split(writer, [first, second], lines, next)
                })
            }
            _ => {
                let lanes = loops.remove(lane_loop(self.sweep, writer.lanes.width));
                let lines = [Lines { pitch: lanes.from, ..from }, Lines { pitch: lanes.to, ..to }];
                let points = product([self.points(), lanes.count]);
                each_start(writer, &loops, points, lines, &|writer, lines| self.unsplit(writer, lines, lanes.count))
            }
        }
    }

    /// Transforms `count` lines, each of which has a lane to itself.
    fn unsplit(&self, writer: &mut Writer<'_>, [from, to]: [Lines; 2], count: u64) -> Vec<Step> {
        // A real line's spectrum has one element more than its leg.
        let buffers = [self.points() + 1, self.points() + 1, 1].map(|count| writer.allocate_vectors(count));
        let is_in_place = self.sweep.source.array == self.sweep.target.array || writer.problem.inplace;
        writer.each_group(
            count,
            |writer, index| [next_group(writer, &from, index), next_group(writer, &to, index).filter(|_| !is_in_place)],
            |writer, index, count| {
                let [from, to] = [&from, &to].map(|lines| Group::of(writer, lines, index, count));
                self.group(writer, &from, &to, &buffers)
            },
        )
    }

    fn group(&self, writer: &mut Writer<'_>, from: &Group, to: &Group, buffers: &[String; 3]) -> String {
        let (leg, [a, b, _]) = (&self.legs[0], buffers);
        if self.convolution.is_some() || (self.sweep.is_real() && !self.is_halved()) {
            let gather = from.gather(writer, a);
            let (steps, result) = self.full_length(Operand::Lanes, buffers).transform(writer, |writer, from, to| {
                Step::of(passes(writer, leg, Place::Vectors(from), to, Place::Vectors(to)))
            });
            return gather + &Step::joined(steps) + &to.scatter(writer, result);
        }
        if self.sweep.source.format == LineFormat::Hermitian {
            let code = from.gather(writer, a) + &self.fold_lanes(writer, a);
            return code + &to.fill(writer, leg, Place::Vectors(a), b);
        }
        let (gather, source) = from.as_source(writer, a);
        if self.sweep.target.format == LineFormat::Hermitian {
            let code = gather + &passes(writer, leg, source, b, Place::Vectors(b));
            return code + &self.fold_lanes(writer, b) + &to.scatter(writer, b);
        }
        gather + &to.fill(writer, leg, source, b)
    }

    fn fold_twiddles(&self, writer: &mut Writer<'_>) -> String {
        writer.table(RootBlock::of_powers(self.sweep.length, Progression::below(self.sweep.length / 4 + 1)))
    }

    fn fold_lanes(&self, writer: &mut Writer<'_>, buffer: &str) -> String {
        let roots = self.fold_twiddles(writer);
        format!("fold_lanes((value *)({buffer}), {}, {roots});\n", self.points())
    }

    /// Transforms one line by the four-step algorithm. `next` is the loop that leads to the line after it.
    fn split(
        &self,
        writer: &mut Writer<'_>,
        [first, second]: [&Leg; 2],
        [from, to]: [Lines; 2],
        next: BatchLoop,
    ) -> Vec<Step> {
        let (line, points) = (SplitLine::new(writer, first, second), self.points());
        let next_line = |lines: &Lines, step: u64| {
            next_part(writer, &lines.start, lines.count * lines.stride, step).filter(|_| lines.stride <= 2)
        };
        let is_direct = self.convolution.is_none() && self.sweep.target.format != LineFormat::Hermitian;
        let is_written = !(writer.problem.inplace || (is_direct && can_stream(writer, &to.columns(first.length))));
        let regions = [next_line(&from, next.from), next_line(&to, next.to).filter(|_| is_written)];
        writer.prefetching(regions, |writer| match (self.sweep.source.format, self.sweep.target.format) {
            _ if self.convolution.is_some() => self.convolve_line(writer, &line, &from, &to),
            (LineFormat::Hermitian, _) => {
                let folded = Lines::packed(&writer.allocate(2 * points), points);
                [self.fold_line(writer, &from, &folded), line.transform(writer, &folded, &to)].concat()
            }
            (_, LineFormat::Hermitian) => {
                let unfolded = Lines { count: points, is_final: false, ..to.clone() };
                [line.transform(writer, &from, &unfolded), self.fold_line(writer, &to, &to)].concat()
            }
            _ => line.transform(writer, &from, &to),
        })
    }

    fn fold_line(&self, writer: &mut Writer<'_>, from: &Lines, to: &Lines) -> Vec<Step> {
        let [from, to] = [from, to].map(|line| format!("{}, {}", line.start, line.stride));
        Step::of(format!("fold_line({to}, {from}, {}, {});\n", self.points(), self.fold_twiddles(writer)))
    }

    fn convolve_line(&self, writer: &mut Writer<'_>, line: &SplitLine<'_>, from: &Lines, to: &Lines) -> Vec<Step> {
        // Rader's convolution may have one element fewer than the line.
        let points = self.points();
        let buffers = [points + 1, points, 1].map(|count| writer.allocate(2 * count));
        let (steps, result) = self.full_length(Operand::Line, &buffers).transform(writer, |writer, from, to| {
            line.transform(writer, &Lines::packed(from, points), &Lines::packed(to, points))
        });
        let copy = |from: &Lines, to: &Lines| {
            let [source, target] = [from, to].map(|it| format!("{}, {}, {}", it.start, it.stride, it.gap));
            Step::of(format!("copy_line({target}, {source}, {});\n", to.count))
        };
        [copy(from, &Lines::packed(&buffers[0], from.count)), steps, copy(&Lines::packed(result, to.count), to)]
            .concat()
    }

    fn full_length(&self, operand: Operand, buffers: &'a [String; 3]) -> FullLength<'a> {
        FullLength { sweep: self.sweep, convolution: self.convolution, operand, buffers }
    }
}

/// Writes `loops` around `body`, which is given the source's and the target's lines at each iteration. `points` is the
/// size of one iteration of the innermost.
fn each_start(
    writer: &mut Writer<'_>,
    loops: &[BatchLoop],
    points: u64,
    [from, to]: [Lines; 2],
    body: &dyn Fn(&mut Writer<'_>, [Lines; 2]) -> Vec<Step>,
) -> Vec<Step> {
    let Some((outer, inner)) = loops.split_first() else { return body(writer, [from, to]) };
    writer.repeat(outer.count, product(inner.iter().map(|it| it.count).chain([points])), |writer, index| {
        each_start(writer, inner, points, [from.advanced(index, outer.from), to.advanced(index, outer.to)], body)
    })
}
