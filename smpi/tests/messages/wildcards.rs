//! Receives and probes from any source, where senders are at different distances.

use std::rc::Rc;

use maquette_platforms::{Behaviours, Platform};
use maquette_sim_core::{LogGp, NetworkModel, Span};
use maquette_smpi::{Communicator, Error, Mode};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{on, us};

/// The smallest message that waits for its receive.
const LARGE: usize = 65_536;

/// Each rank but the first has a link to it, of its latency in microseconds and of a byte a nanosecond.
fn star(latencies: &[u64]) -> Platform {
    let hosts: Vec<_> = (0..=latencies.len()).map(|host| format!("{{name: h{host}}}")).collect();
    let mut text = format!("hosts: [{}]\nlinks:\n", hosts.join(", "));
    for (host, latency) in (1..).zip(latencies) {
        text += &format!("  - {{between: [h0, h{host}], bandwidth: 1GB/s, latency: {latency}us}}\n");
    }
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    maquette_platforms::load(file.path().to_str(), None, &[]).unwrap()
}

#[derive(Clone, Copy, Debug)]
struct Send {
    from: u32,
    at: Span,
    tag: i32,
    bytes: usize,
}

/// Makes this rank's sends, which are in the order of time. Each carries its place in the list.
async fn send_all(world: &Communicator, sends: &[Send]) -> Result<(), Error> {
    for (place, send) in (0_u8..).zip(sends).filter(|(_, send)| send.from == world.rank()) {
        world.sleep(send.at - world.now().since_start()).await;
        world.send_in(Mode::Buffered, &vec![place; send.bytes], 0, send.tag).await?;
    }
    Ok(())
}

/// What `receiver` returns on rank 0, while the others make `sends`.
fn receive<T: 'static>(
    platform: Platform,
    sends: &[Send],
    receiver: impl AsyncFn(Communicator) -> Result<T, Error> + 'static,
) -> T {
    let shared = Rc::new((sends.to_vec(), receiver));
    let run = on(platform).run(move |world| {
        let shared = shared.clone();
        async move {
            send_all(&world, &shared.0).await?;
            if world.rank() == 0 { shared.1(world).await.map(Some) } else { Ok(None) }
        }
    });
    run.unwrap().results.swap_remove(0).unwrap()
}

/// Rank 1 is 500 us away and sends first. Rank 2 is 10 us away, and sends 100 us later.
fn far_then_near(bytes: usize) -> [Send; 2] {
    [Send { from: 1, at: us(0), tag: 0, bytes }, Send { from: 2, at: us(100), tag: 0, bytes }]
}

#[test]
fn the_first_to_arrive_is_taken_at_the_time_of_a_named_receive() {
    for bytes in [1_000, LARGE] {
        for way in ["recv", "irecv", "probe"] {
            let taken = receive(star(&[500, 10]), &far_then_near(bytes), async move |world| {
                let mut taken = Vec::new();
                for _ in 0..2 {
                    let (_, status) = match way {
                        "recv" => world.recv::<u8>(None, 0).await?,
                        "irecv" => world.irecv::<u8>(bytes, None, None)?.wait().await?,
                        _ => world.recv::<u8>(world.probe(None, 0).await?.source, 0).await?,
                    };
                    taken.push((status.source, world.now().since_start()));
                }
                Ok(taken)
            });
            let drain = Span::from_nanos(bytes as u64);
            let near = us(110) + drain;
            // A large message leaves only when its receive is posted.
            let far = if bytes == LARGE { near } else { us(0) } + us(500) + drain;
            assert_eq!(taken, [(2, near), (1, far)], "{way} of {bytes} bytes");
        }
    }
}

#[test]
fn a_late_receiver_finds_messages_in_the_order_of_their_arrival() {
    for bytes in [1_000, LARGE] {
        let first = receive(star(&[500, 10]), &far_then_near(bytes), async |world| {
            world.sleep(us(1_000)).await;
            let first = world.recv::<u8>(None, None).await?.1.source;
            world.recv::<u8>(None, None).await.map(|_| first)
        });
        assert_eq!(first, 2, "{bytes} bytes");
    }
}

#[test]
fn a_probe_sees_a_large_message_one_latency_after_it_is_sent_unless_envelopes_are_instant() {
    for (behaviours, seen) in [(Behaviours::PLAIN, us(500)), (Behaviours::SIMGRID, us(0))] {
        for source in [None, Some(1)] {
            for polls in [false, true] {
                let mut platform = star(&[500]);
                platform.mpi.behaviours = behaviours;
                let time = receive(platform, &far_then_near(LARGE)[..1], async move |world| {
                    while polls && world.iprobe(source, 0).await?.is_none() {}
                    world.probe(source, 0).await?;
                    let time = world.now().since_start();
                    world.recv::<u8>(1, 0).await.map(|_| time)
                });
                // Rank 0 runs first, so its first poll fails.
                assert_eq!(time, seen.max(Span::from_nanos(if polls { 100 } else { 0 })));
            }
        }
    }
}

#[test]
fn a_cancelled_wildcard_lets_the_receive_behind_it_match() {
    let time = receive(star(&[500]), &far_then_near(1_000)[..1], async |world| {
        let (comm, room) = (world.raw(), maquette_smpi::Buffer::phantom(1_000));
        let (wildcard, named) = (comm.irecv(&room, None, None), comm.irecv(&room, Some(1), None));
        world.sleep(us(100)).await;
        comm.owner().cancel(wildcard);
        assert!(comm.owner().wait(wildcard).await.status.cancelled);
        comm.owner().wait(named).await.into_result().map(|_| world.now().since_start())
    });
    assert_eq!(time, us(501));
}

/// A message takes 500 us, and its bytes after the first take a nanosecond each.
fn loggp() -> Platform {
    let network = NetworkModel::LogGp(LogGp { latency: us(500), gap: Span::ZERO, gap_per_byte: 1e-9 });
    let mut platform = star(&[1; 4]);
    platform.network = network;
    platform
}

#[test]
fn under_loggp_a_large_message_keeps_its_turn_to_leave_and_yields_to_one_that_arrives_first() {
    let (large, small) = (Send { from: 1, at: us(100), tag: 0, bytes: LARGE }, 1);
    let behind = [large, Send { at: us(101), tag: 1, bytes: small, ..large }];
    let time = receive(loggp(), &behind, async |world| {
        let first = world.irecv::<u8>(LARGE, None, 0)?;
        world.recv::<u8>(1, 1).await?;
        let time = world.now().since_start();
        first.wait().await.map(|_| time)
    });
    assert_eq!(time, us(600) + Span::from_nanos(LARGE as u64 - 1));
    let ahead = [Send { from: 2, at: us(99), tag: 0, bytes: small }, large];
    assert_eq!(outcome(loggp(), &ahead, vec![(None, None); 2]), [Some(0), Some(1)]);
}

/// Latencies of four senders, and their sends, which are `gap` apart at most.
fn traffic(random: &mut SmallRng, gap: Span, sizes: &[usize]) -> (Vec<u64>, Vec<Send>) {
    let latencies = (0..4).map(|_| random.random_range(1..2_000)).collect();
    let mut at = Span::ZERO;
    let sends = (0..random.random_range(1..120)).map(|_| {
        at += Span::from_picos(random.random_range(1..gap.as_picos()));
        let bytes = sizes[random.random_range(0..sizes.len())];
        Send { from: random.random_range(1..=4), at, tag: random.random_range(0..3), bytes }
    });
    (latencies, sends.collect())
}

#[test]
fn random_messages_are_taken_in_the_order_of_arrival() {
    for seed in 0..30 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let bytes = [1, LARGE][seed as usize % 2];
        let (latencies, sends) = traffic(random, us(50), &[bytes]);
        let (count, delay) = (sends.len(), us(random.random_range(0..4_000)));
        let order = receive(star(&latencies), &sends, async move |world| {
            world.sleep(delay).await;
            let mut order = Vec::new();
            for _ in 0..count {
                order.push(usize::from(world.irecv::<u8>(bytes, None, None)?.wait().await?.0[0]));
            }
            Ok(order)
        });
        let mut expected: Vec<_> = (0..count).collect();
        expected.sort_by_key(|&place| sends[place].at + us(latencies[sends[place].from as usize - 1]));
        assert_eq!(order, expected, "seed {seed}");
    }
}

type Pattern = (Option<u32>, Option<i32>);

/// Posts receives 10 us apart, and gives the place of the send that each has got a second later.
fn outcome(platform: Platform, sends: &[Send], patterns: Vec<Pattern>) -> Vec<Option<usize>> {
    receive(platform, sends, async move |world| {
        let mut receives = Vec::new();
        for &(source, tag) in &patterns {
            receives.push(world.irecv::<u8>(LARGE, source, tag)?);
            world.sleep(us(10)).await;
        }
        world.sleep(Span::from_secs(1)).await;
        let mut got = Vec::new();
        for receive in receives {
            got.push(if receive.test().await { Some(receive.wait().await?.0[0].into()) } else { None });
        }
        Ok(got)
    })
}

#[test]
fn random_receives_keep_the_order_of_sends_and_of_posting() {
    for seed in 0..100 {
        let random = &mut SmallRng::seed_from_u64(seed);
        // Small messages overtake the others on the wire.
        let (latencies, sends) = traffic(random, us(20), &[1, 60_000, LARGE]);
        let mut pattern = || {
            let (source, tag) = (random.random_range(1..=4), random.random_range(0..3));
            (random.random_bool(0.6).then_some(source), random.random_bool(0.6).then_some(tag))
        };
        let patterns: Vec<Pattern> = sends.iter().map(|_| pattern()).collect();
        let got = outcome(if seed % 3 == 0 { loggp() } else { star(&latencies) }, &sends, patterns.clone());
        // MPI's rules: each receive in turn gets some sender's first message that fits and is left.
        let mut left: Vec<usize> = (0..sends.len()).collect();
        for (&(source, tag), got) in patterns.iter().zip(got) {
            let from = source.or(got.map(|place| sends[place].from));
            let fits =
                |send: Send| from.is_none_or(|it| it == send.from) && tag.is_none_or(|it| it == send.tag);
            assert_eq!(got, left.iter().copied().find(|&place| fits(sends[place])), "seed {seed}");
            left.retain(|&place| Some(place) != got);
        }
    }
}

#[test]
fn naming_the_senders_that_wildcards_found_changes_no_time() {
    for seed in 0..50 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (latencies, sends) = traffic(random, us(200), &[1, 60_000, LARGE]);
        let run = |patterns: Vec<Pattern>| {
            receive(star(&latencies), &sends, async move |world| {
                let mut found = Vec::new();
                for &(source, tag) in &patterns {
                    let (_, status) = world.irecv::<u8>(LARGE, source, tag)?.wait().await?;
                    found.push(((Some(status.source), Some(status.tag)), world.now()));
                }
                Ok(found)
            })
        };
        let free = run(sends.iter().map(|send| (None, (seed % 2 == 0).then_some(send.tag))).collect());
        assert_eq!(run(free.iter().map(|found| found.0).collect()), free, "seed {seed}");
    }
}
