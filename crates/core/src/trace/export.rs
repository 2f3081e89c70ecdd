//! The formats in which other tools read a trace.

use std::io::{self, Write};

use bolt_web_profile::trace::export;
use serde::Deserialize;

use super::TraceReport;
use crate::{Error, InstrumentMode, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum TraceFormat {
    /// A trace, for llvm-xray
    Xray,
    /// The names in that trace, for llvm-xray --instr_map
    XrayMap,
    /// A trace, for Perfetto, Chrome and speedscope
    Perfetto,
    /// The stacks of a trace or of samples, for flame graphs
    Folded,
}

impl TraceFormat {
    /// Fails if no profile in `mode` can be written in this format.
    pub fn check_mode(self, mode: InstrumentMode) -> Result<()> {
        if mode == InstrumentMode::Trace { Ok(()) } else { Err(Error::NoTrace) }
    }

    pub fn describes_one_file(self) -> bool {
        matches!(self, Self::Xray | Self::XrayMap)
    }
}

impl TraceReport<'_> {
    /// An export may be several times the size of the log, so it is written piece by piece.
    pub fn exporter(self, format: TraceFormat) -> Result<impl FnOnce(&mut dyn Write) -> io::Result<()>> {
        let (trace, program) = (&self.timed.trace, self.report.program());
        if trace.threads.is_empty() && format != TraceFormat::XrayMap {
            return Err(Error::new("the trace's log is empty: no traced function ran while tracing was on"));
        }
        let names = move || -> Vec<&str> {
            let timings = self.timed.timings.iter().enumerate();
            timings.map(|(function, timing)| timing.longest.map_or("", |_| self.name(function))).collect()
        };
        Ok(move |out: &mut dyn Write| match format {
            TraceFormat::Xray => export::xray(trace, out),
            TraceFormat::XrayMap => out.write_all(&export::xray_map(trace, &self.report.profile, program)),
            TraceFormat::Perfetto => export::perfetto(trace, &names(), |_| self.report.module_name(), out),
            TraceFormat::Folded => export::folded(trace, &names(), out),
        })
    }
}
