//! Unwind and exception tables for the output.
//!
//! A copy's FDE cannot be the old one with its addresses shifted, because blocks move and probes push. So the old FDE is
//! run to get the row at each original address. The code buffer says which original address each new byte stands for,
//! and how far a probe has moved the stack pointer; the new FDE is the list of changes from one such row to the next.
//!
//! ```text
//!     old  1130  push %rbx         CFA = rsp+8        new  9000  push %rbx            CFA = rsp+8
//!          1131  test %edi,%edi    CFA = rsp+16            9001  lea -128(%rsp),%rsp  CFA = rsp+16
//!                                                          9006  push %rax            CFA = rsp+144
//! ```
//!
//! The output has one `.eh_frame`, with the old FDEs as well: original code may still run.

mod debug_frame;
mod frames;
mod lsda;
mod patches;
mod program;
mod section;

use bolt_web_isa::NewAddress;
use gimli::leb128::write::Leb128;

pub(crate) use debug_frame::debug_frame;
pub(crate) use frames::{NewFrame, frames_of_copy, sized};
pub(crate) use section::{Description, sections};

fn put_uleb(out: &mut Vec<u8>, value: u64) {
    out.extend_from_slice(Leb128::unsigned(value).bytes());
}

fn put_sleb(out: &mut Vec<u8>, value: i64) {
    out.extend_from_slice(Leb128::signed(value).bytes());
}

/// Appends the distance from the end of `out`, which starts at `base`, to `target`.
fn put_relative(out: &mut Vec<u8>, base: NewAddress, target: u64) -> Result<(), crate::Error> {
    let distance = target.wrapping_sub(base.0 + out.len() as u64) as i64;
    out.extend(i32::try_from(distance).map_err(|_| crate::Error::OutOfReach)?.to_le_bytes());
    Ok(())
}
