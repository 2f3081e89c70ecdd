//! The built-in tracer, judged by the records it leaves.

use std::collections::BTreeMap;
use std::fs;

use bolt_web_format::file::Header;
use bolt_web_format::trace::{Chunk, Event, EventKind};
use bolt_web_tests::{Cpu, Sandbox, calls, sandbox};

fn traced(cpu: Cpu, flags: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "{} {flags} -O2 -pthread -I$TESTS/cases $TESTS/suites/trace/programs/log.c -o old
        bolt-web-cli instrument old -o new --mode trace",
        cpu.tool("gcc")
    ));
    sandbox
}

struct Log {
    /// What the program printed.
    total: u64,
    header: Header,
    ids: BTreeMap<String, u32>,
    /// The events of each thread, by its number and tid.
    threads: BTreeMap<(u32, u32), Vec<Event>>,
}

impl Log {
    fn of(sandbox: &Sandbox, script: &str) -> Self {
        let total = sandbox.run(&format!("rm -rf profiles; {script}")).trim().parse().unwrap();
        let bytes = fs::read(fs::read_dir(sandbox.path("profiles")).unwrap().next().unwrap().unwrap().path()).unwrap();
        let header = Header::parse(&bytes).unwrap();
        let part = |range: std::ops::Range<u64>| &bytes[range.start as usize..range.end as usize];
        let addresses: Vec<u64> =
            part(header.functions()).as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let id = |address: u64| Some(addresses.iter().position(|&other| other == address)? as u32 + 1);
        let ids = sandbox.symbols("old").into_iter().filter_map(|(name, address)| Some((name, id(address)?))).collect();
        let mut threads: BTreeMap<_, Vec<Event>> = BTreeMap::new();
        for chunk in Chunk::all(part(header.log())) {
            threads.entry((chunk.thread, chunk.tid)).or_default().extend(chunk.events());
        }
        Self { total, header, ids, threads }
    }

    fn entries(&self, events: &[Event], name: &str) -> u64 {
        events.iter().filter(|event| event.kind == EventKind::Entry && event.id == self.ids[name]).count() as u64
    }

    fn calls(&self, name: &str) -> u64 {
        self.threads.values().map(|events| self.entries(events, name)).sum()
    }

    /// Time never runs backwards, and the program's own functions nest, with matching stack positions.
    fn assert_well_formed(&self) {
        let ours = ["repeat", "outer", "inner", "on_signal"].map(|name| self.ids[name]);
        for events in self.threads.values() {
            assert!(events.is_sorted_by_key(|event| event.nanoseconds));
            let mut open = Vec::new();
            for event in events.iter().filter(|event| ours.contains(&event.id)) {
                match event.kind {
                    EventKind::Entry => open.push((event.id, event.stack)),
                    _ => assert_eq!(open.pop(), Some((event.id, event.stack))),
                }
            }
            assert_eq!(open, []);
        }
    }
}

#[test]
fn each_thread_and_fork_has_its_own_events() {
    for cpu in Cpu::ALL {
        for flags in ["", "-static"] {
            let log = Log::of(&traced(cpu, flags), &format!("{} ./new threads", cpu.emulator()));
            log.assert_well_formed();
            let counts: Vec<u64> = log.threads.values().map(|events| log.entries(events, "outer")).collect();
            assert_eq!(counts, [&[110][..], &[100; 21]].concat(), "{cpu:?} {flags}");
            assert_eq!(log.calls("inner"), 2 * log.total);
        }
    }
}

#[test]
fn signal_handlers_log_in_the_middle_of_other_events() {
    let log = Log::of(&traced(Cpu::X86_64, ""), "./new signals");
    log.assert_well_formed();
    assert!(log.calls("on_signal") > 0);
    assert_eq!(log.calls("outer"), log.total);
}

#[test]
fn the_log_survives_sigkill() {
    let log = Log::of(&traced(Cpu::X86_64, ""), "./new crash 1000 || true");
    assert_eq!((log.calls("outer"), log.header.tally.finished), (1000, 0));
}

#[test]
fn times_are_in_nanoseconds() {
    for cpu in Cpu::ALL {
        let log = Log::of(&traced(cpu, ""), &format!("{} ./new nap", cpu.emulator()));
        let times =
            log.threads.values().flatten().filter(|event| event.id == log.ids["nap"]).map(|event| event.nanoseconds);
        let [entry, exit] = times.collect::<Vec<u64>>()[..] else { panic!("{cpu:?}") };
        assert!(
            (49_000_000..log.total + log.total / 50).contains(&(exit - entry)),
            "{cpu:?} {} {}",
            exit - entry,
            log.total
        );
    }
}

#[test]
fn calls_that_do_not_fit_are_still_counted() {
    let sandbox = traced(Cpu::X86_64, "");
    for limit in ["BOLT_WEB_TRACE_MB=1", "ulimit -f 2000;"] {
        let log = Log::of(&sandbox, &format!("{limit} ./new - 50000"));
        assert!((1000..12_000).contains(&log.calls("outer")), "{limit}");
        assert_eq!(calls(&sandbox.report("old"), "outer"), Some(50_000), "{limit}");
    }
}

#[test]
fn the_environment_steers_a_static_program() {
    let sandbox = traced(Cpu::X86_64, "-static");
    let off = Log::of(&sandbox, "BOLT_WEB_TRACE=off ./new");
    assert_eq!((off.threads.len(), off.header.tally.steered), (0, 1));
    let (inner, outer) = (off.ids["inner"], off.ids["outer"]);
    let some = Log::of(&sandbox, &format!("BOLT_WEB_TRACE={inner},{outer}-{outer},99999999 ./new"));
    assert_eq!(some.threads.values().flatten().count(), 60);
}

/// The log grows meanwhile, which takes a system call.
#[test]
fn streaming_mode_and_long_vectors_survive_on_a_small_stack() {
    let sandbox = sandbox!();
    let printed = sandbox.run(
        "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld -O2 -static $TESTS/suites/trace/programs/streaming.c -o old
        bolt-web-cli instrument old -o new --mode trace >&2
        qemu-aarch64 -cpu max,sme-default-vector-length=256 ./new",
    );
    let (sound, stack) = printed.trim().split_once(' ').unwrap();
    assert!(sound == "30000" && (200..=1024).contains(&stack.parse().unwrap()), "{printed}");
    let report = sandbox.report("old");
    assert_eq!((calls(&report, "step"), &report["trace"]["missed_events"]), (Some(30_000), &0.into()));
}
