//! The JSON report, written one function to a line so that it never stands in memory whole.

use std::io::{self, Write};

use bolt_web_profile::{Call, Count, EdgeKind, Place};
use serde::Serialize;

use super::{CallParty, CallWay, FunctionQuery, ModuleShare, Report, Uncounted, modules};
use crate::Hex;
use crate::trace::{FunctionTimes, TraceSummary};

/// What stands before the modules and their functions.
pub(super) struct Head<'a> {
    /// Gives the number of runs.
    pub leader: &'a Report,
    pub warnings: Vec<String>,
    pub trace: Option<TraceSummary>,
    pub uncounted: &'a [Uncounted],
}

#[derive(Serialize)]
struct Module {
    name: String,
    path: String,
    /// Exact counts and lower bounds, added up.
    instructions: Option<u64>,
    calls: u64,
    runs: u64,
    finished: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_ns: Option<u64>,
}

#[derive(Serialize)]
struct Function<'a> {
    module: &'a str,
    name: &'a str,
    symbol: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'a str>,
    address: Hex,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    part_of: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls_at_least: Option<u64>,
    #[serde(flatten)]
    times: Option<FunctionTimes>,
    instructions: Option<u64>,
    blocks: Vec<Block>,
    branches: Vec<Branch>,
    callers: Vec<Neighbour>,
    callees: Vec<Neighbour>,
}

#[derive(Serialize)]
struct Number {
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_least: Option<u64>,
}

#[derive(Serialize)]
struct Block {
    address: Hex,
    size: u32,
    instructions: u32,
    #[serde(flatten)]
    count: Number,
}

#[derive(Serialize)]
struct Branch {
    from: Hex,
    to: Hex,
    kind: &'static str,
    #[serde(flatten)]
    count: Number,
}

#[derive(Serialize)]
struct Neighbour {
    module: Option<String>,
    name: String,
    address: Option<Hex>,
    site: Option<Hex>,
    kind: CallWay,
    #[serde(flatten)]
    count: Number,
}

impl From<Count> for Number {
    fn from(count: Count) -> Self {
        Self { count: count.exact(), at_least: lower_bound(count) }
    }
}

fn lower_bound(count: Count) -> Option<u64> {
    Some(count.at_least()).filter(|&least| least > 0 && count.exact().is_none())
}

/// Writes the first `limit` functions that `query` finds.
pub(super) fn write(
    head: &Head<'_>,
    reports: &[Report],
    query: &FunctionQuery,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, "{{\"runs\":{},\"finished\":{}", head.leader.profile.runs, head.leader.profile.finished)?;
    write_field(out, "warnings", &head.warnings)?;
    if let Some(trace) = &head.trace {
        write_field(out, "trace", trace)?;
    }
    let module = |ModuleShare { module, name, path, summary, .. }| Module {
        name,
        path,
        instructions: summary.has_blocks.then_some(summary.instructions.value),
        calls: summary.calls.value,
        runs: summary.runs,
        finished: summary.finished,
        self_ns: reports[module].trace().ok().map(|trace| trace.own_time()),
    };
    write_field(out, "modules", &Vec::from_iter(modules::shares(reports).into_iter().map(module)))?;
    write_field(out, "not_counted", &head.uncounted)?;
    write!(out, ",\"functions\":[")?;
    let mut line = Vec::new();
    for (position, (module, index)) in modules::list(reports, query).into_iter().take(limit).enumerate() {
        line.clear();
        line.extend_from_slice(if position == 0 { b"\n" } else { b",\n" });
        serde_json::to_writer(&mut line, &reports[module].json_function(index))?;
        out.write_all(&line)?;
    }
    writeln!(out, "\n]}}")
}

fn write_field(out: &mut dyn Write, key: &str, value: &impl Serialize) -> io::Result<()> {
    write!(out, ",\"{key}\":")?;
    Ok(serde_json::to_writer(out, value)?)
}

impl Report {
    /// Writes the first `limit` functions that `query` finds.
    pub fn write_json(&self, query: &FunctionQuery, limit: usize, out: &mut dyn Write) -> io::Result<()> {
        let trace = self.trace().ok().map(|trace| trace.summary());
        let head = Head { leader: self, warnings: self.warnings(), trace, uncounted: &[] };
        write(&head, std::slice::from_ref(self), query, limit, out)
    }

    fn json_function(&self, index: usize) -> Function<'_> {
        let (function, extent) = (&self.profile.functions[index], self.profile.extent(index));
        let line = self.program.dwarf.as_ref().and_then(|dwarf| dwarf.outer_frame(function.address)?.line);
        let blocks = self.profile.blocks_in(extent.clone()).iter().map(|block| Block {
            address: Hex(block.address),
            size: block.size,
            instructions: block.instructions,
            count: block.count.into(),
        });
        let branches =
            self.profile.edges_from(extent).iter().filter(|edge| edge.count != Count::ZERO).filter_map(|edge| {
                let kind = match edge.kind {
                    EdgeKind::Fallthrough => "fallthrough",
                    EdgeKind::Branch => "branch",
                    EdgeKind::Table => "table",
                    _ => return None,
                };
                Some(Branch { from: Hex(edge.from), to: Hex(edge.to), kind, count: edge.count.into() })
            });
        Function {
            module: self.module_name(),
            name: self.name(index),
            symbol: self.program.symbols.declared_name(function.address),
            hint: self.hint(index),
            address: Hex(function.address),
            size: function.size,
            part_of: function.parent.map(Hex),
            file: line.map(|line| line.file),
            line: line.map(|line| line.number),
            calls: function.calls.exact(),
            calls_at_least: lower_bound(function.calls),
            times: self.trace().ok().and_then(|trace| Some(trace.times(trace.traced(index)?))),
            instructions: self.totals[index].instructions.exact(),
            blocks: blocks.collect(),
            branches: branches.collect(),
            callers: self.calls_to(index).iter().map(|call| self.neighbour(call.site, call)).collect(),
            callees: self.calls_from(index).iter().map(|call| self.neighbour(call.to, call)).collect(),
        }
    }

    fn neighbour(&self, place: Option<Place>, call: &Call<Place>) -> Neighbour {
        let end = self.end(place);
        let CallParty { name, module, .. } = self.name_end(end);
        Neighbour {
            module: module.or_else(|| place.map(|_| self.module_name().to_owned())),
            name,
            address: end.start.map(|start| Hex(start.address)),
            site: call.site.map(|site| Hex(site.address)),
            kind: call.kind.into(),
            count: call.count.into(),
        }
    }
}
