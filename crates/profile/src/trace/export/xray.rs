//! XRay's basic-mode log, and the ELF file from which `llvm-xray --instr_map` takes the names of its function ids.
//!
//! ```text
//! header  0 u16 version | 2 u16 type | 4 u32 clock flags | 8 u64 ticks a second | 16 unused
//! event   0 u16 0 | 2 u8 cpu | 3 u8 kind | 4 i32 id | 8 u64 time | 16 u32 tid | 20 u32 pid | 24 unused
//! sled    0 u64 address | 8 u64 function | 16 u8 kind | 17 u8 always instrument | 18 u8 version | 19 unused
//! ```
//!
//! llvm-xray stops at an exit that is not the top frame's, so the log is written from spans, each of which has both ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};

use bolt_web_elf::{Address, Header, Section, Symbol, abi};
use bolt_web_format::trace::EventKind;

use crate::export::object::{FORMAT, add_string, assemble, section};
use crate::trace::span::{Edge, edges};
use crate::trace::{Ending, Trace};
use crate::{Profile, Program};

const VERSION: u16 = 3;
const BASIC_MODE: u16 = 0;
const CONSTANT_AND_NONSTOP_CLOCK: u32 = 0b11;
const STRINGS: u32 = 1;
const TEXT: u16 = 2;

pub fn xray(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let mut record = Vec::new();
    let mut header = FORMAT.writer(&mut record);
    header.u16(VERSION).u16(BASIC_MODE).u32(CONSTANT_AND_NONSTOP_CLOCK).u64(1_000_000_000).u64(0).u64(0);
    out.write_all(&record)?;

    let (tids, origin) = (super::distinct_tids(trace), trace.start());
    let mut threads: Vec<_> = trace.threads.iter().map(|thread| edges(&thread.spans).map(event).peekable()).collect();
    // Each thread, by the time of its next event.
    let mut queue: BinaryHeap<_> =
        trace.threads.iter().zip(0..).map(|(thread, index)| Reverse((thread.start(), index))).collect();
    while let Some(Reverse((_, index))) = queue.pop() {
        let until = queue.peek().map_or(u64::MAX, |Reverse((time, _))| *time);
        let (events, tid, pid) = (&mut threads[index], tids[index], trace.threads[index].pid);
        while let Some((time, kind, id)) = events.next_if(|&(time, ..)| time <= until) {
            record.clear();
            // `llvm-xray convert` keeps times as doubles, too coarse for nanoseconds since 1970.
            FORMAT.writer(&mut record).u32((kind as u32) << 24).u32(id).u64(time - origin).u32(tid).u32(pid).u64(0);
            out.write_all(&record)?;
        }
        queue.extend(events.peek().map(|&(time, ..)| Reverse((time, index))));
    }
    Ok(())
}

fn event(edge: Edge<'_>) -> (u64, EventKind, u32) {
    let (time, kind, span) = match edge {
        Edge::Start(span) => (span.start, EventKind::Entry, span),
        Edge::End(span) if span.ending() == Ending::TailCall => (span.end, EventKind::Tail, span),
        Edge::End(span) => (span.end, EventKind::Exit, span),
    };
    (time, kind, span.function() as u32 + 1)
}

/// A file without code: one sled and one symbol for each id. It claims to be for x86-64, as llvm-xray refuses RISC-V.
pub fn xray_map(trace: &Trace, profile: &Profile, program: &Program) -> Vec<u8> {
    let (mut strings, mut symbols, mut sleds) = (vec![0], vec![0; FORMAT.symbol_size()], Vec::new());
    for (function, index) in trace.functions.iter().zip(1..) {
        let (address, name) = (function.address, program.raw_name(function.address));
        FORMAT.writer(&mut sleds).u64(address).u64(address).u64(1 << 8).u64(0);
        let symbol = Symbol {
            index,
            name: name.as_bytes(),
            name_offset: add_string(&mut strings, &name),
            value: address,
            size: profile.function_at(address).map_or(0, |index| profile.functions[index].size),
            kind: abi::STT_FUNC,
            binding: abi::STB_GLOBAL,
            other: 0,
            raw_section: TEXT,
            section: Some(TEXT.into()),
        };
        symbol.write(&mut FORMAT.writer(&mut symbols));
    }
    let text = Section {
        flags: abi::SHF_ALLOC | abi::SHF_EXECINSTR,
        address: Address(program.image.start),
        size: program.image.end - program.image.start,
        ..section(&mut strings, ".text", abi::SHT_NOBITS)
    };
    let entry_size = FORMAT.symbol_size() as u64;
    let symbol_table =
        Section { link: STRINGS, info: 1, entry_size, ..section(&mut strings, ".symtab", abi::SHT_SYMTAB) };
    let map = section(&mut strings, "xray_instr_map", abi::SHT_PROGBITS);
    let string_table = section(&mut strings, ".strtab", abi::SHT_STRTAB);
    let header =
        Header { file_type: abi::ET_EXEC, machine: abi::EM_X86_64, flags: Default::default(), ..program.header };
    assemble(&header, &[(string_table, &strings), (text, &[]), (symbol_table, &symbols), (map, &sleds)])
}
