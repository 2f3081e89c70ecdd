//! The profiles and debug files that a user has brought for one program, a file at a time and in any order.

use serde::Deserialize;

use super::{DebugFiles, DebugLinks, DebugRole, Gathered, ProfileError, Report, Shelf, identity};
use crate::{Error, Result};

/// Which sum a profile goes into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum ProfileSide {
    Current,
    /// What the current one is compared with.
    Baseline,
}

/// Each method takes the bytes of the same program.
#[derive(Default)]
pub struct ProfileSession {
    /// One of each for each side.
    shelves: Option<[Shelf; 2]>,
    sums: Option<[Gathered; 2]>,
    debug_file: Option<Vec<u8>>,
    supplement: Option<Vec<u8>>,
    report: Option<Report>,
}

impl ProfileSession {
    /// Returns false for a profile of another program or build, which a folder may well hold.
    pub fn add_profile(
        &mut self,
        program: &[u8],
        profile: &[u8],
        side: ProfileSide,
        name: Option<String>,
    ) -> Result<bool> {
        (self.sums, self.report) = (None, None);
        let shelves = match &mut self.shelves {
            Some(shelves) => shelves,
            empty => empty.insert([identity(program)?; 2].map(Shelf::of)),
        };
        match shelves[side as usize].add(name, profile) {
            Err(ProfileError::OtherProgram { .. }) => Ok(false),
            result => result.map(|()| true).map_err(Error::new),
        }
    }

    /// Fails if the profiles of one side cannot be counted together. A further profile may mend that.
    pub fn add_up(&mut self) -> Result<()> {
        if let (Some([current, baseline]), None) = (&self.shelves, &self.sums) {
            self.sums = Some([current.gather().map_err(Error::new)?, baseline.gather().map_err(Error::new)?]);
        }
        Ok(())
    }

    pub fn add_debug_file(&mut self, program: &[u8], file: Vec<u8>) -> Result<()> {
        let main = self.debug_file.as_deref().map(DebugLinks::of).transpose()?;
        let role = match main.and_then(|main| main.role_of(&file).ok()) {
            Some(role) => role,
            None => DebugLinks::of(program)?.role_of(&file)?,
        };
        match role {
            DebugRole::Main => self.debug_file = Some(file),
            DebugRole::Supplement => self.supplement = Some(file),
        }
        self.report = None;
        Ok(())
    }

    pub fn report(&mut self, program: &[u8]) -> Result<&Report> {
        self.add_up()?;
        let sums = self.sums.as_ref().filter(|[current, _]| !current.sum.is_empty());
        let Some(([shelf, _], [current, baseline])) = self.shelves.as_ref().zip(sums) else {
            return Err(Error::new("there is no profile of this program yet"));
        };
        match &mut self.report {
            Some(report) => Ok(report),
            empty => {
                let debug = DebugFiles { main: self.debug_file.as_deref(), supplement: self.supplement.as_deref() };
                let mut report = Report::new(&current.sum, &current.sum.name(), program, debug, true)?;
                if let Some(trace) = current.trace(shelf).map_err(Error::new)? {
                    report.set_trace(trace);
                }
                if !baseline.sum.is_empty() {
                    report.compare_with(&baseline.sum);
                }
                Ok(empty.insert(report))
            }
        }
    }
}
