//! Windows and files, without their contents.

use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use maquette_smpi::window::Window;
use maquette_smpi::{Comm, Context, file};

use super::Player;
use super::seat::{Object, ROOM, check_size};
use crate::Action;
use crate::action::{CommId, OneSided, WORLD};

impl Player<'_> {
    pub(super) async fn access(&self, action: Action) -> Result<()> {
        let (rank, seat) = (self.rank(), self.seat);
        match action {
            Action::Expose { comm, dynamic, new } => {
                let comm = seat.intra(comm)?;
                let window = match dynamic {
                    true => Window::create_dynamic(&comm, ROOM).await?,
                    false => Window::create(&comm, ROOM, 1).await?,
                };
                if dynamic {
                    window.attach(0, ROOM.bytes())?;
                }
                seat.name(new, Object::Window(Rc::new(window)));
            }
            Action::Window(id, call) => self.use_window(id, call).await?,
            Action::Open { comm, new } => {
                let comm = seat.intra(comm)?;
                let open = |()| (new != WORLD).then(|| Context::new(rank.job(), comm.group().clone()));
                let context = file::time_of_opening(&comm, |_| (), open).await?;
                seat.adopt(new, context.and_then(|context| Comm::join(rank, context)));
            }
            Action::Storage => file::time_of_operation(rank).await,
            Action::Transfer { file, name, moves_pointer, bytes, request } => {
                let (comm, name) = (seat.intra(file)?, name.map(|name| name.0));
                let transfer = || Ok(bytes.map(|bytes| (bytes, bytes)));
                seat.keep(request, file::time_of_transfer(&comm, name, moves_pointer, transfer)?)?;
            }
            other => unreachable!("another part of the player takes {other:?}"),
        }
        Ok(())
    }

    async fn use_window(&self, id: CommId, call: OneSided) -> Result<()> {
        let seat = self.seat;
        let Some(Object::Window(window)) = seat.object(id) else { bail!("there is no window {id}") };
        let target = match call {
            OneSided::Access { shape, .. } => Some(shape.rank),
            OneSided::Lock { target, .. } | OneSided::Unlock(target) => Some(target),
            OneSided::Flush(target) | OneSided::FlushLocal(target) => target,
            _ => None,
        };
        let size = window.group().size();
        ensure!(target < Some(size), "its target is not among the window's {size} ranks");
        match call {
            OneSided::Access { shape, request } => {
                check_size(shape.sent.max(shape.fetched.unwrap_or(0)))?;
                let (access, target) = shape.phantom();
                match request {
                    Some(id) => seat.keep(id, window.request_access(access, target).await?)?,
                    None => window.access(access, target).await?,
                }
            }
            OneSided::Fence { last } => window.fence(last).await?,
            OneSided::Post { origins, unchecked } => window.post(&seat.group(&origins)?, unchecked)?,
            OneSided::Start(targets) => window.start(&seat.group(&targets)?).await?,
            OneSided::Complete => window.complete().await?,
            OneSided::Wait => window.wait().await?,
            OneSided::Lock { kind, target, unchecked } => window.lock(kind, target, unchecked).await?,
            OneSided::Unlock(target) => window.unlock(target).await?,
            OneSided::LockAll { unchecked } => window.lock_all(unchecked).await?,
            OneSided::UnlockAll => window.unlock_all().await?,
            OneSided::Flush(target) => window.flush(target).await?,
            OneSided::FlushLocal(target) => window.flush_local(target).await?,
            OneSided::Sync => window.sync().await,
            OneSided::Free => {
                window.free().await?;
                seat.forget(id);
            }
        }
        Ok(())
    }
}
