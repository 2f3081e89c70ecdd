//! What every pass gives back.

use bolt_web_analysis::{Program, Stay};
use bolt_web_elf::extend::Extension;

use crate::Error;
use crate::subject::{Progress, Stage};

pub struct Outcome {
    pub bytes: Vec<u8>,
    /// In address order.
    pub functions: Vec<FunctionOutcome>,
    /// Each a sentence.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct FunctionOutcome {
    pub address: u64,
    pub size: u64,
    pub fragment: bool,
    /// Why it was not moved.
    pub stay: Option<Stay>,
}

pub(crate) fn list_functions(program: &Program) -> Vec<FunctionOutcome> {
    let functions = program.units.iter().flat_map(|unit| {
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

pub(crate) fn finish(
    mut out: Extension<'_>,
    functions: Vec<FunctionOutcome>,
    warnings: Vec<String>,
    progress: Progress<'_>,
) -> Result<Outcome, Error> {
    progress(Stage::Writing, 0, 1);
    out.mark_rewritten();
    Ok(Outcome { bytes: out.finish()?, functions, warnings })
}
