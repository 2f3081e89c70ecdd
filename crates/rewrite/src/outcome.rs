//! What every pass gives back.

use bolt_web_analysis::Stay;
use bolt_web_elf::Elf;
use bolt_web_elf::extend::Written;
use bolt_web_profile::{Symbols, demangle};
use bolt_web_verify::Witness;

use crate::extend::Extended;
use crate::{Error, Plan, Progress, Stage, Warning};

pub struct Outcome {
    pub bytes: Vec<u8>,
    /// See [`crate::Source::debug_file`].
    pub debug_file: Option<Vec<u8>>,
    /// In address order.
    pub functions: Vec<FunctionOutcome>,
    pub warnings: Vec<Warning>,
    pub witness: Witness,
}

impl Outcome {
    /// Checks that `bytes` mean what `original` did. No pass gives an outcome that fails this.
    pub fn verify(&self, original: &Elf<'_>) -> Result<(), Error> {
        bolt_web_verify::verify(original, &self.bytes, &self.witness)
            .map_err(|fault| Error::Unverified { function: self.name_at(original, fault.original), fault })
    }

    fn name_at(&self, original: &Elf<'_>, address: u64) -> Option<String> {
        let function = self.functions.iter().rfind(|it| (it.address..it.address + it.size).contains(&address))?;
        Some(demangle(&Symbols::of(original).name_or_address(function.address)).into_owned())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FunctionOutcome {
    pub address: u64,
    pub size: u64,
    pub fragment: bool,
    /// Why it was not moved.
    pub stay: Option<Stay>,
}

pub(crate) fn list_functions(plan: &Plan<'_>) -> Vec<FunctionOutcome> {
    let functions = plan.units.iter().flat_map(|unit| {
        (unit.functions.iter()).map(|it| FunctionOutcome {
            address: it.start,
            size: it.end - it.start,
            fragment: it.fragment,
            stay: unit.stay,
        })
    });
    let mut functions: Vec<FunctionOutcome> = functions.collect();
    functions.sort_by_key(|function| function.address);
    functions
}

/// Writes the file, and reads it back.
pub(crate) fn verify(
    original: &Elf<'_>,
    extended: Extended<'_>,
    functions: Vec<FunctionOutcome>,
    progress: Progress<'_>,
) -> Result<Outcome, Error> {
    let Extended { mut file, witness, warnings } = extended;
    file.gather();
    progress(Stage::Writing, 0, 1);
    let Written { file: bytes, debug_file } = file.write()?;
    let outcome = Outcome { bytes, debug_file, functions, warnings, witness };
    progress(Stage::Verifying, 0, 1);
    outcome.verify(original)?;
    Ok(outcome)
}
