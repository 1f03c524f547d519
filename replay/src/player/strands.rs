//! Plays a program that has tasks or threads.
//!
//! A rank's strands take turns in its one series of actions. A strand that asks for its next action
//! reads on until it finds one, and keeps those of others for them. With the recorded schedule that
//! is almost nothing; with another, it is as much as the two schedules are apart.

use std::collections::hash_map::Entry;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;

use anyhow::{Context, Result, ensure};
use maquette_smpi::Job;
use maquette_tasks::journal::{Futures, Step, Strand};

use super::process::Process;
use super::threads::Threads;
use super::{Player, Stage};
use crate::{Action, Tasking};

/// How much of the stack strands may take that run inside one another.
const MOST_STACK: usize = 4 << 20;

/// What the strands of one part share.
pub(super) struct Strands {
    processes: Vec<Process>,
    futures: Futures,
    threads: Threads,
    has_threads: bool,
    /// An address on the stack, above all strands.
    stack: usize,
}

#[inline(never)]
fn place_on_stack() -> usize {
    let here = 0;
    std::hint::black_box(&raw const here).addr()
}

impl Strands {
    pub(super) fn new(job: &Job, ranks: Range<u32>, tasking: &Tasking, has_threads: bool) -> Result<Strands> {
        let runtime = job.runtime().context("it has tasks, so its ranks need workers")?;
        for ((own, rank), &then) in (0..).zip(ranks.clone()).zip(&tasking.processors) {
            let now = runtime.workers(rank);
            ensure!(
                now == then,
                "its threads saw {then} processors, and only the program can tell what it does with the {now} \
                 that rank {own} has here: replay it with --workers {then}, or run it on this platform"
            );
        }
        Ok(Strands {
            processes: ranks.clone().map(|_| Process::default()).collect(),
            futures: Futures::new(ranks),
            threads: Threads::default(),
            has_threads,
            stack: place_on_stack(),
        })
    }
}

/// The code of a strand of the part's rank `own`.
pub(super) fn play(stage: Rc<Stage>, own: u32, number: u64) -> Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(async move {
        let strands = stage.strands.as_ref().expect("only a part with tasks has strands");
        let (mut player, process) = (Player::new(&stage, own), &strands.processes[own as usize]);
        let carrier = strands.has_threads.then(|| player.rank().job().kernel().current());
        process.carriers.borrow_mut().extend(carrier);
        let played = player.play_strand(strands, process, number).await;
        carrier.inspect(|carrier| _ = process.carriers.borrow_mut().remove(carrier));
        player.conclude(played);
    })
}

impl Player<'_> {
    fn next_of(&self, strands: &Strands, process: &Process, number: u64) -> Result<Option<Action>> {
        let mut read_ahead = process.read_ahead.borrow_mut();
        if let Entry::Occupied(mut queue) = read_ahead.entry(number) {
            let action = queue.get_mut().pop_front();
            if queue.get().is_empty() {
                queue.remove();
            }
            return Ok(action);
        }
        while let Some(action) = self.stage.source.borrow_mut().next(self.own)? {
            let step = if let Action::Task(step) = &action { Some(&**step) } else { None };
            match (&action, step) {
                (&Action::Switch(other), _) => process.reading.set(other),
                (_, Some(&Step::Retire { number, is_future: true, uses })) => {
                    strands.futures.retire(number, uses)
                }
                (_, Some(&Step::Retire { number, uses, .. })) => strands.threads.retire(number, uses),
                _ if process.reading.get() == number => return Ok(Some(action)),
                _ => read_ahead.entry(process.reading.get()).or_default().push_back(action),
            }
        }
        Ok(None)
    }

    async fn play_strand(&mut self, strands: &Strands, process: &Process, number: u64) -> Result<()> {
        let is_shallow = strands.stack.abs_diff(place_on_stack()) < MOST_STACK;
        ensure!(is_shallow, "too many tasks run inside one another");
        while let Some(action) = self.next_of(strands, process, number)? {
            if matches!(&action, Action::Task(step) if **step == Step::End) {
                break;
            }
            // A thread drops what it is doing when another ends the process.
            let (had_exited, mut act) = (process.has_exited.get(), pin!(self.act(strands, process, action)));
            let is_dropped = || process.has_exited.get() && !had_exited;
            poll_fn(|context| if is_dropped() { Poll::Ready(Ok(())) } else { act.as_mut().poll(context) })
                .await?;
        }
        Ok(())
    }

    async fn act(&mut self, strands: &Strands, process: &Process, action: Action) -> Result<()> {
        let Action::Task(step) = action else { return self.perform(action).await };
        let tasks = self.rank().tasks().expect("a strand runs in a task");
        match *step {
            Step::Burst(picos) | Step::MemoryBurst { picos, .. } => {
                let bytes = if let Step::MemoryBurst { bytes, .. } = *step { bytes } else { 0 };
                let locality = tasks.place().locality;
                tasks.occupy(self.burst(locality, picos, bytes)?).await;
                self.stage.meters.settle(locality);
            }
            Step::Thread(waiting) => strands.threads.take(self.rank(), &tasks, process, waiting).await,
            step => {
                match step {
                    Step::Enter(_) => self.deepen()?,
                    Step::Leave => self.rise()?,
                    _ => {}
                }
                let stage = self.stage.clone();
                let code = move |Strand { locality, number }| play(stage, locality, number);
                strands.futures.take(&tasks, step, code).await?;
            }
        }
        Ok(())
    }
}
