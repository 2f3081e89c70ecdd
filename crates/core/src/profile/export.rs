//! The formats that other tools read.

use std::ops::Range;

use bolt_web_elf::{Address, Elf};
use bolt_web_isa::{Isa, for_machine};
use bolt_web_profile::export;
use serde::Deserialize;

use super::{FunctionQuery, Report};
use crate::{Error, InstrumentMode, Result};

pub(super) const NEEDS_COUNTS: &str = "this format needs counts of edges or calls, and the profile is a trace: \
    choose xray, perfetto or folded, or instrument the program in edges mode";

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

impl ExportFormat {
    pub fn describes_one_file(self) -> bool {
        !matches!(self, Self::Json | Self::Lcov | Self::Drcov | Self::Pprof)
    }

    /// Whether it leaves out libraries unless they are asked for. Coverage of those is seldom wanted.
    pub fn prefers_main(self) -> bool {
        self.describes_one_file() || self == Self::Lcov
    }

    fn takes_flags(self) -> bool {
        matches!(self, Self::Json | Self::Lcov | Self::Drcov)
    }

    /// Fails if no profile in `mode` can be written in this format.
    pub fn check_mode(self, mode: InstrumentMode) -> Result<()> {
        match (mode, self) {
            (InstrumentMode::Coverage, _) if !self.takes_flags() => Err(Error::CoverageWithoutCounts),
            (InstrumentMode::Calls, Self::Lcov | Self::Drcov) => Err(Error::new(export::Lack::Blocks)),
            (InstrumentMode::Trace, _) if !matches!(self, Self::Json | Self::Pprof) => Err(Error::new(NEEDS_COUNTS)),
            _ => Ok(()),
        }
    }

    pub fn needs_lines(self) -> bool {
        matches!(self, Self::Json | Self::Lcov | Self::Pprof)
    }
}

impl Report {
    pub fn export(&self, program: &[u8], format: ExportFormat) -> Result<Vec<u8>> {
        export(std::slice::from_ref(self), &[program], format)
    }
}

/// `programs` are the bytes of each report's module. JSON, and a format that describes one file, get only the first.
pub(super) fn export(reports: &[Report], programs: &[&[u8]], format: ExportFormat) -> Result<Vec<u8>> {
    let modules: Vec<export::Module<'_>> = reports.iter().map(|report| (&report.profile, &report.program)).collect();
    let (profile, program) = modules[0];
    let exported = match format {
        ExportFormat::Json => {
            let mut out = Vec::new();
            return reports[0]
                .write_json(&FunctionQuery::default(), usize::MAX, &mut out)
                .map(|()| out)
                .map_err(Error::new);
        }
        _ if reports.iter().all(|report| report.profile.is_coverage) && !format.takes_flags() => {
            return Err(Error::CoverageWithoutCounts);
        }
        ExportFormat::Pprof => {
            let files = programs.iter().map(|bytes| Elf::parse(bytes)).collect::<Result<Vec<_>, _>>()?;
            Ok(export::pprof(&modules, |module, range| {
                let elf = &files[module];
                for_machine!(elf.header.machine.0, I => instruction_count::<I>(elf, range)).unwrap_or(0)
            }))
        }
        _ if !reports.iter().any(|report| report.has_counts) => return Err(Error::new(NEEDS_COUNTS)),
        ExportFormat::Lcov => export::Tracefile::new(&modules).map(export::Tracefile::into_bytes),
        ExportFormat::Drcov => export::drcov(&modules),
        ExportFormat::Fdata => export::fdata(profile, program),
        ExportFormat::CallGraphObject => export::call_graph_object(profile, program),
        ExportFormat::CallGraphOrder => export::call_graph_order(profile, program),
        ExportFormat::SymbolOrder => export::symbol_order(profile, program),
    };
    exported.map_err(Error::new)
}

fn instruction_count<I: Isa>(elf: &Elf<'_>, range: Range<u64>) -> u32 {
    let next = |&address: &u64| {
        let instruction = I::decode(elf.bytes_at(Address(address))?, address)?;
        address.checked_add(instruction.length.into()).filter(|next| range.contains(next))
    };
    std::iter::successors(Some(range.start), next).count() as u32
}
