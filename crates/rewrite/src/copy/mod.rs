//! Writes the copy of one unit.
//!
//! Blocks are copied in the order that the pass gives. Each edge between them is made anew, so that the pass can put a
//! probe on it: code of its own, which `unit_pass.rs` asks it for.
//! An entry gets a *thunk*, through which only arrivals from the original address pass: calls between copies skip it.
//!
//! ```text
//!     f.orig:  jmp thunk          thunk:  the probe of the `Entry` edge
//!     call f  ------------------> f:      what the pass puts at the entry
//!                                 loop:   the first block ...
//! ```

mod all;
mod edges;
mod indirect;
mod labels;
mod unit_pass;
mod ways;

use std::marker::PhantomData;
use std::ops::Range;

use bolt_web_analysis::{Block, Onward, Stay, Unit};
use bolt_web_isa::{
    BranchKind, Code, Flow, Free, Instruction, Isa, Label, Original, Register, Registers, Section, Target, Traits,
};
use rustc_hash::FxHashMap;

pub(crate) use self::all::{Copies, UnitCopy, copy_all};
use self::indirect::NewTable;
pub use self::unit_pass::{Edge, EdgeKind, UnitPass};
use self::ways::Ways;
use crate::witness::TableReader;
use crate::{Plan, UnitPlan};

/// The order of a unit's blocks in its copy.
#[derive(Clone, Default)]
pub struct Arrangement {
    pub parts: Vec<Part>,
    /// Blocks to align, in order: to what, and with at most how many bytes of padding.
    pub aligned: Vec<(u32, u8, u8)>,
    /// By block, or empty.
    pub hints: Vec<Hint>,
}

/// How a block can be made quicker.
#[derive(Clone, Copy, Default)]
pub struct Hint {
    /// This many bytes at its end only aligned the next block, and are left out.
    pub padding: u8,
    /// Its branch is less often taken than not.
    pub rarely_taken: bool,
}

/// A run of blocks of one function, which gets an FDE of its own. A function's first block must begin a part.
#[derive(Clone)]
pub struct Part {
    pub function: usize,
    pub section: Section,
    pub blocks: Vec<u32>,
}

impl Arrangement {
    /// Every block where it was.
    pub fn original(unit: &Unit) -> Self {
        let first_from = |address| unit.blocks.partition_point(|block| block.address < address) as u32;
        let parts = unit.functions.iter().enumerate().map(|(index, function)| Part {
            function: index,
            section: Section::Main,
            blocks: (first_from(function.start)..first_from(function.end)).collect(),
        });
        Self { parts: parts.filter(|part| !part.blocks.is_empty()).collect(), ..Self::default() }
    }

    fn hint(&self, block: u32) -> Hint {
        self.hints.get(block as usize).copied().unwrap_or_default()
    }
}

/// The two ways into the copy of an entry.
#[derive(Clone, Copy, Default)]
pub struct NewEntry<T> {
    /// Where other copies come in.
    pub call: T,
    /// Where its original address leads.
    pub thunk: T,
}

/// What is in the buffer, once a unit is copied.
#[derive(Default)]
pub struct Contents {
    /// For each of the unit's entries.
    pub entries: Vec<NewEntry<Label>>,
    /// For each of the unit's landing pads.
    pub landing_pads: Vec<Label>,
    /// For each of its blocks: the first instruction.
    pub blocks: Vec<Label>,
    pub tables: Vec<NewTable>,
    pub table_readers: Vec<TableReader>,
    /// Some edge that is no call leads to a function's first byte.
    pub reenters: bool,
}

pub struct Copier<'a, I, P> {
    pub plan: &'a Plan<'a>,
    pub unit: &'a UnitPlan<'a>,
    pub code: &'a mut Code,
    pub pass: P,
    pub contents: Contents,
    /// While [`UnitPass::at_edge`] writes a probe that a jump within the unit follows: where that leads.
    pub jump_after_probe: Option<Label>,
    arrangement: &'a Arrangement,
    ways: Ways,
    has_open_labels: bool,
    /// By block: the probe in front of it, and the block whose branch leads there.
    fronts: Vec<Option<(Label, u32)>>,
    /// The part that holds each block.
    parts: Vec<u32>,
    /// By the address and length of the jump table whose targets they find, if they are not the unit's own.
    lookups: FxHashMap<Option<(u64, usize)>, indirect::Lookup>,
    isa: PhantomData<I>,
}

/// Fills `code`, which must be empty, with the copy of `unit`.
fn copy_unit<I: Isa, P: UnitPass>(
    plan: &Plan<'_>,
    unit: &UnitPlan<'_>,
    arrangement: &Arrangement,
    pass: P,
    code: &mut Code,
) -> Result<(Contents, P), Stay> {
    let blocks = unit.blocks.iter().map(|_| code.label()).collect();
    let entries = unit.entries.iter().map(|_| NewEntry { call: code.label(), thunk: code.label() }).collect();
    let mut parts = vec![0; unit.blocks.len()];
    for (part, number) in arrangement.parts.iter().zip(0..) {
        code.add_part(part.section);
        part.blocks.iter().for_each(|&block| parts[block as usize] = number);
    }
    let (ways, fronts) = (Ways::of(unit, arrangement), vec![None; unit.blocks.len()]);
    let (contents, lookups) = (Contents { blocks, entries, ..Contents::default() }, FxHashMap::default());
    let mut copier = Copier::<I, P> {
        plan,
        unit,
        code,
        pass,
        contents,
        jump_after_probe: None,
        arrangement,
        ways,
        has_open_labels: plan.has_open_labels(unit),
        fronts,
        parts,
        lookups,
        isa: PhantomData,
    };
    P::begin(&mut copier);
    copier.choose_front_probes();

    for (number, part) in arrangement.parts.iter().enumerate() {
        copier.code.select_part(number);
        for (position, &block) in part.blocks.iter().enumerate() {
            let alignment = arrangement.aligned.binary_search_by_key(&block, |aligned| aligned.0).ok();
            copier
                .open_block(block, alignment.map(|index| (arrangement.aligned[index].1, arrangement.aligned[index].2)));
            copier.copy_body(block);
            copier.close_block(block, part.blocks.get(position + 1).copied())?;
        }
    }
    for &pad in &unit.landing_pads {
        let label = copier.landing_stub(pad);
        copier.contents.landing_pads.push(label);
    }
    copier.label_thunks();
    Ok((copier.contents, copier.pass))
}

/// A register that a long jump may overwrite where `live` are live.
pub(crate) fn jump_scratch<I: Isa>(unit: &UnitPlan<'_>, live: Registers) -> Option<Register> {
    let linker_scratch = I::ABI.linker_scratch & !(live | unit.unwind_registers);
    linker_scratch.first().or((unit.dead(live, &I::ABI) & I::ABI.usable).first())
}

impl<'a, I: Isa, P: UnitPass> Copier<'a, I, P> {
    pub fn free(&self, live: Registers) -> Free {
        Free { dead: self.unit.dead(live, &I::ABI), keep: self.unit.unwind_registers, ..Free::default() }
    }

    fn original(&self, address: u64, length: u8) -> Original<'a> {
        Original { address, bytes: &self.plan.image.code_at(address)[..length.into()] }
    }

    pub fn last_of(&self, block: &Block) -> Original<'a> {
        self.original(block.last_instruction(), block.last_size)
    }

    /// Whether a block can neither fault nor change memory before its transfer of control.
    pub fn is_quiet(&self, index: u32) -> bool {
        let block = self.unit.block(index);
        let end = if block.flow == Flow::Next { block.end() } else { block.last_instruction() };
        let (mut address, table_load) = (block.address, self.table_of(index).map(|table| table.load));
        while address < end {
            let code = self.plan.image.code_at(address);
            let Some(instruction) = I::decode(code, address) else { return false };
            if table_load != Some(address) && !I::is_quiet(&code[..instruction.length.into()]) {
                return false;
            }
            address += u64::from(instruction.length);
        }
        true
    }

    fn entry_labels(&self, block: u32) -> Option<NewEntry<Label>> {
        let index = self.unit.entries.binary_search(&block).ok().filter(|_| self.unit.label(block).is_none());
        index.map(|index| self.contents.entries[index])
    }

    /// Writes all that goes in front of a block, and binds its label.
    fn open_block(&mut self, index: u32, alignment: Option<(u8, u8)>) {
        let block = self.unit.block(index);
        let entry = self.entry_labels(index);
        self.code.before(block.address);
        if let Some(NewEntry { call, thunk }) = entry {
            let is_aside = self.ways.is_fallen_into(index);
            self.code.set_aside(is_aside);
            self.code.before(block.address);
            let is_empty = self.thunk(index, thunk);
            if is_aside {
                self.code.branch(BranchKind::Jump, Target::Label(call), jump_scratch::<I>(self.unit, block.live));
                self.code.set_aside(false);
                self.code.before(block.address);
            }
            if is_empty {
                self.contents.entries[self.unit.entries.partition_point(|&other| other < index)].thunk = call;
            }
        } else if let Some((front, source)) = self.fronts[index as usize] {
            self.code.bind(front);
            self.probe_between(source, index, block.live);
        }
        if let Some((to, at_most)) = alignment {
            self.code.align(to, at_most);
        }
        if let Some(NewEntry { call, .. }) = entry {
            self.code.bind(call);
            P::at_entry(self, block);
        }
        self.code.bind(self.contents.blocks[index as usize]);
        P::at_block(self, index);
    }

    /// Says whether there was nothing to write.
    fn thunk(&mut self, block: u32, label: Label) -> bool {
        self.code.bind(label);
        if self.plan.entry_jump(self.unit.block(block).address).is_some_and(|jump| jump.spills) {
            I::unspill(self.code, self.unit.unwind_registers);
        }
        self.probe_arrival(EdgeKind::Entry, block);
        self.code.is_at(label)
    }

    fn landing_stub(&mut self, pad: u32) -> Label {
        let block = self.unit.block(pad);
        if !self.pass.probes(EdgeKind::Landing) {
            return self.contents.blocks[pad as usize];
        }
        self.stub(pad, block.address, |copier| {
            copier.keep_branch_mark(block);
            copier.probe_arrival(EdgeKind::Landing, pad);
            copier.jump_to_block(pad);
        })
    }

    /// Writes behind the part that holds `block`, in the state before the instruction at `address`.
    pub fn stub(&mut self, block: u32, address: u64, write: impl FnOnce(&mut Self)) -> Label {
        let (label, resume) = (self.code.label(), self.code.suspend());
        self.code.select_part(self.parts[block as usize] as usize);
        self.code.set_aside(true);
        self.code.before(address);
        self.code.bind(label);
        write(self);
        self.code.resume(resume);
        label
    }

    /// Where an indirect branch comes to a probe in front of `block`, that must have a branch mark if the block had.
    pub fn keep_branch_mark(&mut self, block: &Block) {
        if block.first_traits.has(Traits::BRANCH_MARK) {
            self.code.bytes(I::branch_mark(self.original(block.address, 4)));
        }
    }

    /// Copies all of a block but its transfer of control, or up to the load of its jump table.
    fn copy_body(&mut self, index: u32) {
        let block = self.unit.block(index);
        let is_kept = matches!(block.flow, Flow::Next | Flow::SystemCall | Flow::Trap);
        let kept_end = block.end() - u64::from(self.arrangement.hint(index).padding);
        let end =
            self.table_of(index).map_or(if is_kept { kept_end } else { block.last_instruction() }, |table| table.load);
        let mut start = block.address;
        if let Some((source, length)) =
            self.ways.deferred_edge(self.unit, index).filter(|_| self.pass.probes(EdgeKind::Fallthrough))
        {
            start += u64::from(length);
            self.copy_range(index, block.address, start);
            self.code.before(start);
            self.probe_between(source, index, Registers::ALL);
        }
        for stop in self.stops(index, if is_kept { start..end } else { start..end + 1 }) {
            self.copy_range(index, std::mem::replace(&mut start, stop), stop);
            self.code.before(stop);
            if stop == block.address {
                self.keep_branch_mark(block);
            }
            P::before_instruction(self, stop);
        }
        self.copy_range(index, start, end);
    }

    /// Those of the pass's stops that lie `within` a block and can be made, in order.
    fn stops(&self, index: u32, within: Range<u64>) -> Vec<u64> {
        let (block, mut stops) = (self.unit.block(index), Vec::new());
        let (wanted, mut address, mut is_exclusive) =
            (self.pass.stops(block), block.address, self.ways.continues_exclusive(index));
        while !wanted.is_empty() && address < within.end {
            stops.extend((!is_exclusive && address >= within.start && wanted.contains(&address)).then_some(address));
            let Some(Instruction { length, traits, .. }) = I::decode(self.plan.image.code_at(address), address) else {
                break;
            };
            is_exclusive = traits.has(Traits::LOAD_EXCLUSIVE) || is_exclusive && !traits.has(Traits::STORE_EXCLUSIVE);
            address += u64::from(length);
        }
        stops
    }

    fn copy_range(&mut self, block: u32, mut start: u64, end: u64) {
        let code = self.plan.image.code_at(start);
        let base = start;
        let bytes = |start: u64, end: u64| &code[(start - base) as usize..(end - base) as usize];
        for &(address, length) in self.unit.relocated_in(block).iter().filter(|it| (base..end).contains(&it.0)) {
            self.code.copy(start, bytes(start, address));
            start = address + u64::from(length);
            self.code.instead_of(address, length);
            I::relocate(self.code, Original { address, bytes: bytes(address, start) });
        }
        self.code.copy(start, bytes(start, end));
    }

    /// Writes a block's transfer of control and its edges. `following` is the next block of the part.
    fn close_block(&mut self, index: u32, following: Option<u32>) -> Result<(), Stay> {
        let block = self.unit.block(index);
        let last = self.last_of(block);
        match block.flow {
            Flow::Next => self.code.before(block.end()),
            Flow::Return | Flow::SystemCall | Flow::Trap => self.code.before(last.address),
            _ => self.code.instead_of(last.address, block.last_size),
        }
        match block.flow {
            _ if P::replace_transfer(self, index, following) => {}
            Flow::Next => self.follow(index, EdgeKind::Fallthrough, block.next(), following),
            Flow::Jump(_) => self.follow(index, EdgeKind::Branch, block.taken(), following),
            Flow::Branch(_) => self.branch(index, following),
            Flow::Return => {
                P::at_return(self, block);
                self.code.copy(last.address, last.bytes);
            }
            Flow::IndirectJump => self.indirect_jump(index)?,
            Flow::Call(callee) => {
                self.call(index, callee);
                self.resume(index, Some(callee), following);
            }
            Flow::IndirectCall => {
                P::transfer_indirectly(self, block);
                self.resume(index, None, following);
            }
            Flow::SystemCall | Flow::Trap => self.resume(index, None, following),
        }
        Ok(())
    }

    /// Writes the direct call that ends a block, as a call of `callee`.
    pub fn call(&mut self, index: u32, callee: u64) {
        let block = self.unit.block(index);
        let live = block.live_at_exit;
        self.offer(Edge { kind: EdgeKind::Call, source: Some(index), to: Some(callee), block: None, live });
        I::call(self.code, self.last_of(block), self.plan.target_of(callee), self.free(live));
    }

    /// Writes all that comes after the call, system call or trap that ends a block.
    pub fn resume(&mut self, index: u32, callee: Option<u64>, following: Option<u32>) {
        let block = self.unit.block(index);
        self.code.before(block.last_instruction());
        if let Some(Onward::Block(next)) = block.next() {
            let is_parted = following != Some(next);
            let next = self.unit.block(next);
            self.code.before(next.address);
            if !self.plan.only_moves || is_parted {
                self.keep_branch_mark(next);
            }
        }
        P::after_call(self, block, callee);
        self.follow(index, EdgeKind::Resume, block.next(), following);
    }
}
