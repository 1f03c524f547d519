//! A deterministic discrete-event kernel: processes, mailboxes, hosts and shared links.
//!
//! A process is a future. [`Process`] is the interface to start with; [`Kernel`] is the lean one
//! beneath it, for layers such as MPI.
//!
//! ```
//! use std::rc::Rc;
//! use maquette_sim_core::{Host, HostId, Link, NetworkModel, Sharing, Simulation, Span, Star};
//!
//! let machine = Star {
//!     hosts: 2,
//!     host: Host { speed: 1e9, cores: 4 },
//!     link: Link { bandwidth: 1e9, latency: Span::from_micros(5), sharing: Sharing::Shared },
//! };
//! let simulation = Simulation::new(Rc::new(machine), NetworkModel::default());
//! simulation.spawn(HostId(0), |process| async move {
//!     process.mailbox("jobs").send(2e6, 1_000_000).await;
//! });
//! simulation.spawn(HostId(1), |process| async move {
//!     let flops: f64 = process.mailbox("jobs").receive().await;
//!     process.compute(flops).await;
//! });
//! // Two links of 5 us, a megabyte in 1 ms, and two megaflops in 2 ms.
//! assert_eq!(simulation.run()?.since_start(), Span::from_micros(3_010));
//! # Ok::<(), maquette_sim_core::RunError>(())
//! ```

mod dram;
mod engine;
mod error;
mod event;
mod flows;
mod fluid;
mod heap;
mod hosts;
mod kernel;
mod mailbox;
mod model;
mod observer;
mod prefetch;
mod process;
mod queue;
mod resources;
mod route;
mod scheduler;
mod simulation;
pub mod solver;
mod star;
mod time;
mod topology;

pub use dram::Burst;
pub use error::RunError;
pub use event::{Cause, Count, Event, Gate, Message, Participation, Place, RegionKind, TaskId, Transfer};
#[doc(hidden)]
pub use kernel::hints;
pub use kernel::{Activity, Kernel, Listener, ListenerId};
pub use mailbox::{Mailbox, Receiving, Sending};
pub use model::{FlowModel, LogGp, NetworkModel, Piecewise};
pub use observer::{Observer, Observers};
pub use process::{JoinHandle, Process};
pub use route::LoneTransfer;
pub use scheduler::ProcessId;
pub use simulation::Simulation;
pub use star::Star;
pub use time::{Span, Time};
pub use topology::{Change, Dram, Host, HostId, Link, LinkId, ScheduledChange, Sharing, Topology};
