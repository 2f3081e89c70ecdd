//! The instructions of a range check.

use super::Word;
use crate::Bounding;

pub(super) fn of(word: Word) -> Option<Bounding> {
    match () {
        // `b.hs`, `b.lo`, `b.hi` and `b.ls`.
        () if word.is(0xff00_0010, 0x5400_0000) && matches!(word.bits(0, 4), 2 | 3 | 8 | 9) => {
            Some(Bounding::Branch { taken_if_within: word.bit(0), inclusive: word.bit(3) })
        }
        // `cmp` with a number.
        () if word.is(0x7f80_001f, 0x7100_001f) => Some(Bounding::Compare {
            register: word.register(5)?,
            bits: if word.bit(31) { 64 } else { 32 },
            with: u64::from(word.bits(10, 12)) << (12 * word.bits(22, 1)),
        }),
        // `add` or `sub` of a number, in a `w` register.
        () if word.is(0x9f80_0000, 0x1100_0000) => word.register(0).map(Bounding::Writes32),
        () => None,
    }
}
