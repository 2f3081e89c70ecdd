//! The runtime as a pass's addition to the file.

use std::ops::Range;

use bolt_web_analysis::unwind::Frames;
use bolt_web_analysis::{Image, stub_slots};
use bolt_web_elf::extend::{Extension, NewSection, is_dynamic_loader};
use bolt_web_elf::{Address, Class, Elf, FileKind, SMALLEST_PAGE, abi};
use bolt_web_format::Mode;
use bolt_web_isa::{CounterScheme, NewAddress, RuntimeSymbol, Symbol, Target};
use bolt_web_verify::Witness;

use super::scheme::may_install_filter;
use super::{CODE_ALIGNMENT, Contents, Described, Describer, Needs, Runtime, TABLES_ALIGNMENT, Tables};
use crate::extend::{Additions, section};
use crate::hooks::Hooks;
use crate::link::Layout;
use crate::unwind::Description;
use crate::{Error, Plan};

/// The kinds of symbol, besides [`RuntimeSymbol::KIND`]. Counters and sites are numbered from 0 in each copy.
pub(super) const EDGE_COUNTER: u8 = 1;
pub(super) const SITE_COUNTER: u8 = 2;
pub(super) const SITE_KEY: u8 = 3;
pub(super) const SITE_NUMBER: u8 = 4;
const TRACED_FLAG: u8 = 5;

/// The byte that says whether the function with this id is being traced.
pub(crate) fn traced_flag(id: u32) -> Target {
    Target::symbol(TRACED_FLAG, id)
}

/// What a pass that uses the runtime has decided.
pub(crate) struct Recorder {
    pub mode: Mode,
    pub hooks: Hooks,
    pub scheme: CounterScheme,
    /// The units whose probes are atomic whatever the scheme.
    pub atomic_units: Vec<usize>,
    pub sleeping_segment: Option<Range<u64>>,
    /// Matters only in trace mode, as atomic counters make no system call once they have started.
    pub installs_filter: bool,
    /// As in the analysis.
    pub unknown_bytes: u64,
    /// The dynamic table may grow.
    adds_tags: bool,
}

impl Recorder {
    pub fn new(plan: &Plan<'_>, mode: Mode) -> Result<Self, Error> {
        let (elf, unknown_bytes) = (plan.image.elf, plan.analysis.unknown_bytes);
        let (hooks, sleeping_segment) = (Hooks::plan(elf, plan.image.relocations)?, sleeping_segment(elf));
        let installs_filter = mode == Mode::Trace && may_install_filter(elf, plan.analysis);
        Ok(Self {
            mode,
            hooks,
            scheme: CounterScheme::Atomic,
            atomic_units: Vec::new(),
            sleeping_segment,
            installs_filter,
            unknown_bytes,
            adds_tags: true,
        })
    }

    /// Where a longer dynamic table would lose its protection, does without the hooks and relocations that need one.
    pub fn make_do(&mut self, error: &Error) -> bool {
        let can_help = self.adds_tags && matches!(error, Error::Elf(bolt_web_elf::Error::NoProtectedRoom(_)));
        if can_help {
            self.hooks.forgo_new_tags();
            (self.scheme, self.adds_tags) = (CounterScheme::Atomic, false);
        }
        can_help
    }

    /// Whether the module can learn of the other instrumented ones in its process, and tell them before it is closed.
    /// Only glibc's loader lets it, but a library that imports nothing does not say which it is for.
    fn meets_peers(&self, elf: &Elf<'_>) -> bool {
        let is_loaded = !matches!(elf.kind(), FileKind::Static | FileKind::StaticPie) && !is_dynamic_loader(elf);
        matches!(self.mode, Mode::Edges | Mode::Calls) && is_loaded && self.hooks.has_fini() && self.adds_tags
    }

    /// Puts the runtime behind the copies. `notes` has an item for each of those.
    pub fn add(
        &self,
        plan: &Plan<'_>,
        layout: &Layout,
        notes: Vec<Described>,
        contents: &Contents<'_>,
    ) -> Result<Box<dyn Additions>, Error> {
        let (mut firsts, mut edges, mut slots) = (Vec::with_capacity(notes.len()), 0, Vec::new());
        for note in &notes {
            firsts.push((edges, slots.len() as u32));
            edges += note.counters;
            slots.extend_from_slice(&note.slots);
        }
        let (sites, stub_sites) = (slots.len() as u32, slots.iter().flatten().count() as u32);
        let (functions, traced) = (plan.analysis.entries.len() as u32, contents.traced.len() as u32);
        let installs_filter = self.installs_filter;
        let needs = Needs {
            scheme: self.scheme,
            mode: self.mode,
            edges,
            sites,
            stub_sites,
            functions,
            traced,
            installs_filter,
            meets_peers: self.meets_peers(plan.image.elf),
            unbound: unbound_targets(plan.image),
            stubs: if sites > 0 && self.hooks.start.is_some() { pointer_stubs(plan.image) } else { Vec::new() },
        };
        let mut runtime = Runtime::new(plan.image.elf, needs, self.sleeping_segment.clone().unwrap_or_default())?;
        let code = layout.end.aligned(CODE_ALIGNMENT);
        runtime.code_address = Address(code.0);
        runtime.data_address = Address((code + runtime.code_size()).aligned(plan.page_size).0);

        let prefixes = layout
            .copies
            .iter()
            .flat_map(|copy| copy.code.lock_prefixes().map(|offset| copy.sections[0].0 + u64::from(offset)));
        let describe = |out: &mut Vec<u8>| {
            // With room for the other tables, as growing would copy it all.
            let sizes =
                notes.iter().zip(&layout.copies).map(|(note, copy)| note.bytes.len() + copy.code.most_lock_prefixes());
            out.reserve(sizes.sum::<usize>() + 4 * slots.len() + 16 * plan.units.len());
            let mut notes = notes.into_iter();
            for unit in &plan.units {
                let note = unit.moves().then(|| notes.next()).flatten();
                out.extend(note.unwrap_or_else(|| Describer::new(unit, self.mode).finish(false)).bytes);
            }
        };
        let tables = runtime.tables(contents, &slots, describe, prefixes);
        let is_atomic = plan.moving().map(|unit| self.atomic_units.contains(&unit.index)).collect();
        Ok(Box::new(Added { runtime, tables, hooks: self.hooks, firsts, is_atomic, copies_end: layout.end }))
    }
}

/// The stubs that an executable may take for a function's address, each with its slot.
fn pointer_stubs(image: &Image<'_>) -> Vec<(u64, u64)> {
    let mut stubs = stub_slots(image.elf, image.relocations);
    stubs.retain(|&(_, slot)| slot % 8 == 0 && image.elf.load_at(Address(slot)).is_some());
    stubs
}

/// The part of the PLT that its slots lead back to until the loader binds them.
fn unbound_targets(image: &Image<'_>) -> Range<u64> {
    let slots = image.relocations.loaded().filter(|(_, entry)| image.relocations.class(entry) == Class::JumpSlot);
    let stored = slots.filter_map(|(_, entry)| image.elf.bytes_at(Address(entry.offset))?.first_chunk().copied());
    let targets = stored
        .map(u64::from_le_bytes)
        .filter(|&target| image.elf.load_at(Address(target)).is_some_and(|load| load.is_executable()));
    targets.map(|it| it..it + 1).reduce(|all, it| all.start.min(it.start)..all.end.max(it.end)).unwrap_or_default()
}

/// The code whose jumps the runtime can change: the largest executable segment. It must be as the file has it.
fn sleeping_segment(elf: &Elf<'_>) -> Option<Range<u64>> {
    let segment = elf.loads().filter(|load| load.is_executable()).max_by_key(|load| load.file_size)?;
    let page = |address: u64| address & !(SMALLEST_PAGE - 1);
    let following = elf.loads().map(|load| load.address.0).filter(|&start| start > segment.address.0).map(page);
    let end = following.fold(segment.address.0 + segment.file_size, u64::min);
    (segment.flags.0 == abi::PF_R.0 | abi::PF_X.0 && !elf.has_text_relocations()).then(|| page(segment.address.0)..end)
}

struct Added {
    runtime: Runtime,
    tables: Tables,
    hooks: Hooks,
    /// For each copy, the numbers of its first counter and its first site in the whole file.
    firsts: Vec<(u32, u32)>,
    /// For each copy, whether it is of one of [`Recorder::atomic_units`].
    is_atomic: Vec<bool>,
    copies_end: NewAddress,
}

impl Additions for Added {
    fn end(&self) -> NewAddress {
        NewAddress(self.runtime.data_address.0) + self.runtime.data_size()
    }

    fn symbol(&self, copy: usize, Symbol { kind, index }: Symbol) -> u64 {
        let (runtime, (counters, sites)) = (&self.runtime, self.firsts[copy]);
        let is_atomic = self.is_atomic[copy];
        match kind {
            EDGE_COUNTER => runtime.counter((counters + index).into(), is_atomic),
            SITE_COUNTER => runtime.counter(runtime.header.shape.site_counter(sites + index), is_atomic),
            SITE_KEY => runtime.site_key(sites + index).0,
            SITE_NUMBER => (sites + index).into(),
            TRACED_FLAG => runtime.patched(index).0,
            _ if is_atomic && index == RuntimeSymbol::Indirect as u32 => runtime.in_code("bolt_web_indirect_atomic").0,
            _ => runtime.symbol(RuntimeSymbol::ALL[index as usize]).0,
        }
    }

    fn frames(&self) -> Result<Vec<Description<'static>>, Error> {
        let (address, bytes) = self.runtime.eh_frame();
        let frames = Frames::parse(bytes, address.0)?;
        Ok(frames.fdes.iter().map(|fde| Description::of(&frames.cies, fde)).collect())
    }

    fn append(&mut self, code: &mut Vec<NewSection>, read_only: &mut Vec<NewSection>, free: NewAddress) {
        let tables = free.aligned(TABLES_ALIGNMENT);
        let bytes = self.runtime.code(&self.tables, Address(tables.0), &self.hooks);
        code.push(section(".bolt.runtime", NewAddress(self.runtime.code_address.0), vec![bytes]));
        read_only.push(section(".bolt.profile", tables, vec![std::mem::take(&mut self.tables.bytes)]));
    }

    fn zeroes(&self) -> Option<(NewAddress, u64)> {
        Some((NewAddress(self.runtime.data_address.0), self.runtime.data_size()))
    }

    fn install(&self, plan: &Plan<'_>, out: &mut Extension<'_>, witness: &mut Witness) -> Result<(), Error> {
        witness.fini_slot = self.hooks.fini_slot().map(|slot| slot.0);
        witness.runtime = self.copies_end.0..self.runtime.code_address.0 + self.runtime.code_size();
        let mut relocations = plan.image.relocations.clone();
        self.runtime.install(out, &mut relocations, &self.hooks)?;
        Ok(out.set_relocations(&relocations)?)
    }
}
