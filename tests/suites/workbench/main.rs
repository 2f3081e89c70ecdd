//! Reading, checking and editing ELF files, against llvm-readobj, lld and the edited programs themselves.

mod abis;
mod checks;
mod code;
mod damage;
mod editing;
mod fixtures;
mod forms;
mod imports;
mod llvm_sections;
mod property;
mod reading;
mod readobj;
mod references;
mod views;
