//! Copies and redirects code, to count, trace or optimise it.
//!
//! `pipeline.rs` has the six steps of every rewrite. A [`Pass`] says which functions move, how they are arranged and
//! what is inserted, and each has a folder in `passes`.

mod address_map;
mod annotate;
mod copy;
mod entries;
mod error;
mod extend;
mod link;
mod origins;
mod outcome;
mod pass;
mod passes;
mod pipeline;
mod plan;
mod retarget;
mod runtime;
mod source;
mod unwind;
mod witness;

pub mod debug;
pub mod hooks;
pub mod imports;

pub use address_map::{AddressMap, Piece};
pub use copy::{Arrangement, Copier, Edge, EdgeKind, UnitPass};
pub use error::{Error, Warning};
pub use outcome::{FunctionOutcome, Outcome};
pub use pass::Pass;
pub use passes::optimize::{Earlier, Footprint, Forecast, Guide, Placement, Strip};
pub use passes::{Instrumented, Optimized, Options, change, instrument, optimize};
pub use pipeline::{Progress, Stage, refuse_unfit, rewrite, survey};
pub use plan::{Plan, Selection, Selector, UnitPlan};
pub use runtime::displaced_by;
pub use source::Source;
