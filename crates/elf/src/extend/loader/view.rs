//! What a file asks of the loader, apart from how that is stored.

use std::collections::HashSet;

use object::elf::{self as abi, DynamicTag};

use crate::{Elf, Segment};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoaderView<'a> {
    pub interpreter: Option<&'a [u8]>,
    pub soname: Option<&'a [u8]>,
    /// In the order in which they are searched for a symbol.
    pub libraries: Vec<Library<'a>>,
    pub run_path: Option<RunPath>,
    pub skips_default_folders: bool,
    /// `None` if the file does not say, which leaves it to the CPU's default.
    pub executable_stack: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Library<'a> {
    pub name: &'a [u8],
    /// Its name before any edit; `None` if an edit added it.
    pub original: Option<&'a [u8]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunPath {
    /// Joined by colons.
    pub folders: Vec<u8>,
    /// DT_RPATH comes before `LD_LIBRARY_PATH`, and serves the libraries' own libraries too. DT_RUNPATH does neither.
    pub is_rpath: bool,
}

impl<'a> LoaderView<'a> {
    pub fn of(elf: &Elf<'a>) -> Self {
        let run_path = |tag: DynamicTag| {
            let folders = elf.dynamic_string(elf.dynamic_value(tag)?)?.into();
            Some(RunPath { folders, is_rpath: tag == abi::DT_RPATH })
        };
        let flags = elf.dynamic_value(abi::DT_FLAGS_1).unwrap_or(0);
        Self {
            interpreter: elf.interpreter(),
            soname: elf.soname(),
            libraries: elf.needed_libraries().into_iter().map(|name| Library { name, original: Some(name) }).collect(),
            run_path: run_path(abi::DT_RUNPATH).or_else(|| run_path(abi::DT_RPATH)),
            skips_default_folders: flags & abi::DF_1_NODEFLIB.0 != 0,
            executable_stack: elf.segments.iter().rfind(|it| it.kind == abi::PT_GNU_STACK).map(Segment::is_executable),
        }
    }

    /// What the dynamic table says in strings.
    pub(super) fn strings(&self) -> impl Iterator<Item = (DynamicTag, &[u8])> {
        let tag_of = |path: &RunPath| if path.is_rpath { abi::DT_RPATH } else { abi::DT_RUNPATH };
        let libraries = self.libraries.iter().map(|library| (abi::DT_NEEDED, library.name));
        let run_path = self.run_path.as_ref().map(|path| (tag_of(path), &*path.folders));
        libraries.chain(self.soname.map(|name| (abi::DT_SONAME, name))).chain(run_path)
    }

    pub(super) fn needs(&self, name: &[u8]) -> bool {
        self.libraries.iter().any(|library| library.name == name)
    }

    /// What has become of a library that the file needed.
    pub(super) fn successor(&self, original: &[u8]) -> Option<&'a [u8]> {
        let replaced = self.libraries.iter().find(|library| library.original == Some(original));
        replaced.or_else(|| self.libraries.iter().find(|library| library.name == original)).map(|library| library.name)
    }

    /// It goes before the file's own, so that its symbols win.
    pub(super) fn add_library(&mut self, name: &'a [u8]) {
        if !self.needs(name) {
            let added = self.libraries.iter().take_while(|library| library.original.is_none()).count();
            self.libraries.insert(added, Library { name, original: None });
        }
    }

    /// Where the file's own library and a replacement have the name `old`, it means the former. So two can swap names.
    pub(super) fn replace_library(&mut self, old: &[u8], new: &'a [u8]) {
        let is_own = |library: &Library<'_>| library.name == old && library.original == Some(old);
        let has_own = self.libraries.iter().any(is_own);
        let meant = self.libraries.iter_mut().filter(|it| if has_own { is_own(it) } else { it.name == old });
        meant.for_each(|library| library.name = new);
    }

    /// The run path, followed by those of `more` folders that it lacks.
    pub(super) fn run_path_with(&self, more: &[u8]) -> Vec<u8> {
        let old = self.run_path.as_ref().map_or(&[][..], |path| &path.folders);
        let is_colon = |byte: &u8| *byte == b':';
        let mut seen: HashSet<&[u8]> = old.split(is_colon).collect();
        let new = more.split(is_colon).filter(|folder| seen.insert(folder));
        // An empty folder would stand for the working one.
        Vec::from_iter([old].into_iter().chain(new).filter(|part| !part.is_empty())).join(&b':')
    }
}
