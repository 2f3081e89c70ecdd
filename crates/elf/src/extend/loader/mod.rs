//! Changes what a file asks of the dynamic loader: its interpreter, libraries, run path, symbol names and stack.
//!
//! A [`LoaderEditor`] applies edits to a [`LoaderView`], and then stores only what differs from the file. So an edit
//! that is already in force changes no byte. Whatever fits is stored in place. A table that must grow moves, and gets
//! room to spare for later edits.

mod cache;
mod headers;
mod rename;
mod strings;
mod tags;
mod versions;
mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use object::elf as abi;

use super::{Extension, is_dynamic_loader};
use crate::{Elf, Error, FileKind};
pub(super) use headers::HeaderEdits;
pub use view::{Library, LoaderView, RunPath};

/// With its NUL, Linux's `PATH_MAX`.
const LONGEST_INTERPRETER: usize = 4095;
const MOST_LIBRARIES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub enum LoaderEdit<'a> {
    SetInterpreter(&'a str),
    SetSoname(&'a str),
    SetRunPath(&'a str),
    AddRunPath(&'a str),
    RemoveRunPath,
    /// Stores the run path as DT_RPATH, whether it is set before or after.
    ForceRpath,
    AddLibrary(&'a str),
    RemoveLibrary(&'a str),
    ReplaceLibrary(&'a str, &'a str),
    ClearVersion(&'a str),
    NoDefaultFolders,
    ExecutableStack(bool),
    /// Pairs of an old and a new name, which all change at once.
    RenameSymbols(&'a [(String, String)]),
}

pub struct LoaderEditor<'a> {
    elf: &'a Elf<'a>,
    view: LoaderView<'a>,
    forces_rpath: bool,
    /// The dynamic symbols by their present names, once an edit has asked.
    by_name: Option<HashMap<&'a [u8], Vec<u32>>>,
    renamed: BTreeMap<u32, &'a [u8]>,
    unversioned: BTreeSet<u32>,
    notes: Vec<String>,
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(reason.into()))
}

fn text(text: &str) -> Result<&[u8], Error> {
    if text.contains('\0') { refuse("a name cannot hold a NUL character") } else { Ok(text.as_bytes()) }
}

fn name(name: &str) -> Result<&[u8], Error> {
    if name.is_empty() { refuse("the name is empty") } else { text(name) }
}

impl<'a> LoaderEditor<'a> {
    pub fn new(elf: &'a Elf<'a>) -> Self {
        let (by_name, renamed, unversioned, notes) = Default::default();
        Self { elf, view: LoaderView::of(elf), forces_rpath: false, by_name, renamed, unversioned, notes }
    }

    /// With the edits so far.
    pub fn view(&self) -> &LoaderView<'a> {
        &self.view
    }

    pub fn apply(&mut self, edit: LoaderEdit<'a>) -> Result<(), Error> {
        self.require_fit(edit)?;
        match edit {
            LoaderEdit::SetInterpreter(path) if path.len() > LONGEST_INTERPRETER => {
                return refuse(format!("Linux takes an interpreter's path of at most {LONGEST_INTERPRETER} bytes"));
            }
            LoaderEdit::SetInterpreter(path) => self.view.interpreter = Some(name(path)?),
            LoaderEdit::SetSoname(soname) => self.view.soname = Some(name(soname)?),
            LoaderEdit::SetRunPath(folders) => self.set_run_path(text(folders)?.into()),
            LoaderEdit::AddRunPath(folders) => self.set_run_path(self.view.run_path_with(text(folders)?)),
            LoaderEdit::RemoveRunPath => self.view.run_path = None,
            LoaderEdit::ForceRpath => {
                self.forces_rpath = true;
                self.view.run_path.iter_mut().for_each(|path| path.is_rpath = true);
            }
            LoaderEdit::AddLibrary(_) if self.view.libraries.len() >= MOST_LIBRARIES => {
                return refuse(format!("the file would need more than {MOST_LIBRARIES} libraries"));
            }
            LoaderEdit::AddLibrary(library) => self.view.add_library(name(library)?),
            LoaderEdit::RemoveLibrary(library) => {
                self.note_unless_needed(library);
                self.view.libraries.retain(|other| other.name != library.as_bytes());
            }
            LoaderEdit::ReplaceLibrary(old, new) => {
                self.note_unless_needed(old);
                self.view.replace_library(old.as_bytes(), name(new)?);
            }
            LoaderEdit::ClearVersion(symbol) => match self.by_name().get(name(symbol)?).cloned() {
                Some(symbols) => self.unversioned.extend(symbols),
                None => self.notes.push(format!("the file has no dynamic symbol {symbol}, so that edit does nothing")),
            },
            LoaderEdit::NoDefaultFolders => self.view.skips_default_folders = true,
            LoaderEdit::ExecutableStack(is_executable) => self.view.executable_stack = Some(is_executable),
            LoaderEdit::RenameSymbols(pairs) => self.rename(pairs)?,
        }
        Ok(())
    }

    /// Whether a loader will look for the file's libraries.
    pub fn can_need_libraries(&self) -> bool {
        self.require_fit(LoaderEdit::AddLibrary("")).is_ok()
    }

    fn require_fit(&self, edit: LoaderEdit<'_>) -> Result<(), Error> {
        use LoaderEdit::*;
        let (elf, kind) = (self.elf, self.elf.kind());
        match edit {
            _ if !matches!(elf.header.file_type, abi::ET_EXEC | abi::ET_DYN) => {
                refuse("only an executable or a shared library is seen by the loader")
            }
            ExecutableStack(_) => Ok(()),
            SetInterpreter(_) if self.view.interpreter.is_some() => Ok(()),
            SetInterpreter(_) => refuse(format!("this {} has no interpreter", kind.description())),
            _ if elf.dynamic_strings().is_empty() => refuse("the file is statically linked: it has no dynamic table"),
            // glibc's start-up code aborts at a run path in either.
            SetRunPath(_) | AddRunPath(_) | AddLibrary(_) if matches!(kind, FileKind::Static | FileKind::StaticPie) => {
                refuse("the file is statically linked, so no loader reads it")
            }
            SetRunPath(_) | AddRunPath(_) | AddLibrary(_) if is_dynamic_loader(elf) => {
                refuse("this is the dynamic loader itself, which can have no libraries or run path")
            }
            _ => Ok(()),
        }
    }

    fn set_run_path(&mut self, folders: Vec<u8>) {
        self.view.run_path = Some(RunPath { folders, is_rpath: self.forces_rpath });
    }

    fn note_unless_needed(&mut self, library: &str) {
        if !self.view.needs(library.as_bytes()) {
            self.notes.push(format!("the file does not need {library}, so that edit does nothing"));
        }
    }

    fn by_name(&mut self) -> &mut HashMap<&'a [u8], Vec<u32>> {
        self.by_name.get_or_insert_with(|| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            self.elf.dynamic_symbols.iter().for_each(|it| by_name.entry(it.name).or_default().push(it.index));
            by_name
        })
    }

    /// The edited file, unless it is the same, and sentences on what the edits did or could not do.
    pub fn finish(mut self) -> Result<(Option<Vec<u8>>, Vec<String>), Error> {
        let file = match self.drop_versions()? {
            Some(file) => {
                let renamed = self.store(&Elf::parse(&file)?)?;
                renamed.or(Some(file))
            }
            None => self.store(self.elf)?,
        };
        let Some(file) = file else { return Ok((None, self.notes)) };
        let output = Elf::parse(&file)?;
        self.verify(&output)?;
        let old = LoaderView::of(self.elf);
        let searches_alike = (&old.libraries, &old.run_path) == (&self.view.libraries, &self.view.run_path);
        let uncached = if searches_alike { None } else { cache::without_cache(&output) };
        Ok((Some(uncached.unwrap_or(file)), self.notes))
    }

    /// `elf` is the input, less some versions.
    fn store(&self, elf: &Elf<'_>) -> Result<Option<Vec<u8>>, Error> {
        let (old, new) = (LoaderView::of(elf), &self.view);
        if old == *new && self.renamed.is_empty() {
            return Ok(None);
        }
        let mut out = Extension::new(elf)?;
        if let Some(path) = new.interpreter.filter(|_| old.interpreter != new.interpreter) {
            out.set_interpreter(path)?;
        }
        if let Some(is_executable) = new.executable_stack.filter(|_| old.executable_stack != new.executable_stack) {
            out.set_executable_stack(is_executable)?;
        }
        if new.skips_default_folders != old.skips_default_folders {
            out.set_tag(abi::DT_FLAGS_1, elf.dynamic_value(abi::DT_FLAGS_1).unwrap_or(0) | abi::DF_1_NODEFLIB.0)?;
        }
        if !(old.strings().eq(new.strings()) && old.libraries == new.libraries && self.renamed.is_empty()) {
            self.store_names(&mut out)?;
        }
        out.spare_moved_tags = tags::SPARE;
        out.finish().map(Some)
    }

    /// Reads the output back, as the loader would.
    fn verify(&self, output: &Elf<'_>) -> Result<(), Error> {
        let (view, wanted) = (LoaderView::of(output), &self.view);
        let settings = |view: &LoaderView<'_>| (view.skips_default_folders, view.executable_stack);
        let mut names = Vec::from_iter(output.dynamic_symbols.iter().map(|symbol| symbol.name));
        let mut wanted_names = Vec::from_iter(self.symbols().map(|symbol| symbol.name));
        // With no section headers, the end of the symbols may only be guessed from the table that follows them.
        let count = names.len().min(wanted_names.len());
        for names in [&mut names, &mut wanted_names] {
            names.truncate(count);
            names.sort_unstable();
        }
        let keeps_relro = self
            .elf
            .relro()
            .is_none_or(|old| output.relro().is_some_and(|new| new.start <= old.start && old.end <= new.end));
        let is_right = view.interpreter == wanted.interpreter
            && view.strings().eq(wanted.strings())
            && settings(&view) == settings(wanted)
            && names == wanted_names;
        let exposes_tags = self.elf.protects_tags() && !output.protects_tags();
        if is_right && keeps_relro && !exposes_tags && output.diagnostics.is_empty() {
            return Ok(());
        }
        refuse("the edited file does not read back as it should, which is a fault in bolt-web")
    }
}
