//! The values worth trying for each parameter of a plan, and the plan that a set of values makes.

use super::plan::{Design, Leg, Library, Mapping, Plan, Threads, Vectors, deal, leg_lengths};
use super::problem::Problem;
use super::sweep::Sweep;
use super::{cpu, factors, gpu, parameter, product};
use crate::error::Result;
use crate::model::{Bindings, Value};
use crate::protocol::kernel::{Api, DeviceInfo};

/// The parameters of a plan. What is offered for each depends on those before it.
pub const KNOBS: [&str; 9] =
    ["library", "effort", "split", "radices", "width", "prefetch", "threads", "transforms", "layout"];

/// The generator leaves longer dimensions to the libraries.
const MOST_LENGTH: u64 = 1 << 26;
const WHOLE: &str = "a whole number";

/// The device, and what is installed for it.
#[derive(Debug, Clone)]
pub struct Target {
    pub device: DeviceInfo,
    /// Bytes in the CPU's widest vector.
    pub vector_bytes: u64,
    /// Each library for this kind of device, the default first, with its version or else how to get it.
    pub libraries: Vec<(Library, Result<String, String>)>,
    /// How many lists of radices are offered for a split.
    pub shortlist: usize,
}

pub struct Candidates<'a> {
    pub problem: Problem,
    target: &'a Target,
    /// On the threads in a block.
    bounds: [u64; 2],
}

/// A plan, or the reason for rejecting it.
type Verdict = Result<Plan, String>;

fn numbers(numbers: impl IntoIterator<Item = u64>) -> Vec<Value> {
    numbers.into_iter().map(|number| Value::from(number as usize)).collect()
}

impl<'a> Candidates<'a> {
    pub fn new(values: &Bindings, target: &'a Target) -> Result<Self> {
        let bound = |name, usual| parameter(values, name, WHOLE).map(|bound| bound.unwrap_or(usual));
        let most = bound("max_wgs", 512)?.min(target.device.max_threads);
        Ok(Self { problem: Problem::read(values)?, target, bounds: [bound("min_wgs", 64.min(most))?, most] })
    }

    /// The values for a knob. The first is the default, which makes a plan if any of them does.
    pub fn offers(&self, knob: &str, values: &Bindings) -> Result<Vec<Value>> {
        if knob == "library" {
            return self.ranked(knob, values);
        }
        let mut settled = values.clone();
        settled.shift_remove(knob);
        let (chosen, _) = self.complete(&settled)?;
        settled.extend(KNOBS.iter().take_while(|it| **it != knob).map(|it| ((*it).into(), chosen[*it].clone())));
        let mut offers = self.ranked(knob, &settled)?;
        offers.sort_by_key(|offer| *offer != chosen[knob]);
        Ok(offers)
    }

    /// A knob that the values leave out takes its default.
    pub fn plan(&self, values: &Bindings) -> Result<Verdict> {
        let mut values = values.clone();
        // Whoever sets the generator's parameters means the generator.
        if !values.contains_key("library") && KNOBS[2..].iter().any(|knob| values.contains_key(*knob)) {
            values.insert("library".into(), Library::Generated.name().into());
        }
        Ok(self.complete(&values)?.1)
    }

    /// Whether it is a library's plan, or the generator's default for its split.
    pub fn is_favourite(&self, values: &Bindings) -> Result<bool> {
        if Self::library(values)?.is_some_and(|library| library != Library::Generated) {
            return Ok(true);
        }
        let mut open = values.clone();
        for knob in KNOBS[3..].iter().rev().filter(|knob| values.contains_key(**knob)) {
            open.shift_remove(*knob);
            if self.complete(&open)?.0[*knob] != values[*knob] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The values with a default for each knob that they leave out, and their plan.
    fn complete(&self, values: &Bindings) -> Result<(Bindings, Verdict)> {
        let Some(knob) = KNOBS.into_iter().find(|knob| !values.contains_key(*knob)) else {
            return Ok((values.clone(), self.judge(values)?));
        };
        let (mut first, mut trial) = (None, values.clone());
        for offer in self.ranked(knob, values)? {
            trial.insert(knob.into(), offer);
            let outcome = self.complete(&trial)?;
            if outcome.1.is_ok() {
                return Ok(outcome);
            }
            first.get_or_insert(outcome);
        }
        Ok(first.unwrap_or((trial, Err(format!("there is no value for `{knob}`")))))
    }

    fn on_cpu(&self) -> bool {
        self.target.device.api == Api::Cpu
    }

    fn library(values: &Bindings) -> Result<Option<Library>> {
        parameter(values, "library", "\"generated\", \"rustfft\", \"fftw\" or \"cufft\"")
    }

    fn radices(values: &Bindings) -> Result<Option<Vec<u64>>> {
        parameter(values, "radices", "a list of whole numbers; an axis of them is written like `[[8, 8], [16, 4]]`")
    }

    /// Why the generator can't take the problem on, whatever the design.
    fn check_length(&self) -> Result<(), String> {
        self.problem.length.iter().try_for_each(|length| match factors::remainder(*length) {
            _ if *length > MOST_LENGTH => Err(format!("the generator takes lengths up to {MOST_LENGTH}")),
            1 => Ok(()),
            _ => Err(format!("the generator can't factor {length} into primes up to {}", factors::MOST_PRIME)),
        })
    }

    fn legs(&self, values: &Bindings) -> Result<Result<Vec<Vec<Leg>>, String>> {
        let (split, radices) = (parameter(values, "split", WHOLE)?, Self::radices(values)?);
        let lengths = self.check_length().and_then(|()| leg_lengths(&self.problem, self.on_cpu(), split.unwrap_or(0)));
        Ok(lengths.and_then(|lengths| deal(&lengths, &radices.unwrap_or_default())))
    }

    /// Never empty: a knob that doesn't apply has one value, which stands for none.
    fn ranked(&self, knob: &str, values: &Bindings) -> Result<Vec<Value>> {
        let library = Self::library(values)?;
        let generates = library == Some(Library::Generated) && self.check_length().is_ok();
        let (on_cpu, on_gpu) = (generates && self.on_cpu(), generates && !self.on_cpu());
        let words = |words: &[&str]| words.iter().map(|word| Value::from(*word)).collect();
        let split = parameter(values, "split", WHOLE)?.unwrap_or(0);
        let lengths = leg_lengths(&self.problem, self.on_cpu(), split).ok().filter(|_| generates);
        Ok(match knob {
            "library" => {
                let present = self.target.libraries.iter().filter(|(_, version)| version.is_ok());
                let mut names: Vec<&str> = present.map(|(library, _)| library.name()).collect();
                names.insert(names.len().min(1), Library::Generated.name());
                words(&names)
            }
            "effort" if library == Some(Library::Fftw) => words(&["measure", "estimate", "patient", "exhaustive"]),
            "split" if generates => numbers(self.splits(Self::radices(values)?.as_deref())),
            "radices" => {
                let lists = lengths.map(|it| factors::shortlist(it.into_iter().flatten(), self.target.shortlist));
                lists.unwrap_or(vec![Vec::new()]).into_iter().map(|list| Value::List(numbers(list).into())).collect()
            }
            "width" if on_cpu => numbers(self.widths(&lengths.unwrap_or_default()).into_iter().take(2).map(|it| it.1)),
            "prefetch" if on_cpu => vec![true.into(), false.into()],
            "threads" if on_gpu => numbers(self.legs(values)?.map_or(vec![1], |legs| gpu::thread_counts(&legs))),
            "transforms" if on_gpu => {
                let threads: u64 = parameter(values, "threads", WHOLE)?.unwrap_or(1);
                // The nearest below and above each bound stay in, to show why they are rejected.
                let sizes = [128, 256, 64, 512, 32, 1_024].into_iter().chain(self.bounds);
                let mut counts: Vec<u64> = Vec::new();
                for count in sizes.map(|size| {
                    if size == self.bounds[0] { size.div_ceil(threads.max(1)) } else { size / threads.max(1) }
                }) {
                    counts.extend((!counts.contains(&count.max(1))).then_some(count.max(1)));
                }
                numbers(counts)
            }
            "layout" if on_gpu => words(&["planar", "halved", "interleaved"]),
            "effort" | "layout" => words(&["none"]),
            "prefetch" => vec![false.into()],
            _ => numbers([0]),
        })
    }

    /// The likeliest first lengths for the last dimension, 0 for leaving it whole.
    fn splits(&self, radices: Option<&[u64]>) -> Vec<u64> {
        let last = self.problem.length[self.problem.length.len() - 1];
        let divisors = (2..=last.isqrt()).filter(|low| last.is_multiple_of(*low)).flat_map(|low| [low, last / low]);
        let guess = |split| {
            let lengths = leg_lengths(&self.problem, self.on_cpu(), split).ok()?;
            radices.map_or(Ok(()), |radices| deal(&lengths, radices).map(drop)).ok()?;
            let cost = if self.on_cpu() { self.widths(&lengths)[0].0 } else { self.launch_cost(&lengths) };
            Some((cost, split))
        };
        let mut ranked: Vec<(f64, u64)> = [0].into_iter().chain(divisors).filter_map(guess).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.dedup();
        let Some((least, _)) = ranked.first().copied() else { return vec![0] };
        ranked.into_iter().take(4).filter(|(cost, _)| *cost < 1.6 * least).map(|(_, split)| split).collect()
    }

    /// Each width with a guess at its time, the best first. Idle lanes and legs beyond the first cache cost.
    fn widths(&self, lengths: &[Vec<u64>]) -> Vec<(f64, u64)> {
        const TRANSFERS: f64 = 2.0;
        let (sweeps, bytes) = (Sweep::all(&self.problem), self.problem.precision.bytes());
        let cost = |width: u64| {
            let leg = |length: u64, lanes: u64, lines: u64| {
                let passes = factors::sorted_lists(length).first().map_or(0.0, |list| factors::cost(list));
                let overflow = ((4 * length * width * bytes) as f64 / 32_768.0).log2().max(0.0);
                let vectors = (lanes.div_ceil(width) * length) as f64 * (lines / lanes) as f64;
                vectors * (passes + TRANSFERS) * (1.0 + 0.25 * overflow) * (1.0 + (width * bytes) as f64 / 256.0)
            };
            let sweep = |sweep: &Sweep| match lengths.get(sweep.axis).map(Vec::as_slice) {
                Some(&[a, b]) => leg(a, b, product([b, sweep.lines()])) + leg(b, a, product([a, sweep.lines()])),
                Some(&[whole]) => {
                    leg(whole, sweep.loops[cpu::lane_loop(sweep, width)].count.min(1 << 20), sweep.lines())
                }
                _ => 0.0,
            };
            (sweeps.iter().map(sweep).sum::<f64>(), width)
        };
        let fitting = [16, 8, 4, 2].into_iter().filter(|width| width * bytes <= self.target.vector_bytes);
        let mut ranked: Vec<(f64, u64)> = fitting.map(cost).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked
    }

    /// On a GPU each leg is a trip through memory, and must fit in local memory.
    fn launch_cost(&self, lengths: &[Vec<u64>]) -> f64 {
        let excess = |length: u64| ((length * self.problem.precision.bytes()) as f64 / 16_384.0).max(1.0);
        lengths[lengths.len() - 1].iter().map(|length| excess(*length).powi(2) + (*length as f64).sqrt() / 1e3).sum()
    }

    fn judge(&self, values: &Bindings) -> Result<Verdict> {
        let library = Self::library(values)?.unwrap_or(Library::Generated);
        let plan = match library {
            Library::Generated => return self.design(values),
            Library::Rustfft => Plan::Rustfft,
            Library::Cufft => Plan::Cufft,
            Library::Fftw => {
                let effort = parameter(values, "effort", "\"estimate\", \"measure\", \"patient\" or \"exhaustive\"")?;
                Plan::Fftw(effort.unwrap_or(super::Effort::Measure))
            }
        };
        Ok(match self.target.libraries.iter().find(|(known, _)| *known == library) {
            Some((_, version)) => version.clone().map(|_| plan),
            None => Err(format!("{} doesn't run on the device {}", library.name(), self.target.device.api.name())),
        })
    }

    fn design(&self, values: &Bindings) -> Result<Verdict> {
        let legs = match self.legs(values)? {
            Ok(legs) => legs,
            Err(reason) => return Ok(Err(reason)),
        };
        let whole = |name| parameter::<u64>(values, name, WHOLE).map(Option::unwrap_or_default);
        if self.on_cpu() {
            let (width, prefetch) = (whole("width")?, parameter(values, "prefetch", "true or false")?);
            let mapping = Mapping::Vectors(Vectors { width, prefetch: prefetch.unwrap_or(false) });
            return Ok(match width {
                2 | 4 | 8 | 16 if width * self.problem.precision.bytes() <= 64 => {
                    Ok(Plan::Generated(Design { legs, mapping }))
                }
                _ => Err(format!("a width of {width} isn't a power of two from 2 up to 64 bytes")),
            });
        }
        let layout = parameter(values, "layout", "\"interleaved\", \"planar\" or \"halved\"")?;
        let threads = Threads {
            is_cuda: self.target.device.api == Api::Cuda,
            threads: whole("threads")?,
            transforms: whole("transforms")?,
            layout: layout.unwrap_or(super::plan::LocalLayout::Planar),
        };
        let design = Design { legs, mapping: Mapping::Threads(threads) };
        let checked =
            gpu::check(&design, threads, self.problem.precision, self.bounds, self.target.device.shared_memory);
        Ok(checked.map(|()| Plan::Generated(design)))
    }
}
