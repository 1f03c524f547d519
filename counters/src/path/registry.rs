//! The counters of a run, and the expansion of a path into them.

use std::ops::Range;
use std::rc::Rc;

use glob::MatchOptions;
use maquette_sim_core::{Kernel, LinkId, Place};

use super::counter::{Counter, Gauge, Node, OPERATIONS, Sum};
use super::name::Name;
use super::statistic::Statistic;
use crate::pattern::Pattern;
use crate::units::strip_word;
use crate::{Error, EventId, Marks, Meters, Result};

/// The most counters that one path may stand for.
const MOST: usize = 1 << 24;

/// What a family has one counter for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Each worker, and each rank's total.
    Worker,
    /// Each rank. A rank's only worker stands for it.
    Locality,
    /// Each link, and their total.
    Link,
}

/// A kind of counter.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// Its path without an instance, such as `/mpi/count/sent`.
    pub name: &'static str,
    /// What it has instances for.
    pub scope: Scope,
    /// Its unit; empty for a plain number.
    pub unit: &'static str,
    /// What it counts.
    pub help: &'static str,
}

impl Family {
    /// Its path with wildcards for the instance.
    pub fn skeleton(&self) -> String {
        let instance = match self.scope {
            Scope::Worker => "locality#*/worker-thread#*",
            Scope::Locality => "locality#*/total",
            Scope::Link => "link#*",
        };
        with_instance(self.name, instance)
    }
}

fn with_instance(name: &str, instance: &str) -> String {
    let (object, counter) = name[1..].split_once('/').unwrap_or_default();
    format!("/{object}{{{instance}}}/{counter}")
}

const UPTIME: Family =
    Family { name: "/runtime/uptime", scope: Scope::Locality, unit: "ns", help: "Simulated time" };
const LINK_BYTES: Family =
    Family { name: "/links/bytes", scope: Scope::Link, unit: "bytes", help: "Data that has crossed a link" };

/// The families that every registry has, besides `/papi`, `/statistics` and `/arithmetics`.
pub const FAMILIES: [Family; 2] = [UPTIME, LINK_BYTES];

/// Finds counters by path.
#[derive(Clone)]
pub struct Registry {
    meters: Meters,
    pub(super) kernel: Kernel,
    families: Vec<(Family, Reading)>,
}

struct EventGauge(Meters, EventId);

impl Gauge for EventGauge {
    fn read(&self, worker: u32) -> u64 {
        self.0.total_so_far(self.1, worker)
    }

    fn marks(&self, worker: u32) -> Marks {
        self.0.marks_on(self.1, worker)
    }
}

#[derive(Clone)]
enum Reading {
    Total(Rc<dyn Gauge>),
    Level(Rc<dyn Gauge>),
    Ratio([Rc<dyn Gauge>; 2], u64),
}

struct Instance {
    name: String,
    /// The workers, rank or links that it sums.
    parts: Range<u32>,
    /// Where tools show its samples.
    place: Place,
}

impl Registry {
    /// The counters of `meters` and of `kernel`.
    pub fn new(meters: &Meters, kernel: &Kernel) -> Registry {
        meters.attach(kernel);
        let mut registry = Registry { meters: meters.clone(), kernel: kernel.clone(), families: Vec::new() };
        let (clock, links) = (kernel.clone(), kernel.clone());
        registry.add(UPTIME, move |_, _| clock.now().since_start().as_nanos());
        registry.add(LINK_BYTES, move |link, _| links.link_bytes(LinkId(link)));
        registry
    }

    /// Adds a family. `read` takes a rank or a link, and a worker of that rank, and gives a running total.
    pub fn add(&mut self, family: Family, read: impl Fn(u32, u32) -> u64 + 'static) {
        self.families.push((family, Reading::Total(self.gauge(family, read))));
    }

    /// Adds a family of present amounts, such as a queue's length. A reset leaves them alone.
    pub fn add_level(&mut self, family: Family, read: impl Fn(u32, u32) -> u64 + 'static) {
        self.families.push((family, Reading::Level(self.gauge(family, read))));
    }

    /// Adds a family of one running total over another, rounded down, and `empty` while the second is zero.
    /// A rank's value is the ratio of its workers' sums.
    pub fn add_ratio(
        &mut self,
        family: Family,
        top: impl Fn(u32, u32) -> u64 + 'static,
        bottom: impl Fn(u32, u32) -> u64 + 'static,
        empty: u64,
    ) {
        self.families
            .push((family, Reading::Ratio([self.gauge(family, top), self.gauge(family, bottom)], empty)));
    }

    fn gauge(&self, family: Family, read: impl Fn(u32, u32) -> u64 + 'static) -> Rc<dyn Gauge> {
        let meters = self.meters.clone();
        Rc::new(move |index| {
            let (owner, worker) =
                if family.scope == Scope::Worker { meters.workers().locate(index) } else { (index, 0) };
            read(owner, worker)
        })
    }

    /// The counters that a path stands for: at least one. An event that was not being counted is from now on.
    pub fn query(&self, path: &str) -> Result<Vec<Counter>> {
        let shown: String = path.trim().chars().take(200).collect();
        let counters = self.expand(path).map_err(|error| error.from_origin(format!("counter `{shown}`")))?;
        self.meters.open_events()?;
        Ok(counters)
    }

    /// The path of each counter that the run has without being asked for a new real event.
    pub fn list(&self) -> Result<Vec<String>> {
        let events =
            self.meters.event_names().into_iter().map(|event| (format!("/papi/{event}"), Scope::Worker));
        let families = self.families.iter().map(|(family, _)| (family.name.to_owned(), family.scope));
        let mut paths = Vec::new();
        for (name, scope) in events.chain(families) {
            let wildcards: &[&str] = match scope {
                Scope::Worker => &["locality#*/total", "locality#*/worker-thread#*"],
                Scope::Locality => &["locality#*/total"],
                Scope::Link => &["total", "link#*"],
            };
            for wildcard in wildcards {
                let instances = self.instances(scope, Some(wildcard))?;
                paths.extend(instances.iter().map(|instance| with_instance(&name, &instance.name)));
                limit(paths.len())?;
            }
        }
        Ok(paths)
    }

    fn expand(&self, path: &str) -> Result<Vec<Counter>> {
        let name = Name::parse(path)?;
        if name.is("statistics") {
            let missing =
                || Error::new("nothing to sample").help("write `/statistics{PATH}/average@INTERVAL`");
            return Statistic::start(&name, self.expand(name.instance.ok_or_else(missing)?)?, &self.kernel);
        }
        if name.is("arithmetics") {
            return Ok(vec![self.arithmetic(&name, path)?]);
        }
        if let Some(parameters) = name.parameters {
            return Err(Error::new(format!("this counter takes no parameters, but has `@{parameters}`")));
        }
        if name.is("papi") { self.events(&name) } else { self.others(&name) }
    }

    fn arithmetic(&self, name: &Name, path: &str) -> Result<Counter> {
        let known = OPERATIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name.counter));
        let &(kind, operation, keeps_unit) = known
            .ok_or_else(|| Error::unknown("operation", name.counter, OPERATIONS.map(|(name, ..)| name)))?;
        let mut operands = Vec::new();
        for operand in name.operands() {
            operands.extend(self.expand(operand)?);
            limit(operands.len())?;
        }
        if operands.len() < if kind == "divide" { 2 } else { 1 } {
            let error = Error::new(format!("`{kind}` has too few operands"));
            return Err(error.help(format!("write `/arithmetics/{kind}@PATH,PATH`")));
        }
        let unit = operands[0].unit;
        let unit = if keeps_unit && operands.iter().all(|operand| operand.unit == unit) { unit } else { "" };
        let place = operands[0].place;
        Ok(Counter { path: path.trim().to_owned(), unit, place, node: Node::Arithmetic(operation, operands) })
    }

    fn events(&self, name: &Name) -> Result<Vec<Counter>> {
        let instances = self.instances(Scope::Worker, name.instance)?;
        let events = match name.counter.contains(['*', '?', '[']) {
            true => matching(name.counter, self.meters.event_names(), String::as_str)?,
            false => vec![name.counter.to_owned()],
        };
        if events.is_empty() {
            let error = Error::new(format!("`{}` matches no event", name.counter));
            return Err(
                error.help("a pattern matches the emulated events, and those named elsewhere in the run")
            );
        }
        let mut counters = Vec::new();
        for event in events {
            let id = self.meters.event(&event)?;
            self.meters.require(instances.iter().flat_map(|instance| instance.parts.clone()), &[id])?;
            let gauge = Reading::Total(Rc::new(EventGauge(self.meters.clone(), id)));
            counters.extend(sums(&format!("/papi/{event}"), "", &gauge, &instances));
        }
        Ok(counters)
    }

    fn others(&self, name: &Name) -> Result<Vec<Counter>> {
        let wanted = format!("/{}/{}", name.object, name.counter);
        let families = matching(&wanted, &self.families, |(family, _)| family.name)?;
        if families.is_empty() {
            let built_in = maquette_text::nearest(name.object, ["papi", "statistics", "arithmetics"]);
            let meant = built_in.map(|object| format!("/{object}/{}", name.counter));
            let names = self.families.iter().map(|(family, _)| family.name.to_owned());
            let error = Error::unknown("counter", &wanted, names.chain(meant));
            let has = |object| self.families.iter().any(|(family, _)| family.name.starts_with(object));
            if ["threads", "threadqueue", "parcels", "data"].iter().any(|object| name.is(object))
                && !has("/threads/")
            {
                return Err(error.help("only a run with tasks or threads has such counters"));
            }
            return Err(error);
        }
        let mut counters = Vec::new();
        for (family, gauge) in families {
            counters.extend(sums(
                family.name,
                family.unit,
                gauge,
                &self.instances(family.scope, name.instance)?,
            ));
        }
        Ok(counters)
    }

    fn instances(&self, scope: Scope, instance: Option<&str>) -> Result<Vec<Instance>> {
        if scope == Scope::Link {
            return self.links(instance.unwrap_or("link#*"));
        }
        let instance = instance.unwrap_or("locality#*/total");
        let malformed = || {
            let workers = if scope == Scope::Worker { ", `locality#0/worker-thread#*`" } else { "" };
            Error::new(format!("this counter has no instance `{instance}`"))
                .help(format!("write `locality#0/total`{workers} or `locality#*/total`"))
        };
        let index = |text, word| strip_word(text, word).and_then(Pattern::parse_index).ok_or_else(malformed);
        let mut parts: Vec<&str> = instance.split('/').map(str::trim).collect();
        parts.retain(|part| !["pool#default", "pool#*"].contains(part));
        let (ranks, within) = match parts[..] {
            [ranks] => (ranks, None),
            [ranks, total] if total.eq_ignore_ascii_case("total") => (ranks, None),
            [ranks, within] => (ranks, Some(index(within, "worker-thread#")?)),
            _ => return Err(malformed()),
        };

        let workers = self.meters.workers();
        let mut instances = Vec::new();
        for rank in index(ranks, "locality#")?.indices(workers.ranks()) {
            let own = if scope == Scope::Worker { workers.of_rank(rank) } else { rank..rank + 1 };
            let place = |worker| Place { locality: rank, worker, ..Place::default() };
            let Some(pattern) = &within else {
                instances.push(Instance {
                    name: format!("locality#{rank}/total"),
                    parts: own,
                    place: place(0),
                });
                continue;
            };
            if own.len() < workers.of_rank(rank).len() {
                return Err(malformed());
            }
            instances.extend(pattern.indices(own.len() as u32).into_iter().map(|at| Instance {
                name: format!("locality#{rank}/worker-thread#{at}"),
                parts: own.start + at..own.start + at + 1,
                place: place(at),
            }));
        }
        if instances.is_empty() {
            let last = workers.ranks().saturating_sub(1);
            let help = format!(
                "the localities are 0 to {last}, and the first has workers 0 to {}",
                workers.of_rank(0).len() - 1
            );
            return Err(Error::new(format!("`{instance}` matches nothing in this run")).help(help));
        }
        Ok(instances)
    }

    fn links(&self, instance: &str) -> Result<Vec<Instance>> {
        let topology = self.kernel.topology();
        let count = topology.link_count();
        limit(count as usize)?;
        if instance.eq_ignore_ascii_case("total") {
            return Ok(vec![Instance { name: "total".into(), parts: 0..count, place: Place::default() }]);
        }
        let malformed = || {
            Error::new(format!("links have no instance `{instance}`"))
                .help("write `link#NAME`, `link#*` or `total`")
        };
        let wanted = strip_word(instance, "link#").ok_or_else(malformed)?;
        let pattern = Pattern::parse(wanted).ok_or_else(malformed)?;
        let named = || (0..count).map(|link| (topology.link_name(LinkId(link)), link));
        let matched = named().filter(|(name, _)| name == wanted || pattern.matches(name));
        let instances: Vec<Instance> = matched
            .map(|(name, link)| Instance {
                name: format!("link#{name}"),
                parts: link..link + 1,
                place: Place::default(),
            })
            .collect();
        if instances.is_empty() {
            return Err(Error::unknown("link", wanted, named().take(10_000).map(|(name, _)| name)));
        }
        Ok(instances)
    }
}

fn sums(name: &str, unit: &'static str, reading: &Reading, instances: &[Instance]) -> Vec<Counter> {
    let counter = |Instance { name: instance, parts, place }: &Instance| {
        let sum = |gauge: &Rc<dyn Gauge>, base| Sum { gauge: gauge.clone(), parts: parts.clone(), base };
        let node = match reading {
            Reading::Total(gauge) => Node::Sum(sum(gauge, Some(0))),
            Reading::Level(gauge) => Node::Sum(sum(gauge, None)),
            Reading::Ratio(gauges, empty) => {
                Node::Ratio(Box::new(gauges.each_ref().map(|it| sum(it, Some(0)))), *empty)
            }
        };
        Counter { path: with_instance(name, instance), unit, place: *place, node }
    };
    instances.iter().map(counter).collect()
}

fn matching<T>(
    pattern: &str,
    items: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &str,
) -> Result<Vec<T>> {
    let glob =
        glob::Pattern::new(pattern).map_err(|error| Error::new(format!("bad pattern: {}", error.msg)))?;
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    Ok(items.into_iter().filter(|item| glob.matches_with(name(item), options)).collect())
}

fn limit(counters: usize) -> Result<()> {
    match counters > MOST {
        true => Err(Error::new(format!("this ranges over {counters} counters, and the limit is {MOST}"))),
        false => Ok(()),
    }
}
