//! The formats in which other tools read samples.

use std::io::{self, Write};

use bolt_web_profile::export::{self, SampledFrame};
use serde::{Deserialize, Serialize};

use super::{SampleQuery, SampleReport, SampledDetail, SampledEvent, SampledFunction, SampledKind, SampledLine};
use crate::Hex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum SampleFormat {
    Json,
    Pprof,
    Folded,
}

/// What only counts can tell is there as in any other report, and `null`.
type Unknown = Option<u64>;

#[derive(Serialize)]
struct Head<'a> {
    event: &'a str,
    samples: u64,
    events: &'a [SampledEvent],
    warnings: &'a [String],
    modules: Vec<Module<'a>>,
}

#[derive(Serialize)]
struct Module<'a> {
    name: &'a str,
    path: &'a str,
    kind: SampledKind,
    samples: u64,
    calls: Unknown,
    instructions: Unknown,
}

#[derive(Serialize)]
struct Function<'a> {
    module: &'a str,
    name: String,
    symbol: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    address: Hex,
    size: u64,
    samples: u64,
    total_samples: Option<u64>,
    calls: Unknown,
    instructions: Unknown,
    lines: Vec<SampledLine>,
    addresses: Vec<Address>,
    callers: Vec<Neighbour<'a>>,
    callees: Vec<Neighbour<'a>>,
}

#[derive(Serialize)]
struct Address {
    address: Hex,
    samples: u64,
}

#[derive(Serialize)]
struct Neighbour<'a> {
    module: &'a str,
    name: String,
    address: Option<Hex>,
    samples: u64,
    count: Unknown,
}

impl SampleReport {
    /// JSON lists the first `limit` functions that `query` finds. The other formats hold all samples.
    pub fn export(
        &self,
        format: SampleFormat,
        query: &SampleQuery,
        limit: usize,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match format {
            SampleFormat::Json => self.write_json(query, limit, out),
            SampleFormat::Pprof => out.write_all(&self.pprof()),
            SampleFormat::Folded => self.write_folded(out),
        }
    }

    fn write_json(&self, query: &SampleQuery, limit: usize, out: &mut dyn Write) -> io::Result<()> {
        let summary = &self.summary;
        let modules = summary.modules.iter().zip(&self.parts).filter(|(_, part)| part.is_in_scope);
        let modules = modules.map(|(it, _)| Module {
            name: &it.name,
            path: &it.path,
            kind: it.kind,
            samples: it.samples,
            calls: None,
            instructions: None,
        });
        let (event, samples, modules) = (&*summary.event, summary.samples, modules.collect());
        let head = serde_json::to_vec(&Head {
            event,
            samples,
            events: &summary.events,
            warnings: &summary.warnings,
            modules,
        })?;
        out.write_all(&head[..head.len() - 1])?;
        write!(out, ",\"functions\":[")?;
        let functions = self.list(query, true).into_iter().filter_map(|id| self.json_function(id));
        for (position, function) in functions.take(limit).enumerate() {
            out.write_all(if position == 0 { b"\n" } else { b",\n" })?;
            out.write_all(&serde_json::to_vec(&function)?)?;
        }
        writeln!(out, "\n]}}")
    }

    fn json_function(&self, id: usize) -> Option<Function<'_>> {
        let ((code, extent), SampledDetail { function, callers, callees, lines }) =
            (self.code_of(id)?, self.detail(id)?);
        let module = |function: &SampledFunction| &*self.summary.modules[function.module].name;
        let neighbours = |rows: Vec<(SampledFunction, u64)>| {
            let neighbour = |(it, samples)| Neighbour {
                module: module(&it),
                name: it.name,
                address: it.address,
                samples,
                count: None,
            };
            rows.into_iter().map(neighbour).collect()
        };
        Some(Function {
            module: module(&function),
            name: function.name,
            symbol: code.program.symbols.declared_name(extent.start),
            hint: function.hint,
            address: Hex(extent.start),
            size: extent.end - extent.start,
            samples: function.samples,
            total_samples: self.summary.has_stacks.then_some(function.total),
            calls: None,
            instructions: None,
            lines,
            addresses: self.samples_in(id).iter().map(|&(at, samples)| Address { address: Hex(at), samples }).collect(),
            callers: neighbours(callers),
            callees: neighbours(callees),
        })
    }

    fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        let nodes = &self.tree.nodes;
        for (number, node) in nodes.iter().enumerate().filter(|(_, node)| node.samples != 0) {
            let names = self.tree.path(number).map(|node| export::folded_name(self.name(nodes[node].function)));
            let mut names = Vec::from_iter(names);
            names.reverse();
            writeln!(out, "{} {}", names.join(";"), node.samples)?;
        }
        Ok(())
    }

    fn pprof(&self) -> Vec<u8> {
        let (mut programs, mut places) = (Vec::new(), Vec::new());
        for part in &self.parts {
            places.push(programs.len());
            programs.extend(part.code.as_ref().map(|code| &code.program));
        }
        let describe = |index: usize| {
            let (address, id) = (self.frames[index].address, self.frames[index].function);
            match self.code_of(id) {
                Some((_, it)) => {
                    SampledFrame::Code { module: places[self.functions[id].module], function: it.start, address }
                }
                None => SampledFrame::Elsewhere(self.name(id)),
            }
        };
        let mut stacks = self.frames.iter().enumerate().filter(|(_, leaf)| leaf.samples != 0).map(|(index, leaf)| {
            let stack = std::iter::successors(Some(index), |&index| self.frames[index].caller);
            (stack.map(describe).collect(), leaf.samples)
        });
        export::pprof_of_samples(programs, &self.summary.event, &mut stacks)
    }
}
