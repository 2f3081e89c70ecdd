//! Direct edges and their probes.
//!
//! Most probes lie in line. That of a taken branch lies in front of its target if nothing falls into that; else a
//! backward branch is turned round to skip it, and a forward one goes by way of a stub (see `TURNS_BRANCHES`).

use bolt_web_analysis::Onward;
use bolt_web_isa::{BranchKind, Condition, Flow, Isa, Label, Registers, Section, Target};

use super::{Copier, Edge, EdgeKind, NewEntry, UnitPass, jump_scratch};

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
    fn edge(&self) -> Edge {
        let &Self { source, kind, to, live, block, .. } = self;
        Edge { kind, source: Some(source), to: Some(to), block, live }
    }

    /// Whether it stays in its function, and so leads to the very start of a block.
    pub fn is_local(&self) -> bool {
        self.block.is_some() && self.kind != EdgeKind::TailCall
    }
}

impl<I: Isa, P: UnitPass> Copier<'_, I, P> {
    /// Lets the pass write an edge's probe here.
    pub(super) fn offer(&mut self, edge: Edge) {
        match self.pass.probes(edge.kind) {
            true if self.pass.spares(edge) => self.pass.miss_edge(edge),
            true => P::at_edge(self, edge),
            false => {}
        }
    }

    /// For the direct edge between two blocks.
    pub(super) fn probe_between(&mut self, source: u32, block: u32, live: Registers) {
        let is_taken = self.unit.block(source).taken() == Some(Onward::Block(block));
        let (kind, to) =
            (if is_taken { EdgeKind::Branch } else { EdgeKind::Fallthrough }, self.unit.block(block).address);
        self.offer(Edge { kind, source: Some(source), to: Some(to), block: Some(block), live });
    }

    /// For an edge whose source is not known.
    pub(super) fn probe_arrival(&mut self, kind: EdgeKind, index: u32) {
        let block = self.unit.block(index);
        self.offer(Edge { kind, source: None, to: Some(block.address), block: Some(index), live: block.live });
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
                    target: Target::Label(self.contents.blocks[index as usize]),
                    live: block.live,
                    block: Some(index),
                };
                let Some(NewEntry { call, .. }) = self.entry_labels(index) else { return route };
                let (own, other) = (unit.function_of(from.address), unit.function_of(block.address));
                if unit.functions[other].start != block.address || unit.functions[other].fragment {
                    return route;
                }
                // A fragment that jumps to the start of the only function that it can belong to is looping.
                let is_only = || unit.functions.iter().filter(|function| !function.fragment).count() == 1;
                if own == other || unit.functions[own].fragment && is_only() {
                    self.contents.reenters = true;
                    return route;
                }
                Route { kind: EdgeKind::TailCall, target: Target::Label(call), ..route }
            }
            Onward::Outside(to) => {
                // `live_at_exit` holds before a block's last instruction. That will do after a jump, but not after a call.
                let is_jump = matches!(from.flow, Flow::Next | Flow::Jump(_) | Flow::Branch(_) | Flow::IndirectJump);
                let live = if is_jump { from.live_at_exit } else { Registers::ALL };
                Route { source, kind: EdgeKind::TailCall, to, target: self.plan.target_of(to), live, block: None }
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
        self.pass.probes(route.kind) && !self.pass.spares(route.edge()) && !self.is_exclusive(route)
    }

    /// Writes an edge's probe. If it can have none, neither here nor after the exclusive store, tells the pass so.
    pub(super) fn probe(&mut self, route: &Route) {
        let edge @ Edge { kind, block, .. } = route.edge();
        if !self.is_exclusive(route) {
            self.offer(edge);
        } else if self.pass.probes(kind) && block.is_some_and(|it| self.ways.deferred_edge(self.unit, it).is_none()) {
            self.pass.miss_edge(edge);
        }
    }

    fn probe_and_jump(&mut self, route: &Route) {
        self.jump_after_probe = if let Target::Label(label) = route.target { Some(label) } else { None };
        self.probe(route);
        self.jump_after_probe = None;
        self.jump_along(BranchKind::Jump, route);
    }

    pub(super) fn jump_along(&mut self, kind: BranchKind, route: &Route) {
        self.code.branch(kind, route.target, jump_scratch::<I>(self.unit, route.live));
    }

    pub(super) fn jump_to_block(&mut self, block: u32) {
        let scratch = jump_scratch::<I>(self.unit, self.unit.block(block).live);
        self.code.branch(BranchKind::Jump, Target::Label(self.contents.blocks[block as usize]), scratch);
    }

    /// Writes an edge in line: its probe, and a jump unless it leads to the block that follows.
    pub fn follow(&mut self, source: u32, kind: EdgeKind, onward: Option<Onward>, following: Option<u32>) {
        if let Some(onward) = onward {
            let route = self.route(source, kind, onward);
            if route.block.is_none() || route.block != following {
                self.probe_and_jump(&route);
            } else {
                self.probe(&route);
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
            I::invert(condition).filter(|_| route.block.is_some() && (route.to <= block.address || P::TURNS_BRANCHES))
        {
            let skip = self.code.label();
            self.code.jump_if(opposite, skip);
            self.probe_and_jump(&route);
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
            let analysis = copier.plan.analysis;
            let outside =
                || analysis.entry_at(route.to).map(|entry| analysis.units[entry.unit as usize].block(entry.block));
            if let Some(block) =
                route.block.map(|block| copier.unit.block(block)).or_else(outside).filter(|_| is_indirect)
            {
                copier.keep_branch_mark(block);
            }
            copier.probe_and_jump(route);
        })
    }

    /// Picks, for each block that nothing falls into, a taken branch whose probe will go in front of it. The last such
    /// branch wins, so a loop's backward branch is preferred.
    pub(super) fn choose_front_probes(&mut self) {
        let unit = self.unit;
        for (block, source) in unit.blocks.iter().zip(0..).filter(|(block, _)| matches!(block.flow, Flow::Branch(_))) {
            let Some(Onward::Block(target)) = block.taken() else { continue };
            let is_free = !self.ways.is_fallen_into(target) && self.entry_labels(target).is_none();
            let route = self.route(source, EdgeKind::Branch, Onward::Block(target));
            if is_free && self.has_probe(&route) {
                let label = self.fronts[target as usize].map_or_else(|| self.code.label(), |front| front.0);
                self.fronts[target as usize] = Some((label, source));
            }
        }
    }

    fn front_source(&self, block: u32) -> Option<u32> {
        self.fronts[block as usize].map(|front| front.1)
    }
}
