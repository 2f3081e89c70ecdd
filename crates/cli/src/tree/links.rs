//! Symbolic links in the copy of a folder. Each keeps its text, unless that would lead elsewhere from the copy's place.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::folder::is_elf;

/// The absolute text for a link that climbs out of the folder to a file, unless it climbs to the same folder from the copy.
/// `link` is its path within `original` and `copy`, which have their own links resolved.
pub fn anchor(link: &Path, text: &Path, original: &Path, copy: &Path) -> Option<PathBuf> {
    let is_step = |part: &Component<'_>| matches!(part, Component::ParentDir | Component::CurDir);
    let climbs = text.components().take_while(is_step).filter(|part| *part == Component::ParentDir).count();
    let summit = |top: &Path| top.join(link).ancestors().nth(climbs + 1).unwrap_or(Path::new("/")).to_owned();
    let leaves = climbs >= link.components().count();
    (leaves && summit(original) != summit(copy) && original.join(link).exists())
        .then(|| summit(original).join(PathBuf::from_iter(text.components().skip_while(is_step))))
}

/// How a link in the finished copy may surprise the user.
pub fn fault(link: &Path, original: &Path, copy: &Path) -> Option<&'static str> {
    let before = fs::canonicalize(original.join(link)).ok()?;
    match fs::canonicalize(copy.join(link)) {
        Ok(now) if now.starts_with(copy) => None,
        Ok(now) if now != before => Some("a link leads to another file from the copy's place"),
        Ok(now) if now.starts_with(original) => Some("a link leads back into the original folder"),
        Ok(now) if now.is_file() && is_elf(&now).unwrap_or(false) => {
            Some("a link leads out of the folder, to an ELF file that is not rewritten")
        }
        Ok(now) => now.is_dir().then_some("a link leads out of the folder, to one that is not copied"),
        Err(_) => Some("a link leads nowhere from the copy's place"),
    }
}
