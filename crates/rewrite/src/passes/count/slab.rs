//! Keeping a library's slab address in a register.
//!
//! Finding the thread's slab takes two loads, and an increment that waits for them holds up the loads behind it. But
//! every way into a block has a probe. So a block that leaves some dead register alone *carries* the address in it: each
//! probe on the way in puts it there, and those on the ways out use it. No call carries it back, as a call may return
//! in another thread.

use bolt_web_analysis::Block;
use bolt_web_format::Mode;
use bolt_web_isa::{CounterScheme, Flow, Free, Isa, Register};

use super::Counting;
use crate::{Copier, UnitPlan};

impl<I: Isa> Copier<'_, I, Counting<'_>> {
    fn carries_slab(&self) -> bool {
        self.code.environment.counters == CounterScheme::Table && self.pass.count.recorder.mode == Mode::Edges
    }

    /// The register that holds the address from the start of `block` up to its transfer of control.
    fn carrier(&self, unit: &UnitPlan<'_>, block: &Block) -> Option<Register> {
        let has_probes_out =
            matches!(block.flow, Flow::Next | Flow::Jump(_) | Flow::Branch(_) | Flow::Call(_) | Flow::IndirectCall);
        let is_useful = self.carries_slab() && has_probes_out;
        // Compilers use the highest registers least, so the same one tends to be free throughout a function.
        is_useful.then(|| (unit.dead(block.live, &I::ABI) & I::SLAB_CARRIERS & !block.written).iter().last())?
    }

    /// For a probe that leads into a block of this unit.
    pub(super) fn free_into(&self, block: &Block, free: Free) -> Free {
        Free { slab_wanted: self.carrier(self.unit, block), ..free }
    }

    /// For a check in front of such a probe. It finds the slab anyway, so any dead register may take that to the probe.
    pub(super) fn free_to_check(&self, block: &Block) -> Free {
        let free = self.free_into(block, self.free(block.live));
        let takers = if free.dead.has_all(I::ABI.flags) { I::ABI.usable } else { I::SLAB_CARRIERS };
        let any = || (free.dead & takers).first().filter(|_| self.carries_slab());
        Free { slab_wanted: free.slab_wanted.or_else(any), ..free }
    }

    /// For a probe that leads to `address`, in another unit. What is dead at a function's entry is dead in its caller.
    pub(super) fn free_towards(&self, address: u64, free: Free) -> Free {
        let analysis = self.plan.analysis;
        let slab_wanted = self.carries_slab().then(|| analysis.entry_at(address)).flatten().and_then(|entry| {
            let unit = self.plan.unit_of(entry);
            self.carrier(unit, unit.block(entry.block)).filter(|_| unit.moves())
        });
        Free { slab_wanted, ..free }
    }

    /// For a probe before the call that ends `block`, or after any other end of it.
    pub(super) fn leaving(&self, block: &Block, free: Free) -> Free {
        Free { slab_held: self.carrier(self.unit, block), ..free }
    }
}
