//! Damaged profiles are refused or marked, and sound ones are not.

use std::mem::offset_of;
use std::ops::Range;

use bolt_web_format::file::Header;
use bolt_web_format::trace::{CHUNK_SIZE, Chunk, RECORD_SIZE};
use bolt_web_tests::{Sandbox, calls};
use serde_json::json;

use crate::{assert_has, instrumented};

const CREW: &str = "gcc -O2 -pthread $F/crew.c -o prog";
const REPORT: &str = "bolt-web-cli report prog damaged.bwprof --format json";

/// The profile of one run in which each of `threads` calls `leaf` 1,000 times.
struct Specimen {
    sandbox: Sandbox,
    header: Header,
    bytes: Vec<u8>,
}

impl Specimen {
    fn new(mode: &str, threads: u32) -> Self {
        let sandbox = instrumented(CREW);
        sandbox.run(&format!(
            "bolt-web-cli instrument prog -o counting --mode {mode}
             ./counting {threads} 1000; cp profiles/* sound.bwprof"
        ));
        let mut bytes = sandbox.read("sound.bwprof");
        let header = Header::parse(&bytes).unwrap();
        bytes.truncate(header.file_size() as usize);
        Self { sandbox, header, bytes }
    }

    fn damage(&self, change: impl FnOnce(&mut Vec<u8>)) -> &Self {
        let mut bytes = self.bytes.clone();
        change(&mut bytes);
        self.sandbox.write("damaged.bwprof", bytes);
        self
    }

    fn flip(&self, offset: usize, bits: u8) -> &Self {
        self.damage(|bytes| bytes[offset] ^= bits)
    }

    fn zero(&self, start: usize, size: usize) -> &Self {
        self.damage(|bytes| bytes[start..][..size].fill(0))
    }

    /// The offsets of the words that are not 0.
    fn used(&self, range: Range<u64>) -> Vec<usize> {
        (range.start as usize..range.end as usize).step_by(8).filter(|&at| self.bytes[at..][..8] != [0; 8]).collect()
    }

    fn chunks(&self) -> Vec<usize> {
        self.header.log().step_by(CHUNK_SIZE).map(|start| start as usize).collect()
    }

    #[track_caller]
    fn is_refused(&self, reason: &str) {
        let complaint = self.sandbox.refusal(REPORT);
        assert_has(&complaint, "damaged.bwprof: this profile is damaged");
        assert_has(&complaint, reason);
    }

    #[track_caller]
    fn has_lower_bounds(&self) {
        let report = self.sandbox.json(REPORT);
        assert_has(&report["warnings"].to_string(), "lacks some of its counts");
        assert_eq!(calls(&report, "leaf"), None);
    }

    #[track_caller]
    fn is_sound(&self, leaf_calls: u64) {
        let report = self.sandbox.json(REPORT);
        assert_eq!((&report["warnings"], calls(&report, "leaf")), (&json!([]), Some(leaf_calls)));
    }
}

#[test]
fn a_damaged_identity_is_not_another_programs() {
    let specimen = Specimen::new("edges", 1);
    specimen.flip(offset_of!(Header, program), 1);
    for command in ["report prog .", "merge . -o out", "optimize prog . -o out"] {
        assert_has(
            &specimen.sandbox.refusal(&format!("bolt-web-cli {command}")),
            "damaged.bwprof: this profile is damaged",
        );
    }
}

#[test]
fn counts_beyond_the_header_or_without_keys_leave_lower_bounds() {
    let specimen = Specimen::new("edges", 3);
    let (header, sandbox) = (specimen.header, &specimen.sandbox);
    specimen.damage(|bytes| bytes.extend([0; 10_000])).is_sound(3000);
    let keys = specimen.used(header.keys());
    let (own_key, pair_key) = (keys[0], keys[keys.len() - 1]);
    specimen.flip(own_key + 4, 0x80).is_refused("indirect calls");
    specimen.flip(pair_key + 6, 0x10).is_refused("indirect calls");
    specimen.zero(pair_key, 8).has_lower_bounds();
    let slabs = header.slab(0).start as usize;
    specimen.zero(slabs, specimen.bytes.len() - slabs).has_lower_bounds();
    let mut in_use = (1..header.tally.slabs).filter(|&slab| !specimen.used(header.slab(slab)).is_empty());
    let last = in_use.next_back().unwrap().to_le_bytes();
    specimen.damage(|bytes| bytes[offset_of!(Header, tally.slabs)..][..8].copy_from_slice(&last)).has_lower_bounds();

    let merged =
        sandbox.run("BOLT_WEB_PROFILE_DIR=more ./counting 1 1; bolt-web-cli merge more damaged.bwprof -o sum 2>&1");
    assert_has(&merged, "damaged.bwprof: A profile lacks");
    assert_eq!(calls(&sandbox.json("bolt-web-cli report prog sum --format json"), "leaf"), None);
}

#[test]
fn counts_that_do_not_add_up_are_named_by_every_command() {
    let specimen = Specimen::new("edges", 0);
    let counters = specimen.used(specimen.header.slab(0).start..specimen.header.file_size());
    let is_leafs = |at: &usize| specimen.bytes[*at..][..8] == 1000u64.to_le_bytes();
    let counter = counters.into_iter().find(is_leafs).unwrap();
    specimen.flip(counter + 6, 1).is_refused("contradict");
    specimen.flip(counter + 2, 1);
    specimen.sandbox.run("strip prog -o stripped");
    for (command, name) in [
        ("optimize stripped damaged.bwprof -o out", "sub_"),
        ("report prog damaged.bwprof", "work"),
        ("optimize prog damaged.bwprof -o out", "work"),
        ("merge damaged.bwprof -o sum", "the function at 0x"),
        ("report prog sum", "work"),
    ] {
        let output = specimen.sandbox.run(&format!("bolt-web-cli {command} 2>&1"));
        assert_has(&output, &format!("The counts of {name}"));
    }
}

#[test]
fn an_unreachable_count_is_refused_in_every_mode() {
    for mode in ["edges", "calls", "trace"] {
        let specimen = Specimen::new(mode, 0);
        specimen.flip(specimen.header.slab(0).end as usize - 1, 0x10).is_refused("no machine could reach");
    }
}

#[test]
fn holes_in_a_log_leave_lower_bounds() {
    let specimen = Specimen::new("trace", 0);
    let chunks = specimen.chunks();
    for &chunk in &chunks[1..] {
        specimen.zero(chunk, CHUNK_SIZE).has_lower_bounds();
    }
    specimen.zero(chunks[2], 8 * CHUNK_SIZE).has_lower_bounds();
    specimen.zero(chunks[2], RECORD_SIZE).has_lower_bounds();
    specimen.zero(chunks[2] + 512, 512).has_lower_bounds();
    specimen.flip(chunks[2], 0x80).has_lower_bounds();
    specimen.damage(|bytes| bytes[offset_of!(Header, tally.chunks)] -= 1).has_lower_bounds();
    specimen.flip(chunks[2] + 1, 1).is_refused("its log");
    specimen.flip(chunks[2] + RECORD_SIZE + 10, 1).is_refused("its log");
    specimen.flip(specimen.header.functions().start as usize, 0x10).is_refused("checksum");
}

#[test]
fn a_blank_chunk_is_a_hole_only_if_events_are_missing() {
    let specimen = Specimen::new("trace", 2);
    let chunks = specimen.chunks();
    for &start in &chunks {
        let with_blank = specimen.damage(|bytes| {
            bytes.splice(start..start, [0; CHUNK_SIZE]);
            bytes[offset_of!(Header, tally.chunks)] += 1;
        });
        with_blank.is_sound(2000);
    }
    let is_second_thread = |start: &usize| Chunk::all(&specimen.bytes[*start..]).next().unwrap().thread == 2;
    let middle = chunks.into_iter().filter(is_second_thread).nth(3).unwrap();
    specimen.zero(middle, CHUNK_SIZE).has_lower_bounds();
}

#[test]
fn a_busy_program_keeps_its_counts_and_a_killed_one_raises_no_doubt() {
    for mode in ["edges", "trace"] {
        let sandbox = instrumented(CREW);
        sandbox.run(&format!(
            "bolt-web-cli instrument prog -o counting --mode {mode}
             BOLT_WEB_TRACE_MB=8 ./counting 3 1000000000000 &
             trap 'kill -9 $! || :' EXIT
             until bolt-web-cli report prog profiles | grep -q leaf; do sleep 0.01; done
             bolt-web-cli report prog profiles --format json > live.json
             kill -9 $!; wait"
        ));
        assert!(calls(&sandbox.json("cat live.json"), "leaf").is_some());
        let report = sandbox.report("prog");
        assert!(!report["warnings"].to_string().contains("damaged"), "{}", report["warnings"]);
    }
}

#[test]
fn a_hard_link_counts_once() {
    let sandbox = Specimen::new("edges", 0).sandbox;
    sandbox.run("ln profiles/*.bwprof profiles/backup.bwprof");
    assert_eq!(calls(&sandbox.report("prog"), "leaf"), Some(1000));
}

/// On a full tmpfs, filling a hole would raise `SIGBUS`.
#[test]
fn reading_a_sparse_profile_on_tmpfs_fills_no_hole() {
    let (sandbox, folder) = (Specimen::new("edges", 0).sandbox, tempfile::tempdir_in("/dev/shm").unwrap());
    let sparse = folder.path().join("sparse.bwprof").display().to_string();
    let blocks = format!("stat -c %b {sparse}");
    let before = sandbox.run(&format!("cp --sparse=always sound.bwprof {sparse}; {blocks}"));
    assert!(512 * before.trim().parse::<usize>().unwrap() < sandbox.read("sound.bwprof").len());
    assert_eq!(sandbox.json(&format!("bolt-web-cli report prog {sparse} --format json")), sandbox.report("prog"));
    assert_eq!(sandbox.run(&blocks), before);
}
