//! The content hash that identifies points, builds and files.

use std::{fmt, io};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A hash of content: the first 64 bits of its BLAKE3 digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, JsonSchema)]
pub struct Key(#[schemars(with = "String", pattern("^[0-9a-f]{16}$"))] pub(crate) u64);

impl Key {
    /// Hashes a value's JSON form. In that form the order of a map's entries matters, so prefer a `BTreeMap` to a
    /// `HashMap`.
    ///
    /// A value that JSON can't express, such as a map with tuple keys, is hashed in another encoding that also tells
    /// different values apart. The exception is a part that refuses to serialise at all, as a `Path` that isn't UTF-8
    /// does: only its position and its error message count. Pass `path.as_os_str()` to hash such a path's bytes.
    pub fn of(content: &impl Serialize) -> Self {
        // The fallback starts with `14:serialize_` or the like, so it is never valid JSON.
        Self::of_bytes(&serde_json::to_vec(content).unwrap_or_else(|_| super::encoding::encode(content).into_bytes()))
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::from_digest(blake3::hash(bytes))
    }

    /// Hashes everything that `reader` yields, without holding it all in memory.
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

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashMap, HashSet};
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

    use super::Key;

    #[test]
    fn json_values_keep_the_keys_of_the_first_release() {
        assert_eq!(Key::of(&("é\n", -1, 0.1, [Some(true), None])).to_string(), "18fee47f118638e7");
        assert_eq!(Key::of(&BTreeMap::from([(2, "b"), (1, "a")])).to_string(), "3051ea308a570c64");
        assert_eq!(Key::of(&Path::new("a/b.c")).to_string(), "60351cab9abf4efb");
        assert_eq!(Key::of(&serde_json::json!({"z": 1, "a": [1e300, u64::MAX]})).to_string(), "d0786d9684f157c2");
        assert_eq!(Key::of(&(Key(1), f64::NAN)).to_string(), "7e37aa085567c0ee");
    }

    #[test]
    fn maps_with_tuple_keys_have_distinct_and_stable_keys() {
        let entries = [(("a", "b"), None), (("ab", ""), None), (("a", "b"), Some(None)), (("a", "b"), Some(Some(1)))];
        assert_eq!(HashSet::from(entries.map(|entry| Key::of(&BTreeMap::from([entry])))).len(), entries.len());
        let entries = || (0..50).map(|n| ((n, n), n));
        assert_eq!(Key::of(&entries().collect::<HashMap<_, _>>()), Key::of(&entries().collect::<BTreeMap<_, _>>()));
        let text = b"13:serialize_map44:15:serialize_tuple23:14:serialize_bool4:true17:14:serialize_unit";
        assert_eq!(Key::of(&BTreeMap::from([((true,), ())])), Key::of_bytes(text));
    }

    #[test]
    fn a_path_that_is_not_utf8_does_not_hide_the_rest_of_the_value() {
        let path = Path::new(OsStr::from_bytes(b"caf\xe9"));
        assert_eq!(HashSet::from([(1, path, 1), (2, path, 1), (1, path, 2)].map(|value| Key::of(&value))).len(), 3);
        assert_ne!(Key::of(&path.as_os_str()), Key::of(&OsStr::from_bytes(b"caf\xe8")));
    }
}
