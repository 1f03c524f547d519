//! Trees of call paths. Nodes are numbered in preorder with siblings sorted, so whoever makes the
//! same tree, in whatever order, gets the same dense numbers.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What a step of a path is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Above everything.
    Root,
    /// A task, such as a rank's main one.
    Task,
    /// A region that the program named.
    Region,
    /// A function of the program.
    Function,
    /// The computation that ends at a call.
    Computation,
    /// A call into the simulator.
    Call,
}

/// A step of a path. Siblings with equal frames are one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    /// Where its caller calls it, such as `ring.c:17`, if that is known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub position: String,
    /// What it is.
    pub kind: Kind,
    /// Its name.
    pub name: String,
}

/// On one line.
impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self.position.as_str() {
            "" => self.name.clone(),
            position => format!("{} ({position})", self.name),
        };
        out.write_str(&text.replace(char::is_control, " "))
    }
}

/// A calling context.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Its parent's number. The root is its own parent.
    pub parent: u32,
    /// Its last step.
    #[serde(flatten)]
    pub frame: Frame,
}

/// A tree of calling contexts, whose root is number 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree(Vec<Node>);

/// A tree under construction, whose numbers are provisional.
#[derive(Default)]
pub(super) struct Builder(BTreeMap<u32, BTreeMap<Frame, u32>>, u32);

impl Builder {
    pub(super) fn child(&mut self, parent: u32, frame: &Frame) -> u32 {
        let children = self.0.entry(parent).or_default();
        children.get(frame).copied().unwrap_or_else(|| {
            self.1 += 1;
            children.insert(frame.clone(), self.1);
            self.1
        })
    }

    /// Adds a tree's nodes, and returns their numbers.
    fn add(&mut self, tree: &Tree) -> Vec<u32> {
        let mut numbers = vec![0];
        for node in &tree.0[1..] {
            numbers.push(self.child(numbers[node.parent as usize], &node.frame));
        }
        numbers
    }

    /// Returns the tree, and the final number for each provisional one.
    pub(super) fn finish(mut self) -> (Tree, Vec<u32>) {
        let (mut nodes, mut numbers) = (Vec::new(), vec![0; self.1 as usize + 1]);
        let mut due =
            vec![(0, Frame { position: String::new(), kind: Kind::Root, name: "all".to_owned() }, 0)];
        while let Some((parent, frame, provisional)) = due.pop() {
            let number = nodes.len() as u32;
            numbers[provisional as usize] = number;
            nodes.push(Node { parent, frame });
            let children = self.0.remove(&provisional).into_iter().flatten();
            due.extend(children.rev().map(|(frame, child)| (number, frame, child)));
        }
        (Tree(nodes), numbers)
    }
}

impl Tree {
    /// Its nodes, by number.
    pub fn nodes(&self) -> &[Node] {
        &self.0
    }

    /// The union of `trees`, and for each of them its nodes' numbers in the union.
    pub fn merge<'a>(trees: impl IntoIterator<Item = &'a Tree>) -> (Tree, Vec<Vec<u32>>) {
        let mut builder = Builder::default();
        let mut maps: Vec<_> = trees.into_iter().map(|tree| builder.add(tree)).collect();
        let (tree, numbers) = builder.finish();
        maps.iter_mut().flatten().for_each(|number| *number = numbers[*number as usize]);
        (tree, maps)
    }

    /// The numbers here of the nodes of `part`, if it has no others.
    pub(super) fn locate(&self, part: &Tree) -> Option<Vec<u32>> {
        // Both are in the same order, so one pass finds them all.
        let (mut numbers, mut ours) = (vec![0], self.0.iter().zip(0..).skip(1));
        for node in &part.0[1..] {
            let parent = numbers[node.parent as usize];
            numbers.push(ours.find(|(our, _)| our.parent == parent && our.frame == node.frame)?.1);
        }
        Some(numbers)
    }

    /// The paths to some nodes, and the new number of each node that is on them.
    pub(super) fn part(&self, wanted: impl Iterator<Item = u32>) -> (Tree, Vec<u32>) {
        let mut kept = vec![false; self.0.len()];
        for mut node in wanted.chain([0]) {
            while !std::mem::replace(&mut kept[node as usize], true) {
                node = self.0[node as usize].parent;
            }
        }
        let (mut nodes, mut numbers) = (Vec::new(), vec![0; self.0.len()]);
        for (old, node) in self.0.iter().enumerate().filter(|(old, _)| kept[*old]) {
            numbers[old] = nodes.len() as u32;
            nodes.push(Node { parent: numbers[node.parent as usize], frame: node.frame.clone() });
        }
        (Tree(nodes), numbers)
    }

    /// Each node's number of steps from the root.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0];
        self.0[1..].iter().for_each(|node| depths.push(depths[node.parent as usize] + 1));
        depths
    }

    /// A node and its ancestors, without the root.
    pub fn ancestry(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |&node| Some(self.0[node as usize].parent))
            .take_while(|&node| node != 0)
    }

    /// The steps from the root to a node, as people read them.
    pub fn path(&self, node: u32) -> Vec<String> {
        let mut steps: Vec<_> =
            self.ancestry(node).map(|node| self.0[node as usize].frame.to_string()).collect();
        steps.reverse();
        steps
    }

    /// A table's lines: the nodes of at least `least` weight and their ancestors, in preorder with the
    /// heaviest child first, each with its indented frame.
    pub(super) fn outline(&self, weight: impl Fn(usize) -> f64, least: f64) -> Vec<(usize, String)> {
        let mut children = vec![Vec::new(); self.0.len()];
        for node in (1..self.0.len()).rev() {
            if !children[node].is_empty() || weight(node) >= least && weight(node) > 0.0 {
                children[self.0[node].parent as usize].push(node);
            }
        }
        let (mut lines, mut due) = (Vec::new(), vec![(0, 0)]);
        while let Some((node, depth)) = due.pop() {
            lines.push((node, format!("{}{}", "  ".repeat(depth.min(60)), self.0[node].frame)));
            children[node].sort_by(|&one, &other| weight(one).total_cmp(&weight(other)));
            due.extend(children[node].iter().map(|&child| (child, depth + 1)));
        }
        lines
    }

    pub(super) fn is_valid(&self) -> bool {
        self.0.first().is_some_and(|root| root.frame.kind == Kind::Root)
            && self.0.iter().enumerate().skip(1).all(|(number, node)| (node.parent as usize) < number)
    }
}
