//! One sample of every form of instruction in libc and libm, against objdump.
//!
//! Disassemblers choose different aliases for one instruction. So our text is assembled again, and objdump must read
//! the result as it reads the original.

use std::collections::BTreeMap;

use bolt_web_isa::x86_64::X86_64;
use bolt_web_isa::{Decode, for_machine};
use bolt_web_tests::{Cpu, Sandbox, sandbox};

/// Each sample is assembled into a slot of this size.
const SLOT: u64 = 32;

struct Line {
    address: u64,
    bytes: Vec<u8>,
    text: String,
    /// Where it branches, or the address that it forms from its own.
    target: Option<u64>,
}

fn objdump(sandbox: &Sandbox, cpu: Cpu, files: &str) -> Vec<Line> {
    let syntax = if cpu == Cpu::X86_64 { "-M intel --insn-width=16" } else { "" };
    let listing = sandbox.run(&format!("{} -dz -j .text {syntax} {files}", cpu.tool("objdump")));
    let parse = |line: &str| {
        let (address, rest) = line.split_once(":\t")?;
        let (words, text) = rest.split_once('\t')?;
        let bytes = words
            .split_whitespace()
            .flat_map(|word| u32::from_str_radix(word, 16).unwrap().to_le_bytes().into_iter().take(word.len() / 2));
        let text = text.split(" # ").next()?.split("//").next()?.trim();
        let (text, target) = match text.split_once(" <").and_then(|(text, _)| text.rsplit_once([' ', ',', '\t'])) {
            Some((text, target)) => (text, u64::from_str_radix(target, 16).ok()),
            None => (text, None),
        };
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(Line { address: u64::from_str_radix(address.trim(), 16).ok()?, bytes: bytes.collect(), text, target })
    };
    listing.lines().filter_map(parse).collect()
}

/// The mnemonic, the length, and the operands without their numbers.
fn form(line: &Line) -> String {
    let (mnemonic, operands) = line.text.split_once(' ').unwrap_or((&line.text, ""));
    let words = operands.split_inclusive(|character: char| !character.is_ascii_alphanumeric()).map(|word| {
        let is_number =
            |character: char| character.is_ascii_digit() || word.starts_with("0x") && character.is_alphanumeric();
        word.replace(is_number, "")
    });
    format!("{mnemonic} {} {}", line.bytes.len(), words.collect::<String>())
}

/// Our text, as an assembler takes it at any address.
fn source(cpu: Cpu, line: &Line) -> String {
    let machine = [62, 183, 243][cpu as usize];
    let (length, text) = for_machine!(machine, I => I::disassemble(&line.bytes, line.address)).unwrap();
    // objdump joins `fwait` to the instruction after it.
    if text == "wait" && length < line.bytes.len() {
        return format!("fwait; {}", X86_64::disassemble(&line.bytes[1..], 0).1);
    }
    assert_eq!(length, line.bytes.len(), "{text} for {}", line.text);
    // Vector instructions of variable length are shown as numbers.
    let is_sve = cpu == Cpu::AArch64 && line.bytes[3] & 0x1e == 0x04;
    assert!(is_sve || !text.starts_with('.'), "{text} for {}", line.text);
    let Some(target) = line.target else { return text };
    let before = text.strip_suffix(&format!("{target:#x}"));
    before.unwrap_or_else(|| panic!("{text} for {} {target:#x}", line.text)).to_owned() + "."
}

fn check(cpu: Cpu, folder: &str, preamble: &str, least_forms: usize) {
    let sandbox = sandbox!();
    let mut samples: BTreeMap<String, Line> = BTreeMap::new();
    for line in objdump(&sandbox, cpu, &format!("{folder}/libc.so.6 {folder}/libm.so.6")) {
        samples.entry(form(&line)).or_insert(line);
    }
    samples.retain(|_, line| !line.text.starts_with('.') && !is_padding(&line.text));
    assert!(samples.len() > least_forms, "{}", samples.len());
    let slots = (0..)
        .zip(samples.values())
        .map(|(slot, line)| format!(".org {}\nslot{slot}: {}\n", slot * SLOT, source(cpu, line)));
    sandbox.write("ours.s", preamble.to_owned() + "\n" + &slots.collect::<String>());
    sandbox.run(&format!("{} ours.s -o ours.o", cpu.tool("as")));
    let again = objdump(&sandbox, cpu, "ours.o");
    let again = again.iter().filter(|line| line.address % SLOT == 0);
    let wrong: Vec<String> = (samples.values().zip(again))
        .filter(|(original, again)| meaning(&original.text) != meaning(&again.text))
        .map(|(original, again)| format!("{}  |  {}  |  {}", original.text, source(cpu, original), again.text))
        .collect();
    assert!(wrong.is_empty(), "objdump, ours, and ours assembled:\n{}", wrong.join("\n"));
}

/// A displacement or shift of zero has two encodings, and so has an exchange.
fn meaning(text: &str) -> Vec<String> {
    let text = text.replace("+0x0]", "]").replace(" #0]", "]");
    let mut words: Vec<String> = text.split([' ', ',']).map(str::to_owned).collect();
    if text.starts_with("xchg") {
        words.sort();
    }
    words
}

/// An assembler chooses its own prefixes for these.
fn is_padding(text: &str) -> bool {
    text.contains("nop ") || text == "xchg ax,ax"
}

#[test]
fn x86_64_reads_as_in_objdump() {
    check(Cpu::X86_64, "/usr/lib/x86_64-linux-gnu", ".intel_syntax noprefix", 2000);
}

#[test]
fn aarch64_reads_as_in_objdump() {
    check(Cpu::AArch64, "/usr/aarch64-linux-gnu/lib", ".arch armv8.5-a+memtag+sve", 500);
}

#[test]
fn riscv64_reads_as_in_objdump() {
    check(Cpu::RiscV64, "/usr/riscv64-linux-gnu/lib", ".option norelax", 500);
}
