//! Borrowing registers and flags for a probe, and giving them back.
//!
//! Leaf functions keep data in the 128 bytes below the stack pointer, the red zone, so a probe steps over those before
//! it pushes anything. `popf` is slow, so flags are kept in ax where possible: `lahf` takes all but overflow, `seto`
//! takes that, and adding 0x7f to its 0 or 1 brings it back.

use super::encoding::{Operand, at, wide};
use super::{R11, RAX, RCX, RDI, RDX, RSI, RSP};
use crate::{Code, Free, Register, Registers};

pub(super) const RED_ZONE: i16 = 128;

/// No callee preserves these, so no unwind rule describes their values.
const SPILLABLE: [Register; 9] = [RCX, RDX, RSI, RDI, R11, Register(8), Register(9), Register(10), RAX];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flags {
    Untouched,
    InAx,
    OnStack,
}

/// What a probe has borrowed. It depends only on the arguments of [`Self::plan`].
#[derive(Clone, Copy)]
pub(super) struct Frame<const N: usize> {
    pub registers: [Register; N],
    pushed: Registers,
    flags: Flags,
    /// How far it moves the stack pointer before it pushes.
    step: i16,
}

impl<const N: usize> Frame<N> {
    /// Finds `N` registers and makes the `flags` free to change. Registers in `free.keep` hold their values throughout.
    pub fn plan(free: Free, flags: Registers) -> Self {
        let mut taken = free.keep;
        let mut pushed = Registers::NONE;
        let flags = match () {
            () if free.dead.has_all(flags) => Flags::Untouched,
            () if taken.has(RAX) => Flags::OnStack,
            () => {
                taken |= RAX.into();
                pushed |= Registers::from(RAX) & !free.dead;
                Flags::InAx
            }
        };
        let registers = std::array::from_fn(|_| {
            let register = (free.dead & super::ABI.usable & !taken).first().unwrap_or_else(|| {
                let spilled = SPILLABLE.into_iter().find(|&register| !taken.has(register)).unwrap_or(RCX);
                pushed |= spilled.into();
                spilled
            });
            taken |= register.into();
            register
        });
        let words = pushed.0.count_ones() + u32::from(flags == Flags::OnStack);
        Self { registers, pushed, flags, step: if words > u32::from(free.is_before_call) { RED_ZONE } else { 0 } }
    }

    pub fn open(code: &mut Code, free: Free, flags: Registers) -> Self {
        let frame = Self::plan(free, flags);
        if frame.step != 0 {
            move_stack(code, frame.step);
        }
        frame.pushed.iter().for_each(|register| push_or_pop(code, 0x50, register, 8));
        match frame.flags {
            Flags::Untouched => {}
            Flags::InAx => code.bytes(&[0x9f, 0x0f, 0x90, 0xc0]),
            Flags::OnStack => {
                code.bytes(&[0x9c]);
                code.grew_stack(8);
            }
        }
        frame
    }

    pub fn depth(&self) -> i16 {
        let words = self.pushed.0.count_ones() as i16 + i16::from(self.flags == Flags::OnStack);
        self.step + 8 * words
    }

    pub fn close(&self, code: &mut Code) {
        match self.flags {
            Flags::Untouched => {}
            Flags::InAx => code.bytes(&[0x04, 0x7f, 0x9e]),
            Flags::OnStack => {
                code.bytes(&[0x9d]);
                code.grew_stack(-8);
            }
        }
        for register in (0..16).rev().map(Register).filter(|&register| self.pushed.has(register)) {
            push_or_pop(code, 0x58, register, -8);
        }
        if self.step != 0 {
            move_stack(code, -self.step);
        }
    }
}

/// Moves the stack pointer down, leaving the flags alone.
pub(super) fn move_stack(code: &mut Code, bytes: i16) {
    wide(code, 0x8d, RSP.0, Operand::Memory(at(RSP, (-bytes).into())));
    code.grew_stack(bytes);
}

fn push_or_pop(code: &mut Code, opcode: u8, register: Register, growth: i16) {
    code.bytes(&[0x41, opcode | register.0 & 7][usize::from(register.0 < 8)..]);
    code.grew_stack(growth);
}
