//! A parallel generalised fat tree with destination-mod-k routing (Zahavi, "D-Mod-K routing providing
//! non-blocking traffic for shift permutations on real life fat trees", 2010).
//!
//! A node of level l is named by the subtree that it serves and by which of that subtree's roots it is.
//! Its index in the level is `subtree · roots + root`. A host is the only root of its own subtree.

use super::shape::{GATEWAY, Size, Walker};

#[derive(Debug)]
pub(crate) struct FatTree {
    pub(crate) levels: Vec<Level>,
    pub(super) size: Size,
    /// Whether to choose among parallel cables on the way down as SimGrid does.
    simgrid: bool,
}

/// A level of switches, with the cables that reach it from below.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    pub(crate) down: u32,
    pub(crate) up: u32,
    pub(crate) parallel: u32,
    /// The hosts in a subtree of the level below.
    hosts_below: u32,
    /// The roots of a subtree of the level below.
    roots_below: u32,
    first_cable: u32,
    first_child: u32,
    pub(crate) first_node: u32,
}

impl Level {
    fn cable(&self, child: u32, parent: u32, parallel: u32) -> u32 {
        self.first_cable + (child * self.up + parent) * self.parallel + parallel
    }
}

impl FatTree {
    /// The tree, unless it is too large. The lists are equally long, and hold no zero.
    pub(crate) fn new(down: &[u32], up: &[u32], parallel: &[u32], simgrid: bool) -> Option<FatTree> {
        let hosts = super::shape::product(down);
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
        Some(FatTree { levels, size: Size::new(hosts, nodes - hosts, cables)?, simgrid })
    }

    /// The gateway is joined to every switch of the top level.
    #[inline]
    pub(super) fn walk(&self, from: u32, to: u32, walker: &mut impl Walker) {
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
            if self.simgrid {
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

    pub(super) fn ends(&self, cable: u32) -> [u32; 2] {
        let level = &self.levels[self.levels.partition_point(|level| level.first_cable <= cable) - 1];
        let pair = (cable - level.first_cable) / level.parallel;
        let (child, parent) = (pair / level.up, pair % level.up);
        let subtree = child / level.roots_below / level.down;
        let root = child % level.roots_below + parent * level.roots_below;
        [level.first_child + child, level.first_node + subtree * level.roots_below * level.up + root]
    }

    /// A node's level, which is zero for a host, and its index there.
    pub(crate) fn place(&self, node: u32) -> (usize, u32) {
        let level = self.levels.partition_point(|level| level.first_node <= node);
        (level, node - level.checked_sub(1).map_or(0, |below| self.levels[below].first_node))
    }
}
