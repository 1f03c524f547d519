//! Chains of dependent work, from the start of the run. They share their common past, and what no
//! strand or message still carries is freed.

use std::rc::Rc;

use maquette_sim_core::{Span, Time};

use super::Activity;
use crate::Context;

/// How many steps back two chains are compared to find what made one of them late.
const COMPARED: usize = 256;

/// Who does what, where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Doing {
    pub(super) rank: u32,
    pub(super) context: Context,
    pub(super) activity: Activity,
}

pub(super) struct Step {
    earlier: Chain,
    pub(super) doing: Doing,
    pub(super) end: Time,
    /// When the strand would have got here on an ideal network.
    ideal: Span,
}

impl Step {
    pub(super) fn start(&self) -> Time {
        self.earlier.end()
    }
}

/// Steps without gaps from time zero, known by the last.
#[derive(Clone, Default)]
pub(super) struct Chain(Option<Rc<Step>>);

/// Long chains would overflow the stack if each step dropped the one before.
impl Drop for Chain {
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut step) = next.and_then(Rc::into_inner) {
            next = step.earlier.0.take();
        }
    }
}

impl Chain {
    pub(super) fn end(&self) -> Time {
        self.0.as_ref().map_or(Time::ZERO, |step| step.end)
    }

    pub(super) fn ideal(&self) -> Span {
        self.0.as_ref().map_or(Span::ZERO, |step| step.ideal)
    }

    /// Adds a step from the chain's end until `end`, if that is later.
    pub(super) fn extend(&mut self, doing: Doing, end: Time, ideal: Span) {
        if end <= self.end() {
            return;
        }
        match self.0.as_mut().and_then(Rc::get_mut) {
            Some(last) if last.doing == doing && last.ideal == ideal => last.end = end,
            _ => self.0 = Some(Rc::new(Step { earlier: std::mem::take(self), doing, end, ideal })),
        }
    }

    /// The steps, latest first.
    pub(super) fn steps(&self) -> impl Iterator<Item = &Step> {
        std::iter::successors(self.0.as_deref(), |step| step.earlier.0.as_deref())
    }

    /// The chain as it was at `time`.
    pub(super) fn until(&self, time: Time) -> Chain {
        let mut chain = self;
        while let Some(step) = chain.0.as_ref().filter(|step| step.end > time) {
            if step.start() < time {
                let mut cut = step.earlier.clone();
                cut.extend(step.doing, time, step.ideal - (step.end - time));
                return cut;
            }
            chain = &step.earlier;
        }
        chain.clone()
    }

    /// What it has done since `time`.
    pub(super) fn since(&self, time: Time) -> Vec<(Doing, Span)> {
        let steps = self.steps().take_while(|step| step.end > time);
        steps.map(|step| (step.doing, step.end - step.start().max(time))).collect()
    }

    /// What this chain spent more time on than `other` did, since they parted. Ranks that do the
    /// same in the same context cancel out.
    pub(super) fn excess_over(&self, other: &Chain) -> Vec<(Doing, Span)> {
        let (mut own, mut theirs) = (self.steps().peekable(), other.steps().peekable());
        let (mut excess, mut offsets) = (Vec::<(Doing, Span)>::new(), Vec::new());
        for _ in 0..COMPARED {
            let is_own = match (own.peek(), theirs.peek()) {
                (Some(one), Some(other)) if std::ptr::eq(*one, *other) => break,
                (Some(one), Some(other)) => one.end >= other.end,
                (one, _) => one.is_some(),
            };
            let Some(step) = (if is_own { own.next() } else { theirs.next() }) else { break };
            (if is_own { &mut excess } else { &mut offsets }).push((step.doing, step.end - step.start()));
        }
        for (theirs, mut span) in offsets {
            // The earliest steps cancel first, which leaves the blame nearest to the wait.
            for (doing, own) in excess.iter_mut().rev() {
                if (doing.context, doing.activity) == (theirs.context, theirs.activity) {
                    (*own, span) = (*own - span, span - *own);
                    if span.is_zero() {
                        break;
                    }
                }
            }
        }
        excess.retain(|part| !part.1.is_zero());
        excess
    }
}
