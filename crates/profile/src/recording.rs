//! The raw counters of one instrumented file, summed over slabs, runs and machines.

use std::collections::BTreeMap;
use std::ops::Range;

use bolt_web_format::description::Group;
use bolt_web_format::file::{Header, Key, Shape, Tally};
use bolt_web_format::trace::{Chunk, EventKind};

use crate::Error;

/// A profile file whose header and description have been checked.
pub(crate) struct Image<'a> {
    pub header: Header,
    bytes: &'a [u8],
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        Ok(Self { header: Header::parse(bytes).map_err(|error| Error::in_header(error, bytes))?, bytes })
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(self.header.name()).into_owned()
    }

    pub fn part(&self, range: Range<u64>) -> &'a [u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    pub fn words(&self, range: Range<u64>) -> impl Iterator<Item = u64> + use<'a> {
        self.part(range).as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
    }

    pub fn counters(&self) -> Vec<u64> {
        let mut counters: Vec<u64> = self.words(self.header.slab(0)).collect();
        for slab in 1..self.header.tally.slabs {
            add_all(&mut counters, self.words(self.header.slab(slab)));
        }
        counters
    }

    /// A running program sets a key before it counts under it. So the keys are read last, and no count lacks its key.
    fn counters_and_keys(&self) -> (Vec<u64>, Vec<Option<Key>>) {
        (self.counters(), self.words(self.header.keys()).map(Key::decode).collect())
    }
}

#[derive(Clone)]
pub(crate) struct Recording {
    /// As in a file with one slab, no pair table and no log.
    pub header: Header,
    pub description: Vec<u8>,
    pub edges: Vec<u64>,
    /// For each indirect site, the transfers whose target was not recorded.
    pub unattributed: Vec<u64>,
    pub pairs: BTreeMap<Key, u64>,
    /// The address of each traced function, and its entries.
    pub traced: Vec<(u64, u64)>,
}

impl Recording {
    pub fn read(image: &Image<'_>) -> Result<Self, Error> {
        let Header { shape, tally, .. } = image.header;
        let (mut counters, keys) = image.counters_and_keys();
        let (site_keys, pair_keys) = keys.split_at(shape.sites as usize);
        let mut recording = Self {
            header: Header {
                alignment: 8,
                shape: Shape { pairs: 0, ..shape },
                tally: Tally { slabs: 1, chunks: 0, threads: 0, ..tally },
                ..image.header
            },
            description: image.part(image.header.description()).to_vec(),
            edges: Vec::new(),
            unattributed: (0..shape.sites).map(|site| counters[shape.site_counter(site) as usize + 1]).collect(),
            pairs: BTreeMap::new(),
            traced: traced_entries(image, &counters),
        };
        for (site, key) in (0..).zip(site_keys) {
            let count = counters[shape.site_counter(site) as usize];
            match key {
                Some(key) => recording.add_pair(*key, count)?,
                None => add_all(&mut recording.unattributed[site as usize..], [count]),
            }
        }
        for (slot, key) in (0..).zip(pair_keys) {
            if let Some(key) = key {
                recording.add_pair(*key, counters[shape.pair_counter(slot) as usize])?;
            }
        }
        counters.truncate(shape.edges as usize);
        recording.edges = counters;
        Ok(recording)
    }

    fn add_pair(&mut self, key: Key, count: u64) -> Result<(), Error> {
        if key.site >= self.header.shape.sites {
            return Err(Error::Damaged("it counts an indirect call that it does not describe"));
        }
        if count > 0 {
            let sum = self.pairs.entry(key).or_default();
            *sum = sum.saturating_add(count);
        }
        Ok(())
    }

    /// Checks that the description accounts for every counter.
    pub fn check(&self) -> Result<(), Error> {
        let (mut group, mut rest) = (Group::default(), &self.description[..]);
        let (mut edges, mut sites) = (0, 0);
        while !rest.is_empty() {
            group.decode(&mut rest).ok_or(Error::Damaged("its description of the program cannot be read"))?;
            edges += group.edges.iter().filter(|edge| edge.counted).count();
            sites += group.sites.len();
        }
        if (edges, sites) != (self.edges.len(), self.unattributed.len()) {
            return Err(Error::Damaged("its counters do not match its description of the program"));
        }
        Ok(())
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
        add_all(&mut self.edges, other.edges);
        add_all(&mut self.unattributed, other.unattributed);
        for (key, count) in other.pairs {
            let sum = self.pairs.entry(key).or_default();
            *sum = sum.saturating_add(count);
        }
        for ((_, sum), (_, entries)) in self.traced.iter_mut().zip(other.traced) {
            *sum = sum.saturating_add(entries);
        }
    }

    /// Appends a profile file with one slab and a pair table that has no free slot. Not for traces.
    pub fn write(&self, out: &mut Vec<u8>) {
        let header = Header { shape: Shape { pairs: self.pairs.len() as u32, ..self.header.shape }, ..self.header };
        let start = out.len();
        let pad_to = |out: &mut Vec<u8>, offset: u64| out.resize(start + offset as usize, 0);
        out.extend(header.to_bytes());
        out.extend(&self.description);
        pad_to(out, header.keys().start + 8 * u64::from(header.shape.sites));
        out.extend(self.pairs.keys().flat_map(|key| key.encode().to_le_bytes()));
        pad_to(out, header.slab(0).start);
        let sites = self.unattributed.iter().flat_map(|count| [&0, count]);
        for counter in self.edges.iter().chain(sites).chain(self.pairs.values()) {
            out.extend_from_slice(&counter.to_le_bytes());
        }
        pad_to(out, header.file_size());
    }
}

fn add_all(sums: &mut [u64], counts: impl IntoIterator<Item = u64>) {
    for (sum, count) in sums.iter_mut().zip(counts) {
        *sum = sum.saturating_add(count);
    }
}

/// A traced function's entries are those in the log and those that found no room there.
fn traced_entries(image: &Image<'_>, counters: &[u64]) -> Vec<(u64, u64)> {
    let header = &image.header;
    let missed = (0..header.shape.functions).map(|index| counters[header.shape.missed_counter(index) as usize]);
    let mut traced: Vec<(u64, u64)> = image.words(header.functions()).zip(missed).collect();
    for event in Chunk::all(image.part(header.log())).flat_map(|chunk| chunk.events()) {
        if let (EventKind::Entry, Some((_, entries))) = (event.kind, traced.get_mut(event.id as usize - 1)) {
            *entries = entries.saturating_add(1);
        }
    }
    traced
}
