//! A file that ranks lock: its table, the real locks that stand for it, and those who wait.

use std::collections::VecDeque;
use std::ffi::{c_int, c_short};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use super::table::{END, Lock, Mode, Owner, Table};
use crate::start::{Waiter, prepared};
use crate::sys;

/// Why a lock cannot be had.
pub(super) enum Refusal {
    /// This rank is in the way.
    Rank(u32),
    /// Another real process is, and this descriptor can wait for it.
    Outside(c_int),
    Error(io::Error),
}

#[derive(Default)]
pub(super) struct Locked {
    pub(super) table: Table,
    /// Holds, against other real processes, all that ranks hold as processes. The kernel's own locks of
    /// that kind would be lost when any rank closed the file.
    proxy: Option<OwnedFd>,
    /// Oldest first. Each is given its lock before it is taken out and woken.
    pub(super) queue: VecDeque<(Waiter, Lock)>,
    /// The first rank to lock it, and whether another has since.
    users: Option<(u32, bool)>,
}

pub(super) fn describe(mode: Mode, bytes: &Range<i64>) -> libc::flock {
    let kind = match mode {
        Mode::Shared => libc::F_RDLCK,
        Mode::Exclusive => libc::F_WRLCK,
        Mode::Unlocked => libc::F_UNLCK,
    };
    let l_len = if bytes.end == END { 0 } else { bytes.end - bytes.start };
    libc::flock { l_type: kind as c_short, l_whence: 0, l_start: bytes.start, l_len, l_pid: 0 }
}

/// Has the kernel give `lock` to the open file behind `descriptor`.
pub(super) fn lock_really(descriptor: c_int, lock: &Lock, may_wait: bool) -> io::Result<()> {
    let operation = match lock.mode {
        Mode::Shared => libc::LOCK_SH,
        Mode::Exclusive => libc::LOCK_EX,
        Mode::Unlocked => libc::LOCK_UN,
    };
    let command = if may_wait { libc::F_OFD_SETLKW } else { libc::F_OFD_SETLK };
    // SAFETY: any descriptor may be tried, and the description is only read.
    sys::checked(unsafe {
        match lock.owner {
            Owner::Flock(_) => libc::flock(descriptor, operation | if may_wait { 0 } else { libc::LOCK_NB }),
            _ => libc::fcntl(descriptor, command, &describe(lock.mode, &lock.bytes)),
        }
    })
}

/// Whether one descriptor is a duplicate of the other, in which case they share their flags.
fn are_duplicates(one: c_int, other: c_int) -> bool {
    // SAFETY: the flag is put back.
    unsafe {
        let flags = libc::fcntl(one, libc::F_GETFL);
        if libc::fcntl(other, libc::F_GETFL) != flags {
            return false;
        }
        libc::fcntl(one, libc::F_SETFL, flags ^ libc::O_NONBLOCK);
        let has_followed = libc::fcntl(other, libc::F_GETFL) != flags;
        libc::fcntl(one, libc::F_SETFL, flags);
        has_followed
    }
}

impl Locked {
    /// Makes ready for a request that came through `descriptor`, and names its owner as the table does.
    pub(super) fn admit(&mut self, descriptor: c_int, lock: &mut Lock) -> io::Result<()> {
        let own = self.table.locks().iter().filter(|held| held.rank == lock.rank);
        let duplicate = own.map(|held| held.owner).find(|owner| match (*owner, lock.owner) {
            (Owner::Flock(one), Owner::Flock(other))
            | (Owner::Description(one), Owner::Description(other)) => {
                one == other || are_duplicates(one, other)
            }
            _ => false,
        });
        lock.owner = duplicate.unwrap_or(lock.owner);
        if lock.owner == Owner::Process && self.proxy.is_none() {
            let reopened = File::options().read(true).write(true).open(format!("/proc/self/fd/{descriptor}"));
            // SAFETY: the caller has found the descriptor open.
            let duplicate = |_| unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned();
            self.proxy = Some(reopened.map(OwnedFd::from).or_else(duplicate)?);
        }
        Ok(())
    }

    /// Notes that `rank` uses the file's locks, and says whether another rank has too.
    pub(super) fn is_used_by_others(&mut self, rank: u32) -> bool {
        let (first, by_others) = self.users.get_or_insert((rank, false));
        *by_others |= *first != rank;
        *by_others
    }

    /// The descriptor that holds the real locks of `owner`.
    pub(super) fn holder(&self, owner: Owner) -> c_int {
        match owner {
            Owner::Process => self.proxy.as_ref().map_or(-1, AsRawFd::as_raw_fd),
            Owner::Description(descriptor) | Owner::Flock(descriptor) => descriptor,
        }
    }

    /// Takes, changes or gives up a lock, if that needs no wait.
    pub(super) fn attempt(&mut self, lock: &Lock) -> Result<(), Refusal> {
        if let Some(held) = self.table.obstacle(lock) {
            return Err(Refusal::Rank(held.rank));
        }
        let holder = self.holder(lock.owner);
        if (lock.owner, lock.mode) == (Owner::Process, Mode::Unlocked) {
            self.table.set(lock);
            let mut parts = self.table.free_parts(&lock.bytes).into_iter();
            return parts
                .try_for_each(|bytes| lock_really(holder, &Lock { bytes, ..*lock }, false))
                .map_err(Refusal::Error);
        }
        match lock_really(holder, lock, false) {
            Ok(()) => self.table.set(lock),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(Refusal::Outside(holder)),
            Err(error) => return Err(Refusal::Error(error)),
        }
        Ok(())
    }

    /// Gives up all that `owner` of `rank` holds.
    pub(super) fn release(&mut self, rank: u32, owner: Owner) {
        if self.table.locks().iter().any(|held| (held.rank, held.owner) == (rank, owner)) {
            let _ = self.attempt(&Lock { rank, owner, mode: Mode::Unlocked, bytes: 0..END });
        }
    }

    /// Lets those go on that no rank keeps waiting any more.
    pub(super) fn serve(&mut self) {
        for (waiter, lock) in std::mem::take(&mut self.queue) {
            match self.attempt(&lock) {
                Err(Refusal::Rank(_)) => self.queue.push_back((waiter, lock)),
                _ => prepared().services.wake(waiter),
            }
        }
        if self.table.locks().is_empty() && self.queue.is_empty() {
            self.proxy = None;
        }
    }
}
