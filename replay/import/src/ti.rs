//! SimGrid's time-independent traces: a line `rank action arguments` for each step of each rank.

mod collectives;
mod index;
mod lines;
mod pending;
mod words;

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use maquette_counters::{Compute, Meters, Work};
use maquette_replay::action::{Incoming, Name, Outgoing, SendMode, WORLD};
use maquette_replay::{Action, Source};
use maquette_smpi::Rank;

use self::lines::Lines;
use self::pending::{Key, Pending};
use self::words::{BYTE, DOUBLE, Words, shown};

/// A `compute` becomes a burst on a host of this speed, which the pace then scales.
const NOMINAL_SPEED: f64 = 1e9;
const PICOS_A_SECOND: f64 = 1e12;

/// What the lines of one rank have led to.
#[derive(Default)]
struct Script {
    /// The actions of its last line that have not been given yet.
    queue: VecDeque<Action>,
    pending: Pending,
    /// The request that it tested last.
    tested: Key,
    counts_doubles: bool,
    finalized: bool,
}

/// A time-independent trace, which is read as it is replayed.
pub struct TiTrace {
    ranks: Vec<(Lines, Script)>,
    /// Since the last that succeeded. As in SimGrid, one count serves all ranks.
    failed_tests: u32,
}

impl TiTrace {
    /// Whether a file begins as text does, in any encoding that has a byte-order mark.
    pub fn may_be_one(path: &Path) -> bool {
        let mut start = Vec::new();
        let read =
            path.is_file() && File::open(path).and_then(|file| file.take(16).read_to_end(&mut start)).is_ok();
        let is_text = start.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
        read && (is_text || matches!(start[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]))
    }

    /// Opens an index, or one file with the lines of all ranks.
    pub fn open(index: &Path) -> Result<TiTrace> {
        let files = index::open(index)?;
        Ok(TiTrace {
            ranks: files.into_iter().map(|lines| (lines, Script::default())).collect(),
            failed_tests: 0,
        })
    }
}

impl Source for TiTrace {
    fn ranks(&self) -> u32 {
        self.ranks.len() as u32
    }

    fn next(&mut self, rank: u32) -> Result<Option<Action>> {
        let ranks = self.ranks();
        let (lines, script) = &mut self.ranks[rank as usize];
        while script.queue.is_empty() {
            let Some(line) = lines.next()? else {
                ensure!(
                    script.finalized,
                    "{}: rank {rank} ends without `finalize`: the trace may have been cut short",
                    lines.place()
                );
                return Ok(None);
            };
            if !index::is_blank(line) {
                let usual_type = if script.counts_doubles { DOUBLE } else { BYTE };
                let mut words = Words { rest: line, ranks, usual_type };
                let read = words.rank().and_then(|owner| match owner == rank {
                    true => script.read(rank, &mut words, self.failed_tests),
                    false => {
                        bail!("the line is rank {owner}'s, but the index gives this file to rank {rank}")
                    }
                });
                read.map_err(|error| anyhow!("{}: {error}", lines.place()))?;
            }
        }
        Ok(script.queue.pop_front())
    }

    fn tested(&mut self, rank: u32, complete: bool) {
        self.failed_tests = if complete { 0 } else { self.failed_tests.saturating_add(1) };
        if complete {
            let script = &mut self.ranks[rank as usize].1;
            let request = script.pending.end(script.tested).expect("it is pending");
            script.queue.push_front(Action::Wait(request));
        }
    }

    fn compute(&self) -> Option<Compute> {
        Some(Compute::Measured)
    }

    fn pace(&self, _: u32, player: &Rank, _: &Meters) -> Result<f64> {
        let platform = player.job().platform();
        Ok(if platform.compute.measure {
            NOMINAL_SPEED / platform.topology.host(player.host()).speed
        } else {
            0.0
        })
    }

    fn assumptions(&self) -> Vec<String> {
        vec![
            "the traced program used only MPI_COMM_WORLD, and would make the same calls at any timing".into(),
        ]
    }
}

fn key(words: &mut Words<'_>) -> Result<Key> {
    Ok((words.source()?, words.rank()?, words.tag()?))
}

fn flops(flops: f64) -> Action {
    Action::Work(Box::new(Work::new().flops(flops)))
}

impl Script {
    #[inline]
    fn call(&mut self, name: &'static str, action: Action) {
        self.queue.push_back(Action::Call(Name(name)));
        self.queue.push_back(action);
        self.queue.push_back(Action::Leave);
    }

    fn wait_all(&mut self) {
        let requests = self.pending.end_all();
        if !requests.is_empty() {
            self.call("MPI_Waitall", Action::WaitAll(requests));
        }
    }

    /// Queues the actions of a line, whose rank has been read.
    fn read(&mut self, rank: u32, words: &mut Words<'_>, failed_tests: u32) -> Result<()> {
        let (written, mut lowered) = (words.word(), [0; 16]);
        let action = &mut lowered[..written.len().min(16)];
        action.iter_mut().zip(written).for_each(|(to, from)| *to = from.to_ascii_lowercase());
        let action = &*action;
        ensure!(
            !self.finalized || matches!(action, b"compute" | b"sleep" | b"location"),
            "`{}` comes after `finalize`",
            shown(written)
        );
        match action {
            b"compute" => {
                let amount = words.amount("flops")?;
                let picos = amount * (PICOS_A_SECOND / NOMINAL_SPEED);
                self.queue.push_back(if picos < 1e19 {
                    Action::Burst((picos + 0.5) as u64)
                } else {
                    flops(amount)
                });
            }
            b"send" | b"isend" | b"ssend" | b"issend" | b"bsend" | b"ibsend" => {
                let (name, mode) = match action {
                    b"send" => ("MPI_Send", SendMode::Standard),
                    b"isend" => ("MPI_Isend", SendMode::Standard),
                    b"ssend" => ("MPI_Ssend", SendMode::Synchronous),
                    b"issend" => ("MPI_Issend", SendMode::Synchronous),
                    b"bsend" => ("MPI_Bsend", SendMode::Buffered),
                    _ => ("MPI_Ibsend", SendMode::Buffered),
                };
                let (dest, tag) = (words.rank()?, words.tag()?.context("a send cannot have any tag")?);
                let message =
                    Outgoing { comm: WORLD, dest, tag, bytes: words.count()? * words.size()?, mode };
                let send = match action[0] {
                    b'i' => Action::Isend(message, self.pending.begin((Some(rank), dest, Some(tag)))),
                    _ => Action::Send(message),
                };
                self.call(name, send);
            }
            b"recv" | b"irecv" => {
                let pattern = Incoming { comm: WORLD, source: words.source()?, tag: words.tag()? };
                if (words.room()?, words.code()?).0 < 0 {
                    self.call("MPI_Probe", Action::Probe(pattern));
                }
                if action == b"recv" {
                    self.call("MPI_Recv", Action::Recv(pattern));
                } else {
                    let request = self.pending.begin((pattern.source, rank, pattern.tag));
                    self.call("MPI_Irecv", Action::Irecv(pattern, request));
                }
            }
            b"sendrecv" => {
                let (count, dest, _, source) =
                    (words.count()?, words.rank()?, words.room()?, words.source()?);
                let (bytes, _) = (count * words.size()?, words.code()?);
                let message = Outgoing { comm: WORLD, dest, bytes, ..Outgoing::default() };
                self.call(
                    "MPI_Sendrecv",
                    Action::Sendrecv(message, Incoming { comm: WORLD, source, tag: Some(0) }),
                );
            }
            // The request may be gone already, since `waitall` takes all.
            b"wait" => {
                if let Some(request) = self.pending.end(key(words)?) {
                    self.call("MPI_Wait", Action::Wait(request));
                }
            }
            b"test" => {
                self.tested = key(words)?;
                if let Some(request) = self.pending.find(self.tested) {
                    self.call("MPI_Test", Action::Test { request, polls: failed_tests.saturating_add(1) });
                }
            }
            b"waitall" => {
                words.word();
                self.wait_all();
            }
            b"init" => {
                self.counts_doubles = !words.word().is_empty();
                self.call("MPI_Init", Action::Init);
            }
            b"finalize" => {
                self.wait_all();
                self.finalized = true;
                self.call("MPI_Finalize", Action::Finalize);
            }
            b"sleep" => self
                .queue
                .push_back(Action::Sleep((words.amount("seconds")? * PICOS_A_SECOND).round() as u64)),
            b"location" | b"comm_size" | b"comm_split" | b"comm_dup" => words.rest = &[],
            b"" => bail!("expected an action, but the line ends"),
            _ => {
                let Some((name, operation, work)) = collectives::parse(action, rank, words)? else {
                    bail!(
                        "the action `{}` cannot be replayed; record the program with --record",
                        shown(written)
                    )
                };
                self.call(
                    name,
                    Action::Collective { comm: WORLD, operation: Box::new(operation), request: None },
                );
                self.queue.extend((work > 0.0).then(|| flops(work)));
            }
        }
        words.end()
    }
}
