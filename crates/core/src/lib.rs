//! The operations of bolt-web, as typed requests and replies.

mod error;
mod hex;
pub mod profile;
mod rewrite;
pub mod workbench;

pub use error::{Error, Result};
pub use hex::{Hex, SignedHex, hex_digits};
pub use rewrite::{
    Counters, InstrumentMode, InstrumentOptions, Instrumented, Progress, RewriteTotals, Rewritten, RewrittenFunction,
    instrument, refuse_unfit,
};
