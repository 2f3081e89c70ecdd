//! Decodes the instructions that control can reach, and cuts them into blocks.

use bolt_web_isa::{Decode, Flow, Instruction, Registers, Traits};

use super::{Block, Context, Effect, Link, Territory, Unit};
use crate::Stay;

/// Bits of [`Explorer::marks`]. The rest hold one more than the index of the instruction that starts at the byte.
const LEADER: u32 = 1 << 31;
const INSIDE: u32 = 1 << 30;
const INDEX: u32 = INSIDE - 1;

/// Where no bounds are known, a call that leads further than this is taken to lead to another function.
const MOST_BYTES_CALLED_OVER: u64 = 4095;

#[derive(Clone, Copy)]
pub(super) struct Decoded {
    pub address: u64,
    pub instruction: Instruction,
    /// Control should not come out of its other end.
    dead_end: bool,
}

impl Decoded {
    pub fn end(&self) -> u64 {
        self.address + u64::from(self.instruction.length)
    }
}

/// Is reused from unit to unit.
#[derive(Default)]
pub(crate) struct Explorer {
    /// Each territory, and where its marks begin.
    territories: Vec<(Territory, usize)>,
    /// One for each byte of territory.
    marks: Vec<u32>,
    /// How many of them are in use.
    size: usize,
    pub(super) instructions: Vec<Decoded>,
    leaders: Vec<u64>,
    pending: Vec<u64>,
}

impl Explorer {
    pub(super) fn begin(&mut self, territories: &[Territory]) {
        // Of a long stretch with no known functions, only a little has been marked.
        if self.size / 64 <= self.instructions.len() {
            self.marks[..self.size].fill(0);
            self.instructions.clear();
            self.leaders.clear();
        }
        self.roll_back((0, 0));
        self.territories.clear();
        let mut size = 0;
        for &territory in territories {
            self.territories.push((territory, size));
            size += (territory.limit - territory.start) as usize;
        }
        self.size = size;
        if self.marks.len() < size {
            self.marks = vec![0; size.next_power_of_two()];
        }
    }

    fn locate(&self, address: u64) -> Option<(&Territory, usize)> {
        let index = self.territories.partition_point(|(territory, _)| territory.start <= address).checked_sub(1)?;
        let (territory, base) = &self.territories[index];
        (address < territory.limit).then(|| (territory, base + (address - territory.start) as usize))
    }

    pub(super) fn territory_of(&self, address: u64) -> Option<&Territory> {
        self.locate(address).map(|(territory, _)| territory)
    }

    fn mark(&self, address: u64) -> u32 {
        self.locate(address).map_or(0, |(_, slot)| self.marks[slot])
    }

    /// The index of the instruction that starts at `address`.
    pub(super) fn index_at(&self, address: u64) -> Option<usize> {
        (self.mark(address) & INDEX).checked_sub(1).map(|index| index as usize)
    }

    pub(super) fn is_inside_instruction(&self, address: u64) -> bool {
        self.mark(address) & INSIDE != 0
    }

    pub fn instruction_count(&self) -> usize {
        self.instructions.len()
    }

    pub(super) fn leader_count(&self) -> usize {
        self.leaders.len()
    }

    /// The indices of a block's instructions.
    pub(super) fn indices(&self, block: &Block) -> impl Iterator<Item = usize> {
        let mut last = None;
        (0..block.instructions).map_while(move |_| {
            last = last.map_or_else(|| self.index_at(block.address), |last| self.following(last));
            last
        })
    }

    /// The index of the instruction that starts where the one with this index ends. As a rule it was decoded next.
    #[inline]
    fn following(&self, index: usize) -> Option<usize> {
        let end = self.instructions[index].end();
        let is_next = self.instructions.get(index + 1).is_some_and(|next| next.address == end);
        if is_next { Some(index + 1) } else { self.index_at(end) }
    }

    /// Decodes all that control can reach from `start`. At damage it does as much as it can, and names the first.
    pub(super) fn explore<I: Decode>(&mut self, context: &Context<'_>, start: u64) -> Result<(), Stay> {
        let mut outcome = Ok(());
        self.add_leader(start);
        while let Some(address) = self.pending.pop() {
            outcome = outcome.and(self.follow::<I>(context, address));
        }
        outcome
    }

    /// Explores bytes that may be data. Keeps them, and returns their instructions, only if they look like code in
    /// every way and `accept` agrees.
    pub(super) fn try_explore<I: Decode>(
        &mut self,
        context: &Context<'_>,
        start: u64,
        accept: impl FnOnce(&Self, usize) -> bool,
    ) -> bool {
        let checkpoint = (self.instructions.len(), self.leaders.len());
        let kept = self.explore::<I>(context, start).is_ok()
            // A start that failed to decode before is not tried again, and so gives no error now.
            && self.index_at(start).is_some()
            && self.instructions[checkpoint.0..].iter().all(|decoded| self.is_plausible(context, decoded))
            && !self.is_inside_instruction(start)
            && accept(self, checkpoint.0);
        if !kept {
            self.roll_back(checkpoint);
        }
        kept
    }

    /// Whether all that has been decoded looks like real code.
    pub fn found_plausible_code(&self, context: &Context<'_>) -> bool {
        self.instructions.iter().all(|decoded| self.is_plausible(context, decoded))
    }

    fn is_plausible(&self, context: &Context<'_>, decoded: &Decoded) -> bool {
        let leads_to_code = match decoded.instruction.flow {
            Flow::Jump(target) | Flow::Branch(target) | Flow::Call(target) => {
                context.image.is_code(target) && !self.is_inside_instruction(target) || context.is_stub(target)
            }
            _ => true,
        };
        let slot = self.locate(decoded.address).map_or(0, |(_, slot)| slot);
        let overlaps =
            self.marks[slot + 1..slot + usize::from(decoded.instruction.length)].iter().any(|it| it & INDEX != 0);
        leads_to_code && !overlaps && !decoded.instruction.traits.has(Traits::IMPLAUSIBLE)
    }

    fn roll_back(&mut self, (instructions, leaders): (usize, usize)) {
        let mut overlapped = false;
        for decoded in self.instructions.split_off(instructions) {
            let slot = self.locate(decoded.address).map_or(0, |(_, slot)| slot);
            self.marks[slot] &= !INDEX;
            overlapped |= self.marks[slot] & INSIDE != 0;
            for mark in &mut self.marks[slot + 1..slot + usize::from(decoded.instruction.length)] {
                overlapped |= *mark & INDEX != 0;
                *mark &= !INSIDE;
            }
        }
        for address in self.leaders.split_off(leaders) {
            let slot = self.locate(address).map_or(0, |(_, slot)| slot);
            self.marks[slot] &= !LEADER;
        }
        if overlapped {
            for index in 0..self.instructions.len() {
                self.mark_at(self.locate(self.instructions[index].address).map_or(0, |(_, slot)| slot), index);
            }
        }
    }

    fn mark_at(&mut self, slot: usize, index: usize) {
        let length = usize::from(self.instructions[index].instruction.length);
        self.marks[slot] |= index as u32 + 1;
        self.marks[slot + 1..slot + length].iter_mut().for_each(|mark| *mark |= INSIDE);
    }

    /// Does nothing outside the unit.
    fn add_leader(&mut self, address: u64) {
        if let Some((_, slot)) = self.locate(address).filter(|&(_, slot)| self.marks[slot] & LEADER == 0) {
            self.marks[slot] |= LEADER;
            self.leaders.push(address);
            self.pending.push(address);
        }
    }

    /// Decodes a straight run, up to a transfer of control or known code.
    fn follow<I: Decode>(&mut self, context: &Context<'_>, start: u64) -> Result<(), Stay> {
        let Some((&territory, first_slot)) = self.locate(start) else { return Ok(()) };
        let code = &context.image.code_at(territory.start)[..(territory.limit - territory.start) as usize];
        let mut address = start;
        while address < territory.limit && self.marks[first_slot + (address - start) as usize] & INDEX == 0 {
            let (before, bytes) = code.split_at((address - territory.start) as usize);
            let is_aligned = address.is_multiple_of(I::ABI.instruction_alignment.into());
            let mut instruction = I::decode(bytes, address).filter(|_| is_aligned).ok_or(Stay::Undecodable(address))?;
            if let Flow::Call(_) = instruction.flow {
                instruction.length = I::call_sequence(before, bytes).unwrap_or(instruction.length);
            }
            let next = address + u64::from(instruction.length);
            let dead_end = is_dead_end::<I>(context, &territory, &instruction, address);
            self.instructions.push(Decoded { address, instruction, dead_end });
            self.mark_at(first_slot + (address - start) as usize, self.instructions.len() - 1);
            match instruction.flow {
                Flow::Next if !dead_end => {
                    address = next;
                    continue;
                }
                Flow::Jump(target) | Flow::Branch(target) => self.add_leader(target),
                Flow::Call(target) if may_use_return_address::<I>(context, &territory, target, next) => {
                    return Err(Stay::LocalCall(address));
                }
                _ => {}
            }
            if goes_on(instruction.flow) && !dead_end {
                self.add_leader(next);
            }
            return Ok(());
        }
        self.add_leader(address);
        Ok(())
    }

    /// Replaces the blocks of `unit`.
    pub(super) fn cut_blocks(&self, unit: &mut Unit) {
        let mut starts: Vec<u64> =
            self.leaders.iter().copied().filter(|&start| self.index_at(start).is_some()).collect();
        starts.sort_unstable();
        unit.relocated.clear();
        unit.effects = Vec::with_capacity(starts.len());
        // By instruction: the block that it starts.
        let mut started = vec![Link::UNEXPECTED; self.instructions.len()];
        unit.blocks = (starts.iter().enumerate())
            .map(|(number, &start)| {
                let (territory, slot) = self.locate(start).expect("leaders lie in the unit");
                started[(self.marks[slot] & INDEX) as usize - 1] = Link(number as u32);
                self.cut_block(territory, slot, unit)
            })
            .collect();
        for index in 0..starts.len() {
            let link = |address: u64| match starts.get(index + 1) {
                Some(&next) if next == address => Link(index as u32 + 1),
                _ => match self.locate(address).map(|(_, slot)| self.marks[slot] & INDEX) {
                    None => Link::OUTSIDE,
                    Some(0) => Link::UNEXPECTED,
                    Some(mark) => started[mark as usize - 1],
                },
            };
            let block = &mut unit.blocks[index];
            if let Flow::Jump(target) | Flow::Branch(target) = block.flow {
                block.taken = link(target);
            }
            if block.next == Link::OUTSIDE {
                block.next = link(block.end());
            }
        }
    }

    fn cut_block(&self, territory: &Territory, mut slot: usize, unit: &mut Unit) -> Block {
        let mut index = (self.marks[slot] & INDEX) as usize - 1;
        let mut decoded = &self.instructions[index];
        let mut block = Block {
            address: decoded.address,
            size: 0,
            instructions: 0,
            flow: Flow::Next,
            last_size: 0,
            first_traits: decoded.instruction.traits,
            ends_exclusive: false,
            closes_exclusive: None,
            first_relocated: unit.relocated.len() as u32,
            live: Registers::NONE,
            live_at_exit: Registers::NONE,
            written: Registers::NONE,
            taken: Link::NONE,
            next: Link::NONE,
        };
        let (mut effects, mut has_exclusive) = ([Effect::default(); 2], false);
        loop {
            let Instruction { length, flow, traits, reads, writes, kills, .. } = decoded.instruction;
            (block.size, block.instructions) = (block.size + u32::from(length), block.instructions + 1);
            (block.flow, block.last_size) = (flow, length);
            let effect = &mut effects[usize::from(flow != Flow::Next)];
            *effect = effect.then(reads, kills);
            block.written |= writes;
            unit.traits |= traits;
            if traits.has(Traits::POSITION_DEPENDENT) && flow == Flow::Next {
                unit.relocated.push((decoded.address, length));
            }
            if traits.has(Traits::LOAD_EXCLUSIVE | Traits::STORE_EXCLUSIVE) {
                block.ends_exclusive = traits.has(Traits::LOAD_EXCLUSIVE);
                if !block.ends_exclusive && !std::mem::replace(&mut has_exclusive, true) {
                    block.closes_exclusive = block.size.try_into().ok();
                }
                has_exclusive = true;
            }
            slot += usize::from(length);
            let mark = if decoded.end() < territory.limit { self.marks[slot] } else { LEADER };
            if flow != Flow::Next || decoded.dead_end || mark & LEADER != 0 || mark & INDEX == 0 {
                break;
            }
            index = self.following(index).expect("it has a mark");
            decoded = &self.instructions[index];
        }
        unit.effects.push(effects);
        unit.written |= block.written;
        if goes_on(block.flow) {
            block.next = if decoded.dead_end { Link::UNEXPECTED } else { Link::OUTSIDE };
        }
        block
    }
}

fn goes_on(flow: Flow) -> bool {
    !matches!(flow, Flow::Jump(_) | Flow::IndirectJump | Flow::Return)
}

/// Whether what follows an instruction is best not taken for its continuation.
fn is_dead_end<I: Decode>(
    context: &Context<'_>,
    territory: &Territory,
    instruction: &Instruction,
    address: u64,
) -> bool {
    let next = address + u64::from(instruction.length);
    let declared_end = territory.declared_end.filter(|&end| address < end);
    let following = || I::decode(context.image.code_at(next), next);
    match instruction.flow {
        Flow::Call(target) if context.never_return.contains(&target) => true,
        // Without bounds, what follows a trap is more likely the next function.
        Flow::Trap if declared_end.is_none() && !instruction.traits.has(Traits::PADDING) => true,
        Flow::Call(_) | Flow::IndirectCall | Flow::SystemCall | Flow::Trap => {
            let end = declared_end.unwrap_or(territory.limit).clamp(next, territory.limit);
            following().is_none_or(|following| {
                next == end
                    || following.traits.has(Traits::PADDING) && context.image.skip_padding::<I>(next, end) == end
            })
        }
        Flow::Next | Flow::Branch(_) => declared_end == Some(next) && following().is_none(),
        Flow::Jump(_) | Flow::IndirectJump | Flow::Return => false,
    }
}

/// Hand-written code calls over data to get its address (`call_over_data.c`). A retpoline looks the same, but has a
/// speculation trap where the data would be (`x86_retpoline.c`).
pub(super) fn may_use_return_address<I: Decode>(
    context: &Context<'_>,
    territory: &Territory,
    target: u64,
    next: u64,
) -> bool {
    let starts_with =
        |address, traits| I::decode(context.image.code_at(address), address).is_some_and(|it| it.traits.has(traits));
    let is_local =
        territory.start < target && target < territory.declared_end.unwrap_or(territory.limit).min(territory.limit);
    is_local
        && !starts_with(next, Traits::SPECULATION_TRAP)
        && (territory.declared_end.is_some()
            || target.wrapping_sub(next) <= MOST_BYTES_CALLED_OVER && starts_with(target, Traits::TAKES_RETURN_ADDRESS))
}
