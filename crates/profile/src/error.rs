//! Why a profile was refused. Each is one sentence, to which the front end adds the file's name.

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
    #[error("these profiles add up to counts that no program could reach")]
    TooLarge,
    #[error("this trace has more than the 4 billion events that can be read")]
    LongTrace,
    #[error("line {line}: {problem}")]
    Fdata { line: usize, problem: &'static str },
    #[error("none of the functions in this profile is in the program")]
    NoFunctionMatches,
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
