//! SimGrid's time-independent traces: a file of actions for each rank, with sizes in bytes.
//!
//! Every receive is written with the message that it got. A non-blocking one learns that later, so
//! its line is left blank, and filled in then. Until the run ends, all ranks' blocks go to one spool.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use maquette_sim_core::{Event, Message, Observer, Participation, Place, RegionKind, TaskId, Time};

/// How much of a rank's file is kept in memory.
const BLOCK: usize = 1 << 13;
/// Calls whose timing the format cannot describe, by how their names begin.
const BEYOND: [&str; 7] =
    ["MPI_Ssend", "MPI_Issend", "MPI_Bsend", "MPI_Ibsend", "MPI_Request_free", "MPI_Win_", "MPI_File_"];

/// What a call has done.
enum Step {
    Send(Message),
    Post(u32),
    Receive(Message),
    Finish(u32),
}

struct Pending {
    request: u32,
    /// Its source, destination and tag, once they are known.
    key: (u32, u32, i32),
    /// Where its line is in the file.
    offset: u64,
}

#[derive(Default)]
struct Script {
    /// The flops a second of its host.
    speed: f64,
    text: Vec<u8>,
    flushed: u64,
    /// Where each block that has been flushed starts, in its file and in the spool.
    blocks: Vec<(u64, u64)>,
    /// The name of the call that it is in, and how deep in regions from there.
    call: String,
    depth: u32,
    is_collective: bool,
    steps: Vec<Step>,
    pending: Vec<Pending>,
}

struct Spool {
    file: File,
    length: u64,
}

/// Writes a time-independent trace.
pub struct TimeIndependent {
    spool: Spool,
    ranks: Vec<Script>,
    failure: Option<io::Error>,
}

fn beyond(rank: u32, what: &str) -> io::Error {
    io::Error::other(format!("a time-independent trace cannot hold rank {rank}'s {what}; use --record"))
}

impl TimeIndependent {
    /// Starts a trace, given the flops a second of each rank's host. `spool` is a file for its own use.
    pub fn new(spool: File, speeds: impl Iterator<Item = f64>) -> TimeIndependent {
        let start =
            |(rank, speed)| Script { speed, text: format!("{rank} init\n").into(), ..Script::default() };
        TimeIndependent {
            spool: Spool { file: spool, length: 0 },
            ranks: speeds.enumerate().map(start).collect(),
            failure: None,
        }
    }

    /// The name of a rank's file.
    pub fn file_name(rank: u32) -> String {
        format!("rank-{rank}.txt")
    }

    /// Whether the spool could not be written.
    pub fn has_failed(&self) -> bool {
        self.failure.as_ref().is_some_and(|error| error.raw_os_error().is_some())
    }

    /// Makes `folder` with a file for each rank, or says what they could not hold.
    pub fn finish(&mut self, folder: &Path) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        fs::create_dir(folder)?;
        let mut block = Vec::new();
        self.ranks.iter_mut().zip(0..).try_for_each(|(script, rank)| {
            let mut file = File::create(folder.join(TimeIndependent::file_name(rank)))?;
            let ends = script.blocks.iter().skip(1).map(|block| block.0).chain([script.flushed]);
            for (&(start, spooled), end) in script.blocks.iter().zip(ends) {
                block.resize((end - start) as usize, 0);
                self.spool.file.read_exact_at(&mut block, spooled)?;
                file.write_all(&block)?;
            }
            writeln!(script.text, "{rank} finalize")?;
            file.write_all(&script.text)
        })
    }
}

impl Observer for TimeIndependent {
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>) {
        if self.failure.is_none() && place.task != TaskId::NONE {
            let rank = place.locality;
            self.failure = self.ranks[rank as usize].hear(&mut self.spool, rank, time, event).err();
        }
    }
}

impl Script {
    fn flush(&mut self, spool: &mut Spool) -> io::Result<()> {
        spool.file.write_all_at(&self.text, spool.length)?;
        self.blocks.push((self.flushed, spool.length));
        spool.length += self.text.len() as u64;
        self.flushed += self.text.len() as u64;
        self.text.clear();
        Ok(())
    }

    fn hear(&mut self, spool: &mut Spool, rank: u32, time: Time, event: &Event<'_>) -> io::Result<()> {
        let refuse = |detail: &str| Err(beyond(rank, &format!("{}{detail}", self.call)));
        match *event {
            Event::Enter { name, kind: RegionKind::Call, .. } if self.depth == 0 => {
                if BEYOND.iter().any(|start| name.starts_with(start)) {
                    return Err(beyond(rank, name));
                }
                name.clone_into(&mut self.call);
                (self.depth, self.is_collective) = (1, false);
            }
            Event::Enter { .. } if self.depth > 0 => self.depth += 1,
            Event::Leave if self.depth > 0 => {
                self.depth -= 1;
                if self.depth == 0 {
                    self.conclude(spool, rank)?;
                }
            }
            Event::Computed { since, .. } => {
                writeln!(self.text, "{rank} compute {:.3}", (time - since).as_secs_f64() * self.speed)?
            }
            Event::Slept { since } => writeln!(self.text, "{rank} sleep {}", (time - since).as_secs_f64())?,
            Event::New { .. } => return Err(beyond(rank, "tasks or threads")),
            // SimGrid has its own setting for a barrier here.
            _ if self.call == "MPI_Finalize" => {}
            Event::Spawn { .. } => return refuse(""),
            Event::Finish { cancelled: true, .. } => return refuse(" of a cancelled request"),
            Event::Collective(Participation { team: 1.., .. }) | Event::Send(Message { team: 1.., .. }) => {
                return refuse(" on a communicator other than MPI_COMM_WORLD");
            }
            Event::Collective(part) => {
                let Some(arguments) = arguments(&part).filter(|_| !self.call.starts_with("MPI_Comm_")) else {
                    return refuse("");
                };
                self.is_collective = true;
                writeln!(self.text, "{rank} {arguments}")?;
            }
            _ if self.is_collective => {}
            Event::Send(Message { internal: true, .. }) => return refuse(""),
            Event::Send(message) if message.bytes > i32::MAX as u64 => return refuse(" of 2 GiB or more"),
            Event::Send(message) => self.steps.push(Step::Send(message)),
            Event::Post { request, .. } => self.steps.push(Step::Post(request)),
            Event::Receive(message) => self.steps.push(Step::Receive(message)),
            Event::Finish { request, .. } => self.steps.push(Step::Finish(request)),
            _ => {}
        }
        if self.text.len() > BLOCK { self.flush(spool) } else { Ok(()) }
    }

    /// Writes the messages of a call that has returned.
    fn conclude(&mut self, spool: &mut Spool, rank: u32) -> io::Result<()> {
        let line =
            |action: &str, it: &Message| format!("{rank} {action} {} {} {}", it.peer, it.tag, it.bytes);
        match &self.steps[..] {
            [Step::Send(it), Step::Finish(_)] => writeln!(self.text, "{}", line("send", it))?,
            [Step::Post(_), Step::Receive(it), Step::Finish(_)] => {
                writeln!(self.text, "{}", line("recv", it))?
            }
            steps => {
                let mut waits = Vec::new();
                for step in steps {
                    let offset = self.flushed + self.text.len() as u64;
                    let find =
                        |request| self.pending.iter().position(|pending| Some(pending.request) == request);
                    match *step {
                        Step::Send(it) => {
                            writeln!(self.text, "{}", line("isend", &it))?;
                            let key = (rank, it.peer, it.tag);
                            self.pending.extend(it.request.map(|request| Pending { request, key, offset }));
                        }
                        Step::Post(request) => {
                            // Room for a rank of eight digits, and a tag and a size of ten.
                            writeln!(self.text, "{rank} irecv {:30}", "")?;
                            self.pending.push(Pending { request, key: Default::default(), offset });
                        }
                        Step::Receive(it) => {
                            let at = find(it.request).ok_or_else(|| beyond(rank, &self.call))?;
                            let (pending, line) = (&mut self.pending[at], line("irecv", &it));
                            pending.key = (it.peer, rank, it.tag);
                            match pending.offset.checked_sub(self.flushed) {
                                Some(at) => {
                                    self.text[at as usize..][..line.len()].copy_from_slice(line.as_bytes())
                                }
                                None => {
                                    let (start, spooled) = self.blocks
                                        [self.blocks.partition_point(|block| block.0 <= pending.offset) - 1];
                                    spool
                                        .file
                                        .write_all_at(line.as_bytes(), spooled + pending.offset - start)?
                                }
                            }
                        }
                        Step::Finish(request) => {
                            waits.extend(find(Some(request)).map(|at| self.pending.remove(at).key))
                        }
                    }
                }
                if waits.len() > 1 && self.pending.is_empty() {
                    writeln!(self.text, "{rank} waitall {}", waits.len())?;
                } else {
                    waits.iter().try_for_each(|(from, to, tag)| {
                        writeln!(self.text, "{rank} wait {from} {to} {tag}")
                    })?;
                }
            }
        }
        self.steps.clear();
        self.is_collective = false;
        if self.call == "MPI_Finalize" && !self.pending.is_empty() {
            return Err(beyond(rank, "request that is never completed"));
        }
        Ok(())
    }
}

/// A collective's action and its arguments, if the event tells them all.
fn arguments(part: &Participation<'_>) -> Option<String> {
    let (name, root) = (part.name, part.root.unwrap_or(0));
    let bytes = part.bytes.filter(|bytes| *bytes <= i32::MAX as u64);
    Some(match name {
        "barrier" => name.to_owned(),
        "bcast" => format!("{name} {} {root}", bytes?),
        "reduce" => format!("{name} {} 0 {root}", bytes?),
        "allreduce" | "scan" | "exscan" => format!("{name} {} 0", bytes?),
        "gather" | "scatter" => format!("{name} {0} {0} {root}", bytes?),
        "allgather" | "alltoall" => format!("{name} {0} {0}", bytes?),
        _ => return None,
    })
}
