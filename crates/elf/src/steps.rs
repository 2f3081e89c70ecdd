//! What runs before and after `main`, in order.
//!
//! In a dynamic program the loader calls IFUNC resolvers as it relocates, then the pre-init array, and jumps to the
//! entry point; the C library calls DT_INIT and the init array from there. A static program starts at its entry point
//! and does all of that itself, finding the arrays through linker symbols, so only section headers show them. At exit
//! the fini array runs from its last slot to its first, and DT_FINI comes last.

use object::elf::{self as abi, DynamicTag, SectionType};

use crate::{Address, Class, Elf, FileKind, RelocationMap, Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    Resolver,
    PreinitArray,
    Entry,
    Init,
    InitArray,
    FiniArray,
    Fini,
}

impl StepKind {
    pub fn name(self) -> &'static str {
        match self {
            StepKind::Resolver => "IFUNC resolver",
            StepKind::PreinitArray => "DT_PREINIT_ARRAY",
            StepKind::Entry => "entry point",
            StepKind::Init => "DT_INIT",
            StepKind::InitArray => "DT_INIT_ARRAY",
            StepKind::FiniArray => "DT_FINI_ARRAY",
            StepKind::Fini => "DT_FINI",
        }
    }

    pub fn is_shutdown(self) -> bool {
        matches!(self, StepKind::FiniArray | StepKind::Fini)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub kind: StepKind,
    /// Its index in its array.
    pub index: Option<u32>,
    /// The array slot that names the function, or the slot that a resolver fills.
    pub slot: Option<Address>,
    pub function: Slot,
    /// Why glibc does not take this step, if it does not.
    pub ignored: Option<&'static str>,
}

impl Elf<'_> {
    /// The address and size in bytes of the pre-init, init or fini array.
    pub fn step_array(&self, kind: StepKind) -> Option<(Address, u64)> {
        let (address, size, section): (DynamicTag, DynamicTag, SectionType) = match kind {
            StepKind::PreinitArray => (abi::DT_PREINIT_ARRAY, abi::DT_PREINIT_ARRAYSZ, abi::SHT_PREINIT_ARRAY),
            StepKind::InitArray => (abi::DT_INIT_ARRAY, abi::DT_INIT_ARRAYSZ, abi::SHT_INIT_ARRAY),
            StepKind::FiniArray => (abi::DT_FINI_ARRAY, abi::DT_FINI_ARRAYSZ, abi::SHT_FINI_ARRAY),
            _ => return None,
        };
        if self.dynamic.is_empty() {
            return self.section_of_kind(section).map(|section| (section.address, section.size));
        }
        Some((self.dynamic_address(address)?, self.dynamic_value(size).unwrap_or(0)))
    }

    /// Every start-up and shutdown step of a linked file, in the order that they run.
    pub fn steps(&self, relocations: &RelocationMap) -> Vec<Step> {
        let kind = self.kind();
        if matches!(kind, FileKind::Object | FileKind::Core | FileKind::Unknown) || self.is_debug_file() {
            return Vec::new();
        }
        let array = |kind: StepKind| self.array_steps(relocations, kind);
        let entry = (kind != FileKind::Library).then(|| Step::single(StepKind::Entry, self.header.entry));
        let (early_entry, late_entry) = if self.interpreter().is_none() { (entry, None) } else { (None, entry) };

        let mut steps = Vec::from_iter(early_entry);
        let resolvers = relocations.in_file_order().filter(|(_, entry)| relocations.class(entry) == Class::Irelative);
        steps.extend(resolvers.map(|(_, entry)| Step {
            slot: Some(Address(entry.offset)),
            function: relocations.value(entry),
            ..Step::single(StepKind::Resolver, Address(0))
        }));
        let ignored = (kind == FileKind::Library).then_some("only a program's pre-init array runs");
        steps.extend(array(StepKind::PreinitArray).into_iter().map(|step| Step { ignored, ..step }));
        steps.extend(late_entry);
        steps.extend(self.function_step(StepKind::Init, abi::DT_INIT, ".init"));
        steps.extend(array(StepKind::InitArray));
        steps.extend(array(StepKind::FiniArray).into_iter().rev());
        steps.extend(self.function_step(StepKind::Fini, abi::DT_FINI, ".fini"));
        steps
    }

    fn array_steps(&self, relocations: &RelocationMap, kind: StepKind) -> Vec<Step> {
        let Some((start, size)) = self.step_array(kind) else { return Vec::new() };
        let stored = self.bytes_at(start).map_or(0, |bytes| bytes.len() as u64);
        let word = self.format.word_size() as u64;
        let step = |index: u64| {
            let slot = Address(start.0.checked_add(index * word)?);
            let function = relocations.slot(self, slot)?;
            Some(Step { kind, index: Some(index as u32), slot: Some(slot), function, ignored: None })
        };
        (0..size.min(stored) / word).filter_map(step).collect()
    }

    fn function_step(&self, kind: StepKind, tag: DynamicTag, section: &str) -> Option<Step> {
        let in_section = self.section_named(section).map(|section| section.address);
        let address = if self.dynamic.is_empty() { in_section } else { self.dynamic_address(tag) }?;
        let ignored = if self.header.machine == abi::EM_RISCV {
            Some("glibc ignores DT_INIT and DT_FINI on RISC-V")
        } else if self.kind() == FileKind::StaticPie && in_section.is_some_and(|linked| linked != address) {
            Some("a static program calls _init and _fini directly, not through the dynamic table")
        } else {
            None
        };
        Some(Step { ignored, ..Step::single(kind, address) })
    }
}

impl Step {
    fn single(kind: StepKind, address: Address) -> Self {
        Self { kind, index: None, slot: None, function: Slot::Address(address), ignored: None }
    }
}
