//! The change pass: stubs, logs, wraps and replaces functions, and links in the user's code.
//!
//! Bytes and branches are changed first, where they are (`in_place.rs`). For the rest, each function concerned is
//! copied, and the copy hands its calls over to added code by a *diversion*: one jump at its entry.
//!
//! ```text
//!     f.orig:  jmp f          f:           jmp f.replace    f.replace:  saves what the old f left alone
//!                             f.original:  the old body                 call my_f      which may call f.original
//! ```
//!
//! Several changes to one function give several jumps in a row, the last change's first. An import has no entry here,
//! so the slots that held its address get that of the added code instead, as an IFUNC's resolver is made to return it.
//! `call-at` puts a call into the copy.
//!
//! The output has no marker and no runtime that knows code by its address, so it can be rewritten again.

mod additions;
mod clobbers;
mod copies;
mod functions;
mod in_place;
mod inlined;
mod link;
mod log;
mod mistakes;
mod names;
mod objects;
mod stack;
mod wiring;

use bolt_web_elf::extend::Need;
use bolt_web_elf::{Address, Elf};
use bolt_web_verify::Witness;

use self::copies::Changing;
pub use self::log::LogType;
pub use self::objects::offered_symbols;
use crate::{Error, Progress, Selection, rewrite};

pub const EAGER_BINDING: &str =
    "a PLT slot can no longer be bound lazily, so the file now binds all its imports at start-up";

/// A sentence that says why a change cannot be made.
type Problem = String;

/// A `function` is a name or a hex address.
#[derive(Clone, Debug)]
pub enum Change<'a> {
    SetBytes {
        address: u64,
        bytes: &'a [u8],
    },
    SetBranch {
        address: u64,
        taken: bool,
    },
    Return {
        function: &'a str,
        value: Option<u64>,
    },
    LogCalls {
        function: &'a str,
        arguments: &'a [LogType],
        returns: Option<LogType>,
    },
    AddObject {
        bytes: &'a [u8],
    },
    /// `returns` says that the function has such a result, though its old code may not write the register.
    ReplaceFunction {
        function: &'a str,
        with: &'a str,
        original: Option<&'a str>,
        returns: Option<LogType>,
    },
    CallAt {
        address: u64,
        call: &'a str,
    },
}

#[derive(Default)]
pub struct Changed {
    pub bytes: Vec<u8>,
    /// Sentences about what the user might not expect.
    pub notes: Vec<String>,
    /// The symbols that the file now needs from its libraries, and did not before.
    pub imports: Vec<String>,
    pub overwritten: Overwritten,
    /// For each change, the address in the file's code or data that it concerns, unless that is an import or an object.
    pub places: Vec<Option<u64>>,
    /// What each byte of the copies stands for.
    pub witness: Witness,
}

/// What was written over the file's own bytes, and where, but for the jumps to copies.
pub type Overwritten = Vec<(Address, Vec<u8>)>;

/// What is known of a file from others.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// It may have more names.
    pub debug_file: Option<&'a Elf<'a>>,
    /// The version that a new import must ask for, if any.
    pub version_of: &'a dyn Fn(&str) -> Option<Need>,
}

/// An error in a change is an [`Error::Change`].
pub fn change(
    elf: &Elf<'_>,
    changes: &[Change<'_>],
    context: Context<'_>,
    progress: Progress<'_>,
) -> Result<Changed, Error> {
    let in_place = |change: &Change<'_>| match *change {
        Change::SetBytes { address, .. } | Change::SetBranch { address, .. } => Some(address),
        _ => None,
    };
    let mut places = Vec::from_iter(changes.iter().map(in_place));
    let (bytes, overwritten) = in_place::apply(elf, changes, progress)?;
    let Some(first) = places.iter().position(Option::is_none) else {
        return Ok(Changed { bytes: bytes.into_owned(), overwritten, places, ..Changed::default() });
    };
    let elf = Elf::parse(&bytes)?;
    crate::refuse_unfit(&elf).map_err(|error| blame(first)(error.to_string()))?;
    let (outcome, Changing { wiring, .. }) = rewrite(&elf, (changes, context), &|_, _| Selection::Asked, progress)?;
    wiring.places.iter().for_each(|&(change, address)| places[change] = Some(address));
    let notes = wiring.notes.into_iter().chain(outcome.warnings.iter().map(ToString::to_string)).collect();
    let new = wiring.linker.imports.iter().filter(|import| import.known.is_none() && !import.is_weak);
    let imports = new.map(|import| String::from_utf8_lossy(&import.name).into_owned()).collect();
    Ok(Changed { bytes: outcome.bytes, notes, imports, overwritten, places, witness: outcome.witness })
}

fn blame(change: usize) -> impl Fn(Problem) -> Error {
    move |problem| Error::Change { change, problem }
}
