//! Reading the text files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Result};

/// The largest file that is read, in bytes.
const LARGEST: u64 = 32 << 20;

/// Reads a file, and [`decode`]s it.
pub fn read_text(path: &Path) -> Result<String> {
    decode(&path.display().to_string(), &read_bytes(path)?)
}

/// Reads a file that is small enough for somebody to have written.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::new(format!("cannot read it: {error}")).from_origin(&name))?;
    if bytes.len() as u64 > LARGEST {
        let error = Error::new(format!("it is larger than the limit of {} MiB", LARGEST >> 20));
        return Err(error.help("check that this is the right file").from_origin(name));
    }
    Ok(bytes)
}

/// The text of the file `name`: UTF-8, or UTF-16 with a byte-order mark. Every line of it ends in `\n` alone.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() };
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text),
        Some(offset) => {
            let (line, column) = position(&text, offset);
            let error = Error::new("this is not UTF-8 text").help("save the file as UTF-8");
            Err(error.at(name, &text, line, column))
        }
    }
}

/// The line and column, counted from 1, of a byte offset.
pub fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..offset];
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (before.matches('\n').count() + 1, before[start..].chars().count() + 1)
}
