//! Profiles in the formats of other tools. None of them has an unknown count, so they get what was counted.

mod call_graph_object;
mod drcov;
mod fdata;
mod lcov;
pub(crate) mod object;
mod order;
mod pprof;

pub use call_graph_object::call_graph_object;
pub use drcov::drcov;
pub use fdata::fdata;
pub use lcov::{Source, Tracefile};
pub use order::{call_graph_order, symbol_order};
pub use pprof::{SampledFrame, pprof, pprof_of_samples};

use crate::{Profile, Program};

pub type Module<'a> = (&'a Profile, &'a Program);

/// Link-time addresses of modules overlap, and other tools expect one address space. So this gives what to add to each
/// module's addresses for it to lie after those before it. The first stays where it is.
fn shifts<'a>(programs: impl Iterator<Item = &'a Program>) -> Vec<u64> {
    const ALIGNMENT: u64 = 1 << 32;
    let mut free = 0u64;
    let shift = |program: &Program| {
        let shift = free.checked_next_multiple_of(ALIGNMENT).unwrap_or(0);
        free = shift.saturating_add(program.image.end);
        shift
    };
    programs.map(shift).collect()
}

/// What an export needs and does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lack {
    #[error("this format needs blocks: instrument the program in coverage or edges mode")]
    Blocks,
    #[error("this format needs source lines, and the program has no DWARF: supply its debug file, or build it with -g")]
    Lines,
    #[error("this format needs the names of the functions that ran: supply the unstripped program or its debug file")]
    Names,
    #[error("this format needs calls, and the profile has none between the program's functions")]
    Calls,
}

/// Keeps a name from ending its line.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(char::is_control, "?")
}

/// A name as one frame of a folded stack. Rust's array types hold the separator.
pub fn folded_name(name: &str) -> String {
    one_line(name).replace(';', ":")
}
