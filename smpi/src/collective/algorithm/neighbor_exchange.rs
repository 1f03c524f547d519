//! An allgather for an even size: pairs swap blocks, and then pairs of blocks travel both ways around
//! the ring (Chen, Zhang, Zhang and Yuan, HPC Asia 2005).

use maquette_data::Result;

use crate::Collective;
use crate::collective::allgather::{aligned, in_runs, place_own};
use crate::collective::pieces::Pieces;
use crate::collective::team::Team;

pub(super) async fn run(all: Team<'_>, operation: &Collective) -> Result<()> {
    let Collective::Allgather { send, receive } = operation else {
        unreachable!("it serves only allgathers")
    };
    place_own(all, send.as_ref(), receive).await?;
    in_runs(all, receive, async |pieces| exchange(all, pieces).await).await
}

async fn exchange(team: Team<'_>, pieces: &Pieces) -> Result<()> {
    let twin = team.rank ^ 1;
    team.sendrecv(pieces.one(team.rank), twin, pieces.one(twin), twin).await?;
    let mut latest = aligned(team.rank, 2);
    for step in 1..team.size / 2 {
        let distance = step.next_multiple_of(2);
        let (peer, origin) = match (team.rank + step) % 2 {
            0 => (team.after(1), team.after(distance)),
            _ => (team.before(1), team.before(distance)),
        };
        let outgoing = pieces.run(std::mem::replace(&mut latest, aligned(origin, 2)));
        team.sendrecv(outgoing, peer, pieces.run(latest.clone()), peer).await?;
    }
    Ok(())
}
