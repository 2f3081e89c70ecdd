//! Tells other tools where the code went: symbols, and the map that debug information is translated through.

use bolt_web_analysis::{Program, Unit};
use bolt_web_elf::Address;
use bolt_web_elf::extend::Extension;
use bolt_web_isa::{Abi, Place, Registers};
use rustc_hash::FxHashMap;

use crate::copies::{Copies, UnitCopy};
use crate::link::{Layout, Placement};
use crate::{AddressMap, Piece};

/// Where a function's symbol goes: past the thunk, as every call passes there.
fn symbol_place(unit: &Unit, copy: &UnitCopy, function: usize) -> Option<Place> {
    let block = unit.block_at(unit.functions[function].start)?;
    let entry = unit.entries.binary_search(&block).ok().map(|entry| copy.entries[entry].0);
    entry.or_else(|| Some(copy.code.parts[copy.part_functions.iter().position(|&other| other == function)?].0))
}

/// Moves each function's symbols to its copy, and names its thunk `name.entry` and any other part `name.cold`.
pub(crate) fn move_symbols(program: &Program, copies: &Copies, layout: &Layout, out: &mut Extension<'_>) {
    let elf = out.elf();
    let symbols = elf
        .dynamic_symbols
        .iter()
        .chain(elf.symbols.iter())
        .filter(|symbol| symbol.is_function() && symbol.is_defined());
    let names: FxHashMap<u64, &[u8]> = symbols.map(|symbol| (symbol.value, symbol.name)).collect();
    for (copy, placement) in copies.units.iter().zip(&layout.placements) {
        let unit = &program.units[copy.unit];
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

/// Needs the copies' spans.
pub(crate) fn address_map(program: &Program, copies: &Copies, layout: &Layout, abi: &Abi) -> AddressMap {
    let mut map = AddressMap::default();
    for (copy, placement) in copies.units.iter().zip(&layout.placements) {
        let unit = &program.units[copy.unit];
        for (index, function) in unit.functions.iter().enumerate() {
            map.retired.push(Address(function.start)..Address(function.end));
            let new = symbol_place(unit, copy, index).filter(|_| !function.fragment);
            map.entries.extend(new.map(|new| (Address(function.start), Address(placement.address(new)))));
        }
        add_pieces(unit, copy, placement, abi, &mut map.pieces);
    }
    map
}

fn add_pieces(unit: &Unit, copy: &UnitCopy, placement: &Placement, abi: &Abi, pieces: &mut Vec<Piece>) {
    for (start, size, spans) in &copy.code.parts {
        for (offset, new_size, span) in crate::unwind::sized(&copy.code.spans[spans.clone()], start.offset, *size) {
            let (old, new) = (Address(span.origin.address), Address(placement.address(*start) + u64::from(offset)));
            let mut piece = Piece { old, old_size: new_size, new, new_size, clobbers: 0 };
            if !span.origin.copied {
                let block = &unit.blocks[unit.blocks.partition_point(|block| block.address <= old.0).saturating_sub(1)];
                let dead = unit.dead(block.live & block.live_at_exit, abi);
                let bits = abi
                    .dwarf_registers
                    .iter()
                    .zip(0..32)
                    .filter(|&(&register, _)| dead.has_all(Registers::from(register)));
                (piece.old_size, piece.clobbers) = (0, bits.fold(0, |mask, (_, number)| mask | 1 << number));
            }
            pieces.push(piece);
        }
    }
}
