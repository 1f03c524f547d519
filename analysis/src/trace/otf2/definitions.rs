//! An archive's global definitions. Each kind is numbered from zero without gaps, and comes before
//! whatever refers to it. Ranks that are not traced are left out, of communicators too.

use std::io;

use indexmap::{IndexMap, IndexSet};
use maquette_otf2::{Attribute, Definer, GroupKind, Paradigm, Role, UNDEFINED};
use maquette_sim_core::RegionKind;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::paths::{CALL_SITE, GUID, PARENT_GUID, Sources};
use crate::trace::record::{Definitions, Region, Track, stem};

const WORLD: u64 = 0;
const SELF: u64 = 1;

/// In the order of OTF2's numbers for them, with their roles.
const COLLECTIVES: [(&str, Role); 17] = [
    ("Barrier", Role::Barrier),
    ("Bcast", Role::OneToAll),
    ("Gather", Role::AllToOne),
    ("Gatherv", Role::AllToOne),
    ("Scatter", Role::OneToAll),
    ("Scatterv", Role::OneToAll),
    ("Allgather", Role::AllToAll),
    ("Allgatherv", Role::AllToAll),
    ("Alltoall", Role::AllToAll),
    ("Alltoallv", Role::AllToAll),
    ("Alltoallw", Role::AllToAll),
    ("Allreduce", Role::AllToAll),
    ("Reduce", Role::AllToOne),
    ("Reduce_scatter", Role::AllToAll),
    ("Scan", Role::OtherCollective),
    ("Exscan", Role::OtherCollective),
    ("Reduce_scatter_block", Role::AllToAll),
];

/// A call's collective operation, and its role if it is one of those above. The next two numbers
/// stand for making and for destroying a communicator, a window or a file.
pub(super) fn collective(call: &str) -> (u8, Option<Role>) {
    let found = COLLECTIVES.iter().position(|known| known.0 == stem(call));
    let destroys = ["_free", "_close", "_disconnect"].iter().any(|end| call.ends_with(end));
    (
        found.unwrap_or(COLLECTIVES.len() + usize::from(destroys)) as u8,
        found.map(|index| COLLECTIVES[index].1),
    )
}

/// What a rank sends and what it receives, in a call whose blocks have `bytes`.
pub(super) fn sizes(call: &str, is_root: bool, bytes: u64) -> [u64; 2] {
    match (collective(call).1, is_root) {
        (Some(Role::OneToAll), false) => [0, bytes],
        (Some(Role::AllToOne), false) => [bytes, 0],
        (_, true) if stem(call) == "Bcast" => [bytes, 0],
        _ => [bytes; 2],
    }
}

fn role_and_paradigm(region: &Region) -> (Role, Paradigm) {
    let name = stem(&region.name).to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match region.kind {
        RegionKind::Task => (Role::Task, Paradigm::User),
        RegionKind::User => (Role::Code, Paradigm::User),
        RegionKind::Call if !region.name.starts_with("MPI_") => (Role::Function, Paradigm::User),
        RegionKind::Call if has(&["send", "recv"]) => (Role::PointToPoint, Paradigm::Mpi),
        RegionKind::Call if has(&["file_"]) => (Role::File, Paradigm::Mpi),
        RegionKind::Call
            if has(&["win_", "accumulate"]) || ["put", "get", "rput", "rget"].contains(&&*name) =>
        {
            (Role::OneSided, Paradigm::Mpi)
        }
        RegionKind::Call => (collective(&region.name).1.unwrap_or(Role::Function), Paradigm::Mpi),
    }
}

/// A communicator's traced members, on each side, and each one's rank among them.
struct Comm {
    sides: [Vec<u64>; 2],
    rank_of: FxHashMap<u32, u32>,
}

/// What the records of an archive have referred to.
pub(super) struct Catalog<'a> {
    pub(super) names: &'a Definitions,
    ranks: &'a [(u32, String)],
    comms: IndexMap<u64, Comm, FxBuildHasher>,
}

impl<'a> Catalog<'a> {
    pub(super) fn new(names: &'a Definitions, ranks: &'a [(u32, String)]) -> Self {
        let mut catalog = Catalog { names, ranks, comms: IndexMap::default() };
        catalog.comm(WORLD);
        catalog
    }

    /// A rank's place among the traced ones, if it is one.
    pub(super) fn position(&self, rank: u32) -> u32 {
        self.ranks.binary_search_by_key(&rank, |traced| traced.0).map_or(UNDEFINED, |index| index as u32)
    }

    fn comm(&mut self, team: u64) -> (u32, &Comm) {
        let index = self.comms.get_index_of(&team).unwrap_or_else(|| {
            let sides = match self.names.teams.get(&team) {
                Some(sides) => sides.clone(),
                None if team == SELF => Default::default(),
                None => [self.ranks.iter().map(|traced| traced.0).collect(), Vec::new()],
            };
            let sides = sides.map(|side| {
                side.into_iter().filter(|&rank| self.position(rank) != UNDEFINED).collect::<Vec<_>>()
            });
            let rank_of = sides.iter().flat_map(|side| side.iter().copied().zip(0..)).collect();
            let sides = sides.map(|side| side.into_iter().map(|rank| self.position(rank).into()).collect());
            self.comms.insert_full(team, Comm { sides, rank_of }).0
        });
        (index as u32, &self.comms[index])
    }

    /// A team's number in the archive, and the rank in it of a rank of the world.
    pub(super) fn peer(&mut self, team: u64, peer: u32) -> (u32, u32) {
        let (number, comm) = self.comm(team);
        (number, if team == SELF { 0 } else { comm.rank_of.get(&peer).copied().unwrap_or(UNDEFINED) })
    }

    /// The same for the root of a collective that `rank` took part in.
    pub(super) fn root(&mut self, team: u64, rank: u32, root: Option<u64>) -> (u32, u32) {
        let in_world = |root: u64| match self.names.teams.get(&team) {
            Some([members, _]) => members.get(root as usize).copied(),
            None => Some(if team == SELF { rank } else { root as u32 }),
        };
        match root.and_then(in_world) {
            Some(root) => self.peer(team, root),
            None => (self.comm(team).0, UNDEFINED),
        }
    }

    /// Writes them all. Each location comes with its number of records.
    pub(super) fn write(
        &self,
        to: &Definer<'_>,
        sources: &Sources,
        locations: &[(Track, u64)],
        end: u64,
    ) -> io::Result<()> {
        let mut strings: IndexSet<String> = IndexSet::new();
        let mut string = |text: &str| -> io::Result<u32> {
            let (index, is_new) = strings.insert_full(text.to_owned());
            if is_new { to.string(index as u32, text) } else { Ok(()) }.map(|()| index as u32)
        };
        to.clock(end)?;
        let blank = string("")?;
        to.attribute(GUID, string("GUID")?, string("The task")?, Attribute::NUMBER)?;
        to.attribute(
            PARENT_GUID,
            string("Parent GUID")?,
            string("The task that created it, or 0")?,
            Attribute::NUMBER,
        )?;
        to.attribute(
            CALL_SITE,
            string("SOURCE_CODE_LOCATION")?,
            string("Where the region is entered from")?,
            Attribute::LINE,
        )?;
        for (number, (file, line)) in (0..).zip(&sources.lines) {
            to.line(number, string(file)?, *line)?;
        }
        to.node(0, string("simulated machine")?, string("machine")?, UNDEFINED)?;
        let mut hosts: IndexSet<&str> = IndexSet::new();
        for (group, (rank, host)) in (0..).zip(self.ranks) {
            let (index, is_new) = hosts.insert_full(host);
            if is_new {
                to.node(index as u32 + 1, string(host)?, string("node")?, 0)?;
            }
            to.process(group, string(&format!("rank {rank}"))?, index as u32 + 1)?;
        }
        for (number, &(track, records)) in (0..).zip(locations) {
            to.location(
                number,
                string(&track.label())?,
                track.worker.is_some(),
                records,
                self.position(track.rank),
            )?;
        }
        for (number, region) in (0..).zip(&self.names.regions) {
            to.region(number, string(&region.name)?, blank, role_and_paradigm(region), (blank, 0, 0))?;
        }
        for (number, (name, extent)) in (self.names.regions.len() as u32..).zip(&sources.functions) {
            let (file, first, last) = extent.clone().unwrap_or_default();
            let kind = (Role::Function, Paradigm::Compiler);
            to.region(number, string(name)?, blank, kind, (string(&file)?, first, last))?;
        }
        for (number, counter) in (0..).zip(&self.names.counters) {
            to.metric(number, string(&counter.name)?, blank, counter.accumulates)?;
        }
        let mut groups = 0..;
        let mut group = |kind, members: &[u64]| {
            let number = groups.next().unwrap_or(UNDEFINED);
            to.group(number, blank, kind, members).map(|()| number)
        };
        group(GroupKind::Locations, &self.comms[0].sides[0])?;
        for (number, (&team, comm)) in (0..).zip(&self.comms) {
            let first =
                group(if team == SELF { GroupKind::Alone } else { GroupKind::Ranks }, &comm.sides[0])?;
            let is_inter = self.names.teams.get(&team).is_some_and(|[_, others]| !others.is_empty());
            let second = is_inter.then(|| group(GroupKind::Ranks, &comm.sides[1])).transpose()?;
            let name = match team {
                WORLD => "MPI_COMM_WORLD".to_owned(),
                SELF => "MPI_COMM_SELF".to_owned(),
                _ => format!("communicator {team}"),
            };
            to.comm(number, string(&name)?, first, second)?;
        }
        Ok(())
    }
}
