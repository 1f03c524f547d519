//! Follows a path through links, as the kernel would if the program's view were the real one.

use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;
use rustix::process::Pid;

use super::view::{Sight, View};

/// Linux's limit for one path.
const MOST_LINKS: u32 = 40;

pub(super) struct Route {
    pub(super) path: PathBuf,
    /// Whether it passed any of the program's own files, so that the kernel would go another way.
    pub(super) is_diverted: bool,
}

/// Follows `name` from the real `folder`. Gives nothing if it leads to a file without a path, such as a pipe.
pub(super) fn resolve(
    view: &mut View,
    thread: Pid,
    folder: &Path,
    name: &Path,
    follows_last: bool,
) -> io::Result<Option<Route>> {
    let steps = |path: &Path| -> Vec<PathBuf> {
        path.components()
            .rev()
            .filter(|it| *it != Component::CurDir)
            .map(|it| it.as_os_str().into())
            .collect()
    };
    let start = view.stood_for(folder);
    let mut route = Route { is_diverted: start.is_some(), path: start.unwrap_or_else(|| folder.into()) };
    let (mut pending, mut links) = (steps(name), 0);
    while let Some(step) = pending.pop() {
        if step == Path::new("..") {
            route.path.pop();
            continue;
        }
        route.path.push(step);
        if ["/proc/self", "/proc/thread-self"].iter().any(|own| route.path == Path::new(own)) {
            route.path.set_file_name(thread.as_raw_pid().to_string());
        } else if let Some(path) = view.stood_for(&route.path) {
            route = Route { path, is_diverted: true };
        }
        let real = view.real(&route.path);
        route.is_diverted |= real != route.path;
        match real.symlink_metadata() {
            Ok(file) if file.is_symlink() && (follows_last || !pending.is_empty()) => {
                let target = view.look(&route.path, Sight::Kind).read_link()?;
                let is_magic = route.path.starts_with("/proc");
                if is_magic && !(target.is_absolute() && target.exists()) {
                    return Ok(None);
                }
                links += 1;
                if links > MOST_LINKS {
                    return Err(Errno::LOOP.into());
                }
                route.path.pop();
                pending.extend(steps(&target));
            }
            file if !pending.is_empty() && !file.as_ref().is_ok_and(|file| file.is_dir()) => {
                view.look(&route.path, Sight::Kind);
                return Err(file.err().unwrap_or(Errno::NOTDIR.into()));
            }
            _ => {}
        }
    }
    Ok(Some(route))
}
