//! The tracefile that `genhtml` and coverage services read. What may or may not have run is left out.

mod record;

use std::collections::BTreeMap;
use std::ops::Range;

use record::Record;
use rustc_hash::FxHashMap;

use super::{Lack, Module};
use crate::coverage::Coverage;
use crate::dwarf::{Position, Row, Scope};
use crate::{Count, Dwarf, Edge, EdgeKind, Line, Profile, Program};

/// A source file that is part of several modules has one record.
#[derive(Default)]
pub struct Tracefile {
    records: BTreeMap<String, Record>,
    /// The profiles have only flags, so no count is above 1.
    is_coverage: bool,
}

/// A file that a tracefile has a record of.
pub struct Source<'a> {
    pub path: &'a str,
    /// As the compiler had it, with any `..`.
    pub spelled: &'a str,
}

impl Tracefile {
    /// Modules without DWARF add nothing.
    pub fn new(modules: &[Module<'_>]) -> Result<Self, Lack> {
        if modules.iter().all(|(profile, _)| profile.blocks.is_empty()) {
            return Err(Lack::Blocks);
        }
        let mut tracefile =
            Self { is_coverage: modules.iter().all(|(profile, _)| profile.is_coverage), ..Self::default() };
        for (profile, program) in modules {
            let Some(dwarf) = &program.dwarf else { continue };
            let coverage = Coverage::new(profile, dwarf, 0..profile.functions.len());
            let mut records = Records { dwarf, by_path: FxHashMap::default() };
            for (position, count) in coverage.lines() {
                records.of(dwarf.line(position)).lines.insert(position.number.get(), count);
            }
            records.add_described_functions(&coverage, program);
            records.add_other_functions(profile, program);
            records.add_branches(profile);
            for file in &dwarf.files {
                if let Some(record) = records.by_path.remove(&*file.normal) {
                    tracefile.add(&file.normal, Record { spelled: file.spelled.to_string(), ..record });
                }
            }
        }
        tracefile.records.retain(|_, record| record.lines.values().any(|&count| count != Count::UNKNOWN));
        if tracefile.records.is_empty() { Err(Lack::Lines) } else { Ok(tracefile) }
    }

    fn add(&mut self, path: &str, record: Record) {
        self.records.entry(path.to_owned()).or_default().absorb(record);
    }

    /// In order of path.
    pub fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        self.records.iter().map(|(path, record)| Source { path, spelled: &record.spelled })
    }

    /// Gives each of [`Self::sources`] a new path, or leaves it out. Those that get the same one are added up.
    pub fn moved(self, paths: impl IntoIterator<Item = Option<String>>) -> Self {
        let mut moved = Self { is_coverage: self.is_coverage, ..Self::default() };
        for (record, path) in self.records.into_values().zip(paths) {
            if let Some(path) = path {
                moved.add(&path, record);
            }
        }
        moved
    }

    pub fn into_bytes(self) -> Vec<u8> {
        let mut out = String::new();
        for (path, record) in self.records {
            let mut record = record.reconciled();
            if self.is_coverage {
                record
                    .lines
                    .values_mut()
                    .chain(record.functions.values_mut())
                    .for_each(|count| *count = count.as_flag());
            }
            let _ = record.write(&mut out, &path);
        }
        out.into_bytes()
    }
}

/// Those of one module.
struct Records<'a> {
    dwarf: &'a Dwarf,
    by_path: FxHashMap<&'a str, Record>,
}

/// All copies of one function.
#[derive(Default)]
struct Copies<'a> {
    calls: Count,
    /// Entries to the parts that gcc splits off, which are not calls of the function, but show that there was one.
    part_calls: Count,
    symbol: Option<&'a str>,
}

impl<'a> Records<'a> {
    fn of(&mut self, line: Line<'a>) -> &mut Record {
        self.by_path.entry(line.file).or_default()
    }

    fn add_function(&mut self, line: Line<'a>, name: &str, calls: Count) {
        *self.of(line).functions.entry((line.number, name.to_owned())).or_default() += calls;
    }

    /// Those that DWARF has entries for, whether they were inlined, cloned or neither.
    fn add_described_functions(&mut self, coverage: &Coverage<'_>, program: &'a Program) {
        let (dwarf, mut functions) = (self.dwarf, FxHashMap::<(u32, Line<'a>), Copies<'a>>::default());
        for (index, calls) in coverage.calls() {
            let scope = &dwarf.scopes[index as usize];
            let Some(line) = first_line(dwarf, scope) else { continue };
            let copies = functions.entry((scope.definition, line)).or_default();
            let symbol = program.symbols.declared_name(scope.entry).filter(|_| scope.parent.is_none());
            // A part that was inlined again seems to be called from the function's own first line.
            let is_part = symbol.is_some_and(|symbol| symbol.contains(".part."))
                || scope.parent.is_some_and(|parent| dwarf.scopes[parent as usize].definition == scope.definition)
                    && scope.call == dwarf.definition(scope).position;
            *(if is_part { &mut copies.part_calls } else { &mut copies.calls }) += calls;
            let mangled = symbol.filter(|symbol| symbol.starts_with("_Z")).and_then(|symbol| symbol.split('.').next());
            copies.symbol = copies.symbol.max(mangled);
        }
        for ((definition, line), copies) in functions {
            let definition = &dwarf.definitions[definition as usize];
            let calls = if copies.calls.at_least() > 0 { copies.calls } else { copies.calls + copies.part_calls };
            // gcc gives no link name for a static function of C++.
            if let Some(name) = copies.symbol.filter(|_| !definition.is_link_name).or(definition.name.as_deref()) {
                self.add_function(line, name, calls);
            }
        }
    }

    /// Those with lines and a symbol alone, as in assembly and split DWARF.
    fn add_other_functions(&mut self, profile: &Profile, program: &'a Program) {
        for function in profile.functions.iter().filter(|function| function.parent.is_none()) {
            let rows = self.dwarf.rows(function.address..function.address + 1).next();
            let first = rows.and_then(|mut rows| rows.next()).map(|(_, row)| row).filter(|row| row.scope.is_none());
            let line = first.and_then(|row| row.position).map(|position| self.dwarf.line(position));
            if let (Some(line), Some(name)) = (line, program.symbols.declared_name(function.address)) {
                self.add_function(line, name, function.calls);
            }
        }
    }

    fn add_branches(&mut self, profile: &Profile) {
        use EdgeKind::{Branch, Fallthrough, Table, TailCall};
        for edges in profile.edges.chunk_by(|one, other| one.from == other.from) {
            let is_way_out = |edge: &&Edge| matches!(edge.kind, Fallthrough | Branch | Table | TailCall);
            let ways: Vec<Count> = edges.iter().filter(is_way_out).map(|edge| edge.count).collect();
            if ways.len() < 2 || ways.contains(&Count::UNKNOWN) {
                continue;
            }
            let owner = |(code, row): (Range<u64>, &Row)| row.position.filter(|_| !code.is_empty());
            let twins = self.dwarf.rows(edges[0].from..edges[0].from.saturating_add(1));
            for position in twins.filter_map(|mut rows| rows.find_map(owner)).collect::<Vec<Position>>() {
                let line = self.dwarf.line(position);
                self.of(line).branches.entry(line.number).or_default().push(ways.clone());
            }
        }
    }
}

/// gcc gives a lambda no line, and `-gline-tables-only` no function. Then the first row stands in, except for an
/// inlined copy of an ordinary function, which may start at any of its lines.
fn first_line<'a>(dwarf: &'a Dwarf, scope: &Scope) -> Option<Line<'a>> {
    let definition = dwarf.definition(scope);
    let first_row = || {
        let is_own = |row: &Row| row.scope.is_some_and(|it| dwarf.scopes[it as usize].definition == scope.definition);
        let mut rows = dwarf.rows(scope.entry..scope.entry.saturating_add(1)).flatten();
        rows.find(|(_, row)| is_own(row))?.1.position
    };
    let is_steady = scope.parent.is_none() || definition.name.as_deref() == Some("operator()");
    definition.position.or_else(|| is_steady.then(first_row).flatten()).map(|position| dwarf.line(position))
}
