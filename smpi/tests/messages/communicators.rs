use crate::{machine, on};

#[test]
fn split_orders_by_key_and_keeps_traffic_apart() {
    for rooted in [false, true] {
        let mut platform = machine(7);
        platform.mpi.behaviours.rooted_communicators = rooted;
        let run = on(platform).run(|world| async move {
            let part = world.split(world.rank() % 3, -world.rank().cast_signed()).await?;
            let copy = part.dup().await?;
            let (rank, size) = (part.rank(), part.size());
            let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
            part.send(&[world.rank()], next, 0).await?;
            copy.send(&[100 + world.rank()], next, 0).await?;
            let on_copy = copy.recv::<u32>(None, None).await?.0[0];
            let on_part = part.recv::<u32>(previous, None).await?.0[0];
            assert_eq!(on_copy, 100 + on_part);
            Ok((rank, size, on_part))
        });
        // The parts are (6, 3, 0), (4, 1) and (5, 2).
        let expected = [(2, 3, 3), (1, 2, 4), (1, 2, 5), (1, 3, 6), (0, 2, 1), (0, 2, 2), (0, 3, 0)];
        assert_eq!(run.unwrap().results, expected);
    }
}
