//! The encoding that [`Key::of`](super::Key::of) falls back on for values that JSON can't express.
//!
//! Each value becomes a list of parts: the name of the serde method that it called, then its contents. Every part is
//! prefixed with its length, so different lists give different text. Unlike the common binary formats, this one sorts
//! maps, so that a `HashMap` has one encoding, and it continues past an element that fails to serialise, so that the
//! rest of the value still counts. The text feeds stored hashes and must not change.

use serde::de::value::Error;
use serde::{Serialize, ser};

/// Encodes any value. One whose `Serialize` implementation fails is represented by the error's message.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> String {
    value.serialize(Parts(Vec::new())).unwrap_or_else(|error| Parts(vec!["error".into(), error.to_string()]).into())
}

struct Parts(Vec<String>);

impl From<Parts> for String {
    fn from(parts: Parts) -> Self {
        parts.0.iter().map(|part| format!("{}:{part}", part.len())).collect()
    }
}

/// Defines `Serializer` methods from their signatures and the parts that they record. Those that return `String` are
/// complete values, and those that return `Self` open a collection.
macro_rules! methods {
    ($($name:ident($type:ty)),*) => { methods! { $($name(value: $type) -> String = [value];)* } };
    ($($name:ident $(<$t:ident>)? ($($arg:tt: $type:ty),*) -> $output:ty = [$($part:expr),*];)*) => {$(
        fn $name $(<$t: Serialize + ?Sized>)? (self, $($arg: $type),*) -> Result<$output, Error> {
            Ok(Parts(vec![stringify!($name).into(), $($part.to_string()),*]).into())
        }
    )*};
}

impl ser::Serializer for Parts {
    type Ok = String;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    methods! {
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128),
        serialize_f32(f32), serialize_f64(f64), serialize_bool(bool), serialize_char(char), serialize_str(&str)
    }
    methods! {
        serialize_bytes(bytes: &[u8]) -> String = [bytes.escape_ascii()];
        serialize_none() -> String = [];
        serialize_some<T>(value: &T) -> String = [encode(value)];
        serialize_unit() -> String = [];
        serialize_unit_struct(_: &str) -> String = [];
        serialize_unit_variant(_: &str, _: u32, variant: &str) -> String = [variant];
        serialize_newtype_struct<T>(_: &str, value: &T) -> String = [encode(value)];
        serialize_newtype_variant<T>(_: &str, _: u32, variant: &str, value: &T) -> String = [variant, encode(value)];
        serialize_seq(_: Option<usize>) -> Self = [];
        serialize_tuple(_: usize) -> Self = [];
        serialize_tuple_struct(_: &str, _: usize) -> Self = [];
        serialize_tuple_variant(_: &str, _: u32, variant: &str, _: usize) -> Self = [variant];
        serialize_map(_: Option<usize>) -> Self = [];
        serialize_struct(_: &str, _: usize) -> Self = [];
        serialize_struct_variant(_: &str, _: u32, variant: &str, _: usize) -> Self = [variant];
    }
}

/// Implements a collection's trait. Each method records its value, after the field's name if there is one. The function
/// after the semicolon, if any, is applied to the finished list of parts.
macro_rules! collection {
    ($trait:ident, $($method:ident($($field:ident)?)),+ $(; $finish:expr)?) => {
        impl ser::$trait for Parts {
            type Ok = String;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($field: &str,)? value: &T) -> Result<(), Error> {
                self.0.extend([$($field.into(),)? encode(value)]);
                Ok(())
            })+

            fn end(self) -> Result<String, Error> {
                Ok($($finish)?(self).into())
            }
        }
    };
}

collection!(SerializeSeq, serialize_element());
collection!(SerializeTuple, serialize_element());
collection!(SerializeTupleStruct, serialize_field());
collection!(SerializeTupleVariant, serialize_field());
collection!(SerializeStruct, serialize_field(name));
collection!(SerializeStructVariant, serialize_field(name));
collection!(SerializeMap, serialize_key(), serialize_value(); sort_entries);

/// Sorts a map's parts, which are the method's name followed by keys and values in turn.
fn sort_entries(mut map: Parts) -> Parts {
    map.0[1..].as_chunks_mut::<2>().0.sort();
    map
}
