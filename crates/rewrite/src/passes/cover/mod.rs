//! The coverage pass. It records whether each block and branch ran, in a flag of one byte that all threads share.
//!
//! A flag lies on an edge, or at the head of a block for all the ways into it that need not be told apart: the calls of
//! a function, or an interpreter's jumps to one handler. Calls themselves have none, and `implied.rs` finds the other
//! edges that can do without.

mod implied;

use bolt_web_analysis::Block;
use bolt_web_format::Mode;
use bolt_web_isa::{Assembled, Flag, Flow, Isa};

use self::implied::Way;
use crate::copy::Contents;
use crate::extend::Additions;
use crate::link::Layout;
use crate::runtime::{self, Described, Describer, Recorder};
use crate::{Copier, Edge, EdgeKind, Error, Pass, Plan, UnitPass, UnitPlan};

pub(super) struct Cover<'a> {
    pub recorder: Recorder,
    name: &'a str,
}

impl<'a> Pass for Cover<'a> {
    /// The program's file name.
    type Options = &'a str;
    type Note = Described;
    const ENTERS_LABELS: bool = true;

    fn new<I: Isa>(name: &'a str, plan: &mut Plan<'_>) -> Result<Self, Error> {
        Ok(Self { recorder: Recorder::new(plan, Mode::Coverage)?, name })
    }

    fn unit<'u>(&'u self, unit: &'u UnitPlan<'u>) -> impl UnitPass<Note = Described> {
        Covering { unit, describer: Describer::new(unit, Mode::Coverage), ways: Vec::new(), uncopied: Vec::new() }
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

struct Covering<'a> {
    unit: &'a UnitPlan<'a>,
    describer: Describer<'a>,
    /// By block.
    ways: Vec<Way>,
    /// The functions that it calls and that stay in place, in order. Only their callers can tell that they ran.
    uncopied: Vec<u64>,
}

impl Covering<'_> {
    fn way_into(&self, edge: Edge) -> Way {
        edge.block.map_or(Way::Edges, |block| self.ways[block as usize])
    }

    /// The profile says which blocks end in a call, but not where that leads.
    fn describe_call(&mut self, kind: EdgeKind, source: u32) {
        let block = self.unit.block(source);
        let (to, live) = (Some(block.last_instruction()), block.live_at_exit);
        self.describer.describe(Edge { kind, source: Some(source), to, block: None, live }, false);
    }
}

impl UnitPass for Covering<'_> {
    type Note = Described;
    const TURNS_BRANCHES: bool = true;

    fn begin<I: Isa>(copier: &mut Copier<'_, I, Self>) {
        copier.pass.ways = implied::ways_in(copier);
        let plan = copier.plan;
        let stays = |target: &u64| plan.analysis.entry_at(*target).is_some_and(|entry| !plan.unit_of(entry).moves());
        copier.pass.uncopied = copier.unit.exits.iter().map(|exit| exit.target).filter(stays).collect();
        copier.pass.uncopied.sort_unstable();
    }

    fn probes(&self, _: EdgeKind) -> bool {
        true
    }

    fn spares(&self, edge: Edge) -> bool {
        let is_choice = |source| matches!(self.unit.block(source).flow, Flow::Branch(_) | Flow::IndirectJump);
        match (edge.kind, self.way_into(edge)) {
            (EdgeKind::Escape | EdgeKind::Landing, _) => false,
            _ if edge.to.is_some_and(|to| self.uncopied.binary_search(&to).is_ok()) => false,
            (EdgeKind::Call, _) => true,
            (EdgeKind::TailCall, _) => !edge.source.is_some_and(is_choice),
            (EdgeKind::Entry, _) => edge.block.is_some_and(|block| self.unit.label(block).is_none()),
            (EdgeKind::Table | EdgeKind::Arrival, Way::Handler | Way::Case(_)) | (_, Way::Implied) => true,
            _ => false,
        }
    }

    fn at_edge<I: Isa>(copier: &mut Copier<'_, I, Self>, edge: Edge) {
        copier.raise(edge);
    }

    fn miss_edge(&mut self, edge: Edge) {
        match (edge.kind, edge.source, self.way_into(edge)) {
            (EdgeKind::Call | EdgeKind::TailCall, Some(source), _) => self.describe_call(edge.kind, source),
            (_, None, _) | (EdgeKind::Table, _, Way::Handler | Way::Case(_)) => {}
            _ => self.describer.describe(edge, false),
        }
    }

    fn at_entry<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block) {
        let to = Some(block.address);
        copier.raise(Edge { kind: EdgeKind::Entry, source: None, to, block: None, live: block.live });
    }

    fn at_block<I: Isa>(copier: &mut Copier<'_, I, Self>, index: u32) {
        let (kind, source) = match copier.pass.ways[index as usize] {
            Way::Case(source) => (EdgeKind::Table, Some(source)),
            Way::Handler => (EdgeKind::Arrival, None),
            Way::Edges | Way::Implied => return,
        };
        let block = copier.unit.block(index);
        copier.keep_branch_mark(block);
        copier.raise(Edge { kind, source, to: Some(block.address), block: Some(index), live: block.live });
    }

    /// No target is recorded. But a jump that goes on in its own function's original code must not pass unnoticed.
    fn transfer_indirectly<I: Isa>(copier: &mut Copier<'_, I, Self>, block: &Block) {
        let (unit, last) = (copier.unit, copier.last_of(block));
        let source = unit.block_at(block.address);
        if let Some(source) = source.filter(|_| block.flow == Flow::IndirectCall) {
            copier.pass.describe_call(EdgeKind::Call, source);
        } else {
            let function = unit.functions[unit.function_of(block.address)];
            let body = function.start + u64::from(!function.fragment)..function.end;
            let live = block.live_at_exit;
            let flag =
                copier.pass.describer.new_flag(Edge { kind: EdgeKind::Escape, source, to: None, block: None, live });
            I::raise_if_within(copier.code, last, body, flag, copier.free(live));
        }
        I::relocate(copier.code, last);
    }

    fn finish(self, contents: &Contents, _: &Assembled) -> Described {
        self.describer.finish(contents.reenters)
    }
}

impl<I: Isa> Copier<'_, I, Covering<'_>> {
    fn raise(&mut self, edge: Edge) {
        let byte = self.pass.describer.new_flag(edge);
        let flag = Flag { byte, attaches: edge.kind == EdgeKind::Entry, onward: self.jump_after_probe };
        I::raise(self.code, flag, self.free(edge.live));
    }
}
