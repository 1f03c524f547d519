//! MPI-IO on real files (MPI 4.0, chapter 14).
//!
//! Data moves when a call starts, and the call then takes the time that [`storage`] gives. So every
//! access is atomic, and is seen by all that start later. A collective call also holds its ranks
//! until all have made it, with the messages of a barrier.

mod descriptor;
mod mode;
mod storage;
mod timing;
mod transfer;
mod view;

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use maquette_data::{Buffer, Error, ErrorClass, Group, Result, require};

use descriptor::Descriptor;
pub use mode::AccessMode;
use timing::operate;
pub use timing::{time_of_opening, time_of_operation, time_of_transfer};
pub use view::{External32, Representation, View};

use crate::action::{Action, Dependence, Name, WORLD};
use crate::{Comm, Context, Exchange, Rank, Request};

/// One rank's view of an open file. Offsets count the elementary types of its [`View`].
pub struct File {
    comm: Comm,
    shared: Rc<Shared>,
    view: RefCell<View>,
    position: Cell<u64>,
}

/// What the ranks that opened a file share.
struct Shared {
    context: Rc<Context>,
    descriptor: Rc<Descriptor>,
    mode: AccessMode,
    /// The file's size when it was opened, if it was for appending; otherwise zero.
    start: u64,
    position: Cell<u64>,
}

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// Where an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At an offset.
    At(u64),
    /// At the rank's own pointer, which moves past it.
    Individual,
    /// At the pointer that all ranks share, which moves past it.
    Shared,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

impl File {
    /// Opens the file that rank 0 of an intracommunicator names. Collective.
    pub async fn open(comm: &Comm, path: PathBuf, mode: AccessMode) -> Result<File> {
        #[derive(Default)]
        struct Opening {
            path: OnceCell<PathBuf>,
            modes: RefCell<Vec<AccessMode>>,
        }
        mode.check_flags()?;
        let job = comm.owner().job();
        let propose = |proposal: &Exchange| {
            let opening = proposal.shared(Opening::default);
            if comm.rank() == 0 {
                opening.path.get_or_init(|| path);
            }
            if !opening.modes.borrow().contains(&mode) {
                opening.modes.borrow_mut().push(mode);
            }
            opening
        };
        let shared = time_of_opening(comm, propose, |opening| {
            require!(opening.modes.borrow().len() == 1, NotSame, "the ranks gave different access modes");
            let path = opening.path.get().expect("rank 0 has arrived");
            let descriptor = Descriptor::open(&job.service(|_| Default::default()), path, mode)?;
            let start = if mode.append { descriptor.size()? } else { 0 };
            let context = Context::new(job, comm.group().clone());
            Ok(Rc::new(Shared { context, descriptor, mode, start, position: Cell::new(start) }))
        })
        .await?;
        let new = shared.as_ref().map_or(WORLD, |shared| shared.context.id());
        comm.owner().record(|| Action::Open { comm: comm.id(), new });
        let shared = shared?;
        let (comm, position) = (comm.with_context(shared.context.clone()), Cell::new(shared.start));
        Ok(File { comm, shared, view: RefCell::default(), position })
    }

    /// Removes a file.
    pub async fn delete(rank: &Rank, path: &Path) -> Result<()> {
        let result = descriptor::delete(path);
        operate(rank).await;
        result
    }

    /// Does `action` once for all ranks, when all have arrived, in the time of a storage operation.
    async fn once<T: Clone + 'static>(
        &self,
        name: &'static str,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let result = self.comm.rendezvous(name, Some(0), Exchange::clone).await?.shared(action);
        operate(self.comm.owner()).await;
        Result::clone(&result)
    }

    /// Ends all ranks' use of the file. Collective.
    pub async fn close(&self) -> Result<()> {
        let delete = self.mode().delete_on_close;
        self.once("file_close", || self.shared.descriptor.close(delete)).await?;
        self.comm.owner().record(|| Action::Forget(self.comm.id()));
        Ok(())
    }

    /// The ranks that opened it.
    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    /// How it was opened.
    pub fn mode(&self) -> AccessMode {
        self.shared.mode
    }

    /// Its size in bytes.
    pub async fn size(&self) -> Result<u64> {
        let size = self.shared.descriptor.size();
        operate(self.comm.owner()).await;
        size
    }

    /// Makes it `size` bytes long; if `only_grow`, at least that. Collective.
    pub async fn resize(&self, size: u64, only_grow: bool) -> Result<()> {
        self.mode().check(Direction::Write)?;
        self.mode().check_seekable()?;
        let descriptor = &self.shared.descriptor;
        let resize = || descriptor.resize(if only_grow { size.max(descriptor.size()?) } else { size });
        let resized = self.once("file_set_size", || resize().map(|()| size)).await?;
        require!(resized == size, NotSame, "this rank gave a size of {size}, but another gave {resized}");
        Ok(())
    }

    /// Has what was written put on the real disk.
    pub async fn sync(&self) -> Result<()> {
        let result = self.shared.descriptor.sync();
        operate(self.comm.owner()).await;
        result
    }

    /// Holds the ranks until all have called it, for a collective call that changes only hints.
    pub async fn synchronize(&self) -> Result<()> {
        self.comm.rendezvous("synchronize", Some(0), |_| ()).await
    }

    /// The part of the file that this rank sees.
    pub fn view(&self) -> Ref<'_, View> {
        self.view.borrow()
    }

    /// Changes the view and rewinds both pointers. If `from_pointer`, the view starts where the shared
    /// one was. Collective.
    pub async fn set_view(&self, mut view: View, from_pointer: bool) -> Result<()> {
        let sequential = self.mode().sequential;
        require!(!from_pointer || sequential, Arg, "MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL");
        view.check(self.mode().check(Direction::Write).is_ok())?;
        let rewind = || Ok(self.view().byte_offset(self.shared.position.replace(0)));
        let pointer = self.once("file_set_view", rewind).await?;
        if from_pointer {
            view.displacement = pointer;
        }
        self.view.replace(view);
        self.position.set(0);
        Ok(())
    }

    /// The rank's own pointer.
    pub fn position(&self) -> u64 {
        self.position.get()
    }

    /// The pointer that all ranks share.
    pub async fn shared_position(&self) -> u64 {
        let position = self.shared.position.get();
        operate(self.comm.owner()).await;
        position
    }

    fn move_pointer(&self, pointer: &Cell<u64>, offset: i64, whence: Whence) -> Result<()> {
        self.mode().check_seekable()?;
        let base = match whence {
            Whence::Start => 0,
            Whence::Current => pointer.get(),
            Whence::End => self.view().offsets_before(self.shared.descriptor.size()?),
        };
        let outside =
            || Error::new(ErrorClass::Arg, format!("{offset} from offset {base} is outside the file"));
        pointer.set(base.checked_add_signed(offset).ok_or_else(outside)?);
        Ok(())
    }

    /// Moves the rank's own pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.move_pointer(&self.position, offset, whence)
    }

    /// Moves the shared pointer. Collective.
    pub async fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        self.once("file_seek_shared", || self.move_pointer(&self.shared.position, offset, whence)).await
    }

    /// Checks an access, and says how many elementary types it covers.
    pub fn measure(&self, direction: Direction, buffer: &Buffer) -> Result<u64> {
        self.mode().check(direction)?;
        self.view().measure(buffer)
    }

    /// Takes `length` elementary types at the shared pointer for each rank in turn, and says where this
    /// rank's are. Collective.
    pub async fn take_turn(&self, length: u64) -> Result<u64> {
        let list = |exchange: &Exchange| exchange.shared(|| RefCell::new(vec![0; self.comm.size() as usize]));
        let lengths = self.comm.rendezvous("file_ordered", None, list).await?;
        lengths.borrow_mut()[self.comm.rank() as usize] = length;
        self.once("file_ordered", || {
            let pointer = &self.shared.position;
            lengths
                .borrow_mut()
                .iter_mut()
                .for_each(|it| *it = pointer.replace(pointer.get().saturating_add(*it)));
            Ok(())
        })
        .await?;
        Ok(lengths.borrow()[self.comm.rank() as usize])
    }

    /// Moves data between `buffer` and the file. The request completes when that would have ended.
    pub fn start(
        &self,
        direction: Direction,
        buffer: &Buffer,
        place: Place,
        collective: bool,
    ) -> Result<Request> {
        let length = self.measure(direction, buffer)?;
        let advance = |pointer: &Cell<u64>| pointer.replace(pointer.get().saturating_add(length));
        let offset = match place {
            Place::At(offset) => offset,
            Place::Individual => advance(&self.position),
            Place::Shared => advance(&self.shared.position),
        };
        let name = if direction == Direction::Read { "file_read_all" } else { "file_write_all" };
        let (name, moves_pointer, mut bytes) = (collective.then_some(name), place == Place::Shared, None);
        let request = time_of_transfer(&self.comm, name, moves_pointer, || {
            let moved = transfer::transfer(&self.shared.descriptor, &self.view(), direction, offset, buffer)?;
            bytes = Some(moved.in_file);
            Ok(Some((moved.in_file, moved.in_memory)))
        })?;
        let (owner, file, name) = (self.comm.owner(), self.comm.id(), name.map(Name));
        owner.depend(moves_pointer && direction == Direction::Read, Dependence::SharedData);
        owner.record(|| Action::Transfer { file, name, moves_pointer, bytes, request: request.0 });
        Ok(request)
    }
}
