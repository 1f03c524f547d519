//! Finding hosts, routers, zones and links by name or by pattern.

use std::cell::OnceCell;

use maquette_sim_core::{HostId, LinkId, Topology};
use maquette_text::{Error, Result, nearest, shorten};
use rustc_hash::FxHashMap;

use super::Machine;
use super::zone::{Member, Point, Routing};
use crate::numbers::{MOST_HOSTS, Pattern, glob_matches, patterns};
use crate::shape::Part;

#[derive(Debug, Default)]
pub(crate) struct Names {
    /// Single hosts and routers.
    pub(crate) points: FxHashMap<String, Point>,
    /// Zones and clusters.
    pub(crate) zones: FxHashMap<String, u32>,
    /// Links outside clusters.
    pub(crate) links: FxHashMap<String, Cable>,
    /// Clusters by their lower-case prefixes.
    pub(crate) prefixes: FxHashMap<String, Vec<u32>>,
    /// Single hosts by their lower-case names.
    folded: OnceCell<FxHashMap<String, u32>>,
}

/// A link to cross one way and the link to cross the other way; the same, unless the cable is duplex.
pub(crate) type Cable = [LinkId; 2];

impl Machine {
    /// Every cluster host with this name, exactly or else in any case.
    pub(crate) fn cluster_hosts(&self, name: &str, exact: bool) -> impl Iterator<Item = u32> {
        let lower = name.to_ascii_lowercase();
        let digits = name.match_indices(|c: char| c.is_ascii_digit());
        let clusters =
            digits.filter_map(move |(start, _)| self.names.prefixes.get(&lower[..start])).flatten();
        clusters.filter_map(move |cluster| {
            let cluster = &self.clusters[*cluster as usize];
            let (prefix, rest) = name.split_at_checked(cluster.prefix.len())?;
            let (digits, suffix) = rest.split_at_checked(rest.len().checked_sub(cluster.suffix.len())?)?;
            let same = match exact {
                true => prefix == cluster.prefix && suffix == cluster.suffix,
                false => suffix.eq_ignore_ascii_case(&cluster.suffix),
            };
            Some(cluster.first_host + cluster.numbers.position_of_text(digits).filter(|_| same)?)
        })
    }

    pub(crate) fn point(&self, name: &str) -> Option<Point> {
        self.names
            .points
            .get(name)
            .copied()
            .or_else(|| self.cluster_hosts(name, true).next().map(Point::Host))
    }

    /// The host with this name; failing that, one whose name differs only in case.
    pub(crate) fn host_named(&self, name: &str) -> Option<HostId> {
        if let Some(Point::Host(host)) = self.point(name) {
            return Some(HostId(host));
        }
        let fold = || self.singles.iter().map(|(host, place)| (place.name.to_lowercase(), *host)).collect();
        let single = self.names.folded.get_or_init(fold).get(&name.to_lowercase()).copied();
        single.or_else(|| self.cluster_hosts(name, false).next()).map(HostId)
    }

    /// Enough host names to suggest from: the single hosts, and a few of each cluster.
    fn some_host_names(&self, word: &str) -> Vec<String> {
        let number = word.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok());
        let clustered = self.clusters.iter().flat_map(|cluster| {
            let same_number = number.and_then(|number| cluster.numbers.position(number));
            [same_number.unwrap_or(0), cluster.size.hosts - 1].map(|position| cluster.host_name(position))
        });
        let mut names: Vec<String> =
            clustered.chain(self.singles.iter().map(|(_, host)| host.name.clone())).collect();
        names.dedup();
        names
    }

    pub(crate) fn unknown_host(&self, name: &str) -> Error {
        let names = self.some_host_names(name);
        let error = Error::unknown("host", name, &names);
        let stem = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
        let [first, last] = [0, self.host_count - 1].map(|host| self.host_name(HostId(host)));
        let extent = format!("the platform's {} hosts run from `{first}` to `{last}`", self.host_count);
        match nearest(name, &names) {
            _ if self.clusters.is_empty() => error,
            Some(near) if stem(near) != stem(name) => error,
            _ => error.help(extent),
        }
    }

    /// An error for a `kind` of member that does not exist.
    pub(crate) fn unknown_member(&self, kind: &str, name: &str) -> Error {
        let zones = self.zones.iter().skip(1).map(|zone| zone.name.clone());
        let routers = self.routers.iter().map(|router| router.name.clone());
        Error::unknown(kind, name, zones.chain(routers).chain(self.some_host_names(name)))
    }

    /// The hosts that a list of names and patterns stands for.
    pub(crate) fn select_hosts(&self, list: &str) -> Result<Vec<HostId>> {
        let all = || (0..self.host_count).map(|host| (self.host_name(HostId(host)), HostId(host)));
        select(list, "host", |name| self.host_named(name).ok_or_else(|| self.unknown_host(name)), all)
    }

    /// A link, `name_UP` or `name_DOWN` for one direction alone, or `name:up` or `name:down` for a
    /// direction that reverses with the route.
    pub(crate) fn cable(&self, name: &str) -> Result<Cable> {
        let turned = |suffix| self.whole_cable(name.strip_suffix(suffix)?);
        let one_way = |suffix| turned(suffix).filter(|[up, down]| up != down);
        (self.whole_cable(name).or_else(|| turned(":up")))
            .or_else(|| turned(":down").map(|[up, down]| [down, up]))
            .or_else(|| one_way("_UP").map(|[up, _]| [up; 2]))
            .or_else(|| one_way("_DOWN").map(|[_, down]| [down; 2]))
            .ok_or_else(|| {
                let mut names: Vec<String> = self.names.links.keys().cloned().collect();
                names.sort();
                for cluster in &self.clusters {
                    let ends = [0, cluster.wiring.link_count() - 1]
                        .map(|index| LinkId(cluster.wiring.first_link + index));
                    names.extend(ends.map(|link| without_direction(self.link_name(link))));
                }
                Error::unknown("link", name, names)
            })
    }

    fn whole_cable(&self, name: &str) -> Option<Cable> {
        let cluster_before = |kind| {
            let (cluster, rest) = name.rsplit_once(kind)?;
            let zone = &self.zones[*self.names.zones.get(cluster)? as usize];
            let Routing::Cluster(cluster) = zone.routing else { return None };
            Some((&self.clusters[cluster as usize], rest))
        };
        // SimGrid's names for a host's other links, such as `c_link_3_limiter`.
        let beside_cable = || {
            let (cluster, rest) = cluster_before("_link_").filter(|(cluster, _)| cluster.is_flat)?;
            Some(match rest.split_once('_')? {
                (digits, "limiter") => [cluster.wiring.id(cluster.find("_limiter_", digits)?); 2],
                (digits, "loopback") => {
                    let host = cluster.first_host + cluster.numbers.position(digits.parse().ok()?)?;
                    [LinkId(self.first_memory_link + host); 2]
                }
                _ => return None,
            })
        };
        let in_cluster = |kind| {
            let (cluster, digits) = cluster_before(kind)?;
            Some(match cluster.find(kind, digits)? {
                Part::Cable(cable, _) => [true, false].map(|up| cluster.wiring.id(Part::Cable(cable, up))),
                part => [cluster.wiring.id(part); 2],
            })
        };
        let memory =
            || Some([LinkId(self.first_memory_link + self.host_named(name.strip_suffix("_memory")?)?.0); 2]);
        let named = self.names.links.get(name).copied();
        named
            .or_else(|| ["_link_", "_limiter_", "_backbone"].into_iter().find_map(in_cluster))
            .or_else(beside_cable)
            .or_else(memory)
    }

    /// The links that a list of names and patterns stands for, in ascending order.
    pub(crate) fn select_links(&self, list: &str) -> Result<Vec<LinkId>> {
        if list.contains('*') && self.first_memory_link > MOST_HOSTS {
            let error = Error::new(format!("a `*` cannot search more than {MOST_HOSTS} links"));
            return Err(error.help("write a range, as in `cluster_link_[0-99]`"));
        }
        let all = || {
            (0..self.first_memory_link + self.host_count).map(LinkId).flat_map(|link| {
                let name = self.link_name(link);
                [(without_direction(name.clone()), [link; 2]), (name, [link; 2])]
            })
        };
        let mut links = select(list, "link", |name| self.cable(name), all)?.into_flattened();
        links.sort_unstable();
        links.dedup();
        Ok(links)
    }

    /// The member of `zone` with this name.
    pub(crate) fn member(&self, zone: u32, name: &str) -> Result<Member> {
        let candidates =
            [self.point(name).map(Member::Point), self.names.zones.get(name).copied().map(Member::Zone)];
        let mut candidates = candidates.into_iter().flatten();
        let inside = candidates.clone().find(|member| self.seat(*member).zone == zone);
        inside.or_else(|| candidates.next()).ok_or_else(|| self.unknown_member("host, router or zone", name))
    }
}

pub(crate) fn without_direction(mut name: String) -> String {
    name.truncate(name.strip_suffix("_UP").or(name.strip_suffix("_DOWN")).unwrap_or(&name).len());
    name
}

fn select<T, All: Iterator<Item = (String, T)>>(
    list: &str,
    kind: &str,
    one: impl Fn(&str) -> Result<T>,
    all: impl Fn() -> All,
) -> Result<Vec<T>> {
    if list.contains([',', '[', '*'])
        && let Ok(literal) = one(list)
    {
        return Ok(vec![literal]);
    }
    let mut found = Vec::new();
    for pattern in patterns(list) {
        let before = found.len();
        match pattern? {
            Pattern::Name(name) => found.push(one(name)?),
            Pattern::Range(prefix, numbers, suffix) => {
                for number in numbers.iter() {
                    found.push(one(&format!("{prefix}{number:00$}{suffix}", numbers.width))?);
                }
            }
            Pattern::Glob(glob) => {
                found.extend(all().filter(|(name, _)| glob_matches(glob, name)).map(|(_, item)| item));
                if found.len() == before {
                    let example = all().next().map(|(name, _)| name).unwrap_or_default();
                    let error = Error::new(format!("no {kind} matches `{}`", shorten(glob)));
                    return Err(error.help(format!("{kind}s have names such as `{example}`")));
                }
            }
        }
        if found.len() > MOST_HOSTS as usize {
            return Err(Error::new(format!("this names more than {MOST_HOSTS} {kind}s")).help("name fewer"));
        }
    }
    Ok(found)
}
