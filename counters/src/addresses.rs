//! Address randomisation, which changes the work of any program that hashes or sorts pointers.
#![allow(unsafe_code)]

fn personality() -> libc::c_int {
    // SAFETY: this argument only asks.
    unsafe { libc::personality(0xffff_ffff) }
}

/// Turns address randomisation off for the programs that this process starts, if the system allows it.
pub fn fix_addresses() {
    // SAFETY: the flag has no effect on this process.
    unsafe { libc::personality((personality() | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong) };
}
