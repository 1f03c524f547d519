//! The time of calls on files, apart from what they do to them. A replay takes only this.

use maquette_data::Result;

use super::storage::{self, Storage};
use crate::action::Action;
use crate::{Comm, Exchange, Rank, Request, Signature, Status};

/// Takes the time of an operation without data.
pub async fn time_of_operation(rank: &Rank) {
    storage::operate(rank).await;
}

/// The same for a call that is recorded as just that.
pub(super) async fn operate(rank: &Rank) {
    rank.record(|| Action::Storage);
    storage::operate(rank).await;
}

/// Takes the time of opening a file. Each rank may `propose`, and once all have, one does `open` for all.
pub async fn time_of_opening<P, T: Clone + 'static>(
    comm: &Comm,
    propose: impl FnOnce(&Exchange) -> P,
    open: impl FnOnce(P) -> T,
) -> Result<T> {
    let proposal = propose(&comm.exchange(Signature::named("file_open"))?);
    let exchange = comm.exchange(Signature::named("file_open"))?;
    exchange.disseminate(0).await?;
    let opened = exchange.shared(|| open(proposal));
    storage::operate(comm.owner()).await;
    Ok(T::clone(&opened))
}

/// Calls `transfer`, which says how many bytes it moved in the file and in memory if it got that far, and
/// gives a request that completes when that would have ended. A collective access has a name.
pub fn time_of_transfer(
    comm: &Comm,
    name: Option<&'static str>,
    moves_pointer: bool,
    transfer: impl FnOnce() -> Result<Option<(u64, u64)>>,
) -> Result<Request> {
    let exchange = name.map(|name| comm.exchange(Signature::named(name))).transpose()?;
    let (moved, owner) = (transfer(), comm.owner().clone());
    Ok(comm.owner().spawn(async move {
        if let Some(exchange) = exchange {
            exchange.disseminate(0).await?;
        }
        if moves_pointer {
            storage::operate(&owner).await;
        }
        let Some((in_file, in_memory)) = moved? else { return Ok(Status::default()) };
        owner.job().service(|_| Storage::default()).transfer(&owner, in_file).await;
        Ok(Status { bytes: in_memory, ..Status::default() })
    }))
}
