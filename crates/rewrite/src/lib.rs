//! Copies and redirects code, to count, trace or optimise it.

pub mod hooks;
pub mod imports;
pub mod runtime;
