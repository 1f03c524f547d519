//! The program's stacks and source lines: gathered while it runs, and given to outputs in a replay.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use maquette_smpi::Call;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::action::Name;

/// Beyond so many different stacks, a new one keeps only its innermost frame.
const MOST_STACKS: usize = 1 << 16;

/// The function and the position of a call, and of each that it was inlined into, outermost first.
pub type Frames = Vec<(Option<String>, String)>;

/// How to read the stacks of a running program.
pub struct Unwinder {
    /// Replaces a list by the return addresses on the stack, from the outermost to the given one.
    pub stack: fn(usize, &mut Vec<usize>),
    /// An address as a source line.
    pub describe: fn(usize) -> String,
    /// An address as frames.
    pub frames: Box<dyn Fn(usize) -> Frames>,
}

/// What [`Action::Enter`](crate::Action::Enter) refers to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Table {
    /// Each return address, as a line and as frames.
    sites: Vec<(String, Frames)>,
    /// A call's name, and the numbers of the sites on its stack.
    stacks: Vec<(Name, Vec<u32>)>,
}

/// Numbers the stacks from which calls are made.
#[derive(Default)]
pub(crate) struct Gatherer {
    pub(crate) unwinder: Option<Unwinder>,
    /// Return addresses, and then the address and the length of the call's name.
    key: Vec<usize>,
    numbers: FxHashMap<Box<[usize]>, u32>,
    sites: FxHashMap<usize, u32>,
    stacks: Vec<(Name, Vec<u32>)>,
}

impl Gatherer {
    /// The number of a call that is being made on this stack.
    #[inline]
    pub(crate) fn number(&mut self, Call { name, site }: Call) -> u32 {
        match &self.unwinder {
            Some(unwinder) if site != 0 => (unwinder.stack)(site, &mut self.key),
            _ => self.key.clear(),
        }
        self.key.extend([name.as_ptr().addr(), name.len()]);
        self.numbers.get(&self.key[..]).copied().unwrap_or_else(|| self.add(name))
    }

    #[cold]
    fn add(&mut self, name: &'static str) -> u32 {
        let outer = if self.stacks.len() < MOST_STACKS { 0 } else { self.key.len().saturating_sub(3) };
        let key = &self.key[outer..];
        *self.numbers.entry(key.into()).or_insert_with(|| {
            let mut site = |&address: &usize| {
                let next = self.sites.len() as u32;
                *self.sites.entry(address).or_insert(next)
            };
            self.stacks.push((Name(name), key[..key.len() - 2].iter().map(&mut site).collect()));
            self.stacks.len() as u32 - 1
        })
    }

    pub(crate) fn table(&self) -> Table {
        let mut sites = vec![Default::default(); self.sites.len()];
        if let Some(Unwinder { describe, frames, .. }) = &self.unwinder {
            for (&address, &number) in &self.sites {
                sites[number as usize] = (describe(address), frames(address));
            }
        }
        Table { sites, stacks: self.stacks.clone() }
    }
}

/// The tables of all the recordings that are being replayed. A site's address is its number from one.
#[derive(Default)]
struct Installed {
    sites: Vec<(String, Frames)>,
    stacks: Vec<Vec<usize>>,
}

thread_local! {
    static INSTALLED: RefCell<ManuallyDrop<Installed>> = RefCell::default();
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

/// A recorded call.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    call: Call,
    stack: usize,
}

impl Entry {
    /// Makes its stack the one that outputs see.
    #[inline]
    pub(crate) fn make(self) -> Call {
        CURRENT.set(self.stack);
        self.call
    }
}

impl Table {
    /// Whether every stack's sites are there.
    pub(crate) fn is_whole(&self) -> bool {
        self.stacks.iter().flat_map(|stack| &stack.1).all(|&site| (site as usize) < self.sites.len())
    }

    /// Makes it known to the functions of this module.
    pub(crate) fn install(&self) -> Vec<Entry> {
        INSTALLED.with_borrow_mut(|installed| {
            let first = installed.sites.len() + 1;
            installed.sites.extend_from_slice(&self.sites);
            let entry = |(name, sites): &(Name, Vec<u32>)| {
                let stack: Vec<_> = sites.iter().map(|&site| first + site as usize).collect();
                let call = Call { name: name.0, site: stack.last().copied().unwrap_or(0) };
                installed.stacks.push(stack);
                Entry { call, stack: installed.stacks.len() - 1 }
            };
            self.stacks.iter().map(entry).collect()
        })
    }
}

fn site<T: Default>(address: usize, part: impl FnOnce(&(String, Frames)) -> T) -> T {
    INSTALLED
        .with_borrow(|installed| installed.sites.get(address.wrapping_sub(1)).map(part).unwrap_or_default())
}

/// The source line of a replayed call's site.
pub fn describe(address: usize) -> String {
    site(address, |site| site.0.clone())
}

/// Its frames.
pub fn frames(address: usize) -> Frames {
    site(address, |site| site.1.clone())
}

/// Replaces `addresses` by the stack of the call that is being replayed.
pub fn stack(_site: usize, addresses: &mut Vec<usize>) {
    addresses.clear();
    INSTALLED
        .with_borrow(|installed| addresses.extend(installed.stacks.get(CURRENT.get()).into_iter().flatten()));
}
