//! Increments, and the checks that come before them. `crates/runtime/src/lanes` says what a check proves.

use super::branch::{EQUAL, NOT_EQUAL};
use super::emit::{ADD_TO_REGISTER, COMPARE, DS, GROUP_FF, LEA, LOAD};
use super::encoding::{Operand, at, encode, wide};
use super::frame::{Frame, RED_ZONE, move_stack};
use super::{FLAGS, OTHER_FLAGS, RAX};
use crate::{BranchKind, Code, Condition, CounterScheme, Free, Memory, Register, RuntimeSymbol, Target};

const LOCK: u8 = 0xf0;
const FS: u8 = 0x64;
const GS: u8 = 0x65;
const DECREMENT_FIELD: u8 = 1;

/// The words of a thread's control block that the runtime fills in.
const SLOT_WORD: i64 = 0x2b0;
const STAMP_WORD: i64 = 0x2b8;

pub(super) fn count(code: &mut Code, counter: Target, free: Free) {
    if code.environment.counters == CounterScheme::Table && free.slab_held.is_none() {
        return with_slab_register(code, free, |code, slab| count_with(code, counter, slab));
    }
    carry_slab(code, free);
    let frame = Frame::<0>::open(code, free, OTHER_FLAGS);
    increment(code, counter, free.slab_wanted.or(free.slab_held).unwrap_or(RAX));
    frame.close(code);
}

pub(super) fn carry_slab(code: &mut Code, free: Free) {
    match (free.slab_held, free.slab_wanted) {
        (Some(held), Some(wanted)) if held != wanted => wide(code, LOAD, wanted.0, Operand::Register(held)),
        (None, Some(_)) => with_slab_register(code, free, find_slab),
        _ => {}
    }
}

/// Lends `write` the flags and one register, which is the wanted one if there is one.
fn with_slab_register(code: &mut Code, free: Free, write: impl FnOnce(&mut Code, Register)) {
    let dead = free.slab_wanted.map_or(free.dead, |wanted| (free.dead & (FLAGS | RAX.into())).with(wanted));
    let frame = Frame::<1>::open(code, Free { dead, ..free }, FLAGS);
    write(code, free.slab_wanted.unwrap_or(frame.registers[0]));
    frame.close(code);
}

/// May change `scratch` and the flags.
pub(super) fn count_with(code: &mut Code, counter: Target, scratch: Register) {
    if code.environment.counters == CounterScheme::Table {
        find_slab(code, scratch);
    }
    increment(code, counter, scratch);
}

/// Only the table scheme reads `slab`.
fn increment(code: &mut Code, counter: Target, slab: Register) {
    let (prefix, operand) = match code.environment.counters {
        CounterScheme::Atomic => (LOCK, Operand::Relative(counter)),
        CounterScheme::Segment => (GS, Operand::Relative(counter)),
        CounterScheme::Table => (DS, Operand::Displaced(at(slab, 0), counter)),
    };
    if prefix != LOCK {
        code.lock_prefix();
    }
    code.bytes(&[prefix]);
    wide(code, GROUP_FF, 0, operand);
}

pub(super) fn check_attached(code: &mut Code, free: Free) {
    let scheme = code.environment.counters;
    if scheme == CounterScheme::Atomic {
        let frame = Frame::<0>::open(code, free, FLAGS);
        compare_byte_with_zero(code, RuntimeSymbol::Attached.target());
        return close_and_rarely(code, &frame, EQUAL, |code| call_runtime(code, RuntimeSymbol::Attach, |_| ()));
    }
    // Only the first thread is recognised in line.
    with_slab_register(code, free, |code, scratch| {
        let (other, done) = (code.label(), code.label());
        with_thread_word(code, LOAD, scratch, if scheme == CounterScheme::Segment { 0 } else { STAMP_WORD });
        if scheme == CounterScheme::Table {
            wide(code, GROUP_FF, DECREMENT_FIELD, Operand::Register(scratch));
        }
        wide(code, COMPARE, scratch.0, runtime(RuntimeSymbol::FirstStamp));
        code.jump_if(NOT_EQUAL, other);
        if scheme == CounterScheme::Segment {
            // rdgsbase: any library may have given %gs a base of its own.
            code.bytes(&[0xf3, 0x48 | scratch.0 >> 3, 0x0f, 0xae, 0xc8 | scratch.0 & 7]);
            wide(code, COMPARE, scratch.0, runtime(RuntimeSymbol::FirstLane));
            code.jump_if(NOT_EQUAL, other);
        } else if free.slab_wanted.is_some() {
            wide(code, LOAD, scratch.0, runtime(RuntimeSymbol::FirstLane));
        }
        code.bind(done);
        code.aside(|code| {
            code.bind(other);
            call_runtime(code, RuntimeSymbol::Check, |_| ());
            free.slab_wanted.into_iter().for_each(|slab| find_slab(code, slab));
            code.jump(done);
        });
    });
}

fn find_slab(code: &mut Code, to: Register) {
    wide(code, LEA, to.0, runtime(RuntimeSymbol::Slots));
    with_thread_word(code, ADD_TO_REGISTER, to, SLOT_WORD);
    wide(code, LOAD, to.0, Operand::Memory(at(to, 0)));
}

fn with_thread_word(code: &mut Code, opcode: u8, register: Register, displacement: i64) {
    code.bytes(&[FS]);
    wide(code, opcode, register.0, Operand::Memory(Memory { displacement, ..Memory::default() }));
}

fn runtime(symbol: RuntimeSymbol) -> Operand {
    Operand::Relative(symbol.target())
}

pub(super) fn compare_byte_with_zero(code: &mut Code, byte: Target) {
    encode(code, 0, 0x80, 7, Operand::Relative(byte), &[0]);
}

/// Closes `frame`, and then runs `rare` if `condition` held before that.
pub(super) fn close_and_rarely<const N: usize>(
    code: &mut Code,
    frame: &Frame<N>,
    condition: Condition,
    rare: impl FnOnce(&mut Code),
) {
    let (slow, done, open) = (code.label(), code.label(), code.current_stack());
    code.jump_if(condition, slow);
    frame.close(code);
    code.bind(done);
    code.aside(|code| {
        code.stack(open);
        code.bind(slow);
        frame.close(code);
        rare(code);
        code.jump(done);
    });
}

pub(super) fn call_runtime(code: &mut Code, function: RuntimeSymbol, push_arguments: impl FnOnce(&mut Code)) {
    let depth = code.current_stack().depth;
    move_stack(code, RED_ZONE);
    push_arguments(code);
    code.branch(BranchKind::Call(None), function.target(), None);
    move_stack(code, depth as i16 - code.current_stack().depth as i16);
}
