//! Finds the function, block or callers that a change concerns.

use std::cell::OnceCell;

use bolt_web_analysis::{Analysis, Block, Function, Image, Unit};
use bolt_web_elf::{Address, Section};
use bolt_web_isa::{Flow, Isa, Traits};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Problem;

/// Each later rewrite prefixes the name.
const COPIES_SECTION: &[u8] = b".bolt.text";
/// A branch mark, a short jump, a spill, and the long jump with its address.
const LONGEST_ENTRY_JUMP: usize = 8;

pub(super) struct Functions<'a> {
    pub image: &'a Image<'a>,
    pub analysis: &'a Analysis,
    /// With their units, in address order.
    all: Vec<(Function, usize)>,
    /// By unit.
    uses_wide: Vec<OnceCell<bool>>,
    sources: OnceCell<FxHashMap<u64, Vec<(usize, u32)>>>,
}

/// How a function comes to run.
#[derive(Default)]
pub(super) struct Callers {
    /// The direct calls that it returns to, by way of any tail calls.
    pub calls: Vec<u64>,
    /// It may also be called through a pointer.
    pub has_unseen: bool,
}

impl<'a> Functions<'a> {
    pub fn new(image: &'a Image<'a>, analysis: &'a Analysis) -> Self {
        let units = analysis.units.iter().enumerate();
        let mut all = Vec::from_iter(units.flat_map(|(index, unit)| unit.functions.iter().map(move |&it| (it, index))));
        all.sort_by_key(|(function, _)| function.start);
        Self { image, analysis, all, uses_wide: vec![OnceCell::new(); analysis.units.len()], sources: OnceCell::new() }
    }

    /// The function that holds `address`, and the index of its unit.
    pub fn holding(&self, address: u64) -> Option<(Function, usize)> {
        let earlier = &self.all[..self.all.partition_point(|(function, _)| function.start <= address)];
        earlier.last().copied().filter(|(function, _)| address < function.end)
    }

    /// The units of the functions that start within `distance` of `address`.
    pub fn units_near(&self, address: u64, distance: u64) -> impl Iterator<Item = usize> {
        let rest = &self.all[self.all.partition_point(|(function, _)| function.start + distance < address)..];
        rest.iter().take_while(move |(function, _)| function.start <= address + distance).map(|&(_, unit)| unit)
    }

    pub fn block_holding(&self, address: u64) -> Option<(&'a Unit, u32)> {
        let unit = &self.analysis.units[self.holding(address)?.1];
        let index = unit.blocks.partition_point(|block| block.address <= address).checked_sub(1)?;
        (address < unit.blocks[index].end()).then_some((unit, index as u32))
    }

    /// The unit of the function that starts at `address`.
    pub fn starting_at(&self, address: u64) -> Result<usize, Problem> {
        match self.holding(address) {
            Some((function, _)) if function.fragment => Err(format!("{address:#x} is in a cold part of a function")),
            Some((function, unit)) if function.start == address && self.analysis.entry_at(address).is_some() => {
                Ok(unit)
            }
            Some((function, unit)) if function.start == address => {
                let reason = self.analysis.units[unit].stay.map_or("nothing calls it".into(), |it| it.to_string());
                Err(format!("the function cannot be changed, as {reason}"))
            }
            Some((function, _)) => {
                Err(format!("{address:#x} is inside the function that starts at {:#x}", function.start))
            }
            None => Err(format!("there is no function at {address:#x}")),
        }
    }

    /// The block in which an instruction starts at `address`.
    pub fn instruction_at<I: Isa>(&self, address: u64) -> Result<&'a Block, Problem> {
        let Some((unit, block)) = self.block_holding(address) else {
            return Err(format!("no instruction that can run was found at {address:#x}"));
        };
        let block = unit.block(block);
        match instructions::<I>(self.image.code_at(block.address), block.address).find(|it| it.end > address) {
            Some(found) if found.start != address => {
                Err(format!("{address:#x} is inside the instruction at {:#x}", found.start))
            }
            _ => Ok(block),
        }
    }

    /// Refuses code that an earlier patch has replaced by a copy.
    pub fn refuse_retired<I: Isa>(&self, address: u64) -> Result<(), Problem> {
        let elf = self.image.elf;
        let Some((function, _)) = self.holding(address) else { return Ok(()) };
        let step = |&place: &u64| {
            let instruction = I::decode(self.image.code_at(place), place)?;
            match instruction.flow {
                Flow::Jump(to) => Some(to),
                Flow::Next if instruction.traits.has(Traits::BRANCH_MARK) => {
                    Some(place + u64::from(instruction.length))
                }
                _ => None,
            }
        };
        let mut hops = std::iter::successors(Some(function.start), step).take(LONGEST_ENTRY_JUMP);
        let section = |place: u64| elf.section_at(Address(place));
        let is_later = |it: &Section<'_>| section(address).is_some_and(|own| own.index < it.index);
        match hops.find(|&hop| section(hop).is_some_and(|it| it.name.ends_with(COPIES_SECTION) && is_later(it))) {
            Some(copy) => Err(format!("that code no longer runs, as an earlier patch moved its function to {copy:#x}")),
            None => Ok(()),
        }
    }

    /// The unit and block of each direct call or jump to `address`.
    fn sources_of(&self, address: u64) -> &[(usize, u32)] {
        let sources = self.sources.get_or_init(|| {
            let mut sources: FxHashMap<u64, Vec<(usize, u32)>> = FxHashMap::default();
            for (index, unit) in self.analysis.units.iter().enumerate() {
                unit.exits.iter().for_each(|exit| sources.entry(exit.target).or_default().push((index, exit.block)));
            }
            sources
        });
        sources.get(&address).map_or(&[], Vec::as_slice)
    }

    /// Whether a value may be in AVX's, x87's or scalable registers while `start` runs. That takes code which uses them,
    /// in it or in a caller. A caller that also calls unseen code stops the search, as its own keep nothing across that.
    pub fn may_hold_wide_values<I: Isa>(&self, start: usize) -> bool {
        let (mut pending, mut seen) = (vec![start], FxHashSet::from_iter([start]));
        while let Some(index) = pending.pop() {
            let unit = &self.analysis.units[index];
            let is_wide = |(bytes, _)| I::vector_use(bytes).is_some_and(|vectors| vectors.is_wide);
            if *self.uses_wide[index].get_or_init(|| self.instructions_of::<I>(unit).any(is_wide)) {
                return true;
            }
            let is_open = unit.has_indirect_call || unit.exits.iter().any(|exit| self.holding(exit.target).is_none());
            if index == start || !is_open {
                let sources = unit.entries.iter().flat_map(|&block| self.sources_of(unit.block(block).address));
                pending.extend(sources.map(|&(source, _)| source).filter(|&source| seen.insert(source)));
            }
        }
        false
    }

    pub fn callers(&self, unit: usize) -> Callers {
        let units = &self.analysis.units;
        let (mut callers, mut pending, mut seen) = (Callers::default(), vec![unit], FxHashSet::from_iter([unit]));
        while let Some(unit) = pending.pop().map(|index| &units[index]) {
            for address in unit.entries.iter().map(|&block| unit.block(block).address) {
                callers.has_unseen |= self.analysis.entry_at(address).is_some_and(|entry| entry.address_taken);
                for &(source, block) in self.sources_of(address) {
                    match units[source].block(block) {
                        call @ Block { flow: Flow::Call(_), .. } => callers.calls.push(call.last_instruction()),
                        _ => pending.extend(seen.insert(source).then_some(source)),
                    }
                }
            }
        }
        callers
    }

    /// The bytes and address of each instruction of a unit.
    pub fn instructions_of<I: Isa>(&self, unit: &'a Unit) -> impl Iterator<Item = (&'a [u8], u64)> {
        let image = self.image;
        unit.blocks.iter().flat_map(move |block| {
            let ranges = instructions::<I>(&image.code_at(block.address)[..block.size as usize], block.address);
            ranges.map(move |it| (&image.code_at(it.start)[..(it.end - it.start) as usize], it.start))
        })
    }
}

/// The addresses that each instruction of `code` takes, up to the first that cannot be decoded.
pub(super) fn instructions<I: Isa>(mut code: &[u8], mut address: u64) -> impl Iterator<Item = std::ops::Range<u64>> {
    std::iter::from_fn(move || {
        let length = I::decode(code, address)?.length;
        (code, address) = (&code[length.into()..], address + u64::from(length));
        Some(address - u64::from(length)..address)
    })
}
