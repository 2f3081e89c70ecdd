//! Whatever the rewriter's decoders accept, which rest on yaxpeax and disc-v, these must read in the same way.

use bolt_web_isa::{
    self as isa, Code, Decode, Distances, Environment, Isa, Original, Reference, Section, Target, Traits,
};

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
    assert!(!theirs.traits.has(Traits::BRANCH_MARK) || C::branch_mark(bytes) != 0, "{shown:02x?}");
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
    compare_many::<X86_64, isa::x86_64::X86_64>(|random| {
        let mut front: Vec<u8> = (0..random.usize(..4)).map(|_| PREFIXES[random.usize(..12)]).collect();
        front.extend(ESCAPES[random.usize(..10)]);
        front
    });
}

#[test]
fn aarch64_agrees_with_the_rewriter() {
    compare_many::<AArch64, isa::aarch64::AArch64>(|random| {
        let hint = 0xd503_201f | random.u32(..128) << 5;
        let through_register = 0xd61f_0000 | random.u32(..) & 0x0160_0fe0;
        [hint, through_register].get(random.usize(..20)).map_or(Vec::new(), |word| word.to_le_bytes().into())
    });
}

#[test]
fn riscv64_agrees_with_the_rewriter() {
    compare_many::<RiscV64, isa::riscv64::RiscV64>(|random| {
        let register = random.u32(..32);
        let pair =
            [random.u32(..) & !0xfff | register << 7 | 0x17, random.u32(..) & 0xfff0_0f80 | register << 15 | 0x67];
        if random.usize(..20) == 0 { pair.map(u32::to_le_bytes).concat() } else { Vec::new() }
    });
}

/// Moves each of `originals` as the rewriter does. The result must pass, and must not with any one bit flipped.
fn restate<C: Cpu, I: Isa>(originals: &[&[u8]]) {
    const MOVED: u64 = 0x73_5004;
    for &bytes in originals {
        let mut code = Code::new(Environment::default());
        code.add_part(Section::Main);
        I::relocate(&mut code, Original { address: ADDRESS, bytes });
        let mut moved = code.assemble::<I>(Distances { to_old: 1 << 24, to_new: 0 }).unwrap();
        let value = |target| if let Target::Old(address) = target { address } else { unreachable!() };
        moved.link::<I>([isa::NewAddress(MOVED); 2], Environment::default(), value).unwrap();
        let passes = |new: &[u8]| {
            C::restates(Located { address: ADDRESS, bytes }, Located { address: MOVED, bytes: new }) == Some(new.len())
        };
        assert!(passes(&moved.bytes[0]), "{bytes:02x?}");
        for bit in 0..8 * moved.bytes[0].len() {
            let mut damaged = moved.bytes[0].clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(!passes(&damaged), "{bytes:02x?}, bit {bit}");
        }
    }
}

#[test]
fn each_bit_of_an_instruction_that_reads_the_program_counter_matters() {
    let (lea, compare) = ([0x48, 0x8d, 0x05, 1, 2, 3, 0], [0x83, 0x3d, 0xf0, 0xff, 0xff, 0xff, 7]);
    restate::<X86_64, isa::x86_64::X86_64>(&[&lea, &compare, &[0xe8, 0, 0, 0, 0]]);

    // `adr`, `adrp` and `bl .+4`; then each kind of literal, at an aligned address and at another.
    let literals = [0x18, 0x58, 0x98, 0xd8, 0x1c, 0x5c, 0x9c].map(|kind| [kind << 24 | 0x803, kind << 24 | 0x823]);
    let words = [0x1000_0123, 0xb000_0245, 0x9400_0001].iter().chain(literals.as_flattened());
    words.for_each(|word| restate::<AArch64, isa::aarch64::AArch64>(&[&u32::to_le_bytes(*word)]));

    // `auipc a0`, `jal t0, .+4`, and a long call to the next instruction.
    let (auipc, link, pair) = ([0x17, 0x35, 0x01, 0], [0xef, 0x02, 0x40, 0], [0x17, 0x03, 0, 0, 0xe7, 0, 0x83, 0]);
    restate::<RiscV64, isa::riscv64::RiscV64>(&[&auipc, &link, &pair]);
}
