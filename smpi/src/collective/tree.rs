//! Spanning trees over members 0 to P − 1, rooted at 0.
//!
//! Every subtree is a range of members that starts at its root. So a subtree's blocks are
//! contiguous, and a reduction meets its operands in order.

use std::ops::Range;

use smallvec::SmallVec;

use super::Algorithm;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tree {
    /// A member's parent is its number with the lowest non-zero digit cleared. Digits have this
    /// many bits.
    Knomial(u32),
    Binary,
    /// That many chains of nearly equal length hang from the root.
    Chains(u32),
}

/// A member's place in a tree.
pub(super) struct Node {
    pub(super) parent: Option<u32>,
    /// The end of its subtree.
    pub(super) end: u32,
    /// Its children's subtrees, in order.
    pub(super) children: SmallVec<[Range<u32>; 4]>,
}

impl Tree {
    pub(super) const BINOMIAL: Tree = Tree::Knomial(1);

    /// The tree that an algorithm follows.
    pub(super) fn of(algorithm: Algorithm) -> Tree {
        match algorithm {
            Algorithm::Binomial => Tree::BINOMIAL,
            Algorithm::Knomial => Tree::Knomial(2),
            Algorithm::Binary => Tree::Binary,
            Algorithm::Chain => Tree::Chains(1),
            Algorithm::TwoChains => Tree::Chains(2),
            _ => unreachable!("{algorithm:?} follows no tree"),
        }
    }

    /// The parent of a member other than the root, and the end of its subtree.
    fn locate(self, member: u32, size: u32) -> (u32, u32) {
        match self {
            Tree::Knomial(bits) => {
                let zeros = member.trailing_zeros();
                let shift = if bits == 1 { zeros } else { zeros / bits * bits };
                (member & !(((1 << bits) - 1) << shift), size.min(member + (1 << shift)))
            }
            Tree::Binary => {
                let (mut parent, mut subtree) = (0, 0..size);
                while subtree.start != member {
                    parent = subtree.start;
                    let middle = parent + 1 + (subtree.end - parent) / 2;
                    subtree = if member < middle { parent + 1..middle } else { middle..subtree.end };
                }
                (parent, subtree.end)
            }
            Tree::Chains(chains) => {
                let length = (size - 1).div_ceil(chains);
                let first = member - (member - 1) % length;
                (if member == first { 0 } else { member - 1 }, size.min(first + length))
            }
        }
    }

    pub(super) fn node(self, member: u32, size: u32) -> Node {
        let (parent, end) = if member == 0 { (0, size) } else { self.locate(member, size) };
        let subtree = |child: u32| (child < end).then(|| child..self.locate(child, size).1);
        let children = std::iter::successors(subtree(member + 1), |previous| subtree(previous.end)).collect();
        Node { parent: (member != 0).then_some(parent), end, children }
    }
}
