//! Plays sources of actions as the ranks of a job.

mod communicators;
mod messages;
mod one_sided;
mod operator;
mod process;
mod seat;
mod strands;
mod threads;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::{Context as _, Result, bail};
use maquette_counters::{Machine, Meters, Work};
use maquette_sim_core::{Burst, Count, Event, RegionKind, Span};
use maquette_smpi::{Buffer, Call, Context, Group, Job, Outcome, Rank};
use rustc_hash::FxHashMap;

use self::seat::{ROOM, Seat};
use self::strands::Strands;
use crate::action::{CommId, Incoming, Name};
use crate::symbols::Entry;
use crate::{Action, Source};

/// One program of a replay.
pub struct Part {
    /// What messages call it.
    pub name: String,
    /// Its actions.
    pub source: Box<dyn Source>,
    /// How long after the replay it starts.
    pub start: Span,
}

/// What the ranks of one part share.
struct Stage {
    name: String,
    source: RefCell<Box<dyn Source>>,
    start: Span,
    /// The job's rank that plays its rank 0.
    first: u32,
    /// How many of its ranks start with something to do.
    mains: u32,
    seats: Vec<Seat>,
    entries: Vec<Entry>,
    joined: RefCell<FxHashMap<CommId, Rc<Context>>>,
    meters: Meters,
    /// What its tasks share, if it has any.
    strands: Option<Strands>,
}

impl Stage {
    fn new(job: &Job, meters: &Meters, Part { name, source, start }: Part, first: u32) -> Result<Stage> {
        let ranks = first..first + source.ranks();
        let world = match source.ranks() == job.size() {
            true => job.rank(0).world().context().clone(),
            false => Context::new(job, Group::from_members(ranks.clone())),
        };
        let seat = |index| {
            let rank = job.rank(index);
            let pace = source.pace(index - first, &rank, meters)?;
            Ok(Seat::new(rank, &world, pace))
        };
        let seats = ranks.clone().map(seat).collect::<Result<_>>()?;
        let tasking = source.particulars().and_then(|it| it.tasks.as_ref());
        let is_executable = source.particulars().is_some_and(|it| !it.declares);
        let strands = tasking
            .map(|tasking| Strands::new(job, ranks, tasking, is_executable).context(name.clone()))
            .transpose()?;
        Ok(Stage {
            name,
            start,
            first,
            mains: tasking.map_or(source.ranks(), |tasking| tasking.mains),
            seats,
            entries: source.particulars().map(|it| it.table.install()).unwrap_or_default(),
            joined: RefCell::default(),
            meters: meters.clone(),
            strands,
            source: RefCell::new(source),
        })
    }
}

/// Runs `job` to its end. Its ranks play those of the parts, in order. It needs workers if any part has tasks.
///
/// # Panics
/// If the job does not have as many ranks as the parts together.
pub fn replay(job: &Job, meters: &Meters, parts: Vec<Part>) -> Result<Outcome> {
    assert_eq!(parts.iter().map(|part| part.source.ranks()).sum::<u32>(), job.size());
    job.time_chores(parts.iter().any(|part| part.source.has_chores()));
    let (mut stages, mut first) = (Vec::new(), 0);
    for part in parts {
        let stage = Stage::new(job, meters, part, first)?;
        first += stage.seats.len() as u32;
        stages.push(Rc::new(stage));
    }
    let stage_of = move |rank| stages[stages.partition_point(|stage| stage.first <= rank) - 1].clone();
    let other = stage_of.clone();
    let has_main = |rank| {
        let stage = other(rank);
        rank - stage.first < stage.mains
    };
    Ok(job.run_some(has_main, move |rank| {
        let stage = stage_of(rank.index());
        async move {
            if !stage.start.is_zero() {
                rank.sleep(stage.start).await;
            }
            let own = rank.index() - stage.first;
            if stage.strands.is_some() {
                strands::play(stage, own, 0).await;
            } else {
                let mut player = Player::new(&stage, own);
                let played = player.play().await;
                player.conclude(played);
            }
            Ok(())
        }
    }))
}

/// Plays a rank, or one of its strands.
struct Player<'a> {
    stage: &'a Rc<Stage>,
    seat: &'a Seat,
    /// The rank's number in the part.
    own: u32,
    /// How many calls and regions are open.
    depth: u32,
    /// The counts of the next burst.
    counts: Box<[(Name, Name, u64)]>,
    operator: Cell<Option<Box<operator::Operator>>>,
}

impl<'a> Player<'a> {
    fn new(stage: &'a Rc<Stage>, own: u32) -> Player<'a> {
        Player {
            stage,
            seat: &stage.seats[own as usize],
            own,
            depth: 0,
            counts: Box::default(),
            operator: Cell::default(),
        }
    }

    #[inline]
    fn rank(&self) -> &'a Rank {
        self.seat.world.owner()
    }

    fn conclude(&self, played: Result<()>) {
        if let Err(error) = played {
            let (name, call) = (&self.stage.name, self.rank().job().describe(self.rank().call()));
            self.rank().abort(1, format!("{name}, rank {}, {call}: {error:#}", self.own));
        }
    }

    async fn play(&mut self) -> Result<()> {
        loop {
            let action = self.stage.source.borrow_mut().next(self.own)?;
            match action {
                None => return Ok(()),
                // Most actions are these, which need no future.
                Some(Action::Enter(entry)) => self.enter(self.entry(entry)?)?,
                Some(Action::Leave) => self.leave()?,
                Some(action) => self.perform(action).await?,
            }
        }
    }

    #[inline]
    fn entry(&self, number: u32) -> Result<Call> {
        Ok(self
            .stage
            .entries
            .get(number as usize)
            .with_context(|| format!("there is no call {number}"))?
            .make())
    }

    #[inline]
    fn deepen(&mut self) -> Result<()> {
        self.depth = self.depth.checked_add(1).context("too many regions are open")?;
        Ok(())
    }

    #[inline]
    fn rise(&mut self) -> Result<()> {
        self.depth = self.depth.checked_sub(1).context("it leaves a region, but none is open")?;
        Ok(())
    }

    #[inline]
    fn enter(&mut self, call: Call) -> Result<()> {
        self.deepen().map(|()| self.rank().enter(call))
    }

    #[inline]
    fn leave(&mut self) -> Result<()> {
        self.rise().map(|()| self.rank().leave())
    }

    fn enter_region(&mut self, name: &str, site: usize) -> Result<()> {
        self.deepen().map(|()| self.rank().emit(Event::Enter { name, kind: RegionKind::User, site }))
    }

    /// What a recorded burst takes here. It is counted for the job's `rank`.
    #[inline]
    fn burst(&mut self, rank: u32, picos: u64, bytes: u64) -> Result<Burst> {
        let burst = self.paced(picos, bytes);
        if self.stage.meters.is_counting() {
            let counts = std::mem::take(&mut self.counts);
            let value = |name: &str, source: &str| {
                counts.iter().find(|count| count.0.0 == name && count.1.0 == source).map(|count| count.2)
            };
            self.stage.meters.recount(rank, burst.span, value)?;
        }
        Ok(burst)
    }

    #[inline]
    fn paced(&self, picos: u64, bytes: u64) -> Burst {
        Burst { span: Span::from_picos(picos).scaled(self.seat.pace), bytes }
    }

    /// Keeps the counts of the next burst for the meters, or else passes them on to tools.
    fn expect_counts(&mut self, counts: Vec<(Name, Name, u64)>) {
        if self.stage.meters.is_counting() {
            self.counts = counts.into();
        } else if !counts.is_empty() {
            let counts = counts.iter().map(|it| Count { name: it.0.0.into(), source: it.1.0, value: it.2 });
            self.rank().emit(Event::Counted { counts: &counts.collect::<Vec<_>>() });
        }
    }

    /// The common actions are here, so that a rank's future is no larger than they need.
    #[inline]
    async fn perform(&mut self, action: Action) -> Result<()> {
        let (rank, seat) = (self.rank(), self.seat);
        match action {
            Action::Enter(entry) => self.enter(self.entry(entry)?)?,
            Action::Call(name) => self.enter(Call { name: name.0, site: 0 })?,
            Action::Leave => self.leave()?,
            Action::Burst(picos) | Action::MemoryBurst { picos, .. } => {
                let bytes = if let Action::MemoryBurst { bytes, .. } = action { bytes } else { 0 };
                rank.compute_for(self.burst(rank.index(), picos, bytes)?).await;
                self.stage.meters.settle(rank.index());
            }
            Action::Work(work) => rank.work(&work).await,
            Action::Clock => _ = rank.read_clock().await,
            Action::FailedTest => rank.idle().await,
            Action::Send(send) => {
                let comm = seat.destination(send)?;
                comm.send(Buffer::phantom(send.bytes), send.dest, send.tag, send.mode.into()).await?;
            }
            Action::Isend(send, id) => {
                let comm = seat.destination(send)?;
                seat.keep(
                    id,
                    comm.isend(Buffer::phantom(send.bytes), send.dest, send.tag, send.mode.into()).await,
                )?;
            }
            Action::Recv(from) => _ = seat.channel(from)?.recv(ROOM, from.source, from.tag).await,
            Action::Irecv(from, id) => {
                seat.keep(id, seat.channel(from)?.irecv(ROOM, from.source, from.tag))?
            }
            Action::Sendrecv(send, from) => {
                let comm = seat.destination(send)?;
                seat::check_envelope(&comm, Incoming { comm: send.comm, ..from })?;
                comm.sendrecv(Buffer::phantom(send.bytes), send.dest, send.tag, ROOM, from.source, from.tag)
                    .await;
            }
            Action::Wait(id) => {
                let completion = rank.wait(seat.claim(id)?).await;
                seat.discard(id);
                completion.into_result()?;
            }
            Action::WaitAll(ids) => {
                rank.wait_all(&seat.claim_all(&ids)?).await?;
                ids.iter().for_each(|&id| seat.discard(id));
            }
            Action::AwaitAll(ids) => {
                rank.complete_all(&seat.claim_all(&ids)?).await;
                seat.put_back(&ids);
            }
            Action::Collective { comm, operation, request } => {
                let (comm, operation) = (seat.comm(comm)?, self.collective(&operation)?);
                match request {
                    Some(id) => seat.keep(id, comm.start_collective(operation))?,
                    None => Box::pin(comm.collective(operation)).await?,
                }
            }
            action => Box::pin(self.perform_rare(action)).await?,
        }
        Ok(())
    }

    /// What is not MPI's. The rest goes on to the module that knows it.
    async fn perform_rare(&mut self, action: Action) -> Result<()> {
        let rank = self.rank();
        match action {
            Action::Region(name) => self.enter_region(&name, 0)?,
            Action::EnterRegion(name, entry) => self.enter_region(&name, self.entry(entry)?.site)?,
            Action::Execute(seconds) => {
                rank.work(&Work::new().time(self.stage.meters.scale_from(
                    Machine::Unknown,
                    rank.index(),
                    seconds,
                )))
                .await
            }
            Action::Counted(counts) => self.expect_counts(counts),
            Action::Chore(chore) => rank.chore(chore).await,
            Action::Operator { number, applications, .. } => {
                self.operator.set(Some(Box::new(operator::Operator { number, applications })));
            }
            Action::Applied { .. } => {}
            Action::Sample(name, value) => rank.emit(Event::Sample { name: &name, value }),
            Action::Rename(name) => rank.emit(Event::Rename { name: &name }),
            Action::Sleep(picos) => rank.sleep(Span::from_picos(picos)).await,
            Action::Suspend(picos) => rank.sleep_as_thread(Span::from_picos(picos)).await,
            Action::Init => rank.init().await,
            Action::Finalize if rank.job().model().finalize_barrier => self.seat.world.synchronize().await?,
            Action::Finalize => {}
            Action::Switch(_) | Action::Task(_) => bail!("it has a task's action, but no tasks"),
            action => self.communicate(action).await?,
        }
        Ok(())
    }
}
