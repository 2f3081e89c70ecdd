//! Turns a [`Code`] buffer into bytes.
//!
//! Assembling picks each branch's form. One to a label of its own section starts in the shortest form and grows until
//! all reach; as none shrinks, that ends. Any other gets a form that reaches as far as [`Distances`] allow. Linking
//! comes later, when all code has its address, and fills in whatever refers to something outside its section.

use std::ops::{Add, Range, Sub};

use crate::code::{Gap, Position, Stream};
use crate::{Branch, Code, Emit, Environment, Label, Origin, Section, Symbol, Target};

/// After this many rounds, branches grow before they must, so that a long chain of them cannot take a round each.
const EXACT_ROUNDS: u32 = 8;

/// Where something that a rewrite writes will lie. The original's addresses are plain numbers, and do not mix with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NewAddress(pub u64);

impl NewAddress {
    pub fn aligned(self, to: u64) -> Self {
        Self(self.0.next_multiple_of(to))
    }
}

impl Add<u64> for NewAddress {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

impl Sub for NewAddress {
    type Output = u64;

    fn sub(self, start: Self) -> u64 {
        self.0 - start.0
    }
}

/// Upper bounds on how far new code lies from other code.
#[derive(Clone, Copy, Debug)]
pub struct Distances {
    pub to_old: i64,
    pub to_new: i64,
}

/// A branch needs a long form, and every register is in use.
#[derive(Debug)]
pub struct NoScratch;

/// A reference cannot reach its target.
#[derive(Debug)]
pub struct OutOfReach;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub section: Section,
    pub offset: u32,
}

/// From `offset` in its section up to the next span, code stands for `origin`.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub offset: u32,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug)]
struct Fixup<T> {
    section: Section,
    offset: u32,
    kind: u8,
    target: T,
}

#[derive(Default)]
pub struct Assembled {
    /// By [`Section`].
    pub bytes: [Vec<u8>; 2],
    /// Where each part starts, its size, and which of `spans` cover it.
    pub parts: Vec<(Place, u32, Range<usize>)>,
    pub spans: Vec<Span>,
    /// Offsets in the main section, which is where all probes are.
    pub lock_prefixes: Vec<u32>,
    labels: Vec<Place>,
    fixups: Vec<Fixup<Target>>,
    /// Most fixups are of symbols, which take half the room when kept apart.
    symbols: Vec<Fixup<Symbol>>,
    /// Those that linking writes, with their forms.
    branches: Vec<(Place, Branch, u8)>,
}

/// The offsets of one stream in its section.
#[derive(Default)]
struct Layout {
    forms: Vec<u8>,
    /// What to add to a byte count with this many gaps before it.
    shifts: Vec<u32>,
}

impl Layout {
    fn offset(&self, position: Position) -> u32 {
        position.bytes + self.shifts[position.gaps as usize]
    }
}

impl Code {
    pub fn assemble<I: Emit>(&self, distances: Distances) -> Result<Assembled, NoScratch> {
        let streams = &self.streams[..self.used];
        let mut layouts = Vec::with_capacity(streams.len());
        for stream in streams {
            let forms = stream.gaps.iter().map(|(_, gap)| self.first_form::<I>(stream, gap, distances));
            layouts.push(Layout { forms: forms.collect::<Result<_, _>>()?, shifts: Vec::new() });
        }
        let mut sizes = lay_out::<I>(streams, &mut layouts);
        let mut round = 0_u32;
        while self.grow_branches::<I>(&mut layouts, (1 << round.saturating_sub(EXACT_ROUNDS).min(16)) - 1)? {
            sizes = lay_out::<I>(streams, &mut layouts);
            round += 1;
        }

        let place = |&(stream, position): &(u32, Position)| Place {
            section: streams[stream as usize].section,
            offset: layouts[stream as usize].offset(position),
        };
        let fixups = || streams.iter().flat_map(|stream| &stream.fixups);
        let symbols = fixups().filter(|fixup| matches!(fixup.2, Target::Symbol(_))).count();
        let mut out = Assembled {
            bytes: sizes.map(|size| Vec::with_capacity(size as usize)),
            spans: Vec::with_capacity(streams.iter().map(|stream| stream.origins.len()).sum()),
            labels: self.labels.iter().map(|label| label.as_ref().map(place).unwrap_or_default()).collect(),
            fixups: Vec::with_capacity(fixups().count() - symbols),
            symbols: Vec::with_capacity(symbols),
            lock_prefixes: Vec::with_capacity(streams.iter().map(|stream| stream.lock_prefixes.len()).sum()),
            ..Assembled::default()
        };
        for (pair, layouts) in streams.chunks(2).zip(layouts.chunks(2)) {
            let (start, first_span) =
                (Place { section: pair[0].section, offset: layouts[0].shifts[0] }, out.spans.len());
            for (stream, layout) in pair.iter().zip(layouts) {
                self.write_stream::<I>(stream, layout, &mut out);
            }
            let size = out.bytes[start.section as usize].len() as u32 - start.offset;
            out.parts.push((start, size, first_span..out.spans.len()));
        }
        out.branches.shrink_to_fit();
        Ok(out)
    }

    /// Where `branch` leads, if that is in the section of `stream`.
    fn local_target(&self, stream: &Stream, branch: &Branch) -> Option<(usize, Position)> {
        let Target::Label(label) = branch.target else { return None };
        let (index, position) = self.labels[label.0 as usize].expect("every label in use is bound");
        (self.streams[index as usize].section == stream.section).then_some((index as usize, position))
    }

    fn first_form<I: Emit>(&self, stream: &Stream, gap: &Gap, distances: Distances) -> Result<u8, NoScratch> {
        match gap {
            Gap::Branch(branch) if self.local_target(stream, branch).is_none() => {
                let limit = if matches!(branch.target, Target::Old(_)) { distances.to_old } else { distances.to_new };
                form_for::<I>(branch, 0, -limit, limit)
            }
            _ => Ok(0),
        }
    }

    fn grow_branches<I: Emit>(&self, layouts: &mut [Layout], margin: i64) -> Result<bool, NoScratch> {
        let mut grew = false;
        for (index, stream) in self.streams[..self.used].iter().enumerate() {
            for (number, (bytes, gap)) in stream.gaps.iter().enumerate() {
                let Gap::Branch(branch) = gap else { continue };
                let Some((target_stream, target)) = self.local_target(stream, branch) else { continue };
                let from = bytes + layouts[index].shifts[number];
                let distance = i64::from(layouts[target_stream].offset(target)) - i64::from(from);
                let form = &mut layouts[index].forms[number];
                let needed = form_for::<I>(branch, *form, distance - margin, distance + margin)?;
                grew |= needed != *form;
                *form = needed;
            }
        }
        Ok(grew)
    }

    fn write_stream<I: Emit>(&self, stream: &Stream, layout: &Layout, out: &mut Assembled) {
        let section = stream.section;
        let bytes = &mut out.bytes[section as usize];
        let mut written = 0;
        for (number, &(position, gap)) in stream.gaps.iter().enumerate() {
            bytes.extend_from_slice(&stream.bytes[written..position as usize]);
            written = position as usize;
            let start = bytes.len();
            bytes.resize(start + (layout.shifts[number + 1] - layout.shifts[number]) as usize, 0);
            let form = layout.forms[number];
            match gap {
                Gap::Align { .. } => I::write_nops(&mut bytes[start..]),
                Gap::Branch(branch @ Branch { kind, target, .. }) => match target {
                    // A form with a scratch register may depend on the page, which is not known yet.
                    Target::Label(label)
                        if out.labels[label.0 as usize].section == section
                            && !I::branch_forms(kind)[form as usize].needs_scratch =>
                    {
                        let to = out.labels[label.0 as usize].offset.into();
                        I::write_branch(&mut bytes[start..], &branch, start as u64, to, self.environment);
                    }
                    _ => out.branches.push((Place { section, offset: start as u32 }, branch, form)),
                },
            }
        }
        bytes.extend_from_slice(&stream.bytes[written..]);
        for &(position, kind, target) in &stream.fixups {
            let offset = layout.offset(position);
            match target {
                Target::Symbol(target) => out.symbols.push(Fixup { section, offset, kind, target }),
                target => out.fixups.push(Fixup { section, offset, kind, target }),
            }
        }
        out.lock_prefixes.extend(stream.lock_prefixes.iter().map(|&position| layout.offset(position)));
        let end = bytes.len() as u32;
        let spans = stream.origins.iter().map(|&(position, origin)| Span { offset: layout.offset(position), origin });
        out.spans.extend(spans.filter(|span| span.offset < end));
    }
}

/// The first form, from `least` on, that reaches both distances.
fn form_for<I: Emit>(branch: &Branch, least: u8, low: i64, high: i64) -> Result<u8, NoScratch> {
    let forms = I::branch_forms(branch.kind);
    let reaching = (least.into()..forms.len()).find(|&form| forms[form].reaches(low) && forms[form].reaches(high));
    // Linking reports what not even the last form reaches.
    let form = reaching.unwrap_or(forms.len() - 1);
    if forms[form].needs_scratch && branch.scratch.is_none() { Err(NoScratch) } else { Ok(form as u8) }
}

/// Works out every offset from the current forms, and returns the sizes of the sections.
fn lay_out<I: Emit>(streams: &[Stream], layouts: &mut [Layout]) -> [u32; 2] {
    let mut sizes = [0; 2];
    for (stream, layout) in streams.iter().zip(layouts) {
        let mut shift = sizes[stream.section as usize];
        layout.shifts.clear();
        layout.shifts.reserve(stream.gaps.len() + 1);
        layout.shifts.push(shift);
        for (&(bytes, gap), &form) in stream.gaps.iter().zip(&layout.forms) {
            shift += match gap {
                Gap::Branch(branch) => I::branch_forms(branch.kind)[form as usize].size.into(),
                Gap::Align { to, at_most } => {
                    let padding = (bytes + shift).wrapping_neg() % u32::from(to);
                    if padding <= at_most.into() { padding } else { 0 }
                }
            };
            layout.shifts.push(shift);
        }
        sizes[stream.section as usize] = shift + stream.bytes.len() as u32;
    }
    sizes
}

impl Assembled {
    pub fn place(&self, label: Label) -> Place {
        self.labels[label.0 as usize]
    }

    /// Frees the labels' places, unless linking needs them. Nothing may ask for one afterwards.
    pub fn forget_labels(&mut self) {
        let mut targets =
            self.fixups.iter().map(|fixup| fixup.target).chain(self.branches.iter().map(|it| it.1.target));
        if !targets.any(|target| matches!(target, Target::Label(_))) {
            self.labels = Vec::new();
        }
    }

    /// Completes the bytes, given where each section lies and the value of every target that is not a label.
    pub fn link<I: Emit>(
        &mut self,
        sections: [NewAddress; 2],
        environment: Environment,
        value: impl Fn(Target) -> u64,
    ) -> Result<(), OutOfReach> {
        let address = |place: Place| sections[place.section as usize].0 + u64::from(place.offset);
        let value = |target| {
            if let Target::Label(label) = target { address(self.labels[label.0 as usize]) } else { value(target) }
        };
        let symbols = std::mem::take(&mut self.symbols).into_iter().map(|Fixup { section, offset, kind, target }| {
            Fixup { section, offset, kind, target: Target::Symbol(target) }
        });
        for Fixup { section, offset, kind, target } in symbols.chain(std::mem::take(&mut self.fixups)) {
            let (from, to) = (address(Place { section, offset }), value(target));
            I::apply_fixup(&mut self.bytes[section as usize][offset as usize..], kind, from, to).ok_or(OutOfReach)?;
        }
        for (place, branch, form) in std::mem::take(&mut self.branches) {
            let (from, to, shape) = (address(place), value(branch.target), I::branch_forms(branch.kind)[form as usize]);
            if !shape.reaches(to.wrapping_sub(from) as i64) {
                return Err(OutOfReach);
            }
            let out = &mut self.bytes[place.section as usize][place.offset as usize..][..shape.size.into()];
            I::write_branch(out, &branch, from, to, environment);
        }
        Ok(())
    }
}
