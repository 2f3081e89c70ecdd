//! Bad input: mutated files, files of other kinds, and files made to cost far more than their size.

mod draft;
mod foreign;
mod limits;
mod mutations;
#[path = "../../fuzz/readers/mod.rs"]
mod readers;
