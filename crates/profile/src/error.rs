//! Why a profile was refused. Each is one sentence. To one about a single file, the front end adds its name.

use bolt_web_elf::Mismatch;
use bolt_web_format::file::HeaderError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is {0}")]
    NotAProfile(Mismatch),
    #[error("this profile has version {0}, which needs a newer bolt-web")]
    Version(u16),
    #[error("this profile is truncated: it has {found} of at least {expected} bytes")]
    Truncated { found: u64, expected: u64 },
    #[error("this profile is damaged: {0}")]
    Damaged(&'static str),
    #[error("this is a profile of another program or build ({name})")]
    OtherProgram { name: String },
    #[error("this is a trace, and its timed events cannot be summed: `report` reads several traces together")]
    Trace,
    #[error(
        "{} and {} share some runs and not others, and a merged profile cannot be taken apart: leave one of them out, \
         or add the profiles that were merged", .0[0], .0[1]
    )]
    Overlap([String; 2]),
    #[error(
        "{} and {} began as one profile, and runs were added to both or one is damaged, so what they share cannot be \
         counted once: leave one of them out, and start each machine or folder with no profile", .0[0], .0[1]
    )]
    Diverged([String; 2]),
    #[error("{} and {} hold different periods of the same runs, and neither holds all of the other: leave one of them out", .0[0], .0[1])]
    Periods([String; 2]),
    #[error("{name} cannot be the baseline: {problem}")]
    Baseline { name: String, problem: &'static str },
    #[error("this file holds the profiles of several modules")]
    Bundle,
    #[error("this profile holds runs that were added already")]
    Repeated,
    #[error("this profile was replaced while it was read: try again")]
    Replaced,
    #[error("its map back to the original is damaged")]
    DamagedOrigins,
    #[error("its map back to the original has version {0}, which needs a newer bolt-web")]
    OriginsVersion(u16),
    #[error("there is no profile")]
    Empty,
    #[error("these profiles add up to counts that no program could reach")]
    TooLarge,
    #[error("this trace has more than the 4 billion events that can be read")]
    LongTrace,
    #[error("this recording is damaged: {0}")]
    DamagedRecording(&'static str),
    #[error("this recording cannot be read: {0}")]
    Unreadable(String),
    #[error("this recording holds no samples: {0}")]
    NoSamples(&'static str),
    #[error("line {line}: {problem}")]
    Fdata { line: usize, problem: &'static str },
    #[error("none of the functions in this profile is in the program")]
    NoFunctionMatches,
    #[error(
        "{percent}% of this profile does not fit the program: it is of another program or build, \
         or names functions that only a debug file would give"
    )]
    FdataMisfit { percent: u8 },
}

impl Error {
    pub(crate) fn in_header(error: HeaderError, file: &[u8]) -> Self {
        match error {
            HeaderError::NotAProfile => Self::NotAProfile(Mismatch::new(file, "a bolt-web profile")),
            HeaderError::Version(version) => Self::Version(version),
            HeaderError::Damaged => Self::Damaged("its header holds impossible values"),
            HeaderError::Truncated { expected } => Self::Truncated { found: file.len() as u64, expected },
        }
    }
}
