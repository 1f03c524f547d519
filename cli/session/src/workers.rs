//! The options of the task runtime.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use maquette_replay::Tasking;
use maquette_sim_core::Span;
use maquette_tasks::scheduler::NAMED;
use maquette_tasks::{Config, Overheads};
use maquette_text::Seconds;
use serde::{Deserialize, Serialize};

/// The most workers that a rank may be given.
const MOST_WORKERS: i64 = 65_536;

/// How ranks run tasks and threads.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Tasks")]
#[serde(default)]
pub struct Workers {
    /// The workers of each rank [default: its share of its host's cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_WORKERS))]
    pub workers: Option<u32>,
    /// Which ready task a worker takes [default: work-stealing]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(NAMED.iter().map(|named| named.0)))]
    pub scheduler: Option<String>,
    /// What creating a task costs its parent, such as 300ns
    #[arg(long, value_name = "TIME", value_parser = picoseconds)]
    pub spawn_overhead: Option<u64>,
    /// What starting or resuming a task costs its worker
    #[arg(long, value_name = "TIME", value_parser = picoseconds)]
    pub switch_overhead: Option<u64>,
    /// What stealing it costs on top
    #[arg(long, value_name = "TIME", value_parser = picoseconds)]
    pub steal_overhead: Option<u64>,
}

pub(crate) fn picoseconds(text: &str) -> Result<u64> {
    Ok(text.parse::<Seconds>()?.span().as_picos())
}

impl Workers {
    /// Takes what the user has not given from a recorded run.
    pub fn default_to(&mut self, recorded: &Tasking) -> Result<()> {
        let [spawn, switch, steal] = recorded.overheads;
        self.spawn_overhead.get_or_insert(spawn);
        self.switch_overhead.get_or_insert(switch);
        self.steal_overhead.get_or_insert(steal);
        self.workers = self.workers.or(recorded.workers);
        let is_few = self.workers.is_none_or(|workers| i64::from(workers) <= MOST_WORKERS);
        ensure!(is_few, "it had more than {MOST_WORKERS} workers: give --workers");
        if self.scheduler.is_none() {
            let known = recorded.scheduler.clone().filter(|name| NAMED.iter().any(|named| named.0 == name));
            self.scheduler = Some(known.context("it had a scheduler of its own: give --scheduler")?);
        }
        Ok(())
    }

    pub(crate) fn config(&self) -> Config {
        let span = |picos: Option<u64>| Span::from_picos(picos.unwrap_or(0));
        let chosen = NAMED.iter().find(|named| self.scheduler.as_deref() == Some(named.0));
        Config {
            workers: self.workers,
            scheduler: Rc::new(chosen.unwrap_or(&NAMED[0]).1),
            overheads: Overheads {
                spawn: span(self.spawn_overhead),
                switch: span(self.switch_overhead),
                steal: span(self.steal_overhead),
            },
        }
    }
}
