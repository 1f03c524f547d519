//! Figures as SVG and in Graphviz's language.

use maquette_text::{Error, Result};

use super::figure::{Figure, Node, Role};
use super::layout;
use crate::Platform;

/// The most boxes that we lay out ourselves.
const MOST_NODES: usize = 500;
/// With more lines than this, their figures show only when the pointer is over them.
const MOST_LABELS: usize = 24;
const LINE_HEIGHT: f64 = 14.0;
const LETTER_WIDTH: f64 = 7.0;

fn colour(role: Role) -> &'static str {
    match role {
        Role::Host => "#d6e6f7",
        Role::Group => "#a9cbee",
        Role::Switch => "#f8d9a4",
    }
}

fn width(lines: &[String]) -> f64 {
    LETTER_WIDTH * lines.iter().map(|line| line.chars().count()).max().unwrap_or(0) as f64
}

fn half_size(node: &Node) -> [f64; 2] {
    [
        (width(&node.label) / 2.0 + 5.0).max(10.0),
        (LINE_HEIGHT * node.label.len() as f64 / 2.0 + 3.0).max(10.0),
    ]
}

fn xml(text: &str) -> String {
    let printable = text.replace(char::is_control, " ");
    printable.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Platform {
    /// A picture of the topology, as SVG.
    pub fn svg(&self) -> Result<String> {
        let mut figure = Figure::of(self);
        if figure.nodes.len() > MOST_NODES {
            let error = Error::new(format!(
                "{} hosts, routers and clusters are too many to draw",
                figure.nodes.len()
            ));
            return Err(error.help("write a `.dot` file, and lay it out with Graphviz's `sfdp`"));
        }
        let halves: Vec<[f64; 2]> = figure.nodes.iter().map(half_size).collect();
        let labelled = figure.edges.len() <= MOST_LABELS;
        if !figure.placed {
            let widest = halves.iter().map(|half| half[0]).fold(0.0, f64::max);
            layout::by_stress(
                &mut figure,
                &halves,
                2.0 * widest.min(70.0) + if labelled { 150.0 } else { 30.0 },
            );
        }
        let bound = |axis: usize, side: f64| {
            let edges =
                figure.nodes.iter().zip(&halves).map(|(node, half)| side * node.at[axis] + half[axis]);
            side * (edges.fold(f64::MIN, f64::max) + 45.0)
        };
        let (left, top) = (bound(0, -1.0), bound(1, -1.0) - 20.0 * figure.caption.len() as f64);
        let wide = (bound(0, 1.0) - left).max(1.1 * width(&figure.caption) + 40.0);
        let high = bound(1, 1.0) - top;
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"{left:.0} {top:.0} {wide:.0} {high:.0}\" \
             width=\"{wide:.0}\" font-family=\"sans-serif\" font-size=\"11\" text-anchor=\"middle\">\n\
             <rect x=\"{left:.0}\" y=\"{top:.0}\" width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        );
        for (index, line) in figure.caption.iter().enumerate() {
            let (x, y, size) =
                (left + 20.0, top + 26.0 + 19.0 * index as f64, if index == 0 { 15 } else { 12 });
            svg += &format!(
                "<text x=\"{x:.0}\" y=\"{y:.0}\" font-size=\"{size}\" text-anchor=\"start\">{}</text>\n",
                xml(line)
            );
        }
        let opacity = if figure.edges.len() > 200 { 0.35 } else { 0.8 };
        svg += &format!("<g fill=\"none\" stroke=\"#51606f\" stroke-opacity=\"{opacity}\">\n");
        let mut labels = String::new();
        let mut taken: Vec<_> = figure.nodes.iter().map(|node| node.at).zip(halves.iter().copied()).collect();
        for edge in &figure.edges {
            let [[x, y], [u, v]] = edge.ends.map(|end| figure.nodes[end].at);
            let bend = if edge.curved { 48.0 / (u - x).hypot(v - y) } else { 0.0 };
            let (mx, my) = ((x + u) / 2.0 - bend * (v - y), (y + v) / 2.0 + bend * (u - x));
            let dashes = if edge.curved { " stroke-dasharray=\"4 4\" stroke-opacity=\"0.4\"" } else { "" };
            let label = xml(&edge.label);
            svg += &format!(
                "<path d=\"M{x:.0} {y:.0}Q{mx:.1} {my:.1} {u:.0} {v:.0}\"{dashes}><title>{label}</title></path>\n"
            );
            let (at, half) =
                ([mx, my - 8.0], [width(std::slice::from_ref(&edge.label)) / 2.0, LINE_HEIGHT / 2.0]);
            let hides = |(other, size): &([f64; 2], [f64; 2])| {
                (0..2).all(|k| (at[k] - other[k]).abs() < half[k] + size[k])
            };
            if labelled && !label.is_empty() && !taken.iter().any(hides) {
                taken.push((at, half));
                let halo = "stroke=\"white\" stroke-width=\"4\" paint-order=\"stroke\"";
                labels += &format!("<text x=\"{mx:.0}\" y=\"{:.0}\" {halo}>{label}</text>\n", my - 4.0);
            }
        }
        svg += "</g>\n";
        svg += &labels;
        svg.extend(figure.nodes.iter().map(node));
        Ok(svg + "</svg>\n")
    }

    /// A picture of the topology, in Graphviz's language.
    pub fn dot(&self) -> String {
        let figure = Figure::of(self);
        let quote = |lines: &[String]| {
            let lines: Vec<String> =
                lines.iter().map(|line| line.replace('\\', "\\\\").replace('"', "\\\"")).collect();
            format!("\"{}\"", lines.join("\\n"))
        };
        let mut dot = format!(
            "graph platform {{\n  label={}\n  node [shape=box, style=filled]\n",
            quote(&figure.caption)
        );
        for (index, node) in figure.nodes.iter().enumerate() {
            let label =
                quote(if figure.is_regular { std::slice::from_ref(&node.title) } else { &node.label });
            dot += &format!("  {index} [label={label}, fillcolor=\"{}\"]\n", colour(node.role));
        }
        for edge in &figure.edges {
            dot += &format!(
                "  {} -- {} [label={}]\n",
                edge.ends[0],
                edge.ends[1],
                quote(std::slice::from_ref(&edge.label))
            );
        }
        dot + "}\n"
    }
}

fn node(node: &Node) -> String {
    let ([x, y], [dx, dy]) = (node.at, half_size(node));
    let mut svg = format!(
        "<g><title>{}</title><rect x=\"{:.0}\" y=\"{:.0}\" width=\"{:.0}\" height=\"{:.0}\" rx=\"{}\" fill=\"{}\" stroke=\"#33404d\"/>",
        xml(&node.title),
        x - dx,
        y - dy,
        2.0 * dx,
        2.0 * dy,
        if node.role == Role::Switch { 10 } else { 2 },
        colour(node.role),
    );
    for (index, line) in node.label.iter().enumerate() {
        let y = y - dy + LINE_HEIGHT * (index + 1) as f64;
        svg += &format!("<text x=\"{x:.0}\" y=\"{y:.0}\">{}</text>", xml(line));
    }
    svg + "</g>\n"
}
