//! Copies and redirects code, to count, trace or optimise it.
