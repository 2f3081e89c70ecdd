//! The raw counters of one instrumented file, summed over slabs, runs and machines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bolt_web_format::Mode;
use bolt_web_format::description::Group;
use bolt_web_format::file::{Header, Key, Shape, Tally};
use bolt_web_format::trace::{Chunk, EventKind};
use xxhash_rust::xxh3::Xxh3Default;

use crate::Error;
use crate::damage::{self, Doubts, flow};
use crate::file::stored::{Stored, add_all};
use crate::once::{self, Member, Recording};
use crate::pair::Pair;

/// Where a group starts in the description, and the numbers of its first counter and site.
#[derive(Clone, Copy, Default)]
pub(crate) struct GroupStart {
    offset: usize,
    edge: usize,
    site: usize,
}

/// The ID, and whether the part is anonymous. Those stay apart, so that the others can give way to later states.
pub(crate) type PartKey = (u64, bool);

#[derive(Clone)]
pub(crate) struct Part {
    /// As in a file with one slab, no pair table and no log.
    pub header: Header,
    pub description: Vec<u8>,
    /// With one more for the end.
    pub groups: Arc<[GroupStart]>,
    /// The recordings that were added up, or else the digests of the profiles, if those have no identity.
    pub members: BTreeMap<Recording, Member>,
    pub anonymous: BTreeSet<u64>,
    /// In a period, the groups that escaped before it began. A thread may have stayed in their original code.
    pub escaped_before: BTreeSet<u64>,
    pub edges: Vec<u64>,
    /// For each indirect site, the transfers whose target was not recorded.
    pub unattributed: Vec<u64>,
    pub pairs: BTreeMap<Pair, u64>,
    /// The address of each traced function, and its entries.
    pub traced: Vec<(u64, u64)>,
}

impl Part {
    /// Also gives whether the file holds all that was counted in it. The part has yet to be checked.
    pub fn read(stored: &Stored<'_>, is_running: bool) -> Result<(Self, bool), Error> {
        let Header { shape, tally, .. } = stored.header;
        let (mut counters, keys) = stored.counters_and_keys();
        let is_complete = damage::is_complete(stored, &counters, &keys)?;
        let (site_keys, pair_keys) = keys.split_at(shape.sites as usize);
        let (traced, events, times) = read_log(stored, &counters);
        let mut part = Self {
            header: Header {
                shape: Shape { pairs: 0, ..shape },
                tally: Tally { slabs: 1, chunks: 0, threads: 0, ..tally },
                ..stored.header
            },
            description: stored.part(stored.layout.description.clone()).to_vec(),
            groups: Arc::default(),
            members: BTreeMap::new(),
            anonymous: BTreeSet::new(),
            escaped_before: BTreeSet::new(),
            edges: Vec::new(),
            unattributed: (0..shape.sites).map(|site| counters[shape.site_counter(site) as usize + 1]).collect(),
            pairs: BTreeMap::new(),
            traced,
        };
        let modules = stored.modules();
        let pair_of = |key| Pair::of(key, &modules).ok_or(damage::keys::IMPOSSIBLE);
        for (site, key) in (0..).zip(site_keys) {
            let count = counters[shape.site_counter(site) as usize];
            match Key::decode(*key) {
                Some(key) => part.add_pair(pair_of(key)?, count),
                None => add_all(&mut part.unattributed[site as usize..], [count]),
            }
        }
        for (slot, key) in (0..).zip(pair_keys) {
            if let Some(key) = Key::decode(*key) {
                part.add_pair(pair_of(key)?, counters[shape.pair_counter(slot) as usize]);
            }
        }
        let raised = counters.iter().copied().chain([tally.runs, tally.finished, tally.lost, tally.steered, events]);
        let progress = raised.fold(0, u64::saturating_add);
        counters.truncate(shape.edges as usize);
        part.edges = counters;

        let (recording, runs, digest) = (stored.header.recording, tally.runs, part.digest(times));
        if recording == Recording::default() {
            part.anonymous.insert(digest);
        } else {
            let marks = once::marks(runs, &stored.header_now().unwrap_or(stored.header));
            let (is_incomplete, is_running) = (!is_complete, is_running || stored.is_running);
            part.members.insert(
                recording,
                Member { recording, runs, progress, since: 0, digest, is_incomplete, is_running, marks },
            );
            part.header.tally.lost += u64::from(is_running);
        }
        Ok((part, is_complete))
    }

    fn digest(&self, times: u64) -> u64 {
        let Header { id, tally, .. } = self.header;
        let pairs = self.pairs.iter().flat_map(|(pair, &count)| pair.words().chain([count]));
        let counts = self.edges.iter().chain(&self.unattributed).chain(self.traced.iter().map(|(_, entries)| entries));
        let taken = (0..).zip(counts).filter(|(_, count)| **count != 0).flat_map(|(index, &count)| [index, count]);
        let mut hasher = Xxh3Default::new();
        let words = [id, tally.runs, tally.finished, tally.lost, times].into_iter().chain(pairs).chain(taken);
        words.for_each(|word| hasher.update(&word.to_le_bytes()));
        hasher.digest()
    }

    /// `known` is a part with the same ID, if there is one. Gives what is amiss, short of an error.
    pub fn check(&mut self, known: Option<&Self>, is_complete: bool) -> Result<Doubts, Error> {
        self.groups = match known {
            None => self.find_groups()?,
            Some(known) if known.counts_the_same_as(self) => known.groups.clone(),
            Some(_) => return Err(Error::Damaged("it disagrees with another from the same instrumented file")),
        };
        self.require_reachable()?;
        let unbalanced = flow::unbalanced(self)?;
        self.header.tally.lost += u64::from(!is_complete);
        let count = |has: fn(&Member) -> bool| self.members.values().filter(|member| has(member)).count() as u64;
        let incomplete = count(|member| member.is_incomplete).max((!is_complete).into());
        Ok(Doubts { incomplete, running: count(|member| member.is_running), twins: None, unbalanced })
    }

    pub fn key(&self) -> PartKey {
        (self.header.id, self.members.is_empty())
    }

    pub fn is_trace(&self) -> bool {
        self.header.mode() == Mode::Trace
    }

    pub fn is_coverage(&self) -> bool {
        self.header.mode() == Mode::Coverage
    }

    /// Whether a baseline was taken off.
    pub fn is_period(&self) -> bool {
        self.members.values().any(Member::is_period)
    }

    fn add_pair(&mut self, pair: Pair, count: u64) {
        if count > 0 {
            let sum = self.pairs.entry(pair).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    /// Also checks that the description accounts for every counter.
    fn find_groups(&self) -> Result<Arc<[GroupStart]>, Error> {
        let (mut group, mut rest) = (Group::default(), &self.description[..]);
        let mut next = GroupStart::default();
        let mut starts = vec![next];
        while !rest.is_empty() {
            group.decode(&mut rest).ok_or(Error::Damaged("its description of the program cannot be read"))?;
            next.offset = self.description.len() - rest.len();
            next.edge += group.edges.iter().filter(|edge| edge.counted).count();
            next.site += group.sites.len();
            starts.push(next);
        }
        if (next.edge, next.site) != (self.edges.len(), self.unattributed.len()) {
            return Err(Error::Damaged("its counters do not match its description of the program"));
        }
        Ok(starts.into())
    }

    /// `visit` gets each group that has a count, its edges' counters and the number of its first site.
    pub fn for_each_group_that_ran(&self, mut visit: impl FnMut(&Group, &[u64], u32)) {
        let mut group = Group::default();
        for (start, end) in self.groups.iter().zip(&self.groups[1..]) {
            let counters = &self.edges[start.edge..end.edge];
            let has_run = counters.iter().chain(&self.unattributed[start.site..end.site]).any(|&count| count != 0)
                || self.pairs.range(Pair::of_sites(start.site as u32..end.site as u32)).next().is_some();
            if has_run && group.decode(&mut &self.description[start.offset..]).is_some() {
                visit(&group, counters, start.site as u32);
            }
        }
    }

    /// Whether a file of these sums would be refused as damaged.
    pub fn is_too_large(&self) -> bool {
        self.require_reachable().and_then(|()| flow::unbalanced(self)).is_err()
    }

    fn require_reachable(&self) -> Result<(), Error> {
        let Tally { runs, finished, lost, .. } = self.header.tally;
        let counts = self.edges.iter().chain(&self.unattributed).chain(self.pairs.values()).copied();
        damage::require_reachable(counts.chain([runs, finished, lost]))
    }

    pub fn counts_the_same_as(&self, other: &Self) -> bool {
        let meaning = |header: &Header| (header.shape, header.mode, header.code_start);
        meaning(&self.header) == meaning(&other.header) && self.description == other.description
    }

    /// `other` must count the same things.
    pub fn add(&mut self, other: Self) {
        let (sum, more) = (&mut self.header.tally, other.header.tally);
        sum.runs = sum.runs.saturating_add(more.runs);
        sum.finished = sum.finished.saturating_add(more.finished);
        sum.lost = sum.lost.saturating_add(more.lost);
        sum.steered |= more.steered;
        // Whatever the order, the same name wins.
        self.header.name = self.header.name.min(other.header.name);
        self.members.extend(other.members);
        self.anonymous.extend(other.anonymous);
        self.escaped_before.extend(other.escaped_before);
        add_all(&mut self.edges, other.edges);
        add_all(&mut self.unattributed, other.unattributed);
        other.pairs.into_iter().for_each(|(pair, count)| self.add_pair(pair, count));
        for ((_, sum), (_, entries)) in self.traced.iter_mut().zip(other.traced) {
            *sum = sum.saturating_add(entries);
        }
    }
}

/// Each traced function's address and entries, which are those in the log and those that found no room there. Then the
/// number of events, and the sum of their times.
fn read_log(stored: &Stored<'_>, counters: &[u64]) -> (Vec<(u64, u64)>, u64, u64) {
    let shape = stored.header.shape;
    let missed = (0..shape.functions).map(|index| counters[shape.missed_counter(index) as usize]);
    let (mut traced, mut events, mut times) = (Vec::from_iter(stored.functions().zip(missed)), 0, 0u64);
    for event in Chunk::all(stored.log()).flat_map(|chunk| chunk.events()) {
        (events, times) = (events + 1, times.wrapping_add(event.nanoseconds));
        if let (EventKind::Entry, Some((_, entries))) = (event.kind, traced.get_mut(event.id as usize - 1)) {
            *entries = entries.saturating_add(1);
        }
    }
    (traced, events, times)
}
