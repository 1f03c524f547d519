//! Mistakes in users' input, with their place and a remedy.

use std::fmt;

/// The result of reading users' input.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong, where, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Details {
    message: String,
    help: Option<String>,
    /// The keys and list positions that lead to the faulty value of a description.
    keys: Vec<String>,
    /// A file or an option.
    origin: Option<String>,
    excerpt: Option<Excerpt>,
}

#[derive(Clone, Debug, PartialEq)]
struct Excerpt {
    line: usize,
    column: usize,
    text: String,
    /// How many characters of `text` precede the mistake.
    indent: usize,
}

impl Error {
    /// An error that has no place yet.
    pub fn new(message: impl Into<String>) -> Error {
        Error(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// "unknown `kind` `word`", with the nearest valid word as its remedy.
    pub fn unknown<S: AsRef<str>>(kind: &str, word: &str, valid: impl IntoIterator<Item = S>) -> Error {
        Error::new(format!("unknown {kind} `{}`", shorten(word))).help(crate::suggest(word, valid))
    }

    /// "`key` is missing".
    pub fn missing(key: &str) -> Error {
        Error::new(format!("`{key}` is missing")).help(format!("add `{key}` here"))
    }

    /// Adds a remedy.
    pub fn help(mut self, help: impl Into<String>) -> Error {
        self.0.help = Some(help.into());
        self
    }

    /// Names the file or option at fault, unless one is named already.
    pub fn from_origin(mut self, origin: impl Into<String>) -> Error {
        self.0.origin.get_or_insert_with(|| origin.into());
        self
    }

    /// Points at a line and column, counted from 1, of a file's `text`, unless the error has a place.
    pub fn at(mut self, file: &str, text: &str, line: usize, column: usize) -> Error {
        const BEFORE: usize = 80;
        const WIDTH: usize = 140;
        if self.0.origin.is_none() {
            let skipped = column.saturating_sub(BEFORE);
            let whole = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
            let shown = whole.chars().skip(skipped).take(WIDTH);
            let text = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
            let indent = (column - skipped).saturating_sub(1);
            self.0.excerpt = Some(Excerpt { line, column, text, indent });
        }
        self.from_origin(file)
    }

    /// What is wrong, without place or remedy.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.excerpt.as_ref().map(|excerpt| excerpt.line)
    }

    /// Records that the faulty value lies under `key`.
    pub fn under(mut self, key: impl ToString) -> Error {
        self.0.keys.insert(0, key.to_string());
        self
    }

    /// The same mistake, at the place of `other`.
    pub fn placed_as(mut self, other: &Error) -> Error {
        (self.0.origin, self.0.excerpt) = (other.0.origin.clone(), other.0.excerpt.clone());
        self
    }

    /// The keys and list positions that lead to the faulty value.
    pub fn keys(&self) -> &[String] {
        &self.0.keys
    }
}

/// Passes on an error with the key under which it arose.
pub trait Under {
    /// See [`Error::under`].
    fn under(self, key: impl ToString) -> Self;
}

impl<T> Under for Result<T> {
    fn under(self, key: impl ToString) -> Self {
        self.map_err(|error| error.under(key))
    }
}

/// Calls `visit` on each entry of the list under `key`, and stops at the first error.
pub fn each<'a, T, U>(key: &str, list: &'a [T], mut visit: impl FnMut(&'a T) -> Result<U>) -> Result<Vec<U>> {
    list.iter().enumerate().map(|(index, entry)| visit(entry).under(index).under(key)).collect()
}

/// Fails under `key` unless `holds`.
pub fn require(holds: bool, key: &str, message: &str, help: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(message).help(help).under(key)) }
}

/// Keeps a quoted piece of a user's input short and printable.
pub fn shorten(text: &str) -> String {
    const LONGEST: usize = 60;
    let mut short: String =
        text.chars().take(LONGEST).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().nth(LONGEST).is_some() {
        short.push('…');
    }
    short
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, help, keys, origin, excerpt } = &*self.0;
        match (origin, excerpt) {
            (Some(file), Some(Excerpt { line, column, text, indent })) => {
                let gutter = " ".repeat(line.to_string().len());
                write!(out, "{file}:{line}:{column}: {message}\n  {line} | {}", text.trim_end())?;
                write!(out, "\n  {gutter} | {}^", " ".repeat(*indent))?;
            }
            (Some(origin), None) => write!(out, "{origin}: {message}")?,
            (None, _) if keys.is_empty() => out.write_str(message)?,
            (None, _) => write!(out, "{}: {message}", keys.join("."))?,
        }
        help.iter().try_for_each(|help| write!(out, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}
