//! Each rank has its own random sequences: the C library's, through its reentrant functions.

use std::ffi::{c_char, c_int, c_long, c_uint, c_ushort};
use std::ptr::null_mut;

use super::hooks;
use crate::local::RankLocal;

hooks! {
    c"rand" | c"random" => random [RANDOM];
    c"srand" | c"srandom" => srandom [RANDOM];
    c"initstate" => initstate [RANDOM];
    c"setstate" => setstate [RANDOM];
    c"drand48" => drand48 [RAND48];
    c"lrand48" => lrand48 [RAND48];
    c"mrand48" => mrand48 [RAND48];
    c"erand48" => erand48 [RAND48];
    c"nrand48" => nrand48 [RAND48];
    c"jrand48" => jrand48 [RAND48];
    c"srand48" => srand48 [RAND48];
    c"seed48" => seed48 [RAND48];
    c"lcong48" => lcong48 [RAND48];
}

/// `struct random_data`, and the table that it starts with.
#[repr(C)]
struct Random {
    cursors: [*mut i32; 2],
    /// Points at the second word of the table in use.
    state: *mut i32,
    parameters: [usize; 3],
    table: [i32; 32],
}

/// `struct drand48_data`.
#[repr(C, align(8))]
struct Rand48 {
    value: [c_ushort; 3],
    previous: [c_ushort; 3],
    parameters: [c_ushort; 6],
}

unsafe extern "C" {
    fn random_r(_: *mut Random, _: &mut i32) -> c_int;
    fn srandom_r(_: c_uint, _: *mut Random) -> c_int;
    fn initstate_r(_: c_uint, _: *mut c_char, _: usize, _: *mut Random) -> c_int;
    fn setstate_r(_: *mut c_char, _: *mut Random) -> c_int;
    fn drand48_r(_: &mut Rand48, _: &mut f64) -> c_int;
    fn lrand48_r(_: &mut Rand48, _: &mut c_long) -> c_int;
    fn mrand48_r(_: &mut Rand48, _: &mut c_long) -> c_int;
    fn erand48_r(_: *mut c_ushort, _: &mut Rand48, _: &mut f64) -> c_int;
    fn nrand48_r(_: *mut c_ushort, _: &mut Rand48, _: &mut c_long) -> c_int;
    fn jrand48_r(_: *mut c_ushort, _: &mut Rand48, _: &mut c_long) -> c_int;
    fn srand48_r(_: c_long, _: &mut Rand48) -> c_int;
    fn seed48_r(_: *mut c_ushort, _: &mut Rand48) -> c_int;
    fn lcong48_r(_: *mut c_ushort, _: &mut Rand48) -> c_int;
}

static RANDOM: RankLocal<Random> = RankLocal::new(Random {
    cursors: [null_mut(); 2],
    state: null_mut(),
    parameters: [0; 3],
    table: [0; 32],
});
static RAND48: RankLocal<Rand48> =
    RankLocal::new(Rand48 { value: [0; 3], previous: [0; 3], parameters: [0; 6] });

/// Uses the generator, which starts as if seeded with 1.
#[inline]
fn with_random<R>(draw: impl FnOnce(&mut Random) -> R) -> R {
    RANDOM.with(|random| {
        if random.state.is_null() {
            // SAFETY: the table is as large as stated, and is at this address whenever the rank runs.
            unsafe { initstate_r(1, random.table.as_mut_ptr().cast(), size_of_val(&random.table), random) };
        }
        draw(random)
    })
}

extern "C" fn random() -> c_long {
    let mut value = 0;
    // SAFETY: the generator is initialised.
    with_random(|random| unsafe { random_r(random, &mut value) });
    value.into()
}

extern "C" fn srandom(seed: c_uint) {
    // SAFETY: the generator is initialised.
    with_random(|random| unsafe { srandom_r(seed, random) });
}

/// Changes tables, and gives the old one, or null on failure.
fn change_table(change: impl FnOnce(&mut Random) -> c_int) -> *mut c_char {
    with_random(|random| {
        let old = random.state.wrapping_sub(1).cast();
        if change(random) == 0 { old } else { null_mut() }
    })
}

unsafe extern "C" fn initstate(seed: c_uint, table: *mut c_char, size: usize) -> *mut c_char {
    // SAFETY: the program's arguments.
    change_table(|random| unsafe { initstate_r(seed, table, size, random) })
}

unsafe extern "C" fn setstate(table: *mut c_char) -> *mut c_char {
    // SAFETY: the program's argument.
    change_table(|random| unsafe { setstate_r(table, random) })
}

macro_rules! draws {
    ($($hook:ident($($value:ident)?) -> $type:ty = $real:ident;)*) => {$(
        unsafe extern "C" fn $hook($($value: *mut c_ushort)?) -> $type {
            let mut result = Default::default();
            // SAFETY: the program's argument, if any.
            RAND48.with(|state| unsafe { $real($($value,)? state, &mut result) });
            result
        }
    )*};
}
draws! {
    drand48() -> f64 = drand48_r;
    lrand48() -> c_long = lrand48_r;
    mrand48() -> c_long = mrand48_r;
    erand48(value) -> f64 = erand48_r;
    nrand48(value) -> c_long = nrand48_r;
    jrand48(value) -> c_long = jrand48_r;
}

extern "C" fn srand48(seed: c_long) {
    // SAFETY: any state may be seeded.
    RAND48.with(|state| unsafe { srand48_r(seed, state) });
}

unsafe extern "C" fn seed48(seed: *mut c_ushort) -> *mut c_ushort {
    RAND48.with(|state| {
        // SAFETY: the program's argument.
        unsafe { seed48_r(seed, state) };
        state.previous.as_mut_ptr()
    })
}

unsafe extern "C" fn lcong48(parameters: *mut c_ushort) {
    // SAFETY: the program's argument.
    RAND48.with(|state| unsafe { lcong48_r(parameters, state) });
}
