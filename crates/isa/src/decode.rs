//! What the analysis asks of a CPU.

use derive_more::{BitOr, BitOrAssign};

use crate::{Register, Registers};

pub trait Decode: Send + Sync + 'static {
    const ABI: Abi;

    /// Decodes the instruction at the front of `bytes`, unless it is not known to be safe to move. Instructions that
    /// only work together, such as RISC-V's `auipc` and `jalr`, may be reported as one.
    fn decode(bytes: &[u8], address: u64) -> Option<Instruction>;

    /// What the instruction computes, if that helps to follow addresses and jump tables. `bytes` is one instruction.
    fn operation(bytes: &[u8], address: u64) -> Operation;

    /// What part the instruction in `bytes` can play in a range check. Without one, a copy checks each index again.
    fn bounding(_bytes: &[u8]) -> Option<Bounding> {
        None
    }

    /// The number that the instruction in `bytes` stores, if its [`Reference`] is taken up by where it stores it.
    fn stored_constant(_bytes: &[u8]) -> Option<u64> {
        None
    }

    /// If the instruction in `bytes` stores or loads whole registers at a constant distance from another.
    fn transfer(_bytes: &[u8]) -> Option<Transfer> {
        None
    }

    /// What another build of the same source would most likely have too. `None` for what only serves the allocation of
    /// registers: copies between them, and accesses to the stack. `bytes` is one instruction.
    fn gist(bytes: &[u8]) -> Option<Gist>;

    /// The length and text of the instruction at the front of `bytes`, or of the data that stands in its place.
    fn disassemble(bytes: &[u8], address: u64) -> (usize, String);

    /// The slot through which the code at `address` jumps, if it has the shape of a PLT stub, and the stub's length.
    fn stub_slot(bytes: &[u8], address: u64) -> Option<(u64, usize)>;

    /// How many bytes at the front of `bytes` the call there cannot be parted from, if more than its own length.
    /// `before` holds the code in front of it.
    fn call_sequence(_before: &[u8], _bytes: &[u8]) -> Option<u8> {
        None
    }
}

/// A CPU's conventions on Linux.
pub struct Abi {
    /// Every instruction starts at a multiple of this.
    pub instruction_alignment: u8,
    /// The bits of a [`Registers`] that stand for condition flags.
    pub flags: Registers,
    /// Registers that probes may use when dead. None is callee-saved, as an unwinder may need those at any instruction.
    pub usable: Registers,
    /// Registers that carry no argument or result, and that no call preserves. Does not include the flags.
    pub temporaries: Registers,
    /// The temporaries that a PLT stub or linker veneer may overwrite, so that no outside caller relies on them.
    pub linker_scratch: Registers,
    /// Registers in which a call returns values.
    pub results: Registers,
    /// The register for each DWARF register number.
    pub dwarf_registers: &'static [Register],
    pub dwarf_stack_pointer: u16,
    /// The canonical frame address at a function's entry, less the stack pointer.
    pub entry_frame_size: i64,
    /// Code that returns from a signal handler. Unwinders recognise it by these bytes.
    pub signal_returns: &'static [&'static [u8]],
    /// The numbers of the `clone` and `clone3` system calls.
    pub clone_calls: [u64; 2],
    pub prctl_call: u64,
    pub seccomp_call: u64,
    /// Holds the number of a system call.
    pub call_number: Register,
    /// The first two arguments, of a function and of a system call alike.
    pub arguments: [Register; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub length: u8,
    pub flow: Flow,
    pub reference: Reference,
    pub traits: Traits,
    /// Everything it may read. Writing part of a register does not read it. A call or return lists only its operands.
    pub reads: Registers,
    /// Everything it may write.
    pub writes: Registers,
    /// What it surely overwrites, whole.
    pub kills: Registers,
}

impl Instruction {
    /// An instruction that touches no register and goes on to the next.
    pub const fn plain(length: u8) -> Self {
        let none = Registers::NONE;
        let (flow, reference) = (Flow::Next, Reference::None);
        Self { length, flow, reference, traits: Traits::NONE, reads: none, writes: none, kills: none }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    Branch(u64),
    /// A call to the next instruction only reads the program counter: it is `Next`, with a [`Reference::Address`].
    Call(u64),
    IndirectJump,
    IndirectCall,
    Return,
    SystemCall,
    /// Raises a signal, whose handler may resume at the next instruction.
    Trap,
}

/// An address in an instruction, other than its branch target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    None,
    /// Computes this address from the program counter.
    Address(u64),
    /// Reads or writes memory here.
    Access(u64),
    /// Computes the upper part of an address from the program counter; a later instruction adds up to 4 KB.
    Upper(u64),
    /// Holds a number that may be an address, or its upper part, in a fixed-address file.
    Constant(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BitOr, BitOrAssign)]
pub struct Traits(u16);

impl Traits {
    pub const NONE: Self = Self(0);
    /// Cannot be copied as it is: `Emit::relocate` must move it. Only for instructions whose flow is `Next`.
    pub const POSITION_DEPENDENT: Self = Self(1);
    /// What assemblers and linkers fill gaps with.
    pub const PADDING: Self = Self(1 << 1);
    /// Indirect branches may land here when the CPU checks them: `endbr64`, `bti`, `paciasp`.
    pub const BRANCH_MARK: Self = Self(1 << 2);
    pub const LOAD_EXCLUSIVE: Self = Self(1 << 3);
    /// Ends an exclusive sequence.
    pub const STORE_EXCLUSIVE: Self = Self(1 << 4);
    /// Privileged, or unheard of in real programs: a sign that the bytes are data.
    pub const IMPLAUSIBLE: Self = Self(1 << 5);
    /// A branch on an unsigned order, as guards a jump table.
    pub const RANGE_CHECK: Self = Self(1 << 6);
    /// Uses the segment register that per-thread counters would take.
    pub const COUNTER_SEGMENT: Self = Self(1 << 7);
    /// Stops speculation, as after the call in a retpoline.
    pub const SPECULATION_TRAP: Self = Self(1 << 8);
    /// As a function's first instruction, takes the return address as data.
    pub const TAKES_RETURN_ADDRESS: Self = Self(1 << 9);

    pub const fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }
}

/// The address `base + (index << shift) + displacement`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub base: Option<Register>,
    pub index: Option<Register>,
    /// Only the low 32 bits of the index count, as with AArch64's `uxtw` and `sxtw`.
    pub narrow_index: bool,
    pub shift: u8,
    pub displacement: i64,
}

/// The little arithmetic that addresses and jump tables are made of. Each must be exact, on all 64 bits, in the
/// registers it names; flags are not described. An instruction with any other effect is `Other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Other,
    /// `to` = the sum that `sum` describes: a constant, a copy, an addition or a left shift.
    Sum {
        to: Register,
        sum: Memory,
    },
    /// `to = base + (extend(from) << shift)`, where `extend` takes the low `bits` of `from`.
    Extend {
        to: Register,
        base: Option<Register>,
        from: Register,
        bits: u8,
        signed: bool,
        shift: u8,
    },
    /// `to = to & mask`, or the like from another register: only the mask matters.
    Mask {
        to: Register,
        mask: u64,
    },
    /// Loads `width` bytes and extends them to the whole register.
    Load {
        to: Register,
        from: Memory,
        width: u8,
        signed: bool,
    },
    /// Any other access to memory. It may also write registers.
    Access(Memory),
    /// Compares a register, or part of it, with a number.
    Compare {
        register: Register,
        with: u64,
    },
    CompareMemory {
        memory: Memory,
        with: u64,
    },
    /// A branch that compares two registers.
    CompareRegisters(Register, Register),
    JumpTo(Register),
    /// Jumps to the 8-byte address stored there.
    JumpThrough(Memory),
}

/// An instruction without its registers and addresses. The numbers mean nothing, and are only compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gist {
    /// Its operation and the kinds of its operands.
    pub action: u32,
    /// Its constant and its offset into a structure, or what a branch tests.
    pub detail: u32,
    /// A branch is taken when that test fails.
    pub is_negated: bool,
}

impl Gist {
    pub(crate) fn of(action: u32, detail: u32) -> Self {
        Self { action, detail, is_negated: false }
    }
}

/// Registers that go to or come from consecutive 8-byte slots, as when a compiler runs out of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub is_load: bool,
    /// The stack pointer has the number that its encoding gives it.
    pub base: Register,
    pub displacement: i64,
    pub first: Register,
    pub second: Option<Register>,
}

/// What proving an index's range takes, beyond [`Operation`]. Each is exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bounding {
    /// Sets the flags by comparing the low `bits` of a register with a number.
    Compare { register: Register, bits: u8, with: u64 },
    /// Branches on whether that register was below the number, unsigned, or with `inclusive` not above it.
    Branch { taken_if_within: bool, inclusive: bool },
    /// Writes a register and clears its upper 32 bits.
    Writes32(Register),
}
