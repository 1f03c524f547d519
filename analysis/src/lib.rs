//! Observers of a simulation, and their outputs. Each sees only the events that any tool gets.
//!
//! Give one to a launcher, and keep a clone to read afterwards:
//!
//! ```
//! use std::{cell::RefCell, rc::Rc};
//! use maquette_analysis::Timers;
//! use maquette_tasks::{Launcher, Span};
//!
//! let timers = Rc::new(RefCell::new(Timers::default()));
//! Launcher::new(1).observe(timers.clone()).run(|tasks| async move {
//!     for _ in 0..3 {
//!         tasks.region("step", tasks.compute_for(Span::from_millis(2))).await;
//!     }
//! })?;
//! let step = timers.borrow().timer("step").unwrap();
//! assert_eq!((step.calls, step.inclusive), (3, Span::from_millis(6)));
//! # Ok::<(), maquette_tasks::LaunchError>(())
//! ```
//!
//! A tool of your own is one method:
//!
//! ```
//! use std::{cell::RefCell, rc::Rc};
//! use maquette_sim_core::{Event, Observer, Place, Time};
//!
//! struct Births(Vec<String>);
//!
//! impl Observer for Births {
//!     fn observe(&mut self, _: Time, _: Place, event: &Event<'_>) {
//!         if let Event::New { name, .. } = event {
//!             self.0.push(name.to_string());
//!         }
//!     }
//! }
//!
//! let births = Rc::new(RefCell::new(Births(Vec::new())));
//! maquette_tasks::Launcher::new(1).observe(births.clone()).run(|tasks| async move {
//!     tasks.get(tasks.spawn("child", |_| async {}).await).await
//! })?;
//! assert_eq!(births.borrow().0, ["main", "child"]);
//! # Ok::<(), maquette_tasks::LaunchError>(())
//! ```

mod clock;
mod contexts;
mod dot;
mod findings;
mod idling;
mod names;
mod per_worker;
mod plugin;
pub mod profile;
mod report;
mod score;
mod timers;
pub mod trace;
pub mod truth;
mod unfinished;

pub use contexts::{Context, Contexts, SharedContexts, SourceFrame, Symbols};
pub use findings::{Finding, Locus, read_findings};
pub use per_worker::PerWorker;
pub use plugin::{Plugin, PluginError};
pub use report::Report;
pub use score::{Line, Score, Standard, Verdict};
pub use timers::{Counts, Timer, Timers};
