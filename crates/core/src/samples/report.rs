//! Gathers the samples of one event into a [`SampleReport`].

use std::cell::OnceCell;
use std::collections::BTreeMap;

use bolt_web_profile::perf::{Image, ImageKind};
use serde::Serialize;

use super::code::Code;
use super::stacks::CallTree;
use super::{Placed, SampledEvent, rank_events};
use crate::profile::{Identity, file_name};
use crate::workspace::{ReportScope, Workspace};
use crate::{Error, Result, hex_digits};

/// Where one event's samples fell. Every sample is in one module and one function, so shares add up.
pub struct SampleReport {
    pub summary: SampleSummary,
    /// One for each module.
    pub(super) parts: Vec<Part>,
    pub(super) functions: Vec<Function>,
    pub(super) frames: Vec<Frame>,
    pub(super) tree: CallTree,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampleSummary {
    /// The event that is reported on, and its samples in the chosen modules.
    pub event: String,
    pub samples: u64,
    /// All that were recorded.
    pub events: Vec<SampledEvent>,
    pub has_stacks: bool,
    pub warnings: Vec<String>,
    /// The most samples first.
    pub modules: Vec<SampledModule>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct SampledModule {
    pub name: String,
    pub path: String,
    pub kind: SampledKind,
    /// Set for a module of the workspace.
    pub identity: Option<String>,
    pub samples: u64,
    pub has_names: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum SampledKind {
    Module,
    /// A file that was not given, or not in the build that ran.
    Absent,
    /// The kernel, its vDSO, or a virtual machine.
    System,
    Generated,
    Unknown,
}

/// An `.fdata` file's numbers, by link-time address.
pub(crate) struct Listed {
    pub module: Identity,
    pub event: String,
    pub samples: Vec<(u64, u64)>,
    pub warnings: Vec<String>,
}

pub(super) struct Part {
    pub code: Option<Code>,
    /// The index of its first function, which stands for all code that is in no other.
    first_function: usize,
    /// Addresses in order, each with its samples.
    pub samples: Vec<(u64, u64)>,
    pub is_in_scope: bool,
}

pub(super) struct Function {
    pub module: usize,
    /// Its place in the module's [`Code`].
    pub index: Option<usize>,
    pub samples: u64,
    /// Demangling is slow, and most names are never shown.
    pub name: OnceCell<String>,
}

pub(super) struct Frame {
    pub caller: Option<usize>,
    pub function: usize,
    pub address: u64,
    pub samples: u64,
}

/// What holds code, whichever recording it is in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder<'a> {
    Module(Identity),
    Other(SampledKind, &'a str),
}

impl<'a> Holder<'a> {
    fn of(image: &'a Image) -> Self {
        let kind = match image.kind {
            ImageKind::File => SampledKind::Absent,
            ImageKind::System => SampledKind::System,
            ImageKind::Generated => SampledKind::Generated,
            ImageKind::Unknown => SampledKind::Unknown,
        };
        Self::Other(kind, &image.path)
    }
}

/// The stacks of all recordings. Until the modules are read, a frame's `function` is the number of its holder.
#[derive(Default)]
struct Gathering<'a> {
    holders: BTreeMap<Holder<'a>, usize>,
    frames: Vec<Frame>,
}

impl<'a> Gathering<'a> {
    fn number(&mut self, holder: Holder<'a>) -> usize {
        let next = self.holders.len();
        *self.holders.entry(holder).or_insert(next)
    }

    fn add_recording(&mut self, recording: &'a Placed, event: &str) {
        for event in recording.data.events.iter().filter(|it| it.name == event) {
            let first = self.frames.len();
            for frame in &event.frames {
                let elsewhere = (Holder::of(&recording.data.images[frame.spot.image as usize]), 0);
                let (holder, address) =
                    recording.locate(frame.spot).map_or(elsewhere, |it| (Holder::Module(it.0), it.1));
                let (caller, function) = (frame.caller.map(|it| first + it as usize), self.number(holder));
                self.frames.push(Frame { caller, function, address, samples: frame.samples });
            }
        }
        for (_, module, _) in recording.modules() {
            self.number(Holder::Module(module));
        }
    }

    fn add_listed(&mut self, listed: &Listed) {
        let function = self.number(Holder::Module(listed.module));
        let frames =
            listed.samples.iter().map(|&(address, samples)| Frame { caller: None, function, address, samples });
        self.frames.extend(frames);
    }
}

/// Numbers are exact up to here in JSON and JavaScript.
const MOST_SAMPLES: u64 = 1 << 53;

impl SampleReport {
    /// With no `event`, it is on the one that tells best where time went.
    pub(crate) fn new(
        workspace: &Workspace,
        listed: &[Listed],
        scope: &ReportScope,
        event: Option<&str>,
    ) -> Result<Self> {
        let recordings = workspace.placed();
        let (event, events) = choose_event(recordings, listed, event)?;
        let mut gathering = Gathering::default();
        recordings.iter().for_each(|recording| gathering.add_recording(recording, &event));
        listed.iter().filter(|it| it.event == event).for_each(|listed| gathering.add_listed(listed));
        let Gathering { holders, mut frames } = gathering;

        let mut sampled: Vec<BTreeMap<u64, u64>> = vec![BTreeMap::new(); holders.len()];
        for frame in frames.iter().filter(|frame| frame.samples != 0) {
            *sampled[frame.function].entry(frame.address).or_default() += frame.samples;
        }
        let mut holders = Vec::from_iter(holders);
        holders.sort_by_cached_key(|&(_, number)| std::cmp::Reverse(sampled[number].values().sum::<u64>()));
        let warnings = recordings.iter().flat_map(|it| it.warnings(&|_| true));
        let warnings = warnings.chain(listed.iter().flat_map(|it| it.warnings.clone())).collect();
        let summary = SampleSummary { event, samples: 0, events, has_stacks: false, warnings, modules: Vec::new() };
        let (parts, functions, tree) = Default::default();
        let mut report = Self { summary, parts, functions, frames: Vec::new(), tree };
        let mut places = vec![0; holders.len()];
        for (holder, number) in holders {
            places[number] = report.parts.len();
            report.add_part(workspace, holder, std::mem::take(&mut sampled[number]), scope)?;
        }
        if !report.parts.iter().any(|part| part.is_in_scope) {
            return Err(Error::new("none of the chosen modules has samples"));
        }

        for frame in &mut frames {
            let part = &report.parts[places[frame.function]];
            let index = part.code.as_ref().and_then(|code| code.holding(frame.address));
            frame.function = part.first_function + index.map_or(0, |index| index + 1);
            frame.samples *= u64::from(part.is_in_scope);
            report.functions[frame.function].samples += frame.samples;
            report.summary.samples += frame.samples;
            report.summary.has_stacks |= frame.caller.is_some();
        }
        report.tree = CallTree::new(&frames, report.functions.len());
        Ok(Self { frames, ..report })
    }

    fn add_part(
        &mut self,
        workspace: &Workspace,
        holder: Holder<'_>,
        sampled: BTreeMap<u64, u64>,
        scope: &ReportScope,
    ) -> Result<()> {
        let (module, kind, path) = match holder {
            Holder::Module(identity) => {
                let module = workspace.module(identity);
                (module, SampledKind::Module, module.map_or("", |module| &module.file().path))
            }
            Holder::Other(kind, path) => (None, kind, path),
        };
        let is_in_scope = scope.takes(&module.map_or_else(|| vec![file_name(path)], |module| module.names()));
        let addresses = Vec::from_iter(sampled.keys().copied());
        let read = |it| Code::new(workspace, it, &addresses, scope.lines).map_err(|error| it.file().blame(error));
        let code = module.map(read).transpose()?;
        self.summary.modules.push(SampledModule {
            name: file_name(path).to_owned(),
            path: path.to_owned(),
            kind,
            identity: module.map(|module| hex_digits(&module.identity)),
            samples: if is_in_scope { sampled.values().sum() } else { 0 },
            has_names: code.as_ref().is_some_and(|it| it.program.symbols.are_complete() || it.program.dwarf.is_some()),
        });
        let (module, first_function) = (self.parts.len(), self.functions.len());
        let indices = [None].into_iter().chain((0..code.as_ref().map_or(0, |code| code.functions.len())).map(Some));
        self.functions.extend(indices.map(|index| Function { module, index, samples: 0, name: OnceCell::new() }));
        let samples = if is_in_scope { sampled.into_iter().collect() } else { Vec::new() };
        self.parts.push(Part { code, first_function, samples, is_in_scope });
        Ok(())
    }
}

/// Gives its name, and all events.
fn choose_event(recordings: &[Placed], listed: &[Listed], wanted: Option<&str>) -> Result<(String, Vec<SampledEvent>)> {
    let recorded = recordings.iter().flat_map(|recording| &recording.data.events);
    let recorded = recorded.map(|event| (&*event.name, event.frames.iter().map(|frame| frame.samples).sum()));
    let listed = listed.iter().flat_map(|listed| listed.samples.iter().map(|&(_, samples)| (&*listed.event, samples)));
    let events = rank_events(recorded.chain(listed));
    // It may be spelled as it was for perf, with modifiers.
    let is_called = |name: &str, wanted: &str| {
        wanted.strip_prefix(name).is_some_and(|it| it.is_empty() || it.starts_with([':', '/']))
    };
    match (events.iter().find(|event| wanted.is_none_or(|wanted| is_called(&event.name, wanted))), wanted) {
        (Some(event), _) if event.samples > MOST_SAMPLES => {
            Err(Error::new("these are more samples than could be taken"))
        }
        (Some(event), _) => Ok((event.name.clone(), events)),
        (None, Some(wanted)) if !events.is_empty() => {
            let names = Vec::from_iter(events.iter().map(|event| &*event.name)).join(", ");
            Err(Error::new(format!("there are no samples of {wanted}, only of {names}")))
        }
        (None, _) => Err(Error::new("there are no samples")),
    }
}
