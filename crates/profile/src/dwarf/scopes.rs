//! Reads a unit's functions and inlined calls, and gives each row of its line table the one that it belongs to.

use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use gimli::{Attribute, AttributeValue};

use super::read::{Reader, Unit, position};
use super::{Dwarf, Position, Scope, Sequence, Slice};

/// A statement with no code is looked for in no more scopes than this.
const MOST_CANDIDATES: usize = 64;

/// Some of a scope's code. An empty range stands for its entry, which an inlined call has even if it left no code.
struct Extent {
    sequence: usize,
    code: Range<u64>,
    scope: u32,
}

/// A function or inlined call whose children are being read.
#[derive(Clone, Copy)]
struct Open {
    scope: u32,
    /// Where the outermost function is defined.
    owner: Option<Position>,
}

/// `sequences` are the unit's own, without those that the linker dropped.
pub(super) fn read<'u, 'd, 'a>(reader: &mut Reader<'u, 'd, 'a>, unit: &'u Unit<'d, 'a>, sequences: &mut [Sequence]) {
    sequences.sort_by_key(|sequence| start_of(&reader.out, sequence));
    let (mut extents, mut dropped, mut attributes) = (Vec::new(), BTreeMap::new(), Vec::new());
    // By depth. A function with no code is there as `None`, so that its inlined calls are passed over.
    let mut around: Vec<(isize, Option<Open>)> = Vec::new();
    let gimli_unit = unit.get();
    let Ok(mut entries) = gimli_unit.unit.entries_raw(None) else { return };
    while let (depth, Ok(abbreviation)) = (entries.next_depth(), entries.read_abbreviation()) {
        let Some(abbreviation) = abbreviation else { continue };
        while around.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        let parent = match (abbreviation.tag(), around.last()) {
            (gimli::DW_TAG_subprogram, _) => None,
            (gimli::DW_TAG_inlined_subroutine, Some(&(_, Some(parent)))) => Some(parent),
            _ if entries.skip_attributes(abbreviation.attributes()).is_ok() => continue,
            _ => break,
        };
        if entries.read_attributes(abbreviation.attributes(), &mut attributes).is_err() {
            break;
        }
        let Some((entry, ranges)) = code_of(unit, &attributes) else {
            around.extend(parent.is_none().then_some((depth, None)));
            continue;
        };
        let definition = reader.definition(unit, &attributes);
        let owner = parent.map_or(reader.out.definitions[definition as usize].position, |parent| parent.owner);
        if parent.is_none() && sequence_at(&reader.out, sequences, entry, owner).is_none() {
            let size = ranges.first().map(|code| code.end.wrapping_sub(code.start));
            dropped.extend(size.zip(owner).map(|key| (key, definition)));
            around.push((depth, None));
            continue;
        }
        let find = |name| attributes.iter().find(|attribute| attribute.name() == name);
        let call_file = find(gimli::DW_AT_call_file).and_then(|file| reader.file(unit, file));
        let call = position(call_file, find(gimli::DW_AT_call_line).and_then(Attribute::udata_value));
        let (dwarf, scope) = (&mut reader.out, parent.map(|parent| parent.scope));
        dwarf.scopes.push(Scope { definition, parent: scope, call, entry });
        let scope = dwarf.scopes.len() as u32 - 1;
        for code in ranges.into_iter().chain(std::iter::once(entry..entry)) {
            let sequence = sequence_at(dwarf, sequences, code.start, owner);
            extents.extend(sequence.map(|sequence| Extent { sequence, code, scope }));
        }
        around.push((depth, Some(Open { scope, owner })));
    }
    extents.sort_by_key(|extent| (extent.sequence, extent.code.start));
    for (index, sequence) in sequences.iter().enumerate() {
        match crate::model::within(&extents, index as u64..index as u64 + 1, |extent| extent.sequence as u64) {
            [] => drop(adopt_folded(&mut reader.out, sequence, &dropped)),
            extents => assign(&mut reader.out, sequence, extents),
        }
    }
}

/// An entry's first instruction, and the ranges of its code.
fn code_of<'a>(unit: &Unit<'_, 'a>, attributes: &[Attribute<Slice<'a>>]) -> Option<(u64, Vec<Range<u64>>)> {
    let unit = unit.get();
    let value = |name| attributes.iter().find(|attribute| attribute.name() == name).map(Attribute::value);
    let address = |name, base: Option<u64>| match value(name)? {
        value @ (AttributeValue::Addr(_) | AttributeValue::DebugAddrIndex(_)) => unit.attr_address(value).ok()?,
        offset => Some(base?.wrapping_add(offset.udata_value()?)),
    };
    let low = address(gimli::DW_AT_low_pc, None);
    let ranges: Vec<Range<u64>> = match value(gimli::DW_AT_ranges).and_then(|list| unit.attr_ranges(list).ok()?) {
        Some(list) => list.map_while(Result::ok).map(|range| range.begin..range.end).collect(),
        None => low.zip(address(gimli::DW_AT_high_pc, low)).map(|(low, high)| low..high).into_iter().collect(),
    };
    let first = ranges.first().map(|range| range.start);
    Some((address(gimli::DW_AT_entry_pc, first).or(first)?, ranges))
}

fn start_of(dwarf: &Dwarf, sequence: &Sequence) -> (u64, Option<Position>) {
    (sequence.code.start, dwarf.rows[sequence.rows.start].position)
}

/// The sequence that holds `address`. Of twins, it is the one that starts soonest after the function's definition.
fn sequence_at(dwarf: &Dwarf, sequences: &[Sequence], address: u64, owner: Option<Position>) -> Option<usize> {
    let last = sequences.partition_point(|sequence| sequence.code.start <= address).checked_sub(1)?;
    let wanted = (sequences[last].code.start, owner);
    let index = sequences[..last].partition_point(|sequence| start_of(dwarf, sequence) < wanted);
    sequences[index].code.contains(&address).then_some(index)
}

/// lld points a folded function's rows at its twin, but marks its entry as dropped. `dropped` is by size and line.
fn adopt_folded(dwarf: &mut Dwarf, sequence: &Sequence, dropped: &BTreeMap<(u64, Position), u32>) -> Option<()> {
    let (size, first) = (sequence.code.end - sequence.code.start, start_of(dwarf, sequence).1?);
    let (&(its_size, position), &definition) = dropped.range(..=(size, first)).next_back()?;
    (its_size == size && position.file == first.file).then(|| {
        let scope = Some(dwarf.scopes.len() as u32);
        dwarf.scopes.push(Scope { definition, parent: None, call: None, entry: sequence.code.start });
        dwarf.rows[sequence.rows.clone()].iter_mut().for_each(|row| row.scope = scope);
    })
}

/// `extents` are in order of address.
fn assign(dwarf: &mut Dwarf, sequence: &Sequence, mut extents: &[Extent]) {
    // A scope is read after those around it, so the innermost has the highest index.
    let (mut open, mut before) = (BinaryHeap::new(), None);
    let mut rows = std::mem::take(&mut dwarf.rows);
    for group in rows[sequence.rows.clone()].chunk_by_mut(|one, other| one.address == other.address) {
        let address = group[0].address;
        let (new, later) = extents.split_at(extents.partition_point(|extent| extent.code.start <= address));
        open.extend(new.iter().map(|extent| (extent.scope, extent.code.end)));
        while open.peek().is_some_and(|&(_, end)| end <= address) {
            open.pop();
        }
        let here = open.peek().map(|&(scope, _)| scope);
        let Some((last, without_code)) = group.split_last_mut() else { continue };
        last.scope = here;
        // Those rows may be of a call that ends or starts here, or of the function around either.
        for row in without_code {
            let entered = new.iter().map(|extent| extent.scope);
            let nearby = dwarf.enclosing(here).chain(dwarf.enclosing(before)).map(|(scope, _)| scope);
            let distance = |scope: u32| {
                let (start, line) = (dwarf.definition(&dwarf.scopes[scope as usize]).position?, row.position?);
                Some((line.number.get().checked_sub(start.number.get()).filter(|_| start.file == line.file)?, scope))
            };
            let candidates = entered.chain(nearby).take(MOST_CANDIDATES).filter_map(distance);
            row.scope = candidates.min_by_key(|&(distance, _)| distance).map(|(_, scope)| scope).or(here);
        }
        (extents, before) = (later, here);
    }
    dwarf.rows = rows;
}
