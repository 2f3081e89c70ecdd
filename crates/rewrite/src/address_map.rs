//! Which new code stands for which old code. Debug information is translated through it.

use std::ops::Range;

use bolt_web_elf::Address;
use bolt_web_isa::NewAddress;

/// A run of new code.
///
/// With equal sizes it is a copy, and offsets carry over. Otherwise all of it stands for the instruction at `old`:
/// it is that instruction in another form or, if `old_size` is 0, something that runs before it, such as a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub old: Address,
    pub old_size: u32,
    pub new: NewAddress,
    pub new_size: u32,
    /// The registers that a probe may have overwritten by the time it runs, by DWARF number: bit 0 for register 0.
    pub clobbers: u32,
}

/// Filled in any order.
#[derive(Clone, Debug, Default)]
pub struct AddressMap {
    pub pieces: Vec<Piece>,
    /// Old code that no longer runs. Whatever else no piece covers still runs where it is.
    pub retired: Vec<Range<Address>>,
    /// Old code that has a copy, but may still run too. It counts as not retired.
    pub shared: Vec<Range<Address>>,
    /// Each old entry that now holds a jump, with the address that its symbol has moved to.
    pub entries: Vec<(Address, NewAddress)>,
}
