//! Collective operations on intracommunicators (MPI 3.1, chapter 5).
//!
//! A call is described by a [`Collective`], an [`Algorithm`] is chosen for it, and that runs as
//! ordinary messages. Most algorithms are those of Thakur, Rabenseifner and Gropp, "Optimization of
//! collective communication operations in MPICH" (IJHPCA 2005). Their copies and arithmetic take
//! time as [`chores`](crate::chores), on data that is taken to be packed.

mod algorithm;
mod allgather;
mod alltoall;
mod bcast;
mod block_list;
mod choice;
mod gather;
mod open_mpi;
mod operation;
mod pieces;
mod reduce;
mod reduce_scatter;
mod rules;
mod simgrid;
mod team;
mod tree;
mod volume;

use std::pin::Pin;

use maquette_data::{Buffer, Op, Result, require};

pub use algorithm::{Algorithm, Kind};
pub use block_list::BlockList;
pub(crate) use choice::Choices;
pub use choice::{Usage, check_algorithms};
pub use operation::{Blocks, Collective, Counts};

use self::reduce::Reduction;
use self::team::Team;
use self::tree::Tree;
use crate::{Comm, Exchange, Request, Status};

impl Comm {
    /// Takes part in a collective operation, and blocks until this rank's part is over.
    #[inline(always)]
    #[expect(clippy::manual_async_fn, reason = "an async function would hold its arguments twice")]
    pub fn collective(&self, operation: Collective) -> impl Future<Output = Result<()>> {
        async move {
            let (exchange, algorithm) = self.begin(&operation, true)?;
            run(&exchange, algorithm, &operation).await
        }
    }

    /// Takes part in a collective operation while the rank goes on.
    pub fn start_collective(&self, operation: Collective) -> Request {
        let begun = self.begin(&operation, false);
        self.owner().spawn(async move {
            let (exchange, algorithm) = begun?;
            run(&exchange, algorithm, &operation).await.map(|()| Status::default())
        })
    }

    fn begin(&self, operation: &Collective, blocking: bool) -> Result<(Exchange, Algorithm)> {
        require!(self.remote_group().is_none(), Comm, "this collective needs an intracommunicator");
        let (signature, facts) = operation.examine(self.rank(), self.size(), blocking)?;
        let exchange = self.exchange(signature)?;
        if self.owner().job().kernel().observers().any() {
            self.tell_volume(operation);
        }
        let choices = self.owner().job().choices();
        choices.check()?;
        let algorithm = choices.choose(&facts);
        if self.rank() == 0 {
            choices.record(facts.kind, algorithm);
        }
        Ok((exchange, algorithm))
    }
}

type Running<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

/// Makes a future in its box. Each kind of call then takes only its own room, and none on a rank's stack.
#[inline(never)]
fn boxed<'a, F: Future<Output = Result<()>> + 'a>(make: impl FnOnce() -> F) -> Running<'a> {
    Box::<F>::into_pin(Box::write(Box::new_uninit(), make()))
}

fn run<'a>(exchange: &'a Exchange, algorithm: Algorithm, operation: &'a Collective) -> Running<'a> {
    let (all, from) = (Team::from(exchange, 0), |root: &u32| Team::from(exchange, *root));
    if let Some(running) = algorithm.start(all, operation) {
        return running;
    }
    match operation {
        Collective::Barrier if algorithm == Algorithm::Dissemination => boxed(|| exchange.disseminate(0)),
        Collective::Barrier => boxed(|| barrier(all, algorithm)),
        Collective::Bcast { buffer, root } => boxed(|| bcast::call(from(root), algorithm, buffer)),
        Collective::Gather { send, receive, root } => {
            boxed(|| gather::gather(from(root), algorithm, send.as_ref(), receive))
        }
        Collective::Scatter { send, receive, root } => {
            boxed(|| gather::scatter(from(root), algorithm, send, receive.as_ref()))
        }
        Collective::Allgather { send, receive } => {
            boxed(|| allgather::run(all, algorithm, send.as_ref(), receive))
        }
        Collective::Alltoall { send, receive } => {
            boxed(|| alltoall::run(all, algorithm, send.as_ref(), receive))
        }
        Collective::Reduce { send, receive, op, root } => {
            boxed(|| async move { Reduction::new(all, send, receive, op).reduce(algorithm, *root).await })
        }
        Collective::Allreduce { send, receive, op } => {
            boxed(|| async move { Reduction::new(all, send, receive, op).allreduce(algorithm).await })
        }
        Collective::ReduceScatter { send, receive, counts, op } => {
            boxed(
                || async move { Reduction::new(all, send, receive, op).reduce_scatter(algorithm, counts).await },
            )
        }
        Collective::Scan { send, receive, op } | Collective::Exscan { send, receive, op } => {
            let inclusive = matches!(operation, Collective::Scan { .. });
            boxed(|| async move { Reduction::new(all, send, receive, op).scan(algorithm, inclusive).await })
        }
    }
}

/// A barrier is a reduction of nothing whose result everybody needs.
async fn barrier(all: Team<'_>, algorithm: Algorithm) -> Result<()> {
    let (nothing, op) = (Buffer::empty(), Op::SUM);
    let reduction = Reduction::new(all, &None, &nothing, &op);
    match algorithm {
        Algorithm::RecursiveDoubling => reduction.doubling().await,
        Algorithm::Linear if all.rank != 0 => {
            all.send(Buffer::empty(), 0).await?;
            all.recv(Buffer::empty(), 0).await
        }
        Algorithm::Linear => {
            let others = || (1..all.size).map(|peer| (Buffer::empty(), peer));
            all.post(others(), []).await?;
            all.post([], others()).await
        }
        _ => {
            reduction.up(Tree::BINOMIAL, 0).await?;
            bcast::down(all, Tree::BINOMIAL, &nothing).await
        }
    }
}
