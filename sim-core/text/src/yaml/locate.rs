//! Finding a value's place in the text. The parser tells places only with errors, so this walks
//! to the value and fails there.

use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The line and column of the value under `keys`, or else of the nearest one that contains it.
pub fn locate(text: &str, keys: &[String]) -> Option<(usize, usize)> {
    (0..=keys.len()).rev().find_map(|length| {
        let error =
            Seek::Value(&keys[..length]).deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
        error.location().map(|place| (place.line(), place.column()))
    })
}

#[derive(Clone, Copy)]
enum Seek<'a> {
    /// Fails at whatever lies under these keys.
    Value(&'a [String]),
    /// Says whether this is the first of these keys, and fails if it is also the last.
    Key(&'a [String]),
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = bool;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        match self {
            Seek::Value(_) => deserializer.deserialize_any(self),
            Seek::Key(_) => deserializer.deserialize_str(self),
        }
    }
}

/// The visits that are left out fail, which is right for a scalar on the way.
impl<'de> Visitor<'de> for Seek<'_> {
    type Value = bool;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("nothing")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<bool, E> {
        match self {
            Seek::Key([key, ..]) if !super::same_word(key, text) => Ok(false),
            Seek::Key([_, _, ..]) => Ok(true),
            _ => Err(E::custom("found")),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<bool, A::Error> {
        let Seek::Value([index, rest @ ..]) = self else { return Err(de::Error::custom("found")) };
        for _ in 0..index.parse().unwrap_or(0) {
            access.next_element::<IgnoredAny>()?;
        }
        access.next_element_seed(Seek::Value(rest))?;
        while access.next_element::<IgnoredAny>()?.is_some() {}
        Ok(false)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<bool, A::Error> {
        let Seek::Value(keys @ [_, rest @ ..]) = self else { return Err(de::Error::custom("found")) };
        while let Some(wanted) = access.next_key_seed(Seek::Key(keys))? {
            if wanted {
                access.next_value_seed(Seek::Value(rest))?;
            } else {
                access.next_value::<IgnoredAny>()?;
            }
        }
        Ok(false)
    }
}
