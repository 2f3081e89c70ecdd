//! What AArch64 and RISC-V share: probes made of a few register-to-register steps.
//!
//! Both CPUs reach memory only through a register, call through a link register, and have no red zone. So each
//! supplies the steps of [`LoadStore`], and `Probe` and `Dispatch` are written once on top of them. No step changes a
//! condition flag, so no probe ever has flags to save.

mod emit;
mod flags;
mod frame;
#[cfg(test)]
pub mod testing;

pub use frame::Frame;

use crate::{
    Code, Condition, Decode, Emit, Flow, Instruction, Label, Memory, Operation, Original, Reference, Register,
    Registers, Target, Traits,
};

/// The steps that probes are made of.
pub trait LoadStore: Decode + Emit {
    /// Registers to borrow, best first. No callee preserves these, so no unwind rule describes their values.
    const SPILLABLE: &'static [Register];
    /// What a call to the runtime saves, from the stack pointer up: its two arguments first, the link register last.
    const RUNTIME_FRAME: &'static [Register];
    /// How many registers [`Self::increment`] takes.
    const INCREMENT_REGISTERS: usize;
    /// No probe touches these, whatever liveness says of them.
    const RESERVED: Registers;
    /// Indirect jumps avoid these, as the CPU would predict a return.
    const RETURN_HINTS: Registers;

    /// The register through which an indirect call or jump goes, and what it adds to it.
    fn transfer_operand(original: Original) -> (Register, i16);

    /// As [`crate::Flags::is_quiet`].
    fn only_computes(instruction: &[u8]) -> bool;

    /// Lowers the stack pointer by [`frame_size`] and stores `registers` from there up.
    fn push(code: &mut Code, registers: &[Register]);
    /// Undoes [`Self::push`]. The link register no longer counts as saved once it is loaded.
    fn pop(code: &mut Code, registers: &[Register]);

    fn constant(code: &mut Code, to: Register, value: u32);
    /// Loads the value of a target that is a 32-bit number.
    fn number(code: &mut Code, to: Register, target: Target);
    fn address(code: &mut Code, to: Register, target: Target);
    fn load_byte(code: &mut Code, to: Register, target: Target);
    fn store_byte(code: &mut Code, value: Register, address: Register);
    fn load_word(code: &mut Code, to: Register, target: Target);
    /// Loads the signed 32-bit entry at `table + (index << shift)`. A negative `shift` goes to the right.
    fn load_entry(code: &mut Code, to: Register, table: Register, index: Register, shift: i8);

    fn add(code: &mut Code, to: Register, left: Register, right: Register);
    /// `offset` comes from [`Self::transfer_operand`].
    fn add_offset(code: &mut Code, to: Register, from: Register, offset: i16);
    fn subtract(code: &mut Code, to: Register, left: Register, right: Register);
    /// Keeps the low `bits` of `from`: 1 to 32 of them.
    fn low_bits(code: &mut Code, to: Register, from: Register, bits: u8);
    /// Atomically adds one to the 64-bit word that `registers[0]` points at, overwriting the other registers.
    fn increment(code: &mut Code, registers: &[Register]);

    fn is_zero(register: Register) -> Condition;
    /// May overwrite `scratch`, which holds one of the two values.
    fn jump_if_different(code: &mut Code, scratch: Register, other: Register, label: Label);
    /// Jumps unless `value` is below `limit`, both unsigned.
    fn jump_unless_below(code: &mut Code, value: Register, limit: u32, scratch: Register, label: Label);
    /// Jumps to the address in `register`. Any branch mark that would have done for `original` does for this.
    fn jump_like(code: &mut Code, original: Original, register: Register);

    /// Does so for a jump table, whose targets have only the branch marks that the original needed.
    fn jump_to_case(code: &mut Code, original: Original, register: Register) {
        Self::jump_like(code, original, register);
    }
    /// Lets [`Self::jump_like`] land here.
    fn accept_jump(code: &mut Code);
    /// May overwrite the registers of [`Self::RUNTIME_FRAME`], but for the arguments.
    fn call_runtime(code: &mut Code, function: Target);
}

/// The stack pointer stays a multiple of 16.
pub fn frame_size(registers: &[Register]) -> i16 {
    registers.len().next_multiple_of(2) as i16 * 8
}

/// The `count` bits of `word` from bit `low` up.
pub const fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

/// Reads the low `count` bits of `value` as a signed number.
pub const fn signed(value: u32, count: u32) -> i64 {
    ((value << (32 - count)) as i32 >> (32 - count)) as i64
}

/// The 32-bit words at the front of `bytes`.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
}

pub fn write_words(out: &mut [u8], words: &[u32]) {
    out.as_chunks_mut().0.iter_mut().zip(words).for_each(|(slot, word)| *slot = word.to_le_bytes());
}

/// Writes two instructions that one fixup completes.
pub fn fixup_pair(code: &mut Code, pair: [u32; 2], kind: u8, target: Target) {
    code.fixup(pair.map(u32::to_le_bytes).as_flattened(), kind, target);
}

/// Sets the bits of `fields` in the words at the front of `out`.
pub fn fill_fields(out: &mut [u8], fields: &[u32]) {
    for (slot, field) in out.as_chunks_mut().0.iter_mut().zip(fields) {
        *slot = (u32::from_le_bytes(*slot) | field).to_le_bytes();
    }
}

/// The directive that stands for bytes which are not a whole instruction.
pub fn stray_bytes(bytes: &[u8]) -> (usize, String) {
    let listed: Vec<String> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
    (bytes.len(), format!(".byte {}", listed.join(", ")))
}

/// `to = base + (index << shift) + displacement`.
pub fn sum(to: Register, base: Option<Register>, index: Option<Register>, shift: u32, displacement: i64) -> Operation {
    Operation::Sum { to, sum: Memory { base, index, narrow_index: false, shift: shift as u8, displacement } }
}

impl Instruction {
    pub(crate) fn reading(self, registers: Registers) -> Self {
        Self { reads: self.reads | registers, ..self }
    }

    pub(crate) fn killing(self, registers: Registers) -> Self {
        Self { writes: self.writes | registers, kills: self.kills | registers, ..self }
    }

    /// For registers that it may read and may write.
    pub(crate) fn updating(self, registers: Registers) -> Self {
        Self { writes: self.writes | registers, ..self.reading(registers) }
    }

    pub(crate) fn flowing(self, flow: Flow) -> Self {
        Self { flow, ..self }
    }

    pub(crate) fn marked(self, traits: Traits) -> Self {
        Self { traits: self.traits | traits, ..self }
    }

    /// For an instruction that makes `reference` from the program counter.
    pub(crate) fn relative(self, reference: Reference) -> Self {
        Self { reference, ..self.marked(Traits::POSITION_DEPENDENT) }
    }
}

/// Registers 0 to `N - 1`, for a CPU whose DWARF numbers are those of its encodings.
pub const fn numbered<const N: usize>() -> [Register; N] {
    let mut registers = [Register(0); N];
    let mut number = 0;
    while number < N {
        registers[number] = Register(number as u8);
        number += 1;
    }
    registers
}
