//! MPI on a simulated machine: its semantics, its timing, and a typed API for Rust.
//!
//! A [`Launcher`] runs a future on each rank, and gives it a [`Communicator`].
//!
//! ```
//! use maquette_sim_core::Span;
//! use maquette_smpi::Launcher;
//!
//! let run = Launcher::new(2).run(|world| async move {
//!     if world.rank() == 0 {
//!         let sending = world.isend(&vec![7_u8; 125_000], 1, 0).await?;
//!         world.compute(5e4).await;
//!         sending.wait().await?;
//!         return Ok(0);
//!     }
//!     let (data, _status) = world.recv::<u8>(0, 0).await?;
//!     Ok(data.len())
//! })?;
//! assert_eq!(run.results, [0, 125_000]);
//! // Two cables of 500 ns, and 125 kB at 12.5 GB/s. The 5 us of work are hidden.
//! assert_eq!(run.time, Span::from_micros(11));
//! # Ok::<(), maquette_smpi::LaunchError>(())
//! ```
//!
//! Any platform will do, and communicators split as in MPI:
//!
//! ```
//! use maquette_smpi::{Launcher, Op};
//!
//! let platform = maquette_platforms::load(Some("classroom"), None, &[])?;
//! let run = Launcher::new(6).platform(platform).run(|world| async move {
//!     let half = world.split(world.rank() % 2, 0).await?;
//!     Ok(half.allreduce(&[world.rank()], Op::SUM).await?[0])
//! })?;
//! assert_eq!(run.results, [6, 9, 6, 9, 6, 9]);
//! # Ok::<(), maquette_smpi::LaunchError>(())
//! ```
//!
//! A deadlock is an error, which says who waits for whom:
//!
//! ```
//! let run = maquette_smpi::Launcher::new(2).run(|world| async move { world.recv::<u8>(1 - world.rank(), 0).await });
//! assert!(run.err().unwrap().to_string().contains("rank 0 -> rank 1 -> rank 0"));
//! ```

#![forbid(unsafe_code)]

pub mod action;
mod arrivals;
mod buffered;
mod call;
pub mod chores;
mod collective;
mod collective_between;
mod comm;
mod counters;
mod creation;
mod diagnosis;
mod engine;
mod exchange;
pub mod file;
mod hybrid;
mod intercomm;
mod job;
pub mod matching;
mod meeting;
mod observation;
mod partitioned;
mod point_to_point;
mod polling;
mod pool;
mod protocol;
mod rank;
mod recording;
mod request;
mod running;
mod spinning;
mod topology;
mod typed;
mod waiting;
mod warnings;
pub mod window;

pub use call::Call;
pub use collective::{Algorithm, BlockList, Blocks, Collective, Counts, Kind, Usage, check_algorithms};
pub use collective_between::Role;
pub use comm::{Comm, Context};
pub use counters::counter_families;
pub use engine::{Completion, Request, Stats, Status};
pub use exchange::Exchange;
pub(crate) use exchange::Signature;
pub use job::{Job, Progress, Settings};
pub use maquette_counters::{Chore, Work};
pub use maquette_data::*;
pub use partitioned::Partitioned;
pub use point_to_point::Message;
pub use polling::{Nap, Sought};
pub use protocol::Mode;
pub use rank::Rank;
pub use recording::Journal;
pub use running::{Failure, Outcome};
pub use topology::{Adjacency, Cartesian, Dimension, Edge, Graph, Neighbors, Topology, balanced_dimensions};
pub use typed::{Communicator, LaunchError, Launcher, Receiving, Run, Sending};
