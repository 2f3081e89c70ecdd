//! Quicker ways to where a transfer went in the profile. Each tests its guess, and otherwise does as the original did.

use bolt_web_analysis::Table;
use bolt_web_elf::Address;
use bolt_web_isa::{Assembled, Free, Isa, Original, Place, Target};

use crate::copy::Contents;
use crate::witness::TableReader;
use crate::{Copier, EdgeKind, UnitPass};

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Shortcut {
    /// It calls, or jumps to, the PLT stub at this address.
    PastStub(u64),
    /// It is an indirect call or tail call, mostly to these entries. The likeliest comes first.
    Expect(Vec<u64>),
    /// It jumps through a table, mostly by the entry with this index.
    Case(u32),
    /// Its targets are not known, but in the unit it only ever went to these blocks. Any other leads to the original.
    Among(Vec<u32>),
}

/// By block, in order.
#[derive(Default)]
pub(super) struct Shortcuts(pub Vec<(u32, Shortcut)>);

impl Shortcuts {
    pub fn of(&self, block: u32) -> Option<&Shortcut> {
        self.0.binary_search_by_key(&block, |it| it.0).ok().map(|index| &self.0[index].1)
    }
}

pub(super) struct Shortening<'a> {
    pub shortcuts: &'a Shortcuts,
    pub taken: Vec<u32>,
}

#[derive(Default)]
pub(crate) struct Written {
    /// Where each block starts.
    pub blocks: Vec<Place>,
    /// The blocks whose shortcut could be taken, in order.
    pub shortcuts: Vec<u32>,
}

impl UnitPass for Shortening<'_> {
    type Note = Written;

    fn replace_transfer<I: Isa>(copier: &mut Copier<'_, I, Self>, block: u32, following: Option<u32>) -> bool {
        let is_taken = copier.take_shortcut(block, copier.free(copier.unit.block(block).live_at_exit), following);
        if is_taken {
            copier.pass.taken.push(block);
            copier.resume(block, None, following);
        }
        is_taken
    }

    fn finish(mut self, contents: &Contents, code: &Assembled) -> Written {
        self.taken.sort_unstable();
        Written { blocks: contents.blocks.iter().map(|&label| code.place(label)).collect(), shortcuts: self.taken }
    }
}

impl<I: Isa> Copier<'_, I, Shortening<'_>> {
    /// Says whether it wrote the block's transfer. `following` is the next block of the part.
    fn take_shortcut(&mut self, index: u32, free: Free, following: Option<u32>) -> bool {
        let last = self.last_of(self.unit.block(index));
        match self.pass.shortcuts.of(index) {
            Some(&Shortcut::PastStub(address)) => {
                let bytes = self.plan.image.elf.bytes_at(Address(address)).unwrap_or_default();
                I::SHORTCUTS.is_some_and(|cpu| cpu.call_past_stub(self.code, last, Original { address, bytes }))
            }
            Some(Shortcut::Expect(entries)) => {
                let targets = entries.iter().map(|&entry| (entry, self.plan.target_of(entry)));
                let moved: Vec<_> = targets.filter(|(_, target)| matches!(target, Target::Copy(_))).collect();
                !moved.is_empty()
                    && I::SHORTCUTS.is_some_and(|cpu| cpu.transfer_expecting(self.code, last, &moved, free))
            }
            Some(&Shortcut::Case(case)) => {
                self.table_of(index).is_some_and(|table| self.take_case(index, table, case, following))
            }
            Some(Shortcut::Among(blocks)) if blocks.is_empty() => {
                I::relocate(self.code, last);
                true
            }
            Some(Shortcut::Among(blocks)) => {
                let copy = |&block: &u32| {
                    (self.unit.block(block).address, Target::Label(self.contents.blocks[block as usize]))
                };
                let copies: Vec<_> = blocks.iter().map(copy).collect();
                I::SHORTCUTS.is_some_and(|cpu| cpu.transfer_expecting(self.code, last, &copies, free))
            }
            None => false,
        }
    }

    /// The usual case goes on in line, and the table is read behind the part.
    fn take_case(&mut self, index: u32, table: &Table, case: u32, following: Option<u32>) -> bool {
        let Some(cpu) = I::SHORTCUTS else { return false };
        let block = self.unit.block(index);
        let (other, free) = (self.code.label(), self.free(table.effect.live_before(block.live_at_exit)));
        self.stand_in_for_load(block, table);
        let start = self.code.here();
        if !self.can_clone(index, table) || !cpu.jump_unless_equal(self.code, table.index.variable, case, other, free) {
            self.code.instead_of(block.last_instruction(), block.last_size);
            return false;
        }
        self.copy_bystanders(index, table);
        self.code.instead_of(block.last_instruction(), block.last_size);
        self.follow(index, EdgeKind::Table, Some(table.targets[case as usize]), following);
        let reader = TableReader::of_case(start..self.code.here(), block.last_instruction(), table, case);
        self.contents.table_readers.push(reader);
        self.stub(index, table.load, |copier| {
            copier.code.bind(other);
            copier.read_clone(index, table);
        });
        true
    }
}
