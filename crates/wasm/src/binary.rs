//! An open file. Each exported method, here or in another module's `impl Binary`, is a request that the page can make.

use bolt_web_core::profile::ProfileSession;
use bolt_web_core::workbench::Workbench;
use wasm_bindgen::prelude::*;

use crate::Bytes;

/// An open ELF file.
#[wasm_bindgen]
pub struct Binary {
    pub(crate) workbench: Workbench<'static>,
    profiles: ProfileSession,
}

#[wasm_bindgen]
impl Binary {
    #[wasm_bindgen(constructor)]
    pub fn open(file: Bytes) -> Result<Binary, JsError> {
        Ok(Binary { workbench: Workbench::open(file.0)?, profiles: ProfileSession::default() })
    }
}

impl Binary {
    /// The profiles, with the bytes that they are of.
    pub(crate) fn profiles(&mut self) -> (&mut ProfileSession, &[u8]) {
        (&mut self.profiles, self.workbench.bytes())
    }
}
