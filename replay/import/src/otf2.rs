//! OTF2 traces of MPI runs. Time outside MPI's calls becomes bursts, and the calls are made again.

mod collectives;
mod groups;
mod spool;
mod translation;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use maquette_counters::{Compute, Machine, Meters};
use maquette_otf2::{Reader, Record};
use maquette_replay::{Action, Source};
use maquette_smpi::Rank;
use rustc_hash::FxHashSet;

use self::collectives::Counting;
use self::groups::{Groups, comm_id};
use self::spool::{Cursor, Spool, Step};
use self::translation::{Findings, Translation};

/// An OTF2 archive, which is translated into a temporary file and replayed from that.
pub struct Otf2Trace {
    /// The communicators that each rank has yet to join, and its steps.
    ranks: Vec<(Vec<u32>, Cursor)>,
    groups: Groups,
    spool: Spool,
    counting: Counting,
    findings: Findings,
}

impl Otf2Trace {
    /// Whether `path` is named as an archive's anchor file is.
    pub fn is_named(path: &Path) -> bool {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("otf2"))
    }

    /// Reads the archive that has this anchor file.
    pub fn open(anchor: &Path) -> Result<Otf2Trace> {
        Otf2Trace::read(anchor).with_context(|| format!("cannot replay {}", anchor.display()))
    }

    fn read(anchor: &Path) -> Result<Otf2Trace> {
        ensure!(anchor.metadata()?.is_file(), "it is not a regular file");
        let reader = Reader::open(anchor)?;
        let names = reader.definitions()?;
        ensure!(!names.ranks.is_empty(), "it has no MPI ranks");
        ensure!(names.ticks_a_second > 0, "it does not say how fast its clock ticks");
        let mains: FxHashSet<_> = names.ranks.iter().collect();
        for &thread in names.threads.iter().filter(|thread| !mains.contains(thread)) {
            reader.events(thread, |_, record| match record {
                Record::Enter(_) | Record::Leave => Ok(()),
                _ => bail!("location {thread} communicates, but is not the main thread of its rank"),
            })?;
        }
        let counting = match reader.creator()? {
            creator if creator.starts_with("Score-P") => Counting::Totals,
            creator if creator == "Maquette" => Counting::Blocks,
            _ if names.strings.values().any(|text| text == "EZTrace finalize") => Counting::Blocks,
            _ => Counting::Unknown,
        };
        let (mut ranks, mut findings, mut groups, mut spool) =
            (Vec::new(), Findings::default(), Groups::default(), Spool::new()?);
        for (&location, rank) in names.ranks.iter().zip(0..) {
            let start = spool.end();
            let mut translation =
                Translation::new(&names, rank, counting, &mut findings, &mut groups, &mut spool);
            let heard = reader.events(location, |time, record| translation.hear(time, record));
            let comms = heard.and_then(|()| translation.finish()).with_context(|| format!("rank {rank}"))?;
            ranks.push((comms, Cursor::new(start..spool.end())));
        }
        ensure!(
            findings.full_sendrecv || !findings.empty_sendrecv,
            "the tool that wrote it left out the messages of MPI_Sendrecv"
        );
        spool.flush()?;
        Ok(Otf2Trace { ranks, groups, spool, counting, findings })
    }
}

impl Source for Otf2Trace {
    fn ranks(&self) -> u32 {
        self.ranks.len() as u32
    }

    fn next(&mut self, rank: u32) -> Result<Option<Action>> {
        let block = crate::buffering::block(self.ranks.len());
        let (comms, cursor) = &mut self.ranks[rank as usize];
        if let Some(comm) = comms.pop() {
            return Ok(Some(Action::Join { members: self.groups.members(comm), new: comm_id(comm) }));
        }
        let action = |step| match step {
            Step::Action(action) => Ok(action),
            Step::Collective(part, None) => part.action(self.counting, &[part.totals]),
            Step::Collective(part, Some(row)) => part.action(self.counting, &self.spool.row(row, part.size)?),
        };
        self.spool.next(cursor, block)?.map(action).transpose()
    }

    /// As with a live run's measured bursts.
    fn pace(&self, _: u32, player: &Rank, meters: &Meters) -> Result<f64> {
        let measure = player.job().platform().compute.measure;
        Ok(if measure { meters.scale_from(Machine::Unknown, player.index(), 1.0).as_secs_f64() } else { 0.0 })
    }

    fn compute(&self) -> Option<Compute> {
        Some(Compute::Measured)
    }

    fn assumptions(&self) -> Vec<String> {
        let all = [
            (
                true,
                "time outside MPI was computation, and each receive gets the message that it got in the trace",
            ),
            (self.findings.polls, "a test that succeeded is a wait, and other tests and probes take no time"),
            (self.findings.makes_communicators, "making a communicator takes no time"),
            (
                self.findings.hides_in_place,
                "a collective was not in place, unless only that gives whole elements: the trace does not say",
            ),
            (
                self.findings.estimates_blocks,
                "the blocks of MPI_Alltoallv are estimated from each rank's totals, which are all that the trace has",
            ),
        ];
        all.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect()
    }
}
