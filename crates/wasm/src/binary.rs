//! An open file. Each exported method, here or in another module's `impl Binary`, is a request that the page can make.

use wasm_bindgen::prelude::*;

use crate::Bytes;

/// An open ELF file.
#[wasm_bindgen]
pub struct Binary {
    bytes: Vec<u8>,
}

#[wasm_bindgen]
impl Binary {
    #[wasm_bindgen(constructor)]
    pub fn open(file: Bytes) -> Result<Binary, JsError> {
        Ok(Binary { bytes: file.0 })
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
}
