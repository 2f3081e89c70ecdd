//! AArch64. Only branches, `adr`, `adrp` and loads of literals read the program counter.

use super::{Cpu, Flow, Instruction, Located, field, signed_field, word_at};

const LINK: u32 = 30;
const NOP: u32 = 0xd503_201f;
/// `str xN, [sp, #-16]!` and `ldr xN, [sp], #16`
const PUSH: u32 = 0xf81f_0fe0;
const POP: u32 = 0xf841_07e0;
const CALL_PAD: u8 = 1;

pub struct AArch64;

impl Cpu for AArch64 {
    const DWARF_STACK_POINTER: u64 = 31;

    #[inline]
    fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
        let word = word_at(bytes, 0)?;
        let of = |flow| Instruction::new(4, flow);
        let words_away = |low, count| address.wrapping_add_signed(4 * signed_field(word, low, count));
        let branch = |count: u32| of(Flow::Branch).to(words_away(5, count)).with(word & !(field(!0, 0, count) << 5));
        Some(match word >> 24 {
            0x14..=0x17 => of(Flow::Jump).to(words_away(0, 26)),
            0x94..=0x97 => of(Flow::Call).to(words_away(0, 26)).with(LINK),
            0x54 if word & 0xe == 0xe => of(Flow::Jump).to(words_away(5, 19)),
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => branch(19),
            0x36 | 0x37 | 0xb6 | 0xb7 => branch(14),
            0xd6 | 0xd7 if field(word, 21, 2) == 1 => of(Flow::IndirectCall).with(LINK),
            0xd6 | 0xd7 => of(Flow::IndirectJump),
            0xd4 => of(Flow::Trap),
            0x00 if word >> 16 == 0 => of(Flow::Trap),
            0xd5 if word == NOP || is_bti(word) => of(Flow::Idle),
            // The newest branches, and authentication against a label.
            0x55 | 0x74 | 0x75 | 0xf4 | 0xf5 => return None,
            top if top & 0x1f == 0x10 && register(word) != 31 => of(Flow::Relative).to(address_in(word, address)),
            top if top & 0x3b == 0x18 => of(Flow::Relative).to(words_away(5, 19)),
            _ => of(Flow::Next),
        })
    }

    fn decode_added(bytes: &[u8], room: usize, address: u64) -> Option<Instruction> {
        let bytes = &bytes[..room.min(bytes.len())];
        let word = word_at(bytes, 0)?;
        // Where indirect calls need a branch mark, a long call sets the link register by hand, and jumps.
        if word == 0x1000_0080 | LINK
            && let Some(jump) = long_form(&bytes[4..], address + 4).filter(|jump| jump.flow() == Flow::Jump)
        {
            return Some(Instruction::new(16, Flow::Call).to(jump.target).with(LINK));
        }
        long_form(bytes, address).or_else(|| Some(Self::decode(bytes, address)?.growing(growth(word))))
    }

    fn restates(old: Located<'_>, new: Located<'_>) -> Option<usize> {
        let (word, original) = (word_at(old.bytes, 0)?, Self::decode(old.bytes, old.address)?);
        if word & 0x3b00_0000 == 0x1800_0000 {
            return restates_literal(word, original.target, new);
        }
        let to = if original.flow() == Flow::Call { LINK } else { register(word) };
        let (register, value, length) = put_together(new.bytes, new.address)?;
        ((register, value) == (to, original.target)).then_some(length)
    }

    fn opposite(condition: u32) -> Option<u32> {
        Some(if condition >> 24 == 0x54 { condition ^ 1 } else { condition ^ 1 << 24 })
    }

    fn ends_in_return(bytes: &[u8]) -> bool {
        bytes.last_chunk().is_some_and(|&word| u32::from_le_bytes(word) & !0x3e0 == 0xd65f_0000)
    }

    fn may_repeat(bytes: &[u8]) -> bool {
        word_at(bytes, 0).is_some_and(is_bti)
    }

    fn branch_mark(bytes: &[u8]) -> u8 {
        match word_at(bytes, 0) {
            Some(word) if is_bti(word) => field(word, 6, 2) as u8,
            // `paciasp`, `pacibsp`
            Some(0xd503_233f | 0xd503_237f) => CALL_PAD,
            _ => 0,
        }
    }
}

fn is_bti(word: u32) -> bool {
    word & !0xc0 == 0xd503_241f
}

fn register(word: u32) -> u32 {
    field(word, 0, 5)
}

/// What `adr` or `adrp` computes.
fn address_in(word: u32, address: u64) -> u64 {
    let distance = signed_field(word, 5, 19) * 4 + i64::from(field(word, 29, 2));
    if word >> 31 == 0 {
        address.wrapping_add_signed(distance)
    } else {
        (address >> 12).wrapping_add_signed(distance) << 12
    }
}

/// Reads an `adrp` and any `add` that completes it. Gives the register, its value and their length.
fn put_together(bytes: &[u8], address: u64) -> Option<(u32, u64, usize)> {
    let first = word_at(bytes, 0).filter(|word| word & 0x9f00_0000 == 0x9000_0000)?;
    let (to, page) = (register(first), address_in(first, address));
    Some(match word_at(bytes, 4) {
        Some(add) if add & 0xffc0_03ff == 0x9100_0000 | to << 5 | to => (to, page | u64::from(field(add, 10, 12)), 8),
        Some(NOP) => (to, page, 8),
        _ => (to, page, 4),
    })
}

fn long_form(bytes: &[u8], address: u64) -> Option<Instruction> {
    let (through, target, length) = put_together(bytes, address)?;
    let transfer = word_at(bytes, length).filter(|&word| field(word, 5, 5) == through).map(|word| word & !0x3e0);
    let of = |length: usize, flow| Instruction::new(length as u8, flow).to(target);
    Some(match transfer {
        // `br`, `ret`; `blr`
        Some(0xd61f_0000 | 0xd65f_0000) => of(length + 4, Flow::Jump),
        Some(0xd63f_0000) => of(length + 4, Flow::Call).with(LINK),
        _ => of(length, Flow::Relative),
    })
}

/// The literal is read through a register: the one that it goes to, or one that is saved meanwhile.
fn restates_literal(literal: u32, target: u64, new: Located<'_>) -> Option<usize> {
    let saved = word_at(new.bytes, 0).filter(|word| word & !0x1f == PUSH).map(register);
    let start = if saved.is_some() { 4 } else { 0 };
    let (base, value, length) = put_together(new.bytes.get(start..)?, new.address + start as u64)?;
    let load = word_at(new.bytes, start + length)?;

    // The size, V and opc fields of the same access with an unsigned offset, and that offset's unit.
    let (is_vector, kind) = (field(literal, 26, 1), field(literal, 30, 2));
    let (size, opc, unit) = match (is_vector, kind) {
        (_, 0) => (2, 1, 4),
        (_, 1) => (3, 1, 8),
        (0, 2) => (2, 2, 4),
        (0, _) => (3, 2, 8),
        _ => (0, 3, 16),
    };
    let expected = 0x3900_0000 | size << 30 | is_vector << 26 | opc << 22 | base << 5 | register(literal);
    let is_same = load & !(0xfff << 10) == expected && value + unit * u64::from(field(load, 10, 12)) == target;
    let is_overwritten = is_vector == 0 && kind != 3 && register(literal) == base;
    let end = start + length + 4;
    match saved {
        None => (is_same && is_overwritten).then_some(end),
        Some(saved) => {
            (is_same && !is_overwritten && saved == base && word_at(new.bytes, end)? == POP | base).then_some(end + 4)
        }
    }
}

fn growth(word: u32) -> i16 {
    let change = match () {
        () if field(word, 5, 5) != 31 => 0,
        // A load or store of one register, or of two, that writes its address back.
        () if word & 0x3b20_0400 == 0x3800_0400 => signed_field(word, 12, 9),
        () if word & 0xfe80_0000 == 0xa880_0000 => 8 * signed_field(word, 15, 7),
        () if word & 0xffc0_001f == 0x9100_001f => field(word, 10, 12).into(),
        () if word & 0xffc0_001f == 0xd100_001f => -i64::from(field(word, 10, 12)),
        () => 0,
    };
    -change as i16
}
