//! Plays sources of actions as the ranks of a job.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context as _, Result, ensure};
use maquette_counters::{Meters, Work};
use maquette_platforms::MpiModel;
use maquette_sim_core::{Count, Event, RegionKind, Span};
use maquette_smpi::{Buffer, Call, Comm, Context, Group, Job, Mode, Outcome, Rank, Request};
use rustc_hash::FxHashMap;

use crate::action::{ALONE, CommId, Incoming, Outgoing, RequestId, SendMode, WORLD};
use crate::collective::LARGEST_BUFFER;
use crate::{Action, Source};

/// Room for any message.
const ROOM: Buffer = Buffer::phantom(LARGEST_BUFFER);
/// SimGrid's cost of a test, which decided how many of them its traces have.
const TRACED_POLL: Span = Span::from_nanos(100_000);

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
    world: Rc<Context>,
    joined: RefCell<FxHashMap<CommId, Rc<Context>>>,
    paces: Vec<f64>,
    meters: Meters,
}

/// Runs `job` to its end. Its ranks play those of the parts, in order.
///
/// # Panics
/// If the job does not have as many ranks as the parts together.
pub fn replay(job: &Job, meters: &Meters, parts: Vec<Part>) -> Result<Outcome> {
    assert_eq!(parts.iter().map(|part| part.source.ranks()).sum::<u32>(), job.size());
    let (mut stages, mut first) = (Vec::new(), 0);
    for Part { name, source, start } in parts {
        let size = source.ranks();
        let pace = |rank| source.pace(rank, &job.rank(first + rank), meters);
        let paces = (0..size).map(pace).collect::<Result<_>>()?;
        let world = match size == job.size() {
            true => job.rank(0).world().context().clone(),
            false => Context::new(job, Group::from_members(first..first + size)),
        };
        let (source, joined, meters) = (RefCell::new(source), RefCell::default(), meters.clone());
        stages.push(Rc::new(Stage { name, source, start, first, world, joined, paces, meters }));
        first += size;
    }
    Ok(job.run(move |rank| {
        let stage = stages[stages.partition_point(|stage| stage.first <= rank.index()) - 1].clone();
        async move {
            let mut player = Player::new(rank, stage);
            if let Err(error) = player.play().await {
                let Player { rank, stage, own, .. } = &player;
                rank.abort(1, format!("{}, rank {own}, {}: {error:#}", stage.name, rank.call().name));
            }
            Ok(())
        }
    }))
}

struct Player {
    rank: Rank,
    stage: Rc<Stage>,
    /// Its rank in the part.
    own: u32,
    world: Comm,
    comms: FxHashMap<CommId, Comm>,
    requests: FxHashMap<RequestId, Request>,
    /// How many calls and regions are open.
    depth: u64,
}

impl Player {
    fn new(rank: Rank, stage: Rc<Stage>) -> Player {
        let world = Comm::join(&rank, stage.world.clone()).expect("it is in its part's world");
        let own = world.rank();
        Player {
            rank,
            stage,
            own,
            world,
            comms: FxHashMap::default(),
            requests: FxHashMap::default(),
            depth: 0,
        }
    }

    async fn play(&mut self) -> Result<()> {
        if !self.stage.start.is_zero() {
            self.rank.sleep(self.stage.start).await;
        }
        loop {
            let action = self.stage.source.borrow_mut().next(self.own)?;
            let Some(action) = action else { return Ok(()) };
            self.perform(action).await?;
        }
    }

    fn comm(&self, id: CommId) -> Result<Comm> {
        match id {
            WORLD => Ok(self.world.clone()),
            ALONE => Ok(self.rank.alone()),
            _ => self.comms.get(&id).cloned().with_context(|| format!("there is no communicator {id}")),
        }
    }

    /// The communicator of a message whose envelope is valid.
    fn channel(&self, Incoming { comm, source, tag }: Incoming) -> Result<Comm> {
        let (comm, peer, tag) = (self.comm(comm)?, source.unwrap_or(0), tag.unwrap_or(0));
        ensure!(peer < comm.size(), "its peer is {peer}, but the communicator has {} ranks", comm.size());
        ensure!(tag >= 0, "the tag {tag} is negative");
        Ok(comm)
    }

    fn outgoing(&self, send: Outgoing) -> Result<(Comm, Buffer, Mode)> {
        let comm =
            self.channel(Incoming { comm: send.comm, source: Some(send.dest), tag: Some(send.tag) })?;
        ensure!(send.bytes <= LARGEST_BUFFER, "a message is larger than 1 TiB");
        let mode = match send.mode {
            SendMode::Standard => Mode::Standard,
            SendMode::Synchronous => Mode::Synchronous,
            SendMode::Buffered => Mode::Buffered,
            SendMode::Ready => Mode::Ready,
        };
        Ok((comm, Buffer::phantom(send.bytes), mode))
    }

    fn keep(&mut self, id: RequestId, request: Request) -> Result<()> {
        ensure!(self.requests.insert(id, request).is_none(), "request {id} is in use already");
        Ok(())
    }

    fn take(&mut self, id: RequestId) -> Result<Request> {
        self.requests.remove(&id).with_context(|| format!("there is no request {id}"))
    }

    fn find(&self, ids: &[RequestId]) -> Result<Vec<Request>> {
        let find = |id| self.requests.get(id).copied().with_context(|| format!("there is no request {id}"));
        ids.iter().map(find).collect()
    }

    fn group(&self, members: &[u32]) -> Result<Group> {
        let members: Vec<i32> = members.iter().map(|member| member.cast_signed()).collect();
        Ok(self.world.group().include(&members)?)
    }

    fn adopt(&mut self, id: CommId, comm: Option<Comm>) {
        self.comms.extend(comm.map(|comm| (id, comm)));
    }

    async fn work(&self, work: &Work) {
        self.rank.compute_for(self.stage.meters.declare(self.rank.index(), work)).await;
        self.stage.meters.settle(self.rank.index());
    }

    async fn perform(&mut self, action: Action) -> Result<()> {
        let rank = &self.rank.clone();
        match action {
            Action::Call(name) => {
                self.depth += 1;
                rank.enter(Call { name: name.0, site: 0 });
            }
            Action::Region(name) => {
                self.depth += 1;
                rank.emit(Event::Enter { name: &name, kind: RegionKind::User, site: 0 });
            }
            Action::Leave => {
                self.depth = self.depth.checked_sub(1).context("it leaves a region, but none is open")?;
                rank.leave();
            }
            Action::Burst(picos) => {
                let pace = self.stage.paces[self.own as usize];
                let picos = if pace == 1.0 { picos } else { (picos as f64 * pace).round() as u64 };
                rank.compute_for(Span::from_picos(picos)).await;
            }
            Action::Work(work) => self.work(&work).await,
            Action::Execute(seconds) => {
                self.work(&Work::new().time(self.stage.meters.scale(rank.index(), seconds))).await;
            }
            Action::Counted(counts) => {
                let counts =
                    counts.iter().map(|it| Count { name: it.0.0.into(), source: it.1.0, value: it.2 });
                rank.emit(Event::Counted { counts: &counts.collect::<Vec<_>>() });
            }
            Action::Sample(name, value) => rank.emit(Event::Sample { name: &name, value }),
            Action::Rename(name) => rank.emit(Event::Rename { name: &name }),
            Action::Sleep(picos) => rank.sleep(Span::from_picos(picos)).await,
            Action::Clock => _ = rank.read_clock().await,
            Action::Init => rank.init().await,
            Action::Finalize if rank.job().model().finalize_barrier => self.world.synchronize().await?,
            Action::Finalize => {}
            Action::Send(send) => {
                let (comm, buffer, mode) = self.outgoing(send)?;
                comm.send(buffer, send.dest, send.tag, mode).await?;
            }
            Action::Isend(send, id) => {
                let (comm, buffer, mode) = self.outgoing(send)?;
                self.keep(id, comm.isend(buffer, send.dest, send.tag, mode).await)?;
            }
            Action::Recv(from) => _ = self.channel(from)?.recv(ROOM, from.source, from.tag).await,
            Action::Irecv(from, id) => {
                self.keep(id, self.channel(from)?.irecv(ROOM, from.source, from.tag))?
            }
            Action::Sendrecv(send, from) => {
                let (comm, buffer, _) = self.outgoing(send)?;
                self.channel(Incoming { comm: send.comm, ..from })?;
                comm.sendrecv(buffer, send.dest, send.tag, ROOM, from.source, from.tag).await;
            }
            Action::Probe(from) => _ = self.channel(from)?.probe(from.source, from.tag).await,
            Action::Completed(id) => {
                let request = rank.promise();
                rank.fulfil(request, Ok(Default::default()));
                self.keep(id, request)?;
            }
            Action::Wait(id) => _ = rank.wait(self.take(id)?).await.into_result()?,
            Action::WaitAll(ids) => {
                let requests = ids.into_iter().map(|id| self.take(id)).collect::<Result<Vec<_>>>()?;
                rank.wait_all(&requests).await?;
            }
            Action::AwaitAll(ids) => rank.complete_all(&self.find(&ids)?).await,
            Action::AwaitAny(ids) if ids.is_empty() => {}
            Action::AwaitAny(ids) => _ = rank.wait_any(&self.find(&ids)?).await,
            Action::Free(id) => rank.free(self.take(id)?),
            Action::Test { request, polls } => {
                let (request, poll) = (self.find(&[request])?[0], rank.job().model().poll);
                let poll = if poll == MpiModel::default().poll { TRACED_POLL } else { poll };
                rank.spend(poll * u64::from(polls)).await;
                self.stage.source.borrow_mut().tested(self.own, rank.is_complete(request));
            }
            Action::DrainBuffer => Box::pin(rank.drain_buffer()).await,
            Action::FailedTest => rank.idle().await,
            Action::FailedProbe => rank.idle_probe().await,
            Action::Collective { comm, operation, request } => {
                let (comm, operation) = (self.comm(comm)?, operation.phantom()?);
                match request {
                    Some(id) => self.keep(id, comm.start_collective(operation))?,
                    None => Box::pin(comm.collective(operation)).await?,
                }
            }
            Action::Dup { comm, new } => self.adopt(new, Some(Box::pin(self.comm(comm)?.dup()).await?)),
            Action::Split { comm, color, key, new } => {
                let child = Box::pin(self.comm(comm)?.split(color, key)).await?;
                self.adopt(new, child);
            }
            Action::Create { comm, members, new } => {
                let child = Box::pin(self.comm(comm)?.create(&self.group(&members)?)).await?;
                self.adopt(new, child);
            }
            Action::Join { members, new } => {
                let known = self.stage.joined.borrow().get(&new).cloned();
                let context = match known {
                    Some(context) => context,
                    None => Context::new(rank.job(), self.group(&members)?),
                };
                self.stage.joined.borrow_mut().insert(new, context.clone());
                self.adopt(new, Comm::join(rank, context));
            }
            Action::Forget(comm) => _ = self.comms.remove(&comm),
        }
        Ok(())
    }
}
