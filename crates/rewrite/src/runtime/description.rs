//! Gives out the counters of one unit, and tells the profile what each of them counts.

use bolt_web_analysis::{Block, Unit};
use bolt_web_format::Mode;
use bolt_web_format::description::{self as format, EdgeKind as Kind, Group};
use bolt_web_isa::{Code, Flow, Free, Isa, SiteSymbols, Target};

use super::recorder::{EDGE_COUNTER, SITE_COUNTER, SITE_KEY, SITE_NUMBER};
use crate::{Edge, EdgeKind, UnitPlan};

pub(crate) struct Describer<'a> {
    unit: &'a Unit,
    mode: Mode,
    group: Group,
    counters: u32,
    slots: Vec<Option<u64>>,
}

#[derive(Default)]
pub(crate) struct Described {
    pub bytes: Vec<u8>,
    pub counters: u32,
    /// For each site, the PLT slot that it goes through.
    pub slots: Vec<Option<u64>>,
}

impl<'a> Describer<'a> {
    pub fn new(unit: &'a UnitPlan<'_>, mode: Mode) -> Self {
        let functions = unit.functions.iter().map(|it| format::Function {
            address: it.start,
            size: it.end - it.start,
            fragment: it.fragment,
        });
        let blocks = unit.blocks.iter().filter(|_| unit.moves() && matches!(mode, Mode::Edges | Mode::Coverage));
        let blocks =
            blocks.map(|&Block { address, size, instructions, .. }| format::Block { address, size, instructions });
        let mut group =
            Group { moved: unit.moves(), functions: functions.collect(), blocks: blocks.collect(), ..Group::default() };
        group.edges.reserve(2 * group.blocks.len());
        Self { unit, mode, group, counters: 0, slots: Vec::new() }
    }

    pub fn counts(&self, kind: EdgeKind) -> bool {
        self.mode == Mode::Edges || kind == EdgeKind::Escape || self.mode == Mode::Calls && stored(kind).is_call()
    }

    /// Writes an edge's increment, if this mode counts its kind.
    pub fn count<I: Isa>(&mut self, code: &mut Code, edge: Edge, free: Free) {
        if self.counts(edge.kind) {
            self.describe(edge, true);
            I::count(code, self.next_counter(), free);
        }
    }

    pub fn new_flag(&mut self, edge: Edge) -> Target {
        self.describe(edge, true);
        self.next_counter()
    }

    pub fn describe(&mut self, edge: Edge, counted: bool) {
        let (kind, from) = (stored(edge.kind), edge.source.map_or(0, |it| self.unit.block(it).last_instruction()));
        let to = edge.to.filter(|_| kind.has_destination()).unwrap_or(0);
        self.group.edges.push(format::Edge { kind, from, to, counted, sum: None });
    }

    pub fn describe_as_sum(&mut self, edge: Edge, sum: format::Sum) {
        self.describe(edge, false);
        self.group.edges.last_mut().into_iter().for_each(|edge| edge.sum = Some(sum));
    }

    /// The counter of how often the jump at `from` finds its target in a lookup table, if this mode has one.
    pub fn new_lookup(&mut self, from: u64) -> Option<Target> {
        (self.mode == Mode::Edges).then(|| {
            self.group.edges.push(format::Edge { kind: Kind::Dispatch, from, to: 0, counted: true, sum: None });
            self.next_counter()
        })
    }

    /// For the indirect call or jump that ends `block`.
    pub fn new_site(&mut self, block: &Block) -> SiteSymbols {
        self.add_site(block, None, None)
    }

    /// For the direct call or jump to a PLT stub that ends `block`.
    pub fn new_stub_site(&mut self, block: &Block, stub: u64, slot: u64) -> SiteSymbols {
        self.add_site(block, Some(stub), Some(slot))
    }

    fn add_site(&mut self, block: &Block, stub: Option<u64>, slot: Option<u64>) -> SiteSymbols {
        let [key, counter, number] =
            [SITE_KEY, SITE_COUNTER, SITE_NUMBER].map(|kind| Target::symbol(kind, self.group.sites.len() as u32));
        let is_jump = !matches!(block.flow, Flow::Call(_) | Flow::IndirectCall);
        self.group.sites.push(format::Site { address: block.last_instruction(), is_jump, stub });
        self.slots.push(slot);
        SiteSymbols { key, counter, number }
    }

    fn next_counter(&mut self) -> Target {
        self.counters += 1;
        Target::symbol(EDGE_COUNTER, self.counters - 1)
    }

    pub fn finish(self, reenters: bool) -> Described {
        let group = Group { reenters, ..self.group };
        let mut bytes = Vec::with_capacity(32 + 4 * (group.blocks.len() + group.edges.len()));
        group.encode(&mut bytes);
        // A clone has no spare room.
        Described { bytes: bytes.clone(), counters: self.counters, slots: self.slots }
    }
}

fn stored(kind: EdgeKind) -> Kind {
    match kind {
        EdgeKind::Fallthrough => Kind::Fallthrough,
        EdgeKind::Branch => Kind::Branch,
        EdgeKind::Table => Kind::Table,
        EdgeKind::Resume => Kind::Resume,
        EdgeKind::Call => Kind::Call,
        EdgeKind::TailCall => Kind::TailCall,
        EdgeKind::Entry => Kind::Entry,
        EdgeKind::Landing => Kind::Landing,
        EdgeKind::Arrival => Kind::Arrival,
        EdgeKind::Escape => Kind::Escape,
    }
}
