//! The probes.

use super::branch::NOT_EQUAL;
use super::counting::{self, call_runtime, close_and_rarely, compare_byte_with_zero};
use super::emit::{CALL_FIELD, COMPARE, GROUP_FF, LEA, LOAD, LOAD_SIGNED_32, STORE, keep_notrack, use_target};
use super::encoding::{self, Operand, encode, fixup, transfer_operand, wide};
use super::frame::{Frame, RED_ZONE, move_stack};
use super::{ABI, FLAGS, RAX, RDI, RSP, X86_64};
use crate::{
    BranchKind, Code, Decode, Emit, Free, Original, Probe, Register, Registers, Rewind, RuntimeSymbol, SiteSymbols,
    Target,
};

const PUSH_FIELD: u8 = 6;

impl Probe for X86_64 {
    /// Flags are saved in rax.
    const SLAB_CARRIERS: Registers = ABI.usable.without(RAX);

    fn count(code: &mut Code, counter: Target, free: Free) {
        counting::count(code, counter, free);
    }

    fn carry_slab(code: &mut Code, free: Free) {
        counting::carry_slab(code, free);
    }

    fn count_with(code: &mut Code, counter: Target, scratch: &[Register]) {
        counting::count_with(code, counter, scratch[0]);
    }

    fn check_attached(code: &mut Code, free: Free) {
        counting::check_attached(code, free);
    }

    fn guard_system_call(code: &mut Code) {
        call_runtime(code, RuntimeSymbol::Guard, |_| ());
    }

    fn record_and_transfer(code: &mut Code, original: Original, site: SiteSymbols, free: Free) {
        let (mut operand, _) = transfer_operand(original.bytes, original.end());
        let field = original.bytes[encoding::modrm_position(original.bytes)] >> 3 & 7;
        let (mut free, mut loaded, mut borrowed) = (free, false, None);
        let dead = free.dead & ABI.usable & !free.keep;
        let scratch = dead.iter().find(|&register| Some(register) != free.slab_held).or(dead.first());
        // The target is read once, as another thread may change it.
        if let (Operand::Memory(_) | Operand::Relative(_), Some(scratch)) = (operand, scratch) {
            (free.dead, free.is_before_call) = (free.dead.without(scratch), field == CALL_FIELD);
            // The slab's address makes way, into a register that is borrowed until the target is counted.
            if free.slab_held.take_if(|held| *held == scratch).is_some() && free.dead.has_all(FLAGS) {
                let keep = free.keep.with(scratch) | operand.registers();
                // The target is not read yet, and may lie in the word that the call will take.
                let frame = Frame::<1>::open(code, Free { keep, is_before_call: false, ..free }, FLAGS);
                wide(code, LOAD, frame.registers[0].0, Operand::Register(scratch));
                (free.slab_held, borrowed) = (Some(frame.registers[0]), Some(frame));
            }
            use_target(code, original, 0x48, LOAD, scratch.0);
            (operand, loaded) = (Operand::Register(scratch), true);
        }
        let record = |code: &mut Code| {
            record_in_runtime(code, site, |code| {
                if loaded {
                    encode(code, 0, GROUP_FF, PUSH_FIELD, operand, &[])
                } else {
                    use_target(code, original, 0, GROUP_FF, PUSH_FIELD)
                }
            });
        };
        if free.dead.has_all(FLAGS) {
            let key = Operand::Relative(site.key);
            if let Operand::Register(register) = operand {
                wide(code, COMPARE, register.0, key);
            } else {
                let frame = Frame::<1>::open(code, Free { dead: FLAGS, ..free }, FLAGS);
                use_target(code, original, 0x48, LOAD, frame.registers[0].0);
                wide(code, COMPARE, frame.registers[0].0, key);
                frame.close(code);
            }
            let (other, recorded) = (code.label(), code.label());
            code.jump_if(NOT_EQUAL, other);
            Self::count(code, site.counter, free);
            let open = code.current_stack();
            borrowed.iter().for_each(|frame| frame.close(code));
            code.bind(recorded);
            code.aside(|code| {
                code.stack(open);
                code.bind(other);
                borrowed.iter().for_each(|frame| frame.close(code));
                record(code);
                code.jump(recorded);
            });
        } else {
            record(code);
        }
        if loaded {
            keep_notrack(code, original);
            encode(code, 0, GROUP_FF, field, operand, &[]);
        } else {
            Self::relocate(code, original);
        }
    }

    fn record_slot(code: &mut Code, slot: u64, site: SiteSymbols, free: Free) {
        let (slot, other, recorded) = (Operand::Relative(Target::Old(slot)), code.label(), code.label());
        let keep = free.slab_held.into_iter().fold(free.keep, Registers::with);
        let frame = Frame::<1>::open(code, Free { keep, ..free }, FLAGS);
        wide(code, LOAD, frame.registers[0].0, slot);
        wide(code, COMPARE, frame.registers[0].0, Operand::Relative(site.key));
        code.jump_if(NOT_EQUAL, other);
        let open = code.current_stack();
        frame.close(code);
        Self::count(code, site.counter, free);
        code.bind(recorded);
        code.aside(|code| {
            code.stack(open);
            code.bind(other);
            frame.close(code);
            record_in_runtime(code, site, |code| encode(code, 0, GROUP_FF, PUSH_FIELD, slot, &[]));
            code.jump(recorded);
        });
    }

    fn call_thunk(code: &mut Code, thunk: Target) {
        move_stack(code, RED_ZONE);
        code.branch(BranchKind::Call(None), thunk, None);
        move_stack(code, -RED_ZONE);
    }

    fn call_if_set(code: &mut Code, flag: Target, function: RuntimeSymbol, argument: u32, free: Free) {
        let frame = Frame::<0>::open(code, free, FLAGS);
        compare_byte_with_zero(code, flag);
        close_and_rarely(code, &frame, NOT_EQUAL, |code| {
            call_runtime(code, function, |code| {
                code.bytes(&[0x68]);
                code.bytes(&argument.to_le_bytes());
                code.grew_stack(8);
            });
        });
    }
}

fn record_in_runtime(code: &mut Code, site: SiteSymbols, push_target: impl FnOnce(&mut Code)) {
    call_runtime(code, RuntimeSymbol::Indirect, |code| {
        push_target(code);
        code.grew_stack(8);
        code.fixup(&[0x68, 0, 0, 0, 0], fixup::ABSOLUTE | 1, site.number);
        code.grew_stack(8);
    });
}

impl Rewind for X86_64 {
    fn repeatable(&self, bytes: &[u8]) -> Option<(u8, Registers)> {
        const XOR: u8 = 0x31;
        const COMPARISONS: [u8; 6] = [0x38, 0x39, 0x3a, COMPARE, 0x84, 0x85];
        let pushed = match (bytes, bytes.split_first().filter(|it| it.0 & 0xf0 == 0x40).map_or(bytes, |it| it.1)) {
            (_, [0x50..=0x57]) => 8,
            // sub $size, %rsp
            (&[0x48, 0x83, 0xec, size @ 0..0x80], _) => size,
            (_, [LEA, ..] | [STORE | LOAD | XOR | LOAD_SIGNED_32, 0xc0..=0xff] | [0x83, 0xf8..=0xff, _]) => 0,
            (_, [opcode, 0xc0..=0xff]) if COMPARISONS.contains(opcode) => 0,
            _ => return None,
        };
        let writes = Self::decode(bytes, 0)?.writes;
        let changed = if pushed == 0 { writes } else { writes.without(RSP) };
        (!changed.has(RSP) && !changed.has(RDI)).then_some((pushed, changed))
    }

    fn drop_pushed(&self, code: &mut Code, depth: u8) {
        code.grew_stack(depth.into());
        move_stack(code, -i16::from(depth));
    }
}
