//! Source lines and inlined frames. Damaged DWARF gives fewer answers, never an error: the counts stand without it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use addr2line::{Context, Location};
use bolt_web_elf::Elf;
use gimli::{AbbreviationsCacheStrategy, EndianArcSlice, Reader as _, RunTimeEndian, Section, SectionId};

type Reader = EndianArcSlice<RunTimeEndian>;

/// Names that refer to each other in a circle must not go on for ever.
const DEEPEST_INLINING: usize = 256;
/// addr2line recurses into nested entries.
const DEEPEST_NESTING: isize = 1000;

pub struct Dwarf {
    context: Context<Reader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line<'a> {
    pub file: &'a str,
    pub number: u32,
}

/// A function, perhaps inlined, and the line that it has reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// Not demangled.
    pub function: Option<String>,
    pub line: Option<Line<'a>>,
    /// Tells the inlined copies within one function apart.
    pub copy: usize,
}

impl Dwarf {
    /// Returns `None` if `elf` has no DWARF. `supplement` is the file into which `dwz` moved its shared parts.
    pub fn load(elf: &Elf<'_>, supplement: Option<&Elf<'_>>) -> Result<Option<Self>, bolt_web_elf::Error> {
        if !Self::is_in(elf) {
            return Ok(None);
        }
        let mut dwarf = gimli::Dwarf::load(|id| section(elf, id))?;
        if let Some(supplement) = supplement {
            dwarf.load_sup(|id| section(supplement, id))?;
        }
        dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
        refuse_past_limits(&dwarf)?;
        Ok(Context::from_dwarf(dwarf).ok().map(|context| Self { context }))
    }

    pub fn is_in(elf: &Elf<'_>) -> bool {
        [".debug_info", ".zdebug_info"].iter().any(|name| elf.section_named(name).is_some_and(|s| s.file_size() > 0))
    }

    /// The parts of `range` that have a line, each with the innermost one.
    pub fn lines(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Line<'_>)> {
        let rows = self.context.find_location_range(range.start, range.end).ok().into_iter().flatten();
        rows.filter_map(move |(address, size, location)| {
            let part = address.max(range.start)..address.saturating_add(size).min(range.end);
            Some((part, line(location)?)).filter(|(part, _)| !part.is_empty())
        })
    }

    /// Innermost first.
    pub fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let mut frames = Vec::new();
        // addr2line adds one to the address.
        if address == u64::MAX {
            return frames;
        }
        if let Ok(mut found) = self.context.find_frames(address).skip_all_loads() {
            while let (Ok(Some(frame)), true) = (found.next(), frames.len() < DEEPEST_INLINING) {
                frames.push(Frame {
                    function: frame.function.and_then(|name| name.raw_name().ok().map(Cow::into_owned)),
                    line: frame.location.and_then(line),
                    copy: frame.dw_die_offset.map_or(0, |offset| offset.0),
                });
            }
        }
        if let (true, Ok(Some(location))) = (frames.is_empty(), self.context.find_location(address)) {
            frames.push(Frame { function: None, line: line(location), copy: 0 });
        }
        frames
    }

    /// The frame of the function that holds `address`, whatever is inlined there.
    pub fn outer_frame(&self, address: u64) -> Option<Frame<'_>> {
        self.frames(address).pop()
    }
}

fn refuse_past_limits(dwarf: &gimli::Dwarf<Reader>) -> Result<(), bolt_web_elf::Error> {
    let refuse = |problem: String| Err(bolt_web_elf::Error::Limit(problem));
    // Each unit gets its own copy of a line table that several share.
    let mut lines_left = 16 * dwarf.debug_line.reader().len() as u64 + (16 << 20);
    for unit in dwarf.units().map_while(Result::ok).filter_map(|header| dwarf.unit(header).ok()) {
        let mut tags = tags(&unit).peekable();
        let has_code = tags.peek().is_some_and(|&(_, tag)| tag == gimli::DW_TAG_compile_unit);
        let lines = unit.line_program.as_ref().filter(|_| has_code).map_or(0, |lines| lines.header().unit_length());
        let Some(left) = lines_left.checked_sub(lines as u64) else {
            return refuse("the units of its DWARF use the same line tables more than 16 times over".into());
        };
        lines_left = left;
        if tags.any(|(depth, _)| depth > DEEPEST_NESTING) {
            return refuse(format!("its DWARF nests more than {DEEPEST_NESTING} entries deep"));
        }
    }
    Ok(())
}

/// The depth and tag of each entry, up to any damage.
fn tags(unit: &gimli::Unit<Reader>) -> impl Iterator<Item = (isize, gimli::DwTag)> {
    let mut entries = unit.entries_raw(None).ok();
    std::iter::from_fn(move || {
        let entries = entries.as_mut()?;
        loop {
            let depth = entries.next_depth();
            if let Some(abbreviation) = entries.read_abbreviation().ok()? {
                entries.skip_attributes(abbreviation.attributes()).ok()?;
                return Some((depth, abbreviation.tag()));
            }
        }
    })
}

fn line(location: Location<'_>) -> Option<Line<'_>> {
    Some(Line { file: location.file?, number: location.line.filter(|&number| number > 0)? })
}

fn section(elf: &Elf<'_>, id: SectionId) -> Result<Reader, bolt_web_elf::Error> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let wanted = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes);
    let found = elf.section_named(id.name()).or_else(|| elf.section_named(&id.name().replacen('.', ".z", 1)));
    let bytes = found.filter(|_| wanted).map(|section| elf.section_contents(section)).transpose()?;
    let order = if elf.format.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
    Ok(Reader::new(Arc::from(bytes.unwrap_or_default()), order))
}
