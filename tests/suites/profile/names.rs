use bolt_web_tests::calls;

use crate::{assert_has, function, profiled};

const POST: &str = "bank::post(bank::Entry const&, int)";

#[test]
fn names_are_demangled_and_the_raw_ones_kept() {
    let report = profiled("g++ -O2 $F/ledger.cpp -o prog").report("prog");
    assert_eq!((calls(&report, POST), calls(&report, "bank::Debit::cents() const")), (Some(500), Some(240)));
    assert_eq!(function(&report, POST)["symbol"], "_ZN4bank4postERKNS_5EntryEi");
    assert_eq!(function(&report, &format!("{POST}.cold"))["part_of"], function(&report, POST)["address"]);
}

#[test]
fn a_stripped_program_gets_names_from_its_twin_or_its_debug_file() {
    let sandbox = profiled("gcc -O2 -g $F/orchard.c -o twin; strip twin -o prog; gcc -O1 -g $F/orchard.c -o rebuilt");
    let unnamed = format!("sub_{:x}", sandbox.symbols("twin")["pear"]);
    assert_eq!(calls(&sandbox.report("prog"), &unnamed), Some(30));
    assert_eq!(calls(&sandbox.report("twin"), "pear"), Some(30));

    let has_names_and_lines = |options: &str| {
        let report = sandbox.json(&format!("bolt-web-cli report prog profiles --format json {options}"));
        let pear = function(&report, "pear");
        assert!(pear["calls"] == 30 && pear["file"].as_str().unwrap().ends_with("/orchard.c"), "{pear}");
        assert!((14..=16).contains(&pear["line"].as_u64().unwrap()), "{pear}");
    };
    for compression in ["none", "zlib", "zlib-gnu", "zstd"] {
        sandbox.run(&format!("objcopy --only-keep-debug --compress-debug-sections={compression} twin prog.debug"));
        has_names_and_lines("--debug-file prog.debug");
    }
    sandbox.run("llvm-objcopy-19 --strip-all --keep-section='.debug*' twin dwarf-only");
    has_names_and_lines("--debug-file dwarf-only");
    sandbox.run(
        r"place=store/.build-id/$(readelf -n prog | sed -n 's|.*Build ID: \(..\)|\1/|p').debug
          mkdir -p ${place%/*}; cp prog.debug $place",
    );
    has_names_and_lines("--debug-dir store");
    sandbox.run("objcopy --add-gnu-debuglink=prog.debug prog");
    has_names_and_lines("");
    let complaint = sandbox.refusal("bolt-web-cli report prog profiles --debug-file rebuilt");
    assert_has(&complaint, "rebuilt: this is not the program's debug file");
}

#[test]
fn without_a_build_id_the_debug_link_decides() {
    let sandbox = profiled(
        "gcc -O2 -g -Wl,--build-id=none $F/orchard.c -o prog
         objcopy --only-keep-debug prog prog.debug; objcopy --strip-all --add-gnu-debuglink=prog.debug prog",
    );
    assert_eq!(calls(&sandbox.report("prog"), "pear"), Some(30));
    sandbox.run("echo >> prog.debug");
    assert!(!sandbox.run("bolt-web-cli report prog profiles").contains("pear"));
}

#[test]
fn a_name_stays_text() {
    let sandbox =
        profiled(r#"gcc -O2 -g $F/orchard.c -o prog; objcopy --redefine-sym "apple=$(printf 'a\033[2J\nb c')" prog"#);
    assert_has(&sandbox.run("bolt-web-cli report prog profiles"), r"a\u{1b}[2J\nb c");
    assert_eq!(calls(&sandbox.report("prog"), "a\x1b[2J\nb c"), Some(60));
    for format in ["fdata", "lcov", "symbol-order", "call-graph-order"] {
        let text = sandbox.run(&format!("bolt-web-cli report prog profiles --format {format}"));
        assert!(!text.contains('\x1b') && !text.contains("\nb"), "{text}");
    }
}

#[test]
fn dwarf_that_dwz_shared_or_that_was_split_off_still_gives_lines() {
    let exports = "for format in lcov pprof; do bolt-web-cli report prog profiles --format $format | cksum; done";
    // Before version 5, only its tag tells a partial unit from one with code. Two units make dwz leave some in `prog`.
    let two_units = "g++ -O2 -gdwarf-4 -c $F/ledger.cpp -o one.o; objcopy --redefine-sym main=unused -w -W '*' one.o other.o; g++ one.o other.o -o prog";
    for build in ["g++ -O2 -g $F/ledger.cpp -o prog", two_units] {
        let sandbox = profiled(&format!("{build}; cp prog sibling"));
        let before = sandbox.run(exports);
        sandbox.run("dwz -m shared.debug prog sibling");
        assert_eq!(sandbox.run(exports), before, "{build}");
    }

    let report = profiled("gcc -O2 -g -gsplit-dwarf $F/orchard.c -o prog").report("prog");
    assert!(function(&report, "pear")["file"].as_str().unwrap().ends_with("/orchard.c"));
}

#[test]
fn mini_debug_info_names_what_the_dynamic_symbols_do_not() {
    let sandbox = profiled(
        "gcc -O2 $F/orchard.c -Wl,--export-dynamic-symbol=apple -o prog
         objcopy --only-keep-debug prog mini; objcopy --strip-symbol=apple mini; xz mini
         strip prog; cp prog bare; objcopy --add-section .gnu_debugdata=mini.xz prog",
    );
    let report = sandbox.report("prog");
    assert_eq!((calls(&report, "apple"), calls(&report, "pear")), (Some(60), Some(30)));
    assert_has(&sandbox.run("bolt-web-cli inspect prog --functions"), "pear");
    for unusable in ["head -c 200 mini.xz", "head -c 20M /dev/zero | xz -0", "echo text | xz"] {
        sandbox.run(&format!("{unusable} > section; objcopy --add-section .gnu_debugdata=section bare prog"));
        assert_eq!(calls(&sandbox.report("prog"), "apple"), Some(60));
    }
}
