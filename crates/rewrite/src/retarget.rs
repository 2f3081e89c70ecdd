//! Sends the direct calls of code that stays behind, or may sleep, straight to the copies, which saves them the jump at the old entry.
//!
//! This is never needed, so any doubt leaves a call alone. It is changed only in place, to an instruction of the same
//! size, so that return addresses and unwind tables stay true.

use std::ops::Range;

use bolt_web_analysis::{Analysis, Block, Image, Onward, Stay, Unit};
use bolt_web_elf::Address;
use bolt_web_elf::extend::Extension;
use bolt_web_isa::{BranchKind, Code, Distances, Environment, Flow, Free, Isa, Original, Section, Target};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Error;
use crate::copies::Copies;
use crate::link::Layout;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callers {
    Staying,
    /// Such code runs only once the runtime is attached, so it needs no thunk.
    Sleeping,
}

/// Returns the addresses of the instructions that it changed, in order.
pub(crate) fn retarget<I: Isa>(
    image: &Image<'_>,
    analysis: &Analysis,
    (copies, layout): (&Copies, &Layout),
    environment: Environment,
    callers: Callers,
    out: &mut Extension<'_>,
) -> Result<Vec<u64>, Error> {
    let (mut moved, sleeps) = (FxHashMap::default(), &copies.may_sleep);
    for (copy, placement) in copies.units.iter().zip(&layout.placements).filter(|(copy, _)| !sleeps[copy.unit]) {
        let unit = &analysis.units[copy.unit];
        let entries = unit.entries.iter().zip(&copy.entries);
        moved.extend(entries.map(|(&block, entry)| (unit.block(block).address, placement.address(entry.0))));
    }
    let mut taken: Vec<Range<u64>> =
        copies.entry_jumps.iter().flat_map(|jump| [jump.head::<I>(), jump.long()]).collect();
    taken.sort_by_key(|range| (range.start, range.end));
    let is_free = |range: Range<u64>| {
        let before = taken[..taken.partition_point(|other| other.start < range.end)].last();
        before.is_none_or(|other| other.end <= range.start)
            && !analysis.is_referred_to(range.start + 1..range.end)
            && analysis.first_data_in(range).is_none()
    };

    let patches_of = |code: &mut Code, unit: &Unit| -> Vec<(u64, Vec<u8>)> {
        let patches = sure_blocks(unit).filter_map(|block| {
            let (Flow::Call(callee) | Flow::Jump(callee) | Flow::Branch(callee)) = block.flow else { return None };
            let (&to, address) = (moved.get(&callee)?, block.last_instruction());
            let original = Original { address, bytes: &image.code_at(address)[..block.last_size.into()] };
            is_free(address..block.end()).then(|| Some((address, encode::<I>(code, block, original, to)?)))?
        });
        patches.collect()
    };
    let units = analysis.units.par_iter().zip(sleeps).with_min_len(32);
    let staying = units
        .filter(|(unit, sleeps)| if callers == Callers::Sleeping { **sleeps } else { is_understood(unit) })
        .map(|(unit, _)| unit);
    let patches: Vec<_> = staying.map_init(|| Code::new(environment), patches_of).collect();
    let mut addresses = Vec::new();
    for (address, bytes) in patches.into_iter().flatten() {
        out.patch(Address(address), &bytes)?;
        addresses.push(address);
    }
    addresses.sort_unstable();
    Ok(addresses)
}

/// Whether a unit stays, and is still known to be plain code, which nothing reads or writes.
fn is_understood(unit: &Unit) -> bool {
    let Some(reason) = unit.stay else { return false };
    matches!(reason, Stay::NeverRan | Stay::NoGain | Stay::UnknownTargets(_) | Stay::NoRoom(_) | Stay::NoScratch)
}

/// The blocks that an entry or a landing pad leads to, less any whose last instruction shares bytes with another.
fn sure_blocks(unit: &Unit) -> impl Iterator<Item = &Block> {
    let mut is_sure = vec![false; unit.blocks.len()];
    let mut pending = [&unit.entries[..], &unit.landing_pads].concat();
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut is_sure[block as usize], true) {
            pending.extend(unit.successors(block).filter_map(Onward::block));
        }
    }
    let mut covered = 0;
    unit.blocks.iter().enumerate().filter_map(move |(index, block)| {
        let is_alone =
            covered <= block.address && unit.blocks.get(index + 1).is_none_or(|it| it.address >= block.end());
        covered = covered.max(block.end());
        (is_sure[index] && is_alone).then_some(block)
    })
}

/// The transfer that ends `block`, sent to `to`, if there is a form of its size that reaches and needs no register.
fn encode<I: Isa>(code: &mut Code, block: &Block, original: Original, to: u64) -> Option<Vec<u8>> {
    code.clear();
    code.add_part(Section::Main);
    match block.flow {
        Flow::Call(_) => I::call(code, original, Target::Old(to), Free::default()),
        Flow::Branch(_) => code.branch(BranchKind::If(I::condition(original)), Target::Old(to), None),
        _ => code.branch(BranchKind::Jump, Target::Old(to), None),
    }
    // The original may have a longer form than the distance needs.
    let distances = [i64::try_from(to.abs_diff(original.address)).ok()?, 1 << 30];
    let mut forms = distances.into_iter().filter_map(|to_old| code.assemble::<I>(Distances { to_old, to_new: 0 }).ok());
    let mut assembled = forms.find(|assembled| assembled.bytes[0].len() == original.bytes.len())?;
    assembled.link::<I>([original.address, 0], code.environment, |_| to).ok()?;
    Some(std::mem::take(&mut assembled.bytes[0]))
}
