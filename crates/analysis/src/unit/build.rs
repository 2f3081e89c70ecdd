//! Analyses one unit.
//!
//! Decoding starts from the entries and landing pads. Each jump table that is then found adds blocks, and those may
//! bring more tables or disprove one, so the steps repeat until nothing changes.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::ops::Range;

use bolt_web_isa::{Decode, Flow, Memory, Operation, Reference};
use rustc_hash::{FxHashMap, FxHashSet};

use super::explore::may_use_return_address;
use super::frame::FrameFacts;
use super::jumps::{Allowance, Resolution};
use super::values::{Values, decode_operations};
use super::{Exit, Explorer, Function, IndirectJump, Onward, Unit};
use crate::image::{Pointer, PointerKind};
use crate::{Image, Stay, filters};

/// Longer runs of no-ops are not alignment, and may be meant for patching.
const LONGEST_PADDING: u64 = 64;
/// A call or jump of fewer bytes has so short a reach that data can hit a function by chance.
const SHORTEST_TELLING_CALL: u8 = 4;
/// A system call's number is loaded within this many instructions of it.
const CALL_NUMBER_REACH: usize = 16;

/// A function's start, and all the code up to the next one's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Territory {
    pub start: u64,
    pub limit: u64,
    /// Where its FDE or symbol says that it ends.
    pub declared_end: Option<u64>,
    pub fde: Option<u32>,
    pub fragment: bool,
    /// It decodes, but there is too little evidence that it is code.
    pub doubtful: bool,
}

impl Territory {
    /// Which of `territories`, which are in order, holds `address`.
    pub fn index_holding(territories: &[Self], address: u64) -> Option<usize> {
        let index = territories.partition_point(|territory| territory.start <= address).checked_sub(1)?;
        (address < territories[index].limit).then_some(index)
    }

    pub fn declares(&self, address: u64) -> bool {
        self.declared_end.is_some_and(|end| address < end)
    }
}

/// What is known of the whole file.
pub(crate) struct Context<'a> {
    pub image: &'a Image<'a>,
    /// In order.
    pub territories: &'a [Territory],
    pub stubs: &'a FxHashSet<u64>,
    /// The starts of the territories that are neither doubtful nor fragments.
    pub functions: &'a FxHashSet<u64>,
    pub never_return: &'a FxHashSet<u64>,
}

impl Context<'_> {
    pub fn is_stub(&self, address: u64) -> bool {
        self.stubs.contains(&address)
    }

    pub fn territory_of(&self, address: u64) -> Option<&Territory> {
        Territory::index_holding(self.territories, address).map(|index| &self.territories[index])
    }

    /// Whether `address` is known as the start of something that can be called.
    pub fn is_function(&self, address: u64) -> bool {
        self.functions.contains(&address) || self.is_stub(address)
    }

    /// Whether `unit` calls or jumps to a known function.
    pub fn calls_known_function(&self, unit: &Unit) -> bool {
        unit.exits.iter().any(|exit| {
            let block = unit.block(exit.block);
            let is_direct = exit.is_call || block.taken() == Some(Onward::Outside(exit.target));
            is_direct && block.last_size >= SHORTEST_TELLING_CALL && self.is_function(exit.target)
        })
    }
}

/// All that the analysis of a unit depends on. Each list is in order.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Request {
    pub territories: Vec<Territory>,
    /// Where other units jump in, other than at a function's start.
    pub entries: Vec<u64>,
    /// Of `slot`, only whether it is 0 is kept.
    pub pointers: Vec<Pointer>,
}

/// What a unit reveals of the code around it.
#[derive(Default)]
pub(crate) struct Findings {
    /// Targets that are not yet known as functions.
    pub calls: Vec<u64>,
    /// Targets outside the unit that are not known as functions, each with whether the jump's source is a fragment.
    pub jumps: Vec<(u64, bool)>,
    /// Landing pads outside the unit.
    pub pads: Vec<u64>,
    pub pointers: Vec<Pointer>,
    /// Addresses in its territory where another function begins.
    pub splits: Vec<u64>,
    /// Bytes in its territory that are neither declared, reached nor padding.
    pub gaps: Vec<Range<u64>>,
}

impl Findings {
    /// Other than through its pointers.
    pub fn may_change_units(&self) -> bool {
        !(self.calls.is_empty() && self.jumps.is_empty() && self.pads.is_empty() && self.splits.is_empty())
    }
}

pub(super) struct Builder<'a, I> {
    pub context: &'a Context<'a>,
    pub request: &'a Request,
    pub explorer: &'a mut Explorer,
    pub frame: FrameFacts,
    pub operations: Vec<Operation>,
    pub entries: BTreeSet<u64>,
    /// By the address of the jump.
    pub jumps: BTreeMap<u64, Resolution>,
    /// Some lookup is for an address that is worked out, rather than loaded.
    pub computes_targets: bool,
    /// Likely targets of lookups.
    pub hints: BTreeSet<u64>,
    /// Where instructions start in a straight run through each territory, as far as has been asked.
    pub sweeps: FxHashMap<u64, Vec<u64>>,
    pub allowance: Allowance,
    /// Within a declared range.
    has_unreached_code: bool,
    pub unit: Unit,
    pub findings: Findings,
    isa: PhantomData<I>,
}

pub(crate) fn analyse<I: Decode>(
    context: &Context<'_>,
    request: &Request,
    explorer: &mut Explorer,
) -> (Unit, Findings) {
    build::<I>(context, request, explorer).finish()
}

/// Gives only a unit's blocks, its exits and whether it stays, and the gaps that it leaves.
pub(crate) fn sketch<I: Decode>(
    context: &Context<'_>,
    request: &Request,
    explorer: &mut Explorer,
) -> (Unit, Vec<Range<u64>>) {
    let Builder { unit, findings, .. } = build::<I>(context, request, explorer);
    (unit, findings.gaps)
}

fn build<'a, I: Decode>(context: &'a Context<'a>, request: &'a Request, explorer: &'a mut Explorer) -> Builder<'a, I> {
    explorer.begin(&request.territories);
    let frame = FrameFacts::read(context.image, &I::ABI, &request.territories);
    let unit = Unit { stay: frame.stay, unwind_registers: frame.registers, ..Unit::default() };
    let (operations, entries, jumps, hints, sweeps, findings) = Default::default();
    let mut builder = Builder::<I> {
        context,
        request,
        explorer,
        frame,
        operations,
        entries,
        jumps,
        computes_targets: false,
        hints,
        sweeps,
        allowance: Allowance::of(&request.territories),
        has_unreached_code: false,
        unit,
        findings,
        isa: PhantomData,
    };
    builder.explore_roots();
    builder.cut();
    for round in 0.. {
        let leaders = builder.explorer.leader_count();
        if !(builder.resolve_jumps(round)
            || builder.prepare_lookups()
            || builder.place_labels()
            || builder.explorer.leader_count() != leaders)
        {
            break;
        }
        builder.cut();
    }
    builder.list_functions();
    builder.list_exits();
    builder.list_holes();
    builder.check_entries();
    builder
}

impl<I: Decode> Builder<'_, I> {
    pub fn stay(&mut self, reason: Stay) {
        self.unit.stay.get_or_insert(reason);
    }

    pub fn explore(&mut self, address: u64) {
        if let Err(reason) = self.explorer.explore::<I>(self.context, address) {
            self.stay(reason);
        }
    }

    pub fn is_declared(&self, address: u64) -> bool {
        self.explorer.territory_of(address).is_some_and(|territory| territory.declares(address))
    }

    fn explore_roots(&mut self) {
        for territory in &self.request.territories {
            self.explore(territory.start);
            self.entries.extend(Some(territory.start).filter(|_| !territory.fragment));
            if territory.doubtful {
                self.stay(Stay::Unproven);
            }
        }
        for index in 0..self.frame.call_sites.len() {
            match self.frame.call_sites[index].landing_pad {
                Some(pad) if self.explorer.territory_of(pad).is_some() => self.explore(pad),
                pad => self.findings.pads.extend(pad),
            }
        }
        for &entry in &self.request.entries {
            if self.is_declared(entry) {
                self.explore(entry);
                self.entries.insert(entry);
            }
        }
    }

    /// Brings `self.unit` up to date with what has been decoded and resolved.
    fn cut(&mut self) {
        let unit = &mut self.unit;
        self.explorer.cut_blocks(unit);
        // The loader may overwrite these, so what reads one after such a call does not want its old value.
        for (block, effects) in unit.blocks.iter().zip(&mut unit.effects) {
            if matches!(block.flow, Flow::Call(callee) if self.context.is_stub(callee)) {
                effects[1].kills |= I::ABI.linker_scratch;
            }
        }
        // Shared prologues return through a temporary. A function that sets that register itself is jumping.
        for (block, effects) in unit.blocks.iter_mut().zip(&unit.effects).filter(|it| it.0.flow == Flow::Return) {
            let last = block.last_instruction();
            let operation = || I::operation(&self.context.image.code_at(last)[..block.last_size.into()], last);
            if effects[1].uses.has_any(I::ABI.temporaries & unit.written) && matches!(operation(), Operation::JumpTo(_))
            {
                block.flow = Flow::IndirectJump;
            }
        }
        unit.entries = self.entries.iter().filter_map(|&entry| unit.block_at(entry)).collect();
        let onward = |address: u64| match unit.block_at(address) {
            Some(block) => Onward::Block(block),
            None if self.explorer.territory_of(address).is_some() => Onward::Unexpected(address),
            None => Onward::Outside(address),
        };
        let jumping = unit.blocks.iter().zip(0..).filter(|(block, _)| block.flow == Flow::IndirectJump);
        let jumps = jumping.map(|(block, index)| match self.jumps.get(&block.last_instruction()) {
            Some(Resolution::Table(table, targets)) => {
                let targets = targets.iter().map(|&target| target.map_or_else(Onward::Unexpected, onward)).collect();
                (index, IndirectJump::Table(super::Table { targets, ..table.clone() }))
            }
            Some(Resolution::Lookup) => (index, IndirectJump::Lookup),
            Some(Resolution::Computed | Resolution::Pointer) | None => (index, IndirectJump::Tail),
        });
        unit.jumps = jumps.collect();
        self.unit.lookup_targets = self.lookup_targets();
    }

    /// The runs of bytes that no block covers, each wholly inside or outside its function's declared range.
    pub fn holes(&self) -> Vec<Range<u64>> {
        let mut holes = Vec::new();
        let mut blocks = self.unit.blocks.iter().peekable();
        for territory in &self.request.territories {
            let mut add = |start: u64, end: u64| {
                let middle = territory.declared_end.unwrap_or(start).clamp(start, end.max(start));
                holes.extend([start..middle, middle..end].into_iter().filter(|hole| !hole.is_empty()));
            };
            let mut covered = territory.start;
            while let Some(block) = blocks.next_if(|block| block.address < territory.limit) {
                add(covered, block.address);
                covered = covered.max(block.end());
            }
            add(covered, territory.limit);
        }
        holes
    }

    /// The holes, less the padding that they start with.
    pub fn gaps(&self) -> Vec<Range<u64>> {
        let trimmed =
            self.holes().into_iter().map(|hole| self.context.image.skip_padding::<I>(hole.start, hole.end)..hole.end);
        trimmed.filter(|gap| !gap.is_empty()).collect()
    }

    fn list_holes(&mut self) {
        for hole in self.holes() {
            let rest = self.context.image.skip_padding::<I>(hole.start, hole.end);
            match (self.is_declared(hole.start), rest < hole.end) {
                (true, is_code) => self.has_unreached_code |= is_code,
                (false, true) if self.holds_only_dead_traps(hole.clone()) => {}
                (false, true) => self.findings.gaps.push(hole),
                (false, false) => {
                    let is_last =
                        self.explorer.territory_of(hole.start).is_some_and(|territory| territory.limit == hole.end);
                    if is_last && hole.end - hole.start < LONGEST_PADDING && !self.may_run_into(hole.start) {
                        self.unit.padding.push(hole);
                    }
                }
            }
        }
    }

    fn check_entries(&mut self) {
        if let Some(&entry) = self.entries.iter().find(|&&entry| self.explorer.is_inside_instruction(entry)) {
            self.stay(Stay::EntryInsideInstruction(entry));
        }
        if self.entries.is_empty() {
            self.stay(Stay::Orphan);
        }
    }

    fn finish(mut self) -> (Unit, Findings) {
        self.list_pointers();
        self.unit.makes_clone_call = self.makes_clone_call();
        let mut instructions = self.explorer.instructions.iter();
        self.unit.may_install_filter =
            instructions.any(|it| filters::is_lead::<I>(self.context.image, it.address, &it.instruction));

        let pads = self.frame.call_sites.iter().filter_map(|site| self.unit.block_at(site.landing_pad?));
        self.unit.landing_pads = pads.collect();
        self.unit.landing_pads.sort_unstable();
        self.unit.landing_pads.dedup();
        self.prove_bounds();
        self.list_labels();

        let Self { mut unit, findings, request, has_unreached_code, .. } = self;
        // A clone has no spare room.
        (unit.exits, unit.relocated) = (unit.exits.clone(), unit.relocated.clone());
        unit.has_unread_bytes = has_unreached_code || !findings.gaps.is_empty();
        let is_pointed_into = !request.pointers.is_empty() || unit.hides_labels;
        unit.sealed = unit.jumps.iter().all(|jump| jump.1.is_closed()) && !has_unreached_code && !is_pointed_into;
        (unit, findings)
    }

    /// That a function's last call never returns is mostly a guess. If it does, control runs through the padding.
    fn may_run_into(&self, padding: u64) -> bool {
        let before = self.unit.blocks[..self.unit.blocks.partition_point(|block| block.address < padding)].last();
        before.is_some_and(|block| match block.flow {
            Flow::Call(callee) if self.context.never_return.contains(&callee) => false,
            Flow::Trap => false,
            _ => block.next().is_some(),
        })
    }

    fn list_functions(&mut self) {
        let blocks = &self.unit.blocks;
        let functions =
            self.request.territories.iter().map(|&Territory { start, limit, declared_end, fde, fragment, .. }| {
                let last = blocks[..blocks.partition_point(|block| block.address < limit)].last();
                let end =
                    last.map_or(start, |block| block.end()).max(declared_end.unwrap_or(start).clamp(start, limit));
                Function { start, end, fde, fragment }
            });
        self.unit.functions = functions.collect();
    }

    fn list_exits(&mut self) {
        let (unit, mut exits) = (&mut self.unit, Vec::new());
        for (block, index) in unit.blocks.iter().zip(0..) {
            if let Flow::Call(target) = block.flow {
                exits.push(Exit { block: index, is_call: true, target });
            }
            for onward in unit.successors(index) {
                if let Onward::Outside(target) = onward {
                    exits.push(Exit { block: index, is_call: false, target });
                }
            }
        }
        unit.has_return = unit.blocks.iter().any(|block| block.flow == Flow::Return);
        unit.has_indirect_call = unit.blocks.iter().any(|block| block.flow == Flow::IndirectCall);
        for exit in &exits {
            let block = unit.block(exit.block);
            if self.context.is_function(exit.target) {
                continue;
            }
            if exit.is_call {
                // Making the target a function of its own would hide that the call is local.
                let is_local =
                    |territory| may_use_return_address::<I>(self.context, territory, exit.target, block.end());
                if !self.explorer.territory_of(block.address).is_some_and(is_local) {
                    self.findings.calls.push(exit.target);
                }
            } else {
                self.findings.jumps.push((exit.target, unit.functions[unit.function_of(block.address)].fragment));
            }
        }
        unit.exits = exits;
    }

    fn list_pointers(&mut self) {
        let image = self.context.image;
        // Instructions of a fixed size build an address in two halves, of which this may be the upper one.
        let code = image.code_span();
        let is_near_code = |half: u64| code.start < half.saturating_add(4096) && half.saturating_sub(2048) < code.end;
        let mut needs_values = false;
        for decoded in &self.explorer.instructions {
            if image.fixed_address && matches!(decoded.instruction.reference, Reference::Access(_)) {
                let stored = I::stored_constant(&image.code_at(decoded.address)[..decoded.instruction.length.into()]);
                let stored = stored.filter(|&address| image.is_code(address));
                self.findings.pointers.extend(stored.map(|address| Pointer::new(address, PointerKind::Possible)));
            }
            let (address, kind) = match decoded.instruction.reference {
                Reference::Address(address) if address == decoded.address || address == decoded.end() => {
                    (address, PointerKind::OwnAddress)
                }
                Reference::Address(address) => (address, PointerKind::Sure),
                Reference::Access(address) => (address, PointerKind::Access),
                Reference::Constant(address) if image.fixed_address => {
                    needs_values |= I::ABI.instruction_alignment > 1 && is_near_code(address);
                    (address, PointerKind::Possible)
                }
                Reference::Upper(address) => {
                    needs_values |= is_near_code(address);
                    continue;
                }
                Reference::Constant(_) | Reference::None => continue,
            };
            if image.is_code(address) {
                self.findings.pointers.push(Pointer::new(address, kind));
                needs_values |= !self.context.is_function(address);
            }
        }
        if needs_values {
            decode_operations::<I>(image, self.explorer, &mut self.operations);
            let values = Values::propagate::<I>(self.explorer, &self.operations, &self.unit, &self.frame);
            values.find_pointers(image, &self.unit, &mut self.findings.pointers);
        }
    }

    /// Whether the number of `clone` is loaded shortly before a system call.
    fn makes_clone_call(&self) -> bool {
        let calling = self.unit.blocks.iter().filter(|block| block.flow == Flow::SystemCall);
        calling.filter_map(|block| self.explorer.index_at(block.last_instruction())).any(|call| {
            self.explorer.instructions[call.saturating_sub(CALL_NUMBER_REACH)..call].iter().any(|decoded| {
                let bytes = &self.context.image.code_at(decoded.address)[..decoded.instruction.length.into()];
                matches!(I::operation(bytes, decoded.address), Operation::Sum { sum: Memory { base: None, index: None, displacement, .. }, .. }
                    if I::ABI.clone_calls.contains(&(displacement as u64)))
            })
        })
    }
}
