//! The formats that other tools read.

use std::ops::Range;

use bolt_web_elf::{Address, Elf};
use bolt_web_isa::{Isa, for_machine};
use bolt_web_profile::export;
use serde::Deserialize;

use super::{FunctionQuery, Report};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum ExportFormat {
    /// Every function, with its blocks, branches, callers and callees
    Json,
    /// For llvm-bolt -data
    Fdata,
    /// Line coverage, for genhtml
    Lcov,
    /// Block coverage, for disassemblers' plug-ins
    Drcov,
    /// For pprof and profile stores
    Pprof,
    /// An object file that steers lld's function order
    CallGraphObject,
    /// For lld --call-graph-ordering-file
    CallGraphOrder,
    /// For lld --symbol-ordering-file
    SymbolOrder,
}

impl Report {
    pub fn export(&self, program: &[u8], format: ExportFormat) -> Result<Vec<u8>> {
        let exporter = match format {
            ExportFormat::Json => {
                let mut out = Vec::new();
                return self
                    .write_json(&FunctionQuery::default(), usize::MAX, &mut out)
                    .map(|()| out)
                    .map_err(Error::new);
            }
            ExportFormat::Pprof => {
                let elf = Elf::parse(program)?;
                let count =
                    |range| for_machine!(elf.header.machine.0, I => instruction_count::<I>(&elf, range)).unwrap_or(0);
                return Ok(export::pprof(&self.profile, &self.program, count));
            }
            _ if !self.has_counts => {
                return Err(Error::new(
                    "this format needs counts of edges or calls, and the profile is a trace: \
                     choose xray, perfetto or folded, or instrument the program in edges mode",
                ));
            }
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

fn instruction_count<I: Isa>(elf: &Elf<'_>, range: Range<u64>) -> u32 {
    let next = |&address: &u64| {
        let instruction = I::decode(elf.bytes_at(Address(address))?, address)?;
        address.checked_add(instruction.length.into()).filter(|next| range.contains(next))
    };
    std::iter::successors(Some(range.start), next).count() as u32
}
