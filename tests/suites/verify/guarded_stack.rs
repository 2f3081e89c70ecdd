//! AArch64's Guarded Control Stack, under which a `ret` may only return. qemu has none, so these tests read the code.

use bolt_web_elf::Elf;
use bolt_web_format::Mode;
use bolt_web_rewrite::{Error, Options, Outcome, Selection, Warning};
use bolt_web_tests::{Sandbox, sandbox};
use bolt_web_verify::Problem;

/// The bits of the feature property: BTI, PAC and GCS.
const ALL_FEATURES: u8 = 7;
/// A jump through x16, the only kind that may land on the `bti c` of its cases.
const THROUGH_X16: &str = r#"
    .globl through; .type through, %function; through: .cfi_startproc
        bti c; and x0, x0, 3; adrp x1, table; add x1, x1, :lo12:table
        ldrsw x2, [x1, x0, lsl 2]; add x16, x1, x2; br x16
    1:  bti c; mov x1, 0; mov x2, 0; mov x0, 1; ret
    2:  bti c; mov x1, 0; mov x2, 0; mov x0, 2; ret; .cfi_endproc; .size through, . - through
    .section .rodata; .balign 4; table: .long 1b - table, 2b - table, 1b - table, 2b - table
    .section .note.gnu.property, "a"; .balign 8; .long 4, 16, 5; .asciz "GNU"; .long 0xc0000000, 4, 3, 0
"#;

/// Older compilers do not know the GCS bit, so it is set here.
fn instrument(sandbox: &Sandbox, flags: &str, mode: Mode) -> (Vec<u8>, Outcome) {
    sandbox.write("through.s", THROUGH_X16);
    sandbox.run(&format!(
        "aarch64-linux-gnu-gcc -O2 -static -nostdlib -mbranch-protection=standard -z noexecstack -DTHROUGH {flags} \
         $TESTS/suites/rewrite/cross/guarded.c through.s -o old; cp old new"
    ));
    let mut old = sandbox.read("old");
    let bits = Elf::parse(&old).unwrap().features().unwrap().offset;
    old[bits.0 as usize] = ALL_FEATURES;
    let options =
        Options { mode, atomic: false, is_loaded_by_glibc: false, name: "old", select: &|_, _| Selection::Asked };
    let outcome = bolt_web_rewrite::instrument(&Elf::parse(&old).unwrap(), &options, &|_, _, _| ()).unwrap().outcome;
    sandbox.write("new", &outcome.bytes);
    let status = |program: &str| sandbox.run(&format!("qemu-aarch64 -cpu max ./{program} || echo $?"));
    assert!(status("old") == status("new") && status("old") != "132\n", "{flags} {mode:?}");
    assert!(outcome.functions.iter().all(|function| function.stay.is_none()));
    (old, outcome)
}

fn is_marked(sandbox: &Sandbox) -> bool {
    let notes = sandbox.run("llvm-readelf-19 -n new");
    assert!(notes.contains("BTI"), "{notes}");
    notes.contains("GCS")
}

fn jumps_by_returning(sandbox: &Sandbox) -> bool {
    sandbox.run("llvm-objdump-19 -d new").contains("\tret\tx")
}

#[test]
fn a_marked_file_has_no_jump_by_return() {
    let sandbox = sandbox!();
    // Near branches still reach over 126 MB.
    for flags in ["", "-DFAR=126"] {
        for mode in [Mode::Edges, Mode::Calls, Mode::Trace] {
            let (_, outcome) = instrument(&sandbox, flags, mode);
            assert!(is_marked(&sandbox) && !jumps_by_returning(&sandbox), "{flags} {mode:?}");
            assert!(!outcome.warnings.contains(&Warning::NoGuardedStack));
        }
    }
}

#[test]
fn a_file_that_needs_far_branches_loses_the_mark() {
    let sandbox = sandbox!();
    let (old, mut outcome) = instrument(&sandbox, "-DFAR=200", Mode::Edges);
    assert!(!is_marked(&sandbox) && jumps_by_returning(&sandbox));
    assert!(outcome.warnings.contains(&Warning::NoGuardedStack));

    let bits = Elf::parse(&outcome.bytes).unwrap().features().unwrap().offset;
    for (value, problem) in [(ALL_FEATURES, Problem::GuardedStack), (0, Problem::Changed)] {
        outcome.bytes[bits.0 as usize] = value;
        let verdict = outcome.verify(&Elf::parse(&old).unwrap());
        assert!(matches!(&verdict, Err(Error::Unverified { fault, .. }) if fault.problem == problem), "{verdict:?}");
    }
}
