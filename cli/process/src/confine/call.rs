//! What becomes of one system call of a confined program.

use std::ffi::{OsStr, c_int};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::process::Pid;

use super::resolve::{Route, resolve};
use super::view::{Sight, View};

/// Whether a call follows a link at the end of its path. A flag is given with the index of its argument.
#[derive(Clone, Copy)]
pub(super) enum Follow {
    Always,
    /// Only if the path ends in a slash.
    Never,
    /// Not even then: the call is about the entry in its folder.
    Entry,
    If(usize, c_int),
    Unless(usize, c_int),
}

/// The indices of the arguments that name a file.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub(super) folder: Option<usize>,
    pub(super) path: usize,
    pub(super) follow: Follow,
}

/// What a call does. Its last field may be the index of its flags.
#[derive(Clone, Copy)]
pub(super) enum Call {
    Open(Name, Option<usize>),
    Look(Name, Sight),
    List,
    Change(Name),
    Create(Name),
    Link(Name, Name),
    Unlink(Name, Option<usize>),
    RemoveFolder(Name),
    Rename(Name, Name, Option<usize>),
    Connect,
    /// It brings input that cannot be looked at again, in this way.
    Unseen(&'static str),
    /// Older kernels lack it, so programs fall back on others.
    Absent,
}

pub(super) enum Verdict {
    /// The kernel makes the call, with these paths in place of the arguments at those indices.
    Make(Vec<(usize, PathBuf)>),
    /// It has been done on the program's behalf.
    Done,
    /// It lists this folder.
    List(PathBuf),
}

const UNCHANGED: Verdict = Verdict::Make(Vec::new());

/// A thread that has stopped at a call.
pub(super) struct Request<'a> {
    pub(super) view: &'a mut View,
    pub(super) thread: Pid,
    pub(super) memory: &'a File,
    pub(super) arguments: [u64; 6],
}

/// A path that has been followed.
struct Found {
    route: Route,
    argument: usize,
    names_folder: bool,
}

impl Found {
    /// The argument to replace, unless the kernel finds `real` by itself.
    fn at(&self, real: PathBuf) -> Option<(usize, PathBuf)> {
        let is_needed = self.route.is_diverted || real != self.route.path;
        is_needed.then(|| (self.argument, if self.names_folder { real.join("") } else { real }))
    }
}

impl Request<'_> {
    fn flags(&self, argument: Option<usize>) -> c_int {
        argument.map_or(0, |index| self.arguments[index] as c_int)
    }

    /// The real path of a descriptor, or of the working directory.
    fn folder(&self, descriptor: c_int) -> Option<PathBuf> {
        let entry = if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") };
        fs::read_link(format!("/proc/{}/{entry}", self.thread.as_raw_pid()))
            .ok()
            .filter(|it| it.is_absolute())
    }

    /// Gives nothing if the call has no path, or one that the kernel will refuse.
    fn find(&mut self, name: Name) -> io::Result<Option<Found>> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = self.memory.read_at(&mut bytes, self.arguments[name.path]).unwrap_or(0);
        let Some(end @ 1..) = bytes[..length].iter().position(|&byte| byte == 0) else { return Ok(None) };
        let text = &bytes[..end];
        let (path, names_folder) =
            (Path::new(OsStr::from_bytes(text)), text.ends_with(b"/") || text.ends_with(b"/."));
        let folder = match name.folder {
            _ if path.is_absolute() => Some("/".into()),
            Some(index) => self.folder(self.flags(Some(index))),
            None => self.folder(libc::AT_FDCWD),
        };
        let Some(folder) = folder else { return Ok(None) };
        let follows = match name.follow {
            Follow::Always => true,
            Follow::Never | Follow::Entry => false,
            Follow::If(index, flag) => self.flags(Some(index)) & flag != 0,
            Follow::Unless(index, flag) => self.flags(Some(index)) & flag == 0,
        };
        let is_entry = matches!(name.follow, Follow::Entry);
        let last = text.rsplit(|&byte| byte == b'/').find(|step| !step.is_empty());
        if is_entry && matches!(last, None | Some(b"." | b"..")) {
            return Ok(None);
        }
        let route = resolve(self.view, self.thread, &folder, path, follows || names_folder && !is_entry)?;
        Ok(route.map(|route| Found { route, argument: name.path, names_folder }))
    }

    /// Has the kernel use the path that `place` gives for a name.
    fn divert(
        &mut self,
        name: Name,
        place: impl FnOnce(&mut View, &Path) -> io::Result<PathBuf>,
    ) -> io::Result<Vec<(usize, PathBuf)>> {
        let Some(found) = self.find(name)? else { return Ok(Vec::new()) };
        Ok(found.at(place(self.view, &found.route.path)?).into_iter().collect())
    }

    /// Fails if a slash has said that a file `is_folder`, and it is not.
    fn check_folder(&mut self, found: &Found, is_folder: bool) -> io::Result<()> {
        let file = self.view.look(&found.route.path, Sight::Kind).symlink_metadata();
        if is_folder && file.is_ok_and(|file| !file.is_dir()) { Err(Errno::NOTDIR.into()) } else { Ok(()) }
    }

    fn remove(&mut self, name: Name, as_folder: bool) -> io::Result<Verdict> {
        match self.find(name)?.filter(|found| !self.view.is_exempt(&found.route.path)) {
            Some(found) => {
                self.check_folder(&found, found.names_folder)?;
                self.view.remove(&found.route.path, as_folder).map(|()| Verdict::Done)
            }
            None => Ok(UNCHANGED),
        }
    }

    /// The C library itself asks local daemons for users' names and the like.
    fn connects_to_system(&self) -> bool {
        let mut address = [0; 16];
        let _ = self.memory.read_at(&mut address, self.arguments[1]);
        let (family, path) = address.split_at(2);
        family == (libc::AF_UNIX as u16).to_ne_bytes()
            && ["/var/run/", "/run/", "/var/lib/sss/", "/dev/log"]
                .iter()
                .any(|it| path.starts_with(it.as_bytes()))
    }

    /// An error is the call's result.
    pub(super) fn judge(&mut self, call: Call) -> io::Result<Verdict> {
        Ok(match call {
            Call::Open(name, flags) => {
                let flags =
                    flags.map_or(libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, |_| self.flags(flags));
                let exclusive = libc::O_CREAT | libc::O_EXCL;
                let stops = flags & libc::O_NOFOLLOW != 0 || flags & exclusive == exclusive;
                let name = if stops { Name { follow: Follow::Never, ..name } } else { name };
                Verdict::Make(self.divert(name, |view, path| view.open(path, flags))?)
            }
            Call::Look(name, sight) => {
                Verdict::Make(self.divert(name, |view, path| Ok(view.look(path, sight)))?)
            }
            Call::List => match self.folder(self.flags(Some(0))) {
                Some(real) => Verdict::List(self.view.stood_for(&real).unwrap_or(real)),
                None => UNCHANGED,
            },
            Call::Change(name) => Verdict::Make(self.divert(name, View::change)?),
            Call::Create(name) => Verdict::Make(self.divert(name, View::create)?),
            Call::Link(old, new) => {
                Verdict::Make([self.divert(old, View::change)?, self.divert(new, View::create)?].concat())
            }
            Call::Unlink(name, flags) => self.remove(name, self.flags(flags) & libc::AT_REMOVEDIR != 0)?,
            Call::RemoveFolder(name) => self.remove(name, true)?,
            Call::Rename(old, new, flags) => match self.find(old)?.zip(self.find(new)?) {
                Some((old, new)) if ![&old, &new].iter().all(|it| self.view.is_exempt(&it.route.path)) => {
                    self.check_folder(&old, old.names_folder || new.names_folder)?;
                    let flags = self.flags(flags).cast_unsigned();
                    self.view.rename(&old.route.path, &new.route.path, flags).map(|()| Verdict::Done)?
                }
                _ => UNCHANGED,
            },
            Call::Connect if self.connects_to_system() => UNCHANGED,
            Call::Connect => self.judge(Call::Unseen("connects to a socket"))?,
            Call::Unseen(way) => {
                self.view.sights.unseen = Some(way.into());
                UNCHANGED
            }
            Call::Absent => return Err(Errno::NOSYS.into()),
        })
    }
}
