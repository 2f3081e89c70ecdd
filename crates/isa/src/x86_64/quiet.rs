//! Instructions that change only general registers and flags, and cannot fault on any CPU.

pub(super) fn is_quiet(instruction: &[u8]) -> bool {
    const OPERAND_SIZE: u8 = 0x66;
    // Long no-ops have it.
    const CS: u8 = 0x2e;
    let is_prefix = |byte: &&u8| matches!(byte, &&OPERAND_SIZE | &&CS | 0x40..=0x4f);
    // A ModRM byte from 0xc0 on names a register.
    match instruction[instruction.iter().take_while(is_prefix).count()..] {
        // The eight operations from `add` to `cmp`: between registers, or on the accumulator and a number.
        [opcode @ 0..0x40, modrm, ..] if opcode & 7 < 6 => opcode & 7 >= 4 || modrm >= 0xc0,
        // nop, sign extension, `test` and `mov` with a number
        [0x90 | 0x98 | 0x99 | 0xa8 | 0xa9 | 0xb0..=0xbf, ..] | [0xc7, 0xc0..=0xc7, ..] | [0x0f, 0x1f, ..] => true,
        // lea
        [0x8d, 0..0xc0, ..] => true,
        // movsxd, imul, arithmetic with a number, test, mov, shifts
        [0x63 | 0x69 | 0x6b | 0x80 | 0x81 | 0x83..=0x85 | 0x88..=0x8b | 0xc0 | 0xc1 | 0xd0..=0xd3, 0xc0..=0xff, ..] => {
            true
        }
        // test, not, neg and multiplication, but not division; inc and dec
        [0xf6 | 0xf7, 0xc0..=0xef, ..] | [0xfe | 0xff, 0xc0..=0xcf] => true,
        // cmov, set, bt, imul, movzx, movsx
        [0x0f, 0x40..=0x4f | 0x90..=0x9f | 0xa3 | 0xaf | 0xb6 | 0xb7 | 0xbe | 0xbf, 0xc0..=0xff] => true,
        [0x0f, 0xba, 0xe0..=0xff, _] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use crate::x86_64::X86_64;
    use crate::{Decode, Flow};

    #[test]
    fn a_quiet_instruction_names_no_memory_and_does_not_divide() {
        let mut found = 0;
        for prefix in [&[][..], &[0x48], &[0x66], &[0x0f], &[0x48, 0x0f], &[0xf0], &[0xf3]] {
            for [opcode, modrm] in (0..=u16::MAX).map(u16::to_le_bytes) {
                let bytes = [prefix, &[opcode, modrm], &[1; 12]].concat();
                let Some(instruction) = X86_64::decode(&bytes, 0) else { continue };
                if super::is_quiet(&bytes[..instruction.length.into()]) {
                    let text = X86_64::disassemble(&bytes, 0).1;
                    let is_harmless = !text.contains(['[', '(']) || text.contains("lea") || text.contains("nop");
                    let is_plain = !["div", "push", "pop", "mm"].iter().any(|word| text.contains(word));
                    assert!(is_harmless && is_plain && instruction.flow == Flow::Next, "{text}");
                    found += 1;
                }
            }
        }
        assert!(found > 10_000);
    }
}
