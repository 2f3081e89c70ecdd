//! Tells other tools where the code went: symbols, and the map that debug information is translated through.

use bolt_web_analysis::Unit;
use bolt_web_elf::Address;
use bolt_web_elf::extend::Extension;
use bolt_web_isa::{Abi, NewAddress, Registers};

use crate::copy::UnitCopy;
use crate::{AddressMap, Piece, Plan, UnitPlan};

/// Where a function's symbol goes: past the thunk, as every call passes there.
fn symbol_address(unit: &Unit, copy: &UnitCopy, function: usize) -> Option<NewAddress> {
    let start = unit.functions[function].start;
    let entry = unit
        .entries
        .binary_search_by_key(&start, |&block| unit.block(block).address)
        .ok()
        .map(|entry| copy.entries[entry].call);
    entry
        .or_else(|| Some(copy.code.parts[copy.part_functions.iter().position(|&other| other == function)?].0))
        .map(|place| copy.address(place))
}

/// Moves each function's symbols to its copy, and names its thunk `name.entry` and any other part `name.cold`.
pub(crate) fn move_symbols(plan: &Plan<'_>, copies: &[UnitCopy], out: &mut Extension<'_>) {
    for copy in copies {
        let unit = &plan.units[copy.unit];
        for (&function, &(start, size, _)) in copy.part_functions.iter().zip(&copy.code.parts) {
            let old = unit.functions[function].start;
            let (part, end) = (copy.address(start), copy.address(start) + u64::from(size));
            match symbol_address(unit, copy, function).filter(|new| (part..end).contains(new)) {
                Some(new) => {
                    out.move_function(Address(old), Address(new.0), end - new);
                    if new != part {
                        out.add_part(Address(old), ".entry", Address(part.0), new - part);
                    }
                }
                None => out.add_part(Address(old), ".cold", Address(part.0), size.into()),
            }
        }
    }
}

/// Covers the copies that have kept their spans.
pub(crate) fn address_map(plan: &Plan<'_>, copies: &[UnitCopy], abi: &Abi) -> AddressMap {
    let mut map = AddressMap::default();
    for copy in copies.iter().filter(|copy| plan.keeps_spans(&plan.units[copy.unit])) {
        let unit = &plan.units[copy.unit];
        for (index, function) in unit.functions.iter().enumerate() {
            map.retired.push(Address(function.start)..Address(function.end));
            let new = symbol_address(unit, copy, index).filter(|_| !function.fragment);
            map.entries.extend(new.map(|new| (Address(function.start), new)));
        }
        // Without a lookup, a jump may go on in the original, whose static probes must therefore stay.
        if plan.only_moves && unit.lookups().next().is_some() {
            let inner = unit.blocks.iter().filter(|block| plan.analysis.entry_at(block.address).is_none());
            map.shared.extend(inner.map(|block| Address(block.address)..Address(block.end())));
        }
        add_pieces(unit, copy, (!plan.only_moves).then_some(abi), &mut map.pieces);
    }
    map
}

/// `scratch` is given if inserted code may take dead registers.
fn add_pieces(unit: &UnitPlan<'_>, copy: &UnitCopy, scratch: Option<&Abi>, pieces: &mut Vec<Piece>) {
    for (start, size, spans) in &copy.code.parts {
        let mut replaced = None;
        for (offset, new_size, span) in crate::unwind::sized(&copy.code.spans[spans.clone()], start.offset, *size) {
            let (old, new) = (Address(span.origin.address), copy.address(*start) + u64::from(offset));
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
fn clobbers(unit: &UnitPlan<'_>, address: u64, size: u32, abi: &Abi) -> u32 {
    let rest = &unit.blocks[unit.blocks.partition_point(|block| block.end() <= address)..];
    let blocks = rest.iter().take_while(|block| block.address < address + u64::from(size));
    let dead = unit.dead(blocks.fold(Registers::ALL, |live, block| live & block.live), abi);
    let numbers = abi.dwarf_registers.iter().zip(0..32).filter(|&(&register, _)| dead.has(register));
    numbers.fold(0, |mask, (_, number)| mask | 1 << number)
}
