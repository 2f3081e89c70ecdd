//! Sets of general-purpose registers and condition flags.

use derive_more::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not};

/// A general-purpose register, by its number in instruction encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

/// One bit per register. Each CPU puts its condition flags in bits that no register needs: see `Abi::flags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, BitAnd, BitAndAssign, BitOr, BitOrAssign, Not)]
pub struct Registers(pub u32);

impl Registers {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(!0);

    pub const fn of(registers: &[Register]) -> Self {
        match registers {
            [] => Self::NONE,
            [first, rest @ ..] => Self(1 << first.0 | Self::of(rest).0),
        }
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub const fn has(self, register: Register) -> bool {
        self.0 >> register.0 & 1 != 0
    }

    pub const fn has_all(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub const fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub const fn with(self, register: Register) -> Self {
        Self(self.0 | 1 << register.0)
    }

    pub const fn without(self, register: Register) -> Self {
        Self(self.0 & !(1 << register.0))
    }

    pub fn first(self) -> Option<Register> {
        (!self.is_empty()).then(|| Register(self.0.trailing_zeros() as u8))
    }

    pub fn iter(self) -> impl Iterator<Item = Register> {
        let rests = std::iter::successors(Some(self), |rest| Some(rest.without(rest.first()?)));
        rests.filter_map(Self::first)
    }
}

impl From<Register> for Registers {
    fn from(register: Register) -> Self {
        Self::NONE.with(register)
    }
}
