use bolt_web_isa::aarch64::AArch64;
use bolt_web_isa::riscv64::RiscV64;
use bolt_web_isa::x86_64::X86_64;
use bolt_web_isa::{Decode, Flow};

use super::filters::{Callee, installs_filter};
use super::gaps::Evidence::{BetweenCode, Decodes, Known, Likely};
use super::gaps::{Candidate, Run, weigh};
use super::impossible::{Node, edges_without_table};
use super::labels::Verdict::{Entry, Ignore, Split, Stay, StayIfCode};
use super::labels::{Label, Outline, Place, RULES, judge};
use super::reentry::{Handler, room};
use super::rseq::{Descriptor, is_sequence};
use super::traps::{Sequel, is_stub, may_be_data};
use crate::image::PointerKind::{OwnAddress, Possible, Sure};

#[test]
fn labels() {
    let leaf = Outline { instructions: 31, calls: 0, labelled_calls: 0, has_lookups: false };
    let long_leaf = Outline { instructions: 32, ..leaf };
    let caller = Outline { calls: 1, ..leaf };
    let interpreter = |calls| Outline { calls, labelled_calls: 1, has_lookups: true, ..leaf };
    let after = |flow| Place::Block { after: Some(flow), is_joined: flow != Flow::IndirectCall };
    // A relocation points to an instruction in a small leaf with an FDE.
    let pointer = Label {
        address: 0x1234,
        kind: Sure,
        place: after(Flow::Next),
        is_computed: false,
        is_foreign: false,
        is_declared: true,
        is_entry: false,
        is_read_as_data: false,
        unit: leaf,
    };
    let number = Label { kind: Possible, ..pointer };
    let goto = Label { unit: interpreter(5), ..pointer };
    let returned = Label { place: after(Flow::IndirectCall), is_computed: true, unit: interpreter(4), ..pointer };
    let foreign = Label { is_foreign: true, is_computed: true, ..goto };
    let end = Label { place: Place::End, is_declared: false, ..pointer };
    let table = [
        ("a checked return address", returned, Stay),
        ("one that is also an entry", Label { is_entry: true, ..returned }, Stay),
        ("an interpreter's label after a call", Label { unit: interpreter(5), ..returned }, Ignore),
        ("a stored label after a call", Label { is_computed: false, ..returned }, Ignore),
        ("an instruction's own address after a call", Label { kind: OwnAddress, ..returned }, Ignore),
        ("an instruction's own address", Label { kind: OwnAddress, ..pointer }, Ignore),
        ("an entry", Label { is_entry: true, ..pointer }, Ignore),
        ("the end of a system call", Label { place: after(Flow::SystemCall), is_declared: false, ..goto }, Stay),
        ("a function after a call", Label { is_declared: false, ..returned }, Split),
        ("joined code with no bounds", Label { is_declared: false, ..pointer }, Entry),
        ("a label that another function knows", foreign, Entry),
        ("a round one", Label { address: 0x2000, ..foreign }, Entry),
        ("another function's number", Label { kind: Possible, address: 0x2800, ..foreign }, Entry),
        ("another function's round number", Label { kind: Possible, address: 0x2000, ..foreign }, Ignore),
        ("another function's data", Label { is_read_as_data: true, ..foreign }, Ignore),
        ("a computed goto's target", goto, Ignore),
        ("data", Label { is_read_as_data: true, ..pointer }, Ignore),
        ("a faulting instruction", pointer, Stay),
        ("one in a function that calls", Label { unit: caller, ..pointer }, Stay),
        ("a stored number in a small leaf", number, Stay),
        ("a stored number in a long leaf", Label { unit: long_leaf, ..number }, Entry),
        ("a computed number in a long leaf", Label { unit: long_leaf, is_computed: true, ..number }, Stay),
        ("a number in a function that calls", Label { unit: caller, ..number }, Entry),
        ("a round number", Label { address: 0x2000, ..number }, Entry),
        ("the end of a leaf", end, Stay),
        ("a round number at the end of a leaf", Label { kind: Possible, address: 0x2000, ..end }, Ignore),
        ("the end of a function that calls", Label { unit: caller, ..end }, Ignore),
        ("unreached bytes in a function", Label { place: Place::Unreached, ..pointer }, StayIfCode),
        ("unreached bytes after one", Label { place: Place::Unreached, ..end }, Ignore),
    ];
    for (name, label, verdict) in table {
        assert_eq!(judge(&label), verdict, "{name}");
    }
    for (dropped, _) in RULES.iter().enumerate() {
        let without = |label: &Label| {
            let mut others = RULES.iter().enumerate().filter(|&(index, _)| index != dropped);
            others.find(|(_, rule)| rule.0(label)).map_or(Ignore, |(_, rule)| rule.1)
        };
        assert!(table.iter().any(|(_, label, verdict)| without(label) != *verdict), "no row needs rule {dropped}");
    }
}

#[test]
fn gaps() {
    let routine = Candidate {
        start: 0x1010,
        instructions: 16,
        returns: true,
        calls_known_function: false,
        is_pointed_to: true,
        may_be_number: false,
    };
    let candidate = |letter| match letter {
        'R' => routine,
        's' => Candidate { instructions: 15, ..routine },
        'e' => Candidate { returns: false, ..routine },
        'u' => Candidate { is_pointed_to: false, ..routine },
        'p' => Candidate { start: 0x1018, ..routine },
        'c' => Candidate { calls_known_function: true, is_pointed_to: false, ..routine },
        'n' => Candidate { may_be_number: true, instructions: 2, ..routine },
        _ => unreachable!(),
    };
    let evidence = |letter| match letter {
        '.' => Decodes,
        'b' => BetweenCode,
        'L' => Likely,
        _ => unreachable!(),
    };
    // `|` is code beside the run. `R` is a routine; the others are short, endless, unreferenced, packed, a caller of a
    // known function, and perhaps a number.
    for (name, run, expected) in [
        ("a caller needs no neighbours", "c", "L"),
        ("between code", "|ss|", "bb"),
        ("after a function with unwind tables", "ss|", ".."),
        ("before zeros or data", "|ss", ".."),
        ("a caller is code for its neighbours", "scscs", ".LbL."),
        ("a small number", "|sns|", "b.b"),
        ("a row", "sRRRRRRRRRs|", ".bbbbbbbLLb"),
        ("a row before data", "RRRRRRRRs", "bbbbbbbL."),
        ("one too few", "RRRRRRR|", "......."),
        ("what is no routine does not count", "RRRRRRRseu|", ".........."),
        ("nor does it break the row", "RRRRseuRRRR", "bbbbbbbbbbL"),
        ("packed code does", "RRRRpRRRR|", "........."),
    ] {
        let candidates = run.trim_matches('|').chars().map(candidate).collect();
        let run = Run { follows_code: run.starts_with('|'), candidates, precedes_code: run.ends_with('|') };
        assert_eq!(weigh(&run), expected.chars().map(evidence).collect::<Vec<_>>(), "{name}");
    }
    for (evidence, alone, with_pointer) in
        [(Decodes, false, false), (BetweenCode, false, true), (Likely, true, true), (Known, true, true)]
    {
        assert_eq!((evidence.suffices(|| false), evidence.suffices(|| true)), (alone, with_pointer), "{evidence:?}");
    }
}

#[test]
fn impossible_entries() {
    // A letter for each block, of which the last jumps through the register. `S` is a switch that leaves junk in it,
    // and `j` another block that does. `A` and `B` load a table's address, and `.` and the entry `e` leave it alone.
    for (name, blocks, edges, expected) in [
        ("an impossible case", "SA.", &[(0, 1), (0, 2), (1, 2)][..], &[(0, 2)][..]),
        ("one that leads to an earlier block", "SA..", &[(0, 1), (0, 2), (1, 2), (2, 3)], &[(0, 2)]),
        ("junk by a plain branch", "jA.", &[(0, 1), (0, 2), (1, 2)], &[]),
        ("junk by both", "SjA.", &[(0, 1), (0, 2), (0, 3), (1, 3), (2, 3)], &[]),
        ("a caller may bring another table", "SAe", &[(0, 1), (0, 2), (1, 2)], &[]),
        ("two tables", "SAB.", &[(0, 1), (0, 2), (0, 3), (1, 3), (2, 3)], &[]),
        ("no table", "Sj.", &[(0, 1), (0, 2), (1, 2)], &[]),
    ] {
        let node = |letter| Node { is_entry: letter == 'e', is_switch: letter == 'S', ..Node::default() };
        let mut graph: Vec<Node> = blocks.chars().map(node).collect();
        for &(from, to) in edges {
            graph[from as usize].successors.push(to);
            graph[to as usize].predecessors.push(from);
        }
        let written_in = |block: u32| match blocks.as_bytes()[block as usize] {
            b'S' | b'j' => Some(None),
            table @ (b'A' | b'B') => Some(Some(table.into())),
            _ => None,
        };
        let found = edges_without_table(&graph, blocks.len() as u32 - 1, written_in);
        assert_eq!(found.unwrap_or_default(), expected, "{name}");
    }
}

#[test]
fn traps() {
    let unexplained = Sequel::default();
    for (name, makes_calls, instructions, sequel, is_data) in [
        ("a stub", false, 31, unexplained, true),
        ("a longer function", false, 32, unexplained, false),
        ("a function that calls", true, 3, unexplained, false),
        ("the next function", false, 3, Sequel { is_another_function: true, ..unexplained }, false),
        ("a breakpoint before a return", false, 3, Sequel { is_plain_return: true, ..unexplained }, false),
        ("a check that is branched over", false, 3, Sequel { is_branch_target: true, ..unexplained }, false),
        ("padding", false, 3, Sequel { is_filler: true, ..unexplained }, false),
    ] {
        assert_eq!(is_stub(makes_calls, [1, instructions - 1].into_iter()) && may_be_data(sequel), is_data, "{name}");
    }
}

#[test]
fn restartable_sequences() {
    let plain = Descriptor { version_and_flags: 0, length: 2, points_to_function: false };
    for (name, descriptor, expected) in [
        ("the shortest", plain, true),
        ("the longest, with all flags", Descriptor { version_and_flags: 7 << 32, length: 4095, ..plain }, true),
        ("too short", Descriptor { length: 1, ..plain }, false),
        ("too long", Descriptor { length: 4096, ..plain }, false),
        ("another version", Descriptor { version_and_flags: 1, ..plain }, false),
        ("an unknown flag", Descriptor { version_and_flags: 8 << 32, ..plain }, false),
        ("a table of callbacks", Descriptor { points_to_function: true, ..plain }, false),
    ] {
        assert_eq!(is_sequence(descriptor), expected, "{name}");
    }
}

#[test]
fn filters() {
    for (abi, prctl, seccomp) in [(X86_64::ABI, 157, 317), (AArch64::ABI, 167, 277), (RiscV64::ABI, 167, 277)] {
        let table = [
            ("PR_SET_SECCOMP", Callee::Prctl, &[22][..], &[][..], true),
            ("on one of two paths", Callee::Prctl, &[38, 22], &[], true),
            ("PR_GET_SECCOMP", Callee::Prctl, &[21], &[22], false),
            ("a wrapper's own argument", Callee::Prctl, &[], &[], false),
            ("seccomp", Callee::Syscall, &[seccomp], &[], true),
            ("prctl by number", Callee::Syscall, &[prctl], &[22], true),
            ("PR_SET_NAME by number", Callee::Syscall, &[prctl], &[15], false),
            ("another system call", Callee::Syscall, &[22], &[22], false),
            ("any system call", Callee::Syscall, &[], &[22], false),
        ];
        for (name, callee, first, second, expected) in table {
            assert_eq!(installs_filter(&abi, callee, first, second), expected, "{name}");
        }
    }
}

#[test]
fn room_at_labels() {
    let plain = Handler { size: 20, is_stored: true, unit_has_lookups: true, ..Handler::default() };
    let (caller, fixed) = (Handler { calls_function: true, ..plain }, Handler { fixed_head: Some(7), ..plain });
    for (name, handler, expected) in [
        ("a handler that could be copied", plain, 0),
        ("one whose copy nothing could jump to", Handler { unit_has_lookups: false, ..plain }, 20),
        ("one that calls", caller, 20),
        ("one that may hold a hidden label", Handler { unit_hides_labels: true, ..caller }, 0),
        ("a first instruction that cannot be copied", fixed, 7),
        ("the same among hidden labels", Handler { unit_hides_labels: true, ..fixed }, 7),
        ("what may be a table", Handler { is_stored: false, ..fixed }, 0),
    ] {
        assert_eq!(room(handler), expected, "{name}");
    }
}
