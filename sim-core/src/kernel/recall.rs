//! Tests that remembered episodes, and lone flows, end at the same picosecond as the solver says.

use std::rc::Rc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{
    Change, FlowModel, Host, HostId, Link, LinkId, NetworkModel, Piecewise, ScheduledChange, Sharing,
    Simulation, Span, Star, Time,
};

const HOSTS: u32 = 24;

/// When a transfer starts in its round, its hosts and its bytes.
type Transfer = (Span, u32, u32, u64);

/// An iterative program on a machine.
struct Case {
    model: FlowModel,
    changes: Vec<ScheduledChange>,
    rounds: Vec<Vec<Transfer>>,
}

fn transfer(random: &mut SmallRng, receivers: u32) -> Transfer {
    // Equal starts and sizes make ties, and odd ones make rounding matter.
    let (start, bytes) = match random.random() {
        true => (random.random_range(0..3) * 1_000_000, 1000 << random.random_range(0..4)),
        false => (random.random_range(0..9_000_000), random.random_range(1..30_000)),
    };
    (Span::from_picos(start), random.random_range(0..HOSTS), random.random_range(0..receivers), bytes)
}

impl Case {
    fn new(random: &mut SmallRng) -> Case {
        let model = FlowModel {
            cross_traffic: [0.0, 0.05][random.random_range(0..2)],
            rtt_weight: random.random_bool(0.5).then_some(20_537.0),
            bandwidth_factor: Piecewise::new(0.81, vec![(3000, 0.94)]),
            precision: Span::from_picos([0, 1000, 300_000][random.random_range(0..3)]),
            ..FlowModel::default()
        };
        // With few receivers there are crowds.
        let pattern = |random: &mut SmallRng| -> Vec<_> {
            let (count, receivers) =
                (1 << random.random_range(0..7), [1, 3, HOSTS][random.random_range(0..3)]);
            (0..count).map(|_| transfer(random, receivers)).collect()
        };
        let patterns = [(); 3].map(|()| pattern(random));
        // A round repeats a pattern: exactly, in another order, or with a difference somewhere.
        let round = |_| {
            let mut round = patterns[random.random_range(0..3)].clone();
            let place = random.random_range(0..round.len());
            match random.random_range(0..8) {
                0 => round[place].3 += 1,
                1 => round[place].0 += Span::from_picos(1),
                2 => round.push(transfer(random, HOSTS)),
                3 => round.rotate_left(place),
                _ => {}
            }
            round
        };
        let rounds = (0..24).map(round).collect();
        let change = |random: &mut SmallRng| ScheduledChange {
            at: Time::ZERO + Span::from_nanos(random.random_range(0..2_000_000)),
            every: None,
            change: Change::LinkBandwidth(LinkId(random.random_range(0..6)), random.random_range(3e8..3e9)),
        };
        let changes = (0..random.random_range(0..3)).map(|_| change(random)).collect();
        Case { model, changes, rounds }
    }

    /// Each transfer and its end, in the order in which they end; and how many flows were recalled.
    fn run(&self, only_solve: bool) -> (Vec<(usize, Time)>, usize) {
        let link = Link { bandwidth: 1.25e9, latency: Span::from_nanos(700), sharing: Sharing::Shared };
        let star = Star { hosts: HOSTS, host: Host { speed: 1e9, cores: 1 }, link };
        let simulation = Simulation::new(Rc::new(star), NetworkModel::Flow(self.model.clone()));
        let engine = &simulation.kernel().0.engine;
        engine.borrow_mut().flows().unwrap().probe().only_solves = only_solve;
        self.changes.iter().for_each(|&change| simulation.schedule(change));
        let (rounds, ends) = (self.rounds.clone(), Rc::new(std::cell::RefCell::new(Vec::new())));
        let log = ends.clone();
        simulation.spawn(HostId(0), |process| async move {
            for round in rounds {
                let send = |(index, (start, from, to, bytes)): (usize, Transfer)| {
                    let log = log.clone();
                    process.spawn(HostId(from), move |sender| async move {
                        sender.sleep(start).await;
                        sender.transfer(HostId(to), bytes).await;
                        log.borrow_mut().push((index, sender.now()));
                    })
                };
                for sender in round.into_iter().enumerate().map(send).collect::<Vec<_>>() {
                    sender.await;
                }
            }
        });
        simulation.run().unwrap();
        let recalled = engine.borrow_mut().flows().unwrap().probe().recalled;
        (ends.take(), recalled)
    }
}

#[test]
fn recalled_flows_end_at_the_same_picosecond_and_in_the_same_order_as_solved_ones() {
    let (mut flows, mut recalled) = (0, 0);
    for seed in 0..100 {
        let case = Case::new(&mut SmallRng::seed_from_u64(seed));
        let (usual, solved) = (case.run(false), case.run(true));
        assert_eq!(usual.0, solved.0, "seed {seed}");
        assert_eq!(solved.1, 0, "the switch works");
        (flows, recalled) = (flows + usual.0.len(), recalled + usual.1);
    }
    assert!(recalled > flows / 3, "only {recalled} of {flows} flows were recalled");
}
