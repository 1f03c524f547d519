//! Observers that check the stream's promises as it goes by.

use std::collections::HashMap;

use maquette_sim_core::{Event, Observer, Place, Span, TaskId, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Created,
    Running(u32),
    Between,
}

/// Each task follows `New Start (Yield Resume)* Stop`, and a worker runs one task at a time.
#[derive(Default)]
pub(crate) struct TaskStream {
    last: Time,
    /// Each live task's state and open regions.
    tasks: HashMap<TaskId, (State, u32)>,
    busy: HashMap<(u32, u32), Time>,
    in_flight: HashMap<u64, (u32, u32, u64)>,
    pub(crate) phases: u64,
    pub(crate) active: Span,
}

impl TaskStream {
    pub(crate) fn assert_finished(&self) {
        assert!(self.tasks.is_empty() && self.busy.is_empty() && self.in_flight.is_empty());
    }
}

impl Observer for TaskStream {
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>) {
        assert!(time >= std::mem::replace(&mut self.last, time));
        let (state, running) =
            (self.tasks.get(&place.task).map(|task| task.0), Some(State::Running(place.worker)));
        match *event {
            Event::New { child, .. } => {
                assert!(place.task == TaskId::NONE || state == running);
                assert!(self.tasks.insert(child, (State::Created, 0)).is_none());
            }
            Event::Ready => assert!(matches!(state, Some(State::Created | State::Between))),
            Event::Start | Event::Resume => {
                assert_eq!(state, Some(if *event == Event::Start { State::Created } else { State::Between }));
                assert!(self.busy.insert((place.locality, place.worker), time).is_none());
                self.tasks.get_mut(&place.task).unwrap().0 = State::Running(place.worker);
                self.phases += 1;
            }
            Event::Yield { .. } | Event::Stop => {
                assert_eq!(state, running);
                self.active += time - self.busy.remove(&(place.locality, place.worker)).unwrap();
                self.tasks.get_mut(&place.task).unwrap().0 = State::Between;
                if *event == Event::Stop {
                    assert_eq!(self.tasks.remove(&place.task).unwrap().1, 0);
                }
            }
            Event::Receive(message) => {
                assert_eq!(
                    self.in_flight.remove(&message.id),
                    Some((message.peer, place.locality, message.bytes))
                );
            }
            Event::Arrive(_) => {}
            _ => assert_eq!(state, running, "{event:?}"),
        }
        match *event {
            Event::Enter { .. } => self.tasks.get_mut(&place.task).unwrap().1 += 1,
            Event::Leave => self.tasks.get_mut(&place.task).unwrap().1 -= 1,
            Event::Send(message) => {
                _ = self.in_flight.insert(message.id, (place.locality, message.peer, message.bytes))
            }
            _ => {}
        }
    }
}

type Stack = Vec<(TaskId, String)>;

/// A tool with a stack for each worker. A region must be left by the task that entered it.
#[derive(Default)]
pub(crate) struct Nesting {
    stacks: HashMap<(u32, u32), (Time, Stack)>,
    pub(crate) exclusive: HashMap<String, Span>,
}

impl Nesting {
    pub(crate) fn assert_closed(&self) {
        assert!(self.stacks.values().all(|stack| stack.1.is_empty()));
    }
}

impl Observer for Nesting {
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>) {
        let (since, stack) = self.stacks.entry((place.locality, place.worker)).or_default();
        if let Some((_, name)) = stack.last() {
            *self.exclusive.entry(name.clone()).or_default() += time - *since;
        }
        *since = time;
        match *event {
            Event::Enter { name, .. } => {
                assert!(stack.iter().all(|frame| frame.0 == place.task));
                stack.push((place.task, name.to_owned()));
            }
            Event::Leave => assert_eq!(stack.pop().unwrap().0, place.task),
            _ => {}
        }
    }
}
