//! Writes the copy of one unit.
//!
//! Blocks are copied in the order that the pass gives. Each edge between them is made anew, which is where probes go.
//! An entry gets a *thunk*, through which only arrivals from the original address pass: calls between copies skip it.
//!
//! ```text
//!     f.orig:  jmp thunk          thunk:  check that this thread can count
//!                                         count an entry
//!     call f  ------------------> f:      trace the call
//!                                 loop:   the first block ...
//! ```

mod edges;
mod indirect;
mod own_calls;
mod shortcuts;
mod slab;
mod ways;

use std::marker::PhantomData;

use bolt_web_analysis::{Analysis, Block, Image, Onward, Stay, Unit};
use bolt_web_format::Mode;
use bolt_web_format::description::{self, EdgeKind, Group};
use bolt_web_isa::{
    BranchKind, Code, CounterScheme, Flow, Free, Isa, Label, Original, Register, Registers, Section, Target, Traits,
};

use rustc_hash::FxHashMap;

pub(crate) use self::indirect::NewTable;
pub(crate) use self::own_calls::own_slots;
pub(crate) use self::shortcuts::Shortcut;
use self::ways::Ways;
use crate::entries::EntryJump;
use crate::witness::TableReader;

/// The order of a unit's blocks in its copy.
#[derive(Clone, Default)]
pub(crate) struct Arrangement {
    pub parts: Vec<Part>,
    /// Blocks to align, in order: to what, and with at most how many bytes of padding.
    pub aligned: Vec<(u32, u8, u8)>,
    /// By block, or empty.
    pub hints: Vec<Hint>,
    /// By block, in order.
    pub shortcuts: Vec<(u32, Shortcut)>,
}

/// How a block can be made quicker.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hint {
    /// This many bytes at its end only aligned the next block, and are left out.
    pub padding: u8,
    /// Its branch is less often taken than not.
    pub rarely_taken: bool,
}

/// A run of blocks of one function, which gets an FDE of its own. A function's first block must begin a part.
#[derive(Clone)]
pub(crate) struct Part {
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

    pub fn shortcut(&self, block: u32) -> Option<&Shortcut> {
        self.shortcuts.binary_search_by_key(&block, |it| it.0).ok().map(|index| &self.shortcuts[index].1)
    }

    fn hint(&self, block: u32) -> Hint {
        self.hints.get(block as usize).copied().unwrap_or_default()
    }
}

/// What all copies of a file share.
pub(crate) struct Setting<'a> {
    pub image: &'a Image<'a>,
    pub analysis: &'a Analysis,
    /// What the probes record, if there are any.
    pub mode: Option<Mode>,
    /// In address order.
    pub entry_jumps: &'a [EntryJump],
    /// By unit: a call to it may come back from other code than copies, and so in another thread or process.
    pub may_leave: &'a [bool],
    /// The addresses of the traced functions, in order. An id is one more than an index.
    pub traced: &'a [u64],
    /// From [`own_slots`], or empty if calls are not counted.
    pub own_slots: &'a FxHashMap<u64, u64>,
}

/// What is in the buffer, once a unit is copied.
#[derive(Default)]
pub(crate) struct Contents {
    /// For each of the unit's entries: where other copies come in, and where its original address leads.
    pub entries: Vec<(Label, Label)>,
    /// For each of the unit's landing pads.
    pub landing_pads: Vec<Label>,
    /// For each of its blocks.
    pub blocks: Vec<Label>,
    /// The blocks whose shortcut could be taken.
    pub shortcuts: Vec<u32>,
    pub tables: Vec<NewTable>,
    pub table_readers: Vec<TableReader>,
    pub group: Group,
    pub counters: u32,
}

struct Copier<'a, I> {
    setting: &'a Setting<'a>,
    unit: &'a Unit,
    arrangement: &'a Arrangement,
    code: &'a mut Code,
    ways: Ways,
    /// By block: its first instruction.
    labels: Vec<Label>,
    /// By block: the probe in front of it, and the block whose branch leads there.
    fronts: Vec<Option<(Label, u32)>>,
    /// The part that holds each block.
    parts: Vec<u32>,
    /// By the address and length of the jump table whose targets they find, if they are not the unit's own.
    lookups: FxHashMap<Option<(u64, usize)>, indirect::Lookup>,
    /// While the edge from a call is written: where the check before it has left the slab's address.
    slab_from_check: Option<Register>,
    contents: Contents,
    isa: PhantomData<I>,
}

/// Fills `code`, which must be empty, with the copy of `unit`.
pub(crate) fn copy_unit<I: Isa>(
    setting: &Setting<'_>,
    unit: &Unit,
    arrangement: &Arrangement,
    code: &mut Code,
) -> Result<Contents, Stay> {
    let labels: Vec<Label> = unit.blocks.iter().map(|_| code.label()).collect();
    let mut parts = vec![0; unit.blocks.len()];
    for (part, number) in arrangement.parts.iter().zip(0..) {
        code.add_part(part.section);
        part.blocks.iter().for_each(|&block| parts[block as usize] = number);
    }
    let (ways, fronts) = (Ways::of(unit, arrangement), vec![None; unit.blocks.len()]);
    let contents = Contents { group: describe(unit, setting.mode), ..Contents::default() };
    let mut copier = Copier::<I> {
        setting,
        unit,
        arrangement,
        code,
        ways,
        labels,
        fronts,
        parts,
        lookups: FxHashMap::default(),
        slab_from_check: None,
        contents,
        isa: PhantomData,
    };
    copier.contents.entries = unit.entries.iter().map(|_| (copier.code.label(), copier.code.label())).collect();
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
    Ok(Contents { blocks: copier.labels, ..copier.contents })
}

/// The description of a unit, less its edges and sites.
pub(crate) fn describe(unit: &Unit, mode: Option<Mode>) -> Group {
    let moved = unit.stay.is_none();
    let functions = (unit.functions.iter()).map(|function| description::Function {
        address: function.start,
        size: function.end - function.start,
        fragment: function.fragment,
    });
    let blocks = unit.blocks.iter().filter(|_| moved && mode == Some(Mode::Edges));
    let blocks = blocks.map(|block| description::Block {
        address: block.address,
        size: block.size,
        instructions: block.instructions,
    });
    Group { moved, functions: functions.collect(), blocks: blocks.collect(), ..Group::default() }
}

/// A register that a long jump may overwrite where `live` are live.
pub(crate) fn jump_scratch<I: Isa>(unit: &Unit, live: Registers) -> Option<Register> {
    let linker_scratch = I::ABI.linker_scratch & !(live | unit.unwind_registers);
    linker_scratch.first().or((unit.dead(live, &I::ABI) & I::ABI.usable).first())
}

impl<'a, I: Isa> Copier<'a, I> {
    fn free(&self, live: Registers) -> Free {
        Free { dead: self.unit.dead(live, &I::ABI), keep: self.unit.unwind_registers, ..Free::default() }
    }

    fn original(&self, address: u64, length: u8) -> Original<'a> {
        Original { address, bytes: &self.setting.image.code_at(address)[..length.into()] }
    }

    fn last_of(&self, block: &Block) -> Original<'a> {
        self.original(block.last_instruction(), block.last_size)
    }

    fn entry_labels(&self, block: u32) -> Option<(Label, Label)> {
        self.unit.entries.binary_search(&block).ok().map(|index| self.contents.entries[index])
    }

    /// Writes all that goes in front of a block, and binds its label.
    fn open_block(&mut self, index: u32, alignment: Option<(u8, u8)>) {
        let block = self.unit.block(index);
        let entry = self.entry_labels(index);
        self.code.before(block.address);
        if let Some((call, thunk)) = entry {
            let is_aside = self.ways.is_fallen_into(index);
            self.code.set_aside(is_aside);
            self.code.before(block.address);
            let is_empty = self.thunk(block, thunk);
            if is_aside {
                self.code.branch(BranchKind::Jump, Target::Label(call), jump_scratch::<I>(self.unit, block.live));
                self.code.set_aside(false);
                self.code.before(block.address);
            }
            if is_empty {
                self.contents.entries[self.unit.entries.partition_point(|&other| other < index)].1 = call;
            }
        } else if let Some((front, source)) = self.fronts[index as usize] {
            self.code.bind(front);
            self.count_edge_into(source, index, self.free_into(block));
        }
        if let Some((to, at_most)) = alignment {
            self.code.align(to, at_most);
        }
        if let Some((call, _)) = entry {
            self.code.bind(call);
            self.trace_entry(block);
        }
        self.code.bind(self.labels[index as usize]);
    }

    fn entry_jump(&self, address: u64) -> Option<&'a EntryJump> {
        let jumps = self.setting.entry_jumps;
        jumps.binary_search_by_key(&address, |jump| jump.address).ok().map(|index| &jumps[index])
    }

    /// Says whether there was nothing to write.
    fn thunk(&mut self, block: &Block, label: Label) -> bool {
        let jump = self.entry_jump(block.address);
        let spills = jump.is_some_and(|jump| jump.spills);
        self.code.bind(label);
        if let Some(site) = jump.and_then(|jump| jump.site).filter(|site| site.depth != 0) {
            I::drop_pushed(self.code, site.depth);
        }
        if spills {
            I::unspill(self.code, self.unit.unwind_registers);
        }
        if self.setting.mode.is_some() {
            let free = self.check(self.free_to_check(block));
            self.count(EdgeKind::Entry, 0, block.address, free);
        }
        !spills && self.setting.mode.is_none()
    }

    fn landing_stub(&mut self, pad: u32) -> Label {
        let block = self.unit.block(pad);
        if !self.counts(EdgeKind::Landing) && !self.has_thread_slabs() {
            return self.labels[pad as usize];
        }
        self.stub(pad, block.address, |copier| {
            copier.keep_branch_mark(block);
            let mut free = copier.free_to_check(block);
            if copier.has_thread_slabs() {
                free = copier.check(free);
            }
            copier.count(EdgeKind::Landing, 0, block.address, free);
            copier.jump_to_block(pad);
        })
    }

    /// Writes behind the part that holds `block`, in the state before the instruction at `address`.
    fn stub(&mut self, block: u32, address: u64, write: impl FnOnce(&mut Self)) -> Label {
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
    fn keep_branch_mark(&mut self, block: &Block) {
        if block.first_traits.has(Traits::BRANCH_MARK) {
            self.code.bytes(I::branch_mark(self.original(block.address, 4)));
        }
    }

    fn has_thread_slabs(&self) -> bool {
        self.code.environment.counters != CounterScheme::Atomic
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
            self.ways.deferred_edge(self.unit, index).filter(|_| self.counts(EdgeKind::Fallthrough))
        {
            start += u64::from(length);
            self.copy_range(index, block.address, start);
            self.code.before(start);
            self.count_edge_into(source, index, self.free(Registers::ALL));
        }
        self.copy_range(index, start, end);
    }

    fn copy_range(&mut self, block: u32, mut start: u64, end: u64) {
        let code = self.setting.image.code_at(start);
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
        let (last, free) = (self.last_of(block), self.free(block.live_at_exit));
        match block.flow {
            Flow::Next => self.code.before(block.end()),
            Flow::Return | Flow::SystemCall | Flow::Trap => self.code.before(last.address),
            _ => self.code.instead_of(last.address, block.last_size),
        }
        match block.flow {
            _ if self.take_shortcut(index, free, following) => {
                self.contents.shortcuts.push(index);
                self.resume(index, true, following);
            }
            _ if self.transfer_to_own_export(index, following) => {}
            Flow::Next => self.follow(index, EdgeKind::Fallthrough, block.next(), following),
            Flow::Jump(_) => self.follow(index, EdgeKind::Branch, block.taken(), following),
            Flow::Branch(_) => self.branch(index, following),
            Flow::Return => {
                self.trace_exit(block, edges::EXIT);
                self.code.copy(last.address, last.bytes);
            }
            Flow::IndirectJump => self.indirect_jump(index)?,
            Flow::Call(callee) => {
                let may_be_elsewhere = self.call(block, callee);
                self.resume(index, may_be_elsewhere, following);
            }
            Flow::IndirectCall => {
                self.transfer_indirectly(block);
                self.resume(index, true, following);
            }
            Flow::SystemCall | Flow::Trap => self.resume(index, true, following),
        }
        Ok(())
    }

    /// Says whether the call may come back from other code than copies.
    fn call(&mut self, block: &Block, callee: u64) -> bool {
        let (last, free, target) = (self.last_of(block), self.free(block.live_at_exit), self.target_of(callee));
        self.count(EdgeKind::Call, last.address, callee, self.leaving(block, self.free_towards(callee, free)));
        I::call(self.code, last, target, free);
        let moved = self.setting.analysis.entry_at(callee).filter(|_| target != Target::Old(callee));
        moved.is_none_or(|entry| self.setting.may_leave[entry.unit as usize])
    }

    fn resume(&mut self, index: u32, may_be_elsewhere: bool, following: Option<u32>) {
        let block = self.unit.block(index);
        self.code.before(block.last_instruction());
        if let Some(Onward::Block(next)) = block.next() {
            let is_parted = following != Some(next);
            let next = self.unit.block(next);
            self.code.before(next.address);
            if self.setting.mode.is_some() || is_parted {
                self.keep_branch_mark(next);
            }
        }
        if may_be_elsewhere {
            self.slab_from_check = self.check_after(block);
        }
        self.follow(index, EdgeKind::Resume, block.next(), following);
        self.slab_from_check = None;
    }

    /// A forked child or a moved coroutine arrives by returning, and must not count in the slab that it came with.
    /// Gives the register in which the check leaves the slab's address.
    fn check_after(&mut self, call: &Block) -> Option<Register> {
        let free = match call.next() {
            Some(Onward::Block(next)) => {
                self.code.before(call.end());
                self.free_to_check(self.unit.block(next))
            }
            _ => self.free(!(I::ABI.flags | I::ABI.linker_scratch)),
        };
        self.has_thread_slabs().then(|| self.check(free).slab_held)?
    }

    /// Checks that the thread can count. Gives what the probe that follows is free to do.
    fn check(&mut self, free: Free) -> Free {
        I::check_attached(self.code, free);
        Free { slab_held: free.slab_wanted, ..free }
    }

    /// Where a call or jump to `address` goes now. Only its entry knows whether a function is asleep.
    fn target_of(&self, address: u64) -> Target {
        let analysis = self.setting.analysis;
        let is_moved =
            analysis.entry_at(address).is_some_and(|entry| analysis.units[entry.unit as usize].stay.is_none());
        let may_sleep =
            || !self.setting.traced.is_empty() && self.entry_jump(address).is_some_and(|it| it.site.is_some());
        if is_moved && !may_sleep() { Target::Copy(address) } else { Target::Old(address) }
    }
}
