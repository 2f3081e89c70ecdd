//! The file that `merge` writes. No program counts in it, so it can be compact and have a checksum.
//!
//! ```text
//!   0 "BWPSET" | 6 u16 version | 8 the program's identity | 24 u64 size of the file | 32 u64 size of the body
//!  40 u64 kind | 48 the program's name, padded with zeros | 168 body | at the end: u64 xxh3 of all before it
//! ```
//!
//! With kind 0 the body is a list of [`Part`]s, as raw deflate. Its numbers and counters are in [`super::packing`]'s
//! form, and a list starts with its length.
//!
//! ```text
//! part     machine, mode, start of the code, edges, sites, size of the description, the description
//!          runs, finished, lost, steered
//!          list of members, in order of recording
//!          list of the digests of the profiles that have no identity, in order; this list or the last is empty
//!          if a member is a period: list of the groups that had escaped before it
//!          counters of the edges; counters of each site's unattributed transfers
//!          list of the identities of other modules, in order
//!          list of pairs, in order: site less the last pair's, twice the module's number from 1 (or 0) plus 1 if the key
//!          is late, offset plus 1 or 0 for "outside", count
//! member   16 bytes of identity, runs, progress, digest, flags (1 incomplete, 2 running, 4 a period),
//!          for a period the progress at its start, list of (run, mark)
//! ```
//!
//! With kind 1 the body is a trace as its program wrote it, and that program was still running. Other traces are kept
//! without this wrapping.
//!
//! With kind 2 the file is a [`super::bundle`], with zeros for the identity and the name. The body is a profile of each
//! module, after its size as a u64, in order of identity.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};

use bolt_web_format::Mode;
use bolt_web_format::file::{Header, Shape};
use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use xxhash_rust::xxh3::xxh3_64;

use super::packing::{Packer, Unpacker};
use super::stored::Stored;
use super::{Contents, Outline, name_of};
use crate::once::Member;
use crate::pair::{Destination, Pair};
use crate::part::Part;
use crate::{Error, Identity};

pub const MAGIC: [u8; 6] = *b"BWPSET";
pub const HEADER_SIZE: usize = 168;
const VERSION: u16 = 2;
const CHECKSUM_SIZE: usize = 8;
const SUM: u64 = 0;
const RUNNING_TRACE: u64 = 1;
pub(super) const BUNDLE: u64 = 2;
/// Keeps a small file from claiming a vast body. One that would shrink further is written uncompressed.
const MOST_INFLATION: usize = 32;
pub(super) const MALFORMED: Error = Error::Damaged("its counts cannot be unpacked");

struct Head {
    program: Identity,
    file_size: u64,
    body_size: u64,
    kind: u64,
    name: [u8; 120],
}

impl Head {
    fn parse(file: &[u8]) -> Result<Self, Error> {
        if let Some(&[.., low, high]) = file.first_chunk::<8>()
            && [low, high] != VERSION.to_le_bytes()
        {
            return Err(Error::Version(u16::from_le_bytes([low, high])));
        }
        let parse = || {
            let (program, rest) = file.get(8..)?.split_first_chunk()?;
            let (words, rest) = rest.split_first_chunk::<24>()?;
            let [file_size, body_size, kind] = std::array::from_fn(|at| u64::from_le_bytes(words.as_chunks().0[at]));
            Some(Self { program: *program, file_size, body_size, kind, name: *rest.first_chunk()? })
        };
        parse().ok_or(Error::Truncated { found: file.len() as u64, expected: HEADER_SIZE as u64 })
    }
}

pub fn outline(start: &[u8]) -> Option<Outline> {
    let head = Head::parse(start).ok()?;
    Some(Outline {
        program: head.program,
        name: name_of(&head.name),
        counted_size: head.file_size,
        useful_size: u64::MAX,
    })
}

fn unwrap(file: &[u8]) -> Result<(Head, &[u8]), Error> {
    let head = Head::parse(file)?;
    if head.file_size > file.len() as u64 {
        return Err(Error::Truncated { found: file.len() as u64, expected: head.file_size });
    }
    let body = file
        .split_last_chunk::<CHECKSUM_SIZE>()
        .filter(|(contents, checksum)| xxh3_64(contents).to_le_bytes() == **checksum)
        .and_then(|(contents, _)| contents.get(HEADER_SIZE..))
        .ok_or(Error::Damaged("it fails its checksum"))?;
    Ok((head, body))
}

pub(super) fn is_bundle(file: &[u8]) -> bool {
    file.starts_with(&MAGIC) && Head::parse(file).is_ok_and(|head| head.kind == BUNDLE)
}

pub(super) fn bundle_body(file: &[u8]) -> Result<Option<&[u8]>, Error> {
    is_bundle(file).then(|| Ok(unwrap(file)?.1)).transpose()
}

pub(crate) fn open(file: &[u8]) -> Result<Contents<'_>, Error> {
    let (head, body) = unwrap(file)?;
    match head.kind {
        BUNDLE => Err(Error::Bundle),
        SUM => Ok(Contents::Sum(Packed { head, body })),
        RUNNING_TRACE => Ok(Contents::Stored(vec![Stored { is_running: true, ..Stored::parse(body)? }])),
        _ => Err(MALFORMED),
    }
}

/// A sum that has passed its checksum.
pub(crate) struct Packed<'a> {
    head: Head,
    body: &'a [u8],
}

impl Packed<'_> {
    /// They have yet to be checked against their descriptions.
    pub fn parts(&self) -> Result<Vec<Part>, Error> {
        let limit = self.head.body_size.min(self.body.len() as u64 * MOST_INFLATION as u64);
        let mut body = Vec::new();
        DeflateDecoder::new(self.body).take(limit).read_to_end(&mut body).map_err(|_| MALFORMED)?;
        let mut from = Unpacker(&body);
        let parts = from.list(|from| unpack_part(from, &self.head)).ok_or(MALFORMED)?;
        let is_sound = from.0.is_empty() && !parts.is_empty() && parts.is_sorted_by(|one, next| one.key() < next.key());
        if is_sound { Ok(parts) } else { Err(MALFORMED) }
    }
}

/// `parts` are in the order of their keys, and none is a trace. `header` gives the program and its name.
pub(crate) fn write_sum(header: &Header, parts: &[&Part], compression: Compression) -> Vec<u8> {
    let mut body = Packer::default();
    body.list(parts.iter().copied(), pack_part);
    let deflate = |compression| {
        let mut encoder = DeflateEncoder::new(Vec::new(), compression);
        encoder.write_all(&body.0).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
    };
    let mut deflated = deflate(compression);
    if deflated.len() < body.0.len().div_ceil(MOST_INFLATION) {
        deflated = deflate(Compression::none());
    }
    wrap(&header.program, &header.name, SUM, body.0.len(), &deflated)
}

/// The trace without its unused room.
pub(crate) fn write_trace(trace: &Stored<'_>) -> Vec<u8> {
    let bytes = trace.trimmed();
    if trace.is_running {
        wrap(&trace.header.program, &trace.header.name, RUNNING_TRACE, bytes.len(), &bytes)
    } else {
        bytes
    }
}

pub(super) fn wrap(program: &Identity, name: &[u8; 120], kind: u64, body_size: usize, body: &[u8]) -> Vec<u8> {
    let file_size = HEADER_SIZE + body.len() + CHECKSUM_SIZE;
    let words = [file_size as u64, body_size as u64, kind].map(u64::to_le_bytes);
    let mut file = Vec::with_capacity(file_size);
    for field in [&MAGIC[..], &VERSION.to_le_bytes(), program, words.as_flattened(), name, body] {
        file.extend_from_slice(field);
    }
    file.extend(xxh3_64(&file).to_le_bytes());
    file
}

fn pack_part(out: &mut Packer, part: &Part) {
    let Header { machine, mode, code_start, shape, description_size, tally, .. } = part.header;
    out.numbers([machine.into(), mode.into(), code_start, shape.edges.into(), shape.sites.into(), description_size]);
    out.0.extend(&part.description);
    out.numbers([tally.runs, tally.finished, tally.lost, tally.steered]);
    out.list(part.members.values(), pack_member);
    out.list(part.anonymous.iter().copied(), Packer::number);
    if part.is_period() {
        out.list(part.escaped_before.iter().copied(), Packer::number);
    }
    out.counters(&part.edges);
    out.counters(&part.unattributed);
    let module_of = |pair: &Pair| if let Destination::Foreign(module, _) = pair.to { Some(module) } else { None };
    let modules = Vec::from_iter(part.pairs.keys().filter_map(module_of).collect::<BTreeSet<_>>());
    out.list(&modules, |out, module| out.0.extend(module));
    out.number(part.pairs.len() as u64);
    let mut last_site = 0;
    for (pair, &count) in &part.pairs {
        let step = pair.site - std::mem::replace(&mut last_site, pair.site);
        let (module, offset) = match pair.to {
            Destination::Outside => (0, 0),
            Destination::Own(offset) => (0, u64::from(offset) + 1),
            Destination::Foreign(module, at) => (modules.partition_point(|&it| it <= module), u64::from(at) + 1),
        };
        out.numbers([step.into(), 2 * module as u64 + u64::from(pair.is_late), offset, count]);
    }
}

fn unpack_part(from: &mut Unpacker<'_>, head: &Head) -> Option<Part> {
    let (machine, mode, code_start) = (from.number()?, from.number()?, from.number()?);
    let shape = Shape { edges: from.number()?, sites: from.number()?, ..Shape::default() };
    let size = from.number()?;
    let description = from.bytes(size)?.to_vec();
    // Each edge and site takes a byte or more to describe.
    if mode == Mode::Trace as u16
        || mode > Mode::Coverage as u16
        || u64::from(shape.edges) + u64::from(shape.sites) > size as u64
    {
        return None;
    }
    let (program, name, description_size) = (head.program, head.name, size as u64);
    let blank = Header::new(Mode::Edges, shape, 0, "");
    let mut header = Header { program, name, machine, mode, code_start, description_size, ..blank };
    header.id = header.expected_id(&description, &[]);
    let tally = &mut header.tally;
    [tally.runs, tally.finished, tally.lost, tally.steered] =
        [from.number()?, from.number()?, from.number()?, from.number()?];

    let (members, anonymous) = (from.list(unpack_member)?, from.list(Unpacker::number)?);
    let is_period = members.iter().any(Member::is_period);
    let escaped_before = if is_period { from.list(Unpacker::number)? } else { Vec::new() };
    let (edges, unattributed) = (from.counters(shape.edges as usize)?, from.counters(shape.sites as usize)?);
    let modules: Vec<Identity> = from.list(|from| from.bytes(16)?.try_into().ok())?;
    let mut site = 0u32;
    let pairs = from.list(|from| {
        site = site.checked_add(from.number()?).filter(|&site| site < shape.sites)?;
        let (flags, offset) = (from.number::<usize>()?, from.number::<u32>()?.checked_sub(1));
        let to = match (flags / 2).checked_sub(1) {
            None => offset.map_or(Destination::Outside, Destination::Own),
            Some(index) => Destination::Foreign(*modules.get(index)?, offset?),
        };
        Some((Pair { site, to, is_late: flags % 2 != 0 }, from.number().filter(|&count: &u64| count > 0)?))
    })?;
    (members.is_empty() != anonymous.is_empty()).then(|| Part {
        header,
        description,
        groups: Default::default(),
        members: members.into_iter().map(|member| (member.recording, member)).collect(),
        anonymous: anonymous.into_iter().collect(),
        escaped_before: escaped_before.into_iter().collect(),
        edges,
        unattributed,
        pairs: BTreeMap::from_iter(pairs),
        traced: Vec::new(),
    })
}

fn pack_member(out: &mut Packer, member: &Member) {
    out.0.extend(member.recording);
    let flags =
        u64::from(member.is_incomplete) | u64::from(member.is_running) << 1 | u64::from(member.is_period()) << 2;
    out.numbers([member.runs, member.progress, member.digest, flags]);
    if member.is_period() {
        out.number(member.since);
    }
    out.list(&member.marks, |out, &(run, mark)| out.numbers([run, mark.into()]));
}

fn unpack_member(from: &mut Unpacker<'_>) -> Option<Member> {
    let recording = from.bytes(16)?.try_into().ok()?;
    let (runs, progress, digest, flags) = (from.number()?, from.number()?, from.number()?, from.number::<u8>()?);
    let since = if flags & 4 != 0 { from.number()? } else { 0 };
    let marks = from.list(|from| Some((from.number()?, from.number()?)))?;
    Some(Member {
        recording,
        runs,
        progress,
        since,
        digest,
        is_incomplete: flags & 1 != 0,
        is_running: flags & 2 != 0,
        marks,
    })
}
