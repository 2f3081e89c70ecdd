//! Heuristics: the decisions that a file gives evidence for, but no proof.
//!
//! Each is a pure function from facts to a verdict, and names a program that needs it. A file name such as
//! `fault_range.c` is a program in `tests/cases`. The facts are gathered by `filters.rs`, `gaps.rs`, `hazards.rs` and
//! `unit/`.

pub(crate) mod filters;
pub(crate) mod gaps;
pub(crate) mod impossible;
pub(crate) mod labels;
pub(crate) mod reentry;
pub(crate) mod rseq;
#[cfg(test)]
mod tests;
pub(crate) mod traps;
