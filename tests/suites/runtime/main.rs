//! The injected runtime: counts stay exact under concurrency, and faults around the profile never reach the program.

mod callers;
mod concurrency;
mod faults;
mod folders;
mod footprint;
mod indirect;
mod libraries;
mod neighbours;
mod sandboxes;
mod size;
mod support;
