use maquette_platforms::Platform;
use maquette_sim_core::Span;
use maquette_smpi::{Mode, Run};

use crate::{machine, on, us};

/// Rank 0 sends at once, and rank 1 receives after 100 us. Each gives the time when it is done.
fn late_receiver(platform: Platform, mode: Mode, bytes: usize) -> Run<Span> {
    let run = on(platform).run(move |world| async move {
        if world.rank() == 0 {
            world.send_in(mode, &vec![7_u8; bytes], 1, 0).await?;
        } else {
            world.compute(100e3).await;
            assert_eq!(world.recv::<u8>(0, 0).await?.0, vec![7; bytes]);
        }
        Ok(world.now().since_start())
    });
    run.unwrap()
}

#[test]
fn each_protocol_starts_and_ends_when_it_should() {
    let mut platform = machine(2);
    (platform.mpi.eager_below, platform.mpi.detached_below) = (2_000, 8_000);
    let times = |mode, bytes| late_receiver(platform.clone(), mode, bytes).results;
    // Eager: it arrived at 11 us, long before the receive.
    assert_eq!(times(Mode::Standard, 1_000), [us(0), us(100)]);
    // Detached: it leaves at 100 us, and takes 10 + 2.
    assert_eq!(times(Mode::Standard, 2_000), [us(0), us(112)]);
    // Rendezvous: the same, but the sender waits too.
    assert_eq!(times(Mode::Standard, 8_000), [us(118), us(118)]);
    assert_eq!(times(Mode::Synchronous, 1_000), [us(111), us(111)]);
    assert_eq!(times(Mode::Buffered, 8_000), [us(0), us(118)]);
}

#[test]
fn time_divides_into_compute_waiting_and_communication() {
    let job = late_receiver(machine(2), Mode::Standard, 1_000_000).job;
    let parts = |rank| {
        let stats = job.stats(rank);
        (stats.compute, stats.waiting, stats.communication())
    };
    assert_eq!(parts(0), (us(0), us(100), us(1_010)));
    assert_eq!(parts(1), (us(100), us(0), us(1_010)));
    assert_eq!((job.stats(0).bytes_sent, job.stats(1).bytes_received), (1_000_000, 1_000_000));
}

#[test]
fn messages_to_one_rank_share_its_link() {
    let run = on(machine(4)).run(|world| async move {
        if world.rank() == 0 {
            let pending: Vec<_> = (1..4).map(|peer| world.irecv::<u8>(300_000, peer, 0).unwrap()).collect();
            for receive in pending {
                receive.wait().await?;
            }
        } else {
            world.send(&vec![0_u8; 100_000 * world.rank() as usize], 0, 0).await?;
        }
        Ok(world.now().since_start())
    });
    // Three flows move 100 kB each in 300 us, two another 100 kB in 200 us, and one its last in 100 us.
    assert_eq!(run.unwrap().results, [us(610), us(310), us(510), us(610)]);
}

#[test]
fn a_transfer_overlaps_computation() {
    let run = on(machine(2)).run(|world| async move {
        let peer = 1 - world.rank();
        let receive = world.irecv::<u8>(500_000, peer, 0)?;
        let send = world.isend(&vec![1_u8; 500_000], peer, 0).await?;
        world.compute(400e3).await;
        send.wait().await?;
        receive.wait().await.map(drop)
    });
    assert_eq!(run.unwrap().time, us(510));
}

#[test]
fn a_small_message_never_overtakes_a_large_one() {
    let run = on(machine(2)).run(|world| async move {
        let mut tags = Vec::new();
        if world.rank() == 0 {
            let large = world.isend(&vec![0_u8; 1_000_000], 1, 1).await?;
            world.send(&[0_u8], 1, 2).await?;
            large.wait().await?;
        } else {
            world.sleep(us(50)).await;
            for _ in 0..2 {
                tags.push(world.recv::<u8>(None, None).await?.1.tag);
            }
        }
        Ok(tags)
    });
    assert_eq!(run.unwrap().results[1], [1, 2]);
}

#[test]
fn a_probe_sees_an_eager_message_when_it_arrives() {
    let run = on(machine(2)).run(|world| async move {
        if world.rank() == 0 {
            world.send(&[0_u8; 3_000], 1, 5).await?;
            return Ok(None);
        }
        let status = world.probe(None, None).await?;
        let seen = world.now().since_start();
        world.recv::<u8>(status.source, status.tag).await?;
        Ok(Some((status.bytes, seen)))
    });
    assert_eq!(run.unwrap().results[1], Some((3_000, us(13))));
}
