//! Writing an archive.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use crate::library::{FlushCallbacks, Handle, Library, invoke};
use crate::vocabulary::{
    Attribute, Envelope, Gathering, GroupKind, LOCATION_METRIC, LOCATION_THREAD, Paradigm, Role, UNDEFINED,
};

const SMALLEST_CHUNK: u64 = 256 << 10;
const LARGEST_CHUNK: u64 = 16 << 20;
const TYPE_DOUBLE: u8 = 10;

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    1
}

static FLUSH: FlushCallbacks = FlushCallbacks(always_flush, 0);

/// Calls a function that returns an error code.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        $library.check(invoke!($library, $name($($argument),*)))
    };
}

/// Calls a function that returns a handle.
macro_rules! make {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        Some(invoke!($library, $name($($argument),*)))
            .filter(|handle| !handle.is_null())
            .ok_or_else(|| {
                let vague = io::Error::other(concat!("OTF2_", stringify!($name), " failed"));
                $library.check(0).err().unwrap_or(vague)
            })
    };
}

/// An archive being written.
pub struct Archive<'a> {
    library: &'a Library,
    handle: Handle,
    /// The library empties it after each record.
    attributes: Handle,
}

impl<'a> Archive<'a> {
    /// Starts `traces.otf2` in `folder`, for so many ranks.
    pub fn create(library: &'a Library, folder: &Path, ranks: usize) -> io::Result<Self> {
        let (write, posix, uncompressed) = (0, 1, 1);
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        // The list of all ranks must fit in one chunk.
        let chunk = (ranks as u64 * 10).next_power_of_two().clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        let handle = make!(
            library,
            Archive_Open(
                folder.as_ptr(),
                c"traces".as_ptr(),
                write,
                SMALLEST_CHUNK,
                chunk,
                posix,
                uncompressed
            )
        )?;
        call!(library, Archive_SetFlushCallbacks(handle, &FLUSH, null_mut()))?;
        call!(library, Archive_SetSerialCollectiveCallbacks(handle))?;
        call!(library, Archive_SetCreator(handle, c"Maquette".as_ptr()))?;
        call!(library, Archive_OpenEvtFiles(handle))?;
        call!(library, Archive_OpenDefFiles(handle))?;
        Ok(Archive { library, handle, attributes: make!(library, AttributeList_New())? })
    }

    /// Begins a location's records. Readers expect a file of its own definitions too, though it has none.
    pub fn events(&'a self, location: u64) -> io::Result<Events<'a>> {
        let definitions = make!(self.library, Archive_GetDefWriter(self.handle, location))?;
        call!(self.library, Archive_CloseDefWriter(self.handle, definitions))?;
        Ok(Events {
            archive: self,
            writer: make!(self.library, Archive_GetEvtWriter(self.handle, location))?,
        })
    }

    /// Ends the records, and begins the global definitions.
    pub fn definitions(&self) -> io::Result<Definer<'_>> {
        call!(self.library, Archive_CloseEvtFiles(self.handle))?;
        call!(self.library, Archive_CloseDefFiles(self.handle))?;
        Ok(Definer {
            library: self.library,
            writer: make!(self.library, Archive_GetGlobalDefWriter(self.handle))?,
        })
    }

    /// Completes it.
    pub fn close(self) -> io::Result<()> {
        call!(self.library, AttributeList_Delete(self.attributes))?;
        call!(self.library, Archive_Close(self.handle))
    }
}

/// One location's records.
pub struct Events<'a> {
    archive: &'a Archive<'a>,
    writer: Handle,
}

/// Writes a record without attributes.
macro_rules! record {
    ($events:expr, $name:ident($($argument:expr),*)) => {
        call!($events.archive.library, $name($events.writer, null_mut(), $($argument),*))
    };
}

impl Events<'_> {
    /// A region opens. Each value comes with its attribute's number.
    pub fn enter(&self, time: u64, region: u32, values: &[(u32, Attribute)]) -> io::Result<()> {
        let Archive { library, attributes, .. } = *self.archive;
        for &(attribute, value) in values {
            match value {
                Attribute::Number(it) => call!(library, AttributeList_AddUint64(attributes, attribute, it)),
                Attribute::Line(it) => {
                    call!(library, AttributeList_AddSourceCodeLocationRef(attributes, attribute, it))
                }
            }?;
        }
        call!(library, EvtWriter_Enter(self.writer, attributes, time, region))
    }

    /// A region closes.
    pub fn leave(&self, time: u64, region: u32) -> io::Result<()> {
        record!(self, EvtWriter_Leave(time, region))
    }

    /// A message is sent or received. It has a request if the call does not block.
    pub fn message(&self, sent: bool, time: u64, envelope: Envelope, request: Option<u64>) -> io::Result<()> {
        let Envelope { peer, comm, tag, bytes } = envelope;
        match (sent, request) {
            (true, None) => record!(self, EvtWriter_MpiSend(time, peer, comm, tag, bytes)),
            (false, None) => record!(self, EvtWriter_MpiRecv(time, peer, comm, tag, bytes)),
            (true, Some(request)) => record!(self, EvtWriter_MpiIsend(time, peer, comm, tag, bytes, request)),
            (false, Some(request)) => {
                record!(self, EvtWriter_MpiIrecv(time, peer, comm, tag, bytes, request))
            }
        }
    }

    /// A non-blocking receive begins.
    pub fn post(&self, time: u64, request: u64) -> io::Result<()> {
        record!(self, EvtWriter_MpiIrecvRequest(time, request))
    }

    /// A non-blocking send is over.
    pub fn complete(&self, time: u64, request: u64) -> io::Result<()> {
        record!(self, EvtWriter_MpiIsendComplete(time, request))
    }

    /// A request was withdrawn.
    pub fn cancel(&self, time: u64, request: u64) -> io::Result<()> {
        record!(self, EvtWriter_MpiRequestCancelled(time, request))
    }

    /// A collective begins.
    pub fn join(&self, time: u64) -> io::Result<()> {
        record!(self, EvtWriter_MpiCollectiveBegin(time))
    }

    /// A collective ends.
    pub fn part(&self, time: u64, gathering: Gathering) -> io::Result<()> {
        let Gathering { operation, comm, root, sent, received } = gathering;
        record!(self, EvtWriter_MpiCollectiveEnd(time, operation, comm, root, sent, received))
    }

    /// A metric takes a value.
    pub fn metric(&self, time: u64, metric: u32, value: f64) -> io::Result<()> {
        record!(self, EvtWriter_Metric(time, metric, 1, &TYPE_DOUBLE, &value))
    }

    /// Gives the number of records.
    pub fn close(self) -> io::Result<u64> {
        let (library, mut count) = (self.archive.library, 0);
        call!(library, EvtWriter_GetNumberOfEvents(self.writer, &mut count))?;
        call!(library, Archive_CloseEvtWriter(self.archive.handle, self.writer)).map(|()| count)
    }
}

/// The global definitions. Names are numbers of strings.
pub struct Definer<'a> {
    library: &'a Library,
    writer: Handle,
}

macro_rules! define {
    ($definer:expr, $name:ident($($argument:expr),*)) => {
        call!($definer.library, $name($definer.writer, $($argument),*))
    };
}

impl Definer<'_> {
    /// A clock that ticks in picoseconds, and how long the trace is.
    pub fn clock(&self, length: u64) -> io::Result<()> {
        let (ticks_a_second, no_date) = (1_000_000_000_000, u64::MAX);
        define!(self, GlobalDefWriter_WriteClockProperties(ticks_a_second, 0, length, no_date))
    }

    /// A string must fit in a chunk, so an absurdly long one is cut.
    pub fn string(&self, number: u32, text: &str) -> io::Result<()> {
        let text = CString::new(text[..text.floor_char_boundary(1 << 16)].replace('\0', " "))?;
        define!(self, GlobalDefWriter_WriteString(number, text.as_ptr()))
    }

    /// An attribute, with one of the types of [`Attribute`].
    pub fn attribute(&self, number: u32, name: u32, description: u32, kind: u8) -> io::Result<()> {
        define!(self, GlobalDefWriter_WriteAttribute(number, name, description, kind))
    }

    /// A node of the system tree.
    pub fn node(&self, number: u32, name: u32, class: u32, parent: u32) -> io::Result<()> {
        define!(self, GlobalDefWriter_WriteSystemTreeNode(number, name, class, parent))
    }

    /// A process on such a node.
    pub fn process(&self, number: u32, name: u32, node: u32) -> io::Result<()> {
        let process = 1;
        define!(self, GlobalDefWriter_WriteLocationGroup(number, name, process, node, UNDEFINED))
    }

    /// A thread of a process, or else its metrics, with how many records it has.
    pub fn location(
        &self,
        number: u64,
        name: u32,
        is_thread: bool,
        records: u64,
        process: u32,
    ) -> io::Result<()> {
        let kind = if is_thread { LOCATION_THREAD } else { LOCATION_METRIC };
        define!(self, GlobalDefWriter_WriteLocation(number, name, kind, records, process))
    }

    /// A line of a source file.
    pub fn line(&self, number: u32, file: u32, line: u32) -> io::Result<()> {
        define!(self, GlobalDefWriter_WriteSourceCodeLocation(number, file, line))
    }

    /// A region, with its place in the source. `blank` is the empty string.
    pub fn region(
        &self,
        number: u32,
        name: u32,
        blank: u32,
        (role, paradigm): (Role, Paradigm),
        (file, first, last): (u32, u32, u32),
    ) -> io::Result<()> {
        define!(
            self,
            GlobalDefWriter_WriteRegion(
                number,
                name,
                name,
                blank,
                role as u8,
                paradigm as u8,
                0,
                file,
                first,
                last
            )
        )
    }

    /// A metric, in a class of its own.
    pub fn metric(&self, number: u32, name: u32, blank: u32, accumulates: bool) -> io::Result<()> {
        let (other, since_start, at_a_point, decimal, asynchronous, on_a_processor) = (0, 0, 0x11, 1, 2, 2);
        let mode = if accumulates { since_start } else { at_a_point };
        define!(
            self,
            GlobalDefWriter_WriteMetricMember(
                number,
                name,
                blank,
                other,
                mode,
                TYPE_DOUBLE,
                decimal,
                0,
                blank
            )
        )?;
        define!(self, GlobalDefWriter_WriteMetricClass(number, 1, &number, asynchronous, on_a_processor))
    }

    /// A group of MPI's.
    pub fn group(&self, number: u32, name: u32, kind: GroupKind, members: &[u64]) -> io::Result<()> {
        define!(
            self,
            GlobalDefWriter_WriteGroup(
                number,
                name,
                kind as u8,
                Paradigm::Mpi as u8,
                0,
                members.len() as u32,
                members.as_ptr()
            )
        )
    }

    /// A communicator, or an intercommunicator if it has a `remote` group.
    pub fn comm(&self, number: u32, name: u32, group: u32, remote: Option<u32>) -> io::Result<()> {
        match remote {
            None => define!(self, GlobalDefWriter_WriteComm(number, name, group, UNDEFINED, 0)),
            Some(remote) => {
                define!(self, GlobalDefWriter_WriteInterComm(number, name, group, remote, UNDEFINED, 0))
            }
        }
    }
}
