//! The counting and tracing passes: every function is copied as it is, with probes, and the runtime is added.

use bolt_web_analysis::unwind::Frames;
use bolt_web_analysis::{Analysis, Image};
use bolt_web_elf::extend::{Extension, NewSection};
use bolt_web_elf::{Address, Elf};
use bolt_web_format::Mode;
use bolt_web_isa::{CounterScheme, Distances, Isa, Target};
use bolt_web_verify::Witness;
use rayon::prelude::*;

use crate::copies::{Copies, Plan, copy_all};
use crate::copy::{Arrangement, describe};
use crate::hooks::Hooks;
use crate::link::{Layout, Linker, with_distances};
use crate::outcome::{Outcome, finish, list_functions};
use crate::retarget::{Callers, retarget};
use crate::runtime::{Contents, Hazards, IMAGE_ALIGNMENT, Needs, Runtime, TABLES_ALIGNMENT, choose_scheme};
use crate::selection::{Selector, select};
use crate::subject::{Job, Progress, Stage, environment, with_analysis};
use crate::unwind::Description;
use crate::{Error, FunctionOutcome, annotate, debug, entries};

/// A first guess at how much larger the copies are than the original code.
const GROWTH: u64 = 6;

pub struct Options<'a> {
    pub mode: Mode,
    /// Use atomic counters even where threads could have their own.
    pub atomic: bool,
    /// The program's file name, after which its profile is named.
    pub name: &'a str,
    pub select: Selector<'a>,
}

pub struct Instrumented {
    pub outcome: Outcome,
    pub fini_hook: &'static str,
    pub counters: CounterScheme,
    /// As in [`Analysis`].
    pub unknown_bytes: u64,
    /// The addresses of the traced functions, in the order of their ids.
    pub traced: Vec<u64>,
}

pub fn instrument(elf: &Elf<'_>, options: &Options<'_>, progress: Progress<'_>) -> Result<Instrumented, Error> {
    match with_analysis(elf, progress, Instrument { options, progress, adds_tags: true }) {
        Err(Error::Elf(bolt_web_elf::Error::NoProtectedRoom(_))) => {
            with_analysis(elf, progress, Instrument { options, progress, adds_tags: false })
        }
        outcome => outcome,
    }
}

struct Instrument<'a> {
    options: &'a Options<'a>,
    progress: Progress<'a>,
    /// The dynamic table may grow. If not, the file does without the hooks and relocations that would need a new tag.
    adds_tags: bool,
}

impl Job for Instrument<'_> {
    type Output = Instrumented;

    fn run<I: Isa>(self, image: &Image<'_>, mut analysis: Analysis) -> Result<Instrumented, Error> {
        let (elf, options) = (image.elf, self.options);
        let mut hooks = Hooks::plan(elf, image.relocations)?;
        if !self.adds_tags {
            hooks.forgo_new_tags();
        }
        let hazards = Hazards::find(elf, &analysis);
        let scheme = if options.atomic || !self.adds_tags {
            CounterScheme::Atomic
        } else {
            choose_scheme(elf, &hooks, options.mode, hazards)
        };
        select(&mut analysis, options.select)?;
        annotate::spare_probe_arguments(&mut analysis, elf, &I::ABI);

        let arrange = &|_, unit: &_| Arrangement::original(unit);
        let plan = Plan {
            environment: environment(image, scheme),
            mode: Some(options.mode),
            lets_sleep: options.mode == Mode::Trace && !hazards.may_be_sandboxed,
            keeps_spans: debug::is_wanted(elf),
            arrange,
        };
        let start = Extension::new(elf)?.free_address().0;
        let Extended { out, witness, mut warnings, traced } =
            with_distances(image, start, expected_size(&analysis), |distances| {
                self.extend::<I>(image, &mut analysis, &plan, &hooks, distances)
            })?;
        warnings.extend(hooks.fini_warning().map(str::to_owned));
        let functions = list_functions(&analysis);
        analysis.units.into_par_iter().with_min_len(1024).for_each(drop);
        Ok(Instrumented {
            outcome: finish(out, witness, functions, warnings, self.progress)?,
            fini_hook: hooks.fini_name(),
            counters: scheme,
            unknown_bytes: analysis.unknown_bytes,
            traced,
        })
    }
}

/// The functions of a file, and which of them instrumenting all of it would skip, without writing any code.
pub fn survey(elf: &Elf<'_>, progress: Progress<'_>) -> Result<Vec<FunctionOutcome>, Error> {
    struct Survey;

    impl Job for Survey {
        type Output = Vec<FunctionOutcome>;

        fn run<I: Isa>(self, image: &Image<'_>, mut analysis: Analysis) -> Result<Self::Output, Error> {
            let start = Extension::new(image.elf)?.free_address().0;
            with_distances(image, start, expected_size(&analysis), |distances| {
                Ok(entries::plan::<I>(image, &mut analysis, distances.to_old))
            })?;
            Ok(list_functions(&analysis))
        }
    }

    with_analysis(elf, progress, Survey)
}

fn expected_size(analysis: &Analysis) -> u64 {
    let moving = analysis.units.iter().filter(|unit| unit.stay.is_none()).flat_map(|unit| &unit.functions);
    GROWTH * moving.map(|function| function.end - function.start).sum::<u64>() + (64 << 10)
}

/// An output that is ready to be written.
struct Extended<'a> {
    out: Extension<'a>,
    witness: Witness,
    warnings: Vec<String>,
    traced: Vec<u64>,
}

impl Instrument<'_> {
    fn extend<'a, I: Isa>(
        &self,
        image: &Image<'a>,
        analysis: &mut Analysis,
        plan: &Plan<'_>,
        hooks: &Hooks,
        distances: Distances,
    ) -> Result<Extended<'a>, Error> {
        let mut out = Extension::new(image.elf)?;
        let mut copies = copy_all::<I>(image, analysis, plan, distances, self.progress);
        (self.progress)(Stage::Linking, 0, 1);
        // The copies that run whether or not they are traced share as few pages as they can.
        let mut order = Vec::from_iter(0..copies.units.len());
        order.sort_by_key(|&index| copies.may_sleep[copies.units[index].unit]);
        let layout = Layout::new(&copies.units, order, out.free_address().0, |_| 1);
        let needs = Needs {
            scheme: plan.environment.counters,
            mode: self.options.mode,
            edges: layout.counters,
            sites: layout.sites,
            functions: analysis.entries.len() as u32,
            traced: copies.traced.len() as u32,
        };
        let mut runtime = Runtime::new(image.elf, needs)?;
        runtime.image_address = Address(layout.code_end.next_multiple_of(IMAGE_ALIGNMENT));
        runtime.data_address =
            Address((runtime.image_address.0 + runtime.image_size()).next_multiple_of(out.page_size()));
        let tables_address = (runtime.data_address.0 + runtime.data_size()).next_multiple_of(out.page_size());

        let linker = Linker { image, analysis, environment: plan.environment, layout: &layout, tables_address };
        let mut witness = linker.take_witness(&mut copies);
        witness.fini_slot = hooks.fini_slot().map(|slot| slot.0);
        witness.runtime = layout.code_end..runtime.image_address.0 + runtime.image_size();
        let jump_tables = linker.link::<I>(&mut copies, &mut out, |target| match target {
            Target::Counter(counter) => runtime.counter(counter).0,
            Target::SlabOffset(counter) => runtime.slab_offset(counter),
            Target::SiteKey(site) => runtime.site_key(site).0,
            Target::Patched(id) => runtime.patched(id).0,
            Target::Runtime(symbol) => runtime.symbol(symbol).0,
            _ => unreachable!("the linker resolves targets in code"),
        })?;

        if self.options.mode == Mode::Trace {
            witness.retargeted =
                retarget::<I>(image, analysis, (&copies, &layout), plan.environment, Callers::Sleeping, &mut out)?;
        }

        let (name, (frames_address, frames)) = (self.options.name, runtime.eh_frame());
        let frames = Frames::parse(frames, frames_address.0)?;
        let runtime_frames = frames.fdes.iter().map(|fde| Description::of(&frames.cies, fde)).collect();
        let (unwind, tables) = rayon::join(
            || linker.unwind_sections::<I>(&copies, tables_address + layout.tables_size, runtime_frames),
            || {
                annotate::move_symbols(analysis, &copies, &layout, &mut out);
                let contents = Contents {
                    name,
                    traced: &copies.traced,
                    removable_jumps: &entries::removable_jumps(image, &copies.entry_jumps, &copies.traced),
                };
                runtime.tables(
                    &contents,
                    |bytes| describe_all(analysis, &copies, bytes),
                    lock_prefixes(&copies, &layout),
                )
            },
        );
        let unwind = unwind?;
        let unwind_end = unwind.last().map_or(tables_address + layout.tables_size, |last| last.end().0);
        let profile_address = Address(unwind_end.next_multiple_of(TABLES_ALIGNMENT));
        let runtime_image = NewSection {
            name: ".bolt.runtime",
            address: runtime.image_address,
            chunks: vec![runtime.image(&tables, profile_address, hooks)],
        };
        let profile = NewSection { name: ".bolt.profile", address: profile_address, chunks: vec![tables.bytes] };

        let map = plan.keeps_spans.then(|| annotate::address_map(analysis, &copies, &layout, Some(&I::ABI)));
        out.add_code(vec![layout.text::<I>(copies.units), runtime_image], false)?;
        out.add_zeroes(".bolt.bss", runtime.data_address, runtime.data_size())?;
        out.add_read_only(
            [jump_tables]
                .into_iter()
                .chain(unwind)
                .chain([profile])
                .filter(|section| !section.chunks.is_empty())
                .collect(),
        )?;
        let mut relocations = image.relocations.clone();
        runtime.install(&mut out, &mut relocations, hooks)?;
        out.set_relocations(&relocations)?;
        let warnings = map.and_then(|map| debug::translate(map, &mut out)).into_iter().collect();
        Ok(Extended { out, witness, warnings, traced: copies.traced })
    }
}

fn describe_all(analysis: &Analysis, copies: &Copies, out: &mut Vec<u8>) {
    out.reserve(copies.units.iter().map(|copy| copy.description.len() + copy.code.lock_prefixes.len()).sum());
    let mut copies = copies.units.iter().peekable();
    for (index, unit) in analysis.units.iter().enumerate() {
        match copies.next_if(|copy| copy.unit == index) {
            Some(copy) => out.extend(&copy.description),
            None => describe(unit, None).encode(out),
        }
    }
}

fn lock_prefixes(copies: &Copies, layout: &Layout) -> impl Iterator<Item = u64> {
    copies.units.iter().zip(&layout.placements).flat_map(|(copy, placement)| {
        copy.code.lock_prefixes.iter().map(|&offset| placement.sections[0] + u64::from(offset))
    })
}
