//! The raw counters of one instrumented file, summed over slabs, runs and machines.

use std::collections::BTreeMap;
use std::sync::Arc;

use bolt_web_format::description::Group;
use bolt_web_format::file::{Header, Key, Shape, Tally};
use bolt_web_format::trace::{Chunk, EventKind};

use crate::Error;
use crate::damage::{self, Doubts, flow};
use crate::stored::{Stored, add_all};

/// Where a group starts in the description, and the numbers of its first counter and site.
#[derive(Clone, Copy, Default)]
struct GroupStart {
    offset: usize,
    edge: usize,
    site: usize,
}

#[derive(Clone)]
pub(crate) struct Recording {
    /// As in a file with one slab, no pair table and no log.
    pub header: Header,
    pub description: Vec<u8>,
    /// With one more for the end.
    groups: Arc<[GroupStart]>,
    pub edges: Vec<u64>,
    /// For each indirect site, the transfers whose target was not recorded.
    pub unattributed: Vec<u64>,
    pub pairs: BTreeMap<Key, u64>,
    /// The address of each traced function, and its entries.
    pub traced: Vec<(u64, u64)>,
}

impl Recording {
    /// `known` is a recording with the same ID, if there is one. Also gives what is amiss, short of an error.
    pub fn read(stored: &Stored<'_>, known: Option<&Self>) -> Result<(Self, Doubts), Error> {
        let Header { shape, tally, .. } = stored.header;
        let (mut counters, keys) = stored.counters_and_keys();
        let is_complete = damage::is_complete(stored, &counters, &keys)?;
        let (site_keys, pair_keys) = keys.split_at(shape.sites as usize);
        let mut recording = Self {
            header: Header {
                alignment: 8,
                shape: Shape { pairs: 0, ..shape },
                tally: Tally { slabs: 1, chunks: 0, threads: 0, ..tally },
                ..stored.header
            },
            description: stored.part(stored.layout.description.clone()).to_vec(),
            groups: Arc::default(),
            edges: Vec::new(),
            unattributed: (0..shape.sites).map(|site| counters[shape.site_counter(site) as usize + 1]).collect(),
            pairs: BTreeMap::new(),
            traced: traced_entries(stored, &counters),
        };
        for (site, key) in (0..).zip(site_keys) {
            let count = counters[shape.site_counter(site) as usize];
            match Key::decode(*key) {
                Some(key) => recording.add_pair(key, count),
                None => add_all(&mut recording.unattributed[site as usize..], [count]),
            }
        }
        for (slot, key) in (0..).zip(pair_keys) {
            if let Some(key) = Key::decode(*key) {
                recording.add_pair(key, counters[shape.pair_counter(slot) as usize]);
            }
        }
        counters.truncate(shape.edges as usize);
        recording.edges = counters;
        recording.groups = match known {
            None => recording.find_groups()?,
            Some(known) if known.counts_the_same_as(&recording) => known.groups.clone(),
            Some(_) => return Err(Error::Damaged("it disagrees with another from the same instrumented file")),
        };
        let doubts = Doubts { incomplete: (!is_complete).into(), unbalanced: flow::unbalanced(&recording)? };
        recording.header.tally.lost += doubts.incomplete;
        Ok((recording, doubts))
    }

    fn add_pair(&mut self, key: Key, count: u64) {
        if count > 0 {
            let sum = self.pairs.entry(key).or_default();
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
            let [first, last] = [start, end].map(|at| Key { site: at.site as u32, offset: None });
            let has_run = counters.iter().chain(&self.unattributed[start.site..end.site]).any(|&count| count != 0)
                || self.pairs.range(first..last).next().is_some();
            if has_run && group.decode(&mut &self.description[start.offset..]).is_some() {
                visit(&group, counters, first.site);
            }
        }
    }

    /// Whether a file of these sums would be refused as damaged.
    pub fn is_too_large(&self) -> bool {
        let Tally { runs, finished, lost, .. } = self.header.tally;
        let counts = self.edges.iter().chain(&self.unattributed).chain(self.pairs.values()).copied();
        damage::require_reachable(counts.chain([runs, finished, lost])).and_then(|()| flow::unbalanced(self)).is_err()
    }

    fn counts_the_same_as(&self, other: &Self) -> bool {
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
        add_all(&mut self.edges, other.edges);
        add_all(&mut self.unattributed, other.unattributed);
        other.pairs.into_iter().for_each(|(key, count)| self.add_pair(key, count));
        for ((_, sum), (_, entries)) in self.traced.iter_mut().zip(other.traced) {
            *sum = sum.saturating_add(entries);
        }
    }

    /// Appends a profile file with one slab, in which a site's first target has its own key. Not for traces.
    pub fn write(&self, out: &mut Vec<u8>) {
        let shape = Shape { pairs: self.pairs.len() as u32, ..self.header.shape };
        let mut header = Header { shape, ..self.header };
        header.checksum = header.expected_checksum();
        out.extend(header.to_bytes());
        out.extend(&self.description);
        out.resize(header.file_size() as usize, 0);
        let mut put = |start: u64, index: u64, word: u64| {
            out[(start + 8 * index) as usize..][..8].copy_from_slice(&word.to_le_bytes());
        };
        let (keys, slab) = (header.keys().start, header.slab(0).start);
        (0..).zip(&self.edges).for_each(|(edge, &count)| put(slab, edge, count));
        (0..).zip(&self.unattributed).for_each(|(site, &count)| put(slab, shape.site_counter(site) + 1, count));
        for (slot, (key, &count)) in (0..).zip(&self.pairs) {
            put(keys, key.site.into(), key.encode());
            put(keys, u64::from(shape.sites + slot), key.encode());
            put(slab, shape.pair_counter(slot), count);
        }
    }
}

/// A traced function's entries are those in the log and those that found no room there.
fn traced_entries(stored: &Stored<'_>, counters: &[u64]) -> Vec<(u64, u64)> {
    let header = &stored.header;
    let missed = (0..header.shape.functions).map(|index| counters[header.shape.missed_counter(index) as usize]);
    let mut traced: Vec<(u64, u64)> = stored.functions().zip(missed).collect();
    for event in Chunk::all(stored.log()).flat_map(|chunk| chunk.events()) {
        if let (EventKind::Entry, Some((_, entries))) = (event.kind, traced.get_mut(event.id as usize - 1)) {
            *entries = entries.saturating_add(1);
        }
    }
    traced
}
