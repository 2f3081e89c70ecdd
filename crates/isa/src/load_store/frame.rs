//! Borrowing registers for a probe, and giving them back.

use super::{LoadStore, frame_size};
use crate::{BranchKind, Code, Free, Label, Register, Target};

const MOST: usize = 4;

/// The registers of a probe: dead ones first, then those that it saves on the stack. It depends only on the arguments
/// of [`Self::plan`].
pub struct Frame {
    registers: [Register; MOST],
    dead: usize,
    count: usize,
}

impl Frame {
    /// Finds `count` registers. Those in `free.keep` hold their values throughout.
    pub fn plan<I: LoadStore>(free: Free, count: usize) -> Self {
        let dead = free.dead & I::ABI.usable & !free.keep;
        let live = I::SPILLABLE.iter().filter(|&&register| !(dead | free.keep).has(register));
        // Unwind tables that rely on nearly every register cost a moment of wrong unwinding, never a wrong value.
        let kept = I::SPILLABLE.iter().rev().filter(|&&register| free.keep.has(register));
        let mut candidates = dead.iter().chain(live.chain(kept).copied());
        let registers = std::array::from_fn(|_| candidates.next().expect("there are enough spillable registers"));
        Self { registers, dead: count.min(dead.0.count_ones() as usize), count }
    }

    pub fn open<I: LoadStore>(code: &mut Code, free: Free, count: usize) -> Self {
        let frame = Self::plan::<I>(free, count);
        if !frame.saved().is_empty() {
            I::push(code, frame.saved());
        }
        frame
    }

    pub fn registers(&self) -> &[Register] {
        &self.registers[..self.count]
    }

    pub fn depth(&self) -> i16 {
        frame_size(self.saved())
    }

    pub fn close<I: LoadStore>(&self, code: &mut Code) {
        if !self.saved().is_empty() {
            I::pop(code, self.saved());
        }
    }

    /// Closes the frame. Code that jumped to `slow` while it was open closes it too, and runs `rare` before it rejoins.
    pub fn close_and_rarely<I: LoadStore>(&self, code: &mut Code, slow: Label, rare: impl FnOnce(&mut Code)) {
        let done = code.label();
        self.close_both_ways::<I>(code, slow, |code| {
            rare(code);
            code.branch(BranchKind::Jump, Target::Label(done), self.registers[..self.dead].first().copied());
        });
        code.bind(done);
    }

    /// Closes the frame. Code that jumped to `exit` while it was open closes it too, and goes on with `leave`.
    pub fn close_both_ways<I: LoadStore>(&self, code: &mut Code, exit: Label, leave: impl FnOnce(&mut Code)) {
        let open = code.current_stack();
        self.close::<I>(code);
        code.aside(|code| {
            code.stack(open);
            code.bind(exit);
            self.close::<I>(code);
            leave(code);
        });
    }

    fn saved(&self) -> &[Register] {
        &self.registers[self.dead..self.count]
    }
}
