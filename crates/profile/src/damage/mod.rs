//! Tells a damaged profile from a sound one.
//!
//! What never changes is covered by checksums. The rest is written by running programs and can have no checksum, so it
//! is held against what the runtime can write: [`keys`], [`flow`] and [`log`].
//!
//! A file may have been copied, front to back, while its program ran. Its later parts are then newer than its earlier
//! ones, which can look like damage. So only what no moment and no such copy can give is an [`Error`]. The rest is a
//! doubt, which comes with a warning.

pub mod flow;
pub mod keys;
mod log;

use std::collections::BTreeSet;

use bolt_web_format::Mode;
use bolt_web_format::file::Tally;

use crate::Error;
use crate::file::stored::Stored;
use crate::file::version1;

/// A slab has one writer at a time, which at 5 GHz would need seven years to count this far.
const UNREACHABLE: u64 = 1 << 60;
const MOST_NAMED: usize = 3;

/// What is amiss in profiles that may yet be sound.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Doubts {
    /// Files that lack some counts. Each also counts as a lost process, so that merging keeps its lower bounds.
    pub incomplete: u64,
    /// Recordings that were read before their run was over. Each also counts as a lost process.
    pub running: u64,
    /// Two files that hold the same profile of version 1, which was counted twice.
    pub twins: Option<[String; 2]>,
    /// The functions with a block that was left more often than it was entered.
    pub unbalanced: BTreeSet<u64>,
}

impl Doubts {
    pub fn add(&mut self, other: Self) {
        self.incomplete += other.incomplete;
        self.running += other.running;
        self.twins = self.twins.take().or(other.twins);
        self.unbalanced.extend(other.unbalanced);
    }

    pub fn twins_warning(&self) -> Option<String> {
        let [one, other] = self.twins.as_ref()?;
        Some(format!(
            "{one} and {other} hold equal profiles of version 1, which cannot tell a copy from another run. \
             Both were counted: if one was copied or merged from the other, leave it out."
        ))
    }

    /// `name` gives the name of the function at an address.
    pub fn warnings(&self, name: impl Fn(u64) -> String) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.incomplete > 0 {
            warnings.push(
                "A profile lacks some of its counts: it is damaged, or was copied while its program ran. \
                 Every count is only a lower bound."
                    .to_owned(),
            );
        }
        if self.running > 0 {
            warnings.push(
                "The program left processes running, which may have counted more since the profile was read. \
                 Every count is only a lower bound."
                    .to_owned(),
            );
        }
        warnings.extend(self.twins_warning());
        if !self.unbalanced.is_empty() {
            let names: Vec<String> = self.unbalanced.iter().take(MOST_NAMED).map(|&address| name(address)).collect();
            let rest = self.unbalanced.len() - names.len();
            let more = if rest > 0 { format!(" and {rest} more") } else { String::new() };
            warnings.push(format!(
                "The counts of {}{more} do not add up: a block was left more often than it was entered. The profile is \
                 damaged or was read while its program ran, unless a signal handler forked or jumped there.",
                names.join(", ")
            ));
        }
        warnings
    }
}

/// Whether the file holds all that was counted in it. `keys` were read after `counters`.
pub(crate) fn is_complete(stored: &Stored<'_>, counters: &[u64], keys: &[u64]) -> Result<bool, Error> {
    let Tally { slabs, chunks, runs, finished, lost, .. } = stored.header.tally;
    if stored.header.mode() != Mode::Trace && (chunks != 0 || stored.header.shape.functions != 0) {
        return Err(Error::Damaged("its header holds impossible values"));
    }
    require_reachable([runs, finished, lost])?;
    (0..slabs).try_for_each(|slab| require_reachable(stored.slab(slab)))?;
    if stored.header.mode() == Mode::Coverage && counters.iter().any(|&flag| flag > 1) {
        return Err(Error::Damaged("it holds a flag that is neither 0 nor 1"));
    }
    if stored.is_version_1() {
        version1::check(stored, counters, keys)?;
    }
    if version1::is_merged(stored) {
        return Ok(true);
    }
    let (has_keys, has_log) = (keys::are_complete(stored, counters, keys)?, log::is_complete(stored)?);
    Ok(has_keys && has_log && !has_data_beyond_its_end(stored))
}

pub(crate) fn require_reachable(counts: impl IntoIterator<Item = u64>) -> Result<(), Error> {
    if counts.into_iter().fold(0, |bits, count| bits | count) >= UNREACHABLE {
        return Err(Error::Damaged("it holds a count that no machine could reach"));
    }
    Ok(())
}

/// The runtime raises the header's figure before it writes to a new slab or chunk.
fn has_data_beyond_its_end(stored: &Stored<'_>) -> bool {
    !is_blank(stored.beyond()) && !stored.has_grown()
}

pub(crate) fn is_blank(bytes: &[u8]) -> bool {
    bytes.chunks(4096).all(|piece| piece == &[0; 4096][..piece.len()])
}
