//! A file as the analysis sees it: which bytes are code, which never change, and what points into code.

use std::ops::Range;

use bolt_web_elf::{Address, Class, Elf, RelocationMap, Section, Slot, abi};
use bolt_web_isa::{Decode, Traits};
use rustc_hash::FxHashSet;

use crate::Error;
use crate::unwind::Frames;

/// Holds the code that `patch` puts in front of a function. Each later rewrite prefixes the name.
pub const THUNKS_SECTION: &str = ".bolt.thunks";

pub struct Image<'a> {
    pub elf: &'a Elf<'a>,
    pub relocations: &'a RelocationMap,
    pub frames: Frames<'a>,
    pub fixed_address: bool,
    /// Where functions may lie, in order, with the bytes there. Leaves out the PLT.
    pub(crate) code: Vec<(u64, &'a [u8])>,
    /// The longest of those runs, which holds nearly every address that is asked for.
    longest_run: (u64, &'a [u8]),
    /// Where the no-ops of `-fpatchable-function-entry` start, which may be where another function ends.
    pub(crate) patch_areas: FxHashSet<u64>,
}

/// Something that holds, or may hold, an address in code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pointer {
    pub address: u64,
    pub kind: PointerKind,
    /// Where it is stored, or 0 if code computes it.
    pub slot: u64,
    /// Code of another unit computes it.
    pub is_foreign: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PointerKind {
    /// A relocation or a PC-relative instruction: surely an address, though perhaps of data.
    Sure,
    /// A number in the range of code addresses.
    Possible,
    /// An instruction that takes its own address.
    OwnAddress,
    /// Memory there is read or written.
    Access,
}

impl Pointer {
    pub(crate) fn new(address: u64, kind: PointerKind) -> Self {
        Self { address, kind, slot: 0, is_foreign: false }
    }

    /// Those of `pointers`, which are in order, that point into `range`.
    pub(crate) fn within(pointers: &[Self], range: Range<u64>) -> &[Self] {
        let rest = &pointers[pointers.partition_point(|pointer| pointer.address < range.start)..];
        let is_within = |pointer: &Self| pointer.address < range.end;
        if rest.first().is_some_and(is_within) { &rest[..rest.partition_point(is_within)] } else { &[] }
    }
}

impl<'a> Image<'a> {
    pub fn new(elf: &'a Elf<'a>, relocations: &'a RelocationMap) -> Result<Self, Error> {
        let mut ranges: Vec<(Address, u64)> = if elf.sections.iter().any(Section::is_executable) {
            let sections = elf.sections.iter().filter(|section| section.is_executable() && !is_plt(section));
            sections.map(|section| (section.address, section.file_size())).collect()
        } else {
            elf.loads().map(|segment| (segment.address, segment.file_size)).collect()
        };
        // Code in a writable segment is there to be changed as the program runs.
        ranges.retain(|&(address, _)| {
            elf.load_at(address).is_some_and(|load| load.is_executable() && !load.is_writable())
        });
        ranges.sort();
        let mut code: Vec<(u64, &[u8])> = Vec::new();
        for (address, size) in ranges {
            let follows = code.last().is_none_or(|&(start, bytes)| start + bytes.len() as u64 <= address.0);
            let is_user_address = address.0.saturating_add(size) < 1 << 56;
            if let Some(bytes) = elf.bytes_in(address, size).filter(|_| follows && size != 0 && is_user_address) {
                code.push((address.0, bytes));
            }
        }
        let fixed_address = !elf.kind().is_position_independent();
        let lists = elf.sections.iter().filter(|section| section.name == b"__patchable_function_entries");
        let slots = lists.flat_map(|list| {
            (0..elf.section_bytes(list).len() as u64).step_by(8).map(|offset| list.address.0.wrapping_add(offset))
        });
        let patch_areas = slots.filter_map(|slot| Some(relocations.pointer_at(elf, Address(slot))?.0)).collect();
        let longest_run = code.iter().copied().max_by_key(|run| run.1.len()).unwrap_or_default();
        Ok(Self { elf, relocations, frames: Frames::read(elf)?, fixed_address, code, longest_run, patch_areas })
    }

    /// The bytes from `address` to the end of its run of code; none if it is not code.
    #[inline]
    pub fn code_at(&self, address: u64) -> &'a [u8] {
        let (offset, bytes) = (address.wrapping_sub(self.longest_run.0), self.longest_run.1);
        if offset < bytes.len() as u64 { &bytes[offset as usize..] } else { self.search_code(address) }
    }

    fn search_code(&self, address: u64) -> &'a [u8] {
        let index = self.code.partition_point(|&(start, _)| start <= address);
        let run = index.checked_sub(1).map(|index| self.code[index]);
        run.and_then(|(start, bytes)| bytes.get(usize::try_from(address - start).ok()?..)).unwrap_or_default()
    }

    pub fn is_code(&self, address: u64) -> bool {
        !self.code_at(address).is_empty()
    }

    /// Whether `address` is in code that saves and restores registers, without needing their values.
    pub fn is_thunk(&self, address: u64) -> bool {
        self.elf.section_at(Address(address)).is_some_and(|section| section.name.ends_with(THUNKS_SECTION.as_bytes()))
    }

    /// From the first byte of code to the last.
    pub fn code_span(&self) -> Range<u64> {
        let end = self.code.last().map_or(0, |&(start, bytes)| start + bytes.len() as u64);
        self.code.first().map_or(0, |run| run.0)..end
    }

    /// The first address in `start..end` that does not hold padding, or `end`.
    pub fn skip_padding<I: Decode>(&self, start: u64, end: u64) -> u64 {
        let (bytes, mut address) = (self.code_at(start), start);
        let bytes = &bytes[..bytes.len().min((end - start) as usize)];
        while let Some(instruction) = I::decode(&bytes[(address - start) as usize..], address)
            && instruction.traits.has(Traits::PADDING)
        {
            address += u64::from(instruction.length);
        }
        // Linkers fill with zeroes between sections, however an instruction would read them.
        if bytes[(address - start) as usize..].iter().all(|&byte| byte == 0) { end } else { address }
    }

    /// Whether the bytes at `address` cannot change once the file is relocated.
    pub(crate) fn is_constant(&self, address: u64) -> bool {
        self.elf.load_at(Address(address)).is_some_and(|segment| !segment.is_writable())
            || self.elf.segment(abi::PT_GNU_RELRO).is_some_and(|relro| relro.contains(Address(address)))
    }

    /// The address in this file that the word at `slot` surely holds.
    pub(crate) fn pointer_in(&self, slot: u64) -> Option<u64> {
        match self.relocations.slot(self.elf, Address(slot))? {
            Slot::Address(address) => Some(address.0),
            _ => None,
        }
    }

    /// The pointers into code that the file's data holds.
    pub(crate) fn stored_pointers(&self) -> Vec<Pointer> {
        let (elf, relocations) = (self.elf, self.relocations);
        let mut pointers = Vec::new();
        for (_, entry) in relocations.loaded().filter(|(_, entry)| relocations.class(entry) != Class::JumpSlot) {
            let target = relocations.value(entry).address_or_resolver(elf).filter(|target| self.is_code(target.0));
            pointers.extend(
                target.map(|target| Pointer { slot: entry.offset, ..Pointer::new(target.0, PointerKind::Sure) }),
            );
        }
        if self.fixed_address {
            let span = self.code_span();
            for (start, bytes) in self.data() {
                let skipped = start.wrapping_neg() % 8;
                let words = bytes.get(skipped as usize..).unwrap_or_default().as_chunks::<8>().0;
                for (index, address) in words.iter().map(|&word| u64::from_le_bytes(word)).enumerate() {
                    if span.contains(&address) && self.is_code(address) {
                        let slot = start.wrapping_add(skipped + 8 * index as u64);
                        pointers.push(Pointer { slot, ..Pointer::new(address, PointerKind::Possible) });
                    }
                }
            }
        }
        pointers
    }

    /// The program's own data, with its address.
    pub(crate) fn data(&self) -> Vec<(u64, &'a [u8])> {
        Self::data_of(self.elf)
    }

    pub(crate) fn data_of(elf: &Elf<'a>) -> Vec<(u64, &'a [u8])> {
        if elf.sections.is_empty() {
            return elf.loads().map(|segment| (segment.address.0, elf.segment_bytes(segment))).collect();
        }
        let is_data = |section: &&Section<'_>| {
            let is_unwind_table = section.name.starts_with(b".eh_frame") || section.name == b".gcc_except_table";
            section.kind == abi::SHT_PROGBITS && section.is_allocated() && !section.is_executable() && !is_unwind_table
        };
        elf.sections.iter().filter(is_data).map(|section| (section.address.0, elf.section_bytes(section))).collect()
    }
}

pub(crate) fn is_plt(section: &Section<'_>) -> bool {
    matches!(section.name, b".plt" | b".plt.got" | b".plt.sec" | b".plt.bnd" | b".iplt")
}
