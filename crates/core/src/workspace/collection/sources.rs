//! Which of the user's files is the source that DWARF names.
//!
//! DWARF has the path on the machine that compiled, and we know at most the folders below the one that was brought. So
//! paths are compared from their ends. Wrong text beside counts misleads, so where two readings remain, the user is asked.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Collection, Entry, Kind};
use crate::Result;
use crate::profile::file_name;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SourceMatch {
    /// The ids of the files that have its name.
    pub candidates: Vec<String>,
    /// The one that it is, if the paths tell.
    pub sure: Option<String>,
}

impl Collection {
    pub fn source_for(&self, wanted: &str) -> Result<SourceMatch> {
        // Assembly can look like a linker script, and is then refused as one.
        let is_text = |entry: &&Entry| matches!(entry.kind, Kind::Text | Kind::EditList | Kind::Refused(_));
        let is_named = |entry: &&Entry| file_name(&entry.path) == file_name(wanted) && !entry.is_outdated;
        let candidates = Vec::from_iter(self.entries().filter(is_text).filter(is_named));
        let mut sure = None;
        if !candidates.is_empty() {
            let report = self.report()?;
            let named = report.source_paths.get_or_init(|| {
                let dwarfs = report.whole.reports().iter().filter_map(|report| report.program().dwarf.as_ref());
                let paths = dwarfs.flat_map(|dwarf| dwarf.lines(0..u64::MAX)).map(|(_, line)| line.file);
                BTreeSet::from_iter(paths).into_iter().map(str::to_owned).collect()
            });
            let files = Vec::from_iter(candidates.iter().map(|entry| (&*entry.path, &*entry.digest)));
            sure = choose(wanted, named.iter().map(String::as_str), &files).map(|index| candidates[index].id.clone());
        }
        Ok(SourceMatch { candidates: candidates.iter().map(|entry| entry.id.clone()).collect(), sure })
    }
}

/// `named` are all the paths in the DWARF. Each of `files` is a path and a digest.
fn choose<'a>(wanted: &str, named: impl Iterator<Item = &'a str>, files: &[(&str, &str)]) -> Option<usize> {
    let (name, wanted) = (file_name(wanted), parts(wanted));
    let rivals = Vec::from_iter(named.filter(|it| file_name(it) == name).map(parts).filter(|it| *it != wanted));
    let score = |path: &str| {
        let path = parts(path);
        let agreement = |other: &[&str]| path.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
        let own = agreement(&wanted);
        // Where only the name agrees, the folder that was brought may have been renamed, but none within it.
        let is_elsewhere = own == 1 && path.len() > 2 && wanted.len() > 1;
        (!is_elsewhere && rivals.iter().all(|rival| agreement(rival) < own)).then_some(own)
    };
    let scores = Vec::from_iter(files.iter().map(|(path, _)| score(path)));
    let most = scores.iter().flatten().max().copied()?;
    let best = Vec::from_iter((0..files.len()).filter(|&index| scores[index] == Some(most)));
    best.iter().all(|&index| files[index].1 == files[best[0]].1).then_some(best[0])
}

fn parts(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { parts.truncate(parts.len().saturating_sub(1)) } else { parts.push(part) }
    }
    parts
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_source_is_chosen_only_where_the_paths_tell() {
        let (one, both) = (&["/x/a/util.c", "/x/b/../a/util.c"][..], &["/x/a/util.c", "/x/b/util.c"][..]);
        for (named, files, chosen) in [
            (one, &[("util.c", "1")][..], Some(0)),
            (one, &[("copy/util.c", "1")], Some(0)),
            (one, &[("x/b/util.c", "1")], None),
            (one, &[("util.c", "1"), ("util.c", "2")], None),
            (one, &[("util.c", "1"), ("copy/util.c", "1")], Some(0)),
            (both, &[("util.c", "1")], None),
            (both, &[("b/util.c", "1")], None),
            (both, &[("y/b/util.c", "1"), ("y/a/util.c", "2")], Some(1)),
        ] {
            assert_eq!(super::choose("/x/a/util.c", named.iter().copied(), files), chosen, "{named:?} {files:?}");
        }
    }
}
