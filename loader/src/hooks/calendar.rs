//! The date on which a run starts.

use std::ffi::c_int;
use std::time::{Duration, SystemTime};

use super::{clock, hooks};
use crate::start::prepared;

hooks! {
    c"ftime" => ftime;
}

/// 1 January 2020.
const FIRST_DATE: u64 = 1_577_836_800;
/// Seeds pick a second in these 17 years, which end before 32 bits of seconds do.
const DATES: u64 = 1 << 29;
/// A day, an hour, a minute and a second, so that a name made of any of those differs from the next
/// seed's. It is odd, so all the dates come up before one comes again.
const STEP: u64 = 90_061;

/// Where the calendar starts.
#[derive(Clone, Copy, Debug, Default)]
pub enum Calendar {
    /// At the real date, so that runs do not overwrite the files that they name after it.
    #[default]
    Real,
    /// At a date that follows from this seed, for a run that must give the same bytes again.
    Seeded(u64),
}

impl Calendar {
    /// The time since 1970.
    pub(crate) fn start(self) -> Duration {
        match self {
            Calendar::Real => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Calendar::Seeded(seed) => Duration::from_secs(FIRST_DATE + seed.wrapping_mul(STEP) % DATES),
        }
    }
}

/// What the calendar read when simulated time was zero.
#[inline]
pub fn epoch() -> Duration {
    prepared().epoch
}

/// `struct timeb`.
#[repr(C)]
struct Stamp {
    seconds: libc::time_t,
    millis: u16,
    zone: [i16; 2],
}

extern "C" fn ftime(stamp: &mut Stamp) -> c_int {
    let now = clock::read(libc::CLOCK_REALTIME);
    *stamp = Stamp { seconds: now.as_secs().cast_signed(), millis: now.subsec_millis() as u16, zone: [0; 2] };
    0
}
