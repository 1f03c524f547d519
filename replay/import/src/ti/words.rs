//! The words of one line of a time-independent trace.

use anyhow::{Error, Result, anyhow, ensure};
use maquette_replay::action::Data;
use maquette_smpi::Datatype;

/// SimGrid defines the first, and writes the second.
const ANY_SOURCE: [i64; 2] = [-555, -333];
const ANY_TAG: i64 = -444;
/// The largest count of elements, which leaves room to add up their bytes.
const MOST_ELEMENTS: i64 = 1 << 40;
pub(super) const DOUBLE: i64 = 0;
pub(super) const BYTE: i64 = 6;

pub(super) struct Words<'a> {
    pub(super) rest: &'a [u8],
    /// How many ranks the trace has.
    pub(super) ranks: u32,
    /// The code of the datatype that is meant where none is given.
    pub(super) usual_type: i64,
}

/// The start of a word, for a message.
pub(super) fn shown(word: &[u8]) -> String {
    String::from_utf8_lossy(&word[..word.len().min(40)]).escape_debug().to_string()
}

#[cold]
fn expected(what: &str, word: &[u8]) -> Error {
    match word {
        [] => anyhow!("expected {what}, but the line ends"),
        _ => anyhow!("expected {what}, but found `{}`", shown(word)),
    }
}

#[inline]
fn real(word: &[u8]) -> Option<f64> {
    str::from_utf8(word).ok()?.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A whole number, which may be written as `1e3`.
#[inline]
fn whole(word: &[u8]) -> Option<i64> {
    if (1..16).contains(&word.len()) && word.iter().all(u8::is_ascii_digit) {
        return Some(word.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')));
    }
    real(word).filter(|number| number.fract() == 0.0).map(|number| number as i64)
}

impl<'a> Words<'a> {
    /// The next word, which is empty at the end of the line.
    #[inline]
    pub(super) fn word(&mut self) -> &'a [u8] {
        let length = self.rest.iter().position(u8::is_ascii_whitespace).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest.trim_ascii_start();
        word
    }

    pub(super) fn end(&mut self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(expected("the end of the line", self.word())) }
    }

    #[inline]
    fn number<T>(&mut self, what: &str, accept: impl FnOnce(i64) -> Option<T>) -> Result<T> {
        let word = self.word();
        whole(word).and_then(accept).ok_or_else(|| expected(what, word))
    }

    /// Flops or seconds.
    pub(super) fn amount(&mut self, what: &str) -> Result<f64> {
        let word = self.word();
        real(word).filter(|amount| *amount >= 0.0).ok_or_else(|| expected(what, word))
    }

    /// A rank, or `None` for any.
    #[inline]
    pub(super) fn source(&mut self) -> Result<Option<u32>> {
        let rank = self.number("a rank", Some)?;
        if ANY_SOURCE.contains(&rank) {
            return Ok(None);
        }
        ensure!(
            (0..self.ranks.into()).contains(&rank),
            "there is no rank {rank}: the last is {}",
            self.ranks - 1
        );
        Ok(Some(rank as u32))
    }

    #[inline]
    pub(super) fn rank(&mut self) -> Result<u32> {
        self.source()?.ok_or_else(|| anyhow!("expected a rank, but found the code for any source"))
    }

    pub(super) fn root(&mut self) -> Result<u32> {
        if self.rest.is_empty() { Ok(0) } else { self.rank() }
    }

    /// A tag, or `None` for any.
    #[inline]
    pub(super) fn tag(&mut self) -> Result<Option<i32>> {
        self.number("a tag", |tag| match tag {
            ANY_TAG => Some(None),
            _ => i32::try_from(tag).ok().filter(|tag| *tag >= 0).map(Some),
        })
    }

    #[inline]
    pub(super) fn count(&mut self) -> Result<u64> {
        self.number("a count from 0 to 2^40", |count| {
            (0..=MOST_ELEMENTS).contains(&count).then_some(count as u64)
        })
    }

    /// A count for each rank.
    pub(super) fn counts(&mut self) -> Result<Vec<u64>> {
        let ranks = self.ranks;
        (0..ranks).map(|_| self.count()).collect::<Result<_>>().map_err(|error| {
            anyhow!(
                "{error}; it needs one for each of the {ranks} ranks, as this format has no communicators"
            )
        })
    }

    /// A receive's count, of which only the sign matters.
    pub(super) fn room(&mut self) -> Result<i64> {
        self.number("a count", Some)
    }

    /// The code of a datatype.
    #[inline]
    pub(super) fn code(&mut self) -> Result<i64> {
        if self.rest.is_empty() { Ok(self.usual_type) } else { self.number("a datatype's code", Some) }
    }

    /// The size of a datatype.
    #[inline]
    pub(super) fn size(&mut self) -> Result<u64> {
        size_of_type(self.code()?)
    }
}

/// The size in bytes of one of SimGrid's datatypes on x86-64.
#[inline]
pub(super) fn size_of_type(code: i64) -> Result<u64> {
    Ok(match code {
        55 | 56 => 0,
        2 | 6 | 8 | 9 | 16 | 17 | 21 | 51 | 57 => 1,
        3 | 10 | 18 | 22 | 46 => 2,
        1 | 5 | 11 | 15 | 19 | 23 | 38 | 39 | 45 | 47 => 4,
        0 | 4 | 7 | 12 | 13 | 20 | 24 | 25 | 28..=30 | 33..=35 | 40 | 42 | 48 | 52 | 58 | 59 => 8,
        14 | 26 | 31 | 32 | 36 | 37 | 41 | 43 | 44 | 49 | 53 => 16,
        27 | 50 | 54 => 32,
        -1 => anyhow::bail!(
            "the trace does not hold the size of this derived datatype; record the program with --record"
        ),
        _ => anyhow::bail!("there is no datatype {code}: the codes are 0 to 59"),
    })
}

/// `count` elements of that size. Algorithms split a vector between elements, so their size is kept.
pub(super) fn data(count: u64, size: u64) -> Data {
    match size {
        8 => Data::of(count, &Datatype::DOUBLE),
        4 => Data::of(count, &Datatype::INT),
        2 => Data::of(count, &Datatype::SHORT),
        16 | 32 => Data::of(count * size / 16, &Datatype::LONG_DOUBLE),
        _ => Data::of(count * size, &Datatype::UNSIGNED_CHAR),
    }
}
