//! From what SimGrid's lexer accepts to well-formed XML of bounded depth.

use maquette_text::{Error, Result};

use super::element::File;

/// The deepest nesting of elements. The parser recurses.
const DEEPEST: usize = 48;
/// The parser compares each attribute with those before it.
const LONGEST_TAG: usize = 200;

/// Blanks comments and declarations, which SimGrid allows anywhere and with anything in them, and
/// parts attributes that touch. Lines keep their numbers. Refuses entities, deep nesting and endless
/// attributes, before the parser meets them.
pub(crate) fn mend(name: &str, text: &str) -> Result<String> {
    let (mut mended, mut depth, mut rest) = (String::with_capacity(text.len()), 0usize, text);
    while let Some(start) = rest.find('<') {
        mended += &rest[..start];
        rest = &rest[start..];
        let offset = text.len() - rest.len();
        let fault =
            |message: &str, help: &str| File { name, text }.blame(Error::new(message).help(help), offset);
        if rest.starts_with("<!ENTITY") {
            return Err(fault("entities are not supported", "write their values in place"));
        }
        let marks = [("<!--", "-->"), ("<?", "?>"), ("<![CDATA[", "]]>"), ("<!", "")];
        if let Some((open, close)) = marks.into_iter().find(|(open, _)| rest.starts_with(open)) {
            let unclosed = || fault(&format!("this `{open}` is never closed"), &format!("add `{close}`"));
            let inner = rest[open.len()..].find(close).ok_or_else(unclosed)?;
            let (markup, after) = rest.split_at(open.len() + inner + close.len());
            match open {
                "<!--" | "<?" => mended.extend(markup.chars().map(|c| if c == '\n' { c } else { ' ' })),
                _ => mended += markup,
            }
            rest = after;
            continue;
        }
        let (length, attributes) = copy_tag(rest, &mut mended);
        if rest.starts_with("</") {
            depth = depth.saturating_sub(1);
        } else if !rest[..length].ends_with("/>") {
            depth += 1;
        }
        if depth > DEEPEST {
            let message = format!("elements are nested more than {DEEPEST} deep");
            return Err(fault(&message, "close those without content by `/>`"));
        } else if attributes > LONGEST_TAG {
            return Err(fault(
                "this element has too many attributes",
                "check its quotes and its closing `>`",
            ));
        }
        rest = &rest[length..];
    }
    Ok(mended + rest)
}

/// Copies the tag with which `text` starts. Gives its length there, and its number of attributes.
fn copy_tag(text: &str, mended: &mut String) -> (usize, usize) {
    let (mut quote, mut attributes) = (None, 0);
    for (offset, c) in text.char_indices() {
        mended.push(c);
        match quote {
            Some(open) if c == open => {
                quote = None;
                mended.extend(text[offset + 1..].starts_with(char::is_alphabetic).then_some(' '));
            }
            None if c == '"' || c == '\'' => (quote, attributes) = (Some(c), attributes + 1),
            None if c == '>' => return (offset + 1, attributes),
            _ => {}
        }
    }
    (text.len(), attributes)
}
