//! The six steps of a rewrite, whatever the pass.

use bolt_web_analysis::{Analysis, Image, Stay, refuse_fragile};
use bolt_web_elf::extend::rewritten;
use bolt_web_elf::{Elf, FileKind, RelocationMap};
use bolt_web_isa::{Decode, Isa, for_machine};
use bolt_web_parallel::*;

use crate::copy::copy_all;
use crate::extend::extend;
use crate::link::link;
use crate::outcome::{list_functions, verify};
use crate::{Error, FunctionOutcome, Outcome, Pass, Plan, Selection, Selector, Source};

/// What a rewrite is busy with, in order. By `Writing` it has freed the analysis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Stage {
    #[display("Finding functions")]
    Analysing,
    #[display("Reading the earlier build")]
    Matching,
    #[display("Ordering blocks")]
    Arranging,
    #[display("Copying code")]
    Copying,
    Linking,
    #[display("Writing the file")]
    Writing,
    Verifying,
}

/// Is told how many of a stage's steps are done, and how many it has.
pub type Progress<'a> = &'a dyn Fn(Stage, u64, u64);

/// Runs the pass `P` on the functions that `select` asks for. Gives the pass back, with whatever it has found out.
pub fn rewrite<'a, P: Pass>(
    source: impl Into<Source<'a>>,
    options: P::Options,
    select: Selector<'_>,
    progress: Progress<'_>,
) -> Result<(Outcome, P), Error> {
    let source = source.into();
    refuse_unfit(source.elf)?;
    for_machine!(source.elf.header.machine.0, I => run::<I, P>(source, options, select, progress))
        .ok_or(Error::Machine)?
}

fn run<I: Isa, P: Pass>(
    source @ Source { elf, .. }: Source<'_>,
    options: P::Options,
    select: Selector<'_>,
    progress: Progress<'_>,
) -> Result<(Outcome, P), Error> {
    let (relocations, mini_debug_info) = (read_relocations(elf)?, elf.mini_debug_info());
    let names = mini_debug_info.as_deref().and_then(|bytes| Elf::parse(bytes).ok());
    let image = Image::new(elf, &relocations)?;
    let mut analysis = analyse::<I>(&image, progress)?; // 1. analyse
    if P::ENTERS_LABELS {
        analysis.admit_labels();
    }

    let mut plan = Plan::new(&image, &analysis, &I::ABI, select, P::ONLY_MOVES)?;
    plan.has_debug_info = source.has_debug_info();
    let mut pass = P::new::<I>(options, &mut plan)?;
    let extended = loop {
        plan.place_entry_jumps::<I>(); // 2. plan
        pass.adjust::<I>(&mut plan);
        let mut attempt = || {
            let copies = copy_all::<I, P>(&plan, &pass, progress).map_err(Setback::Stuck)?; // 3. copy
            let linked = link::<I, P>(&plan, &mut pass, copies, source.extension(names.as_ref())?, progress)?; // 4. link
            Ok(extend(&plan, linked)?) // 5. extend
        };
        match attempt() {
            Ok(extended) => break extended,
            Err(setback) => replan(&mut plan, &mut pass, setback)?,
        }
    };

    let functions = list_functions(&plan);
    analysis.units.into_par_iter().with_min_len(1024).for_each(drop);
    Ok((verify(elf, extended, functions, progress)?, pass)) // 6. verify
}

/// Why a plan could not be carried out. Each is rare.
enum Setback {
    /// These units cannot be copied. One that stays changes the calls to it and the room around it.
    Stuck(Vec<(usize, Stay)>),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Changes the plan so that the next attempt gets further, or gives up.
fn replan(plan: &mut Plan<'_>, pass: &mut impl Pass, setback: Setback) -> Result<(), Error> {
    match setback {
        Setback::Stuck(units) => {
            for (unit, reason) in units.into_iter().filter(|&(unit, reason)| !pass.rearrange(unit, reason)) {
                plan.units[unit].stay = Some(reason);
            }
        }
        Setback::Failed(Error::OutOfReach) if plan.expect_more_code() => {}
        Setback::Failed(error) if pass.make_do(&error) => {}
        Setback::Failed(error) => return Err(error),
    }
    Ok(())
}

/// The first two steps alone: the functions of a file, and which of them instrumenting all of it would skip.
pub fn survey(elf: &Elf<'_>, progress: Progress<'_>) -> Result<Vec<FunctionOutcome>, Error> {
    refuse_unfit(elf)?;
    let relocations = read_relocations(elf)?;
    let image = Image::new(elf, &relocations)?;
    let functions = for_machine!(elf.header.machine.0, I => {
        let analysis = analyse::<I>(&image, progress)?;
        let mut plan = Plan::new(&image, &analysis, &I::ABI, &|_, _| Selection::Asked, false)?;
        plan.place_entry_jumps::<I>();
        list_functions(&plan)
    });
    functions.ok_or(Error::Machine)
}

pub(crate) fn analyse<I: Isa>(image: &Image<'_>, progress: Progress<'_>) -> Result<Analysis, Error> {
    Ok(Analysis::of::<I>(image, &|done, total| progress(Stage::Analysing, done, total))?)
}

pub(crate) fn read_relocations(elf: &Elf<'_>) -> Result<RelocationMap, Error> {
    let relocations = RelocationMap::read_loaded(elf);
    match relocations.diagnostics.first() {
        Some(damage) => Err(bolt_web_elf::Error::Damaged(damage.to_string()).into()),
        None => Ok(relocations),
    }
}

/// Says why `elf` cannot be rewritten, as far as that shows without an analysis.
pub fn refuse_unfit(elf: &Elf<'_>) -> Result<(), Error> {
    elf.require_sound()?;
    let is_wide_and_little = elf.header.ident[4..6] == [2, 1];
    match elf.kind() {
        FileKind::Object => Err(Error::Kind("an object file")),
        FileKind::Core => Err(Error::Kind("a core dump")),
        FileKind::Unknown => Err(Error::Kind("an ELF file of an unknown type")),
        _ if !is_wide_and_little || for_machine!(elf.header.machine.0, _I => ()).is_none() => Err(Error::Machine),
        _ if rewritten(elf).is_some() => Err(Error::AlreadyRewritten),
        _ => elf.other_system().map_or_else(|| Ok(refuse_fragile(elf)?), |system| Err(Error::System(system))),
    }
}
