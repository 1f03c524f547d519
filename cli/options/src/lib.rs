//! The options of a run, shared by the command and the simulation library.
