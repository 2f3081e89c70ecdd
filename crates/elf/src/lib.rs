//! Reads an ELF file, maps its addresses and relocations, and writes it back.

mod address;

pub use address::{Address, Offset};
