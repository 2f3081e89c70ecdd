//! x86-64. Only direct branches and operands addressed from `rip` read the program counter.

mod layout;

use self::layout::{ADDRESS_SIZE, DS, FS, GS, Layout, OPERAND_SIZE, REX_W};
use super::{Cpu, Effect, Flow, Instruction, Located, Operand};
use crate::cursor::Cursor;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const PAUSE: &[u8] = &[0xf3, 0x90];
const RSP: u8 = 4;
const LEA: u16 = 0x8d;

pub struct X86_64;

impl Cpu for X86_64 {
    const DWARF_STACK_POINTER: u64 = 7;
    const EQUAL: Option<u32> = Some(0x74);

    #[inline(always)]
    fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
        describe(Layout::of(bytes)?, bytes, address)
    }

    #[inline]
    fn decode_added(bytes: &[u8], _: usize, address: u64) -> Option<Instruction> {
        let layout = Layout::of(bytes)?;
        Some(describe(layout, bytes, address)?.growing(growth(layout, bytes)?))
    }

    fn restates(old: Located<'_>, new: Located<'_>) -> Option<usize> {
        let layout = Layout::of(old.bytes)?;
        let length = usize::from(layout.length());
        if layout.opcode() == 0xe8 {
            return pushes_address(new, old.address + length as u64);
        }
        let (field, moved) = (usize::from(layout.modrm_at()) + 1, new.bytes.get(..length)?);
        let is_same = old.bytes[..field] == moved[..field] && old.bytes[field + 4..length] == moved[field + 4..];
        let target = |code: Located<'_>| relative_target(layout, code.bytes, code.address);
        (is_same && target(old) == target(new)).then_some(length)
    }

    fn opposite(condition: u32) -> Option<u32> {
        (condition & !0xf == 0x70).then_some(condition ^ 1)
    }

    fn branch_mark(bytes: &[u8]) -> u8 {
        bytes.starts_with(ENDBR64).into()
    }

    fn operand(code: Located<'_>) -> Option<Operand> {
        let layout = Layout::of(code.bytes)?;
        match layout.opcode() {
            0xc3 => Some(Operand::Encoded(0)),
            0xc2 => Some(Operand::Encoded(immediate(layout, code.bytes)? as u32)),
            _ => named_by_modrm(layout, code),
        }
    }

    fn is_unchecked(bytes: &[u8]) -> bool {
        Layout::of(bytes).is_some_and(|layout| layout.prefixes() & DS != 0)
    }

    fn may_repeat(bytes: &[u8]) -> bool {
        Layout::of(bytes).is_some_and(|layout| match layout.opcode() {
            0x50..=0x57 | LEA => true,
            0x31 | 0x38..=0x3b | 0x63 | 0x83..=0x85 | 0x89 | 0x8b => layout.modrm() >= 0xc0,
            _ => bytes == ENDBR64,
        })
    }

    /// mold's stubs have `mov $number, %r11d`.
    fn stub_number_length(bytes: &[u8]) -> u64 {
        if bytes.starts_with(&[0x41, 0xbb]) { 6 } else { 0 }
    }

    fn effect(code: Located<'_>) -> Effect {
        let effect = |layout: Layout| {
            let (register, other) = (layout.extension() | (layout.rex() & 4) << 1, named_by_modrm(layout, code)?);
            let number = || Some(Operand::Number(immediate(layout, code.bytes)?.cast_unsigned()));
            Some(match (layout.opcode(), layout.rex() & REX_W != 0, other) {
                (0x8b, true, from) => Effect::Load { to: register, from },
                (0x89, true, Operand::Register(to)) => Effect::Load { to, from: Operand::Register(register) },
                (LEA, true, Operand::Slot(address)) => Effect::Address { to: register, address },
                (0x39 | 0x3b, true, _) => Effect::Compare(Operand::Register(register), other),
                (0x81 | 0x83, true, _) if layout.extension() == 7 => Effect::Compare(other, number()?),
                (0x3d, true, _) => Effect::Compare(Operand::Register(0), number()?),
                (0x50..=0x5f | 0x89 | 0x8b | LEA | 0x90 | 0x11f, ..) => Effect::KeepsFlags,
                _ => Effect::Other,
            })
        };
        Layout::of(code.bytes).and_then(effect).unwrap_or(Effect::Other)
    }
}

#[inline(always)]
fn describe(layout: Layout, bytes: &[u8], address: u64) -> Option<Instruction> {
    let of = |flow| Some(Instruction::new(layout.length(), flow));
    if !(layout.is_notable() | layout.is_relative()) {
        return of(Flow::Next);
    }
    // Vendors disagree on what an operand-size prefix does to a branch.
    let is_narrow = layout.prefixes() & OPERAND_SIZE != 0 && layout.rex() & REX_W == 0;
    let transfer = |flow| of(flow).filter(|_| !is_narrow);
    let direct = |flow, detail: u16| {
        let target = address.wrapping_add(layout.length().into()).wrapping_add_signed(immediate(layout, bytes)?);
        Some(transfer(flow)?.to(target).with(detail.into()))
    };
    match layout.opcode() {
        0x70..=0x7f | 0x180..=0x18f => direct(Flow::Branch, 0x70 | layout.opcode() & 0xf),
        0xe8 => direct(Flow::Call, 0),
        0xe9 | 0xeb => direct(Flow::Jump, 0),
        0xe0..=0xe3 => direct(Flow::Branch, layout.opcode() | u16::from(layout.prefixes() & ADDRESS_SIZE) << 8),
        // `xbegin`
        0xc7 if layout.modrm() == 0xf8 => direct(Flow::Branch, 0xc7),
        0xc2 | 0xc3 => transfer(Flow::IndirectJump),
        0xff if layout.extension() == 2 => transfer(Flow::IndirectCall),
        0xff if layout.extension() == 4 => transfer(Flow::IndirectJump),
        0xff if matches!(layout.extension(), 3 | 5) => None,
        0xcc | 0xcd | 0xf1 | 0xf4 | 0x105 | 0x10b | 0x1b9 | 0x1ff => of(Flow::Trap),
        _ if layout.is_relative() && layout.prefixes() & ADDRESS_SIZE != 0 => None,
        _ if layout.is_relative() => Some(of(Flow::Relative)?.to(relative_target(layout, bytes, address)?)),
        0x90 if layout.rex() & 1 == 0 && !bytes.starts_with(PAUSE) => of(Flow::Idle),
        0x11f => of(Flow::Idle),
        0x11e if bytes.starts_with(ENDBR64) => of(Flow::Idle),
        _ => of(Flow::Next),
    }
}

#[inline]
fn number(bytes: &[u8], start: u8, end: u8) -> Option<i64> {
    match *bytes.get(start.into()..end.into())? {
        [] => Some(0),
        [byte] => Some(byte.cast_signed().into()),
        [a, b, c, d] => Some(i32::from_le_bytes([a, b, c, d]).into()),
        ref other => Cursor::new(other, 0).fixed(end - start, true).map(u64::cast_signed),
    }
}

#[inline]
fn immediate(layout: Layout, bytes: &[u8]) -> Option<i64> {
    number(bytes, layout.immediate_at(), layout.length())
}

#[inline]
fn relative_target(layout: Layout, bytes: &[u8], address: u64) -> Option<u64> {
    let displacement = number(bytes, layout.modrm_at() + 1, layout.modrm_at() + 5)?;
    Some(address.wrapping_add(layout.length().into()).wrapping_add_signed(displacement))
}

/// Gives the same for all encodings of one operand.
fn named_by_modrm(layout: Layout, code: Located<'_>) -> Option<Operand> {
    const NONE: u8 = 16;
    let (mode, low) = (layout.modrm() >> 6, layout.modrm() & 7);
    let extended = |low: u8, bit: u8| low | (layout.rex() >> bit & 1) << 3;
    let prefixes = layout.prefixes() & (FS | GS | ADDRESS_SIZE);
    if mode == 3 {
        return Some(Operand::Register(extended(low, 0)));
    }
    if layout.is_relative() {
        let address = relative_target(layout, code.bytes, code.address)?;
        let elsewhere = Operand::Memory { form: !u32::from(prefixes), displacement: address.cast_signed() };
        return Some(if prefixes == 0 { Operand::Slot(address) } else { elsewhere });
    }
    let (mut base, mut index, mut scale) = (extended(low, 0), NONE, 0);
    if low == 4 {
        let sib = *code.bytes.get(usize::from(layout.modrm_at()) + 1)?;
        base = if mode == 0 && sib & 7 == 5 { NONE } else { extended(sib & 7, 0) };
        if extended(sib >> 3 & 7, 1) != RSP {
            (index, scale) = (extended(sib >> 3 & 7, 1), sib >> 6);
        }
    }
    let displacement = number(code.bytes, layout.modrm_at() + 1 + u8::from(low == 4), layout.immediate_at())?;
    let form = u32::from_le_bytes([base, index, scale, prefixes]);
    Some(if base == RSP { Operand::Stack { form, displacement } } else { Operand::Memory { form, displacement } })
}

#[inline]
fn growth(layout: Layout, bytes: &[u8]) -> Option<i16> {
    let is_wide_and_low = layout.rex() == 0x40 | REX_W;
    let growth = match layout.opcode() {
        0xff if layout.extension() == 6 => 8,
        0x50..=0x57 | 0x68 | 0x6a | 0x9c => 8,
        0x58..=0x5f | 0x8f | 0x9d => -8,
        // `lea displacement(%rsp), %rsp`
        LEA if is_wide_and_low && layout.extension() == RSP => {
            let is_from_itself =
                layout.modrm() & 7 == RSP && bytes.get(usize::from(layout.modrm_at()) + 1) == Some(&0x24);
            -number(bytes, layout.modrm_at() + 2, layout.length()).filter(|_| is_from_itself)?
        }
        0x81 | 0x83 if is_wide_and_low && layout.modrm() == 0xc4 => -immediate(layout, bytes)?,
        0x81 | 0x83 if is_wide_and_low && layout.modrm() == 0xec => immediate(layout, bytes)?,
        _ => 0,
    };
    growth.try_into().ok()
}

/// `push %rax; push %rax; lea address(%rip), %rax; mov %rax, 8(%rsp); pop %rax` does what a call to the next
/// instruction did.
fn pushes_address(new: Located<'_>, address: u64) -> Option<usize> {
    let [0x50, 0x50, 0x48, 0x8d, 0x05, a, b, c, d, 0x48, 0x89, 0x44, 0x24, 0x08, 0x58, ..] = *new.bytes else {
        return None;
    };
    ((new.address + 9).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()) == address).then_some(15)
}
