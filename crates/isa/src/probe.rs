//! The code that passes insert. It keeps the rules that `emit.rs` sets for all added code.

use crate::{Code, Free, Original, Register, Registers, Target};

pub trait Probe {
    /// The registers that [`Free::slab_wanted`] may name.
    const SLAB_CARRIERS: Registers = Registers::NONE;

    /// Adds one to a counter, so that no thread or signal handler can lose a count. `counter` is its address in slab 0,
    /// or under [`CounterScheme::Table`] how far into a slab it lies.
    fn count(code: &mut Code, counter: Target, free: Free);

    /// Fills [`Free::slab_wanted`] as that would, and counts nothing.
    fn carry_slab(_code: &mut Code, _free: Free) {}

    /// As [`Self::count`], with the registers that [`crate::Dispatch::look_up`] lends.
    fn count_with(code: &mut Code, counter: Target, scratch: &[Register]);

    /// Calls the runtime's `attach` unless this thread is ready to count. Fills [`Free::slab_wanted`].
    fn check_attached(code: &mut Code, free: Free);

    /// Shows the runtime the system call that comes next. Only a CPU with a slab for each thread needs this.
    fn guard_system_call(_code: &mut Code) {}

    /// Moves an indirect call or jump, and first records its target: in the site's counter if it equals the site's
    /// key, and else through the runtime's `indirect`.
    fn record_and_transfer(code: &mut Code, original: Original, site: SiteSymbols, free: Free);

    /// Records what the word at the original address `slot` holds as a site's target, in the same way.
    fn record_slot(code: &mut Code, slot: u64, site: SiteSymbols, free: Free);

    /// Calls code that preserves every register and flag, and knows the frame in which this saves the link register.
    fn call_thunk(code: &mut Code, thunk: Target);

    /// Calls one of the runtime's functions with `argument`, if the byte at `flag` is set.
    fn call_if_set(code: &mut Code, flag: Target, function: RuntimeSymbol, argument: u32, free: Free);
}

/// Lets a copy start from the top after the first instructions of its original have run. A CPU has this if the runtime
/// can replace one of its instructions while the program runs.
pub trait Rewind {
    /// If an instruction reads no memory, and writes it only by pushing: how far it moves the stack pointer down, and
    /// what else it changes. It may not change the first argument, which handlers are given.
    fn repeatable(&self, instruction: &[u8]) -> Option<(u8, Registers)>;

    /// Takes back the `depth` bytes that such instructions pushed. Marks the stack on the way in, too.
    fn drop_pushed(&self, code: &mut Code, depth: u8);
}

#[derive(Clone, Copy, Debug)]
pub struct SiteSymbols {
    /// The word that holds the usual target of an indirect call or jump.
    pub key: Target,
    pub counter: Target,
    /// Not an address: the number by which the runtime knows the site.
    pub number: Target,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CounterScheme {
    /// All threads share one slab. Every CPU has this one.
    #[default]
    Atomic,
    /// A segment register points at the thread's own slab.
    Segment,
    /// A word of the thread's control block picks a slot of a table, which points at the thread's own slab.
    Table,
}

/// What probes ask of the runtime. As symbols they all have the kind [`Self::KIND`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeSymbol {
    /// The runtime's functions preserve all registers and flags, but for those in which they are called.
    Attach,
    Indirect,
    Event,
    /// Calls `Attach` unless the thread has its slab. It may change the flags.
    Check,
    /// Takes the registers of a system call that is about to be made.
    Guard,
    /// The byte that is set once the profile is mapped.
    Attached,
    /// What the first thread that has a slab is known by, and that slab's address or segment base.
    FirstStamp,
    FirstLane,
    /// The table that points at each thread's slab.
    Slots,
}

impl RuntimeSymbol {
    pub const KIND: u8 = 0;
    /// By a symbol's index.
    pub const ALL: [Self; 9] = {
        use RuntimeSymbol::*;
        [Attach, Indirect, Event, Check, Guard, Attached, FirstStamp, FirstLane, Slots]
    };

    pub const fn target(self) -> Target {
        Target::symbol(Self::KIND, self as u32)
    }
}
