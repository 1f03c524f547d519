//! The lines of a trace file, read a block at a time. The file is open only while a block is read,
//! so there may be more ranks than file descriptors.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

/// The longest line, in bytes. An `alltoallv` of a million ranks fits.
const LONGEST: usize = 32 << 20;
/// The bytes in front of a spooled line, which hold its number.
pub(super) const NUMBER: usize = 6;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Lines {
    path: Rc<Path>,
    /// What is read in its place, if the file has the lines of many ranks.
    spool: Option<Rc<File>>,
    /// The number of the line that was given last, from 1.
    pub(super) number: u64,
    /// The part of the file that is not yet in `held`.
    unread: Range<u64>,
    held: Vec<u8>,
    /// How much of `held` has been given.
    given: usize,
    block: usize,
}

impl Lines {
    /// Reads a file of that length, in blocks of that many bytes.
    pub(super) fn new(path: Rc<Path>, length: u64, block: usize) -> Lines {
        Lines { path, spool: None, number: 0, unread: 0..length, held: Vec::new(), given: 0, block }
    }

    /// Reads some of a file's lines from `part` of a spool.
    pub(super) fn sorted(path: Rc<Path>, spool: Rc<File>, part: Range<u64>, block: usize) -> Lines {
        Lines { spool: Some(spool), unread: part, ..Lines::new(path, 0, block) }
    }

    /// Adds a line for a spool. Each byte of its number has the high bit set, and so ends no line.
    pub(super) fn add_numbered(spooled: &mut Vec<u8>, number: u64, line: &[u8]) {
        spooled.extend((0..NUMBER).rev().map(|digit| (number >> (7 * digit)) as u8 | 0x80));
        spooled.extend_from_slice(line);
        spooled.push(b'\n');
    }

    /// The file and the line that was given last, for a message.
    pub(super) fn place(&self) -> String {
        format!("{}:{}", self.path.display(), self.number.max(1))
    }

    /// The next line, without the spaces around it.
    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<&[u8]>> {
        let length = loop {
            let rest = &self.held[self.given..];
            match memchr::memchr(b'\n', rest) {
                Some(at) => break at + 1,
                None if !self.unread.is_empty() => self.refill()?,
                None if rest.is_empty() => return Ok(None),
                None => break rest.len(),
            }
        };
        self.number += 1;
        self.given += length;
        let mut line = &self.held[self.given - length..self.given];
        if self.spool.is_some() {
            let digits = line.split_off(..NUMBER).context("the trace changed while it was read")?;
            self.number = digits.iter().fold(0, |number, digit| number << 7 | u64::from(digit & 0x7f));
        }
        Ok(Some(line.trim_ascii()))
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        let (name, line) = (self.path.display(), self.number + 1);
        self.held.drain(..std::mem::take(&mut self.given));
        let kept = self.held.len();
        ensure!(kept < LONGEST, "{name}:{line}: the line is longer than the limit of {} MiB", LONGEST >> 20);
        // A long line doubles what is held, so that it is not searched again for every block.
        let wanted =
            (self.block.saturating_sub(kept).max(kept) as u64).min(self.unread.end - self.unread.start);
        self.held.resize(kept + wanted as usize, 0);
        let (room, start) = (&mut self.held[kept..], self.unread.start);
        match &self.spool {
            Some(spool) => spool.read_exact_at(room, start),
            None => File::open(&self.path).and_then(|file| file.read_exact_at(room, start)),
        }
        .with_context(|| format!("cannot read {name}"))?;
        if start == 0 && self.spool.is_none() {
            let text = &self.held[..];
            ensure!(!text.contains(&0), "{name}: this is not UTF-8 text; save the file as UTF-8");
            ensure!(
                text.contains(&b'\n') || !text.trim_ascii().contains(&b'\r'),
                "{name}: its line endings are carriage returns; save it with LF or CRLF"
            );
            self.given = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        }
        self.unread.start += wanted;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_block_gives_the_same_lines(text in "([a-c ]{0,30}\r?\n){0,20}[a-c]{0,9}", block in 1..50usize) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &text).unwrap();
            let mut lines = Lines::new(file.path().into(), text.len() as u64, block);
            for expected in text.lines() {
                prop_assert_eq!(lines.next().unwrap(), Some(expected.trim().as_bytes()));
            }
            prop_assert_eq!(lines.next().unwrap(), None);
            prop_assert_eq!(lines.number, text.lines().count() as u64);
        }
    }
}
