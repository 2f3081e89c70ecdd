//! Calls and jumps to PLT stubs. Each is recorded as an indirect site, whose target is what the stub's slot holds.
//!
//! A slot is bound once in a process, but not alike in all the runs that share a profile, and with lazy binding at a
//! moment that nothing announces. So each call compares the slot with the site's usual target.

use bolt_web_elf::Address;
use bolt_web_isa::{Flow, Free, Isa, Original};

use super::Counting;
use crate::{Copier, Edge, EdgeKind, UnitPass};

impl<'a, I: Isa> Copier<'a, I, Counting<'_>> {
    /// The stub at `address`, if there is one, and its slot.
    pub(super) fn stub_at(&self, address: u64) -> Option<(Original<'a>, u64)> {
        let elf = self.plan.image.elf;
        let bytes = elf.bytes_at(Address(address)).filter(|_| self.plan.analysis.entry_at(address).is_none())?;
        let (slot, length) = I::stub_slot(bytes, address).filter(|(slot, _)| slot % 8 == 0)?;
        elf.load_at(Address(slot)).map(|_| (Original { address, bytes: &bytes[..length] }, slot))
    }

    /// Writes the probe of an edge that leads to a stub. If it is another edge, says so and writes nothing.
    pub(super) fn record_stub_call(&mut self, edge: Edge, free: Free) -> bool {
        let Some(block) = edge.source.map(|source| self.unit.block(source)) else { return false };
        let stub = match (edge.kind, block.flow) {
            (EdgeKind::Call, Flow::Call(to)) | (EdgeKind::TailCall, Flow::Jump(to) | Flow::Branch(to)) => to,
            _ => return false,
        };
        let Some((_, slot)) = (edge.to == Some(stub)).then(|| self.stub_at(stub)).flatten() else { return false };
        let site = self.pass.describer.new_stub_site(block, stub, slot);
        I::record_slot(self.code, slot, site, free);
        true
    }

    /// Writes a call to a stub as one through its slot, which makes up for the comparison. If the block ends otherwise,
    /// says so and writes nothing.
    pub(super) fn call_past_stub(&mut self, index: u32, following: Option<u32>) -> bool {
        let block = self.unit.block(index);
        let (Flow::Call(callee), Some(shortcuts)) = (block.flow, I::SHORTCUTS) else { return false };
        let Some((stub, _)) = self.stub_at(callee) else { return false };
        let (call, live) = (self.last_of(block), block.live_at_exit);
        let edge = Edge { kind: EdgeKind::Call, source: Some(index), to: Some(callee), block: None, live };
        Counting::at_edge(self, edge);
        if !shortcuts.call_past_stub(self.code, call, stub) {
            I::call(self.code, call, self.plan.target_of(callee), self.free(live));
        }
        self.resume(index, Some(callee), following);
        true
    }
}
