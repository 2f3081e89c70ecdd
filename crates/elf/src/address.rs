//! Virtual addresses and file offsets, as types that cannot be mixed up.

use std::ops::Range;

use derive_more::{Debug, Display};
use object::elf::{EM_IA_64, EM_PARISC, EM_PPC64, PT_GNU_RELRO, PT_LOAD};

use crate::{Elf, Segment};

/// A link-time virtual address.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[debug("{self}")]
#[display("{_0:#x}")]
pub struct Address(pub u64);

/// A position in the file.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[debug("{self}")]
#[display("{_0:#x}")]
pub struct Offset(pub u64);

/// The smallest page of any CPU that Linux runs on.
pub const SMALLEST_PAGE: u64 = 0x1000;

/// The one address map. The distance between address and offset varies from segment to segment, so both
/// directions go through the PT_LOAD that holds the byte.
impl<'a> Elf<'a> {
    /// The PT_LOAD segments, in the file's order.
    pub fn loads(&self) -> impl DoubleEndedIterator<Item = &Segment> + Clone {
        self.segments.iter().filter(|segment| segment.kind == PT_LOAD)
    }

    /// The PT_LOAD whose memory holds `address`. Of overlapping ones the last wins, as it is mapped last.
    pub fn load_at(&self, address: Address) -> Option<&Segment> {
        self.load_index(address).map(|index| &self.segments[index])
    }

    /// Its index in `segments`.
    pub fn load_index(&self, address: Address) -> Option<usize> {
        self.load_owners.of(address)
    }

    /// Where the byte at `address` is stored, or `None` if it is unmapped or zero-filled.
    pub fn offset_of(&self, address: Address) -> Option<Offset> {
        let segment = self.load_at(address)?;
        let within = address.0 - segment.address.0;
        segment.offset.0.checked_add(within).filter(|_| within < segment.file_size).map(Offset)
    }

    pub fn address_of(&self, offset: Offset) -> Option<Address> {
        self.loads().find_map(|segment| {
            let within = offset.0.checked_sub(segment.offset.0).filter(|&within| within < segment.file_size)?;
            segment.address.0.checked_add(within).map(Address)
        })
    }

    /// The bytes from `address` to the end of its segment's part of the file.
    pub fn bytes_at(&self, address: Address) -> Option<&'a [u8]> {
        let segment = self.load_at(address)?;
        let within = usize::try_from(address.0 - segment.address.0).ok()?;
        self.segment_bytes(segment).get(within..).filter(|bytes| !bytes.is_empty())
    }

    /// Exactly `size` bytes at `address`.
    pub fn bytes_in(&self, address: Address, size: u64) -> Option<&'a [u8]> {
        self.bytes_at(address)?.get(..usize::try_from(size).ok()?)
    }

    /// The pointer-sized word stored at `address`, before any relocation.
    pub fn word_at(&self, address: Address) -> Option<u64> {
        self.format.reader(self.bytes_at(address)?).word()
    }

    /// The file headers that earlier rewrites have put a new first page in front of, and that still lead to the program
    /// headers.
    pub fn displaced_headers(&self) -> impl Iterator<Item = (Address, Offset)> {
        let (first, table) = (self.loads().next(), self.address_of(self.header.segments_offset));
        let pages = first.into_iter().flat_map(|first| {
            let offsets = (0..first.file_size.min(2 * crate::extend::HUGE_PAGE)).step_by(SMALLEST_PAGE as usize);
            offsets.map(|at| (Address(first.address.0.wrapping_add(at)), Offset(first.offset.0.wrapping_add(at))))
        });
        pages.filter(move |&(address, offset)| {
            let bytes = self.bytes_at(address).filter(|bytes| offset.0 != 0 && bytes.starts_with(&self.header.ident));
            let header = bytes.and_then(|bytes| crate::Header::read(self.format.reader(bytes)));
            header.is_some_and(|it| {
                Some(Address(self.format.wrap(address.0.wrapping_add(it.segments_offset.0)))) == table
            })
        })
    }

    /// What the loader makes read-only once it has relocated the file, if that is anything. It goes by the last
    /// PT_GNU_RELRO, and leaves out a page that this only starts.
    pub fn relro(&self) -> Option<Range<Address>> {
        let relro = self.segments.iter().rfind(|segment| segment.kind == PT_GNU_RELRO)?;
        let end = Address(relro.end().0 - relro.end().0 % SMALLEST_PAGE);
        (relro.address < end).then_some(relro.address..end)
    }

    /// Whether a function pointer may hold `address`.
    pub fn can_call(&self, address: Address) -> bool {
        // On these CPUs it may point to a descriptor, which is data.
        let has_descriptors = matches!(self.header.machine, EM_PPC64 | EM_IA_64 | EM_PARISC);
        self.load_at(address).is_some_and(|segment| segment.is_executable() || has_descriptors)
    }
}
