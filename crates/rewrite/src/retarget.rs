//! Sends direct calls in original code straight to the copies, which saves them the jump at the old entry.
//!
//! This is never needed, so any doubt leaves a call alone. It is changed only in place, to an instruction of the same
//! size, so that return addresses and unwind tables stay true.

use std::ops::Range;

use bolt_web_analysis::{Block, Onward, Unit};
use bolt_web_elf::Address;
use bolt_web_elf::extend::Extension;
use bolt_web_isa::{BranchKind, Code, Distances, Flow, Free, Isa, NewAddress, Original, Section, Target};
use bolt_web_parallel::*;

use crate::link::Layout;
use crate::{Error, Plan, UnitPlan, entries};

/// Returns the addresses of the instructions that it changed in `callers`, in order.
pub(crate) fn retarget<I: Isa>(
    plan: &Plan<'_>,
    layout: &Layout,
    callers: Vec<&UnitPlan<'_>>,
    out: &mut Extension<'_>,
) -> Result<Vec<u64>, Error> {
    if callers.is_empty() {
        return Ok(Vec::new());
    }
    let (image, analysis, taken) = (plan.image, plan.analysis, entries::overwritten::<I>(&plan.entry_jumps));
    let is_free = |range: Range<u64>| {
        let before = taken[..taken.partition_point(|other| other.start < range.end)].last();
        before.is_none_or(|other| other.end <= range.start)
            && !analysis.is_referred_to(range.start + 1..range.end)
            && analysis.first_data_in(range).is_none()
    };

    let patches_of = |code: &mut Code, unit: &UnitPlan<'_>| -> Vec<(u64, Vec<u8>)> {
        let patches = sure_blocks(unit).filter_map(|block| {
            let (Flow::Call(callee) | Flow::Jump(callee) | Flow::Branch(callee)) = block.flow else { return None };
            let entry = analysis.entry_index(callee).filter(|_| plan.target_of(callee) == Target::Copy(callee))?;
            let (to, address) = (layout.entries[entry].call, block.last_instruction());
            let original = Original { address, bytes: &image.code_at(address)[..block.last_size.into()] };
            is_free(address..block.end()).then(|| Some((address, encode::<I>(code, block, original, to)?)))?
        });
        patches.collect()
    };
    let patches: Vec<_> =
        callers.into_par_iter().with_min_len(32).map_init(|| Code::new(plan.environment), patches_of).collect();
    let mut addresses = Vec::new();
    for (address, bytes) in patches.into_iter().flatten() {
        out.patch(Address(address), &bytes)?;
        addresses.push(address);
    }
    addresses.sort_unstable();
    Ok(addresses)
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
fn encode<I: Isa>(code: &mut Code, block: &Block, original: Original, to: NewAddress) -> Option<Vec<u8>> {
    let target = Target::symbol(0, 0);
    code.clear();
    code.add_part(Section::Main);
    match block.flow {
        Flow::Call(_) => I::call(code, original, target, Free::default()),
        Flow::Branch(_) => code.branch(BranchKind::If(I::condition(original)), target, None),
        _ => code.branch(BranchKind::Jump, target, None),
    }
    // The original may have a longer form than the distance needs.
    let distances = [i64::try_from(to.0.abs_diff(original.address)).ok()?, 1 << 30];
    let mut forms = distances.into_iter().filter_map(|to_new| code.assemble::<I>(Distances { to_old: 0, to_new }).ok());
    let mut assembled = forms.find(|assembled| assembled.bytes[0].len() == original.bytes.len())?;
    assembled.link::<I>([NewAddress(original.address); 2], code.environment, |_| to.0).ok()?;
    Some(std::mem::take(&mut assembled.bytes[0]))
}
