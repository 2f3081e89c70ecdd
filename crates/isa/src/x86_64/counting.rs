//! Increments, and the checks that come before them. `crates/runtime/src/lanes` says what a check proves.

use super::branch::{EQUAL, NOT_CARRY, NOT_EQUAL};
use super::emit::{ADD_TO_REGISTER, COMPARE, DS, GROUP_FF, LEA, LOAD};
use super::encoding::{Operand, at, encode, wide};
use super::frame::{Frame, RED_ZONE, move_stack};
use super::{FLAGS, OTHER_FLAGS, RAX};
use crate::{BranchKind, Code, Condition, CounterScheme, Free, Memory, Register, RuntimeSymbol, Target};

const LOCK: u8 = 0xf0;
const FS: u8 = 0x64;
const GS: u8 = 0x65;

/// The offsets of a library's thread-local words.
const SLAB_WORD: i64 = 0;
const KEY_WORD: i64 = 8;

pub(super) fn count(code: &mut Code, counter: Target, free: Free) {
    let carrier = free.slab_wanted.or(free.slab_held);
    if code.environment.counters == CounterScheme::ThreadLocal && carrier.is_none() {
        let frame = Frame::<1>::open(code, free, OTHER_FLAGS);
        count_with(code, counter, frame.registers[0]);
        return frame.close(code);
    }
    match (free.slab_held, free.slab_wanted) {
        (Some(held), Some(wanted)) if held != wanted => wide(code, LOAD, wanted.0, Operand::Register(held)),
        (None, Some(wanted)) => load_thread_word(code, wanted, SLAB_WORD),
        _ => {}
    }
    let frame = Frame::<0>::open(code, free, OTHER_FLAGS);
    increment(code, counter, carrier.unwrap_or(RAX));
    frame.close(code);
}

/// May change `scratch` and the flags.
pub(super) fn count_with(code: &mut Code, counter: Target, scratch: Register) {
    if code.environment.counters == CounterScheme::ThreadLocal {
        load_thread_word(code, scratch, SLAB_WORD);
    }
    increment(code, counter, scratch);
}

/// Only the thread-local scheme reads `slab`.
fn increment(code: &mut Code, counter: Target, slab: Register) {
    let (prefix, operand) = match code.environment.counters {
        CounterScheme::Atomic => (LOCK, Operand::Relative(counter)),
        CounterScheme::Segment => (GS, Operand::Relative(counter)),
        CounterScheme::ThreadLocal => (DS, Operand::Displaced(at(slab, 0), counter)),
    };
    if prefix != LOCK {
        code.lock_prefix();
    }
    code.bytes(&[prefix]);
    wide(code, GROUP_FF, 0, operand);
}

pub(super) fn check_attached(code: &mut Code, free: Free) {
    match (code.environment.counters, free.slab_wanted) {
        (CounterScheme::Atomic, _) => {
            let frame = Frame::<0>::open(code, free, FLAGS);
            compare_byte_with_zero(code, RuntimeSymbol::Attached.target());
            close_and_rarely(code, &frame, EQUAL, attach);
        }
        (CounterScheme::Segment, _) => {
            let frame = Frame::<1>::open(code, free, FLAGS);
            code.bytes(&[FS]);
            wide(code, LOAD, frame.registers[0].0, Operand::Memory(Memory::default()));
            code.bytes(&[GS]);
            wide(code, COMPARE, frame.registers[0].0, runtime(RuntimeSymbol::Owner));
            close_and_rarely(code, &frame, NOT_EQUAL, attach);
        }
        (CounterScheme::ThreadLocal, Some(slab)) if free.dead.has_all(FLAGS) => check_and_find_slab(code, slab),
        (CounterScheme::ThreadLocal, slab) => {
            let frame = Frame::<1>::open(code, free, FLAGS);
            add_key(code, frame.registers[0], RuntimeSymbol::Epoch);
            close_and_rarely(code, &frame, NOT_CARRY, attach);
            slab.into_iter().for_each(|slab| load_thread_word(code, slab, SLAB_WORD));
        }
    }
}

/// The first lane's address is a constant, so its thread goes on without waiting for any load.
fn check_and_find_slab(code: &mut Code, slab: Register) {
    let (other, unattached, done) = (code.label(), code.label(), code.label());
    add_key(code, slab, RuntimeSymbol::FirstLaneEpoch);
    code.jump_if(NOT_CARRY, other);
    wide(code, LEA, slab.0, runtime(RuntimeSymbol::FirstLane));
    code.bind(done);
    code.aside(|code| {
        code.bind(unattached);
        attach(code);
        code.bind(other);
        add_key(code, slab, RuntimeSymbol::Epoch);
        code.jump_if(NOT_CARRY, unattached);
        load_thread_word(code, slab, SLAB_WORD);
        code.jump(done);
    });
}

fn add_key(code: &mut Code, scratch: Register, epoch: RuntimeSymbol) {
    load_thread_word(code, scratch, KEY_WORD);
    wide(code, ADD_TO_REGISTER, scratch.0, runtime(epoch));
}

fn load_thread_word(code: &mut Code, to: Register, offset: i64) {
    wide(code, LOAD, to.0, runtime(RuntimeSymbol::ThreadSlot));
    code.bytes(&[FS]);
    wide(code, LOAD, to.0, Operand::Memory(at(to, offset)));
}

fn runtime(symbol: RuntimeSymbol) -> Operand {
    Operand::Relative(symbol.target())
}

fn attach(code: &mut Code) {
    call_runtime(code, RuntimeSymbol::Attach, |_| ());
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
