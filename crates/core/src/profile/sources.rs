//! Matches the paths that a program was built from with the files on the user's machine.
//!
//! genhtml stops at the first file that it cannot read, and any shipped program names some: `/rustc/HASH/library`, or
//! `/build/...` on the distribution's machines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bolt_web_profile::export::{Source, Tracefile};
use bolt_web_profile::normalise_path;
use wildmatch::WildMatch;

use super::WorkspaceReport;
use super::export::NEEDS_COUNTS;
use crate::{Error, Result};

/// Parts of the paths of code that came with the compiler or a package manager.
const FOREIGN: [&str; 8] = [
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/include/",
    "/rustc/",
    "/rust/deps/",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/.rustup/",
];

/// Gives the one true path of a file, if there is such a file.
pub type SourceFinder<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(next_help_heading = "Source files (lcov)"))]
pub struct SourceOptions {
    /// Look here for sources that are not where they were compiled; may be repeated [default: .]
    #[cfg_attr(feature = "clap", arg(long, value_name = "FOLDER"))]
    pub source_dir: Vec<String>,
    /// Put the folder TO in place of FROM at the start of a path; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "FROM=TO", value_parser = parse_mapping))]
    pub source_map: Vec<(String, String)>,
    /// Keep only source files whose path matches; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "GLOB"))]
    pub source: Vec<String>,
    /// Leave out source files whose path matches; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "GLOB"))]
    pub skip_source: Vec<String>,
    /// Keep the source files that are not on this machine
    #[cfg_attr(feature = "clap", arg(long))]
    pub keep_missing_sources: bool,
}

#[cfg(feature = "clap")]
fn parse_mapping(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(from, to)| (from.to_owned(), to.to_owned())).ok_or("it has no `=`")
}

/// A source file, as far as it has been found.
struct Place {
    recorded: String,
    path: String,
    /// Its true path, if it is there.
    found: Option<String>,
}

impl Place {
    fn is_own(&self) -> bool {
        !FOREIGN.iter().any(|part| self.recorded.contains(part))
    }
}

impl WorkspaceReport {
    /// The lcov tracefile for a machine that has files, and notes for the user.
    pub fn tracefile(&self, options: &SourceOptions, find: SourceFinder<'_>) -> Result<(Vec<u8>, Vec<String>)> {
        if !self.reports.iter().any(|report| report.has_counts) {
            return Err(self.blame(Error::new(NEEDS_COUNTS)));
        }
        let modules = Vec::from_iter(self.reports.iter().map(|report| (&report.profile, &report.program)));
        let tracefile = Tracefile::new(&modules).map_err(|lack| self.blame(Error::new(lack)))?;
        let mut places: Vec<Place> = tracefile.sources().map(|source| options.place(&source, find)).collect();
        let has_own = |places: &[Place]| places.iter().any(|place| place.is_own() && place.found.is_some());
        let mut notes = Vec::new();
        if options.source_dir.is_empty() && !has_own(&places) {
            // Another project may have a `src/main.c` too.
            if let Some(found) = search(&places, ".", find).filter(|found| 2 * found.files.len() > found.wanted) {
                let root = if found.root.is_empty() { "the build's" } else { &found.root };
                notes.push(format!("the working folder is taken for {root}, as it has source files of the same names"));
                found.apply(&mut places);
            }
        }
        for folder in &options.source_dir {
            match search(&places, folder, find) {
                Some(found) => found.apply(&mut places),
                None => notes.push(format!("no missing source file is in {folder}")),
            }
        }

        // With none of the program's sources here, leaving out the missing ones would leave only the system's headers.
        let keeps_missing = options.keep_missing_sources || !has_own(&places);
        let chosen = || places.iter().filter(|place| options.takes(place));
        let mut missing: Vec<&Place> = chosen().filter(|place| place.found.is_none()).collect();
        missing.sort_by_key(|place| !place.is_own());
        if let Some(example) = missing.first().filter(|_| !options.keep_missing_sources) {
            let fate = if keeps_missing { "so genhtml has no text for them" } else { "and are left out" };
            notes.push(format!(
                "{} of {} source files, such as {}, are not here, {fate}; --source-dir says where they are",
                missing.len(),
                chosen().count(),
                example.path
            ));
        }
        let mut names = BTreeMap::new();
        let paths = places.iter().map(|place| match &place.found {
            _ if !options.takes(place) => None,
            Some(file) => Some(names.entry(file).or_insert(&place.path).to_string()),
            None => keeps_missing.then(|| place.path.clone()),
        });
        let tracefile = tracefile.moved(paths);
        if tracefile.sources().next().is_none() {
            let example = missing.first().copied().unwrap_or(&places[0]);
            return Err(Error::new(format!(
                "no source file that is here was chosen; one has the path {}",
                example.path
            )));
        }
        Ok((tracefile.into_bytes(), notes))
    }
}

impl SourceOptions {
    fn place(&self, source: &Source<'_>, find: SourceFinder<'_>) -> Place {
        let recorded = source.path.to_owned();
        let mapped =
            self.source_map.iter().filter_map(|(from, to)| Some((under(source.path, &normalise_path(from))?, to)));
        let path = match mapped.min_by_key(|(rest, _)| rest.len()) {
            Some((rest, to)) if to.is_empty() => rest.to_owned(),
            Some((rest, to)) => normalise_path(&format!("{to}/{rest}")),
            None => recorded.clone(),
        };
        match find(&path) {
            // `/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include` is `/usr/include`, as `/bin` is a link.
            None if path == recorded => {
                let found = find(source.spelled);
                Place { recorded, path: found.clone().unwrap_or(path), found }
            }
            found => Place { recorded, path, found },
        }
    }

    /// A pattern may match the path in the file or on this machine, whole or from any folder on.
    fn takes(&self, place: &Place) -> bool {
        let matches = |pattern: &String| {
            let patterns = [WildMatch::new(pattern), WildMatch::new(&format!("*/{pattern}"))];
            patterns.iter().any(|pattern| pattern.matches(&place.recorded) || pattern.matches(&place.path))
        };
        (self.source.is_empty() || self.source.iter().any(matches)) && !self.skip_source.iter().any(matches)
    }
}

/// What follows `folder` in `path`. Every relative path is under the empty one.
fn under<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    match folder {
        "" => Some(path).filter(|path| !path.starts_with('/')),
        _ => path.strip_prefix(folder.trim_end_matches('/'))?.strip_prefix('/'),
    }
}

/// The missing files that a folder has, if it stands for `root`.
struct Found {
    root: String,
    /// How many are missing under `root`.
    wanted: usize,
    /// The index of each one's place, and its true path.
    files: Vec<(usize, String)>,
}

impl Found {
    fn apply(self, places: &mut [Place]) {
        for (index, file) in self.files {
            (places[index].path, places[index].found) = (file.clone(), Some(file));
        }
    }
}

/// Takes `folder` for the one folder of the build under which it has the most missing files, as a name such as
/// `src/lib.rs` proves nothing alone.
fn search(places: &[Place], folder: &str, find: SourceFinder<'_>) -> Option<Found> {
    let taken: BTreeSet<&String> = places.iter().flat_map(|place| &place.found).collect();
    let mut by_root: BTreeMap<&str, Vec<(usize, String)>> = BTreeMap::new();
    let missing = || places.iter().enumerate().filter(|(_, place)| place.found.is_none() && place.is_own());
    for (index, place) in missing() {
        for cut in [0].into_iter().chain(place.path.match_indices('/').map(|(slash, _)| slash + 1)) {
            let (root, rest) = place.path.split_at(cut);
            if let Some(file) = find(&format!("{folder}/{rest}")).filter(|file| !taken.contains(file)) {
                by_root.entry(root).or_default().push((index, file));
            }
        }
    }
    let (root, files) = by_root.into_iter().max_by_key(|(root, files)| (files.len(), Reverse(root.len())))?;
    let wanted = missing().filter(|(_, place)| place.path.starts_with(root)).count();
    Some(Found { root: root.to_owned(), wanted, files })
}
