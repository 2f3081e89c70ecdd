//! The jumps that lead from each original entry to its copy.
//!
//! A jump may overwrite only bytes that nothing else can reach. In a sealed unit that is everything up to the next
//! entry; in another, whose original code may still run, only the first block, or
//! in mid-function also one that only it leads to. Where that leaves too little room, the
//! entry gets a short jump to a *slot* nearby, in padding or in a sealed unit's dead body, and the slot holds the long
//! one. A branch mark at the entry stays in front of the jump. A label gets a jump only if the long one fits there.

use std::collections::BTreeMap;
use std::ops::Range;

use bolt_web_analysis::{Analysis, Entry, Image, Stay, Unit};
use bolt_web_elf::Address;
use bolt_web_isa::{
    Assembled, Branch, BranchForm, BranchKind, Code, Distances, Environment, Isa, NewAddress, Original, Register,
    Section, Target, Traits,
};
use bolt_web_parallel::*;

use crate::copy::jump_scratch;
use crate::{Error, Plan, UnitPlan};

/// How one entry is redirected.
#[derive(Clone, Copy)]
pub struct EntryJump {
    /// An index into `Analysis::entries`.
    pub entry: usize,
    pub unit: u32,
    pub address: u64,
    pub branch_mark: &'static [u8],
    /// How far past the entry the jump lies. The pass then undoes what ran before it.
    pub offset: u8,
    /// The form of the short jump, and where the slot is.
    pub slot: Option<(usize, u64)>,
    form: usize,
    scratch: Option<Register>,
    /// No register is dead, so `scratch` is saved first and the copy restores it.
    pub spills: bool,
    /// That of the long jump, with its spill.
    pub size: u64,
    /// How many bytes are free after the branch mark.
    pub room: u64,
}

impl EntryJump {
    /// The first byte that it overwrites.
    pub fn start(&self) -> u64 {
        self.address + u64::from(self.offset)
    }

    /// Where it first differs from the original, whose own branch mark may stay.
    pub fn first_change(&self, image: &Image<'_>) -> u64 {
        if image.code_at(self.start()).starts_with(self.branch_mark) { self.after_branch_mark() } else { self.start() }
    }

    pub fn after_branch_mark(&self) -> u64 {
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

    /// The address and bytes of what goes at the entry, which may be nothing, and of the long jump.
    pub fn pieces<I: Isa>(&self, plan: &Plan<'_>, to: NewAddress) -> Result<[(u64, Vec<u8>); 2], Error> {
        let (unit, environment) = (&plan.units[self.unit as usize], plan.environment);
        let mut head = self.branch_mark.to_vec();
        if let Some((form, slot)) = self.slot {
            head.extend(jump_bytes::<I>(form, None, self.after_branch_mark(), slot, environment)?);
        }
        head.truncate((self.head::<I>().end - self.start()) as usize);
        let mut long = if self.spills { std::mem::take(&mut spill::<I>(unit).0.bytes[0]) } else { Vec::new() };
        long.extend(jump_bytes::<I>(
            self.form,
            self.scratch,
            self.long().start + long.len() as u64,
            to.0,
            environment,
        )?);
        Ok([(self.start(), head), (self.long().start, long)])
    }
}

/// All the bytes that `jumps` overwrite, in order.
pub(crate) fn overwritten<I: Isa>(jumps: &[EntryJump]) -> Vec<Range<u64>> {
    let mut ranges: Vec<Range<u64>> = jumps.iter().flat_map(|jump| [jump.head::<I>(), jump.long()]).collect();
    ranges.sort_by_key(|range| (range.start, range.end));
    ranges
}

pub(crate) fn jump_forms<I: Isa>() -> &'static [BranchForm] {
    I::branch_forms(BranchKind::Jump)
}

/// Where a jump at `from` can lead.
pub(crate) fn reach(from: u64, form: BranchForm) -> Range<u64> {
    from.saturating_add_signed(form.reach.0)..from.saturating_add_signed(form.reach.1 + 1)
}

fn jump_bytes<I: Isa>(
    form: usize,
    scratch: Option<Register>,
    from: u64,
    to: u64,
    environment: Environment,
) -> Result<Vec<u8>, Error> {
    let shape = jump_forms::<I>()[form];
    if !shape.reaches(to.wrapping_sub(from) as i64) {
        return Err(Error::OutOfReach);
    }
    let mut bytes = vec![0; shape.size.into()];
    let branch = Branch { kind: BranchKind::Jump, target: Target::Old(to), scratch };
    I::write_branch(&mut bytes, &branch, from, to, environment);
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

/// A jump for every entry of the units that move, in address order; or the units that have no room for one.
pub(crate) fn place<I: Isa>(plan: &Plan<'_>) -> Result<Vec<EntryJump>, Vec<(usize, Stay)>> {
    let distance = plan.distances().to_old;
    let moving = plan.analysis.entries.par_iter().enumerate().filter(|(_, entry)| plan.unit_of(entry).moves());
    let mut jumps: Vec<EntryJump> = moving.map(|(index, _)| measure::<I>(plan, index, distance)).collect();
    jumps.retain(|jump| {
        let entry = &plan.analysis.entries[jump.entry];
        plan.unit_of(entry).label(entry.block).is_none_or(|label| {
            jump.size <= jump.room.min(label.room.into()) && plan.analysis.first_data_in(jump.head::<I>()).is_none()
        })
    });
    let mut stuck = Vec::new();
    if jumps.iter().any(|jump| jump.room < jump.size) {
        let failed = place_slots::<I>(plan, &mut jumps).into_iter().map(|index| &jumps[index]);
        stuck.extend(failed.map(|jump| (jump.unit as usize, Stay::NoRoom(jump.address))));
    }
    let over_data = jumps.par_iter().filter_map(|jump| {
        let data = plan.analysis.first_data_in(jump.after_branch_mark()..jump.head::<I>().end)?;
        Some((jump.unit as usize, Stay::ReadAsData(data)))
    });
    stuck.append(&mut over_data.collect());
    if stuck.is_empty() { Ok(jumps) } else { Err(stuck) }
}

fn measure<I: Isa>(plan: &Plan<'_>, index: usize, distance: i64) -> EntryJump {
    let (image, analysis, entry) = (plan.image, plan.analysis, &plan.analysis.entries[index]);
    let (address, unit) = (entry.address, plan.unit_of(entry));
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
        unit: entry.unit,
        address,
        branch_mark,
        offset: 0,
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
    let end = end_of_room(analysis, unit, entry, jump.after_branch_mark() + jump.size);
    jump.room = end.min(next_entry).saturating_sub(jump.after_branch_mark());
    let (shortest, end) = (u64::from(forms[0].size), jump.after_branch_mark() + jump.room);
    if jump.room < shortest && is_between_sections(image, end..jump.after_branch_mark() + shortest) {
        jump.room = shortest;
    }
    jump
}

/// Whether `range` is what a linker has left to align the section that follows.
fn is_between_sections(image: &Image<'_>, range: Range<u64>) -> bool {
    let elf = image.elf;
    elf.section_at(Address(range.start - 1)).is_some()
        && elf.bytes_in(Address(range.start - 1), range.end - range.start + 1).is_some()
        && range.into_iter().all(|address| elf.section_at(Address(address)).is_none())
}

fn end_of_room(analysis: &Analysis, unit: &Unit, entry: &Entry, wanted: u64) -> u64 {
    let (block, function) = (unit.block(entry.block), unit.functions[unit.function_of(entry.address)]);
    let mut end = function.end;
    if !unit.sealed {
        let next_block = unit.blocks.get(entry.block as usize + 1).map_or(u64::MAX, |next| next.address);
        end = block.end().min(next_block);
        // A number that only seems to point into a function may hit a lone branch, far from any padding.
        if end < wanted && entry.address != function.start && unit.label(entry.block).is_none() {
            end = unit
                .only_fallen_into(entry.block)
                .filter(|it| !analysis.is_referred_to(it.clone()))
                .map_or(end, |it| it.end);
        }
    }
    let padding =
        unit.padding.iter().find(|padding| padding.start == end && !analysis.is_referred_to((*padding).clone()));
    padding.map_or(end, |padding| padding.end)
}

/// Bytes that nothing can reach, by start.
pub(crate) struct Spare(pub BTreeMap<u64, u64>);

impl Spare {
    /// Padding, and the bodies of the units that `is_dead` picks, less `taken`, which is in order.
    pub fn of(
        plan: &Plan<'_>,
        is_dead: impl Fn(&UnitPlan<'_>) -> bool + Sync,
        taken: impl Iterator<Item = Range<u64>>,
    ) -> Self {
        let ranges = plan.units.par_iter().flat_map_iter(|unit| {
            let bodies = if is_dead(unit) { &unit.functions[..] } else { &[] }.iter();
            let is_known = !matches!(
                unit.stay,
                Some(Stay::Undecodable(_) | Stay::LocalCall(_) | Stay::Unproven | Stay::Runtime(_))
            );
            let padding =
                unit.padding.iter().filter(move |&padding| is_known && !plan.analysis.is_referred_to(padding.clone()));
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

    pub fn remove(&mut self, range: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..range.end).next_back().filter(|&(_, &end)| end > range.start) {
            self.0.remove(&start);
            self.0.extend([(start, range.start), (range.end, end)].into_iter().filter(|(start, end)| start < end));
        }
    }

    /// The first place for `size` bytes that starts within `starts`, looking upwards from `near` and then downwards.
    pub fn find(&self, near: u64, starts: Range<u64>, size: u64) -> Option<u64> {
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
fn place_slots<I: Isa>(plan: &Plan<'_>, jumps: &mut [EntryJump]) -> Vec<usize> {
    let forms = jump_forms::<I>();
    let mut cramped = Vec::new();
    for (index, jump) in jumps.iter_mut().enumerate() {
        if jump.room < jump.size {
            let fits = |form: &BranchForm| !form.needs_scratch && u64::from(form.size) <= jump.room;
            jump.slot = Some((forms.iter().rposition(fits).unwrap_or(0), 0));
            cramped.push(index);
        }
    }
    let mut spare = Spare::of(plan, |unit| unit.sealed && unit.moves(), jumps.iter().map(EntryJump::head::<I>));
    // Those with the least choice choose first.
    cramped.sort_by_key(|&index| jumps[index].room);
    cramped.retain(|&index| {
        let jump = &jumps[index];
        let (from, form) = (jump.after_branch_mark(), jump.slot.map_or(0, |slot| slot.0));
        let reach = reach(from, forms[form]);
        let slot = if jump.room >= forms[form].size.into() {
            spare.find(from, reach, jump.size)
        } else {
            overlapping_target::<I>(plan.image, jumps, index, reach)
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
