//! The values worth trying for each parameter of a plan, and the plan that a set of values makes.

use super::plan::{Design, Leg, Library, LocalLayout, Mapping, Plan, Threads, Traffic, Vectors, deal, leg_lengths};
use super::problem::Problem;
use super::{factors, gpu, parameter};
use crate::backend::device::protocol::{Api, DeviceInfo};
use crate::model::{Bindings, Result, Value};

/// The parameters of a plan. What is offered for each depends on those before it.
pub const KNOBS: [&str; 9] =
    ["library", "effort", "split", "radices", "width", "traffic", "threads", "transforms", "layout"];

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
    pub(super) target: &'a Target,
    /// On the threads in a block.
    pub(super) bounds: [u64; 2],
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

    /// Whether a design is the default for its split and width.
    pub fn is_default(&self, values: &Bindings) -> Result<bool> {
        for knob in KNOBS[3..].iter().rev().filter(|knob| values.contains_key(**knob) && **knob != "width") {
            if self.offers(knob, values)?[0] != values[*knob] {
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

    pub(super) fn on_cpu(&self) -> bool {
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
                names.push(Library::Generated.name());
                words(&names)
            }
            "effort" if library == Some(Library::Fftw) => words(&["measure", "estimate", "patient", "exhaustive"]),
            "split" if generates => numbers(self.splits(Self::radices(values)?.as_deref())),
            "radices" => {
                let lists = lengths.map(|it| factors::shortlist(it.into_iter().flatten(), self.target.shortlist));
                lists.unwrap_or(vec![Vec::new()]).into_iter().map(|list| Value::List(numbers(list).into())).collect()
            }
            "width" if on_cpu => numbers(self.widths(&lengths.unwrap_or_default()).into_iter().take(2).map(|it| it.1)),
            "traffic" if on_cpu => words(self.traffic()),
            "threads" if on_gpu => numbers(self.legs(values)?.map_or(vec![1], |legs| gpu::thread_counts(&legs))),
            "transforms" if on_gpu => {
                numbers(self.transform_counts(parameter(values, "threads", WHOLE)?.unwrap_or(1).max(1)))
            }
            "layout" if on_gpu => words(&["planar", "halved", "interleaved"]),
            "effort" | "traffic" | "layout" => words(&["none"]),
            _ => numbers([0]),
        })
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
            let traffic = parameter(values, "traffic", "\"plain\", \"prefetch\" or \"stream\"")?;
            let width = whole("width")?;
            let mapping = Mapping::Vectors(Vectors { width, traffic: traffic.unwrap_or(Traffic::Plain) });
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
            layout: layout.unwrap_or(LocalLayout::Planar),
        };
        let design = Design { legs, mapping: Mapping::Threads(threads) };
        let checked =
            gpu::check(&design, threads, self.problem.precision, self.bounds, self.target.device.shared_memory);
        Ok(checked.map(|()| Plan::Generated(design)))
    }
}
