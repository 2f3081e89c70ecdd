//! What a [`SampleReport`] answers of functions, lines and instructions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::SampleReport;
use super::code::Code;
use crate::workbench::is_called;
use crate::{Error, Hex, Result};

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampleQuery {
    /// Part of a name. It finds functions without samples too.
    pub text: String,
    /// Whether a function's callees count towards its rank.
    pub by_total: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampledFunction {
    pub id: usize,
    /// Its place in the summary.
    pub module: usize,
    pub name: String,
    pub hint: Option<String>,
    /// None for the row, named in brackets, that stands for all of a module's code outside known functions.
    pub address: Option<Hex>,
    pub samples: u64,
    /// With those of its callees, as far as the call chains go.
    pub total: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampledFunctions {
    pub total: usize,
    pub rows: Vec<SampledFunction>,
}

/// All lists have the most samples first.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampledDetail {
    pub function: SampledFunction,
    /// Each with the samples whose stack has that call.
    pub callers: Vec<(SampledFunction, u64)>,
    pub callees: Vec<(SampledFunction, u64)>,
    pub lines: Vec<SampledLine>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampledLine {
    pub file: String,
    pub line: u32,
    pub samples: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampledInstruction {
    pub address: Hex,
    pub samples: u64,
    pub text: String,
    /// The name of the function that it leads to.
    pub target: Option<String>,
    /// The path of its source file, and its line there.
    pub source: Option<(String, u32)>,
}

impl SampleReport {
    /// The function's module and bytes, unless it only stands for the rest of a module.
    pub(super) fn code_of(&self, id: usize) -> Option<(&Code, Range<u64>)> {
        let function = self.functions.get(id)?;
        let code = self.parts[function.module].code.as_ref()?;
        Some((code, code.functions[function.index?].clone()))
    }

    pub(super) fn name(&self, id: usize) -> &str {
        let function = &self.functions[id];
        function.name.get_or_init(|| match (self.code_of(id), &self.summary.modules[function.module].name) {
            (Some((code, extent)), _) => code.program.name(extent.start),
            (None, module) if module.starts_with('[') => module.clone(),
            (None, module) => format!("[{module}]"),
        })
    }

    pub(super) fn row(&self, id: usize) -> SampledFunction {
        let (function, code) = (&self.functions[id], self.code_of(id));
        let hint = code.as_ref().zip(function.index).and_then(|((code, _), index)| code.hints[index].as_deref());
        SampledFunction {
            id,
            module: function.module,
            name: self.name(id).to_owned(),
            hint: hint.map(str::to_owned),
            address: code.map(|(_, extent)| Hex(extent.start)),
            samples: function.samples,
            total: self.tree.totals[id],
        }
    }

    /// The hottest first. With no text and not `all`, only those that were on some sample's stack.
    pub(super) fn list(&self, query: &SampleQuery, all: bool) -> Vec<usize> {
        let (needle, totals) = (query.text.trim().to_lowercase(), &self.tree.totals);
        let is_wanted = |&id: &usize| {
            let function = &self.functions[id];
            let is_listed = totals[id] != 0 || function.index.is_some() && (all || !needle.is_empty());
            let is_found = || needle.is_empty() || self.name(id).to_lowercase().contains(&needle);
            self.parts[function.module].is_in_scope && is_listed && is_found()
        };
        let mut ids = Vec::from_iter((0..self.functions.len()).filter(is_wanted));
        ids.sort_by_key(|&id| {
            let (own, total) = (self.functions[id].samples, totals[id]);
            Reverse(if query.by_total { (total, own) } else { (own, total) })
        });
        ids
    }

    pub fn functions(&self, query: &SampleQuery, start: usize, count: usize) -> SampledFunctions {
        let ids = self.list(query, false);
        SampledFunctions {
            total: ids.len(),
            rows: ids.iter().skip(start).take(count).map(|&id| self.row(id)).collect(),
        }
    }

    /// Each function, in any module, that goes by this name or holds this hex address.
    pub fn functions_called(&self, text: &str) -> Result<Vec<SampledFunction>> {
        let all = self.list(&SampleQuery::default(), true);
        let matching = |matches: &dyn Fn(usize, &Code, Range<u64>) -> bool| {
            let found = all.iter().filter(|&&id| self.code_of(id).is_some_and(|(code, it)| matches(id, code, it)));
            Some(Vec::from_iter(found.map(|&id| self.row(id)))).filter(|rows| !rows.is_empty())
        };
        let by_name = matching(&|id, code, extent| {
            code.program.symbols.aliases(extent.start).any(|alias| alias == text) || is_called(self.name(id), text)
        });
        let found =
            by_name.or_else(|| Hex::typed(text).and_then(|at| matching(&|_, _, extent| extent.contains(&at.0))));
        found.ok_or_else(|| Error::new(format!("no function is called {text}; --function finds part of a name")))
    }

    pub fn detail(&self, id: usize) -> Option<SampledDetail> {
        self.functions.get(id)?;
        let neighbours = |calls: &BTreeMap<(usize, usize), u64>| {
            let calls = calls.range((id, 0)..(id + 1, 0));
            let mut rows = Vec::from_iter(calls.map(|(&(_, other), &samples)| (self.row(other), samples)));
            rows.sort_by_key(|&(_, samples)| Reverse(samples));
            rows
        };
        let [callers, callees] = [&self.tree.callers, &self.tree.callees].map(neighbours);
        let lines = lines(self.code_of(id).map(|(code, _)| (code, self.samples_in(id))).as_slice());
        Some(SampledDetail { function: self.row(id), callers, callees, lines })
    }

    /// The sampled addresses of a function, each with its samples.
    pub(super) fn samples_in(&self, id: usize) -> &[(u64, u64)] {
        self.code_of(id).map_or(&[], |(_, extent)| within(&self.parts[self.functions[id].module].samples, &extent))
    }

    /// The source lines that have samples, of the functions that `query` finds.
    pub fn lines(&self, query: &SampleQuery) -> Result<Vec<SampledLine>> {
        if !self.parts.iter().flat_map(|part| &part.code).any(|code| code.program.dwarf.is_some()) {
            return Err(Error::new("source lines need DWARF: supply the program's debug file, or build it with -g"));
        }
        let functions = self.list(query, false).into_iter();
        Ok(lines(&Vec::from_iter(functions.filter_map(|id| Some((self.code_of(id)?.0, self.samples_in(id)))))))
    }

    pub fn instructions(&self, id: usize) -> Result<Vec<SampledInstruction>> {
        let Some((code, extent)) = self.code_of(id) else { return Ok(Vec::new()) };
        let sampled = self.samples_in(id);
        let instruction = |(bytes, text, target): (Range<u64>, _, _)| SampledInstruction {
            address: Hex(bytes.start),
            samples: within(sampled, &bytes).iter().map(|&(_, samples)| samples).sum(),
            text,
            target,
            source: code.line(bytes.start).map(|line| (line.file.to_owned(), line.number)),
        };
        Ok(code.instructions(extent)?.into_iter().map(instruction).collect())
    }
}

fn within<'a>(sampled: &'a [(u64, u64)], range: &Range<u64>) -> &'a [(u64, u64)] {
    let [start, end] = [range.start, range.end].map(|bound| sampled.partition_point(|&(address, _)| address < bound));
    &sampled[start..end]
}

/// An inlined function's samples go to its own lines.
fn lines(functions: &[(&Code, &[(u64, u64)])]) -> Vec<SampledLine> {
    let mut totals: BTreeMap<(&str, u32), u64> = BTreeMap::new();
    for &(code, sampled) in functions {
        for (line, samples) in sampled.iter().filter_map(|&(address, samples)| Some((code.line(address)?, samples))) {
            *totals.entry((line.file, line.number)).or_default() += samples;
        }
    }
    let row = |((file, line), samples): ((&str, u32), u64)| SampledLine { file: file.to_owned(), line, samples };
    let mut lines = Vec::from_iter(totals.into_iter().map(row));
    lines.sort_by_key(|line| Reverse(line.samples));
    lines
}
