use bolt_web_core::samples::{PerfData, SampleFormat, SampleQuery};
use bolt_web_core::workspace::collection::{Arrival, Collection};
use bolt_web_profile::Transfer;
use bolt_web_tests::{Cpu, Sandbox, sandbox};

use crate::branches::weights_from;
use crate::writer::{KERNEL, USER, Writer, code_mapping, with_branchy, words};
use crate::{assert_has, samples};

/// Each kind of place has a different number of samples.
fn eventful(sandbox: &Sandbox) -> Writer {
    let mut writer = with_branchy(sandbox, Cpu::X86_64);
    let [collatz, fibonacci, start] = ["collatz", "fibonacci", "_start"].map(|name| sandbox.symbols("branchy")[name]);
    let sample = |writer: &mut Writer, times, mode, process, stack: &[u64]| {
        (0..times).for_each(|_| writer.sample(mode, process, stack, &[]));
    };
    writer.map(1, [0x10000, 0x3000, 0], "/lib/libgone.so (deleted)");
    writer.map(1, [0x11000, 0x1000, 0], "//anon");
    writer.map(1, [0x20000, 0x1000, 0], "[vdso]");
    writer.fork(1, 2);
    sample(&mut writer, 1, USER, 2, &[collatz, start + 9, 0xdead_0000, start + 9]);
    sample(&mut writer, 2, USER, 2, &[0x12000]);
    sample(&mut writer, 3, USER, 1, &[0x11800]);
    sample(&mut writer, 4, USER, 1, &[0x20000]);
    sample(&mut writer, 5, KERNEL, 1, &[0xffff_ffff_8100_0000]);
    writer.exec(2, "other");
    sample(&mut writer, 6, USER, 2, &[collatz]);
    // Another CPU's buffer is written out first, with samples in a mapping that is yet to come.
    writer.time += 100;
    sample(&mut writer, 7, USER, 2, &[fibonacci, fibonacci + 9, fibonacci + 9]);
    writer.end_round();
    writer.time -= 50;
    writer.map(2, code_mapping(&sandbox.read("branchy")), "/elsewhere/branchy");
    writer.note(2, 0, 1, &words(&[0, 12]));
    writer.end_round();
    writer
}

#[test]
fn every_sample_is_shown_where_it_fell() {
    let sandbox = sandbox!();
    sandbox.write("perf.data", eventful(&sandbox).file());
    let report = sandbox.json("bolt-web-cli report branchy perf.data --format json");
    let expected =
        [("branchy", 8), ("libgone.so", 2), ("[generated]", 3), ("[vdso]", 4), ("[kernel]", 5), ("[unknown]", 6)];
    assert_eq!(samples(&report, "modules"), expected.map(|(name, samples)| (name.to_owned(), samples)).into());
    assert_has(&report["warnings"].to_string(), "perf lost 12 records");
    let hottest = &report["functions"][0];
    assert_eq!([&hottest["total_samples"], &hottest["callers"][0]["samples"]], [7, 7], "{hottest}");
    assert_has(&sandbox.run("bolt-web-cli report branchy perf.data --format folded"), "_start;collatz 1\n");

    let at = sandbox.symbols("branchy");
    let call = |from: &str, to: &str, count| Transfer { from: at[from] + 8, to: at[to], count };
    let calls = [call("fibonacci", "fibonacci", 7), call("_start", "collatz", 1)];
    assert_eq!(weights_from(&sandbox, "perf.data").stack_calls(), calls);
}

/// As newer versions of perf write it, in records that end anywhere in zstd's blocks.
fn compressed(sandbox: &Sandbox, plain: &Writer) -> Vec<u8> {
    sandbox.write("records", &plain.records);
    sandbox.run("zstd -1 --no-check --zstd=wlog=10 <records >packed");
    let mut writer = Writer::default();
    for piece in sandbox.read("packed").chunks(37) {
        let mut body = [&words(&[piece.len() as u64]), piece].concat();
        body.resize(body.len().next_multiple_of(8), 0);
        writer.record(83, 0, &body);
    }
    writer.file()
}

#[test]
fn compression_and_length_change_nothing_that_is_kept() {
    let sandbox = sandbox!();
    let mut writer = eventful(&sandbox);
    let once = PerfData::parse(&writer.file()).unwrap();
    assert_eq!(PerfData::parse(&once.summary()).as_ref(), Ok(&once));
    assert_eq!(PerfData::parse(&compressed(&sandbox, &writer)).unwrap().events, once.events);
    (0..50_000).for_each(|_| writer.sample(USER, 1, &[0x20000], &[]));
    assert_eq!(PerfData::parse(&writer.file()).unwrap().summary().len(), once.summary().len());
}

#[test]
fn damage_is_an_answer_and_never_a_panic() {
    let sandbox = sandbox!();
    let (mut writer, start) = (eventful(&sandbox), sandbox.symbols("branchy")["_start"]);
    writer.sample(USER, 1, &[start], &[(start, start), (start + 30, start)]);
    let seeds = [writer.file(), compressed(&sandbox, &writer), PerfData::parse(&writer.file()).unwrap().summary()];
    let (mut random, mut reports) = (fastrand::Rng::with_seed(1), 0);
    for mut file in seeds.into_iter().cycle().take(900) {
        let at = random.usize(8..file.len() - 8);
        match random.u8(..4) {
            0 => file[at & !7..][..8].fill(0xff),
            1 => file.truncate(at),
            _ => file[at] = random.u8(..),
        }
        let mut collection = Collection::default();
        let [program, _] = [("branchy", sandbox.read("branchy")), ("perf.data", file)]
            .map(|(path, bytes)| collection.add(Arrival { path: path.into(), ..Arrival::default() }, bytes).id);
        collection.inventory().unwrap();
        let Ok(report) = collection.sample_report(None) else { continue };
        assert_eq!(report.flame_graph(0)[0].total, report.summary.samples);
        for format in [SampleFormat::Json, SampleFormat::Pprof, SampleFormat::Folded] {
            report.export(format, &SampleQuery::default(), 9, &mut std::io::sink()).unwrap();
        }
        reports += 1;
        if reports % 8 == 0 {
            drop(collection.optimize(&program, None, false, None, None, &|_| ()));
        }
    }
    assert!(reports > 300, "{reports}");
}

#[test]
fn fdata_is_reported_as_samples() {
    let sandbox = sandbox!();
    with_branchy(&sandbox, Cpu::X86_64);
    sandbox.write("fdata", "no_lbr cpu-clock:u:\n1 collatz 0 7\n1 collatz 3 2\n1 fibonacci 0 1\n");
    let report = sandbox.json("bolt-web-cli report branchy fdata --format json");
    assert_eq!(report["event"], "cpu-clock");
    assert_eq!(samples(&report, "functions"), [("branchy collatz".into(), 9), ("branchy fibonacci".into(), 1)].into());
}

#[test]
fn what_is_no_recording_is_named() {
    let sandbox = sandbox!();
    let file = eventful(&sandbox).file();
    sandbox.write("big-endian", [b"2ELIFREP", &file[8..]].concat());
    sandbox.write("perf.data", file);
    sandbox.run("gzip perf.data; touch empty");
    for (file, complaint) in [
        ("perf.data.gz", "decompress it first"),
        ("branchy", "this is an ELF file"),
        ("empty", "this is an empty file"),
        ("big-endian", "a big-endian machine's recording"),
    ] {
        for command in ["report", "optimize -o out"] {
            assert_has(&sandbox.refusal(&format!("bolt-web-cli {command} branchy {file}")), complaint);
        }
    }
}

#[test]
fn optimising_a_program_that_leaves_the_work_to_a_library_names_that() {
    let sandbox = sandbox!();
    let mut writer = eventful(&sandbox);
    let optimize = |writer: &Writer| {
        sandbox.write("perf.data", writer.file());
        sandbox.run("bolt-web-cli optimize branchy perf.data -o out 2>&1")
    };
    assert!(!optimize(&writer).contains("libgone"));
    (0..98).for_each(|_| writer.sample(USER, 1, &[0x12000], &[]));
    assert_has(&optimize(&writer), "8 samples are in this file and 100 in /lib/libgone.so");
}
