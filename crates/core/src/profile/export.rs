//! The formats that other tools read.

use bolt_web_profile::export;
use serde::Deserialize;

use super::{FunctionQuery, Report};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum ExportFormat {
    Json,
    Fdata,
    Lcov,
    Drcov,
    Pprof,
    CallGraphObject,
    CallGraphOrder,
    SymbolOrder,
}

impl Report {
    pub fn export(&self, format: ExportFormat) -> Result<Vec<u8>> {
        let exporter = match format {
            ExportFormat::Json => {
                let mut out = Vec::new();
                return self
                    .write_json(&FunctionQuery::default(), usize::MAX, &mut out)
                    .map(|()| out)
                    .map_err(Error::new);
            }
            ExportFormat::Pprof => return Ok(export::pprof(&self.profile, &self.program)),
            ExportFormat::Fdata => export::fdata,
            ExportFormat::Lcov => export::lcov,
            ExportFormat::Drcov => export::drcov,
            ExportFormat::CallGraphObject => export::call_graph_object,
            ExportFormat::CallGraphOrder => export::call_graph_order,
            ExportFormat::SymbolOrder => export::symbol_order,
        };
        exporter(&self.profile, &self.program).map_err(Error::new)
    }
}
