//! Holds translated steps in a temporary file. The OTF2 library wants a large buffer and an open file
//! for each rank that it is reading, so ranks are translated one at a time, before the replay.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use maquette_replay::Action;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::collectives::{Part, Totals};
use crate::buffering::NO_SPOOL;

const BATCH: usize = 1 << 18;
/// The room for a step that is known only later.
const SLOT: usize = 80;
const LENGTH: usize = size_of::<u32>();
const TOTALS: usize = 2 * size_of::<u64>();

#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    Action(Action),
    /// With the place of all members' totals, if it needs those.
    Collective(Part, Option<u64>),
}

pub(super) struct Spool {
    /// Each step's length, then the step in postcard's encoding.
    steps: File,
    written: u64,
    batch: Vec<u8>,
    /// Rows of the totals of each member of a collective.
    table: File,
    table_end: u64,
    /// Where each communicator's rows are.
    rows: FxHashMap<u32, Vec<u64>>,
}

/// How far a rank has come in its steps.
pub(super) struct Cursor {
    unread: Range<u64>,
    held: Vec<u8>,
    given: usize,
}

impl Cursor {
    pub(super) fn new(unread: Range<u64>) -> Cursor {
        Cursor { unread, held: Vec::new(), given: 0 }
    }

    fn take(&mut self, file: &File, length: usize, block: usize) -> Result<&[u8]> {
        if self.held.len() - self.given < length {
            self.held.drain(..std::mem::take(&mut self.given));
            let (kept, wanted) =
                (self.held.len(), (block.max(length) as u64).min(self.unread.end - self.unread.start));
            self.held.resize(kept + wanted as usize, 0);
            file.read_exact_at(&mut self.held[kept..], self.unread.start).context(NO_SPOOL)?;
            self.unread.start += wanted;
        }
        self.given += length;
        self.held.get(self.given - length..self.given).context(NO_SPOOL)
    }
}

impl Spool {
    pub(super) fn new() -> Result<Spool> {
        let (steps, table) =
            (tempfile::tempfile().context(NO_SPOOL)?, tempfile::tempfile().context(NO_SPOOL)?);
        Ok(Spool { steps, written: 0, batch: Vec::new(), table, table_end: 0, rows: FxHashMap::default() })
    }

    pub(super) fn end(&self) -> u64 {
        self.written + self.batch.len() as u64
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.steps.write_all_at(&self.batch, self.written).context(NO_SPOOL)?;
        self.written = self.end();
        self.batch.clear();
        Ok(())
    }

    fn append(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<u64> {
        if self.batch.len() > BATCH {
            self.flush()?;
        }
        self.batch.extend([0; LENGTH]);
        let start = self.batch.len();
        write(&mut self.batch)?;
        let length = u32::try_from(self.batch.len() - start)?;
        self.batch[start - LENGTH..start].copy_from_slice(&length.to_le_bytes());
        Ok(self.written + start as u64)
    }

    pub(super) fn push(&mut self, step: &Step) -> Result<()> {
        self.append(|batch| Ok(postcard::to_io(step, batch).map(drop)?)).map(drop)
    }

    /// Leaves room for the next step, and says where.
    pub(super) fn reserve(&mut self) -> Result<u64> {
        self.append(|batch| {
            batch.extend([0; SLOT]);
            Ok(())
        })
    }

    pub(super) fn fill(&mut self, slot: u64, step: &Step) -> Result<()> {
        let mut bytes = [0; SLOT];
        postcard::to_slice(step, &mut bytes)?;
        match slot.checked_sub(self.written) {
            Some(at) => self.batch[at as usize..][..SLOT].copy_from_slice(&bytes),
            None => self.steps.write_all_at(&bytes, slot).context(NO_SPOOL)?,
        }
        Ok(())
    }

    /// Enters a member's totals in that row of its communicator, and says where the row is.
    pub(super) fn tabulate(&mut self, comm: u32, number: usize, part: &Part) -> Result<u64> {
        let rows = self.rows.entry(comm).or_default();
        if number == rows.len() {
            rows.push(self.table_end);
            self.table_end += u64::from(part.size) * TOTALS as u64;
        }
        let (Totals { sent, received }, row) = (part.totals, rows[number]);
        let cell = [sent.to_le_bytes(), received.to_le_bytes()];
        self.table
            .write_all_at(cell.as_flattened(), row + u64::from(part.rank) * TOTALS as u64)
            .context(NO_SPOOL)?;
        Ok(row)
    }

    pub(super) fn row(&self, start: u64, size: u32) -> Result<Vec<Totals>> {
        let mut cells = vec![[[0; 8]; 2]; size as usize];
        let read = self.table.read_exact_at(cells.as_flattened_mut().as_flattened_mut(), start);
        ensure!(read.is_ok(), "not every member of the communicator makes this call");
        let totals = cells.into_iter().map(|cell| cell.map(u64::from_le_bytes));
        Ok(totals.map(|[sent, received]| Totals { sent, received }).collect())
    }

    /// A rank's next step. It holds about `block` bytes of those to come.
    pub(super) fn next(&self, cursor: &mut Cursor, block: usize) -> Result<Option<Step>> {
        if cursor.unread.is_empty() && cursor.given == cursor.held.len() {
            return Ok(None);
        }
        let length = u32::from_le_bytes(cursor.take(&self.steps, LENGTH, block)?.try_into()?);
        Ok(Some(postcard::from_bytes(cursor.take(&self.steps, length as usize, block)?)?))
    }
}
