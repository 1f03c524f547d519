//! Making communicators.

use anyhow::{Result, ensure};
use maquette_smpi::{Comm, Context};

use super::Player;
use super::seat::check_peer;
use crate::Action;

/// The most that each rank gives to a rendezvous, which carries only bookkeeping.
const LARGEST_CONTRIBUTION: u64 = 1 << 10;

impl Player<'_> {
    pub(super) async fn organise(&self, action: Action) -> Result<()> {
        let (rank, seat) = (self.rank(), self.seat);
        match action {
            Action::Dup { comm, new } => seat.adopt(new, Some(seat.comm(comm)?.dup().await?)),
            Action::Copy { comm, new } => seat.adopt(new, Some(seat.comm(comm)?.copy()?)),
            Action::Idup { comm, new, request } => {
                let (copy, agreement) = seat.comm(comm)?.idup()?;
                seat.adopt(new, Some(copy));
                seat.keep(request, agreement)?;
            }
            Action::Split { comm, color, key, new } => {
                let comm = seat.comm(comm)?;
                let child = match comm.remote_group() {
                    None => comm.split(color, key).await?,
                    Some(_) => comm.split_between(color.map(|color| (color, key))).await?,
                };
                seat.adopt(new, child);
            }
            Action::Create { comm, members, new } => {
                seat.adopt(new, seat.intra(comm)?.create(&seat.group(&members)?).await?);
            }
            Action::CreateGroup { comm, members, tag, new } => {
                seat.adopt(new, seat.intra(comm)?.create_group(&seat.group(&members)?, tag).await?);
            }
            Action::FromGroup { members, label, new } => {
                seat.adopt(new, Comm::from_group(rank, &seat.group(&members)?, &label).await?);
            }
            Action::Connect { comm, remote_leader, label, new } => {
                remote_leader.map_or(Ok(()), |leader| check_peer(&seat.world, leader))?;
                let leader = remote_leader.map(|leader| self.stage.first + leader);
                seat.adopt(new, Some(seat.intra(comm)?.connect(leader, &label).await?));
            }
            Action::Merge { comm, high, new } => seat.adopt(new, Some(seat.inter(comm)?.merge(high).await?)),
            Action::Disconnect(comm) => seat.comm(comm)?.meet_all().await?,
            Action::Join { members, new } => {
                let known = self.stage.joined.borrow().get(&new).cloned();
                let context = match known {
                    Some(context) => context,
                    None => Context::new(rank.job(), seat.group(&members)?),
                };
                self.stage.joined.borrow_mut().insert(new, context.clone());
                seat.adopt(new, Comm::join(rank, context));
            }
            Action::Rendezvous { comm, name, bytes } => {
                ensure!(bytes <= Some(LARGEST_CONTRIBUTION), "it gives too much to `{}`", name.0);
                seat.intra(comm)?.rendezvous(name.0, bytes, |_| ()).await?;
            }
            Action::Forget(id) => _ = seat.forget(id),
            action => self.access(action).await?,
        }
        Ok(())
    }
}
