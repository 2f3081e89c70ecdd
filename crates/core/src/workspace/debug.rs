//! Which file gives a module its names and lines.

use std::cmp::Reverse;

use bolt_web_elf::Elf;

use super::{Contents, File, Module, Origin, Workspace};
use crate::profile::{DebugFiles, DebugLinks, DebugRole, Identity};
use crate::{Result, hex_digits};

/// A separate debug file, a supplement, or a module's own file if that is not stripped.
#[derive(Clone)]
pub(super) struct Candidate {
    pub file: File,
    origin: Origin,
    build_id: Vec<u8>,
    has_dwarf: bool,
    /// Set if it is one of that module's own files.
    pub twin_of: Option<Identity>,
}

impl Candidate {
    fn new(file: File, elf: &Elf<'_>, origin: Origin) -> Self {
        let build_id = elf.build_id().unwrap_or_default().to_vec();
        Self { file, origin, build_id, has_dwarf: elf.has_dwarf(), twin_of: None }
    }

    pub fn twin(file: &File, elf: &Elf<'_>, module: Identity) -> Option<Self> {
        (elf.symbols.len() > 1).then(|| Self { twin_of: Some(module), ..Self::new(file.clone(), elf, Origin::Found) })
    }
}

/// A module's debug files, opened.
#[derive(Clone)]
pub struct DebugContents([Option<Contents>; 2]);

impl DebugContents {
    pub fn files(&self) -> DebugFiles<'_> {
        DebugFiles { main: self.0[0].as_deref(), supplement: self.0[1].as_deref() }
    }
}

impl Workspace {
    /// Takes a file for its names and lines alone, even if it is a whole program.
    pub fn add_debug_file(&mut self, file: File, origin: Origin) -> Result<()> {
        let bytes = file.open()?;
        let elf = Elf::parse(&bytes).map_err(|error| file.blame(error))?;
        self.debug_files.push(Candidate::new(file, &elf, origin));
        Ok(())
    }

    /// The module's debug file, and the supplement to that or to the module's own DWARF.
    pub fn debug_files(&self, module: &Module) -> Result<[Option<&File>; 2]> {
        let program = module.file().open()?;
        let links = DebugLinks::of(&program)?;
        let mut candidates: Vec<&Candidate> = self.debug_files.iter().collect();
        candidates.retain(|it| match it.twin_of {
            Some(identity) => identity == module.identity && it.file.path != module.file().path,
            None => it.build_id == module.build_id || module.build_id.is_empty(),
        });
        candidates.retain(|it| it.origin == Origin::Named || !links.has_dwarf);
        candidates.sort_by_key(|it| (Reverse((it.origin == Origin::Named, it.has_dwarf)), &it.file.path));
        let is_main = |file: &&File| file.open().is_ok_and(|bytes| links.role_of(&bytes) == Ok(DebugRole::Main));
        let main = candidates.into_iter().map(|candidate| &candidate.file).find(is_main);

        let wanted = match main {
            Some(main) => DebugLinks::of(&main.open()?)?.supplement_id,
            None => links.supplement_id,
        };
        let supplements = self.debug_files.iter().filter(|it| wanted == Some(hex_digits(&it.build_id)));
        Ok([main, supplements.map(|candidate| &candidate.file).min_by_key(|file| &file.path)])
    }

    pub fn debug_contents(&self, module: &Module) -> Result<DebugContents> {
        let [main, supplement] = self.debug_files(module)?.map(|file| file.map(File::open).transpose());
        Ok(DebugContents([main?, supplement?]))
    }
}
