//! Requests about functions and their instructions. The core's `Workbench` documents each of them.

use bolt_web_core::Hex;
use bolt_web_core::workbench::{CodeFunction, CodeFunctionWindow, CopyRequest, Disassembly};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::{Binary, Reply};

#[wasm_bindgen]
impl Binary {
    pub fn functions(&self, text: &str, start: usize, count: usize) -> Reply<CodeFunctionWindow> {
        Ok(self.workbench.functions(text, start, count).into_ts()?)
    }

    #[wasm_bindgen(js_name = functionAt)]
    pub fn function_at(&self, position: Ts<Hex>) -> Result<Option<Ts<CodeFunction>>, JsError> {
        Ok(self.workbench.function_at(position.to_rust()?).map(|function| function.into_ts()).transpose()?)
    }

    #[wasm_bindgen(js_name = rowOfFunction)]
    pub fn row_of_function(&self, text: &str, position: Ts<Hex>) -> Result<Option<usize>, JsError> {
        Ok(self.workbench.row_of_function(text, position.to_rust()?))
    }

    pub fn disassemble(&self, position: Ts<Hex>) -> Reply<Disassembly> {
        Ok(self.workbench.disassemble(position.to_rust()?)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = disassembleCopy)]
    pub fn disassemble_copy(&self, request: Ts<CopyRequest>) -> Result<Option<Ts<Disassembly>>, JsError> {
        Ok(self.workbench.disassemble_copy(&request.to_rust()?)?.map(|copy| copy.into_ts()).transpose()?)
    }
}
