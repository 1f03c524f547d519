//! Runs one executable as many separate processes in one address space.
