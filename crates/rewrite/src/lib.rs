//! Copies and redirects code, to count, trace or optimise it.
//!
//! A pass says which units move, in what order their blocks go, and what the probes record. The rest is shared:
//! `entries` plans the jumps from old code to new, `copies` writes each unit, `link` gives all of it addresses, and
//! `unwind` and `annotate` describe it to unwinders, debuggers and profilers. `outcome` has the result verified.

mod address_map;
mod annotate;
mod copies;
mod copy;
mod entries;
mod error;
mod instrument;
mod link;
mod optimize;
mod outcome;
mod retarget;
mod selection;
mod subject;
mod unwind;
mod witness;

pub mod debug;
pub mod hooks;
pub mod imports;
pub mod runtime;

pub use address_map::{AddressMap, Piece};
pub use error::Error;
pub use instrument::{Instrumented, Options, instrument, survey};
pub use optimize::{Footprint, Forecast, Optimized, Strip, optimize};
pub use outcome::{FunctionOutcome, Outcome};
pub use selection::{Selection, Selector};
pub use subject::{Progress, Stage, refuse_unfit};
