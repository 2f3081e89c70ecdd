//! Shortcuts for transfers whose targets a profile foretells.

use super::branch::{EQUAL, NOT_EQUAL};
use super::decode::ENDBR64;
use super::emit::{CALL_FIELD, COMPARE, GROUP_FF, JUMP_FIELD, LEA, LOAD, STORE, use_target};
use super::encoding::{self, Operand, at, compare_with, encode, transfer_operand, wide};
use super::frame::Frame;
use super::{ABI, FLAGS, R10, R11, RSP, X86_64};
use crate::{BranchKind, Code, Decode, Emit, Free, Label, Original, Register, Shortcuts, Target};

impl Shortcuts for X86_64 {
    /// A slot that is bound lazily leads to code that finds the symbol by itself, so this holds however it is bound.
    fn call_past_stub(&self, code: &mut Code, transfer: Original, stub: Original) -> bool {
        let field = match transfer.bytes {
            [0xe8, _, _, _, _] => CALL_FIELD,
            [0xe9, _, _, _, _] => JUMP_FIELD,
            _ => return false,
        };
        let rest = stub.bytes.strip_prefix(ENDBR64).unwrap_or(stub.bytes);
        // Any other stub passes something to that code in a register.
        let is_plain = matches!(rest, [GROUP_FF, 0x25, ..] | [0xf2, GROUP_FF, 0x25, ..]);
        let Some((slot, _)) = Self::stub_slot(stub.bytes, stub.address).filter(|_| is_plain) else { return false };
        encode(code, 0, GROUP_FF, field, Operand::Relative(Target::Old(slot)), &[]);
        true
    }

    fn transfer_expecting(&self, code: &mut Code, original: Original, expected: &[(u64, Target)], free: Free) -> bool {
        if !free.dead.has_all(FLAGS) {
            return false;
        }
        if is_jump(original) {
            for &(address, target) in expected {
                compare_target(code, original, address, free);
                code.branch(BranchKind::If(EQUAL), target, None);
            }
            Self::relocate(code, original);
            return true;
        }
        let Some((&usual, others)) = expected.split_first() else { return false };
        let call_if = |code: &mut Code, (address, target): (u64, Target)| {
            let other = code.label();
            compare_target(code, original, address, free);
            code.jump_if(NOT_EQUAL, other);
            code.branch(BranchKind::Call(None), target, None);
            other
        };
        let (mut other, done) = (call_if(code, usual), code.label());
        code.bind(done);
        code.aside(|code| {
            for &next in others {
                code.bind(other);
                other = call_if(code, next);
                code.jump(done);
            }
            code.bind(other);
            Self::relocate(code, original);
            code.jump(done);
        });
        true
    }

    fn jump_unless_equal(&self, code: &mut Code, register: Register, value: u32, label: Label, free: Free) -> bool {
        let Some(value) = i32::try_from(value).ok().filter(|_| free.dead.has_all(FLAGS)) else { return false };
        compare_with(code, register, value);
        code.jump_if(NOT_EQUAL, label);
        true
    }

    fn test_slot(&self, code: &mut Code, slot: u64, function: u64, elsewhere: Label, free: Free) -> bool {
        let dead = (free.dead & ABI.usable).iter().find(|&register| Some(register) != free.slab_held);
        if !free.dead.has_all(FLAGS) || dead.is_none() && free.keep.has(R10) {
            return false;
        }
        // The word below the stack pointer is free, as the callee may overwrite it. Few callees read r10, so reloading
        // it delays nothing.
        let keep_r10 = |code: &mut Code, opcode| {
            if dead.is_none() {
                wide(code, opcode, R10.0, Operand::Memory(at(RSP, -8)));
            }
        };
        let scratch = dead.unwrap_or(R10);
        keep_r10(code, STORE);
        wide(code, LEA, scratch.0, Operand::Relative(Target::Old(function)));
        wide(code, COMPARE, scratch.0, Operand::Relative(Target::Old(slot)));
        keep_r10(code, LOAD);
        code.jump_if(NOT_EQUAL, elsewhere);
        true
    }
}

fn is_jump(original: Original) -> bool {
    original.bytes[encoding::modrm_position(original.bytes)] >> 3 & 7 == JUMP_FIELD
}

/// Sets the flags by where an indirect call or jump would go, and changes nothing else that is live.
fn compare_target(code: &mut Code, original: Original, address: u64, free: Free) {
    let (operand, prefixes) = transfer_operand(original.bytes, original.end());
    if let Some(immediate) = i32::try_from(address).ok().filter(|_| code.environment.fixed_address) {
        prefixes.for_each(|prefix| code.bytes(&[prefix]));
        return encode(code, 0x48, 0x81, 7, operand, &immediate.to_le_bytes());
    }
    let read = operand.registers();
    let compare = |code: &mut Code, scratch: Register| {
        wide(code, LEA, scratch.0, Operand::Relative(Target::Old(address)));
        use_target(code, original, 0x48, COMPARE, scratch.0);
    };
    let keep = free.keep | read;
    if (free.dead & ABI.usable & !keep).is_empty()
        && !is_jump(original)
        && !keep.has(R11)
        && !operand.may_be_below_stack()
    {
        // The word that the call's return address will take is free until then.
        wide(code, STORE, R11.0, Operand::Memory(at(RSP, -8)));
        compare(code, R11);
        return wide(code, LOAD, R11.0, Operand::Memory(at(RSP, -8)));
    }
    let frame = Frame::<1>::open(code, Free { keep, ..free }, FLAGS);
    compare(code, frame.registers[0]);
    frame.close(code);
}
