//! Sections that LLVM leaves for its linker and its tools.
//!
//! `.llvm.call-graph-profile` weighs caller-callee pairs, so that lld can put hot ones side by side. Up to LLVM 12
//! each edge held two symbol indices, which go stale when `strip` or `ld -r` renumbers the symbols. Now the section
//! holds only weights, and each edge's symbols are a pair of `R_*_NONE` relocations, which every tool keeps up to date.
//!
//! `.llvm_addrsig` lists the symbols whose address is compared, which `--icf=safe` must not fold. It still holds
//! indices. A tool that does not know the section zeroes its `sh_link`, and by that lld knows to distrust it.

use gimli::{EndianSlice, LittleEndian, Reader as _};
use object::elf::{self as abi, RelocationType, SectionType};

use crate::relocations::codec;
use crate::{Address, Elf, Encoding, Error, Place, Relocation, RelocationMap, Section, SectionEditor, UnloadedTable};

pub const SHT_LLVM_OLD_CALL_GRAPH_PROFILE: SectionType = SectionType(0x6fff_4c02);
pub const SHT_LLVM_ADDRSIG: SectionType = SectionType(0x6fff_4c03);
pub const SHT_LLVM_CALL_GRAPH_PROFILE: SectionType = SectionType(0x6fff_4c09);

const STALE_INDICES: &str = "a tool has rewritten the symbol table, so its symbol indices cannot be trusted";
const MISSING_SYMBOL: &str = "it names a symbol that the symbol table does not have";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Indices into `.symtab`.
    pub caller: u32,
    pub callee: u32,
    pub weight: u64,
}

#[derive(Clone, Debug)]
pub struct CallGraph<'a> {
    pub section: Section<'a>,
    pub edges: Vec<Edge>,
    /// Why the edges cannot be relied on.
    pub problem: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct AddressSignificance<'a> {
    pub section: Section<'a>,
    /// Indices into `.symtab`.
    pub symbols: Vec<u32>,
    pub problem: Option<&'static str>,
}

/// A spot where XRay can patch in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sled {
    pub function_id: u32,
    /// The section that `address` and `function` count from, in an object file.
    pub section: Option<u32>,
    pub address: Address,
    pub function: Address,
    pub kind: u8,
    pub always_instrument: bool,
    pub version: u8,
}

impl CallGraph<'_> {
    pub fn is_old(&self) -> bool {
        self.section.kind == SHT_LLVM_OLD_CALL_GRAPH_PROFILE
    }

    /// Turns the old form into the new.
    pub fn upgrade(
        &self,
        relocations: &RelocationMap,
        elf: &Elf<'_>,
        editor: &mut SectionEditor<'_, '_>,
    ) -> Result<(), Error> {
        let (mut weights, mut pairs) = (Vec::new(), Vec::new());
        for edge in &self.edges {
            let offset = weights.len() as u64;
            pairs
                .extend([edge.caller, edge.callee].map(|symbol| Relocation::new(offset, RelocationType(0), symbol, 0)));
            elf.format.writer(&mut weights).u64(edge.weight);
        }
        let applies_to = self.section.index;
        *editor.contents_mut(applies_to)? = weights;
        let header = editor.header_mut(applies_to)?;
        (header.kind, header.entry_size) = (SHT_LLVM_CALL_GRAPH_PROFILE, 8);
        // LLVM writes REL here on every CPU, to save space.
        let bytes = codec::encode(Encoding::Rel, relocations.types, &pairs);
        editor.set_relocations(UnloadedTable { section: None, applies_to, encoding: Encoding::Rel, bytes })
    }
}

impl<'a> Elf<'a> {
    pub fn call_graph(&self, relocations: &RelocationMap) -> Option<CallGraph<'a>> {
        let section = self.section_of_kind(SHT_LLVM_CALL_GRAPH_PROFILE);
        let section = *section.or_else(|| self.section_of_kind(SHT_LLVM_OLD_CALL_GRAPH_PROFILE))?;
        let mut reader = self.format.reader(self.section_bytes(&section));
        let (edges, problem): (Vec<Edge>, _) = if section.kind == SHT_LLVM_OLD_CALL_GRAPH_PROFILE {
            let edges = std::iter::from_fn(|| {
                Some(Edge { caller: reader.u32()?, callee: reader.u32()?, weight: reader.u64()? })
            });
            (edges.collect(), (!self.links_to_symbols(&section)).then_some(STALE_INDICES))
        } else {
            // lld pairs the entries by position, whatever their offsets.
            let entries = relocations
                .in_file_order()
                .filter(|(_, entry)| relocations.place(entry).section == Some(section.index));
            let symbols: Vec<u32> = entries.map(|(_, entry)| entry.symbol).collect();
            let edges = symbols
                .chunks_exact(2)
                .map_while(|pair| Some(Edge { caller: pair[0], callee: pair[1], weight: reader.u64()? }));
            let problem = if symbols.len() as u64 != section.size / 8 * 2 {
                Some("it does not have two relocations for each weight")
            } else {
                (section.entry_size != 8).then_some("its entry size is not 8, which lld rejects; GNU ld -r does that")
            };
            (edges.collect(), problem)
        };
        let is_missing = |edge: &Edge| edge.caller.max(edge.callee) as usize >= self.symbols.len();
        let problem = problem.or(edges.iter().any(is_missing).then_some(MISSING_SYMBOL));
        Some(CallGraph { section, edges, problem })
    }

    pub fn address_significance(&self) -> Option<AddressSignificance<'a>> {
        let section = *self.section_of_kind(SHT_LLVM_ADDRSIG)?;
        let mut reader = EndianSlice::new(self.section_bytes(&section), LittleEndian);
        let symbols: Vec<u32> = std::iter::from_fn(|| reader.read_uleb128_u32().ok()).collect();
        let problem = if self.links_to_symbols(&section) {
            symbols.iter().any(|&index| index as usize >= self.symbols.len()).then_some(MISSING_SYMBOL)
        } else {
            Some(STALE_INDICES)
        };
        Some(AddressSignificance { section, symbols, problem })
    }

    /// The entries of `xray_instr_map`. Ids are not stored: they start at 1, and rise whenever the function changes.
    pub fn xray_sleds(&self, relocations: &RelocationMap) -> Vec<Sled> {
        let size = 4 * self.format.word_size();
        let mut sleds: Vec<Sled> = Vec::new();
        let maps = self.sections.iter().filter(|section| section.name == b"xray_instr_map");
        let records = maps.flat_map(|map| {
            (0..).step_by(size).zip(self.section_bytes(map).chunks_exact(size)).map(move |record| (map, record))
        });
        for (map, (offset, record)) in records.take(self.data.len() / size) {
            let Some(mut sled) = self.sled(relocations, map, offset, record) else { continue };
            let is_new = |last: &Sled| (last.section, last.function) != (sled.section, sled.function);
            sled.function_id = sleds.last().map_or(1, |last| last.function_id + u32::from(is_new(last)));
            sleds.push(sled);
        }
        sleds
    }

    fn sled(&self, relocations: &RelocationMap, map: &Section<'_>, offset: u64, record: &[u8]) -> Option<Sled> {
        let mut reader = self.format.reader(record);
        let (address, function) = (reader.word()?, reader.word()?);
        let (kind, always_instrument, version) = (reader.u8()?, reader.u8()? != 0, reader.u8()?);
        // From version 2, each address counts from its own field.
        let resolve = |offset: u64, stored: u64| {
            let field = Address(map.address.0.wrapping_add(offset));
            if self.is_object() {
                let entry = &relocations[*relocations.all_at(Place { section: Some(map.index), offset }).first()?];
                let symbol = relocations.symbol(self, entry)?;
                Some((symbol.section, Address(symbol.value.wrapping_add_signed(entry.addend))))
            } else if version >= 2 {
                Some((None, Address(self.format.wrap(field.0.wrapping_add(stored)))))
            } else {
                Some((None, relocations.pointer_at(self, field).filter(|_| stored == 0).unwrap_or(Address(stored))))
            }
        };
        let (section, function) = resolve(offset + self.format.word_size() as u64, function)?;
        Some(Sled {
            function_id: 0,
            section,
            address: resolve(offset, address)?.1,
            function,
            kind,
            always_instrument,
            version,
        })
    }

    fn links_to_symbols(&self, section: &Section<'_>) -> bool {
        self.section(section.link).is_some_and(|linked| linked.kind == abi::SHT_SYMTAB)
    }
}
