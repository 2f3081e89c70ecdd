//! Requests about a workspace's profiles.

use std::rc::Rc;

use bolt_web_core::Hex;
use bolt_web_core::profile::{
    self, CodeTile, CountedCode, CountedFile, DifferenceQuery, DifferenceRows, ExportFormat, FunctionCalls,
    FunctionQuery, FunctionRow, FunctionRows, Measure, ModuleShare, ProfileSummary, TreemapQuery, Uncounted,
};
use bolt_web_core::workspace::collection::CollectionReport;
use serde::Serialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::{Bytes, Replies, Reply, replies};

/// The report on one module, or on all. Requests that name a function need one module.
#[wasm_bindgen]
pub struct Report {
    pub(crate) all: Rc<CollectionReport>,
    /// Its place among the reports.
    pub(crate) module: Option<usize>,
}

#[derive(Serialize, Tsify)]
pub struct ModulesSummary {
    /// Each module's identity, by its place among the reports.
    identities: Vec<String>,
    measure: Measure,
    shares: Vec<ModuleShare>,
    uncounted: Vec<Uncounted>,
    /// Whether several modules were traced.
    has_timeline: bool,
    warnings: Vec<String>,
}

#[derive(Serialize, Tsify)]
pub struct ModuleFunction {
    module: usize,
    function: FunctionRow,
}

#[derive(Serialize, Tsify)]
pub struct ModuleFunctions {
    total: usize,
    rows: Vec<ModuleFunction>,
}

#[wasm_bindgen]
impl Report {
    #[wasm_bindgen(js_name = modulesSummary)]
    pub fn modules_summary(&self) -> Reply<ModulesSummary> {
        let whole = &self.all.whole;
        let summary = ModulesSummary {
            identities: self.all.modules.iter().map(|(identity, _)| identity.clone()).collect(),
            measure: whole.measure(),
            shares: whole.shares(),
            uncounted: whole.uncounted().to_vec(),
            has_timeline: whole.charts().is_some(),
            warnings: whole.warnings(),
        };
        Ok(summary.into_ts()?)
    }

    #[wasm_bindgen(js_name = functionsOfAll)]
    pub fn functions_of_all(&self, query: Ts<FunctionQuery>, start: usize, count: usize) -> Reply<ModuleFunctions> {
        let (total, rows) = self.all.whole.functions(&query.to_rust()?, start, count);
        let place = |report| self.all.whole.reports().iter().position(|it| std::ptr::eq(it, report)).unwrap_or(0);
        let rows =
            rows.into_iter().map(|(report, function)| ModuleFunction { module: place(report), function }).collect();
        Ok(ModuleFunctions { total, rows }.into_ts()?)
    }

    #[wasm_bindgen(js_name = profileSummary)]
    pub fn profile_summary(&self) -> Reply<ProfileSummary> {
        Ok(self.report()?.summary().into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledFunctions)]
    pub fn profiled_functions(&self, query: Ts<FunctionQuery>, start: usize, count: usize) -> Reply<FunctionRows> {
        Ok(self.report()?.functions(&query.to_rust()?, start, count).into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledPosition)]
    pub fn profiled_position(&self, query: Ts<FunctionQuery>, function: Ts<Hex>) -> Result<Option<usize>, JsError> {
        Ok(self.report()?.position(&query.to_rust()?, function.to_rust()?))
    }

    /// The function that holds `address`.
    #[wasm_bindgen(js_name = profiledFunction)]
    pub fn profiled_function(&self, address: Ts<Hex>) -> Result<Option<Ts<FunctionRow>>, JsError> {
        Ok(self.report()?.function(address.to_rust()?).map(|row| row.into_ts()).transpose()?)
    }

    #[wasm_bindgen(js_name = profiledCalls)]
    pub fn profiled_calls(&self, function: Ts<Hex>) -> Reply<FunctionCalls> {
        Ok(self.report()?.calls(function.to_rust()?)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledCode)]
    pub fn profiled_code(&self, function: Ts<Hex>) -> Reply<CountedCode> {
        Ok(self.report()?.code(&self.all.modules[self.place()?].1, function.to_rust()?)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledSource)]
    pub fn profiled_source(&self, function: Ts<Hex>) -> Replies<CountedFile> {
        replies(self.report()?.source(function.to_rust()?)?)
    }

    #[wasm_bindgen(js_name = profiledTreemap)]
    pub fn profiled_treemap(&self, query: Ts<TreemapQuery>) -> Reply<CodeTile> {
        let query = query.to_rust()?;
        Ok(self
            .report()
            .map_or_else(|_| self.all.whole.treemap(query.area), |report| report.treemap(&query))
            .into_ts()?)
    }

    #[wasm_bindgen(js_name = profiledDifferences)]
    pub fn profiled_differences(
        &self,
        query: Ts<DifferenceQuery>,
        start: usize,
        count: usize,
    ) -> Reply<DifferenceRows> {
        Ok(self.report()?.differences(&query.to_rust()?, start, count)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = exportProfile)]
    pub fn export_profile(&self, format: Ts<ExportFormat>) -> Result<Bytes, JsError> {
        Ok(Bytes(match self.module {
            Some(module) => self.report()?.export(&self.all.modules[module].1, format.to_rust()?)?,
            None => self.all.whole.export(format.to_rust()?)?,
        }))
    }
}

impl Report {
    fn place(&self) -> Result<usize, JsError> {
        self.module.ok_or_else(|| JsError::new("this request is about one module"))
    }

    pub(crate) fn report(&self) -> Result<&profile::Report, JsError> {
        Ok(&self.all.whole.reports()[self.place()?])
    }
}
