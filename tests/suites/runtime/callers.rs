//! Calls between modules have their true caller and callee.

use std::collections::{BTreeMap, BTreeSet};

use bolt_web_tests::{Cpu, Sandbox, hex, sandbox};
use serde_json::Value;

use crate::support::*;

fn list<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value[key].as_array().unwrap().iter()
}

/// The `callers` or `callees` of the function called `name`, each as "module name count".
fn neighbours(report: &Value, name: &str, key: &str) -> Vec<String> {
    let function = list(report, "functions").find(|function| function["name"] == name).unwrap();
    let mut sums = BTreeMap::<String, u64>::new();
    for call in list(function, key) {
        let party = format!("{} {}", call["module"].as_str().unwrap_or("?"), call["name"].as_str().unwrap());
        *sums.entry(party).or_default() += call["count"].as_u64().or(call["at_least"].as_u64()).unwrap();
    }
    sums.into_iter().map(|(party, count)| format!("{party} {count}")).collect()
}

/// Builds `callers.c` in `old`, and instruments it, with libc, in the sandbox itself. Gives the command that runs it.
fn build(sandbox: &Sandbox, cpu: Cpu, flags: &str, program_flags: &str, options: &str) -> String {
    let (gcc, source) = (format!("{} {COMPILE} {flags}", cpu.tool("gcc")), format!("{PROGRAMS}/callers.c"));
    sandbox.run(&format!(
        "mkdir old
        {gcc} -shared -fPIC -DLIBRARY {source} -o old/libcallers.so
        for plugin in one two uncounted; do {gcc} -shared -fPIC -DPLUGIN=in_$plugin {source} -o old/$plugin.so; done
        {gcc} {program_flags} {source} -o old/program -Lold -lcallers
        mv old/uncounted.so .
        cp -L $({gcc} -print-file-name=libc.so.6) old
        for module in $(ls old); do bolt-web-cli instrument old/$module -o $module {options}; done"
    ));
    match cpu {
        Cpu::X86_64 => "LD_LIBRARY_PATH=. ./program".to_owned(),
        _ => format!("{} -E LD_LIBRARY_PATH=. ./program", cpu.emulator()),
    }
}

#[track_caller]
fn assert_attributed(report: &Value, comparisons: u64) {
    let callers = |name| neighbours(report, name, "callers");
    let of_plain = [
        "? (elsewhere) 24",
        "libcallers.so library_calls_its_own 17",
        "one.so in_one 6",
        "program through_stubs 5000",
        "two.so in_two 12",
    ];
    assert_eq!(callers("plain"), of_plain);
    assert_eq!(callers("choice"), ["libcallers.so library_calls_its_own 17", "program through_stubs 1000"]);
    assert_eq!(callers("exported_by_program"), ["libcallers.so forwards 150"]);
    assert_eq!(callers("by_address"), ["libcallers.so calls_back 5", "program main 1"]);
    let called_back = [
        "? (elsewhere) 24",
        "libcallers.so by_address 5",
        "one.so in_one 6",
        "program first 7",
        "program second 11",
        "two.so in_two 12",
    ];
    assert_eq!(neighbours(report, "calls_back", "callees"), called_back);
    let [sorter] = &callers("compare")[..] else { panic!("{:?}", callers("compare")) };
    assert!(sorter.starts_with("libc.so.6 ") && sorter.ends_with(&format!(" {comparisons}")), "{sorter}");
    let callees = neighbours(report, "through_stubs", "callees");
    assert!(callees.iter().any(|it| it.starts_with("libc.so.6 ") && it.ends_with(" 250")), "{callees:?}");
}

macro_rules! builds {
    ($($name:ident: $cpu:ident, $flags:literal, $program_flags:literal, $options:literal;)*) => {$(
        #[test]
        fn $name() {
            let sandbox = sandbox!();
            let comparisons = run_quietly(&sandbox, &build(&sandbox, Cpu::$cpu, $flags, $program_flags, $options));
            assert_attributed(&sandbox.report("old"), comparisons);
        }
    )*};
}

builds! {
    at_a_fixed_address: X86_64, "-Wl,-z,lazy", "-fno-pic -no-pie", "--mode calls";
    without_a_plt: X86_64, "-fno-plt -Wl,-z,now", "", "--counters atomic";
    linked_by_mold: X86_64, "-fuse-ld=mold -Wl,-z,lazy", "", "";
    on_aarch64: AArch64, "-Wl,-z,lazy", "-fno-pic -no-pie", "";
    on_riscv64: RiscV64, "-Wl,-z,lazy", "", "";
}

#[test]
fn every_kind_of_report_has_them() {
    let sandbox = sandbox!();
    let command = build(&sandbox, Cpu::X86_64, "-Wl,-z,lazy", "", "");
    let comparisons =
        run_quietly(&sandbox, &format!("{command}; bolt-web-cli merge profiles -o first.bwprof >/dev/null"));
    run_quietly(&sandbox, &command);
    for profiles in ["first.bwprof", "profiles --baseline first.bwprof"] {
        assert_attributed(&sandbox.json(&format!("bolt-web-cli report old {profiles} --format json")), comparisons);
    }

    let text = sandbox.run("bolt-web-cli report old profiles --module libcallers.so --function choice");
    assert!(
        text.contains("2,000  through_stubs in program\n") && text.contains("34  library_calls_its_own\n"),
        "{text}"
    );
    let alone = neighbours(&sandbox.report("old/program"), "through_stubs", "callees");
    assert!(alone.contains(&"program plain@PLT 10000".to_owned()), "{alone:?}");

    let traces = sandbox.run(
        "bolt-web-cli report old first.bwprof --format pprof -o calls.pb.gz
        HOME=$PWD go tool pprof -nodefraction=0 -traces -sample_index=calls -symbolize=none -focus='^exported_by_program$' calls.pb.gz",
    );
    assert!(
        traces.split_whitespace().collect::<Vec<_>>().join(" ").contains("150 exported_by_program forwards"),
        "{traces}"
    );
}

/// A calling module and instruction, and the module and address that it reached.
type Arc = (String, u64, String, u64);

/// libc picks its string functions by the CPU, and Valgrind plays another. So libc's own calls differ, and its addresses.
fn note(arcs: &mut BTreeMap<Arc, u64>, (caller, site, callee, address): (&str, u64, &str, u64), count: u64) {
    let is_counted = |name: &str| name.contains("sqlite3") || name == "libc.so.6";
    if caller != callee && caller.contains("sqlite3") && is_counted(callee) {
        let address = if callee == "libc.so.6" { 0 } else { address };
        *arcs.entry((caller.to_owned(), site, callee.to_owned(), address)).or_default() += count;
    }
}

/// Also gives the sites whose callee callgrind does not know, as it looks through no stub in `.plt.got`.
fn arcs_by_callgrind(log: &str) -> (BTreeMap<Arc, u64>, BTreeSet<u64>) {
    let mut blind = BTreeSet::new();
    let number =
        |text: &str| u64::from_str_radix(text.split(' ').next().unwrap().trim_start_matches("0x"), 16).unwrap();
    let (mut arcs, mut caller, mut callee, mut lines) = (BTreeMap::new(), "", None, log.lines());
    while let Some(line) = lines.next() {
        match line.split_once('=') {
            Some(("ob", path)) => caller = path.rsplit('/').next().unwrap(),
            Some(("cob", path)) => callee = path.rsplit('/').next(),
            Some(("calls", rest)) => {
                let ((count, address), site) = (rest.split_once(' ').unwrap(), number(lines.next().unwrap()));
                blind.extend((callee == Some("???")).then_some(site));
                note(
                    &mut arcs,
                    (caller, site, callee.take().unwrap_or(caller), number(address)),
                    count.parse().unwrap(),
                );
            }
            _ => {}
        }
    }
    (arcs, blind)
}

#[test]
fn sqlite_agrees_with_callgrind() {
    let sandbox = sandbox!();
    sandbox.write(
        "query",
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000)
        select i, hex(i * i), sha3(i) is null from n order by 2;",
    );
    let flags = "--dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no --callgrind-out-file=counts";
    let log = sandbox.run(&format!(
        "mkdir old new; cp /usr/bin/sqlite3 old
        cp -L $(ldd old/sqlite3 | grep -o '/[^ ]*/lib[^ /]*') old
        LD_BIND_NOW=1 LD_LIBRARY_PATH=old valgrind -q --tool=callgrind {flags} old/sqlite3 <query >expected
        for module in $(ls old); do bolt-web-cli instrument old/$module -o new/$module >/dev/null; done
        LD_LIBRARY_PATH=new new/sqlite3 <query | cmp - expected
        cat counts"
    ));
    let (report, mut arcs, mut unknown, mut all) = (sandbox.report("old"), BTreeMap::new(), 0, 0);
    for function in list(&report, "functions") {
        for call in list(function, "callers") {
            let count = call["count"].as_u64().or(call["at_least"].as_u64()).unwrap();
            all += count;
            match (call["module"].as_str(), function["module"].as_str().unwrap()) {
                (Some(from), to) => note(&mut arcs, (from, hex(&call["site"]), to, hex(&function["address"])), count),
                (None, _) => unknown += count,
            }
        }
    }
    let (truth, blind) = arcs_by_callgrind(&log);
    arcs.retain(|(_, site, ..), _| !blind.contains(site));
    let differences = Vec::from_iter(truth.keys().chain(arcs.keys()).filter(|&arc| truth.get(arc) != arcs.get(arc)));
    let differences = Vec::from_iter(differences.into_iter().map(|arc| (arc, truth.get(arc), arcs.get(arc))));
    assert!(truth.len() > 100 && differences.is_empty(), "{differences:x?}");
    assert!(unknown * 1000 < all, "{unknown} of {all}");
}

/// As in Debian's Python, a number points to a two-byte branch, and no spare byte is within a short jump of that.
#[test]
fn a_caller_is_counted_though_a_number_points_into_it() {
    let sandbox = sandbox!();
    sandbox.write(
        "program.s",
        ".macro busy; .rept 50; add $1, %rdx; .endr; .endm
        .macro begin name; .globl \\name; .type \\name, @function; \\name: .cfi_startproc; .endm
        .macro end name; ret; .cfi_endproc; .size \\name, . - \\name; .endm
        begin callee; xor %eax, %eax; busy; end callee
        begin main; call callee; busy; cmp $1, %edi
        chance: jne 1f; call callee
        1: busy; end main
        .data; .p2align 3; .quad chance
        .section .note.GNU-stack",
    );
    sandbox.run("gcc -no-pie program.s -o old; bolt-web-cli instrument old -o new; ./new; ./new once");
    assert_eq!(neighbours(&sandbox.report("old"), "callee", "callers"), ["old main 3"]);
}
