//! Control flow, and which words may move.
//!
//! yaxpeax rejects valid new instructions just as it rejects garbage, so its verdict cannot decide what is safe to
//! move. The encoding's layout can. Bits 25 to 28 sort all words into groups, and the program counter is read only by
//! the branch group, `adr`, `adrp`, literal loads and the forms of pointer authentication that end in `ppc`. Those we
//! decode here, or refuse. Any other word does the same at any address, whether or not we know what that is.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self as yax, InstDecoder};

use super::{AArch64, ABI, BTI_C, FLAGS, LINK, Word, X16, X17, bounding, effects, operation, span, text};
use crate::load_store::{stray_bytes, words};
use crate::{
    Abi, Bounding, Decode, Flow, Gist, Instruction, Operation, Reference, Register, Registers, Traits, Transfer,
};

pub(super) const PLAIN: Instruction = Instruction::plain(4);

impl Decode for AArch64 {
    const ABI: Abi = ABI;

    fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
        let word = Word::at(bytes).filter(|_| address.is_multiple_of(4))?;
        match word.bits(25, 4) {
            0b0000 if word.0 == 0 => Some(PLAIN.flowing(Flow::Trap).marked(Traits::PADDING)),
            0b0000 if word.0 <= 0xffff => Some(PLAIN.flowing(Flow::Trap).marked(Traits::IMPLAUSIBLE)),
            0b0000 if word.bit(31) => Some(effects::scalable(word)),
            0b0010 => Some(effects::scalable(word)),
            0b0000..=0b0011 => None,
            0b1010 | 0b1011 => control(word, address),
            // `autiasppc`, `paciasppc` and their kin, which yaxpeax takes for other instructions.
            _ if word.is(0xff80_0000, 0xf380_0000) || word.is(0xffff_8000, 0xdac1_8000) => None,
            _ if word.is_address() => Some(address_of(word, address)),
            _ if word.is_literal() => literal(word, address),
            _ if parse(word).is_some() => Some(effects::known(word)),
            _ => effects::unknown(word),
        }
    }

    fn operation(bytes: &[u8], address: u64) -> Operation {
        Word::at(bytes).and_then(|word| operation::of(word, address)).unwrap_or(Operation::Other)
    }

    fn bounding(bytes: &[u8]) -> Option<Bounding> {
        bounding::of(Word::at(bytes)?)
    }

    fn transfer(bytes: &[u8]) -> Option<Transfer> {
        let word = Word::at(bytes)?;
        let register = |from: u32| Register(word.bits(from, 5) as u8);
        let (displacement, second) = match word.0 & 0xff80_0000 {
            0xf900_0000 => (i64::from(word.bits(10, 12)) * 8, None),
            0xa900_0000 => (i64::from((word.bits(15, 7) << 1) as i8) * 4, Some(register(10))),
            _ => return None,
        };
        Some(Transfer { is_load: word.bit(22), base: register(5), displacement, first: register(0), second })
    }

    fn gist(bytes: &[u8]) -> Option<Gist> {
        super::gist::of(Word::at(bytes)?)
    }

    fn disassemble(bytes: &[u8], address: u64) -> (usize, String) {
        Word::at(bytes).map_or_else(|| stray_bytes(bytes), |word| (4, text::of(word, address)))
    }

    /// `adrp x16; ldr x17, [x16, slot]; br x17`, where linkers may add `bti c`, the `add` that lazy binding needs, and
    /// an authentication of x17.
    fn stub_slot(bytes: &[u8], address: u64) -> Option<(u64, usize)> {
        let mut rest = words(bytes).map(Word).zip(0_u64..).peekable();
        rest.next_if(|(word, _)| word.0 == BTI_C);
        let (page, position) = rest.next_if(|(word, _)| word.is(0x9f00_001f, 0x9000_0010))?;
        let (load, _) = rest.next_if(|(word, _)| word.is(0xffc0_03ff, 0xf940_0211))?;
        rest.next_if(|(word, _)| word.is(0xffc0_03ff, 0x9100_0210));
        rest.next_if(|(word, _)| word.is(0xffff_ffbf, 0xd503_219f));
        let (_, last) = rest.next_if(|(word, _)| word.0 == 0xd61f_0220)?;
        let page = page.address(address.wrapping_add(4 * position));
        Some((page.wrapping_add(u64::from(load.bits(10, 12)) * 8), 4 * (last as usize + 1)))
    }
}

pub(super) fn parse(word: Word) -> Option<yax::Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(&word.0.to_le_bytes())).ok()
}

fn address_of(word: Word, address: u64) -> Instruction {
    if word.rd().is_empty() {
        return PLAIN.marked(Traits::IMPLAUSIBLE);
    }
    let reference = if word.bit(31) { Reference::Upper } else { Reference::Address };
    PLAIN.killing(word.rd()).relative(reference(word.address(address)))
}

fn literal(word: Word, address: u64) -> Option<Instruction> {
    let load = PLAIN.relative(Reference::Access(word.target(address, 5, 19)));
    match (word.bit(26), word.bits(30, 2)) {
        (true, 3) => None,
        (true, _) | (false, 3) => Some(load),
        (false, _) => Some(load.killing(word.rd())),
    }
}

fn control(word: Word, address: u64) -> Option<Instruction> {
    let branch = |count| PLAIN.flowing(Flow::Branch(word.target(address, 5, count)));
    Some(match word.0 >> 24 {
        0x14..=0x17 => PLAIN.flowing(Flow::Jump(word.target(address, 0, 26))),
        0x94..=0x97 if word.bits(0, 26) == 1 => {
            PLAIN.killing(LINK.into()).relative(Reference::Address(address.wrapping_add(4)))
        }
        0x94..=0x97 => PLAIN.killing(LINK.into()).flowing(Flow::Call(word.target(address, 0, 26))),
        0x34 | 0x35 | 0xb4 | 0xb5 => branch(19).reading(word.rd()),
        0x36 | 0x37 | 0xb6 | 0xb7 => branch(14).reading(word.rd()),
        0x54 => match word.bits(0, 4) {
            // "Always", under both of its numbers.
            14 | 15 => PLAIN.flowing(Flow::Jump(word.target(address, 5, 19))),
            // hs, lo, hi and ls.
            2 | 3 | 8 | 9 => branch(19).reading(FLAGS).marked(Traits::RANGE_CHECK),
            _ => branch(19).reading(FLAGS),
        },
        0xd4 => exception(word)?,
        0xd5 if word.is(0xffff_f01f, 0xd503_201f) => hint(word.bits(5, 7))?,
        0xd5 if word.bits(22, 2) == 0 => system(word),
        0xd6 | 0xd7 => through_register(word)?,
        _ => return None,
    })
}

fn exception(word: Word) -> Option<Instruction> {
    match word.0 & 0xffe0_001f {
        0xd400_0001 => Some(PLAIN.flowing(Flow::SystemCall).reading(span(0, 8)).killing(Register(0).into())),
        // `brk`, `hlt`
        0xd420_0000 | 0xd440_0000 => Some(PLAIN.flowing(Flow::Trap)),
        // `hvc`, `smc`
        0xd400_0002 | 0xd400_0003 => Some(PLAIN.updating(Registers::ALL).marked(Traits::IMPLAUSIBLE)),
        _ => None,
    }
}

fn hint(number: u32) -> Option<Instruction> {
    Some(match number {
        0 => PLAIN.marked(Traits::PADDING),
        // `paciasp`, `pacibsp`
        25 | 27 => PLAIN.updating(LINK.into()).marked(Traits::BRANCH_MARK),
        // `xpaclri`, and the other ways to sign or authenticate the link register.
        7 | 24..=31 => PLAIN.updating(LINK.into()),
        8 | 10 | 12 | 14 => PLAIN.updating(X17.into()).reading(X16.into()),
        // `bti`
        34 | 36 | 38 => PLAIN.marked(Traits::BRANCH_MARK),
        // `pacm` makes the next instruction sign its own address.
        39 => return None,
        // `chkfeat`
        40 => PLAIN.updating(X16.into()),
        _ if number <= 32 => PLAIN,
        _ => PLAIN.updating(Registers::ALL).marked(Traits::IMPLAUSIBLE),
    })
}

fn system(word: Word) -> Instruction {
    let instruction = match word.0 & !0x1f {
        // `clrex`
        _ if word.is(0xffff_f0ff, 0xd503_305f) => return PLAIN.marked(Traits::STORE_EXCLUSIVE),
        // `cfinv`, `xaflag`, `axflag`
        0xd500_4000 | 0xd500_4020 | 0xd500_4040 => return PLAIN.updating(FLAGS),
        // `nzcv`, read and written; the two sources of random numbers.
        0xd53b_4200 => PLAIN.reading(FLAGS).killing(word.rd()),
        0xd51b_4200 => PLAIN.reading(word.rd()).killing(FLAGS),
        0xd53b_2400 | 0xd53b_2420 => PLAIN.killing(word.rd() | FLAGS),
        _ if word.bits(20, 2) == 0b11 => PLAIN.killing(word.rd()),
        _ if word.bit(21) => PLAIN.updating(word.rd()),
        _ => PLAIN.reading(word.rd()),
    };
    // Linux also lets programs read the registers that identify the CPU.
    let is_unprivileged = word.bits(16, 3) == 3 || word.is(0xffff_f000, 0xd538_0000);
    if is_unprivileged { instruction } else { instruction.marked(Traits::IMPLAUSIBLE) }
}

/// `br`, `blr` and `ret`, each plain or with authentication.
fn through_register(word: Word) -> Option<Instruction> {
    let is_plain = word.is(0xff9f_fc1f, 0xd61f_0000);
    let operands = match () {
        () if word.is(0xffff_fbff, 0xd65f_0bff) => return Some(PLAIN.flowing(Flow::Return).reading(LINK.into())),
        () if word.rn().is_empty() => return None,
        () if is_plain || word.is(0xffdf_f81f, 0xd61f_081f) => word.rn(),
        () if word.is(0xffdf_f800, 0xd71f_0800) => word.rn() | word.rd(),
        () => return None,
    };
    match word.bits(21, 2) {
        0 => Some(PLAIN.flowing(Flow::IndirectJump).reading(operands)),
        1 => Some(PLAIN.flowing(Flow::IndirectCall).reading(operands).killing(LINK.into())),
        2 => Some(PLAIN.flowing(Flow::Return).reading(operands)),
        _ => None,
    }
}
