//! The profiles and debug files that a user has brought for one program, a file at a time and in any order.

use serde::Deserialize;

use super::{DebugFiles, DebugLinks, DebugRole, ProfileError, Report, Sum, identity};
use crate::trace::Trace;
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
    sums: Option<[Sum; 2]>,
    debug_file: Option<Vec<u8>>,
    supplement: Option<Vec<u8>>,
    /// Of the current side. It is too large to copy, so while there is a report, that has it.
    trace: Trace,
    report: Option<Report>,
}

impl ProfileSession {
    /// Returns false for a profile of another program or build, which a folder may well hold.
    pub fn add_profile(&mut self, program: &[u8], profile: &[u8], side: ProfileSide) -> Result<bool> {
        self.forget_report();
        let sums = match &mut self.sums {
            Some(sums) => sums,
            empty => {
                let sum = Sum::of(identity(program)?);
                empty.insert([sum.clone(), sum])
            }
        };
        let mut trace = || if side == ProfileSide::Current { self.trace.add(profile) } else { Ok(()) };
        match sums[side as usize].add(profile).and_then(|()| trace()) {
            Err(ProfileError::OtherProgram { .. }) => Ok(false),
            result => result.map(|()| true).map_err(Error::new),
        }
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
        self.forget_report();
        Ok(())
    }

    fn forget_report(&mut self) {
        if let Some(trace) = self.report.take().and_then(|mut report| report.take_trace()) {
            self.trace = trace;
        }
    }

    pub fn report(&mut self, program: &[u8]) -> Result<&Report> {
        let Some([current, baseline]) = self.sums.as_ref().filter(|[current, _]| !current.is_empty()) else {
            return Err(Error::new("there is no profile of this program yet"));
        };
        match &mut self.report {
            Some(report) => Ok(report),
            empty => {
                let debug = DebugFiles { main: self.debug_file.as_deref(), supplement: self.supplement.as_deref() };
                let mut report = Report::new(current, &current.name(), program, debug, true)?;
                if current.has_traces() {
                    report.set_trace(std::mem::take(&mut self.trace));
                }
                if !baseline.is_empty() {
                    report.compare_with(baseline);
                }
                Ok(empty.insert(report))
            }
        }
    }
}
