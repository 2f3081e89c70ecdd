//! Finds the libraries that a file needs, where glibc's loader would look for them.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bolt_web_core::workbench::Workbench;

use crate::files::Input;

/// Gives `bench` those that are found, and are for its CPU. `path` is where its file is.
pub fn supply(bench: &mut Workbench<'_>, path: &Path) {
    let folders = folders(bench, path);
    let ours = bench.summary();
    for name in ours.needed {
        let candidates = folders.iter().map(|folder| folder.join(&name));
        let candidates = name.contains('/').then(|| PathBuf::from(&name)).into_iter().chain(candidates);
        let library =
            candidates.filter(|path| path.is_file()).filter_map(|path| Input::open(&path).ok()).find(|input| {
                let theirs = Workbench::open(&**input).map(|library| library.summary());
                theirs.is_ok_and(|theirs| theirs.machine == ours.machine && theirs.bits == ours.bits)
            });
        if let Some(library) = library {
            bench.add_library(name, library);
        }
    }
}

fn folders(bench: &Workbench<'_>, path: &Path) -> Vec<PathBuf> {
    let origin = fs::canonicalize(path).ok().and_then(|path| Some(path.parent()?.to_str()?.to_owned()));
    let origin = origin.unwrap_or_default();
    let dynamic = bench.summary().dynamic;
    let listed = |tag: &str| {
        let list = dynamic.iter().find(|row| row.tag == tag)?.meaning.as_ref()?;
        Some(list.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
    };
    let lists =
        [listed("RPATH").filter(|_| listed("RUNPATH").is_none()), env::var("LD_LIBRARY_PATH").ok(), listed("RUNPATH")];
    let mut folders: Vec<PathBuf> = lists.iter().flatten().flat_map(env::split_paths).collect();
    let configuration = fs::read_dir("/etc/ld.so.conf.d").into_iter().flatten().flatten().map(|entry| entry.path());
    let mut configuration: Vec<PathBuf> = configuration.chain(["/etc/ld.so.conf".into()]).collect();
    configuration.sort();
    for text in configuration.iter().filter_map(|path| fs::read(path).ok()) {
        let lines = text.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"/"));
        folders.extend(lines.map(|line| PathBuf::from(OsStr::from_bytes(line.trim_ascii()))));
    }
    folders.extend(["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(PathBuf::from));
    folders
}
