//! Each shows as one sentence for the user, without the archive's name.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is not a tar, zip, wheel or Debian package")]
    NotAnArchive,
    #[error("this is {0} that holds no tar archive: decompress it first")]
    NoTar(&'static str),
    #[error("{0} is not supported; unpack the archive, and give the folder")]
    Unsupported(&'static str),
    #[error(
        "the archive expands to over {} MB, the limit for one of its size; if you trust it, unpack it and give the folder",
        .limit / 1_000_000
    )]
    TooLarge { limit: u64 },
    #[error("the archive is damaged: {0}")]
    Damaged(String),
    #[error("the archive has no file number {0}")]
    NoSuchMember(usize),
    #[error("cannot pack {0}: its name is taken, or leads out of the archive")]
    BadName(String),
    #[error("the compressed output does not expand to what went in, which is a fault in bolt-web")]
    Unverified,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn damaged(how: impl ToString) -> Self {
        Self::Damaged(how.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::damaged)
    }
}

impl From<rawzip::Error> for Error {
    fn from(error: rawzip::Error) -> Self {
        Self::damaged(error)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error("{path} is {why}, so it is not read, and stays as it is")]
    Unread { path: String, why: &'static str },
    #[error("dropped the signature {0}, which would no longer hold")]
    DroppedSignature(String),
}
