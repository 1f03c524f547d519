//! Everything that takes time: timers, transfers, computations and scheduled changes. The engine
//! is plain state. It runs no user code, and only says whose wait is over.

use std::rc::Rc;

use crate::flows::{Approaching, Flows};
use crate::hosts::Hosts;
use crate::kernel::Target;
use crate::queue::EventQueue;
use crate::{Change, HostId, LinkId, LogGp, NetworkModel, RunError, ScheduledChange, Span, Time, Topology};

#[derive(Clone, Copy)]
enum Event {
    Notify(Target),
    /// A flow's latency is over.
    Enter(Approaching),
    /// An index into `Engine::changes`.
    Change(usize),
}

enum Network {
    Flow(Box<Flows>),
    /// With the picosecond at which each host can next send.
    LogGp(LogGp, Vec<u64>),
    Ideal,
}

pub(crate) struct Engine {
    topology: Rc<dyn Topology>,
    queue: EventQueue<Event>,
    network: Network,
    pub(crate) hosts: Hosts,
    changes: Vec<ScheduledChange>,
}

type Outcome = Result<(), Box<RunError>>;

impl Engine {
    pub(crate) fn new(topology: Rc<dyn Topology>, model: NetworkModel) -> Self {
        let network = match model {
            NetworkModel::Flow(model) => Network::Flow(Box::new(Flows::new(model, Rc::clone(&topology)))),
            NetworkModel::LogGp(model) => Network::LogGp(model, vec![0; topology.host_count() as usize]),
            NetworkModel::Ideal => Network::Ideal,
        };
        Engine {
            queue: EventQueue::new(),
            network,
            hosts: Hosts::new(Rc::clone(&topology)),
            topology,
            changes: Vec::new(),
        }
    }

    pub(crate) fn flows(&mut self) -> Option<&mut Flows> {
        if let Network::Flow(flows) = &mut self.network { Some(flows) } else { None }
    }

    pub(crate) fn schedule(&mut self, now: Time, change: ScheduledChange) {
        assert!(change.every != Some(Span::ZERO), "a change cannot repeat with a period of zero");
        self.queue.push(change.at.max(now), Event::Change(self.changes.len()));
        self.changes.push(change);
    }

    #[inline]
    pub(crate) fn start_timer(&mut self, at: Time, target: Target) {
        self.queue.push(at, Event::Notify(target));
    }

    #[inline]
    pub(crate) fn start_transfer(
        &mut self,
        [since, now]: [Time; 2],
        from: HostId,
        to: HostId,
        bytes: u64,
        target: Target,
    ) -> Outcome {
        self.require(now, from)?;
        self.require(now, to)?;
        let (at, event) = match &mut self.network {
            Network::Flow(flows) => {
                let (at, transfer) = flows.start(since, (from, to), bytes, target)?;
                (at, Event::Enter(transfer))
            }
            Network::LogGp(model, free_at) => {
                let free_at = &mut free_at[from.0 as usize];
                let leaves = since.max(Time::ZERO + Span::from_picos(*free_at));
                let sent = leaves + model.sending(bytes);
                *free_at = (sent + model.gap).since_start().as_picos();
                (sent + model.latency, Event::Notify(target))
            }
            Network::Ideal => (now, Event::Notify(target)),
        };
        self.queue.push(at.max(now), event);
        Ok(())
    }

    pub(crate) fn has_one_latency(&self) -> bool {
        !matches!(self.network, Network::Flow(_))
    }

    pub(crate) fn least_latency(&mut self, now: Time, ends: (HostId, HostId), bytes: u64) -> Span {
        match &mut self.network {
            Network::Flow(flows) => flows.least_latency(now, ends, bytes),
            Network::LogGp(model, _) => model.latency,
            Network::Ideal => Span::ZERO,
        }
    }

    /// How long a lone transfer inside a host takes, unless transfers are instant.
    pub(crate) fn copy_time(&self, host: HostId, bytes: u64) -> Option<Span> {
        match &self.network {
            Network::Flow(flows) => {
                flows.model.lone_transfer(&*self.topology, host, host, bytes).map(|alone| alone.total())
            }
            Network::LogGp(model, _) => Some(model.latency + model.sending(bytes)),
            Network::Ideal => None,
        }
    }

    #[inline]
    pub(crate) fn start_computation(
        &mut self,
        now: Time,
        host: HostId,
        length: Span,
        target: Target,
    ) -> Outcome {
        self.require(now, host)?;
        self.hosts.start(now, host, length, target);
        Ok(())
    }

    #[inline]
    fn require(&self, now: Time, host: HostId) -> Outcome {
        if self.hosts.is_down(host) { Err(self.host_failure(now, host)) } else { Ok(()) }
    }

    #[cold]
    fn host_failure(&self, at: Time, host: HostId) -> Box<RunError> {
        Box::new(RunError::HostFailed { at, host: self.topology.host_name(host) })
    }

    /// When the next timer, flow and computation end. Rates are solved for only once no timer is
    /// left at this instant.
    #[inline(always)]
    fn next_of_each(&mut self, now: Time) -> [Time; 3] {
        let timer = self.queue.next().unwrap_or(Time::NEVER);
        if timer == now {
            return [now, Time::NEVER, Time::NEVER];
        }
        let flow =
            if let Network::Flow(flows) = &mut self.network { flows.next_end(now) } else { Time::NEVER };
        [timer, flow, self.hosts.next_end(now)]
    }

    /// When the next thing happens, or [`Time::NEVER`].
    #[inline]
    pub(crate) fn next(&mut self, now: Time) -> Time {
        let [timer, flow, computation] = self.next_of_each(now);
        timer.min(flow).min(computation)
    }

    /// Moves `now` to the next instant at which a wait ends or the machine changes, and lists whose
    /// wait ends then: flows, then computations, then timers, each in the order in which they started.
    #[inline]
    pub(crate) fn step(&mut self, now: &mut Time, done: &mut Vec<Target>) -> Outcome {
        let mut changed = false;
        while done.is_empty() && !changed {
            let [timer, flow, computation] = self.next_of_each(*now);
            let next = timer.min(flow).min(computation);
            if next == Time::NEVER {
                return Err(self.standstill(*now));
            }
            assert!(next >= *now, "time never retreats");
            *now = next;
            if flow == next
                && let Network::Flow(flows) = &mut self.network
            {
                flows.finish(next, done);
            }
            if computation == next {
                self.hosts.finish(next, done);
            }
            while timer == next
                && let Some(run) = self.queue.take_due(next)
            {
                for (index, event) in run.events.iter().enumerate() {
                    match (event, &mut self.network) {
                        (Event::Notify(target), _) => done.push(*target),
                        (Event::Enter(transfer), Network::Flow(flows)) => {
                            flows.enter(next, transfer, done)?;
                        }
                        (Event::Enter(_), _) => unreachable!("only the flow model has flows"),
                        (Event::Change(change), _) => {
                            changed = true;
                            self.apply(next, *change, &run.events[index..], done)?;
                        }
                    }
                }
                self.queue.recycle(run);
            }
        }
        Ok(())
    }

    /// Why nothing more will happen, though something is under way.
    #[cold]
    fn standstill(&mut self, at: Time) -> Box<RunError> {
        let stalled = self.hosts.is_stalled() || self.flows().is_some_and(Flows::is_stalled);
        Box::new(if stalled { RunError::Stalled { at } } else { RunError::ClockOverflow })
    }

    /// Whether a host computes, or is an end of a transfer. `due` are events taken from the queue.
    fn is_in_use(&mut self, host: HostId, due: &[Event]) -> bool {
        let approaches = |event: &Event| matches!(event, Event::Enter(transfer) if transfer.involves(host));
        self.hosts.is_computing(host)
            || self.queue.events().chain(due).any(approaches)
            || self.flows().is_some_and(|flows| flows.involves(host))
    }

    #[inline(never)]
    fn apply(&mut self, now: Time, index: usize, due: &[Event], done: &mut Vec<Target>) -> Outcome {
        let ScheduledChange { every, change, .. } = self.changes[index];
        if let Some(period) = every {
            self.queue.push(now + period, Event::Change(index));
        }
        match (change, &mut self.network) {
            (Change::HostSpeed(host, pace), _) => self.hosts.set_pace(now, host, pace),
            (Change::HostUp(host, up), _) => {
                self.hosts.set_up(host, up);
                if !up && self.is_in_use(host, due) {
                    return Err(self.host_failure(now, host));
                }
            }
            (Change::LinkBandwidth(link, bandwidth), Network::Flow(flows)) => {
                flows.change(now, link, done, |link, _| link.bandwidth = bandwidth)?;
            }
            (Change::LinkLatency(link, latency), Network::Flow(flows)) => {
                flows.change(now, link, done, |link, _| link.latency = latency)?;
            }
            (Change::LinkUp(link, state), Network::Flow(flows)) => {
                flows.change(now, link, done, |_, up| *up = state)?
            }
            // The other models have no links.
            (Change::LinkBandwidth(..) | Change::LinkLatency(..) | Change::LinkUp(..), _) => {}
        }
        Ok(())
    }

    pub(crate) fn link_bytes(&mut self, link: LinkId) -> u64 {
        self.flows().map_or(0, |flows| flows.link_bytes(link))
    }
}
