//! Corrupts a good output in each way that the verifier claims to catch. The refusal must name the right function.

mod code;
mod entries;
mod landing_pads;
mod optimised;
mod specimen;
mod tables;
mod unwinding;
