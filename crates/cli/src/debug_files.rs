//! Looks for a program's separate debug file where gdb would.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bolt_web_core::profile::{DebugLinks, DebugRole};
use bolt_web_core::workspace::{File, Origin, ReportScope};
use clap::Args;

use crate::files::Input;
use crate::inputs::Inputs;

#[derive(Args)]
pub struct DebugOptions {
    /// Take names and lines from this debug file, or unstripped program, of the same build
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    /// Where to look for a debug file, by build id or debug link
    #[arg(long, value_name = "FOLDER", default_value = "/usr/lib/debug")]
    debug_dir: PathBuf,
}

impl DebugOptions {
    /// Offers the workspace the debug files of the modules that have recordings.
    pub fn add_to(&self, inputs: &mut Inputs, scope: &ReportScope) -> Result<()> {
        let modules = Vec::from_iter(inputs.workspace.consulted(scope).into_iter().cloned());
        if let Some(path) = &self.debug_file {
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
        for module in modules {
            if let [None, _] = inputs.workspace.debug_files(&module)? {
                self.add_main(inputs, module.file())?;
            }
            if let [main, None] = inputs.workspace.debug_files(&module)? {
                let with_dwarf = main.unwrap_or(module.file()).clone();
                self.add_supplement(inputs, &with_dwarf)?;
            }
        }
        Ok(())
    }

    fn add_main(&self, inputs: &mut Inputs, module: &File) -> Result<()> {
        let bytes = module.open()?;
        let links = DebugLinks::of(&bytes).map_err(|error| module.blame(error))?;
        let mut places = self.places_by_id(links.build_id.as_deref());
        if let Some(name) = links.debug_name.and_then(|name| Path::new(OsStr::from_bytes(name)).file_name()) {
            let folder = folder_of(module);
            let mirrored = self.debug_dir.join(folder.strip_prefix("/").unwrap_or(folder));
            places.extend([folder.join(name), folder.join(".debug").join(name), mirrored.join(name)]);
        }
        add_first_in_role(inputs, if links.has_dwarf { Vec::new() } else { places }, &links, DebugRole::Main)
    }

    fn add_supplement(&self, inputs: &mut Inputs, with_dwarf: &File) -> Result<()> {
        let bytes = with_dwarf.open()?;
        let links = DebugLinks::of(&bytes).map_err(|error| with_dwarf.blame(error))?;
        let named = links.supplement_path.map(|path| folder_of(with_dwarf).join(OsStr::from_bytes(path)));
        let places = self.places_by_id(links.supplement_id.as_deref()).into_iter().chain(named).collect();
        add_first_in_role(inputs, places, &links, DebugRole::Supplement)
    }

    fn places_by_id(&self, id: Option<&str>) -> Vec<PathBuf> {
        let Some((first, rest)) = id.and_then(|id| id.split_at_checked(2)) else { return Vec::new() };
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let downloaded = cache.map(|cache| cache.join(format!("debuginfod_client/{first}{rest}/debuginfo")));
        [self.debug_dir.join(format!(".build-id/{first}/{rest}.debug"))].into_iter().chain(downloaded).collect()
    }
}

fn folder_of(file: &File) -> &Path {
    Path::new(&file.path).parent().unwrap_or(Path::new(""))
}

fn add_first_in_role(inputs: &mut Inputs, places: Vec<PathBuf>, links: &DebugLinks<'_>, role: DebugRole) -> Result<()> {
    let mut files = places.into_iter().filter(|place| place.is_file()).filter_map(|place| Input::open(&place).ok());
    files.find(|file| links.role_of(file) == Ok(role)).map_or(Ok(()), |file| inputs.add_debug_file(file, Origin::Found))
}
