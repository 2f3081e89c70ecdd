//! Optimising a file. Like instrumenting, it is one long call.

use bolt_web_core::profile::{Identity, ProfileSide};
use bolt_web_core::workspace::{Contents, File, Origin, Workspace};
use bolt_web_core::{HeatMap, OptimizeSummary, RewriteTotals};
use js_sys::Function;
use serde::Serialize;
use tsify::Tsify;
use wasm_bindgen::prelude::*;

use crate::rewrite::{refuse_too_much_code, relay};
use crate::{Bytes, Reply};

#[derive(Serialize, Tsify)]
pub struct OptimizeReport {
    totals: RewriteTotals,
    summary: OptimizeSummary,
    heat_map: HeatMap,
}

/// A program and the profiles to optimise it by.
#[wasm_bindgen]
pub struct Optimizer {
    workspace: Workspace,
    program: Identity,
    profiles: usize,
}

/// An optimised file, and what it gains.
#[wasm_bindgen]
pub struct Optimized {
    report: OptimizeReport,
    copy_map: Vec<u8>,
    output: Vec<u8>,
}

#[wasm_bindgen]
impl Optimizer {
    #[wasm_bindgen(constructor)]
    pub fn new(program: Bytes) -> Result<Optimizer, JsError> {
        let program = program.0;
        bolt_web_core::refuse_unfit(&program)?;
        refuse_too_much_code(&program)?;
        let mut workspace = Workspace::default();
        let program = workspace.add_main(File::held("the program".into(), Contents::new(program)))?;
        Ok(Optimizer { workspace, program, profiles: 0 })
    }

    /// Gives names to functions, in warnings and for the `.fdata` files that are added later.
    #[wasm_bindgen(js_name = addDebugFile)]
    pub fn add_debug_file(&mut self, file: Bytes) -> Result<(), JsError> {
        // One that is not the program's is passed over.
        let _ =
            self.workspace.add_debug_file(File::held("the debug file".into(), Contents::new(file.0)), Origin::Named);
        Ok(())
    }

    /// Takes one of our profiles, or an `.fdata` file. `name` is for messages about several files.
    #[wasm_bindgen(js_name = addProfile)]
    pub fn add_profile(&mut self, file: Bytes, name: Option<String>) -> Result<(), JsError> {
        let file = File::compacted(name.unwrap_or_else(|| format!("profile {}", self.profiles + 1)), file.0)?;
        self.workspace.vet_profile(&file)?;
        self.workspace.add_profile(file, ProfileSide::Current, Origin::Named)?;
        self.profiles += 1;
        Ok(())
    }

    /// Gives the same bytes as `bolt-web-cli optimize`, and uses this object up.
    pub fn optimize(
        self,
        #[wasm_bindgen(unchecked_optional_param_type = "(progress: Progress) => void")] on_progress: Option<Function>,
    ) -> Result<Optimized, JsError> {
        let Optimizer { workspace, program, .. } = self;
        let module = workspace.module(program).expect_throw("the program was added first");
        let input = workspace.optimizer_input(module, &|_, _| ())?;
        let (program, debug) = (module.file().open()?, workspace.debug_contents(module)?);
        drop(workspace);
        let done = bolt_web_core::optimize(&program, debug.files().main, &input, &relay(on_progress))?;
        let copy_map = done.file.copy_map();
        let report = OptimizeReport { totals: done.file.totals, summary: done.summary, heat_map: done.heat_map };
        Ok(Optimized { report, copy_map, output: done.file.bytes })
    }
}

#[wasm_bindgen]
impl Optimized {
    pub fn report(&self) -> Reply<OptimizeReport> {
        Ok(self.report.into_ts()?)
    }

    /// For `setCopyMap` on the opened output.
    #[wasm_bindgen(js_name = copyMap)]
    pub fn copy_map(&self) -> Bytes {
        Bytes(self.copy_map.clone())
    }

    /// Gives the file, and uses this object up.
    #[wasm_bindgen(js_name = intoOutput)]
    pub fn into_output(self) -> Bytes {
        Bytes(self.output)
    }
}
