//! Hosts' speeds, cores, caches and memory.

use std::collections::BTreeMap;
use std::rc::Rc;

use maquette_sim_core::{Host, Link, Sharing};
use maquette_text::{Error, Result, Speed, Under, each, require};

use crate::description::{self, Channel, Dram, Exception, Scale};
use crate::machine::{Kind, Machine};
use crate::{Cache, Description, Processor, REFERENCE_SPEED};

const MOST_CORES: u32 = 1 << 20;
const MOST_DOMAINS: u32 = 1024;
const LARGEST_CACHE: u64 = 4 << 30;

pub(super) fn speed(given: Option<Speed>) -> f64 {
    given.map_or(REFERENCE_SPEED, |speed| speed.0)
}

/// What a host, a cluster or an exception says of its hosts.
pub(super) struct Traits<'a> {
    pub(super) speed: Option<Speed>,
    pub(super) cores: Option<u32>,
    pub(super) processor: &'a Option<description::Processor>,
    pub(super) memory: &'a Option<Channel>,
    pub(super) dram: &'a Option<Dram>,
}

/// What a host is like where it says nothing.
pub(super) fn default_kind(description: &Description) -> Result<Kind> {
    let latency = description.behaviours().memory_latency;
    let kind = Kind {
        host: Host { speed: REFERENCE_SPEED, cores: 1 },
        states_speed: false,
        processor: Processor::default(),
        clocked: false,
        memory: Link { bandwidth: 1e10, latency, sharing: Sharing::Fatpipe },
        dram: None,
        hairpin: false,
        properties: BTreeMap::new(),
    };
    let Description { processor, memory, dram, .. } = description;
    Traits { speed: None, cores: None, processor, memory, dram }.over(&kind)
}

impl Traits<'_> {
    /// `base`, changed in these ways.
    pub(super) fn over(&self, base: &Kind) -> Result<Kind> {
        let mut kind = base.clone();
        kind.host = Host {
            speed: self.speed.map_or(base.host.speed, |speed| speed.0),
            cores: self.cores.unwrap_or(base.host.cores),
        };
        let help = format!("give from 1 to {MOST_CORES}");
        require(
            (1..=MOST_CORES).contains(&kind.host.cores),
            "cores",
            "this number of cores is out of range",
            &help,
        )?;
        kind.states_speed |= self.speed.is_some();
        if !kind.clocked {
            kind.processor.frequency *= kind.host.speed / base.host.speed;
        }
        if let Some(processor) = self.processor {
            change_processor(&mut kind, processor).under("processor")?;
        }
        if let Some(memory) = self.memory {
            (kind.memory, kind.hairpin) =
                (channel(memory, Some(base.memory.bandwidth), Sharing::Fatpipe).under("memory")?, false);
        }
        if let Some(given) = self.dram {
            kind.dram = Some(dram(given, base.dram).under("dram")?);
        }
        Ok(kind)
    }
}

fn dram(given: &Dram, base: Option<(f64, u32)>) -> Result<(f64, u32)> {
    let bandwidth = given.bandwidth.map(|rate| rate.0).or(base.map(|base| base.0));
    let domains = given.domains.or(base.map(|base| base.1)).unwrap_or(1);
    let help = format!("give from 1 to {MOST_DOMAINS}");
    require(
        (1..=MOST_DOMAINS).contains(&domains),
        "domains",
        "this number of domains is out of range",
        &help,
    )?;
    Ok((bandwidth.ok_or_else(|| Error::missing("bandwidth"))?, domains))
}

/// Multiplies the speeds and the memories' bandwidths of all hosts.
pub(super) fn scale(machine: &mut Machine, scale: &Scale) -> Result<()> {
    if *scale == Scale::default() {
        return Ok(());
    }
    let [speed, dram] = [scale.speed, scale.dram].map(|factor| factor.unwrap_or(1.0));
    for (key, factor) in [("speed", speed), ("dram", dram)] {
        require((1e-6..=1e6).contains(&factor), key, "this factor is out of range", "give from 1e-6 to 1e6")?;
    }
    let has_dram = machine.kinds.iter().any(|(_, kind)| kind.dram.is_some());
    let help = "describe one, as in `dram: {bandwidth: 200GB/s}`";
    require(has_dram || scale.dram.is_none(), "dram", "no host has a main memory to scale", help)?;
    for (_, kind) in &mut machine.kinds {
        let kind = Rc::make_mut(kind);
        kind.host.speed *= speed;
        kind.processor.frequency *= speed;
        kind.dram.iter_mut().for_each(|(bandwidth, _)| *bandwidth *= dram);
    }
    Ok(())
}

/// A link that has no direction.
pub(super) fn channel(channel: &Channel, usual_bandwidth: Option<f64>, usual: Sharing) -> Result<Link> {
    let duplex = channel.sharing == Some(description::Sharing::Duplex);
    require(
        !duplex,
        "sharing",
        "this link has no direction, so it cannot be duplex",
        "use `shared` or `fatpipe`",
    )?;
    let latency = channel.latency.unwrap_or_default().span();
    let bandwidth = channel
        .bandwidth
        .map(|rate| rate.0)
        .or(usual_bandwidth)
        .ok_or_else(|| Error::missing("bandwidth"))?;
    Ok(Link { bandwidth, latency, sharing: channel.sharing.map_or(usual, sharing) })
}

/// How each direction of a cable is shared.
pub(super) fn sharing(sharing: description::Sharing) -> Sharing {
    if sharing == description::Sharing::Fatpipe { Sharing::Fatpipe } else { Sharing::Shared }
}

fn change_processor(kind: &mut Kind, given: &description::Processor) -> Result<()> {
    let processor = &mut kind.processor;
    if let Some(frequency) = given.frequency {
        (processor.frequency, kind.clocked) = (frequency.0, true);
    }
    if let Some(costs) = given.costs {
        for (key, value) in maquette_text::yaml::tree(&costs).as_mapping().into_iter().flatten() {
            cycles(value.as_f64(), key.as_str().unwrap_or_default()).under("costs")?;
        }
        processor.costs = crate::Costs { misses: costs.misses.or(processor.costs.misses), ..costs };
    }
    if !given.caches.is_empty() {
        require(given.caches.len() <= 3, "caches", "there are more than three caches", "list one to three")?;
        let mut usual = Processor::default().caches.into_iter();
        let line = given.caches[0].line.map_or(64, |line| line.count());
        processor.caches = each("caches", &given.caches, |given| cache(given, line, usual.next()))?;
        processor.costs.misses.get_or_insert(true);
    }
    Ok(())
}

fn cycles(value: Option<f64>, key: &str) -> Result<()> {
    let sensible = value.is_none_or(|cycles| (0.0..=1e9).contains(&cycles));
    require(sensible, key, "this cost is out of range", "give from 0 to 1e9 cycles")
}

fn cache(given: &description::Cache, line: u64, usual: Option<Cache>) -> Result<Cache> {
    let usual = usual.expect("the default processor has three caches");
    let (size, ways) = (given.size.count(), given.ways.unwrap_or(usual.ways));
    let valid = line.is_power_of_two() && (16..=4096).contains(&line);
    require(valid, "line", "this is no size for a cache line", "give a power of two from 16 to 4096")?;
    let same = given.line.is_none_or(|own| own.count() == line);
    require(same, "line", "caches have different lines", "give all levels the first one's line")?;
    require((1..=64).contains(&ways), "ways", "this number of ways is out of range", "give from 1 to 64")?;
    require(
        (1..=LARGEST_CACHE).contains(&size),
        "size",
        "this cache size is out of range",
        "give up to 4GiB",
    )?;
    if !size.is_multiple_of(line * u64::from(ways)) {
        let error =
            Error::new(format!("{size} bytes are not a whole number of sets of {ways} lines of {line}"));
        return Err(error
            .help("cache sizes are binary: write `KiB` or `MiB`, and check `ways`")
            .under("size"));
    }
    cycles(given.random_miss, "random-miss")?;
    cycles(given.sequential_miss, "sequential-miss")?;
    let random_miss = given.random_miss.unwrap_or(usual.random_miss);
    let sequential_miss = given.sequential_miss.unwrap_or(usual.sequential_miss);
    Ok(Cache { size, line: line as u32, ways, random_miss, sequential_miss })
}

/// Splits the runs of equal hosts around those that differ.
pub(super) fn add_exceptions(machine: &mut Machine, exceptions: &[Exception]) -> Result<()> {
    let mut runs: BTreeMap<u32, Rc<Kind>> = machine.kinds.iter().cloned().collect();
    each("exceptions", exceptions, |exception| {
        let Exception { hosts, speed, cores, processor, memory, dram } = exception;
        let traits = Traits { speed: *speed, cores: *cores, processor, memory, dram };
        let mut hosts = machine.select_hosts(hosts).under("hosts")?;
        hosts.sort_unstable();
        hosts.dedup();
        for stretch in hosts.chunk_by(|one, next| one.0 + 1 == next.0) {
            let (first, end) = (stretch[0].0, stretch[0].0 + stretch.len() as u32);
            for bound in [first, end].into_iter().filter(|bound| *bound < machine.host_count) {
                let (_, kind) = runs.range(..=bound).next_back().expect("the first run starts at zero");
                runs.insert(bound, kind.clone());
            }
            for (_, kind) in runs.range_mut(first..end) {
                *kind = Rc::new(traits.over(kind)?);
            }
        }
        Ok(())
    })?;
    machine.kinds = runs.into_iter().collect();
    Ok(())
}
