//! Corrupts a good output in each way that the verifier claims to catch. The refusal must name the right function.

mod branch_marks;
mod code;
mod entries;
mod guarded_stack;
mod optimised;
mod specimen;
mod tables;
mod unwinding;
