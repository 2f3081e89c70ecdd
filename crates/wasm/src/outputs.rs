//! The files that a rewrite makes.

use bolt_web_core::Rewritten;

pub(crate) struct Outputs {
    pub file: Vec<u8>,
    pub copy_map: Vec<u8>,
    pub debug_file: Option<Vec<u8>>,
}

impl From<Rewritten> for Outputs {
    fn from(done: Rewritten) -> Self {
        Self { copy_map: done.copy_map(), file: done.bytes, debug_file: done.debug_file }
    }
}

/// Exports the methods that hand out a struct's `outputs`. Classes that wasm-bindgen exports cannot share a base.
macro_rules! export_outputs {
    ($class:ident) => {
        #[wasm_bindgen]
        impl $class {
            /// For `setCopyMap` on the opened output.
            #[wasm_bindgen(js_name = copyMap)]
            pub fn copy_map(&self) -> Bytes {
                Bytes(self.outputs.copy_map.clone())
            }

            /// Gives the output's debug file, once, if the input has a separate one and the new one was given a name.
            #[wasm_bindgen(js_name = takeDebugFile)]
            pub fn take_debug_file(&mut self) -> Option<Bytes> {
                self.outputs.debug_file.take().map(Bytes)
            }

            /// Gives the file, and uses this object up.
            #[wasm_bindgen(js_name = intoOutput)]
            pub fn into_output(self) -> Bytes {
                Bytes(self.outputs.file)
            }
        }
    };
}
pub(crate) use export_outputs;
