//! Profiles kept in memory, for a front end that is handed each file only once.

use flate2::Compression;

use super::{Files, Gathered};
use crate::file::{Contents, merged};
use crate::{Error, Identity, Sum};

/// Each file is kept without its zeros.
#[derive(Clone)]
pub struct Shelf {
    program: Identity,
    files: Vec<(String, Vec<u8>)>,
}

impl Shelf {
    pub fn of(program: Identity) -> Self {
        Self { program, files: Vec::new() }
    }

    /// Changes nothing if the file is refused. One with no name is called by its number.
    pub fn add(&mut self, name: Option<String>, file: &[u8]) -> Result<(), Error> {
        let mut sum = Sum::of(self.program);
        sum.add(file)?;
        let bytes = match Contents::of(file)? {
            Contents::Sum(_) => file.to_vec(),
            stored => match stored.into_trace() {
                Some(trace) => merged::write_trace(&trace),
                None => sum.pack(Compression::none())?,
            },
        };
        self.files.push((name.unwrap_or_else(|| format!("profile {}", self.files.len() + 1)), bytes));
        Ok(())
    }

    pub fn gather(&self) -> Result<Gathered, Error> {
        Gathered::new(Some(self.program), self)
    }
}

impl Files for Shelf {
    type Error = Error;

    fn count(&self) -> usize {
        self.files.len()
    }

    fn name(&self, file: usize) -> String {
        self.files[file].0.clone()
    }

    fn read<T>(&self, file: usize, mut reader: impl FnMut(&[u8]) -> Result<T, Error>) -> Result<T, Error> {
        reader(&self.files[file].1)
    }
}
