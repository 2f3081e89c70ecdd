//! The probes of coverage mode.

use std::ops::Range;

use super::emit::{is_not_zero, test_byte};
use super::{Frame, LoadStore};
use crate::{BranchKind, Code, Flag, Flags, Free, Original, Probe, Register, Target};

impl<I: LoadStore> Flags for I {
    fn is_quiet(instruction: &[u8]) -> bool {
        I::only_computes(instruction)
    }

    fn raise(code: &mut Code, flag: Flag, free: Free) {
        let set = |code: &mut Code| {
            if flag.attaches {
                I::check_attached(code, free);
            }
            let frame = Frame::open::<I>(code, free, 2);
            store::<I>(code, flag.byte, frame.registers());
            frame.close::<I>(code);
        };
        let frame = Frame::plan::<I>(free, 1);
        match flag.onward.filter(|_| frame.depth() == 0) {
            Some(onward) => {
                let value = frame.registers()[0];
                I::load_byte(code, value, flag.byte);
                code.branch(BranchKind::If(is_not_zero::<I>(value)), Target::Label(onward), Some(value));
                set(code);
            }
            None => test_byte::<I>(code, flag.byte, false, free, set),
        }
    }

    fn raise_if_within(code: &mut Code, jump: Original, targets: Range<u64>, flag: Target, free: Free) {
        let (target, offset) = I::transfer_operand(jump);
        let frame = Frame::open::<I>(code, Free { keep: free.keep.with(target), ..free }, 2);
        let (value, scratch, outside) = (frame.registers()[0], frame.registers()[1], code.label());
        let length = i32::try_from(targets.end - targets.start).unwrap_or(i32::MAX);
        I::add_offset(code, value, target, offset);
        I::address(code, scratch, Target::Old(targets.start));
        I::subtract(code, value, value, scratch);
        I::jump_unless_below(code, value, length.cast_unsigned(), scratch, outside);
        store::<I>(code, flag, frame.registers());
        code.bind(outside);
        frame.close::<I>(code);
    }
}

fn store<I: LoadStore>(code: &mut Code, flag: Target, scratch: &[Register]) {
    I::address(code, scratch[0], flag);
    I::constant(code, scratch[1], 1);
    I::store_byte(code, scratch[1], scratch[0]);
}
