//! What a report on samples needs of one module: its functions, their names and lines, and their instructions.

use std::ops::Range;

use bolt_web_analysis::unwind::Frames;
use bolt_web_elf::{Address, Elf};
use bolt_web_isa::{Decode, Flow, for_machine};
use bolt_web_profile::{Line, Program, Symbols, demangle};

use crate::workspace::{Contents, Module, Workspace};
use crate::{Result, profile};

/// The code is analysed if symbols and unwind records leave more than one sampled address in so many without a function.
const STRAYS_TO_ANALYSE: usize = 50;
const MOST_INSTRUCTIONS: usize = 200_000;

/// An instruction's bytes and text, and the function that it leads to if that is another.
type Disassembled = (Range<u64>, String, Option<String>);

pub(super) struct Code {
    pub program: Program,
    bytes: Contents,
    /// In order, and apart.
    pub functions: Vec<Range<u64>>,
    /// One for each.
    pub hints: Vec<Option<Box<str>>>,
}

/// What says that a function is somewhere, the most trusted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Witness {
    SizedSymbol,
    /// All stubs of a PLT share one unwind record.
    Stub,
    UnwindRecord,
    Analysis,
    Label,
}

impl Code {
    /// `sampled` is in order. Without `lines`, DWARF is read only if nothing else has names.
    pub fn new(workspace: &Workspace, module: &Module, sampled: &[u64], lines: bool) -> Result<Self> {
        let (bytes, debug) = (module.file().open()?, workspace.debug_contents(module)?);
        let elf = Elf::parse(&bytes)?;
        let program = profile::program(&module.file().path, &elf, debug.files(), lines)?;
        let mut claims = declared(&elf, &program.symbols);
        let mut functions = settle(&mut claims);
        let strays = sampled.iter().filter(|&&address| holding(&functions, address).is_none()).count();
        if strays * STRAYS_TO_ANALYSE > sampled.len() + STRAYS_TO_ANALYSE {
            let found = bolt_web_rewrite::survey(&elf, &|_, _, _| {}).unwrap_or_default();
            claims.extend(found.iter().map(|it| (it.address, Witness::Analysis, it.address.saturating_add(it.size))));
            functions = settle(&mut claims);
        }
        let was_sampled = |index: usize| {
            let Range { start, end } = functions[index];
            sampled.get(sampled.partition_point(|&address| address < start)).is_some_and(|&address| address < end)
        };
        let hints = crate::hints::hints(&elf, &program.symbols, &functions, Vec::new, was_sampled);
        Ok(Self { program, bytes: bytes.clone(), functions, hints })
    }

    pub fn holding(&self, address: u64) -> Option<usize> {
        holding(&self.functions, address)
    }

    pub fn line(&self, address: u64) -> Option<Line<'_>> {
        Some(self.program.dwarf.as_ref()?.lines(address..address.saturating_add(1)).next()?.1)
    }

    pub fn instructions(&self, function: Range<u64>) -> Result<Vec<Disassembled>> {
        let elf = Elf::parse(&self.bytes)?;
        let (mut listing, mut address) = (Vec::new(), function.start);
        while let Some(bytes) = elf.bytes_at(Address(address)).filter(|_| address < function.end)
            && let Some(((length, text), decoded)) =
                for_machine!(elf.header.machine.0, I => (I::disassemble(bytes, address), I::decode(bytes, address)))
            && listing.len() < MOST_INSTRUCTIONS
        {
            let target = decoded.and_then(|instruction| match instruction.flow {
                Flow::Call(target) => Some(target),
                Flow::Jump(target) | Flow::Branch(target) => Some(target).filter(|it| !function.contains(it)),
                _ => None,
            });
            let name = target.and_then(|target| self.program.symbols.name(target)).map(|name| demangle(name).into());
            let end = address.saturating_add(length.max(1) as u64);
            listing.push((address..end, text, name));
            address = end;
        }
        Ok(listing)
    }
}

fn holding(functions: &[Range<u64>], address: u64) -> Option<usize> {
    let index = functions.partition_point(|function| function.start <= address).checked_sub(1)?;
    functions[index].contains(&address).then_some(index)
}

/// Starts, each with the furthest that its function can reach.
fn declared(elf: &Elf<'_>, symbols: &Symbols) -> Vec<(u64, Witness, u64)> {
    let code = Vec::from_iter(elf.sections.iter().filter(|section| section.is_executable()));
    let named = symbols.extents().filter(|&(start, ..)| elf.can_call(Address(start)));
    let named = named.filter_map(|(start, size, is_stub)| {
        if size != 0 {
            return Some((start, Witness::SizedSymbol, start.saturating_add(size)));
        }
        let extents = code.iter().map(|section| section.address.0..section.address.0.saturating_add(section.size));
        let end = extents.into_iter().find(|section| section.contains(&start))?.end;
        Some((start, if is_stub { Witness::Stub } else { Witness::Label }, end))
    });
    let frames = Frames::read(elf).unwrap_or_default();
    named.chain(frames.fdes.iter().map(|fde| (fde.start, Witness::UnwindRecord, fde.end))).collect()
}

/// A claim that lies within a better one is dropped. Any other ends the one before it.
fn settle(claims: &mut [(u64, Witness, u64)]) -> Vec<Range<u64>> {
    claims.sort_unstable();
    let mut functions: Vec<Range<u64>> = Vec::new();
    let mut last_witness = Witness::Label;
    for &(start, witness, end) in claims.iter().filter(|&&(start, _, end)| start < end) {
        if let Some(last) = functions.last_mut().filter(|last| start < last.end) {
            let is_open = matches!(last_witness, Witness::Stub | Witness::Label);
            if start == last.start || !is_open && witness >= last_witness {
                continue;
            }
            last.end = start;
        }
        functions.push(start..end);
        last_witness = witness;
    }
    functions
}
