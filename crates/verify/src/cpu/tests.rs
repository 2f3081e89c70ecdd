//! Whatever the rewriter's decoders accept, which rest on yaxpeax and disc-v, these must read in the same way.

use bolt_web_isa::{self as isa, Decode, Reference, Traits};

use super::*;

const ADDRESS: u64 = 0x40_1000;

/// Says whether the rewriter takes `bytes` for an instruction.
fn compare<C: Cpu, D: Decode>(bytes: &[u8]) -> bool {
    let Some(theirs) = D::decode(bytes, ADDRESS) else { return false };
    let shown = &bytes[..theirs.length.into()];
    let ours = C::decode(bytes, ADDRESS).unwrap_or_else(|| panic!("{shown:02x?} is not decoded"));
    let is_same = match (theirs.flow, theirs.reference) {
        (isa::Flow::Jump(target), _) => (ours.flow(), ours.target) == (Flow::Jump, target),
        (isa::Flow::Branch(target), _) => (ours.flow(), ours.target) == (Flow::Branch, target),
        (isa::Flow::Call(target), _) => (ours.flow(), ours.target) == (Flow::Call, target),
        (isa::Flow::IndirectCall, _) => ours.flow() == Flow::IndirectCall,
        (isa::Flow::IndirectJump | isa::Flow::Return, _) => ours.flow() == Flow::IndirectJump,
        (isa::Flow::SystemCall | isa::Flow::Trap, _) => ours.flow() == Flow::Trap,
        (_, Reference::Address(target) | Reference::Access(target) | Reference::Upper(target))
            if theirs.traits.has(Traits::POSITION_DEPENDENT) =>
        {
            matches!(ours.flow(), Flow::Relative | Flow::Call) && ours.target == target
        }
        _ if theirs.traits.has(Traits::PADDING) => ours.flow() == Flow::Idle,
        _ => matches!(ours.flow(), Flow::Next | Flow::Idle | Flow::Trap),
    };
    assert!(is_same && ours.length() == theirs.length, "{shown:02x?}: {ours:x?}, but {theirs:x?}");
    assert!(!theirs.traits.has(Traits::LANDING_PAD) || C::landing_pad(bytes) != 0, "{shown:02x?}");
    true
}

fn compare_many<C: Cpu, D: Decode>(front: impl Fn(&mut fastrand::Rng) -> Vec<u8>) {
    let mut random = fastrand::Rng::with_seed(1);
    let accepted = (0..400_000).filter(|_| {
        let mut bytes = [0; 40];
        random.fill(&mut bytes);
        let front = front(&mut random);
        bytes[..front.len()].copy_from_slice(&front);
        compare::<C, D>(&bytes[..if random.bool() { 40 } else { 15 }])
    });
    assert!(accepted.count() > 100_000);
}

#[test]
fn x86_64_agrees_with_the_rewriter() {
    const PREFIXES: [u8; 12] = [0x66, 0x67, 0xf2, 0xf3, 0xf0, 0x2e, 0x3e, 0x64, 0x65, 0x48, 0x41, 0x4c];
    const ESCAPES: [&[u8]; 10] =
        [&[], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a], &[0xc5], &[0xc4], &[0x62], &[0x8f]];
    compare_many::<X86_64, isa::X86_64>(|random| {
        let mut front: Vec<u8> = (0..random.usize(..4)).map(|_| PREFIXES[random.usize(..12)]).collect();
        front.extend(ESCAPES[random.usize(..10)]);
        front
    });
}

#[test]
fn aarch64_agrees_with_the_rewriter() {
    compare_many::<AArch64, isa::AArch64>(|random| {
        let hint = 0xd503_201f | random.u32(..128) << 5;
        let through_register = 0xd61f_0000 | random.u32(..) & 0x0160_0fe0;
        [hint, through_register].get(random.usize(..20)).map_or(Vec::new(), |word| word.to_le_bytes().into())
    });
}

#[test]
fn riscv64_agrees_with_the_rewriter() {
    compare_many::<RiscV64, isa::RiscV64>(|random| {
        let register = random.u32(..32);
        let pair =
            [random.u32(..) & !0xfff | register << 7 | 0x17, random.u32(..) & 0xfff0_0f80 | register << 15 | 0x67];
        if random.usize(..20) == 0 { pair.map(u32::to_le_bytes).concat() } else { Vec::new() }
    });
}
