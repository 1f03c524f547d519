//! The regular networks. Each numbers its nodes (hosts first, then switches) and its cables, and
//! computes routes from those numbers alone.
//!
//! A new one is a module with a [`Shape`] and a function `build`, and an entry in [`with_shapes`].

mod dragonfly;
mod fat_tree;
mod flat;
mod torus;
mod walker;

pub(crate) use flat::Flat;
pub(crate) use walker::{Part, Walker, Wiring};

use maquette_text::{Error, Result, Under};

use crate::description::{Cluster, Description};
use crate::numbers::{MOST_HOSTS, too_many_hosts};

/// Gives a macro each topology's key in a cluster, which is also its module, and the type of its value.
macro_rules! with_shapes {
    ($user:ident) => {
        $user! {
            /// A fat tree.
            fat_tree: crate::description::FatTree,
            /// A torus with these dimensions. The first varies fastest.
            torus: Vec<u32>,
            /// A dragonfly.
            dragonfly: crate::description::Dragonfly,
        }
    };
}
pub(crate) use with_shapes;

/// In place of a host: the router through which messages leave the cluster.
pub(crate) const GATEWAY: u32 = u32::MAX;
/// The most links that a platform may have.
pub(crate) const MOST_LINKS: u32 = 1 << 29;
/// The most dimensions of a torus, or levels of a tree.
const MOST_LEVELS: usize = 24;
/// In a drawing, the pixels between neighbouring boxes in a row.
const PITCH: f64 = 42.0;

/// A regular network.
pub(crate) trait Shape: std::fmt::Debug {
    fn size(&self) -> Size;

    /// Such as `8 x 8 torus`.
    fn describe(&self) -> String;

    /// Follows the route between two hosts, or between one and [`GATEWAY`].
    fn walk(&self, from: u32, to: u32, walker: &mut Walker<'_>);

    /// The two nodes that a cable joins.
    fn ends(&self, cable: u32) -> [u32; 2];

    /// For drawing: a network of the same kind in which no count is above `most`.
    fn reduced(&self, most: u32) -> Option<Box<dyn Shape>>;

    /// A switch's name within its cluster.
    fn switch_name(&self, node: u32) -> String {
        format!("switch {}", node - self.size().hosts)
    }

    /// Where cables stand for several: each number from which on they do, and for how many.
    fn widths(&self) -> Vec<(u32, u32)> {
        Vec::new()
    }

    /// How many consecutive hosts may be drawn as one box.
    fn hosts_per_box(&self) -> u32 {
        1
    }

    /// Where to draw so many boxes of hosts, and then the switches. By default, as any graph is drawn.
    fn layout(&self, _boxes: usize) -> Option<Vec<[f64; 2]>> {
        None
    }
}

/// How many of each part a network has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub(crate) hosts: u32,
    pub(crate) nodes: u32,
    pub(crate) cables: u32,
}

impl Size {
    /// The size, if each count leaves room to number both directions and the limiters.
    fn new(hosts: f64, switches: f64, cables: f64) -> Result<Size> {
        let nodes = hosts + switches;
        match 2.0 * cables + nodes < MOST_LINKS.into() {
            false => Err(too_many_links()),
            true if hosts > MOST_HOSTS.into() => Err(too_many_hosts()),
            true => Ok(Size { hosts: hosts as u32, nodes: nodes as u32, cables: cables as u32 }),
        }
    }

    pub(crate) fn switches(self) -> u32 {
        self.nodes - self.hosts
    }
}

/// What a topology may need to know of the rest of its platform.
pub(crate) struct Setting<'a> {
    pub(crate) description: &'a Description,
    /// What to tell the user.
    pub(crate) notes: &'a mut Vec<String>,
}

/// The topology that a cluster names, if it names one.
pub(crate) fn named_by(cluster: &Cluster, setting: &mut Setting<'_>) -> Result<Option<Box<dyn Shape>>> {
    macro_rules! build {
        ($($(#[$doc:meta])* $key:ident: $value:ty,)*) => {
            [$(cluster.$key.as_ref().map(|value| {
                let shape = $key::build(value, setting).map(|shape| Box::new(shape) as Box<dyn Shape>);
                (stringify!($key).replace('_', "-"), shape)
            })),*]
        };
    }
    let mut named = with_shapes!(build).into_iter().flatten();
    match (named.next(), named.next()) {
        (Some((one, _)), Some((other, _))) => Err(Error::new("the cluster has more than one topology")
            .help(format!("keep either `{one}` or `{other}`"))),
        (first, _) => first.map(|(key, shape)| shape.under(key)).transpose(),
    }
}

pub(crate) fn too_many_links() -> Error {
    Error::new(format!("this makes more than the limit of {MOST_LINKS} links"))
        .help("describe a smaller machine")
}

fn check_counts(counts: &[u32]) -> Result<()> {
    if !(1..=MOST_LEVELS).contains(&counts.len()) {
        let error = Error::new("this list has too few or too many entries");
        return Err(error.help(format!("give from 1 to {MOST_LEVELS}")));
    }
    match counts.contains(&0) {
        true => Err(Error::new("a count of zero leaves nothing to connect").help("give at least 1")),
        false => Ok(()),
    }
}

/// Counts are multiplied as floats, which are exact within every limit and cannot overflow.
fn product(counts: &[u32]) -> f64 {
    counts.iter().copied().map(f64::from).product()
}

fn joined(counts: impl IntoIterator<Item = u32>, between: &str) -> String {
    counts.into_iter().map(|count| count.to_string()).collect::<Vec<_>>().join(between)
}

/// Spreads rows of these lengths evenly, from the bottom upward.
fn rows(lengths: &[usize]) -> Vec<[f64; 2]> {
    let width = (PITCH * lengths.iter().copied().max().unwrap_or(1) as f64).max(420.0);
    let (mut places, mut y) = (Vec::new(), 0.0);
    for (row, &length) in lengths.iter().enumerate() {
        places.extend((0..length).map(|index| [width * (index as f64 + 0.5) / length as f64, y]));
        y -= if row == 0 && lengths.len() > 2 { 70.0 } else { (width / 6.0).max(110.0) };
    }
    places
}
