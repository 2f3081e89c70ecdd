//! The edits that patchelf has too: what the file asks of the dynamic loader.
//!
//! They are made last, in the file that all other edits give. So those name symbols as the original does.

use bolt_web_elf::Elf;
use bolt_web_elf::extend::{LoaderEdit, LoaderEditor};
use serde::Serialize;

use super::{Edit, EditOutcome};
use crate::workbench::{Workbench, text};
use crate::{Error, Result};

/// What a file asks of the loader.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct LoaderView {
    /// Only a file that has one takes `set-interpreter`.
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    /// In the order in which they are searched for a symbol.
    pub needed: Vec<String>,
    /// Folders, joined by colons.
    pub run_path: Option<String>,
    /// Whether that is a DT_RPATH, and not a DT_RUNPATH.
    pub is_rpath: bool,
    pub no_default_lib: bool,
    /// Unset if the file does not say.
    pub executable_stack: Option<bool>,
    /// Whether it takes `add-needed` and `set-rpath`, as a static program and an object file do not.
    pub can_need_libraries: bool,
}

impl Edit {
    pub(super) fn for_loader(&self) -> Option<LoaderEdit<'_>> {
        Some(match self {
            Edit::SetInterpreter { path } => LoaderEdit::SetInterpreter(path),
            Edit::SetSoname { name } => LoaderEdit::SetSoname(name),
            Edit::SetRpath { path } => LoaderEdit::SetRunPath(path),
            Edit::AddRpath { path } => LoaderEdit::AddRunPath(path),
            Edit::RemoveRpath {} => LoaderEdit::RemoveRunPath,
            Edit::ForceRpath {} => LoaderEdit::ForceRpath,
            Edit::AddNeeded { library } => LoaderEdit::AddLibrary(library),
            Edit::RemoveNeeded { library } => LoaderEdit::RemoveLibrary(library),
            Edit::ReplaceNeeded { from, to } => LoaderEdit::ReplaceLibrary(from, to),
            Edit::ClearSymbolVersion { symbol } => LoaderEdit::ClearVersion(symbol),
            Edit::NoDefaultLib {} => LoaderEdit::NoDefaultFolders,
            Edit::SetExecstack {} => LoaderEdit::ExecutableStack(true),
            Edit::ClearExecstack {} => LoaderEdit::ExecutableStack(false),
            Edit::RenameDynamicSymbols { names } => LoaderEdit::RenameSymbols(names),
            _ => return None,
        })
    }

    /// From the text of patchelf's map file: an old and a new name on each line.
    pub fn renaming(map: &str) -> Result<Self> {
        let lines = (1..).zip(map.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty());
        let names = lines.map(|(number, line)| match Vec::from_iter(line.split_whitespace())[..] {
            [old, new] => Ok((old.into(), new.into())),
            _ => Err(Error::new(format!("line {number} is not an old and a new name"))),
        });
        Ok(Edit::RenameDynamicSymbols { names: names.collect::<Result<_>>()? })
    }
}

/// An editor that has been given those of `edits` that are for it.
fn editor<'a>(elf: &'a Elf<'a>, edits: &'a [Edit]) -> Result<LoaderEditor<'a>> {
    let mut editor = LoaderEditor::new(elf);
    for (position, edit) in edits.iter().enumerate() {
        edit.for_loader().map_or(Ok(()), |it| editor.apply(it)).map_err(|error| edit.blame(position, error.into()))?;
    }
    Ok(editor)
}

/// The libraries that the file needs after `edits`.
pub(super) fn needed_after(elf: &Elf<'_>, edits: &[Edit]) -> Result<Vec<Vec<u8>>> {
    Ok(editor(elf, edits)?.view().libraries.iter().map(|library| library.name.into()).collect())
}

impl Workbench<'_> {
    /// With the edits made.
    pub fn loader_view(&self) -> Result<LoaderView> {
        self.loader_view_after(&self.edits.list)
    }

    /// As it would be with another list of edits.
    pub fn loader_view_after(&self, edits: &[Edit]) -> Result<LoaderView> {
        let editor = editor(self.elf(), edits)?;
        let view = editor.view();
        Ok(LoaderView {
            interpreter: view.interpreter.map(text),
            soname: view.soname.map(text),
            needed: view.libraries.iter().map(|library| text(library.name)).collect(),
            run_path: view.run_path.as_ref().map(|path| text(&path.folders)),
            is_rpath: view.run_path.as_ref().is_some_and(|path| path.is_rpath),
            no_default_lib: view.skips_default_folders,
            executable_stack: view.executable_stack,
            can_need_libraries: editor.can_need_libraries(),
        })
    }

    /// All other edits of the list must be in force.
    pub(super) fn edit_for_loader(&mut self, outcome: &mut EditOutcome) -> Result<()> {
        let list = &self.edits.list;
        let Some(last) = list.iter().rposition(|edit| edit.for_loader().is_some()) else { return Ok(()) };
        let (file, notes) = {
            let bytes = self.patched()?;
            let elf = Elf::parse(&bytes)?;
            editor(&elf, list)?.finish().map_err(|error| list[last].blame(last, error.into()))?
        };
        outcome.notes.extend(notes);
        self.edits.for_loader = file;
        Ok(())
    }
}
