//! Direct edges and their probes.
//!
//! Every edge has a counter of its own, so that no count is ever inferred from another. Most probes lie in line. That of
//! a taken branch lies in front of its target if nothing falls into that; else a backward branch is turned round to
//! skip it, and a forward one goes by way of a stub.

use bolt_web_analysis::{Block, Onward};
use bolt_web_format::Mode;
use bolt_web_format::description::{Edge, EdgeKind};
use bolt_web_isa::{BranchKind, Condition, Counter, Flow, Free, Isa, Label, Registers, Section, Target};

use super::{Copier, jump_scratch};

/// XRay's kinds of event.
const ENTRY: u8 = 0;
pub(super) const EXIT: u8 = 1;
pub(super) const TAIL: u8 = 2;

/// An edge, with all that writing it takes.
#[derive(Clone, Copy)]
pub(super) struct Route {
    source: u32,
    kind: EdgeKind,
    to: u64,
    pub target: Target,
    live: Registers,
    block: Option<u32>,
}

impl Route {
    /// Whether it stays in its function, and so leads to the very start of a block.
    pub fn is_local(&self) -> bool {
        self.block.is_some() && self.kind != EdgeKind::TailCall
    }
}

impl<I: Isa> Copier<'_, I> {
    pub(super) fn counts(&self, kind: EdgeKind) -> bool {
        match self.setting.mode {
            Some(Mode::Edges) => true,
            Some(Mode::Calls) => kind.is_call() || kind == EdgeKind::Escape,
            Some(Mode::Trace) => kind == EdgeKind::Escape,
            None => false,
        }
    }

    /// Describes an edge, and gives it a counter, if this mode counts its kind.
    pub(super) fn new_counter(&mut self, kind: EdgeKind, from: u64, to: u64) -> Option<Counter> {
        self.counts(kind).then(|| {
            let (from, to) = (if kind.has_source() { from } else { 0 }, if kind.has_destination() { to } else { 0 });
            self.contents.group.edges.push(Edge { kind, from, to, counted: true });
            self.contents.counters += 1;
            Counter::Edge(self.contents.counters - 1)
        })
    }

    pub(super) fn count(&mut self, kind: EdgeKind, from: u64, to: u64, free: Free) {
        if let Some(counter) = self.new_counter(kind, from, to) {
            I::count(self.code, counter, free);
        }
    }

    /// Counts the direct edge between two blocks.
    pub(super) fn count_edge_into(&mut self, source: u32, block: u32, free: Free) {
        let from = self.unit.block(source);
        let kind = if from.taken() == Some(Onward::Block(block)) { EdgeKind::Branch } else { EdgeKind::Fallthrough };
        self.count(kind, from.last_instruction(), self.unit.block(block).address, self.leaving(from, free));
    }

    pub(super) fn route(&mut self, source: u32, kind: EdgeKind, onward: Onward) -> Route {
        let (unit, from) = (self.unit, self.unit.block(source));
        match onward {
            Onward::Block(index) => {
                let block = unit.block(index);
                let route = Route {
                    source,
                    kind,
                    to: block.address,
                    target: Target::Label(self.labels[index as usize]),
                    live: block.live,
                    block: Some(index),
                };
                let Some((call, _)) = self.entry_labels(index) else { return route };
                let (own, other) = (unit.function_of(from.address), unit.function_of(block.address));
                if unit.functions[other].start != block.address || unit.functions[other].fragment {
                    return route;
                }
                // A fragment that jumps to the start of the only function that it can belong to is looping.
                let is_only = || unit.functions.iter().filter(|function| !function.fragment).count() == 1;
                if own == other || unit.functions[own].fragment && is_only() {
                    self.contents.group.reenters = true;
                    return route;
                }
                Route { kind: EdgeKind::TailCall, target: Target::Label(call), ..route }
            }
            Onward::Outside(to) => {
                // A jump that is written with a register leaves that dead, and a call only makes more live.
                let is_jump = matches!(from.flow, Flow::Next | Flow::Jump(_) | Flow::Branch(_) | Flow::IndirectJump);
                let live = if is_jump { from.live_at_exit } else { Registers::ALL };
                Route { source, kind: EdgeKind::TailCall, to, target: self.target_of(to), live, block: None }
            }
            Onward::Unexpected(to) => {
                let is_call = matches!(from.flow, Flow::Call(_) | Flow::IndirectCall | Flow::SystemCall | Flow::Trap);
                let live = if is_call { !(I::ABI.flags | I::ABI.linker_scratch) } else { from.live_at_exit };
                Route { source, kind: EdgeKind::Escape, to, target: Target::Old(to), live, block: None }
            }
        }
    }

    fn is_exclusive(&self, route: &Route) -> bool {
        route.block.is_some_and(|block| self.ways.is_exclusive(route.source, block))
    }

    pub(super) fn has_probe(&self, route: &Route) -> bool {
        let is_traced = self.setting.mode == Some(Mode::Trace) && route.kind == EdgeKind::TailCall;
        is_traced || self.counts(route.kind) && !self.is_exclusive(route)
    }

    /// Writes an edge's probe, or only describes it if it can have none here.
    pub(super) fn probe(&mut self, route: &Route) {
        let source = self.unit.block(route.source);
        let from = source.last_instruction();
        if !self.is_exclusive(route) {
            let free = match route.block {
                Some(block) => self.free_into(self.unit.block(block)),
                None => self.free_towards(route.to, self.free(route.live)),
            };
            let free = match source.flow {
                Flow::Next | Flow::Jump(_) | Flow::Branch(_) => self.leaving(source, free),
                _ => Free { slab_held: self.slab_from_check, ..free },
            };
            self.count(route.kind, from, route.to, free);
            if route.kind == EdgeKind::TailCall {
                self.trace_exit(source, TAIL);
            }
        } else if self.counts(route.kind)
            && route.block.is_some_and(|block| self.ways.deferred_edge(self.unit, block).is_none())
        {
            self.contents.group.edges.push(Edge { kind: route.kind, from, to: route.to, counted: false });
        }
    }

    pub(super) fn jump_along(&mut self, kind: BranchKind, route: &Route) {
        self.code.branch(kind, route.target, jump_scratch::<I>(self.unit, route.live));
    }

    pub(super) fn jump_to_block(&mut self, block: u32) {
        let scratch = jump_scratch::<I>(self.unit, self.unit.block(block).live);
        self.code.branch(BranchKind::Jump, Target::Label(self.labels[block as usize]), scratch);
    }

    /// Writes an edge in line: its probe, and a jump unless it leads to the block that follows.
    pub(super) fn follow(&mut self, source: u32, kind: EdgeKind, onward: Option<Onward>, following: Option<u32>) {
        if let Some(onward) = onward {
            let route = self.route(source, kind, onward);
            self.probe(&route);
            if route.block.is_none() || route.block != following {
                self.jump_along(BranchKind::Jump, &route);
            }
        }
    }

    pub(super) fn branch(&mut self, source: u32, following: Option<u32>) {
        let block = self.unit.block(source);
        let mut condition = I::condition(self.last_of(block));
        let (mut away, mut along) = ((EdgeKind::Branch, block.taken()), (EdgeKind::Fallthrough, block.next()));
        let is_following = |onward: Option<Onward>| following.is_some() && onward.and_then(Onward::block) == following;
        let is_turned = !is_following(along.1) && (is_following(away.1) || self.arrangement.hint(source).rarely_taken);
        if let Some(opposite) = I::invert(condition).filter(|_| is_turned) {
            (condition, away, along) = (opposite, along, away);
        }
        let route = self.route(source, away.0, away.1.expect("a branch has both successors"));
        let front =
            route.block.filter(|&target| self.front_source(target) == Some(source) && away.0 == EdgeKind::Branch);
        if let Some(label) = front.and_then(|target| self.fronts[target as usize]) {
            self.jump_along(BranchKind::If(condition), &Route { target: Target::Label(label.0), ..route });
        } else if self.would_hop(&route, condition) {
            let stub = self.edge_stub(&route, false);
            self.jump_along(BranchKind::If(condition), &Route { target: Target::Label(stub), ..route });
        } else if !self.has_probe(&route) {
            self.probe(&route);
            self.jump_along(BranchKind::If(condition), &route);
        } else if let Some(opposite) =
            I::invert(condition).filter(|_| route.block.is_some() && route.to <= block.address)
        {
            let skip = self.code.label();
            self.code.jump_if(opposite, skip);
            self.probe(&route);
            self.jump_along(BranchKind::Jump, &route);
            self.code.bind(skip);
        } else {
            let stub = self.edge_stub(&route, false);
            self.jump_along(BranchKind::If(condition), &Route { target: Target::Label(stub), ..route });
        }
        self.follow(source, along.0, along.1, following);
    }

    /// Whether a branch from hot code to cold could grow into a hop over a jump, which the hot path would have to take.
    fn would_hop(&self, route: &Route, condition: Condition) -> bool {
        let section = |block: u32| self.arrangement.parts[self.parts[block as usize] as usize].section;
        let [branches, jumps] = [BranchKind::If(condition), BranchKind::Jump].map(I::branch_forms);
        route.block.is_some_and(|block| (section(route.source), section(block)) == (Section::Main, Section::Cold))
            && branches[branches.len() - 1].size >= branches[0].size + jumps[jumps.len() - 1].size
    }

    pub(super) fn edge_stub(&mut self, route: &Route, is_indirect: bool) -> Label {
        self.stub(route.source, self.unit.block(route.source).last_instruction(), |copier| {
            let analysis = copier.setting.analysis;
            let outside =
                || analysis.entry_at(route.to).map(|entry| analysis.units[entry.unit as usize].block(entry.block));
            if let Some(block) =
                route.block.map(|block| copier.unit.block(block)).or_else(outside).filter(|_| is_indirect)
            {
                copier.keep_branch_mark(block);
            }
            copier.probe(route);
            copier.jump_along(BranchKind::Jump, route);
        })
    }

    /// Picks, for each block that nothing falls into, a taken branch whose probe will go in front of it. A loop's comes
    /// last, and so wins.
    pub(super) fn choose_front_probes(&mut self) {
        let unit = self.unit;
        for (block, source) in unit.blocks.iter().zip(0..).filter(|(block, _)| matches!(block.flow, Flow::Branch(_))) {
            let Some(Onward::Block(target)) = block.taken() else { continue };
            let is_free = !self.ways.is_fallen_into(target) && self.entry_labels(target).is_none();
            if is_free && self.counts(EdgeKind::Branch) && !self.ways.is_exclusive(source, target) {
                let label = self.fronts[target as usize].map_or_else(|| self.code.label(), |front| front.0);
                self.fronts[target as usize] = Some((label, source));
            }
        }
    }

    fn front_source(&self, block: u32) -> Option<u32> {
        self.fronts[block as usize].map(|front| front.1)
    }

    fn trace(&mut self, function: u64, kind: u8, live: Registers) {
        if let Ok(index) = self.setting.traced.binary_search(&function) {
            let free = self.free(live);
            I::trace(self.code, index as u32 + 1, kind, free);
        }
    }

    pub(super) fn trace_entry(&mut self, block: &Block) {
        self.trace(block.address, ENTRY, block.live);
    }

    /// A fragment leaves the function that it belongs to.
    pub(super) fn trace_exit(&mut self, block: &Block, kind: u8) {
        let functions = &self.unit.functions;
        let own = functions.get(self.unit.function_of(block.address)).into_iter();
        if let Some(function) = own.chain(functions).find(|function| !function.fragment) {
            self.trace(function.start, kind, block.live_at_exit);
        }
    }
}
