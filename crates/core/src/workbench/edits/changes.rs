//! Hands the edits of code and bytes to the change pass.

use std::ops::Deref;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bolt_web_elf::Elf;
use bolt_web_profile::demangle;
use bolt_web_rewrite::change::{Change, Context, LogType, change, offered_symbols};
use serde::Serialize;

use super::loader::needed_after;
use super::versions::Libraries;
use super::{Edit, EditList, EditOutcome, ValueType};
use crate::workbench::{CopyMap, Workbench};
use crate::{Error, Hex, Result};

/// What can be done with an object file.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct ObjectOffer {
    /// Adds it, and holds its bytes.
    pub edit: Edit,
    /// The symbols that `with` and `call` can name.
    pub functions: Vec<String>,
    /// The symbols that it needs and the file lacks. Each is an `original`, or else becomes an import.
    pub originals: Vec<String>,
}

impl EditList {
    /// Puts into the list the objects that it names only by their paths, which `read` is given.
    pub fn load_objects<B: Deref<Target = [u8]>>(&mut self, read: impl Fn(&str) -> Result<B, String>) -> Result<()> {
        for (position, edit) in self.edits.iter_mut().enumerate() {
            if let Edit::AddObject { path: Some(path), data: data @ None } = edit {
                match read(path) {
                    Ok(bytes) => *data = Some(BASE64.encode(&*bytes)),
                    Err(problem) => return Err(edit.blame(position, Error::new(problem))),
                }
            }
        }
        Ok(())
    }
}

/// What a [`Change`] borrows that its edit holds in another form.
#[derive(Default)]
struct Decoded {
    object: Vec<u8>,
    arguments: Vec<LogType>,
}

impl Edit {
    pub(super) fn changes_code(&self) -> bool {
        self.as_change(&Decoded::default()).is_some()
    }

    fn decoded(&self) -> Result<Decoded> {
        Ok(match self {
            Edit::LogCalls { arguments, .. } => {
                Decoded { arguments: arguments.iter().copied().map(log_type).collect(), ..Decoded::default() }
            }
            Edit::AddObject { data: Some(data), .. } => {
                let object = BASE64.decode(data).map_err(|_| Error::new(r#"its "data" is not base64"#))?;
                Decoded { object, ..Decoded::default() }
            }
            Edit::AddObject { path: Some(_), .. } => {
                return Err(Error::new("the list does not hold that file; add the object itself"));
            }
            Edit::AddObject { .. } => return Err(Error::new(r#"it needs a "path""#)),
            _ => Decoded::default(),
        })
    }

    fn as_change<'a>(&'a self, Decoded { object, arguments }: &'a Decoded) -> Option<Change<'a>> {
        Some(match self {
            Edit::Return { function, value } => {
                Change::Return { function, value: value.map(|it| it.0.cast_unsigned()) }
            }
            &Edit::SetBranch { address, taken } => Change::SetBranch { address: address.0, taken },
            Edit::SetBytes { address, bytes } => Change::SetBytes { address: address.0, bytes: &bytes.0 },
            Edit::LogCalls { function, returns, .. } => {
                Change::LogCalls { function, arguments, returns: returns.map(log_type) }
            }
            Edit::AddObject { .. } => Change::AddObject { bytes: object },
            Edit::ReplaceFunction { function, with, original, returns } => Change::ReplaceFunction {
                function,
                with,
                original: original.as_deref(),
                returns: returns.map(log_type),
            },
            Edit::CallAt { address, call } => Change::CallAt { address: address.0, call },
            _ => return None,
        })
    }
}

fn log_type(kind: ValueType) -> LogType {
    match kind {
        ValueType::Int => LogType::Int,
        ValueType::Long => LogType::Long,
        ValueType::Hex => LogType::Hex,
        ValueType::String => LogType::String,
        ValueType::Double => LogType::Double,
    }
}

impl Workbench<'_> {
    /// `name` is that of the object's file.
    pub fn offer_object(&self, name: &str, object: &[u8]) -> Result<ObjectOffer> {
        let (functions, originals) = offered_symbols(self.elf(), object)?;
        let edit = Edit::AddObject { path: Some(name.into()), data: Some(BASE64.encode(object)) };
        Ok(ObjectOffer { edit, functions, originals })
    }

    /// The other edits of the list must be in force.
    pub(super) fn make_changes(&mut self, outcome: &mut EditOutcome) -> Result<()> {
        let edits = Vec::from_iter(self.edits.list.iter().enumerate().filter(|(_, edit)| edit.changes_code()));
        let Some(&(first, edit)) = edits.first() else { return Ok(()) };
        if self.elf().is_object() {
            return Err(edit.blame(first, Error::new("an object file has no addresses yet; link it first")));
        }
        let decoded = edits.iter().map(|&(position, edit)| edit.decoded().map_err(|error| edit.blame(position, error)));
        let decoded: Vec<Decoded> = decoded.collect::<Result<_>>()?;
        let changes = Vec::from_iter(edits.iter().zip(&decoded).filter_map(|(it, decoded)| it.1.as_change(decoded)));
        let bytes = self.with_tables_edited()?;
        let elf = Elf::parse(&bytes)?;
        let libraries = Libraries::new(&elf, needed_after(&elf, &self.edits.list)?, |name| self.library(name));
        let embedded = elf.mini_debug_info();
        let debug_file = self.debug_file.as_deref().or(embedded.as_deref()).and_then(|bytes| Elf::parse(bytes).ok());
        let context = Context { debug_file: debug_file.as_ref(), version_of: &|name| libraries.default_need(name) };
        let changed = change(&elf, &changes, context, &|_, _, _| ());
        let changed = changed.map_err(|error| match error {
            bolt_web_rewrite::Error::Change { change, .. } => edits[change].1.blame(edits[change].0, error.into()),
            _ => error.into(),
        })?;

        edits.iter().zip(changed.places).for_each(|(&(position, _), place)| outcome.places[position] = place.map(Hex));
        outcome.notes.extend(changed.notes);
        // A mistyped name would otherwise show only when the program is run.
        let missing =
            Vec::from_iter(changed.imports.iter().filter(|name| !libraries.define(name)).map(|it| demangle(it)));
        if !missing.is_empty() {
            outcome.notes.push(format!("the file will load only if a library defines {}", missing.join(", ")));
        }
        let stored = |(address, bytes)| Some((self.elf().offset_of(address)?, bytes));
        let patches = Vec::from_iter(changed.overwritten.into_iter().filter_map(stored));
        self.edits.patches.extend(patches);
        let mut file = Workbench::open(changed.bytes)?;
        file.set_copy_map(CopyMap::encode(&changed.witness));
        self.edits.changed = Some(Box::new(file));
        Ok(())
    }
}
