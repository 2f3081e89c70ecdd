//! Patches a copy of a linked file and appends to it. Nothing that the program can address moves.
//!
//! ```text
//! input    headers | tables | code, data |                  unloaded sections | section headers
//! output   headers...| tables | code, data | new segments | unloaded sections | section headers
//! ```
//!
//! An [`Extension`] only collects edits. [`Extension::finish`] then finds room for the longer program header table
//! (`room.rs`), houses the loader's tables that grew or were in the way (`layout.rs`, `relro.rs`), gives
//! each segment its offset (`stored.rs`), describes the result in section headers and symbols (`sections.rs`,
//! `symbols.rs`), and writes each byte once (`output.rs`). An input that has a payload is kept whole, and the new
//! segments follow it (`../payload.rs`).

mod debug_file;
mod dynamic;
mod exports;
mod layout;
mod loader;
mod marker;
mod needs;
mod output;
mod relro;
mod room;
mod sections;
mod segments;
mod stale;
mod stored;
mod symbols;
mod tables;
mod unloaded;

use std::borrow::Cow;
use std::ops::Range;

use bolt_web_parallel::*;
use object::elf as abi;

use crate::{Address, DynamicEntry, Elf, Error, FileKind, GrownTable, Offset, SMALLEST_PAGE};
pub use debug_file::DebugFile;
use exports::NewSymbols;
pub use loader::{Library, LoaderEdit, LoaderEditor, LoaderView, RunPath};
pub use marker::{Marker, rewritten};
pub use needs::Need;
pub use segments::{HUGE_PAGE, NewSection};
use segments::{NewSegment, Part};
use symbols::SymbolEdits;
pub use unloaded::Unloaded;

/// The largest page that Linux uses on the CPUs that have a choice.
const LARGEST_PAGE: u64 = 0x10000;

pub struct Extension<'a> {
    elf: &'a Elf<'a>,
    page_size: u64,
    is_loader: bool,
    payload_start: Option<Offset>,
    entry: Address,
    /// Each is a position in the input and a range of `patch_bytes`. A later one wins.
    patches: Vec<(Offset, Range<usize>)>,
    patch_bytes: Vec<u8>,
    /// In ascending order, until the layout adds the old ones that are stored anew.
    segments: Vec<NewSegment>,
    /// What old segments gain, each with the segment's address.
    inserted: Vec<(Address, Part)>,
    dynamic: Vec<DynamicEntry>,
    /// The free entries that the dynamic table gets if it moves.
    spare_moved_tags: usize,
    header_edits: loader::HeaderEdits,
    new_tables: Vec<GrownTable>,
    /// Indices of old sections, with their new sizes.
    shrunk_sections: Vec<(u32, u64)>,
    new_symbols: NewSymbols,
    symbol_edits: SymbolEdits,
    /// A file whose symbols the output gets too.
    more_names: Option<&'a Elf<'a>>,
    unloaded: Unloaded,
    debug_file: Option<(DebugFile<'a>, Unloaded)>,
    is_rewritten: bool,
    omits_marker: bool,
}

impl<'a> Extension<'a> {
    pub fn new(elf: &'a Elf<'a>) -> Result<Self, Error> {
        elf.require_sound()?;
        if !matches!(elf.header.file_type, abi::ET_EXEC | abi::ET_DYN) || elf.loads().next().is_none() {
            return Err(Error::Refused("only an executable or a shared library can be extended".into()));
        }
        let limit = address_limit(elf);
        if let Some(segment) =
            elf.segments.iter().find(|segment| segment.end().0.max(segment.offset.0).max(segment.align) > limit)
        {
            return Err(Error::Damaged(format!("the segment at {} runs past the end of memory", segment.address)));
        }
        // All that follows takes an address to have one place in the file, and each byte to be written about once.
        require_order(elf.loads().filter(|load| load.memory_size > 0))?;
        let unloaded = elf.sections.iter().filter(|section| !section.is_allocated());
        if unloaded.map(|section| section.file_size()).sum::<u64>() > 2 * elf.data.len() as u64 {
            return Err(Error::Damaged("its sections overlap".into()));
        }
        let smallest = if elf.header.machine == abi::EM_AARCH64 { LARGEST_PAGE } else { SMALLEST_PAGE };
        let alignments = elf.loads().map(|load| load.align).filter(|align| align.is_power_of_two());
        Ok(Self {
            elf,
            page_size: alignments.max().unwrap_or(0).clamp(smallest, LARGEST_PAGE),
            is_loader: is_dynamic_loader(elf),
            payload_start: (!elf.payload().is_empty()).then(|| elf.image_end()),
            entry: elf.header.entry,
            patches: Vec::new(),
            patch_bytes: Vec::new(),
            segments: Vec::new(),
            inserted: Vec::new(),
            dynamic: elf.dynamic.clone(),
            spare_moved_tags: 0,
            header_edits: loader::HeaderEdits::default(),
            new_tables: Vec::new(),
            shrunk_sections: Vec::new(),
            new_symbols: NewSymbols::default(),
            symbol_edits: SymbolEdits::default(),
            more_names: None,
            unloaded: Unloaded::default(),
            debug_file: None,
            is_rewritten: false,
            omits_marker: false,
        })
    }

    pub fn elf(&self) -> &'a Elf<'a> {
        self.elf
    }

    /// The largest page under which the output must load.
    pub fn page_size(&self) -> u64 {
        self.page_size
    }

    pub fn set_entry(&mut self, entry: Address) {
        self.entry = entry;
    }

    /// Overwrites original bytes.
    pub fn patch(&mut self, address: Address, bytes: &[u8]) -> Result<(), Error> {
        let offset = self.elf.bytes_in(address, bytes.len() as u64).and(self.elf.offset_of(address));
        let offset = offset.ok_or_else(|| Error::Refused(format!("the file holds no bytes to patch at {address}")))?;
        self.patch_file(offset, bytes)
    }

    /// Overwrites original bytes, loaded or not.
    pub fn patch_file(&mut self, offset: Offset, bytes: &[u8]) -> Result<(), Error> {
        if offset.0.saturating_add(bytes.len() as u64) > self.elf.data.len() as u64 {
            return Err(Error::Refused(format!("a patch at offset {offset} runs past the end of the file")));
        }
        let start = self.patch_bytes.len();
        self.patch_bytes.extend_from_slice(bytes);
        self.patches.push((offset, start..self.patch_bytes.len()));
        Ok(())
    }

    /// The changes to the sections that lie outside every segment.
    pub fn unloaded(&mut self) -> &mut Unloaded {
        &mut self.unloaded
    }

    /// Says that code has moved. The output gets a new build id and a [`Marker`], and loses what would now mislead
    /// (`stale.rs`).
    pub fn mark_rewritten(&mut self) {
        self.is_rewritten = true;
    }

    /// For an output that is a program in its own right, and may be rewritten in turn.
    pub fn omit_marker(&mut self) {
        self.omits_marker = true;
    }

    /// The output file. If every edit fits where it is, no other byte differs from the input.
    pub fn finish(self) -> Result<Vec<u8>, Error> {
        Ok(self.settle()?.write()?.file)
    }

    /// The first half of [`Self::finish`]: finds room for every edit, which takes little time or memory.
    pub fn settle(mut self) -> Result<Settled<'a>, Error> {
        self.rebuild_dynamic_symbols()?;
        let layout = if self.fits_in_place() { None } else { Some(self.lay_out()?) };
        Ok(Settled { extension: self, layout })
    }

    fn fits_in_place(&self) -> bool {
        let loads_no_more = self.segments.is_empty() && self.inserted.is_empty() && self.new_tables.is_empty();
        let stores_no_more = self.unloaded.is_empty() && self.symbol_edits.is_empty();
        loads_no_more && stores_no_more && !self.is_rewritten && self.tags_fit() && self.header_edits.fit_in_place()
    }

    /// Applies the patches to `bytes`, which are a copy of the input from `start` on.
    fn apply_patches(&self, start: Offset, bytes: &mut [u8]) {
        let end = start.0 + bytes.len() as u64;
        for (offset, range) in &self.patches {
            let (first, last) = (offset.0.max(start.0), (offset.0 + range.len() as u64).min(end));
            if first < last {
                let patch = &self.patch_bytes[range.start + (first - offset.0) as usize..][..(last - first) as usize];
                bytes[(first - start.0) as usize..][..patch.len()].copy_from_slice(patch);
            }
        }
    }

    /// Part of the input, with its patches.
    fn patched(&self, start: Offset, size: u64) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(crate::format::clamped(self.elf.data, start.0, size));
        let end = start.0.saturating_add(bytes.len() as u64);
        if self.patches.iter().any(|(offset, range)| offset.0 < end && offset.0 + range.len() as u64 > start.0) {
            self.apply_patches(start, bytes.to_mut());
        }
        bytes
    }
}

/// An [`Extension`] whose edits all have their place.
pub struct Settled<'a> {
    extension: Extension<'a>,
    /// `None` if they fit where they are.
    layout: Option<layout::Layout>,
}

pub struct Written {
    pub file: Vec<u8>,
    /// See [`Extension::add_debug_file`].
    pub debug_file: Option<Vec<u8>>,
}

impl Settled<'_> {
    /// Joins the small chunks of new sections. Writing frees each chunk once it is used, but an allocator can give
    /// back only large blocks. Call this when there is freed memory to use.
    pub fn gather(&mut self) {
        const CHUNKS_TO_JOIN: usize = 2048;
        let parts = self.extension.segments.iter_mut().flat_map(|segment| &mut segment.parts);
        for part in parts.filter(|part| part.chunks.len() > CHUNKS_TO_JOIN) {
            let join = |chunks: &mut [Vec<u8>]| {
                let joined = chunks.concat();
                chunks.fill(Vec::new());
                joined
            };
            part.chunks = part.chunks.par_chunks_mut(CHUNKS_TO_JOIN).map(join).collect();
        }
    }

    pub fn write(self) -> Result<Written, Error> {
        match self.layout {
            Some(layout) => self.extension.write(&layout),
            None => Ok(Written { file: self.extension.write_in_place()?, debug_file: None }),
        }
    }
}

/// Leaves room for any sum of an address, a size and some padding. Itanium's data starts at `6 << 60`.
fn address_limit(elf: &Elf<'_>) -> u64 {
    elf.format.by_class(u64::from(u32::MAX), if elf.header.machine == abi::EM_IA_64 { 7 << 60 } else { 1 << 62 })
}

fn require_order<'s>(loads: impl Iterator<Item = &'s crate::Segment> + Clone) -> Result<(), Error> {
    let is_ordered = loads.clone().zip(loads.skip(1)).all(|(load, next)| load.end() <= next.address);
    if is_ordered { Ok(()) } else { Err(Error::Damaged("its segments overlap or are out of order".into())) }
}

/// Whether this is glibc's `ld.so` or musl's `libc.so`, which the kernel maps and enters, and which relocates itself.
pub fn is_dynamic_loader(elf: &Elf<'_>) -> bool {
    elf.kind() == FileKind::Library
        && elf.dynamic_value(abi::DT_NEEDED).is_none()
        && elf.dynamic_symbols.named(b"_dl_debug_state").is_some_and(|symbol| symbol.is_defined())
}
