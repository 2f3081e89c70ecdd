//! A hash that tells builds apart but survives stripping, whether or not there is a build id.
//!
//! `strip` keeps every loaded section at its address, and little else: it rewrites the file and program headers,
//! may move segments within the file or trim them, and writes zeros where a linker had filled the gaps between code
//! sections with trap instructions. Section headers cannot show where those gaps are, as the twin may have none. So
//! the hash is of the memory image, page by page, with the headers and all such filler zeroed and empty pages left out.

use object::elf as abi;
use xxhash_rust::xxh3::Xxh3;

use crate::{Elf, SMALLEST_PAGE, Segment};

const PAGE: usize = SMALLEST_PAGE as usize;

impl Elf<'_> {
    pub fn identity(&self) -> [u8; 16] {
        let mut hasher = Xxh3::new();
        hasher.update(&self.header.machine.0.to_le_bytes());
        hasher.update(&self.header.entry.0.to_le_bytes());
        if self.loads().next().is_none() {
            hasher.update(self.data);
        }
        // Real segments cover the file about once; only a damaged file's cover it many times over.
        let mut budget = self.data.len().saturating_mul(2);
        for segment in self.loads() {
            let Some(rest) = budget.checked_sub(self.segment_bytes(segment).len()) else { break };
            budget = rest;
            self.hash_segment(segment, &mut hasher);
        }
        hasher.digest128().to_le_bytes()
    }

    fn hash_segment(&self, segment: &Segment, hasher: &mut Xxh3) {
        let trap = self.trap_byte().filter(|_| segment.is_executable());
        let headers = [(0, self.format.header_size() as u64), (self.header.segments_offset.0, self.segments_size())];
        let (mut address, mut offset, mut rest) = (segment.address.0, segment.offset.0, self.segment_bytes(segment));
        while !rest.is_empty() {
            let start = (address % SMALLEST_PAGE) as usize;
            let (bytes, later) = rest.split_at(rest.len().min(PAGE - start));
            let mut page = [0; PAGE];
            let copy = &mut page[start..start + bytes.len()];
            copy.copy_from_slice(bytes);
            for (first, size) in headers {
                let within = |position: u64| position.saturating_sub(offset).min(bytes.len() as u64) as usize;
                copy[within(first)..within(first.saturating_add(size))].fill(0);
            }
            if let Some(trap) = trap {
                clear_filler(&mut page, trap);
            }
            if page != [0; PAGE] {
                hasher.update(&(address / SMALLEST_PAGE).to_le_bytes());
                hasher.update(&page);
            }
            (address, offset, rest) = (address.wrapping_add(bytes.len() as u64), offset + bytes.len() as u64, later);
        }
    }

    /// The byte that lld repeats to make its filler.
    fn trap_byte(&self) -> Option<u8> {
        match self.header.machine {
            abi::EM_X86_64 | abi::EM_386 => Some(0xcc),
            abi::EM_AARCH64 | abi::EM_ARM => Some(0xd4),
            _ => None,
        }
    }
}

/// Filler leads up to an aligned section, so it ends at an even address.
fn clear_filler(page: &mut [u8; PAGE], trap: u8) {
    let mut next = 0;
    while let Some(found) = memchr::memchr(trap, &page[next..]) {
        let start = next + found;
        next = start + page[start..].iter().take_while(|&&byte| byte == trap).count();
        page[start..(next & !1).max(start)].fill(0);
    }
}
