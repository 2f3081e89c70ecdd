//! PLT stubs, which stay where they are.

use bolt_web_elf::{Address, Class, Elf, RelocationMap};
use bolt_web_isa::{Isa, for_machine};

use crate::image::is_plt;

/// The address of each PLT stub, in order, with the name of the symbol that it calls.
pub fn plt_stubs<'a>(elf: &Elf<'a>) -> Vec<(u64, &'a [u8])> {
    let stubs = for_machine!(elf.header.machine.0, I => find::<I>(elf, &RelocationMap::read_loaded(elf)));
    stubs.into_iter().flatten().filter(|(_, name)| !name.is_empty()).collect()
}

/// The address of each PLT stub, those of IFUNCs too, in order, with its slot's.
pub fn stub_slots(elf: &Elf<'_>, relocations: &RelocationMap) -> Vec<(u64, u64)> {
    fn of<I: Isa>(elf: &Elf<'_>, relocations: &RelocationMap) -> Vec<(u64, u64)> {
        let with_slot = |(stub, _)| Some((stub, I::stub_slot(elf.bytes_at(Address(stub))?, stub)?.0));
        find::<I>(elf, relocations).into_iter().filter_map(with_slot).collect()
    }
    for_machine!(elf.header.machine.0, I => of::<I>(elf, relocations)).unwrap_or_default()
}

/// As [`plt_stubs`], with an empty name for the stub of an IFUNC.
pub(crate) fn find<'a, I: Isa>(elf: &Elf<'a>, relocations: &RelocationMap) -> Vec<(u64, &'a [u8])> {
    let has_sections = !elf.sections.is_empty();
    let areas: Vec<(Address, &[u8])> = if has_sections {
        let sections = elf.sections.iter().filter(|section| is_plt(section));
        sections.map(|section| (section.address, elf.section_bytes(section))).collect()
    } else {
        let segments = elf.loads().filter(|segment| segment.is_executable());
        segments.map(|segment| (segment.address, elf.segment_bytes(segment))).collect()
    };
    let mut stubs = Vec::new();
    for (start, bytes) in areas.into_iter().filter(|(start, _)| start.0 < 1 << 56) {
        let mut offset = 0;
        while offset < bytes.len() {
            let address = start.0 + offset as u64;
            let stub = I::stub_slot(&bytes[offset..], address).and_then(|(slot, length)| {
                let (_, entry) = relocations.at(Address(slot))?;
                // Outside a known PLT, a jump through an ordinary GOT slot is a function built with -fno-plt.
                let class = relocations.class(entry);
                let is_stub = matches!(class, Class::JumpSlot | Class::Irelative) || has_sections;
                is_stub.then(|| (relocations.symbol(elf, entry).map_or(&b""[..], |symbol| symbol.name), length))
            });
            stubs.extend(stub.map(|(name, _)| (address, name)));
            offset += stub.map_or(4, |(_, length)| length.next_multiple_of(4));
        }
    }
    stubs.sort_by_key(|stub| stub.0);
    stubs
}
