//! Calling contexts: where in the program each task is, by its real stack and its open regions.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_sim_core::{Event, Observer, Place, RegionKind, TaskId, Time};
use rustc_hash::FxHashMap;

use crate::names::{Name, Names};

/// A place in the source. Where functions were inlined, one address is several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function, if it is known.
    pub function: Option<String>,
    /// Such as `ring.c:17`, or else an offset in a file.
    pub position: String,
}

impl SourceFrame {
    /// The file and the line, if the position is one.
    pub(crate) fn line(&self) -> Option<(&str, u32)> {
        self.position.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)))
    }
}

/// Access to the running program.
#[derive(Clone, Copy)]
pub struct Symbols {
    /// Fills in the return addresses of the running rank's stack, from the outermost to the given one.
    pub stack: fn(usize, &mut Vec<usize>),
    /// The places of the call that returns to an address, outermost first.
    pub describe: fn(usize) -> Vec<SourceFrame>,
}

/// For programs that have no addresses, only names.
impl Default for Symbols {
    fn default() -> Self {
        Symbols { stack: |_, _| {}, describe: |_| Vec::new() }
    }
}

/// A node of the tree. Numbers count from zero, and a parent's is lower than its children's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context(pub u32);

impl Context {
    /// Above all tasks.
    pub const ROOT: Context = Context(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Frame {
    Root,
    Task(Name),
    Region(Name),
    /// A call that the program makes from this return address.
    Address(usize),
    /// A function of the simulator's.
    Call(Name),
    /// The computation that ends at the sibling call of this name.
    Before(Name),
}

struct Open {
    context: Context,
    /// The return addresses that `context` stands for, for the frames that outlast its opening.
    outer: usize,
}

#[derive(Default)]
struct Stack {
    open: Vec<Open>,
    /// Those addresses, for each open entry in turn.
    addresses: Vec<Vec<usize>>,
}

/// The tree of calling contexts. Attach it before the observers that consult it.
///
/// A task is a child of the root, whoever created it, so that recursion makes no deeper tree.
pub struct Contexts {
    pub(crate) names: Names,
    pub(crate) nodes: Vec<(Context, Frame)>,
    children: FxHashMap<(Context, Frame), Context>,
    stacks: FxHashMap<TaskId, Stack>,
    symbols: Symbols,
    spare: Vec<Vec<usize>>,
}

/// The tree, as several observers share it.
pub type SharedContexts = Rc<RefCell<Contexts>>;

impl Contexts {
    /// A tree that is only its root.
    pub fn new(symbols: Symbols) -> Contexts {
        Contexts {
            names: Names::default(),
            nodes: vec![(Context::ROOT, Frame::Root)],
            children: FxHashMap::default(),
            stacks: FxHashMap::default(),
            symbols,
            spare: Vec::new(),
        }
    }

    fn child(&mut self, parent: Context, frame: Frame) -> Context {
        *self.children.entry((parent, frame)).or_insert_with(|| {
            self.nodes.push((parent, frame));
            Context(self.nodes.len() as u32 - 1)
        })
    }

    /// Where a task is now.
    pub fn current(&self, task: TaskId) -> Context {
        self.stacks.get(&task).and_then(|stack| stack.open.last()).map_or(Context::ROOT, |open| open.context)
    }

    /// A task's outermost context.
    pub(crate) fn own(&self, task: TaskId) -> Context {
        self.stacks.get(&task).and_then(|stack| stack.open.first()).map_or(Context::ROOT, |open| open.context)
    }

    /// The name of the simulator's function, if that is what a context is.
    pub(crate) fn call(&self, context: Context) -> Option<&str> {
        let Frame::Call(name) = self.nodes[context.0 as usize].1 else { return None };
        Some(self.names.text(name))
    }

    pub(crate) fn describe(&self, address: usize) -> Vec<SourceFrame> {
        (self.symbols.describe)(address)
    }

    /// The context of the computation that ends where `context` opens.
    pub fn before(&mut self, context: Context) -> Context {
        match self.nodes[context.0 as usize] {
            (parent, Frame::Call(name)) => self.child(parent, Frame::Before(name)),
            (parent, _) => parent,
        }
    }

    /// The steps from the root to a context, as people read them.
    pub fn path(&self, context: Context) -> Vec<String> {
        let up = std::iter::successors(Some(context), |context| Some(self.nodes[context.0 as usize].0));
        let mut steps: Vec<Vec<String>> =
            up.take_while(|&context| context != Context::ROOT).map(|context| self.steps(context)).collect();
        steps.reverse();
        steps.concat()
    }

    pub(crate) fn steps(&self, context: Context) -> Vec<String> {
        match self.nodes[context.0 as usize].1 {
            Frame::Root => Vec::new(),
            Frame::Task(name) | Frame::Region(name) | Frame::Call(name) => {
                vec![self.names.text(name).to_owned()]
            }
            Frame::Before(name) => vec![format!("computation before {}", self.names.text(name))],
            Frame::Address(address) => {
                let step = |SourceFrame { function, position }| {
                    function.map_or(position.clone(), |name| format!("{name} ({position})"))
                };
                (self.symbols.describe)(address).into_iter().map(step).collect()
            }
        }
    }

    fn enter(&mut self, task: TaskId, name: &str, kind: RegionKind, site: usize) {
        let mut stack = self.stacks.remove(&task).unwrap_or_default();
        let mut addresses = self.spare.pop().unwrap_or_default();
        if site != 0 {
            (self.symbols.stack)(site, &mut addresses);
        }
        let (mut context, known) = match (stack.open.last(), stack.addresses.last()) {
            (Some(open), Some(theirs)) => (
                open.context,
                theirs[..open.outer].iter().zip(&addresses).take_while(|(one, other)| one == other).count(),
            ),
            _ => (Context::ROOT, 0),
        };
        // The call that opens a region returns before anything happens in it.
        let outer =
            if kind == RegionKind::Call { addresses.len() } else { addresses.len().saturating_sub(1) };
        for &address in addresses[..outer].iter().skip(known) {
            context = self.child(context, Frame::Address(address));
        }
        let name = self.names.number(name);
        let frame = match kind {
            RegionKind::Call => Frame::Call(name),
            RegionKind::User => Frame::Region(name),
            RegionKind::Task => Frame::Task(name),
        };
        stack.open.push(Open { context: self.child(context, frame), outer });
        stack.addresses.push(addresses);
        self.stacks.insert(task, stack);
    }
}

impl Observer for Contexts {
    fn observe(&mut self, _: Time, Place { task, .. }: Place, event: &Event<'_>) {
        match *event {
            Event::New { child, name, .. } => self.enter(child, name, RegionKind::Task, 0),
            Event::Enter { name, kind, site } => self.enter(task, name, kind, site),
            Event::Rename { name } => {
                let name = self.names.number(name);
                let context = self.child(Context::ROOT, Frame::Task(name));
                self.stacks.entry(task).and_modify(|stack| stack.open[0].context = context);
            }
            Event::Leave => {
                if let Some(stack) = self.stacks.get_mut(&task).filter(|stack| stack.open.len() > 1) {
                    stack.open.pop();
                    self.spare.extend(stack.addresses.pop().map(|mut addresses| {
                        addresses.clear();
                        addresses
                    }));
                }
            }
            Event::Stop => drop(self.stacks.remove(&task)),
            _ => {}
        }
    }
}
