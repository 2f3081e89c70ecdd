//! Decides what each indirect jump of a unit is: a jump table, a lookup or a tail call.

use bolt_web_elf::Address;
use bolt_web_isa::{Decode, Flow, Reference, Registers};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bounds::only_predecessors;
use super::build::Builder;
use super::labels::LONGEST_INSTRUCTION;
use super::tables::{Recognised, Shape, recognise};
use super::values::{Values, decode_operations};
use super::{Explorer, IndirectJump, Onward, Table, Territory, Unit};
use crate::Image;
use crate::image::{Pointer, PointerKind};

/// Each round finds the tables behind the last round's. Real code nests far less deeply.
const MOST_ROUNDS: u32 = 64;
const MOST_ENTRIES: u64 = 1 << 20;
/// Only in a unit with fewer instructions may each one be the target of a computed distance.
const STRIDING_UNIT_LIMIT: usize = 1024;
/// Rather than decode more bytes than this to reach an address, we try [`falls_into_step`].
const LONGEST_SWEEP: u64 = 1 << 15;
const LEAD_IN: usize = 160;

pub(super) enum Resolution {
    /// With the address in each entry; `Err` for one that the compiler knew would never be used.
    Table(Table, Vec<Result<u64, u64>>),
    Lookup,
    /// Not decided yet. If it stays so, the jump is a tail call.
    Pointer,
    Computed,
}

/// Keeps the work on a unit in step with its size, however many jumps share a table or pointers a run of bytes.
pub(super) struct Allowance {
    table_entries: u64,
    pub trial_decodings: u64,
}

impl Allowance {
    pub fn of(territories: &[Territory]) -> Self {
        let size: u64 = territories.iter().map(|territory| territory.limit - territory.start).sum();
        Self {
            table_entries: size.saturating_mul(2).saturating_add(1 << 17),
            trial_decodings: 64 + (1 << 22) / size.max(1),
        }
    }
}

impl<I: Decode> Builder<'_, I> {
    /// Looks for tables, and checks those found earlier against the code found since. Says whether anything changed.
    pub fn resolve_jumps(&mut self, round: u32) -> bool {
        if self.unit.jumps.is_empty() {
            return false;
        }
        let image = self.context.image;
        decode_operations::<I>(image, self.explorer, &mut self.operations);
        let values = Values::propagate::<I>(self.explorer, &self.operations, &self.unit, &self.frame);
        let predecessors = only_predecessors(&self.unit);
        let guard = |block: u32| {
            predecessors[block as usize].filter(|&guard| matches!(self.unit.block(guard).flow, Flow::Branch(_)))
        };
        let found: Vec<(u64, Recognised)> = (self.unit.jumps.iter())
            .map(|&(block, _)| {
                (self.unit.block(block).last_instruction(), recognise(image, &values, &self.unit, block, guard(block)))
            })
            .collect();

        let unproven = self.unit.jumps.iter().zip(&found).filter(|(jump, (_, recognised))| {
            matches!(recognised, Recognised::Computed | Recognised::Pointer) && !matches!(jump.1, IndirectJump::Lookup)
        });
        let impossible = self.impossible_edges(&values, unproven.map(|(jump, _)| jump.0));
        if round < MOST_ROUNDS && !impossible.is_empty() {
            impossible.into_iter().for_each(|(from, to)| self.cut_entries(from, to));
            return true;
        }

        let mut changed = false;
        let mut used_later = FxHashMap::default();
        let mut references = self.data_references();
        references.extend(
            found
                .iter()
                .filter_map(|(_, it)| if let Recognised::Table(shape) = it { Some(shape.table.address) } else { None }),
        );
        references.sort_unstable();
        for (jump, recognised) in found {
            let resolution = match (self.jumps.remove(&jump), recognised) {
                (Some(Resolution::Lookup), _) => Resolution::Lookup,
                (Some(Resolution::Table(old, targets)), Recognised::Table(shape))
                    if shape.table.address == old.address && self.can_clone(&shape, &targets, &mut used_later) =>
                {
                    // A block that was split may have changed what lies between the load and the jump.
                    changed |= shape.table.bystanders != old.bystanders || shape.table.index.anchor != old.index.anchor;
                    Resolution::Table(shape.table, targets)
                }
                (Some(Resolution::Table(table, targets)), _) => {
                    self.computes_targets |= table.base != 0 && table.base != table.address;
                    self.hints.extend(targets.into_iter().flatten());
                    changed = true;
                    Resolution::Lookup
                }
                (_, Recognised::Table(_)) if round >= MOST_ROUNDS || self.allowance.table_entries == 0 => {
                    Resolution::Computed
                }
                (_, Recognised::Table(shape)) => match self.read_targets(&shape, &references) {
                    Some(targets) => {
                        targets.iter().flatten().for_each(|&target| self.explore(target));
                        changed = true;
                        Resolution::Table(shape.table, targets)
                    }
                    None if shape.holds_addresses() => Resolution::Pointer,
                    None => Resolution::Computed,
                },
                (_, Recognised::Computed) => Resolution::Computed,
                (_, Recognised::Pointer) => Resolution::Pointer,
            };
            self.jumps.insert(jump, resolution);
        }
        changed
    }

    /// Marks as never used the entries by which one block's table leads to another.
    fn cut_entries(&mut self, from: u32, to: u32) {
        let address = self.unit.block(to).address;
        if let Some(Resolution::Table(_, targets)) = self.jumps.get_mut(&self.unit.block(from).last_instruction()) {
            targets.iter_mut().filter(|target| **target == Ok(address)).for_each(|target| *target = Err(address));
        }
    }

    fn data_references(&self) -> Vec<u64> {
        let references = self.explorer.instructions.iter().map(|decoded| decoded.instruction.reference);
        references
            .filter_map(|reference| if let Reference::Address(address) = reference { Some(address) } else { None })
            .collect()
    }

    /// The copy of a table jump holds new addresses where the original held old ones, so nothing may look at them. An
    /// offset in a switch's table means nothing to a program, but a label's address can.
    fn can_clone(
        &self,
        shape: &Shape,
        targets: &[Result<u64, u64>],
        used_later: &mut FxHashMap<(u64, Registers), bool>,
    ) -> bool {
        let (table, registers) = (shape.table.address, shape.table.entry_registers);
        // What code outside the unit does with them cannot be seen.
        let is_used = || {
            let blocks: Option<Vec<u32>> = targets.iter().flatten().map(|&target| self.unit.block_at(target)).collect();
            let is_label = |pointer: &&Pointer| pointer.kind == PointerKind::Sure;
            let labels: Vec<u32> =
                self.request.pointers.iter().filter(is_label).filter_map(|it| self.unit.block_at(it.address)).collect();
            blocks.is_none_or(|blocks| is_read_from(self.explorer, &self.unit, blocks, &labels, registers))
        };
        shape.is_private
            && (shape.table.base == table || !*used_later.entry((table, registers)).or_insert_with(is_used))
    }

    /// Reads entries for as long as they lead to instructions. Returns `None` if none leads into this function.
    fn read_targets(&mut self, shape: &Shape, references: &[u64]) -> Option<Vec<Result<u64, u64>>> {
        let (context, table, width) = (self.context, shape.table.address, u64::from(shape.table.index.width));
        let next_object = references.get(references.partition_point(|&address| address <= table));
        let limit = shape.bound.or(next_object.map(|next| (next - table) / width)).unwrap_or(MOST_ENTRIES);
        let (mut targets, mut is_local, mut first_foreign) = (Vec::new(), false, None);
        for index in 0..limit.min(MOST_ENTRIES) {
            let is_constant = context.image.is_constant(table.wrapping_add(index * width));
            let Some(target) = shape.target(context.image, index).filter(|_| is_constant) else { break };
            // clang points the entries of impossible cases at the function's end. The next part may start there too.
            if self.request.territories.iter().any(|territory| territory.declared_end == Some(target))
                && !self.is_declared(target)
                && !context.territory_of(target).is_some_and(|next| next.fragment && next.start == target)
            {
                targets.push(Err(target));
                continue;
            }
            let own = self.explorer.territory_of(target);
            let Some(&owner) = own.or(context.territory_of(target)) else { break };
            // The cold part of a function with no frame looks like any function, but linkers put cold code first.
            let may_be_cold =
                target != owner.start && owner.declares(target) && owner.start < self.request.territories[0].start;
            let is_inside = own.is_some() || owner.fragment || may_be_cold && (!shape.holds_addresses() || is_local);
            let is_foreign = !is_inside && target != owner.start;
            if is_foreign && shape.bound.is_none()
                || owner.declared_end.is_some_and(|end| target >= end)
                || !self.is_instruction(owner.start, target)
            {
                break;
            }
            is_local |= is_inside && (owner.fragment || target != owner.start) || !shape.holds_addresses();
            first_foreign = first_foreign.or(is_foreign.then_some(targets.len()));
            targets.push(Ok(target));
        }
        self.allowance.table_entries = self.allowance.table_entries.saturating_sub(targets.len() as u64);
        // An entry that leads into another function is believed only if the whole bound could be read. If not, the
        // bound was a mask that allows too many, and the table ends before that entry.
        if let Some(end) = first_foreign.filter(|&end| end > 0 && (targets.len() as u64) < limit) {
            targets.truncate(end);
        }
        is_local.then_some(targets)
    }

    /// Whether an instruction starts at `address`, in the function that starts at `start`.
    pub fn is_instruction(&mut self, start: u64, address: u64) -> bool {
        if self.explorer.index_at(address).is_some() || self.explorer.is_inside_instruction(address) {
            return self.explorer.index_at(address).is_some();
        }
        let sweep = self.sweeps.entry(start).or_insert_with(|| vec![start]);
        let is_far = sweep.last().is_some_and(|&last| address.saturating_sub(last) > LONGEST_SWEEP);
        if let Some(answer) = is_far.then(|| falls_into_step::<I>(self.context.image, start, address)).flatten() {
            return answer;
        }
        while let Some(&last) = sweep.last().filter(|&&last| last < address) {
            sweep.push(last + stride::<I>(self.context.image, last));
        }
        sweep.binary_search(&address).is_ok()
    }

    /// Turns the jumps that may stay in the unit into lookups, and finds what they could lead to. Says whether any
    /// became one.
    pub fn prepare_lookups(&mut self) -> bool {
        if self.jumps.values().all(|jump| matches!(jump, Resolution::Table(..))) {
            return false;
        }
        let labels: Vec<u64> = (self.request.pointers.iter())
            .filter(|pointer| pointer.kind != PointerKind::Access)
            .map(|pointer| pointer.address)
            .filter(|&label| self.is_declared(label) || self.explorer.index_at(label).is_some())
            .collect();
        let has_targets = !labels.is_empty() || self.gaps().iter().any(|gap| self.is_declared(gap.start));
        let (mut changed, mut is_computed) = (false, false);
        for (&address, jump) in &mut self.jumps {
            let may_stay = match jump {
                Resolution::Computed => true,
                Resolution::Pointer => has_targets || !self.frame.is_frameless_at(address),
                Resolution::Table(..) | Resolution::Lookup => false,
            };
            if may_stay {
                is_computed |= matches!(jump, Resolution::Computed);
                (*jump, changed) = (Resolution::Lookup, true);
            }
        }
        self.computes_targets |= is_computed;
        if self.has_lookups() {
            if is_computed {
                self.guess_tables();
            }
            for label in labels {
                if self.try_target(label) && is_computed {
                    self.allow_strides(label);
                }
            }
            self.sweep_gaps();
        }
        changed
    }

    pub fn has_lookups(&self) -> bool {
        self.jumps.values().any(|jump| matches!(jump, Resolution::Lookup))
    }

    pub fn is_data(&self, address: u64) -> bool {
        Pointer::within(&self.request.pointers, address..address + 1).iter().any(|it| it.kind == PointerKind::Access)
    }

    fn try_target(&mut self, address: u64) -> bool {
        let is_code = !self.is_data(address) && self.explorer.try_explore::<I>(self.context, address, |_, _| true);
        self.hints.extend(Some(address).filter(|_| is_code));
        is_code
    }

    /// Reads whatever the unit refers to as a table of offsets from its own start, the usual form.
    fn guess_tables(&mut self) {
        let image = self.context.image;
        let mut tables = self.data_references();
        let mut seen = FxHashSet::default();
        tables.retain(|&table| seen.insert(table));
        for table in tables {
            for entry in image.elf.bytes_at(Address(table)).unwrap_or_default().as_chunks::<4>().0 {
                let target = table.wrapping_add_signed(i32::from_le_bytes(*entry).into());
                let Some(&owner) = self.explorer.territory_of(target).or(self.context.territory_of(target)) else {
                    break;
                };
                let is_own = self.explorer.territory_of(target).is_some();
                if !(is_own || owner.fragment) || !self.is_instruction(owner.start, target) {
                    break;
                } else if !is_own {
                    self.findings.jumps.push((target, false));
                } else if !self.try_target(target) {
                    break;
                }
            }
        }
    }

    /// Hand-written code jumps a computed distance into the straight run that follows a label (`x86_stride.c`).
    fn allow_strides(&mut self, label: u64) {
        let mut address = label;
        while let Some(index) =
            self.explorer.index_at(address).filter(|_| self.explorer.instructions.len() < STRIDING_UNIT_LIMIT)
        {
            let decoded = self.explorer.instructions[index];
            self.try_target(address);
            if decoded.instruction.flow != Flow::Next {
                break;
            }
            address = decoded.end();
        }
    }

    /// Takes unreached bytes for code where they look like it. Past the last block of a function with no declared end,
    /// they must also lead back into it.
    fn sweep_gaps(&mut self) {
        for gap in self.gaps() {
            let Some(&territory) = self.explorer.territory_of(gap.start) else { continue };
            let is_inside =
                territory.declares(gap.start) || territory.declared_end.is_none() && gap.end < territory.limit;
            let mut address = gap.start;
            while address < gap.end && (is_inside || territory.declared_end.is_none()) {
                if let Some(index) = self.explorer.index_at(address) {
                    address = self.explorer.instructions[index].end();
                    continue;
                }
                address = self.context.image.skip_padding::<I>(address, gap.end);
                let leads_back = |explorer: &Explorer, first: usize| {
                    explorer.instructions[first..].iter().any(|decoded| {
                        matches!(decoded.instruction.flow, Flow::Jump(to) | Flow::Branch(to) if territory.start < to && to < gap.start)
                    })
                };
                let is_new = address < gap.end && self.explorer.index_at(address).is_none();
                if is_new {
                    if self.is_data(address)
                        || !self
                            .explorer
                            .try_explore::<I>(self.context, address, |it, first| is_inside || leads_back(it, first))
                    {
                        break;
                    }
                    self.hints.insert(address);
                }
            }
        }
    }

    /// Any block could be the target of a lookup. But a target keeps only the constants that all lookups agree on,
    /// which can lose a table's address. So in a unit with tables, a block that another runs on into needs a hint.
    pub fn lookup_targets(&self) -> Vec<u32> {
        let unit = &self.unit;
        if !self.has_lookups() {
            return Vec::new();
        }
        let mut is_target = vec![true; unit.blocks.len()];
        if unit.jumps.iter().any(|jump| matches!(jump.1, IndirectJump::Table(_))) {
            unit.blocks
                .iter()
                .filter_map(|block| block.next()?.block())
                .for_each(|next| is_target[next as usize] = false);
        }
        self.hints.iter().filter_map(|&hint| unit.block_at(hint)).for_each(|hint| is_target[hint as usize] = true);
        // A jump to a function's start is a call, which its entry counts.
        let starts = self.request.territories.iter().filter(|territory| !territory.fragment);
        starts
            .filter_map(|territory| unit.block_at(territory.start))
            .for_each(|start| is_target[start as usize] = false);
        (0..).zip(is_target).filter_map(|(block, is_target)| is_target.then_some(block)).collect()
    }
}

/// How far a straight run through the code goes on from `address`.
fn stride<I: Decode>(image: &Image<'_>, address: u64) -> u64 {
    I::decode(image.code_at(address), address).map_or(I::ABI.instruction_alignment, |it| it.length).into()
}

/// Whether a straight run from `start`, far below, comes to `address`, if the bytes just before that settle it.
///
/// Runs that start a few bytes apart soon fall into step. The one from `start` must stop somewhere in any stretch as
/// long as the longest instruction. So if the runs from all of such a stretch agree, it agrees too.
fn falls_into_step<I: Decode>(image: &Image<'_>, start: u64, address: u64) -> Option<bool> {
    let step = usize::from(I::ABI.instruction_alignment);
    if !(address - start).is_multiple_of(step as u64) {
        return Some(false);
    }
    // By distance below `address`.
    let mut arrives = [true; LEAD_IN + 1];
    for distance in (step..=LEAD_IN).step_by(step) {
        let rest = distance.checked_sub(stride::<I>(image, address - distance as u64) as usize);
        arrives[distance] = rest.is_some_and(|rest| arrives[rest]);
    }
    let mut stretch = arrives[LEAD_IN - LONGEST_INSTRUCTION as usize..].iter().step_by(step);
    stretch.all(|&it| it == arrives[LEAD_IN]).then_some(arrives[LEAD_IN])
}

/// Whether an instruction that follows `starts` names one of `registers` as a source before any writes it. A lookup is
/// taken to lead to `labels`.
fn is_read_from(explorer: &Explorer, unit: &Unit, starts: Vec<u32>, labels: &[u32], registers: Registers) -> bool {
    registers.iter().any(|register| {
        let (mut pending, mut seen) = (starts.clone(), FxHashSet::default());
        while let Some(index) = pending.pop() {
            let block = unit.block(index);
            let instructions = explorer.indices(block).map(|index| &explorer.instructions[index].instruction);
            match seen.insert(index).then(|| instructions.into_iter().find(|it| (it.reads | it.writes).has(register))) {
                Some(Some(first)) if first.reads.has(register) => return true,
                Some(None) if matches!(unit.jump_of(index), Some(IndirectJump::Lookup)) => pending.extend(labels),
                Some(None) if !matches!(block.flow, Flow::Call(_) | Flow::IndirectCall) => {
                    pending.extend(unit.successors(index).filter_map(Onward::block));
                }
                _ => {}
            }
        }
        false
    })
}
