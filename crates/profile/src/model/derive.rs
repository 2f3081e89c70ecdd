//! From counters to counts, by the rules at the head of [`bolt_web_format::description`].

use std::ops::Range;

use bolt_web_format::Mode;
use bolt_web_format::description::{self, Group};
use rustc_hash::FxHashSet;

use super::{Binding, Block, Edge, EdgeKind, Function, Profile, Site, Target, consolidate, flags};
use crate::pair::{Destination, Pair};
use crate::part::Part;
use crate::{Count, sums};

/// Where a group's items stand in the profile's lists, before those are sorted.
struct Span {
    functions: Range<usize>,
    blocks: Range<usize>,
    edges: Range<usize>,
    sites: Range<usize>,
    reenters: bool,
    escaped: bool,
}

impl Profile {
    pub(crate) fn derive(part: &Part) -> Self {
        let (program, tally) = (part.header.program, part.header.tally);
        let mut profile =
            Self { program, runs: tally.runs, finished: tally.finished, lost: tally.lost, ..Self::default() };
        profile.is_coverage = part.is_coverage();
        let mut spans = profile.read_groups(part);
        profile.find_escapes(part, &mut spans);

        // A group's escape spoils its own edges, but not what they add to another group's counts.
        let taken: Vec<Edge> = profile.edges.iter().filter(|edge| edge.count != Count::ZERO).copied().collect();
        let mut overcounted = Vec::new();
        for span in spans.iter().filter(|span| span.escaped || tally.lost > 0) {
            profile.mark_unknown(span);
            if span.escaped && span.reenters {
                overcounted.extend(profile.functions[span.functions.clone()].iter().map(|function| function.address));
            }
        }
        profile.sort();
        taken.iter().filter(|edge| edge.kind.has_destination()).for_each(|edge| profile.arrive(edge));
        if part.header.mode() == Mode::Trace {
            profile.take_traced_calls(part);
        }
        if profile.is_coverage {
            profile.settle_flags();
        }
        for address in overcounted {
            if let Some(index) = profile.function_at(address) {
                profile.functions[index].calls = Count::UNKNOWN;
            }
        }
        profile
    }

    /// The numbers of the groups whose original code has run.
    pub(crate) fn escaped_groups(part: &Part) -> impl Iterator<Item = u64> {
        let mut profile = Self::default();
        let mut spans = profile.read_groups(part);
        profile.find_escapes(part, &mut spans);
        (0..).zip(spans).filter_map(|(group, span)| span.escaped.then_some(group))
    }

    fn read_groups(&mut self, part: &Part) -> Vec<Span> {
        let (mut group, mut rest) = (Group::default(), &part.description[..]);
        let (mut counters, mut site_numbers) = (part.edges.iter(), 0..);
        let count = if part.is_coverage() { flags::count_of } else { Count::new };
        let next = |counters: &mut std::slice::Iter<'_, u64>| counters.next().map_or(Count::UNKNOWN, |&n| count(n));
        let mut spans = Vec::new();
        self.edges.reserve(part.edges.len());
        while group.decode(&mut rest).is_some() {
            let whole = group.functions.iter().find(|function| !function.fragment).map(|function| function.address);
            let calls = Count::ZERO.exact_if(group.moved && self.lost == 0);
            let functions = group.functions.iter().map(|function| Function {
                address: function.address,
                size: function.size,
                parent: whole.filter(|_| function.fragment),
                calls,
                has_all_blocks: !group.blocks.is_empty(),
            });
            let blocks = group.blocks.iter().map(|block| Block {
                address: block.address,
                size: block.size,
                instructions: block.instructions,
                count: Count::ZERO,
            });
            let edges = group.edges.iter().map(|edge| Edge {
                from: edge.from,
                to: edge.to,
                kind: edge.kind,
                count: if edge.counted { next(&mut counters) } else { Count::ZERO.exact_if(edge.sum.is_some()) },
            });
            let (first_edge, first_site) = (append(&mut self.edges, edges).start, self.sites.len());
            let first_number = site_numbers.start;
            group.sites.iter().zip(&mut site_numbers).for_each(|(site, number)| self.read_site(part, site, number));
            let (edges, sites) = (first_edge..self.edges.len(), first_site..self.sites.len());
            let own_edges = &mut self.edges[edges.clone()];
            if part.is_coverage() {
                flags::infer(&group, own_edges);
            } else if own_edges.iter().any(|edge| edge.count != Count::ZERO) {
                let mut counts = Vec::from_iter(own_edges.iter_mut().map(|edge| &mut edge.count));
                sums::complete(part, &group, first_number, &mut counts);
            }
            let escaped =
                self.edges[edges.clone()].iter().any(|e| e.kind == EdgeKind::Escape && e.count != Count::ZERO)
                    || self.sites[sites.clone()].iter().any(|site| site.is_jump && site.unattributed != Count::ZERO);
            // Sorting each group while it is in the cache leaves little for the final sort.
            self.edges[edges.clone()].sort_unstable_by_key(Edge::key);
            let (functions, blocks) = (append(&mut self.functions, functions), append(&mut self.blocks, blocks));
            spans.push(Span { functions, blocks, edges, sites, reenters: group.reenters, escaped });
        }
        spans
    }

    /// A site with a stub becomes an edge to that.
    fn read_site(&mut self, part: &Part, site: &description::Site, number: u32) {
        let &description::Site { address, is_jump, stub } = site;
        let unattributed = part.unattributed[number as usize];
        let (mut total, mut unsettled) = (Count::new(unattributed), unattributed);
        for (pair, &(mut count)) in part.pairs.range(Pair::of_sites(number..number + 1)) {
            if pair.is_late {
                // The call itself may have been counted before a baseline, or after its counter was read.
                count = if stub.is_some() { count.min(unsettled) } else { 0 };
                unsettled -= count;
            } else {
                total += Count::new(count);
            }
            let (module, to) = match pair.to {
                _ if count == 0 => continue,
                Destination::Outside => (None, None),
                Destination::Own(offset) => (None, Some(part.header.code_start.wrapping_add(offset.into()))),
                Destination::Foreign(module, address) => (Some(module), Some(address.into())),
            };
            if stub.is_none() {
                self.targets.push(Target { site: address, to: to.filter(|_| module.is_none()), count });
            }
            if let Some(to) = to.filter(|_| stub.is_some() || module.is_some()) {
                self.bindings.push(Binding { site: address, stub, module, to, count });
            }
        }
        let kind = if is_jump { EdgeKind::TailCall } else { EdgeKind::Call };
        match stub {
            Some(to) => self.edges.push(Edge { from: address, to, kind, count: total }),
            None => self.sites.push(Site { address, is_jump, unattributed: Count::new(unattributed) }),
        }
    }

    /// Marks the groups that an indirect site entered where no probe waits, and those that escaped before a period.
    fn find_escapes(&self, part: &Part, spans: &mut [Span]) {
        let mut strays: FxHashSet<u64> = self.targets.iter().filter_map(|target| target.to).collect();
        for edge in self.edges.iter().filter(|edge| edge.kind == EdgeKind::Entry) {
            strays.remove(&edge.to);
        }
        let mut strays: Vec<u64> = strays.into_iter().collect();
        strays.sort_unstable();
        for (group, span) in (0..).zip(spans) {
            span.escaped |= part.escaped_before.contains(&group);
            let mut functions = self.functions[span.functions.clone()].iter();
            span.escaped |= functions.any(|function| !super::within(&strays, function.range(), |&to| to).is_empty());
        }
    }

    fn mark_unknown(&mut self, span: &Span) {
        self.functions[span.functions.clone()].iter_mut().for_each(|function| function.has_all_blocks = false);
        let blocks = self.blocks[span.blocks.clone()].iter_mut().map(|block| &mut block.count);
        let edges = self.edges[span.edges.clone()].iter_mut().map(|edge| &mut edge.count);
        let sites = self.sites[span.sites.clone()].iter_mut().map(|site| &mut site.unattributed);
        blocks.chain(edges).chain(sites).for_each(|count| *count += Count::UNKNOWN);
    }

    fn sort(&mut self) {
        consolidate(&mut self.functions, |function| function.address, |first, other| first.calls += other.calls);
        consolidate(&mut self.blocks, |block| block.address, |first, other| first.count += other.count);
        consolidate(&mut self.edges, Edge::key, |first, other| first.count += other.count);
        consolidate(&mut self.sites, |site| site.address, |first, other| first.unattributed += other.unattributed);
        self.sort_targets();
    }

    pub(super) fn sort_targets(&mut self) {
        let add = |first: &mut Target, other: &Target| first.count = first.count.saturating_add(other.count);
        consolidate(&mut self.targets, |target| (target.site, target.to), add);
        let add = |first: &mut Binding, other: &Binding| first.count = first.count.saturating_add(other.count);
        consolidate(&mut self.bindings, |it| (it.site, it.stub, it.module, it.to), add);
    }

    fn arrive(&mut self, edge: &Edge) {
        if let Ok(index) = self.blocks.binary_search_by_key(&edge.to, |block| block.address) {
            self.blocks[index].count += edge.count;
        }
        if let Some(index) = edge.kind.is_call().then(|| self.function_at(edge.to)).flatten() {
            self.functions[index].calls += edge.count;
        }
    }

    fn take_traced_calls(&mut self, part: &Part) {
        let is_whole = self.lost == 0 && part.header.tally.steered == 0;
        self.functions.iter_mut().for_each(|function| function.calls = Count::UNKNOWN);
        for &(address, entries) in &part.traced {
            if let Some(index) = self.function_at(address) {
                self.functions[index].calls = Count::new(entries).exact_if(is_whole);
            }
        }
    }
}

fn append<T>(list: &mut Vec<T>, items: impl Iterator<Item = T>) -> Range<usize> {
    let start = list.len();
    list.extend(items);
    start..list.len()
}
