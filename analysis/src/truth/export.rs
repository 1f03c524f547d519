//! From the sums of a run to its truth file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use maquette_sim_core::{
    Event, Kernel, LinkId, NetworkModel, Observer, Place, Sharing, Span, Time, Topology,
};
use rustc_hash::FxHashMap;

use super::ledger::{Loss, Site};
use super::strand::StrandId;
use super::*;
use crate::Contexts;
use crate::clock::picos;
use crate::unfinished::unfinished;

/// What the truth needs to know of a run beyond its events.
pub struct Facts<'a> {
    /// The kernel that ran it.
    pub kernel: &'a Kernel,
    /// Its network.
    pub network: &'a NetworkModel,
    /// When it ended.
    pub end: Time,
    /// Each rank's number of workers, and the time that they spent between tasks.
    pub workers: Vec<(u32, Span)>,
    /// Whether its ranks ran a task runtime.
    pub has_tasks: bool,
    /// The ranks that were asleep then.
    pub asleep: Vec<u32>,
    /// Why it did not reach its end.
    pub failure: Option<String>,
    /// What the platform did on purpose.
    pub injected: Vec<String>,
}

/// Numbers paths by their text: two addresses on one line are one path.
struct Paths<'a> {
    contexts: &'a Contexts,
    texts: IndexSet<Vec<String>>,
    known: FxHashMap<Context, usize>,
}

impl Paths<'_> {
    fn number(&mut self, context: Context) -> usize {
        *self.known.entry(context).or_insert_with(|| self.texts.insert_full(self.contexts.path(context)).0)
    }
}

/// A map's entries in the order of their keys, so that paths get the same numbers every time.
fn sorted<K: Ord + Copy, V: Copy>(map: &FxHashMap<K, V>) -> BTreeMap<K, V> {
    map.iter().map(|(&key, &value)| (key, value)).collect()
}

impl Truth {
    /// Ends the observation. Tasks that never ended count as far as they got.
    pub fn conclude(&mut self, facts: Facts<'_>) -> Document {
        self.stop_the_rest(&facts);
        let transfers = self.split_transfers(&**facts.kernel.topology(), facts.network);
        let links = self.link_loads(&facts);
        let ranks = self.rank_times(&facts);
        let contexts = self.contexts.borrow();
        let mut paths = Paths { contexts: &contexts, texts: IndexSet::new(), known: FxHashMap::default() };

        let mut waits = BTreeMap::<_, (u64, u64)>::new();
        for ((site, pattern, cause), (count, time)) in sorted(&self.ledger.waits) {
            let key = (
                site.rank,
                pattern,
                paths.number(site.context),
                cause.map(|cause| (cause.rank, paths.number(cause.context))),
            );
            let sums = waits.entry(key).or_default();
            *sums = (sums.0 + count, sums.1 + time.as_picos());
        }
        let waits = waits.into_iter().map(|((rank, pattern, path, cause), (count, time))| {
            let (cause_rank, cause_path) = cause.unzip();
            Wait { pattern, rank, path, cause_rank, cause_path, count, time }
        });
        let (timestamp_waits, exact_waits) = waits.partition(|wait| wait.pattern.is_from_timestamps());

        let mut delays = BTreeMap::<_, Loss>::new();
        for (doing, loss) in sorted(&self.ledger.delays) {
            *delays.entry((doing.rank, paths.number(doing.context), doing.activity)).or_default() += loss;
        }
        let delays = delays.into_iter().map(|((rank, path, activity), loss)| {
            let idled = if facts.has_tasks { loss.own + loss.others } else { loss.own };
            Delay { rank, path, activity, time: loss.wait.as_picos(), idled: idled.as_picos() }
        });
        let mut delay_costs: Vec<Delay> = delays.filter(|delay| delay.time > 0).collect();
        delay_costs.sort_by_key(|delay| Reverse(delay.time));

        let critical_path =
            self.critical_path(&mut paths, ranks.iter().map(|rank| u64::from(rank.workers)).sum());
        Document {
            truth_version: TRUTH_VERSION,
            failure: facts.failure,
            duration: picos(facts.end),
            injected: facts.injected,
            efficiency: efficiency(&ranks, picos(facts.end), self.ideal_end.as_picos()),
            ranks,
            paths: paths.texts.into_iter().collect(),
            timestamp_waits,
            exact_waits,
            delay_costs,
            critical_path,
            links,
            transfers,
        }
    }

    fn stop_the_rest(&mut self, facts: &Facts<'_>) {
        let end = facts.end;
        let tasks = self.strands.iter().filter_map(|(id, strand)| match *id {
            StrandId::Task(task) => Some((task, strand.rank)),
            StrandId::Operation(_) => None,
        });
        let tasks: BTreeSet<_> = tasks.collect();
        for &(task, locality) in &tasks {
            let place = Place { locality, task, ..Place::default() };
            let strand = &self.strands[&StrandId::Task(task)];
            let is_asleep = facts.asleep.binary_search(&locality).is_ok();
            if strand.call.is_some() || strand.has_run_since(end) {
                self.observe(
                    end,
                    place,
                    &unfinished(strand.call.is_some(), is_asleep, strand.accounted(), end),
                );
            }
        }
        for &(task, locality) in &tasks {
            self.observe(end, Place { locality, task, ..Place::default() }, &Event::Stop);
        }
    }

    pub(super) fn split_transfers(
        &mut self,
        topology: &dyn Topology,
        network: &NetworkModel,
    ) -> Vec<TransferTime> {
        let mut lone = FxHashMap::default();
        let mut times = Vec::with_capacity(self.transfers.len());
        for (transfer, from, to, context, arrival) in std::mem::take(&mut self.transfers) {
            let Transfer { since, bytes, .. } = transfer;
            let (latency, drain) =
                *lone.entry((transfer.from, transfer.to, bytes)).or_insert_with(|| match network {
                    NetworkModel::Flow(model) => model
                        .lone_transfer(topology, transfer.from, transfer.to, bytes)
                        .map_or_else(Default::default, |lone| {
                            self.used_links.extend(lone.route);
                            (lone.latency, lone.drain)
                        }),
                    NetworkModel::LogGp(model) => (
                        model.latency,
                        Span::from_secs_f64(bytes.saturating_sub(1) as f64 * model.gap_per_byte),
                    ),
                    NetworkModel::Ideal => Default::default(),
                });
            let latency = latency.min(arrival - since);
            let mut contention = arrival - since - latency - drain;
            // The solver rounds each end to a picosecond.
            if contention <= Span::from_picos(1) {
                contention = Span::ZERO;
            }
            let cause = from.map(|rank| Site { rank, context });
            self.ledger.wait(
                Pattern::Contention,
                Site { rank: to, context: Context::ROOT },
                cause,
                contention,
            );
            let bandwidth = (arrival - since - latency - contention).as_picos();
            times.push(TransferTime {
                from,
                to,
                bytes,
                start: picos(since),
                latency: latency.as_picos(),
                bandwidth,
                contention: contention.as_picos(),
            });
        }
        if let Some(listing) = &mut self.listing {
            listing.extend(&std::mem::take(&mut times));
        }
        times
    }

    fn link_loads(&self, facts: &Facts<'_>) -> Vec<LinkLoad> {
        let topology = facts.kernel.topology();
        let used: BTreeSet<LinkId> = self.used_links.iter().copied().collect();
        let load = |link| {
            let (bytes, capacity) =
                (facts.kernel.link_bytes(link), topology.link(link).bandwidth * facts.end.as_secs_f64());
            LinkLoad {
                link: topology.link_name(link),
                bytes,
                fatpipe: topology.link(link).sharing == Sharing::Fatpipe,
                utilisation: bytes as f64 / capacity.max(f64::MIN_POSITIVE),
            }
        };
        let mut links: Vec<LinkLoad> = used.into_iter().map(load).filter(|load| load.bytes > 0).collect();
        links.sort_by(|one, other| {
            one.fatpipe.cmp(&other.fatpipe).then(other.utilisation.total_cmp(&one.utilisation))
        });
        links
    }

    fn rank_times(&mut self, facts: &Facts<'_>) -> Vec<RankTime> {
        let (mut ranks, mut explained) = (Vec::new(), FxHashMap::<u32, u64>::default());
        self.ledger.waits.retain(|key, _| facts.has_tasks || key.1 != Pattern::Starvation);
        for (key, (_, time)) in self.ledger.waits.iter().filter(|(key, _)| key.1 == Pattern::Starvation) {
            *explained.entry(key.0.rank).or_default() += time.as_picos();
        }
        for (rank, &(workers, between)) in (0..).zip(&facts.workers) {
            let mut time = *self.ledger.rank(rank);
            let busy = time.library + between.as_picos();
            let library =
                busy.saturating_sub(time.compute + time.sleep + time.waiting + time.polling + time.transfer);
            let mut idle = (u64::from(workers) * picos(facts.end)).saturating_sub(busy);
            let claims = self.ledger.suspended.get(&rank).copied().unwrap_or_default();
            for (part, claim) in [&mut time.waiting, &mut time.transfer].into_iter().zip(claims) {
                let moved = claim.as_picos().min(idle);
                (*part, idle) = (*part + moved, idle - moved);
            }
            if facts.has_tasks {
                let site = Site { rank, context: Context::ROOT };
                let starved = idle.saturating_sub(explained.get(&rank).copied().unwrap_or(0));
                self.ledger.wait(Pattern::Starvation, site, None, Span::from_picos(starved));
                self.ledger.wait(Pattern::TaskOverhead, site, None, Span::from_picos(library));
            }
            // A worker that is fetching a task has not started it yet.
            let misdealt = (self.idling.misdealt(rank) - between).as_picos().min(idle);
            ranks.push(RankTime { workers, library, idle, misdealt, ..time });
        }
        ranks
    }

    fn critical_path(&self, paths: &mut Paths<'_>, workers: u64) -> CriticalPath {
        let mut backwards: Vec<_> = self.longest.steps().collect();
        let (mut steps, mut shares) = (Vec::<PathStep>::new(), BTreeMap::<_, u64>::new());
        while let Some(step) = backwards.pop() {
            let (rank, path, activity) =
                (step.doing.rank, paths.number(step.doing.context), step.doing.activity);
            let (start, end) = (picos(step.start()), picos(step.end));
            *shares.entry((path, activity)).or_default() += end - start;
            match steps.last_mut() {
                Some(last) if (last.rank, last.path, last.activity) == (rank, path, activity) => {
                    last.end = end
                }
                _ => steps.push(PathStep { rank, path, activity, start, end }),
            }
        }
        let mut totals = FxHashMap::<usize, u64>::default();
        for (context, time) in sorted(&self.ledger.compute) {
            *totals.entry(paths.number(context)).or_default() += time.as_picos();
        }
        let shares = shares.into_iter().map(|((path, activity), time)| {
            let mean =
                totals.get(&path).filter(|_| activity == Activity::Compute).map(|total| total / workers);
            Share { path, activity, time, imbalance: mean.map(|mean| time.saturating_sub(mean)) }
        });
        let mut profile: Vec<Share> = shares.collect();
        profile.sort_by_key(|share| Reverse(share.time));
        CriticalPath { profile, steps }
    }
}

fn efficiency(ranks: &[RankTime], duration: u64, ideal: u64) -> Efficiency {
    let ratio = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 1.0 };
    let useful = ranks.iter().fold(0_u64, |sum, rank| sum.saturating_add(rank.compute));
    let mean = ranks.iter().map(|rank| rank.compute as f64).sum::<f64>()
        / ranks.iter().map(|rank| f64::from(rank.workers)).sum::<f64>();
    let most = ranks.iter().map(|rank| rank.compute as f64 / f64::from(rank.workers)).fold(0.0, f64::max);
    Efficiency {
        parallel: ratio(mean, duration as f64),
        load_balance: ratio(mean, most),
        communication: ratio(most, duration as f64),
        serialisation: ratio(most, ideal as f64),
        transfer: ratio(ideal as f64, duration as f64),
        memory: ratio(
            useful as f64 - ranks.iter().map(|rank| rank.memory as f64).sum::<f64>(),
            useful as f64,
        ),
        ideal_duration: ideal,
        useful,
    }
}
