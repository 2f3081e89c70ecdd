//! Why code is left where it is.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stay {
    #[error("the bytes at {0:#x} are not an instruction that can be moved")]
    Undecodable(u64),
    #[error("it is entered at {0:#x}, in the middle of an instruction")]
    EntryInsideInstruction(u64),
    #[error("the call at {0:#x} may use its return address as data")]
    LocalCall(u64),
    #[error("the address of its instruction at {0:#x} is taken, and may be compared with a program counter")]
    AddressTaken(u64),
    #[error("its bytes at {0:#x} are read as data")]
    ReadAsData(u64),
    #[error("a signal handler may read the bytes after its trap at {0:#x}")]
    TrapWithData(u64),
    #[error("nothing proves that it is code")]
    Unproven,
    #[error("it is part of a function that was not found")]
    Orphan,
    #[error("its unwind rules cannot be carried over")]
    UnwindRules,
    #[error("its exception table cannot be carried over")]
    ExceptionTable,
    #[error("it returns from signal handlers, and unwinders recognise it by its bytes")]
    SignalReturn,
    #[error("it holds a restartable sequence, which the kernel knows by its address")]
    RestartableSequence,
    #[error("it has XRay sleds, which the program patches as it runs")]
    XRaySled,
    #[error("the table in {0} lists its instructions by address, for the program to look up")]
    Listed(&'static str),
    #[error("the loader relocates its bytes")]
    TextRelocation,
    #[error("{0} looks up its own program counters in it")]
    Runtime(&'static str),
    #[error("there is no room for a jump at its entry {0:#x}")]
    NoRoom(u64),
    #[error("it needs a long jump where no register is free")]
    NoScratch,
    #[error("it has an indirect jump at {0:#x} whose targets are not known")]
    UnknownTargets(u64),
    #[error("the options leave it out")]
    Excluded,
    #[error("the profile does not show that it ran")]
    NeverRan,
    #[error("it is called through pointers, and a copy would gain less than the jump to it costs")]
    NoGain,
}
