//! Entry jumps that the runtime can take out and put back, so that a function that is not traced runs as it was compiled.
//!
//! Another thread may have stopped at any instruction, so such a jump must replace exactly one. The first is often too
//! short. Then a later one serves, provided that those before it may run twice: the copy takes back what they pushed, and
//! starts from the top.
//!
//! ```text
//!     asleep                      awake
//!     f:  push %rbp               f:  push %rbp               thunk:  lea 8(%rsp), %rsp
//!         mov  %rsp, %rbp             jmp  slot                       ... the whole of f
//!         ...                     slot:  jmp thunk
//! ```
//!
//! The original code of such a function stays whole, so only its padding can hold slots. The file holds it awake.

use std::collections::BTreeSet;
use std::ops::Range;

use bolt_web_analysis::{Analysis, Image, IndirectJump, Onward, Unit};
use bolt_web_elf::{Elf, SMALLEST_PAGE, abi};
use bolt_web_format::config::RemovableJump;
use bolt_web_isa::Isa;

use super::{EntryJump, Spare, jump_forms, reach};
use crate::annotate::has_static_probe;

/// The instruction that a removable jump replaces.
#[derive(Clone, Copy, Default)]
pub(crate) struct Site {
    /// From the entry.
    pub offset: u8,
    length: u8,
    /// How far the instructions before it have moved the stack pointer.
    pub depth: u8,
    /// The jump's bytes, once it is linked.
    jump: [u8; 5],
    jump_length: u8,
}

impl Site {
    pub(super) fn set_jump(&mut self, bytes: &[u8]) {
        self.jump[..bytes.len()].copy_from_slice(bytes);
        self.jump_length = bytes.len() as u8;
    }
}

/// The code whose jumps the runtime can change: the largest executable segment. It must be as the file has it.
pub(crate) fn sleeping_segment(elf: &Elf<'_>) -> Option<Range<u64>> {
    let segment = elf.loads().filter(|load| load.is_executable()).max_by_key(|load| load.file_size)?;
    let page = |address: u64| address & !(SMALLEST_PAGE - 1);
    let following = elf.loads().map(|load| load.address.0).filter(|&start| start > segment.address.0).map(page);
    let end = following.fold(segment.address.0 + segment.file_size, u64::min);
    (segment.flags.0 == abi::PF_R.0 | abi::PF_X.0 && !elf.has_text_relocations()).then(|| page(segment.address.0)..end)
}

/// Makes as many of `jumps` removable as it can.
pub(crate) fn make_removable<I: Isa>(image: &Image<'_>, analysis: &Analysis, jumps: &mut [EntryJump]) {
    let Some(segment) = sleeping_segment(image.elf).filter(|_| I::SLEEPS) else {
        return;
    };
    // Its note names only the copy.
    let has_static_probe = has_static_probe(image.elf);
    let mut taken: Vec<Range<u64>> = jumps.iter().flat_map(|jump| [jump.head::<I>(), jump.long()]).collect();
    taken.sort_by_key(|range| range.start);
    let mut spare = Spare::of(analysis, |_| false, taken.iter().cloned());
    let moving = analysis.units.iter().filter(|unit| unit.stay.is_none());
    moving.flat_map(|unit| inner_padding::<I>(image, analysis, unit)).for_each(|hole| spare.add(hole, &taken));
    let (mut slots, mut shared_byte) = (BTreeSet::new(), None);
    for jump in jumps {
        // A one-byte function's jump takes its displacement from the next one's.
        let lends_byte =
            std::mem::replace(&mut shared_byte, (jump.room == 1).then(|| jump.head::<I>().end)) == Some(jump.address);
        let unit = &analysis.units[analysis.entries[jump.entry].unit as usize];
        let bodies = || unit.functions.iter().map(|function| function.start..function.end);
        let is_whole =
            bodies().flat_map(|body| overlapping(&taken, body)).all(|it| jump.head::<I>().contains(&it.start));
        let may_sleep =
            is_whole && !lends_byte && jump.slot.is_none() && has_one_way_in(unit) && !has_static_probe(unit);
        let is_usable = |(site, _): &(Site, _)| {
            let first = jump.address + u64::from(site.offset);
            let last = first + u64::from(site.length) - 1;
            // The runtime changes a page at a time.
            segment.contains(&first) && segment.contains(&last) && first / SMALLEST_PAGE == last / SMALLEST_PAGE
        };
        if let Some((site, slot)) =
            may_sleep.then(|| choose_site::<I>(image, analysis, jump, &spare)).flatten().filter(is_usable)
        {
            slot.into_iter().for_each(|slot| spare.remove(slot..slot + jump.size));
            slots.extend(slot);
            (jump.site, jump.slot, jump.branch_mark) = (Some(site), slot.map(|slot| (0, slot)), &[]);
            jump.room = site.length.into();
        } else if unit.sealed && unit.entries.len() == 1 {
            for body in bodies() {
                spare.add(body.clone(), &taken);
                slots.range(body).for_each(|&slot| spare.remove(slot..slot + jump.size));
            }
        }
    }
}

/// The runtime's table, once the jumps have been linked. `traced` is in the order of ids.
pub(crate) fn removable_jumps(image: &Image<'_>, jumps: &[EntryJump], traced: &[u64]) -> Vec<RemovableJump> {
    let Some(segment) = sleeping_segment(image.elf).filter(|_| jumps.iter().any(|jump| jump.site.is_some())) else {
        return Vec::new();
    };
    let describe = |&function: &u64| {
        let jump = &jumps[jumps.binary_search_by_key(&function, |jump| jump.address).ok()?];
        let (site, mut asleep) = (jump.site?, [0; 5]);
        let length = usize::from(site.jump_length);
        asleep[..length].copy_from_slice(&image.code_at(jump.start())[..length]);
        Some(RemovableJump {
            offset: (jump.start() - segment.start) as u32,
            length: length as u16,
            asleep,
            awake: site.jump,
        })
    };
    traced.iter().map(|function| describe(function).unwrap_or_default()).collect()
}

impl Spare {
    fn add(&mut self, range: Range<u64>, taken: &[Range<u64>]) {
        self.remove(range.clone());
        self.0.insert(range.start, range.end);
        overlapping(taken, range).for_each(|taken| self.remove(taken.clone()));
    }
}

/// The no-ops that align a block which nothing falls into.
fn inner_padding<'a, I: Isa>(
    image: &'a Image<'_>,
    analysis: &'a Analysis,
    unit: &'a Unit,
) -> impl Iterator<Item = Range<u64>> + 'a {
    let is_understood = !unit.has_unread_bytes && unit.jumps.iter().all(|jump| !matches!(jump.1, IndirectJump::Lookup));
    let mut covered = 0;
    unit.blocks.windows(2).filter(move |_| is_understood).filter_map(move |pair| {
        covered = covered.max(pair[0].end());
        let hole = covered..pair[1].address;
        let is_padding = hole.end >= hole.start + u64::from(jump_forms::<I>()[1].size)
            && pair[0].next().is_none()
            && hole.end < unit.functions[unit.function_of(pair[0].address)].end
            && image.skip_padding::<I>(hole.start, hole.end) == hole.end
            && !analysis.is_referred_to(hole.clone());
        is_padding.then_some(hole)
    })
}

/// `ranges` are in order, and overlap only where they are equal or share an end.
fn overlapping(ranges: &[Range<u64>], with: Range<u64>) -> impl Iterator<Item = &Range<u64>> + use<'_> {
    let before_end = &ranges[..ranges.partition_point(|range| range.start < with.end)];
    before_end.iter().rev().take_while(move |range| range.end > with.start)
}

/// Whether only a call leads to the unit's first block, and nothing else into the unit.
fn has_one_way_in(unit: &Unit) -> bool {
    let &[entry] = &unit.entries[..] else { return false };
    let (address, mut blocks) = (unit.block(entry).address, 0..unit.blocks.len() as u32);
    unit.functions.iter().any(|function| function.start == address && !function.fragment)
        && !unit.landing_pads.contains(&entry)
        && !blocks.any(|block| unit.successors(block).any(|onward| onward == Onward::Block(entry)))
}

/// The first instruction that has room for the long jump, or for a short one to a slot, and that slot.
fn choose_site<I: Isa>(
    image: &Image<'_>,
    analysis: &Analysis,
    jump: &EntryJump,
    spare: &Spare,
) -> Option<(Site, Option<u64>)> {
    let entry = &analysis.entries[jump.entry];
    let unit = &analysis.units[entry.unit as usize];
    let block = unit.block(entry.block);
    let end = block.end().min(unit.blocks.get(entry.block as usize + 1).map_or(u64::MAX, |next| next.address));
    let short = jump_forms::<I>()[0];
    let (mut address, mut depth) = (jump.after_branch_mark(), 0_u8);
    while address < end {
        let bytes = &image.code_at(address)[..(end - address) as usize];
        let instruction = I::decode(bytes, address)?;
        let (length, next) = (instruction.length, address + u64::from(instruction.length));
        if analysis.is_referred_to(jump.address + 1..next) || analysis.first_data_in(jump.address..next).is_some() {
            return None;
        }
        let site = Site { offset: (address - jump.address).try_into().ok()?, length, depth, ..Site::default() };
        if u64::from(length) >= jump.size {
            return Some((site, None));
        }
        if let Some(slot) = spare.find(address, reach(address, short), jump.size).filter(|_| length >= short.size) {
            return Some((site, Some(slot)));
        }
        let (pushed, changed) = I::repeatable(&bytes[..length.into()])?;
        if changed.has_any(block.live) {
            return None;
        }
        (address, depth) = (next, depth.checked_add(pushed)?);
    }
    None
}
