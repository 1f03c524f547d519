//! The lines of a trace file, read a block at a time. The file is open only while a block is read,
//! so there may be more ranks than file descriptors.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

/// The longest line, in bytes. An `alltoallv` of a million ranks fits.
const LONGEST: usize = 32 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Lines {
    pub(super) path: Rc<Path>,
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
    /// Reads `part` of a file, which has `before` lines in front of it, in blocks of that many bytes.
    pub(super) fn new(path: Rc<Path>, part: Range<u64>, before: u64, block: usize) -> Lines {
        Lines { path, number: before, unread: part, held: Vec::new(), given: 0, block }
    }

    /// Where the next line begins in the file.
    pub(super) fn offset(&self) -> u64 {
        self.unread.start - (self.held.len() - self.given) as u64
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
        Ok(Some(self.held[self.given - length..self.given].trim_ascii()))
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
        let mut file = File::open(&self.path).with_context(|| format!("cannot read {name}"))?;
        file.seek(SeekFrom::Start(self.unread.start))
            .and_then(|_| file.read_exact(&mut self.held[kept..]))
            .with_context(|| format!("cannot read {name}"))?;
        if self.unread.start == 0 {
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
            let mut lines = Lines::new(file.path().into(), 0..text.len() as u64, 0, block);
            for expected in text.lines() {
                prop_assert_eq!(lines.next().unwrap(), Some(expected.trim().as_bytes()));
            }
            prop_assert_eq!(lines.next().unwrap(), None);
            prop_assert_eq!((lines.number, lines.offset()), (text.lines().count() as u64, text.len() as u64));
        }
    }
}
