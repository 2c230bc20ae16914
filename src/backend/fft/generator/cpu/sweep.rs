//! Writes one sweep: the loops over its lines, and what real data and convolutions need around the legs.

use super::leg::{self, Source, Target};
use super::lines::Lines;
use super::split::SplitLine;
use super::transfer::{Group, can_stream, next_group, next_part};
use super::writer::{Step, Writer};
use crate::backend::fft::generator::convolution::{Algorithm, Convolution};
use crate::backend::fft::generator::plan::{Design, Leg};
use crate::backend::fft::generator::product;
use crate::backend::fft::generator::roots::{Block, Progression, RootBlock};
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

/// What the functions of `full_length.h` work on.
#[derive(Clone, Copy)]
enum Operand {
    /// A group of lines, in a buffer of vectors.
    Lanes,
    /// One contiguous complex line.
    Line,
}

impl Operand {
    /// A call of one of those functions, whose first arguments are these addresses.
    fn call(self, function: &str, addresses: &[&str], rest: &str) -> Vec<Step> {
        let (suffix, kind) = if let Self::Lanes = self { ("lanes", "value") } else { ("line", "real") };
        let addresses: String = addresses.iter().map(|address| format!("({kind} *)({address}), ")).collect();
        Step::of(format!("{function}_{suffix}({addresses}{rest});\n"))
    }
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
        let passes = |writer: &mut Writer<'_>, from: &str, to: &str| {
            leg::passes(writer, leg, Source::Vectors(from), to, Target::Buffer)
        };
        if self.convolution.is_some() || (self.sweep.is_real() && !self.is_halved()) {
            let mut code = from.gather(writer, a);
            let (steps, result) = self
                .full_length(writer, Operand::Lanes, buffers, &|writer, from, to| Step::of(passes(writer, from, to)));
            code += &Step::joined(steps);
            return code + &to.scatter(writer, result);
        }
        if self.sweep.source.format == LineFormat::Hermitian {
            let code = from.gather(writer, a) + &self.fold_lanes(writer, a);
            return code + &to.fill(writer, leg, Source::Vectors(a), b);
        }
        let (gather, source) = from.as_source(writer, a);
        if self.sweep.target.format == LineFormat::Hermitian {
            return gather
                + &leg::passes(writer, leg, source, b, Target::Buffer)
                + &self.fold_lanes(writer, b)
                + &to.scatter(writer, b);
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
        writer.prefetching(regions, |writer| {
            if self.convolution.is_some() {
                let buffers = [points + 1, points, 1].map(|count| writer.allocate(2 * count));
                let transform = |writer: &mut Writer<'_>, from: &str, to: &str| {
                    line.transform(writer, &Lines::packed(from, points), &Lines::packed(to, points))
                };
                let (steps, result) = self.full_length(writer, Operand::Line, &buffers, &transform);
                let copy = |to: &Lines, from: &Lines| {
                    let [to_shape, from_shape] =
                        [to, from].map(|it| format!("{}, {}, {}", it.start, it.stride, it.gap));
                    Step::of(format!("copy_line({to_shape}, {from_shape}, {});\n", to.count))
                };
                return [
                    copy(&Lines::packed(&buffers[0], from.count), &from),
                    steps,
                    copy(&to, &Lines::packed(result, to.count)),
                ]
                .concat();
            }
            let fold = |writer: &mut Writer<'_>, to: &Lines, from: &Lines| {
                let roots = self.fold_twiddles(writer);
                Step::of(format!(
                    "fold_line({}, {}, {}, {}, {points}, {roots});\n",
                    to.start, to.stride, from.start, from.stride
                ))
            };
            if self.sweep.source.format == LineFormat::Hermitian {
                let folded = Lines::packed(&writer.allocate(2 * points), points);
                [fold(writer, &folded, &from), line.transform(writer, &folded, &to)].concat()
            } else if self.sweep.target.format == LineFormat::Hermitian {
                let unfolded = Lines { count: points, is_final: false, ..to.clone() };
                [line.transform(writer, &from, &unfolded), fold(writer, &to, &to)].concat()
            } else {
                line.transform(writer, &from, &to)
            }
        })
    }

    /// Transforms the first of the `buffers` as complex data of the sweep's full length, and also returns the buffer that
    /// then holds the result. `transform` writes the legs' transform from one buffer to another.
    fn full_length<'b>(
        &self,
        writer: &mut Writer<'_>,
        operand: Operand,
        [a, b, first]: &'b [String; 3],
        transform: &dyn Fn(&mut Writer<'_>, &str, &str) -> Vec<Step>,
    ) -> (Vec<Step>, &'b str) {
        let length = self.sweep.length;
        let mut steps =
            if self.sweep.is_real() { operand.call("expand", &[a], &length.to_string()) } else { Vec::new() };
        let Some(convolution) = self.convolution else { return ([steps, transform(writer, a, b)].concat(), b) };
        let (count, padded, filter) =
            (convolution.count(), convolution.padded, writer.table(Block::Filter(convolution)));
        let [before, between, after] = match convolution.algorithm {
            Algorithm::Bluestein => {
                let chirp = format!("{count}, {}", writer.table(Block::Chirp(length)));
                let multiply = |to, from, factors: &str| operand.call("multiply", &[to, from], factors);
                [multiply(b, a, &chirp), multiply(a, a, &format!("{padded}, {filter}")), multiply(a, b, &chirp)]
            }
            Algorithm::Rader => {
                let order = format!("{count}, {}", writer.table(Block::Permutation(length)));
                [
                    operand.call("permute", &[b, a, first], &order),
                    operand.call("filter_permuted", &[a, first], &format!("{padded}, {filter}")),
                    operand.call("unpermute", &[a, b, first], &order),
                ]
            }
        };
        let pad = operand.call("pad", &[b], &format!("{count}, {padded}"));
        steps.extend([before, pad, transform(writer, b, a), between, transform(writer, a, b), after].concat());
        (steps, a)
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
