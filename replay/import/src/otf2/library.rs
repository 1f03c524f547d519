//! The reading half of OTF2 3.x, loaded when it is needed.
//!
//! Every `unsafe` call here passes handles that the library made and that are still open, to a
//! function with the signature that its headers give. Each callback gets back the pointer that was
//! registered with it, whose target outlives the reading and is not otherwise used during it.

#![allow(unsafe_code, reason = "OTF2 is a C library")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

type Handle = *mut c_void;
/// A callback, whose true type depends on the function that it is given to.
type Callback = *const ();

const PARADIGM_MPI: u8 = 4;
const GROUP_OF_LOCATIONS: u8 = 4;
const GROUP_OF_RANKS: u8 = 5;
const GROUP_OF_SELF: u8 = 6;

/// The global definitions that a replay needs.
#[derive(Default)]
pub(super) struct Definitions {
    pub(super) ticks_a_second: u64,
    pub(super) strings: FxHashMap<u32, String>,
    /// The number of each region's name.
    pub(super) regions: FxHashMap<u32, u32>,
    /// The location of each rank of the world.
    pub(super) ranks: Vec<u64>,
    /// Every location that is a thread.
    pub(super) threads: Vec<u64>,
    pub(super) groups: FxHashMap<u32, Group>,
    /// The group of each intracommunicator.
    pub(super) comms: FxHashMap<u32, u32>,
    /// The first communicator that has all ranks in their order.
    pub(super) world: Option<u32>,
}

pub(super) struct Group {
    /// Ranks of the world, or `None` for each rank by itself.
    pub(super) members: Option<Vec<u64>>,
    /// Whether records name its members by their ranks in the world.
    pub(super) is_global: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    pub(super) peer: u32,
    pub(super) comm: u32,
    pub(super) tag: u32,
    pub(super) bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Gathering {
    pub(super) operation: u8,
    pub(super) comm: u32,
    pub(super) root: u32,
    pub(super) sent: u64,
    pub(super) received: u64,
}

/// An event that matters to a replay. Its last number, if any, is its request.
#[derive(Clone, Copy, Debug)]
pub(super) enum Record {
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

/// Calls a function, given its result's type and each argument with its type.
macro_rules! call {
    ($library:expr, $name:expr, $result:ty $(, $argument:expr => $type:ty)*) => {{
        let name = ["OTF2_", $name].concat();
        // SAFETY: see the module's note.
        let function = unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> $result>(name.as_bytes()) }?;
        // SAFETY: see the module's note.
        unsafe { function($($argument),*) }
    }};
}

/// Lists callbacks for events, each with the name of its record.
macro_rules! events {
    ($($name:literal ($($parameter:tt: $type:ty),*) => $record:expr;)*) => {
        [$({
            extern "C" fn hear(_: u64, time: u64, _: u64, data: Handle, _: Handle, $($parameter: $type),*) -> i32 {
                // SAFETY: see the module's note.
                let listener = unsafe { &mut *data.cast::<Listener<'_>>() };
                i32::from(!listener(time, $record))
            }
            (concat!("EvtReaderCallbacks_Set", $name, "Callback"), hear as Callback)
        }),*]
    };
}

/// The same for definitions, which are added to `$all`.
macro_rules! definitions {
    ($all:ident; $($name:literal ($($parameter:tt: $type:ty),*) $body:block)*) => {
        [$({
            extern "C" fn hear(data: Handle, $($parameter: $type),*) -> i32 {
                // SAFETY: see the module's note.
                let $all = unsafe { &mut *data.cast::<Definitions>() };
                $body
                0
            }
            (concat!("GlobalDefReaderCallbacks_Set", $name, "Callback"), hear as Callback)
        }),*]
    };
}

/// Keeps the library from printing errors, which are reported through their codes.
extern "C" fn silence(_: Handle, _: Handle, _: u64, _: Handle, code: i32, _: Handle, _: Handle) -> i32 {
    code
}

/// An archive being read.
pub(super) struct Reader {
    library: libloading::Library,
    handle: Handle,
}

impl Reader {
    pub(super) fn open(anchor: &Path, libraries: &[&str]) -> Result<Reader> {
        // SAFETY: OTF2 has no harmful constructors.
        let load = |name| unsafe { libloading::Library::new(name) }.ok();
        let library = libraries.iter().find_map(load);
        let library =
            library.context("OTF2 3 is not installed. Install it (on Debian, libopen-trace-format2-dev)")?;
        call!(library, "Error_RegisterCallback", Callback, silence as Callback => Callback, null_mut() => Handle);
        let anchor = CString::new(anchor.as_os_str().as_bytes())?;
        let handle = call!(library, "Reader_Open", Handle, anchor.as_ptr() => *const c_char);
        ensure!(!handle.is_null(), "this is not the anchor file of an OTF2 archive");
        let reader = Reader { library, handle };
        reader.step("Reader_SetSerialCollectiveCallbacks")?;
        Ok(reader)
    }

    fn check(&self, code: i32) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let text = call!(self.library, "Error_GetDescription", *const c_char, code => i32);
        // SAFETY: it returns a static string for any code.
        bail!("the archive is damaged: {}", unsafe { CStr::from_ptr(text) }.to_string_lossy())
    }

    /// Calls a function that takes only the archive.
    fn step(&self, name: &str) -> Result<()> {
        self.check(call!(self.library, name, i32, self.handle => Handle))
    }

    /// The tool that wrote the archive, if it says.
    pub(super) fn creator(&self) -> Result<String> {
        let mut text: *mut c_char = null_mut();
        self.check(call!(self.library, "Reader_GetCreator", i32, self.handle => Handle, &mut text => &mut *mut c_char))?;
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

    /// Reads all that `part`, a reader of that `kind`, has, and closes it.
    fn read(
        &self,
        kind: &str,
        all: &str,
        part: Handle,
        callbacks: &[(&str, Callback)],
        data: Handle,
    ) -> Result<()> {
        let (library, mut count) = (&self.library, 0);
        ensure!(!part.is_null(), "a file of the archive is missing or damaged");
        let table = call!(library, &format!("{kind}ReaderCallbacks_New"), Handle);
        ensure!(!table.is_null(), "OTF2 is out of memory");
        for &(setter, callback) in callbacks {
            self.check(call!(library, setter, i32, table => Handle, callback => Callback))?;
        }
        let register = format!("Reader_Register{kind}Callbacks");
        let code = call!(library, &register, i32, self.handle => Handle, part => Handle, table => Handle, data => Handle);
        call!(library, &format!("{kind}ReaderCallbacks_Delete"), (), table => Handle);
        self.check(code)?;
        self.check(call!(library, all, i32, self.handle => Handle, part => Handle, &mut count => &mut u64))?;
        self.check(
            call!(library, &format!("Reader_Close{kind}Reader"), i32, self.handle => Handle, part => Handle),
        )
    }

    /// Reads the definitions, and makes ready to read the events of any thread.
    pub(super) fn definitions(&self) -> Result<Definitions> {
        let callbacks = definitions! { all;
            "ClockProperties"(resolution: u64, _: u64, _: u64, _: u64) { all.ticks_a_second = resolution; }
            "String"(number: u32, text: *const c_char) {
                // SAFETY: the library passes a C string.
                all.strings.insert(number, unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
            }
            "Region"(number: u32, name: u32, _: u32, _: u32, _: u8, _: u8, _: u32, _: u32, _: u32, _: u32) {
                all.regions.insert(number, name);
            }
            "Location"(number: u64, _: u32, kind: u8, _: u64, _: u32) { all.threads.extend((kind == 1).then_some(number)); }
            "Comm"(number: u32, _: u32, group: u32, _: u32, _: u32) { all.comms.insert(number, group); }
            "Group"(number: u32, _: u32, kind: u8, paradigm: u8, flags: u32, count: u32, first: *const u64) {
                // SAFETY: the library passes that many members.
                let members = (0..count as usize).map(|index| unsafe { *first.add(index) }).collect();
                match (paradigm, kind) {
                    (PARADIGM_MPI, GROUP_OF_LOCATIONS) => all.ranks = members,
                    (PARADIGM_MPI, GROUP_OF_RANKS | GROUP_OF_SELF) => {
                        let members = (kind == GROUP_OF_RANKS).then_some(members);
                        all.groups.insert(number, Group { members, is_global: flags & 1 != 0 });
                    }
                    _ => {}
                }
            }
        };
        let mut all = Definitions::default();
        let part = call!(self.library, "Reader_GetGlobalDefReader", Handle, self.handle => Handle);
        self.read("GlobalDef", "Reader_ReadAllGlobalDefinitions", part, &callbacks, (&raw mut all).cast())?;
        let is_everyone = |group: &u32| {
            let members = all.groups.get(group).and_then(|group| group.members.as_ref());
            members.is_some_and(|members| members.iter().copied().eq(0..all.ranks.len() as u64))
        };
        all.world = all.comms.iter().filter(|comm| is_everyone(comm.1)).map(|comm| *comm.0).min();
        for &location in all.threads.iter().chain(&all.ranks) {
            self.check(
                call!(self.library, "Reader_SelectLocation", i32, self.handle => Handle, location => u64),
            )?;
        }
        self.step("Reader_OpenDefFiles")?;
        self.step("Reader_OpenEvtFiles")?;
        Ok(all)
    }

    /// Reads one location's events, in order, until `hear` fails.
    pub(super) fn events(
        &self,
        location: u64,
        mut hear: impl FnMut(u64, Record) -> Result<()>,
    ) -> Result<()> {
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
        let part = call!(self.library, "Reader_GetEvtReader", Handle, self.handle => Handle, location => u64);
        // A location's own definitions, which are optional, map its numbers and its clock to the global ones.
        let own = call!(self.library, "Reader_GetDefReader", Handle, self.handle => Handle, location => u64);
        if !own.is_null() {
            self.read("Def", "Reader_ReadAllLocalDefinitions", own, &[], null_mut())?;
        }
        let mut heard = Ok(());
        let mut listener: Listener<'_> = &mut |time, record| {
            heard = hear(time, record);
            heard.is_ok()
        };
        let read =
            self.read("Evt", "Reader_ReadAllLocalEvents", part, &callbacks, (&raw mut listener).cast());
        heard.and(read)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // Nothing was written, so a failure to close loses nothing.
        drop(self.step("Reader_Close"));
    }
}
