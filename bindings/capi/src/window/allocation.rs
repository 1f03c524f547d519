//! The memory of `MPI_Win_allocate` and `MPI_Win_allocate_shared`.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use maquette_smpi::{Comm, Exchange};

use crate::prelude::*;

/// A cache line, and enough for any vector instruction.
const ALIGNMENT: usize = 64;

/// Zeroed memory, which programs expect since real libraries map fresh pages.
pub(super) struct Allocation(*mut libc::c_void);

impl Allocation {
    pub(super) fn new(size: u64) -> Result<Allocation> {
        let block = maquette_loader::data::allocate_zeroes((size as usize).saturating_add(ALIGNMENT));
        require!(!block.is_null(), NoMem, "cannot allocate {size} bytes for the window");
        Ok(Allocation(block.cast()))
    }

    pub(super) fn address(&self) -> usize {
        (self.0 as usize).next_multiple_of(ALIGNMENT)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the block came from `calloc`, and the window that exposed it is gone.
        unsafe { libc::free(self.0) }
    }
}

/// One rank's part of a shared window.
#[derive(Clone, Copy, Default)]
pub(super) struct Segment {
    pub(super) address: usize,
    pub(super) size: u64,
    pub(super) unit: u64,
}

/// The parts of a shared window, one after another in rank order.
pub(super) struct Segments {
    parts: RefCell<Vec<Segment>>,
    memory: OnceCell<Result<Allocation>>,
}

impl Segments {
    /// Collective.
    pub(super) async fn allocate(comm: &Comm, size: u64, unit: u64) -> Result<Rc<Segments>> {
        let contribute = |exchange: &Exchange| {
            let segments = exchange.shared(|| {
                warn_if_apart(comm);
                Segments {
                    parts: vec![Segment::default(); comm.size() as usize].into(),
                    memory: OnceCell::new(),
                }
            });
            segments.parts.borrow_mut()[comm.rank() as usize] = Segment { address: 0, size, unit };
            segments
        };
        let segments =
            comm.rendezvous("win_allocate_shared", Some(size_of_val(&size) as u64), contribute).await?;
        segments.memory.get_or_init(|| segments.place()).as_ref().map_err(Error::clone)?;
        Ok(segments)
    }

    fn place(&self) -> Result<Allocation> {
        let mut parts = self.parts.borrow_mut();
        let memory = Allocation::new(parts.iter().fold(0, |total, part| part.size.saturating_add(total)))?;
        let mut next = memory.address();
        for part in parts.iter_mut() {
            (part.address, next) = (next, next + part.size as usize);
        }
        Ok(memory)
    }

    /// The part of a rank or, for `None`, the first that is not empty.
    pub(super) fn of(&self, rank: Option<u32>) -> Segment {
        let parts = self.parts.borrow();
        parts[rank
            .map_or_else(|| parts.iter().position(|part| part.size > 0).unwrap_or(0), |rank| rank as usize)]
    }
}

fn warn_if_apart(comm: &Comm) {
    let (owner, job) = (comm.owner(), comm.owner().job());
    if comm.group().members().any(|member| job.host(member) != owner.host()) {
        job.warn(format!(
            "{} shares memory between hosts, which a real cluster cannot, and loads and stores there take no \
             network time; use a communicator from MPI_Comm_split_type with MPI_COMM_TYPE_SHARED",
            job.describe(owner.call())
        ));
    }
}
