//! Text to a tree, refusing repeated keys and aliases that blow up.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_yaml::{Mapping, Value};

use crate::error::shorten;
use crate::file::position;
use crate::{Error, Result};

/// How many values aliases may add to those that the text could spell out.
const ALIASED_VALUES: usize = 500_000;
/// The parser takes quadratic time in the depth of brackets.
const DEEPEST_BRACKETS: usize = 256;

/// Reads the `text` of `file`.
pub fn parse(file: &str, text: &str) -> Result<Value> {
    if let Some(offset) = too_deep(text) {
        let (line, column) = position(text, offset);
        let error = Error::new(format!("brackets are nested more than {DEEPEST_BRACKETS} deep"));
        return Err(error.help("close each `[` and `{`").at(file, text, line, column));
    }
    check_pasting(file, text)?;
    let budget = Cell::new(text.len() / 2 + ALIASED_VALUES);
    let mut tree = Tree { budget: &budget, siblings: None }
        .deserialize(serde_yaml::Deserializer::from_str(text))
        .map_err(|error| explain(&error, file, text))?;
    tree.apply_merge().map_err(|error| explain(&error, file, text))?;
    Ok(tree)
}

/// Finds what comes along when text is copied from a web page, and would confuse the parser.
fn check_pasting(file: &str, text: &str) -> Result<()> {
    for (index, line) in text.lines().enumerate() {
        let content = line.trim_start_matches([' ', '-']).split('#').next().unwrap_or_default();
        let (cause, help) = if line.starts_with("```") {
            ("this is a Markdown fence", "remove the lines of backquotes")
        } else if content.starts_with('\u{a0}') || content.contains(":\u{a0}") {
            ("this line has a no-break space", "retype its spaces")
        } else {
            continue;
        };
        return Err(Error::new(cause).help(help).at(file, text, index + 1, 1));
    }
    Ok(())
}

/// Where brackets first go too deep. One inside quotes or a comment closes only one opened there.
fn too_deep(text: &str) -> Option<usize> {
    let (mut depth, mut floor, mut until, mut previous) = (0usize, 0, None, b' ');
    text.bytes().position(|byte| {
        let starts_token = b" \t\n[{,:".contains(&previous) || [previous, byte] == *b"''";
        match (byte, until) {
            (b'[' | b'{', _) => depth += 1,
            (b']' | b'}', _) => depth = depth.saturating_sub(1).max(floor),
            (b'#', None) if starts_token => (floor, until) = (depth, Some(b'\n')),
            (b'"' | b'\'', None) if starts_token => (floor, until) = (depth, Some(byte)),
            (b'"', Some(b'"')) if previous == b'\\' => {}
            (_, Some(end)) if byte == end => (floor, until) = (0, None),
            _ => {}
        }
        previous = if byte == b'\\' && previous == byte { b'_' } else { byte };
        depth > DEEPEST_BRACKETS
    })
}

fn explain(error: &serde_yaml::Error, file: &str, text: &str) -> Error {
    let whole = error.to_string();
    let cause = whole.split(" at line ").next().unwrap_or_default();
    let cause = cause.split_once('\0').map_or(cause, |(_path, ours)| ours);
    let place = error.location().map(|place| (place.line(), place.column()));
    let line = place.and_then(|(line, _)| text.lines().nth(line - 1)).unwrap_or_default();
    let (cause, help) = if cause.contains("twice") {
        (cause, "keep one of the two")
    } else if cause.contains("repetition limit") || cause.contains("aliases") {
        ("aliases expand to too many values", "use fewer aliases inside anchored values")
    } else if cause.contains("recursion limit") {
        ("values are nested more than 128 deep", "check that no alias stands inside its own anchor")
    } else if line.trim_start_matches(' ').starts_with('\t') {
        ("this line is indented with a tab", "indent with spaces")
    } else if cause.contains("more than one document") {
        ("the file holds more than one document", "remove the second `---` and what follows")
    } else {
        (
            cause,
            "check the indentation, put a space after each colon, and quote text that has `[`, `*` or `: `",
        )
    };
    let error = Error::new(cause).help(help);
    match place {
        Some((line, column)) => error.at(file, text, line, column),
        None => error.from_origin(file),
    }
}

#[derive(Clone, Copy)]
struct Tree<'a> {
    budget: &'a Cell<usize>,
    /// When reading a key, the entries that precede it.
    siblings: Option<&'a Mapping>,
}

impl Tree<'_> {
    /// Messages start with a NUL, which marks the end of the path that the parser puts before them.
    fn accept<E: de::Error>(self, value: Value) -> Result<Value, E> {
        let cost = 1 + value.as_str().map_or(0, |text| text.len() / 16);
        let left = self.budget.get().checked_sub(cost).ok_or_else(|| E::custom("\0aliases"))?;
        self.budget.set(left);
        match (self.siblings, super::scalar(&value)) {
            (Some(siblings), Some(key)) if siblings.contains_key(&key) => {
                Err(E::custom(format!("\0`{}` is given twice", shorten(&key))))
            }
            (Some(_), Some(key)) => Ok(key.into()),
            (Some(_), None) => Err(E::custom("\0a key must be a word")),
            (None, _) => Ok(value),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E: de::Error>(self, value: $type) -> Result<Value, E> {
            self.accept(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value without a `!` tag")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        self.accept(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        self.accept(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(Tree { siblings: None, ..self })? {
            items.push(item);
        }
        self.accept(Value::Sequence(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = Mapping::new();
        while let Some(key) = access.next_key_seed(Tree { budget: self.budget, siblings: Some(&entries) })? {
            entries.insert(key, access.next_value_seed(Tree { siblings: None, ..self })?);
        }
        self.accept(Value::Mapping(entries))
    }
}
