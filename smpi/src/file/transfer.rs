//! Moving data between a buffer and the places that a view gives it in a file.

use std::ops::Range;
use std::rc::Rc;

use maquette_data::{Buffer, Datatype, Result, require};

use super::descriptor::Descriptor;
use super::{Direction, View};

/// Data goes through this many bytes at a time.
const STAGE: u64 = 1 << 20;
/// Reading a gap up to this long costs the host less than another system call does.
const SHORT_GAP: u64 = 2048;

/// How many bytes of data an access moved.
pub(super) struct Moved {
    pub(super) in_memory: u64,
    pub(super) in_file: u64,
}

/// Reads or writes `buffer` at an offset of the view. A read stops at the end of the file.
pub(super) fn transfer(
    file: &Rc<Descriptor>,
    view: &View,
    direction: Direction,
    offset: u64,
    buffer: &Buffer,
) -> Result<Moved> {
    let move_bytes = |stored: &Buffer| move_bytes(file, view, direction, offset, stored);
    let Some(representation) = &view.representation else {
        return move_bytes(buffer).map(|bytes| Moved { in_memory: bytes, in_file: bytes });
    };
    if direction == Direction::Write {
        let in_file = move_bytes(&Buffer::from_vec(representation.encode(buffer)?))?;
        return Ok(Moved { in_memory: buffer.bytes(), in_file });
    }
    let stored = Buffer::scratch(buffer.count() * view.stored_size(buffer.datatype())?, &Datatype::BYTE);
    let in_file = move_bytes(&stored)?;
    Ok(Moved { in_memory: representation.decode(&stored.block(0, in_file).to_vec(), buffer)?, in_file })
}

fn move_bytes(
    file: &Rc<Descriptor>,
    view: &View,
    direction: Direction,
    offset: u64,
    buffer: &Buffer,
) -> Result<u64> {
    let (first, bytes, layout) = (offset.saturating_mul(view.unit), buffer.bytes(), &view.layout);
    if bytes == 0 || layout.size() == 0 {
        require!(
            bytes == 0 || direction == Direction::Read,
            Io,
            "the view's file type is empty, so nothing can be written"
        );
        return Ok(0);
    }
    let reach = layout.span(first.saturating_add(bytes).div_ceil(layout.size()));
    require!(
        reach.start >= 0 && reach.end.saturating_add_unsigned(view.displacement) < i64::MAX,
        Arg,
        "offset {offset} of the view is outside any file"
    );
    let (mut stage, mut sieve, mut pieces) =
        (vec![0; bytes.min(STAGE) as usize], Vec::new(), Vec::<Range<u64>>::new());
    for done in (0..bytes).step_by(STAGE as usize) {
        let stage = &mut stage[..STAGE.min(bytes - done) as usize];
        pieces.clear();
        layout.for_each_run(first + done..first + done + stage.len() as u64, |runs| {
            let starts = runs.offsets().map(|offset| view.displacement + offset as u64);
            pieces.extend(starts.map(|start| start..start + runs.length));
        });
        if direction == Direction::Write {
            buffer.read(done, stage);
            write(file, &pieces, stage, &mut sieve)?;
        } else {
            let filled = read(file, &pieces, stage, &mut sieve)?;
            buffer.write(done, &stage[..filled]);
            if filled < stage.len() {
                return Ok(done + filled as u64);
            }
        }
    }
    Ok(bytes)
}

/// Gathers neighbouring pieces, each group with the stretch of the file that holds it.
fn groups(mut pieces: &[Range<u64>], longest_gap: u64) -> impl Iterator<Item = (Range<u64>, &[Range<u64>])> {
    std::iter::from_fn(move || {
        let start = pieces.first()?.start;
        let joins = |pair: &&[Range<u64>]| {
            (pair[0].end..=pair[0].end + longest_gap).contains(&pair[1].start) && pair[1].end - start <= STAGE
        };
        let group = pieces.split_off(..1 + pieces.windows(2).take_while(joins).count())?;
        Some((start..group.last()?.end, group))
    })
}

fn within(stretch: &Range<u64>, piece: &Range<u64>) -> Range<usize> {
    (piece.start - stretch.start) as usize..(piece.end - stretch.start) as usize
}

fn read(file: &Rc<Descriptor>, pieces: &[Range<u64>], data: &mut [u8], sieve: &mut Vec<u8>) -> Result<usize> {
    let mut filled = 0;
    for (stretch, group) in groups(pieces, SHORT_GAP) {
        let length = within(&stretch, &stretch).end;
        let present;
        if group.len() == 1 {
            present = file.read(stretch.start, &mut data[filled..][..length])?;
            filled += present;
        } else {
            sieve.resize(length, 0);
            present = file.read(stretch.start, sieve)?;
            for piece in group.iter().map(|piece| within(&stretch, piece)) {
                let piece = &sieve[piece.start.min(present)..piece.end.min(present)];
                data[filled..][..piece.len()].copy_from_slice(piece);
                filled += piece.len();
            }
        }
        if present < length {
            break;
        }
    }
    Ok(filled)
}

/// Rewriting the gaps is safe, since no other rank runs meanwhile.
fn write(file: &Rc<Descriptor>, pieces: &[Range<u64>], mut data: &[u8], sieve: &mut Vec<u8>) -> Result<()> {
    let mut take = |length: usize| data.split_off(..length).expect("the pieces add up to the data");
    for (stretch, group) in groups(pieces, if file.readable { SHORT_GAP } else { 0 }) {
        let length = within(&stretch, &stretch).end;
        if group.windows(2).all(|pair| pair[0].end == pair[1].start) {
            file.write(stretch.start, take(length))?;
            continue;
        }
        sieve.resize(length, 0);
        let present = file.read(stretch.start, sieve)?;
        sieve[present..].fill(0);
        for piece in group.iter().map(|piece| within(&stretch, piece)) {
            sieve[piece.clone()].copy_from_slice(take(piece.len()));
        }
        file.write(stretch.start, sieve)?;
    }
    Ok(())
}
