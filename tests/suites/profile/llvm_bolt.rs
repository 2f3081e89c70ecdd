//! `.fdata` in both directions.

use bolt_web_core::ProgramCode;
use bolt_web_core::profile::{self, Matches, ProfileError, Sum, Weights};
use bolt_web_elf::Elf;
use bolt_web_tests::Sandbox;

use crate::{assert_has, profiled};

const BOLT: &str = "/usr/lib/llvm-22/bin/llvm-bolt";
const TWINS: &str =
    "gcc -O2 -c $F/twins.c -o one.o; gcc -O2 -DSECOND -c $F/twins.c -o two.o; gcc one.o two.o -Wl,-q -o prog";

/// Holds llvm-bolt to taking the whole profile, and returns its log.
fn optimise(sandbox: &Sandbox, options: &str) -> String {
    let log = sandbox.run(&format!(
        "bolt-web-cli report prog profiles --format fdata -o prog.fdata
         {BOLT} prog -data=prog.fdata -o fast -report-stale -stale-threshold=0 -reorder-blocks=ext-tsp {options} 2>&1"
    ));
    assert!(!log.contains("stale"), "{log}");
    // `[unknown]` counts as one.
    assert_has(&log, "profile for 1 objects was ignored");
    let quality = log.lines().find(|line| line.contains("profile quality metrics")).unwrap();
    let scores =
        quality.split_once("):").unwrap().1.split(' ').filter_map(|word| word.trim_end_matches(';').strip_suffix('%'));
    let scores: Vec<f64> = scores.map(|score| score.parse().unwrap()).collect();
    assert!(scores.len() >= 4 && scores[..4].iter().all(|&score| score < 1.0), "{quality}");
    assert_eq!(sandbox.run("./fast"), sandbox.run("./prog"));
    log
}

#[test]
fn llvm_bolt_takes_a_c_profile_whole() {
    // llvm-bolt gives up on a function with a position-independent jump table in a loop, whatever the profile.
    for compile in [
        "gcc -O2 -fno-jump-tables",
        "gcc -O2 -fno-pie -no-pie",
        "gcc -O0 -fno-pie -no-pie",
        "clang-19 -O2 -fno-pie -no-pie -fuse-ld=lld",
    ] {
        let sandbox = profiled(&format!("{compile} $F/orchard.c -Wl,-q -o prog"));
        let log = optimise(&sandbox, "-print-cfg -print-only=harvest");
        assert_has(&log, "Exec Count  : 1\n");
        assert_has(&log, "Exec Count : 90\n");
    }
}

#[test]
fn llvm_bolt_takes_a_cpp_profile_whole() {
    for compile in ["g++ -O2", "clang++-19 -O2 -fuse-ld=lld"] {
        let sandbox = profiled(&format!("{compile} $F/ledger.cpp -Wl,-q -o prog"));
        assert_has(&optimise(&sandbox, "-print-cfg -print-only=_ZN4bank4postERKNS_5EntryEi"), "Exec Count  : 500\n");
    }
}

#[test]
fn llvm_bolt_tells_static_twins_apart() {
    let sandbox = profiled(TWINS);
    assert_has(&optimise(&sandbox, "-print-cfg -print-only=twin/1"), "Exec Count  : 20\n");
    assert_has(&optimise(&sandbox, "-print-cfg -print-only=twin/2"), "Exec Count  : 10\n");
}

fn read(sandbox: &Sandbox, fdata: &str) -> Result<(Weights, Matches), ProfileError> {
    let (program, mut weights) = (sandbox.read("prog"), Weights::default());
    assert!(profile::is_fdata(fdata.as_bytes()));
    let elf = Elf::parse(&program).unwrap();
    let matches = weights.add_fdata(fdata.as_bytes(), &profile::symbols(&elf, None), &ProgramCode::new(&elf))?;
    Ok((weights, matches))
}

#[test]
fn llvm_bolts_own_profile_gives_the_weights_that_ours_does() {
    let sandbox = profiled(TWINS);
    let fdata = sandbox.run(&format!(
        "bolt-web-cli merge profiles -o ours.bwprof
         {BOLT} prog -instrument -instrumentation-file=$PWD/theirs.fdata -o theirs > /dev/null; ./theirs; cat theirs.fdata"
    ));
    let (theirs, matches) = read(&sandbox, &fdata).unwrap();
    assert_eq!((matches.missing, matches.misfits), (0, 0));
    let (mut sum, mut ours) = (Sum::default(), Weights::default());
    sum.add(&sandbox.read("ours.bwprof")).unwrap();
    ours.add_profile(&sum.profile());

    let second = sandbox.symbols("prog")["second"];
    assert_eq!((theirs.arrivals(second), ours.arrivals(second)), (10, 10));
    let calls: Vec<_> = theirs.leaving(second..second + 16).iter().collect();
    assert!(calls.len() == 1 && ours.edge(calls[0].from, calls[0].to) == calls[0].count, "{calls:?}");

    let untidy = format!("\u{feff}\n{}", fdata.replace('\n', "\r\n\r\n").trim_end());
    assert_eq!(read(&sandbox, &untidy).unwrap().0, theirs);
}

#[test]
fn samples_and_every_spelling_of_a_name_read() {
    let sandbox = profiled(TWINS);
    let main = sandbox.symbols("prog")["main"];
    let fdata = format!(
        "no_lbr cycles:u\n1 main 4 7\n1 __BOLT_FDE_FUNCat{main:x} 6 2\n1 twin/twins.c/2 0 1\n1 gone\\ away 0 5\n"
    );
    let (weights, matches) = read(&sandbox, &fdata).unwrap();
    assert_eq!((weights.block(main..main + 8), matches), (9, Matches { found: 2, missing: 1, misfits: 0 }));
    assert!(!weights.is_complete());

    let complaint = |fdata: &str| read(&sandbox, fdata).unwrap_err().to_string();
    assert_has(&complaint("1 main 0 1 main 4 0 1\n\n1 main zz 1 main 4 0 1"), "line 3: an offset");
    assert_has(&complaint("1 main 0 1 main 4 0"), "line 1: a branch has eight fields");
    assert_has(&complaint("1 gone 0 1 gone 4 0 1"), "none of the functions");
}
