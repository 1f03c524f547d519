//! Where the nodes of an irregular figure go, in pixels.

use petgraph::algo::dijkstra;
use petgraph::graph::{NodeIndex, UnGraph};

use super::figure::Figure;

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
