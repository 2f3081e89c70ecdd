//! The rules for reading and summing, on made-up profiles.

use bolt_web_format::Mode;
use bolt_web_format::description::{self as described, Group};
use bolt_web_format::file::{Header, Key, Shape};

use crate::EdgeKind::*;
use crate::*;

const MAIN: u64 = 0x1000;
pub const LEAF: u64 = 0x2000;

/// `main` loops, calling `leaf` directly and then through a pointer.
pub fn groups() -> Vec<Group> {
    let edge = |kind, from, to| described::Edge { kind, from, to, counted: true, sum: None };
    let block = |address| described::Block { address, size: 8, instructions: 2 };
    let function = |address, size| vec![described::Function { address, size, fragment: false }];
    let main = Group {
        moved: true,
        reenters: true,
        functions: function(MAIN, 24),
        blocks: vec![block(MAIN), block(MAIN + 8), block(MAIN + 16)],
        edges: vec![
            edge(Entry, 0, MAIN),
            edge(Call, MAIN + 4, LEAF),
            edge(Resume, MAIN + 4, MAIN + 8),
            edge(Resume, MAIN + 12, MAIN + 16),
            edge(Branch, MAIN + 20, MAIN),
            edge(Escape, MAIN + 20, 0),
        ],
        sites: vec![described::Site { address: MAIN + 12, is_jump: false, stub: None }],
    };
    let edges = vec![edge(Entry, 0, LEAF)];
    vec![
        main,
        Group { moved: true, functions: function(LEAF, 8), blocks: vec![block(LEAF)], edges, ..Group::default() },
    ]
}

/// Seven edges, the site's two counters and one pair slot.
pub const ONE_RUN: [u64; 10] = [1, 5, 5, 5, 4, 0, 7, 3, 0, 2];

pub fn file(groups: &[Group], targets: [u64; 2], slabs: &[&[u64]]) -> Vec<u8> {
    let mut description = Vec::new();
    groups.iter().for_each(|group| group.encode(&mut description));
    let edges = groups.iter().flat_map(|group| &group.edges).filter(|edge| edge.counted).count() as u32;
    let shape = Shape { edges, sites: 1, pairs: 16, functions: 0 };
    let mut header = Header::new(Mode::Edges, shape, 4096, "made-up");
    header.description_size = description.len() as u64;
    (header.tally.runs, header.tally.slabs) = (1, slabs.len() as u64);
    let mut file = [&header.to_bytes()[..], &description].concat();
    file.resize(header.file_size() as usize, 0);
    let mut put = |start: u64, index: u64, word: u64| {
        file[(start + 8 * index) as usize..][..8].copy_from_slice(&word.to_le_bytes());
    };
    let [own, pair] = targets.map(|to| Key { site: 0, offset: Some(to as u32), ..Key::default() }.encode());
    let slot = 7;
    put(header.keys().start, 0, own);
    put(header.keys().start, 1 + u64::from(slot), pair);
    for (index, slab) in (0..).zip(slabs) {
        let places = (0..shape.pair_counter(0)).chain([shape.pair_counter(slot)]);
        places.zip(*slab).for_each(|(place, &count)| put(header.slab(index).start, place, count));
    }
    stamp::stamp(&mut file);
    file
}

fn plain_file() -> Vec<u8> {
    file(&groups(), [LEAF; 2], &[&ONE_RUN])
}

pub fn file_without_leaf() -> Vec<u8> {
    let mut groups = groups();
    groups[1] = Group { functions: groups[1].functions.clone(), ..Group::default() };
    file(&groups, [LEAF; 2], &[&[1, 5, 5, 5, 4, 0, 3, 0, 2]])
}

fn sum(files: &[&[u8]]) -> Sum {
    let mut sum = Sum::default();
    files.iter().for_each(|file| sum.add(file).unwrap());
    sum
}

/// The calls of both functions, then the blocks' counts.
fn counts(files: &[&[u8]]) -> String {
    let profile = sum(files).profile();
    let calls: Vec<Count> = profile.functions.iter().map(|function| function.calls).collect();
    format!("{calls:?} {:?}", profile.blocks.iter().map(|block| block.count).collect::<Vec<_>>())
}

#[test]
fn slabs_and_files_add_up_and_a_loop_is_no_call() {
    assert_eq!(counts(&[&plain_file()]), "[1, 12] [5, 5, 5, 12]");
    assert_eq!(
        counts(&[&file(&groups(), [LEAF; 2], &[&ONE_RUN, &ONE_RUN]), &plain_file()]),
        "[3, 36] [15, 15, 15, 36]"
    );
}

#[test]
fn callers_add_up_to_the_calls() {
    let calls: Vec<_> =
        sum(&[&plain_file()]).profile().calls().iter().map(|c| (c.site, c.to, c.count.exact())).collect();
    let leaf = Some(LEAF);
    let expected = [(None, Some(MAIN), 1), (None, leaf, 2), (Some(MAIN + 4), leaf, 5), (Some(MAIN + 12), leaf, 5)];
    assert_eq!(calls, expected.map(|(site, to, count)| (site, to, Some(count))));
}

#[test]
fn each_kind_of_escape_spoils_only_its_group() {
    let mut counters = ONE_RUN;
    counters[5] = 1;
    assert_eq!(counts(&[&file(&groups(), [LEAF; 2], &[&counters])]), "[0+, 12] [5+, 5+, 5+, 12]");
    assert_eq!(counts(&[&file(&groups(), [LEAF, LEAF + 4], &[&ONE_RUN])]), "[1, 12] [5, 5, 5, 12+]");

    let (mut counters, mut jumping) = (ONE_RUN, groups());
    counters[8] = 1;
    assert_eq!(counts(&[&file(&groups(), [LEAF; 2], &[&counters])]), "[1, 12] [5, 5, 5, 12]");
    (jumping[0].sites[0].is_jump, jumping[0].reenters) = (true, false);
    assert_eq!(counts(&[&file(&jumping, [LEAF; 2], &[&counters])]), "[1, 12] [5+, 5+, 5+, 12]");
}

#[test]
fn uncounted_edges_and_lost_processes_leave_lower_bounds() {
    let mut groups = groups();
    groups[0].edges[4].counted = false;
    assert_eq!(counts(&[&file(&groups, [LEAF; 2], &[&[1, 5, 5, 5, 0, 7, 3, 0, 2]])]), "[1, 12] [1+, 5, 5, 12]");

    let mut lost = plain_file();
    lost[std::mem::offset_of!(Header, tally.lost)] = 1;
    assert_eq!(counts(&[&lost]), "[1+, 12+] [5+, 5+, 5+, 12+]");
}

#[test]
fn what_one_file_did_not_count_is_a_lower_bound() {
    assert_eq!(counts(&[&plain_file(), &file_without_leaf()]), "[2, 17+] [10, 10, 10, 12+]");
}

#[test]
fn merging_in_any_order_and_grouping_gives_the_same_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut files = vec![file_without_leaf()];
    for _ in 0..6 {
        let counters = ONE_RUN.map(|count| count * random.u64(0..9));
        files.push(file(&groups(), [[MAIN, LEAF], [LEAF, MAIN]][random.usize(..2)], &[&counters]));
    }
    let merge = |files: &[Vec<u8>]| sum(&files.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let whole = merge(&files);
    assert_eq!(merge(&[whole.to_bytes().unwrap()]).profile(), whole.profile());
    for _ in 0..20 {
        random.shuffle(&mut files);
        let (left, right) = files.split_at(random.usize(1..files.len()));
        let halves = [left, right].map(|half| merge(half).to_bytes().unwrap());
        assert_eq!(merge(&halves).to_bytes(), whole.to_bytes());
    }
}

#[test]
fn every_truncation_is_noticed() {
    let set = include_bytes!("../fixtures/version-1-set.bwprof").to_vec();
    for file in [set, plain_file(), sum(&[&plain_file(), &file_without_leaf()]).to_bytes().unwrap()] {
        for length in 0..file.len() {
            assert!(matches!(Sum::default().add(&file[..length]), Err(Error::Truncated { .. })), "{length}");
        }
    }
}

#[test]
fn damage_never_panics() {
    let mut random = fastrand::Rng::with_seed(2);
    let uncompressed = sum(&[&plain_file(), &file_without_leaf()]).pack(flate2::Compression::none());
    let files = [plain_file(), uncompressed.unwrap()];
    let is_used = |file: &[u8], at: usize| at < 512 || file[at & !7..].iter().take(8).any(|&byte| byte != 0);
    let used = files.each_ref().map(|file| (0..file.len()).filter(|&at| is_used(file, at)).collect::<Vec<_>>());
    let mut accepted = 0;
    for round in 0..20_000 {
        let mut file = files[round % 2].clone();
        for _ in 0..random.usize(1..4) {
            file[*random.choice(&used[round % 2]).unwrap()] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        stamp::stamp(&mut file);
        let mut sum = Sum::default();
        if sum.add(&file).is_ok() {
            let profile = sum.profile();
            Weights::default().add_profile(&profile);
            profile.call_graph();
            sum.to_bytes().iter().for_each(|merged| Sum::default().add(merged).unwrap());
            accepted += 1;
        }
    }
    assert!((1..20_000).contains(&accepted));
}

fn doubts(groups: &[Group], counters: &[u64]) -> Result<Vec<u64>, Error> {
    let mut sum = Sum::default();
    sum.add(&file(groups, [LEAF; 2], &[counters]))?;
    Ok(sum.doubts().unbalanced.iter().copied().collect())
}

#[test]
fn only_leaving_a_block_too_often_is_a_doubt() {
    let with = |index: usize, count: u64| {
        let mut counters = ONE_RUN;
        counters[index] = count;
        doubts(&groups(), &counters)
    };
    // Killed in the first block, and a call that returns twice.
    assert_eq!([with(0, 1), with(0, 2), with(2, 1000)], [Ok(vec![]), Ok(vec![]), Ok(vec![])]);
    for (index, count) in [(0, 0), (1, 6), (2, 4), (4, 6), (7, 4), (8, 1), (9, 3)] {
        assert_eq!(with(index, count), Ok(vec![MAIN]), "{index}");
    }
    for index in [0, 1, 2, 3, 4, 5, 7, 8, 9] {
        assert_eq!(with(index, 1 << 48), Err(Error::Damaged("its counts contradict each other")), "{index}");
    }
    let mut groups = groups();
    groups[0].edges[4].counted = false;
    assert_eq!(doubts(&groups, &[1, 5, 5, 5, 0, 7, 3, 0, 2]), Ok(vec![]));
}

#[test]
fn a_sum_that_could_not_be_read_is_not_written() {
    let mut counters = ONE_RUN;
    counters[6] = 1 << 59;
    let huge = file(&groups(), [LEAF; 2], &[&counters]);
    assert_eq!(sum(&[&huge, &huge]).to_bytes(), Err(Error::TooLarge));
    assert_eq!(sum(&[&huge[..]; 40]).profile().functions[1].calls.exact(), None);
}

#[test]
fn every_flipped_bit_of_what_never_changes_is_refused() {
    use std::mem::offset_of;
    let old = include_bytes!("../fixtures/version-1.bwprof").to_vec();
    let end_of = |file: &[u8]| file::stored::head(file).unwrap().1.functions.end as usize;
    let (new, merged) = (plain_file(), sum(&[&old]).to_bytes().unwrap());
    for (fixed, mut file) in [
        ((0..offset_of!(Header, name)).chain(256..end_of(&old)), old),
        ((0..offset_of!(Header, tally)).chain(size_of::<Header>()..end_of(&new)), new),
        ((0..merged.len()).chain(0..0), merged),
    ] {
        let program = program_of(&file).unwrap();
        for byte in fixed {
            for bit in 0..8 {
                file[byte] ^= 1 << bit;
                assert!(Sum::default().add(&file).is_err(), "{byte} {bit}");
                assert!(program_of(&file).is_none_or(|found| found == program), "{byte} {bit}");
                file[byte] ^= 1 << bit;
            }
        }
    }
}

#[test]
fn only_version_1_has_a_place_for_each_key() {
    let mut old = include_bytes!("../fixtures/version-1.bwprof").to_vec();
    let keys = file::stored::head(&old).unwrap().1.keys;
    let last = (keys.start as usize..keys.end as usize).step_by(8).rev().find(|&at| old[at..][..8] != [0; 8]);
    old[last.unwrap()] ^= 0x10;
    assert_eq!(Sum::default().add(&old), Err(damage::keys::IMPOSSIBLE));
}

#[test]
fn nothing_far_past_the_end_is_read() {
    let mut file = plain_file();
    let (end, useful) = (file.len(), outline(&file[..OUTLINE_SIZE]).unwrap().useful_size as usize);
    assert!(useful < end + (1 << 17));
    file.resize(useful, 0);
    file.push(1);
    assert_eq!(sum(&[&file]).doubts().incomplete, 0);
    file[end] = 1;
    assert_eq!(sum(&[&file]).doubts().incomplete, 1);
}

#[test]
fn weights_answer_by_address() {
    let mut weights = Weights::default();
    weights.add_profile(&sum(&[&plain_file()]).profile());
    assert_eq!((weights.block(MAIN..MAIN + 8), weights.arrivals(LEAF), weights.edge(MAIN + 20, MAIN)), (5, 12, 4));
    assert_eq!(weights.edge(MAIN + 12, LEAF), 5);
    assert!(weights.is_complete() && weights.ran(LEAF..LEAF + 8) && !weights.ran(0..MAIN));
}

/// These files are never remade: one as a program wrote it, and a set that adds a run in calls mode.
#[test]
fn version_1_still_reads() {
    let stored =
        [&include_bytes!("../fixtures/version-1.bwprof")[..], include_bytes!("../fixtures/version-1-set.bwprof")];
    let profiles = stored.map(|file| sum(&[file]).profile());
    for (profile, runs) in profiles.iter().zip([1, 2]) {
        let indirect = profile.calls().into_iter().filter(|call| call.kind == CallKind::Indirect && call.to.is_some());
        let mut counts: Vec<Option<u64>> = indirect.map(|call| call.count.exact()).collect();
        counts.sort();
        assert_eq!((profile.runs, counts), (runs, vec![Some(30 * runs), Some(60 * runs)]));
        assert!(profile.functions.iter().any(|function| function.calls == Count::new(90 * runs)));
    }
    assert!(profiles[0].blocks.iter().any(|block| block.count == Count::new(1305)));
}

#[test]
fn the_last_address_has_no_source_line() {
    let file = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../web/samples/calculator-x86_64")).unwrap();
    let dwarf = Dwarf::load(&bolt_web_elf::Elf::parse(&file).unwrap(), None).unwrap().unwrap();
    assert!(dwarf.frames(u64::MAX).is_empty());
}
