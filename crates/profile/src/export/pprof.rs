//! pprof's `profile.proto`, gzipped. It has two sample types: `instructions`, with a sample for each line of each block, and
//! `calls`, whose stacks are a callee and its caller. Whole stacks are not recorded. A recording by perf has one type,
//! `samples`, and the stacks that it holds.

use std::io::Write;
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;

use super::{Module, shifts};
use crate::{Frame, Place, Program, demangle, link_calls};

/// Field numbers of the `Profile` message.
mod field {
    pub const SAMPLE_TYPE: u8 = 1;
    pub const SAMPLE: u8 = 2;
    pub const MAPPING: u8 = 3;
    pub const LOCATION: u8 = 4;
    pub const FUNCTION: u8 = 5;
    pub const STRING: u8 = 6;
    pub const COMMENT: u8 = 13;
    pub const DEFAULT_SAMPLE_TYPE: u8 = 14;
}

/// `instructions_in` counts the instructions in a part of a module's block.
pub fn pprof(modules: &[Module<'_>], instructions_in: impl Fn(usize, Range<u64>) -> u32) -> Vec<u8> {
    let has_blocks = modules.iter().any(|(profile, _)| !profile.blocks.is_empty());
    let programs = modules.iter().map(|&(_, program)| program).collect();
    let mut encoder = Encoder { modules, ..Encoder::new(programs, &["calls", "instructions"], has_blocks.into()) };
    for module in 0..modules.len() {
        encoder.add_instructions(module, |range| instructions_in(module, range));
        encoder.add_traced_calls(module);
    }
    encoder.add_calls();
    encoder.finish()
}

#[derive(Clone, Copy)]
pub enum SampledFrame<'a> {
    /// `module` is the number of a program, and `function` the start of the function that holds `address`.
    Code { module: usize, function: u64, address: u64 },
    /// Only a name is known.
    Elsewhere(&'a str),
}

/// Each stack has its innermost frame first, and comes with its number of samples.
pub fn pprof_of_samples<'a>(
    programs: Vec<&'a Program>,
    event: &str,
    stacks: &mut dyn Iterator<Item = (Vec<SampledFrame<'a>>, u64)>,
) -> Vec<u8> {
    let mut encoder = Encoder::new(programs, &["samples"], 0);
    let comment = encoder.string(&format!("samples of {event}"));
    encoder.out.number(field::COMMENT, comment);
    for (stack, samples) in stacks {
        let mut sample = Message::default();
        for frame in stack {
            let location = match frame {
                SampledFrame::Code { module, function, address } => {
                    encoder.location(Place { module, address }, function, false)
                }
                SampledFrame::Elsewhere(name) => encoder.named_location(name),
            };
            sample.number(1, location);
        }
        sample.number(2, samples);
        encoder.out.bytes(field::SAMPLE, &sample.0);
    }
    encoder.finish()
}

struct Encoder<'a> {
    /// Empty for samples.
    modules: &'a [Module<'a>],
    programs: Vec<&'a Program>,
    shifts: Vec<u64>,
    out: Message,
    strings: FxHashMap<String, u64>,
    functions: FxHashMap<(u64, u64), u64>,
    locations: FxHashMap<(Place, bool), u64>,
}

impl<'a> Encoder<'a> {
    /// `default` is an index of `kinds`, the sample types.
    fn new(programs: Vec<&'a Program>, kinds: &[&str], default: usize) -> Self {
        let (shifts, (out, strings, functions, locations)) = (shifts(programs.iter().copied()), Default::default());
        let mut encoder = Self { modules: &[], programs, shifts, out, strings, functions, locations };
        encoder.string("");
        let (kinds, count) = (Vec::from_iter(kinds.iter().map(|kind| encoder.string(kind))), encoder.string("count"));
        for &kind in &kinds {
            encoder.out.bytes(field::SAMPLE_TYPE, &Message::of([kind, count]).0);
        }
        encoder.out.number(field::DEFAULT_SAMPLE_TYPE, kinds[default]);
        (0..encoder.programs.len()).for_each(|module| encoder.add_mapping(module));
        encoder
    }

    fn finish(self) -> Vec<u8> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(&self.out.0).and_then(|()| gzip.finish()).expect("writing to memory cannot fail")
    }

    fn add_mapping(&mut self, module: usize) {
        let program = self.programs[module];
        let path = self.string(&program.path);
        let build_id = self.string(&program.build_id.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        let (id, has_functions, has_lines) = (module as u64 + 1, 1, program.dwarf.is_some().into());
        let [start, end] = [program.image.start, program.image.end].map(|it| it.wrapping_add(self.shifts[module]));
        let mapping = [id, start, end, 0, path, build_id, has_functions, has_lines, has_lines, has_lines];
        self.out.bytes(field::MAPPING, &Message::of(mapping).0);
    }

    fn add_instructions(&mut self, module: usize, instructions_in: impl Fn(Range<u64>) -> u32) {
        let (profile, program) = self.modules[module];
        for block in profile.blocks.iter().filter(|block| block.count.at_least() > 0) {
            let lines = program.dwarf.iter().flat_map(|dwarf| dwarf.lines(block.range()));
            let mut rest = block.instructions;
            for (part, _) in lines.filter(|(part, _)| part.start != block.address) {
                let instructions = instructions_in(part.clone()).min(rest);
                self.sample(
                    &[Place { module, address: part.start }],
                    [0, block.count.times(instructions.into()).at_least()],
                );
                rest -= instructions;
            }
            self.sample(&[Place { module, address: block.address }], [0, block.count.times(rest.into()).at_least()]);
        }
    }

    fn add_calls(&mut self) {
        let profiles = Vec::from_iter(self.modules.iter().map(|&(profile, _)| profile));
        let is_callee = |&Place { module, address }: &Place| {
            profiles[module].function_at(address).is_some() || profiles[module].function_holding(address).is_none()
        };
        for call in link_calls(&profiles) {
            if let Some(to) = call.to.filter(is_callee) {
                self.sample(&Vec::from_iter([to].into_iter().chain(call.site)), [call.count.at_least(), 0]);
            }
        }
    }

    /// A trace says how often each function was entered, but not from where.
    fn add_traced_calls(&mut self, module: usize) {
        let (profile, _) = self.modules[module];
        for function in profile.functions.iter().filter(|it| profile.edges.is_empty() && it.calls.at_least() > 0) {
            self.sample(&[Place { module, address: function.address }], [function.calls.at_least(), 0]);
        }
    }

    /// `values` are calls and instructions.
    fn sample(&mut self, stack: &[Place], values: [u64; 2]) {
        let mut sample = Message::default();
        for (depth, &place) in stack.iter().enumerate() {
            // A call belongs to the callee, not to whatever is inlined at its first byte.
            let is_callee = depth == 0 && values[0] > 0;
            let (profile, _) = self.modules[place.module];
            let function = profile.function_holding(place.address).map(|index| profile.functions[index].address);
            sample.number(1, self.location(place, function.unwrap_or(place.address), is_callee));
        }
        values.iter().for_each(|&value| sample.number(2, value));
        self.out.bytes(field::SAMPLE, &sample.0);
    }

    /// One with no mapping and no address.
    fn named_location(&mut self, name: &str) -> u64 {
        let (function, next) = (self.function(name, ""), self.locations.len() as u64 + 1);
        let id = *self.locations.entry((Place { module: usize::MAX, address: function }, false)).or_insert(next);
        if id == next {
            let mut location = Message::of([id]);
            location.bytes(4, &Message::of([function]).0);
            self.out.bytes(field::LOCATION, &location.0);
        }
        id
    }

    /// `start` is that of the function which holds `place`.
    fn location(&mut self, place: Place, start: u64, outer_frame_only: bool) -> u64 {
        if let Some(&id) = self.locations.get(&(place, outer_frame_only)) {
            return id;
        }
        let id = self.locations.len() as u64 + 1;
        self.locations.insert((place, outer_frame_only), id);
        let Place { module, address } = place;
        let program = self.programs[module];
        let mut frames = program.dwarf.as_ref().map(|dwarf| dwarf.frames(address)).unwrap_or_default();
        let line = frames.pop().and_then(|frame| frame.line);
        if outer_frame_only {
            frames.clear();
        }
        let name = program.raw_name(start);
        frames.push(Frame { function: Some(&name), line });

        let mut location = Message::of([id, module as u64 + 1, address.wrapping_add(self.shifts[module])]);
        for frame in frames {
            let function = self.function(frame.function.unwrap_or("?"), frame.line.map_or("", |line| line.file));
            location.bytes(4, &Message::of([function, frame.line.map_or(0, |line| line.number.into())]).0);
        }
        self.out.bytes(field::LOCATION, &location.0);
        id
    }

    fn function(&mut self, raw_name: &str, file: &str) -> u64 {
        let key = (self.string(raw_name), self.string(file));
        if let Some(&id) = self.functions.get(&key) {
            return id;
        }
        let (id, name) = (self.functions.len() as u64 + 1, self.string(&demangle(raw_name)));
        self.functions.insert(key, id);
        self.out.bytes(field::FUNCTION, &Message::of([id, name, key.0, key.1]).0);
        id
    }

    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let index = self.strings.len() as u64;
        self.strings.insert(text.to_owned(), index);
        self.out.bytes(field::STRING, text.as_bytes());
        index
    }
}

/// A protocol buffer whose field numbers are below 16.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    /// Numbers for fields 1, 2, 3 and so on.
    fn of(numbers: impl IntoIterator<Item = u64>) -> Self {
        let mut message = Self::default();
        (1..).zip(numbers).for_each(|(field, number)| message.number(field, number));
        message
    }

    fn number(&mut self, field: u8, number: u64) {
        self.0.push(field << 3);
        self.varint(number);
    }

    fn bytes(&mut self, field: u8, bytes: &[u8]) {
        self.0.push(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    fn varint(&mut self, number: u64) {
        let _ = gimli::leb128::write::unsigned(&mut self.0, number);
    }
}
