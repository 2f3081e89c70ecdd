//! Control flow and register use.
//!
//! Of the standard opcodes only `auipc`, `jal`, `jalr` and the branches read the program counter, and every format
//! keeps its registers in the same three fields. So the major opcode says all that moving an instruction needs, and
//! disc-v is asked only whether it exists. Vendors' opcodes may hide branches, and are refused.

use disc_v::Isa::Rv64;

use super::encoding::*;
use super::{A0, ABI, ARGUMENTS, RA, RiscV64, SP, T0, T1, T2, T3, ZERO, operation};
use crate::load_store::{stray_bytes, words};
use crate::{Abi, Decode, Flow, Gist, Instruction, Operation, Reference, Register, Registers, Traits, Transfer};

const ECALL: u32 = SYSTEM;
const UNIMP: u32 = 0xc000_1073;
const EVERY_REGISTER: Registers = Registers::ALL.without(ZERO);

impl Decode for RiscV64 {
    const ABI: Abi = ABI;

    fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
        if !address.is_multiple_of(2) {
            return None;
        }
        if bytes.starts_with(&[0, 0]) {
            return Some(Instruction::plain(2).flowing(Flow::Trap).marked(Traits::PADDING));
        }
        let (word, length) = Word::at(bytes)?;
        let plain = Instruction::plain(length);
        let from_here = |offset: i64| address.wrapping_add_signed(offset);
        if let Some(jump) = word.paired_jump(bytes) {
            let target = from_here(word.u_immediate() + jump.i_immediate()) & !1;
            return Some(direct(Instruction::plain(8).killing(set(word.rd())), jump.rd(), address, target));
        }
        Some(match word.major() {
            // `lpad`
            AUIPC if word.rd() == ZERO => plain.reading(T2.into()).marked(Traits::BRANCH_MARK),
            AUIPC => plain.killing(set(word.rd())).relative(Reference::Upper(from_here(word.u_immediate()))),
            JAL => direct(plain, word.rd(), address, from_here(word.j_immediate())),
            JALR => indirect(plain, word)?,
            BRANCH => {
                let branch = plain.reading(sources(word)).flowing(Flow::Branch(from_here(word.b_immediate())));
                match word.funct3() {
                    2 | 3 => return None,
                    6 | 7 => branch.marked(Traits::RANGE_CHECK),
                    _ => branch,
                }
            }
            SYSTEM => system(plain, word)?,
            _ => {
                let known = position_independent(plain, word)?;
                if length == 2 || exists(word) { known } else { unknown(plain, word).marked(Traits::IMPLAUSIBLE) }
            }
        })
    }

    fn operation(bytes: &[u8], address: u64) -> Operation {
        let single = Word::at(bytes).filter(|&(_, length)| usize::from(length) == bytes.len());
        single.and_then(|(word, _)| operation::of(word, address)).unwrap_or(Operation::Other)
    }

    fn transfer(bytes: &[u8]) -> Option<Transfer> {
        let (word, _) = Word::at(bytes).filter(|(word, _)| word.funct3() == 3)?;
        let (is_load, displacement, first) = match word.major() {
            LOAD => (true, word.i_immediate(), word.rd()),
            STORE => (false, word.s_immediate(), word.rs2()),
            _ => return None,
        };
        Some(Transfer { is_load, base: word.rs1(), displacement, first, second: None })
    }

    fn gist(bytes: &[u8]) -> Option<Gist> {
        super::gist::of(Word::at(bytes)?.0)
    }

    fn disassemble(bytes: &[u8], address: u64) -> (usize, String) {
        disc_v::decode_bytes(Rv64, address, bytes)
            .map_or_else(|| stray_bytes(bytes), |parsed| (parsed.length(), parsed.to_string()))
    }

    /// `auipc t3; ld t3, slot(t3); jalr t1, t3`
    fn stub_slot(bytes: &[u8], address: u64) -> Option<(u64, usize)> {
        let mut words = words(bytes).map(Word);
        let upper = words.next().filter(|word| word.0 & 0xfff == u_type(AUIPC, T3, 0))?;
        let load = words.next().filter(|word| word.0 & 0xf_ffff == i_type(LD, T3, T3, 0))?;
        words.next().filter(|word| word.0 == i_type(JALR, T1, T3, 0))?;
        Some((address.wrapping_add_signed(upper.u_immediate() + load.i_immediate()), 12))
    }
}

fn exists(word: Word) -> bool {
    !disc_v::decode(Rv64, 0, word.0.into()).is_illegal()
}

fn sources(word: Word) -> Registers {
    set(word.rs1()) | set(word.rs2())
}

/// A field may also name the first of a pair of registers.
fn unknown(plain: Instruction, word: Word) -> Instruction {
    let and_next = |first: Registers| first | Registers(first.0 << 1);
    plain.reading(and_next(sources(word))).updating(and_next(set(word.rd())))
}

fn direct(transfer: Instruction, link: Register, address: u64, target: u64) -> Instruction {
    match link {
        ZERO => transfer.flowing(Flow::Jump(target)),
        _ if target == address.wrapping_add(transfer.length.into()) => {
            transfer.killing(link.into()).relative(Reference::Address(target))
        }
        _ => transfer.killing(link.into()).flowing(Flow::Call(target)),
    }
}

fn indirect(plain: Instruction, word: Word) -> Option<Instruction> {
    let transfer = plain.reading(set(word.rs1()));
    Some(match (word.rd(), word.rs1(), word.i_immediate()) {
        _ if word.funct3() != 0 => return None,
        // A PLT stub's link tells the loader which stub ran.
        (T1, T3, _) | (_, SP, _) => return None,
        (ZERO, RA | T0, 0) => transfer.flowing(Flow::Return),
        (ZERO, ..) => transfer.flowing(Flow::IndirectJump),
        (RA, ..) => transfer.killing(RA.into()).flowing(Flow::IndirectCall),
        // Code that is called through another register than `ra` follows no calling convention.
        (link, ..) => transfer.reading(EVERY_REGISTER).killing(link.into()).flowing(Flow::IndirectCall),
    })
}

fn system(plain: Instruction, word: Word) -> Option<Instruction> {
    let csr = word.0 >> 20;
    // Floating-point and vector state, the shadow stack, entropy and the counters.
    let is_unprivileged = matches!(csr, 0x001..=0x015 | 0xc00..=0xc22);
    let access = plain.killing(set(word.rd())).marked(if is_unprivileged { Traits::NONE } else { Traits::IMPLAUSIBLE });
    Some(match (word.0, word.funct3()) {
        (ECALL, _) => plain.flowing(Flow::SystemCall).reading(ARGUMENTS).killing(A0.into()),
        (EBREAK | UNIMP, _) => plain.flowing(Flow::Trap),
        // `wrs.nto`, `wrs.sto`
        (0x00d0_0073 | 0x01d0_0073, _) => plain,
        (_, 0) => return None,
        (_, 1..=3) => access.reading(set(word.rs1())),
        // May-be operations, which later extensions give a meaning.
        (_, 4) if word.bits(28, 4) & 0b1011 == 0b1000 => unknown(plain, word),
        (_, 4) => return None,
        _ => access,
    })
}

fn position_independent(plain: Instruction, word: Word) -> Option<Instruction> {
    let (first, result) = (plain.reading(set(word.rs1())), set(word.rd()));
    // Apart from a few hints, nothing computes a value to throw it away.
    let is_hint = word.minor() == opcode(OP_IMM, 6, 0) || word.minor() == ADD && word.rs1() == ZERO;
    let computing = |instruction: Instruction| match word.rd() {
        ZERO if !is_hint => instruction.marked(Traits::IMPLAUSIBLE),
        _ => instruction.killing(result),
    };
    Some(match word.major() {
        _ if word.0 == NOP => plain.marked(Traits::PADDING),
        LUI => Instruction { reference: Reference::Constant(word.u_immediate() as u64), ..computing(plain) },
        LOAD => first.killing(result),
        OP_IMM | OP_IMM_32 => computing(first),
        OP | OP_32 => computing(plain.reading(sources(word))),
        STORE => plain.reading(sources(word)),
        // A vector access may have its stride in a register.
        LOAD_FP | STORE_FP if matches!(word.funct3(), 0 | 5..) && word.bits(26, 2) == 2 => plain.reading(sources(word)),
        LOAD_FP | STORE_FP | MISC_MEM => first,
        AMO => match word.bits(27, 5) {
            0b00010 => first.killing(result).marked(Traits::LOAD_EXCLUSIVE),
            0b00011 => plain.reading(sources(word)).killing(result).marked(Traits::STORE_EXCLUSIVE),
            // `amocas`
            0b00101 => unknown(plain, word),
            _ => plain.reading(sources(word)).killing(result),
        },
        OP_FP => match word.bits(27, 5) {
            // Comparisons, conversions and moves to a general register; then those from one.
            0x14 | 0x18 | 0x1c => plain.killing(result),
            0x1a | 0x1e => first,
            _ => plain,
        },
        OP_V => vector(plain, word),
        // The four kinds of fused multiply-add, and vector cryptography.
        0x43 | 0x47 | 0x4b | 0x4f | OP_VE => plain,
        _ => return None,
    })
}

fn vector(plain: Instruction, word: Word) -> Instruction {
    let (first, result) = (plain.reading(set(word.rs1())), set(word.rd()));
    match (word.funct3(), word.bits(26, 6)) {
        // `vmv.x.s`, `vcpop.m`, `vfirst.m`
        (2, 0b01_0000) => plain.killing(result),
        (4 | 6, _) => first,
        // `vsetvli`, `vsetvl`, `vsetivli`
        (7, ..0b10_0000) => first.killing(result),
        (7, ..0b11_0000) => plain.reading(sources(word)).killing(result),
        (7, _) => plain.killing(result),
        _ => plain,
    }
}
