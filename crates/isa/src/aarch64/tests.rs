use super::*;
use crate::load_store::testing::*;
use crate::load_store::words;
use crate::testing::check_reach;
use crate::{
    BranchKind, Code, Decode, Dispatch, Emit, Flow, Free, LookupRange, Memory, Operation, Original, Probe, Reference,
    TableIndex, TableLoad, Target, Traits,
};

fn asm(source: &str) -> Vec<u8> {
    assemble(&["-triple=aarch64", "-mattr=+v9.4a,+sve,+sme"], source)
}

fn named(token: &str) -> Option<Registers> {
    let number = token.strip_prefix(['x', 'w'])?;
    if number == "zr" { Some(Registers::NONE) } else { Some(Register(number.parse().ok()?).into()) }
}

/// What an instruction does to registers, going by LLVM's text alone.
fn use_of(line: &Line) -> Use {
    let mnemonic = line.mnemonic.as_str();
    let is = |names: &str| names.split(' ').any(|name| name == mnemonic);
    let starts = |prefixes: &str| prefixes.split(' ').any(|prefix| mnemonic.starts_with(prefix));
    let registers = |text: &str| {
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(named).fold(Registers::NONE, |all, one| all | one)
    };
    let (data, address) = line.operands.split_once(" [").unwrap_or((&line.operands, ""));
    let data = if data.starts_with('[') { "" } else { data };
    let address = if data.is_empty() { &line.operands } else { address };
    let results = match () {
        () if starts("ldadd ldclr ldeor ldset ldsmax ldsmin ldumax ldumin swp") => 1..2,
        () if starts("ldp ldnp ldxp ldaxp casp") => 0..2,
        () if starts("stx stlx") => 0..1,
        () if starts("st cmp cmn tst ccm cb tb br blr ret msr sys dc ic at tlbi rmif setf prf rprf wf cterm") => 0..0,
        () => 0..1,
    };
    let mut used = Use { reads: registers(address), writes: Registers::NONE };
    for (position, operand) in data.split(',').enumerate() {
        let is_result = results.contains(&position) && !operand.contains('[');
        *(if is_result { &mut used.writes } else { &mut used.reads }) |= registers(operand);
    }
    if starts("movk bf cas pac aut xpac") && !is("pacga") && !starts("bfm") {
        used.reads |= used.writes;
    }
    if address.ends_with('!') || address.contains("],") {
        used.writes |= registers(address.split([',', ']']).next().unwrap());
    }
    if starts("b. bc. cs cinc cinv cneg ccm fccm fcsel adc sbc ngc rmif setf")
        && !line.mnemonic.ends_with(".al")
        && !line.mnemonic.ends_with(".nv")
        || line.operands.ends_with(", NZCV")
    {
        used.reads |= FLAGS;
    }
    let is_scalar = !line.operands.starts_with(['v', 'p', 'z']);
    if is_scalar && is("cmp cmn tst ccmp ccmn fcmp fcmpe fccmp fccmpe adds subs ands bics negs adcs sbcs ngcs subps")
        || is("fjcvtzs rmif setf8 setf16")
        || line.operands.starts_with("NZCV")
    {
        used.writes |= FLAGS;
    }
    match mnemonic {
        "bl" => used.writes |= LINK.into(),
        _ if starts("blr") => used.writes |= LINK.into(),
        "svc" => used = Use { reads: span(0, 8), writes: span(0, 0) },
        _ if starts("ret") && line.operands.is_empty() => used.reads |= LINK.into(),
        "xpaclri" | "paciasp" | "autiasp" => used = Use { reads: LINK.into(), writes: LINK.into() },
        _ => {}
    }
    used
}

/// Checks every instruction that both know. Returns how many LLVM knows, how many of those we find plausible, and for
/// how many our sets are exact.
fn compare_with_llvm(code: &[u8]) -> [usize; 3] {
    let lines = llvm_listing("elf64-littleaarch64", &[], code);
    let (mut plausible, mut tight) = (0, 0);
    for line in &lines {
        let Some(ours) = AArch64::decode(&code[line.address as usize..], line.address) else { continue };
        let mnemonic = line.mnemonic.split('.').next().unwrap();
        assert!(!mnemonic.ends_with("ppc"), "{line:x?}");
        let is_literal = matches!(mnemonic, "ldr" | "ldrsw" | "prfm") && !line.operands.contains('[');
        let is_relative = is_literal
            || ["b", "bc", "bl", "cbz", "cbnz", "tbz", "tbnz"].contains(&mnemonic)
            || mnemonic.starts_with("adr") && !line.operands.starts_with(['z']) && !line.operands.starts_with("xzr");
        let referred = match ours.reference {
            Reference::Address(to) | Reference::Access(to) | Reference::Upper(to) => Some(to),
            _ => None,
        };
        assert_eq!(referred.is_some(), ours.traits.has(Traits::POSITION_DEPENDENT), "{line:x?}");
        assert_eq!(direct_target(&ours).or(referred), is_relative.then(|| line.last_number()), "{line:x?}");
        let exclusive = |prefixes: [&str; 2]| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix));
        assert_eq!(ours.traits.has(Traits::LOAD_EXCLUSIVE), exclusive(["ldx", "ldax"]), "{line:x?}");
        let ends_sequence = exclusive(["stx", "stlx"]) || mnemonic == "clrex";
        assert_eq!(ours.traits.has(Traits::STORE_EXCLUSIVE), ends_sequence, "{line:x?}");
        let theirs = use_of(line);
        check_registers(&ours, &theirs, line);
        plausible += usize::from(!ours.traits.has(Traits::IMPLAUSIBLE));
        tight += usize::from(is_tight(&ours, &theirs));
    }
    [lines.len(), plausible, tight]
}

#[test]
fn agrees_with_llvm_on_the_c_and_cpp_libraries() {
    let code = library_code("aarch64");
    let [known, plausible, tight] = compare_with_llvm(&code);
    assert_eq!((known, plausible), (code.len() / 4, known));
    assert!(tight > known - known / 1000, "{tight} of {known}");
}

#[test]
fn agrees_with_llvm_on_random_words() {
    let mut code = vec![0; 1 << 21];
    fastrand::Rng::with_seed(1).fill(&mut code);
    let [known, ..] = compare_with_llvm(&code);
    assert!(known > code.len() / 16);
    for word in code.chunks(4) {
        AArch64::disassemble(word, 0);
        AArch64::operation(word, 0);
    }
}

#[test]
fn new_extensions_move_unless_they_read_the_program_counter() {
    let code = asm("ld1b z0.b, p0/z, [x1, x2]; zero {za}; cpyfp [x0]!, [x1]!, x2!; abs x0, x1; smax x0, x1, #3");
    for word in code.chunks(4) {
        assert_eq!(AArch64::decode(word, 0).unwrap().traits, Traits::NONE);
    }
    // `cbgt`, `paciasppc`, `autiasppc`, `retaasppc`, `pacm`, and a word of no group.
    for word in [0xf401_0040_u32, 0xdac1_a3fe, 0xf380_003f, 0x5500_003f, 0xd503_24ff, 0x0200_0000] {
        assert_eq!(AArch64::decode(&word.to_le_bytes(), 0), None, "{word:#x}");
    }
    let zero = AArch64::decode(&[0; 4], 0).unwrap();
    assert_eq!((zero.flow, zero.traits), (Flow::Trap, Traits::PADDING));
}

#[test]
fn describes_the_arithmetic_of_jump_tables() {
    let r = Register;
    let indexed = |base, index, narrow_index, shift| Memory {
        base: Some(r(base)),
        index: Some(r(index)),
        narrow_index,
        shift,
        displacement: 0,
    };
    let constant = |value| Operation::Sum { to: r(1), sum: Memory { displacement: value, ..Memory::default() } };
    let load = |from, width, signed| Operation::Load { to: r(0), from, width, signed };
    let extend = |base, bits, signed, shift| Operation::Extend { to: r(0), base, from: r(2), bits, signed, shift };
    let cases = [
        ("cmp w3, #17", Operation::Compare { register: r(3), with: 17 }),
        ("adr x1, #8", constant(0x1238)),
        ("adrp x1, #4096", constant(0x2000)),
        ("mov w1, #-2", constant(0xffff_fffe)),
        ("mov x1, #220", constant(220)),
        ("ldrb w0, [x1, w2, uxtw]", load(indexed(1, 2, true, 0), 1, false)),
        ("ldrh w0, [x1, w2, uxtw #1]", load(indexed(1, 2, true, 1), 2, false)),
        ("ldrsw x0, [x1, x2, lsl #2]", load(indexed(1, 2, false, 2), 4, true)),
        ("ldr x0, [x1, w2, sxtw #3]", load(indexed(1, 2, true, 3), 8, false)),
        ("ldrsb w0, [x1, x2]", Operation::Access(indexed(1, 2, false, 0))),
        ("add x0, x1, w2, sxtb #2", extend(Some(r(1)), 8, true, 2)),
        ("add x0, x1, x2, lsl #2", Operation::Sum { to: r(0), sum: indexed(1, 2, false, 2) }),
        ("mov w0, w2", extend(None, 32, false, 0)),
        ("sbfiz x0, x2, #3, #32", extend(None, 32, true, 3)),
        ("lsl w0, w2, #3", extend(None, 29, false, 3)),
        ("and w0, w2, #0x1c", Operation::Mask { to: r(0), mask: 0x1c }),
        ("and x0, x2, #0xf0f0f0f0f0f0f0f0", Operation::Mask { to: r(0), mask: 0xf0f0_f0f0_f0f0_f0f0 }),
        ("ubfx x0, x2, #4, #3", Operation::Mask { to: r(0), mask: 7 }),
        ("br x4", Operation::JumpTo(r(4))),
        ("add w0, w1, #1", Operation::Other),
        ("ldr x0, [x1], #8", Operation::Other),
        ("ldr x0, [sp, #8]", Operation::Other),
    ];
    let code = asm(&cases.map(|(source, _)| source).join(";"));
    for ((source, expected), word) in cases.into_iter().zip(code.chunks(4)) {
        assert_eq!(AArch64::operation(word, 0x1230), expected, "{source}");
    }
}

#[test]
fn finds_the_slot_of_a_plt_stub() {
    let stub = asm("bti c; adrp x16, #8192; ldr x17, [x16, #24]; add x16, x16, #24; br x17");
    assert_eq!(AArch64::stub_slot(&stub, 0xffc), Some((0x3018, 20)));
    assert_eq!(AArch64::stub_slot(&stub[4..], 0), Some((0x2018, 16)));
    assert_eq!(AArch64::stub_slot(&stub[8..], 0), None);
}

#[test]
fn every_branch_form_reaches_as_far_as_it_says() {
    let originals = asm("b.hi #8; cbz w3, #8; tbnz x4, #40, #8");
    let conditions = originals.chunks(4).map(|bytes| AArch64::condition(Original { address: 0, bytes }));
    let kinds = [BranchKind::Jump, branch::CALL, branch::GUARDED_CALL];
    for kind in kinds.into_iter().chain(conditions.map(BranchKind::If)) {
        check_reach::<AArch64>(kind, 4, X17, |bytes, address| {
            let lines = listing::<AArch64>(bytes, address);
            let number = |line: &str| u64::from_str_radix(line.rsplit_once("0x").map_or("0", |it| it.1), 16).unwrap();
            if let BranchKind::If(condition) = kind {
                let first = AArch64::condition(Original { address, bytes });
                assert_eq!(first, if lines.len() == 1 { condition } else { branch::invert(condition) });
            }
            if lines.len().is_multiple_of(2) {
                assert_eq!(number(&lines[0]), address + bytes.len() as u64, "{lines:?}");
            }
            match &lines[..] {
                [.., page, offset, _] => number(page) + number(offset),
                _ => number(lines.last().unwrap()),
            }
        });
    }
}

fn with_original(guarded: bool, source: &str, write: impl FnOnce(&mut Code, Original)) -> String {
    emitted::<AArch64>(guarded, |code| write(code, Original { address: OLD, bytes: &asm(source) }))
}

#[test]
fn moved_instructions_keep_their_values() {
    for (source, expected) in [
        ("adr x3, #-3", "adrp x3, 0xff000; add x3, x3, #0xffd"),
        ("adrp x3, #8192", "adrp x3, 0x102000; nop"),
        ("bl #4", "adrp x30, 0x100000; add x30, x30, #0x4"),
        ("ldr x1, #16", "adrp x1, 0x100000; ldr x1, [x1, #0x10]"),
        ("ldr x1, #20", "adrp x1, 0x100000; add x1, x1, #0x14; ldr x1, [x1]"),
        ("ldrsw x1, #20", "adrp x1, 0x100000; ldrsw x1, [x1, #0x14]"),
        ("ldr q1, #32", "str x16, [sp, #-0x10]!; adrp x16, 0x100000; ldr q1, [x16, #0x20]; ldr x16, [sp], #0x10"),
    ] {
        assert_eq!(with_original(false, source, AArch64::relocate), expected);
    }
}

#[test]
fn guarded_far_branches_need_no_branch_mark() {
    let far = Target::Old(OLD + 8);
    let call = |guarded| with_original(guarded, "bl #8", |code, it| AArch64::call(code, it, far, dead(1 << 9)));
    assert_eq!(call(false), "adrp x30, 0x100000; add x30, x30, #0x8; blr x30");
    assert_eq!(call(true), "adr x30, 0x40000010; adrp x9, 0x100000; add x9, x9, #0x8; ret x9");
    let jump = emitted::<AArch64>(true, |code| code.branch(BranchKind::Jump, far, Some(X16)));
    assert_eq!(jump, "adrp x16, 0x100000; add x16, x16, #0x8; ret x16");
    for (source, pad) in [("paciasp", "bti c"), ("pacibsp", "bti c"), ("bti j", "bti j"), ("bti jc", "bti jc")] {
        assert!(AArch64::decode(&asm(source), 0).unwrap().traits.has(Traits::BRANCH_MARK));
        assert_eq!(AArch64::branch_mark(Original { address: 0, bytes: &asm(source) }), asm(pad));
    }
}

#[test]
fn a_counter_is_an_exclusive_loop_in_dead_registers_first() {
    let count = |free| emitted::<AArch64>(false, |code| AArch64::count(code, DATA, free));
    assert_eq!(
        count(dead(0b1110)),
        "adrp x1, 0x40020000; add x1, x1, #0xff8; ldxr x2, [x1]; add x2, x2, #0x1; stxr w3, x2, [x1]; cbnz w3, 0x40000008"
    );
    assert_eq!(
        count(Free { dead: Registers(1 << 5 | 1 << 18 | 1 << 30), keep: X16.into(), ..Free::default() }),
        "stp x17, x15, [sp, #-0x10]!; adrp x5, 0x40020000; add x5, x5, #0xff8; ldxr x17, [x5]; add x17, x17, #0x1; \
         stxr w15, x17, [x5]; cbnz w15, 0x4000000c; ldp x17, x15, [sp], #0x10"
    );
}

#[test]
fn an_indirect_call_is_recorded_without_losing_its_target() {
    assert_eq!(
        with_original(false, "blr x0", |code, it| AArch64::record_and_transfer(code, it, site(0x12345), dead(0b1111))),
        "adrp x1, 0x40020000; ldr x1, [x1, #0xff8]; eor x1, x1, x0; cbnz x1, 0x4000002c; \
         adrp x1, 0x40020000; add x1, x1, #0xff8; ldxr x2, [x1]; add x2, x2, #0x1; stxr w3, x2, [x1]; \
         cbnz w3, 0x40000018; blr x0; \
         stp x0, x1, [sp, #-0x20]!; stp x16, x30, [sp, #0x10]; add x1, x0, #0x0; mov w0, #0x2345; \
         movk w0, #0x1, lsl #16; bl 0x40001000; ldp x16, x30, [sp, #0x10]; ldp x0, x1, [sp], #0x20; b 0x40000028"
    );
}

#[test]
fn no_probe_touches_the_flags_or_the_platform_register() {
    let jump = asm("br x16");
    let original = Original { address: OLD, bytes: &jump };
    for free in [dead(0), dead(!0)] {
        let text = emitted::<AArch64>(true, |code| {
            AArch64::check_attached(code, free);
            AArch64::call_if_set(code, DATA, crate::RuntimeSymbol::Event, 70_000 << 2 | 1, free);
            AArch64::record_and_transfer(code, original, site(1), free);
            let range = LookupRange { start: OLD, length: 0x5000, table: Target::Table(0) };
            AArch64::look_up(code, original, &[range, range], free, |code, lent| AArch64::count_with(code, DATA, lent));
            AArch64::arrive(code, free);
        });
        assert!(text.contains("bti j; ldp"), "{text}");
        let code = asm(&text.split("; ").filter(|line| !line.contains("0x400")).collect::<Vec<_>>().join(";"));
        for word in words(&code) {
            let writes = AArch64::decode(&word.to_le_bytes(), 0).unwrap().writes;
            assert!(!writes.has_any(FLAGS.with(Register(18))), "{text}");
        }
    }
}

#[test]
fn a_cloned_table_is_read_behind_a_bounds_check() {
    let text = with_original(true, "br x0", |code, original| {
        let load = TableLoad {
            index: TableIndex {
                variable: Register(0),
                narrow: true,
                shift: 1,
                first_address: None,
                anchor: None,
                width: 2,
            },
            entries: 40,
            is_jump: false,
            clone: Target::Table(0),
            miss: Some(code.label()),
            free: dead(0b1100),
            spare: Registers(1),
        };
        let read = AArch64::read_table(code, &load).unwrap();
        AArch64::jump_to_entry(code, original, &load, read);
        code.bind(load.miss.unwrap());
    });
    assert_eq!(
        text,
        "ubfx x2, x0, #0x0, #0x20; sub x3, x2, #0x28; bic x3, x3, x2; tbz x3, #0x3f, 0x40000024; adrp x3, 0x40020000; \
         add x3, x3, #0xff8; ldrsw x2, [x3, x2, lsl #2]; add x0, x2, x3; br x0"
    );
}
