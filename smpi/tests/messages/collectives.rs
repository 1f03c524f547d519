use maquette_smpi::Op;

use crate::{machine, on};

#[test]
fn the_typed_collectives_give_each_rank_its_part() {
    let run = on(machine(5)).run(|world| async move {
        let rank = i64::from(world.rank());
        let row: Vec<i64> = (0..5).map(|column| 10 * rank + column).collect();
        let mut word = [rank];
        world.barrier().await?;
        world.bcast(&mut word, 3).await?;
        assert_eq!(word, [3]);
        assert_eq!(world.gather(&[rank], 2).await?, (rank == 2).then(|| vec![0, 1, 2, 3, 4]));
        assert_eq!(world.scatter(&row, 1, 4).await?, [40 + rank]);
        assert_eq!(world.allgather(&[rank, -rank]).await?, [0, 0, 1, -1, 2, -2, 3, -3, 4, -4]);
        assert_eq!(world.alltoall(&row).await?, [0, 10, 20, 30, 40].map(|tens| tens + rank));
        assert_eq!(world.reduce(&[rank, 1], Op::SUM, 1).await?, (rank == 1).then(|| vec![10, 5]));
        assert_eq!(world.allreduce(&[rank as f64], Op::MAX).await?, [4.0]);
        assert_eq!(world.reduce_scatter(&row, Op::SUM).await?, [100 + 5 * rank]);
        assert_eq!(world.scan(&[rank], Op::SUM).await?, [rank * (rank + 1) / 2]);
        assert!(world.alltoall(&row[1..]).await.is_err());
        Ok(())
    });
    assert_eq!(run.unwrap().results.len(), 5);
}
