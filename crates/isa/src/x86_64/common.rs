//! Remembers what the commonest instructions do, as decoding is much of a rewrite's time.
//!
//! For the opcodes listed here, all that the analysis asks follows from the REX prefix, the opcode and the ModRM byte,
//! as long as their numbers are small. The full decoder is asked once for each such form.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Flow, Instruction, Registers, Traits};

/// One-byte opcodes, and then some that follow 0x0f.
const WITH_MODRM: [u16; 48] = [
    0x01, 0x03, 0x08, 0x09, 0x0b, 0x21, 0x23, 0x29, 0x2b, 0x31, 0x33, 0x38, 0x39, 0x3b, 0x63, 0x80, 0x81, 0x83, 0x84,
    0x85, 0x88, 0x89, 0x8a, 0x8b, 0x8d, 0xc1, 0xc6, 0xc7, 0xd3, 0xf6, 0xff, 0x110, 0x111, 0x11f, 0x128, 0x129, 0x142,
    0x143, 0x144, 0x145, 0x147, 0x157, 0x194, 0x195, 0x1a3, 0x1af, 0x1b6, 0x1b7,
];
/// Row 0 holds the opcodes that have no ModRM byte.
const ROWS: [u8; 512] = {
    let (mut rows, mut index) = ([0; 512], 0);
    while index < WITH_MODRM.len() {
        rows[WITH_MODRM[index] as usize] = index as u8 + 1;
        index += 1;
    }
    rows
};
/// No REX prefix, or one of the 16.
const PREFIXES: usize = 17;
const REGISTER_BITS: u32 = 18;

/// Each is 0, or the packed answer.
static FORMS: [AtomicU64; (WITH_MODRM.len() + 1) * PREFIXES * 256] = [const { AtomicU64::new(0) }; _];

/// Gives what `in_full` does.
#[inline]
pub(super) fn decode(bytes: &[u8], address: u64, in_full: impl Fn() -> Option<Instruction>) -> Option<Instruction> {
    let Some((form, flow)) = bytes.first_chunk().and_then(|bytes| classify(bytes, address)) else { return in_full() };
    match FORMS[form].load(Relaxed) {
        0 => in_full().inspect(|instruction| FORMS[form].store(pack(instruction), Relaxed)),
        packed => Some(Instruction { flow, ..unpack(packed) }),
    }
}

/// The index of an instruction's form, and its flow, if nothing else of it matters.
#[inline]
fn classify(bytes: &[u8; 12], address: u64) -> Option<(usize, Flow)> {
    let prefix = if bytes[0] & 0xf0 == 0x40 { usize::from(bytes[0] - 0x3f) } else { 0 };
    let rest = &bytes[prefix.min(1)..];
    let (opcode, operands) =
        if rest[0] == 0x0f { (0x100 | usize::from(rest[1]), &rest[2..]) } else { (rest[0].into(), &rest[1..]) };
    let word = |bytes: &[u8]| i64::from(i32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]));
    // A large number may be an address.
    let is_small = |bytes: &[u8]| bytes[2..4] == [0, 0];
    let start = address.wrapping_add((bytes.len() - operands.len()) as u64);
    let (near, far) = (
        || start.wrapping_add_signed(1 + i64::from(operands[0] as i8)),
        || start.wrapping_add_signed(4 + word(operands)),
    );
    let flow = match opcode {
        0x3c | 0x50..=0x5f | 0xa8 => Flow::Next,
        0xb8..=0xbf if prefix <= 8 && is_small(operands) => Flow::Next,
        0x70..=0x7f => Flow::Branch(near()),
        0x180..=0x18f => Flow::Branch(far()),
        0xc3 => Flow::Return,
        0xe8 if word(operands) != 0 => Flow::Call(far()),
        0xe9 => Flow::Jump(far()),
        0xeb => Flow::Jump(near()),
        _ => {
            let (row, modrm) = (usize::from(ROWS[opcode]), operands[0]);
            let has_sib = modrm < 0xc0 && modrm & 7 == 4;
            let immediate = || &operands[1 + usize::from(has_sib) + [0, 1, 4, 0][usize::from(modrm >> 6)]..];
            // Of SIB bytes, only that for the stack pointer.
            let matters = has_sib && operands[1] != 0x24
                || modrm & 0xc7 == 5
                || modrm >> 6 == 2 && word(&operands[1 + usize::from(has_sib)..]) > 0xffff
                || match opcode {
                    0x81 | 0xc7 => modrm == 0xf8 && opcode == 0xc7 || !is_small(immediate()),
                    // A shift by 0 leaves the flags alone.
                    0xc1 => immediate()[0] & 31 == 0,
                    0xff => modrm >> 3 & 7 > 1,
                    _ => false,
                };
            return (row != 0 && !matters).then_some(((row * PREFIXES + prefix) << 8 | usize::from(modrm), Flow::Next));
        }
    };
    Some((prefix << 8 | opcode & 0xff, flow))
}

/// Traits that do not fit make the form one that is never remembered.
fn pack(instruction: &Instruction) -> u64 {
    let traits = PACKED_TRAITS.iter().position(|&traits| traits == instruction.traits);
    let registers = [instruction.reads, instruction.writes, instruction.kills];
    let registers = registers.iter().rev().fold(0, |packed, set| packed << REGISTER_BITS | u64::from(set.0));
    traits.map_or(0, |traits| (registers << 2 | traits as u64) << 4 | u64::from(instruction.length))
}

const PACKED_TRAITS: [Traits; 4] = [Traits::NONE, Traits::PADDING, Traits::RANGE_CHECK, Traits::TAKES_RETURN_ADDRESS];

#[inline]
fn unpack(packed: u64) -> Instruction {
    let set = |index: u32| Registers((packed >> (6 + index * REGISTER_BITS)) as u32 & ((1 << REGISTER_BITS) - 1));
    let traits = PACKED_TRAITS[packed as usize >> 4 & 3];
    Instruction { traits, reads: set(0), writes: set(1), kills: set(2), ..Instruction::plain(packed as u8 & 15) }
}

#[cfg(test)]
mod tests {
    use crate::Decode;
    use crate::x86_64::X86_64;
    use crate::x86_64::decode::decode_in_full;

    #[test]
    fn every_form_decodes_as_in_full_whatever_follows_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for prefix in (0x3f..=0x4f).map(|rex| Some(rex).filter(|&rex| rex != 0x3f)) {
            for opcode in (0..512).filter(|&opcode| super::ROWS[opcode] != 0 || opcode & 0xff >= 0x3c) {
                let step = if super::ROWS[opcode] != 0 { 1 } else { 64 };
                for (modrm, round) in (0..=255).step_by(step).flat_map(|modrm| (0..4).map(move |round| (modrm, round)))
                {
                    let escape = (opcode > 0xff).then_some(0x0f);
                    let mut bytes: Vec<u8> = prefix.into_iter().chain(escape).chain([opcode as u8, modrm]).collect();
                    bytes.extend((round < 3 && modrm & 7 == 4).then_some(0x24));
                    bytes.extend((0..14).map(|_| [0, 0, 0xff, random.u8(..)][random.usize(..4)]));
                    let address = random.u64(..1 << 40);
                    assert_eq!(X86_64::decode(&bytes, address), decode_in_full(&bytes, address), "{bytes:02x?}");
                }
            }
        }
    }
}
