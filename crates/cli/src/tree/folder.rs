//! Lists a folder, without following links.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bolt_web_core::tree::{ELF_MAGIC, Member};
use bolt_web_core::workspace::Contents;
use walkdir::WalkDir;

use crate::files::Input;

pub struct Folder {
    /// With links resolved.
    pub root: PathBuf,
    /// The root first, and each folder before what it holds.
    pub entries: Vec<Entry>,
    pub unreadable: Vec<String>,
}

pub struct Entry {
    /// From the root.
    pub path: PathBuf,
    pub metadata: Metadata,
    /// The earlier entry of which this is a hard link.
    pub same_as: Option<usize>,
}

impl Folder {
    pub fn walk(path: &Path) -> Result<(Self, Vec<Member<Contents>>)> {
        let root = fs::canonicalize(path)?;
        let mut folder = Self { root: root.clone(), entries: Vec::new(), unreadable: Vec::new() };
        let (mut members, mut by_inode) = (Vec::new(), HashMap::new());
        for found in WalkDir::new(&root).sort_by_file_name() {
            let path = found.as_ref().map_or_else(|error| error.path().unwrap_or(&root), |it| it.path()).to_owned();
            let added = match found.and_then(|entry| entry.metadata()) {
                Ok(metadata) => folder.add(&path, metadata, &mut by_inode, &mut members),
                Err(error) => Err(error.into()),
            };
            if let Err(error) = added {
                folder.unreadable.push(format!("cannot read {}: {}", path.display(), error.root_cause()));
            }
        }
        Ok((folder, members))
    }

    fn add(
        &mut self,
        full_path: &Path,
        metadata: Metadata,
        by_inode: &mut HashMap<(u64, u64), usize>,
        members: &mut Vec<Member<Contents>>,
    ) -> Result<()> {
        let (id, path) = (self.entries.len(), full_path.strip_prefix(&self.root)?.to_owned());
        let is_shared = !metadata.is_dir() && metadata.nlink() > 1;
        let first = if is_shared { *by_inode.entry((metadata.dev(), metadata.ino())).or_insert(id) } else { id };
        let (name, is_file) = (path.to_string_lossy().into_owned(), metadata.is_file());
        self.entries.push(Entry { path, metadata, same_as: (first != id).then_some(first) });
        if let Ok(index) = members.binary_search_by_key(&first, |member| member.id) {
            members[index].hard_links.push(name);
        } else if is_file && first == id && is_elf(full_path)? {
            members.push(Member {
                id,
                path: name,
                hard_links: Vec::new(),
                bytes: Contents::new(Input::open(full_path)?),
            });
        }
        Ok(())
    }
}

/// `path` must be a regular file, as a pipe would block.
pub fn is_elf(path: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(ELF_MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start == ELF_MAGIC)
}
