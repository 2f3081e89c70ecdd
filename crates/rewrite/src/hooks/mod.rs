//! Gets the runtime called when a module starts and when it is finalized.
//!
//! A hook displaces one function pointer, and the runtime calls that function in turn. Which pointers are read
//! depends on who starts and stops the module:
//!
//! | module | start-up | finalization |
//! |---|---|---|
//! | dynamic executable | `e_entry`, and on glibc a new pre-init array | DT_FINI, which runs last; else the first fini-array slot, which runs before it |
//! | library | DT_INIT, or the first init-array slot | the same |
//! | static, glibc | `e_entry` | the exit function that the ABI passes to `_start` in a register |
//! | static, musl | `e_entry` | the first fini-array slot: musl ignores that register |
//!
//! Static programs never read DT_FINI, and some loaders do not either. Where there is no pointer to displace, or
//! the loader decides its value, a dynamic module gets a new tag or a new array.

mod fini_array;

use bolt_web_elf::abi::{self, DynamicTag, Machine, SectionType};
use bolt_web_elf::extend::{Extension, is_dynamic_loader};
use bolt_web_elf::{Address, Elf, Error, FileKind, Place, RelocationMap, Slot, StepKind};

/// Whether a CPU's loaders call DT_INIT and DT_FINI.
struct Loaders {
    machine: Machine,
    glibc: bool,
    /// Also stands for a file whose C library is not known.
    musl: bool,
}

/// From glibc's `ELF_INITFINI` and musl's `NO_LEGACY_INITFINI`. Any other CPU gets arrays, which all loaders run.
const CALL_INIT_AND_FINI: [Loaders; 3] = [
    Loaders { machine: abi::EM_X86_64, glibc: true, musl: true },
    Loaders { machine: abi::EM_AARCH64, glibc: true, musl: false },
    Loaders { machine: abi::EM_RISCV, glibc: false, musl: false },
];

/// Start-up or finalization, as the dynamic table describes it.
struct Phase {
    function: DynamicTag,
    array: DynamicTag,
    array_size: DynamicTag,
    step: StepKind,
    section: (&'static str, SectionType),
}

const PREINIT: Phase = Phase {
    function: abi::DT_NULL,
    array: abi::DT_PREINIT_ARRAY,
    array_size: abi::DT_PREINIT_ARRAYSZ,
    step: StepKind::PreinitArray,
    section: (".preinit_array", abi::SHT_PREINIT_ARRAY),
};

const INIT: Phase = Phase {
    function: abi::DT_INIT,
    array: abi::DT_INIT_ARRAY,
    array_size: abi::DT_INIT_ARRAYSZ,
    step: StepKind::InitArray,
    section: (".init_array", abi::SHT_INIT_ARRAY),
};

const FINI: Phase = Phase {
    function: abi::DT_FINI,
    array: abi::DT_FINI_ARRAY,
    array_size: abi::DT_FINI_ARRAYSZ,
    step: StepKind::FiniArray,
    section: (".fini_array", abi::SHT_FINI_ARRAY),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hook {
    /// DT_INIT or DT_FINI, which is added if missing.
    Tag,
    /// The array's first slot, at this address.
    Slot(Address),
    /// A new array, with the hook before the old one's slots.
    NewArray,
    None,
}

/// The runtime's entry points.
#[derive(Clone, Copy, Debug)]
pub struct EntryPoints {
    pub start: Address,
    pub init: Address,
    pub fini: Address,
}

#[derive(Clone, Copy, Debug)]
pub struct Hooks {
    /// The old entry point, if [`EntryPoints::start`] takes its place. Otherwise [`EntryPoints::init`] is hooked.
    pub start: Option<Address>,
    /// Whether `start` must pass `fini` on as the exit function.
    pub takes_exit_function: bool,
    /// What `init` must call.
    pub displaced_init: Option<Address>,
    /// What `fini` must call.
    pub displaced_fini: Option<Address>,
    /// Whether the module is for glibc, which alone passes `argc`, `argv` and `envp` to `init`.
    pub glibc: bool,
    init: Hook,
    fini: Hook,
}

impl Hooks {
    pub fn plan(elf: &Elf<'_>, relocations: &RelocationMap) -> Result<Self, Error> {
        let (kind, glibc) = (elf.kind(), is_for_glibc(elf));
        let is_static = matches!(kind, FileKind::Static | FileKind::StaticPie);
        if !is_static && elf.dynamic.is_empty() {
            return Err(Error::Refused("the file has no dynamic table, so nothing would start the runtime".into()));
        }
        let loaders = CALL_INIT_AND_FINI.iter().find(|loaders| loaders.machine == elf.header.machine);
        let calls_tags = loaders.is_some_and(|loaders| if glibc { loaders.glibc } else { loaders.musl });
        // glibc's loader tells that it was run as a command by comparing the process's entry point with its own `_start`.
        let start = (kind != FileKind::Library || is_dynamic_loader(elf) && !glibc).then_some(elf.header.entry);
        let unhooked = (Hook::None, None);
        let (init, displaced_init) = if start.is_some() { unhooked } else { INIT.plan(elf, relocations, calls_tags) };
        let (fini, displaced_fini) = match (is_static, glibc) {
            (true, true) => unhooked,
            (true, false) => {
                let is_unlisted = elf.sections.is_empty() && elf.dynamic.is_empty();
                let array = if is_unlisted { fini_array::find(elf) } else { elf.step_array(FINI.step) };
                first_slot(elf, relocations, array).unwrap_or(unhooked)
            }
            (false, _) => FINI.plan(elf, relocations, calls_tags),
        };
        Ok(Self { start, takes_exit_function: is_static && glibc, displaced_init, displaced_fini, glibc, init, fini })
    }

    /// Keeps only the hooks that displace a pointer. Probes start the run by themselves.
    pub fn forgo_new_tags(&mut self) {
        for (hook, displaced) in [(&mut self.init, self.displaced_init), (&mut self.fini, self.displaced_fini)] {
            if *hook == Hook::NewArray || *hook == Hook::Tag && displaced.is_none() {
                *hook = Hook::None;
            }
        }
    }

    pub fn fini_name(&self) -> &'static str {
        match self.fini {
            Hook::Tag => "DT_FINI",
            Hook::Slot(_) | Hook::NewArray => "DT_FINI_ARRAY",
            Hook::None if self.takes_exit_function => "exit function",
            Hook::None => "none",
        }
    }

    pub fn fini_slot(&self) -> Option<Address> {
        if let Hook::Slot(slot) = self.fini { Some(slot) } else { None }
    }

    pub fn has_fini(&self) -> bool {
        self.fini != Hook::None || self.takes_exit_function
    }

    /// Call it after adding the segments, and before [`Extension::set_relocations`].
    pub fn install(
        &self,
        extension: &mut Extension<'_>,
        relocations: &mut RelocationMap,
        entries: EntryPoints,
    ) -> Result<(), Error> {
        if self.start.is_some() {
            extension.set_entry(entries.start);
        }
        INIT.install(self.init, entries.init, extension, relocations)?;
        FINI.install(self.fini, entries.fini, extension, relocations)
    }

    /// Has glibc call an executable's `init` before the libraries' constructors, as one may install a seccomp filter
    /// that forbids opening the profile. That is rare, so it is done only where there is room. Call it after
    /// [`Self::install`].
    pub fn install_early(
        &self,
        extension: &mut Extension<'_>,
        relocations: &mut RelocationMap,
        init: Address,
    ) -> Result<(), Error> {
        let elf = extension.elf();
        let has = |tag| elf.dynamic_value(tag).is_some();
        let is_wanted = self.glibc && self.start.is_some() && elf.interpreter().is_some() && !has(PREINIT.array);
        // A first table of relocations would need the spare tags.
        if !is_wanted || extension.spare_tags() < 2 || !has(abi::DT_RELA) {
            return Ok(());
        }
        match PREINIT.add_array(init, extension, relocations) {
            Err(Error::NoProtectedRoom(_)) => Ok(()),
            outcome => outcome,
        }
    }
}

/// A hook in the init or fini array, where it runs among the module's constructors or destructors.
#[derive(Clone, Copy)]
pub(crate) struct ArrayHook {
    phase: &'static Phase,
    hook: Hook,
    /// What it must call.
    pub displaced: Option<Address>,
}

impl ArrayHook {
    /// `None` for a static program whose array is empty or not listed: its code knows no other.
    pub fn plan(elf: &Elf<'_>, relocations: &RelocationMap, step: StepKind) -> Option<Self> {
        let phase = if step == INIT.step { &INIT } else { &FINI };
        let (hook, displaced) = phase.plan(elf, relocations, false);
        let is_static = matches!(elf.kind(), FileKind::Static | FileKind::StaticPie);
        (!is_static || hook != Hook::NewArray).then_some(Self { phase, hook, displaced })
    }

    pub fn install(&self, to: Address, out: &mut Extension<'_>, relocations: &mut RelocationMap) -> Result<(), Error> {
        self.phase.install(self.hook, to, out, relocations)
    }
}

impl Phase {
    /// The hook for a dynamic module, and the function that it displaces.
    fn plan(&self, elf: &Elf<'_>, relocations: &RelocationMap, calls_tags: bool) -> (Hook, Option<Address>) {
        match elf.dynamic_address(self.function) {
            Some(function) if calls_tags => (Hook::Tag, Some(function)),
            _ => first_slot(elf, relocations, elf.step_array(self.step))
                .unwrap_or((if calls_tags { Hook::Tag } else { Hook::NewArray }, None)),
        }
    }

    fn install(
        &self,
        hook: Hook,
        target: Address,
        extension: &mut Extension<'_>,
        relocations: &mut RelocationMap,
    ) -> Result<(), Error> {
        match hook {
            Hook::Tag => extension.set_tag(self.function, target.0),
            Hook::Slot(slot) => relocations.set_pointer(extension.elf(), slot, target),
            Hook::NewArray => self.add_array(target, extension, relocations),
            Hook::None => Ok(()),
        }
    }

    fn add_array(
        &self,
        target: Address,
        extension: &mut Extension<'_>,
        relocations: &mut RelocationMap,
    ) -> Result<(), Error> {
        let elf = extension.elf();
        let word = elf.format.word_size() as u64;
        let (old, old_size) =
            elf.step_array(self.step).map_or((Address(0), 0), |(old, size)| (old, size - size % word));
        let mut words = Vec::new();
        elf.format.writer(&mut words).word(target.0);
        if old_size > 0 {
            let missing = || Error::Damaged(format!("its {} at {old} is not in the file", self.section.0));
            words.extend_from_slice(elf.bytes_in(old, old_size).ok_or_else(missing)?);
        }
        let array = extension.add_relocated(self.section.0, self.section.1, words)?;
        if elf.kind().is_position_independent() {
            relocations.set_pointer(elf, array, target)?;
        }
        for offset in (0..old_size).step_by(word as usize) {
            if let Some((_, &entry)) = relocations.at(Address(old.0 + offset)) {
                let place = Place::loaded(Address(array.0 + word + offset));
                relocations.add(place, entry.kind, entry.symbol, entry.addend)?;
            }
        }
        extension.set_tag(self.array, array.0)?;
        extension.set_tag(self.array_size, word + old_size)
    }
}

/// The array's first slot and its function, if that is the same in every process.
fn first_slot(
    elf: &Elf<'_>,
    relocations: &RelocationMap,
    array: Option<(Address, u64)>,
) -> Option<(Hook, Option<Address>)> {
    let (slot, _) = array.filter(|&(_, size)| size >= elf.format.word_size() as u64)?;
    let value = relocations.slot(elf, slot)?;
    let may_be_preempted = |index: u32| {
        let symbol = elf.dynamic_symbols.get(index);
        elf.kind() == FileKind::Library && symbol.is_some_and(|symbol| symbol.visibility() == abi::STV_DEFAULT)
    };
    if matches!(value, Slot::Symbol { index, .. } if may_be_preempted(index)) {
        return None;
    }
    let function = value.address(elf).filter(|&target| elf.load_at(target).is_some_and(|load| load.is_executable()))?;
    Some((Hook::Slot(slot), Some(function)))
}

/// glibc's start files carry an ABI note, and its symbols have versions. musl has neither.
fn is_for_glibc(elf: &Elf<'_>) -> bool {
    // The note is searched for, as mold 1 mixes two alignments in one PT_NOTE, which then cannot be walked.
    let mut abi_note = Vec::new();
    elf.format.writer(&mut abi_note).u32(4).u32(16).u32(abi::NT_GNU_ABI_TAG.0).bytes.extend_from_slice(b"GNU\0");
    let mut notes = elf.segments.iter().filter(|segment| segment.kind == abi::PT_NOTE);
    elf.needed_libraries().contains(&&b"libc.so.6"[..])
        || elf.versions().iter().any(|(_, version)| version.name.starts_with(b"GLIBC_"))
        || notes.any(|notes| elf.segment_bytes(notes).windows(abi_note.len()).any(|bytes| bytes == abi_note))
}
