//! Reads, merges, reports and exports bolt-web profiles.
//!
//! Profile files are [`Gathered`] into a [`Sum`], which gives a [`Profile`]: counts by link-time address. A [`Program`]
//! names those addresses, and the two together feed each [`export`]. The optimiser sees only [`Weights`]. The logs of
//! trace mode are read by [`trace`], and the recordings of `perf record` by [`perf`].

mod count;
mod coverage;
mod damage;
mod demangle;
mod dwarf;
mod error;
pub mod export;
mod fdata;
mod file;
mod model;
mod once;
mod origins;
mod pair;
mod part;
pub mod perf;
mod program;
#[cfg(test)]
#[path = "../../../tests/fuzz/readers/stamp.rs"]
mod stamp;
mod sum;
mod sums;
mod symbols;
#[cfg(test)]
mod tests;
pub mod trace;
mod weights;

pub use count::Count;
pub use coverage::line_counts;
pub use damage::Doubts;
pub use demangle::demangle;
pub use dwarf::{Dwarf, DwarfUse, Frame, Line, normalise_path, survey_dwarf};
pub use error::Error;
pub use fdata::{Fit, Matches, fdata_samples, is_fdata};
pub use file::bundle::{Piece, bundle, pieces};
pub use file::{OUTLINE_SIZE, Outline, is_profile, is_sum, outline, program_of};
pub use model::{Binding, Block, Call, CallKind, Edge, EdgeKind, Function, Place, Profile, Site, Target, link_calls};
pub use once::{Files, Gathered, Shelf, compact};
pub use origins::{Origins, Run};
pub use program::Program;
pub use sum::{Identity, Sum};
pub use symbols::Symbols;
pub use weights::{Transfer, Weights};
