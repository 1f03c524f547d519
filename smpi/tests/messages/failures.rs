use maquette_smpi::{LaunchError, Run, Settings};

use crate::{machine, on};

#[track_caller]
fn assert_fails<T>(run: Result<Run<T>, LaunchError>, words: &[&str]) {
    let Err(error) = run else { panic!("the run succeeded") };
    let text = error.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no `{word}` in:\n{text}"));
}

#[test]
fn a_deadlock_shows_its_cycle() {
    let run = on(machine(4)).run(|world| async move {
        if world.rank() < 3 {
            world.recv::<u8>((world.rank() + 1) % 3, 9).await?;
        }
        Ok(())
    });
    let waits = "rank 2 waits in recv for a message from rank 0, tag 9";
    assert_fails(run, &["3 of 4 ranks", "rank 0 -> rank 1 -> rank 2 -> rank 0", waits]);
}

#[test]
fn a_deadlock_points_at_the_message_with_the_wrong_tag() {
    let run = on(machine(2)).run(|world| async move {
        match world.rank() {
            0 => world.send(&[1_i32], 1, 4).await,
            _ => world.recv::<i32>(0, 5).await.map(drop),
        }
    });
    assert_fails(run, &["tag 5, but rank 0 has ended", "never received the message (4 bytes, tag 4)"]);
}

#[test]
fn a_large_deadlock_is_grouped() {
    let run = on(machine(1_000)).run(|world| async move { world.recv::<u8>(None, None).await.map(drop) });
    assert_fails(
        run,
        &["rank 31 waits in recv for a message from any rank, any tag", "ranks 32-999 wait in recv"],
    );
}

#[test]
fn synchronous_sends_expose_reliance_on_buffering() {
    let run = |synchronous_sends| {
        on(machine(2)).settings(Settings { synchronous_sends, ..Settings::default() }).run(
            |world| async move {
                world.send(&[1_u8], 1 - world.rank(), 0).await?;
                world.recv::<u8>(None, 0).await.map(drop)
            },
        )
    };
    assert!(run(false).is_ok());
    assert_fails(run(true), &["rank 0 waits in send to send to rank 1, tag 0", "MPI_Sendrecv"]);
}

#[test]
fn truncation_gives_both_sizes_and_ranks() {
    let run = on(machine(2)).run(|world| async move {
        match world.rank() {
            0 => world.send(&[0_f64; 10], 1, 0).await,
            _ => world.irecv::<f64>(4, 0, 0)?.wait().await.map(drop),
        }
    });
    assert_fails(run, &["rank 0 sent 80 bytes", "rank 1 has room for 32 bytes"]);
}

#[test]
fn a_bad_peer_is_an_error() {
    let run = on(machine(2)).run(|world| async move { world.send(&[0_u8], 2, 0).await });
    assert_fails(run, &["rank 0 failed", "there is no rank 2"]);
}

#[test]
fn different_collectives_are_an_error() {
    let run = on(machine(2)).run(|world| async move {
        if world.rank() == 0 { world.dup().await.map(drop) } else { world.split(0, 0).await.map(drop) }
    });
    assert_fails(run, &["mismatched collectives", "rank 1 called split", "rank 0 called dup"]);
}

#[test]
fn mismatched_types_and_unreceived_messages_are_reported() {
    let run = on(machine(2)).run(|world| async move {
        if world.rank() == 0 {
            world.send(&[1_i32, 2], 1, 0).await?;
            world.send(&[3_u8], 1, 1).await
        } else {
            world.recv::<f64>(0, 0).await.map(drop)
        }
    });
    let warnings = run.unwrap().warnings;
    assert!(warnings[0].contains("mismatched types") && warnings[0].contains("MPI_DOUBLE"), "{warnings:?}");
    assert!(warnings[1].contains("rank 1 never received the message (1 byte, tag 1)"), "{warnings:?}");
}
