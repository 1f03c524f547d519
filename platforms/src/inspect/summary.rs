//! What a platform consists of, on one screen.

use maquette_sim_core::{FlowModel, HostId, NetworkModel, Piecewise, Topology};
use maquette_text::{Bandwidth, Error, Fraction, Frequency, Result, Seconds, Speed, counted};

use super::{figures, time};
use crate::machine::cluster::Cluster;
use crate::machine::{Kind, Machine};
use crate::{Platform, REFERENCE_SPEED, Selector};

/// Longer lists are cut short.
const MOST_LINES: usize = 8;
/// Routes are tried among this many hosts, spread over the clusters and single hosts.
const MOST_SAMPLES: usize = 400;

fn cluster(cluster: &Cluster) -> String {
    let duplex = if cluster.wiring.duplex { "duplex" } else { "half-duplex" };
    let mut line =
        format!("{}: {}, {}", cluster.name, counted(cluster.size.hosts, "host"), cluster.shape.describe());
    if cluster.cable.bandwidth < 1e30 {
        line += &format!("; {duplex} cables of {}", figures(cluster.cable));
    }
    line.extend(cluster.backbone.map(|link| format!("; backbone of {}", figures(link))));
    line.extend(cluster.limiter.map(|link| format!("; limiters of {:.6}", Bandwidth(link.bandwidth))));
    line
}

fn hosts(machine: &Machine, hosts: std::ops::Range<u32>, kind: &Kind) -> String {
    let [first, last] = [hosts.start, hosts.end - 1].map(|host| machine.host_name(HostId(host)));
    let names = if hosts.len() == 1 { first } else { format!("{first} to {last}") };
    let inside = if kind.hairpin { "through the network".into() } else { figures(kind.memory) };
    let speed = match (kind.states_speed, kind.host.speed / REFERENCE_SPEED) {
        (true, _) => format!("of {:.6}", Speed(kind.host.speed)),
        (false, 1.0) => "like this machine's".into(),
        (false, times) => format!("{times} times as fast as this machine's"),
    };
    let dram = kind.dram.map_or(String::new(), |(bandwidth, domains)| {
        let divided = if domains > 1 { format!(" in {domains} domains") } else { String::new() };
        format!("; dram of {:.6}{divided}", Bandwidth(bandwidth))
    });
    format!("{names}: {} {speed}{dram}; inside a host {inside}", counted(kind.host.cores, "core"))
}

fn flow_model(model: &FlowModel) -> String {
    let factor = |name, factors: &Piecewise<f64>| match factors.steps().len() {
        0 => (factors.first() != 1.0).then(|| format!("{name} x {}", factors.first())),
        steps => Some(format!("{name} factors in {}", counted(steps as u64, "step"))),
    };
    let parts = [
        factor("latency", &model.latency_factor),
        factor("bandwidth", &model.bandwidth_factor),
        (model.envelope > 0).then(|| format!("envelope of {}", counted(model.envelope, "byte"))),
        (model.tcp_window > 0.0)
            .then(|| format!("TCP window of {}", counted(model.tcp_window as u64, "byte"))),
        (model.cross_traffic > 0.0).then(|| format!("{} cross-traffic", Fraction(model.cross_traffic))),
        model.rtt_weight.map(|_| "shares weighted by round trip".into()),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    let plain = "a lone message takes latency + size / bandwidth";
    format!("flows share links; {}", if parts.is_empty() { plain.into() } else { parts.join(", ") })
}

impl Platform {
    /// A few lines on its hosts, network and models.
    pub fn summary(&self) -> String {
        let machine = &*self.machine;
        let mut text = format!(
            "{}: {}, {}\n",
            self.name,
            counted(machine.host_count, "host"),
            counted(machine.core_count(), "core")
        );
        text.extend(self.about.iter().map(|about| format!("{}\n", about.trim())));
        text.push('\n');
        let mut section = |title: &str, lines: &mut dyn Iterator<Item = String>| {
            for (index, line) in lines.take(MOST_LINES).enumerate() {
                text += &format!("  {:<11}{line}\n", if index == 0 { title } else { "" });
            }
            text.extend(
                Some(lines.count())
                    .filter(|more| *more > 0)
                    .map(|more| format!("{:13}and {more} more\n", "")),
            );
        };
        section("hosts", &mut machine.runs().map(|(run, kind)| hosts(machine, run, kind)));
        section("clusters", &mut machine.clusters.iter().map(cluster));
        let mut links: Vec<_> = machine.names.links.iter().map(|(name, cable)| (cable[0], name)).collect();
        links.sort();
        section(
            "links",
            &mut links.iter().map(|(link, name)| format!("{name}: {}", figures(machine.link(*link)))),
        );
        for (title, line) in self.models() {
            section(title, &mut line.into_iter());
        }
        text
    }

    fn models(&self) -> [(&'static str, Option<String>); 5] {
        let processor = self.processor(HostId(0));
        let caches: Vec<String> =
            processor.caches.iter().map(|cache| format!("{}KiB", cache.size as f64 / 1024.0)).collect();
        let network = match &self.network {
            NetworkModel::Flow(model) => flow_model(model),
            NetworkModel::LogGp(model) => {
                format!(
                    "LogGP: L = {}, g = {}, G = {}",
                    time(model.latency),
                    time(model.gap),
                    Seconds(model.gap_per_byte)
                )
            }
            NetworkModel::Ideal => "ideal: every transfer is instant".into(),
        };
        let mpi = &self.mpi;
        let selector = match mpi.selector {
            Selector::SimGrid => "SimGrid",
            Selector::Mpich => "MPICH",
            Selector::OpenMpi => "Open MPI",
        };
        let mut protocol = format!(
            "eager below {}, detached below {}",
            counted(mpi.eager_below, "byte"),
            counted(mpi.detached_below, "byte")
        );
        if [&mpi.send_overhead, &mpi.isend_overhead, &mpi.receive_overhead].iter().any(|cost| !cost.is_zero())
        {
            protocol += ", with overheads";
        }
        protocol += &format!("; {selector}'s collectives");
        protocol.extend(mpi.algorithms.iter().map(|(collective, name)| format!(", {collective} by {name}")));
        let sources: usize = self.traffic.iter().map(|traffic| traffic.sources.len()).sum();
        let noise = self.noise.clone().unwrap_or_default();
        let unsteady = [
            (noise.host_speed > 0.0, format!("hosts vary by {}", Fraction(noise.host_speed))),
            (noise.burst > 0.0, format!("bursts vary by {}", Fraction(noise.burst))),
            (!noise.detours.is_empty(), "detours".into()),
            (!noise.stragglers.is_empty(), "stragglers".into()),
            (sources > 0, format!("{} of background traffic", counted(sources as u64, "source"))),
            (!self.changes.is_empty(), counted(self.changes.len() as u64, "timed change")),
        ];
        let unsteady: Vec<String> =
            unsteady.into_iter().filter_map(|(present, text)| present.then_some(text)).collect();
        [
            (
                "processor",
                Some(format!(
                    "first host: {:.4}, caches of {}{}",
                    Frequency(processor.frequency),
                    caches.join(", "),
                    if self.topology.dram(HostId(0)).is_some() {
                        ", the last shared by its cores"
                    } else {
                        ""
                    }
                )),
            ),
            ("network", Some(network)),
            ("MPI", Some(protocol)),
            (
                "storage",
                Some(format!("{}, {}", Bandwidth(self.storage.bandwidth), time(self.storage.latency))),
            ),
            ("unsteady", Some(unsteady.join(", ")).filter(|line| !line.is_empty())),
        ]
    }

    /// Fails if it finds two hosts that cannot exchange messages. It tries each single host and
    /// one host of each cluster, or a sample of 400 of those.
    pub fn check_routes(&self) -> Result<()> {
        let machine = &*self.machine;
        if !matches!(self.network, NetworkModel::Flow(_)) {
            return Ok(());
        }
        let firsts = machine.clusters.iter().map(|cluster| cluster.first_host);
        let hosts: Vec<HostId> =
            firsts.chain(machine.singles.iter().map(|(host, _)| *host)).map(HostId).collect();
        let sample = || hosts.iter().copied().step_by(hosts.len().div_ceil(MOST_SAMPLES));
        let mut links = Vec::new();
        for (from, to) in sample().flat_map(|from| sample().map(move |to| (from, to))) {
            links.clear();
            if !machine.route(from, to, &mut links) {
                return Err(no_route(machine, from, to));
            }
        }
        Ok(())
    }
}

pub(super) fn no_route(machine: &Machine, from: HostId, to: HostId) -> Error {
    let error = Error::new(format!(
        "there is no route from `{}` to `{}`",
        machine.host_name(from),
        machine.host_name(to)
    ));
    error.help("join them by a link or a route, or place ranks on only one of them")
}
