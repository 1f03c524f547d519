//! The library and headers that the binary carries.
