//! RISC-V 64. Only `auipc`, the jumps and the branches read the program counter.

use super::{Cpu, Flow, Instruction, Located, field, signed_field, word_at};

const AUIPC: u32 = 0x17;
const BRANCH: u32 = 0x63;
const JAL: u32 = 0x6f;
/// These include `funct3`.
const ADDI: u32 = 0x13;
const JALR: u32 = 0x67;
const MINOR: u32 = 0x707f;
const STACK_POINTER: u32 = 2;

pub struct RiscV64;

impl Cpu for RiscV64 {
    const DWARF_STACK_POINTER: u64 = 2;

    #[inline]
    fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
        let parcel = u16::from_le_bytes(*bytes.first_chunk()?);
        if parcel & 3 != 3 {
            return Some(compressed(parcel.into(), address));
        }
        let word = word_at(bytes, 0)?;
        let of = |flow| Instruction::new(4, flow);
        let away = |pieces: &[_]| address.wrapping_add_signed(gather(word, 31, pieces));
        Some(match word & 0x7f {
            AUIPC if rd(word) == 0 => of(Flow::Idle),
            AUIPC => match completed(bytes, address, JALR) {
                Some((link, target)) => direct(8, link, target & !1),
                None => of(Flow::Relative).to(upper(word, address)),
            },
            JAL => direct(4, rd(word), away(&[(12, 8), (20, 1), (21, 10)])),
            BRANCH => of(Flow::Branch).to(away(&[(7, 1), (25, 6), (8, 4)])).with(word & 0x01ff_f000),
            JALR if rd(word) == 0 => of(Flow::IndirectJump),
            JALR => of(Flow::IndirectCall).with(rd(word)),
            // `ecall`, `ebreak`, `unimp`
            _ if matches!(word, 0x73 | 0x10_0073 | 0xc000_1073) => of(Flow::Trap),
            _ if word == ADDI => of(Flow::Idle),
            longer if longer & 0x1f == 0x1f => return None,
            _ => of(Flow::Next),
        })
    }

    fn decode_added(bytes: &[u8], room: usize, address: u64) -> Option<Instruction> {
        let bytes = &bytes[..room.min(bytes.len())];
        if let Some((_, target)) = completed(bytes, address, ADDI) {
            return Some(Instruction::new(8, Flow::Relative).to(target));
        }
        Some(Self::decode(bytes, address)?.growing(-stack_change(bytes) as i16))
    }

    /// Each register that the original sets gets its value from an `auipc` and an `addi`.
    fn restates(old: Located<'_>, new: Located<'_>) -> Option<usize> {
        let (word, original) = (word_at(old.bytes, 0)?, Self::decode(old.bytes, old.address)?);
        let first = (word & 0x7f == AUIPC).then(|| (rd(word), upper(word, old.address)));
        let link = (original.flow() == Flow::Call).then_some((original.detail(), original.target));
        first.into_iter().chain(link).try_fold(0, |offset, expected| {
            let bytes = new.bytes.get(offset..)?;
            let is_same = completed(bytes, new.address + offset as u64, ADDI)? == expected;
            (is_same && rd(word_at(bytes, 0)?) == expected.0).then_some(offset + 8)
        })
    }

    fn opposite(condition: u32) -> Option<u32> {
        Some(condition ^ 0x1000)
    }

    fn may_repeat(bytes: &[u8]) -> bool {
        Self::branch_mark(bytes) != 0
    }

    fn branch_mark(bytes: &[u8]) -> u8 {
        word_at(bytes, 0).is_some_and(|word| word & 0xfff == AUIPC).into()
    }
}

fn rd(word: u32) -> u32 {
    field(word, 7, 5)
}

fn upper(auipc: u32, address: u64) -> u64 {
    address.wrapping_add_signed(signed_field(auipc, 12, 20) << 12)
}

/// An even offset, from its sign bit and then the position and length of each piece, the highest first.
fn gather(word: u32, sign: u32, pieces: &[(u32, u32)]) -> i64 {
    let join = |value: i64, &(low, count): &(u32, u32)| value << count | i64::from(field(word, low, count));
    2 * pieces.iter().fold(signed_field(word, sign, 1), join)
}

/// Reads an `auipc`, and the instruction `minor` that adds to it. Gives the latter's `rd`, and the sum.
fn completed(bytes: &[u8], address: u64, minor: u32) -> Option<(u32, u64)> {
    let first = word_at(bytes, 0).filter(|&word| word & 0x7f == AUIPC && rd(word) != 0)?;
    let second = word_at(bytes, 4).filter(|&word| word & MINOR == minor && field(word, 15, 5) == rd(first))?;
    Some((rd(second), upper(first, address).wrapping_add_signed(signed_field(second, 20, 12))))
}

fn direct(length: u8, link: u32, target: u64) -> Instruction {
    Instruction::new(length, if link == 0 { Flow::Jump } else { Flow::Call }).to(target).with(link)
}

fn compressed(parcel: u32, address: u64) -> Instruction {
    let of = |flow| Instruction::new(2, flow);
    let away = |pieces: &[_]| address.wrapping_add_signed(gather(parcel, 12, pieces));
    match parcel & 0xe003 {
        _ if parcel == 0 || parcel == 0x9002 => of(Flow::Trap),
        // `c.nop`, `c.li zero, 0`
        _ if parcel == 1 || parcel == 0x4001 => of(Flow::Idle),
        0xa001 => of(Flow::Jump).to(away(&[(8, 1), (9, 2), (6, 1), (7, 1), (2, 1), (11, 1), (3, 3)])),
        // `c.beqz` and `c.bnez` get the condition of their long forms.
        0xc001 | 0xe001 => {
            let condition = (8 + field(parcel, 7, 3)) << 15 | field(parcel, 13, 1) << 12;
            of(Flow::Branch).to(away(&[(5, 2), (2, 1), (10, 2), (3, 2)])).with(condition)
        }
        _ if parcel & 0xf07f == 0x8002 => of(Flow::IndirectJump),
        _ if parcel & 0xf07f == 0x9002 => of(Flow::IndirectCall).with(1),
        _ => of(Flow::Next),
    }
}

/// What `addi`, `c.addi` or `c.addi16sp` adds to the stack pointer.
fn stack_change(bytes: &[u8]) -> i64 {
    let word = word_at(bytes, 0).or(bytes.first_chunk().map(|&parcel| u16::from_le_bytes(parcel).into())).unwrap_or(0);
    match () {
        () if rd(word) != STACK_POINTER => 0,
        () if word & MINOR == ADDI && field(word, 15, 5) == STACK_POINTER => signed_field(word, 20, 12),
        () if word & 0xe003 == 0x0001 => gather(word, 12, &[(2, 5)]) / 2,
        () if word & 0xe003 == 0x6001 => 8 * gather(word, 12, &[(3, 2), (5, 1), (2, 1), (6, 1)]),
        () => 0,
    }
}
