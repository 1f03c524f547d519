//! Finds each rank's lines.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};

use super::lines::Lines;
use super::words::{BYTE, Words, shown};
use crate::{LARGEST_BLOCK, block};

const MOST_RANKS: u32 = 1 << 24;

pub(super) fn is_blank(line: &[u8]) -> bool {
    line.first().is_none_or(|first| *first == b'#')
}

fn whole(path: &Path, block: usize) -> Result<Lines> {
    let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(metadata.is_file(), "cannot read {}: it is not a regular file", path.display());
    Ok(Lines::new(path.into(), 0..metadata.len(), 0, block))
}

/// The lines of each rank, and whether other ranks' lines are among them.
pub(super) fn open(index: &Path) -> Result<(Vec<Lines>, bool)> {
    let (mut listing, mut paths) = (whole(index, LARGEST_BLOCK)?, Vec::new());
    let beside = index.parent().unwrap_or(Path::new(""));
    while let Some(line) = listing.next()? {
        if is_blank(line) {
            continue;
        }
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        if paths.is_empty() && words.nth(1).is_some_and(|word| word.eq_ignore_ascii_case(b"init")) {
            return Ok((share(index.into())?, true));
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
        return Ok((share(only.as_path().into())?, true));
    }
    let block = block(paths.len());
    Ok((paths.iter().map(|path| whole(path, block)).collect::<Result<_>>()?, false))
}

/// Gives each rank the part of one file from its first line to its last.
fn share(path: Rc<Path>) -> Result<Vec<Lines>> {
    let mut lines = whole(&path, LARGEST_BLOCK)?;
    let mut parts = std::collections::BTreeMap::new();
    loop {
        let (start, before) = (lines.offset(), lines.number);
        let Some(line) = lines.next()? else { break };
        if !is_blank(line) {
            let rank = Words { rest: line, ranks: MOST_RANKS, usual_type: BYTE }.rank();
            let rank = rank.map_err(|error| anyhow!("{}: {error}", lines.place()))?;
            parts.entry(rank).or_insert((start..start, before)).0.end = lines.offset();
        }
    }
    ensure!(!parts.is_empty(), "{} is empty", path.display());
    let block = block(parts.len());
    let numbered = parts.into_iter().zip(0..).map(|((rank, (part, before)), expected)| {
        ensure!(
            rank == expected,
            "{} has lines for rank {rank}, but none for rank {expected}",
            path.display()
        );
        Ok(Lines::new(path.clone(), part, before, block))
    });
    numbered.collect()
}
