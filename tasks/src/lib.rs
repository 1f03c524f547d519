//! A simulated task runtime in the manner of HPX: localities with workers, tasks with futures, and
//! regions that follow their task.
//!
//! ```
//! use maquette_tasks::{Launcher, Span};
//!
//! let run = Launcher::new(1).workers(2).run(|tasks| async move {
//!     let mut parts = Vec::new();
//!     for part in 1..=4 {
//!         let future = tasks.spawn("part", move |tasks| async move {
//!             tasks.compute_for(Span::from_millis(1)).await;
//!             part
//!         });
//!         parts.push(future.await);
//!     }
//!     tasks.get(tasks.when_all(parts)).await.iter().sum::<u32>()
//! })?;
//! assert_eq!((run.result, run.time), (10, Span::from_millis(2)));
//! # Ok::<(), maquette_tasks::LaunchError>(())
//! ```

#![forbid(unsafe_code)]

mod action;
mod annotation;
mod carrier;
mod config;
mod counters;
mod future;
mod graph;
mod handle;
pub mod journal;
mod launcher;
mod locality;
mod runtime;
pub mod scheduler;
mod setup;
mod spawn;

pub use action::Action;
pub use config::{Config, Overheads};
pub use counters::counter_families;
pub use future::{Future, Origin, Promise};
pub use graph::Graph;
pub use handle::Tasks;
pub use launcher::{LaunchError, Launcher, Run};
pub use locality::{LocalityStats, WorkerStats};
pub use maquette_counters::Work;
pub use maquette_sim_core::{Span, Time};
pub use runtime::Runtime;
pub use scheduler::Priority;
pub use setup::{Layout, Setup};
pub use spawn::{Held, Launch, Spawn};
