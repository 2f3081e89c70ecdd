//! RISC-V. The linker shortens code, so even the distance between two labels is a pair of entries: one adds, one
//! subtracts. The symbol of a PC-relative low part is the label of its `auipc`, not the target.

use super::Limit::{Either, Signed, Unchecked};
use super::{Class, Description, data, instruction, loader, marker};

pub(super) fn describe(kind: u32, word: u8) -> Description {
    let packed = |formula: &'static str| Description { formula, width: 1, ..marker() };
    match kind {
        1 if word == 4 => loader(Class::Absolute, word),
        2 if word == 8 => loader(Class::Absolute, word),
        1 => data("S + A", 4, Either(32)),
        2 => data("S + A", 8, Unchecked),
        3 => loader(Class::Relative, word),
        4 => loader(Class::Copy, word),
        5 => loader(Class::JumpSlot, word),
        6 | 7 if (kind == 7) == (word == 8) => loader(Class::TlsModule, word),
        8 | 9 if (kind == 9) == (word == 8) => loader(Class::TlsModuleOffset, word),
        10 | 11 if (kind == 11) == (word == 8) => loader(Class::TlsOffset, word),
        8 => data("dtprel(S + A)", 4, Unchecked),
        12 => loader(Class::TlsDescriptor, word),
        16 => instruction("S + A - P", 4, Signed(13)).aligned(2),
        17 => instruction("S + A - P", 4, Signed(21)).aligned(2),
        18 | 19 => instruction("S + A - P", 8, Signed(32)),
        20 => instruction("G + GOT + A - P", 4, Signed(32)),
        21 => instruction("slot(tprel(S)) + A - P", 4, Signed(32)),
        22 => instruction("slot(tlsgd(S)) + A - P", 4, Signed(32)),
        23 => instruction("S + A - P", 4, Signed(32)),
        24 | 25 | 63 | 64 => instruction("low12(value_at(S))", 4, Unchecked),
        26 => instruction("S + A", 4, Signed(32)),
        27 | 28 => instruction("low12(S + A)", 4, Unchecked),
        29 => instruction("tprel(S + A)", 4, Signed(32)),
        30 | 31 => instruction("low12(tprel(S + A))", 4, Unchecked),
        32 | 43 | 51 | 65 => marker(),
        33..=36 => data("V + S + A", 1 << (kind - 33), Unchecked),
        37..=40 => data("V - S - A", 1 << (kind - 37), Unchecked),
        41 => data("G + GOT + A - P", 4, Signed(32)),
        44 => instruction("S + A - P", 2, Signed(9)).aligned(2),
        45 => instruction("S + A - P", 2, Signed(12)).aligned(2),
        52 | 61 => packed("V - S - A"),
        53 | 60 => packed("S + A"),
        54..=56 => data("S + A", 1 << (kind - 54), Unchecked),
        57 => data("S + A - P", 4, Signed(32)),
        58 => loader(Class::Irelative, word),
        59 => data("L + A - P", 4, Signed(32)),
        62 => instruction("slot(tlsdesc(S)) + A - P", 4, Signed(32)),
        _ => Description::UNKNOWN,
    }
}
