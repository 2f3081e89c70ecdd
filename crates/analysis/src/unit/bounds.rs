//! Proves that a jump table's index cannot pass the entries that were read, so that the copy need not check it.
//!
//! ```text
//!     cmp    $11, %al                 bounds 8 bits of rax, and only on the way that `ja` does not take
//!     ja     default
//!     movzbl %al, %eax                now the rest is 0
//!     movslq (%rdx,%rax,4), %rax
//! ```
//!
//! `tables.rs` takes a comparison as a hint, whatever its width and sense. Here every step is exact. A comparison with
//! memory proves nothing, as another thread may write before the index is loaded.

use bolt_web_isa::{Bounding, Decode, Flow, Memory, Operation, Register};

use super::build::Builder;
use super::{IndirectJump, Onward, Table, Unit};

/// An index is made and checked within this many blocks of its use.
const LONGEST_PATH: usize = 4;

/// The low `bits` of some value that `name` stands for.
#[derive(Clone, Copy)]
struct Low {
    name: usize,
    bits: u8,
}

impl Low {
    fn cut(self, bits: u8) -> Self {
        Self { bits: self.bits.min(bits), ..self }
    }
}

struct Ranges {
    registers: [Low; 32],
    names: usize,
    /// Each with the greatest value that it can have.
    limits: Vec<(Low, u64)>,
    /// What the flags tell of.
    compared: Option<(Low, u64)>,
}

impl<I: Decode> Builder<'_, I> {
    /// All ways into the unit's blocks must be known.
    pub fn prove_bounds(&mut self) {
        if !self.unit.jumps.iter().any(|jump| matches!(jump.1, IndirectJump::Table(_))) {
            return;
        }
        let predecessors = only_predecessors(&self.unit);
        for position in 0..self.unit.jumps.len() {
            let (block, IndirectJump::Table(table)) = &self.unit.jumps[position] else { continue };
            let path = std::iter::successors(Some(*block), |&block| predecessors[block as usize]);
            let mut path: Vec<u32> = path.take(LONGEST_PATH).collect();
            path.reverse();
            let is_bounded = self.is_bounded(table, &path);
            if let IndirectJump::Table(table) = &mut self.unit.jumps[position].1 {
                table.is_bounded = is_bounded;
            }
        }
    }

    /// `path` ends with the table's block.
    fn is_bounded(&self, table: &Table, path: &[u32]) -> bool {
        let registers = std::array::from_fn(|name| Low { name, bits: 64 });
        let mut ranges = Ranges { registers, names: registers.len(), limits: Vec::new(), compared: None };
        for (position, &index) in path.iter().enumerate() {
            let (block, following) = (self.unit.block(index), path.get(position + 1));
            let is_taken = block.taken() == following.copied().map(Onward::Block);
            for decoded in self.explorer.indices(block).map(|index| &self.explorer.instructions[index]) {
                if following.is_none() && decoded.address == table.load {
                    let index = ranges.get(table.index.variable).cut(if table.index.narrow { 32 } else { 64 });
                    return table.index.counts_entries() && ranges.most(index) < table.targets.len() as u64;
                }
                let bytes = &self.context.image.code_at(decoded.address)[..decoded.instruction.length.into()];
                let bounding = I::bounding(bytes);
                let result = ranges.result(I::operation(bytes, decoded.address), bounding);
                if decoded.instruction.writes.has_any(I::ABI.flags) {
                    ranges.compared = None;
                }
                ranges.check(bounding, is_taken);
                for register in decoded.instruction.writes.iter() {
                    ranges.registers[usize::from(register.0)] = ranges.fresh(64);
                }
                if let Some((to, value)) = result {
                    ranges.registers[usize::from(to.0)] = value;
                }
            }
        }
        false
    }
}

impl Ranges {
    fn get(&self, register: Register) -> Low {
        self.registers[usize::from(register.0)]
    }

    fn fresh(&mut self, bits: u8) -> Low {
        self.names += 1;
        Low { name: self.names, bits }
    }

    /// A limit on some bits is one on any fewer of them.
    fn most(&self, value: Low) -> u64 {
        let limits = self.limits.iter().filter(|(low, _)| low.name == value.name && low.bits >= value.bits);
        limits.fold(u64::MAX.unbounded_shr(64 - u32::from(value.bits)), |most, limit| most.min(limit.1))
    }

    fn result(&mut self, operation: Operation, bounding: Option<Bounding>) -> Option<(Register, Low)> {
        match (operation, bounding) {
            (Operation::Sum { to, sum: Memory { base: Some(from), index: None, displacement: 0, .. } }, _) => {
                Some((to, self.get(from)))
            }
            (Operation::Extend { to, base: None, from, bits, signed, shift: 0 }, _) => {
                let value = self.get(from).cut(bits);
                (!signed || self.most(value) >> (bits - 1) == 0).then_some((to, value))
            }
            (Operation::Mask { to, mask }, _) => {
                let value = self.fresh(64 - mask.leading_zeros() as u8);
                self.limits.push((value, mask));
                Some((to, value))
            }
            (Operation::Load { to, width, signed: false, .. }, _) => Some((to, self.fresh(8 * width))),
            (_, Some(Bounding::Writes32(to))) => Some((to, self.fresh(32))),
            _ => None,
        }
    }

    /// `is_taken` says which way the path goes if this is a branch.
    fn check(&mut self, bounding: Option<Bounding>, is_taken: bool) {
        match bounding {
            Some(Bounding::Compare { register, bits, with }) => {
                self.compared = Some((self.get(register).cut(bits), with));
            }
            Some(Bounding::Branch { taken_if_within, inclusive }) if taken_if_within == is_taken => {
                let limit = |(value, with): (Low, u64)| Some((value, with.checked_sub((!inclusive).into())?));
                self.limits.extend(self.compared.and_then(limit));
            }
            _ => {}
        }
    }
}

/// For each block, the one that falls, jumps or branches to it, if nothing else leads there.
pub(super) fn only_predecessors(unit: &Unit) -> Vec<Option<u32>> {
    let mut ways_in = vec![0_u32; unit.blocks.len()];
    let mut sources = vec![None; unit.blocks.len()];
    for (block, index) in unit.blocks.iter().zip(0..) {
        let is_direct = matches!(block.flow, Flow::Next | Flow::Jump(_) | Flow::Branch(_));
        for successor in unit.successors(index).filter_map(Onward::block) {
            ways_in[successor as usize] += 1;
            sources[successor as usize] = is_direct.then_some(index);
        }
    }
    let from_elsewhere = unit.entries.iter().chain(&unit.landing_pads).chain(&unit.lookup_targets);
    from_elsewhere.for_each(|&block| ways_in[block as usize] += 2);
    sources.into_iter().zip(ways_in).map(|(source, ways)| source.filter(|_| ways == 1)).collect()
}
