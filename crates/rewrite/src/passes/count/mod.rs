//! The counting pass. Every edge that the mode counts has a counter of its own, or is a sum of others that have
//! (`sums.rs`). Every call through a pointer or the PLT records its target.

mod libc;
mod own_calls;
mod slab;
mod stub_calls;
mod sums;

use bolt_web_analysis::{Block, IndirectJump, Onward};
use bolt_web_elf::FileKind;
use bolt_web_elf::extend::is_dynamic_loader;
use bolt_web_format::Mode;
use bolt_web_format::description::Sum;
use bolt_web_isa::{Assembled, CounterScheme, Flow, Free, Isa, LookupRange, Original, Register, Traits};
use rustc_hash::FxHashMap;

use self::libc::Wrappers;
use crate::copy::Contents;
use crate::extend::Additions;
use crate::link::Layout;
use crate::runtime::{self, Described, Describer, Recorder, choose_scheme};
use crate::{Copier, Edge, EdgeKind, Error, Options, Pass, Plan, UnitPass, UnitPlan};

pub(super) struct Count<'a> {
    pub recorder: Recorder,
    name: &'a str,
    /// By unit: a call to it may come back from other code than copies, and so in another thread or process.
    may_leave: Vec<bool>,
    own_slots: FxHashMap<u64, u64>,
    /// Set for a libc whose threads have slabs.
    wrappers: Option<Wrappers>,
}

impl<'a> Pass for Count<'a> {
    type Options = &'a Options<'a>;
    type Note = Described;
    const ENTERS_LABELS: bool = true;

    fn new<I: Isa>(options: Self::Options, plan: &mut Plan<'_>) -> Result<Self, Error> {
        let mut recorder = Recorder::new(plan, options.mode)?;
        let is_library = plan.image.elf.kind() == FileKind::Library && !is_dynamic_loader(plan.image.elf);
        recorder.hooks.glibc |= options.is_loaded_by_glibc && is_library;
        let wrappers = Wrappers::find(plan);
        if !options.atomic {
            recorder.scheme = choose_scheme(plan, options.mode, recorder.hooks.glibc, wrappers.is_some());
        }
        let own_slots = own_calls::own_slots(plan.image);
        Ok(Self { recorder, name: options.name, may_leave: Vec::new(), own_slots, wrappers })
    }

    fn adjust<I: Isa>(&mut self, plan: &mut Plan<'_>) {
        if self.wrappers.is_some() {
            self.wrappers = Wrappers::find(plan).filter(|_| self.recorder.scheme == CounterScheme::Table);
            self.recorder.scheme = if self.wrappers.is_some() { CounterScheme::Table } else { CounterScheme::Atomic };
        }
        self.recorder.atomic_units = self.wrappers.iter().flat_map(|it| it.atomic.clone()).collect();
        plan.environment.counters = self.recorder.scheme;
        self.may_leave = may_leave(plan, &self.recorder.atomic_units);
    }

    fn unit<'u>(&'u self, unit: &'u UnitPlan<'u>) -> impl UnitPass<Note = Described> {
        let is_atomic = self.recorder.atomic_units.contains(&unit.index);
        Counting {
            count: self,
            describer: Describer::new(unit, self.recorder.mode),
            scheme: if is_atomic { CounterScheme::Atomic } else { self.recorder.scheme },
            is_guarded: self.wrappers.as_ref().is_some_and(|it| it.guarded.contains(&unit.index)),
            slab_from_check: None,
            sums: Vec::new(),
        }
    }

    fn add<I: Isa>(
        &mut self,
        plan: &Plan<'_>,
        layout: &Layout,
        notes: Vec<Described>,
    ) -> Result<Option<Box<dyn Additions>>, Error> {
        let contents = runtime::Contents { name: self.name, traced: &[], removable_jumps: &[] };
        self.recorder.add(plan, layout, notes, &contents).map(Some)
    }

    fn make_do(&mut self, error: &Error) -> bool {
        self.recorder.make_do(error)
    }
}

struct Counting<'a> {
    count: &'a Count<'a>,
    describer: Describer<'a>,
    scheme: CounterScheme,
    is_guarded: bool,
    /// Until the edge from a call is written: where the check before it has left the slab's address.
    slab_from_check: Option<Register>,
    /// By block, in edges mode.
    sums: Vec<Option<Sum>>,
}

impl Counting<'_> {
    fn has_thread_slabs(&self) -> bool {
        self.scheme != CounterScheme::Atomic
    }
}

impl UnitPass for Counting<'_> {
    type Note = Described;
    const TURNS_BRANCHES: bool = true;

    fn begin<I: Isa>(copier: &mut Copier<'_, I, Self>) {
        copier.code.environment.counters = copier.pass.scheme;
        if copier.pass.count.recorder.mode == Mode::Edges {
            copier.pass.sums = copier.choose_sums();
        }
    }

    fn stops(&self, block: &Block) -> Vec<u64> {
        Vec::from_iter((self.is_guarded && block.flow == Flow::SystemCall).then(|| block.last_instruction()))
    }

    fn before_instruction<I: Isa>(copier: &mut Copier<'_, I, Self>, _: u64) {
        I::guard_system_call(copier.code);
    }

    fn probes(&self, kind: EdgeKind) -> bool {
        self.describer.counts(kind) || kind == EdgeKind::Landing && self.has_thread_slabs()
    }

    fn at_edge<I: Isa>(copier: &mut Copier<'_, I, Self>, edge: Edge) {
        let (unit, free) = (copier.unit, copier.free(edge.live));
        let mut free = match (edge.kind, edge.block.map(|block| unit.block(block))) {
            (EdgeKind::Entry, Some(block)) => copier.check(copier.free_to_check(block)),
            (EdgeKind::Landing, Some(block)) if copier.pass.has_thread_slabs() => {
                copier.check(copier.free_to_check(block))
            }
            (_, Some(block)) => copier.free_into(block, free),
            (_, None) => edge.to.map_or(free, |to| copier.free_towards(to, free)),
        };
        if let Some(source) = edge.source.map(|source| unit.block(source)) {
            let is_before_call = edge.kind == EdgeKind::Call;
            free = if is_before_call || matches!(source.flow, Flow::Next | Flow::Jump(_) | Flow::Branch(_)) {
                copier.leaving(source, Free { is_before_call, ..free })
            } else {
                Free { slab_held: copier.pass.slab_from_check.take(), ..free }
            };
        }
        if let Some(sum) = copier.sum_for(edge) {
            copier.pass.describer.describe_as_sum(edge, sum);
            I::carry_slab(copier.code, free);
        } else if !copier.record_stub_call(edge, free) {
            copier.pass.describer.count::<I>(copier.code, edge, free);
        }
    }

    fn miss_edge(&mut self, edge: Edge) {
        self.describer.describe(edge, false);
    }

    fn after_call<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block, callee: Option<u64>) {
        if callee.is_none_or(|callee| copier.may_return_elsewhere(callee)) {
            copier.pass.slab_from_check = copier.check_after(block);
        }
    }

    fn transfer_indirectly<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block) {
        let site = copier.pass.describer.new_site(block);
        let free = copier.leaving(block, copier.free(block.live_at_exit));
        I::record_and_transfer(copier.code, copier.last_of(block), site, free);
    }

    fn look_up<I: Isa>(copier: &mut Copier<'_, I, Self>, jump: Original<'_>, ranges: &[LookupRange], free: Free) {
        let hits = copier.pass.describer.new_lookup(jump.address);
        I::look_up(copier.code, jump, ranges, free, |code, lent| {
            hits.into_iter().for_each(|it| I::count_with(code, it, lent))
        });
    }

    fn replace_transfer<I: Isa>(copier: &mut Copier<'_, I, Self>, block: u32, following: Option<u32>) -> bool {
        copier.transfer_to_own_export(block, following) || copier.call_past_stub(block, following)
    }

    fn finish(self, contents: &Contents, _: &Assembled) -> Described {
        self.describer.finish(contents.reenters)
    }
}

impl<I: Isa> Copier<'_, I, Counting<'_>> {
    /// Whether a call may come back from other code than copies.
    fn may_return_elsewhere(&self, callee: u64) -> bool {
        self.plan.analysis.entry_at(callee).is_none_or(|entry| self.pass.count.may_leave[entry.unit as usize])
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
        self.pass.has_thread_slabs().then(|| self.check(free).slab_held)?
    }

    /// Checks that the thread can count. Gives what the probe that follows is free to do.
    fn check(&mut self, free: Free) -> Free {
        I::check_attached(self.code, free);
        Free { slab_held: free.slab_wanted, ..free }
    }
}

/// For each unit, whether it may end by jumping to code that is not a copy, or in one that makes no check.
fn may_leave(plan: &Plan<'_>, unchecked: &[usize]) -> Vec<bool> {
    let mut jumpers: Vec<Vec<u32>> = vec![Vec::new(); plan.units.len()];
    let mut pending = Vec::new();
    for (unit, index) in plan.units.iter().zip(0..) {
        // A retpoline jumps by returning.
        let mut leaves = unit.stay.is_some()
            || unchecked.contains(&unit.index)
            || unit.traits.has(Traits::SPECULATION_TRAP) && unit.functions.len() > 1
            || unit.jumps.iter().any(|jump| !matches!(jump.1, IndirectJump::Table(_)));
        for target in unit.tail_calls() {
            plan.analysis
                .entry_at(target)
                .map_or_else(|| leaves = true, |entry| jumpers[entry.unit as usize].push(index));
        }
        pending.extend(leaves.then_some(index));
    }
    let mut leaves = vec![false; plan.units.len()];
    while let Some(unit) = pending.pop() {
        if !std::mem::replace(&mut leaves[unit as usize], true) {
            pending.append(&mut jumpers[unit as usize]);
        }
    }
    leaves
}
