//! What moving code asks of a CPU.
//!
//! Added code leaves all as it found it, but for the registers that [`Free`] gives up. It keeps clear of the red zone,
//! and calls [`Code::stack`] after each instruction that moves the stack pointer or saves or restores the link
//! register, so that the unwind tables are right at every instruction. Paths that rarely run go in [`Code::aside`].

use crate::{Branch, BranchKind, Code, Condition, CounterScheme, Label, Register, Registers, Target};

/// Branches, and single instructions.
pub trait Emit {
    /// Raises a signal. Follows calls that never return, and fills gaps.
    const TRAP: &'static [u8];

    /// The ways to write a branch, shortest first. The last reaches at least 2 GB.
    fn branch_forms(kind: BranchKind) -> &'static [BranchForm];

    /// Writes `branch`, which lies at `from`, in the form that has the size of `out`.
    fn write_branch(out: &mut [u8], branch: &Branch, from: u64, to: u64, environment: Environment);

    /// Completes the instructions at `from` that [`Code::fixup`] marked, or returns `None` if `to` is out of reach.
    fn apply_fixup(out: &mut [u8], kind: u8, from: u64, to: u64) -> Option<()>;

    /// Fills `out` with instructions that do nothing.
    fn write_nops(out: &mut [u8]);

    /// The condition of a `Flow::Branch`.
    fn condition(branch: Original) -> Condition;

    fn invert(condition: Condition) -> Option<Condition>;

    /// What to put in front of a probe or an entry jump in place of a `Traits::BRANCH_MARK` instruction. It must have
    /// the same length and no other effect, as the instruction itself still runs afterwards.
    fn branch_mark(original: Original) -> &'static [u8];

    /// Moves an instruction so that it has exactly the effect it had, on addresses in the original file too. Gets
    /// those that are `POSITION_DEPENDENT`, and indirect calls and jumps that need no probe.
    fn relocate(code: &mut Code, original: Original);

    /// Moves a direct call, sending it to `target`.
    fn call(code: &mut Code, original: Original, target: Target, free: Free);
}

/// Jumps that need a register: long ones, and those through a table.
pub trait Dispatch {
    /// Saves a register on the stack, for a long jump to use when none is dead.
    fn spill(code: &mut Code, keep: Registers) -> Register;

    /// Undoes [`Self::spill`], as the first code at the other end of the jump. Marks the stack on the way in, too.
    fn unspill(code: &mut Code, keep: Registers);

    /// Looks up the target of an indirect jump. If `ranges` have it, runs what `on_hit` writes, which may change the
    /// registers that it is given, and jumps to code that starts with [`Self::arrive`]. If not, goes on to whatever
    /// follows with every register as it was: only dead flags may change.
    fn look_up(
        code: &mut Code,
        original: Original,
        ranges: &[LookupRange],
        free: Free,
        on_hit: impl Fn(&mut Code, &[Register]),
    );

    /// Restores what [`Self::look_up`], given the same `free`, saved. Is reached by an indirect jump.
    fn arrive(code: &mut Code, free: Free);

    /// Stands in for the instruction that reads a jump table. Goes to `load.miss`, having changed only `load.free`, if
    /// the entry lies outside the table; else reads the clone. Returns `None`, emitting nothing, if it lacks registers.
    fn read_table(code: &mut Code, load: &TableLoad) -> Option<TableRead>;

    /// Stands in for the jump that follows [`Self::read_table`]. Where indirect branches are checked, the target starts
    /// with a branch mark if, and only if, the original target did.
    fn jump_to_entry(code: &mut Code, original: Original, load: &TableLoad, read: TableRead);
}

/// Tests of a guess at where a transfer goes. Each returns false, emitting nothing, where it cannot be done.
pub trait Shortcuts {
    /// Stands in for a call or jump to the PLT stub at the front of `stub`, by going where that would.
    fn call_past_stub(&self, code: &mut Code, call: Original, stub: Original) -> bool;

    /// Moves an indirect call or jump, so that it becomes a direct one to the target beside its address in `expected`.
    fn transfer_expecting(&self, code: &mut Code, original: Original, expected: &[(u64, Target)], free: Free) -> bool;

    /// Goes to `label` unless all of `register` equals `value`.
    fn jump_unless_equal(&self, code: &mut Code, register: Register, value: u32, label: Label, free: Free) -> bool;

    /// In front of a call or tail call, goes to `elsewhere` unless the word at `slot` holds the address of `function`.
    /// Leaves [`Free::slab_held`] alone.
    fn test_slot(&self, code: &mut Code, slot: u64, function: u64, elsewhere: Label, free: Free) -> bool;
}

/// One instruction of the original file.
#[derive(Clone, Copy, Debug)]
pub struct Original<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

impl Original<'_> {
    pub fn end(self) -> u64 {
        self.address + self.bytes.len() as u64
    }
}

/// What added code may do with registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Free {
    /// Usable registers and flags that may be overwritten.
    pub dead: Registers,
    /// Registers that the unwind tables rely on, which may not even be saved, used and restored.
    pub keep: Registers,
    /// A call comes next, so the word below the stack pointer is about to be overwritten.
    pub is_before_call: bool,
    /// Under [`CounterScheme::Table`]: a register in which an earlier probe left the slab's address.
    pub slab_held: Option<Register>,
    /// And one in which [`crate::Probe::count`] must leave it.
    pub slab_wanted: Option<Register>,
}

/// What holds for all the code of one output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Environment {
    pub counters: CounterScheme,
    /// The file is marked for IBT or BTI, so the CPU may check where indirect branches land.
    pub guarded: bool,
    /// The file is always loaded at its link-time addresses.
    pub fixed_address: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct BranchForm {
    pub size: u8,
    /// The least and greatest distance from the form's first byte to its target.
    pub reach: (i64, i64),
    pub needs_scratch: bool,
}

impl BranchForm {
    pub const fn reaches(&self, distance: i64) -> bool {
        self.reach.0 <= distance && distance <= self.reach.1
    }
}

/// Part of a lookup table: a signed 32-bit entry for each aligned address in `start..start + length`. An entry is the
/// distance from `table` to where that address is handled, or 0 for a miss. A misaligned target is a miss.
#[derive(Clone, Copy, Debug)]
pub struct LookupRange {
    pub start: u64,
    pub length: u32,
    pub table: Target,
}

/// How a load addresses its jump table: `width` bytes, from the address `variable << shift` plus a constant.
#[derive(Clone, Copy, Debug)]
pub struct TableIndex {
    pub variable: Register,
    /// Only the low 32 bits of `variable` count.
    pub narrow: bool,
    pub shift: u8,
    /// If set, `variable` is not an index but an address in the original file, and has this value at the first entry.
    pub first_address: Option<u64>,
    /// A register that holds a known address of the original file here.
    pub anchor: Option<(Register, u64)>,
    pub width: u8,
}

impl TableIndex {
    /// Whether the variable is an entry's number, rather than its offset or address.
    pub fn counts_entries(&self) -> bool {
        self.first_address.is_none() && self.width.checked_shr(self.shift.into()) == Some(1)
    }
}

/// A read of a table that has `entries` entries.
#[derive(Clone, Copy, Debug)]
pub struct TableLoad {
    pub index: TableIndex,
    pub entries: u32,
    /// The load is the jump itself, so nothing runs between the two stand-ins.
    pub is_jump: bool,
    pub clone: Target,
    /// `None` if the entry is proven to lie in the table.
    pub miss: Option<Label>,
    /// Dead before the load.
    pub free: Free,
    /// May be overwritten once the entry is known to be in the table, and is left alone from there to the jump.
    pub spare: Registers,
}

#[derive(Clone, Copy, Debug)]
pub struct TableRead {
    /// Where the target is kept until the jump, unless the jump reads the clone itself.
    pub register: Option<Register>,
    pub format: EntryFormat,
}

/// What the entries of a cloned table hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryFormat {
    /// A signed 32-bit distance from this address.
    Relative(Target),
    /// A 64-bit address.
    Absolute,
}
