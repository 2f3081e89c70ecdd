//! One function from the inside: its blocks with their instructions, the edges between them, and its source lines.

use std::ops::Range;

use bolt_web_elf::{Address, Elf};
use bolt_web_isa::{Flow, Isa, for_machine};
use bolt_web_profile::{Count, EdgeKind, line_counts};
use serde::Serialize;

use super::{CallParty, Counted, FunctionRow, Report};
use crate::{Hex, Result};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CountedCode {
    /// Those of its `.cold` parts come last. Code that has no block counts is one block, of unknown count.
    pub blocks: Vec<CountedBlock>,
    pub edges: Vec<CountedEdge>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CountedBlock {
    pub address: Hex,
    pub count: Counted,
    pub instructions: Vec<BlockInstruction>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct BlockInstruction {
    pub address: Hex,
    pub text: String,
    /// What it calls, or another function that it jumps to.
    pub callee: Option<CallParty>,
    /// As `file:line`.
    pub line: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CountedEdge {
    /// Indices of blocks.
    pub from: usize,
    pub to: usize,
    /// False where control runs on to the next instruction.
    pub jumps: bool,
    pub count: Counted,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CountedFile {
    pub path: String,
    pub lines: Vec<CountedLine>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CountedLine {
    pub number: u32,
    pub count: Counted,
}

impl Report {
    /// The function that holds `address`.
    pub fn function(&self, address: Hex) -> Option<FunctionRow> {
        self.profile.function_holding(address.0).map(|index| self.row(index))
    }

    pub fn code(&self, program: &[u8], function: Hex) -> Result<CountedCode> {
        let elf = Elf::parse(program)?;
        let mut ranges: Vec<(Range<u64>, Count)> = Vec::new();
        for index in self.parts(function)? {
            let extent = self.profile.extent(index);
            match self.profile.blocks_in(extent.clone()) {
                [] => ranges.push((extent, Count::UNKNOWN)),
                blocks => ranges.extend(blocks.iter().map(|block| (block.range(), block.count))),
            }
        }
        let blocks = ranges.iter().map(|(range, count)| {
            let instructions =
                for_machine!(elf.header.machine.0, I => listing::<I>(self, &elf, range.clone())).unwrap_or_default();
            CountedBlock { address: Hex(range.start), count: (*count).into(), instructions }
        });
        Ok(CountedCode { blocks: blocks.collect(), edges: self.edges_between(&ranges) })
    }

    fn edges_between(&self, blocks: &[(Range<u64>, Count)]) -> Vec<CountedEdge> {
        let starts: std::collections::BTreeMap<u64, usize> =
            blocks.iter().enumerate().map(|(index, (range, _))| (range.start, index)).collect();
        let mut edges = Vec::new();
        for (from, (range, _)) in blocks.iter().enumerate() {
            for edge in self.profile.edges_from(range.clone()).iter().filter(|edge| !edge.kind.is_call()) {
                let jumps = matches!(edge.kind, EdgeKind::Branch | EdgeKind::Table);
                edges.extend(starts.get(&edge.to).map(|&to| CountedEdge { from, to, jumps, count: edge.count.into() }));
            }
        }
        edges
    }

    /// A function's own file comes first, then those that inlined code is from.
    pub fn source(&self, function: Hex) -> Result<Vec<CountedFile>> {
        let Some(dwarf) = &self.program.dwarf else { return Ok(Vec::new()) };
        let mut files: Vec<CountedFile> = Vec::new();
        for (line, count) in line_counts(&self.profile, dwarf, self.parts(function)?) {
            let counted = CountedLine { number: line.number, count: count.into() };
            match files.last_mut().filter(|file| file.path == line.file) {
                Some(file) => file.lines.push(counted),
                None => files.push(CountedFile { path: line.file.to_owned(), lines: vec![counted] }),
            }
        }
        let own = dwarf.outer_frame(function.0).and_then(|frame| frame.line);
        files.sort_by_key(|file| own.is_none_or(|own| own.file != file.path));
        Ok(files)
    }

    /// The function that starts at `address`, or whose `.cold` part does, followed by all its `.cold` parts.
    fn parts(&self, address: Hex) -> Result<Vec<usize>> {
        let functions = &self.profile.functions;
        let whole = functions[self.function_at(address)?].parent.unwrap_or(address.0);
        let cold = (0..functions.len()).filter(|&index| functions[index].parent == Some(whole));
        Ok([self.function_at(Hex(whole))?].into_iter().chain(cold).collect())
    }
}

fn listing<I: Isa>(report: &Report, elf: &Elf<'_>, range: Range<u64>) -> Vec<BlockInstruction> {
    let (mut address, mut instructions) = (range.start, Vec::new());
    let mut rest = elf.bytes_in(Address(range.start), range.end - range.start).unwrap_or_default();
    while !rest.is_empty() {
        let (length, text) = I::disassemble(rest, address);
        let callee = match I::decode(rest, address).map(|instruction| instruction.flow) {
            Some(Flow::Call(to)) => Some(to),
            Some(Flow::Jump(to) | Flow::Branch(to)) => Some(to).filter(|&to| report.party(to) != report.party(address)),
            _ => None,
        };
        let line = report.program.dwarf.as_ref().and_then(|dwarf| dwarf.lines(address..address + 1).next());
        instructions.push(BlockInstruction {
            address: Hex(address),
            text,
            callee: callee.map(|to| report.describe(report.party(to))),
            line: line.map(|(_, line)| format!("{}:{}", super::file_name(line.file), line.number)),
        });
        let length = length.clamp(1, rest.len());
        (address, rest) = (address + length as u64, &rest[length..]);
    }
    instructions
}
