//! A function's instructions with their counts and source lines, as one listing.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Counted, FunctionQuery, Report, WorkspaceReport};
use crate::workbench::{Workbench, is_called};
use crate::{Error, Hex, Result};

#[derive(Clone, Debug, Serialize)]
pub struct CountedListing {
    pub module: String,
    pub name: String,
    pub calls: Counted,
    /// Those of its `.cold` parts come last.
    pub instructions: Vec<CountedInstruction>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CountedInstruction {
    pub address: Hex,
    pub count: Counted,
    pub text: String,
    /// The name of what it refers to.
    pub target: Option<String>,
    /// How often it branched, if it can also run on.
    pub taken: Option<Counted>,
    /// The path of its source file, and its line there.
    pub source: Option<(String, u32)>,
}

impl WorkspaceReport {
    /// Each function, in any module, that goes by this name or holds this hex address.
    pub fn listings(&self, function: &str) -> Result<Vec<CountedListing>> {
        let named = |report: &Report| {
            let found = report.list(&FunctionQuery { text: function.to_owned(), ..FunctionQuery::default() });
            let found = found.into_iter().map(|index| (report.name(index), report.profile.functions[index].address));
            let has_alias = |address| report.program.symbols.aliases(address).any(|alias| alias == function);
            found
                .filter(|&(name, address)| is_called(name, function) || has_alias(address))
                .map(|it| Hex(it.1))
                .collect()
        };
        let mut found: Vec<Vec<Hex>> = self.reports.iter().map(named).collect();
        if let Some(address) = Hex::typed(function).filter(|_| found.iter().all(Vec::is_empty)) {
            found = self.reports.iter().map(|it| Vec::from_iter(it.function(address).map(|row| row.address))).collect();
        }
        let mut listings = Vec::new();
        for ((report, file), addresses) in self.reports.iter().zip(&self.files).zip(found) {
            for address in addresses {
                listings.push(report.listing(&file.open()?, address)?);
            }
        }
        if listings.is_empty() {
            return Err(Error::new(format!("no function is called {function}; --function finds part of a name")));
        }
        Ok(listings)
    }
}

impl Report {
    fn listing(&self, program: &[u8], function: Hex) -> Result<CountedListing> {
        let (code, bench) = (self.code(program, function)?, Workbench::open(program)?);
        let mut targets: BTreeMap<Hex, Option<String>> = BTreeMap::new();
        let mut instructions = Vec::new();
        for (index, block) in code.blocks.iter().enumerate() {
            if !targets.contains_key(&block.address) {
                let lines = bench.disassemble(block.address).into_iter().flat_map(|listing| listing.lines);
                targets.extend(lines.map(|line| (line.position, line.target.map(|target| target.name))));
            }
            instructions.extend(block.instructions.iter().map(|instruction| {
                let address = instruction.address;
                let line = self.program.dwarf.as_ref().and_then(|dwarf| dwarf.lines(address.0..address.0 + 1).next());
                let callee = instruction.callee.as_ref().map(|callee| callee.name.clone());
                CountedInstruction {
                    address,
                    count: block.count,
                    text: instruction.text.clone(),
                    target: callee.or_else(|| targets.get(&address)?.clone()),
                    taken: None,
                    source: line.map(|(_, line)| (line.file.to_owned(), line.number)),
                }
            }));
            let edges = &code.edges[code.edges.partition_point(|edge| edge.from < index)..];
            let edges = &edges[..edges.partition_point(|edge| edge.from == index)];
            if let (Some(last), [one, other]) = (instructions.last_mut(), edges)
                && one.jumps != other.jumps
            {
                last.taken = Some(if one.jumps { one.count } else { other.count });
            }
        }
        let row = self.row(self.function_at(function)?);
        Ok(CountedListing { module: self.module_name().to_owned(), name: row.name, calls: row.calls, instructions })
    }
}
