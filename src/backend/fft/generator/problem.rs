//! An FFT problem: the transform and the layout of its data, as read from a point's parameters. It says nothing about
//! how the transform is computed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::{parameter, product};
use crate::backend::device::protocol::ElementType;
use crate::config::document::OneOrMany;
use crate::model::{Bindings, Error, Result, Value, describe_bindings};

/// The parameters that describe a problem.
pub const NAMES: [&str; 10] =
    ["length", "batch", "direction", "real", "inplace", "precision", "istride", "idist", "ostride", "odist"];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Single,
    Double,
}

/// A batch of transforms of the same shape. Neither direction scales its result.
///
/// The spectrum of real data is Hermitian, so only its first `n / 2 + 1` values along the last dimension are stored. A
/// forward real transform writes those, and a backward one reads them. The real array is called the signal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FftProblem {
    /// The length of each dimension, with the slowest-varying first.
    pub length: Vec<u64>,
    pub batch: u64,
    pub direction: Direction,
    pub real: bool,
    pub inplace: bool,
    pub precision: Precision,
    pub input: Layout,
    pub output: Layout,
}

impl Direction {
    /// The sign of the exponent.
    pub fn sign(self) -> i32 {
        if self == Self::Forward { -1 } else { 1 }
    }

    pub fn reversed(self) -> Self {
        if self == Self::Forward { Self::Backward } else { Self::Forward }
    }
}

impl Precision {
    pub fn element_type(self) -> ElementType {
        if self == Self::Single { ElementType::F32 } else { ElementType::F64 }
    }

    pub fn bytes(self) -> u64 {
        self.element_type().bytes() as u64
    }

    pub fn c_type(self) -> &'static str {
        if self == Self::Single { "float" } else { "double" }
    }

    /// A number as a C literal of this precision, with enough digits to be exact.
    pub fn literal(self, number: f64) -> String {
        if self == Self::Single { format!("{:?}f", number as f32) } else { format!("{number:?}") }
    }
}

/// The strides of one array and the distance between its transforms. `None` stands for packed.
#[derive(Clone)]
struct Spacing {
    strides: Option<Vec<u64>>,
    distance: Option<u64>,
}

impl Spacing {
    fn read(values: &Bindings, [stride, distance]: [&str; 2], rank: usize) -> Result<Self> {
        let mut given = values.clone();
        given.retain(|_, value| value.as_str() != Some("packed"));
        let strides: Option<OneOrMany<u64>> =
            parameter(&given, stride, "a whole number, a list of them or \"packed\"")?;
        let strides = strides.map(|strides| strides.as_slice().to_vec());
        if strides.as_ref().is_some_and(|strides| strides.len() != 1 && strides.len() != rank) {
            return Err(Error::input(format!("`{stride}` needs one stride for each dimension, or only the last")));
        }
        Ok(Self { strides, distance: parameter(&given, distance, "a whole number or \"packed\"")? })
    }

    /// Takes what isn't set from the other array of an in-place transform. `scale` converts a number of the other
    /// array's elements to this array's. The last stride is copied unscaled.
    fn or(self, other: &Self, scale: fn(u64) -> u64) -> Self {
        let scaled = |strides: &Vec<u64>| {
            let (outer, last) = strides.split_at(strides.len() - 1);
            outer.iter().copied().map(scale).chain([last[0]]).collect()
        };
        Self {
            strides: self.strides.or(other.strides.as_ref().map(scaled)),
            distance: self.distance.or(other.distance.map(scale)),
        }
    }
}

impl FftProblem {
    /// Reads a problem from the parameters in [`NAMES`]. An error says which problem it is about.
    pub fn read(values: &Bindings) -> Result<Self> {
        Self::parse(values).map_err(|error| {
            let is_default = |value: &Value| value.as_str() == Some("packed") || *value == Value::Bool(false);
            let relevant = values.iter().filter(|(name, value)| NAMES.contains(&name.as_str()) && !is_default(value));
            error.with_context(format!("the problem {}", describe_bindings(relevant)).trim())
        })
    }

    fn parse(values: &Bindings) -> Result<Self> {
        let length: OneOrMany<u64> = parameter(values, "length", "a whole number from 1, or a list of 1 to 3")?
            .ok_or_else(|| Error::input("it has no `length`").help("write `length = 1024` first under [params]"))?;
        let length = length.as_slice().to_vec();
        let batch = parameter(values, "batch", "a whole number from 1")?.unwrap_or(1);
        if !(1..=3).contains(&length.len()) {
            return Err(Error::input(format!("`length` has {} dimensions, and may have 1 to 3", length.len())));
        }
        if length.contains(&0) || batch == 0 {
            let name = if batch == 0 { "batch" } else { "length" };
            return Err(Error::input(format!("a `{name}` of 0 leaves nothing to transform")).help("make it 1 or more"));
        }
        let direction = parameter(values, "direction", "\"forward\" or \"backward\"")?.unwrap_or(Direction::Forward);
        let precision = parameter(values, "precision", "\"single\" or \"double\"")?.unwrap_or(Precision::Single);
        let real = parameter(values, "real", "true or false")?.unwrap_or(false);
        let inplace = parameter(values, "inplace", "true or false")?.unwrap_or(false);
        let [mut signal, mut spectrum] = [
            Spacing::read(values, ["istride", "idist"], length.len())?,
            Spacing::read(values, ["ostride", "odist"], length.len())?,
        ];
        if direction == Direction::Backward {
            std::mem::swap(&mut signal, &mut spectrum);
        }
        if inplace {
            signal = signal.or(&spectrum, if real { |complex| complex.saturating_mul(2) } else { |same| same });
            spectrum = spectrum.or(&signal, if real { |reals| reals / 2 } else { |same| same });
        }
        let (last, mut spectrum_extents) = (length[length.len() - 1], length.clone());
        let spectrum_row = if real { last / 2 + 1 } else { last };
        spectrum_extents[length.len() - 1] = spectrum_row;
        let layout = |extents: &[u64], row, spacing: Spacing, is_complex| {
            Layout::new(batch, extents, row, spacing.strides.as_deref().unwrap_or(&[1]), spacing.distance, is_complex)
        };
        // In place, a real row is padded to the size of the complex row that replaces it.
        let signal =
            layout(&length, if real && inplace { spectrum_row.saturating_mul(2) } else { last }, signal, !real);
        let spectrum = layout(&spectrum_extents, spectrum_row, spectrum, true);
        let (input, output) = if direction == Direction::Forward { (signal, spectrum) } else { (spectrum, signal) };
        let problem = Self { length, batch, direction, real, inplace, precision, input, output };
        problem.check_layouts().map(|()| problem)
    }

    /// Rejects arrays whose elements overlap, and in-place layouts in which the input and the output don't line up.
    fn check_layouts(&self) -> Result<()> {
        let starts_agree = (0..self.length.len() + usize::from(!self.real)).all(|index| {
            let [from, to] = [&self.input, &self.output]
                .map(|it| it.dimensions[index].stride.saturating_mul(it.numbers_per_element()));
            from == to || self.input.dimensions[index].count == 1
        });
        let rows_are_dense = [&self.input, &self.output].iter().all(|it| it.dimensions[self.length.len()].stride == 1);
        if self.inplace && !(starts_agree && (rows_are_dense || !self.real)) {
            return Err(Error::input("this layout is impossible in place").help(if self.real {
                "the last stride must be 1, and the real array's other strides and its distance twice the complex one's"
            } else {
                "give the input and the output the same strides and distance"
            }));
        }
        let sides =
            [("input", &self.input, "`istride` and `idist`"), ("output", &self.output, "`ostride` and `odist`")];
        match sides.into_iter().find(|(_, layout, _)| layout.overlaps()) {
            Some((side, ..)) if self.inplace && self.real && !self.signal().overlaps() => {
                Err(Error::input(format!("this layout is impossible in place: the {side}'s rows overlap"))
                    .help("leave room for `2 * (n // 2 + 1)` real numbers in each row"))
            }
            Some((side, _, keys)) => Err(Error::input(format!("the strides of its {side} overlap"))
                .help(format!("choose {keys} so that each step clears all that the smaller ones span"))),
            None => Ok(()),
        }
    }

    /// The layout of the forward transform's input, which is the real array of a real transform.
    fn signal(&self) -> &Layout {
        if self.direction == Direction::Forward { &self.input } else { &self.output }
    }

    /// The number of points in one transform.
    pub fn points(&self) -> u64 {
        product(self.length.iter().copied())
    }

    /// The conventional operation count for the whole batch, 5 N log₂ N for each complex transform and half that for a
    /// real one, whatever a plan really does.
    #[cfg(feature = "engine")]
    pub fn flops(&self) -> f64 {
        let points = self.points() as f64;
        (if self.real { 2.5 } else { 5.0 }) * points * points.log2() * self.batch as f64
    }

    /// Whether a plan must preserve the input. A backward real transform may overwrite it, as in FFTW and cuFFT.
    pub fn keeps_input(&self) -> bool {
        !(self.inplace || (self.real && self.direction == Direction::Backward))
    }

    /// The lengths of the input and output arrays in floating-point numbers. In place, they are the same array.
    pub fn array_lengths(&self) -> [u64; 2] {
        let spans = [self.input.span(), self.output.span()];
        if self.inplace { [spans[0].max(spans[1]); 2] } else { spans }
    }
}

/// A name that can be part of a C identifier: `64x32_sp_op_real_fwd_batch_100`.
impl fmt::Display for FftProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = self.length.iter().map(u64::to_string).collect::<Vec<_>>().join("x");
        let precision = if self.precision == Precision::Single { "sp" } else { "dp" };
        let placement = if self.inplace { "ip" } else { "op" };
        let kind = if self.real { "real" } else { "complex" };
        let direction = if self.direction == Direction::Forward { "fwd" } else { "bwd" };
        write!(f, "{length}_{precision}_{placement}_{kind}_{direction}_batch_{}", self.batch)
    }
}
