//! iced-x86 is the oracle here.

use iced_x86::{Decoder, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, RflagsBits};
use object::{Object, ObjectSection};

use super::*;
use crate::testing::check_reach;
use crate::{BranchKind, Condition, Decode, Flow, Operation, Reference, Traits};

fn iced(bytes: &[u8], address: u64) -> iced_x86::Instruction {
    Decoder::with_ip(64, bytes, address, 0).decode()
}

fn flags(bits: u32) -> Registers {
    let others = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::PF;
    Registers(u32::from(bits & RflagsBits::CF != 0) << 16 | u32::from(bits & others != 0) << 17)
}

/// Panics if we claim anything of the instruction that iced denies.
fn compare(bytes: &[u8], factory: &mut InstructionInfoFactory) {
    const AT: u64 = 0x10_0000;
    let (theirs, Some(ours)) = (iced(bytes, AT), X86_64::decode(bytes, AT)) else { return };
    if theirs.is_invalid() || theirs.is_privileged() || theirs.flow_control() == FlowControl::Exception {
        return;
    }
    let what = format!("{:02x?} {:?} {ours:?}", &bytes[..theirs.len()], theirs.code());
    assert_eq!(usize::from(ours.length), theirs.len(), "{what}");
    match (ours.flow, theirs.flow_control()) {
        (Flow::Jump(to), FlowControl::UnconditionalBranch)
        | (Flow::Branch(to), FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend)
        | (Flow::Call(to), FlowControl::Call) => assert_eq!(to, theirs.near_branch_target(), "{what}"),
        (Flow::Next, FlowControl::Next | FlowControl::XbeginXabortXend)
        | (Flow::IndirectJump, FlowControl::IndirectBranch)
        | (Flow::IndirectCall, FlowControl::IndirectCall)
        | (Flow::Return, FlowControl::Return) => {}
        (Flow::Next | Flow::SystemCall | Flow::Trap, FlowControl::Call | FlowControl::Interrupt) => return,
        _ => panic!("{what}"),
    }
    if theirs.is_ip_rel_memory_operand() && !matches!(theirs.mnemonic(), Mnemonic::Nop | Mnemonic::Reservednop) {
        let (Reference::Address(to) | Reference::Access(to)) = ours.reference else { panic!("{what}") };
        assert_eq!(to, theirs.ip_rel_memory_address(), "{what}");
        let field = encoding::modrm_position(bytes) + 1;
        assert_eq!(bytes[field..][..4], ((to.wrapping_sub(theirs.next_ip())) as u32).to_le_bytes(), "{what}");
    }

    let (mut reads, mut writes, mut kills) =
        (flags(theirs.rflags_read()), flags(theirs.rflags_modified()), Registers::NONE);
    for used in factory.info(&theirs).used_registers().iter().filter(|used| used.register().is_gpr()) {
        let register = Registers::from(Register(used.register().full_register().number() as u8)).without(RSP);
        match used.access() {
            OpAccess::Read | OpAccess::CondRead => reads |= register,
            OpAccess::Write if used.register().size() >= 4 => (writes, kills) = (writes | register, kills | register),
            OpAccess::Write | OpAccess::CondWrite => writes |= register,
            OpAccess::ReadWrite | OpAccess::ReadCondWrite => (reads, writes) = (reads | register, writes | register),
            _ => {}
        }
    }
    // iced has `sbb r, r` read its register, but it gives 0 or -1 by the carry alone.
    let register = theirs.op0_register();
    if theirs.mnemonic() == Mnemonic::Sbb && register == theirs.op1_register() && register.size() >= 4 {
        (reads, kills) = (reads & FLAGS, kills | writes & GENERAL);
    }
    kills |= flags(theirs.rflags_modified()) & !flags(!theirs.rflags_modified());
    // Clearing part of a register by xor is a read to us, and a write to iced; the reverse would be a fault.
    assert!(ours.reads.has_all(reads), "reads {reads:x?}: {what}");
    assert!(ours.writes.has_all(writes & GENERAL), "writes {writes:x?}: {what}");
    assert!(kills.has_all(ours.kills.without(RSP) & !ours.reads), "kills {kills:x?}: {what}");
}

#[test]
fn agrees_with_iced_on_all_of_the_c_library() {
    let mut factory = InstructionInfoFactory::new();
    for name in ["libc.so.6", "libm.so.6"] {
        let file = std::fs::read(format!("/usr/lib/x86_64-linux-gnu/{name}")).unwrap();
        let file = object::read::elf::ElfFile64::<object::Endianness>::parse(&*file).unwrap();
        let mut text = file.section_by_name(".text").unwrap().data().unwrap();
        while !text.is_empty() {
            let theirs = iced(text, 0);
            assert!(theirs.is_invalid() || X86_64::decode(text, 0).is_some(), "{:02x?}", &text[..theirs.len()]);
            compare(text, &mut factory);
            text = &text[theirs.len()..];
        }
    }
}

#[test]
fn what_yaxpeax_misreads_does_not_reach_the_analysis() {
    let samples: [(&[u8], &str); 6] = [
        (&[0x0f, 0xc8], "bswap eax"),
        (&[0xf3, 0x90], "pause"),
        (&[0xc4, 0xe2, 0xf1, 0xa9, 0xc2], "vfmadd213sd xmm0, xmm1, xmm2"),
        (&[0x66, 0x41, 0x0f, 0x6e, 0x57, 0x10], "movd xmm2, dword ptr [r15+0x10]"),
        (&[0xc5, 0xfb, 0x93, 0xc1], "kmovd eax, k1"),
        (&[0xc4, 0xe1, 0xf9, 0x98, 0xc1], "kortestd k0, k1"),
    ];
    for (bytes, text) in samples {
        assert_eq!(X86_64::disassemble(bytes, 0), (bytes.len(), text.to_owned()));
        compare(bytes, &mut InstructionInfoFactory::new());
        assert!(!X86_64::decode(bytes, 0).unwrap().traits.has(Traits::PADDING), "{text}");
        assert!(matches!(X86_64::operation(bytes, 0), Operation::Other | Operation::Access(_)), "{text}");
    }
}

#[test]
fn a_shift_by_32_sets_the_flags_only_if_it_is_wide() {
    let kills = |bytes: &[u8]| X86_64::decode(bytes, 0).unwrap().kills;
    assert_eq!(kills(&[0x48, 0xc1, 0xe8, 32]), FLAGS);
    assert_eq!(kills(&[0xc1, 0xe8, 32]), Registers::NONE);
    assert_eq!(kills(&[0x48, 0xc1, 0xe8, 64]), Registers::NONE);
}

#[test]
fn agrees_with_iced_on_random_bytes() {
    let (mut random, mut factory) = (fastrand::Rng::with_seed(1), InstructionInfoFactory::new());
    let starts: [&[u8]; 10] = [
        &[],
        &[0x48],
        &[0x0f],
        &[0x66, 0x0f],
        &[0xf3, 0x4d, 0x0f],
        &[0x66, 0x0f, 0x38],
        &[0x66, 0x0f, 0x3a],
        &[0xc4],
        &[0xc5],
        &[0x62],
    ];
    for start in starts.iter().cycle().take(500_000) {
        let mut bytes = [0; 16];
        random.fill(&mut bytes);
        bytes[..start.len()].copy_from_slice(start);
        compare(&bytes, &mut factory);
    }
}

#[test]
fn every_branch_form_reaches_as_far_as_it_says() {
    let conditions = [0x74, 0xe2, 0xe3, 0x67e3, 0xc7].map(|opcode| BranchKind::If(Condition(opcode)));
    for kind in [BranchKind::Jump, BranchKind::Call(None)].into_iter().chain(conditions) {
        check_reach::<X86_64>(kind, 1, R11, |bytes, address| {
            let first = iced(bytes, address);
            if first.len() == bytes.len() {
                return first.near_branch_target();
            }
            let (skip, hop) = (iced(&bytes[first.len()..], first.next_ip()), first.near_branch_target());
            assert_eq!(skip.near_branch_target(), address + bytes.len() as u64);
            iced(&bytes[(hop - address) as usize..], hop).near_branch_target()
        });
    }
}
