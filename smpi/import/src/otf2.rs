//! OTF2 traces of MPI runs. Time outside MPI's calls becomes bursts, and the calls are made again.

mod library;
mod translation;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use maquette_counters::{Compute, Meters};
use maquette_replay::{Action, Source};
use maquette_smpi::Rank;
use rustc_hash::FxHashSet;

use self::library::{Reader, Record};
use self::translation::{Findings, Translation};

/// An OTF2 archive, which is read whole before it is replayed.
pub struct Otf2Trace {
    ranks: Vec<std::vec::IntoIter<Action>>,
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
        // Tools differ in whether a collective's size is that of one block or of all.
        let counts_blocks =
            reader.creator()? == "Maquette" || names.strings.values().any(|text| text == "EZTrace finalize");
        let (mut ranks, mut findings) = (Vec::new(), Findings::default());
        for (&location, rank) in names.ranks.iter().zip(0..) {
            let mut translation = Translation::new(&names, rank, counts_blocks, &mut findings);
            let actions = reader.events(location, |time, record| translation.hear(time, record));
            let actions =
                actions.and_then(|()| translation.finish()).with_context(|| format!("rank {rank}"))?;
            ranks.push(actions.into_iter());
        }
        ensure!(
            findings.full_sendrecv || !findings.empty_sendrecv,
            "the tool that wrote it left out the messages of MPI_Sendrecv"
        );
        Ok(Otf2Trace { ranks, findings })
    }
}

impl Source for Otf2Trace {
    fn ranks(&self) -> u32 {
        self.ranks.len() as u32
    }

    fn next(&mut self, rank: u32) -> Result<Option<Action>> {
        Ok(self.ranks[rank as usize].next())
    }

    /// As with a live run's measured bursts.
    fn pace(&self, _: u32, player: &Rank, meters: &Meters) -> Result<f64> {
        let measure = player.job().platform().compute.measure;
        Ok(if measure { meters.scale(player.index(), 1.0).as_secs_f64() } else { 0.0 })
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
        ];
        all.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect()
    }
}
