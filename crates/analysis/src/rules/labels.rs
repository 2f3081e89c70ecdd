//! What it means that something holds an address in the middle of a unit.
//!
//! A program that only jumps to such an address still works once the unit is copied. One that compares it with a
//! program counter does not, as the counter is then in the copy. The file does not say which it is, so these rules go
//! by where the address lies. The first that applies decides.

use bolt_web_isa::Flow;

use crate::image::PointerKind;

/// A number that is a multiple of this is more likely a size or a mask than an address.
const ROUND_NUMBER: u64 = 4096;
/// In a longer leaf than this, a word of data points to some instruction by chance.
const MOST_LEAF_INSTRUCTIONS: usize = 31;
/// In an interpreter, fewer than one call in this many happens to be followed by a label.
const CALLS_PER_CHANCE_LABEL: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Ignore,
    /// Control may come in there.
    Entry,
    /// Another function starts there.
    Split,
    /// The unit stays in place.
    Stay,
    /// It stays if the bytes there decode as plausible code, which is costly to find out.
    StayIfCode,
}

/// An address that is held, and that none of the unit's jump tables accounts for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub address: u64,
    pub kind: PointerKind,
    pub place: Place,
    /// An instruction computes it, as opposed to data holding it.
    pub is_computed: bool,
    /// That instruction is in another unit.
    pub is_foreign: bool,
    /// It is within the bounds that an FDE or a symbol gives.
    pub is_declared: bool,
    pub is_entry: bool,
    pub is_read_as_data: bool,
    pub unit: Outline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// `after` is how the block that runs on into it ends. `is_joined` if control flows to or from the code before it.
    Block {
        after: Option<Flow>,
        is_joined: bool,
    },
    /// Where a function ends, and only padding follows.
    End,
    Unreached,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Outline {
    pub instructions: usize,
    pub calls: usize,
    /// The calls whose return address is a label.
    pub labelled_calls: usize,
    /// It has an indirect jump whose targets are not known.
    pub has_lookups: bool,
}

type Rule = (fn(&Label) -> bool, Verdict);

pub(super) const RULES: [Rule; 10] = [
    (checked_return_address, Verdict::Stay),
    (own_address_or_entry, Verdict::Ignore),
    (end_of_system_call, Verdict::Stay),
    (next_function, Verdict::Split),
    (resumed_from_outside, Verdict::Entry),
    (goto_target_or_data, Verdict::Ignore),
    (faulting_instruction, Verdict::Stay),
    (other_block, Verdict::Entry),
    (end_of_leaf, Verdict::Stay),
    (unreached_code, Verdict::StayIfCode),
];

pub(crate) fn judge(label: &Label) -> Verdict {
    RULES.iter().find(|(applies, _)| applies(label)).map_or(Verdict::Ignore, |&(_, verdict)| verdict)
}

/// Speculative load hardening compares each return address with the one that it expects (`return_address_check.c`).
/// PHP's interpreter is let off: a few of its many computed gotos lead to just after a call.
/// ```text
///     call f
/// 1:  lea  1b(%rip), %rdx;  cmp -8(%rsp), %rdx
/// ```
fn checked_return_address(label: &Label) -> bool {
    let Outline { calls, labelled_calls, has_lookups, .. } = label.unit;
    let is_interpreter = has_lookups && CALLS_PER_CHANCE_LABEL * labelled_calls < calls;
    let follows_call = matches!(label.place, Place::Block { after: Some(Flow::Call(_) | Flow::IndirectCall), .. });
    follows_call && label.is_declared && label.is_computed && label.kind != PointerKind::OwnAddress && !is_interpreter
}

/// clang's large code model finds the GOT from an instruction's own address (`x86_large_model.c`), which the copy
/// still computes. An entry needs nothing more, as it gets a jump to the copy.
/// ```text
/// 1:  lea 1b(%rip), %rbx;  movabs $_GLOBAL_OFFSET_TABLE_ - 1b, %r11;  add %r11, %rbx
/// ```
fn own_address_or_entry(label: &Label) -> bool {
    label.kind == PointerKind::OwnAddress || label.is_entry
}

/// To cancel a thread, musl's signal handler asks whether it has got past a system call (`thread_cancel.c`).
/// ```text
///            syscall
/// __cp_end:  ret
/// ```
fn end_of_system_call(label: &Label) -> bool {
    matches!(label.place, Place::Block { after: Some(Flow::SystemCall), .. })
}

/// With no unwind tables, as in busybox, decoding runs on from a call that never returns into the next function.
/// ```text
///     call die
/// 1:  push %rbx       only a pointer leads here
/// ```
fn next_function(label: &Label) -> bool {
    !label.is_declared && matches!(label.place, Place::Block { is_joined: false, .. })
}

/// After an error, LuaJIT resumes its interpreter at a label that another function knows (`x86_label_from_outside.c`).
/// ```text
/// interpret:  jmp *%rcx                   handler:  lea recover(%rip), %rax
/// recover:    mov $0, %eax
/// ```
fn resumed_from_outside(label: &Label) -> bool {
    label.is_block() && label.unit.has_lookups && label.is_foreign && !label.is_read_as_data && !label.is_round()
}

/// A computed goto looks its target up in the copy (`goto_table.c`), and data is read in place (`text_data.c`). For
/// other code that jumps to such a target, see `reentry.rs`.
/// ```text
///     jmp *(%rsi)                         table:  .quad 1b, 2b
/// 1:  add $12345, %eax
/// ```
fn goto_target_or_data(label: &Label) -> bool {
    label.unit.has_lookups || label.is_read_as_data
}

/// A fault handler knows by its address the instruction that may fault (`fault_address.c`).
/// ```text
/// safe_fetch:  mov %rsi, %rax             handler:  cmp $load, saved_rip
/// load:        mov (%rdi), %rax
/// ```
fn faulting_instruction(label: &Label) -> bool {
    label.is_block() && label.is_declared && label.is_deliberate()
}

/// Any other pointer to a block becomes an entry, in case it is called. In busybox, some numbers hit a block by chance.
/// ```text
///          or  $1, %eax                   elsewhere, the number 0x410000
/// 410000:  mov %eax, flags(%rip)
/// ```
fn other_block(label: &Label) -> bool {
    label.is_block()
}

/// .NET's fault handler asks whether the program counter is between a helper's start and end (`fault_range.c`).
/// ```text
/// store:      mov %rsi, (%rdi);  ret
/// store_end:  nop
/// ```
fn end_of_leaf(label: &Label) -> bool {
    label.place == Place::End && label.unit.calls == 0 && label.is_deliberate()
}

/// `__builtin_longjmp` leads to code that no branch of its function does, and that the copy would lack
/// (`nonlocal_jump.c`).
/// ```text
///     lea 1f(%rip), %rax;  mov %rax, buffer+8;  call leap;  ret
/// 1:  call landed
/// ```
fn unreached_code(label: &Label) -> bool {
    !label.is_block() && label.is_declared
}

impl Label {
    fn is_block(&self) -> bool {
        matches!(self.place, Place::Block { .. })
    }

    fn is_round(&self) -> bool {
        self.kind != PointerKind::Sure && self.address.is_multiple_of(ROUND_NUMBER)
    }

    /// A fixed-address program has no relocations to tell its pointers from other numbers. There a number is believed
    /// only if it points into a leaf, which is what fault handlers guard.
    fn is_deliberate(&self) -> bool {
        let is_unlikely_by_chance = self.is_computed || self.unit.instructions <= MOST_LEAF_INSTRUCTIONS;
        self.kind == PointerKind::Sure || self.unit.calls == 0 && !self.is_round() && is_unlikely_by_chance
    }
}
