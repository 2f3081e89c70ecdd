use std::collections::BTreeMap;

use bolt_web_tests::{Sandbox, hex, sandbox};
use serde_json::Value;

use crate::{assert_has, samples};

const RECORD: &str = "perf record -q -N --no-bpf-event -F 10000";
const LINKERS: [(&str, &str); 8] = [
    ("bfd", "-fuse-ld=bfd"),
    ("joined", "-fuse-ld=bfd -Wl,-z,noseparate-code"),
    ("gold", "-fuse-ld=gold"),
    ("lld", "-fuse-ld=lld"),
    ("separate", "-fuse-ld=lld -Wl,-z,separate-code"),
    ("loadable", "-fuse-ld=lld -Wl,-z,separate-loadable-segments"),
    ("norosegment", "-fuse-ld=lld -Wl,--no-rosegment"),
    ("mold", "-fuse-ld=mold"),
];

/// For each linker, `app` gets a library, and a program that is position-independent and one that is not.
fn with_app(linkers: &[(&str, &str)]) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run("mkdir app; cp $TESTS/suites/samples/fixtures/*.c .; gcc -O0 -g -fPIC -c busy.c churn.c");
    for (name, options) in linkers {
        sandbox.run(&format!(
            "link() {{ gcc -B/usr/lib/llvm-19/bin {options} -Wl,--build-id -Wl,-rpath,$PWD/app \"$@\"; }}
             link -shared churn.o -o app/lib{name}.so
             link busy.o -Lapp -l{name} -o app/{name}; link -no-pie busy.o -Lapp -l{name} -o app/{name}-fixed"
        ));
    }
    sandbox
}

fn by_perf(sandbox: &Sandbox, file: &str, keys: &str) -> BTreeMap<String, u64> {
    let listing = sandbox.run(&format!("perf report -i {file} --stdio -q --no-children -g none -F sample,{keys}"));
    let mut all = BTreeMap::new();
    for line in listing.lines().filter(|line| !line.is_empty()) {
        let mut words = line.split_whitespace().filter(|word| *word != "[.]");
        let samples: u64 = words.next().unwrap().parse().unwrap();
        *all.entry(Vec::from_iter(words).join(" ")).or_default() += samples;
    }
    all
}

fn report(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.json(&format!("bolt-web-cli report {arguments} --format json"))
}

/// Gives the samples by module and function.
#[track_caller]
fn assert_equals_perf(sandbox: &Sandbox, file: &str) -> BTreeMap<String, u64> {
    let report = report(sandbox, &format!("app {file}"));
    // The two name stubs and the C library's start-up code differently.
    let is_own = |key: &String| {
        let own = ["main", "round_trip", "light", "heavy", "in_child", "in_thread", "unused", "churn", "stir"];
        key.split_once(' ')
            .is_some_and(|(module, name)| sandbox.path("app").join(module).exists() && own.contains(&name))
    };
    let [ours, theirs] = [samples(&report, "functions"), by_perf(sandbox, file, "dso,sym")]
        .map(|all| BTreeMap::from_iter(all.into_iter().filter(|(key, _)| is_own(key))));
    assert_eq!(ours, theirs, "{file}");
    let (modules, expected) = (samples(&report, "modules"), by_perf(sandbox, file, "dso"));
    for (name, samples) in expected.iter().filter(|(name, _)| !name.starts_with('[')) {
        assert_eq!(modules.get(name), Some(samples), "{name} in {file}");
    }
    assert_eq!([modules, expected].map(|all| all.values().sum::<u64>()), [report["samples"].as_u64().unwrap(); 2]);
    ours
}

#[test]
fn samples_equal_perf_report_s_in_every_layout_and_form() {
    let sandbox = with_app(&LINKERS);
    sandbox.write("all", "for program in app/*; do case $program in *.so) ;; *) $program 4;; esac; done");
    let forms = ["-o plain", "-g -o chains", "-z -o packed", "-g -z --buildid-mmap -o both", "-g -o - >piped"];
    for form in forms {
        sandbox.run(&format!("{RECORD} -e cpu-clock {form} sh all"));
        let found = assert_equals_perf(&sandbox, form.rsplit([' ', '>']).next().unwrap());
        for (name, _) in LINKERS {
            for key in [format!("{name} heavy"), format!("{name}-fixed heavy"), format!("lib{name}.so stir")] {
                assert!(found.contains_key(&key), "{key} with {form}: {found:?}");
            }
        }
    }
    for file in ["chains", "both", "piped"] {
        let piped = sandbox.json(&format!("cat {file} | bolt-web-cli report app - --format json"));
        assert_eq!(piped["functions"], report(&sandbox, &format!("app {file}"))["functions"]);
    }
}

#[test]
fn forks_threads_and_execs_are_followed_and_events_kept_apart() {
    let sandbox = with_app(&LINKERS[2..4]);
    // The two programs have the same addresses.
    let command = "app/gold-fixed 4 app/lld-fixed 4";
    for (file, options) in [("dwarf", "-e cpu-clock --call-graph dwarf,512 -B"), ("group", "-g -e '{cpu-clock}:S'")] {
        sandbox.run(&format!("{RECORD} {options} -o {file} {}", if file == "group" { "app/lld 4" } else { command }));
    }
    let found = assert_equals_perf(&sandbox, "dwarf");
    for key in ["gold-fixed in_child", "gold-fixed in_thread", "gold-fixed heavy", "lld-fixed heavy"] {
        assert!(found.contains_key(key), "{key}: {found:?}");
    }
    assert_has(&sandbox.run("bolt-web-cli report app group --format folded"), ";main;round_trip;heavy ");

    sandbox.run(&format!("{RECORD} -e page-faults/period=1/ -e cpu-clock -o two {command}"));
    let listing = sandbox.run("perf script -i two -F event");
    let count = |event: &str| listing.lines().filter(|line| line.trim().starts_with(event)).count();
    assert!(count("page-faults") > 50 && count("cpu-clock") > 50);
    assert_eq!(report(&sandbox, "app two")["samples"], count("cpu-clock"));
    assert_eq!(report(&sandbox, "app two --event page-faults")["samples"], count("page-faults"));
    assert_has(&sandbox.run("bolt-web-cli report app two"), "of page-faults (choose them with --event)");
    assert_has(&sandbox.refusal("bolt-web-cli report app two --event cycles"), "only of cpu-clock, page-faults");
}

#[test]
fn lines_instructions_and_stacks_agree_with_perf_s() {
    let sandbox = with_app(&LINKERS[3..4]);
    sandbox.run(&format!("{RECORD} -e cpu-clock:u -g -o perf.data app/lld-fixed 10"));
    let json = report(&sandbox, "app perf.data");
    let function = |name: &str| json["functions"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!((&function("heavy")["calls"], &function("unused")["samples"]), (&Value::Null, &0.into()));

    let stacks = sandbox.run("perf script -F ip,sym --no-inline");
    let stacks =
        Vec::from_iter(stacks.split("\n\n").map(|it| Vec::from_iter(it.split_whitespace().skip(1).step_by(2))));
    let with = |start: &[&str]| stacks.iter().filter(|stack| stack.starts_with(start)).count();
    let folded = sandbox.run("bolt-web-cli report app perf.data --format folded");
    assert_has(&folded, &format!(";main;round_trip;churn;stir {}\n", with(&["stir", "churn", "round_trip", "main"])));
    assert_eq!(function("round_trip")["total_samples"], stacks.iter().filter(|it| it.contains(&"round_trip")).count());
    assert_eq!(function("heavy")["callers"][0]["samples"], with(&["heavy", "round_trip"]));

    let listing = sandbox.run("bolt-web-cli report app perf.data --disassemble heavy");
    let sampled = sandbox.run("perf script -G -F ip");
    for at in function("heavy")["addresses"].as_array().unwrap() {
        let address = format!("{:x}", hex(&at["address"]));
        assert_eq!(at["samples"], sampled.lines().filter(|line| line.trim() == address).count());
        assert_has(&listing, &format!(" {}  0x{address}  ", at["samples"]));
    }
    let line = sandbox.run("grep -n 'SPIN(heavy' busy.c | cut -d: -f1");
    let lines = sandbox.run("bolt-web-cli report app perf.data --lines --module lld-fixed");
    let row = lines.lines().find(|row| row.ends_with(&format!("busy.c:{}", line.trim()))).unwrap().replace(',', "");
    assert!(row.trim().starts_with(&format!("{} ", with(&["heavy"]))) && !lines.contains("churn.c"), "{lines}");

    let text = sandbox.run("bolt-web-cli report app/lld-fixed perf.data");
    assert_has(&text, "liblld.so (not given)");
    assert!(!text.contains("Calls") && !text.contains("ran"), "{text}");
    let pprof =
        sandbox.run("bolt-web-cli report app perf.data --format pprof -o pb; go tool pprof -top -symbolize=none pb");
    let row = pprof.lines().find(|row| row.ends_with(" heavy")).unwrap();
    assert!(row.trim().starts_with(&format!("{} ", with(&["heavy"]))), "{pprof}");
    for format in ["lcov", "drcov -o out", "fdata"] {
        assert_has(&sandbox.refusal(&format!("bolt-web-cli report app perf.data --format {format}")), "needs counts");
    }
}

#[test]
fn a_recording_serves_its_own_build_under_any_name_and_no_other() {
    let sandbox = with_app(&LINKERS[..1]);
    sandbox.run(&format!(
        "{RECORD} -e cpu-clock -o named app/bfd 5; {RECORD} -e cpu-clock -B -o bare app/bfd 5
         mkdir moved other many; mv app/bfd moved; strip moved/bfd -o renamed; cp named copy; cp named bare many
         gcc -O2 busy.c -Lapp -lbfd -o other/bfd"
    ));
    let total = |arguments: &str| report(&sandbox, arguments)["modules"][0]["samples"].as_u64().unwrap();
    let heavy = sandbox.symbols("moved/bfd")["heavy"];
    let stripped = samples(&report(&sandbox, "renamed named"), "functions");
    assert_eq!(
        stripped[&format!("renamed sub_{heavy:x}")],
        samples(&report(&sandbox, "moved named"), "functions")["bfd heavy"]
    );
    assert_eq!(total("moved named copy bare"), total("moved named") + total("moved bare"));
    assert_eq!(total("moved many"), total("moved named bare"));
    for command in ["report other/bfd", "optimize -o out other/bfd", "optimize -o out other"] {
        for (file, why) in [("named", "that had the build id"), ("bare", "its samples do not fit")] {
            let refusal = sandbox.refusal(&format!("bolt-web-cli {command} {file}"));
            assert_has(&refusal, &format!("{file}: this is a recording of another build of bfd: {why}"));
        }
    }
    assert_has(&sandbox.refusal("bolt-web-cli report renamed bare"), "must have the name that it ran under");
    assert_has(&sandbox.refusal("bolt-web-cli report named renamed"), "the program first");
    assert_has(&sandbox.refusal("bolt-web-cli merge named -o sum"), "`report` takes any number");
    sandbox.run("bolt-web-cli optimize moved/bfd named -o fast; ./fast 1");
    assert_has(&sandbox.run("nm fast"), "heavy");
}

#[test]
fn a_copy_whose_code_patchelf_has_pushed_along_gives_the_same_samples() {
    let sandbox = with_app(&LINKERS[..4]);
    sandbox.run(&format!(
        "mkdir patched; cp app/*-fixed patched
         for file in patched/*; do patchelf --set-rpath $PWD/app:/a/longer/list/of/folders $file; done
         for it in app patched; do {RECORD} -e cpu-clock -o $it.data sh -c \"ls $it/*-fixed | xargs -I@ env @ 2\"; done"
    ));
    let code_offset = |file: &str| crate::writer::code_mapping(&sandbox.read(file))[2];
    assert_ne!(code_offset("app/bfd-fixed"), code_offset("patched/bfd-fixed"));
    for recording in ["app.data", "patched.data"] {
        let [mut built, patched] =
            ["app", "patched"].map(|files| samples(&report(&sandbox, &format!("{files} {recording}")), "functions"));
        built.retain(|key, _| !key.starts_with("lib"));
        assert_eq!(built, patched, "{recording}");
        assert!(LINKERS[..4].iter().all(|(name, _)| built.contains_key(&format!("{name}-fixed heavy"))), "{built:?}");
    }
}

#[test]
fn an_optimised_library_that_is_missing_is_asked_for() {
    let sandbox = with_app(&LINKERS[..1]);
    sandbox.run(&format!(
        "{RECORD} -e cpu-clock -o first app/bfd 2; cp -r app original
         bolt-web-cli optimize original/libbfd.so first -o app/libbfd.so
         {RECORD} -e cpu-clock -o second app/bfd 2; mv app/libbfd.so optimised"
    ));
    assert_has(&report(&sandbox, "original second")["warnings"].to_string(), "give the optimised file too");
    assert!(samples(&report(&sandbox, "original second optimised"), "functions")["libbfd.so stir"] > 0);
}

#[test]
fn a_running_process_is_read_though_its_file_is_deleted_and_perf_is_killed() {
    let sandbox = with_app(&LINKERS[3..4]);
    sandbox.run(&format!(
        "cp app/lld .; ./lld 1000000 & program=$!; trap 'kill $program' EXIT
         until grep -q liblld /proc/$program/maps; do sleep 0.01; done; rm lld
         {RECORD} -e cpu-clock -m 2 -p $program -o killed & perf=$!
         until [ -e killed ] && [ $(stat -c %s killed) -gt 30000 ]; do sleep 0.02; done; kill -9 $perf; wait $perf || true"
    ));
    let report = report(&sandbox, "app killed");
    assert_has(&report["warnings"].to_string(), "was cut short");
    let functions = samples(&report, "functions");
    assert!(functions["lld heavy"] > functions["lld light"] && functions["liblld.so stir"] > 0, "{functions:?}");
}
