//! Optimising a file. Like instrumenting, it is one long call.

use bolt_web_core::{HeatMap, OptimizeSummary, RewriteTotals};
use js_sys::Function;
use serde::Serialize;
use tsify::Tsify;
use wasm_bindgen::prelude::*;

use crate::outputs::{Outputs, export_outputs};
use crate::rewrite::{refuse_too_much_code, relay};
use crate::{Bytes, Reply, Workspace};

#[derive(Serialize, Tsify)]
pub struct OptimizeReport {
    totals: RewriteTotals,
    summary: OptimizeSummary,
    heat_map: HeatMap,
}

/// An optimised file, and what it gains.
#[wasm_bindgen]
pub struct Optimized {
    report: OptimizeReport,
    outputs: Outputs,
}

export_outputs!(Optimized);

#[wasm_bindgen]
impl Workspace {
    /// Gives the same bytes as `bolt-web-cli optimize`: of this file alone, or with `is_member` of a tree that holds it.
    /// `edited` is the file with edits made, which is then optimised in its place. `debug_name` asks for the output's
    /// debug file, which is to be saved under that name. `earlier` is an earlier build, whose profiles are to serve.
    pub fn optimize(
        &self,
        id: &str,
        edited: Option<Bytes>,
        is_member: Option<bool>,
        debug_name: Option<String>,
        #[wasm_bindgen(unchecked_optional_param_type = "(progress: Progress) => void")] on_progress: Option<Function>,
        #[wasm_bindgen(unchecked_optional_param_type = "string")] earlier: Option<String>,
    ) -> Result<Optimized, JsError> {
        refuse_too_much_code(self.0.contents(id)?)?;
        let edited = edited.as_ref().map(|edited| &edited.0[..]);
        let done = self.0.optimize(
            id,
            edited,
            is_member == Some(true),
            earlier.as_deref(),
            debug_name,
            &relay(on_progress),
        )?;
        let report =
            OptimizeReport { totals: done.file.totals.clone(), summary: done.summary, heat_map: done.heat_map };
        Ok(Optimized { report, outputs: done.file.into() })
    }
}

#[wasm_bindgen]
impl Optimized {
    pub fn report(&self) -> Reply<OptimizeReport> {
        Ok(self.report.into_ts()?)
    }
}
