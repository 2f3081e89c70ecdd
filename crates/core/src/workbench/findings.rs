//! What `check` finds.

use bolt_web_elf::Elf;
use serde::Serialize;

use super::Workbench;
use crate::{Hex, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Finding {
    pub severity: Severity,
    /// The rule's stable name.
    pub code: &'static str,
    /// One sentence about the first case.
    pub message: String,
    pub address: Option<Hex>,
    /// How many cases the file has.
    pub count: u64,
}

/// One finding for each rule that a file breaks, errors first.
pub fn check(bytes: &[u8]) -> Result<Vec<Finding>> {
    let convert = |finding: bolt_web_elf::Finding| Finding {
        severity: match finding.severity {
            bolt_web_elf::Severity::Error => Severity::Error,
            bolt_web_elf::Severity::Warning => Severity::Warning,
            bolt_web_elf::Severity::Note => Severity::Note,
        },
        code: finding.code,
        message: finding.message,
        address: finding.address.map(Hex::from),
        count: finding.count,
    };
    Ok(bolt_web_elf::check(&Elf::parse(bytes)?).into_iter().map(convert).collect())
}

impl Workbench<'_> {
    /// Checks the file as the edits would leave it.
    pub fn check(&self) -> Result<Vec<Finding>> {
        check(&self.patched()?)
    }
}
