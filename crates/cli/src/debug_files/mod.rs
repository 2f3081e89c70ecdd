//! Looks for a program's separate debug file where gdb would.

mod debuginfod;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bolt_web_core::profile::{self, DebugLinks, DebugRole};
use bolt_web_core::workspace::{Contents, File, Module, Origin, ReportScope};
use clap::Args;

use crate::files::{self, Input};
use crate::inputs::Inputs;

#[derive(Args, Clone)]
pub struct DebugOptions {
    /// Take names and lines from this debug file, or unstripped program, of the same build; may be repeated
    #[arg(long, value_name = "FILE")]
    debug_file: Vec<PathBuf>,
    /// Where to look for a debug file, by build id or debug link
    #[arg(long, value_name = "FOLDER", default_value = "/usr/lib/debug")]
    debug_dir: PathBuf,
    /// Fetch missing debug files from the servers in DEBUGINFOD_URLS, which learn the files' build ids
    #[arg(long)]
    debuginfod: bool,
}

impl DebugOptions {
    /// The files that the user named, which must not be written.
    pub fn paths(&self) -> &[PathBuf] {
        &self.debug_file
    }

    /// Finds the mistakes that need no module to be seen.
    pub fn check(&self) -> Result<()> {
        if self.debuginfod {
            debuginfod::servers()?;
        }
        let mut missing = self.debug_file.iter().filter(|path| !path.exists());
        missing.try_for_each(|path| Input::open(path).map(drop))
    }

    /// These options twice: with the named files that are of a module in `inputs`, and with the others.
    pub fn split(&self, inputs: &Inputs) -> (Self, Self) {
        let modules = inputs.workspace.modules();
        let is_of = |file: &[u8], module: &Module| {
            module.file().open().is_ok_and(|bytes| DebugLinks::of(&bytes).is_ok_and(|it| it.role_of(file).is_ok()))
        };
        // A pipe can be read only once.
        let fits = |path: &PathBuf| {
            path.is_file() && Input::open(path).is_ok_and(|file| modules.iter().any(|module| is_of(&file, module)))
        };
        let (fitting, others) = self.debug_file.iter().cloned().partition(fits);
        (Self { debug_file: fitting, ..self.clone() }, Self { debug_file: others, ..self.clone() })
    }

    /// Offers the workspace the debug files of the modules that have recordings.
    pub fn add_to(&self, inputs: &mut Inputs, scope: &ReportScope) -> Result<()> {
        let modules = Vec::from_iter(inputs.workspace.consulted(scope).into_iter().cloned());
        self.add_named(inputs)?;
        modules.iter().try_for_each(|module| self.add_found(inputs, module))
    }

    /// The file with the names of `program`, for a command that reads no other module.
    pub fn names_of(&self, program: &Input) -> Result<Option<Contents>> {
        let mut inputs = Inputs::default();
        if inputs.add_main(program.clone()).is_ok() {
            self.add_named(&mut inputs)?;
            return self.names_among(&mut inputs, program);
        }
        // A file that is no module, such as a rewritten one, has a debug file only if the user names it.
        let Some(file) = self.debug_file.first().map(|path| Input::open(path)).transpose()? else { return Ok(None) };
        DebugLinks::of(program).with_context(|| program.name())?.role_of(&file).with_context(|| file.name())?;
        Ok(Some(Contents::new(file)))
    }

    /// The same where the named files may be those of other modules.
    pub fn names_of_any(&self, module: &Input) -> Result<Option<Contents>> {
        let mut inputs = Inputs::default();
        if inputs.add_main(module.clone()).is_ok() {
            self.debug_file.iter().try_for_each(|path| inputs.add_debug_file(Input::open(path)?, Origin::Named))?;
        }
        self.names_among(&mut inputs, module)
    }

    /// The same for one of the modules of `inputs`, once [`Self::add_named`] has been called.
    pub fn names_among(&self, inputs: &mut Inputs, module: &[u8]) -> Result<Option<Contents>> {
        let module = profile::identity(module).ok().and_then(|identity| inputs.workspace.module(identity));
        let Some(module) = module.cloned() else { return Ok(None) };
        self.add_found(inputs, &module)?;
        Ok(inputs.workspace.debug_files(&module)?[0].map(File::open).transpose()?)
    }

    /// Each must be that of one of the modules.
    pub fn add_named(&self, inputs: &mut Inputs) -> Result<()> {
        self.check()?;
        for path in &self.debug_file {
            let file = Input::open(path)?;
            let roles =
                inputs.workspace.modules().into_iter().map(|it| DebugLinks::of(&it.file().open()?)?.role_of(&file));
            if let Some(role) = roles.reduce(|best, next| best.or_else(|error| next.or(Err(error)))) {
                ensure!(
                    role.with_context(|| file.name())? == DebugRole::Main,
                    "{} only supplements a debug file",
                    file.name()
                );
            }
            inputs.add_debug_file(file, Origin::Named)?;
        }
        Ok(())
    }

    fn add_found(&self, inputs: &mut Inputs, module: &Module) -> Result<()> {
        if let [None, _] = inputs.workspace.debug_files(module)? {
            self.add_main(inputs, module.file())?;
        }
        if let [main, None] = inputs.workspace.debug_files(module)? {
            let with_dwarf = main.unwrap_or(module.file()).clone();
            self.add_supplement(inputs, &with_dwarf)?;
        }
        Ok(())
    }

    fn add_main(&self, inputs: &mut Inputs, module: &File) -> Result<()> {
        let bytes = module.open()?;
        let links = DebugLinks::of(&bytes).map_err(|error| module.blame(error))?;
        let mut places = Vec::new();
        if let Some(name) = links.debug_name.and_then(|name| Path::new(OsStr::from_bytes(name)).file_name()) {
            let folder = folder_of(module);
            let mirrored = self.debug_dir.join(folder.strip_prefix("/").unwrap_or(folder));
            places.extend([folder.join(name), folder.join(".debug").join(name), mirrored.join(name)]);
        }
        if links.has_dwarf { Ok(()) } else { self.add_first(inputs, module, &links, DebugRole::Main, places) }
    }

    fn add_supplement(&self, inputs: &mut Inputs, with_dwarf: &File) -> Result<()> {
        let bytes = with_dwarf.open()?;
        let links = DebugLinks::of(&bytes).map_err(|error| with_dwarf.blame(error))?;
        let named = links.supplement_path.map(|path| folder_of(with_dwarf).join(OsStr::from_bytes(path)));
        self.add_first(inputs, with_dwarf, &links, DebugRole::Supplement, Vec::from_iter(named))
    }

    /// Looks by build id, then at `linked`, and last on the servers.
    fn add_first(
        &self,
        inputs: &mut Inputs,
        owner: &File,
        links: &DebugLinks<'_>,
        role: DebugRole,
        linked: Vec<PathBuf>,
    ) -> Result<()> {
        let id = if role == DebugRole::Main { &links.build_id } else { &links.supplement_id };
        let id = id.as_deref().filter(|id| id.len() > 2);
        let installed = id.map(|id| self.debug_dir.join(format!(".build-id/{}/{}.debug", &id[..2], &id[2..])));
        let places = installed.into_iter().chain(id.and_then(debuginfod::cached)).chain(linked);
        let fits = |file: &[u8]| links.role_of(file) == Ok(role);
        // A link may have the program's own name, and then means the file in another folder.
        let places = places.filter(|place| place.is_file() && !files::same_file(place, Path::new(&owner.path)));
        let fitting = places.filter_map(|place| Input::open(&place).ok()).filter(|file| fits(file));
        let best = fitting.min_by_key(|file| !DebugLinks::of(file).is_ok_and(|it| it.has_dwarf));
        let found = match (best, id) {
            (None, Some(id)) if self.debuginfod => debuginfod::fetch(id, &owner.name, fits)?,
            (found, _) => found,
        };
        found.map_or(Ok(()), |file| inputs.add_debug_file(file, Origin::Found))
    }
}

fn folder_of(file: &File) -> &Path {
    Path::new(&file.path).parent().unwrap_or(Path::new(""))
}
