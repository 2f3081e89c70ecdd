//! What the copier asks a pass while it writes one unit.

use bolt_web_analysis::Block;
use bolt_web_isa::{Assembled, Free, Isa, LookupRange, Original, Registers};

use super::{Contents, Copier};

/// A pass's part in one copy. It is `copier.pass`, and writes to `copier.code`. By default nothing is inserted.
pub trait UnitPass: Sized {
    type Note: Default;

    /// The probe of a forward branch lies in line, as that of a backward one does. That costs the other way a jump, but
    /// is quicker where probes run every time: the code is smaller, and a taken branch needs no second cache line.
    const TURNS_BRANCHES: bool = false;

    /// Before anything is written.
    fn begin<I: Isa>(_copier: &mut Copier<'_, I, Self>) {}

    /// Whether it writes anything on edges of this kind, for which the copier must then make a place.
    fn probes(&self, _kind: EdgeKind) -> bool {
        false
    }

    /// Whether it does without a probe on this one edge, of a kind that it probes.
    fn spares(&self, _edge: Edge) -> bool {
        false
    }

    fn at_edge<I: Isa>(_copier: &mut Copier<'_, I, Self>, _edge: Edge) {}

    /// An edge has no probe, as it is spared or lies between an exclusive load and its store.
    fn miss_edge(&mut self, _edge: Edge) {}

    /// Every call of the entry `block` passes here, whether it comes from a copy or by the old address.
    fn at_entry<I: Isa>(_copier: &mut Copier<'_, I, Self>, _block: &Block) {}

    /// Every way into the block with this index passes here.
    fn at_block<I: Isa>(_copier: &mut Copier<'_, I, Self>, _block: u32) {}

    /// Before the return that ends `block`. The other exits are edges and indirect jumps.
    fn at_return<I: Isa>(_copier: &mut Copier<'_, I, Self>, _block: &Block) {}

    /// Where control comes back from the call, system call or trap that ends `block`. A direct call gives its `callee`.
    fn after_call<I: Isa>(_copier: &mut Copier<'_, I, Self>, _block: &Block, _callee: Option<u64>) {}

    /// Moves the indirect call, or the indirect jump out of the unit, that ends `block`.
    fn transfer_indirectly<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block) {
        I::relocate(copier.code, copier.last_of(block));
    }

    /// Looks up the target of an indirect jump that may stay in the unit.
    fn look_up<I: Isa>(copier: &mut Copier<'_, I, Self>, jump: Original<'_>, ranges: &[LookupRange], free: Free) {
        I::look_up(copier.code, jump, ranges, free, |_, _| ());
    }

    /// May write the transfer and the edges that end a block, and then says so. `following` is written next.
    fn replace_transfer<I: Isa>(_copier: &mut Copier<'_, I, Self>, _block: u32, _following: Option<u32>) -> bool {
        false
    }

    /// The addresses in `block` for which it wants [`Self::before_instruction`].
    fn stops(&self, _block: &Block) -> Vec<u64> {
        Vec::new()
    }

    /// Any register may be live here. A stop is passed over if no instruction starts there, or if it lies inside an
    /// exclusive sequence or between a jump table's load and its jump.
    fn before_instruction<I: Isa>(_copier: &mut Copier<'_, I, Self>, _address: u64) {}

    fn finish(self, _contents: &Contents, _code: &Assembled) -> Self::Note {
        Self::Note::default()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub kind: EdgeKind,
    /// The block that it leaves, if that is known.
    pub source: Option<u32>,
    /// The original address that it leads to, if that is known.
    pub to: Option<u64>,
    /// The block there, if it is one of this unit.
    pub block: Option<u32>,
    pub live: Registers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeKind {
    /// A branch not taken, or a block that runs into another.
    Fallthrough,
    /// A direct jump or a taken branch.
    Branch,
    Table,
    /// To the instruction after a call or system call.
    Resume,
    /// A direct call.
    Call,
    /// A direct jump, branch or fall-through into another function.
    TailCall,
    /// From an entry's old address to its copy.
    Entry,
    /// From the unwinder to a landing pad.
    Landing,
    /// From an indirect jump that has looked up its target.
    Arrival,
    /// Into the unit's original code, where the analysis did not expect control to go, or to code that may lead there.
    Escape,
}
