//! A file of a workspace. The front end keeps its bytes, and lends them when they are needed.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::{Error, Result};

/// A file's bytes, for as long as this is held.
#[derive(Clone)]
pub struct Contents(Arc<dyn Deref<Target = [u8]> + Send + Sync>);

impl Contents {
    pub fn new(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Self {
        Self(Arc::new(bytes))
    }
}

/// Tells contents apart, without listing them.
impl fmt::Debug for Contents {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes with CRC {:08x}", self.len(), crc32fast::hash(self))
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Clone)]
pub struct File {
    /// What messages call it.
    pub name: String,
    /// Where it is, with links resolved. It is only ever shown.
    pub path: String,
    open: Arc<dyn Fn() -> Result<Contents> + Send + Sync>,
}

impl File {
    /// A file that is opened each time it is needed, so that a workspace can be larger than memory.
    pub fn lent(name: String, open: impl Fn() -> Result<Contents> + Send + Sync + 'static) -> Self {
        Self { path: name.clone(), name, open: Arc::new(open) }
    }

    pub fn held(name: String, contents: Contents) -> Self {
        Self::lent(name, move || Ok(contents.clone()))
    }

    pub fn open(&self) -> Result<Contents> {
        (self.open)()
    }

    /// Puts the file's name to an error.
    pub fn blame(&self, error: impl Into<Error>) -> Error {
        Error::InFile { name: self.name.clone(), error: Box::new(error.into()) }
    }
}
