//! What the tests of both CPUs share. LLVM's disassembler is the oracle for decoding.

use std::io::Write;
use std::process::{Command, Stdio};

use object::{Object, ObjectSection};

use super::LoadStore;
use crate::testing::linked;
use crate::{
    Code, Decode, Distances, Environment, Flow, Free, Instruction, Registers, RuntimeSymbol, SiteSymbols, Target,
};

/// Where [`emitted`] puts its code, and where the original lay.
pub const NEW: u64 = 0x4000_0000;
pub const OLD: u64 = 0x10_0000;

/// Any counter, flag or key.
pub const DATA: Target = Target::symbol(1, 0);
const NUMBER: u8 = 2;

pub fn site(number: u32) -> SiteSymbols {
    SiteSymbols { key: DATA, counter: DATA, number: Target::symbol(NUMBER, number) }
}

/// An instruction as LLVM prints it.
#[derive(Debug)]
pub struct Line {
    pub address: u64,
    pub mnemonic: String,
    pub operands: String,
}

impl Line {
    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        self.operands.split(|c: char| !c.is_ascii_alphanumeric()).filter(|token| !token.is_empty())
    }

    pub fn last_number(&self) -> u64 {
        u64::from_str_radix(self.tokens().last().unwrap().trim_start_matches("0x"), 16).unwrap()
    }
}

fn pipe(program: &str, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let mut child = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{program}");
    output.stdout
}

/// LLVM's reading of `bytes`, which start at address 0. Leaves out what it does not know.
pub fn llvm_listing(format: &str, options: &[&str], bytes: &[u8]) -> Vec<Line> {
    let object = pipe("llvm-objcopy-19", &["-I", "binary", "-O", format, "-", "-"], bytes);
    let listing = pipe("llvm-objdump-19", &[&["-Dz", "-j.data", "--no-show-raw-insn", "-"], options].concat(), &object);
    let parse = |line: &str| {
        let mut fields = line.split(['<', '/']).next()?.splitn(3, '\t');
        let address = u64::from_str_radix(fields.next()?.trim().strip_suffix(':')?, 16).ok()?;
        let mnemonic = fields.next().filter(|mnemonic| !mnemonic.is_empty())?.trim().to_owned();
        Some(Line { address, mnemonic, operands: fields.next().unwrap_or("").trim().to_owned() })
    };
    String::from_utf8(listing).unwrap().lines().filter_map(parse).collect()
}

fn text_of(file: &[u8]) -> Vec<u8> {
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(file).unwrap();
    file.section_by_name(".text").unwrap().data().unwrap().to_vec()
}

pub fn assemble(options: &[&str], source: &str) -> Vec<u8> {
    text_of(&pipe("llvm-mc-19", &[&["-filetype=obj"], options].concat(), source.as_bytes()))
}

/// The code of the cross toolchain's C and C++ libraries.
pub fn library_code(cpu: &str) -> Vec<u8> {
    let text = |name| text_of(&std::fs::read(format!("/usr/{cpu}-linux-gnu/lib/{name}")).unwrap());
    ["libc.so.6", "libm.so.6", "libstdc++.so.6"].map(text).concat()
}

/// The oracle's view of an instruction's registers.
#[derive(Debug, Default)]
pub struct Use {
    pub reads: Registers,
    pub writes: Registers,
}

pub fn check_registers(ours: &Instruction, theirs: &Use, line: &Line) {
    let is_complete = ours.reads.has_all(theirs.reads) && ours.writes.has_all(theirs.writes);
    assert!(is_complete && theirs.writes.has_all(ours.kills), "{line:x?}: {ours:x?}, but {theirs:x?}");
}

pub fn is_tight(ours: &Instruction, theirs: &Use) -> bool {
    ours.reads == theirs.reads && ours.kills == theirs.writes
}

pub fn direct_target(instruction: &Instruction) -> Option<u64> {
    match instruction.flow {
        Flow::Jump(target) | Flow::Branch(target) | Flow::Call(target) => Some(target),
        _ => None,
    }
}

pub fn listing<I: Decode>(mut bytes: &[u8], mut address: u64) -> Vec<String> {
    let mut lines = Vec::new();
    while !bytes.is_empty() {
        let (length, text) = I::disassemble(bytes, address);
        lines.push(text);
        (bytes, address) = (&bytes[length..], address + length as u64);
    }
    lines
}

/// The text of what `write` emits at [`NEW`], far from the original and near the runtime.
pub fn emitted<I: LoadStore>(guarded: bool, write: impl FnOnce(&mut Code)) -> String {
    let functions = [RuntimeSymbol::Attach, RuntimeSymbol::Indirect, RuntimeSymbol::Event].map(RuntimeSymbol::target);
    let value = |target| match target {
        Target::Old(address) => address,
        Target::Symbol(symbol) if symbol.kind == NUMBER => symbol.index.into(),
        _ if functions.contains(&target) => NEW + 0x1000,
        _ => NEW + 0x2_0ff8,
    };
    let distances = Distances { to_old: 1 << 30, to_new: 1 << 18 };
    let bytes = linked::<I>(Environment { guarded, ..Environment::default() }, NEW, distances, value, write);
    listing::<I>(&bytes, NEW).join("; ")
}

pub fn dead(registers: u32) -> Free {
    Free { dead: Registers(registers), ..Free::default() }
}
