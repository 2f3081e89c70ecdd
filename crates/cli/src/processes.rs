//! Finds other processes through `/proc`, as far as we may look into them. They notice nothing.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The processes for which `matches` accepts their folder in `/proc`.
fn find(matches: impl Fn(&Path) -> bool) -> Vec<u32> {
    let us = fs::read_link("/proc/self").unwrap_or_default();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten().filter(|entry| entry.file_name() != us);
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().filter(|_| matches(&entry.path()))).collect()
}

/// Those that know of `folder`: it is in their environment or arguments, or they have mapped a file in it.
pub fn that_know(folder: &Path) -> Vec<u32> {
    // The name is random, and unlike the path it is the same through any link.
    let name = folder.file_name().unwrap_or_default().as_bytes();
    let mentions = |text: Vec<u8>| text.windows(name.len()).any(|window| window == name);
    find(|process| ["environ", "cmdline", "maps"].iter().any(|file| fs::read(process.join(file)).is_ok_and(mentions)))
}

/// Those that have mapped one of `files` for writing.
pub fn that_write(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u32> {
    let paths = files.into_iter().filter_map(|file| fs::canonicalize(file).ok());
    let paths: std::collections::HashSet<Vec<u8>> =
        paths.map(|path| path.into_os_string().into_encoded_bytes()).collect();
    let writes = |line: &[u8]| {
        let is_shared = line.split(|&byte| byte == b' ').nth(1) == Some(b"rw-s");
        is_shared && line.iter().position(|&byte| byte == b'/').is_some_and(|start| paths.contains(&line[start..]))
    };
    find(|process| fs::read(process.join("maps")).is_ok_and(|maps| maps.split(|&byte| byte == b'\n').any(writes)))
}

/// Such as `process 17` or `processes 17, 18, 19 and 4 more`.
pub fn listed(ids: &[u32]) -> String {
    let named: Vec<String> = ids.iter().take(3).map(u32::to_string).collect();
    match ids.len() {
        0 => "a process".into(),
        1 => format!("process {}", named[0]),
        2 | 3 => format!("processes {}", named.join(", ")),
        count => format!("processes {} and {} more", named.join(", "), count - named.len()),
    }
}
