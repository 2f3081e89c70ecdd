//! Source lines and inlined frames. Damaged DWARF gives fewer answers, never an error: the counts stand without it.

mod survey;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use addr2line::{Context, Location};
use bolt_web_elf::Elf;
use gimli::{DwarfSections, EndianArcSlice, EndianSlice, Reader as _, RunTimeEndian, SectionId};
pub use survey::{DwarfUse, survey_dwarf};

type Reader = EndianArcSlice<RunTimeEndian>;

/// Names that refer to each other in a circle must not go on for ever.
const DEEPEST_INLINING: usize = 256;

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
        if !elf.has_dwarf() {
            return Ok(None);
        }
        let load = |elf: &Elf<'_>| DwarfSections::load(|id| section(elf, id));
        let (sections, shared) = (load(elf)?, supplement.map(load).transpose()?);
        let order = if elf.format.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let size = elf.data.len() + supplement.map_or(0, |supplement| supplement.data.len());
        let [own_tables, shared_tables] = survey_dwarf((&sections, shared.as_ref()), order, size, DwarfUse::Lookup)?;
        let open = |sections: &DwarfSections<Arc<[u8]>>, abbreviations_cache| gimli::Dwarf {
            abbreviations_cache,
            ..sections.borrow(|bytes| Reader::new(bytes.clone(), order))
        };
        let mut dwarf = open(&sections, own_tables);
        dwarf.sup = shared.map(|shared| Arc::new(open(&shared, shared_tables)));
        Ok(Context::from_dwarf(dwarf).ok().map(|context| Self { context }))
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
        self.frames_and_names(address).into_iter().map(named).collect()
    }

    /// The same without `function`, which may be long to copy.
    pub fn unnamed_frames(&self, address: u64) -> impl Iterator<Item = Frame<'_>> {
        self.frames_and_names(address).into_iter().map(|(frame, _)| frame)
    }

    fn frames_and_names(&self, address: u64) -> Vec<(Frame<'_>, Option<Reader>)> {
        let mut frames = Vec::new();
        // addr2line adds one to the address.
        if address == u64::MAX {
            return frames;
        }
        if let Ok(mut found) = self.context.find_frames(address).skip_all_loads() {
            while let (Ok(Some(frame)), true) = (found.next(), frames.len() < DEEPEST_INLINING) {
                let (line, copy) = (frame.location.and_then(line), frame.dw_die_offset.map_or(0, |offset| offset.0));
                frames.push((Frame { function: None, line, copy }, frame.function.map(|function| function.name)));
            }
        }
        if let (true, Ok(Some(location))) = (frames.is_empty(), self.context.find_location(address)) {
            frames.push((Frame { function: None, line: line(location), copy: 0 }, None));
        }
        frames
    }

    /// The frame of the function that holds `address`, whatever is inlined there.
    pub fn outer_frame(&self, address: u64) -> Option<Frame<'_>> {
        self.frames_and_names(address).pop().map(named)
    }
}

fn named((frame, name): (Frame<'_>, Option<Reader>)) -> Frame<'_> {
    Frame { function: name.and_then(|name| name.to_string_lossy().ok().map(Cow::into_owned)), ..frame }
}

fn line(location: Location<'_>) -> Option<Line<'_>> {
    Some(Line { file: location.file?, number: location.line.filter(|&number| number > 0)? })
}

fn section(elf: &Elf<'_>, id: SectionId) -> Result<Arc<[u8]>, bolt_web_elf::Error> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let wanted = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes);
    let found = elf.debug_section(id.name()).filter(|_| wanted);
    let mut bytes = found.map(|section| elf.section_contents(section)).transpose()?.unwrap_or_default();
    if id == SectionId::DebugAbbrev {
        hide_lines_of_partial_units(bytes.to_mut());
    }
    Ok(Arc::from(bytes))
}

/// `dwz` makes thousands of partial units, which have no code but name another unit's line table. addr2line would keep
/// a copy for each, and before DWARF 5 take that code for theirs. So the attribute gets a name that it passes over.
fn hide_lines_of_partial_units(abbreviations: &mut [u8]) {
    let (mut position, mut names) = (0, Vec::new());
    while position < abbreviations.len() {
        let note = |tag, name| names.extend((tag == u64::from(gimli::DW_TAG_partial_unit.0)).then_some(name));
        position = walk_abbreviations(abbreviations, position, note);
    }
    names.retain(|&name| abbreviations[name] == gimli::DW_AT_stmt_list.0 as u8);
    names.into_iter().for_each(|name| abbreviations[name] = gimli::DW_AT_description.0 as u8);
}

/// Gives `visit` the tag and the offset of each attribute in the table at `start`, and returns where the table ends.
fn walk_abbreviations(section: &[u8], start: usize, mut visit: impl FnMut(u64, usize)) -> usize {
    let mut rest = EndianSlice::new(section.get(start..).unwrap_or_default(), gimli::LittleEndian);
    let mut walk = || -> gimli::Result<()> {
        while rest.read_uleb128()? != 0 {
            let (tag, _has_children) = (rest.read_uleb128()?, rest.read_u8()?);
            while let (offset, 1.., form) = (section.len() - rest.len(), rest.read_uleb128()?, rest.read_uleb128()?) {
                visit(tag, offset);
                if form == u64::from(gimli::DW_FORM_implicit_const.0) {
                    rest.skip_leb128()?;
                }
            }
        }
        Ok(())
    };
    walk().ok();
    start.max(section.len() - rest.len())
}
