//! Whether one ELF file of a tree is rewritten or copied.

use bolt_web_elf::Elf;

use crate::profile::{file_name, identity};
use crate::workspace::{Reading, Workspace};
use crate::{InstrumentOptions, Instrumented, Optimized, Progress, Result, instrument, optimize, refuse_unfit};

pub enum Fate<Done> {
    Rewritten(Done),
    /// It stays as it is, for this reason.
    Copied(String),
}

impl<Done> Fate<Done> {
    fn of(attempt: Result<Done>) -> Self {
        attempt.map_or_else(|refusal| Self::Copied(refusal.to_string()), Self::Rewritten)
    }
}

/// The module's profile is named after `path`, whatever name `options` have.
pub fn instrument_member(
    path: &str,
    bytes: &[u8],
    options: &InstrumentOptions,
    progress: &dyn Fn(Progress),
) -> Fate<Instrumented> {
    let options = InstrumentOptions { name: file_name(path).to_owned(), ..options.clone() };
    reason_to_copy(bytes).map_or_else(|| Fate::of(instrument(bytes, &options, progress)), Fate::Copied)
}

/// `workspace` holds the tree's modules and their profiles. `skip` has patterns of functions that must stay.
///
/// A fault in the profiles is an error, and no reason to copy the file: the user can mend it.
pub fn optimize_member(
    bytes: &[u8],
    workspace: &Workspace,
    skip: &[String],
    debug_name: Option<String>,
    reading: Reading<'_>,
    progress: &dyn Fn(Progress),
) -> Result<Fate<Optimized>> {
    if let Some(reason) = reason_to_copy(bytes) {
        return Ok(Fate::Copied(reason));
    }
    let identity = identity(bytes)?;
    let module = workspace.module(identity).filter(|_| workspace.has_recordings(identity));
    let Some(module) = module else { return Ok(Fate::Copied(workspace.lack_of(identity).to_owned())) };
    let mut input = workspace.optimizer_input(module, reading)?;
    (input.skip, input.debug_name) = (skip.to_vec(), debug_name);
    Ok(match optimize(bytes, workspace.debug_contents(module)?.files().main, &input, progress) {
        Ok(done) if done.file.totals.moved_functions == 0 => Fate::Copied("the profile promises no gain".to_owned()),
        attempt => Fate::of(attempt),
    })
}

fn reason_to_copy(bytes: &[u8]) -> Option<String> {
    if let Err(refusal) = refuse_unfit(bytes) {
        return Some(refusal.to_string());
    }
    // Its code runs before anything is relocated, and every other program of the tree depends on it.
    let is_loader = Elf::parse(bytes).ok()?.soname()?.starts_with(b"ld-linux");
    is_loader.then(|| "it is the dynamic loader".to_owned())
}
