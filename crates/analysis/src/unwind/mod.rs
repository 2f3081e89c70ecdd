//! Unwind and exception tables.
//!
//! `.eh_frame` is a list of records. An FDE covers a range of code, and holds a small program that builds a table with
//! a *row* for each address: how to find the caller's stack pointer (the canonical frame address, CFA) and where each
//! register was saved. A CIE holds what many FDEs share. An FDE may also point to an LSDA, which tells the language's
//! personality routine where to land when an exception passes through a range of instructions.
//!
//! The Linux Standard Base, "Exception Frames", gives the records; DWARF 5, section 6.4, the program.

mod cursor;
mod debug_frame;
mod expression;
mod lsda;
mod records;
mod rows;

pub use cursor::encoding;
pub use expression::for_each_operator;
pub use lsda::{CallSite, Lsda};
pub use records::{Cie, Fde, Frames, Personality};
pub use rows::{Cfa, Row, Rule};
