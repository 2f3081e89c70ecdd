//! The loader's types on the CPUs whose code we only inspect.

use object::elf::{self as abi, Machine};

use super::{Class, Description, loader};

const COLUMNS: [Class; 9] = [
    Class::Absolute,
    Class::Copy,
    Class::GlobalData,
    Class::JumpSlot,
    Class::Relative,
    Class::Irelative,
    Class::TlsModule,
    Class::TlsModuleOffset,
    Class::TlsOffset,
];

pub(super) fn describe(machine: Machine, kind: u32, word: u8) -> Description {
    if is_mips_rel32(machine, kind, word) {
        return loader(Class::Absolute, word);
    }
    // Each row numbers the classes of `COLUMNS`; 0 where the CPU has none.
    let row: [u32; 9] = match (machine, word) {
        (abi::EM_ARM, _) => [2, 20, 21, 22, 23, 160, 17, 18, 19],
        (abi::EM_PPC, _) => [1, 19, 20, 21, 22, 248, 68, 78, 73],
        (abi::EM_PPC64, _) => [38, 19, 20, 21, 22, 248, 68, 78, 73],
        (abi::EM_S390, 4) => [4, 9, 10, 11, 12, 61, 54, 55, 56],
        (abi::EM_S390, _) => [22, 9, 10, 11, 12, 61, 54, 55, 56],
        (abi::EM_SPARC | abi::EM_SPARC32PLUS, _) => [3, 19, 20, 21, 22, 249, 74, 76, 78],
        (abi::EM_SPARCV9, _) => [32, 19, 20, 21, 22, 249, 75, 77, 79],
        (abi::EM_LOONGARCH, 4) => [1, 4, 0, 5, 3, 12, 6, 8, 10],
        (abi::EM_LOONGARCH, _) => [2, 4, 0, 5, 3, 12, 7, 9, 11],
        (abi::EM_MIPS, 4) => [2, 126, 51, 127, 0, 0, 38, 39, 47],
        (abi::EM_MIPS, _) => [18, 126, 51, 127, 0, 0, 40, 41, 48],
        (abi::EM_HEXAGON, _) => [6, 32, 33, 34, 35, 0, 44, 47, 63],
        _ => [0; 9],
    };
    row.iter().position(|&number| number == kind).map_or(Description::UNKNOWN, |column| loader(COLUMNS[column], word))
}

/// MIPS has one type for all of the loader's pointers, which is relative if it has no symbol. MIPS64 widens it with
/// R_MIPS_64.
pub(super) fn is_mips_rel32(machine: Machine, kind: u32, word: u8) -> bool {
    machine == abi::EM_MIPS && kind == abi::R_MIPS_REL32.0 | if word == 8 { abi::R_MIPS_64.0 << 8 } else { 0 }
}
