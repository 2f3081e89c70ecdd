//! The operations of bolt-web, as typed requests and replies.

mod choice;
mod error;
mod fit;
mod hex;
mod hints;
mod optimize;
pub mod profile;
mod rewrite;
pub mod samples;
pub mod trace;
pub mod tree;
pub mod workbench;
pub mod workspace;

pub use error::{Error, Result, Warning};
pub use fit::ProgramCode;
pub use hex::{Hex, HexBytes, SignedHex, hex_digits};
pub use optimize::{Footprint, HeatMap, HeatStrip, OptimizeSummary, Optimized, OptimizerInput, PlacedShare, optimize};
pub use rewrite::{
    Counters, InstrumentMode, InstrumentOptions, Instrumented, Progress, RewriteTotals, Rewritten, RewrittenFunction,
    Stage, code_size, instrument, is_debug_file_of_output, refuse_unfit,
};
