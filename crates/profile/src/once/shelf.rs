//! Profiles kept in memory, for a front end that is handed each file only once.

use flate2::Compression;

use super::{Files, Gathered};
use crate::file::{Contents, merged};
use crate::{Error, Identity, Sum, pieces};

/// Checks a profile, and gives one that stands for it without its zeros.
pub fn compact(file: &[u8]) -> Result<Vec<u8>, Error> {
    match pieces(file)? {
        Some(_) => Ok(file.to_vec()),
        None => compact_into(Sum::default(), file),
    }
}

fn compact_into(mut sum: Sum, file: &[u8]) -> Result<Vec<u8>, Error> {
    sum.add(file)?;
    match Contents::of(file)? {
        Contents::Sum(_) => Ok(file.to_vec()),
        stored => match stored.into_trace() {
            Some(trace) => Ok(merged::write_trace(&trace)),
            None => sum.pack(Compression::none()),
        },
    }
}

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

    /// Changes nothing if the file is refused. One with no name is called by its number. Of a bundle, it takes
    /// the program's piece.
    pub fn add(&mut self, name: Option<String>, file: &[u8]) -> Result<(), Error> {
        let pieces = pieces(file)?.unwrap_or_default();
        let piece = pieces.iter().find(|piece| piece.program == self.program).or(pieces.first());
        let bytes = compact_into(Sum::of(self.program), piece.map_or(file, |piece| &file[piece.range.clone()]))?;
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
