//! The files in which packages list their checksums.
//!
//! Python's `NAME.dist-info/RECORD` has lines of `path,sha256=BASE64,size`, with the path quoted as in CSV. Debian's
//! `md5sums` has lines of `HEX  path`. Only the lines of changed files are touched.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use md5::Md5;
use sha2::{Digest, Sha256};

use crate::normalise;

/// The new contents of a tree's changed files, under each of their paths.
#[derive(Default)]
pub struct Changes<'a>(HashMap<&'a str, &'a [u8]>);

#[derive(Clone, Copy)]
enum Format {
    Record,
    Md5sums,
}

/// A list's format, and the folder from which its paths start.
fn locate(path: &str) -> Option<(Format, &str)> {
    let (folder, name) = path.rsplit_once('/')?;
    let (parent, folder_name) = folder.rsplit_once('/').unwrap_or(("", folder));
    match name {
        "RECORD" if folder_name.ends_with(".dist-info") => Some((Format::Record, parent)),
        "md5sums" if folder_name == "DEBIAN" => Some((Format::Md5sums, parent)),
        _ if name.ends_with(".md5sums") => Some((Format::Md5sums, folder.strip_suffix("var/lib/dpkg/info")?)),
        _ => None,
    }
}

pub fn is_checksum_list(path: &str) -> bool {
    locate(path).is_some()
}

impl<'a> Changes<'a> {
    pub fn add(&mut self, paths: impl IntoIterator<Item = &'a str>, bytes: &'a [u8]) {
        self.0.extend(paths.into_iter().map(|path| (path, bytes)));
    }

    /// The new text of the list at `path`, if it is one and names a changed file.
    pub fn update(&self, path: &str, text: &[u8]) -> Option<Vec<u8>> {
        let (format, root) = locate(path)?;
        let find = |name: &[u8]| self.0.get(&*normalise(&[root.as_bytes(), name].join(&b'/'))).copied();
        let mut updated = Vec::new();
        for whole in text.split_inclusive(|&byte| byte == b'\n') {
            let line = whole.strip_suffix(b"\n").unwrap_or(whole);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            let new = match format {
                Format::Record => record_line(line, find),
                Format::Md5sums => md5sums_line(line, find),
            };
            updated.extend_from_slice(new.as_deref().unwrap_or(line));
            updated.extend_from_slice(&whole[line.len()..]);
        }
        (updated != text).then_some(updated)
    }
}

fn record_line<'a>(line: &[u8], find: impl Fn(&[u8]) -> Option<&'a [u8]>) -> Option<Vec<u8>> {
    let field = str::from_utf8(line).ok()?.rsplitn(3, ',').nth(2)?;
    let quoted = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let bytes = find(quoted.map_or(field.to_owned(), |name| name.replace("\"\"", "\"")).as_bytes())?;
    Some(format!("{field},sha256={},{}", URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)), bytes.len()).into())
}

fn md5sums_line<'a>(line: &[u8], find: impl Fn(&[u8]) -> Option<&'a [u8]>) -> Option<Vec<u8>> {
    let rest = line.get(32..)?;
    let digest = u128::from_be_bytes(Md5::digest(find(rest.get(2..)?)?).into());
    Some([format!("{digest:032x}").as_bytes(), rest].concat())
}
