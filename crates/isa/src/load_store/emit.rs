//! The probes, and jumps through tables.

use super::{Frame, LoadStore};
use crate::{
    BranchKind, Code, Condition, Dispatch, EntryFormat, Free, Interpose, Isa, Label, LookupRange, Original, Probe,
    Register, Registers, RuntimeSymbol, SiteSymbols, Stack, TableLoad, TableRead, Target,
};

impl<I: LoadStore + Interpose> Isa for I {}

impl<I: LoadStore> Probe for I {
    fn count(code: &mut Code, counter: Target, free: Free) {
        let frame = Frame::open::<I>(code, free, I::INCREMENT_REGISTERS);
        I::count_with(code, counter, frame.registers());
        frame.close::<I>(code);
    }

    fn count_with(code: &mut Code, counter: Target, scratch: &[Register]) {
        I::address(code, scratch[0], counter);
        I::increment(code, scratch);
    }

    fn check_attached(code: &mut Code, free: Free) {
        let attach = |code: &mut Code| call_runtime::<I>(code, RuntimeSymbol::Attach.target(), |_, _| ());
        test_byte::<I>(code, RuntimeSymbol::Attached.target(), false, free, attach);
    }

    fn record_and_transfer(code: &mut Code, original: Original, site: SiteSymbols, free: Free) {
        let (target, offset) = I::transfer_operand(original);
        let frame = Frame::open::<I>(code, Free { keep: free.keep.with(target), ..free }, I::INCREMENT_REGISTERS);
        let (key, other) = (frame.registers()[0], code.label());
        I::load_word(code, key, site.key);
        if offset != 0 {
            // The least offset has no opposite that fits an instruction.
            I::add_offset(code, key, key, !offset);
            I::add_offset(code, key, key, 1);
        }
        I::jump_if_different(code, key, target, other);
        I::count_with(code, site.counter, frame.registers());
        frame.close_and_rarely::<I>(code, other, |code| {
            call_runtime::<I>(code, RuntimeSymbol::Indirect.target(), |code, [first, second]| {
                I::add_offset(code, second, target, offset);
                I::number(code, first, site.number);
            });
        });
        code.bytes(original.bytes);
    }

    fn record_slot(code: &mut Code, slot: u64, site: SiteSymbols, free: Free) {
        let frame = Frame::open::<I>(code, free, I::INCREMENT_REGISTERS);
        let (key, target, other) = (frame.registers()[0], frame.registers()[1], code.label());
        I::load_word(code, key, site.key);
        I::load_word(code, target, Target::Old(slot));
        I::jump_if_different(code, key, target, other);
        I::count_with(code, site.counter, frame.registers());
        frame.close_and_rarely::<I>(code, other, |code| {
            call_runtime::<I>(code, RuntimeSymbol::Indirect.target(), |code, [first, second]| {
                I::load_word(code, second, Target::Old(slot));
                I::number(code, first, site.number);
            });
        });
    }

    fn call_thunk(code: &mut Code, thunk: Target) {
        call_runtime::<I>(code, thunk, |_, _| ());
    }

    fn call_if_set(code: &mut Code, flag: Target, function: RuntimeSymbol, argument: u32, free: Free) {
        test_byte::<I>(code, flag, true, free, |code| {
            call_runtime::<I>(code, function.target(), |code, [first, _]| {
                I::constant(code, first, argument);
            });
        });
    }
}

impl<I: LoadStore> Dispatch for I {
    fn spill(code: &mut Code, keep: Registers) -> Register {
        Frame::open::<I>(code, Free { keep, ..Free::default() }, 1).registers()[0]
    }

    fn unspill(code: &mut Code, keep: Registers) {
        let frame = Frame::plan::<I>(Free { keep, ..Free::default() }, 1);
        code.grew_stack(frame.depth());
        frame.close::<I>(code);
    }

    fn look_up(
        code: &mut Code,
        original: Original,
        ranges: &[LookupRange],
        free: Free,
        on_hit: impl Fn(&mut Code, &[Register]),
    ) {
        let frame = Frame::open::<I>(code, lookup_free(free), 1 + I::INCREMENT_REGISTERS);
        let (value, others) = (frame.registers()[0], &frame.registers()[1..]);
        let (base, scratch, miss) = (others[0], others[1], code.label());
        let (target, offset) = I::transfer_operand(original);
        let alignment = I::ABI.instruction_alignment;
        I::add_offset(code, value, target, offset);
        jump_if_misaligned::<I>(code, value, alignment, scratch, miss);
        for range in ranges {
            let outside = code.label();
            I::address(code, base, Target::Old(range.start));
            I::subtract(code, value, value, base);
            I::jump_unless_below(code, value, range.length, scratch, outside);
            load_entry::<I>(code, value, base, range.table, value, alignment);
            code.jump_if(I::is_zero(value), miss);
            I::add(code, value, value, base);
            on_hit(code, others);
            I::jump_like(code, original, value);
            code.bind(outside);
            I::add(code, value, value, base);
        }
        code.bind(miss);
        frame.close::<I>(code);
    }

    fn arrive(code: &mut Code, free: Free) {
        let frame = Frame::plan::<I>(lookup_free(free), 1 + I::INCREMENT_REGISTERS);
        code.grew_stack(frame.depth());
        I::accept_jump(code);
        frame.close::<I>(code);
    }

    fn read_table(code: &mut Code, load: &TableLoad) -> Option<TableRead> {
        // How many steps of the variable make one entry.
        let stride = load.index.width.checked_shr(load.index.shift.into()).filter(|&stride| stride != 0)?;
        let limit = load.entries.checked_mul(stride.into()).filter(|&limit| limit < 1 << 31)?;
        let spare = load.spare & !I::RESERVED;
        let result = (spare & !I::RETURN_HINTS).first().or(spare.first())?;
        let anchor = load.index.anchor.filter(|&(anchor, _)| !load.free.dead.has(anchor));

        // The result may be neither overwritten early nor restored late.
        let inputs = anchor.map_or(Registers::NONE, |(anchor, _)| anchor.into()).with(load.index.variable);
        let keep = load.free.keep | inputs | Registers::from(result) & !load.free.dead;
        let frame = Frame::open::<I>(code, Free { keep, ..load.free }, 2);
        let (entry, base) = (frame.registers()[0], frame.registers()[1]);
        let miss = load.miss.map(|miss| if frame.depth() == 0 { miss } else { code.label() });

        let mut index = load.index.variable;
        if load.index.narrow {
            I::low_bits(code, entry, index, 32);
            index = entry;
        }
        if let Some(first) = load.index.first_address {
            let start =
                anchor.filter(|&(_, address)| address == first).map(|(anchor, _)| anchor).unwrap_or_else(|| {
                    I::address(code, base, Target::Old(first));
                    base
                });
            I::subtract(code, entry, index, start);
            index = entry;
        }
        if let Some(miss) = miss {
            I::jump_unless_below(code, index, limit, base, miss);
            jump_if_misaligned::<I>(code, index, stride, base, miss);
        }
        load_entry::<I>(code, entry, base, load.clone, index, stride);
        I::add(code, result, entry, base);
        match miss.zip(load.miss).filter(|_| frame.depth() != 0) {
            Some((miss, then)) => frame.close_both_ways::<I>(code, miss, |code| code.jump(then)),
            None => frame.close::<I>(code),
        }
        Some(TableRead { register: Some(result), format: EntryFormat::Relative(load.clone) })
    }

    fn jump_to_entry(code: &mut Code, original: Original, _: &TableLoad, read: TableRead) {
        I::jump_to_case(code, original, read.register.expect("`read_table` leaves the target in a register"));
    }
}

/// A miss leads to unknown code, so no register counts as dead.
fn lookup_free(free: Free) -> Free {
    Free { dead: Registers::NONE, ..free }
}

pub(super) fn is_not_zero<I: LoadStore>(register: Register) -> Condition {
    I::invert(I::is_zero(register)).expect("each of these CPUs' conditions has an opposite")
}

/// Loads entry `index / stride` of `table`, whose address it leaves in `base`.
fn load_entry<I: LoadStore>(code: &mut Code, to: Register, base: Register, table: Target, index: Register, stride: u8) {
    I::address(code, base, table);
    I::load_entry(code, to, base, index, 2 - stride.trailing_zeros() as i8);
}

fn jump_if_misaligned<I: LoadStore>(code: &mut Code, value: Register, alignment: u8, scratch: Register, label: Label) {
    if alignment > 1 {
        I::low_bits(code, scratch, value, alignment.trailing_zeros() as u8);
        code.jump_if(is_not_zero::<I>(scratch), label);
    }
}

/// Runs `rare` if `byte` is set, or if it is clear.
pub(super) fn test_byte<I: LoadStore>(
    code: &mut Code,
    byte: Target,
    if_set: bool,
    free: Free,
    rare: impl FnOnce(&mut Code),
) {
    let frame = Frame::open::<I>(code, free, 1);
    let (value, slow) = (frame.registers()[0], code.label());
    I::load_byte(code, value, byte);
    let condition = if if_set { is_not_zero::<I>(value) } else { I::is_zero(value) };
    // The rare path lies behind the function, which may be further than a plain branch reaches.
    code.branch(BranchKind::If(condition), Target::Label(slow), Some(value));
    frame.close_and_rarely::<I>(code, slow, rare);
}

fn call_runtime<I: LoadStore>(code: &mut Code, function: Target, set: impl FnOnce(&mut Code, [Register; 2])) {
    let saved = I::RUNTIME_FRAME;
    I::push(code, saved);
    code.stack(Stack { saved_link: Some(8 * (saved.len() as u8 - 1)), ..code.current_stack() });
    set(code, [saved[0], saved[1]]);
    I::call_runtime(code, function);
    I::pop(code, saved);
}
