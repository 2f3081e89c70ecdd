//! The bytes of a bolt-web profile, shared by the runtime and the readers.
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

pub mod config;
#[cfg(feature = "alloc")]
pub mod description;
pub mod file;
pub mod trace;

// Headers are read and written in place.
const _: () = assert!(cfg!(target_endian = "little"));

/// What an instrumented program records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Mode {
    /// Blocks, branches and calls.
    #[default]
    Edges = 0,
    /// Caller-callee pairs only.
    Calls = 1,
    /// Timed entries and exits.
    Trace = 2,
    /// Only whether each block and branch ran.
    Coverage = 3,
}
