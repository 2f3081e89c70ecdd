//! Looks for a program's separate debug file where gdb would.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bolt_web_core::profile::{DebugFiles, DebugLinks, DebugRole};
use clap::Args;

use crate::files::Input;

#[derive(Args)]
pub struct DebugOptions {
    /// Take names and lines from this debug file, or unstripped program, of the same build
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    /// Where to look for a debug file, by build id or debug link
    #[arg(long, value_name = "FOLDER", default_value = "/usr/lib/debug")]
    debug_dir: PathBuf,
}

pub struct Found {
    main: Option<Input>,
    supplement: Option<Input>,
}

impl Found {
    pub fn bytes(&self) -> DebugFiles<'_> {
        DebugFiles { main: self.main.as_deref(), supplement: self.supplement.as_deref() }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.main.iter().chain(&self.supplement).map(Input::path)
    }
}

impl DebugOptions {
    pub fn find(&self, program: &Input) -> Result<Found> {
        let links = DebugLinks::of(program).with_context(|| program.name())?;
        let main = match &self.debug_file {
            Some(path) => {
                let file = Input::open(path)?;
                let role = links.role_of(&file).with_context(|| file.name())?;
                ensure!(role == DebugRole::Main, "{} only supplements a debug file", file.name());
                Some(file)
            }
            None if links.has_dwarf => None,
            None => first_in_role(self.places_of_main(program, &links), &links, DebugRole::Main),
        };
        let with_dwarf = main.as_ref().unwrap_or(program);
        let links = DebugLinks::of(with_dwarf).with_context(|| with_dwarf.name())?;
        let named = links.supplement_path.map(|path| folder_of(with_dwarf).join(OsStr::from_bytes(path)));
        let places = self.places_by_id(links.supplement_id.as_deref()).into_iter().chain(named).collect();
        let supplement = first_in_role(places, &links, DebugRole::Supplement);
        Ok(Found { main, supplement })
    }

    fn places_of_main(&self, program: &Input, links: &DebugLinks<'_>) -> Vec<PathBuf> {
        let mut places = self.places_by_id(links.build_id.as_deref());
        if let Some(name) = links.debug_name.and_then(|name| Path::new(OsStr::from_bytes(name)).file_name()) {
            let folder = folder_of(program);
            let mirrored = self.debug_dir.join(folder.strip_prefix("/").unwrap_or(&folder));
            places.extend([folder.join(name), folder.join(".debug").join(name), mirrored.join(name)]);
        }
        places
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

fn folder_of(file: &Input) -> PathBuf {
    file.path().canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned())).unwrap_or_default()
}

fn first_in_role(places: Vec<PathBuf>, links: &DebugLinks<'_>, role: DebugRole) -> Option<Input> {
    let files = places.into_iter().filter(|place| place.is_file()).filter_map(|place| Input::open(&place).ok());
    files.into_iter().find(|file| links.role_of(file) == Ok(role))
}
