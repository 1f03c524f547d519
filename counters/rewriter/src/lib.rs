//! Rewrites compiler assembly so that the code counts itself.
