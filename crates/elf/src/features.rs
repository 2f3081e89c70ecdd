//! The checks of control flow that a file's GNU property note says its code can bear.

use object::elf as abi;

use crate::{Elf, Offset};

/// The types of the feature property on x86 and on AArch64. On RISC-V the second has other bits.
const X86: u32 = 0xc000_0002;
const AARCH64: u32 = 0xc000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    /// Where `bits` is stored.
    pub offset: Offset,
    pub bits: u32,
}

impl Features {
    /// IBT or BTI: the CPU may check where indirect branches land.
    pub const BRANCH_MARKS: u32 = 1;
    /// AArch64's Guarded Control Stack: a `ret` faults unless it goes back to the latest call.
    pub const GUARDED_STACK: u32 = 1 << 2;
}

impl Elf<'_> {
    pub fn features(&self) -> Option<Features> {
        let mut lists =
            self.notes().into_iter().filter(|it| it.name == b"GNU" && it.kind == abi::NT_GNU_PROPERTY_TYPE_0);
        lists.find_map(|note| {
            let (position, bits) = find_features(note.contents)?;
            Some(Features { offset: Offset(note.offset.0 + position as u64), bits })
        })
    }

    pub fn asks_for_branch_marks(&self) -> bool {
        self.features().is_some_and(|it| it.bits & Features::BRANCH_MARKS != 0)
    }

    pub fn asks_for_guarded_stack(&self) -> bool {
        self.header.machine == abi::EM_AARCH64
            && self.features().is_some_and(|it| it.bits & Features::GUARDED_STACK != 0)
    }
}

/// Each property is a type, a size, and that many bytes, padded to a multiple of 8.
fn find_features(properties: &[u8]) -> Option<(usize, u32)> {
    let mut position = 0_usize;
    loop {
        let [kind, size, bits] = properties.get(position..)?.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
        if kind == X86 || kind == AARCH64 {
            return Some((position + 8, bits));
        }
        position = position.checked_add((size.div_ceil(8) as usize + 1).checked_mul(8)?)?;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_feature_property_is_found_after_an_empty_one() {
        let find = |words: &[u32]| super::find_features(&Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes())));
        assert_eq!(find(&[2, 0, 0xc000_0002, 4, 3, 0]), Some((16, 3)));
        assert_eq!(find(&[1, 16, 0xc000_0002, 4, 3, 0]), None);
    }
}
