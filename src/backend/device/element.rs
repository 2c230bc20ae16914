//! The Rust types of array elements, for code that is generic over an array's element type.

use bytemuck::{Pod, bytes_of};

/// A number that an array can hold.
pub trait Element: Pod + PartialEq + Send + Sync + std::fmt::Display {
    /// The value that fills an output before a kernel runs, so that unwritten elements can be found. It is a NaN, or an
    /// integer that is unlikely to be a result.
    const POISON: Self;

    fn to_f64(self) -> f64;
    fn from_f64(number: f64) -> Self;

    /// Compares bits, since a NaN isn't equal to itself.
    fn is_poison(self) -> bool {
        bytes_of(&self) == bytes_of(&Self::POISON)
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

/// `with_type!(kind, f(x))` calls `f::<T>(x)`, where `T` is the Rust type for the element type `kind`.
macro_rules! with_type {
    ($kind:expr, $function:ident($($argument:expr),*)) => {{
        use $crate::backend::device::protocol::ElementType;
        match $kind {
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
