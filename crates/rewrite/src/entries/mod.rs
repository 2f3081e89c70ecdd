//! The jumps that lead from each original entry to its copy.
//!
//! A jump may overwrite only bytes that nothing else can reach. In a sealed unit that is everything up to the next
//! entry; in another, whose original code may still run, only the first block. Where that leaves too little room, the
//! entry gets a short jump to a *slot* nearby, in padding or in a sealed unit's dead body, and the slot holds the long
//! one. A branch mark at the entry stays in front of the jump.

mod sleep;

use std::collections::BTreeMap;
use std::ops::Range;

use bolt_web_analysis::{Analysis, Entry, Image, Stay, Unit};
use bolt_web_isa::{
    Assembled, Branch, BranchForm, BranchKind, Code, Distances, Environment, Isa, Original, OutOfReach, Register,
    Section, Target, Traits,
};
use rayon::prelude::*;

use self::sleep::Site;
pub(crate) use self::sleep::{make_removable, removable_jumps, sleeping_segment};
use crate::copy::jump_scratch;

/// How one entry is redirected.
#[derive(Clone, Copy)]
pub(crate) struct EntryJump {
    /// An index into `Analysis::entries`.
    pub entry: usize,
    pub address: u64,
    branch_mark: &'static [u8],
    /// Where the jump lies, if the runtime can take it out.
    pub site: Option<Site>,
    /// The form of the short jump, and where the slot is.
    pub slot: Option<(usize, u64)>,
    form: usize,
    scratch: Option<Register>,
    /// No register is dead, so `scratch` is saved first and the copy restores it.
    pub spills: bool,
    /// That of the long jump, with its spill.
    size: u64,
    /// How many bytes are free after the branch mark.
    room: u64,
}

impl EntryJump {
    /// The first byte that it overwrites.
    pub fn start(&self) -> u64 {
        self.address + self.site.map_or(0, |site| site.offset.into())
    }

    /// Where it first differs from the original, whose own branch mark may stay.
    pub fn first_change(&self, image: &Image<'_>) -> u64 {
        if image.code_at(self.start()).starts_with(self.branch_mark) { self.after_branch_mark() } else { self.start() }
    }

    fn after_branch_mark(&self) -> u64 {
        self.start() + self.branch_mark.len() as u64
    }

    /// The bytes that it overwrites at the entry.
    pub fn head<I: Isa>(&self) -> Range<u64> {
        let size = self.slot.map_or(self.size, |(form, _)| self.room.min(jump_forms::<I>()[form].size.into()));
        self.start()..self.after_branch_mark() + size
    }

    /// Where the long jump lies.
    pub fn long(&self) -> Range<u64> {
        let start = self.slot.map_or(self.after_branch_mark(), |(_, slot)| slot);
        start..start + self.size
    }

    /// Whether it is one instruction, where one of the original began.
    pub fn is_plain(&self) -> bool {
        self.slot.is_none() && self.branch_mark.is_empty() && self.scratch.is_none()
    }

    /// Gives `patch` the address and bytes of each piece.
    pub fn write<I: Isa>(
        &mut self,
        unit: &Unit,
        to: u64,
        environment: Environment,
        mut patch: impl FnMut(u64, &[u8]),
    ) -> Result<(), OutOfReach> {
        let mut head = self.branch_mark.to_vec();
        if let Some((form, slot)) = self.slot {
            head.extend(jump_bytes::<I>(form, None, self.after_branch_mark(), slot, environment)?);
        }
        head.truncate((self.head::<I>().end - self.start()) as usize);
        patch(self.start(), &head);
        let mut long = if self.spills { std::mem::take(&mut spill::<I>(unit).0.bytes[0]) } else { Vec::new() };
        long.extend(jump_bytes::<I>(self.form, self.scratch, self.long().start + long.len() as u64, to, environment)?);
        patch(self.long().start, &long);
        if let Some(site) = &mut self.site {
            site.set_jump(if self.slot.is_some() { &head } else { &long });
        }
        Ok(())
    }
}

fn jump_forms<I: Isa>() -> &'static [BranchForm] {
    I::branch_forms(BranchKind::Jump)
}

/// Where a jump at `from` can lead.
fn reach(from: u64, form: BranchForm) -> Range<u64> {
    from.saturating_add_signed(form.reach.0)..from.saturating_add_signed(form.reach.1 + 1)
}

fn jump_bytes<I: Isa>(
    form: usize,
    scratch: Option<Register>,
    from: u64,
    to: u64,
    environment: Environment,
) -> Result<Vec<u8>, OutOfReach> {
    let shape = jump_forms::<I>()[form];
    if !shape.reaches(to.wrapping_sub(from) as i64) {
        return Err(OutOfReach { from, to });
    }
    let mut bytes = vec![0; shape.size.into()];
    I::write_branch(
        &mut bytes,
        &Branch { kind: BranchKind::Jump, target: Target::Old(to), scratch },
        form,
        from,
        to,
        environment,
    );
    Ok(bytes)
}

/// The code that frees a register for a long jump, and that register.
pub(crate) fn spill<I: Isa>(unit: &Unit) -> (Assembled, Register) {
    let mut code = Code::default();
    code.add_part(Section::Main);
    code.before(0);
    let register = I::spill(&mut code, unit.unwind_registers);
    // Makes the last state of the stack part of the result.
    code.bytes(&[0]);
    let mut assembled = code.assemble::<I>(Distances { to_old: 0, to_new: 0 }).unwrap_or_default();
    assembled.bytes[0].pop();
    (assembled, register)
}

/// Plans a jump for every entry of the units that move, in address order. Units that have no room for one stay.
pub(crate) fn plan<I: Isa>(image: &Image<'_>, analysis: &mut Analysis, distance: i64) -> Vec<EntryJump> {
    loop {
        let moving = analysis
            .entries
            .par_iter()
            .enumerate()
            .filter(|(_, entry)| analysis.units[entry.unit as usize].stay.is_none());
        let mut jumps: Vec<EntryJump> =
            moving.map(|(index, _)| measure::<I>(image, analysis, index, distance)).collect();
        let mut failures: Vec<(usize, Stay)> = Vec::new();
        if jumps.iter().any(|jump| jump.room < jump.size) {
            let failed = place_slots::<I>(image, analysis, &mut jumps);
            failures.extend(failed.into_iter().map(|index| (jumps[index].entry, Stay::NoRoom(jumps[index].address))));
        }
        for jump in &jumps {
            let data = analysis.first_data_in(jump.after_branch_mark()..jump.head::<I>().end);
            failures.extend(data.map(|address| (jump.entry, Stay::ReadAsData(address))));
        }
        if failures.is_empty() {
            return jumps;
        }
        for (entry, reason) in failures {
            analysis.units[analysis.entries[entry].unit as usize].stay = Some(reason);
        }
    }
}

fn measure<I: Isa>(image: &Image<'_>, analysis: &Analysis, index: usize, distance: i64) -> EntryJump {
    let entry = &analysis.entries[index];
    let (address, unit) = (entry.address, &analysis.units[entry.unit as usize]);
    let block = unit.block(entry.block);
    let mut branch_mark: &[u8] = &[];
    if block.first_traits.has(Traits::BRANCH_MARK) {
        branch_mark = I::branch_mark(Original { address, bytes: &image.code_at(address)[..4] });
    }
    let forms = jump_forms::<I>();
    let form =
        forms.iter().position(|form| form.reaches(distance) && form.reaches(-distance)).unwrap_or(forms.len() - 1);
    let mut jump = EntryJump {
        entry: index,
        address,
        branch_mark,
        site: None,
        slot: None,
        form,
        scratch: None,
        spills: false,
        size: forms[form].size.into(),
        room: 0,
    };
    if forms[form].needs_scratch {
        jump.scratch = jump_scratch::<I>(unit, block.live);
        if jump.scratch.is_none() {
            let (code, register) = spill::<I>(unit);
            (jump.scratch, jump.spills) = (Some(register), true);
            jump.size += code.bytes[0].len() as u64;
        }
    }
    let next_entry = analysis.entries.get(index + 1).map_or(u64::MAX, |next| next.address);
    jump.room = end_of_room(analysis, unit, entry).min(next_entry).saturating_sub(jump.after_branch_mark());
    jump
}

fn end_of_room(analysis: &Analysis, unit: &Unit, entry: &Entry) -> u64 {
    let (block, function) = (unit.block(entry.block), unit.functions[unit.function_of(entry.address)]);
    let mut end = function.end;
    if !unit.sealed {
        let next_block = unit.blocks.get(entry.block as usize + 1).map_or(u64::MAX, |next| next.address);
        end = block.end().min(next_block);
    }
    let padding =
        unit.padding.iter().find(|padding| padding.start == end && !analysis.is_referred_to((*padding).clone()));
    padding.map_or(end, |padding| padding.end)
}

/// Bytes that nothing can reach, by start.
struct Spare(BTreeMap<u64, u64>);

impl Spare {
    /// Padding, and the bodies of the units that `is_dead` picks, less `taken`, which is in order.
    fn of(
        analysis: &Analysis,
        is_dead: impl Fn(&Unit) -> bool + Sync,
        taken: impl Iterator<Item = Range<u64>>,
    ) -> Self {
        let ranges = analysis.units.par_iter().flat_map_iter(|unit| {
            let bodies = if is_dead(unit) { &unit.functions[..] } else { &[] }.iter();
            let is_known = !matches!(
                unit.stay,
                Some(Stay::Undecodable(_) | Stay::LocalCall(_) | Stay::Unproven | Stay::Runtime(_))
            );
            let padding =
                unit.padding.iter().filter(move |&padding| is_known && !analysis.is_referred_to(padding.clone()));
            bodies.map(|function| function.start..function.end).chain(padding.cloned())
        });
        let mut ranges: Vec<Range<u64>> = ranges.collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, range| (range.end == next.start).then(|| range.end = next.end).is_some());
        let (mut taken, mut rest) = (taken.peekable(), Vec::with_capacity(2 * ranges.len()));
        for Range { mut start, end } in ranges {
            while let Some(head) = taken.peek().filter(|head| head.start < end) {
                rest.push((start, head.start));
                start = start.max(head.end);
                if head.end > end {
                    break;
                }
                taken.next();
            }
            rest.push((start, end));
        }
        Self(rest.into_iter().filter(|(start, end)| start < end).collect())
    }

    fn remove(&mut self, range: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..range.end).next_back().filter(|&(_, &end)| end > range.start) {
            self.0.remove(&start);
            self.0.extend([(start, range.start), (range.end, end)].into_iter().filter(|(start, end)| start < end));
        }
    }

    /// The first place for `size` bytes that starts within `starts`, looking upwards from `near` and then downwards.
    fn find(&self, near: u64, starts: Range<u64>, size: u64) -> Option<u64> {
        const MOST_TRIES: usize = 4096;
        let fit = |(&start, &end): (&u64, &u64)| {
            Some(start.max(starts.start)).filter(|&start| start < starts.end && start + size <= end)
        };
        let near = near.clamp(starts.start, starts.end);
        let below = self.0.range(..near).rev().take_while(|&(_, &end)| end > starts.start);
        self.0.range(near..starts.end).take(MOST_TRIES).chain(below.take(MOST_TRIES)).find_map(fit)
    }
}

/// Finds a slot for each jump that lacks room, and returns the indices of those for which there is none.
fn place_slots<I: Isa>(image: &Image<'_>, analysis: &Analysis, jumps: &mut [EntryJump]) -> Vec<usize> {
    let forms = jump_forms::<I>();
    let mut cramped = Vec::new();
    for (index, jump) in jumps.iter_mut().enumerate() {
        if jump.room < jump.size {
            let fits = |form: &BranchForm| !form.needs_scratch && u64::from(form.size) <= jump.room;
            jump.slot = Some((forms.iter().rposition(fits).unwrap_or(0), 0));
            cramped.push(index);
        }
    }
    let mut spare =
        Spare::of(analysis, |unit| unit.sealed && unit.stay.is_none(), jumps.iter().map(EntryJump::head::<I>));
    // Those with the least choice choose first.
    cramped.sort_by_key(|&index| jumps[index].room);
    cramped.retain(|&index| {
        let jump = &jumps[index];
        let (from, form) = (jump.after_branch_mark(), jump.slot.map_or(0, |slot| slot.0));
        let reach = reach(from, forms[form]);
        let slot = if jump.room >= forms[form].size.into() {
            spare.find(from, reach, jump.size)
        } else {
            overlapping_target::<I>(image, jumps, index, reach)
                .and_then(|slot| spare.find(slot, slot..slot + 1, jump.size))
        };
        if let Some(slot) = slot {
            spare.remove(slot..slot + jump.size);
            jumps[index].slot = Some((form, slot));
        }
        slot.is_none()
    });
    cramped
}

/// A one-byte function has room only for a short jump's opcode. The next function's first byte then serves as the
/// displacement, and decides where the slot must be.
fn overlapping_target<I: Isa>(
    image: &Image<'_>,
    jumps: &[EntryJump],
    index: usize,
    mut reach: Range<u64>,
) -> Option<u64> {
    let jump = &jumps[index];
    let (from, environment) = (jump.after_branch_mark(), Environment::default());
    let next = jumps
        .get(index + 1)
        .filter(|next| jump.room == 1 && next.address == from + 1 && jump_forms::<I>()[0].size == 2)?;
    let shared = match next.branch_mark.first() {
        Some(_) => *image.code_at(next.address).first()?,
        None => jump_bytes::<I>(next.slot.map_or(next.form, |slot| slot.0), next.scratch, 0, 0, environment).ok()?[0],
    };
    reach.find(|&to| jump_bytes::<I>(0, None, from, to, environment).is_ok_and(|bytes| bytes[1] == shared))
}
