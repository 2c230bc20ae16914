use std::borrow::Cow;
use std::{fmt, io};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A hash of content: the first 64 bits of its BLAKE3 digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Key(pub(crate) u64);

impl Key {
    /// The key of a value's JSON form.
    pub fn of(content: &impl Serialize) -> Self {
        // Only a path that isn't UTF-8 fails to serialise, and paths come from TOML, which is.
        Self::of_bytes(&serde_json::to_vec(content).unwrap_or_default())
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::from_digest(blake3::hash(bytes))
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<Self> {
        Ok(Self::from_digest(blake3::Hasher::new().update_reader(reader)?.finalize()))
    }

    fn from_digest(digest: blake3::Hash) -> Self {
        Self(u64::from_be_bytes(std::array::from_fn(|index| digest.as_bytes()[index])))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Hex;
        impl de::Visitor<'_> for Hex {
            type Value = Key;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("16 hexadecimal digits")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Key, E> {
                u64::from_str_radix(text, 16).map(Key).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Hex)
    }
}

impl JsonSchema for Key {
    fn schema_name() -> Cow<'static, str> {
        "Key".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": "^[0-9a-f]{16}$" })
    }
}
