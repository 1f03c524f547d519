//! Reads and writes OTF2 archives through version 3 of the OTF2 library. That is loaded when it is
//! needed, so that nothing else depends on it.
//!
//! Every `unsafe` call in this crate passes handles that the library made and that are still open, to a
//! function with the signature that its headers give. Each callback gets back the pointer that was
//! registered with it, whose target outlives the reading and is not otherwise used during it.

#![allow(unsafe_code, reason = "OTF2 is a C library")]

mod library;
mod reader;
mod vocabulary;
mod writer;

pub use library::Library;
pub use reader::{Definitions, Group, Reader, Record};
pub use vocabulary::{Attribute, Envelope, Gathering, GroupKind, Paradigm, Role, UNDEFINED};
pub use writer::{Archive, Definer, Events};
