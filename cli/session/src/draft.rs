//! Files and folders in the making. They have no name for as long as possible, so that a run leaves
//! none behind, however it ends.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD};
use tempfile::{Builder, TempDir, TempPath};

const PREFIX: &str = ".maquette-";

pub(crate) struct Draft {
    pub(crate) file: File,
    /// A hidden name, on a file system that cannot do without one, such as NFS.
    name: Option<TempPath>,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("/"))
}

/// Such errors name the draft, which the user never asked for.
fn nameless(error: io::Error) -> io::Error {
    error.kind().into()
}

impl Draft {
    /// An empty file that can take the place of `path`, and is no more readable than that.
    pub(crate) fn beside(path: &Path) -> io::Result<Draft> {
        let earlier = path.metadata().ok();
        earlier.iter().try_for_each(|_| rustix::fs::access(path, Access::WRITE_OK))?;
        let mode = earlier.as_ref().map_or(0o666, |earlier| earlier.permissions().mode() & 0o777);
        let permissions = fs::Permissions::from_mode(mode);
        let mut options = File::options();
        options.read(true).write(true).mode(mode).custom_flags(libc::O_TMPFILE);
        let draft = match options.open(folder_of(path)) {
            Ok(file) => Draft { file, name: None },
            Err(_) => {
                let named = Builder::new()
                    .prefix(PREFIX)
                    .permissions(permissions.clone())
                    .tempfile_in(folder_of(path));
                let (file, name) = named.map_err(nameless)?.into_parts();
                Draft { file, name: Some(name) }
            }
        };
        if earlier.is_some() {
            // The mask may have taken some away. Not every file system has permissions.
            let _ = draft.file.set_permissions(permissions);
        }
        Ok(draft)
    }

    /// Replaces `path` in one step.
    pub(crate) fn persist(self, path: &Path) -> io::Result<()> {
        let name = match self.name {
            // A network's file system may not say until now that it is full.
            Some(name) => self.file.sync_data().map(|()| name)?,
            None => {
                let own = format!("/proc/self/fd/{}", self.file.as_raw_fd());
                let link =
                    |name: &Path| Ok(rustix::fs::linkat(CWD, &own, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                Builder::new().prefix(PREFIX).make_in(folder_of(path), link)?.into_temp_path()
            }
        };
        name.persist(path).map_err(|error| error.error)
    }
}

/// For an output that is a `folder`: a file without a name for the run, and the name of a hidden folder
/// that does not exist yet, for its end. Both are on that folder's file system.
pub(crate) fn spool_and_folder(folder: &Path) -> io::Result<(File, TempDir)> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    let hidden = Builder::new().prefix(PREFIX).tempdir_in(nearest).map_err(nameless)?;
    fs::remove_dir(&hidden)?;
    Ok((tempfile::tempfile_in(nearest)?, hidden))
}
