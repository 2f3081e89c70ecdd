use std::collections::BTreeMap;

use bolt_web_format::file::Key;
use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::support::*;

/// The count of each pair in the profile, and how many calls found no room. The program must be bound at start-up.
fn pairs(sandbox: &Sandbox, module: &str) -> (BTreeMap<Key, u64>, u64) {
    let (header, bytes) = profile(sandbox, module);
    let word = |offset: u64| u64::from_le_bytes(*bytes[offset as usize..].first_chunk().unwrap());
    let count = |index: u64| (0..header.tally.slabs).map(|slab| word(header.slab(slab).start + 8 * index)).sum::<u64>();
    let shape = header.shape;
    let counters = (0..shape.sites)
        .map(|site| shape.site_counter(site))
        .chain((0..shape.pairs).map(|slot| shape.pair_counter(slot)));
    let mut pairs = BTreeMap::new();
    for (offset, counter) in header.keys().step_by(8).zip(counters) {
        match Key::decode(word(offset)) {
            Some(key) => *pairs.entry(key).or_default() += count(counter),
            None => assert_eq!(count(counter), 0),
        }
    }
    (pairs, (0..shape.sites).map(|site| count(shape.site_counter(site) + 1)).sum())
}

/// The counts of the pairs whose target is the function at `address`.
fn counts_to(sandbox: &Sandbox, module: &str, pairs: &BTreeMap<Key, u64>, address: u64) -> Vec<u64> {
    let offset = Some((address - profile(sandbox, module).0.code_start) as u32);
    pairs.iter().filter(|(key, _)| key.offset == offset).map(|(_, &count)| count).collect()
}

#[test]
fn targets_add_up_over_threads_and_runs() {
    let sandbox = stress("gcc", "");
    let total = run_quietly(
        &sandbox,
        "export LD_BIND_NOW=1; ./stress threads & ./stress forks & ./stress no_descriptors; wait",
    );
    let (symbols, (pairs, unattributed)) = (sandbox.symbols("old/stress"), pairs(&sandbox, "stress"));
    for name in ["even", "odd"] {
        assert_eq!(counts_to(&sandbox, "stress", &pairs, symbols[name]), [total / 2]);
    }
    assert_eq!(unattributed, 0);
}

#[test]
fn a_full_table_loses_no_call() {
    for cpu in Cpu::ALL {
        let sandbox = sandbox!();
        let (gcc, emulator) = (cpu.tool("gcc"), cpu.emulator());
        sandbox.run(&format!(
            "{gcc} {COMPILE} -Wl,-z,now {PROGRAMS}/targets.c -o old; bolt-web-cli instrument old -o new"
        ));
        let symbols = sandbox.symbols("old");

        sandbox.run(&format!("{emulator} ./new 1"));
        let (found, unattributed) = pairs(&sandbox, "");
        for number in 100..400 {
            assert_eq!(counts_to(&sandbox, "", &found, symbols[&format!("target{number}")]), [3], "{cpu:?}");
        }
        assert!(found.iter().any(|(key, &count)| key.offset.is_none() && count == 3), "{cpu:?}");
        assert_eq!(unattributed, 0, "{cpu:?}");
        let from_start_up = found.values().sum::<u64>() - 903;

        sandbox.run(&format!("rm -r profiles; {emulator} ./new 10"));
        let (found, unattributed) = pairs(&sandbox, "");
        assert!(unattributed > 0, "{cpu:?}");
        assert_eq!(found.values().sum::<u64>() + unattributed, 9030 + from_start_up, "{cpu:?}");
    }
}
