//! What the verifier finds.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub problem: Problem,
    /// An address in the original function, or 0 if the fault belongs to none.
    pub original: u64,
    /// Where in the output it showed.
    pub output: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("the output cannot be read back")]
    Unreadable,
    #[error("the new code cannot be decoded")]
    Undecodable,
    #[error("a moved instruction does not do what the original did")]
    Instruction,
    #[error("a branch does not test what the original did")]
    Condition,
    #[error("control does not go on where it did in the original")]
    Destination,
    #[error("a call or indirect jump does not go where the original did")]
    Transfer,
    #[error("added code leaves the stack pointer changed")]
    Stack,
    #[error("a jump table does not lead where the original did")]
    Table,
    #[error("the old entry does not lead to its copy")]
    Entry,
    #[error("a branch mark for indirect branches is lost")]
    BranchMark,
    #[error("added code jumps by returning, which the Guarded Control Stack forbids")]
    GuardedStack,
    #[error("code that may still run was overwritten")]
    Overwritten,
    #[error("original bytes were changed")]
    Changed,
    #[error("an unwinder would not find the right unwind record")]
    UnwindRecord,
    #[error("an unwind row does not say what the original did")]
    UnwindRow,
    #[error("an exception would not be handled as in the original")]
    Exception,
}

impl Problem {
    pub(crate) fn at(self, original: u64, output: u64) -> Fault {
        Fault { problem: self, original, output }
    }

    /// Names what led astray, where that is all that is wrong.
    pub(crate) fn or_if_astray(self, cause: Self) -> Self {
        if self == Self::Destination { cause } else { self }
    }

    pub(crate) fn unless(self, holds: bool) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(self) }
    }
}
