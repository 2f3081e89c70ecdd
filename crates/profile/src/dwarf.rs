//! Source lines and inlined frames. Damaged DWARF gives fewer answers, never an error: the counts stand without it.
//!
//! A unit's line table is a list of *sequences*, each a run of code whose *rows* say where each line's code starts.
//! Coverage needs more of it than a symboliser keeps:
//!
//! - Several rows may share an address, when statements left no instruction. The last one owns the code that follows.
//! - A row with `is_stmt` is where a statement begins. Any other marks code that the optimiser may have moved.
//! - A linker that drops a function leaves its sequence, at address 0, from where it may reach into real code.
//! - A linker that keeps one of several identical functions points all their sequences at it. Those of one inline
//!   function are repeats. Those of different functions are *twins*.
//!
//! DWARF 5, section 6.2, gives the tables, and section 3.3 the entries of functions and inlined calls.

mod paths;
mod read;
mod scopes;
mod survey;

use std::borrow::Cow;
use std::ops::Range;

use bolt_web_elf::Elf;
use gimli::{DwarfSections, EndianSlice, Reader as _, RunTimeEndian, SectionId};
pub use paths::normalise as normalise_path;
pub use survey::{DwarfUse, survey_dwarf};

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// Stands in for `DW_AT_stmt_list` in a partial unit: see [`hide_lines_of_partial_units`].
const HIDDEN_LINES: gimli::DwAt = gimli::DW_AT_description;

#[derive(Default)]
pub struct Dwarf {
    pub(crate) files: Vec<SourcePath>,
    pub(crate) definitions: Vec<Definition>,
    pub(crate) scopes: Vec<Scope>,
    rows: Vec<Row>,
    /// In order of address. Two that overlap are twins, and have the same range.
    sequences: Vec<Sequence>,
}

pub(crate) struct SourcePath {
    /// Without `.` and `..`, so that a file has one name however it was reached.
    pub normal: Box<str>,
    /// As the compiler had it, which is another file if `..` follows a link.
    pub spelled: Box<str>,
}

/// A line, by the index of its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Position {
    pub file: u32,
    pub number: std::num::NonZeroU32,
}

/// A function of the source.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Definition {
    /// Not demangled.
    pub name: Option<Box<str>>,
    /// If not, the name may be a mere part of the symbol, such as `operator()`.
    pub is_link_name: bool,
    pub position: Option<Position>,
}

/// One copy of a function's code: on its own, or inlined into `parent`.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    pub definition: u32,
    pub parent: Option<u32>,
    pub call: Option<Position>,
    pub entry: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub address: u64,
    pub position: Option<Position>,
    /// The innermost.
    pub scope: Option<u32>,
    /// 0 if it is not known.
    pub column: u16,
    pub is_statement: bool,
}

#[derive(Clone)]
struct Sequence {
    code: Range<u64>,
    rows: Range<usize>,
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
    pub function: Option<&'a str>,
    pub line: Option<Line<'a>>,
}

impl Dwarf {
    /// Returns `None` if `elf` has no DWARF. `supplement` is the file into which `dwz` moved its shared parts.
    pub fn load(elf: &Elf<'_>, supplement: Option<&Elf<'_>>) -> Result<Option<Self>, bolt_web_elf::Error> {
        if !elf.has_dwarf() {
            return Ok(None);
        }
        let (sections, shared) = (load_sections(elf)?, supplement.map(load_sections).transpose()?);
        let order = if elf.format.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let size = elf.data.len() + supplement.map_or(0, |supplement| supplement.data.len());
        let [own_tables, shared_tables] = survey_dwarf((&sections, shared.as_ref()), order, size, DwarfUse::Lookup)?;
        let mut dwarf = sections.borrow(|bytes| Slice::new(bytes, order));
        dwarf.abbreviations_cache = own_tables;
        if let Some(shared) = &shared {
            let shared = shared.borrow(|bytes| Slice::new(bytes, order));
            dwarf.set_sup(gimli::Dwarf { abbreviations_cache: shared_tables, ..shared });
        }
        let code = elf.sections.iter().filter(|section| section.is_executable()).map(|section| section.address.0);
        Ok(Some(read::read(&dwarf, code.min().unwrap_or(0).max(1))))
    }

    pub(crate) fn line(&self, position: Position) -> Line<'_> {
        Line { file: &self.files[position.file as usize].normal, number: position.number.get() }
    }

    /// The sequences that overlap `range`.
    fn sequences_in(&self, range: Range<u64>) -> &[Sequence] {
        let rest = &self.sequences[self.sequences.partition_point(|it| it.code.end <= range.start)..];
        &rest[..rest.partition_point(|it| it.code.start < range.end)]
    }

    /// The rows that start in `range` or reach into it, each with its code there.
    fn rows_of(&self, sequence: &Sequence, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &Row)> + use<'_> {
        let (rows, end) = (&self.rows[sequence.rows.clone()], sequence.code.end.min(range.end));
        let first = rows.partition_point(|row| row.address < range.start);
        let reaches_in = first > 0 && rows.get(first).is_none_or(|row| row.address > range.start);
        let rows = &rows[first - usize::from(reaches_in)..];
        let ends = rows.iter().skip(1).map(|next| next.address).chain([end]);
        let rows = rows.iter().zip(ends).take_while(move |(row, _)| row.address < end);
        rows.map(move |(row, next)| (row.address.max(range.start)..next.min(end), row))
    }

    /// Every row of `range`, sequence by sequence.
    pub(crate) fn rows(&self, range: Range<u64>) -> impl Iterator<Item = impl Iterator<Item = (Range<u64>, &Row)>> {
        self.sequences_in(range.clone()).iter().map(move |sequence| self.rows_of(sequence, range.clone()))
    }

    /// The rows that own the code in `range`. Of twins, the first speaks for all.
    fn owners(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &Row)> {
        let after = move |address| self.sequences_in(address..range.end).first();
        let sequences = std::iter::successors(after(range.start), move |previous| after(previous.code.end));
        sequences.flat_map(move |sequence| self.rows_of(sequence, range.clone())).filter(|(part, _)| !part.is_empty())
    }

    /// The parts of `range` that have a line, each with the innermost one.
    pub fn lines(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Line<'_>)> {
        self.owners(range).filter_map(|(part, row)| Some((part, self.line(row.position?))))
    }

    /// `scope` and those around it, each with its index.
    pub(crate) fn enclosing(&self, scope: Option<u32>) -> impl Iterator<Item = (u32, &Scope)> {
        let indices = std::iter::successors(scope, |&index| self.scopes[index as usize].parent);
        indices.map(|index| (index, &self.scopes[index as usize]))
    }

    pub(crate) fn definition(&self, scope: &Scope) -> &Definition {
        &self.definitions[scope.definition as usize]
    }

    /// Innermost first.
    pub fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let Some((_, row)) = self.owners(address..address.saturating_add(1)).next() else { return Vec::new() };
        let mut line = row.position.map(|position| self.line(position));
        if row.scope.is_none() {
            return vec![Frame { function: None, line }];
        }
        let frames = self.enclosing(row.scope).map(|(_, scope)| Frame {
            function: self.definition(scope).name.as_deref(),
            line: std::mem::replace(&mut line, scope.call.map(|position| self.line(position))),
        });
        frames.collect()
    }

    /// The frame of the function that holds `address`, whatever is inlined there.
    pub fn outer_frame(&self, address: u64) -> Option<Frame<'_>> {
        self.frames(address).pop()
    }

    /// The entry and raw name of each function that has code of its own.
    pub fn functions(&self) -> impl Iterator<Item = (u64, &str)> {
        let outermost = self.scopes.iter().filter(|scope| scope.parent.is_none());
        outermost.filter_map(|scope| Some((scope.entry, self.definition(scope).name.as_deref()?)))
    }
}

fn load_sections<'a>(elf: &Elf<'a>) -> Result<DwarfSections<Cow<'a, [u8]>>, bolt_web_elf::Error> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    DwarfSections::load(|id| {
        let wanted = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes);
        let found = elf.debug_section(id.name()).filter(|_| wanted);
        let mut bytes = found.map(|section| elf.section_contents(section)).transpose()?.unwrap_or_default();
        if id == SectionId::DebugAbbrev {
            hide_lines_of_partial_units(bytes.to_mut());
        }
        Ok(bytes)
    })
}

/// `dwz` makes thousands of partial units, which have no code but name another unit's line table. gimli would parse its
/// header for each. So the attribute gets a name that gimli passes over.
fn hide_lines_of_partial_units(abbreviations: &mut [u8]) {
    let (mut position, mut names) = (0, Vec::new());
    while position < abbreviations.len() {
        let note = |tag, name| names.extend((tag == u64::from(gimli::DW_TAG_partial_unit.0)).then_some(name));
        position = walk_abbreviations(abbreviations, position, note);
    }
    names.retain(|&name| abbreviations[name] == gimli::DW_AT_stmt_list.0 as u8);
    names.into_iter().for_each(|name| abbreviations[name] = HIDDEN_LINES.0 as u8);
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
