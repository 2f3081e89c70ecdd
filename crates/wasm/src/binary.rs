//! An open file. Each exported method, here or in another module's `impl Binary`, is a request that the page can make.

use bolt_web_core::profile::ProfileSession;
use wasm_bindgen::prelude::*;

use crate::Bytes;

/// An open ELF file.
#[wasm_bindgen]
pub struct Binary {
    bytes: Vec<u8>,
    profiles: ProfileSession,
}

#[wasm_bindgen]
impl Binary {
    #[wasm_bindgen(constructor)]
    pub fn open(file: Bytes) -> Result<Binary, JsError> {
        Ok(Binary { bytes: file.0, profiles: ProfileSession::default() })
    }

    pub fn size(&self) -> usize {
        self.bytes().len()
    }
}

impl Binary {
    /// The file as it was opened, without edits.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The profiles, with the bytes that they are of.
    pub(crate) fn profiles(&mut self) -> (&mut ProfileSession, &[u8]) {
        (&mut self.profiles, &self.bytes)
    }
}
