//! The passes, and the calls that run them.

pub mod change;
mod count;
mod cover;
pub(crate) mod optimize;
mod trace;

use bolt_web_format::Mode;
use bolt_web_isa::CounterScheme;

use crate::{Error, Forecast, Guide, Outcome, Placement, Progress, Selector, Source, Warning, rewrite};

pub struct Options<'a> {
    pub mode: Mode,
    /// Use atomic counters even where threads could have their own.
    pub atomic: bool,
    /// If the file is a library, glibc will load it. One that imports nothing from its libc does not show that.
    pub is_loaded_by_glibc: bool,
    /// The program's file name, after which its profile is named.
    pub name: &'a str,
    pub select: Selector<'a>,
}

pub struct Instrumented {
    pub outcome: Outcome,
    pub fini_hook: &'static str,
    pub counters: CounterScheme,
    /// As in the analysis.
    pub unknown_bytes: u64,
    /// The addresses of the traced functions, in the order of their ids.
    pub traced: Vec<u64>,
}

pub fn instrument<'a>(
    source: impl Into<Source<'a>>,
    options: &Options<'_>,
    progress: Progress<'_>,
) -> Result<Instrumented, Error> {
    let (mut outcome, recorder, traced) = if options.mode == Mode::Trace {
        let (outcome, trace) = rewrite::<trace::Trace<'_>>(source, options.name, options.select, progress)?;
        (outcome, trace.recorder, trace.traced)
    } else if options.mode == Mode::Coverage {
        let (outcome, cover) = rewrite::<cover::Cover<'_>>(source, options.name, options.select, progress)?;
        (outcome, cover.recorder, Vec::new())
    } else {
        let (outcome, count) = rewrite::<count::Count<'_>>(source, options, options.select, progress)?;
        (outcome, count.recorder, Vec::new())
    };
    outcome.warnings.extend((!recorder.hooks.has_fini()).then_some(Warning::NoFiniHook));
    let (fini_hook, unknown_bytes) = (recorder.hooks.fini_name(), recorder.unknown_bytes);
    Ok(Instrumented { outcome, fini_hook, counters: recorder.scheme, unknown_bytes, traced })
}

pub struct Optimized {
    pub outcome: Outcome,
    pub forecast: Forecast,
    pub huge_pages: bool,
    /// Set if the profile is of an earlier build.
    pub placement: Option<Placement>,
}

pub fn optimize<'a>(
    source: impl Into<Source<'a>>,
    guide: impl Into<Guide<'a>>,
    select: Selector<'_>,
    progress: Progress<'_>,
) -> Result<Optimized, Error> {
    let (outcome, pass) = rewrite::<optimize::Optimize<'_>>(source, (guide.into(), progress), select, progress)?;
    Ok(Optimized { outcome, forecast: pass.forecast, huge_pages: pass.huge_pages, placement: pass.placement })
}
