//! The files that we write: that loaders run them, and that other tools understand them.

mod debuggers;
mod dwarf;
mod hooks;
mod instrumented;
mod layouts;
mod stubs;
mod symbols;
mod unwinding;
