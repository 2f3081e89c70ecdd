//! Reads an ELF file, maps its addresses and relocations, and writes it back.
//!
//! Records of either class and byte order are widened to 64 bits, and borrow from the input. Their kinds and flags
//! are the types of [`abi`].

mod address;
mod check;
mod compression;
mod dynamic;
mod error;
pub mod extend;
mod features;
mod file;
mod foreign;
mod format;
mod headers;
mod identity;
mod limits;
pub mod llvm;
mod mappings;
mod names;
mod notes;
mod owners;
mod payload;
mod relocations;
mod section_editor;
mod steps;
mod symbols;
mod system;
mod upx;
mod versions;

pub use address::{Address, Offset, SMALLEST_PAGE};
pub use check::{Finding, Severity, check};
pub use dynamic::DynamicEntry;
pub use error::{Diagnostic, Error};
pub use features::Features;
pub use file::{Elf, FileKind};
pub use foreign::{Foreign, Mismatch};
pub use format::{Format, Reader, Writer};
pub use headers::{Header, Section, Segment};
pub use limits::{Allowance, STRING_TAGS};
pub use mappings::Mapping;
pub use notes::Note;
pub use object::elf as abi;
pub use relocations::types::{Class, Description, Field, Limit, Types};
pub use relocations::{
    Encoded, Encoding, GrownTable, Place, Relocation, RelocationId, RelocationMap, Role, Slot, Table, Tags,
    UnloadedTable,
};
pub use section_editor::SectionEditor;
pub use steps::{Step, StepKind};
pub use symbols::{Symbol, SymbolTable};
pub use versions::{Version, Versions};
