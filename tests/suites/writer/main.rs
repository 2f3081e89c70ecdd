//! The files that we write: that loaders run them, and that other tools understand them.

mod dwarf;
mod hooks;
mod layouts;
mod stubs;
mod symbols;
