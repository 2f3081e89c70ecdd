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
use bolt_web_elf::SMALLEST_PAGE;
use bolt_web_format::config::RemovableJump;
use bolt_web_isa::Isa;

use crate::entries::{EntryJump, Spare, jump_forms, overwritten, reach};
use crate::link::Layout;
use crate::{Error, Plan};

/// The instruction that a removable jump replaces.
#[derive(Clone, Copy)]
struct Replaced {
    /// From the entry.
    offset: u8,
    length: u8,
    /// How far the instructions before it have moved the stack pointer.
    depth: u8,
}

/// Makes as many of the entry jumps in `segment` removable as it can. Gives each unit's [`Replaced::depth`].
pub(super) fn make_removable<I: Isa>(plan: &mut Plan<'_>, segment: Range<u64>) -> Vec<u8> {
    let (image, analysis, taken) = (plan.image, plan.analysis, overwritten::<I>(&plan.entry_jumps));
    let mut spare = Spare::of(plan, |_| false, taken.iter().cloned());
    plan.moving().flat_map(|unit| inner_padding::<I>(image, analysis, unit)).for_each(|hole| spare.add(hole, &taken));
    plan.units.iter_mut().for_each(|unit| unit.is_switched = false);
    let mut depths = vec![0; plan.units.len()];
    let (mut slots, mut shared_byte) = (BTreeSet::new(), None);
    for jump in &mut plan.entry_jumps {
        // A one-byte function's jump takes its displacement from the next one's.
        let lends_byte =
            std::mem::replace(&mut shared_byte, (jump.room == 1).then(|| jump.head::<I>().end)) == Some(jump.address);
        let unit = &plan.units[jump.unit as usize];
        let bodies = || unit.functions.iter().map(|function| function.start..function.end);
        let is_whole =
            bodies().flat_map(|body| overlapping(&taken, body)).all(|it| jump.head::<I>().contains(&it.start));
        // A static probe's note names only the copy, so a tracer would miss it in the original.
        let may_sleep =
            is_whole && !lends_byte && jump.slot.is_none() && has_one_way_in(unit) && !unit.has_static_probe;
        let is_usable = |(replaced, _): &(Replaced, _)| {
            let first = jump.address + u64::from(replaced.offset);
            let last = first + u64::from(replaced.length) - 1;
            // The runtime changes a page at a time.
            segment.contains(&first) && segment.contains(&last) && first / SMALLEST_PAGE == last / SMALLEST_PAGE
        };
        if let Some((replaced, slot)) =
            may_sleep.then(|| choose_replaced::<I>(image, analysis, jump, &spare)).flatten().filter(is_usable)
        {
            slot.into_iter().for_each(|slot| spare.remove(slot..slot + jump.size));
            slots.extend(slot);
            (jump.offset, jump.slot, jump.branch_mark) = (replaced.offset, slot.map(|slot| (0, slot)), &[]);
            (jump.room, depths[unit.index]) = (replaced.length.into(), replaced.depth);
            plan.units[jump.unit as usize].is_switched = true;
        } else if unit.sealed && unit.entries.len() == 1 {
            for body in bodies() {
                spare.add(body.clone(), &taken);
                slots.range(body).for_each(|&slot| spare.remove(slot..slot + jump.size));
            }
        }
    }
    depths
}

/// The runtime's table, with offsets from `segment`. `traced` is in the order of ids.
pub(super) fn removable_jumps<I: Isa>(
    plan: &Plan<'_>,
    layout: &Layout,
    segment: u64,
    traced: &[u64],
) -> Result<Vec<RemovableJump>, Error> {
    let describe = |&function: &u64| {
        let mut row = RemovableJump::default();
        if let Some(jump) = plan.entry_jump(function).filter(|jump| plan.units[jump.unit as usize].is_switched) {
            let [short, long] = jump.pieces::<I>(plan, layout.entries[jump.entry].thunk)?;
            let (address, awake) = if jump.slot.is_some() { short } else { long };
            (row.offset, row.length) = ((address - segment) as u32, awake.len() as u16);
            row.asleep[..awake.len()].copy_from_slice(&plan.image.code_at(address)[..awake.len()]);
            row.awake[..awake.len()].copy_from_slice(&awake);
        }
        Ok(row)
    };
    if plan.units.iter().any(|unit| unit.is_switched) { traced.iter().map(describe).collect() } else { Ok(Vec::new()) }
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
fn choose_replaced<I: Isa>(
    image: &Image<'_>,
    analysis: &Analysis,
    jump: &EntryJump,
    spare: &Spare,
) -> Option<(Replaced, Option<u64>)> {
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
        let replaced = Replaced { offset: (address - jump.address).try_into().ok()?, length, depth };
        if u64::from(length) >= jump.size {
            return Some((replaced, None));
        }
        if let Some(slot) = spare.find(address, reach(address, short), jump.size).filter(|_| length >= short.size) {
            return Some((replaced, Some(slot)));
        }
        let (pushed, changed) = I::REWIND?.repeatable(&bytes[..length.into()])?;
        if changed.has_any(block.live) {
            return None;
        }
        (address, depth) = (next, depth.checked_add(pushed)?);
    }
    None
}
