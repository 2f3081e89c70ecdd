//! Made-up histories of runs, copies and merges, held against what is known to have happened.

use bolt_web_format::file::History;
use std::collections::BTreeMap;

use bolt_web_format::file::Header;
use fastrand::Rng;

use crate::tests::{LEAF, ONE_RUN, file, file_without_leaf, groups};
use crate::{Error, Gathered, Shelf};

/// A file, and how many runs it holds of each recording.
#[derive(Clone)]
struct Known {
    bytes: Vec<u8>,
    runs: BTreeMap<u8, u64>,
}

fn with_header(mut bytes: Vec<u8>, change: impl FnOnce(&mut Header)) -> Vec<u8> {
    let mut header = Header::parse(&bytes).unwrap();
    change(&mut header);
    bytes[..size_of::<Header>()].copy_from_slice(&header.to_bytes());
    bytes
}

/// Each run of recording `n` calls `main` `n` times. Runs after `shared` get other marks than they otherwise would.
fn branch(recording: u8, runs: u64, shared: u64) -> Known {
    let counters = ONE_RUN.map(|count| count * runs * u64::from(recording));
    let bytes = with_header(file(&groups(), [LEAF; 2], &[&counters]), |header| {
        (header.recording, header.tally.runs) = ([recording; 16], runs);
        for run in 1..=runs {
            let mark = History::mark(run, ((2 * run + u64::from(run > shared)) as u32) << 9);
            header.history.latest[run as usize % 16] = mark;
            if run.is_power_of_two() {
                header.history.milestones[run.ilog2() as usize] = mark;
            }
        }
    });
    Known { bytes, runs: [(recording, runs)].into() }
}

fn live(recording: u8, runs: u64) -> Known {
    branch(recording, runs, runs)
}

fn gather(files: &[&[u8]]) -> Result<Gathered, Error> {
    let mut shelf = Shelf::of([0; 16]);
    for file in files {
        shelf.add(Some(xxhash_rust::xxh3::xxh3_64(file).to_string()), file)?;
    }
    shelf.gather()
}

fn merge(files: &[Known]) -> Result<Vec<u8>, Error> {
    gather(&Vec::from_iter(files.iter().map(|file| &file.bytes[..])))?.sum.to_bytes()
}

fn latest(files: &[Known]) -> BTreeMap<u8, u64> {
    let mut states: Vec<(u8, u64)> = files.iter().flat_map(|file| file.runs.clone()).collect();
    states.sort_unstable();
    states.into_iter().collect()
}

/// By trying every subset.
fn can_be_separated(files: &[Known]) -> bool {
    let wanted = Vec::from_iter(latest(files));
    (0..1 << files.len()).any(|subset: u32| {
        let chosen = files.iter().zip(0..).filter(|(_, index)| subset >> index & 1 != 0);
        let mut states: Vec<(u8, u64)> = chosen.flat_map(|(file, _)| file.runs.clone()).collect();
        states.sort_unstable();
        states == wanted
    })
}

fn random_file(random: &mut Rng) -> Known {
    let mut states = BTreeMap::new();
    for _ in 0..random.usize(1..4) {
        states.insert(random.u8(1..6), if random.u8(..8) == 0 { random.u64(1..40) } else { 40 });
    }
    let mut files: Vec<Known> = states.iter().map(|(&recording, &runs)| live(recording, runs)).collect();
    if files.len() == 1 && random.bool() {
        files.remove(0)
    } else {
        Known { bytes: merge(&files).unwrap(), runs: states }
    }
}

#[test]
fn any_set_gives_each_recordings_latest_state_or_is_refused_with_cause() {
    let (mut random, mut refused) = (Rng::with_seed(3), 0);
    for _ in 0..1000 {
        let mut files: Vec<Known> = (0..random.usize(1..9)).map(|_| random_file(&mut random)).collect();
        let merged = merge(&files);
        random.shuffle(&mut files);
        assert_eq!(merge(&files), merged);
        if !can_be_separated(&files) {
            assert!(matches!(&merged, Err(Error::Overlap([one, other])) if one != other), "{merged:?}");
            refused += 1;
            continue;
        }
        let (merged, wanted) = (merged.unwrap(), latest(&files));
        let profile = gather(&[&merged]).unwrap().sum.profile();
        let calls = wanted.iter().map(|(&recording, runs)| u64::from(recording) * runs).sum();
        assert_eq!((profile.runs, profile.functions[0].calls.exact()), (wanted.values().sum(), Some(calls)));
        let originals: Vec<Known> = wanted.into_iter().map(|(recording, runs)| live(recording, runs)).collect();
        assert_eq!(merge(&originals), Ok(merged));
    }
    assert!((100..900).contains(&refused), "{refused}");
}

#[test]
fn copies_that_both_went_on_are_refused() {
    let mut random = Rng::with_seed(4);
    for _ in 0..300 {
        let shared = random.u64(0..200);
        let (one, other) = (live(1, shared + random.u64(1..15)), branch(1, shared + random.u64(1..15), shared));
        let merged = Known { bytes: merge(&[one.clone(), live(2, 1)]).unwrap(), runs: BTreeMap::new() };
        for first in [one, merged] {
            assert!(matches!(merge(&[first, other.clone()]), Err(Error::Diverged(_))));
        }
    }
    assert!(matches!(merge(&[live(1, 1000), branch(1, 70, 60)]), Err(Error::Diverged(_))));
    let fewer_counts = with_header(live(1, 2).bytes, |header| header.tally.runs = 100);
    let unmarked = with_header(fewer_counts, |header| header.history.latest.fill(0));
    assert!(matches!(gather(&[&unmarked, &live(1, 50).bytes]), Err(Error::Diverged(_))));
}

#[test]
fn a_mark_that_is_late_or_early_is_no_divergence() {
    let late = with_header(live(1, 5).bytes, |header| header.history.latest[5] = 0);
    let early = with_header(live(1, 21).bytes, |header| header.tally.runs = 20);
    for (file, other) in [(late, 6), (early, 19)] {
        let runs = gather(&[&file, &live(1, other).bytes]).unwrap().sum.profile().runs;
        assert_eq!(runs, other.max(Header::parse(&file).unwrap().tally.runs));
    }
}

#[test]
fn profiles_without_identity_add_up_unless_they_are_known_copies() {
    let (old, new) = (file_without_leaf(), live(1, 3).bytes);
    let result = |files: &[&[u8]]| gather(files).map(|it| (it.sum.profile().runs, it.sum.doubts().twins.is_some()));
    let [alone, both] = [&[&old[..]][..], &[&old, &new]].map(|files| gather(files).unwrap().sum.to_bytes().unwrap());
    assert_eq!([result(&[&old, &old]), result(&[&old, &alone])], [Ok((2, true)), Ok((2, true))]);
    assert_eq!(result(&[&both, &both]), Ok((4, false)));
    assert_eq!(result(&[&both, &live(1, 5).bytes]), Ok((6, false)));

    let same_instrumentation = gather(&[&file(&groups(), [LEAF; 2], &[&ONE_RUN]), &new]).unwrap().sum.profile();
    assert_eq!((same_instrumentation.mixed, same_instrumentation.functions[0].calls.exact()), (false, Some(4)));
}
