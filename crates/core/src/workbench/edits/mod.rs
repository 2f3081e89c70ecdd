//! Edits, as a list over the unchanged file. Undo is a shorter list.

mod apply;
mod changes;
mod list;
mod loader;
mod lookup;
mod validate;
mod versions;

use std::borrow::Cow;
use std::ops::Deref;

use bolt_web_elf::extend::{Extension, Need};
use bolt_web_elf::{Elf, Encoded, Offset, RelocationId, RelocationMap, SectionEditor, abi};
use bolt_web_rewrite::change::EAGER_BINDING;
use serde::Serialize;

pub use self::changes::ObjectOffer;
pub use self::list::{Edit, EditList, Selector, ValueType};
pub use self::loader::LoaderView;
use super::Workbench;
use crate::{Error, Hex, Result, hex_digits};

/// What a list of edits does beyond changing entries.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct EditOutcome {
    /// For each edit, the ids of the entries that it changed, added or removed.
    pub changed: Vec<Vec<u32>>,
    /// For each edit of code or bytes, the address of its function, instruction or bytes, unless it is of an import.
    #[cfg_attr(feature = "typescript", tsify(type = "(Hex | undefined)[]"))]
    pub places: Vec<Option<Hex>>,
    /// Sentences about side effects, such as a table that moves.
    pub notes: Vec<String>,
}

/// A symbol that the edits add. Until the file is written, these are numbered on from the end of their table.
pub(super) struct Import {
    pub name: String,
    pub need: Option<Need>,
    weak: bool,
}

impl Import {
    fn note(&self, libraries: &versions::Libraries<'_>) -> Option<String> {
        let name = &self.name;
        match &self.need {
            Some(Need { library, version }) => {
                Some(format!("{name} needs version {} of {}", version.escape_ascii(), library.escape_ascii()))
            }
            None => libraries.are_partly_unknown().then(|| {
                format!("if {name} is not glibc's and has several versions, it gets the oldest: write {name}@VERSION")
            }),
        }
    }
}

#[derive(Default)]
pub(super) struct Applied {
    list: Vec<Edit>,
    pub imports: Vec<Import>,
    pub upgrades_call_graph: bool,
    /// The bytes that change in place.
    pub patches: Vec<(Offset, Vec<u8>)>,
    /// The file with all the edits made, if any of them changes code or bytes.
    pub changed: Option<Box<Workbench<'static>>>,
    /// The file with the loader's edits too, if those change it.
    for_loader: Option<Vec<u8>>,
}

impl<'a> Workbench<'a> {
    /// Supplies one of the libraries that the file needs, from which later edits learn the versions of its symbols.
    pub fn add_library(&mut self, needed_as: String, bytes: impl Deref<Target = [u8]> + 'a) {
        self.libraries.push((needed_as, Box::new(bytes)));
    }

    fn library(&self, name: &[u8]) -> Option<&[u8]> {
        self.libraries.iter().find(|it| it.0.as_bytes() == name).map(|it| &**it.1)
    }

    /// Replaces the whole list. An error names the bad edit, and leaves the old list in force.
    pub fn set_edits(&mut self, edits: Vec<Edit>) -> Result<EditOutcome> {
        let elf = self.elf();
        if !edits.is_empty() {
            elf.require_sound()?;
        }
        let libraries = versions::Libraries::new(elf, loader::needed_after(elf, &edits)?, |name| self.library(name));
        let mut editor = apply::Editor::new(elf, self.versions(), &libraries);
        let changed = editor.apply_all(&edits)?;
        let (map, applied) = editor.finish();
        let encoded = map.encode(elf)?;
        let places = vec![None; edits.len()];
        let mut outcome = EditOutcome { changed, places, notes: side_effects(elf, &map, &encoded, &edits) };
        outcome.notes.extend(applied.imports.iter().filter_map(|import| import.note(&libraries)));
        let applied = Applied { list: edits, patches: encoded.patches, ..applied };
        let old = (std::mem::replace(&mut self.edits, applied), std::mem::replace(&mut self.map, map));
        if let Err(error) = self.make_changes(&mut outcome).and_then(|()| self.edit_for_loader(&mut outcome)) {
            (self.edits, self.map) = old;
            return Err(error);
        }
        (self.index, self.selection) = Default::default();
        Ok(outcome)
    }

    /// Like [`Workbench::set_edits`], but refuses a list that was made for another build.
    pub fn set_edit_list(&mut self, list: EditList) -> Result<EditOutcome> {
        if list.file.is_some_and(|file| file != hex_digits(&self.elf().identity())) {
            return Err(Error::new(
                r#"the edit list was made for another build; remove its "file" key to apply it anyway"#,
            ));
        }
        self.set_edits(list.edits)
    }

    pub fn edit_list(&self) -> EditList {
        EditList::new(Some(hex_digits(&self.elf().identity())), self.edits.list.clone())
    }

    /// The file with the edits made.
    pub fn patched(&self) -> Result<Cow<'_, [u8]>> {
        let made = self.edits.for_loader.as_deref().or(self.edits.changed.as_ref().map(|changed| changed.bytes()));
        made.map_or_else(|| self.with_tables_edited(), |bytes| Ok(bytes.into()))
    }

    fn with_tables_edited(&self) -> Result<Cow<'_, [u8]>> {
        let elf = self.elf();
        let encoded = self.map.encode(elf)?;
        let needs_headers = !(encoded.tags.is_empty() && encoded.grown.is_empty() && encoded.section_sizes.is_empty());
        let needs_extension = needs_headers || !elf.is_object() && !self.edits.imports.is_empty();

        let mut bytes = Cow::Borrowed(elf.data);
        if !needs_extension {
            for (offset, patch) in &encoded.patches {
                bytes.to_mut()[offset.0 as usize..][..patch.len()].copy_from_slice(patch);
            }
        }
        if !encoded.unloaded.is_empty()
            || self.edits.upgrades_call_graph
            || elf.is_object() && !self.edits.imports.is_empty()
        {
            bytes = self.with_unloaded_sections(&Elf::parse(&bytes)?, encoded)?.into();
        }
        if needs_extension {
            bytes = self.with_loader_tables(&Elf::parse(&bytes)?)?.into();
        }
        Ok(bytes)
    }

    pub(super) fn selector(&self, id: RelocationId) -> Selector {
        lookup::selector(self.elf(), &self.map, id)
    }

    fn with_unloaded_sections(&self, elf: &Elf<'_>, encoded: Encoded) -> Result<Vec<u8>> {
        let mut editor = SectionEditor::new(elf);
        for import in self.edits.imports.iter().filter(|_| elf.is_object()) {
            editor.add_undefined_symbol(
                import.name.as_bytes(),
                if import.weak { abi::STB_WEAK } else { abi::STB_GLOBAL },
            )?;
        }
        for table in encoded.unloaded {
            editor.set_relocations(table)?;
        }
        if let Some(graph) = elf.call_graph(&self.map).filter(|_| self.edits.upgrades_call_graph) {
            graph.upgrade(&self.map, elf, &mut editor)?;
        }
        Ok(editor.finish())
    }

    fn with_loader_tables(&self, elf: &Elf<'_>) -> Result<Vec<u8>> {
        let mut extension = Extension::new(elf)?;
        let added = self
            .edits
            .imports
            .iter()
            .map(|import| extension.add_import(import.name.as_bytes(), import.need.clone(), import.weak));
        let added: Vec<u32> = added.collect::<Result<_, _>>()?;
        let first_added = elf.dynamic_symbols.len() as u32;
        let mut map = self.map.clone();
        map.renumber_dynamic_symbols(|index| {
            index.checked_sub(first_added).and_then(|nth| added.get(nth as usize)).map_or(index, |&new| new)
        });
        extension.set_relocations(&map)?;
        Ok(extension.finish()?)
    }
}

fn side_effects(elf: &Elf<'_>, map: &RelocationMap, encoded: &Encoded, edits: &[Edit]) -> Vec<String> {
    let mut notes: Vec<String> =
        encoded.grown.iter().map(|table| format!("{} grows, so it moves to a new segment", table.name)).collect();
    if map.forces_eager_binding(elf) {
        notes.push(EAGER_BINDING.into());
    }
    if !edits.is_empty() && elf.data.ends_with(b"~Module signature appended~\n") {
        notes.push("the module's signature no longer matches; sign it again".into());
    }
    notes
}
