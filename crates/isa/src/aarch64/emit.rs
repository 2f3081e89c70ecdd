//! Moved instructions, and the steps of probes.

use super::branch::{self, BR, CALL, CBZ, GUARDED_CALL, TBZ_SIGN};
use super::{AArch64, ABI, BTI_C, BTI_J, BTI_JC, FLAGS, LINK, NOP, Word, X16, X17};
use crate::load_store::{Frame, LoadStore, bits, fill_fields, fixup_pair, frame_size, words};
use crate::{
    Branch, BranchForm, BranchKind, Code, Condition, Emit, Environment, Free, Label, Original, Register, Registers,
    Stack, Target,
};

pub(super) const ADR: u32 = 0x1000_0000;
pub(super) const ADRP: u32 = 0x9000_0000;
pub(super) const ADD_IMMEDIATE: u32 = 0x9100_0000;
const SUBTRACT_IMMEDIATE: u32 = 0xd100_0000;
const ADD: u32 = 0x8b00_0000;
const SUBTRACT: u32 = 0xcb00_0000;
const AND_NOT: u32 = 0x8a20_0000;
const EXCLUSIVE_OR: u32 = 0xca00_0000;
const UBFM: u32 = 0xd340_0000;
const MOVZ_LOW: u32 = 0x5280_0000;
const MOVK_HIGH: u32 = 0x72a0_0000;
const LOAD_BYTE: u32 = 0x3940_0000;
const STORE_BYTE: u32 = 0x3900_0000;
const LOAD: u32 = 0xf940_0000;
const LOAD_SIGNED_INDEXED: u32 = 0xb8a0_6800;
const LDXR: u32 = 0xc85f_7c00;
const STXR: u32 = 0xc800_7c00;
const STORE: u32 = 0xf900_0000;
const STORE_PAIR: u32 = 0xa900_0000;
const LOAD_PAIR: u32 = 0xa940_0000;
const PUSH: u32 = 0xf81f_0c00;
const POP: u32 = 0xf841_0400;
const PUSH_PAIR: u32 = 0xa980_0000;
const POP_PAIR: u32 = 0xa8c0_0000;

const SP: Register = Register(31);
/// Stands where an instruction has no such field, or fixed bits in its place.
const UNUSED: Register = Register(0);

/// The kinds of fixup. Those up to 4 are an `adrp` and a user whose offset counts units of `1 << kind` bytes.
const PAGE_AND_BYTES: u8 = 0;
const PAGE_AND_WORDS: u8 = 3;
const PAGE: u8 = 5;
const NUMBER: u8 = 6;

impl Emit for AArch64 {
    /// `brk #0`
    const TRAP: &'static [u8] = &0xd420_0000_u32.to_le_bytes();

    fn branch_forms(kind: BranchKind) -> &'static [BranchForm] {
        branch::forms(kind)
    }

    fn write_branch(out: &mut [u8], branch: &Branch, from: u64, to: u64, environment: Environment) {
        branch::write(out, branch, from, to, environment);
    }

    fn apply_fixup(out: &mut [u8], kind: u8, from: u64, to: u64) -> Option<()> {
        let fields = match kind {
            NUMBER => u32::try_from(to).ok().map(|number| [(number & 0xffff) << 5, number >> 16 << 5])?,
            PAGE => [page_field(from, to)?, 0],
            scale if to.is_multiple_of(1 << scale) => [page_field(from, to)?, (to as u32 & 0xfff) >> scale << 10],
            _ => return None,
        };
        fill_fields(out, &fields);
        Some(())
    }

    fn write_nops(out: &mut [u8]) {
        out.as_chunks_mut().0.fill(NOP.to_le_bytes());
    }

    fn condition(branch: Original) -> Condition {
        branch::condition(word_of(branch))
    }

    fn invert(condition: Condition) -> Option<Condition> {
        Some(branch::invert(condition))
    }

    fn branch_mark(original: Original) -> &'static [u8] {
        match word_of(original).0 {
            BTI_J => const { &BTI_J.to_le_bytes() },
            BTI_JC => const { &BTI_JC.to_le_bytes() },
            _ => const { &BTI_C.to_le_bytes() },
        }
    }

    fn relocate(code: &mut Code, original: Original) {
        let word = word_of(original);
        let to = Register(word.bits(0, 5) as u8);
        match () {
            // A Cortex-A53 may use a wrong address if an `adrp` near the end of a page is directly followed by a load
            // or store (erratum 843419). The linker saw to that for the old address only.
            () if word.is_address() && word.bit(31) => {
                fixup_pair(code, [ADRP | u32::from(to.0), NOP], PAGE, Target::Old(word.address(original.address)));
            }
            () if word.is_address() => Self::address(code, to, Target::Old(word.address(original.address))),
            () if word.is_literal() => load_literal(code, word, word.target(original.address, 5, 19)),
            () if word.is(0xfc00_0000, 0x9400_0000) => Self::address(code, LINK, Target::Old(original.end())),
            () => code.bytes(original.bytes),
        }
    }

    fn call(code: &mut Code, _: Original, target: Target, free: Free) {
        call(code, target, (free.dead & ABI.usable & !free.keep).first());
    }
}

impl LoadStore for AArch64 {
    const SPILLABLE: &'static [Register] =
        &[X16, X17, Register(15), Register(14), Register(13), Register(12), Register(11), Register(10), Register(9)];
    const RUNTIME_FRAME: &'static [Register] = &[Register(0), Register(1), X16, LINK];
    const INCREMENT_REGISTERS: usize = 3;
    const RESERVED: Registers = FLAGS.with(Register(18));
    const RETURN_HINTS: Registers = Registers::NONE;

    fn transfer_operand(original: Original) -> (Register, i16) {
        (Register(word_of(original).bits(5, 5) as u8), 0)
    }

    fn only_computes(instruction: &[u8]) -> bool {
        /// The mask and value of each class of ARMv8.0: `adr`, `add` with a constant, the other operations with one,
        /// logic and `add` on registers, `ccmp`, `csel`, `madd`, and `nop`.
        const CLASSES: [(u32, u32); 9] = [
            (0x1f00_0000, 0x1000_0000),
            (0x1f80_0000, 0x1100_0000),
            (0x1f00_0000, 0x1200_0000),
            (0x1f80_0000, 0x1300_0000),
            (0x1e00_0000, 0x0a00_0000),
            (0x3fe0_0410, 0x3a40_0000),
            (0x3fe0_0800, 0x1a80_0000),
            (0x7fe0_0000, 0x1b00_0000),
            (u32::MAX, NOP),
        ];
        words(instruction).all(|word| CLASSES.iter().any(|&(mask, value)| word & mask == value))
    }

    fn push(code: &mut Code, registers: &[Register]) {
        let size = frame_size(registers);
        let (low, high) = registers.split_at(registers.len().min(2));
        stack_access(code, low, PUSH, PUSH_PAIR | bits((-size / 8) as u32, 0, 7) << 15);
        code.grew_stack(size);
        stack_access(code, high, STORE | 2 << 10, STORE_PAIR | 2 << 15);
    }

    fn pop(code: &mut Code, registers: &[Register]) {
        let size = frame_size(registers);
        let (low, high) = registers.split_at(registers.len().min(2));
        stack_access(code, high, LOAD | 2 << 10, LOAD_PAIR | 2 << 15);
        if high.contains(&LINK) {
            code.stack(Stack { saved_link: None, ..code.current_stack() });
        }
        stack_access(code, low, POP, POP_PAIR | (size as u32 / 8) << 15);
        code.grew_stack(-size);
    }

    fn constant(code: &mut Code, to: Register, value: u32) {
        emit(code, MOVZ_LOW | (value & 0xffff) << 5, to, UNUSED, UNUSED);
        if value > 0xffff {
            emit(code, MOVK_HIGH | value >> 16 << 5, to, UNUSED, UNUSED);
        }
    }

    fn number(code: &mut Code, to: Register, target: Target) {
        fixup_pair(code, [MOVZ_LOW, MOVK_HIGH].map(|opcode| opcode | u32::from(to.0)), NUMBER, target);
    }

    fn address(code: &mut Code, to: Register, target: Target) {
        through_page(code, ADD_IMMEDIATE, to, to, PAGE_AND_BYTES, target);
    }

    fn load_byte(code: &mut Code, to: Register, target: Target) {
        through_page(code, LOAD_BYTE, to, to, PAGE_AND_BYTES, target);
    }

    fn store_byte(code: &mut Code, value: Register, address: Register) {
        emit(code, STORE_BYTE, value, address, UNUSED);
    }

    fn load_word(code: &mut Code, to: Register, target: Target) {
        through_page(code, LOAD, to, to, PAGE_AND_WORDS, target);
    }

    fn load_entry(code: &mut Code, to: Register, table: Register, index: Register, shift: i8) {
        if matches!(shift, 0 | 2) {
            return emit(code, LOAD_SIGNED_INDEXED | u32::from(shift == 2) << 12, to, table, index);
        }
        // The second operand of `add` can be shifted left or, with bit 22, right.
        emit(code, ADD | u32::from(shift < 0) << 22 | u32::from(shift.unsigned_abs()) << 10, to, table, index);
        emit(code, LOAD_SIGNED_INDEXED, to, to, Register(31));
    }

    fn add(code: &mut Code, to: Register, left: Register, right: Register) {
        emit(code, ADD, to, left, right);
    }

    fn add_offset(code: &mut Code, to: Register, from: Register, offset: i16) {
        let opcode = if offset < 0 { SUBTRACT_IMMEDIATE } else { ADD_IMMEDIATE };
        emit(code, opcode | u32::from(offset.unsigned_abs()) << 10, to, from, UNUSED);
    }

    fn subtract(code: &mut Code, to: Register, left: Register, right: Register) {
        emit(code, SUBTRACT, to, left, right);
    }

    fn low_bits(code: &mut Code, to: Register, from: Register, bits: u8) {
        emit(code, UBFM | u32::from(bits - 1) << 10, to, from, UNUSED);
    }

    /// An exclusive loop, as the first ARMv8 CPUs have no `stadd`.
    fn increment(code: &mut Code, registers: &[Register]) {
        const CBNZ_THREE_BACK: u32 = 0x35ff_ffa0;
        let (counter, value, failed) = (registers[0], registers[1], registers[2]);
        emit(code, LDXR, value, counter, UNUSED);
        Self::add_offset(code, value, value, 1);
        emit(code, STXR, value, counter, failed);
        emit(code, CBNZ_THREE_BACK, failed, UNUSED, UNUSED);
    }

    fn is_zero(register: Register) -> Condition {
        Condition(CBZ | u32::from(register.0))
    }

    fn jump_if_different(code: &mut Code, scratch: Register, other: Register, label: Label) {
        emit(code, EXCLUSIVE_OR, scratch, scratch, other);
        code.jump_if(branch::invert(Self::is_zero(scratch)), label);
    }

    /// Without flags: `value` is below `limit` if subtracting sets a top bit that was clear.
    fn jump_unless_below(code: &mut Code, value: Register, limit: u32, scratch: Register, label: Label) {
        if limit <= 0xfff {
            emit(code, SUBTRACT_IMMEDIATE | limit << 10, scratch, value, UNUSED);
        } else {
            Self::constant(code, scratch, limit);
            Self::subtract(code, scratch, value, scratch);
        }
        emit(code, AND_NOT, scratch, scratch, value);
        code.jump_if(Condition(TBZ_SIGN | u32::from(scratch.0)), label);
    }

    fn jump_like(code: &mut Code, _: Original, register: Register) {
        emit(code, BR, UNUSED, register, UNUSED);
    }

    /// Only a `br` through x16 or x17 may land on `bti c`. The original's register held nothing but its target.
    fn jump_to_case(code: &mut Code, original: Original, mut register: Register) {
        let (own, is_lenient) = (Self::transfer_operand(original).0, |register| ABI.linker_scratch.has(register));
        if code.environment.guarded && is_lenient(own) && !is_lenient(register) {
            Self::add_offset(code, own, std::mem::replace(&mut register, own), 0);
        }
        Self::jump_like(code, original, register);
    }

    fn accept_jump(code: &mut Code) {
        if code.environment.guarded {
            code.bytes(&BTI_J.to_le_bytes());
        }
    }

    fn call_runtime(code: &mut Code, function: Target) {
        call(code, function, Some(X16));
    }
}

/// The immediate of an `adrp` at `from` that gives the page of `to`.
pub(super) fn page_field(from: u64, to: u64) -> Option<u32> {
    let pages = (to & !0xfff).wrapping_sub(from & !0xfff) as i64 >> 12;
    (-1 << 20..1 << 20).contains(&pages).then(|| bits(pages as u32, 0, 2) << 29 | bits(pages as u32, 2, 19) << 5)
}

fn word_of(original: Original) -> Word {
    Word::at(original.bytes).expect("an instruction has four bytes")
}

fn encode(opcode: u32, rd: Register, rn: Register, rm: Register) -> u32 {
    opcode | u32::from(rm.0) << 16 | u32::from(rn.0) << 5 | u32::from(rd.0)
}

fn emit(code: &mut Code, opcode: u32, rd: Register, rn: Register, rm: Register) {
    code.bytes(&encode(opcode, rd, rn, rm).to_le_bytes());
}

/// Puts the page of `target` in `page`, and gives the rest of its address to the instruction `opcode`.
fn through_page(code: &mut Code, opcode: u32, to: Register, page: Register, kind: u8, target: Target) {
    fixup_pair(code, [ADRP | u32::from(page.0), encode(opcode, to, page, UNUSED)], kind, target);
}

fn stack_access(code: &mut Code, registers: &[Register], single: u32, pair: u32) {
    match *registers {
        [] => {}
        [only] => emit(code, single, only, SP, UNUSED),
        [first, second, ..] => emit(code, pair | u32::from(second.0) << 10, first, SP, UNUSED),
    }
}

fn call(code: &mut Code, target: Target, scratch: Option<Register>) {
    code.branch(if code.environment.guarded { GUARDED_CALL } else { CALL }, target, scratch);
}

/// Reads the literal where it always was: it may be written to, or relocated.
fn load_literal(code: &mut Code, word: Word, address: u64) {
    let (opcode, scale) = match (word.bit(26), word.bits(30, 2)) {
        (false, 0) => (0xb940_0000, 2),
        (false, 1) => (LOAD, 3),
        (false, 2) => (0xb980_0000, 2),
        // A prefetch.
        (false, _) => (0xf980_0000, 3),
        (true, 0) => (0xbd40_0000, 2),
        (true, 1) => (0xfd40_0000, 3),
        (true, _) => (0x3dc0_0000, 4),
    };
    let to = Register(word.bits(0, 5) as u8);
    let is_general = !word.bit(26) && word.bits(30, 2) != 3 && to != Register(31);
    let frame = Frame::open::<AArch64>(code, Free::default(), usize::from(!is_general));
    let base = frame.registers().first().copied().unwrap_or(to);
    if address.is_multiple_of(1 << scale) {
        through_page(code, opcode, to, base, scale, Target::Old(address));
    } else {
        AArch64::address(code, base, Target::Old(address));
        emit(code, opcode, to, base, UNUSED);
    }
    frame.close::<AArch64>(code);
}
