//! Finds each rank's lines.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};

use super::lines::{Lines, NUMBER};
use super::words::{BYTE, Words, shown};
use crate::buffering::{LARGEST_BLOCK, NO_SPOOL, block};

const MOST_RANKS: u32 = 1 << 24;

pub(super) fn is_blank(line: &[u8]) -> bool {
    line.first().is_none_or(|first| *first == b'#')
}

fn whole(path: &Path, block: usize) -> Result<Lines> {
    let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(metadata.is_file(), "cannot read {}: it is not a regular file", path.display());
    Ok(Lines::new(path.into(), metadata.len(), block))
}

/// The lines of each rank.
pub(super) fn open(index: &Path) -> Result<Vec<Lines>> {
    let (mut listing, mut paths) = (whole(index, LARGEST_BLOCK)?, Vec::new());
    let beside = index.parent().unwrap_or(Path::new(""));
    while let Some(line) = listing.next()? {
        if is_blank(line) {
            continue;
        }
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        if paths.is_empty() && words.nth(1).is_some_and(|word| word.eq_ignore_ascii_case(b"init")) {
            return share(index.into());
        }
        // SimGrid's names start from where it ran. A trace that has been moved is found too.
        let name = Path::new(str::from_utf8(line).unwrap_or_default());
        let last_two: std::path::PathBuf = name.iter().skip(name.iter().count().saturating_sub(2)).collect();
        let places = [beside.join(name), name.to_owned(), beside.join(last_two)];
        let Some(path) = places.into_iter().find(|path| path.is_file()) else {
            let name =
                if name.is_absolute() || line.len() < 200 { name.display().to_string() } else { shown(line) };
            anyhow::bail!(
                "{}: there is no file `{}` beside the index or in the working directory; \
                 the index of a time-independent trace names one file for each rank",
                listing.place(),
                name.escape_debug()
            );
        };
        paths.push(path);
    }
    ensure!(!paths.is_empty(), "{} is empty", index.display());
    if let [only] = &paths[..] {
        return share(only.as_path().into());
    }
    let block = block(paths.len());
    paths.iter().map(|path| whole(path, block)).collect()
}

/// Shows each line that is not blank, with its rank and number.
fn each_line(path: &Path, mut see: impl FnMut(u32, u64, &[u8]) -> Result<()>) -> Result<()> {
    let mut lines = whole(path, LARGEST_BLOCK)?;
    loop {
        let number = lines.number + 1;
        let Some(line) = lines.next()? else { return Ok(()) };
        if !is_blank(line) {
            match (Words { rest: line, ranks: MOST_RANKS, usual_type: BYTE }).rank() {
                Ok(rank) => see(rank, number, line)?,
                Err(error) => return Err(anyhow!("{}: {error}", lines.place())),
            }
        }
    }
}

/// Sorts the lines of one file by rank, into a temporary one, so that no rank passes over another's.
fn share(path: Rc<Path>) -> Result<Vec<Lines>> {
    let mut sizes = BTreeMap::<u32, u64>::new();
    each_line(&path, |rank, _, line| {
        *sizes.entry(rank).or_default() += (NUMBER + line.len() + 1) as u64;
        Ok(())
    })?;
    ensure!(!sizes.is_empty(), "{} is empty", path.display());
    let (spool, block) = (Rc::new(tempfile::tempfile().context(NO_SPOOL)?), block(sizes.len()));
    let (mut all, mut drafts, mut start) = (Vec::new(), Vec::new(), 0);
    for ((rank, size), expected) in sizes.into_iter().zip(0..) {
        ensure!(
            rank == expected,
            "{} has lines for rank {rank}, but none for rank {expected}",
            path.display()
        );
        all.push(Lines::sorted(path.clone(), spool.clone(), start..start + size, block));
        drafts.push((start, Vec::new()));
        start += size;
    }
    let flush = |(offset, bytes): &mut (u64, Vec<u8>)| {
        spool.write_all_at(bytes, *offset).context(NO_SPOOL)?;
        *offset += bytes.len() as u64;
        bytes.clear();
        Ok(())
    };
    each_line(&path, |rank, number, line| {
        let draft =
            drafts.get_mut(rank as usize).with_context(|| format!("{} is changing", path.display()))?;
        Lines::add_numbered(&mut draft.1, number, line);
        if draft.1.len() < block { Ok(()) } else { flush(draft) }
    })?;
    drafts.iter_mut().try_for_each(flush).map(|()| all)
}
