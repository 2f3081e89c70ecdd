//! Optimising a file. Like instrumenting, it is one long call.

use bolt_web_core::profile::{self, DebugLinks, DebugRole, Shelf};
use bolt_web_core::{HeatMap, OptimizeSummary, OptimizerInput, RewriteTotals};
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
    program: Vec<u8>,
    debug_file: Option<Vec<u8>>,
    profiles: Shelf,
    input: OptimizerInput,
}

/// An optimised file, and what it gains.
#[wasm_bindgen]
pub struct Optimized {
    report: OptimizeReport,
    output: Vec<u8>,
}

#[wasm_bindgen]
impl Optimizer {
    #[wasm_bindgen(constructor)]
    pub fn new(program: Bytes) -> Result<Optimizer, JsError> {
        let program = program.0;
        bolt_web_core::refuse_unfit(&program)?;
        refuse_too_much_code(&program)?;
        let profiles = Shelf::of(profile::identity(&program)?);
        Ok(Optimizer { program, debug_file: None, profiles, input: OptimizerInput::default() })
    }

    /// Gives names to functions, in warnings and for the `.fdata` files that are added later.
    #[wasm_bindgen(js_name = addDebugFile)]
    pub fn add_debug_file(&mut self, file: Bytes) -> Result<(), JsError> {
        if DebugLinks::of(&self.program)?.role_of(&file.0) == Ok(DebugRole::Main) {
            self.debug_file = Some(file.0);
        }
        Ok(())
    }

    /// Takes one of our profiles, or an `.fdata` file. `name` is for messages about several files.
    #[wasm_bindgen(js_name = addProfile)]
    pub fn add_profile(&mut self, file: Bytes, name: Option<String>) -> Result<(), JsError> {
        if profile::is_fdata(&file.0) {
            return Ok(self.input.add_fdata(&file.0, &self.program, self.debug_file.as_deref())?);
        }
        Ok(self.profiles.add(name, &file.0)?)
    }

    /// Gives the same bytes as `bolt-web-cli optimize`, and uses this object up.
    pub fn optimize(
        self,
        #[wasm_bindgen(unchecked_optional_param_type = "(progress: Progress) => void")] on_progress: Option<Function>,
    ) -> Result<Optimized, JsError> {
        let Optimizer { program, debug_file, profiles, mut input } = self;
        input.add_sum(profiles.gather()?.sum)?;
        drop(profiles);
        let done = bolt_web_core::optimize(&program, debug_file.as_deref(), &input, &relay(on_progress))?;
        let report = OptimizeReport { totals: done.file.totals, summary: done.summary, heat_map: done.heat_map };
        Ok(Optimized { report, output: done.file.bytes })
    }
}

#[wasm_bindgen]
impl Optimized {
    pub fn report(&self) -> Reply<OptimizeReport> {
        Ok(self.report.into_ts()?)
    }

    /// Gives the file, and uses this object up.
    #[wasm_bindgen(js_name = intoOutput)]
    pub fn into_output(self) -> Bytes {
        Bytes(self.output)
    }
}
