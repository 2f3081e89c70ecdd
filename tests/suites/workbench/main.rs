//! Reading, checking and editing ELF files, against llvm-readobj, lld and the edited programs themselves.

mod checks;
mod code;
mod damage;
mod editing;
mod fixtures;
mod llvm_sections;
mod property;
mod reading;
mod readobj;
mod views;
