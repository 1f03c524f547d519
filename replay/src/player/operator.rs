//! Stands in for the program's reduction operators.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use maquette_smpi::{Buffer, Collective, Op};

use super::Player;
use crate::action::{self, Application};

const ESTIMATED: &str = "collectives apply the program's own reduction operator otherwise than was recorded, so its \
                         time is extrapolated from the recorded applications, and its events are not counted";
const UNKNOWN: &str =
    "it applies a reduction operator that the recorded run never applied: run the program on this platform";

/// What is known of the operator of the next collective.
pub(super) struct Operator {
    pub(super) number: u32,
    pub(super) applications: Vec<Application>,
}

impl Player<'_> {
    /// A collective on buffers without data, whose operator takes as long as the program's did.
    pub(super) fn collective(&self, recorded: &action::Collective) -> Result<Collective> {
        let mut collective = recorded.phantom()?;
        if let (Some(operator), Some(op)) = (self.operator.take(), collective.op_mut()) {
            let Operator { number, applications } = *operator;
            let (stage, own, recorded) =
                (self.stage.clone(), self.own, RefCell::new(applications.into_iter()));
            let apply = move |_: &Buffer, inout: &Buffer| {
                let next = recorded.borrow_mut().next().filter(|next| next.vector == inout.bytes());
                let mut player = Player::new(&stage, own);
                let applied = player.apply(number, inout.bytes(), next);
                player.conclude(applied);
            };
            *op = Op::stand_in(op.is_commutative(), Rc::new(apply));
        }
        Ok(collective)
    }

    fn apply(&mut self, number: u32, vector: u64, recorded: Option<Application>) -> Result<()> {
        let rank = self.rank();
        let burst = match recorded {
            Some(Application { picos, bytes, counts, .. }) => {
                self.expect_counts(counts);
                let burst = self.burst(rank.index(), picos, bytes)?;
                self.stage.meters.settle(rank.index());
                burst
            }
            None => {
                let source = self.stage.source.borrow();
                let estimate =
                    source.particulars().and_then(|it| it.operators.get(&number)?.estimate(vector));
                let Application { picos, bytes, .. } = estimate.ok_or_else(|| anyhow::anyhow!(UNKNOWN))?;
                if picos > 0 {
                    rank.job().warn(format!("{}: {ESTIMATED}", self.stage.name));
                }
                self.paced(picos, bytes)
            }
        };
        rank.operate(|| burst);
        Ok(())
    }
}
