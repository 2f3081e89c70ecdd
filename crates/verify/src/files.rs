//! The two files, as a process would see them.

use std::sync::OnceLock;

use bolt_web_elf::{Address, Elf, RelocationMap, Slot};

use crate::Problem;
use crate::cpu::{Cpu, Instruction};
use crate::cursor::Cursor;
use crate::idle::Searches;

pub struct Files<'a> {
    pub old: Memory<'a>,
    pub new: Memory<'a>,
    pub searches: Searches,
    has_guarded_stack: bool,
    /// The original's, which few files need.
    relocations: OnceLock<RelocationMap>,
}

pub struct Memory<'a> {
    pub elf: &'a Elf<'a>,
    /// The address and stored bytes of each executable segment.
    code: Vec<(u64, &'a [u8])>,
}

impl<'a> Files<'a> {
    pub fn new(original: &'a Elf<'a>, output: &'a Elf<'a>) -> Self {
        Self {
            old: Memory::new(original),
            new: Memory::new(output),
            searches: Searches::default(),
            has_guarded_stack: output.asks_for_guarded_stack(),
            relocations: OnceLock::new(),
        }
    }

    pub fn has_fixed_address(&self) -> bool {
        !self.old.elf.kind().is_position_independent()
    }

    /// Checks that the output's stack allows the added instruction at the front of `bytes`.
    #[inline]
    pub fn check_added<C: Cpu>(&self, bytes: &[u8], instruction: Instruction) -> Result<(), Problem> {
        let is_return = || bytes.get(..instruction.length().into()).is_some_and(C::ends_in_return);
        Problem::GuardedStack.unless(!self.has_guarded_stack || !is_return())
    }

    /// The address that the original holds at `slot` once it is loaded.
    pub fn old_pointer(&self, slot: u64) -> Option<u64> {
        let elf = self.old.elf;
        if self.has_fixed_address() {
            return elf.word_at(Address(slot));
        }
        let relocations = self.relocations.get_or_init(|| RelocationMap::read_loaded(elf));
        if let Slot::Address(address) = relocations.slot(elf, Address(slot))? { Some(address.0) } else { None }
    }
}

impl<'a> Memory<'a> {
    fn new(elf: &'a Elf<'a>) -> Self {
        let code = elf.loads().filter(|load| load.is_executable());
        Self { elf, code: code.map(|load| (load.address.0, elf.segment_bytes(load))).collect() }
    }

    /// The bytes from `address` to the end of its segment; none unless that is executable.
    #[inline]
    pub fn code(&self, address: u64) -> &'a [u8] {
        let within = |&(start, bytes): &(u64, &'a [u8])| {
            bytes.get(usize::try_from(address.wrapping_sub(start)).ok()?..).filter(|rest| !rest.is_empty())
        };
        self.code.iter().find_map(within).unwrap_or_default()
    }

    #[inline]
    pub fn decode<C: Cpu>(&self, address: u64) -> Option<Instruction> {
        C::decode(self.code(address), address)
    }

    /// Is empty if nothing is stored there.
    pub fn cursor(&self, address: u64) -> Cursor<'a> {
        Cursor::new(self.elf.bytes_at(Address(address)).unwrap_or_default(), address)
    }
}
