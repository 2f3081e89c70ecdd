//! Requests about functions and their instructions. The core's `Workbench` documents each of them.

use bolt_web_core::Hex;
use bolt_web_core::workbench::{CodeFunction, CodeFunctionWindow, CodeLine, Disassembly, PositionRange, References};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::{Binary, Bytes, Replies, Reply, replies};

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

    pub fn references(&self, text: &str, start: usize, count: usize) -> Reply<References> {
        Ok(self.workbench.references(text, start, count)?.into_ts()?)
    }

    /// Takes the `copyMap()` of the rewrite that made this file.
    #[wasm_bindgen(js_name = setCopyMap)]
    pub fn set_copy_map(&mut self, map: Bytes) {
        self.workbench.set_copy_map(map.0);
    }

    #[wasm_bindgen(js_name = disassembleChanged)]
    pub fn disassemble_changed(&self, position: Ts<Hex>) -> Replies<CodeLine> {
        replies(self.workbench.disassemble_changed(position.to_rust()?)?)
    }

    #[wasm_bindgen(js_name = disassembleCopy)]
    pub fn disassemble_copy(&self, function: Ts<PositionRange>) -> Replies<CodeLine> {
        replies(self.workbench.disassemble_copy(function.to_rust()?)?)
    }
}
