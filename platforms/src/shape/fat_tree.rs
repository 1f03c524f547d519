//! A parallel generalised fat tree with destination-mod-k routing (Zahavi, "D-Mod-K routing providing
//! non-blocking traffic for shift permutations on real life fat trees", 2010).
//!
//! A node of level l is named by the subtree that it serves and by which of that subtree's roots it is.
//! Its index in the level is `subtree · roots + root`. A host is the only root of its own subtree.

use maquette_text::{Result, Under, require};

use super::{GATEWAY, Setting, Shape, Size, Walker, check_counts, joined, product, rows};
use crate::description;

#[derive(Debug)]
pub(super) struct FatTree {
    levels: Vec<Level>,
    size: Size,
    /// Whether to choose among parallel cables on the way down as SimGrid does.
    cables_follow_ports: bool,
}

/// A level of switches, with the cables that reach it from below.
#[derive(Clone, Copy, Debug)]
struct Level {
    down: u32,
    up: u32,
    parallel: u32,
    /// The hosts in a subtree of the level below.
    hosts_below: u32,
    /// The roots of a subtree of the level below.
    roots_below: u32,
    first_cable: u32,
    first_child: u32,
    first_node: u32,
}

impl Level {
    fn cable(&self, child: u32, parent: u32, parallel: u32) -> u32 {
        self.first_cable + (child * self.up + parent) * self.parallel + parallel
    }
}

pub(super) fn build(given: &description::FatTree, setting: &mut Setting<'_>) -> Result<FatTree> {
    let description::FatTree { down, up, parallel } = given;
    let parallel = if parallel.is_empty() { &vec![1; down.len()] } else { parallel };
    for (key, counts) in [("down", down), ("up", up), ("parallel", parallel)] {
        check_counts(counts).under(key)?;
        let message = format!("`{key}` has {} entries, and `down` has {}", counts.len(), down.len());
        require(counts.len() == down.len(), key, &message, "give one for each level of switches")?;
    }
    FatTree::new(down, up, parallel, setting.description.behaviours().cables_follow_ports)
}

impl FatTree {
    /// The tree, unless it is too large. The lists are equally long, and hold no zero.
    fn new(down: &[u32], up: &[u32], parallel: &[u32], cables_follow_ports: bool) -> Result<FatTree> {
        let hosts = product(down);
        let (mut hosts_below, mut roots_below) = (1.0, 1.0);
        let (mut cables, mut first_child, mut nodes) = (0.0, 0, hosts);
        let mut levels = Vec::new();
        for ((&down, &up), &parallel) in down.iter().zip(up).zip(parallel) {
            levels.push(Level {
                down,
                up,
                parallel,
                hosts_below: hosts_below as u32,
                roots_below: roots_below as u32,
                first_cable: cables as u32,
                first_child,
                first_node: nodes as u32,
            });
            cables += hosts / hosts_below * roots_below * f64::from(up) * f64::from(parallel);
            (hosts_below, roots_below) = (hosts_below * f64::from(down), roots_below * f64::from(up));
            first_child = nodes as u32;
            nodes += hosts / hosts_below * roots_below;
        }
        Ok(FatTree { levels, size: Size::new(hosts, nodes - hosts, cables)?, cables_follow_ports })
    }

    /// How many switches each level has.
    fn switches(&self) -> impl Iterator<Item = u32> {
        let ends = self.levels.iter().skip(1).map(|level| level.first_node).chain([self.size.nodes]);
        self.levels.iter().zip(ends).map(|(level, end)| end - level.first_node)
    }
}

impl Shape for FatTree {
    fn size(&self) -> Size {
        self.size
    }

    fn describe(&self) -> String {
        format!("fat tree of {} switches", joined(self.switches(), " + "))
    }

    /// The gateway is joined to every switch of the top level.
    fn walk(&self, from: u32, to: u32, walker: &mut Walker<'_>) {
        let (source, target) =
            (if from == GATEWAY { to } else { from }, if to == GATEWAY { from } else { to });
        let (mut subtree, mut target_subtree, mut root, mut height) = (source, target, 0, 0);
        if from != GATEWAY {
            walker.node(source);
        }
        for level in &self.levels {
            let choice = target / level.roots_below % (level.up * level.parallel);
            let parent = choice % level.up;
            let cable = level.cable(subtree * level.roots_below + root, parent, choice / level.up);
            (subtree, target_subtree) = (subtree / level.down, target_subtree / level.down);
            (root, height) = (root + parent * level.roots_below, height + 1);
            if from != GATEWAY {
                walker.cable(cable, true);
            }
            if from != GATEWAY || height == self.levels.len() {
                walker.node(level.first_node + subtree * level.roots_below * level.up + root);
            }
            if subtree == target_subtree && from != GATEWAY && to != GATEWAY {
                break;
            }
        }
        if to == GATEWAY {
            return;
        }
        let mut last_port = None;
        for level in self.levels[..height].iter().rev() {
            let (parent, subtree) = (root / level.roots_below, target / level.hosts_below);
            root %= level.roots_below;
            let mut parallel = source % level.parallel;
            if self.cables_follow_ports {
                let port = |parallel| parallel * level.down + subtree % level.down;
                let later = last_port.and_then(|last| (0..level.parallel).find(|&cable| port(cable) > last));
                parallel = later.unwrap_or(parallel);
                last_port = Some(port(parallel));
            }
            let child = subtree * level.roots_below + root;
            walker.cable(level.cable(child, parent, parallel), false);
            walker.node(level.first_child + child);
        }
    }

    fn ends(&self, cable: u32) -> [u32; 2] {
        let level = &self.levels[self.levels.partition_point(|level| level.first_cable <= cable) - 1];
        let pair = (cable - level.first_cable) / level.parallel;
        let (child, parent) = (pair / level.up, pair % level.up);
        let subtree = child / level.roots_below / level.down;
        let root = child % level.roots_below + parent * level.roots_below;
        [level.first_child + child, level.first_node + subtree * level.roots_below * level.up + root]
    }

    fn reduced(&self, most: u32) -> Option<Box<dyn Shape>> {
        let (down, up): (Vec<u32>, Vec<u32>) =
            self.levels.iter().map(|level| (level.down.min(most), level.up.min(most))).unzip();
        Some(Box::new(FatTree::new(&down, &up, &vec![1; up.len()], false).ok()?))
    }

    fn switch_name(&self, node: u32) -> String {
        let level = self.levels.partition_point(|level| level.first_node <= node);
        format!("switch {level}.{}", node - self.levels[level - 1].first_node)
    }

    fn hosts_per_box(&self) -> u32 {
        self.levels[0].down
    }

    fn layout(&self, boxes: usize) -> Option<Vec<[f64; 2]>> {
        Some(rows(
            &[boxes].into_iter().chain(self.switches().map(|count| count as usize)).collect::<Vec<_>>(),
        ))
    }
}
