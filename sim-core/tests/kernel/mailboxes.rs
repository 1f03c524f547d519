//! Sends and receives through mailboxes.

use super::*;

#[test]
fn a_message_leaves_when_both_sides_have_come() {
    let simulation = star(2);
    let sender = simulation.spawn(HostId(0), |process| async move {
        process.mailbox("inbox").send("hello", 2000).await;
        process.now()
    });
    let receiver = simulation.spawn(HostId(1), |process| async move {
        process.sleep(Span::from_millis(10)).await;
        let inbox = process.mailbox::<&str>("inbox");
        assert!(inbox.has_message() && !process.mailbox::<u8>("inbox").has_message());
        (inbox.receive().await, process.now())
    });
    simulation.run().unwrap();
    assert_eq!((sender.take(), receiver.take()), (Some(millis(13)), Some(("hello", millis(13)))));
}

#[test]
fn asynchronous_messages_pair_in_order_and_outlive_their_sender() {
    let simulation = star(2);
    simulation.spawn(HostId(0), |process| async move {
        for (value, bytes) in [(1, 3000), (2, 1000)] {
            process.mailbox("inbox").send(value, bytes);
        }
    });
    let receiver = simulation.spawn(HostId(1), |process| async move {
        let inbox = process.mailbox::<i32>("inbox");
        drop(process.mailbox::<i32>("other").receive());
        let (first, second) = (inbox.receive(), inbox.receive());
        [(second.await, process.now()), (first.await, process.now())]
    });
    simulation.run().unwrap();
    assert_eq!(receiver.take(), Some([(2, millis(3)), (1, millis(5))]));
}

#[test]
fn timeouts_lose_no_message() {
    let (simulation, limit) = (star(2), Span::from_millis(2));
    simulation.spawn(HostId(0), move |process| async move {
        let inbox = process.mailbox("inbox");
        process.sleep_until(millis(3)).await;
        assert_eq!((inbox.send_timeout(1, 0, limit).await, process.now()), (Err(1), millis(5)));
        process.sleep_until(millis(7)).await;
        assert_eq!(inbox.send_timeout(2, 9000, limit).await, Ok(()));
    });
    simulation.spawn(HostId(1), move |process| async move {
        let inbox = process.mailbox::<i32>("inbox");
        assert_eq!((inbox.receive_timeout(limit).await, process.now()), (None, millis(2)));
        process.sleep_until(millis(6)).await;
        assert_eq!(inbox.receive_timeout(limit).await, Some(2));
    });
    assert_eq!(simulation.run(), Ok(millis(17)));
}

#[test]
fn waiting_for_a_slow_daemon_is_no_deadlock() {
    let simulation = star(2);
    simulation.spawn_daemon(HostId(0), |process| async move {
        loop {
            process.sleep(Span::from_millis(100)).await;
            process.mailbox("ticks").send((), 0).await;
        }
    });
    simulation.spawn(HostId(1), |process| process.mailbox::<()>("ticks").receive());
    assert_eq!(simulation.run(), Ok(millis(101)));
}
