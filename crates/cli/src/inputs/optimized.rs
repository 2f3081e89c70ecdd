//! Finds the optimised files that perf has recorded. Their maps lead the samples back to the originals.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bolt_web_core::hex_digits;
use bolt_web_core::workspace::{FileClass, classify};

use super::{Inputs, hold};
use crate::files::Input;
use crate::tree::{self, Opened};

impl Inputs {
    /// Takes those in a file, folder or archive, and says whether there were any.
    pub(super) fn add_optimized(&mut self, path: &Path) -> Result<bool> {
        let mut is_any = false;
        match tree::open(path)? {
            Opened::File(file) => is_any = self.add_if_rewritten(file)?,
            Opened::Tree(tree) => {
                for member in tree.members.iter().filter(|member| classify(&member.bytes) == FileClass::Rewritten) {
                    self.workspace.add_members(&path.to_string_lossy(), std::slice::from_ref(member))?;
                    self.paths.push(if tree.is_folder() { path.join(&member.path) } else { path.to_owned() });
                    is_any = true;
                }
            }
        }
        Ok(is_any)
    }

    /// Looks where the recordings say that their other files were, and among the copies that `perf record` keeps.
    pub(super) fn find_optimized(&mut self) -> Result<()> {
        let cache =
            env::var_os("PERF_BUILDID_DIR").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".debug")));
        let mut places = Vec::new();
        for image in self.workspace.unplaced_images() {
            let digits = image.build_ids.iter().map(|id| hex_digits(id)).filter(|digits| digits.len() > 2);
            let copy = |id: String| Some(cache.as_ref()?.join(format!(".build-id/{}/{}/elf", &id[..2], &id[2..])));
            places.extend(digits.filter_map(copy).chain([PathBuf::from(&image.path)]));
        }
        let files = places.iter().filter(|place| place.is_absolute() && place.is_file());
        let paths = self.paths.len();
        files.filter_map(|place| Input::open(place).ok()).try_for_each(|file| self.add_if_rewritten(file).map(drop))?;
        // The output may well be meant to replace the file that ran, which the user has not named as an input.
        self.paths.truncate(paths);
        Ok(())
    }

    fn add_if_rewritten(&mut self, file: Input) -> Result<bool> {
        let is_rewritten = classify(&file) == FileClass::Rewritten;
        if is_rewritten {
            self.paths.push(file.path().to_owned());
            self.workspace.add(hold(file))?;
        }
        Ok(is_rewritten)
    }
}
