//! The functions that a file declares.

use std::collections::BTreeMap;

use bolt_web_elf::{Elf, Symbol, abi};
use bolt_web_isa::{Decode, Traits};

use crate::Image;
use crate::rules::gaps::Evidence;
use crate::unit::is_frameless;

/// This much of an FDE's program is enough to give its first rows.
const OPENING_BYTES: usize = 96;

/// A function's start, as far as it is known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Start {
    pub declared_end: Option<u64>,
    pub fde: Option<u32>,
    pub fragment: bool,
    pub evidence: Evidence,
}

impl Start {
    pub const UNDECLARED: Self = Self { declared_end: None, fde: None, fragment: false, evidence: Evidence::Known };
}

/// Functions of the C and C++ libraries that do not return. A wrong name here costs counts, and never behaviour.
const NEVER_RETURN: [&[u8]; 20] = [
    b"_Exit",
    b"_Unwind_Resume",
    b"_ZSt9terminatev",
    b"__assert_fail",
    b"__chk_fail",
    b"__cxa_bad_cast",
    b"__cxa_call_unexpected",
    b"__cxa_rethrow",
    b"__cxa_throw",
    b"__fortify_fail",
    b"__longjmp_chk",
    b"__stack_chk_fail",
    b"_exit",
    b"_longjmp",
    b"abort",
    b"errx",
    b"exit",
    b"longjmp",
    b"pthread_exit",
    b"siglongjmp",
];

pub(crate) fn never_returns(name: &[u8]) -> bool {
    NEVER_RETURN.contains(&name) || name.starts_with(b"_ZSt") && name.get(6..14) == Some(b"__throw_")
}

pub(crate) fn function_symbols<'a>(elf: &Elf<'a>) -> impl Iterator<Item = Symbol<'a>> {
    elf.symbols.iter().chain(elf.dynamic_symbols.iter()).filter(|symbol| symbol.is_function() && symbol.is_defined())
}

/// The starts that FDEs give. One whose first row is not that of a function's entry is a fragment.
pub(crate) fn from_frames<I: Decode>(image: &Image<'_>) -> BTreeMap<u64, Start> {
    let fdes = image.frames.fdes.iter().zip(0..).filter(|(fde, _)| image.is_code(fde.start));
    let starts = fdes.map(|(fde, index)| {
        // A landing pad at offset 0 would mean none, so gcc puts a no-op before it, and describes the frame after that.
        let no_op = I::decode(image.code_at(fde.start), fde.start).filter(|it| it.traits.has(Traits::PADDING));
        let first = fde.start + no_op.map_or(0, |it| u64::from(it.length));
        let opening =
            crate::unwind::Fde { instructions: &fde.instructions[..fde.instructions.len().min(OPENING_BYTES)], ..*fde };
        let mut first_cfa = None;
        image.frames.cie(fde).for_each_row(&opening, |address, row| {
            first_cfa = Some(row.cfa).filter(|_| address <= first).or(first_cfa);
        });
        let fragment = first_cfa.is_some_and(|cfa| !is_frameless(cfa, &I::ABI));
        (fde.start, Start { declared_end: Some(fde.end), fde: Some(index), fragment, evidence: Evidence::Known })
    });
    starts.collect()
}

/// llvm-bolt splits a function in three, and `-fbasic-block-sections` into any number of parts and its landing pads.
fn is_part(name: &[u8]) -> bool {
    name.split(|&byte| byte == b'.').skip(1).any(|part| matches!(part, b"cold" | b"warm" | b"__part" | b"eh"))
}

/// What symbols and the loader's tables name: an address, a size or 0, and whether it is a fragment.
pub(crate) fn named(image: &Image<'_>) -> Vec<(u64, u64, bool)> {
    // clang gives its parts no type. An empty one has the address of whatever follows.
    let is_untyped_part = |it: &Symbol<'_>| it.kind == abi::STT_NOTYPE && it.size != 0 && is_part(it.name);
    let symbols = function_symbols(image.elf).chain(image.elf.symbols.iter().filter(is_untyped_part));
    let symbols = symbols.map(|symbol| (symbol.value, symbol.size, is_part(symbol.name)));
    let steps = image.elf.steps(image.relocations).into_iter();
    let steps = steps.filter_map(|step| step.function.address_or_resolver(image.elf));
    let mut named: Vec<_> = symbols.chain(steps.map(|address| (address.0, 0, false))).collect();
    named.retain(|&(address, ..)| image.is_code(address));
    named.sort_by_key(|&(address, size, _)| (address, std::cmp::Reverse(size)));
    named
}
