//! Reading an archive.

use std::ffi::{CStr, CString, c_char};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use crate::library::{Callback, Handle, Library, invoke};
use crate::vocabulary::{Envelope, Gathering, GroupKind, LOCATION_THREAD, Paradigm};

/// The global definitions that a replay needs.
#[derive(Default)]
pub struct Definitions {
    /// The clock's resolution.
    pub ticks_a_second: u64,
    /// Each string, by its number.
    pub strings: FxHashMap<u32, String>,
    /// The number of each region's name, and whether it is one of the program's own functions.
    pub regions: FxHashMap<u32, (u32, bool)>,
    /// The location of each rank of the world.
    pub ranks: Vec<u64>,
    /// Every location that is a thread.
    pub threads: Vec<u64>,
    /// MPI's groups of ranks.
    pub groups: FxHashMap<u32, Group>,
    /// The group of each intracommunicator.
    pub comms: FxHashMap<u32, u32>,
    /// The first communicator that has all ranks in their order.
    pub world: Option<u32>,
}

/// A group of ranks.
pub struct Group {
    /// Ranks of the world, or `None` for each rank by itself.
    pub members: Option<Vec<u64>>,
    /// Whether records name its members by their ranks in the world.
    pub is_global: bool,
}

/// An event that matters to a replay. Its last number, if any, is its request.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "OTF2's names")]
pub enum Record {
    Enter(u32),
    Leave,
    Send(Envelope),
    Recv(Envelope),
    Isend(Envelope, u64),
    IsendComplete(u64),
    IrecvRequest(u64),
    Irecv(Envelope, u64),
    Cancelled(u64),
    Collective(Gathering),
    CollectiveRequest(u64),
    CollectiveComplete(Gathering, u64),
}

/// Hears each record with its time, and says whether to go on.
type Listener<'a> = &'a mut dyn FnMut(u64, Record) -> bool;

/// Lists callbacks for events, each with the name of its record.
macro_rules! events {
    ($($name:literal ($($parameter:tt: $type:ty),*) => $record:expr;)*) => {
        [$({
            extern "C" fn hear(_: u64, time: u64, _: u64, data: Handle, _: Handle, $($parameter: $type),*) -> i32 {
                // SAFETY: see the crate's note.
                let listener = unsafe { &mut *data.cast::<Listener<'_>>() };
                i32::from(!listener(time, $record))
            }
            (concat!("OTF2_EvtReaderCallbacks_Set", $name, "Callback"), hear as Callback)
        }),*]
    };
}

/// The same for definitions, which are added to `$all`.
macro_rules! definitions {
    ($all:ident; $($name:literal ($($parameter:tt: $type:ty),*) $body:block)*) => {
        [$({
            extern "C" fn hear(data: Handle, $($parameter: $type),*) -> i32 {
                // SAFETY: see the crate's note.
                let $all = unsafe { &mut *data.cast::<Definitions>() };
                $body
                0
            }
            (concat!("OTF2_GlobalDefReaderCallbacks_Set", $name, "Callback"), hear as Callback)
        }),*]
    };
}

/// Calls a function that takes the archive first, and returns an error code.
macro_rules! call {
    ($reader:expr, $name:ident($($argument:expr),*)) => {
        $reader.check(invoke!($reader.library, $name($reader.handle $(, $argument)*)))
    };
}

/// Gives `$callbacks` and `$data` to the reader of one file, through the functions for its kind.
macro_rules! listen {
    ($reader:expr, $file:expr, $callbacks:expr, $data:expr, $new:ident, $register:ident, $delete:ident) => {{
        let table = present(invoke!($reader.library, $new()), "OTF2 is out of memory")?;
        let set = |(setter, callback)| $reader.check($reader.library.set_callback(setter, table, callback)?);
        let registered = $callbacks
            .into_iter()
            .try_for_each(set)
            .and_then(|()| call!($reader, $register($file, table, $data)));
        invoke!($reader.library, $delete(table));
        registered
    }};
}

const MISSING: &str = "a file of the archive is missing or damaged";

fn present(handle: Handle, otherwise: &str) -> io::Result<Handle> {
    if handle.is_null() { Err(io::Error::other(otherwise)) } else { Ok(handle) }
}

/// An archive being read.
pub struct Reader {
    library: Library,
    handle: Handle,
}

impl Reader {
    /// Opens the archive that has this anchor file.
    pub fn open(anchor: &Path) -> io::Result<Reader> {
        let (library, anchor) = (Library::open()?, CString::new(anchor.as_os_str().as_bytes())?);
        let handle = invoke!(library, Reader_Open(anchor.as_ptr()));
        let handle = present(handle, "this is not the anchor file of an OTF2 archive")?;
        let reader = Reader { library, handle };
        call!(reader, Reader_SetSerialCollectiveCallbacks())?;
        Ok(reader)
    }

    /// Only the code counts, and not earlier errors: some files are optional.
    fn check(&self, code: i32) -> io::Result<()> {
        match code {
            0 => Ok(()),
            _ => Err(io::Error::other(format!("the archive is damaged: {}", self.library.describe(code)))),
        }
    }

    /// The tool that wrote the archive, if it says.
    pub fn creator(&self) -> io::Result<String> {
        let mut text: *mut c_char = null_mut();
        call!(self, Reader_GetCreator(&mut text))?;
        if text.is_null() {
            return Ok(String::new());
        }
        // SAFETY: the library gives a C string from `malloc`, which is ours to free.
        unsafe {
            let creator = CStr::from_ptr(text).to_string_lossy().into_owned();
            libc::free(text.cast());
            Ok(creator)
        }
    }

    /// Reads the definitions, and makes ready to read the events of any thread.
    pub fn definitions(&self) -> io::Result<Definitions> {
        let callbacks = definitions! { all;
            "ClockProperties"(resolution: u64, _: u64, _: u64, _: u64) { all.ticks_a_second = resolution; }
            "String"(number: u32, text: *const c_char) {
                // SAFETY: the library passes a C string.
                all.strings.insert(number, unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
            }
            "Region"(number: u32, name: u32, _: u32, _: u32, _: u8, paradigm: u8, _: u32, _: u32, _: u32, _: u32) {
                all.regions.insert(number, (name, paradigm == Paradigm::Compiler as u8));
            }
            "Location"(number: u64, _: u32, kind: u8, _: u64, _: u32) { all.threads.extend((kind == LOCATION_THREAD).then_some(number)); }
            "Comm"(number: u32, _: u32, group: u32, _: u32, _: u32) { all.comms.insert(number, group); }
            "Group"(number: u32, _: u32, kind: u8, paradigm: u8, flags: u32, count: u32, first: *const u64) {
                // SAFETY: the library passes that many members.
                let members = (0..count as usize).map(|index| unsafe { *first.add(index) }).collect();
                let is = |wanted: GroupKind| paradigm == Paradigm::Mpi as u8 && kind == wanted as u8;
                if is(GroupKind::Locations) {
                    all.ranks = members;
                } else if is(GroupKind::Ranks) || is(GroupKind::Alone) {
                    let members = is(GroupKind::Ranks).then_some(members);
                    all.groups.insert(number, Group { members, is_global: flags & 1 != 0 });
                }
            }
        };
        let mut all = Definitions::default();
        let file = present(invoke!(self.library, Reader_GetGlobalDefReader(self.handle)), MISSING)?;
        listen!(
            self,
            file,
            callbacks,
            (&raw mut all).cast(),
            GlobalDefReaderCallbacks_New,
            Reader_RegisterGlobalDefCallbacks,
            GlobalDefReaderCallbacks_Delete
        )?;
        call!(self, Reader_ReadAllGlobalDefinitions(file, &mut 0))?;
        call!(self, Reader_CloseGlobalDefReader(file))?;
        let is_everyone = |group: &u32| {
            let members = all.groups.get(group).and_then(|group| group.members.as_ref());
            members.is_some_and(|members| members.iter().copied().eq(0..all.ranks.len() as u64))
        };
        all.world = all.comms.iter().filter(|comm| is_everyone(comm.1)).map(|comm| *comm.0).min();
        for &location in all.threads.iter().chain(&all.ranks) {
            call!(self, Reader_SelectLocation(location))?;
        }
        call!(self, Reader_OpenDefFiles())?;
        call!(self, Reader_OpenEvtFiles())?;
        Ok(all)
    }

    /// Reads one location's events, in order, until `hear` fails.
    pub fn events<E: From<io::Error>>(
        &self,
        location: u64,
        mut hear: impl FnMut(u64, Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let callbacks = events! {
            "Enter"(region: u32) => Record::Enter(region);
            "Leave"(_: u32) => Record::Leave;
            "MpiSend"(peer: u32, comm: u32, tag: u32, bytes: u64) => Record::Send(Envelope { peer, comm, tag, bytes });
            "MpiRecv"(peer: u32, comm: u32, tag: u32, bytes: u64) => Record::Recv(Envelope { peer, comm, tag, bytes });
            "MpiIsend"(peer: u32, comm: u32, tag: u32, bytes: u64, request: u64) =>
                Record::Isend(Envelope { peer, comm, tag, bytes }, request);
            "MpiIrecv"(peer: u32, comm: u32, tag: u32, bytes: u64, request: u64) =>
                Record::Irecv(Envelope { peer, comm, tag, bytes }, request);
            "MpiIsendComplete"(request: u64) => Record::IsendComplete(request);
            "MpiIrecvRequest"(request: u64) => Record::IrecvRequest(request);
            "MpiRequestCancelled"(request: u64) => Record::Cancelled(request);
            "MpiCollectiveEnd"(operation: u8, comm: u32, root: u32, sent: u64, received: u64) =>
                Record::Collective(Gathering { operation, comm, root, sent, received });
            "NonBlockingCollectiveRequest"(request: u64) => Record::CollectiveRequest(request);
            "NonBlockingCollectiveComplete"(operation: u8, comm: u32, root: u32, sent: u64, received: u64, request: u64) =>
                Record::CollectiveComplete(Gathering { operation, comm, root, sent, received }, request);
        };
        let file = present(invoke!(self.library, Reader_GetEvtReader(self.handle, location)), MISSING)?;
        // A location's own definitions, which are optional, map its numbers and its clock to the global ones.
        let own = invoke!(self.library, Reader_GetDefReader(self.handle, location));
        if !own.is_null() {
            call!(self, Reader_ReadAllLocalDefinitions(own, &mut 0))?;
            call!(self, Reader_CloseDefReader(own))?;
        }
        let mut heard = Ok(());
        let mut listener: Listener<'_> = &mut |time, record| {
            heard = hear(time, record);
            heard.is_ok()
        };
        listen!(
            self,
            file,
            callbacks,
            (&raw mut listener).cast(),
            EvtReaderCallbacks_New,
            Reader_RegisterEvtCallbacks,
            EvtReaderCallbacks_Delete
        )?;
        let read = call!(self, Reader_ReadAllLocalEvents(file, &mut 0));
        heard?;
        Ok(read.and_then(|()| call!(self, Reader_CloseEvtReader(file)))?)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // Nothing was written, so a failure to close loses nothing.
        invoke!(self.library, Reader_Close(self.handle));
    }
}
