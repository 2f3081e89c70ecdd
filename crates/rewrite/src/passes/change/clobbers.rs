//! Which registers a call of a function may change.
//!
//! The calling convention lets a callee overwrite about half of them. But gcc's `-fipa-ra`, which `-O2` turns on, keeps
//! values in whichever of those a callee of the same source file does not really touch:
//!
//! ```text
//!     twice:  lea (%rdi,%rdi), %eax        caller:  mov %esi, %edx
//!             ret                                   call twice          edx is still needed
//! ```
//!
//! So a replacement must restore what the old function and its callees left alone. A function that calls through a
//! pointer or the PLT may change everything, and its callers know that.

use std::ops::Range;

use bolt_web_analysis::{IndirectJump, Onward};
use bolt_web_elf::Address;
use bolt_web_isa::{Flow, Instruction, Isa, Reference, Registers, VectorUse};
use rustc_hash::FxHashSet;

use super::functions::Functions;
use super::link::{Area, LinkedCode};

/// How much of the code that a call runs was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sight {
    #[default]
    All,
    /// Not all, though its compiler may have known it all.
    Unsure,
    /// It calls code that its compiler could not see either.
    Open,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clobbers {
    pub sight: Sight,
    pub general: Registers,
    /// `None` if no instruction has to do with them.
    pub vectors: Option<VectorUse>,
    /// Some of the code is the file's, rather than added.
    pub enters_file: bool,
}

impl Clobbers {
    pub fn may_use_vectors(&self) -> bool {
        self.sight != Sight::All || self.vectors.is_some()
    }

    /// Whether it might fault on a stack that is aligned only to a word. Where a call pushes the return address, gcc
    /// leaves it so for a callee that it knows has no need of more (`-fipa-stack-alignment`).
    pub fn needs_aligned_stack<I: Isa>(&self) -> bool {
        I::ABI.entry_frame_size != 0 && self.may_use_vectors()
    }

    /// Whether it leaves alone the vector registers that `other` does.
    pub fn has_vectors_within(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|clobbers| clobbers.vectors.unwrap_or_default());
        self.sight == Sight::All && !own.is_wide && own.written & !other.written == 0
    }
}

/// The file's code, and the user's as a trial has linked it.
pub(super) struct Tracer<'a> {
    pub functions: &'a Functions<'a>,
    pub added: &'a LinkedCode,
    /// Addresses that the trial gave to the old functions, which it might not have reached.
    pub stand_ins: &'a dyn Fn(u64) -> Option<u64>,
    /// The functions that are replaced with nothing preserved, as the file has no direct call of them.
    pub unguarded: FxHashSet<u64>,
    /// A call through a TLS descriptor preserves every register, and compilers count on that.
    pub has_tls_descriptors: bool,
}

impl Tracer<'_> {
    fn decode<I: Isa>(&self, address: u64) -> Option<(Instruction, &[u8])> {
        let (elf, added) = (self.functions.image.elf, self.added.range(Area::Code));
        let code = match added.contains(&address) {
            true => &self.added.bytes(Area::Code)[(address - added.start) as usize..],
            false => elf.bytes_at(Address(address)).filter(|_| elf.can_call(Address(address)))?,
        };
        I::decode(code, address).map(|instruction| (instruction, &code[..instruction.length.into()]))
    }

    pub fn clobbers<I: Isa>(&self, start: u64) -> Clobbers {
        let (mut found, mut pending, mut seen) = (Clobbers::default(), vec![start], FxHashSet::default());
        while let Some(address) = pending.pop().filter(|_| found.sight != Sight::Open) {
            if self.unguarded.contains(&address) {
                found.sight = Sight::Unsure;
            }
            let address = (self.stand_ins)(address).unwrap_or(address);
            if !seen.insert(address) {
                continue;
            }
            let Some((instruction, bytes)) = self.decode::<I>(address) else {
                found.sight = Sight::Unsure;
                continue;
            };
            found.enters_file |= !self.added.range(Area::Code).contains(&address);
            found.general |= instruction.writes & I::CONVENTION.caller_saved;
            if let Some(VectorUse { written, is_wide }) = I::vector_use(bytes) {
                let vectors = found.vectors.get_or_insert_default();
                (vectors.written, vectors.is_wide) = (vectors.written | written, vectors.is_wide | is_wide);
            }
            let next = address + u64::from(instruction.length);
            match instruction.flow {
                // What an earlier patch put in the way changes no more than the code behind it.
                Flow::Jump(to) | Flow::Call(to) if self.functions.image.is_thunk(to) => {
                    pending.push(next);
                }
                Flow::Jump(to) => pending.push(to),
                Flow::Branch(to) | Flow::Call(to) => pending.extend([next, to]),
                Flow::Next | Flow::SystemCall => pending.push(next),
                Flow::Return | Flow::Trap => {}
                Flow::IndirectJump => {
                    found.sight = found.sight.max(self.follow_jump(address, instruction, &mut pending))
                }
                Flow::IndirectCall => {
                    found.sight = if self.has_tls_descriptors { Sight::Unsure } else { Sight::Open };
                    pending.push(next);
                }
            }
        }
        found
    }

    fn follow_jump(&self, address: u64, jump: Instruction, pending: &mut Vec<u64>) -> Sight {
        let Some((unit, block)) = self.functions.block_holding(address) else { return Sight::Open };
        match unit.jump_of(block) {
            Some(IndirectJump::Table(table)) => {
                let blocks = table.targets.iter().filter_map(|&onward| match onward {
                    Onward::Block(block) => Some(unit.block(block).address),
                    Onward::Outside(address) => Some(address),
                    Onward::Unexpected(_) => None,
                });
                pending.extend(blocks);
                Sight::All
            }
            _ if matches!(jump.reference, Reference::Access(_)) => Sight::Open,
            _ => Sight::Unsure,
        }
    }

    /// Whether `function` has an integer result, and a floating-point one, by this evidence: it returns with a
    /// value in that register which nothing has used. An old function that returns its argument shows no sign of one.
    pub fn shows_results<I: Isa>(&self, function: Range<u64>) -> (bool, bool) {
        let (register, vector) = (I::CONVENTION.results[0], 1 << I::CONVENTION.vector_results.0);
        let (mut shown, mut pending, mut seen) =
            ((false, false), vec![(function.start, false, false)], FxHashSet::default());
        while let Some(state @ (address, integer, floating)) = pending.pop() {
            let Some((instruction, bytes)) =
                self.decode::<I>(address).filter(|_| function.contains(&address) && seen.insert(state))
            else {
                continue;
            };
            let integer = instruction.kills.has(register) || integer && !instruction.reads.has(register);
            let floating = I::vector_use(bytes).map_or(floating, |vectors| vectors.written & vector != 0);
            let next = address + u64::from(instruction.length);
            match instruction.flow {
                Flow::Next => pending.push((next, integer, floating)),
                Flow::Jump(to) => pending.push((to, integer, floating)),
                Flow::Branch(to) => pending.extend([next, to].map(|to| (to, integer, floating))),
                Flow::Call(_) | Flow::IndirectCall | Flow::SystemCall => pending.push((next, false, false)),
                Flow::Return => shown = (shown.0 | integer, shown.1 | floating),
                Flow::IndirectJump | Flow::Trap => {}
            }
        }
        (shown.0 && register == I::ABI.arguments[0], shown.1)
    }
}
