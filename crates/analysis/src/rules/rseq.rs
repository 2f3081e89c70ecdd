//! Whether some data is a `struct rseq_cs`, which tells the kernel the addresses of a restartable sequence.
//!
//! The kernel would not restart the sequence's copy (`x86_rseq.c`). Nothing need name the structure, so it is known by
//! its shape.
//!
//! ```text
//!     .balign 32;  .long version, flags;  .quad start, end - start, abort
//! ```

use std::ops::Range;

pub(crate) const ALIGNMENT: u64 = 32;
const KNOWN_FLAGS: u64 = 7;
const LENGTHS: Range<u64> = 2..4096;

/// Four aligned words, of which the second and the fourth point into code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    pub version_and_flags: u64,
    pub length: u64,
    /// An FDE starts where one of them points, as with a table of callbacks.
    pub points_to_function: bool,
}

pub(crate) fn is_sequence(it: Descriptor) -> bool {
    it.version_and_flags & !(KNOWN_FLAGS << 32) == 0 && LENGTHS.contains(&it.length) && !it.points_to_function
}
