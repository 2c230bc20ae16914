//! The tuning space of one problem: the values worth trying for each parameter, and the plan for a choice of values.

use super::convolution::Algorithm;
use super::factors::Registers;
use super::lengths::{self, Decomposition, LegLengths};
use super::plan::{Design, FftLibrary, FftPlan, Leg, LocalLayout, Mapping, Threads, Traffic, Vectors, assign_radices};
use super::problem::FftProblem;
use super::{factors, gpu, heuristics, parameter};
use crate::backend::device::protocol::{Api, DeviceInfo};
use crate::model::{Bindings, Result, Value};

/// The parameters that choose a plan. The values offered for each depend on those before it.
pub const PLAN_PARAMETERS: [&str; 10] =
    ["library", "effort", "convolution", "split", "radices", "width", "traffic", "threads", "transforms", "layout"];

/// The values of the parameter `convolution`.
const CONVOLUTIONS: [(&str, Option<Algorithm>); 3] =
    [("none", None), ("rader", Some(Algorithm::Rader)), ("bluestein", Some(Algorithm::Bluestein))];
/// The most threads that a plan for a CPU may have.
const MAX_CPU_THREADS: u64 = 1_024;
const WHOLE_NUMBER: &str = "a whole number";

/// The device that plans are made for, and the libraries that are installed for it.
#[derive(Debug, Clone)]
pub struct FftTarget {
    pub device: DeviceInfo,
    /// Bytes in the CPU's widest vector.
    pub vector_bytes: u64,
    /// The libraries for this kind of device, with the default first. Each has its version, or how to install it.
    pub libraries: Vec<(FftLibrary, Result<String, String>)>,
    /// How many lists of radices are offered for a split.
    pub shortlist: usize,
}

/// The possible plans for one problem on one target.
pub struct Candidates<'a> {
    pub problem: FftProblem,
    target: &'a FftTarget,
    /// The fewest and the most threads in a GPU block, from `min_wgs` and `max_wgs`.
    block_bounds: [u64; 2],
}

/// A choice, or why well-formed values don't make one. A malformed value is an error in a `Result` around it.
type OrRejection<T> = Result<T, String>;
/// The legs of each dimension.
type Legs = Vec<Vec<Leg>>;

fn numbers(numbers: impl IntoIterator<Item = u64>) -> Vec<Value> {
    numbers.into_iter().map(|number| Value::from(number as usize)).collect()
}

/// The value of `convolution`, if it is set to one of [`CONVOLUTIONS`].
fn convolution(values: &Bindings) -> Option<Option<Algorithm>> {
    let word = values.get("convolution")?.as_str()?;
    CONVOLUTIONS.into_iter().find_map(|(known, algorithm)| (known == word).then_some(algorithm))
}

/// The values without a `convolution` that means nothing to the generator, and so is the user's own parameter.
fn without_own_convolution(values: &Bindings) -> Bindings {
    let mut kept = values.clone();
    kept.retain(|name, _| name != "convolution" || convolution(values).is_some());
    kept
}

impl<'a> Candidates<'a> {
    pub fn new(values: &Bindings, target: &'a FftTarget) -> Result<Self> {
        let bound = |name, default| parameter(values, name, WHOLE_NUMBER).map(|bound| bound.unwrap_or(default));
        let max = bound("max_wgs", 512)?.min(target.device.max_threads);
        Ok(Self { problem: FftProblem::read(values)?, target, block_bounds: [bound("min_wgs", 64.min(max))?, max] })
    }

    /// The values worth trying for a parameter. The first is its default, which gives a valid plan if any does.
    pub fn offered_values(&self, name: &str, values: &Bindings) -> Result<Vec<Value>> {
        if name == "library" {
            return self.ranked_values(name, values);
        }
        let mut fixed = without_own_convolution(values);
        fixed.shift_remove(name);
        let (chosen, _) = self.fill_defaults(&fixed)?;
        fixed
            .extend(PLAN_PARAMETERS.iter().take_while(|it| **it != name).map(|it| ((*it).into(), chosen[*it].clone())));
        let mut offers = self.ranked_values(name, &fixed)?;
        offers.sort_by_key(|value| *value != chosen[name]);
        Ok(offers)
    }

    /// The plan for these values. A parameter that they leave out takes its default.
    pub fn plan(&self, values: &Bindings) -> Result<OrRejection<FftPlan>> {
        let mut values = without_own_convolution(values);
        // Setting any of the generator's parameters implies `library = "generated"`.
        let is_generated = convolution(&values).flatten().is_some()
            || PLAN_PARAMETERS[3..].iter().any(|name| values.contains_key(*name));
        if is_generated && !values.contains_key("library") {
            values.insert("library".into(), FftLibrary::Generated.name().into());
        }
        Ok(self.fill_defaults(&values)?.1)
    }

    /// How many of the CPU's threads the plan for these values may use, which is 1 on any other device. Stored plans
    /// may have 0, which also stands for 1.
    pub fn cpu_threads(&self, values: &Bindings) -> Result<u64> {
        let threads = parameter::<u64>(values, "threads", WHOLE_NUMBER)?;
        Ok(threads.filter(|_| self.on_cpu()).unwrap_or(1).max(1))
    }

    /// Whether the values are the generator's defaults for their `convolution`, `split` and `width`, and on a CPU their
    /// `threads`.
    pub fn is_default(&self, values: &Bindings) -> Result<bool> {
        let is_free = |name: &str| name == "width" || (name == "threads" && self.on_cpu());
        for name in PLAN_PARAMETERS[4..].iter().rev().filter(|name| values.contains_key(**name) && !is_free(name)) {
            if self.offered_values(name, values)?[0] != values[*name] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives each missing parameter its default, and returns the values with their plan. This is a backtracking search:
    /// a default is the first value that leads to a valid plan, or simply the first if none does.
    fn fill_defaults(&self, values: &Bindings) -> Result<(Bindings, OrRejection<FftPlan>)> {
        let Some(name) = PLAN_PARAMETERS.into_iter().find(|name| !values.contains_key(*name)) else {
            return Ok((values.clone(), self.make_plan(values)?));
        };
        let (mut first, mut attempt) = (None, values.clone());
        for value in self.ranked_values(name, values)? {
            attempt.insert(name.into(), value);
            let result = self.fill_defaults(&attempt)?;
            if result.1.is_ok() {
                return Ok(result);
            }
            first.get_or_insert(result);
        }
        Ok(first.unwrap_or((attempt, Err(format!("there is no value for `{name}`")))))
    }

    fn on_cpu(&self) -> bool {
        self.target.device.api == Api::Cpu
    }

    fn library(values: &Bindings) -> Result<Option<FftLibrary>> {
        parameter(values, "library", "\"generated\", \"rustfft\", \"fftw\", \"mkl\", \"cufft\" or \"hipfft\"")
    }

    fn radices(values: &Bindings) -> Result<Option<Vec<u64>>> {
        parameter(values, "radices", "a list of whole numbers; an axis of them is written like `[[8, 8], [16, 4]]`")
    }

    fn decomposition(&self, choice: Option<Algorithm>) -> Result<Decomposition<'_>, String> {
        Decomposition::new(&self.problem, self.on_cpu(), choice)
    }

    /// The lengths of the legs that these values leave to choose from, with the most promising first.
    fn lengths(&self, values: &Bindings) -> Result<OrRejection<Vec<LegLengths>>> {
        let (split, radices) = (parameter(values, "split", WHOLE_NUMBER)?, Self::radices(values)?);
        let decomposition = self.decomposition(convolution(values).flatten());
        Ok(decomposition.and_then(|it| it.lengths(split.unwrap_or(0), &radices.unwrap_or_default())))
    }

    /// The legs of each dimension, with the lengths that they were made for.
    fn legs(&self, values: &Bindings) -> Result<OrRejection<(Legs, LegLengths)>> {
        let radices = Self::radices(values)?.unwrap_or_default();
        let lengths = self.lengths(values)?.map(|mut lengths| lengths.swap_remove(0));
        Ok(lengths.and_then(|lengths| Ok((assign_radices(&lengths.legs, &radices)?, lengths))))
    }

    /// The values of `convolution` that are worth trying. Where the usual radices do, a convolution can't compete.
    fn convolutions(&self) -> Vec<&'static str> {
        let is_usual = self.problem.length.iter().all(|length| factors::is_smooth(*length, factors::MAX_USUAL_RADIX));
        let is_direct = is_usual && (self.on_cpu() || lengths::fits_gpu(&self.problem));
        let possible = CONVOLUTIONS.into_iter().filter(|(_, choice)| !is_direct && self.decomposition(*choice).is_ok());
        let words: Vec<_> = possible.map(|(word, _)| word).collect();
        if words.is_empty() { vec!["none"] } else { words }
    }

    /// The values of `split` that are worth trying. They fit any radices that the user set.
    fn splits(&self, decomposition: &Decomposition<'_>, radices: Option<&[u64]>) -> Vec<u64> {
        let lengths = |split| decomposition.lengths(split, radices.unwrap_or_default()).unwrap_or_default();
        let cost = |split| {
            let legs = lengths(split).into_iter().next()?.legs;
            radices.map(|radices| assign_radices(&legs, radices)).transpose().ok()?;
            Some(match self.on_cpu() {
                true => heuristics::widths(&self.problem, &legs, self.target.vector_bytes)[0].0,
                false => heuristics::gpu_cost(&self.problem, &legs),
            })
        };
        let whole: Vec<u64> = lengths(0).iter().filter_map(|it| Some(it.legs.last()?[0])).collect();
        heuristics::splits(&whole, cost)
    }

    /// The values for a parameter, with the most promising first. A parameter that doesn't apply has a single
    /// placeholder value, so the list is never empty.
    fn ranked_values(&self, name: &str, values: &Bindings) -> Result<Vec<Value>> {
        let library = Self::library(values)?;
        let is_generated = library == Some(FftLibrary::Generated);
        let decomposition = self.decomposition(convolution(values).flatten()).ok().filter(|_| is_generated);
        let generates = decomposition.is_some();
        let (on_cpu, on_gpu) = (generates && self.on_cpu(), generates && !self.on_cpu());
        let words = |words: &[&str]| words.iter().map(|word| Value::from(*word)).collect();
        Ok(match name {
            "library" => {
                let present = self.target.libraries.iter().filter(|(_, version)| version.is_ok());
                let mut names: Vec<&str> = present.map(|(library, _)| library.name()).collect();
                names.push(FftLibrary::Generated.name());
                words(&names)
            }
            "effort" if library == Some(FftLibrary::Fftw) => words(&["measure", "estimate", "patient", "exhaustive"]),
            "convolution" if is_generated => words(&self.convolutions()),
            "split" => {
                let radices = Self::radices(values)?;
                numbers(decomposition.map_or(vec![0], |it| self.splits(&it, radices.as_deref())))
            }
            "radices" => {
                let registers = if on_cpu { Registers::of_cpu(self.target.vector_bytes) } else { Registers::Many };
                let offered = self.lengths(values)?.ok().filter(|_| generates);
                let lists =
                    offered.map_or(vec![Vec::new()], |it| lengths::shortlist(&it, self.target.shortlist, registers));
                lists.into_iter().map(|list| Value::List(numbers(list).into())).collect()
            }
            "width" if on_cpu => {
                let legs = self.lengths(values)?.map(|mut lengths| lengths.swap_remove(0).legs);
                let widths = heuristics::widths(&self.problem, &legs.unwrap_or_default(), self.target.vector_bytes);
                numbers(widths.into_iter().take(2).map(|(_, width)| width))
            }
            "traffic" if on_cpu => words(heuristics::traffic(&self.problem)),
            "threads" if self.on_cpu() => numbers([1]),
            "threads" if on_gpu => numbers(self.legs(values)?.map_or(vec![1], |(legs, _)| gpu::thread_counts(&legs))),
            "transforms" if on_gpu => {
                let threads = parameter(values, "threads", WHOLE_NUMBER)?.unwrap_or(1).max(1);
                numbers(heuristics::transform_counts(threads, self.block_bounds))
            }
            "layout" if on_gpu => words(&["planar", "halved", "interleaved"]),
            "effort" | "convolution" | "traffic" | "layout" => words(&["none"]),
            _ => numbers([0]),
        })
    }

    /// The plan for values that set every parameter.
    fn make_plan(&self, values: &Bindings) -> Result<OrRejection<FftPlan>> {
        let library = Self::library(values)?.unwrap_or(FftLibrary::Generated);
        if self.cpu_threads(values)? > MAX_CPU_THREADS {
            return Ok(Err(format!("a plan for a CPU has at most {MAX_CPU_THREADS} threads")));
        }
        let plan = match library {
            FftLibrary::Generated => return self.design(values),
            FftLibrary::Rustfft => FftPlan::Rustfft,
            FftLibrary::Mkl => FftPlan::Mkl,
            FftLibrary::Cufft => FftPlan::Cufft,
            FftLibrary::Hipfft => FftPlan::Hipfft,
            FftLibrary::Fftw => {
                let effort = parameter(values, "effort", "\"estimate\", \"measure\", \"patient\" or \"exhaustive\"")?;
                FftPlan::Fftw(effort.unwrap_or(super::Effort::Measure))
            }
        };
        Ok(match self.target.libraries.iter().find(|(known, _)| *known == library) {
            Some((_, version)) => version.clone().map(|_| plan),
            None => Err(format!("{} doesn't run on the device {}", library.name(), self.target.device.api.name())),
        })
    }

    fn design(&self, values: &Bindings) -> Result<OrRejection<FftPlan>> {
        let (legs, convolutions) = match self.legs(values)? {
            Ok((legs, lengths)) => (legs, lengths.convolutions),
            Err(reason) => return Ok(Err(reason)),
        };
        let integer = |name| parameter::<u64>(values, name, WHOLE_NUMBER).map(Option::unwrap_or_default);
        if self.on_cpu() {
            let traffic = parameter(values, "traffic", "\"plain\", \"prefetch\" or \"stream\"")?;
            let (width, threads) = (integer("width")?, self.cpu_threads(values)?);
            let mapping = Mapping::Vectors(Vectors { width, traffic: traffic.unwrap_or(Traffic::Plain), threads });
            return Ok(match width {
                2 | 4 | 8 | 16 if width * self.problem.precision.bytes() <= 64 => {
                    Ok(FftPlan::Generated(Design { legs, convolutions, mapping }))
                }
                _ => Err(format!("a width of {width} isn't a power of two from 2 up to 64 bytes")),
            });
        }
        let layout = parameter(values, "layout", "\"interleaved\", \"planar\" or \"halved\"")?;
        let threads = Threads {
            is_cuda: self.target.device.api.has_cuda_syntax(),
            threads: integer("threads")?,
            transforms: integer("transforms")?,
            layout: layout.unwrap_or(LocalLayout::Planar),
        };
        let design = Design { legs, convolutions, mapping: Mapping::Threads(threads) };
        let checked =
            gpu::check(&design, threads, self.problem.precision, self.block_bounds, self.target.device.shared_memory);
        Ok(checked.map(|()| FftPlan::Generated(design)))
    }
}
