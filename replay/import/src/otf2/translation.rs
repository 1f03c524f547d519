//! From one rank's records to its actions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use maquette_otf2::{Definitions, Envelope, Gathering, Record};
use maquette_replay::Action;
use maquette_replay::action::{ALONE, Incoming, Name, Outgoing, RequestId, SendMode};
use rustc_hash::FxHashMap;

use super::collectives::{Counting, Operation, Part, Totals};
use super::groups::{Groups, Membership};
use super::spool::{Spool, Step};

/// How the names of collectives begin, after `MPI_` or `MPI_I`.
const COLLECTIVES: [&str; 10] = [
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
];
/// The same for the other calls that take time which their records, if any, do not explain.
const BEYOND: [&str; 8] =
    ["win_", "file_", "intercomm_", "comm_spawn", "psend", "precv", "neighbor_", "comm_connect"];
const MAKERS: [&str; 7] =
    ["comm_dup", "comm_idup", "comm_split", "comm_create", "cart_create", "cart_sub", "graph_create"];
const UNFINISHED: &str = "the trace does not say where an MPI_Isend, MPI_Irecv or other request completes, so it cannot be replayed";

/// What the calls of all ranks show about the trace.
#[derive(Default)]
pub(super) struct Findings {
    /// A call with `MPI_PROC_NULL` has no messages, but nor has any that EZTrace saw.
    pub(super) empty_sendrecv: bool,
    pub(super) full_sendrecv: bool,
    pub(super) polls: bool,
    pub(super) makes_communicators: bool,
    pub(super) hides_in_place: bool,
    pub(super) estimates_blocks: bool,
}

/// What a request is for. The step that began a receive or a collective is told only when that
/// completes, so it has a slot in the spool.
#[derive(Clone, Copy)]
enum Begun {
    Send,
    Receive(u64),
    Collective(u64),
}

pub(super) struct Translation<'a> {
    names: &'a Definitions,
    rank: u32,
    counting: Counting,
    findings: &'a mut Findings,
    groups: &'a mut Groups,
    spool: &'a mut Spool,
    /// The time of the last record.
    time: Option<u64>,
    /// How many regions are open outside the call, and how many from the call inward.
    regions: u32,
    depth: u32,
    call: &'a str,
    records: Vec<Record>,
    comms: FxHashMap<u32, Membership>,
    pending: FxHashMap<u64, (RequestId, Begun)>,
    /// Collectives by their slots, each with its communicator, from the oldest that is not complete.
    collectives: BTreeMap<u64, Option<(u32, Part)>>,
    /// How many rows of totals each communicator has had.
    rows: FxHashMap<u32, usize>,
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
        counting: Counting,
        findings: &'a mut Findings,
        groups: &'a mut Groups,
        spool: &'a mut Spool,
    ) -> Self {
        let (records, comms, pending, collectives, rows, spare) = Default::default();
        Translation {
            names,
            rank,
            counting,
            findings,
            groups,
            spool,
            time: None,
            regions: 0,
            depth: 0,
            call: "",
            records,
            comms,
            pending,
            collectives,
            rows,
            requests: 0,
            spare,
        }
    }

    pub(super) fn hear(&mut self, time: u64, record: Record) -> Result<()> {
        let ticks = time.saturating_sub(self.time.replace(time).unwrap_or(time));
        if self.depth == 0 && ticks > 0 {
            let picos = u128::from(ticks) * 1_000_000_000_000 / u128::from(self.names.ticks_a_second);
            self.push(Action::Burst(picos.try_into().context("its clock leaps by months")?))?;
        }
        match (record, self.depth) {
            (Record::Enter(region), 0) => {
                let found = self
                    .names
                    .regions
                    .get(&region)
                    .and_then(|it| Some((self.names.strings.get(&it.0)?, it.1)));
                let (name, is_own) = found.with_context(|| format!("region {region} is not defined"))?;
                if is_call(name) && !is_own {
                    (self.call, self.depth) = (name, 1);
                } else {
                    self.regions += 1;
                    self.push(Action::Region(name.clone()))?;
                }
            }
            (Record::Leave, 0) => {
                self.regions =
                    self.regions.checked_sub(1).context("it leaves a region that it never entered")?;
                self.push(Action::Leave)?;
            }
            (_, 0) => bail!("it communicates outside any MPI call, at tick {time}"),
            (Record::Enter(_), _) => self.depth += 1,
            (Record::Leave, 1) => {
                self.depth = 0;
                self.push(Action::Call(Name::new(self.call)))?;
                self.conclude().with_context(|| format!("{} at tick {time}", self.call))?;
                self.push(Action::Leave)?;
            }
            (Record::Leave, _) => self.depth -= 1,
            _ => self.records.push(record),
        }
        Ok(())
    }

    /// Gives the communicators that the rank must join before its first step.
    pub(super) fn finish(mut self) -> Result<Vec<u32>> {
        ensure!(self.depth == 0, "the trace ends inside {}", self.call);
        ensure!(self.pending.is_empty(), UNFINISHED);
        (0..self.regions).try_for_each(|_| self.push(Action::Leave))?;
        Ok(self.comms.into_iter().filter(|comm| comm.1.id > ALONE).map(|comm| comm.0).collect())
    }

    fn push(&mut self, action: Action) -> Result<()> {
        self.spool.push(&Step::Action(action))
    }

    fn comm(&mut self, comm: u32) -> Result<&Membership> {
        if !self.comms.contains_key(&comm) {
            self.comms.insert(comm, self.groups.membership(self.names, comm, self.rank)?);
        }
        Ok(&self.comms[&comm])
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

    fn begin(&mut self, request: u64, begun: Begun) -> Result<RequestId> {
        let id = self.spare.pop().unwrap_or_else(|| {
            self.requests += 1;
            self.requests - 1
        });
        ensure!(self.pending.insert(request, (id, begun)).is_none(), UNFINISHED);
        Ok(id)
    }

    fn end(&mut self, request: u64) -> Result<(RequestId, Begun)> {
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
        // A persistent collective is described where it is started.
        if begins(&COLLECTIVES) && name != "reduce_local" && !name.ends_with("_init") {
            ensure!(
                matches!(records[..], [Record::Collective(_) | Record::CollectiveRequest(_)]),
                "the trace does not describe it as one collective, so it cannot be replayed"
            );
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
            ("init" | "init_thread", _) => self.push(Action::Init),
            ("finalize", _) => self.push(Action::Finalize),
            (_, &[Record::Send(out), Record::Recv(back)] | &[Record::Recv(back), Record::Send(out)]) => {
                let both = Action::Sendrecv(self.outgoing(out, mode)?, self.incoming(back)?);
                self.push(both)
            }
            _ => {
                let finished =
                    records.iter().filter_map(|&record| self.communicate(record, mode).transpose());
                let finished = finished.collect::<Result<Vec<_>>>()?;
                self.spare.extend(&finished);
                match finished[..] {
                    [] => Ok(()),
                    [only] if name == "request_free" => self.push(Action::Free(only)),
                    [only] => self.push(Action::Wait(only)),
                    _ => self.push(Action::WaitAll(finished)),
                }
            }
        }
    }

    /// Takes in one record of a call. Gives the request that it completes, if any.
    fn communicate(&mut self, record: Record, mode: SendMode) -> Result<Option<RequestId>> {
        let action = match record {
            Record::Send(it) => Action::Send(self.outgoing(it, mode)?),
            Record::Recv(it) => Action::Recv(self.incoming(it)?),
            Record::Isend(it, request) => {
                Action::Isend(self.outgoing(it, mode)?, self.begin(request, Begun::Send)?)
            }
            Record::IrecvRequest(request) => {
                let slot = self.spool.reserve()?;
                return self.begin(request, Begun::Receive(slot)).map(|_| None);
            }
            Record::CollectiveRequest(request) => {
                let slot = self.spool.reserve()?;
                self.collectives.insert(slot, None);
                return self.begin(request, Begun::Collective(slot)).map(|_| None);
            }
            // Making or freeing a communicator.
            Record::Collective(Gathering { operation: 17 | 18, .. }) => return Ok(None),
            Record::Collective(it) => {
                let slot = self.spool.reserve()?;
                return self.collective(slot, it, None).map(|()| None);
            }
            Record::Irecv(_, request)
            | Record::IsendComplete(request)
            | Record::CollectiveComplete(_, request)
            | Record::Cancelled(request) => return self.complete(record, request).map(Some),
            Record::Enter(_) | Record::Leave => return Ok(None),
        };
        self.push(action).map(|()| None)
    }

    fn complete(&mut self, record: Record, request: u64) -> Result<RequestId> {
        let (id, begun) = self.end(request)?;
        let (slot, action) = match (record, begun) {
            (Record::IsendComplete(_), Begun::Send) => return Ok(id),
            (Record::Irecv(it, _), Begun::Receive(slot)) => (slot, Action::Irecv(self.incoming(it)?, id)),
            (Record::Cancelled(_), Begun::Receive(slot)) => (slot, Action::Completed(id)),
            (Record::CollectiveComplete(Gathering { operation: 17, .. }, _), Begun::Collective(slot)) => {
                self.collectives.remove(&slot);
                self.settle()?;
                (slot, Action::Completed(id))
            }
            (Record::CollectiveComplete(it, _), Begun::Collective(slot)) => {
                return self.collective(slot, it, Some(id)).map(|()| id);
            }
            (Record::Cancelled(_), _) => bail!("a cancelled send cannot be replayed"),
            _ => bail!("a request ends as another kind than it began"),
        };
        self.spool.fill(slot, &Step::Action(action)).map(|()| id)
    }

    fn collective(&mut self, slot: u64, it: Gathering, request: Option<RequestId>) -> Result<()> {
        let operation = Operation::numbered(it.operation).context("this call cannot be replayed")?;
        let (comm, totals) = (self.comm(it.comm)?, Totals { sent: it.sent, received: it.received });
        let root = if operation.has_root() { comm.rank(it.root)? } else { 0 };
        let part = Part { operation, comm: comm.id, rank: comm.own, size: comm.size, root, totals, request };
        part.check(self.counting)?;
        self.findings.hides_in_place |= self.counting == Counting::Totals && operation.may_hide_in_place();
        self.findings.estimates_blocks |= operation == Operation::Alltoallv;
        self.collectives.insert(slot, Some((it.comm, part)));
        self.settle()
    }

    /// Fills in collectives in the order in which they began, since that is the same at all members.
    fn settle(&mut self) -> Result<()> {
        while let Some((&slot, &Some((comm, part)))) = self.collectives.first_key_value() {
            let row = part.needs_others(self.counting).then(|| {
                let count = self.rows.entry(comm).or_default();
                *count += 1;
                self.spool.tabulate(comm, *count - 1, &part)
            });
            self.spool.fill(slot, &Step::Collective(part, row.transpose()?))?;
            self.collectives.pop_first();
        }
        Ok(())
    }
}
