//! Whether an edited entry can be applied: its type, symbol, width, range and writability.

use bolt_web_elf::{Address, Class, Description, Elf, FileKind, Place, Relocation, RelocationId, RelocationMap, abi};

use crate::workbench::formula::{Formula, Value};
use crate::{Error, Result, SignedHex};

/// No type changes more bytes than a TLS descriptor.
const WIDEST: u64 = 16;

macro_rules! refuse_if {
    ($condition:expr, $($sentence:tt)*) => {
        if $condition {
            return Err(Error::new(format!($($sentence)*)));
        }
    };
}

/// `old` is the entry as the file has it, unless it is new. What an edit leaves alone is not held against it.
pub(super) fn entry(elf: &Elf<'_>, map: &RelocationMap, id: RelocationId, old: Option<&Relocation>) -> Result<()> {
    let entry = &map[id];
    if entry.removed || !entry.edited {
        return Ok(());
    }
    let (description, name, place) = (map.types.describe(entry.kind), map.types.name(entry.kind), map.place(entry));
    if !description.formula.is_empty() {
        refuse_if!(!description.uses_addend() && entry.addend != 0, "{name} takes no addend");
        refuse_if!(
            !description.uses_symbol() && entry.symbol != 0 && place.section.is_none(),
            "{name} takes no symbol"
        );
    }
    let is_stored = place.stored(elf).is_some_and(|(_, bytes)| bytes.len() >= description.width.into());
    let keeps_addend_there = !map.table_of(entry).encoding.has_addends() && entry.addend != 0;
    refuse_if!(
        keeps_addend_there && !is_stored,
        "the addend belongs at the place, which has no plain bytes in the file"
    );
    let is_new_type = old.is_none_or(|old| old.kind != entry.kind);
    if place.section.is_none() {
        refuse_if!(
            is_new_type && matches!(description.class, Class::Linker | Class::Unknown),
            "loaders do not apply {name}"
        );
        loaded_symbol(elf, map, entry, old)?;
        if description.class != Class::None {
            writable(elf, Address(place.offset), description.width)?;
            unshared(map, Address(place.offset), description.width, Some(id))?;
        }
    } else if is_new_type {
        let is_loaders = description.class != Class::Absolute && description.class.stores_address()
            || description.class == Class::Copy;
        refuse_if!(is_loaders, "{name} is for loaders, and a linker does not apply it");
        let room = place.stored(elf).map(|(_, bytes)| bytes.len());
        let width = description.width;
        refuse_if!(
            room.is_none_or(|room| room < width.into()),
            "the {width} bytes that {name} changes are not all in the section"
        );
    }
    in_range(Formula { elf, map, entry }, description, &name)
}

/// A pointer that no relocation fills, in a fixed-address file.
pub(super) fn plain_slot(elf: &Elf<'_>, map: &RelocationMap, slot: Address) -> Result<()> {
    let width = elf.format.word_size() as u8;
    refuse_if!(elf.bytes_in(slot, width.into()).is_none(), "the {width} bytes there are not all in the file");
    let is_code = elf.section_at(slot).map_or_else(|| elf.can_call(slot), |section| section.is_executable());
    refuse_if!(is_code, "that is code, not a pointer's slot");
    unshared(map, slot, width, None)
}

fn loaded_symbol(elf: &Elf<'_>, map: &RelocationMap, entry: &Relocation, old: Option<&Relocation>) -> Result<()> {
    let (class, name, symbol) = (map.class(entry), map.types.name(entry.kind), map.symbol(elf, entry));
    let needs_symbol = matches!(class, Class::GlobalData | Class::JumpSlot | Class::Copy);
    refuse_if!(needs_symbol && entry.symbol == 0, "{name} needs a symbol");
    refuse_if!(
        entry.symbol != 0 && elf.kind() == FileKind::StaticPie,
        "a static program has no loader to look symbols up"
    );
    if let Some(resolver) = map.value(entry).resolver() {
        refuse_if!(!elf.can_call(resolver), "the resolver at {resolver} is not in an executable segment");
    }
    if let Some(symbol) =
        symbol.filter(|symbol| symbol.kind != abi::STT_NOTYPE && !matches!(class, Class::None | Class::Unknown))
    {
        let (is_tls, symbol) = (symbol.kind == abi::STT_TLS, symbol.name.escape_ascii());
        refuse_if!(is_tls && !class.is_tls(), "{symbol} is thread-local, and {name} is not for such symbols");
        refuse_if!(!is_tls && class.is_tls(), "{name} needs a thread-local symbol, and {symbol} is not one");
    }
    // The loader copies as many bytes as the symbol says, to a place that was sized for the old one.
    let is_unchanged_copy = old.is_some_and(|old| (old.kind, old.symbol) == (entry.kind, entry.symbol));
    let is_own_storage = symbol.is_some_and(|symbol| symbol.is_defined() && symbol.value == entry.offset);
    refuse_if!(
        class == Class::Copy && !is_unchanged_copy && !is_own_storage,
        "{name} must name the variable that is defined at its own place"
    );
    Ok(())
}

fn writable(elf: &Elf<'_>, address: Address, width: u8) -> Result<()> {
    let last = Address(address.0.saturating_add(u64::from(width.max(1)) - 1));
    let Some(segment) = elf.load_at(address).filter(|segment| segment.contains(last)) else {
        return Err(Error::new(format!("the {width} bytes there are not all in one segment")));
    };
    refuse_if!(
        !segment.is_writable() && !elf.has_text_relocations(),
        "the loader cannot write there, as the segment is not writable"
    );
    refuse_if!(
        elf.segment(abi::PT_DYNAMIC).is_some_and(|table| table.contains(address) || table.contains(last)),
        "that is inside the dynamic table"
    );
    Ok(())
}

fn unshared(map: &RelocationMap, address: Address, width: u8, own: Option<RelocationId>) -> Result<()> {
    let (start, end) = (address.0.saturating_sub(WIDEST), address.0.saturating_add(width.into()));
    for &id in
        map.between(Place::loaded(Address(start)), Place::loaded(Address(end))).iter().filter(|&&id| Some(id) != own)
    {
        let other = &map[id];
        let overlaps = other.offset.saturating_add(map.types.describe(other.kind).width.into()) > address.0
            && map.class(other) != Class::None;
        refuse_if!(overlaps, "it overlaps the {} at {:#x}", map.types.name(other.kind), other.offset);
    }
    Ok(())
}

fn in_range(formula: Formula<'_>, description: Description, name: &str) -> Result<()> {
    let known = formula.result().and_then(|Value { section, number }| section.is_none().then_some(number));
    if let Some(value) = known {
        let align = description.align;
        refuse_if!(
            value % i64::from(align) != 0,
            "{name} needs a multiple of {align}, and the value would be {}",
            SignedHex(value)
        );
    }
    let Some(range) = description.range() else { return Ok(()) };
    let (low, high) = (SignedHex(*range.start()), SignedHex(*range.end()));
    match known {
        Some(value) => refuse_if!(
            !range.contains(&value),
            "the value would be {}, and {name} holds only {low} to {high}",
            SignedHex(value)
        ),
        // The linker is yet to place the symbol, but no likely place makes up for an addend larger than the field.
        None => {
            let addend = formula.entry.addend;
            let fits = addend.unsigned_abs() <= range.start().unsigned_abs().max(range.end().unsigned_abs());
            refuse_if!(!fits, "the addend {} is out of range, as {name} holds only {low} to {high}", SignedHex(addend));
        }
    }
    Ok(())
}
