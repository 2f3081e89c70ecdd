//! Whether bytes that decode as a function, and that no known code leads to, are one.
//!
//! An entry jump that is written over data changes the program, so to decode is not enough. Three things count:
//!
//! 1. **It calls or jumps to a known function** (`asm_bare.c`, busybox). Data does so once in millions of tries.
//! 2. **It lies between code with no unwind tables, and its address is taken** but never read from (busybox). After a
//!    function that has unwind tables, bytes that have none are more often its table (`text_table_like_code.c`).
//! 3. **It is in a row of routines** (`asm_routine_row.c`, x265). A codec's vector routines call nothing, but many in a
//!    row are long, aligned and pointed to at their first byte alone. Code that is there to be copied is packed, or has
//!    its end pointed to as well.
//!
//! ```text
//! 1:  add $100, %rdi       2:  mov $1, %eax       3:  .rept 8;  .p2align 4
//!     jmp known                ret                    1: (16 instructions);  ret       .data: .quad 1b
//! ```
//!
//! Zeros count against the second, as constants are padded with them and small ones end in them. `.quad 50000` reads
//! as `push %rax; ret` and six zeros (`x86_zeros_around_data.c`).

const FEWEST_ROUTINES: usize = 8;
const FEWEST_ROUTINE_INSTRUCTIONS: u32 = 16;
pub(crate) const FUNCTION_ALIGNMENT: u64 = 16;

/// Why an address is taken for the start of a function, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    Decodes,
    BetweenCode,
    /// It calls a known function, or is in a row of routines.
    Likely,
    /// The file declares it, or accepted code leads there.
    Known,
}

impl Evidence {
    /// Whether to patch it. `is_pointed_to` if its address is taken, and nothing reads from there.
    pub fn suffices(self, is_pointed_to: impl FnOnce() -> bool) -> bool {
        self >= Self::Likely || self == Self::BetweenCode && is_pointed_to()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub start: u64,
    pub instructions: u32,
    pub returns: bool,
    pub calls_known_function: bool,
    /// It is surely pointed to at its first byte, and at no other up to the next candidate.
    pub is_pointed_to: bool,
    /// A zero follows it, on a CPU where a byte or two can be a function.
    pub may_be_number: bool,
}

/// Candidates with only no-ops and traps between them. Zeros end a run, as does anything else that is no function.
#[derive(Debug, Default)]
pub(crate) struct Run {
    /// What comes before it is code with no unwind tables, or the start of a section.
    pub follows_code: bool,
    pub candidates: Vec<Candidate>,
    /// It reaches the end of its gap.
    pub precedes_code: bool,
}

/// The evidence for each candidate.
pub(crate) fn weigh(run: &Run) -> Vec<Evidence> {
    let (mut weights, mut follows_code) = (Vec::new(), run.follows_code);
    // The indices of the routines in the current row.
    let mut row = Vec::new();
    for (index, candidate) in run.candidates.iter().enumerate() {
        let is_aligned = candidate.start.is_multiple_of(FUNCTION_ALIGNMENT);
        let is_long = candidate.returns && candidate.instructions >= FEWEST_ROUTINE_INSTRUCTIONS;
        let is_routine = candidate.is_pointed_to && is_aligned && is_long;
        if is_routine {
            row.push(index);
        } else if candidate.is_pointed_to && !is_aligned {
            row.clear();
        }
        if is_routine && row.len() == FEWEST_ROUTINES {
            weights[row[0]..].iter_mut().for_each(|weight| *weight = Evidence::BetweenCode.max(*weight));
        }
        let is_likely = candidate.calls_known_function || is_routine && row.len() >= FEWEST_ROUTINES;
        let by_place = if follows_code && !candidate.may_be_number { Evidence::BetweenCode } else { Evidence::Decodes };
        weights.push(if is_likely { Evidence::Likely } else { by_place });
        follows_code |= is_likely;
    }
    if !run.precedes_code {
        let last = weights.iter_mut().rev().take_while(|weight| **weight == Evidence::BetweenCode);
        last.for_each(|weight| *weight = Evidence::Decodes);
    }
    weights
}
