//! Finds the libraries that a file needs, where glibc's loader would look for them.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bolt_web_core::workbench::{Edit, LoaderView, Workbench};

use crate::files::Input;

/// Gives `bench` those that its file needs after `edits`, if they are found and are for its CPU.
/// `path` is where that file is.
pub fn supply(bench: &mut Workbench<'_>, path: &Path, edits: &[Edit]) -> Result<()> {
    let view = bench.loader_view_after(edits)?;
    let folders = folders(&view, path);
    let ours = bench.summary();
    for name in view.needed {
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
    Ok(())
}

fn folders(view: &LoaderView, path: &Path) -> Vec<PathBuf> {
    let origin = fs::canonicalize(path).ok().and_then(|path| Some(path.parent()?.to_str()?.to_owned()));
    let origin = origin.unwrap_or_default();
    let listed = |is_rpath: bool| {
        let list = view.run_path.as_ref().filter(|_| view.is_rpath == is_rpath)?;
        Some(list.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
    };
    let lists = [listed(true), env::var("LD_LIBRARY_PATH").ok(), listed(false)];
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
