//! From one rank's records to its actions.

use anyhow::{Context, Result, bail, ensure};
use maquette_replay::Action;
use maquette_replay::action::{
    ALONE, Blocks, Collective, CommId, Data, Incoming, Name, Outgoing, RequestId, SendMode, WORLD,
};
use maquette_smpi::Datatype;
use rustc_hash::FxHashMap;

use super::library::{Definitions, Envelope, Record};
use crate::reduction;

/// How the names of collectives begin, after `MPI_` or `MPI_I`.
const COLLECTIVES: [&str; 11] = [
    "barrier",
    "bcast",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
    "allreduce",
    "reduce",
    "scan",
    "exscan",
    "neighbor_",
];
/// The same for the other calls that take time which their records, if any, do not explain.
const BEYOND: [&str; 8] =
    ["win_", "file_", "intercomm_", "comm_spawn", "psend", "precv", "cancel", "comm_connect"];
const MAKERS: [&str; 7] =
    ["comm_dup", "comm_idup", "comm_split", "comm_create", "cart_create", "cart_sub", "graph_create"];
const UNFINISHED: &str =
    "the trace does not say where an MPI_Isend or MPI_Irecv completes, so it cannot be replayed";

/// What the calls of all ranks show about the trace.
#[derive(Default)]
pub(super) struct Findings {
    /// A call with `MPI_PROC_NULL` has no messages, but nor has any that EZTrace saw.
    pub(super) empty_sendrecv: bool,
    pub(super) full_sendrecv: bool,
    pub(super) polls: bool,
    pub(super) makes_communicators: bool,
}

/// A communicator as a rank sees it.
#[derive(Clone, Copy)]
struct Membership<'a> {
    id: CommId,
    size: u32,
    /// Its members, if records name them by their ranks in the world.
    renumber: Option<&'a [u64]>,
}

impl Membership<'_> {
    fn rank(&self, named: u32) -> Result<u32> {
        let rank = match self.renumber {
            Some(members) => {
                members.iter().position(|&member| member == u64::from(named)).map(|rank| rank as u32)
            }
            None => Some(named).filter(|&rank| rank < self.size),
        };
        rank.with_context(|| format!("it names rank {named} in a communicator of {}", self.size))
    }
}

pub(super) struct Translation<'a> {
    names: &'a Definitions,
    rank: u32,
    counts_blocks: bool,
    findings: &'a mut Findings,
    actions: Vec<Action>,
    /// The time of the last record.
    time: Option<u64>,
    /// How many regions are open outside the call, and how many from the call inward.
    regions: u32,
    depth: u32,
    call: &'a str,
    records: Vec<Record>,
    comms: FxHashMap<u32, Membership<'a>>,
    /// Each unfinished request, with the place of the action that began it.
    pending: FxHashMap<u64, (RequestId, usize)>,
    /// How many numbers for requests have been used, and those that are free again.
    requests: RequestId,
    spare: Vec<RequestId>,
}

fn is_call(name: &str) -> bool {
    name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("MPI_"))
}

impl<'a> Translation<'a> {
    pub(super) fn new(
        names: &'a Definitions,
        rank: u32,
        counts_blocks: bool,
        findings: &'a mut Findings,
    ) -> Self {
        let (actions, records, comms, pending, spare) = Default::default();
        Translation {
            names,
            rank,
            counts_blocks,
            findings,
            actions,
            time: None,
            regions: 0,
            depth: 0,
            call: "",
            records,
            comms,
            pending,
            requests: 0,
            spare,
        }
    }

    pub(super) fn hear(&mut self, time: u64, record: Record) -> Result<()> {
        let ticks = time.saturating_sub(self.time.replace(time).unwrap_or(time));
        if self.depth == 0 && ticks > 0 {
            let picos = u128::from(ticks) * 1_000_000_000_000 / u128::from(self.names.ticks_a_second);
            self.actions.push(Action::Burst(picos.try_into().context("its clock leaps by months")?));
        }
        match (record, self.depth) {
            (Record::Enter(region), 0) => {
                let name = self.names.regions.get(&region).and_then(|name| self.names.strings.get(name));
                let name = name.with_context(|| format!("region {region} is not defined"))?;
                if is_call(name) {
                    (self.call, self.depth) = (name, 1);
                } else {
                    self.regions += 1;
                    self.actions.push(Action::Region(name.clone()));
                }
            }
            (Record::Leave, 0) => {
                self.regions =
                    self.regions.checked_sub(1).context("it leaves a region that it never entered")?;
                self.actions.push(Action::Leave);
            }
            (_, 0) => bail!("it communicates outside any MPI call, at tick {time}"),
            (Record::Enter(_), _) => self.depth += 1,
            (Record::Leave, 1) => {
                self.depth = 0;
                self.actions.push(Action::Call(Name::new(self.call)));
                self.conclude().with_context(|| format!("{} at tick {time}", self.call))?;
                self.actions.push(Action::Leave);
            }
            (Record::Leave, _) => self.depth -= 1,
            _ => self.records.push(record),
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Vec<Action>> {
        ensure!(self.depth == 0, "the trace ends inside {}", self.call);
        ensure!(self.pending.is_empty(), UNFINISHED);
        self.actions.extend((0..self.regions).map(|_| Action::Leave));
        self.actions.shrink_to_fit();
        Ok(self.actions)
    }

    /// Joins a communicator at its first use.
    fn comm(&mut self, comm: u32) -> Result<Membership<'a>> {
        if let Some(known) = self.comms.get(&comm) {
            return Ok(*known);
        }
        let group = self.names.comms.get(&comm).and_then(|group| self.names.groups.get(group));
        let group = group
            .with_context(|| format!("communicator {comm} is an intercommunicator, or is not defined"))?;
        let (alone, world) = ([self.rank.into()], self.names.ranks.len() as u64);
        let members = group.members.as_deref().unwrap_or(&alone);
        let mut distinct = members.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        ensure!(
            distinct.len() == members.len() && members.contains(&alone[0]) && distinct.last() < Some(&world),
            "communicator {comm} does not list this rank, or lists ranks that cannot be"
        );
        let id = match &group.members {
            None => ALONE,
            Some(_) if self.names.world == Some(comm) => WORLD,
            Some(_) => {
                let (members, new) =
                    (members.iter().map(|&member| member as u32).collect(), u64::from(comm) + 2);
                self.actions.push(Action::Join { members, new });
                new
            }
        };
        let renumber = group.members.as_deref().filter(|_| group.is_global);
        Ok(*self.comms.entry(comm).or_insert(Membership { id, size: members.len() as u32, renumber }))
    }

    fn outgoing(&mut self, it: Envelope, mode: SendMode) -> Result<Outgoing> {
        let (comm, tag) = (self.comm(it.comm)?, it.tag.try_into().context("its tag is negative")?);
        Ok(Outgoing { comm: comm.id, dest: comm.rank(it.peer)?, tag, bytes: it.bytes, mode })
    }

    /// EZTrace records the wildcards that a receive was given.
    fn incoming(&mut self, it: Envelope) -> Result<Incoming> {
        let comm = self.comm(it.comm)?;
        let source = (it.peer.cast_signed() >= 0).then(|| comm.rank(it.peer)).transpose()?;
        Ok(Incoming { comm: comm.id, source, tag: it.tag.try_into().ok() })
    }

    /// Numbers the request of the action that comes next.
    fn begin(&mut self, request: u64) -> Result<RequestId> {
        let id = self.spare.pop().unwrap_or_else(|| {
            self.requests += 1;
            self.requests - 1
        });
        ensure!(self.pending.insert(request, (id, self.actions.len())).is_none(), UNFINISHED);
        Ok(id)
    }

    fn end(&mut self, request: u64) -> Result<(RequestId, usize)> {
        self.pending.remove(&request).context("it completes a request that never began")
    }

    /// Adds the actions of a call that has returned.
    fn conclude(&mut self) -> Result<()> {
        let (name, records) = (self.call[4..].to_ascii_lowercase(), std::mem::take(&mut self.records));
        let name = name.trim_end_matches('_');
        let begins = |starts: &[&str]| {
            starts.iter().any(|start| {
                name.starts_with(start) || name.strip_prefix('i').is_some_and(|it| it.starts_with(start))
            })
        };
        ensure!(!begins(&BEYOND), "this call cannot be replayed");
        if begins(&COLLECTIVES) && name != "reduce_local" {
            let [Record::Collective { operation, comm, root, sent, received }] = records[..] else {
                bail!("the trace does not describe it as one blocking collective, so it cannot be replayed")
            };
            return self.collective(operation, comm, root, [sent, received]);
        }
        let mode = match () {
            () if begins(&["ssend"]) => SendMode::Synchronous,
            () if begins(&["bsend"]) => SendMode::Buffered,
            () => SendMode::Standard,
        };
        self.findings.polls |= begins(&["test", "probe", "mprobe"]);
        self.findings.makes_communicators |= begins(&MAKERS);
        if name.starts_with("sendrecv") {
            self.findings.empty_sendrecv |= records.is_empty();
            self.findings.full_sendrecv |= !records.is_empty();
        }
        match (name, &records[..]) {
            ("init" | "init_thread", _) => self.actions.push(Action::Init),
            ("finalize", _) => self.actions.push(Action::Finalize),
            (_, &[Record::Send(out), Record::Recv(back)] | &[Record::Recv(back), Record::Send(out)]) => {
                let both = Action::Sendrecv(self.outgoing(out, mode)?, self.incoming(back)?);
                self.actions.push(both);
            }
            _ => self.messages(&records, mode, name == "request_free")?,
        }
        Ok(())
    }

    fn messages(&mut self, records: &[Record], mode: SendMode, frees: bool) -> Result<()> {
        let mut finished = Vec::new();
        for &record in records {
            let action = match record {
                Record::Send(it) => Action::Send(self.outgoing(it, mode)?),
                Record::Recv(it) => Action::Recv(self.incoming(it)?),
                Record::Isend(it, request) => Action::Isend(self.outgoing(it, mode)?, self.begin(request)?),
                // What it receives is told only when it completes.
                Record::IrecvRequest(request) => Action::Irecv(Incoming::default(), self.begin(request)?),
                Record::Irecv(it, request) => {
                    let (known, pattern) = (self.actions.len(), self.incoming(it)?);
                    let (id, mut at) = self.end(request)?;
                    if self.actions.len() > known {
                        // The communicator must be joined before any receive that may be on it.
                        let first = self.pending.values().map(|pending| pending.1).fold(at, usize::min);
                        self.actions[first..].rotate_right(1);
                        self.pending.values_mut().for_each(|pending| pending.1 += 1);
                        at += 1;
                    }
                    ensure!(
                        matches!(self.actions[at], Action::Irecv(..)),
                        "it receives with a send's request"
                    );
                    self.actions[at] = Action::Irecv(pattern, id);
                    finished.push(id);
                    continue;
                }
                Record::IsendComplete(request) => {
                    let (id, at) = self.end(request)?;
                    ensure!(
                        matches!(self.actions[at], Action::Isend(..)),
                        "it does not say what was received"
                    );
                    finished.push(id);
                    continue;
                }
                Record::Cancelled => bail!("a cancelled request cannot be replayed"),
                // Making or freeing a communicator.
                Record::Collective { operation: 17 | 18, .. } => continue,
                _ => bail!("this call cannot be replayed"),
            };
            self.actions.push(action);
        }
        self.spare.extend(&finished);
        self.actions.extend(match finished[..] {
            [] => None,
            [only] => Some(if frees { Action::Free(only) } else { Action::Wait(only) }),
            _ => Some(Action::WaitAll(finished)),
        });
        Ok(())
    }

    fn collective(&mut self, operation: u8, comm: u32, root: u32, [sent, received]: [u64; 2]) -> Result<()> {
        let comm = self.comm(comm)?;
        // With MPI_IN_PLACE, one of the two may be zero.
        let block = || {
            ensure!(
                self.counts_blocks,
                "it is not known how the tool that wrote the trace counts this call's bytes"
            );
            ensure!(sent.max(received) < 1 << 40, "its size is a terabyte or more");
            Ok(Data::bytes(sent.max(received)))
        };
        let vector = || block().map(|data| reduction(Data::of(data.count, &Datatype::UNSIGNED_CHAR)));
        let operation = match operation {
            0 => Collective::Barrier,
            1 => Collective::Bcast { data: block()?, root: comm.rank(root)? },
            2 => Collective::Gather {
                send: Some(block()?),
                receive: Blocks::Regular(block()?),
                root: comm.rank(root)?,
            },
            4 => Collective::Scatter {
                send: Blocks::Regular(block()?),
                receive: Some(block()?),
                root: comm.rank(root)?,
            },
            6 => Collective::Allgather { send: Some(block()?), receive: Blocks::Regular(block()?) },
            8 => Collective::Alltoall {
                send: Some(Blocks::Regular(block()?)),
                receive: Blocks::Regular(block()?),
            },
            11 => Collective::Allreduce(vector()?),
            12 => Collective::Reduce { reduction: vector()?, root: comm.rank(root)? },
            14 => Collective::Scan(vector()?),
            15 => Collective::Exscan(vector()?),
            _ => bail!("OTF2 does not hold the size of each rank's block, so this call cannot be replayed"),
        };
        self.actions.push(Action::Collective {
            comm: comm.id,
            operation: Box::new(operation),
            request: None,
        });
        Ok(())
    }
}
