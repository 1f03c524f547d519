//! The later passes over the zones: their links, and then their routes, which may name any link.

use maquette_sim_core::{Link, LinkId, Topology};
use maquette_text::{Error, Result, Under, each, require};
use rustc_hash::FxHashMap;

use super::members::{check_host_names, check_name, taken};
use crate::description::{self, Route, Routing, Sharing};
use crate::machine::Machine;
use crate::machine::graph::{Graph, Ties};
use crate::machine::names::Cable;
use crate::machine::zone::{self, Hop, Member, Point, Star};
use crate::shape::{MOST_LINKS, too_many_links};

/// The most links that one route may list.
const LONGEST_ROUTE: usize = 1_000;

type Pass = fn(&mut Machine, u32, &description::Zone) -> Result<()>;

pub(super) fn add(machine: &mut Machine, world: &description::Zone) -> Result<()> {
    machine.first_named_link = machine.link_count;
    visit(machine, 0, world, check_names)?;
    visit(machine, 0, world, add_links)?;
    machine.first_memory_link = machine.link_count;
    machine.link_count += machine.host_count;
    visit(machine, 0, world, add_routes)
}

fn visit(machine: &mut Machine, zone: u32, given: &description::Zone, pass: Pass) -> Result<()> {
    pass(machine, zone, given)?;
    each("zones", &given.zones, |inner| visit(machine, machine.names.zones[&inner.name], inner, pass))
        .map(drop)
}

/// Finds names that a cluster described later has too.
fn check_names(machine: &mut Machine, _: u32, given: &description::Zone) -> Result<()> {
    let single = |name: &String| match machine.cluster_hosts(name, true).next() {
        Some(_) => Err(taken(name).under("name")),
        None => Ok(()),
    };
    let cluster = |cluster: &description::Cluster| {
        check_host_names(machine, machine.names.zones[cluster.name.as_deref().unwrap_or("cluster")])
    };
    each("hosts", &given.hosts, |host| single(&host.name))?;
    each("routers", &given.routers, |router| single(&router.name))?;
    each("clusters", &given.clusters, cluster)?;
    given.cluster.iter().try_for_each(cluster).under("cluster")
}

fn link_name(link: &description::Link) -> Result<String> {
    let name = link.name.clone().or_else(|| link.between.as_ref().map(|ends| ends.join("--")));
    name.ok_or_else(|| {
        Error::new("nothing can use this link").help("give it a `name`, or say what it is `between`")
    })
}

fn add_links(machine: &mut Machine, _: u32, given: &description::Zone) -> Result<()> {
    let add = |link: &description::Link| {
        let (name, sharing) = (link_name(link)?, link.sharing.unwrap_or(Sharing::Duplex));
        link.name.as_deref().map_or(Ok(()), check_name)?;
        let directions: &[&str] = if sharing == Sharing::Duplex { &["_UP", "_DOWN"] } else { &[""] };
        let first = machine.link_count;
        machine.link_count += directions.len() as u32;
        if machine.names.links.insert(name.clone(), [first, machine.link_count - 1].map(LinkId)).is_some() {
            return Err(taken(&name).under("name"));
        }
        let (latency, sharing) = (link.latency.unwrap_or_default().span(), super::hosts::sharing(sharing));
        let link = Link { bandwidth: link.bandwidth.0, latency, sharing };
        machine.named_links.extend(directions.iter().map(|direction| (name.clone() + direction, link)));
        Ok(())
    };
    each("links", &given.links, add).map(drop)
}

/// The host or router `name`, which must lie inside `member`.
pub(super) fn gateway(machine: &Machine, member: Member, name: &str) -> Result<Point> {
    let point = machine.point(name).ok_or_else(|| machine.unknown_member("host or router", name))?;
    if machine.ancestry(point).any(|outer| outer == member) {
        return Ok(point);
    }
    let error = Error::new(format!("`{name}` is not inside `{}`", machine.member_name(member)));
    Err(error.help("name one of its hosts or routers"))
}

fn usual_gateway(machine: &Machine, member: Member) -> Result<Point> {
    let error = || Error::new(format!("the zone `{}` has no gateway", machine.member_name(member)));
    machine
        .gateway(member)
        .ok_or_else(|| error().help("name the host or router through which messages leave it"))
}

/// One end of a hop in `zone`: the member there that holds it, what was named, and the point.
struct End(u32, Member, Point);

/// A host or router deeper inside stands for the member that holds it, with itself as the gateway.
fn end(machine: &Machine, zone: u32, key: &str, name: &str, gateway_name: Option<&String>) -> Result<End> {
    let named = machine.member(zone, name).under(key)?;
    let point = match gateway_name {
        Some(name) => gateway(machine, named, name).under(format!("{key}-gateway"))?,
        None => usual_gateway(machine, named).under(key)?,
    };
    match machine
        .ancestry(point)
        .skip_while(|member| *member != named)
        .find(|member| machine.seat(*member).zone == zone)
    {
        Some(member) => Ok(End(machine.seat(member).index, named, point)),
        None => {
            let error = Error::new(format!("`{name}` is not inside `{}`", machine.zones[zone as usize].name));
            Err(error.help("declare this in a zone that holds both ends").under(key))
        }
    }
}

/// A hop, with its reverse if it is `symmetric`.
fn hops([from, to]: [&End; 2], cables: &[Cable], symmetric: bool) -> impl Iterator<Item = Hop> + use<> {
    let forward = cables.iter().map(|cable| cable[0]).collect();
    let backward = cables.iter().rev().map(|cable| cable[1]).collect();
    let there = Hop { members: [from.0, to.0], points: [from.2, to.2], links: forward };
    let back = Hop { members: [to.0, from.0], points: [to.2, from.2], links: backward };
    [there, back].into_iter().take(1 + usize::from(symmetric))
}

fn resolve(machine: &Machine, zone: u32, route: &Route) -> Result<([End; 2], Vec<Cable>)> {
    let help = format!("list at most {LONGEST_ROUTE}");
    require(route.via.len() <= LONGEST_ROUTE, "via", "this route has too many links", &help)?;
    let from = end(machine, zone, "from", &route.from, route.from_gateway.as_ref())?;
    let to = end(machine, zone, "to", &route.to, route.to_gateway.as_ref())?;
    Ok(([from, to], each("via", &route.via, |name| machine.cable(name))?))
}

/// A zone's hops as they are declared.
#[derive(Default)]
struct Table {
    hops: Vec<Hop>,
    by_members: FxHashMap<[u32; 2], u32>,
}

impl Table {
    fn add(
        &mut self,
        machine: &mut Machine,
        [from, to]: &[End; 2],
        cables: &[Cable],
        symmetric: bool,
    ) -> Result<()> {
        let names = |machine: &Machine| [from.1, to.1].map(|member| machine.member_name(member));
        if from.0 == to.0 {
            match [from.1, to.1] {
                [Member::Point(Point::Host(host)), other] if other == from.1 => {
                    machine.loops.insert(host, cables.iter().map(|cable| cable[0]).collect());
                }
                // No message takes the route of a router or of a zone to itself.
                [one, other] if one == other => {}
                _ => {
                    let [from, to] = names(machine);
                    let error =
                        Error::new(format!("`{from}` and `{to}` are in the same cluster or inner zone"));
                    return Err(error.help("declare this in that zone, or as a bypass"));
                }
            }
            return Ok(());
        }
        for hop in hops([from, to], cables, symmetric) {
            if self.by_members.insert(hop.members, self.hops.len() as u32).is_some() {
                let [from, to] = names(machine);
                let error = Error::new(format!("`{from}` and `{to}` are already joined"));
                return Err(
                    error.help("keep one of the two; each serves both directions unless it is not symmetric")
                );
            }
            self.hops.push(hop);
        }
        Ok(())
    }
}

fn add_routes(machine: &mut Machine, zone: u32, given: &description::Zone) -> Result<()> {
    let mut table = Table::default();
    each("links", &given.links, |link| {
        let Some([from, to]) = &link.between else { return Ok(()) };
        require(from != to, "between", "this link joins something to itself", "name two different ends")?;
        let ends = [end(machine, zone, "between", from, None)?, end(machine, zone, "between", to, None)?];
        table.add(machine, &ends, &[machine.names.links[&link_name(link)?]], true)
    })?;
    each("routes", &given.routes, |route| {
        let (ends, cables) = resolve(machine, zone, route)?;
        table.add(machine, &ends, &cables, route.symmetric.unwrap_or(true))
    })?;
    each("bypasses", &given.bypasses, |route| add_bypass(machine, zone, route))?;

    let routing = given.routing.unwrap_or(Routing::Shortest);
    let star = matches!(routing, Routing::Star | Routing::Vivaldi);
    let allowed = table.hops.is_empty() || !(star || routing == Routing::None);
    require(allowed, "routing", "this routing takes no routes", "remove them, or choose another routing")?;
    for (key, absent) in [("spokes", given.spokes.is_empty()), ("backbone", given.backbone.is_none())] {
        require(
            absent || star,
            key,
            "this belongs to a star",
            "choose `star` routing, or put it in the cluster",
        )?;
    }
    let routing = match routing {
        Routing::Full | Routing::None => zone::Routing::Full(table.by_members),
        Routing::Star | Routing::Vivaldi => zone::Routing::Star(add_star(machine, zone, given)?),
        _ => zone::Routing::Graph(graph(machine, zone, given, &table.hops)?),
    };
    let zone = &mut machine.zones[zone as usize];
    (zone.routing, zone.hops) = (routing, table.hops);
    Ok(())
}

fn add_bypass(machine: &mut Machine, zone: u32, route: &Route) -> Result<()> {
    let ([from, to], cables) = resolve(machine, zone, route)?;
    let holds = |outer: &End, inner: &End| machine.ancestry(inner.2).any(|member| member == outer.1);
    let apart = !holds(&from, &to) && !holds(&to, &from);
    require(apart, "to", "one end of this bypass holds the other", "name two separate ends")?;
    let hops = hops([&from, &to], &cables, route.symmetric.unwrap_or(true));
    machine.bypasses.extend([[from.1, to.1], [to.1, from.1]].into_iter().zip(hops));
    Ok(())
}

fn graph(machine: &Machine, zone: u32, given: &description::Zone, hops: &[Hop]) -> Result<Graph> {
    let members = machine.zones[zone as usize].members.len();
    let floyd = given.routing == Some(Routing::Floyd);
    let order = each("order", &given.order, |name| {
        let seat = machine.seat(machine.member(zone, name)?);
        let stranger = || Error::new(format!("`{name}` is not a member of this zone")).help("remove it");
        (seat.zone == zone).then_some(seat.index).ok_or_else(stranger)
    })?;
    let mentioned = hops.iter().flat_map(|hop| hop.members).filter(|_| !floyd);
    let mut ranking = vec![u32::MAX; members];
    for (rank, member) in (0..).zip(order.into_iter().chain(mentioned).chain(0..members as u32)) {
        ranking[member as usize] = ranking[member as usize].min(rank);
    }
    // Each link also costs a picosecond, so that costs are positive and equal latencies go to fewer links.
    let cost = |hop: &Hop| match given.routing {
        Some(Routing::Fastest) => {
            let picos = hop.links.iter().map(|link| machine.link(*link).latency.as_picos().min(1 << 40) + 1);
            picos.sum::<u64>().clamp(1, 1 << 40)
        }
        _ => hop.links.len().max(1) as u64,
    };
    let edges = hops.iter().map(|hop| (hop.members[0], hop.members[1], cost(hop)));
    Ok(Graph::new(members, edges, if floyd { Ties::Floyd(ranking) } else { Ties::Dijkstra(ranking) }))
}

fn add_star(machine: &mut Machine, zone: u32, given: &description::Zone) -> Result<Star> {
    let members = &machine.zones[zone as usize].members;
    let backbone = given.backbone.as_ref().map(|name| machine.cable(name)).transpose().under("backbone")?;
    let mut star =
        Star { spokes: vec![None; members.len()], backbone: backbone.map(|cable| cable[0]), distances: None };
    each("spokes", &given.spokes, |spoke| {
        let End(member, ..) = end(machine, zone, "member", &spoke.member, None)?;
        let links = [machine.cable(&spoke.up).under("up")?[0], machine.cable(&spoke.down).under("down")?[1]];
        let first = star.spokes[member as usize].replace(links).is_none();
        require(first, "member", "this member already has a spoke", "keep one of the two")
    })?;
    let vivaldi = given.routing == Some(Routing::Vivaldi);
    for (&member, spoke) in members.iter().zip(&star.spokes) {
        usual_gateway(machine, member).under("routing")?;
        let (lacks, what) = match (member, vivaldi) {
            (Member::Point(Point::Router(_)), _) => continue,
            (_, true) => (machine.coordinates(member).is_none(), "coordinates"),
            (Member::Zone(_), false) => continue,
            (_, false) => (spoke.is_none() && !machine.free_gaps, "link to the centre"),
        };
        let message = format!("`{}` has no {what}", machine.member_name(member));
        require(!lacks, "routing", &message, "this routing needs that of every member")?;
    }
    if vivaldi {
        let links = u64::from(machine.link_count) + (members.len() as u64).pow(2);
        if links > MOST_LINKS.into() {
            return Err(too_many_links().under("routing"));
        }
        star.distances = Some(machine.link_count);
        machine.distances.push((machine.link_count, zone));
        machine.link_count = links as u32;
    }
    Ok(star)
}
