//! Finds the functions, control flow, liveness and unwind tables of an ELF file.
