//! Links that change, and every way in which a run ends early.

use super::*;

const TRANSFER: [(Time, u32, u32, u64); 1] = [(Time::ZERO, 0, 1, 10_000)];

fn with_changes(changes: &[(u64, Change)]) -> Result<Vec<Time>, RunError> {
    let simulation = star(3);
    changes.iter().for_each(|&(at, change)| schedule(&simulation, millis(at), change));
    transfer_ends(&simulation, &TRANSFER)
}

#[test]
fn a_running_flow_follows_its_links_bandwidth_down_and_up() {
    let set = |link, bandwidth| Change::LinkBandwidth(LinkId(link), bandwidth);
    // 2 kB by 3 ms, 2 more by 7, none until 9, and the last 6 at twice the first speed.
    let changes = [(3, set(0, 5e5)), (7, set(0, 0.0)), (9, set(0, 2e6)), (9, set(3, 4e6))];
    assert_eq!(with_changes(&changes), Ok(vec![millis(12)]));
    assert_eq!(with_changes(&changes[..2]), Err(RunError::Stalled { at: millis(7) }));
}

#[test]
fn a_new_latency_applies_to_later_transfers() {
    let change = Change::LinkLatency(LinkId(0), Span::from_micros(4500));
    assert_eq!(with_changes(&[(0, change)]), Ok(vec![millis(15)]));
    assert_eq!(with_changes(&[(2, change)]), Ok(vec![millis(11)]));
}

#[test]
fn a_failed_link_ends_the_run_only_if_it_is_needed() {
    for at in [0, 1, 5] {
        let (link, from, to) = ("host-1-down".into(), "host-0".into(), "host-1".into());
        let failure = RunError::LinkFailed { at: millis(at), link, from, to };
        assert_eq!(with_changes(&[(at, Change::LinkUp(LinkId(3), false))]), Err(failure));
    }
    let changes = [(0, 0, false), (0, 0, true), (5, 1, false)]
        .map(|(at, link, up)| (at, Change::LinkUp(LinkId(link), up)));
    assert_eq!(with_changes(&changes), Ok(vec![millis(11)]));
}

#[test]
fn a_failed_host_ends_the_run_only_if_it_is_needed() {
    let failure = |at| RunError::HostFailed { at: millis(at), host: "host-1".into() };
    for at in [0, 5] {
        assert_eq!(with_changes(&[(at, Change::HostUp(HostId(1), false))]), Err(failure(at)));
        let simulation = star(2);
        schedule(&simulation, millis(at), Change::HostUp(HostId(1), false));
        simulation.spawn(HostId(1), |process| async move { process.kernel().compute(HostId(1), 1e9).await });
        assert_eq!(simulation.run(), Err(failure(at)));
    }
    assert_eq!(with_changes(&[(5, Change::HostUp(HostId(2), false))]), Ok(vec![millis(11)]));
}

#[test]
fn a_missing_route_names_its_ends() {
    let simulation = Simulation::new(Rc::new(Listed::default()), NetworkModel::default());
    assert_eq!(
        transfer_ends(&simulation, &TRANSFER),
        Err(RunError::NoRoute { from: "host 0".into(), to: "host 1".into() })
    );
}

#[test]
fn a_deadlock_is_found_behind_endless_background_activity() {
    let simulation = star(2);
    let kernel = simulation.kernel().clone();
    simulation.kernel().launch_background(async move {
        loop {
            kernel.transfer(HostId(0), HostId(1), 1000).await;
        }
    });
    let change = Change::HostSpeed(HostId(0), 1.0);
    simulation.schedule(ScheduledChange { at: Time::ZERO, every: Some(Span::from_millis(1)), change });
    simulation.spawn(HostId(0), |process| process.sleep(Span::from_millis(7)));
    let stuck = simulation.spawn(HostId(1), |process| process.mailbox::<u8>("empty").receive());
    assert_eq!(simulation.run(), Err(RunError::Deadlock { at: millis(7), blocked: vec![stuck.id()] }));
}

#[test]
fn stopping_runs_no_other_process() {
    let simulation = star(1);
    simulation.spawn(HostId(0), |process| async move { process.kernel().stop() });
    let other = simulation.spawn(HostId(0), |_| async {});
    assert_eq!((simulation.run(), other.take()), (Err(RunError::Stopped), None));
}

#[test]
fn the_clock_does_not_wrap() {
    let simulation = star(1);
    simulation
        .spawn(HostId(0), |process| async move { process.kernel().sleep(Span::from_secs(20_000_000)).await });
    assert_eq!(simulation.run(), Err(RunError::ClockOverflow));
    assert_eq!(transfer_ends(&star(2), &[(Time::ZERO, 0, 1, u64::MAX)]), Err(RunError::ClockOverflow));
}
