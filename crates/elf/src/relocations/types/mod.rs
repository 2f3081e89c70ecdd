//! What each relocation type means, from its CPU's psABI: one table feeds the inspector, the editor and the writer.
//!
//! Formulas use the psABIs' letters: `A` the addend, `B` the load base, `S` the symbol's value, `Z` its size, `P` the
//! place, `V` what the place held, `L` the symbol's PLT entry, `GOT` the global offset table, and `G` the offset of the
//! symbol's slot in it.

mod aarch64;
mod names;
mod others;
mod riscv;
mod x86;

use std::borrow::Cow;
use std::ops::RangeInclusive;

use object::elf::{self as abi, Machine, RelocationType};

use crate::Format;

/// No CPU numbers a type higher.
const HIGHEST_TYPE: u32 = 1100;

/// What the loader does for a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    None,
    /// Adds the load base.
    Relative,
    /// Calls an IFUNC's resolver.
    Irelative,
    /// Stores a symbol's address in a whole pointer.
    Absolute,
    GlobalData,
    JumpSlot,
    Copy,
    TlsModule,
    /// A variable's offset in its module's TLS block.
    TlsModuleOffset,
    /// A variable's offset from the thread pointer.
    TlsOffset,
    TlsDescriptor,
    /// Meant for the linker, though loaders take a few.
    Linker,
    Unknown,
}

impl Class {
    /// Whether it fills a whole pointer with an address.
    pub fn stores_address(self) -> bool {
        matches!(self, Class::Relative | Class::Irelative | Class::Absolute | Class::GlobalData | Class::JumpSlot)
    }

    pub fn is_tls(self) -> bool {
        matches!(self, Class::TlsModule | Class::TlsModuleOffset | Class::TlsOffset | Class::TlsDescriptor)
    }

    /// Whether glibc takes it in the PLT's table of a file that is bound lazily.
    pub fn binds_lazily(self) -> bool {
        matches!(self, Class::JumpSlot | Class::Irelative | Class::TlsDescriptor)
    }
}

/// How the value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// Not at all, or not as one number.
    Other,
    /// As a plain number that fills the width.
    Data,
    /// Among the bits of instructions.
    Instruction,
}

/// The values that do not overflow, by their number of bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Unchecked,
    Signed(u8),
    Unsigned(u8),
    /// Signed or unsigned.
    Either(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description {
    pub class: Class,
    /// Empty for markers, and for types that are not described.
    pub formula: &'static str,
    /// How many bytes it changes.
    pub width: u8,
    pub field: Field,
    pub limit: Limit,
    /// The value must be a multiple of this.
    pub align: u8,
}

impl Description {
    const UNKNOWN: Description = Description { class: Class::Unknown, ..marker() };
    const NONE: Description = Description { class: Class::None, ..marker() };

    pub fn uses_addend(&self) -> bool {
        self.formula.contains('A')
    }

    pub fn uses_symbol(&self) -> bool {
        self.formula.contains(['S', 'L', 'Z']) || self.formula.replace("GOT", "").contains('G')
    }

    pub fn range(&self) -> Option<RangeInclusive<i64>> {
        match self.limit {
            Limit::Unchecked => None,
            Limit::Signed(bits) => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Limit::Unsigned(bits) => Some(0..=(1 << bits) - 1),
            Limit::Either(bits) => Some(-(1 << (bits - 1))..=(1 << bits) - 1),
        }
    }

    const fn aligned(self, align: u8) -> Self {
        Self { align, ..self }
    }
}

const fn marker() -> Description {
    Description { class: Class::Linker, formula: "", width: 0, field: Field::Other, limit: Limit::Unchecked, align: 1 }
}

const fn data(formula: &'static str, width: u8, limit: Limit) -> Description {
    Description { formula, width, field: Field::Data, limit, ..marker() }
}

const fn instruction(formula: &'static str, width: u8, limit: Limit) -> Description {
    Description { field: Field::Instruction, ..data(formula, width, limit) }
}

/// A loader's type, on a CPU whose pointers have `word` bytes.
const fn loader(class: Class, word: u8) -> Description {
    let formula = match class {
        Class::Relative => "B + A",
        Class::Irelative => "call(B + A)",
        Class::Absolute => "S + A",
        Class::TlsModule => "module(S)",
        Class::TlsModuleOffset => "dtprel(S + A)",
        Class::TlsOffset => "tprel(S + A)",
        Class::TlsDescriptor => return Description { class, formula: "tlsdesc(S + A)", width: 2 * word, ..marker() },
        Class::Copy => return Description { class, formula: "copy(S, Z)", ..marker() },
        _ => "S",
    };
    Description { class, ..data(formula, word, Limit::Unchecked) }
}

/// The relocation types of one machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types {
    machine: Machine,
    pub(super) format: Format,
}

impl Types {
    pub fn new(machine: Machine, format: Format) -> Self {
        Self { machine, format }
    }

    pub fn describe(self, kind: RelocationType) -> Description {
        let word = self.format.word_size() as u8;
        match self.machine {
            _ if kind.0 == 0 => Description::NONE,
            abi::EM_X86_64 => x86::describe_64(kind.0, word),
            abi::EM_386 => x86::describe_32(kind.0),
            abi::EM_AARCH64 => aarch64::describe(kind.0),
            abi::EM_RISCV => riscv::describe(kind.0, word),
            machine => others::describe(machine, kind.0, word),
        }
    }

    /// What the loader does for an entry of this type, with or without a symbol.
    #[inline]
    pub(super) fn class(self, kind: RelocationType, has_symbol: bool) -> Class {
        let is_relative = !has_symbol && others::is_mips_rel32(self.machine, kind.0, self.format.word_size() as u8);
        if is_relative { Class::Relative } else { self.describe(kind).class }
    }

    pub fn of_class(self, class: Class) -> Option<RelocationType> {
        (0..=HIGHEST_TYPE).map(RelocationType).find(|&kind| self.describe(kind).class == class)
    }

    /// The psABI's name, or else the number.
    pub fn name(self, kind: RelocationType) -> Cow<'static, str> {
        let single =
            |number: u32| names::of(self.machine, RelocationType(number)).unwrap_or_else(|| number.to_string().into());
        if self.is_mips64() {
            return [0, 8, 16].map(|shift| single(kind.0 >> shift & 0xff)).join("/").into();
        }
        single(kind.0)
    }

    /// The reverse of [`Types::name`].
    pub fn named(self, name: &str) -> Option<RelocationType> {
        let single = |name: &str| name.parse().ok().or_else(|| Some(self.all().find(|(_, known)| known == name)?.0.0));
        if self.is_mips64() {
            return name.rsplit('/').try_fold(0, |kinds, name| Some(kinds << 8 | single(name)?)).map(RelocationType);
        }
        single(name).map(RelocationType)
    }

    /// Every type that has a name.
    pub fn all(self) -> impl Iterator<Item = (RelocationType, Cow<'static, str>)> {
        (0..=HIGHEST_TYPE).map(RelocationType).filter_map(move |kind| Some((kind, names::of(self.machine, kind)?)))
    }

    pub(crate) fn prefers_rela(self) -> bool {
        self.format.is_64 || !matches!(self.machine, abi::EM_386 | abi::EM_ARM | abi::EM_MIPS)
    }

    /// MIPS64 packs three types into one entry, and stores them as bytes whatever the byte order.
    fn is_mips64(self) -> bool {
        self.machine == abi::EM_MIPS && self.format.is_64
    }

    /// `r_info`'s symbol and type.
    #[inline]
    pub(super) fn split_info(self, info: u64) -> (u32, RelocationType) {
        let (high, low) = ((info >> 32) as u32, info as u32);
        match self.format {
            Format { is_64: false, .. } => (low >> 8, RelocationType(low & 0xff)),
            Format { big_endian: false, .. } if self.is_mips64() => (low, RelocationType(high.swap_bytes())),
            _ => (high, RelocationType(low)),
        }
    }

    pub(super) fn join_info(self, symbol: u32, kind: RelocationType) -> u64 {
        match self.format {
            Format { is_64: false, .. } => (symbol << 8 | kind.0).into(),
            Format { big_endian: false, .. } if self.is_mips64() => {
                u64::from(kind.0.swap_bytes()) << 32 | u64::from(symbol)
            }
            _ => u64::from(symbol) << 32 | u64::from(kind.0),
        }
    }
}
