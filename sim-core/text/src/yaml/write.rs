//! Typed data to text, as a person would lay it out: empty values left out, short entries on one line.

use serde_yaml::Value;

const WIDTH: usize = 110;

/// The YAML text of `data`. Keys that are `telling` mean something even when nothing is under them.
pub fn write(data: &impl serde::Serialize, telling: &[&str]) -> String {
    let mut tree = super::tree(data);
    prune(&mut tree, telling);
    let mut text = String::new();
    block(&tree, 0, false, &mut text);
    text
}

fn prune(value: &mut Value, telling: &[&str]) {
    match value {
        Value::Sequence(items) => items.iter_mut().for_each(|item| prune(item, telling)),
        Value::Mapping(entries) => entries.retain(|key, value| {
            prune(value, telling);
            match value {
                Value::Sequence(items) => !items.is_empty(),
                Value::Mapping(entries) => {
                    !entries.is_empty() || key.as_str().is_some_and(|key| telling.contains(&key))
                }
                other => !other.is_null(),
            }
        }),
        _ => {}
    }
}

/// Writes a list or a mapping an entry a line. The first line is already `indented` after a dash.
fn block(value: &Value, indent: usize, mut indented: bool, text: &mut String) {
    let entries: Vec<(String, &Value)> = match value {
        Value::Mapping(entries) => entries.iter().map(|(key, value)| (inline(key) + ":", value)).collect(),
        Value::Sequence(items) => items.iter().map(|item| ("-".into(), item)).collect(),
        _ => Vec::new(),
    };
    for (lead, entry) in entries {
        if !std::mem::take(&mut indented) {
            text.push_str(&" ".repeat(indent));
        }
        text.push_str(&lead);
        let spread = match entry {
            Value::Sequence(items) => items.iter().any(Value::is_mapping),
            Value::Mapping(entries) if !entries.is_empty() => {
                indent == 0 || entries.values().any(|inner| inner.get(0).is_some_and(Value::is_mapping))
            }
            _ => false,
        };
        let line = if spread { String::new() } else { inline(entry) };
        let scalar = !entry.is_mapping() && !entry.is_sequence();
        if scalar || (!spread && indent + lead.len() + line.len() < WIDTH) {
            text.push_str(&format!(" {line}\n"));
        } else {
            text.push(if value.is_sequence() { ' ' } else { '\n' });
            block(entry, indent + 2, value.is_sequence(), text);
        }
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::Sequence(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Mapping(entries) => {
            let entries = entries.iter().map(|(key, value)| format!("{}: {}", inline(key), inline(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::String(text) if !is_plain(text) => quoted(text),
        other => super::scalar(other).unwrap_or_default(),
    }
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() || "\u{2028}\u{2029}\u{feff}".contains(c) => format!("\\u{:04x}", c as u32),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Whether `text` reads back as the same string without quotes, in any YAML reader.
fn is_plain(text: &str) -> bool {
    let lower = text.to_lowercase();
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./%".contains(c))
        && lower.replace('_', "").parse::<f64>().is_err()
        && !["0x", "0o", "0b"].iter().any(|base| text.starts_with(base))
        && lower != "null"
        && super::truth(text).is_err()
}
