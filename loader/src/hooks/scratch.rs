//! Functions that keep a position, a table or a result in static memory.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use libc::{time_t, tm};

use super::{hooks, is_program};
use crate::local::RankLocal;

hooks! {
    c"strtok" => strtok [POSITION];
    c"localtime" => localtime [DATE];
    c"gmtime" => gmtime [DATE];
    c"asctime" => asctime [TEXT];
    c"ctime" => ctime [DATE, TEXT];
    c"mbrtowc" => mbrtowc [SHIFTS] if is_program;
    c"mbrlen" | c"__mbrlen" => mbrlen [SHIFTS] if is_program;
    c"hcreate" => hcreate [TABLE];
    c"hsearch" => hsearch [TABLE];
    c"hdestroy" => hdestroy [TABLE];
}

/// `struct hsearch_data`.
type Table = [usize; 2];

/// `mbstate_t`.
type Shift = u64;

/// `ENTRY`.
#[repr(C)]
struct Entry(*mut c_char, *mut c_void);

unsafe extern "C" {
    pub(super) safe fn tzset();
    #[link_name = "mbrtowc"]
    fn decode(_: *mut c_void, _: *const c_char, _: usize, _: *mut Shift) -> usize;
    fn hcreate_r(_: usize, _: &mut Table) -> c_int;
    fn hsearch_r(_: Entry, _: c_int, _: &mut *mut Entry, _: &mut Table) -> c_int;
    fn hdestroy_r(_: &mut Table);
}

static POSITION: RankLocal<*mut c_char> = RankLocal::new(null_mut());
static DATE: RankLocal<MaybeUninit<tm>> = RankLocal::new(MaybeUninit::zeroed());
static TEXT: RankLocal<[c_char; 26]> = RankLocal::new([0; 26]);
/// The unfinished characters of `mbrtowc` and of `mbrlen`.
static SHIFTS: RankLocal<[Shift; 2]> = RankLocal::new([0; 2]);
static TABLE: RankLocal<Table> = RankLocal::new([0; 2]);

pub(super) fn prepare() {
    // The C library sets these once, so that must be before each rank gets its copy of them.
    let zone = [c"tzname", c"timezone", c"daylight", c"__tzname", c"__timezone", c"__daylight"];
    if zone.into_iter().any(crate::catalog::program_imports) {
        tzset();
    }
}

unsafe extern "C" fn strtok(text: *mut c_char, delimiters: *const c_char) -> *mut c_char {
    // SAFETY: the program's arguments.
    POSITION.with(|position| unsafe { libc::strtok_r(text, delimiters, position) })
}

unsafe extern "C" fn localtime(time: *const time_t) -> *mut tm {
    // SAFETY: the program's argument, and room for the result.
    unsafe {
        tzset();
        libc::localtime_r(time, DATE.as_ptr().cast())
    }
}

unsafe extern "C" fn gmtime(time: *const time_t) -> *mut tm {
    // SAFETY: the program's argument, and room for the result.
    unsafe { libc::gmtime_r(time, DATE.as_ptr().cast()) }
}

unsafe extern "C" fn asctime(date: *const tm) -> *mut c_char {
    // SAFETY: the program's argument, and the 26 bytes that the function needs.
    unsafe { libc::asctime_r(date, TEXT.as_ptr().cast()) }
}

unsafe extern "C" fn ctime(time: *const time_t) -> *mut c_char {
    // SAFETY: the program's argument.
    unsafe { asctime(localtime(time)) }
}

/// The caller's state, or else the rank's own at `index`.
fn shift(given: *mut Shift, index: usize) -> *mut Shift {
    if given.is_null() { SHIFTS.as_ptr().cast::<Shift>().wrapping_add(index) } else { given }
}

unsafe extern "C" fn mbrtowc(
    wide: *mut c_void,
    bytes: *const c_char,
    len: usize,
    state: *mut Shift,
) -> usize {
    // SAFETY: the program's arguments.
    unsafe { decode(wide, bytes, len, shift(state, 0)) }
}

unsafe extern "C" fn mbrlen(bytes: *const c_char, len: usize, state: *mut Shift) -> usize {
    // SAFETY: the program's arguments.
    unsafe { decode(null_mut(), bytes, len, shift(state, 1)) }
}

extern "C" fn hcreate(capacity: usize) -> c_int {
    // SAFETY: the table is zeroed or in use, and the function tells which.
    TABLE.with(|table| unsafe { hcreate_r(capacity, table) })
}

unsafe extern "C" fn hsearch(entry: Entry, action: c_int) -> *mut Entry {
    let mut found = null_mut();
    // SAFETY: the program's arguments.
    TABLE.with(|table| unsafe { hsearch_r(entry, action, &mut found, table) });
    found
}

extern "C" fn hdestroy() {
    // SAFETY: as in `hcreate`.
    TABLE.with(|table| unsafe { hdestroy_r(table) });
}
