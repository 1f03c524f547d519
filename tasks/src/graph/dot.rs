//! Task graphs in Graphviz's DOT. Attributes that only say how to draw are ignored.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use maquette_text::{Bytes, Error, Result, position, read_text};
use serde::Deserialize;
use serde::de::value::StrDeserializer;

use super::{Edge, Graph, MOST_EDGES, Node};

const DEEPEST: usize = 100;
const NODE_KEYS: [&str; 6] = ["time", "flops", "locality", "priority", "output", "name"];
/// The others that mean something here. `size` is what DAGGEN writes, for nodes and for edges.
const OTHER_KEYS: [&str; 3] = ["bytes", "size", "label"];

/// The latest value of each name, with where that stands.
type Attributes = BTreeMap<String, (String, usize)>;

#[derive(Clone, Default)]
struct Defaults {
    node: Attributes,
    edge: Attributes,
}

struct Parser<'a> {
    file: String,
    text: &'a str,
    at: usize,
    nodes: Vec<Node>,
    /// Where each node is first named.
    offsets: Vec<usize>,
    positions: HashMap<String, usize>,
    edges: Vec<Edge>,
}

pub(super) fn read(path: &Path) -> Result<Graph> {
    let text = &read_text(path)?;
    let file = path.display().to_string();
    let (nodes, offsets, positions, edges) = Default::default();
    let mut parser = Parser { file, text, at: 0, nodes, offsets, positions, edges };
    parser.keyword("strict");
    if !parser.keyword("digraph") {
        return Err(parser.expected("`digraph`"));
    }
    parser.id()?;
    parser.block(Defaults::default(), 0)?;
    if !parser.rest().is_empty() {
        return Err(parser.expected("the end of the file"));
    }
    let (nodes, edges) = (std::mem::take(&mut parser.nodes), std::mem::take(&mut parser.edges));
    Graph::new(nodes, edges, |error, node| parser.place(error, parser.offsets[node]))
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric()
        || letter == '_'
        || letter == '.'
        || !letter.is_ascii() && !letter.is_whitespace()
}

impl<'a> Parser<'a> {
    fn place(&self, error: Error, offset: usize) -> Error {
        let (line, column) = position(self.text, offset);
        error.at(&self.file, self.text, line, column)
    }

    fn expected(&self, what: &str) -> Error {
        self.place(
            Error::new(format!("expected {what}")).help("write digraph { a [time=\"2ms\"]; a -> b }"),
            self.at,
        )
    }

    /// What follows the spaces and comments.
    fn rest(&mut self) -> &'a str {
        loop {
            let rest = self.text[self.at..].trim_start();
            self.at = self.text.len() - rest.len();
            let end = match rest.as_bytes() {
                [b'/', b'*', ..] => "*/",
                [b'/', b'/', ..] | [b'#', ..] => "\n",
                _ => return rest,
            };
            self.at += rest.find(end).map_or(rest.len(), |place| place + end.len());
        }
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let found = self
            .rest()
            .split(|letter| !is_word(letter))
            .next()
            .is_some_and(|word| word.eq_ignore_ascii_case(keyword));
        self.at += if found { keyword.len() } else { 0 };
        found
    }

    /// A word, a number, a quoted string or an HTML label, if one is next.
    fn id(&mut self) -> Result<Option<String>> {
        let rest = self.rest();
        if rest.starts_with('"') {
            return self.quoted().map(Some);
        }
        let (length, id) = if rest.starts_with('<') {
            let mut depth = 0;
            let end = rest.find(|letter| {
                depth += i32::from(letter == '<') - i32::from(letter == '>');
                depth == 0
            });
            let end = end.ok_or_else(|| self.expected("this label to end"))?;
            (end + 1, rest[1..end].to_owned())
        } else {
            let sign =
                usize::from(rest.starts_with('-') && !rest.starts_with("->") && !rest.starts_with("--"));
            let length = sign + rest[sign..].find(|letter| !is_word(letter)).unwrap_or(rest.len() - sign);
            (length, rest[..length].to_owned())
        };
        self.at += length;
        Ok((length > 0).then_some(id))
    }

    /// Strings joined by `+`. A backslash escapes a quote or the end of a line, and otherwise stays.
    fn quoted(&mut self) -> Result<String> {
        let mut text = String::new();
        loop {
            let mut letters = self.rest().strip_prefix('"').ok_or_else(|| self.expected("a string"))?.chars();
            loop {
                match letters.next().ok_or_else(|| self.expected("this string to end"))? {
                    '"' => break,
                    '\\' => match letters.next() {
                        Some('"') => text.push('"'),
                        Some('\n') | None => {}
                        Some(other) => text.extend(['\\', other]),
                    },
                    other => text.push(other),
                }
            }
            self.at = self.text.len() - letters.as_str().len();
            if !self.symbol("+") {
                return Ok(text);
            }
        }
    }

    /// Those of the attributes that do not only say how to draw.
    fn attributes(&mut self) -> Result<Attributes> {
        let mut attributes = Attributes::new();
        while self.symbol("[") {
            while !self.symbol("]") {
                let key = self.id()?.ok_or_else(|| self.expected("an attribute or `]`"))?;
                if !self.symbol("=") {
                    return Err(self.expected("`=`; quote a value that has a space"));
                }
                let (_, offset) = (self.rest(), self.at);
                let (key, value) = (key.to_lowercase(), self.id()?.ok_or_else(|| self.expected("a value"))?);
                // No attribute of Graphviz's is this close to one of ours, so it is a slip that would lose work.
                let ours = NODE_KEYS.iter().chain(&OTHER_KEYS[..1]);
                if ours.clone().any(|known| maquette_text::edits(&key, known) == 1) {
                    return Err(self.place(Error::unknown("attribute", &key, ours), offset));
                }
                if NODE_KEYS.iter().chain(&OTHER_KEYS).any(|known| *known == key) {
                    attributes.insert(key, (value.trim().to_owned(), offset));
                }
                let _ = self.symbol(",") || self.symbol(";");
            }
        }
        Ok(attributes)
    }

    /// Statements in braces. Gives the nodes that they name.
    fn block(&mut self, mut defaults: Defaults, depth: usize) -> Result<Vec<usize>> {
        if !self.symbol("{") {
            return Err(self.expected("`{`"));
        }
        if depth == DEEPEST {
            return Err(
                self.place(Error::new(format!("subgraphs are nested more than {DEEPEST} deep")), self.at)
            );
        }
        let mut named = Vec::new();
        while !self.symbol("}") {
            if self.keyword("node") {
                defaults.node.extend(self.attributes()?);
            } else if self.keyword("edge") {
                defaults.edge.extend(self.attributes()?);
            } else if self.keyword("graph") {
                self.attributes()?;
            } else {
                named.extend(self.statement(&defaults, depth)?);
            }
            let _ = self.symbol(";") || self.symbol(",");
        }
        named.sort_unstable();
        named.dedup();
        Ok(named)
    }

    /// A list of nodes, or a subgraph. An attribute of the graph gives no nodes.
    fn end(&mut self, defaults: &Defaults, depth: usize) -> Result<Vec<usize>> {
        if self.keyword("subgraph") {
            self.id()?;
            return self.block(defaults.clone(), depth + 1);
        }
        if self.rest().starts_with('{') {
            return self.block(defaults.clone(), depth + 1);
        }
        let mut nodes = Vec::from_iter(self.node(defaults)?);
        while !nodes.is_empty() && self.symbol(",") && !self.rest().starts_with(['}', ';']) {
            nodes.extend(self.node(defaults)?);
        }
        Ok(nodes)
    }

    fn node(&mut self, defaults: &Defaults) -> Result<Option<usize>> {
        let (_, offset) = (self.rest(), self.at);
        let id = self.id()?.ok_or_else(|| self.expected("a task, or `}`"))?;
        if self.symbol("=") {
            return self.id().map(|_| None);
        }
        while self.symbol(":") {
            self.id()?;
        }
        let node = *self.positions.entry(id.clone()).or_insert(self.nodes.len());
        if node == self.nodes.len() {
            self.nodes.push(Node { id, ..Node::default() });
            self.offsets.push(offset);
            self.describe(node, &defaults.node)?;
        }
        Ok(Some(node))
    }

    fn statement(&mut self, defaults: &Defaults, depth: usize) -> Result<Vec<usize>> {
        let mut ends = vec![self.end(defaults, depth)?];
        while self.symbol("->") {
            ends.push(self.end(defaults, depth)?);
        }
        if self.rest().starts_with("--") {
            return Err(self.expected("`->`: a dependence has a direction"));
        }
        let attributes = self.attributes()?;
        if let [nodes] = &ends[..] {
            nodes.iter().try_for_each(|&node| self.describe(node, &attributes))?;
        }
        let mut sizes = [&attributes, &defaults.edge]
            .into_iter()
            .flat_map(|it| ["bytes", "size"].map(|key| Some((key, it.get(key)?))));
        let size = sizes.find_map(|size| size).filter(|(_, (value, _))| ends.len() > 1 && !value.is_empty());
        let bytes = size.map(|(key, (value, offset))| {
            // In SimGrid's graphs, a negative size marks a dependence that carries no data.
            let is_control = key == "size" && value.parse::<f64>().is_ok_and(f64::is_sign_negative);
            if is_control { "0" } else { value }.parse::<Bytes>().map_err(|error| self.place(error, *offset))
        });
        let bytes = bytes.transpose()?;
        for pair in ends.windows(2) {
            if self.edges.len() + pair[0].len() * pair[1].len() > MOST_EDGES {
                return Err(self.place(
                    Error::new(format!("the graph has more than {MOST_EDGES} dependences")),
                    self.at,
                ));
            }
            self.edges.extend(
                pair[0].iter().flat_map(|&from| pair[1].iter().map(move |&to| Edge { from, to, bytes })),
            );
        }
        Ok(ends.concat())
    }

    fn describe(&mut self, node: usize, attributes: &Attributes) -> Result<()> {
        for (key, (value, offset)) in attributes {
            set(&mut self.nodes[node], key, value).map_err(|error| self.place(error, *offset))?;
        }
        Ok(())
    }
}

/// Graphviz writes an empty value for a node to which a default does not apply.
fn set(node: &mut Node, key: &str, value: &str) -> Result<()> {
    let bad = |what| Error::new(format!("`{value}` is not {what}"));
    let given = Some(value).filter(|value| !value.is_empty());
    match key {
        "time" => node.time = given.map(str::parse).transpose()?,
        "flops" | "size" => {
            node.flops = given.map(str::parse).transpose().map_err(|_| bad("a number of operations"))?
        }
        "locality" => {
            node.locality = given.map_or(Ok(0), str::parse).map_err(|_| bad("a locality's number"))?
        }
        "output" => node.output = given.map(str::parse).transpose()?,
        "name" => node.name = given.map(String::from),
        "label" => node.label = given.map(|label| label.replace("\\N", &node.id)),
        "priority" => {
            let word = given.unwrap_or("normal").to_lowercase().replace('-', "_");
            let word = StrDeserializer::<serde::de::value::Error>::new(&word);
            node.priority = Deserialize::deserialize(word).map_err(|error| Error::new(error.to_string()))?;
        }
        _ => {}
    }
    Ok(())
}
