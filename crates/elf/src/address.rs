//! Virtual addresses and file offsets, as types that cannot be mixed up.

use std::fmt;

/// A link-time virtual address.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

/// A position in the file.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset(pub u64);

macro_rules! show_as_hex {
    ($($format:ident for $type:ty),*) => {$(
        impl fmt::$format for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{:#x}", self.0)
            }
        }
    )*};
}

show_as_hex!(Debug for Address, Display for Address, Debug for Offset, Display for Offset);
