//! MPI from Rust: every rank passes a value round a ring. The arguments are the ranks and the rounds.

use maquette_sim_core::Span;
use maquette_smpi::{Communicator, LaunchError, Launcher};

pub(crate) async fn pass(world: Communicator, rounds: u32) -> maquette_smpi::Result<u32> {
    let (rank, size) = (world.rank(), world.size());
    let mut held = rank;
    for _ in 0..rounds {
        held = world.sendrecv(&[held], (rank + 1) % size, (rank + size - 1) % size, 0).await?[0];
    }
    Ok(held)
}

fn ring(ranks: u32, rounds: u32) -> Result<Span, LaunchError> {
    let run = Launcher::new(ranks).run(move |world| pass(world, rounds))?;
    assert_eq!(run.results[(rounds % ranks) as usize], 0);
    Ok(run.time)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let argument = |place, usual| std::env::args().nth(place).map_or(Ok(usual), |text| text.parse());
    let (ranks, rounds) = (argument(1, 1_000)?, argument(2, 10)?);
    println!("{rounds} rounds on {ranks} ranks take {}", ring(ranks, rounds)?);
    Ok(())
}

#[test]
fn a_round_takes_one_message() {
    // Two links of 500 ns, and 4 bytes at 12.5 GB/s.
    for ranks in [2, 7, 100] {
        assert_eq!(ring(ranks, 10).unwrap(), Span::from_picos(1_000_320) * 10);
    }
}
