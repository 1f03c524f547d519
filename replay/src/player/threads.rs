//! Has threads wait for one another as they did.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use maquette_sim_core::{Event, Kernel, ProcessId, Span, Time};
use maquette_smpi::{Call, Rank};
use maquette_tasks::journal::{Counted, Waiting};
use maquette_tasks::{Origin, Tasks};
use rustc_hash::FxHashMap;

use super::process::Process;
use crate::action::Name;

#[derive(Default)]
struct Gate {
    signals: u64,
    /// What those have led to.
    origin: Origin,
    /// Who waits to pass, and for how many signals.
    passers: Vec<(ProcessId, u64)>,
    /// The parks of those that have come to its meeting.
    met: Vec<u64>,
}

type Shared = Rc<RefCell<Gate>>;

enum Park {
    /// With other timing, this may come before the thread does.
    Woken,
    /// In that process, perhaps at a meeting.
    Waiting(ProcessId, Option<Shared>),
}

#[derive(Default)]
pub(super) struct Threads {
    gates: RefCell<Counted<Shared>>,
    parks: RefCell<FxHashMap<u64, Park>>,
}

/// Frees the worker until something wakes the running task, which may be for no reason.
async fn park(rank: &Rank, call: Option<&str>) {
    let (outer, mut has_waited) = (rank.call(), false);
    call.inspect(|name| rank.enter(Call { name: Name::new(name).0, site: 0 }));
    poll_fn(|_| if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }).await;
    if call.is_some() {
        rank.leave();
        rank.continue_call(outer);
    }
}

impl Threads {
    pub(super) fn retire(&self, number: u64, uses: u64) {
        self.gates.borrow_mut().retire(number, uses);
    }

    fn gate(&self, number: u64) -> Shared {
        self.gates.borrow_mut().mention(number, |gate| gate.clone())
    }

    fn wake(&self, kernel: &Kernel, number: u64) {
        if let Some(Park::Waiting(process, meeting)) = self.parks.borrow_mut().insert(number, Park::Woken) {
            meeting.inspect(|gate| gate.borrow_mut().met.retain(|&other| other != number));
            kernel.wake(process);
        }
    }

    pub(super) async fn take(&self, rank: &Rank, tasks: &Tasks, process: &Process, step: Waiting) {
        let kernel = rank.job().kernel();
        let seen = |number| maquette_sim_core::Gate::Local { locality: Some(rank.index()), number };
        match step {
            Waiting::Signal(gate) => {
                tasks.emit(Event::Release(seen(gate)));
                let gate = self.gate(gate);
                let Gate { signals, origin, passers, .. } = &mut *gate.borrow_mut();
                (*signals, *origin) = (*signals + 1, origin.and(tasks.origin()));
                passers
                    .extract_if(.., |passer| passer.1 <= *signals)
                    .for_each(|passer| kernel.wake(passer.0));
            }
            Waiting::Pass { gates, call, depends } => {
                let (mut origin, mut has_waited) = (Origin::default(), false);
                for &(number, needed) in &gates {
                    let gate = self.gate(number);
                    if gate.borrow().signals < needed {
                        gate.borrow_mut().passers.push((kernel.current(), needed));
                        has_waited = true;
                    }
                    while gate.borrow().signals < needed && !process.has_exited.get() {
                        park(rank, call.as_deref()).await;
                    }
                    origin = origin.and(gate.borrow().origin);
                }
                if depends {
                    tasks.depend(origin);
                } else if call.is_none() && has_waited {
                    tasks.come_after(origin);
                } else if call.is_none() && kernel.observers().any() {
                    tasks.emit(Event::Acquire(&gates.iter().map(|gate| seen(gate.0)).collect::<Vec<_>>()));
                }
            }
            Waiting::Park { number, call, limit, meeting } => {
                let meeting = meeting.map(|(gate, size)| (self.gate(gate), size));
                if self.arrive(kernel, number, meeting) {
                    let deadline = limit.map_or(Time::NEVER, |picos| kernel.now() + Span::from_picos(picos));
                    if deadline != Time::NEVER {
                        kernel.wake_at(deadline, kernel.current());
                    }
                    let is_waiting = || matches!(self.parks.borrow().get(&number), Some(Park::Waiting(..)));
                    while is_waiting() && kernel.now() < deadline && !process.has_exited.get() {
                        park(rank, Some(&call)).await;
                    }
                    self.parks.borrow_mut().remove(&number);
                }
            }
            Waiting::Wake(number) => self.wake(kernel, number),
            Waiting::Exit => {
                process.has_exited.set(true);
                process.carriers.take().into_iter().for_each(|carrier| kernel.wake(carrier));
            }
        }
    }

    /// Begins a park, and says whether there is anything to wait for.
    fn arrive(&self, kernel: &Kernel, number: u64, meeting: Option<(Shared, u32)>) -> bool {
        if self.parks.borrow_mut().remove(&number).is_some() {
            return false;
        }
        if let Some((gate, size)) = &meeting {
            if gate.borrow().met.len() + 1 >= *size as usize {
                let met = std::mem::take(&mut gate.borrow_mut().met);
                met.into_iter().for_each(|other| self.wake(kernel, other));
                return false;
            }
            gate.borrow_mut().met.push(number);
        }
        self.parks
            .borrow_mut()
            .insert(number, Park::Waiting(kernel.current(), meeting.map(|meeting| meeting.0)));
        true
    }
}
