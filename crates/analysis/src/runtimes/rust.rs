//! Rust, whose `Backtrace::capture` drops the frames up to its own, which it knows by its address. A copy's frame does
//! not match, and the backtrace would have extra frames.
//!
//! ```text
//! capture:  lea capture(%rip), %rsi;  call create
//! ```

use bolt_web_isa::{Decode, Flow, Memory, Operation};

use crate::{Block, Image, Unit};

pub(crate) const NAME: &str = "Rust's backtrace";
/// In both of Rust's manglings.
pub(super) const FIXED: super::FixedSymbols = (
    NAME,
    &[
        b"_ZN3std9backtrace9Backtrace7capture",
        b"_ZN3std9backtrace9Backtrace13force_capture",
        b"_9Backtrace7capture",
        b"_9Backtrace13force_capture",
    ],
);
/// `capture` is small.
const MOST_BLOCKS: usize = 63;

/// Whether `Backtrace` may be in the file, with no symbol to know it by.
pub(crate) fn has_unnamed_backtrace(image: &Image<'_>) -> bool {
    image.elf.symbols.is_empty() && super::holds!(image.elf, b"RUST_LIB_BACKTRACE")
}

/// Whether a small function hands its own address to another, as `capture` does.
pub(crate) fn passes_own_address<I: Decode>(image: &Image<'_>, unit: &Unit) -> bool {
    let passes = |block: &Block| {
        let (mut address, mut values) = (block.address, [None; 32]);
        while let Some(instruction) = I::decode(image.code_at(address), address) {
            if address == block.last_instruction() {
                // A function that calls itself through a register passes nothing.
                let arguments = I::ABI.usable & !instruction.reads;
                return arguments.iter().any(|register| values[usize::from(register.0)] == Some(unit.start()));
            }
            let sum = |memory: Memory| {
                let base = memory.base.map_or(Some(0), |base| values[usize::from(base.0)]);
                base.filter(|_| memory.index.is_none()).map(|base: u64| base.wrapping_add_signed(memory.displacement))
            };
            let (to, value) = match I::operation(&image.code_at(address)[..instruction.length.into()], address) {
                Operation::Sum { to, sum: memory } => (Some(to), sum(memory)),
                Operation::Load { to, from, width: 8, .. } => (Some(to), sum(from).and_then(|it| image.pointer_in(it))),
                _ => (None, None),
            };
            // Any other use rules it out: Chromium and Firefox store their own address when they post a task.
            for register in (instruction.reads | instruction.writes).iter() {
                values[usize::from(register.0)] = value.filter(|_| Some(register) == to);
            }
            address += u64::from(instruction.length);
            if address > block.last_instruction() {
                break;
            }
        }
        false
    };
    let mut calls =
        unit.blocks.iter().filter(|block| !matches!(block.flow, Flow::Next | Flow::Branch(_) | Flow::Return));
    unit.blocks.len() <= MOST_BLOCKS && calls.any(passes)
}
