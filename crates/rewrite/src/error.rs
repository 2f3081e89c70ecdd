//! Why a file is not rewritten, and what to know of one that is. Each shows as one sentence.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Elf(#[from] bolt_web_elf::Error),
    #[error(transparent)]
    Analysis(#[from] bolt_web_analysis::Error),
    #[error("only 64-bit little-endian files for x86-64, AArch64 and RISC-V can be rewritten")]
    Machine,
    #[error("this is {0}, and only executables and shared libraries can be rewritten")]
    Kind(&'static str),
    #[error("this file is for {0}, and the output would rely on Linux's system calls and on how Linux loads it")]
    System(&'static str),
    #[error("this file was already rewritten by bolt-web; start again from the original")]
    AlreadyRewritten,
    #[error("the file would span more than 2 GB of addresses, so the new code could not reach the old")]
    OutOfReach,
    #[error("no function matches the options")]
    NothingSelected,
    /// `change` is a position in the list that the pass was given.
    #[error("{problem}")]
    Change { change: usize, problem: String },
    #[error(
        "the rewritten {} failed verification at {:#x}, which is a fault in bolt-web: {}",
        .function.as_ref().map_or("file".into(), |name| format!("function {name}")), .fault.output, .fault.problem
    )]
    Unverified { function: Option<String>, fault: bolt_web_verify::Fault },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error("the debug information was removed, as it could not be translated: {0}")]
    DebugInfoRemoved(crate::debug::Failure),
    #[error("the unwind rules in .debug_frame were removed, as they could not be translated: {0}")]
    DebugFramesRemoved(crate::debug::Failure),
    #[error(
        "the output has source lines but no variables or types, as the .dwo files describe the old code: \
         to keep those, build without -gsplit-dwarf"
    )]
    SplitDwarfCutLoose,
    #[error("these sections were removed, as they describe the old code: {}", .0.join(", "))]
    TablesRemoved(Vec<String>),
    #[error(
        "the file has no fini function or usable fini-array slot, and none can be added: \
         its runs will be counted, but never marked finished"
    )]
    NoFiniHook,
    #[error(
        "the output is no longer marked for the Guarded Control Stack, \
         which forbids the branches that span more than 128 MB in a file with BTI"
    )]
    NoGuardedStack,
}
