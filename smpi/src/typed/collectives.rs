//! Typed collective operations. Every rank of the communicator makes the same call.

use maquette_data::{Buffer, Element, Op, Result, require};

use super::Communicator;
use super::communicator::{copy_of, room_for};
use crate::{Blocks, Collective, Counts, Role};

impl Communicator {
    async fn collective(&self, name: &'static str, operation: Collective) -> Result<()> {
        let _call = self.enter(name, None, None)?;
        self.0.owner().record_collective(&self.0, &operation, Role::Leaf, None);
        self.0.collective(operation).await
    }

    /// The length of each rank's share of `length` elements.
    fn share(&self, name: &str, length: usize) -> Result<usize> {
        let size = self.size() as usize;
        require!(
            length.is_multiple_of(size),
            Count,
            "{name}: {length} elements do not divide among {size} ranks"
        );
        Ok(length / size)
    }

    /// Blocks until every rank has called it.
    pub async fn barrier(&self) -> Result<()> {
        self.collective("barrier", Collective::Barrier).await
    }

    /// Replaces every rank's `data` by the root's.
    pub async fn bcast<T: Element>(&self, data: &mut [T], root: u32) -> Result<()> {
        let buffer = copy_of(data);
        self.collective("bcast", Collective::Bcast { buffer: buffer.clone(), root }).await?;
        data.copy_from_slice(&buffer.to_vec());
        Ok(())
    }

    /// Gives the root all ranks' data, in order of rank.
    pub async fn gather<T: Element>(&self, data: &[T], root: u32) -> Result<Option<Vec<T>>> {
        let all = (self.rank() == root).then(|| room_for::<T>(data.len() * self.size() as usize));
        let receive = all.as_ref().map_or(Blocks::Regular(Buffer::empty()), |all| blocks(all, data.len()));
        self.collective("gather", Collective::Gather { send: Some(copy_of(data)), receive, root }).await?;
        Ok(all.map(|all| all.to_vec()))
    }

    /// Gives each rank its `count` elements of the root's `data`. The other ranks' is ignored.
    pub async fn scatter<T: Element>(&self, data: &[T], count: usize, root: u32) -> Result<Vec<T>> {
        let (own, needed) = (room_for::<T>(count), count * self.size() as usize);
        let mut send = Blocks::Regular(Buffer::empty());
        if self.rank() == root {
            require!(
                data.len() == needed,
                Count,
                "scatter: the root has {} elements, not {needed}",
                data.len()
            );
            send = blocks(&copy_of(data), count);
        }
        self.collective("scatter", Collective::Scatter { send, receive: Some(own.clone()), root }).await?;
        Ok(own.to_vec())
    }

    /// Gives every rank all ranks' data, in order of rank.
    pub async fn allgather<T: Element>(&self, data: &[T]) -> Result<Vec<T>> {
        let all = room_for::<T>(data.len() * self.size() as usize);
        let operation =
            Collective::Allgather { send: Some(copy_of(data)), receive: blocks(&all, data.len()) };
        self.collective("allgather", operation).await?;
        Ok(all.to_vec())
    }

    /// Gives each rank its share of every rank's data.
    pub async fn alltoall<T: Element>(&self, data: &[T]) -> Result<Vec<T>> {
        let (count, all) = (self.share("alltoall", data.len())?, room_for::<T>(data.len()));
        let operation =
            Collective::Alltoall { send: Some(blocks(&copy_of(data), count)), receive: blocks(&all, count) };
        self.collective("alltoall", operation).await?;
        Ok(all.to_vec())
    }

    /// Gives the root all ranks' data, combined element by element.
    pub async fn reduce<T: Element>(&self, data: &[T], op: Op, root: u32) -> Result<Option<Vec<T>>> {
        let result = (self.rank() == root).then(|| room_for::<T>(data.len()));
        let receive = result.clone().unwrap_or(Buffer::empty());
        self.collective("reduce", Collective::Reduce { send: Some(copy_of(data)), receive, op, root })
            .await?;
        Ok(result.map(|result| result.to_vec()))
    }

    /// Gives every rank all ranks' data, combined element by element.
    pub async fn allreduce<T: Element>(&self, data: &[T], op: Op) -> Result<Vec<T>> {
        let result = copy_of(data);
        self.collective("allreduce", Collective::Allreduce { send: None, receive: result.clone(), op })
            .await?;
        Ok(result.to_vec())
    }

    /// Gives each rank its share of all ranks' data, combined element by element.
    pub async fn reduce_scatter<T: Element>(&self, data: &[T], op: Op) -> Result<Vec<T>> {
        let count = self.share("reduce_scatter", data.len())?;
        let (own, counts) = (room_for::<T>(count), Counts::Regular(count as u64));
        let operation =
            Collective::ReduceScatter { send: Some(copy_of(data)), receive: own.clone(), counts, op };
        self.collective("reduce_scatter", operation).await?;
        Ok(own.to_vec())
    }

    /// Gives each rank the data of the ranks up to itself, combined element by element.
    pub async fn scan<T: Element>(&self, data: &[T], op: Op) -> Result<Vec<T>> {
        let result = copy_of(data);
        self.collective("scan", Collective::Scan { send: None, receive: result.clone(), op }).await?;
        Ok(result.to_vec())
    }
}

fn blocks(all: &Buffer, count: usize) -> Blocks {
    Blocks::Regular(all.block(0, count as u64))
}
