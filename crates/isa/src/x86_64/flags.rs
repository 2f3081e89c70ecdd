//! The probes of coverage mode.

use std::ops::Range;

use super::branch::{EQUAL, NOT_CARRY, NOT_EQUAL};
use super::counting::{close_and_rarely, compare_byte_with_zero};
use super::emit::{LEA, LOAD, LOAD_SIGNED_32, SUBTRACT_FROM_REGISTER, use_target};
use super::encoding::{Operand, compare_with, encode, modrm_position, prefix_length, wide};
use super::frame::Frame;
use super::{FLAGS, X86_64};
use crate::{Code, Flag, Flags, Free, Original, Probe, Target};

impl Flags for X86_64 {
    fn is_quiet(bytes: &[u8]) -> bool {
        let (prefixes, rest) = bytes.split_at(prefix_length(bytes));
        let operand = || bytes.get(modrm_position(bytes)..).unwrap_or_default();
        let field = || operand().first().map(|modrm| modrm >> 3 & 7);
        let is_plain = prefixes.iter().all(|prefix| matches!(prefix, 0x40..=0x4f | 0x66));
        let only_reads = match *rest {
            // nop, and the stack protector's `sub %fs:0x28, register`
            [0x0f, 0x1f, ..] => return !prefixes.contains(&0xf0),
            [0x2b | 0x33, modrm, 0x25, 0x28, 0, 0, 0] if matches!(prefixes, [0x64, 0x48 | 0x4c]) => {
                return modrm & 0xc7 == 4;
            }
            _ if !is_plain => return false,
            // pop, xchg with rax, sign extensions of rax, test with rax, mov of a constant, lea
            [0x58..=0x5f | 0x90..=0x99 | 0xa8 | 0xa9 | 0xb0..=0xbf | LEA, ..] => return true,
            // Arithmetic: the low bits say which way it goes, or that it is on rax and a constant.
            [opcode @ ..0x40, ..] if matches!(opcode & 7, 4 | 5) => return true,
            [opcode @ ..0x40, ..] if opcode & 7 < 4 => opcode & 2 != 0 || opcode >= 0x38,
            [0x80 | 0x81 | 0x83, ..] => field() == Some(7),
            // imul, test, mov, cmov, movzx and movsx
            [LOAD_SIGNED_32 | 0x69 | 0x6b | 0x84 | 0x85 | 0x8a | LOAD, ..] => true,
            [0x0f, 0x40..=0x4f | 0xaf | 0xb6 | 0xb7 | 0xbe | 0xbf, ..] => true,
            // mov, shifts, setcc and bt
            [0x88 | 0x89 | 0xc0 | 0xc1 | 0xd0..=0xd3, ..] | [0x0f, 0x90..=0x9f | 0xa3 | 0xba, ..] => false,
            // mov of a constant; test, not, neg and mul, but not div
            [0xc7, ..] if field() == Some(0) => false,
            [0xf6 | 0xf7, ..] if field() < Some(6) => field() == Some(0),
            _ => return false,
        };
        let has_extended_address = prefixes.last().is_some_and(|rex| rex & 0xf0 == 0x40 && rex & 3 != 0);
        match *operand() {
            [0xc0..=0xff, ..] => true,
            // The function's own stack frame is there to be read.
            [modrm, 0x24, ..] => modrm & 7 == 4 && only_reads && !has_extended_address,
            _ => false,
        }
    }

    fn raise(code: &mut Code, flag: Flag, free: Free) {
        let set = |code: &mut Code| {
            if flag.attaches {
                Self::check_attached(code, free);
            }
            store(code, flag.byte);
        };
        let frame = Frame::<0>::open(code, free, FLAGS);
        compare_byte_with_zero(code, flag.byte);
        match flag.onward.filter(|_| free.dead.has_all(FLAGS)) {
            Some(onward) => {
                code.jump_if(NOT_EQUAL, onward);
                set(code);
            }
            None => close_and_rarely(code, &frame, EQUAL, set),
        }
    }

    fn raise_if_within(code: &mut Code, jump: Original, targets: Range<u64>, flag: Target, free: Free) {
        let frame = Frame::<2>::open(code, free, FLAGS);
        let ([value, start], outside) = (frame.registers, code.label());
        let length = i32::try_from(targets.end - targets.start).unwrap_or(i32::MAX);
        use_target(code, jump, 0x48, LOAD, value.0);
        wide(code, LEA, start.0, Operand::Relative(Target::Old(targets.start)));
        wide(code, SUBTRACT_FROM_REGISTER, value.0, Operand::Register(start));
        compare_with(code, value, length);
        code.jump_if(NOT_CARRY, outside);
        store(code, flag);
        code.bind(outside);
        frame.close(code);
    }
}

fn store(code: &mut Code, flag: Target) {
    encode(code, 0, 0xc6, 0, Operand::Relative(flag), &[1]);
}
