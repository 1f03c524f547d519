//! The clock, and the lives of processes.

use std::cell::{Cell, RefCell};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;

#[test]
fn nanoseconds_count_after_a_million_seconds() {
    let simulation = star(1);
    simulation.spawn(HostId(0), |process| async move {
        process.sleep(Span::from_secs(1_000_000)).await;
        for _ in 0..1000 {
            process.sleep(Span::from_nanos(1)).await;
        }
    });
    assert_eq!(simulation.run().unwrap().since_start(), Span::from_secs(1_000_000) + Span::from_micros(1));
}

#[test]
fn timers_end_by_time_and_then_in_the_order_in_which_they_were_set() {
    struct Log {
        kernel: Kernel,
        random: RefCell<SmallRng>,
        id: Cell<Option<ListenerId>>,
        set: RefCell<Vec<(Time, u64)>>,
        ended: RefCell<Vec<(Time, u64)>>,
    }
    impl Log {
        fn set_timer(&self) {
            let time = self.kernel.now() + Span::from_micros(self.random.borrow_mut().random_range(0..300));
            let token = self.set.borrow().len() as u64;
            self.set.borrow_mut().push((time, token));
            self.kernel.start_timer(time, self.id.get().unwrap(), token);
        }
    }
    impl Listener for Log {
        fn done(&self, token: u64) {
            self.ended.borrow_mut().push((self.kernel.now(), token));
            if token < 20_000 {
                self.set_timer();
            }
        }
    }
    let simulation = star(1);
    let (kernel, random) = (simulation.kernel().clone(), SmallRng::seed_from_u64(1).into());
    let log = Rc::new(Log { kernel, random, id: None.into(), set: vec![].into(), ended: vec![].into() });
    log.id.set(Some(simulation.kernel().listen(log.clone())));
    (0..1000).for_each(|_| log.set_timer());
    simulation.spawn(HostId(0), |process| process.sleep(Span::from_secs(1)));
    simulation.run().unwrap();
    log.set.borrow_mut().sort_unstable();
    assert_eq!(log.ended, log.set);
}

#[test]
fn a_parent_joins_its_children_and_each_has_its_own_data() {
    let simulation = star(3);
    let parent = simulation.spawn(HostId(0), |parent| async move {
        parent.set_data(7_u32);
        let children = [2, 1].map(|host| {
            parent.spawn(HostId(host), move |child| async move {
                assert_eq!(child.data::<u32>(), None);
                child.set_data(host);
                child.compute(f64::from(host) * 1e6).await;
                *child.data::<u32>().unwrap()
            })
        });
        let mut results = Vec::new();
        for child in children {
            results.push((child.await, parent.now()));
        }
        (results, *parent.data::<u32>().unwrap())
    });
    simulation.run().unwrap();
    assert_eq!(parent.take(), Some((vec![(2, millis(2)), (1, millis(2))], 7)));
}

#[test]
fn a_process_overlaps_what_it_starts_together() {
    let simulation = star(2);
    simulation.spawn(HostId(0), |process| async move {
        let activities =
            [process.compute(3e6), process.transfer(HostId(1), 4000), process.sleep(Span::from_millis(2))];
        for activity in activities {
            activity.await;
        }
    });
    assert_eq!(simulation.run(), Ok(millis(5)));
}

#[test]
fn a_daemon_does_not_lengthen_the_run() {
    let simulation = star(1);
    simulation.spawn(HostId(0), |process| process.sleep(Span::from_millis(10)));
    simulation.spawn_daemon(HostId(0), |process| async move {
        loop {
            process.kernel().sleep(Span::from_millis(5)).await;
        }
    });
    assert_eq!(simulation.run(), Ok(millis(10)));
}

#[test]
fn progress_is_reported_even_by_a_process_that_never_blocks() {
    let (simulation, reports) = (star(1), Rc::new(Cell::new(0)));
    let (kernel, counter) = (simulation.kernel().clone(), reports.clone());
    simulation.on_progress(move |_| counter.update(|count| count + 1));
    simulation.kernel().launch(async move {
        for _ in 0..100_000 {
            kernel.sleep(Span::from_millis(1)).await;
        }
    });
    assert_eq!(simulation.run(), Ok(millis(100_000)));
    assert!((10..100).contains(&reports.get()), "{reports:?}");
}

#[test]
fn dropping_a_simulation_frees_its_blocked_processes() {
    let (simulation, held) = (star(1), Rc::new(()));
    let copy = held.clone();
    simulation.spawn(HostId(0), |process| async move { process.mailbox("nobody").send(copy, 0).await });
    assert!(simulation.run().is_err());
    drop(simulation);
    assert_eq!(Rc::strong_count(&held), 1);
}
