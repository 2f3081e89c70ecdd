//! The files that we write: that loaders run them, and that other tools understand them.

mod debug_files;
mod debuggers;
mod dwarf;
mod hooks;
mod instrumented;
mod layouts;
mod payloads;
mod stubs;
mod symbols;
mod tables;
mod unwinding;
