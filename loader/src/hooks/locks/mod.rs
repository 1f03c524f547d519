//! Locks on files: `fcntl`, `lockf` and `flock`.
//!
//! To the kernel all ranks are one process, which never excludes itself. So ranks' locks are kept in a
//! table, and taken and awaited in simulated time. Real locks stand for them against other processes.

mod file;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::io;
use std::time::Duration;

use self::file::{Locked, Refusal};
use self::table::{END, Lock, Mode, Owner};
use super::{children, clock, descriptors, handlers, hooks, identity, sleep, timers};
use crate::catalog::Object;
use crate::local::{ByRank, RankLocal};
use crate::start::prepared;
use crate::{memory, rank, sys};

hooks! {
    c"fcntl" | c"fcntl64" | c"__fcntl" => fcntl if has_rivals;
    c"lockf" | c"lockf64" => lockf if has_rivals;
    c"flock" => flock if has_rivals;
}

/// What a refused attempt takes, so that a loop of them lets the holder go on whatever else takes time.
const REFUSAL: Duration = Duration::from_micros(1);

/// A device and an inode.
type Identity = (u64, u64);

/// Never swapped.
static FILES: RankLocal<BTreeMap<Identity, Locked>> = RankLocal::new(BTreeMap::new());
/// Those that the rank has asked to lock.
static USED: ByRank<BTreeSet<Identity>> = ByRank::new();

fn has_rivals(_: &Object) -> bool {
    prepared().ranks > 1 || prepared().threading.is_some()
}

fn error(code: c_int) -> io::Error {
    io::Error::from_raw_os_error(code)
}

fn status(descriptor: c_int) -> io::Result<libc::stat> {
    // SAFETY: zeroes are a valid status, which the call fills in.
    unsafe {
        let mut status = std::mem::zeroed();
        sys::checked(libc::fstat(descriptor, &raw mut status)).map(|()| status)
    }
}

fn identify(descriptor: c_int) -> io::Result<Identity> {
    status(descriptor).map(|status| (status.st_dev, status.st_ino))
}

fn with_file<R>(file: Identity, use_file: impl FnOnce(&mut Locked) -> R) -> R {
    FILES.with(|files| use_file(files.entry(file).or_default()))
}

/// Whether `holder` waits, through any number of ranks, for a lock of `rank`. As in Linux, only the
/// locks of processes are followed.
fn closes_cycle(rank: u32, holder: u32) -> bool {
    FILES.with(|files| {
        let awaited_by = |&waiting: &u32| {
            files.values().find_map(|file| {
                let is_its = |lock: &&Lock| (lock.rank, lock.owner) == (waiting, Owner::Process);
                let wanted = file.queue.iter().map(|(_, lock)| lock).find(is_its)?;
                file.table.obstacle(wanted).map(|held| held.rank)
            })
        };
        let mut chain = std::iter::successors(Some(holder), awaited_by).take(prepared().ranks as usize);
        holder != rank && chain.any(|each| each == rank)
    })
}

/// Waits in the file's queue, and says whether its turn came before a signal was due.
fn await_turn(file: Identity, lock: &Lock, call: &'static str) -> bool {
    let (waiter, limit) = (prepared().services.waiter(), timers::until_interruption());
    with_file(file, |file| file.queue.push_back((waiter, lock.clone())));
    let place = |file: &Locked| file.queue.iter().position(|(other, _)| *other == waiter);
    sleep::wait(lock.rank, call, limit, || with_file(file, |file| place(file).is_none()));
    with_file(file, |file| place(file).and_then(|place| file.queue.remove(place)).is_none())
}

/// It fails with `EINTR` when a timer's signal is due.
fn acquire(descriptor: c_int, mut lock: Lock, waits_in: Option<&'static str>) -> io::Result<()> {
    let file = identify(descriptor)?;
    USED.with(|used| used.insert(file));
    loop {
        let (answer, is_shared) = with_file(file, |file| {
            file.admit(descriptor, &mut lock)?;
            // To change its mode, `flock` first lets go.
            let changes =
                |held: &Lock| (held.rank, held.owner) == (lock.rank, lock.owner) && held.mode != lock.mode;
            if matches!(lock.owner, Owner::Flock(_)) && file.table.locks().iter().any(changes) {
                file.release(lock.rank, lock.owner);
            }
            let answer = file.attempt(&lock);
            io::Result::Ok((answer, file.is_used_by_others(lock.rank)))
        })?;
        if is_shared && (lock.mode == Mode::Exclusive || answer.is_err()) {
            prepared().services.note_race(lock.rank);
        }
        if let (Err(Refusal::Outside(holder)), Some(_)) = (&answer, waits_in) {
            file::lock_really(*holder, &lock, true)?;
            continue;
        }
        with_file(file, Locked::serve);
        match (answer, waits_in) {
            (Ok(()), _) => return Ok(()),
            (Err(Refusal::Error(error)), _) => return Err(error),
            (Err(Refusal::Rank(holder)), Some(call)) => {
                if lock.owner == Owner::Process && closes_cycle(lock.rank, holder) {
                    return Err(error(libc::EDEADLK));
                }
                if !await_turn(file, &lock, call) {
                    return Err(error(libc::EINTR));
                }
            }
            _ => return Err(error(libc::EAGAIN)),
        }
    }
}

/// Does `work` in the order of simulated time, and gives its result as C would.
fn in_turn(mut work: impl FnMut() -> io::Result<()>) -> c_int {
    loop {
        let mut code = None;
        rank::unmeasured(|| code = work().err().map(|error| error.raw_os_error().unwrap_or(libc::EIO)));
        match code {
            None => return 0,
            Some(libc::EINTR) if timers::ring_now().is_none_or(handlers::restarts) => continue,
            Some(libc::EAGAIN | libc::EACCES) => _ = sleep::pass(REFUSAL),
            Some(libc::EMFILE) => descriptors::check_exhaustion(),
            Some(_) => {}
        }
        return sys::fail_with(code.unwrap_or_default());
    }
}

/// The lock that a `struct flock` describes.
fn interpret(rank: u32, owner: Owner, descriptor: c_int, request: &libc::flock) -> io::Result<Lock> {
    let mode = match request.l_type.into() {
        libc::F_RDLCK => Mode::Shared,
        libc::F_WRLCK => Mode::Exclusive,
        libc::F_UNLCK => Mode::Unlocked,
        _ => return Err(error(libc::EINVAL)),
    };
    let origin = match request.l_whence.into() {
        libc::SEEK_SET => 0,
        // SAFETY: asks for the position.
        libc::SEEK_CUR => unsafe { libc::lseek(descriptor, 0, libc::SEEK_CUR) }.max(0),
        libc::SEEK_END => status(descriptor)?.st_size,
        _ => return Err(error(libc::EINVAL)),
    };
    let start = origin.checked_add(request.l_start).ok_or(error(libc::EOVERFLOW))?;
    let bytes = match request.l_len {
        0 => start..END,
        len @ ..0 => start.saturating_add(len)..start,
        len => start..start.saturating_add(len),
    };
    if bytes.start < 0 { Err(error(libc::EINVAL)) } else { Ok(Lock { rank, owner, mode, bytes }) }
}

fn set(descriptor: c_int, lock: Lock, waits_in: Option<&'static str>) -> io::Result<()> {
    // SAFETY: asks how the file was opened.
    match (lock.mode, unsafe { libc::fcntl(descriptor, libc::F_GETFL) } & libc::O_ACCMODE) {
        (Mode::Shared, libc::O_WRONLY) | (Mode::Exclusive, libc::O_RDONLY) => Err(error(libc::EBADF)),
        _ => acquire(descriptor, lock, waits_in),
    }
}

/// Describes a lock that is in the way of `lock`, or else only sets the type to `F_UNLCK`.
fn test(descriptor: c_int, mut lock: Lock, answer: &mut libc::flock) -> io::Result<()> {
    let is_held = with_file(identify(descriptor)?, |file| {
        file.admit(descriptor, &mut lock)?;
        let mut found = file::describe(lock.mode, &lock.bytes);
        let held = file.table.obstacle(&lock).cloned();
        let result = match &held {
            Some(held) => {
                let l_pid =
                    if held.owner == Owner::Process { identity::process_id_of(held.rank) } else { -1 };
                found = libc::flock { l_pid, ..file::describe(held.mode, &held.bytes) };
                Ok(())
            }
            // SAFETY: the description is writable.
            None => sys::checked(unsafe {
                libc::fcntl(file.holder(lock.owner), libc::F_OFD_GETLK, &raw mut found)
            }),
        };
        file.serve();
        let is_free = c_int::from(found.l_type) == libc::F_UNLCK;
        result.map(|()| {
            *answer = if is_free { libc::flock { l_type: found.l_type, ..*answer } } else { found }
        })?;
        io::Result::Ok(held.is_some())
    })?;
    if is_held {
        prepared().services.note_race(lock.rank);
        prepared().services.sleep(lock.rank, REFUSAL);
    }
    Ok(())
}

/// Its third argument may be a number, an address or missing, and is passed alike in each case.
unsafe extern "C" fn fcntl(descriptor: c_int, command: c_int, argument: usize) -> c_int {
    let owner = match command {
        libc::F_GETLK | libc::F_SETLK | libc::F_SETLKW => Some(Owner::Process),
        libc::F_OFD_GETLK | libc::F_OFD_SETLK | libc::F_OFD_SETLKW => Some(Owner::Description(descriptor)),
        _ => None,
    };
    // SAFETY: the program's arguments.
    let real = || unsafe { libc::fcntl(descriptor, command, argument) };
    let Some((owner, rank)) = owner.filter(|_| argument != 0).zip(clock::simulated_rank()) else {
        let duplicates = matches!(command, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC);
        return if duplicates { descriptors::opening(real) } else { real() };
    };
    // SAFETY: these commands take a description, which only a test writes to.
    let request = unsafe { *(argument as *const libc::flock) };
    in_turn(|| {
        let lock = interpret(rank, owner, descriptor, &request)?;
        match command {
            libc::F_GETLK | libc::F_OFD_GETLK => {
                // SAFETY: as above.
                test(descriptor, lock, unsafe { &mut *(argument as *mut _) })
            }
            libc::F_SETLK | libc::F_OFD_SETLK => set(descriptor, lock, None),
            _ => set(descriptor, lock, Some("fcntl(F_SETLKW)")),
        }
    })
}

extern "C" fn lockf(descriptor: c_int, command: c_int, len: libc::off_t) -> c_int {
    // SAFETY: the program's arguments.
    let Some(rank) = clock::simulated_rank() else { return unsafe { libc::lockf(descriptor, command, len) } };
    let from_here =
        |mode| libc::flock { l_whence: libc::SEEK_CUR as _, l_len: len, ..file::describe(mode, &(0..END)) };
    let lock = |mode| interpret(rank, Owner::Process, descriptor, &from_here(mode));
    in_turn(|| match command {
        libc::F_LOCK => set(descriptor, lock(Mode::Exclusive)?, Some("lockf")),
        libc::F_TLOCK => set(descriptor, lock(Mode::Exclusive)?, None),
        libc::F_ULOCK => set(descriptor, lock(Mode::Unlocked)?, None),
        libc::F_TEST => {
            let mut found = from_here(Mode::Shared);
            test(descriptor, lock(Mode::Shared)?, &mut found)?;
            if c_int::from(found.l_type) == libc::F_UNLCK { Ok(()) } else { Err(error(libc::EACCES)) }
        }
        _ => Err(error(libc::EINVAL)),
    })
}

extern "C" fn flock(descriptor: c_int, operation: c_int) -> c_int {
    // SAFETY: the program's arguments.
    let Some(rank) = clock::simulated_rank() else { return unsafe { libc::flock(descriptor, operation) } };
    let mode = match operation & !libc::LOCK_NB {
        libc::LOCK_SH => Mode::Shared,
        libc::LOCK_EX => Mode::Exclusive,
        libc::LOCK_UN => Mode::Unlocked,
        _ => return sys::fail_with(libc::EINVAL),
    };
    let lock = Lock { rank, owner: Owner::Flock(descriptor), mode, bytes: 0..END };
    in_turn(|| acquire(descriptor, lock.clone(), (operation & libc::LOCK_NB == 0).then_some("flock")))
}

/// Closes `descriptor` with `close`. As for a process, that ends all of the rank's own locks on the file.
pub(super) fn closing<R>(descriptor: c_int, close: impl FnOnce() -> R) -> R {
    let rank = memory::resident();
    let holds = |file: &Locked| file.table.locks().iter().any(|held| held.rank == rank);
    let may_hold = USED.if_any(|_| ()).is_some() && !children::is_child() && !rank::on_other_thread();
    let file = may_hold.then(|| identify(descriptor).ok()).flatten();
    let Some(file) = file.filter(|file| FILES.with(|files| files.get(file).is_some_and(holds))) else {
        return close();
    };
    // What a stream has yet to write must be in the file before the next holder reads it.
    rank::unmeasured(|| ());
    let result = close();
    sys::keeping_errno(|| {
        with_file(file, |file| {
            file.release(rank, Owner::Process);
            for owner in [Owner::Description(descriptor), Owner::Flock(descriptor)] {
                file.table.set(&Lock { rank, owner, mode: Mode::Unlocked, bytes: 0..END });
            }
            file.serve();
        })
    });
    result
}

/// Ends the locks of a rank that is exiting.
pub(super) fn release(rank: u32) {
    let Some(used) = USED.if_any(std::mem::take) else { return };
    rank::unmeasured(|| ());
    for file in used {
        with_file(file, |file| {
            let own = file.table.locks().iter().filter(|held| held.rank == rank);
            let owners: Vec<_> = own.map(|held| held.owner).collect();
            file.queue.retain(|(_, lock)| lock.rank != rank);
            owners.into_iter().for_each(|owner| file.release(rank, owner));
            file.serve();
        });
    }
}
