//! The `--speed-up` option: what if this region were twice as fast?
//!
//! Computation is in a region while the region is open in its task, if it was open in an ancestor when
//! that made its child, or if the task or an ancestor has the region's name.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, ensure};
use maquette_sim_core::{Event, Kernel, Observer, Place, RegionKind, Span, TaskId, Time};
use rustc_hash::FxHashMap;

const FACTORS: std::ops::RangeInclusive<f64> = 1e-6..=1e12;
/// How many names of regions are kept for an error, and how many of those it shows.
const KEPT: usize = 1000;
const SHOWN: usize = 30;

/// Some of the regions that are sped up, with a bit for each.
type Set = u64;

/// Reads the value of a `--speed-up` option.
pub fn region_and_factor(text: &str) -> Result<(String, f64), String> {
    let parts = text.rsplit_once('=').filter(|(region, _)| !region.trim().is_empty());
    let (region, factor) = parts.ok_or("give a region, an equals sign and a factor, as in solve=2")?;
    let factor = factor.trim().parse().ok().filter(|factor| FACTORS.contains(factor));
    Ok((region.trim().to_owned(), factor.ok_or("the factor must be a number from 1e-6 to 1e12")?))
}

/// Follows each task into and out of the regions that are sped up.
pub(crate) struct SpeedUps {
    factors: Vec<(String, f64)>,
    /// What each task is in: by its name and its ancestors, and then with each region that it has open.
    tasks: FxHashMap<TaskId, Vec<Set>>,
    met: Set,
    known: BTreeSet<String>,
}

impl SpeedUps {
    pub(crate) fn attach(factors: &[(String, f64)], kernel: &Kernel) -> Result<Option<Rc<RefCell<Self>>>> {
        if factors.is_empty() {
            return Ok(None);
        }
        ensure!(factors.len() <= Set::BITS as usize, "--speed-up takes at most {} regions", Set::BITS);
        for (place, (region, _)) in factors.iter().enumerate() {
            let is_new = factors[..place].iter().all(|earlier| earlier.0 != *region);
            ensure!(is_new, "--speed-up names `{region}` twice: give it one factor");
        }
        let (tasks, known) = Default::default();
        let this = Rc::new(RefCell::new(SpeedUps { factors: factors.to_vec(), tasks, met: 0, known }));
        kernel.observers().attach(this.clone());
        let pacer = this.clone();
        kernel.observers().set_pace(move |task, span| pacer.borrow().pace(task, span));
        Ok(Some(this))
    }

    fn around(&self, task: TaskId) -> Set {
        self.tasks.get(&task).and_then(|open| open.last()).copied().unwrap_or(0)
    }

    fn members(&self, set: Set) -> impl Iterator<Item = &(String, f64)> {
        self.factors.iter().enumerate().filter(move |(bit, _)| set >> bit & 1 == 1).map(|(_, it)| it)
    }

    fn pace(&self, task: TaskId, span: Span) -> Span {
        span.scaled(self.members(self.around(task)).map(|(_, factor)| factor).product::<f64>().recip())
    }

    fn meet(&mut self, name: &str) -> Set {
        let found = self.factors.iter().position(|(region, _)| region == name.trim());
        if self.known.len() < KEPT && !self.known.contains(name) {
            self.known.insert(name.to_owned());
        }
        let set = found.map_or(0, |bit| 1 << bit);
        self.met |= set;
        set
    }

    /// Fails if a region never came, once the run has ended.
    pub(crate) fn check(&self) -> Result<(), String> {
        let Some((region, _)) = self.members(!self.met).next() else { return Ok(()) };
        let near = maquette_text::nearest(region, &self.known);
        let guess = near.map(|near| format!(" Did you mean `{near}`?")).unwrap_or_default();
        let names: Vec<_> = self.known.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
        let more = if self.known.len() > SHOWN { ", and more that --timers lists" } else { "" };
        Err(format!(
            "--speed-up: the run has no region or task `{region}`.{guess} It has {}{more}. Mark a region with \
             maquette_region_begin and maquette_region_end",
            names.join(", ")
        ))
    }
}

impl Observer for SpeedUps {
    fn observe(&mut self, _: Time, Place { task, .. }: Place, event: &Event<'_>) {
        match *event {
            Event::New { child, name, .. } => {
                let set = self.around(task) | self.meet(name);
                self.tasks.insert(child, vec![set]);
            }
            Event::Enter { name, kind, .. } => {
                let own = if kind == RegionKind::Call { 0 } else { self.meet(name) };
                if let Some(open) = self.tasks.get_mut(&task) {
                    open.push(open.last().unwrap_or(&0) | own);
                }
            }
            Event::Leave => _ = self.tasks.get_mut(&task).and_then(Vec::pop),
            Event::Rename { name } => {
                let own = self.meet(name);
                self.tasks.get_mut(&task).into_iter().flatten().for_each(|set| *set |= own);
            }
            Event::Stop => _ = self.tasks.remove(&task),
            _ => {}
        }
    }
}
