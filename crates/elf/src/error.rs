//! What can be wrong with a file.

use crate::{Mismatch, Offset};

/// Why a file cannot be read or written at all. Each is one sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is {0}")]
    Foreign(Mismatch),
    /// It is ELF, of a sort that the job cannot use.
    #[error("this is {0}")]
    Unfit(&'static str),
    #[error("the file is past a limit: {0}")]
    Limit(String),
    #[error("the file is damaged: {0}")]
    Damaged(String),
    #[error("it needs a longer {0}, for which its RELRO pages have no room")]
    NoProtectedRoom(&'static str),
    /// The file is sound, but what was asked cannot be done to it.
    #[error("{0}")]
    Refused(String),
}

/// A damaged part of a file that still opens.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{message} (at offset {offset})")]
pub struct Diagnostic {
    pub offset: Offset,
    pub message: String,
}

impl Diagnostic {
    pub(crate) fn new(offset: Offset, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }
}
