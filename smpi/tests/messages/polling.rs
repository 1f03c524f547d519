use maquette_sim_core::Span;

use crate::{machine, on, us};

#[test]
fn polling_ends_at_the_first_poll_after_the_arrival_and_makes_every_poll() {
    let run = on(machine(2)).run(|world| async move {
        let mut polls = 0_u64;
        if world.rank() == 0 {
            world.sleep(us(20_000)).await;
            world.send(&[0_u8; 250], 1, 0).await?;
        } else {
            let receive = world.irecv::<u8>(250, 0, 0)?;
            while !receive.test().await {
                polls += 1;
            }
        }
        Ok((world.now().since_start(), polls))
    });
    // It arrives 10.25 us after it is sent, and polls are 100 ns apart. The last of them succeeds.
    assert_eq!(run.unwrap().results[1], (us(20_000) + Span::from_nanos(10_300), 200_102));
}

#[test]
fn a_loop_that_gives_up_takes_exactly_its_polls() {
    let run = on(machine(2)).run(|world| async move {
        if world.rank() == 0 {
            world.sleep(Span::from_secs(1)).await;
        } else {
            for _ in 0..50_000 {
                assert!(world.iprobe(None, None).await?.is_none());
            }
        }
        Ok(world.now().since_start())
    });
    assert_eq!(run.unwrap().results[1], us(5_000));
}

#[test]
fn a_rank_that_works_between_polls_is_never_skipped() {
    let run = on(machine(2)).run(|world| async move {
        let mut steps = 0_u64;
        if world.rank() == 0 {
            world.sleep(us(199_990)).await;
            world.send::<u8>(&[], 1, 0).await?;
        } else {
            let receive = world.irecv::<u8>(0, 0, 0)?;
            loop {
                world.compute(900.0).await;
                steps += 1;
                if receive.test().await {
                    break;
                }
            }
        }
        Ok(steps)
    });
    // A step and its poll take 1 us, and the message arrives at 200 ms.
    assert_eq!(run.unwrap().results[1], 200_000);
}
