//! As much of each CPU as it takes to follow control, and to tell which instructions depend on their address.

mod aarch64;
mod riscv64;
#[cfg(test)]
mod tests;
mod x86_64;

use std::num::NonZeroU64;

pub use aarch64::AArch64;
pub use riscv64::RiscV64;
pub use x86_64::X86_64;

pub trait Cpu: Send {
    const DWARF_STACK_POINTER: u64;

    /// Decodes the instruction at the front of `bytes`.
    fn decode(bytes: &[u8], address: u64) -> Option<Instruction>;

    /// Does so for added code, of which `room` bytes belong together. It also says how the stack grows, and takes a few
    /// instructions as one where they make a long branch or put an address together.
    fn decode_added(bytes: &[u8], room: usize, address: u64) -> Option<Instruction>;

    /// If the front of `new` has the effect of `old`, which reads the program counter, how many bytes that takes.
    fn restates(old: Located<'_>, new: Located<'_>) -> Option<usize>;

    fn opposite(condition: u32) -> Option<u32>;

    /// The kinds of indirect branch that may land at the front of `bytes`, one to a bit.
    fn branch_mark(bytes: &[u8]) -> u8;

    /// Where the indirect call or jump in `code` finds its target.
    fn operand(code: Located<'_>) -> Option<Operand> {
        Some(Operand::Encoded(code.bytes.iter().fold(0, |word, &byte| word << 8 | u32::from(byte))))
    }

    /// Whether the indirect call or jump in `bytes` may land anywhere.
    fn is_unchecked(_bytes: &[u8]) -> bool {
        false
    }

    /// Whether a jump or call, as [`Self::decode_added`] took it, is made by a return instruction.
    fn ends_in_return(_bytes: &[u8]) -> bool {
        false
    }

    /// Whether an instruction changes nothing but registers and the free part of the stack, so that an entry jump may
    /// come after it, and the copy run it again.
    fn may_repeat(_bytes: &[u8]) -> bool {
        false
    }

    /// The length of an instruction at the front of `bytes` by which a PLT stub tells the loader its number, or 0.
    fn stub_number_length(_bytes: &[u8]) -> u64 {
        0
    }

    /// What added code does towards testing an indirect target.
    fn effect(_code: Located<'_>) -> Effect {
        Effect::Other
    }

    /// The condition that holds after [`Effect::Compare`] if the two are equal.
    const EQUAL: Option<u32> = None;
}

#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

/// Is two words, so that it stays in registers. With a field for each fact, copying it took a third of all the time.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    /// Where a direct branch goes, or what [`Flow::Relative`] refers to.
    pub target: u64,
    facts: NonZeroU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Does nothing.
    Idle,
    /// Enters the kernel, which may or may not go on at the next instruction.
    Trap,
    /// Goes on to the next instruction, but depends on its own address.
    Relative,
    Jump,
    Branch,
    Call,
    /// A return is one too.
    IndirectJump,
    IndirectCall,
}

impl Instruction {
    #[inline]
    fn new(length: u8, flow: Flow) -> Self {
        Self { target: 0, facts: NonZeroU64::MIN | (flow as u64) << 4 | u64::from(length) << 8 }
    }

    #[inline]
    fn to(self, target: u64) -> Self {
        Self { target, ..self }
    }

    #[inline]
    fn growing(self, growth: i16) -> Self {
        Self { facts: self.facts | u64::from(growth.cast_unsigned()) << 16, ..self }
    }

    #[inline]
    fn with(self, detail: u32) -> Self {
        Self { facts: self.facts | u64::from(detail) << 32, ..self }
    }

    #[inline]
    pub fn flow(self) -> Flow {
        use Flow::*;
        match self.facts.get() as u8 >> 4 {
            0 => Next,
            1 => Idle,
            2 => Trap,
            3 => Relative,
            4 => Jump,
            5 => Branch,
            6 => Call,
            7 => IndirectJump,
            _ => IndirectCall,
        }
    }

    #[inline]
    pub fn length(self) -> u8 {
        (self.facts.get() >> 8) as u8
    }

    /// How far it lowers the stack pointer, if it is added code.
    #[inline]
    pub fn growth(self) -> i16 {
        (self.facts.get() >> 16) as i16
    }

    /// What a branch tests, or a call's link register.
    #[inline]
    pub fn detail(self) -> u32 {
        (self.facts.get() >> 32) as u32
    }

    #[inline]
    pub fn end(self, address: u64) -> u64 {
        address.wrapping_add(self.length().into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(u8),
    Number(u64),
    /// The word at this address of the file.
    Slot(u64),
    /// The word at this distance from the stack pointer, with whatever else `form` adds.
    Stack {
        form: u32,
        displacement: i64,
    },
    Memory {
        form: u32,
        displacement: i64,
    },
    /// Known only by the bits of the instruction that uses it.
    Encoded(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Load {
        to: u8,
        from: Operand,
    },
    /// Puts an address of the file in a register.
    Address {
        to: u8,
        address: u64,
    },
    Compare(Operand, Operand),
    /// Something else that leaves the flags alone.
    KeepsFlags,
    Other,
}

fn word_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().map(|&word| u32::from_le_bytes(word))
}

fn field(word: u32, low: u32, count: u32) -> u32 {
    word >> low & !(!0 << count)
}

fn signed_field(word: u32, low: u32, count: u32) -> i64 {
    crate::cursor::signed((word >> low).into(), count)
}
