//! Why an operation was refused.

/// One sentence for the user, without the file's name, which the front end adds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// Takes a sentence, or an error of a lower crate: `.map_err(Error::new)`.
    pub fn new(sentence: impl ToString) -> Self {
        Self(sentence.to_string())
    }
}

impl From<bolt_web_elf::Error> for Error {
    fn from(error: bolt_web_elf::Error) -> Self {
        Self::new(error)
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
