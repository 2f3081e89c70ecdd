//! An open file. Each exported method, here or in another module's `impl Binary`, is a request that the page can make.

use bolt_web_core::workbench::Workbench;
use bolt_web_core::workspace::Contents;
use wasm_bindgen::prelude::*;

use crate::Bytes;

/// An open ELF file.
#[wasm_bindgen]
pub struct Binary {
    pub(crate) workbench: Workbench<'static>,
}

#[wasm_bindgen]
impl Binary {
    #[wasm_bindgen(constructor)]
    pub fn open(file: Bytes) -> Result<Binary, JsError> {
        Ok(Binary { workbench: Workbench::open(file.0)? })
    }

    /// Takes names from a file that the workspace has matched with this one, or stops doing so.
    #[wasm_bindgen(js_name = setDebugFile)]
    pub fn set_debug_file(&mut self, file: Option<Bytes>) {
        self.workbench.set_debug_file(file.map(|file| Contents::new(file.0)));
    }

    /// Why it cannot be instrumented or optimised, as far as that shows without trying.
    pub fn unfit(&self) -> Option<String> {
        bolt_web_core::refuse_unfit(self.workbench.bytes()).err().map(|refusal| refusal.to_string())
    }
}
