//! The collectives of a time-independent trace.

use anyhow::Result;
use maquette_replay::action::{Blocks, Collective, Counts, Data};

use super::words::{Words, data, size_of_type};
use crate::reduction::reduction;

fn varying(counts: Vec<u64>, size: u64) -> Blocks {
    Blocks::Varying(counts.into_iter().map(|count| data(count, size)).collect())
}

/// Reads the arguments of `action` at `rank`, if it is a collective. Gives the name of its call, and
/// the flops that follow it.
pub(super) fn parse(
    action: &[u8],
    rank: u32,
    words: &mut Words<'_>,
) -> Result<Option<(&'static str, Collective, f64)>> {
    let mut flops = 0.0;
    // Only a root's blocks count, and a root's own part is among them, even if it was in place.
    let blocks = |at_root: bool, counts: Vec<u64>, code: i64| -> Result<Blocks> {
        Ok(if at_root { varying(counts, size_of_type(code)?) } else { Blocks::Varying(Vec::new()) })
    };
    let own = |at_root: bool, count: u64, code: i64| -> Result<Option<Data>> {
        Ok(if at_root { None } else { Some(data(count, size_of_type(code)?)) })
    };
    let (call, operation) = match action {
        b"barrier" => ("MPI_Barrier", Collective::Barrier),
        b"bcast" => {
            let (count, root) = (words.count()?, words.root()?);
            ("MPI_Bcast", Collective::Bcast { data: data(count, words.size()?), root })
        }
        b"reduce" | b"allreduce" | b"scan" | b"exscan" => {
            let count = words.count()?;
            flops = words.amount("flops")?;
            let root = if action == b"reduce" { words.root()? } else { 0 };
            let reduction = reduction(data(count, words.size()?));
            match action {
                b"reduce" => ("MPI_Reduce", Collective::Reduce { reduction, root }),
                b"allreduce" => ("MPI_Allreduce", Collective::Allreduce(reduction)),
                b"scan" => ("MPI_Scan", Collective::Scan(reduction)),
                _ => ("MPI_Exscan", Collective::Exscan(reduction)),
            }
        }
        b"reducescatter" => {
            let counts = words.counts()?;
            flops = words.amount("flops")?;
            let size = words.size()?;
            let reduction = reduction(data(counts.iter().sum(), size));
            let counts = Counts::Varying(counts.into_iter().map(|count| data(count, size).count).collect());
            ("MPI_Reduce_scatter", Collective::ReduceScatter { reduction, counts })
        }
        b"gather" | b"scatter" => {
            let (sent, received, root) = (words.count()?, words.count()?, words.root()?);
            let sides = [(sent, words.code()?), (received, words.code()?)];
            let (count, code) = sides[usize::from((action == b"gather") == (rank == root))];
            let block = data(count, size_of_type(code)?);
            let (all, part) = (Blocks::Regular(block), Some(block));
            match action {
                b"gather" => ("MPI_Gather", Collective::Gather { send: part, receive: all, root }),
                _ => ("MPI_Scatter", Collective::Scatter { send: all, receive: part, root }),
            }
        }
        b"allgather" | b"alltoall" => {
            let (_, count, _) = (words.count()?, words.count()?, words.code()?);
            let block = data(count, words.size()?);
            let receive = Blocks::Regular(block);
            match action {
                b"allgather" => ("MPI_Allgather", Collective::Allgather { send: Some(block), receive }),
                _ => ("MPI_Alltoall", Collective::Alltoall { send: Some(receive.clone()), receive }),
            }
        }
        b"gatherv" => {
            let (count, counts, root) = (words.count()?, words.counts()?, words.root()?);
            let send = own(rank == root, count, words.code()?)?;
            (
                "MPI_Gatherv",
                Collective::Gather { send, receive: blocks(rank == root, counts, words.code()?)?, root },
            )
        }
        b"scatterv" => {
            let (counts, count, root) = (words.counts()?, words.count()?, words.root()?);
            let send = blocks(rank == root, counts, words.code()?)?;
            (
                "MPI_Scatterv",
                Collective::Scatter { send, receive: own(rank == root, count, words.code()?)?, root },
            )
        }
        b"allgatherv" => {
            let (_, counts, _) = (words.count()?, words.counts()?, words.code()?);
            ("MPI_Allgatherv", Collective::Allgather { send: None, receive: varying(counts, words.size()?) })
        }
        b"alltoallv" => {
            let (_, sent, _, received) = (words.room()?, words.counts()?, words.room()?, words.counts()?);
            let send = Some(varying(sent, words.size()?));
            ("MPI_Alltoallv", Collective::Alltoall { send, receive: varying(received, words.size()?) })
        }
        _ => return Ok(None),
    };
    Ok(Some((call, operation, flops)))
}
