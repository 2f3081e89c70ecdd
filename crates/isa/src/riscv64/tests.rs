use super::*;
use crate::load_store::testing::*;
use crate::testing::check_reach;
use crate::{
    BranchKind, Code, Decode, Dispatch, Emit, Flow, Memory, Operation, Original, Probe, Reference, TableIndex,
    TableLoad, Target, Traits,
};

const FEATURES: &str = "--mattr=+m,+a,+f,+d,+c,+v,+zba,+zbb,+zbs,+zcb,+zfh,+zfa,+zicond,+zvbb,+zicbom,+zabha,+zcmop";
const NAMES: &str =
    "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";

fn asm(source: &str) -> Vec<u8> {
    assemble(&["-triple=riscv64", FEATURES], source)
}

fn named(token: &str) -> Option<Registers> {
    NAMES.split(' ').position(|name| name == token).map(|number| encoding::set(Register(number as u8)))
}

/// What an instruction does to registers, going by LLVM's text alone.
fn use_of(line: &Line) -> Use {
    let is_any = |names: &str| names.split(' ').any(|name| name == line.mnemonic);
    let has_no_result = is_any("sb sh sw sd beq bne blt bge bltu bgeu c.beqz c.bnez c.jr c.jalr")
        || is_any("c.sb c.sh c.sw c.sd c.swsp c.sdsp")
        || line.mnemonic.starts_with("cbo.")
        || line.mnemonic.starts_with("prefetch.");
    let mut used = Use::default();
    for (position, token) in line.tokens().enumerate() {
        let set = if position == 0 && !has_no_result { &mut used.writes } else { &mut used.reads };
        *set |= named(token).unwrap_or_default();
    }
    if line.mnemonic.starts_with("c.") && !line.mnemonic.starts_with("c.l") && !is_any("c.mv c.addi4spn") {
        used.reads |= used.writes;
    }
    match line.mnemonic.as_str() {
        "c.jalr" => used.writes |= RA.into(),
        "ecall" => used = Use { reads: ARGUMENTS, writes: A0.into() },
        _ => {}
    }
    used
}

/// Checks every instruction that both know. Returns how many LLVM knows, how many of those we find plausible, and for
/// how many our sets are exact.
fn compare_with_llvm(code: &[u8]) -> [usize; 3] {
    let lines = llvm_listing("elf64-littleriscv", &[FEATURES, "-Mno-aliases"], code);
    let (mut plausible, mut tight) = (0, 0);
    for line in &lines {
        // Four bytes at most, so that no pair is taken as one.
        let bytes = &code[line.address as usize..code.len().min(line.address as usize + 4)];
        let Some(ours) = RiscV64::decode(bytes, line.address) else { continue };
        let mnemonic = line.mnemonic.as_str();
        assert_eq!(ours.length, if mnemonic.starts_with("c.") { 2 } else { 4 }, "{line:x?}");
        let is_direct = "jal c.j c.beqz c.bnez beq bne blt bge bltu bgeu".split(' ').any(|name| name == mnemonic);
        let next = if let Reference::Address(next) = ours.reference { Some(next) } else { None };
        assert_eq!(direct_target(&ours).or(next), is_direct.then(|| line.last_number()), "{line:x?}");
        let upper = || i64::from((line.last_number() as i32) << 12);
        match mnemonic {
            _ if line.operands.starts_with("zero") => {}
            "auipc" => assert_eq!(ours.reference, Reference::Upper(line.address.wrapping_add_signed(upper()))),
            "lui" | "c.lui" => assert_eq!(ours.reference, Reference::Constant(upper() as u64), "{line:x?}"),
            _ => assert_eq!(ours.traits.has(Traits::POSITION_DEPENDENT), next.is_some(), "{line:x?}"),
        }
        assert_eq!(ours.traits.has(Traits::LOAD_EXCLUSIVE), mnemonic.starts_with("lr."), "{line:x?}");
        assert_eq!(ours.traits.has(Traits::STORE_EXCLUSIVE), mnemonic.starts_with("sc."), "{line:x?}");
        let bytes = &bytes[..ours.length.into()];
        if let Operation::Load { from, .. } | Operation::Access(from) = RiscV64::operation(bytes, 0) {
            let sign = if from.displacement < 0 { "-" } else { "" };
            assert!(line.operands.contains(&format!(" {sign}{:#x}(", from.displacement.abs())), "{line:x?} {from:?}");
        }
        let theirs = use_of(line);
        check_registers(&ours, &theirs, line);
        plausible += usize::from(!ours.traits.has(Traits::IMPLAUSIBLE));
        tight += usize::from(is_tight(&ours, &theirs));
    }
    [lines.len(), plausible, tight]
}

#[test]
fn agrees_with_llvm_on_the_c_and_cpp_libraries() {
    let code = library_code("riscv64");
    let [known, plausible, tight] = compare_with_llvm(&code);
    assert!(known > code.len() / 4);
    assert_eq!(plausible, known);
    assert!(tight > known - known / 1000, "{tight} of {known}");
}

#[test]
fn agrees_with_llvm_on_every_compressed_instruction_and_on_random_words() {
    let parcels: Vec<u8> = (0..=u16::MAX).filter(|parcel| parcel & 3 != 3).flat_map(u16::to_le_bytes).collect();
    assert!(compare_with_llvm(&parcels)[0] > 45_000);
    let mut random = fastrand::Rng::with_seed(1);
    let words = std::iter::repeat_with(|| random.u32(..) | 3).filter(|word| word & 0x1f != 0x1f);
    let code: Vec<u8> = words.take(200_000).flat_map(u32::to_le_bytes).collect();
    assert!(compare_with_llvm(&code)[0] > 50_000);
}

#[test]
fn calls_and_returns_are_known_by_their_link_registers() {
    let decode = |source| RiscV64::decode(&asm(source), OLD).unwrap();
    let tail = decode("auipc t1, 1; jalr zero, -4(t1)");
    assert_eq!((tail.length, tail.flow, tail.kills), (8, Flow::Jump(OLD + 0xffc), T1.into()));
    let millicode = decode("auipc t1, 1; jalr t0, 8(t1)");
    assert_eq!((millicode.flow, millicode.kills), (Flow::Call(OLD + 0x1008), Registers::of(&[T0, T1])));
    assert!(decode("jalr t0, 0(a5)").reads.has_all(Registers::of(&[RA, T2, T6])));
    assert_eq!(decode("auipc t1, 1; jalr ra, 8(t2)").length, 4);
    assert_eq!(
        ["ret", "jr t0", "jr t1"].map(|source| decode(source).flow),
        [Flow::Return, Flow::Return, Flow::IndirectJump]
    );
    assert_eq!(decode("jal t0, 4").flow, Flow::Next);
    let stub = asm("auipc t3, 2; ld t3, -16(t3); jalr t1, t3; nop");
    assert_eq!((RiscV64::stub_slot(&stub, OLD), RiscV64::decode(&stub[8..], 0)), (Some((OLD + 0x1ff0, 12)), None));
}

#[test]
fn describes_the_arithmetic_of_jump_tables() {
    let memory = |base, index, shift, displacement| Memory { base, index, narrow_index: false, shift, displacement };
    let sum =
        |base, index, shift, displacement| Operation::Sum { to: A0, sum: memory(base, index, shift, displacement) };
    let extend = |base, bits, signed, shift| Operation::Extend { to: A0, base, from: A1, bits, signed, shift };
    for (source, expected) in [
        ("bltu a1, a0, 8", Operation::CompareRegisters(A1, A0)),
        ("li a0, 9", sum(None, None, 0, 9)),
        ("lui a0, 0x12", sum(None, None, 0, 0x12000)),
        ("auipc a0, 0xfffff", sum(None, None, 0, 0xf_f000)),
        ("addi a0, a1, -100", sum(Some(A1), None, 0, -100)),
        ("mv a0, a1", sum(Some(A1), None, 0, 0)),
        ("slli a0, a0, 2", sum(None, Some(A0), 2, 0)),
        ("add a0, a0, a1", sum(Some(A0), Some(A1), 0, 0)),
        ("sh2add a0, a1, t1", sum(Some(T1), Some(A1), 2, 0)),
        ("sh2add.uw a0, a1, t1", extend(Some(T1), 32, false, 2)),
        ("zext.w a0, a1", extend(None, 32, false, 0)),
        ("slli.uw a0, a1, 3", extend(None, 32, false, 3)),
        ("sext.w a0, a1", extend(None, 32, true, 0)),
        ("andi a0, a1, 7", Operation::Mask { to: A0, mask: 7 }),
        ("lw a0, 0(a1)", Operation::Load { to: A0, from: memory(Some(A1), None, 0, 0), width: 4, signed: true }),
        ("jr a0", Operation::JumpTo(A0)),
        ("addw a0, a0, a1", Operation::Other),
    ] {
        assert_eq!(RiscV64::operation(&asm(source), OLD), expected, "{source}");
    }
}

#[test]
fn every_branch_form_reaches_as_far_as_it_says() {
    let conditions = ["bnez a0, 8", "beqz t0, 8", "bltu a0, a1, 8"]
        .map(|source| BranchKind::If(RiscV64::condition(Original { address: 0, bytes: &asm(source) })));
    for kind in [BranchKind::Jump, BranchKind::Call(Some(RA)), BranchKind::Call(Some(T0))].into_iter().chain(conditions)
    {
        check_reach::<RiscV64>(kind, 2, T1, |bytes, address| {
            let first = RiscV64::decode(bytes, address).unwrap();
            let is_whole = usize::from(first.length) == bytes.len();
            match kind {
                BranchKind::If(condition) => {
                    let written = RiscV64::condition(Original { address, bytes });
                    assert_eq!(written, if is_whole { condition } else { branch::invert(condition) });
                }
                BranchKind::Call(link) => assert_eq!(first.kills, link.unwrap().into()),
                BranchKind::Jump => assert!(matches!(first.flow, Flow::Jump(_))),
            }
            if is_whole {
                return direct_target(&first).unwrap();
            }
            assert_eq!(first.flow, Flow::Branch(address + bytes.len() as u64));
            direct_target(&RiscV64::decode(&bytes[4..], address + 4).unwrap()).unwrap()
        });
    }
}

fn with_original(source: &str, write: impl FnOnce(&mut Code, Original)) -> String {
    emitted::<RiscV64>(false, |code| write(code, Original { address: OLD, bytes: &asm(source) }))
}

#[test]
fn moved_instructions_keep_their_values_and_calls_their_links() {
    assert_eq!(with_original("auipc a3, 2", RiscV64::relocate), "auipc a3,0xc0102; mv a3,a3");
    assert_eq!(with_original("jal t0, 4", RiscV64::relocate), "auipc t0,0xc0100; addi t0,t0,4");
    let call = |source, target| with_original(source, |code, it| RiscV64::call(code, it, target, dead(0)));
    assert_eq!(call("jal t0, 64", Target::Old(OLD + 0x804)), "auipc t0,0xc0101; jalr t0,-2044(t0)");
    assert_eq!(call("auipc ra, 1; jalr ra, 4(ra)", Target::Copy(0)), "jal 0x40020ff8");
}

#[test]
fn a_counter_is_one_atomic_addition_in_dead_registers_first() {
    let count = |free| emitted::<RiscV64>(false, |code| RiscV64::count(code, DATA, free));
    assert_eq!(count(dead(0b11 << 10)), "auipc a0,0x21; addi a0,a0,-8; li a1,1; amoadd.d zero,a1,(a0)");
    assert_eq!(
        count(dead(0b1_1111)),
        "addi sp,sp,-16; sd t1,0(sp); sd t3,8(sp); auipc t1,0x21; addi t1,t1,-14; li t3,1; amoadd.d zero,t3,(t1); \
         ld t1,0(sp); ld t3,8(sp); addi sp,sp,16"
    );
}

#[test]
fn a_spill_takes_four_bytes() {
    let spill = |code: &mut Code| assert_eq!(RiscV64::spill(code, Registers::NONE), T1);
    let bytes = crate::testing::linked::<RiscV64>(Default::default(), 0, crate::testing::NEAR, |_| 0, spill);
    assert_eq!(bytes, asm("c.addi sp, -16; c.sdsp t1, 0(sp)"));
}

#[test]
fn an_indirect_call_is_recorded_without_losing_its_target() {
    assert_eq!(
        with_original("jalr a0", |code, it| RiscV64::record_and_transfer(code, it, site(0x1801), dead(0b111 << 10))),
        "auipc a1,0x21; ld a1,-8(a1); bne a1,a0,0x4000001c; auipc a1,0x21; addi a1,a1,-20; li a2,1; \
         amoadd.d zero,a2,(a1); jalr a0; \
         addi sp,sp,-32; sd a0,0(sp); sd a1,8(sp); sd ra,16(sp); mv a1,a0; lui a0,0x2; addi a0,a0,-2047; \
         jal 0x40001000; ld a0,0(sp); ld a1,8(sp); ld ra,16(sp); addi sp,sp,32; j 0x4000001a"
    );
}

#[test]
fn a_cloned_table_is_read_behind_checks_of_bounds_and_alignment() {
    let text = with_original("jr a0", |code, original| {
        let load = TableLoad {
            index: TableIndex {
                variable: A0,
                narrow: false,
                shift: 0,
                first_address: Some(OLD),
                anchor: Some((A1, OLD)),
                width: 4,
            },
            entries: 7,
            is_jump: false,
            clone: Target::Table(0),
            miss: Some(code.label()),
            free: dead(1 << 12),
            spare: A0.into(),
        };
        let read = RiscV64::read_table(code, &load).unwrap();
        RiscV64::jump_to_entry(code, original, &load, read);
        code.bind(load.miss.unwrap());
    });
    assert_eq!(
        text,
        "addi sp,sp,-16; sd t1,0(sp); sub a2,a0,a1; li t1,28; bgeu a2,t1,0x4000002e; andi t1,a2,3; bnez t1,0x4000002e; \
         auipc t1,0x21; addi t1,t1,-30; add a2,a2,t1; lw a2,0(a2); add a0,a2,t1; ld t1,0(sp); addi sp,sp,16; jr a0; \
         ld t1,0(sp); addi sp,sp,16; j 0x4000002e"
    );
}
