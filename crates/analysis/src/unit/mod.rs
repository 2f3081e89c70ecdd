//! A unit is a function with its cold fragments: code that is analysed together, and moves or stays as one.
//!
//! Control comes into a unit at an *entry*, or from the unwinder at a landing pad. All other code in it is reached from
//! those, block by block. A call ends a block.

mod bounds;
mod build;
mod explore;
mod frame;
mod impossible;
mod jumps;
mod labels;
mod reentry;
mod tables;
mod traps;
mod values;

use std::ops::Range;

use bolt_web_isa::{Flow, Registers, TableIndex, Traits};

pub(crate) use self::build::{Context, Findings, Request, Territory, analyse, sketch};
pub(crate) use self::explore::Explorer;
pub(crate) use self::frame::is_frameless;
pub(crate) use self::traps::{skip_traps, trap_with_data};
use crate::Stay;

#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// In address order.
    pub functions: Vec<Function>,
    /// In address order. Two overlap where a branch skips an instruction's prefix.
    pub blocks: Vec<Block>,
    /// The blocks that other code may call or jump to by their original address, in order.
    pub entries: Vec<u32>,
    /// The other blocks whose address the program holds, in order.
    pub labels: Vec<Label>,
    /// It adds distances to labels, so the program may hold the address of any instruction.
    pub hides_labels: bool,
    /// In order.
    pub landing_pads: Vec<u32>,
    /// The address and length of each position-dependent instruction, block by block.
    pub relocated: Vec<(u64, u8)>,
    /// By block, for those that end in an indirect jump.
    pub jumps: Vec<(u32, IndirectJump)>,
    /// The blocks that [`IndirectJump::Lookup`] can find, in order.
    pub lookup_targets: Vec<u32>,
    /// The padding after each function, where control cannot get.
    pub padding: Vec<Range<u64>>,
    /// Each direct call, and each direct way out of the unit, by block.
    pub exits: Vec<Exit>,
    pub has_return: bool,
    pub has_indirect_call: bool,
    pub stay: Option<Stay>,
    /// Once its entries jump away, nothing can reach its original code.
    pub sealed: bool,
    /// Some of its bytes are neither in a block nor padding.
    pub has_unread_bytes: bool,
    /// Those of all its instructions.
    pub traits: Traits,
    pub makes_clone_call: bool,
    /// It makes a system call, or loads a first argument with which a call could install a seccomp filter.
    pub(crate) may_install_filter: bool,
    /// Every register that an instruction of it may write.
    pub written: Registers,
    /// Registers that its unwind rules rely on.
    pub unwind_registers: Registers,
    /// Temporaries that unseen callers may expect it to preserve.
    pub pinned: Registers,
    /// By block, until liveness is known: what comes before its transfer of control, and that transfer.
    pub(crate) effects: Vec<[Effect; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub start: u64,
    pub end: u64,
    /// An index into `Frames::fdes`.
    pub fde: Option<u32>,
    /// A `.cold` part, which is jumped to and never called.
    pub fragment: bool,
}

/// A target of the unit's own indirect jumps, which could be handed to other code.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    pub block: u32,
    /// How many bytes a jump may overwrite, after any branch mark.
    pub room: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Exit {
    pub block: u32,
    pub is_call: bool,
    pub target: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub address: u64,
    pub size: u32,
    pub instructions: u32,
    /// That of its last instruction.
    pub flow: Flow,
    pub last_size: u8,
    /// Those of its first instruction.
    pub first_traits: Traits,
    /// An exclusive load is still open at its end.
    pub ends_exclusive: bool,
    /// If it closes an exclusive sequence from an earlier block, how many of its bytes come up to the end of the store.
    pub closes_exclusive: Option<u8>,
    /// Its first item in [`Unit::relocated`].
    pub first_relocated: u32,
    /// What is live at its start.
    pub live: Registers,
    /// What is live before its last instruction if that transfers control, and else at its end.
    pub live_at_exit: Registers,
    /// Every register that it may write.
    pub written: Registers,
    pub(crate) taken: Link,
    pub(crate) next: Link,
}

/// What some instructions do to registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// May be read before they are overwritten.
    pub uses: Registers,
    pub kills: Registers,
}

impl Effect {
    pub fn live_before(self, live_after: Registers) -> Registers {
        self.uses | live_after & !self.kills
    }

    pub(crate) fn then(self, reads: Registers, kills: Registers) -> Self {
        Self { uses: self.live_before(reads), kills: self.kills | kills }
    }
}

/// An [`Onward`] without its address: a block's index, or one of the constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link(u32);

impl Link {
    const NONE: Self = Self(!0);
    const OUTSIDE: Self = Self(!1);
    const UNEXPECTED: Self = Self(!2);

    fn onward(self, address: u64) -> Option<Onward> {
        match self {
            Self::NONE => None,
            Self::OUTSIDE => Some(Onward::Outside(address)),
            Self::UNEXPECTED => Some(Onward::Unexpected(address)),
            Self(block) => Some(Onward::Block(block)),
        }
    }
}

/// Where control goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Onward {
    Block(u32),
    /// An entry of another unit, or code that belongs to none.
    Outside(u64),
    /// Control should never get there, as after a call to `abort`. If it does, it goes on in the original code.
    Unexpected(u64),
}

#[derive(Clone, Debug)]
pub enum IndirectJump {
    Table(Table),
    /// May stay in the unit: see [`Unit::lookup_targets`].
    Lookup,
    /// Leaves the unit, as far as can be seen.
    Tail,
}

/// A jump through a constant table, which one instruction of the jump's own block reads.
#[derive(Clone, Debug)]
pub struct Table {
    pub address: u64,
    /// What the entries count from: the table itself, a label, or 0 if they are addresses.
    pub base: u64,
    /// How an entry is extended, and how far it is shifted, before it is added to the base.
    pub signed: bool,
    pub shift: u8,
    /// One for each entry. Unless it is bounded the table may in truth be longer, and its reader must check the index.
    pub targets: Vec<Onward>,
    /// The original code keeps the index within `targets`, which makes that check needless.
    pub is_bounded: bool,
    pub load: u64,
    /// The instructions between the load and the jump that have nothing to do with the table, with their lengths.
    pub bystanders: Vec<(u64, u8)>,
    pub index: TableIndex,
    /// From the load up to the jump.
    pub effect: Effect,
    /// Registers that hold only the entry, or a value made from it, at the jump.
    pub entry_registers: Registers,
    /// Registers that the bystanders read or write.
    pub busy: Registers,
}

impl IndirectJump {
    /// Whether its copy can never go on in the original code.
    pub(crate) fn is_closed(&self) -> bool {
        let is_block = |onward: &Onward| onward.block().is_some();
        matches!(self, Self::Table(table) if table.is_bounded && table.targets.iter().all(is_block))
    }
}

impl Block {
    pub fn end(&self) -> u64 {
        self.address + u64::from(self.size)
    }

    pub fn last_instruction(&self) -> u64 {
        self.end() - u64::from(self.last_size)
    }

    /// Where its jump or branch leads.
    pub fn taken(&self) -> Option<Onward> {
        let (Flow::Jump(target) | Flow::Branch(target)) = self.flow else { return None };
        self.taken.onward(target)
    }

    /// Where control goes if it passes the block's end.
    pub fn next(&self) -> Option<Onward> {
        self.next.onward(self.end())
    }
}

impl Onward {
    pub fn block(self) -> Option<u32> {
        if let Self::Block(block) = self { Some(block) } else { None }
    }
}

impl Unit {
    pub fn start(&self) -> u64 {
        self.functions[0].start
    }

    pub fn block(&self, index: u32) -> &Block {
        &self.blocks[index as usize]
    }

    pub fn block_at(&self, address: u64) -> Option<u32> {
        self.blocks.binary_search_by_key(&address, |block| block.address).ok().map(|index| index as u32)
    }

    /// The bytes of the block after the branch that ends `block`, if no other code of the unit can lead there.
    pub fn only_fallen_into(&self, block: u32) -> Option<Range<u64>> {
        let Some(Onward::Block(next)) = self.block(block).next() else { return None };
        let is_known = !self.has_unread_bytes && !self.hides_labels && self.jumps.iter().all(|jump| jump.1.is_closed());
        let mut others = (0..self.blocks.len() as u32).filter(|&other| other != block);
        let is_private = is_known
            && matches!(self.block(block).flow, Flow::Branch(_))
            && !self.landing_pads.contains(&next)
            && others.all(|other| self.successors(other).all(|onward| onward != Onward::Block(next)));
        let after = self.blocks.get(next as usize + 1).map_or(u64::MAX, |after| after.address);
        (is_private && next == block + 1).then(|| self.block(next).address..self.block(next).end().min(after))
    }

    pub fn label(&self, block: u32) -> Option<Label> {
        self.labels.binary_search_by_key(&block, |label| label.block).ok().map(|index| self.labels[index])
    }

    /// The index of the function that holds an address of this unit.
    pub fn function_of(&self, address: u64) -> usize {
        self.functions.partition_point(|function| function.start <= address).saturating_sub(1)
    }

    pub fn jump_of(&self, block: u32) -> Option<&IndirectJump> {
        self.jumps.binary_search_by_key(&block, |jump| jump.0).ok().map(|index| &self.jumps[index].1)
    }

    /// The blocks that end in a jump whose targets are not known.
    pub fn lookups(&self) -> impl Iterator<Item = u32> {
        self.jumps.iter().filter(|jump| matches!(jump.1, IndirectJump::Lookup)).map(|jump| jump.0)
    }

    pub fn relocated_in(&self, block: u32) -> &[(u64, u8)] {
        let end =
            self.blocks.get(block as usize + 1).map_or(self.relocated.len(), |next| next.first_relocated as usize);
        &self.relocated[self.block(block).first_relocated as usize..end]
    }

    /// Where a block leads, other than by a call, a lookup or an exception. A table may give one place many times.
    #[inline(always)]
    pub fn successors(&self, index: u32) -> impl Iterator<Item = Onward> {
        let block = self.block(index);
        let jump = if block.flow == Flow::IndirectJump { self.jump_of(index) } else { None };
        let table = if let Some(IndirectJump::Table(table)) = jump { &table.targets[..] } else { &[] };
        block.taken().into_iter().chain(block.next()).chain(table.iter().copied())
    }

    /// Where it may jump or fall to, other than its own blocks.
    pub fn tail_calls(&self) -> impl Iterator<Item = u64> {
        self.exits.iter().filter(|exit| !exit.is_call).map(|exit| exit.target)
    }

    /// The registers and flags that added code may overwrite where `live` are live.
    pub fn dead(&self, live: Registers, abi: &bolt_web_isa::Abi) -> Registers {
        (abi.usable | abi.flags) & !(live | self.pinned | self.unwind_registers)
    }
}
