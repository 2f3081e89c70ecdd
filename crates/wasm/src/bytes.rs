//! Whole files in wasm memory, which JavaScript fills and reads without a second copy.

use js_sys::{Array, RangeError, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::Blob;

/// A file's contents, held in wasm memory. A function that takes it as an argument uses it up.
#[wasm_bindgen]
pub struct Bytes(pub(crate) Vec<u8>);

#[wasm_bindgen]
impl Bytes {
    /// Copies `contents` into wasm memory.
    #[wasm_bindgen(constructor)]
    pub fn new(contents: Vec<u8>) -> Bytes {
        Bytes(contents)
    }

    /// Makes room for a file of `size` bytes that will arrive piece by piece, through `append`.
    pub fn reserve(size: usize) -> Result<Bytes, RangeError> {
        let mut contents = Vec::new();
        contents.try_reserve_exact(size).map_err(|error| RangeError::new(&error.to_string()))?;
        Ok(Bytes(contents))
    }

    pub fn append(&mut self, piece: &[u8]) {
        self.0.extend_from_slice(piece);
    }

    /// Equal to a `FileRow`'s if this is that ELF file or archive.
    pub fn digest(&self) -> String {
        bolt_web_core::workspace::collection::digest(&self.0)
    }

    /// Hands the contents over to the browser, and uses this object up.
    #[wasm_bindgen(js_name = intoBlob)]
    pub fn into_blob(self) -> Result<Blob, JsValue> {
        blob_of(&self.0)
    }

    /// The contents, in place. The view is valid only until the next call into this module: write or copy it at once.
    #[wasm_bindgen(unchecked_return_type = "Uint8Array<ArrayBuffer>")]
    pub fn view(&self) -> Uint8Array {
        // SAFETY: nothing is allocated between making the view and returning it; callers are told how long it lasts.
        unsafe { Uint8Array::view(&self.0) }
    }
}

pub(crate) fn blob_of(bytes: &[u8]) -> Result<Blob, JsValue> {
    // SAFETY: the blob copies from the view at once, and nothing is allocated in between.
    Blob::new_with_u8_array_sequence(&Array::of1(&unsafe { Uint8Array::view(bytes) }.into()))
}
