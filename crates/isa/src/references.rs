//! What assembling leaves for linking: the fixups, and the branches that leave their section.
//!
//! A large file has ten million of these, and all wait until the last unit is copied. As structs they would take more
//! room than the code. So each is a few LEB128 numbers, four bytes for most:
//!
//! ```text
//!     what it is | distance from the one before | target | a fixup's kind, or a branch's form
//! ```

use crate::{Branch, BranchKind, Condition, Label, Place, Register, Section, Target};

const IN_COLD: u64 = 1;
const IS_BRANCH: u64 = 2;
const TARGET_SHIFT: u32 = 2;
/// The tags of symbols follow those of the other targets.
const FIRST_SYMBOL: u16 = 4;

/// A [`Target`] as two plain numbers, which are quicker to pass around than an enum.
#[derive(Clone, Copy)]
pub(crate) struct FlatTarget(u16, u64);

impl FlatTarget {
    #[inline(always)]
    pub fn of(target: Target) -> Self {
        match target {
            Target::Label(label) => Self(0, label.0.into()),
            Target::Old(address) => Self(1, address),
            Target::Copy(address) => Self(2, address),
            Target::Table(table) => Self(3, table.into()),
            Target::Symbol(symbol) => Self(FIRST_SYMBOL + u16::from(symbol.kind), symbol.index.into()),
        }
    }

    #[inline(always)]
    pub fn get(self) -> Target {
        match self.0 {
            0 => Target::Label(Label(self.1 as u32)),
            1 => Target::Old(self.1),
            2 => Target::Copy(self.1),
            3 => Target::Table(self.1 as u32),
            tag => Target::symbol((tag - FIRST_SYMBOL) as u8, self.1 as u32),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    Fixup { kind: u8 },
    Branch { kind: BranchKind, scratch: Option<Register>, form: u8 },
}

#[derive(Default)]
pub(crate) struct ReferenceWriter {
    pub bytes: Vec<u8>,
    pub names_label: bool,
    offset: u32,
}

impl ReferenceWriter {
    #[inline]
    pub fn fixup(&mut self, place: Place, target: FlatTarget, kind: u8) {
        self.begin(place, target, 0);
        put_number(&mut self.bytes, kind.into());
    }

    pub fn branch(&mut self, place: Place, branch: &Branch, form: u8) {
        let optional = |register: Option<Register>| register.map_or(0, |it| u64::from(it.0) + 1);
        let kind = match branch.kind {
            BranchKind::Jump => 0,
            BranchKind::Call(link) => optional(link) << 2 | 1,
            BranchKind::If(condition) => u64::from(condition.0) << 2 | 2,
        };
        self.begin(place, FlatTarget::of(branch.target), IS_BRANCH);
        put_number(&mut self.bytes, kind);
        put_number(&mut self.bytes, optional(branch.scratch));
        self.bytes.push(form);
    }

    #[inline(always)]
    fn begin(&mut self, place: Place, FlatTarget(tag, value): FlatTarget, is_branch: u64) {
        self.names_label |= tag == 0;
        put_number(&mut self.bytes, u64::from(tag) << TARGET_SHIFT | is_branch | place.section as u64);
        // It wraps round where a new stream starts, which is seldom.
        put_number(&mut self.bytes, place.offset.wrapping_sub(self.offset).into());
        put_number(&mut self.bytes, value);
        self.offset = place.offset;
    }
}

/// Reads what a [`ReferenceWriter`] wrote.
pub(crate) fn references(mut bytes: &[u8]) -> impl Iterator<Item = (Place, Target, Reference)> {
    let mut offset = 0_u32;
    std::iter::from_fn(move || {
        let mut number = || take_number(&mut bytes);
        let optional = |number: u64| number.checked_sub(1).map(|it| Register(it as u8));
        let head = number()?;
        offset = offset.wrapping_add(number()? as u32);
        let (target, kind) = (FlatTarget((head >> TARGET_SHIFT) as u16, number()?).get(), number()?);
        let reference = if head & IS_BRANCH == 0 {
            Reference::Fixup { kind: kind as u8 }
        } else {
            let kind = match kind & 3 {
                0 => BranchKind::Jump,
                1 => BranchKind::Call(optional(kind >> 2)),
                _ => BranchKind::If(Condition((kind >> 2) as u32)),
            };
            Reference::Branch { kind, scratch: optional(number()?), form: number()? as u8 }
        };
        let section = if head & IN_COLD == 0 { Section::Main } else { Section::Cold };
        Some((Place { section, offset }, target, reference))
    })
}

#[inline(always)]
pub(crate) fn put_number(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
pub(crate) fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
        shift += 7;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_read_back_as_they_were_written() {
        let targets = [
            Target::Label(Label(7)),
            Target::Old(u64::MAX),
            Target::Copy(0),
            Target::Table(1),
            Target::symbol(255, !0),
        ];
        let kinds = [
            BranchKind::Jump,
            BranchKind::Call(None),
            BranchKind::Call(Some(Register(0))),
            BranchKind::If(Condition(!0)),
        ];
        let (mut random, mut writer, mut written) =
            (fastrand::Rng::with_seed(1), ReferenceWriter::default(), Vec::new());
        for _ in 0..500 {
            let section = [Section::Main, Section::Cold][random.usize(..2)];
            let (place, target) =
                (Place { section, offset: random.u32(..) >> random.u32(..32) }, targets[random.usize(..5)]);
            let (kind, scratch, form) =
                (kinds[random.usize(..4)], random.bool().then(|| Register(random.u8(..32))), random.u8(..8));
            if random.bool() {
                writer.branch(place, &Branch { kind, target, scratch }, form);
                written.push((place, target, Reference::Branch { kind, scratch, form }));
            } else {
                let kind = random.u8(..);
                writer.fixup(place, FlatTarget::of(target), kind);
                written.push((place, target, Reference::Fixup { kind }));
            }
        }
        assert_eq!(Vec::from_iter(references(&writer.bytes)), written);
    }
}
