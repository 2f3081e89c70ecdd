//! What is left of an instruction without its registers and addresses.

use super::Word;
use crate::Gist;

pub(super) fn of(word: Word) -> Option<Gist> {
    let is_on_stack = matches!(word.bits(5, 5), 29 | 31);
    let is_access = word.is(0x0a00_0000, 0x0800_0000);
    let branch = |action, detail, bit| Gist { action, detail, is_negated: word.bit(bit) };
    Some(match () {
        // `b.cond`. Swapping a comparison's operands turns "lower" into "higher", so the two have one action.
        () if word.bits(24, 8) == 0x54 => {
            branch([0, 1, 2, 3, 1, 5, 5, 7][word.bits(1, 3) as usize], word.bits(1, 3), 0)
        }
        // `cbz` and `tbz`
        () if word.is(0x7e00_0000, 0x3400_0000) => branch(8, 0, 24),
        () if word.is(0x7e00_0000, 0x3600_0000) => branch(9, word.bits(19, 5), 24),
        () if word.is_address() || word.is_literal() => Gist::of(10, 0),
        // `mov` between registers
        () if word.is(0x7fe0_ffe0, 0x2a00_03e0) => return None,
        // So too `add` and `sub` of a constant.
        () if is_on_stack && (is_access || word.is(0x1f00_0000, 0x1100_0000)) => return None,
        () if is_access => {
            let offset = match (word.bits(27, 3), word.bit(24), word.bit(21)) {
                (0b101, ..) => word.bits(15, 7),
                (_, true, _) => word.bits(10, 12),
                (_, _, false) => word.bits(12, 9),
                _ => 0,
            };
            Gist::of(word.0 & 0xffc0_0000, offset)
        }
        // `movz` and its kin, and then the other instructions with a constant.
        () if word.is(0x1f80_0000, 0x1280_0000) => Gist::of(word.0 & 0xff80_0000, word.bits(5, 18)),
        () if word.bits(26, 3) == 0b100 => Gist::of(word.0 & 0xff80_0000, word.bits(10, 13)),
        () => Gist::of(word.0 & 0xffe0_0000, word.bits(10, 6)),
    })
}
