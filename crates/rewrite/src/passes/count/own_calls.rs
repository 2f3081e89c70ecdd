//! A library's calls to its own exports, which go through the PLT so that another module can stand in.
//!
//! Mostly none does. So the copy looks at the stub's slot, and if that holds the library's own function it calls that
//! function's copy. This spares the stub, the entry jump and two checks, and the profile learns who the caller was.

use bolt_web_analysis::{Image, Onward};
use bolt_web_elf::{Class, abi};
use bolt_web_isa::{Flow, Isa, Label, Target, Traits};
use rustc_hash::FxHashMap;

use super::Counting;
use crate::{Copier, EdgeKind};

/// For each GOT slot that the loader binds to a function which the file defines, that function.
pub(super) fn own_slots(image: &Image<'_>) -> FxHashMap<u64, u64> {
    let relocations = image.relocations;
    let slots = relocations
        .loaded()
        .filter(|(_, entry)| matches!(relocations.class(entry), Class::JumpSlot | Class::GlobalData));
    let own = slots.filter_map(|(_, entry)| {
        let symbol = relocations.symbol(image.elf, entry)?;
        (symbol.is_defined() && symbol.kind == abi::STT_FUNC).then_some((entry.offset, symbol.value))
    });
    own.collect()
}

impl<I: Isa> Copier<'_, I, Counting<'_>> {
    /// Writes the end of a block that calls or jumps to such a stub. If it is another block, says so and writes nothing.
    pub(super) fn transfer_to_own_export(&mut self, index: u32, following: Option<u32>) -> bool {
        let block = self.unit.block(index);
        let Some((stub, function, elsewhere)) = self.test_slot(index) else { return false };
        if let Flow::Jump(_) = block.flow {
            self.follow(index, EdgeKind::Branch, Some(Onward::Outside(function)), None);
            self.stub(index, block.last_instruction(), |copier| {
                copier.code.bind(elsewhere);
                copier.follow(index, EdgeKind::Branch, block.taken(), None);
            });
            return true;
        }
        self.call(index, function);
        let returned = self.code.here();
        self.stub(index, block.last_instruction(), |copier| {
            copier.code.bind(elsewhere);
            copier.call(index, stub);
            // The stub may lead anywhere, so it needs the check that the function may be spared.
            if !copier.may_return_elsewhere(function) {
                copier.check_after(block);
            }
            copier.code.jump(returned);
        });
        self.resume(index, Some(function), following);
        true
    }

    /// Gives the stub, the function, and the label that the test goes to if the slot holds anything else.
    fn test_slot(&mut self, index: u32) -> Option<(u64, u64, Label)> {
        let (block, plan, own_slots) = (self.unit.block(index), self.plan, &self.pass.count.own_slots);
        let shortcuts = I::SHORTCUTS?;
        let (Flow::Call(stub) | Flow::Jump(stub)) = block.flow else { return None };
        // A function that returns twice comes back by an indirect jump, which needs the branch mark.
        let next = block.next().and_then(Onward::block).map(|next| self.unit.block(next));
        if own_slots.is_empty()
            || block.taken().is_some_and(|onward| onward != Onward::Outside(stub))
            || next.is_some_and(|next| next.first_traits.has(Traits::BRANCH_MARK))
        {
            return None;
        }
        let (_, slot) = self.stub_at(stub)?;
        let function = *own_slots.get(&slot).filter(|&&it| plan.target_of(it) == Target::Copy(it))?;
        let (elsewhere, free) = (self.code.label(), self.leaving(block, self.free(block.live_at_exit)));
        shortcuts.test_slot(self.code, slot, function, elsewhere, free).then_some((stub, function, elsewhere))
    }
}
