//! Checks that the original's loaded bytes are as they were, but for those that have a reason to change.

use std::ops::Range;

use bolt_web_elf::abi::{self, DynamicTag};
use bolt_web_elf::{Address, Elf, Features, Offset, Segment, StepKind};
use bolt_web_parallel::*;

use crate::cpu::{Cpu, Flow};
use crate::entries::Entries;
use crate::files::Files;
use crate::{Fault, Problem, Witness, first_fault};

const CHUNK: usize = 1 << 20;

/// The tags that give the address and size of each table of relocations.
const RELOCATIONS: [(DynamicTag, DynamicTag); 7] = [
    (abi::DT_RELA, abi::DT_RELASZ),
    (abi::DT_REL, abi::DT_RELSZ),
    (abi::DT_RELR, abi::DT_RELRSZ),
    (abi::DT_JMPREL, abi::DT_PLTRELSZ),
    (abi::DT_ANDROID_RELA, abi::DT_ANDROID_RELASZ),
    (abi::DT_ANDROID_REL, abi::DT_ANDROID_RELSZ),
    (abi::DT_ANDROID_RELR, abi::DT_ANDROID_RELRSZ),
];

pub fn check<C: Cpu>(files: &Files<'_>, entries: &Entries, witness: &Witness) -> Result<(), Fault> {
    let mut changeable = loader_tables(files.old.elf, files.new.elf);
    // A slot that the file does not list may change only from a function of its own to one of the runtime.
    let is_hooked = |&slot: &u64| {
        let [old, new] = [files.old.elf, files.new.elf].map(|elf| elf.word_at(Address(slot)));
        old.is_some_and(|old| files.old.elf.can_call(Address(old)))
            && new.is_some_and(|new| witness.runtime.contains(&new))
    };
    changeable.extend(witness.fini_slot.filter(is_hooked).map(|slot| slot..slot.saturating_add(8)));
    if let Some((old, new)) = files.old.elf.features().zip(files.new.elf.features()) {
        Problem::Changed
            .unless([old.bits, old.bits & !Features::GUARDED_STACK].contains(&new.bits))
            .map_err(|it| it.at(0, 0))?;
        changeable.extend(files.old.elf.address_of(old.offset).map(|bits| bits.0..bits.0.saturating_add(1)));
    }
    for &address in &witness.retargeted {
        changeable.push(check_retargeted::<C>(files, entries, address).map_err(|it| it.at(address, address))?);
    }
    changeable.extend(entries.hops.iter().map(|hop| hop.range()));
    changeable.sort_by_key(|range| range.start);
    changeable.dedup_by(|next, range| (next.start <= range.end).then(|| range.end = range.end.max(next.end)).is_some());
    files.old.elf.loads().try_for_each(|load| check_segment(files, load, &changeable))?;
    check_payload(files.old.elf, files.new.elf).map_err(|it| it.at(0, 0))
}

/// What was appended must be where it was, and must also be all that follows the output's image.
fn check_payload(original: &Elf<'_>, output: &Elf<'_>) -> Result<(), Problem> {
    let (payload, start) = (original.payload(), original.image_end().0 as usize);
    let is_kept = || output.data.get(start..original.data.len()) == Some(payload) && output.payload() == payload;
    Problem::Changed.unless(payload.is_empty() || is_kept())
}

/// Returns the bytes of the call or jump at `address`, which must differ only in its target.
fn check_retargeted<C: Cpu>(files: &Files<'_>, entries: &Entries, address: u64) -> Result<Range<u64>, Problem> {
    let old = files.old.decode::<C>(address).ok_or(Problem::Transfer)?;
    let new = files.new.decode::<C>(address).ok_or(Problem::Transfer)?;
    let is_direct = matches!(old.flow(), Flow::Call | Flow::Jump | Flow::Branch);
    Problem::Transfer
        .unless(is_direct && (old.flow(), old.length(), old.detail()) == (new.flow(), new.length(), new.detail()))?;
    entries.check_exit::<C>(files, old.target, new.target, true).map_err(|_| Problem::Transfer)?;
    Ok(address..old.end(address))
}

fn check_segment(files: &Files<'_>, load: &Segment, changeable: &[Range<u64>]) -> Result<(), Fault> {
    let (old, start) = (files.old.elf.segment_bytes(load), load.address.0);
    let is_kept = |other: &Segment| other.flags == load.flags && other.end() >= load.end();
    let new = files.new.cursor(start).bytes;
    if load.memory_size != 0 && !files.new.elf.load_at(load.address).is_some_and(is_kept) || new.len() < old.len() {
        return Err(Problem::Changed.at(0, start));
    }
    first_fault(old.par_chunks(CHUNK).zip(new.par_chunks(CHUNK)).enumerate().map(|(number, (old, new))| {
        let start = start + (number * CHUNK) as u64;
        let offset = |address: u64| address.saturating_sub(start).min(old.len() as u64) as usize;
        let mut later = changeable[changeable.partition_point(|range| range.end <= start)..].iter();
        let mut from = 0;
        while from < old.len() {
            let next = later.next().map_or(old.len()..old.len(), |range| offset(range.start)..offset(range.end));
            if old[from..next.start] != new[from..next.start] {
                let address = start + (from..next.start).find(|&at| old[at] != new[at]).unwrap_or(from) as u64;
                return Err(Problem::Changed.at(address, address));
            }
            from = next.end;
        }
        Ok(())
    }))
}

/// What only the loader and tools read, and the two slots that hooks may take.
fn loader_tables(original: &Elf<'_>, output: &Elf<'_>) -> Vec<Range<u64>> {
    let stored = |offset: Offset, size: u64| Some((original.address_of(offset)?, size));
    let of_kind = |kind| original.segments.iter().filter(move |segment| segment.kind == kind);
    // The program headers grow, with room for one more, and push the notes along.
    let notes: u64 = of_kind(abi::PT_NOTE).map(|notes| original.segment_bytes(notes).len() as u64 + 8).sum();
    let headers = output.segments_size() + original.format.segment_size() as u64 + notes;
    let symbols = &original.dynamic_symbols;
    let mut tables: Vec<Option<(Address, u64)>> = vec![
        stored(Offset(0), original.format.header_size() as u64),
        stored(original.header.segments_offset, headers),
        stored(symbols.offset, symbols.records.len() as u64),
        original.build_id_note().and_then(|note| stored(note.offset, note.contents.len() as u64)),
    ];
    tables
        .extend(original.displaced_headers().map(|(address, _)| Some((address, original.format.header_size() as u64))));
    tables.extend(of_kind(abi::PT_DYNAMIC).map(|segment| Some((segment.address, segment.file_size))));
    tables.extend(RELOCATIONS.map(|(table, size)| original.dynamic_address(table).zip(original.dynamic_value(size))));
    let first_slot = |kind| original.step_array(kind).map(|(address, size)| (address, size.min(8)));
    tables.extend([StepKind::InitArray, StepKind::FiniArray].map(first_slot));
    tables.into_iter().flatten().map(|(address, size)| address.0..address.0.saturating_add(size)).collect()
}
