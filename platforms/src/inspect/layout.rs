//! Where a figure's nodes go, in pixels.

use std::f64::consts::TAU;

use petgraph::algo::dijkstra;
use petgraph::graph::{NodeIndex, UnGraph};

use super::figure::Figure;
use crate::machine::shape::Shape;

/// The distance between neighbouring boxes in a row.
const PITCH: f64 = 42.0;

/// Places a cluster, whose first `boxes` nodes are its hosts or groups of them.
pub(super) fn regular(figure: &mut Figure, shape: &Shape, boxes: usize) {
    let nodes = &mut figure.nodes;
    match shape {
        Shape::Flat(_) => rows(figure, &[boxes, 1]),
        Shape::FatTree(tree) => {
            let ends = tree.levels.iter().skip(1).map(|level| level.first_node).chain([shape.size().nodes]);
            let switches = tree.levels.iter().zip(ends).map(|(level, end)| (end - level.first_node) as usize);
            rows(figure, &[boxes].into_iter().chain(switches).collect::<Vec<_>>());
        }
        Shape::Torus(torus) => {
            // The third dimension recedes at a slant, and further ones repeat the whole.
            let depth = torus.dimensions.get(2).map_or(1.0, |length| f64::from(*length));
            let cell = (0.85 * PITCH * depth).max(1.7 * PITCH);
            let mut steps = vec![[cell, 0.0], [0.0, cell], [0.85 * PITCH, -0.6 * PITCH]];
            let mut extent = [0, 1]
                .map(|axis| cell * f64::from(torus.dimensions.get(axis).map_or(1, |length| length + 1)));
            for (index, length) in torus.dimensions.iter().enumerate().skip(3) {
                steps.push(if index % 2 == 1 { [extent[0], 20.0] } else { [20.0, extent[1]] });
                extent[1 - index % 2] *= f64::from(*length);
            }
            for (mut rest, node) in (0u32..).zip(nodes) {
                for (length, step) in torus.dimensions.iter().zip(&steps) {
                    node.at = [0, 1].map(|axis| node.at[axis] + f64::from(rest % length) * step[axis]);
                    rest /= length;
                }
            }
        }
        Shape::Dragonfly(dragonfly) => {
            // Each group is a ring of routers with their hosts around it, and the groups form a ring.
            let (routers, groups) = (nodes.len() - boxes, dragonfly.groups as usize);
            let radius = |count: usize, room: f64| {
                if count > 1 { room / (2.0 * (TAU / 2.0 / count as f64).sin()) } else { 0.0 }
            };
            let inner = radius(routers / groups, PITCH);
            let outer = radius(boxes / groups, PITCH).max(inner + 1.1 * PITCH);
            let ring = radius(groups, 2.0 * outer + 1.5 * PITCH);
            for (range, own) in [(0..boxes, outer), (boxes..nodes.len(), inner)] {
                let members = range.len() / groups;
                for (index, node) in nodes[range].iter_mut().enumerate() {
                    let (big_sin, big_cos) = (TAU * (index / members) as f64 / groups as f64).sin_cos();
                    let (sin, cos) = (TAU * ((index % members) as f64 + 0.5) / members as f64).sin_cos();
                    node.at = [ring * big_cos + own * cos, ring * big_sin + own * sin];
                }
            }
        }
    }
}

/// Spreads rows of these lengths evenly, from the bottom upward.
fn rows(figure: &mut Figure, lengths: &[usize]) {
    let width = (PITCH * lengths.iter().copied().max().unwrap_or(1) as f64).max(420.0);
    let (mut nodes, mut y) = (figure.nodes.iter_mut(), 0.0);
    for (row, &length) in lengths.iter().enumerate() {
        for (index, node) in nodes.by_ref().take(length).enumerate() {
            node.at = [width * (index as f64 + 0.5) / length as f64, y];
        }
        y -= if row == 0 && lengths.len() > 2 { 70.0 } else { (width / 6.0).max(110.0) };
    }
}

/// Places any graph so that distances on the page follow distances in hops, by stochastic gradient
/// descent on the stress (Zheng, Pawar and Goodman, "Graph drawing by stochastic gradient descent", 2018).
/// Then parts the boxes, of half-sizes `halves`, that overlap.
pub(super) fn by_stress(figure: &mut Figure, halves: &[[f64; 2]], hop: f64) {
    const ROUNDS: i32 = 60;
    let count = figure.nodes.len();
    let mut graph = UnGraph::<(), ()>::from_edges(
        figure.edges.iter().map(|edge| (edge.ends[0] as u32, edge.ends[1] as u32)),
    );
    while graph.node_count() < count {
        graph.add_node(());
    }
    let mut pairs = Vec::new();
    for one in graph.node_indices() {
        let hops = dijkstra(&graph, one, None, |_| 1.0f64);
        let apart = |other: usize| hops.get(&NodeIndex::new(other)).copied().unwrap_or(2.0);
        pairs.extend((0..one.index()).map(|other| (one.index(), other, apart(other))));
    }
    // A sunflower spiral is a start without symmetries, and so is the order of the pairs.
    let mut at: Vec<[f64; 2]> = (0..count)
        .map(|index| index as f64)
        .map(|k| [(2.4 * k).cos(), (2.4 * k).sin()].map(|v| v * k.sqrt()))
        .collect();
    let mut random = crate::noise::generator(0, crate::noise::Purpose::Placement, [1, 0]);
    for round in 0..ROUNDS {
        rand::seq::SliceRandom::shuffle(&mut pairs[..], &mut random);
        let rate = 100.0 * 0.86f64.powi(round);
        for &(one, other, wanted) in &pairs {
            let gap = [0, 1].map(|axis| at[one][axis] - at[other][axis]);
            let length = gap[0].hypot(gap[1]).max(1e-9);
            let pull = (rate / (wanted * wanted)).min(1.0) * (length - wanted) / (2.0 * length);
            for axis in 0..2 {
                at[one][axis] -= pull * gap[axis];
                at[other][axis] += pull * gap[axis];
            }
        }
    }
    // Turns the longest axis to lie across the page.
    let mean = [0, 1].map(|axis| at.iter().map(|point| point[axis]).sum::<f64>() / count as f64);
    let moment =
        |a: usize, b: usize| at.iter().map(|point| (point[a] - mean[a]) * (point[b] - mean[b])).sum::<f64>();
    let (sin, cos) = ((2.0 * moment(0, 1)).atan2(moment(0, 0) - moment(1, 1)) / 2.0).sin_cos();
    at.iter_mut().for_each(|[x, y]| [*x, *y] = [hop * (*x * cos + *y * sin), hop * (*y * cos - *x * sin)]);
    for _ in 0..ROUNDS {
        for &(one, other, _) in &pairs {
            let gap = [0, 1].map(|axis| at[one][axis] - at[other][axis]);
            let overlap = [0, 1].map(|axis| halves[one][axis] + halves[other][axis] + 8.0 - gap[axis].abs());
            let axis = usize::from(overlap[1] < overlap[0]);
            let push = (overlap[axis].max(0.0) / 2.0).copysign(gap[axis]);
            at[one][axis] += push;
            at[other][axis] -= push;
        }
    }
    figure.nodes.iter_mut().zip(at).for_each(|(node, at)| node.at = at);
}
