use std::io::Write;
use std::mem::offset_of;

use bolt_web_core::profile::{Sum, identity};
use bolt_web_format::Mode;
use bolt_web_format::description::{Block, Edge, EdgeKind, Function, Group};
use bolt_web_format::file::{Header, Shape};
use bolt_web_format::trace::{CHUNK_SIZE, EventKind, RECORDS_PER_CHUNK, pack};

use super::Trial;
use crate::draft::{half_words, words};

const PROGRAM: &[u8] = include_bytes!("../../../../web/samples/calculator-x86_64");
const FUNCTION: Function = Function { address: 0x11c9, size: 8, fragment: false };

/// A profile of the sample, in which every counter is 1.
fn profile(group: &Group, log: &[u8]) -> Vec<u8> {
    let mut description = Vec::new();
    group.encode(&mut description);
    let (mode, functions) = if log.is_empty() { (Mode::Edges, 0) } else { (Mode::Trace, 1) };
    let shape = Shape { edges: group.edges.len() as u32, functions, ..Shape::default() };
    let mut header = Header::new(mode, shape, 8, "program");
    (header.program, header.description_size) = (identity(PROGRAM).unwrap(), description.len() as u64);
    header.tally.chunks = (log.len() / CHUNK_SIZE) as u64;
    let mut file = [&header.to_bytes()[..], &description].concat();
    file.resize(header.functions().start as usize, 0);
    file.extend(words([FUNCTION.address].repeat(functions as usize)));
    file.resize(header.slab(0).start as usize, 0);
    file.extend(words([1].repeat(group.edges.len())));
    file.resize(header.log().start as usize, 0);
    file.extend(log);
    crate::readers::stamp::stamp(&mut file);
    file
}

fn with_blocks(addresses: impl Iterator<Item = u64>, size: u32) -> Group {
    let blocks: Vec<Block> = addresses.map(|address| Block { address, size, instructions: 1 }).collect();
    let edges =
        blocks.iter().map(|block| Edge { kind: EdgeKind::Entry, from: 0, to: block.address, counted: true, sum: None });
    Group { moved: true, functions: vec![FUNCTION], edges: edges.collect(), blocks, ..Group::default() }
}

#[test]
fn a_header_that_claims_billions_of_everything() {
    for field in [40, 44, 48, 52, 56, offset_of!(Header, tally.slabs), offset_of!(Header, tally.chunks)] {
        let mut file = profile(&with_blocks(0x11c9..0x11ca, 1), &[]);
        file[field..][..4].fill(0xff);
        Trial::new(file)
            .refuses("report program file", "this profile is")
            .refuses("merge file -o out", "this profile is");
    }
    Trial::new(b"BWPSET\x01\0\xff\xff\xff\xff\xff\xff\xff\xff").refuses("report program file", "truncated");
}

#[test]
fn blocks_of_gigabytes() {
    let trial = Trial::new(profile(&with_blocks(0x1000..0x10000, u32::MAX), &[]));
    for format in ["drcov", "lcov", "pprof"] {
        trial.refuses(&format!("report program file --format {format} -o out"), "far more code than the program has");
    }
}

#[test]
fn a_sum_of_very_many_parts() {
    let mut sum = Sum::default();
    (0..20_000).for_each(|id| sum.add(&profile(&with_blocks(8 * id..8 * id + 8, 1), &[])).unwrap());
    let file = sum.to_bytes().unwrap();
    Trial::new(file).succeeds("report program file", "").succeeds("merge file -o out", "");
}

#[test]
fn a_sum_that_inflates_to_gigabytes() {
    let mut sum = Sum::default();
    sum.add(&profile(&with_blocks(0x11c9..0x11ca, 1), &[])).unwrap();
    // Each piece is a deflate block of 16 MB of zeros.
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(&vec![0; 16 << 20]).and_then(|()| encoder.flush()).unwrap();
    let body = encoder.get_ref().repeat(256);
    let mut file = [&sum.to_bytes().unwrap()[..168], &body, &[0; 8]].concat();
    let sizes = words([file.len() as u64, 4 << 30]);
    file[24..40].copy_from_slice(&sizes);
    crate::readers::stamp::stamp(&mut file);
    Trial::new(file).refuses("report program file", "cannot be unpacked");
}

#[test]
fn calls_that_nest_deeply() {
    let depth = 100_000;
    let entries = (0..depth).map(|level| (EventKind::Entry, level));
    let events = entries.chain((0..depth).rev().map(|level| (EventKind::Exit, level)));
    let records: Vec<[u64; 2]> =
        events.zip(0..).map(|((kind, level), time)| [time, pack(kind.word(1), (1 << 40) - 16 * level)]).collect();
    let mut log = Vec::new();
    for chunk in records.chunks(RECORDS_PER_CHUNK) {
        log.extend(half_words([chunk.len() as u64, 1, 1, 1]).into_iter().chain(words(chunk.concat())));
        log.resize(log.len().next_multiple_of(CHUNK_SIZE), 0);
    }
    let trial = Trial::new(profile(&Group { moved: true, functions: vec![FUNCTION], ..Group::default() }, &log));
    for format in ["text", "json", "folded", "perfetto", "xray"] {
        trial.succeeds(&format!("report program file --format {format} -o out"), "");
    }
}

#[test]
fn an_fdata_line_of_millions_of_fields() {
    Trial::new("1 ".repeat(20 << 20)).refuses("optimize program file -o out", "line 1: a branch has eight fields");
}
