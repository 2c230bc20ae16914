//! The Rust types of array elements, for code that is generic over an array's element type.

use bytemuck::{Pod, bytes_of};
use half::{bf16, f16};

/// A number that an array can hold.
pub trait Element: Pod + PartialEq + Send + Sync + std::fmt::Display {
    /// The value that fills an output before a kernel runs, so that unwritten elements can be found. It is a NaN, or an
    /// integer that is unlikely to be a result.
    const POISON: Self;
    /// Whether finding [`Self::POISON`] shows a missing write. In an integer of 1 or 2 bytes it is a plausible result.
    const HAS_DISTINCT_POISON: bool = size_of::<Self>() >= 4;

    fn to_f64(self) -> f64;
    fn from_f64(number: f64) -> Self;

    /// Compares bits, since a NaN isn't equal to itself.
    fn is_poison(self) -> bool {
        bytes_of(&self) == bytes_of(&Self::POISON)
    }

    fn is_unwritten(self) -> bool {
        Self::HAS_DISTINCT_POISON && self.is_poison()
    }
}

macro_rules! impl_element {
    ($($type:ty = $poison:expr),*) => {$(
        impl Element for $type {
            const POISON: Self = $poison;

            fn to_f64(self) -> f64 {
                self as f64
            }

            fn from_f64(number: f64) -> Self {
                number as Self
            }
        }
    )*};
}

impl_element!(f32 = f32::from_bits(0x7fde_dede), f64 = f64::from_bits(0x7ffe_dede_dede_dede));
impl_element!(i8 = 0x5e, i16 = 0x5ede, i32 = 0x5ede_dede, i64 = 0x5ede_dede_dede_dede);
impl_element!(u8 = 0xde, u16 = 0xdede, u32 = 0xdede_dede, u64 = 0xdede_dede_dede_dede);

macro_rules! impl_half {
    ($($type:ty = $poison:expr),*) => {$(
        impl Element for $type {
            const POISON: Self = Self::from_bits($poison);
            const HAS_DISTINCT_POISON: bool = true;

            fn to_f64(self) -> f64 {
                self.into()
            }

            fn from_f64(number: f64) -> Self {
                <$type>::from_f64(number)
            }
        }
    )*};
}

impl_half!(f16 = 0x7ede, bf16 = 0x7fde);

/// `with_type!(kind, f(x))` calls `f::<T>(x)`, where `T` is the Rust type for the element type `kind`.
macro_rules! with_type {
    ($kind:expr, $function:ident($($argument:expr),*)) => {{
        use $crate::backend::device::protocol::ElementType;
        match $kind {
            ElementType::F16 => $function::<half::f16>($($argument),*),
            ElementType::Bf16 => $function::<half::bf16>($($argument),*),
            ElementType::F32 => $function::<f32>($($argument),*),
            ElementType::F64 => $function::<f64>($($argument),*),
            ElementType::I8 => $function::<i8>($($argument),*),
            ElementType::I16 => $function::<i16>($($argument),*),
            ElementType::I32 | ElementType::Pass => $function::<i32>($($argument),*),
            ElementType::I64 => $function::<i64>($($argument),*),
            ElementType::U8 => $function::<u8>($($argument),*),
            ElementType::U16 => $function::<u16>($($argument),*),
            ElementType::U32 => $function::<u32>($($argument),*),
            ElementType::U64 => $function::<u64>($($argument),*),
        }
    }};
}
pub(crate) use with_type;
