//! What calling a user's compiled code asks of a CPU. The rest of that is assembly, in `crates/runtime/change`.

use crate::{Register, Registers};

pub trait Interpose {
    const CONVENTION: Convention;

    /// `None` if the instruction in `bytes` has nothing to do with floating point or vectors.
    fn vector_use(bytes: &[u8]) -> Option<VectorUse>;

    /// How much stack the instruction takes at once, if that is much. Only a CPU whose calls pass large structures on the
    /// stack need say.
    fn stack_taken(_bytes: &[u8]) -> u64 {
        0
    }

    /// Puts the value of a relocation of this type among the bits of the instructions at the front of `out`. The value
    /// is in range. `None` if the type is not known.
    fn fill_field(_out: &mut [u8], _kind: u32, _value: i64) -> Option<()> {
        None
    }
}

/// What C compilers take for granted at a call.
pub struct Convention {
    /// The general registers that a callee need not restore, less those that a linker's veneer may take.
    pub caller_saved: Registers,
    pub results: [Register; 2],
    /// The first vector register that carries a result, and how many do.
    pub vector_results: (u8, u8),
    /// The types of relocation that a direct call or jump has.
    pub call_relocations: &'static [u32],
    /// Whether saving the vector registers covers all that [`VectorUse::is_wide`] stands for.
    pub saves_wide_state: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VectorUse {
    /// A bit for each floating-point or vector register that is written.
    pub written: u32,
    /// It uses state that the CPU's baseline lacks or keeps apart: x87, AVX, SVE or RISC-V's vectors.
    pub is_wide: bool,
}

impl VectorUse {
    pub(crate) const WIDE: Self = Self { written: 0, is_wide: true };

    pub(crate) fn writing(written: u32) -> Self {
        Self { written, is_wide: false }
    }
}
