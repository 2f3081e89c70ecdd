//! Finds every function and groups them into units.
//!
//! The code is divided at the known starts. Analysing a unit reveals more: calls give starts, jumps give entries or tie
//! a fragment to its function, and references give pointers. Units that this changes are analysed again, until none is.
//! Only then are the gaps searched, as by then what is left of them is smallest.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;
use std::ops::Range;

use bolt_web_isa::Isa;
use bolt_web_parallel::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::image::{Pointer, PointerKind};
use crate::rules::gaps::Evidence;
use crate::runtimes::{dotnet, rust, v8};
use crate::seeds::{self, Start};
use crate::unit::{self, Context, Explorer, Findings, Request, Territory};
use crate::{Error, Image, Stay, Unit, gaps, hazards, liveness, stubs};

/// Each round follows calls one level deeper, in code that nothing declares.
const MOST_ROUNDS: usize = 2000;
/// Later than this, no more candidates are accepted for what they call.
const MOST_ACCEPTING_ROUNDS: usize = 500;
/// Units are analysed this many at a time, between reports of progress.
const BATCH: usize = 8192;

struct Analysed {
    request: Request,
    unit: Unit,
}

/// What is known of one territory.
#[derive(Default)]
struct Share {
    inputs: Inputs,
    /// If it is the first of its unit: what the analysis of that gave.
    analysed: Option<Box<Analysed>>,
    gaps: Vec<Range<u64>>,
}

/// Pointers and entries are only ever added, so a unit's request is the same while its territories and these are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Inputs {
    unit_start: u64,
    pointers: usize,
    entries: usize,
}

pub(crate) struct Discovery<'a> {
    image: &'a Image<'a>,
    starts: BTreeMap<u64, Start>,
    entries: BTreeSet<u64>,
    /// In order, without repeats.
    pointers: Vec<Pointer>,
    /// Pairs of addresses that belong to one unit.
    links: Vec<(u64, u64)>,
    stubs: FxHashSet<u64>,
    never_return: FxHashSet<u64>,
    territories: Vec<Territory>,
    functions: FxHashSet<u64>,
    /// One for each territory.
    shares: Vec<Share>,
    /// Each gap that has been searched, with the number of pointers into it at the time.
    searched: FxHashSet<(u64, u64, usize)>,
}

pub(crate) struct Discovered {
    /// In address order.
    pub units: Vec<Unit>,
    pub pointers: Vec<Pointer>,
    pub unknown_bytes: u64,
}

pub(crate) fn discover<I: Isa>(image: &Image<'_>, progress: &dyn Fn(u64, u64)) -> Result<Discovered, Error> {
    let survey = || {
        let pointers = image.stored_pointers();
        (hazards::fixed_code::<I>(image, &pointers), v8::builtins(image), pointers)
    };
    let (mut discovery, (mut fixed, builtins, pointers)) = join(|| Discovery::new::<I>(image), survey);
    // V8's code may lie in any gap, if its place is not known.
    let may_search_gaps = builtins.is_some();
    for builtin in builtins.into_iter().flatten() {
        discovery.add_start(builtin.start, Some(builtin.end), false);
        fixed.push((builtin.start, Stay::Runtime(v8::NAME)));
    }
    discovery.pointers.extend(pointers);
    discovery.sort_pointers();
    let mut knows_returns = false;
    for round in 0.. {
        if round == MOST_ROUNDS {
            return Err(Error::TooTangled);
        }
        let report = if round == 0 { progress } else { &|_, _| () };
        if discovery.analyse_changed::<I>(report)
            || may_search_gaps && discovery.search_gaps::<I>()
            || round < MOST_ACCEPTING_ROUNDS && discovery.accept_callers()
        {
            continue;
        }
        if std::mem::replace(&mut knows_returns, true) || !discovery.retry_lookups() {
            break;
        }
    }

    let unknown_bytes = discovery.gaps().map(|gap| gap.end - image.skip_padding::<I>(gap.start, gap.end)).sum();
    let mut units = Vec::with_capacity(discovery.units().count());
    units.extend(std::mem::take(&mut discovery.shares).into_iter().filter_map(|share| Some(share.analysed?.unit)));
    discovery.keep_hazards_in_place::<I>(&mut units, fixed);
    Ok(Discovered { units, pointers: discovery.pointers, unknown_bytes })
}

impl<'a> Discovery<'a> {
    fn new<I: Isa>(image: &'a Image<'a>) -> Self {
        let stubs = stubs::find::<I>(image.elf, image.relocations);
        let named =
            seeds::function_symbols(image.elf).map(|symbol| (symbol.value, symbol.name)).chain(stubs.iter().copied());
        let never_return = named.filter(|(_, name)| seeds::never_returns(name)).map(|(address, _)| address).collect();
        let (entries, links, territories, functions, shares, searched) = Default::default();
        let (starts, stubs) = (seeds::from_frames::<I>(image), stubs.iter().map(|stub| stub.0).collect());
        let mut pointers = Vec::new();
        // Symbols of other kinds name data in code, or entries that assembly gave no type.
        for (symbol, is_exported) in
            image.elf.symbols.iter().map(|it| (it, false)).chain(image.elf.dynamic_symbols.iter().map(|it| (it, true)))
        {
            let is_data = symbol.kind == bolt_web_elf::abi::STT_OBJECT;
            if symbol.section.is_some()
                && (is_data || is_exported)
                && symbol.kind != bolt_web_elf::abi::STT_TLS
                && image.is_code(symbol.value)
            {
                let kind = if is_data { PointerKind::Access } else { PointerKind::Sure };
                pointers.push(Pointer::new(symbol.value, kind));
            }
        }
        let mut discovery = Self {
            image,
            starts,
            entries,
            pointers,
            links,
            stubs,
            never_return,
            territories,
            functions,
            shares,
            searched,
        };
        for (address, size, fragment) in seeds::named(image) {
            discovery.add_start(address, address.checked_add(size).filter(|_| size != 0), fragment);
        }
        discovery
    }

    fn sort_pointers(&mut self) {
        self.pointers.sort();
        self.pointers.dedup();
    }

    /// A start within a declared function splits it into two that share a unit.
    fn add_start(&mut self, address: u64, declared_end: Option<u64>, fragment: bool) {
        if !self.image.is_code(address) || self.stubs.contains(&address) {
            return;
        }
        let start = match self.starts.range(..=address).next_back() {
            Some((&same, known)) if same == address => {
                Start { declared_end: known.declared_end.or(declared_end), ..*known }
            }
            Some((&outer, known)) if known.declared_end.is_some_and(|end| address < end) => {
                self.links.push((outer, address));
                *known
            }
            _ => Start { declared_end, ..Start::UNDECLARED },
        };
        self.starts.insert(address, Start { fragment, evidence: Evidence::Known, ..start });
    }

    fn context(&self) -> Context<'_> {
        Context {
            image: self.image,
            territories: &self.territories,
            stubs: &self.stubs,
            functions: &self.functions,
            never_return: &self.never_return,
        }
    }

    fn territory_index(&self, address: u64) -> Option<usize> {
        Territory::index_holding(&self.territories, address)
    }

    fn units(&self) -> impl Iterator<Item = &Unit> {
        self.shares.iter().filter_map(|share| Some(&share.analysed.as_ref()?.unit))
    }

    fn divide_code(&self) -> Vec<Territory> {
        let limits = self.starts.keys().skip(1).copied().chain([u64::MAX]);
        let territories = self.starts.iter().zip(limits).map(|((&start, known), next)| {
            let is_pointed_to = || {
                let pointers = Pointer::within(&self.pointers, start..start + 1);
                !pointers.is_empty() && pointers.iter().all(|pointer| pointer.kind != PointerKind::Access)
            };
            Territory {
                start,
                limit: next.min(start + self.image.code_at(start).len() as u64),
                declared_end: known.declared_end,
                fde: known.fde,
                fragment: known.fragment,
                doubtful: !known.evidence.suffices(is_pointed_to),
            }
        });
        territories.collect()
    }

    /// For each territory, the index of the first of its unit.
    fn roots(&self) -> Vec<usize> {
        // Union-find, in which a set's root is its first territory.
        let mut parents: Vec<usize> = (0..self.territories.len()).collect();
        let root = |parents: &mut [usize], mut index: usize| {
            while parents[index] != index {
                parents[index] = parents[parents[index]];
                index = parents[index];
            }
            index
        };
        for &(one, other) in &self.links {
            if let (Some(one), Some(other)) = (self.territory_index(one), self.territory_index(other)) {
                let (one, other) = (root(&mut parents, one), root(&mut parents, other));
                parents[one.max(other)] = one.min(other);
            }
        }
        (0..parents.len()).map(|index| root(&mut parents, index)).collect()
    }

    /// Brings the territories up to date. Returns their roots, and for each root whether its unit may have changed.
    fn update_shares(&mut self) -> (Vec<usize>, Vec<bool>) {
        let territories = self.divide_code();
        let old =
            std::mem::replace(&mut self.territories, territories).into_iter().zip(std::mem::take(&mut self.shares));
        let (roots, mut old) = (self.roots(), old.peekable());
        let (mut pointers, mut entries) =
            (self.pointers.iter().map(|it| it.address).peekable(), self.entries.iter().copied().peekable());
        let mut is_stale = vec![false; roots.len()];
        self.shares.reserve(roots.len());
        for (index, (territory, &root)) in self.territories.iter().zip(&roots).enumerate() {
            let inputs = Inputs {
                unit_start: self.territories[root].start,
                pointers: pass(&mut pointers, inside(territory)),
                entries: pass(&mut entries, inside(territory)),
            };
            let (before, mut share) = old.next_if(|old| old.0.start == territory.start).unwrap_or_default();
            if before != *territory {
                if territory.fragment || territory.doubtful {
                    self.functions.remove(&territory.start);
                } else {
                    self.functions.insert(territory.start);
                }
            }
            is_stale[root] |=
                before != *territory || share.inputs != inputs || root == index && share.analysed.is_none();
            if before.limit != 0 && share.inputs.unit_start != inputs.unit_start {
                let left = self.territory_index(share.inputs.unit_start).expect("no start is ever forgotten");
                is_stale[roots[left]] = true;
                share = Share::default();
            }
            self.shares.push(Share { inputs, ..share });
        }
        (roots, is_stale)
    }

    /// Those that are new or have changed, in order, each with the index of its first territory.
    fn changed_requests(&mut self) -> Vec<(usize, Request)> {
        let (roots, is_stale) = self.update_shares();
        let mut members: Vec<usize> = (0..roots.len()).filter(|&index| is_stale[roots[index]]).collect();
        members.sort_by_key(|&index| roots[index]);
        let requests = members.chunk_by(|&one, &other| roots[one] == roots[other]).map(|members| {
            let territories = members.iter().map(|&index| self.territories[index]).collect();
            let mut request = Request { territories, ..Request::default() };
            for &index in members {
                let (inside, inputs) = (inside(&self.territories[index]), self.shares[index].inputs);
                if inputs.entries != 0 || inputs.pointers != 0 {
                    request.entries.extend(self.entries.range(inside.clone()));
                    let pointers = Pointer::within(&self.pointers, inside).iter();
                    request.pointers.extend(pointers.map(|&it| Pointer { slot: it.slot.min(1), ..it }));
                }
            }
            request.pointers.dedup();
            (members[0], request)
        });
        requests
            .filter(|(root, request)| self.shares[*root].analysed.as_ref().is_none_or(|it| it.request != *request))
            .collect()
    }

    /// Analyses the units that are new or have changed, and says whether that may have changed any other.
    fn analyse_changed<I: Isa>(&mut self, progress: &dyn Fn(u64, u64)) -> bool {
        let mut changed = self.changed_requests();
        changed.iter().for_each(|&(root, _)| self.shares[root].analysed = None);
        let (total, known_pointers, mut has_learnt) = (changed.len(), self.pointers.len(), false);
        for (number, batch) in changed.chunks_mut(BATCH).enumerate() {
            progress((number * BATCH) as u64, total as u64);
            let context = self.context();
            let analyse = |explorer: &mut Explorer, (_, request): &mut (usize, Request)| {
                let (mut unit, findings) = unit::analyse::<I>(&context, request, explorer);
                liveness::solve_alone(&mut unit, &I::ABI);
                (Box::new(Analysed { request: std::mem::take(request), unit }), findings)
            };
            let results: Vec<(Box<Analysed>, Findings)> =
                batch.par_iter_mut().with_min_len(32).map_init(Explorer::default, analyse).collect();
            for (&(root, _), (analysed, mut findings)) in batch.iter().zip(results) {
                self.shares[root].gaps = std::mem::take(&mut findings.gaps);
                has_learnt |= findings.may_change_units();
                self.learn(&analysed.request, findings);
                self.shares[root].analysed = Some(analysed);
            }
        }
        self.sort_pointers();
        has_learnt || self.pointers.len() != known_pointers
    }

    fn learn(&mut self, request: &Request, findings: Findings) {
        let source = request.territories[0];
        if source.doubtful {
            let targets = findings.calls.into_iter().chain(findings.jumps.into_iter().map(|jump| jump.0));
            self.pointers.extend(targets.map(|address| Pointer::new(address, PointerKind::Possible)));
            return;
        }
        let is_own = |address| Territory::index_holding(&request.territories, address).is_some();
        self.pointers.extend(findings.pointers.into_iter().map(|it| Pointer { is_foreign: !is_own(it.address), ..it }));
        self.links.extend(findings.pads.into_iter().map(|pad| (source.start, pad)));
        for address in findings.calls.into_iter().chain(findings.splits) {
            self.add_start(address, None, false);
        }
        for (target, is_from_fragment) in findings.jumps {
            match self.territory_index(target).map(|index| self.territories[index]) {
                Some(owner) if owner.fragment && owner.declares(target) => self.links.push((source.start, target)),
                Some(owner) if is_from_fragment && owner.declares(target) => self.links.push((source.start, target)),
                Some(owner) if owner.start != target => drop(self.entries.insert(target)),
                _ => self.add_start(target, None, false),
            }
        }
    }

    fn keep_hazards_in_place<I: Isa>(&self, units: &mut [Unit], fixed: Vec<(u64, Stay)>) {
        let context = self.context();
        let by_start = |(address, reason)| Some((context.territory_of(address)?.start, reason));
        let fixed: FxHashMap<u64, Stay> = fixed.into_iter().filter_map(by_start).collect();
        let hides_backtraces = rust::has_unnamed_backtrace(self.image);
        let has_dotnet = dotnet::has_runtime(self.image.elf);
        for unit in units {
            let captures_backtrace = hides_backtraces
                && !Pointer::within(&self.pointers, unit.start()..unit.start() + 1).is_empty()
                && rust::passes_own_address::<I>(self.image, unit);
            unit.stay = (captures_backtrace.then_some(Stay::Runtime(rust::NAME)))
                .or_else(|| unit.functions.iter().find_map(|function| fixed.get(&function.start).copied()))
                .or(unit.stay)
                .or_else(|| {
                    (has_dotnet && dotnet::may_be_helper(unit, &self.pointers)).then_some(Stay::Runtime(dotnet::NAME))
                })
                .or_else(|| unit::trap_with_data::<I>(&context, unit).map(Stay::TrapWithData));
        }
    }

    fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        let heads = self.image.code.iter().map(|&(start, bytes)| {
            let first = self.starts.range(start..).next().map_or(u64::MAX, |(&first, _)| first);
            start..first.min(start + bytes.len() as u64)
        });
        heads.chain(self.shares.iter().flat_map(|share| share.gaps.iter().cloned())).filter(|gap| !gap.is_empty())
    }

    /// Says whether that found anything.
    fn search_gaps<I: Isa>(&mut self) -> bool {
        let mut gaps: Vec<Range<u64>> = self.gaps().collect();
        let mut searched = std::mem::take(&mut self.searched);
        gaps.retain(|gap| searched.insert((gap.start, gap.end, Pointer::within(&self.pointers, gap.clone()).len())));
        self.searched = searched;
        let context = self.context();
        let search = |explorer: &mut Explorer, gap: Range<u64>| {
            gaps::candidates::<I>(&context, gap.clone(), Pointer::within(&self.pointers, gap), explorer)
        };
        let found: Vec<(u64, Evidence)> = gaps.into_par_iter().map_init(Explorer::default, search).flatten().collect();
        let known = self.starts.len();
        for (address, evidence) in found.into_iter().filter(|(address, _)| !self.stubs.contains(address)) {
            self.starts.entry(address).or_insert(Start { evidence, ..Start::UNDECLARED });
        }
        self.starts.len() != known
    }

    /// Accepts the candidates that call a function which was not yet known when they were found, and says whether there
    /// were any.
    fn accept_callers(&mut self) -> bool {
        let context = self.context();
        let doubtful = self.shares.iter().zip(&self.territories).filter(|(_, territory)| territory.doubtful);
        let units = doubtful.filter_map(|(share, _)| Some(&share.analysed.as_ref()?.unit));
        let callers = units.filter(|unit| unit.stay == Some(Stay::Unproven) && context.calls_known_function(unit));
        let accepted: Vec<u64> = callers.filter(|unit| unit.functions.len() == 1).map(Unit::start).collect();
        accepted.iter().for_each(|&start| self.add_start(start, None, false));
        !accepted.is_empty()
    }

    /// Code after a call that never returns can hide a table's address. Now that such functions are known, forgets the
    /// units with lookups, so that they are analysed again, and says whether there were any.
    fn retry_lookups(&mut self) -> bool {
        let stops = |unit: &&Unit| {
            !unit.has_return
                && unit.jumps.is_empty()
                && unit.entries.len() == 1
                && !matches!(unit.stay, Some(Stay::Undecodable(_) | Stay::LocalCall(_)))
                && unit.tail_calls().all(|target| self.never_return.contains(&target))
        };
        let stopping: Vec<u64> = self.units().filter(stops).map(|unit| unit.block(unit.entries[0]).address).collect();
        self.never_return.extend(stopping);
        let forgotten =
            self.shares.iter_mut().filter_map(|share| share.analysed.take_if(|it| it.unit.lookups().next().is_some()));
        forgotten.count() != 0
    }
}

/// Where something that leads into `territory` does not just lead to its function.
fn inside(territory: &Territory) -> Range<u64> {
    territory.start + u64::from(!territory.fragment)..territory.limit
}

/// Takes the addresses below the end of `range`, and says how many of them lie in it.
fn pass(addresses: &mut Peekable<impl Iterator<Item = u64>>, range: Range<u64>) -> usize {
    std::iter::from_fn(|| addresses.next_if(|&address| address < range.end)).filter(|&it| it >= range.start).count()
}
