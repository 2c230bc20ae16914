//! The types of kernel arguments. A [`DataType`] is one number of an [`ElementType`], or several in a [`Packing`].

use std::fmt;

use half::{bf16, f16};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::Value;

/// The type of one number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ElementType {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    /// The index of the pass, as an `i32`.
    Pass,
}

impl ElementType {
    const NUMBERS: [Self; 12] = {
        use ElementType::*;
        [F16, Bf16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64]
    };

    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 | Self::Pass => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        self.epsilon().is_some()
    }

    /// For a floating-point type, the distance from 1 to the next number.
    pub fn epsilon(self) -> Option<f64> {
        match self {
            Self::F16 => Some(f16::EPSILON.into()),
            Self::Bf16 => Some(bf16::EPSILON.into()),
            Self::F32 => Some(f32::EPSILON.into()),
            Self::F64 => Some(f64::EPSILON),
            _ => None,
        }
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Converts a number to this type and returns its bits, or `None` if it doesn't fit.
    pub fn encode(self, value: &Value) -> Option<u64> {
        let integer = match (self, value) {
            (Self::F16, _) => {
                let number = f16::from_f64(value.as_f64()?);
                return number.is_finite().then_some(number.to_bits().into());
            }
            (Self::Bf16, _) => {
                let number = bf16::from_f64(value.as_f64()?);
                return number.is_finite().then_some(number.to_bits().into());
            }
            (Self::F32, _) => {
                let number = value.as_f64()? as f32;
                return number.is_finite().then_some(number.to_bits().into());
            }
            (Self::F64, _) => return value.as_f64().map(f64::to_bits),
            (_, Value::Int(integer)) => i128::from(*integer),
            (_, Value::Bool(flag)) => i128::from(*flag),
            (_, Value::Float(number)) if number.fract() == 0.0 => *number as i128,
            _ => return None,
        };
        let span = 1_i128 << (8 * self.bytes());
        (if self.is_unsigned() { 0..span } else { -span / 2..span / 2 }).contains(&integer).then_some(integer as u64)
    }
}

/// How several numbers that lie side by side make one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    /// The real part, and then the imaginary part.
    Complex,
    /// A vector with this many components.
    Vector(u8),
}

/// The type of a scalar argument, or of an array's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(rename = "Type", schema_with = "DataType::schema", !try_from)]
pub struct DataType {
    pub kind: ElementType,
    pub packing: Option<Packing>,
}

impl DataType {
    /// The vector widths of OpenCL, which include those of CUDA and HIP, and 1 so that a tuned width can be that.
    const WIDTHS: [u8; 6] = [1, 2, 3, 4, 8, 16];

    /// How many numbers one value holds.
    pub fn components(self) -> usize {
        match self.packing {
            None => 1,
            Some(Packing::Complex) => 2,
            Some(Packing::Vector(width)) => width.into(),
        }
    }

    pub fn bytes(self) -> usize {
        self.kind.bytes() * self.components()
    }

    fn schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let numbers = ElementType::NUMBERS.map(ElementType::name);
        let vector = format!("^({})x({})$", numbers.join("|"), Self::WIDTHS.map(|width| width.to_string()).join("|"));
        let names = [&numbers[..], &["c64", "c128", "pass"].map(String::from)].concat();
        schemars::json_schema!({
            "anyOf": [{ "type": "string", "enum": names }, { "type": "string", "pattern": vector }]
        })
    }
}

impl TryFrom<String> for DataType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let number = |name: &str| ElementType::NUMBERS.into_iter().find(|kind| kind.name() == name);
        let vector = |(kind, width): (&str, &str)| {
            let width = Self::WIDTHS.into_iter().find(|known| known.to_string() == width)?;
            Some((number(kind)?, Some(Packing::Vector(width))))
        };
        let found = match name.as_str() {
            "pass" => Some((ElementType::Pass, None)),
            "c64" => Some((ElementType::F32, Some(Packing::Complex))),
            "c128" => Some((ElementType::F64, Some(Packing::Complex))),
            name => name.split_once('x').map_or_else(|| Some((number(name)?, None)), vector),
        };
        found.map(|(kind, packing)| Self { kind, packing }).ok_or_else(|| {
            format!(
                "unknown type `{name}`; the types are {}, the complex c64 and c128, vectors of 1, 2, 3, 4, 8 or 16 \
                 numbers such as f32x4, and pass",
                ElementType::NUMBERS.map(ElementType::name).join(", ")
            )
        })
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.packing {
            None => f.write_str(&self.kind.name()),
            Some(Packing::Complex) => write!(f, "c{}", 8 * self.bytes()),
            Some(Packing::Vector(width)) => write!(f, "{}x{width}", self.kind.name()),
        }
    }
}
