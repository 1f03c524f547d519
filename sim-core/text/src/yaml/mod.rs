//! YAML files: text to a tree of bounded size, the tree to typed data, and back.

mod file;
mod locate;
mod parse;
mod typed;
mod write;

pub use file::YamlFile;
pub use locate::locate;
pub use parse::parse;
pub use typed::typed;
pub use write::write;

use serde_yaml::Value;

/// The tree of part of a description.
pub fn tree(data: &impl serde::Serialize) -> Value {
    serde_yaml::to_value(data).expect("descriptions hold only maps, lists and scalars")
}

/// Whether two keys or choices are the same but for case, dashes, underscores and spaces.
pub fn same_word(one: &str, other: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.bytes().filter(|byte| !b"-_ ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

/// A scalar as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(truth) => Some(truth.to_string()),
        _ => None,
    }
}

/// A yes or a no, in any usual spelling.
pub fn truth(text: &str) -> crate::Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(crate::Error::unknown("answer", text, ["yes", "no"])),
    }
}
