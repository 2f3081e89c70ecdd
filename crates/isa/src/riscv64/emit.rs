//! Moved instructions, and the steps of probes.

use super::compressed::compress;
use super::encoding::*;
use super::{A0, A1, RA, RiscV64, SP, T0, T1, T2, T3, T4, T5, T6, ZERO, branch};
use crate::load_store::{LoadStore, fill_fields, fixup_pair, frame_size, signed};
use crate::{
    Branch, BranchForm, BranchKind, Code, Condition, Emit, Environment, Free, Label, Original, Register, Registers,
    Stack, Target,
};

const AMOADD_D: u32 = opcode(AMO, 3, 0);

/// The kinds of fixup: `auipc` or `lui`, and an instruction that adds the low 12 bits.
const RELATIVE: u8 = 0;
const NUMBER: u8 = 1;

impl Emit for RiscV64 {
    /// `c.ebreak`
    const TRAP: &'static [u8] = &[0x02, 0x90];

    fn branch_forms(kind: BranchKind) -> &'static [BranchForm] {
        branch::forms(kind)
    }

    fn write_branch(out: &mut [u8], branch: &Branch, from: u64, to: u64, _: Environment) {
        branch::write(out, branch, to.wrapping_sub(from) as i64);
    }

    fn apply_fixup(out: &mut [u8], kind: u8, from: u64, to: u64) -> Option<()> {
        let value = if kind == RELATIVE { to.wrapping_sub(from) } else { to } as i64;
        let fields = [u_type(0, ZERO, value), i_type(0, ZERO, ZERO, value)];
        (PAIR_REACH.0..=PAIR_REACH.1).contains(&value).then(|| fill_fields(out, &fields))
    }

    fn write_nops(out: &mut [u8]) {
        let (words, rest) = out.as_chunks_mut();
        words.fill(NOP.to_le_bytes());
        rest.as_chunks_mut().0.fill([0x01, 0x00]);
    }

    fn condition(branch: Original) -> Condition {
        branch::condition(word_of(branch))
    }

    fn invert(condition: Condition) -> Option<Condition> {
        Some(branch::invert(condition))
    }

    /// `lpad 0`, which takes any label.
    fn branch_mark(_: Original) -> &'static [u8] {
        const { &AUIPC.to_le_bytes() }
    }

    /// An `auipc` gets back its old value, so its users need no change, however many they are and wherever.
    fn relocate(code: &mut Code, original: Original) {
        let word = word_of(original);
        match word.major() {
            AUIPC => {
                Self::address(code, word.rd(), Target::Old(original.address.wrapping_add_signed(word.u_immediate())))
            }
            JAL => {}
            _ => return code.bytes(original.bytes),
        }
        if let Some(link) = link_of(original) {
            Self::address(code, link, Target::Old(original.end()));
        }
    }

    fn call(code: &mut Code, original: Original, target: Target, _: Free) {
        code.branch(BranchKind::Call(link_of(original)), target, None);
    }
}

impl LoadStore for RiscV64 {
    const SPILLABLE: &'static [Register] = &[T1, T3, T4, T5, T6, T2, Register(17), Register(16), Register(15)];
    const RUNTIME_FRAME: &'static [Register] = &[A0, A1, RA];
    const INCREMENT_REGISTERS: usize = 2;
    /// zero, sp, gp and tp.
    const RESERVED: Registers = Registers::of(&[ZERO, SP, Register(3), Register(4)]);
    const RETURN_HINTS: Registers = Registers::of(&[RA, T0]);

    fn transfer_operand(original: Original) -> (Register, i16) {
        let word = word_of(original);
        (word.rs1(), word.i_immediate() as i16)
    }

    fn only_computes(instruction: &[u8]) -> bool {
        let Some((word, _)) = Word::at(instruction) else { return false };
        // Extensions have taken the other values of the top bits.
        match (word.major(), word.funct3()) {
            (OP_IMM | OP_IMM_32, 1 | 5) => matches!((word.funct3(), word.bits(26, 6)), (_, 0) | (5, 0x10)),
            (OP | OP_32, funct3) => matches!((funct3, word.bits(25, 7)), (_, 0 | 1) | (0 | 5, 0x20)),
            (major, _) => matches!(major, OP_IMM | OP_IMM_32 | LUI | AUIPC),
        }
    }

    fn push(code: &mut Code, registers: &[Register]) {
        grow_stack(code, frame_size(registers));
        for (&register, slot) in registers.iter().zip(0..) {
            emit(code, s_type(SD, register, SP, 8 * slot));
        }
    }

    fn pop(code: &mut Code, registers: &[Register]) {
        for (&register, slot) in registers.iter().zip(0..) {
            emit(code, i_type(LD, register, SP, 8 * slot));
        }
        if registers.contains(&RA) {
            code.stack(Stack { saved_link: None, ..code.current_stack() });
        }
        grow_stack(code, -frame_size(registers));
    }

    fn constant(code: &mut Code, to: Register, value: u32) {
        if value < 0x800 {
            return emit(code, i_type(ADDI, to, ZERO, value.into()));
        }
        emit(code, u_type(LUI, to, value.into()));
        emit(code, i_type(ADDIW, to, to, signed(value, 12)));
        if value >= 1 << 31 {
            Self::low_bits(code, to, to, 32);
        }
    }

    fn number(code: &mut Code, to: Register, target: Target) {
        fixup_pair(code, [u_type(LUI, to, 0), i_type(ADDI, to, to, 0)], NUMBER, target);
    }

    fn address(code: &mut Code, to: Register, target: Target) {
        relative(code, ADDI, to, target);
    }

    fn load_byte(code: &mut Code, to: Register, target: Target) {
        relative(code, LBU, to, target);
    }

    fn store_byte(code: &mut Code, value: Register, address: Register) {
        emit(code, s_type(opcode(STORE, 0, 0), value, address, 0));
    }

    fn load_word(code: &mut Code, to: Register, target: Target) {
        relative(code, LD, to, target);
    }

    fn load_entry(code: &mut Code, to: Register, table: Register, index: Register, shift: i8) {
        if shift != 0 {
            emit(code, i_type(if shift < 0 { SRLI } else { SLLI }, to, index, shift.abs().into()));
        }
        Self::add(code, to, if shift == 0 { index } else { to }, table);
        emit(code, i_type(LW, to, to, 0));
    }

    fn add(code: &mut Code, to: Register, left: Register, right: Register) {
        emit(code, r_type(ADD, to, left, right));
    }

    fn add_offset(code: &mut Code, to: Register, from: Register, offset: i16) {
        emit(code, i_type(ADDI, to, from, offset.into()));
    }

    fn subtract(code: &mut Code, to: Register, left: Register, right: Register) {
        emit(code, r_type(SUB, to, left, right));
    }

    fn low_bits(code: &mut Code, to: Register, from: Register, bits: u8) {
        if bits < 12 {
            return emit(code, i_type(ANDI, to, from, (1 << bits) - 1));
        }
        emit(code, i_type(SLLI, to, from, (64 - bits).into()));
        emit(code, i_type(SRLI, to, to, (64 - bits).into()));
    }

    fn increment(code: &mut Code, registers: &[Register]) {
        let (counter, one) = (registers[0], registers[1]);
        Self::constant(code, one, 1);
        emit(code, r_type(AMOADD_D, ZERO, counter, one));
    }

    fn is_zero(register: Register) -> Condition {
        Condition(b_type(BEQ, register, ZERO, 0))
    }

    fn jump_if_different(code: &mut Code, scratch: Register, other: Register, label: Label) {
        code.jump_if(Condition(b_type(BNE, scratch, other, 0)), label);
    }

    fn jump_unless_below(code: &mut Code, value: Register, limit: u32, scratch: Register, label: Label) {
        Self::constant(code, scratch, limit);
        code.jump_if(Condition(b_type(BGEU, value, scratch, 0)), label);
    }

    fn jump_like(code: &mut Code, _: Original, register: Register) {
        emit(code, i_type(JALR, ZERO, register, 0));
    }

    fn accept_jump(_: &mut Code) {}

    fn call_runtime(code: &mut Code, function: Target) {
        code.branch(BranchKind::Call(Some(RA)), function, None);
    }
}

fn word_of(original: Original) -> Word {
    Word::at(original.bytes).expect("the instruction has been decoded").0
}

/// The link register of a direct call, or `None` for a lone `auipc`.
fn link_of(original: Original) -> Option<Register> {
    let word = word_of(original);
    if word.major() == JAL { Some(word.rd()) } else { word.paired_jump(original.bytes).map(Word::rd) }
}

fn emit(code: &mut Code, word: u32) {
    match compress(Word(word)) {
        Some(parcel) => code.bytes(&parcel.to_le_bytes()),
        None => code.bytes(&word.to_le_bytes()),
    }
}

fn relative(code: &mut Code, opcode: u32, to: Register, target: Target) {
    fixup_pair(code, [u_type(AUIPC, to, 0), i_type(opcode, to, to, 0)], RELATIVE, target);
}

fn grow_stack(code: &mut Code, bytes: i16) {
    RiscV64::add_offset(code, SP, SP, -bytes);
    code.grew_stack(bytes);
}
