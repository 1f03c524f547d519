//! Events, noise and background traffic.

use std::ops::Range;
use std::rc::Rc;

use maquette_sim_core::{Change, HostId, LinkId, NetworkModel, ScheduledChange, Span, Time, Topology};
use maquette_text::{Error, Result, Seconds, Under, each, require};

use crate::Description;
use crate::description::{self, Event, State};
use crate::machine::Machine;
use crate::noise::{Noise, Straggler, Who};
use crate::numbers::Numbers;
use crate::traffic::Traffic;

/// The most changes that events may make, counting each host and link.
const MOST_CHANGES: usize = 8_000_000;
/// Anything that repeats faster would leave the simulation doing little else.
const SHORTEST_PERIOD: Span = Span::from_nanos(100);

fn period(every: Seconds) -> Result<Span> {
    require(every.span() >= SHORTEST_PERIOD, "every", "this period is too short", "give 100ns or more")?;
    Ok(every.span())
}

fn window(start: Option<Seconds>, stop: Option<Seconds>) -> Result<Range<Time>> {
    let time = |seconds: Seconds| Time::ZERO + seconds.span();
    let window = start.map_or(Time::ZERO, time)..stop.map_or(Time::NEVER, time);
    require(!window.is_empty(), "stop", "it stops before it starts", "give a later time")?;
    Ok(window)
}

fn host_set(machine: &Machine, list: &str) -> Result<Vec<HostId>> {
    let mut hosts = machine.select_hosts(list)?;
    hosts.sort_unstable();
    hosts.dedup();
    Ok(hosts)
}

pub(super) fn changes(
    events: &[Event],
    machine: &Machine,
    network: &NetworkModel,
) -> Result<Vec<ScheduledChange>> {
    let (mut undoings, mut doings) = (Vec::new(), Vec::new());
    each("events", events, |event| {
        let (at, every) = (Time::ZERO + event.at.span(), event.every.map(period).transpose()?);
        let lasts = event.lasts.map(Seconds::span);
        let fits = lasts.is_none_or(|lasts| !lasts.is_zero() && every.is_none_or(|every| lasts < every));
        require(fits, "lasts", "this length does not fit", "give one above zero, and below the period")?;
        let usable = event.links.is_none() || matches!(network, NetworkModel::Flow(_));
        require(
            usable,
            "links",
            "this network model has no links to change",
            "use the flow model, or remove this",
        )?;
        for (change, undoing) in effects(event, machine)? {
            doings.push(ScheduledChange { at, every, change });
            undoings.extend(lasts.map(|lasts| ScheduledChange { at: at + lasts, every, change: undoing }));
        }
        let help = format!("change at most {MOST_CHANGES} hosts and links in all");
        require(doings.len() + undoings.len() <= MOST_CHANGES, "at", "there are too many changes", &help)
    })?;
    // When one change ends as another begins, the new one holds.
    undoings.append(&mut doings);
    Ok(undoings)
}

/// Each change that an event makes, with the change that undoes it.
fn effects(event: &Event, machine: &Machine) -> Result<Vec<(Change, Change)>> {
    let (speed, up) = (event.speed.map(|speed| speed.0), event.state.map(|state| state == State::Up));
    let on_host = |host| {
        let speed = speed.map(|speed| (Change::HostSpeed(host, speed), Change::HostSpeed(host, 1.0)));
        [speed, up.map(|up| (Change::HostUp(host, up), Change::HostUp(host, true)))]
    };
    let on_link = |id: LinkId| {
        let link = machine.link(id);
        let rate = event.bandwidth.map(|rate| rate.0).or(speed.map(|speed| speed * link.bandwidth));
        [
            rate.map(|rate| (Change::LinkBandwidth(id, rate), Change::LinkBandwidth(id, link.bandwidth))),
            event
                .latency
                .map(|delay| (Change::LinkLatency(id, delay.span()), Change::LinkLatency(id, link.latency))),
            up.map(|up| (Change::LinkUp(id, up), Change::LinkUp(id, true))),
        ]
    };
    let effects: Vec<_> = match (&event.hosts, &event.links) {
        (Some(hosts), None) => {
            for (key, absent) in
                [("bandwidth", event.bandwidth.is_none()), ("latency", event.latency.is_none())]
            {
                require(absent, key, "only links have this", "name `links`, or change the hosts' `speed`")?;
            }
            host_set(machine, hosts).under("hosts")?.into_iter().flat_map(on_host).flatten().collect()
        }
        (None, Some(links)) => {
            let once = speed.is_none() || event.bandwidth.is_none();
            require(
                once,
                "speed",
                "both `speed` and `bandwidth` set the links' rate",
                "keep one of the two",
            )?;
            machine.select_links(links).under("links")?.into_iter().flat_map(on_link).flatten().collect()
        }
        _ => {
            return Err(
                Error::new("an event changes either hosts or links").help("give one of `hosts` and `links`")
            );
        }
    };
    let idle =
        || Error::new("this event changes nothing").help("give `speed`, `bandwidth`, `latency` or `state`");
    if effects.is_empty() { Err(idle()) } else { Ok(effects) }
}

pub(super) fn noise(description: &Description, machine: &Machine) -> Result<Option<Noise>> {
    let given = &description.variability;
    if *given == description::Variability::default() && description.stragglers.is_empty() {
        return Ok(None);
    }
    let [host_speed, burst] =
        [given.host_speed, given.burst].map(|deviation| deviation.unwrap_or_default().0);
    for (key, deviation) in [("host-speed", host_speed), ("burst", burst)] {
        let help = "give one up to 100%; a plain `5` means 500%, so write `5%`";
        require(deviation <= 1.0, key, "this deviation is too large", help).under("variability")?;
    }
    let detours = each("detours", &given.detours, |detour| {
        let (every, length) = (period(detour.every)?, detour.length.span());
        require(length < every, "length", "this detour never ends", "make it shorter than its period")?;
        Ok((every, length))
    });
    let stragglers = each("stragglers", &description.stragglers, |given| straggler(given, machine))?;
    Ok(Some(Noise { host_speed, burst, detours: detours.under("variability")?, stragglers }))
}

fn straggler(given: &description::Straggler, machine: &Machine) -> Result<Straggler> {
    let who = match (&given.ranks, &given.hosts, given.share) {
        (Some(ranks), None, None) => Who::Ranks(Numbers::parse(ranks).under("ranks")?),
        (None, Some(hosts), None) => Who::Hosts(host_set(machine, hosts).under("hosts")?),
        (None, None, Some(share)) => {
            require(share.0 <= 1.0, "share", "this share is above 100%", "give one such as `5%`")?;
            Who::Share(share.0)
        }
        _ => {
            return Err(
                Error::new("it is unclear who straggles").help("give one of `ranks`, `hosts` and `share`")
            );
        }
    };
    let help = "give from 0.001 to 1e6; with 2, computation takes twice as long";
    require((1e-3..=1e6).contains(&given.slowdown), "slowdown", "this slow-down is out of range", help)?;
    Ok(Straggler { who, slowdown: given.slowdown, window: window(given.start, given.stop)? })
}

pub(super) fn traffic(given: &[description::Traffic], machine: &Machine) -> Result<Vec<Rc<Traffic>>> {
    each("traffic", given, |given| {
        let poisson = given.poisson == Some(true);
        require(!poisson || given.every.is_some(), "poisson", "random arrivals need a mean", "add `every`")?;
        Ok(Rc::new(Traffic {
            sources: host_set(machine, &given.from).under("from")?,
            destinations: host_set(machine, &given.to).under("to")?,
            bytes: given.size.count(),
            period: given.every.map(period).transpose()?.unwrap_or_default(),
            poisson,
            window: window(given.start, given.stop)?,
        }))
    })
}

/// Each disturbance on a line, as the description gives it.
pub(super) fn in_words(description: &Description) -> Vec<String> {
    fn lines<T: serde::Serialize>(kind: &str, items: &[T]) -> Vec<String> {
        let line = |item| {
            maquette_text::yaml::write(item, &[]).lines().map(str::trim).collect::<Vec<_>>().join(", ")
        };
        items
            .iter()
            .map(line)
            .filter(|line| !line.is_empty())
            .map(|line| format!("{kind} ({line})"))
            .collect()
    }
    let Description { variability, stragglers, traffic, events, .. } = description;
    let noise = lines("variability", std::slice::from_ref(variability));
    [noise, lines("straggler", stragglers), lines("background traffic", traffic), lines("event", events)]
        .concat()
}
