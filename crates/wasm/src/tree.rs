//! Putting rewritten files into one archive.

use bolt_web_core::tree::{self, LooseFile};
use wasm_bindgen::prelude::*;

use crate::Bytes;

/// Collects files, and then makes an archive of them.
#[wasm_bindgen]
#[derive(Default)]
pub struct Packer {
    members: Vec<(usize, Vec<u8>)>,
    /// Each with its path, and its time in seconds since 1970.
    loose: Vec<(String, u64, Vec<u8>)>,
    warnings: Vec<String>,
}

#[wasm_bindgen]
impl Packer {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Packer {
        Self::default()
    }

    /// Takes the new contents of an archive's member, by the number in its `FileRow`.
    #[wasm_bindgen(js_name = addMember)]
    pub fn add_member(&mut self, number: usize, contents: Bytes) {
        self.members.push((number, contents.0));
    }

    /// Gives `archive` with those members replaced, as `bolt-web-cli` would write it.
    pub fn replace(&mut self, archive: Bytes) -> Result<Bytes, JsError> {
        let members = std::mem::take(&mut self.members);
        let done = tree::replace(&archive.0, &members.iter().map(|(number, bytes)| (*number, &bytes[..])).collect())?;
        self.warnings.extend(done.warnings.iter().map(ToString::to_string));
        Ok(Bytes(done.bytes))
    }

    /// `modified` is in milliseconds since 1970.
    #[wasm_bindgen(js_name = addFile)]
    pub fn add_file(&mut self, path: String, modified: f64, contents: Bytes) {
        self.loose.push((path, modified as u64 / 1000, contents.0));
    }

    /// Gives a tar of those files, in which ELF files and scripts are executable.
    pub fn pack(&mut self) -> Result<Bytes, JsError> {
        let loose = std::mem::take(&mut self.loose);
        let files = loose.iter().map(|(path, modified, bytes)| LooseFile { path, bytes, modified: *modified });
        Ok(Bytes(tree::pack(&Vec::from_iter(files))?))
    }

    /// What the archives so far could not keep.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}
