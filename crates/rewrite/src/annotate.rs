//! Tells other tools where the code went: symbols, and the map that debug information is translated through.

use bolt_web_analysis::{Analysis, Unit};
use bolt_web_elf::extend::Extension;
use bolt_web_elf::{Address, Elf};
use bolt_web_isa::{Abi, Place, Registers};
use rustc_hash::FxHashMap;

use crate::copies::{Copies, UnitCopy};
use crate::link::{Layout, Placement};
use crate::{AddressMap, Piece};

/// Where a function's symbol goes: past the thunk, as every call passes there.
fn symbol_place(unit: &Unit, copy: &UnitCopy, function: usize) -> Option<Place> {
    let start = unit.functions[function].start;
    let entry = unit
        .entries
        .binary_search_by_key(&start, |&block| unit.block(block).address)
        .ok()
        .map(|entry| copy.entries[entry].0);
    entry.or_else(|| Some(copy.code.parts[copy.part_functions.iter().position(|&other| other == function)?].0))
}

/// Moves each function's symbols to its copy, and names its thunk `name.entry` and any other part `name.cold`.
pub(crate) fn move_symbols(analysis: &Analysis, copies: &Copies, layout: &Layout, out: &mut Extension<'_>) {
    let elf = out.elf();
    let symbols = elf
        .dynamic_symbols
        .iter()
        .chain(elf.symbols.iter())
        .filter(|symbol| symbol.is_function() && symbol.is_defined());
    let names: FxHashMap<u64, &[u8]> = symbols.map(|symbol| (symbol.value, symbol.name)).collect();
    for (copy, placement) in copies.units.iter().zip(&layout.placements) {
        let unit = &analysis.units[copy.unit];
        for (&function, &(start, size, _)) in copy.part_functions.iter().zip(&copy.code.parts) {
            let old = unit.functions[function].start;
            let Some(&name) = names.get(&old) else { continue };
            let (part, end) = (placement.address(start), placement.address(start) + u64::from(size));
            match symbol_place(unit, copy, function)
                .map(|place| placement.address(place))
                .filter(|new| (part..end).contains(new))
            {
                Some(new) => {
                    out.move_function(Address(old), Address(new), end - new);
                    if new != part {
                        out.add_function([name, b".entry"].concat(), Address(part), new - part);
                    }
                }
                None => out.add_function([name, b".cold"].concat(), Address(part), size.into()),
            }
        }
    }
}

/// Needs the copies' spans. `scratch` is given if there are probes, which take dead registers.
pub(crate) fn address_map(analysis: &Analysis, copies: &Copies, layout: &Layout, scratch: Option<&Abi>) -> AddressMap {
    let mut map = AddressMap::default();
    for (copy, placement) in copies.units.iter().zip(&layout.placements) {
        let unit = &analysis.units[copy.unit];
        for (index, function) in unit.functions.iter().enumerate() {
            map.retired.push(Address(function.start)..Address(function.end));
            let new = symbol_place(unit, copy, index).filter(|_| !function.fragment);
            map.entries.extend(new.map(|new| (Address(function.start), Address(placement.address(new)))));
        }
        add_pieces(unit, copy, placement, scratch, &mut map.pieces);
    }
    map
}

fn add_pieces(unit: &Unit, copy: &UnitCopy, placement: &Placement, scratch: Option<&Abi>, pieces: &mut Vec<Piece>) {
    for (start, size, spans) in &copy.code.parts {
        let mut replaced = None;
        for (offset, new_size, span) in crate::unwind::sized(&copy.code.spans[spans.clone()], start.offset, *size) {
            let (old, new) = (Address(span.origin.address), Address(placement.address(*start) + u64::from(offset)));
            let before = std::mem::replace(&mut replaced, Some(old).filter(|_| span.origin.replaces > 0));
            // A change of the stack starts a new span within one instruction's replacement.
            if let Some(last) = pieces.last_mut().filter(|_| replaced.is_some() && before == replaced) {
                last.new_size += new_size;
                continue;
            }
            let old_size = if span.origin.copied { new_size } else { span.origin.replaces.into() };
            let clobbers = scratch.map_or(0, |abi| clobbers(unit, old.0, old_size.max(1), abi));
            pieces.push(Piece { old, old_size, new, new_size, clobbers });
        }
    }
}

/// A register that is live at a block's start has been left alone since it was written. Any other may not have been.
fn clobbers(unit: &Unit, address: u64, size: u32, abi: &Abi) -> u32 {
    let rest = &unit.blocks[unit.blocks.partition_point(|block| block.end() <= address)..];
    let blocks = rest.iter().take_while(|block| block.address < address + u64::from(size));
    let dead = unit.dead(blocks.fold(Registers::ALL, |live, block| live & block.live), abi);
    let numbers = abi.dwarf_registers.iter().zip(0..32).filter(|&(&register, _)| dead.has(register));
    numbers.fold(0, |mask, (_, number)| mask | 1 << number)
}

/// A tracer reads a static probe's arguments from registers that no instruction may read again.
pub(crate) fn spare_probe_arguments(analysis: &mut Analysis, elf: &Elf<'_>, abi: &Abi) {
    let has_probe = has_static_probe(elf);
    analysis.units.iter_mut().filter(|unit| has_probe(unit)).for_each(|unit| unit.pinned |= abi.usable);
}

pub(crate) fn has_static_probe(elf: &Elf<'_>) -> impl Fn(&Unit) -> bool {
    let probes = crate::debug::static_probes(elf);
    move |unit| {
        unit.functions.iter().any(|function| {
            let first = probes.partition_point(|probe| probe.0 < function.start);
            probes.get(first).is_some_and(|probe| probe.0 < function.end)
        })
    }
}
