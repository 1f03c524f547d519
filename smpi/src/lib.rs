//! MPI on a simulated machine: its semantics, its timing, and a typed API for Rust.

mod collective;
mod collective_between;
mod comm;
mod creation;
mod diagnosis;
mod engine;
mod exchange;
pub mod file;
mod intercomm;
mod job;
pub mod matching;
mod meeting;
mod observation;
mod partitioned;
mod point_to_point;
mod polling;
mod protocol;
mod rank;
mod request;
mod topology;
mod typed;
mod warnings;
pub mod window;

pub use collective::{Algorithm, Blocks, Collective, Counts, Kind, Usage, check_algorithms};
pub use collective_between::Role;
pub use comm::{Comm, Context};
pub use engine::{Call, Completion, Request, Stats, Status};
pub use exchange::{Exchange, Signature};
pub use job::{Failure, Job, Outcome, Progress, Settings};
pub use maquette_data::*;
pub use partitioned::Partitioned;
pub use point_to_point::Message;
pub use protocol::Mode;
pub use rank::Rank;
pub use topology::{Adjacency, Cartesian, Dimension, Edge, Graph, Neighbors, Topology, balanced_dimensions};
pub use typed::{Communicator, LaunchError, Launcher, Receiving, Run, Sending};
