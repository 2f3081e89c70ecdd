//! The injected runtime: counts stay exact under concurrency, and faults around the profile never reach the program.

mod concurrency;
mod faults;
mod footprint;
mod indirect;
mod libraries;
mod support;
mod folders;
mod neighbours;
mod sandboxes;
mod size;
