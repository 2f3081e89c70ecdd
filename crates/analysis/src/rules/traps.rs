//! Whether the bytes after a trap are there for its signal handler.
//!
//! SBCL's stubs put a code after a trap, which the handler reads and steps over (`x86_trap_code.c`). The code may well
//! decode, and a copy could then have a probe in its place. So a stub stays unless those bytes have another purpose.
//! Longer functions move, though a handler may resume them after a trap (`trap_resume.c`).
//!
//! ```text
//!     int3;  .byte 9;  ret
//! ```

const MOST_STUB_INSTRUCTIONS: u32 = 31;

/// What follows a trap.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sequel {
    pub is_another_function: bool,
    /// A return with no prefix or operand that could be a code.
    pub is_plain_return: bool,
    /// A branch leads there, or past more traps and padding.
    pub is_branch_target: bool,
    /// Traps and padding, up to the function's end.
    pub is_filler: bool,
}

/// Whether a unit, given the number of instructions in each block, may be there only to raise a signal.
pub(crate) fn is_stub(makes_calls: bool, blocks: impl Iterator<Item = u32>) -> bool {
    !makes_calls && blocks.sum::<u32>() <= MOST_STUB_INSTRUCTIONS
}

pub(crate) fn may_be_data(it: Sequel) -> bool {
    !(it.is_another_function || it.is_plain_return || it.is_branch_target || it.is_filler)
}
