//! Functions that give the address of a static result. Each rank is given a copy, which only its own
//! next call replaces.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::ops::Range;

use libc::{FILE, group, hostent, lconv, mntent, netent, passwd, protoent, servent, spwd, tm};
use rustc_hash::FxHashMap;

use super::{has_other_ranks, hooks};
use crate::local::{ByRank, RankLocal, Swapped};
use crate::start::prepared;
use crate::{memory, rank, sys};

/// For each function, the memory that the rank's last result lies in.
static KEPT: ByRank<FxHashMap<&'static str, Store>> = ByRank::new();

/// It is never freed, since a program may still read a result that has been replaced.
#[derive(Default)]
pub(super) struct Store {
    words: &'static mut [usize],
    used: usize,
}

impl Store {
    /// # Safety
    /// `count` values must be readable at `values`.
    unsafe fn copy<T>(&mut self, values: *const T, count: usize) -> *mut T {
        let words = (count * size_of::<T>()).div_ceil(size_of::<usize>());
        if self.used + words > self.words.len() {
            *self = Store { words: vec![0; 2 * (self.words.len() + words) + 16].leak(), used: 0 };
        }
        let copy = self.words[self.used..].as_mut_ptr().cast::<T>();
        self.used += words;
        // SAFETY: the caller's promise, and there is room.
        unsafe { copy.copy_from(values, count) };
        copy
    }

    /// Points `text`, which must be null or a string, at a copy.
    unsafe fn text(&mut self, text: &mut *mut c_char) {
        if !text.is_null() {
            // SAFETY: the caller's promise.
            *text = unsafe { self.copy(*text, CStr::from_ptr(*text).count_bytes() + 1) };
        }
    }

    /// The same for a list that ends with null, of strings or else of items of `size` bytes.
    unsafe fn list(&mut self, list: &mut *mut *mut c_char, size: Option<usize>) {
        if list.is_null() {
            return;
        }
        // SAFETY: the caller's promise.
        unsafe {
            let count = (0..).take_while(|&index| !(*list.add(index)).is_null()).count();
            *list = self.copy(*list, count + 1);
            for item in std::slice::from_raw_parts_mut(*list, count) {
                match size {
                    Some(size) => *item = self.copy(*item, size),
                    None => self.text(item),
                }
            }
        }
    }
}

pub(super) trait Static {
    /// Copies a result of the C library's, and all that it points at.
    unsafe fn copy(result: *mut Self, store: &mut Store) -> *mut Self;
}

impl Static for c_char {
    unsafe fn copy(mut result: *mut c_char, store: &mut Store) -> *mut c_char {
        // SAFETY: the result is a string.
        unsafe { store.text(&mut result) };
        result
    }
}

/// Takes lines of `structure: strings; lists of strings; list of items and their size`.
macro_rules! structures {
    ($($type:ty: $($text:ident)*; $($list:ident)*; $($items:ident $size:ident)?,)*) => {$(
        impl Static for $type {
            unsafe fn copy(result: *mut Self, store: &mut Store) -> *mut Self {
                // SAFETY: the C library has filled in each of these.
                unsafe {
                    let copy = store.copy(result, 1);
                    $(store.text(&mut (*copy).$text);)*
                    $(store.list(&mut (*copy).$list, None);)*
                    $(store.list(&mut (*copy).$items, Some((*copy).$size as usize));)?
                    copy
                }
            }
        }
    )*};
}
type Ethernet = [u8; 6];
structures! {
    passwd: pw_name pw_passwd pw_gecos pw_dir pw_shell;;,
    spwd: sp_namp sp_pwdp;;,
    group: gr_name gr_passwd; gr_mem;,
    hostent: h_name; h_aliases; h_addr_list h_length,
    netent: n_name; n_aliases;,
    protoent: p_name; p_aliases;,
    servent: s_name s_proto; s_aliases;,
    mntent: mnt_fsname mnt_dir mnt_type mnt_opts;;,
    lconv:;;,
    tm:;;,
    Ethernet:;;,
}

/// The rank's own copy of what `function` has just given.
///
/// # Safety
/// The result must be null or valid.
pub(super) unsafe fn keep<T: Static>(function: &'static str, result: *mut T) -> *mut T {
    if result.is_null() {
        return result;
    }
    sys::keeping_errno(|| {
        KEPT.with(|kept| {
            let store = kept.entry(function).or_default();
            store.used = 0;
            // SAFETY: the caller's promise.
            unsafe { T::copy(result, store) }
        })
    })
}

/// Makes the hooks. A function uses the caller's `buffer` instead, if it has one and is given it. Of a
/// database, the first function gives the next entry, and the others go back to the start.
macro_rules! results {
    (
        $($name:literal => $function:ident($($argument:ident: $type:ty),*) -> $result:ty $(, unless $buffer:ident)?;)*
        @databases $($next_name:literal $start_name:literal $end_name:literal => $next:ident $start:ident $end:ident -> $entry:ty;)*
        @others $($others:tt)*
    ) => {
        hooks! {
            $($name => $function if has_other_ranks;)*
            $($next_name => $next if has_other_ranks; $start_name => $start if has_other_ranks; $end_name => $end if has_other_ranks;)*
            $($others)*
        }
        mod real {
            use super::*;
            #[allow(clashing_extern_declarations, reason = "only the sizes of the arguments matter")]
            unsafe extern "C" {
                $(pub(super) fn $function($($argument: $type),*) -> *mut $result;)*
                $(pub(super) fn $next() -> *mut $entry; pub(super) fn $start(stays_open: c_int); pub(super) fn $end();)*
            }
        }
        $(unsafe extern "C" fn $function($($argument: $type),*) -> *mut $result {
            // SAFETY: the program's arguments.
            unsafe {
                let result = real::$function($($argument),*);
                $(if !$buffer.is_null() { return result; })?
                keep(stringify!($function), result)
            }
        })*
        $(
            unsafe extern "C" fn $next() -> *mut $entry {
                // SAFETY: they take no addresses.
                unsafe {
                    if let Some(position) = advance(stringify!($next)) {
                        real::$start(0);
                        (0..position).for_each(|_| _ = real::$next());
                    }
                    keep(stringify!($next), real::$next())
                }
            }
            extern "C" fn $start() {
                rewind(stringify!($next));
            }
            unsafe extern "C" fn $end() {
                rewind(stringify!($next));
                // SAFETY: whoever reads next opens it again.
                unsafe { real::$end() }
            }
        )*
    };
}

type Text = *const c_char;
results! {
    c"getpwuid" => getpwuid(id: c_uint) -> passwd;
    c"getpwnam" => getpwnam(name: Text) -> passwd;
    c"fgetpwent" => fgetpwent(file: *mut FILE) -> passwd;
    c"getspnam" => getspnam(name: Text) -> spwd;
    c"getgrgid" => getgrgid(id: c_uint) -> group;
    c"getgrnam" => getgrnam(name: Text) -> group;
    c"fgetgrent" => fgetgrent(file: *mut FILE) -> group;
    c"gethostbyname" => gethostbyname(name: Text) -> hostent;
    c"gethostbyname2" => gethostbyname2(name: Text, family: c_int) -> hostent;
    c"gethostbyaddr" => gethostbyaddr(address: *const c_void, len: c_uint, family: c_int) -> hostent;
    c"getnetbyname" => getnetbyname(name: Text) -> netent;
    c"getnetbyaddr" => getnetbyaddr(address: u32, family: c_int) -> netent;
    c"getprotobyname" => getprotobyname(name: Text) -> protoent;
    c"getprotobynumber" => getprotobynumber(number: c_int) -> protoent;
    c"getservbyname" => getservbyname(name: Text, protocol: Text) -> servent;
    c"getservbyport" => getservbyport(port: c_int, protocol: Text) -> servent;
    c"getmntent" => getmntent(file: *mut FILE) -> mntent;
    c"localeconv" => localeconv() -> lconv;
    c"getdate" => getdate(text: Text) -> tm;
    c"inet_ntoa" => inet_ntoa(address: u32) -> c_char;
    c"ether_ntoa" => ether_ntoa(address: *const Ethernet) -> c_char;
    c"ether_aton" => ether_aton(text: Text) -> Ethernet;
    c"ecvt" => ecvt(value: f64, digits: c_int, point: *mut c_int, sign: *mut c_int) -> c_char;
    c"fcvt" => fcvt(value: f64, digits: c_int, point: *mut c_int, sign: *mut c_int) -> c_char;
    c"l64a" => l64a(value: c_long) -> c_char;
    c"ttyname" => ttyname(descriptor: c_int) -> c_char;
    c"ptsname" => ptsname(descriptor: c_int) -> c_char;
    c"getlogin" => getlogin() -> c_char;
    c"getpass" => getpass(prompt: Text) -> c_char;
    c"tmpnam" => tmpnam(buffer: *mut c_char) -> c_char, unless buffer;
    c"cuserid" => cuserid(buffer: *mut c_char) -> c_char, unless buffer;
    @databases
    c"getpwent" c"setpwent" c"endpwent" => getpwent setpwent endpwent -> passwd;
    c"getspent" c"setspent" c"endspent" => getspent setspent endspent -> spwd;
    c"getgrent" c"setgrent" c"endgrent" => getgrent setgrent endgrent -> group;
    c"gethostent" c"sethostent" c"endhostent" => gethostent sethostent endhostent -> hostent;
    c"getnetent" c"setnetent" c"endnetent" => getnetent setnetent endnetent -> netent;
    c"getprotoent" c"setprotoent" c"endprotoent" => getprotoent setprotoent endprotoent -> protoent;
    c"getservent" c"setservent" c"endservent" => getservent setservent endservent -> servent;
    c"getusershell" c"setusershell" c"endusershell" => getusershell setusershell endusershell -> c_char;
    @others
    c"strerror" => strerror if has_other_ranks;
    c"strsignal" => strsignal if has_other_ranks;
    c"dlerror" => dlerror if has_other_ranks;
    c"__h_errno_location" => h_errno [HostErrno] if has_other_ranks;
}

/// How many entries of each database the rank has read.
static POSITIONS: ByRank<FxHashMap<&'static str, usize>> = ByRank::new();
/// The database that was read last, and by which rank. Never swapped.
static READER: RankLocal<Option<(&'static str, u32)>> = RankLocal::new(None);

/// Counts an entry as read, and gives the number before it unless the C library is there already.
fn advance(database: &'static str) -> Option<usize> {
    let position = POSITIONS.with(|positions| {
        let position = positions.entry(database).or_default();
        std::mem::replace(position, *position + 1)
    });
    let reader = (database, memory::resident());
    (READER.with(|last| last.replace(reader)) != Some(reader)).then_some(position)
}

fn rewind(database: &'static str) {
    POSITIONS.with(|positions| positions.remove(database));
    READER.with(Option::take);
}

/// The C library's texts are constants, apart from those that it makes up for a number.
fn keep_if_made_up(function: &'static str, text: *mut c_char) -> *mut c_char {
    let is_constant = crate::catalog::holding(text as usize).is_some() || rank::on_other_thread();
    // SAFETY: the text is a string.
    if is_constant { text } else { unsafe { keep(function, text) } }
}

extern "C" fn strerror(number: c_int) -> *mut c_char {
    // SAFETY: it describes every number.
    keep_if_made_up("strerror", unsafe { libc::strerror(number) })
}

extern "C" fn strsignal(number: c_int) -> *mut c_char {
    // SAFETY: it describes every number.
    keep_if_made_up("strsignal", unsafe { libc::strsignal(number) })
}

/// The dynamic linker's message that the rank has yet to ask for.
static LINKER_ERROR: ByRank<usize> = ByRank::new();

/// Takes the message that a call with this result has just left, before another rank can.
pub(super) fn keeping_linker_error(result: *mut c_void) -> *mut c_void {
    if result.is_null() && prepared().ranks > 1 && !rank::on_other_thread() {
        // SAFETY: the message is null or a string.
        let message = unsafe { keep("dlerror", libc::dlerror()) };
        LINKER_ERROR.with(|error| *error = message as usize);
    }
    result
}

extern "C" fn dlerror() -> *mut c_char {
    let kept =
        LINKER_ERROR.if_any(std::mem::take).filter(|&message| message != 0 && !rank::on_other_thread());
    // SAFETY: it takes no arguments.
    kept.map_or_else(|| unsafe { libc::dlerror() }, |message| message as *mut c_char)
}

unsafe extern "C" {
    safe fn __h_errno_location() -> *mut c_int;
}

struct HostErrno;

impl Swapped for HostErrno {
    fn bytes(&self) -> Range<usize> {
        let start = __h_errno_location() as usize;
        start..start + size_of::<c_int>()
    }
}

extern "C" fn h_errno() -> *mut c_int {
    __h_errno_location()
}
