//! The entry point, `main`, and the functions that run before and after it.

use bolt_web_elf::{Elf, FileKind, RelocationMap, StepKind};
use bolt_web_isa::{Decode, Flow, Traits};

use super::is_code;
use super::sweep::Sweep;

/// What glibc, musl and uClibc hand `main` to.
const STARTERS: [&[u8]; 2] = [b"__libc_start_main", b"__uClibc_main"];
/// No C library's start-up code takes more bytes to get there.
const LONGEST_START: u64 = 256;

pub(super) fn steps(elf: &Elf<'_>, relocations: &RelocationMap) -> Vec<(u64, String)> {
    let name = |step: bolt_web_elf::Step| {
        let index = step.index.unwrap_or(0);
        let name = match step.kind {
            StepKind::Resolver => return None,
            StepKind::Entry => "_start".to_owned(),
            StepKind::Init => "_init".to_owned(),
            StepKind::Fini => "_fini".to_owned(),
            StepKind::PreinitArray => format!("preinit_array_{index}"),
            StepKind::InitArray => format!("init_array_{index}"),
            StepKind::FiniArray => format!("fini_array_{index}"),
        };
        Some((step.function.address(elf)?.0, name))
    };
    elf.steps(relocations).into_iter().filter_map(name).collect()
}

/// The code whose address is the first argument of a call in the start-up code.
pub(super) fn main<I: Decode>(elf: &Elf<'_>, relocations: &RelocationMap) -> Option<u64> {
    let uses_starter = || elf.dynamic_symbols.iter().any(|it| !it.is_defined() && STARTERS.contains(&it.name));
    if elf.kind() == FileKind::Library || elf.interpreter().is_some() && !uses_starter() {
        return None;
    }
    let entry = elf.header.entry.0;
    let main = first_argument::<I>(elf, relocations, entry, true)?;
    // A static glibc for AArch64 passes a jump to `main`, from within its start-up code.
    let mut at = main;
    while let Some(it) = I::decode(elf.bytes_at(bolt_web_elf::Address(at))?, at)
        && main.wrapping_sub(entry) < LONGEST_START
        && at - main <= 4
    {
        match it.flow {
            Flow::Jump(target) if it.length == 4 && is_code(elf, target) => return Some(target),
            _ if it.traits.has(Traits::PADDING | Traits::BRANCH_MARK) => at += u64::from(it.length),
            _ => break,
        }
    }
    Some(main)
}

/// musl's entry point leaves the work to a function in C, so with `may_descend` callees are searched too.
fn first_argument<I: Decode>(elf: &Elf<'_>, relocations: &RelocationMap, start: u64, may_descend: bool) -> Option<u64> {
    let mut sweep = Sweep::<I>::new(elf, relocations, start, LONGEST_START);
    loop {
        let argument = sweep.value(I::ABI.arguments[0]).filter(|&address| is_code(elf, address));
        let flow = sweep.next()?.flow;
        let found = match flow {
            Flow::Next | Flow::Branch(_) => continue,
            Flow::Call(callee) | Flow::Jump(callee) if argument.is_none() && may_descend => {
                first_argument::<I>(elf, relocations, callee, false)
            }
            Flow::Call(_) | Flow::Jump(_) | Flow::IndirectCall | Flow::IndirectJump => argument,
            Flow::Return | Flow::SystemCall | Flow::Trap => None,
        };
        // RISC-V first calls a routine that sets its global pointer.
        if found.is_some() || !may_descend || !matches!(flow, Flow::Call(_)) {
            return found;
        }
    }
}
