//! Jumps from outside a unit to its labels, as a JIT's code makes to its interpreter.
//!
//! A label with an entry jump leads to the copy. One without is *open*, and leads to the original code, where nothing
//! counts. So in a unit with open labels, any sign that control has been outside is an escape: a lookup that misses, or
//! an arrival at one of the other labels.

use bolt_web_isa::{Isa, Registers};

use super::{Copier, Edge, EdgeKind, NewEntry, UnitPass};

impl<I: Isa, P: UnitPass> Copier<'_, I, P> {
    /// These lie aside, so that the unit's own jumps do not pay for them.
    pub(super) fn label_thunks(&mut self) {
        let unit = self.unit;
        for (position, &index) in unit.entries.iter().enumerate().filter(|&(_, &index)| unit.label(index).is_some()) {
            let (block, call) = (unit.block(index), self.contents.blocks[index as usize]);
            let mut thunk = call;
            if self.plan.entry_jump(block.address).is_some() {
                thunk = self.stub(index, block.address, |copier| {
                    let start = copier.code.label();
                    copier.thunk(index, start);
                    if copier.has_open_labels {
                        let live = block.live;
                        copier.offer(Edge { kind: EdgeKind::Escape, source: None, to: None, block: Some(index), live });
                    }
                    copier.jump_to_block(index);
                });
            }
            self.contents.entries[position] = NewEntry { call, thunk };
        }
    }

    /// For the jump that ends block `source`, once its lookup has missed.
    pub(super) fn doubt_labels(&mut self, source: u32, live: Registers) {
        if self.has_open_labels {
            self.offer(Edge { kind: EdgeKind::Escape, source: Some(source), to: None, block: None, live });
        }
    }
}
