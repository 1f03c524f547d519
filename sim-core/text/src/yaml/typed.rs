//! A tree to typed data. Keys and choices may be in any case, and mistakes remember their keys.

use std::fmt::Display;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};
use serde_yaml::{Mapping, Value};

use super::{same_word, scalar, truth};
use crate::error::shorten;
use crate::{Error, Result};

/// Reads a tree as a `T`.
pub fn typed<T: DeserializeOwned>(tree: &Value) -> Result<T> {
    T::deserialize(Node(tree))
}

impl de::Error for Error {
    /// A quantity's own error arrives as text, with its remedy.
    fn custom<T: Display>(message: T) -> Error {
        let message = message.to_string();
        match message.split_once("\n  help: ") {
            Some((message, help)) => Error::new(message).help(help),
            None => Error::new(message),
        }
    }

    fn missing_field(key: &'static str) -> Error {
        Error::missing(key)
    }

    fn duplicate_field(key: &'static str) -> Error {
        Error::new(format!("`{key}` is given twice")).help("keep one of the two").under(key)
    }
}

#[derive(Clone, Copy)]
struct Node<'a>(&'a Value);

impl Node<'_> {
    fn expected(self, what: &str) -> Error {
        let found = match self.0 {
            Value::Null => "nothing".into(),
            Value::Sequence(_) => "a list".into(),
            Value::Mapping(_) | Value::Tagged(_) => "keys and values".into(),
            other => format!("`{}`", shorten(&scalar(other).unwrap_or_default())),
        };
        Error::new(format!("expected {what}, not {found}")).help(format!("write {what} here"))
    }

    fn number(self) -> Option<f64> {
        let number: f64 = scalar(self.0)?.trim().replace('_', "").parse().ok()?;
        number.is_finite().then_some(number)
    }
}

impl<'de> de::Deserializer<'de> for Node<'_> {
    type Error = Error;

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple_struct identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(scalar(self.0).ok_or_else(|| self.expected("a single value"))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(truth(&scalar(self.0).ok_or_else(|| self.expected("`true` or `false`"))?)?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.number().filter(|number| *number >= 0.0 && number.fract() == 0.0) {
            Some(number) if number <= u32::MAX.into() => visitor.visit_u32(number as u32),
            Some(number) => Err(Error::new(format!("{number:e} is too large")).help("give a smaller number")),
            None => Err(self.expected("a whole number")),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(self.number().ok_or_else(|| self.expected("a number"))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let items = match self.0 {
            Value::Sequence(items) => items.as_slice(),
            Value::Null => &[],
            _ => return Err(self.expected("a list, in `[ ]` or with a dash before each entry")),
        };
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        match self.0.as_sequence().map(Vec::len) {
            Some(found) if found != length => {
                Err(Error::new(format!("this list has {found} entries"))
                    .help(format!("give exactly {length}")))
            }
            Some(_) => self.deserialize_seq(visitor),
            None => Err(self.expected(&format!("a list of {length}"))),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let mut implied = Mapping::new();
        let entries = match (self.0, scalar(self.0)) {
            (Value::Mapping(entries), _) => entries,
            (Value::Null, _) => &implied,
            (_, Some(word)) if name == "Router" => {
                implied.insert("name".into(), word.into());
                &implied
            }
            _ => {
                let example = fields.first().unwrap_or(&"key");
                let help = format!("write keys such as `{example}: …`, with a space after each colon");
                return Err(self.expected("keys and values").help(help));
            }
        };
        visitor.visit_map(Entries { entries: entries.iter(), fields, pending: None })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let word = scalar(self.0).ok_or_else(|| self.expected(&format!("one of {}", choices.join(", "))))?;
        let choice = choices.iter().find(|choice| same_word(choice, &word));
        let choice = choice.ok_or_else(|| Error::unknown(&name.to_lowercase(), &word, choices))?;
        visitor.visit_enum(StrDeserializer::new(choice))
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let item = self.0.next();
        item.map(|(index, item)| seed.deserialize(Node(item)).map_err(|error| error.under(index))).transpose()
    }
}

struct Entries<'a> {
    entries: serde_yaml::mapping::Iter<'a>,
    /// The valid keys, or none if any key is.
    fields: &'static [&'static str],
    pending: Option<(&'a str, &'a Value)>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let Some((key, value)) = self.entries.next() else { return Ok(None) };
        let mut key = key.as_str().unwrap_or_default();
        if !self.fields.is_empty() {
            let field = self.fields.iter().find(|field| same_word(field, key));
            key = field.ok_or_else(|| unknown_key(key, self.fields).under(key))?;
        }
        self.pending = Some((key, value));
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let (key, value) = self.pending.take().expect("a key precedes each value");
        seed.deserialize(Node(value)).map_err(|error| error.under(key))
    }
}

/// Words that people use for our keys, too far from them to be slips.
const SYNONYMS: [(&str, &str); 10] = [
    ("nodes", "hosts"),
    ("bw", "bandwidth"),
    ("switches", "routers"),
    ("description", "about"),
    ("id", "name"),
    ("src", "from"),
    ("dst", "to"),
    ("radical", "numbers"),
    ("loopback", "memory"),
    ("for", "lasts"),
];

fn unknown_key(key: &str, fields: &[&str]) -> Error {
    let error = Error::unknown("key", key, fields);
    match SYNONYMS.iter().find(|(theirs, ours)| same_word(theirs, key) && fields.contains(ours)) {
        Some((_, ours)) => error.help(format!("did you mean `{ours}`?")),
        None if key.contains(':') => error.help("put a space after the colon"),
        None if same_word(key, "topology") && fields.contains(&"torus") => error.help(
            "write `fat-tree:`, `torus:` or `dragonfly:` in the cluster itself, or nothing for one switch",
        ),
        None => error,
    }
}
