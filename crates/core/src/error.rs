//! Why an operation was refused, and what to know of one that was not. Each shows as one sentence for the user, without
//! the file's name, which the front end adds.

use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Elf(#[from] bolt_web_elf::Error),
    #[error(transparent)]
    Rewrite(#[from] bolt_web_rewrite::Error),
    #[error("this profile is a trace, which has no counts of edges or calls: instrument the program in edges mode")]
    TraceWithoutCounts,
    #[error("a profile in coverage mode says what ran, but not how often: instrument the program in edges mode")]
    CoverageWithoutCounts,
    #[error("this needs a trace, and the profile has only counts: instrument the program in trace mode")]
    NoTrace,
    #[error(transparent)]
    Profile(#[from] bolt_web_profile::Error),
    #[error(
        "this file was already rewritten by bolt-web: start again from the original, \
         and if perf recorded this one, give it too, among the profiles"
    )]
    AlreadyOptimized,
    /// Why a recording by perf is of none of the modules.
    #[error("{0}")]
    ForeignRecording(String),
    /// Of a workspace, where the front end cannot know which file is meant.
    #[error("{name}: {error}")]
    InFile { name: String, error: Box<Error> },
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// Takes a sentence, or an error of a lower crate: `.map_err(Error::new)`.
    pub fn new(sentence: impl ToString) -> Self {
        Self::Other(sentence.to_string())
    }

    /// Whether a profile was refused that may be of an earlier build.
    pub fn is_of_another_build(&self) -> bool {
        use bolt_web_profile::Error::{FdataMisfit, OtherProgram};
        match self {
            Self::InFile { error, .. } => error.is_of_another_build(),
            _ => matches!(self, Self::ForeignRecording(_) | Self::Profile(OtherProgram { .. } | FdataMisfit { .. })),
        }
    }

    /// Whether the options left no function of the file to rewrite.
    pub fn is_nothing_selected(&self) -> bool {
        *self == Self::Rewrite(bolt_web_rewrite::Error::NothingSelected)
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// About a rewritten file. In JSON it is its sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error(transparent)]
    Rewrite(#[from] bolt_web_rewrite::Warning),
    #[error("no function matches {pattern}")]
    NoMatch { pattern: String },
    #[error("no function was found in {} kB of the code: if that is not data, it runs uncounted", .bytes / 1000)]
    UnknownCode { bytes: u64 },
    #[error("{missing} of the {all} functions in an .fdata file are not in this program")]
    ForeignFunctions { missing: u64, all: u64 },
    #[error("{count} branches in an .fdata file do not fit this program's instructions: it may be of another build")]
    ForeignBranches { count: u64 },
    #[error("only {percent}% of what ran in {name} is found in this build: a profile of its own would gain more")]
    PoorlyPlaced { name: String, percent: u8 },
    /// In the words that a report of the same profile has.
    #[error("{0}")]
    DoubtfulProfile(String),
}

impl Warning {
    /// Whether only those who keep the rewritten file need to know. A report reads the original.
    pub fn concerns_only_the_copy(&self) -> bool {
        use bolt_web_rewrite::Warning::{SplitDwarfCutLoose, TablesRemoved};
        matches!(self, Self::Rewrite(SplitDwarfCutLoose | TablesRemoved(_)))
    }
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
