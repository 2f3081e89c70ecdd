//! Reads, merges, reports and exports bolt-web profiles.
//!
//! Profile files go into a [`Sum`], which gives a [`Profile`]: counts by link-time address. A [`Program`] names those
//! addresses, and the two together feed each [`export`]. The optimiser sees only [`Weights`]. The
//! logs of trace mode are read by [`trace`].

mod count;
mod coverage;
mod damage;
mod demangle;
mod dwarf;
mod error;
pub mod export;
mod fdata;
mod model;
mod program;
mod recording;
#[cfg(test)]
#[path = "../../../tests/fuzz/readers/stamp.rs"]
mod stamp;
mod stored;
mod sum;
mod symbols;
#[cfg(test)]
mod tests;
pub mod trace;
mod version1;
mod weights;

pub use count::Count;
pub use coverage::line_counts;
pub use damage::Doubts;
pub use demangle::demangle;
pub use dwarf::{Dwarf, DwarfUse, Frame, Line, survey_dwarf};
pub use error::Error;
pub use fdata::{Matches, is_fdata};
pub use model::{Block, Call, CallKind, Edge, EdgeKind, Function, Profile, Site, Target};
pub use program::Program;
pub use sum::{Identity, Sum, is_profile, program_of};
pub use symbols::Symbols;
pub use weights::{Transfer, Weights};
