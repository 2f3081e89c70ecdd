//! The source files that line tables name.

use gimli::{LineProgramHeader, UnitRef};
use rustc_hash::FxHashMap;

use super::{Slice, SourcePath};

#[derive(Default)]
pub(super) struct Paths {
    pub all: Vec<SourcePath>,
    /// What relative paths start from, if that is known.
    root: String,
    by_spelling: FxHashMap<String, u32>,
    by_normal_form: FxHashMap<String, u32>,
}

impl Paths {
    /// A distribution makes its units' folders relative with `-ffile-prefix-map`, but gcc's link-time units escape that,
    /// so that each file would have two names. `units` are the names and folders of all.
    pub fn new<'a>(units: impl Iterator<Item = (Slice<'a>, Slice<'a>)> + Clone) -> Self {
        let folder = |(_, folder): (Slice<'a>, Slice<'a>)| normalise(&folder.to_string_lossy());
        let linked = units.clone().find(|(name, folder)| name.slice() == b"<artificial>" && folder.starts_with(b"/"));
        let root = linked.map(folder).and_then(|linked| {
            let relative = units.map(folder).filter(|folder| !folder.starts_with('/'));
            let roots = relative.filter_map(|folder| match &*folder {
                "" => Some(&*linked),
                folder => linked.strip_suffix(folder)?.strip_suffix('/'),
            });
            roots.min_by_key(|root| root.len()).map(str::to_owned)
        });
        Self { root: root.unwrap_or_default(), ..Self::default() }
    }

    /// The index of the file with that number in a line table, and how long its path was.
    pub fn add<'a>(
        &mut self,
        unit: UnitRef<'_, Slice<'a>>,
        table: &LineProgramHeader<Slice<'a>>,
        number: u64,
    ) -> Option<(u32, usize)> {
        let file = table.file(number)?;
        // Directory 0 is the unit's own.
        let directory = file.directory(table).filter(|_| file.directory_index() != 0 || unit.comp_dir.is_none());
        let directory = directory.and_then(|name| unit.attr_string(name).ok());
        let mut path = self.root.clone();
        for part in [unit.comp_dir, directory, Some(unit.attr_string(file.path_name()).ok()?)].into_iter().flatten() {
            join(&mut path, &part.to_string_lossy());
        }
        let length = path.len();
        let index = *self.by_spelling.entry(path).or_insert_with_key(|spelled| {
            *self.by_normal_form.entry(normalise(spelled)).or_insert_with_key(|normal| {
                self.all.push(SourcePath { normal: normal.as_str().into(), spelled: spelled.as_str().into() });
                self.all.len() as u32 - 1
            })
        });
        Some((index, length))
    }
}

/// `part` takes the place of `path` if it is absolute, on Linux or on a Windows machine that compiled for it.
fn join(path: &mut String, part: &str) {
    if part.starts_with(['/', '\\']) || matches!(part.get(1..3), Some(":/" | ":\\")) {
        path.clear();
    } else if !path.is_empty() {
        path.push('/');
    }
    path.push_str(part);
}

/// Without `.`, repeated slashes, or any `..` that has a folder before it.
pub fn normalise(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() && root.is_empty() {
            parts.push(part);
        }
    }
    root.to_owned() + &parts.join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_has_one_name() {
        for (spelled, normal) in [
            ("/a/src/../inc//h.h", "/a/inc/h.h"),
            ("./string/../sysdeps/./x.S", "sysdeps/x.S"),
            ("a/../../../b", "../../b"),
            ("/../a", "/a"),
        ] {
            assert_eq!(super::normalise(spelled), normal);
        }
    }
}
