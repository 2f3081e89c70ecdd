//! Turns a [`Code`] buffer into bytes.
//!
//! Assembling picks each branch's form. One to a label of its own section starts in the shortest form and grows until
//! all reach; as none shrinks, that ends. Any other gets a form that reaches as far as [`Distances`] allow. Linking
//! comes later, when all code has its address, and fills in whatever refers to something outside its section.

use std::ops::{Add, Range, Sub};

use crate::code::{Gap, Position, STREAMS_IN_PART, Stream};
use crate::references::{Reference, ReferenceWriter, put_number, references, take_number};
use crate::{Branch, Code, Emit, Environment, Label, Origin, Section, Target};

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

#[derive(Default)]
pub struct Assembled {
    /// By [`Section`].
    pub bytes: [Vec<u8>; 2],
    /// Where each part starts, its size, and which of `spans` cover it.
    pub parts: Vec<(Place, u32, Range<usize>)>,
    pub spans: Vec<Span>,
    labels: Vec<Place>,
    /// The distance of each from the one before.
    lock_prefixes: Box<[u8]>,
    references: Box<[u8]>,
    refers_to_label: bool,
}

/// The forms and offsets of all streams. Each stream has a *slot* for each of its gaps, and one more for its end.
#[derive(Default)]
struct Layout {
    /// By stream.
    first_slots: Vec<u32>,
    /// By slot: a branch's form, and its size. Padding has no fixed size.
    forms: Vec<(u8, Option<u8>)>,
    /// By slot: what to add to a byte count that has the stream's earlier gaps before it.
    shifts: Vec<u32>,
    /// The branches to labels of their own section that may still grow.
    growing: Vec<Growing>,
}

struct Growing {
    stream: u32,
    /// Each is a byte count and a slot.
    from: (u32, u32),
    to: (u32, u32),
    /// That of its present form.
    reach: (i64, i64),
}

impl Layout {
    fn offset(&self, stream: usize, position: Position) -> u32 {
        position.bytes + self.shifts[(self.first_slots[stream] + position.gaps) as usize]
    }

    /// Works out every offset from the current forms, and returns the sizes of the sections.
    fn update(&mut self, streams: &[Stream]) -> [u32; 2] {
        let mut sizes = [0; 2];
        for (stream, &first) in streams.iter().zip(&self.first_slots) {
            let (mut shift, first) = (sizes[stream.section as usize], first as usize);
            for ((gap, &(_, size)), slot) in stream.gaps.iter().zip(&self.forms[first..]).zip(&mut self.shifts[first..])
            {
                *slot = shift;
                shift += size.map_or_else(|| padding(gap.0 + shift, gap.1), u32::from);
            }
            self.shifts[first + stream.gaps.len()] = shift;
            sizes[stream.section as usize] = shift + stream.bytes.len() as u32;
        }
        sizes
    }

    /// Says whether any did.
    fn grow_branches<I: Emit>(&mut self, streams: &[Stream], margin: i64) -> Result<bool, NoScratch> {
        let (mut grew, offset) = (false, |(bytes, slot): (u32, u32)| i64::from(bytes + self.shifts[slot as usize]));
        for Growing { stream, from, to, reach } in &mut self.growing {
            let (distance, slot) = (offset(*to) - offset(*from), from.1 as usize);
            if reach.0 <= distance - margin && distance + margin <= reach.1 {
                continue;
            }
            let gap = &streams[*stream as usize].gaps[slot - self.first_slots[*stream as usize] as usize].1;
            let Gap::Branch(branch) = gap else { continue };
            let form = form_for::<I>(branch, self.forms[slot].0, distance - margin, distance + margin)?;
            let shape = I::branch_forms(branch.kind)[form as usize];
            grew |= form != self.forms[slot].0;
            (self.forms[slot], *reach) = ((form, Some(shape.size)), shape.reach);
        }
        Ok(grew)
    }
}

fn padding(offset: u32, gap: Gap) -> u32 {
    let Gap::Align { to, at_most } = gap else { return 0 };
    let padding = offset.wrapping_neg() % u32::from(to);
    if padding <= at_most.into() { padding } else { 0 }
}

impl Code {
    pub fn assemble<I: Emit>(&self, distances: Distances) -> Result<Assembled, NoScratch> {
        let streams = &self.streams[..self.used];
        let mut layout = self.first_layout::<I>(distances)?;
        let mut sizes = layout.update(streams);
        let mut round = 0_u32;
        while layout.grow_branches::<I>(streams, (1 << round.saturating_sub(EXACT_ROUNDS).min(16)) - 1)? {
            sizes = layout.update(streams);
            round += 1;
        }

        let place = |&(stream, position): &(u32, Position)| Place {
            section: streams[stream as usize].section,
            offset: layout.offset(stream as usize, position),
        };
        let count = |of: fn(&Stream) -> usize| streams.iter().map(of).sum::<usize>();
        let mut out = Assembled {
            bytes: sizes.map(|size| vec![0; size as usize]),
            parts: Vec::with_capacity(streams.len() / STREAMS_IN_PART),
            spans: Vec::with_capacity(count(|stream| stream.origins.len())),
            labels: self.labels.iter().map(|label| label.as_ref().map(place).unwrap_or_default()).collect(),
            ..Assembled::default()
        };
        let mut references = ReferenceWriter::default();
        references.bytes.reserve(8 * count(|stream| stream.fixups.len() + stream.gaps.len()));
        let (mut prefixes, mut last_prefix) = (Vec::with_capacity(2 * count(|stream| stream.lock_prefixes.len())), 0);
        for main in (0..streams.len()).step_by(STREAMS_IN_PART) {
            let (start, first_span) = (place(&(main as u32, Position::default())), out.spans.len());
            let mut end = start.offset;
            for (index, stream) in (main..).zip(&streams[main..main + STREAMS_IN_PART]) {
                end = self.write_stream::<I>(index, &layout, &mut out, &mut references);
                for offset in stream.lock_prefixes.iter().map(|&position| layout.offset(index, position)) {
                    put_number(&mut prefixes, offset.wrapping_sub(std::mem::replace(&mut last_prefix, offset)).into());
                }
            }
            out.parts.push((start, end - start.offset, first_span..out.spans.len()));
        }
        (out.lock_prefixes, out.references) = (prefixes[..].into(), references.bytes[..].into());
        out.refers_to_label = references.names_label;
        Ok(out)
    }

    /// Where `branch` leads, if that is in the section of `stream`.
    fn local_target(&self, stream: &Stream, branch: &Branch) -> Option<(usize, Position)> {
        let Target::Label(label) = branch.target else { return None };
        let (index, position) = self.labels[label.0 as usize].expect("every label in use is bound");
        (self.streams[index as usize].section == stream.section).then_some((index as usize, position))
    }

    fn first_layout<I: Emit>(&self, distances: Distances) -> Result<Layout, NoScratch> {
        let (streams, mut layout, mut slots) = (&self.streams[..self.used], Layout::default(), 0);
        for stream in streams {
            layout.first_slots.push(slots as u32);
            slots += stream.gaps.len() + 1;
        }
        (layout.forms, layout.shifts) = (vec![(0, None); slots], vec![0; slots]);
        layout.growing.reserve(slots);
        for (index, stream) in streams.iter().enumerate() {
            for ((bytes, gap), slot) in stream.gaps.iter().zip(layout.first_slots[index]..) {
                let Gap::Branch(branch) = gap else { continue };
                let (shapes, mut form) = (I::branch_forms(branch.kind), 0);
                if let Some((target, Position { bytes: to, gaps })) = self.local_target(stream, branch) {
                    // No reach at all has the first round ask for a register.
                    let reach = if shapes[0].needs_scratch { (i64::MAX, i64::MIN) } else { shapes[0].reach };
                    let (from, to) = ((*bytes, slot), (to, layout.first_slots[target] + gaps));
                    layout.growing.push(Growing { stream: index as u32, from, to, reach });
                } else {
                    let limit =
                        if matches!(branch.target, Target::Old(_)) { distances.to_old } else { distances.to_new };
                    form = form_for::<I>(branch, 0, -limit, limit)?;
                }
                layout.forms[slot as usize] = (form, Some(shapes[form as usize].size));
            }
        }
        Ok(layout)
    }

    /// Returns the offset of its end.
    fn write_stream<I: Emit>(
        &self,
        index: usize,
        layout: &Layout,
        out: &mut Assembled,
        references: &mut ReferenceWriter,
    ) -> u32 {
        let (stream, first_slot) = (&self.streams[index], layout.first_slots[index] as usize);
        let (section, shifts) = (stream.section, &layout.shifts[first_slot..=first_slot + stream.gaps.len()]);
        let offset = |position: Position| position.bytes + shifts[position.gaps as usize];
        let (bytes, mut written) = (&mut out.bytes[section as usize], 0);
        for (number, (position, gap)) in stream.gaps.iter().enumerate() {
            let (run, start) = (&stream.bytes[written..*position as usize], (position + shifts[number]) as usize);
            bytes[start - run.len()..start].copy_from_slice(run);
            written = *position as usize;
            let (room, form) =
                (&mut bytes[start..written + shifts[number + 1] as usize], layout.forms[first_slot + number].0);
            match gap {
                Gap::Align { .. } => I::write_nops(room),
                Gap::Branch(branch) => match branch.target {
                    // A form with a scratch register may depend on the page, which is not known yet.
                    Target::Label(label)
                        if out.labels[label.0 as usize].section == section
                            && !I::branch_forms(branch.kind)[form as usize].needs_scratch =>
                    {
                        let to = out.labels[label.0 as usize].offset.into();
                        I::write_branch(room, branch, start as u64, to, self.environment);
                    }
                    _ => references.branch(Place { section, offset: start as u32 }, branch, form),
                },
            }
        }
        let (run, end) = (&stream.bytes[written..], stream.bytes.len() as u32 + shifts[stream.gaps.len()]);
        bytes[end as usize - run.len()..end as usize].copy_from_slice(run);
        for &(position, kind, target) in &stream.fixups {
            references.fixup(Place { section, offset: offset(position) }, target, kind);
        }
        let used = stream.origins.iter().rposition(|origin| offset(origin.0) < end).map_or(0, |last| last + 1);
        let spans = stream.origins[..used].iter().map(|&(position, origin)| Span { offset: offset(position), origin });
        out.spans.extend(spans);
        end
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

impl Assembled {
    pub fn place(&self, label: Label) -> Place {
        self.labels[label.0 as usize]
    }

    /// Until it is linked: their offsets in the main section, which is where all probes are.
    pub fn lock_prefixes(&self) -> impl Iterator<Item = u32> {
        let (mut rest, mut offset) = (&self.lock_prefixes[..], 0_u32);
        std::iter::from_fn(move || {
            offset = offset.wrapping_add(take_number(&mut rest)? as u32);
            Some(offset)
        })
    }

    /// No fewer than there are [`Self::lock_prefixes`], and not many more.
    pub fn most_lock_prefixes(&self) -> usize {
        self.lock_prefixes.len()
    }

    /// Frees the labels' places, unless linking needs them. Nothing may ask for one afterwards.
    pub fn forget_labels(&mut self) {
        if !self.refers_to_label {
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
        self.lock_prefixes = Box::default();
        for (place, target, reference) in references(&std::mem::take(&mut self.references)) {
            let (from, to) = (address(place), value(target));
            let out = &mut self.bytes[place.section as usize][place.offset as usize..];
            match reference {
                Reference::Fixup { kind } => I::apply_fixup(out, kind, from, to).ok_or(OutOfReach)?,
                Reference::Branch { kind, scratch, form } => {
                    let shape = I::branch_forms(kind)[form as usize];
                    if !shape.reaches(to.wrapping_sub(from) as i64) {
                        return Err(OutOfReach);
                    }
                    I::write_branch(
                        &mut out[..shape.size.into()],
                        &Branch { kind, target, scratch },
                        from,
                        to,
                        environment,
                    );
                }
            }
        }
        Ok(())
    }
}
