//! The tracing pass. Each function tells the runtime of its entries and exits, while its flag is set.

mod sleep;

use bolt_web_analysis::Block;
use bolt_web_format::Mode;
use bolt_web_isa::{Assembled, Flow, Isa, Registers, RuntimeSymbol};

use crate::copy::{Contents, UnitCopy};
use crate::extend::Additions;
use crate::link::Layout;
use crate::runtime::{self, Described, Describer, Recorder, traced_flag};
use crate::{Copier, Edge, EdgeKind, Error, Pass, Plan, UnitPass, UnitPlan};

/// XRay's kinds of event.
const ENTRY: u32 = 0;
const EXIT: u32 = 1;
const TAIL: u32 = 2;

pub(super) struct Trace<'a> {
    pub recorder: Recorder,
    name: &'a str,
    /// The addresses of the traced functions, in order. An id is one more than an index.
    pub traced: Vec<u64>,
    /// Taking an entry jump out takes system calls, which a sandbox may forbid.
    lets_sleep: bool,
    /// By unit: how far its original has moved the stack pointer when it gets to the entry jump.
    pushed: Vec<u8>,
}

impl<'a> Pass for Trace<'a> {
    /// The program's file name.
    type Options = &'a str;
    type Note = Described;

    fn new<I: Isa>(name: &'a str, plan: &mut Plan<'_>) -> Result<Self, Error> {
        let recorder = Recorder::new(plan, Mode::Trace)?;
        let lets_sleep = I::REWIND.is_some() && !recorder.installs_filter;
        Ok(Self { recorder, name, traced: Vec::new(), lets_sleep, pushed: Vec::new() })
    }

    fn adjust<I: Isa>(&mut self, plan: &mut Plan<'_>) {
        let functions = plan.moving().flat_map(|unit| &unit.functions).filter(|function| !function.fragment);
        self.traced = functions.map(|function| function.start).collect();
        self.traced.sort_unstable();
        if let Some(segment) = self.recorder.sleeping_segment.clone().filter(|_| self.lets_sleep) {
            self.pushed = sleep::make_removable::<I>(plan, segment);
        }
    }

    fn unit<'u>(&'u self, unit: &'u UnitPlan<'u>) -> impl UnitPass<Note = Described> {
        let pushed = self.pushed.get(unit.index).copied().unwrap_or(0);
        Tracing { traced: &self.traced, pushed, describer: Describer::new(unit, Mode::Trace) }
    }

    /// The copies that run whether or not they are traced come first, so that they share as few pages as they can.
    fn order(&self, plan: &Plan<'_>, copies: &[UnitCopy], _: &[Described]) -> Vec<(usize, u64)> {
        let mut order = Vec::from_iter((0..copies.len()).map(|copy| (copy, 1)));
        order.sort_by_key(|&(copy, _)| plan.units[copies[copy].unit].is_switched);
        order
    }

    /// A function sleeps only once the runtime is attached, so its calls may skip the thunk's check.
    fn retargets(&self, unit: &UnitPlan<'_>) -> bool {
        unit.is_switched
    }

    fn add<I: Isa>(
        &mut self,
        plan: &Plan<'_>,
        layout: &Layout,
        notes: Vec<Described>,
    ) -> Result<Option<Box<dyn Additions>>, Error> {
        let segment = self.recorder.sleeping_segment.clone().unwrap_or_default();
        let removable_jumps = &sleep::removable_jumps::<I>(plan, layout, segment.start, &self.traced)?;
        let contents = runtime::Contents { name: self.name, traced: &self.traced, removable_jumps };
        self.recorder.add(plan, layout, notes, &contents).map(Some)
    }

    fn make_do(&mut self, error: &Error) -> bool {
        self.recorder.make_do(error)
    }
}

struct Tracing<'a> {
    traced: &'a [u64],
    pushed: u8,
    /// Only escapes are counted, as they lose events.
    describer: Describer<'a>,
}

impl UnitPass for Tracing<'_> {
    type Note = Described;

    fn probes(&self, kind: EdgeKind) -> bool {
        matches!(kind, EdgeKind::Entry | EdgeKind::TailCall) || self.describer.counts(kind)
    }

    fn at_edge<I: Isa>(copier: &mut Copier<'_, I, Self>, edge: Edge) {
        let (unit, free) = (copier.unit, copier.free(edge.live));
        match (edge.kind, edge.source) {
            (EdgeKind::Entry, _) => {
                if let Some(rewind) = I::REWIND.filter(|_| copier.pass.pushed != 0) {
                    rewind.drop_pushed(copier.code, copier.pass.pushed);
                }
                I::check_attached(copier.code, free);
            }
            (EdgeKind::TailCall, Some(source)) => copier.trace_exit(unit.block(source), TAIL),
            _ => copier.pass.describer.count::<I>(copier.code, edge, free),
        }
    }

    fn at_entry<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block) {
        copier.trace(block.address, ENTRY, block.live);
    }

    fn at_return<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block) {
        copier.trace_exit(block, EXIT);
    }

    fn transfer_indirectly<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block) {
        if block.flow == Flow::IndirectJump {
            copier.trace_exit(block, TAIL);
        }
        I::relocate(copier.code, copier.last_of(block));
    }

    fn finish(self, contents: &Contents, _: &Assembled) -> Described {
        self.describer.finish(contents.reenters)
    }
}

impl<I: Isa> Copier<'_, I, Tracing<'_>> {
    fn trace(&mut self, function: u64, kind: u32, live: Registers) {
        if let Ok(index) = self.pass.traced.binary_search(&function) {
            let id = index as u32 + 1;
            I::call_if_set(self.code, traced_flag(id), RuntimeSymbol::Event, id << 2 | kind, self.free(live));
        }
    }

    /// A fragment leaves the function that it belongs to.
    fn trace_exit(&mut self, block: &Block, kind: u32) {
        let functions = &self.unit.functions;
        let own = functions.get(self.unit.function_of(block.address)).into_iter();
        if let Some(function) = own.chain(functions).find(|function| !function.fragment) {
            self.trace(function.start, kind, block.live_at_exit);
        }
    }
}
