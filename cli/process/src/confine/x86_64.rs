//! The system calls that name files, and the registers that hold their arguments, on x86-64.

use std::ffi::{c_int, c_long};

use libc::{AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, user_regs_struct};

use super::call::{Call, Follow, Name};
use super::view::Sight;

/// What the kernel's filters call this processor.
pub(super) const ARCHITECTURE: u32 = 0xc000_003e;
/// Calls from this number on belong to another ABI.
pub(super) const FIRST_FOREIGN: u32 = 0x4000_0000;
/// The bytes below the stack pointer that a function may be using.
const RED_ZONE: u64 = 128;

const fn path(path: usize, follow: Follow) -> Name {
    Name { folder: None, path, follow }
}

const fn at(folder: usize, follow: Follow) -> Name {
    Name { folder: Some(folder), path: folder + 1, follow }
}

const fn unless_told(argument: usize) -> Follow {
    Follow::Unless(argument, AT_SYMLINK_NOFOLLOW)
}

const TARGET: Name = path(0, Follow::Always);
const LINK: Name = path(0, Follow::Never);
const ENTRY: Name = path(0, Follow::Entry);
const TARGET_AT: Name = at(0, Follow::Always);
const LINK_AT: Name = at(0, Follow::Never);
const ENTRY_AT: Name = at(0, Follow::Entry);

pub(super) const CALLS: &[(c_long, Call)] = &[
    (libc::SYS_open, Call::Open(TARGET, Some(1))),
    (libc::SYS_creat, Call::Open(TARGET, None)),
    (libc::SYS_openat, Call::Open(TARGET_AT, Some(2))),
    (libc::SYS_execve, Call::Look(TARGET, Sight::Contents)),
    (libc::SYS_execveat, Call::Look(at(0, unless_told(4)), Sight::Contents)),
    (libc::SYS_stat, Call::Look(TARGET, Sight::Status)),
    (libc::SYS_lstat, Call::Look(LINK, Sight::Status)),
    (libc::SYS_newfstatat, Call::Look(at(0, unless_told(3)), Sight::Status)),
    (libc::SYS_statx, Call::Look(at(0, unless_told(2)), Sight::Status)),
    (libc::SYS_getxattr, Call::Look(TARGET, Sight::Attributes)),
    (libc::SYS_lgetxattr, Call::Look(LINK, Sight::Attributes)),
    (libc::SYS_listxattr, Call::Look(TARGET, Sight::Attributes)),
    (libc::SYS_llistxattr, Call::Look(LINK, Sight::Attributes)),
    (libc::SYS_access, Call::Look(TARGET, Sight::Kind)),
    (libc::SYS_faccessat, Call::Look(TARGET_AT, Sight::Kind)),
    (libc::SYS_faccessat2, Call::Look(at(0, unless_told(3)), Sight::Kind)),
    (libc::SYS_readlink, Call::Look(LINK, Sight::Kind)),
    (libc::SYS_readlinkat, Call::Look(LINK_AT, Sight::Kind)),
    (libc::SYS_chdir, Call::Look(TARGET, Sight::Kind)),
    (libc::SYS_statfs, Call::Look(TARGET, Sight::Kind)),
    (libc::SYS_inotify_add_watch, Call::Look(path(1, Follow::Always), Sight::Kind)),
    (libc::SYS_getdents64, Call::List),
    (libc::SYS_truncate, Call::Change(TARGET)),
    (libc::SYS_chmod, Call::Change(TARGET)),
    (libc::SYS_fchmodat, Call::Change(TARGET_AT)),
    (libc::SYS_fchmodat2, Call::Change(at(0, unless_told(3)))),
    (libc::SYS_chown, Call::Change(TARGET)),
    (libc::SYS_lchown, Call::Change(LINK)),
    (libc::SYS_fchownat, Call::Change(at(0, unless_told(4)))),
    (libc::SYS_utime, Call::Change(TARGET)),
    (libc::SYS_utimes, Call::Change(TARGET)),
    (libc::SYS_futimesat, Call::Change(TARGET_AT)),
    (libc::SYS_utimensat, Call::Change(at(0, unless_told(3)))),
    (libc::SYS_setxattr, Call::Change(TARGET)),
    (libc::SYS_lsetxattr, Call::Change(LINK)),
    (libc::SYS_removexattr, Call::Change(TARGET)),
    (libc::SYS_lremovexattr, Call::Change(LINK)),
    (libc::SYS_mkdir, Call::Create(LINK)),
    (libc::SYS_mkdirat, Call::Create(LINK_AT)),
    (libc::SYS_mknod, Call::Create(LINK)),
    (libc::SYS_mknodat, Call::Create(LINK_AT)),
    (libc::SYS_symlink, Call::Create(path(1, Follow::Never))),
    (libc::SYS_symlinkat, Call::Create(at(1, Follow::Never))),
    (libc::SYS_link, Call::Link(LINK, path(1, Follow::Never))),
    (libc::SYS_linkat, Call::Link(at(0, Follow::If(4, AT_SYMLINK_FOLLOW)), at(2, Follow::Never))),
    (libc::SYS_unlink, Call::Unlink(ENTRY, None)),
    (libc::SYS_unlinkat, Call::Unlink(ENTRY_AT, Some(2))),
    (libc::SYS_rmdir, Call::RemoveFolder(ENTRY)),
    (libc::SYS_rename, Call::Rename(ENTRY, path(1, Follow::Entry), None)),
    (libc::SYS_renameat, Call::Rename(ENTRY_AT, at(2, Follow::Entry), None)),
    (libc::SYS_renameat2, Call::Rename(ENTRY_AT, at(2, Follow::Entry), Some(4))),
    (libc::SYS_connect, Call::Connect),
    (libc::SYS_listen, Call::Unseen("takes connections")),
    (libc::SYS_getdents, Call::Unseen("lists a folder with an obsolete call")),
    (libc::SYS_open_by_handle_at, Call::Unseen("opens a file by its handle")),
    (libc::SYS_openat2, Call::Absent),
    (libc::SYS_io_uring_setup, Call::Absent),
];

/// Those of a thread that has stopped at a system call.
#[derive(Clone, Copy)]
pub(super) struct Registers(pub(super) user_regs_struct);

impl Registers {
    pub(super) fn call(&self) -> c_long {
        self.0.orig_rax as c_long
    }

    pub(super) fn arguments(&self) -> [u64; 6] {
        let it = &self.0;
        [it.rdi, it.rsi, it.rdx, it.r10, it.r8, it.r9]
    }

    pub(super) fn set_arguments(&mut self, arguments: [u64; 6]) {
        let it = &mut self.0;
        [it.rdi, it.rsi, it.rdx, it.r10, it.r8, it.r9] = arguments;
    }

    /// The stack below this address is free.
    pub(super) fn free_stack(&self) -> u64 {
        self.0.rsp.wrapping_sub(RED_ZONE)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.0.rax.cast_signed() < 0
    }

    pub(super) fn set_result(&mut self, result: Result<usize, c_int>) {
        self.0.rax = result.map_or_else(|error| i64::from(-error).cast_unsigned(), |value| value as u64);
    }

    /// Keeps the kernel from making the call.
    pub(super) fn cancel(&mut self) {
        self.0.orig_rax = u64::MAX;
    }
}
