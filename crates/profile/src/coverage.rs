//! Counts of source lines and functions.
//!
//! A line *ran* if one of its statements began, and did not if none of its code ran. Between the two lies code that the
//! optimiser moved or shared, and such a line's count is unknown. A line with no statement is not listed.
//!
//! A line's code may be spread over several blocks, as in `for (i = 0; i < n; i++)`, and be there in several copies, by
//! inlining or as instances of a template. Within a copy the line ran as often as its most-run block, and the copies
//! add up. The line of an inlined call may own no instruction, and counts the callee's entries.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::dwarf::{Position, Row, Scope};
use crate::model::within;
use crate::{Block, Count, Dwarf, EdgeKind, Function, Line, Profile};

pub(crate) struct Coverage<'a> {
    profile: &'a Profile,
    dwarf: &'a Dwarf,
    /// By line and copy.
    lines: FxHashMap<(Position, Instance), (Evidence, Work, Opening)>,
    scopes: FxHashMap<u32, Visits>,
}

/// One copy of a function's code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Instance {
    Scope(u32),
    /// By address, where DWARF has lines alone.
    Function(u64),
}

#[derive(Clone, Copy, Default)]
struct Evidence {
    /// How often a statement began. `None` if there is none.
    began: Option<Count>,
    may_have_run: bool,
}

/// The calls and branches in one copy of a line.
#[derive(Clone, Copy, Default)]
struct Work {
    has_call: bool,
    has_run: bool,
}

/// Whether a line was entered from its start. gcc takes the last `;` of `{ fail(); };` for a statement, which begins
/// whenever the block is passed over. So it does that of `FAIL();`, if the macro gives a block.
#[derive(Clone, Copy, Default)]
struct Opening {
    /// The column of the leftmost statement, and whether that surely never began.
    first: Option<(u16, bool)>,
    /// Not 0 if any of the line's code may have run. `None` if it has none.
    code: Option<Count>,
}

#[derive(Clone, Copy, Default)]
struct Visits {
    at_entry: Count,
    /// An inlined call may be entered in several places, of which DWARF gives one. Then the first statement that began
    /// stands in: the most frequent could be in a loop.
    body: Evidence,
}

impl Evidence {
    fn note(&mut self, began: Option<Count>, may_have_run: bool) {
        self.began = began.map(|count| count.max(self.began.unwrap_or_default())).or(self.began);
        self.may_have_run |= may_have_run;
    }

    fn count(self) -> Option<Count> {
        self.began.map(|count| count.exact_if(count != Count::ZERO || !self.may_have_run))
    }
}

impl Work {
    fn note(&mut self, profile: &Profile, code: Range<u64>, blocks: &[Block]) {
        let edges = profile.edges_from(code.clone()).chunk_by(|one, other| one.from == other.from);
        let calls = edges.filter(|ways| ways.len() > 1 || ways[0].kind.is_call());
        let direct = calls.map(|ways| (ways[0].from, ways.iter().any(|way| way.kind == EdgeKind::Call)));
        let indirect = within(&profile.sites, code, |site| site.address).iter().map(|it| (it.address, !it.is_jump));
        for (address, is_call) in direct.chain(indirect) {
            let block = blocks[..blocks.partition_point(|block| block.address <= address)].last();
            self.has_call |= is_call;
            self.has_run |= block.is_some_and(|block| block.count != Count::ZERO);
        }
    }

    /// Whether all that can have run is glue, such as the last operand of `a() || b()` has to take the result of the
    /// first, or a closing brace to return past the destructors that were not needed.
    fn is_idle(self) -> bool {
        self.has_call && !self.has_run
    }
}

impl Opening {
    fn add(&mut self, other: Self) {
        self.first = self.first.into_iter().chain(other.first).min();
        self.code = self.code.into_iter().chain(other.code).reduce(Count::max);
    }

    fn was_passed_over(self) -> bool {
        matches!(self.first, Some((_, true))) && self.code == Some(Count::ZERO)
    }
}

/// The count of each line that has a statement in one of `functions`, which are indices.
pub fn line_counts<'a>(
    profile: &'a Profile,
    dwarf: &'a Dwarf,
    functions: impl IntoIterator<Item = usize>,
) -> BTreeMap<Line<'a>, Count> {
    let lines = Coverage::new(profile, dwarf, functions).lines();
    lines.into_iter().map(|(position, count)| (dwarf.line(position), count)).collect()
}

impl<'a> Coverage<'a> {
    pub fn new(profile: &'a Profile, dwarf: &'a Dwarf, functions: impl IntoIterator<Item = usize>) -> Self {
        let mut functions: Vec<usize> = functions.into_iter().collect();
        // Linkers put `.cold` parts first, but no inlined call starts in one unless it is all there.
        functions.sort_by_key(|&index| profile.functions[index].parent.is_some());
        let mut coverage = Self { profile, dwarf, lines: FxHashMap::default(), scopes: FxHashMap::default() };
        for index in functions {
            let (function, extent) = (&profile.functions[index], profile.extent(index));
            let size = (extent.end - extent.start).try_into().unwrap_or(u32::MAX);
            let uncounted = [Block { address: extent.start, size, instructions: 0, count: Count::UNKNOWN }];
            let blocks = Some(profile.blocks_in(extent.clone())).filter(|it| !it.is_empty()).unwrap_or(&uncounted);
            for rows in dwarf.rows(extent) {
                coverage.add_rows(rows, blocks, function.parent.unwrap_or(function.address));
            }
        }
        for (scope, calls) in coverage.calls().collect::<Vec<_>>() {
            coverage.add_call(scope, calls);
        }
        coverage
    }

    fn add_rows(&mut self, rows: impl Iterator<Item = (Range<u64>, &'a Row)>, blocks: &[Block], function: u64) {
        // The latest statement, and the latest at an earlier address.
        let (mut latest, mut previous): (Option<&Row>, Option<&Row>) = (None, None);
        // The line whose code has gone on unbroken since one of its statements began.
        let mut running = None;
        for (code, row) in rows {
            previous = latest.filter(|latest| latest.address < row.address).or(previous);
            latest = Some(row).filter(|row| row.is_statement).or(latest);
            let first = blocks.partition_point(|block| block.address <= code.start).saturating_sub(1);
            let own = blocks[first..].iter().take_while(|block| block.address < code.end.max(code.start + 1));
            let mut counts = own.filter(|block| block.range().end > code.start).map(|block| block.count);
            // Padding, and code that nothing leads to, are in no block.
            let Some(at_start) = counts.next() else { continue };
            let most = counts.fold(at_start, Count::max);
            let is_stranded = code.is_empty()
                && blocks[first].address == code.start
                && previous.is_some_and(|previous| self.may_end(&blocks[..first], previous, row));
            let is_statement = row.is_statement && row.address == code.start;
            let began = is_statement.then_some(if is_stranded { Count::ZERO } else { at_start });
            let has_begun = began.is_some_and(|count| count.at_least() > 0);
            running = row.position.filter(|_| has_begun || running == row.position);
            let copy = self.scope_of(row).map_or(Instance::Function(function), Instance::Scope);
            if let Some(position) = row.position {
                let (evidence, work, opening) = self.lines.entry((position, copy)).or_default();
                let first = is_statement.then_some((row.column, at_start == Count::ZERO));
                opening.add(Opening { first, code: (!code.is_empty()).then_some(most) });
                evidence.note(running.map(|_| most).or(began), most != Count::ZERO);
                work.note(self.profile, code, blocks);
            }
            self.visit(row, began, most != Count::ZERO);
        }
    }

    /// A row for a function's first line is that function's, even among the code of a call inlined there.
    fn scope_of(&self, row: &Row) -> Option<u32> {
        let is_header = |(_, scope): &(u32, &Scope)| self.dwarf.definition(scope).position == row.position;
        self.dwarf.enclosing(row.scope).find(is_header).map(|(index, _)| index).or(row.scope)
    }

    /// Whether `row`, which has no code and lies where a block starts, may rather end the last of `earlier`, which never
    /// ran. So it is with `break` in `if (rare) { handle(); break; }`. What follows such a branch is indented less.
    fn may_end(&self, earlier: &[Block], previous: &Row, row: &Row) -> bool {
        let goes_on = previous
            .position
            .zip(row.position)
            .is_some_and(|(previous, own)| previous.file == own.file && previous.number <= own.number);
        earlier.last().is_some_and(|block| {
            let falls_through = || {
                let mut edges = self.profile.edges_from(block.range()).iter();
                edges.any(|edge| edge.kind == EdgeKind::Fallthrough && edge.to == row.address)
            };
            let is_indented = row.column >= previous.column && row.column > 0;
            block.count == Count::ZERO && goes_on && is_indented && falls_through()
        })
    }

    fn visit(&mut self, row: &Row, began: Option<Count>, may_have_run: bool) {
        for (index, scope) in self.dwarf.enclosing(row.scope) {
            let visits = self.scopes.entry(index).or_default();
            if let Some(count) = began.filter(|_| scope.entry == row.address) {
                visits.at_entry = visits.at_entry.max(count);
            }
            let is_settled = visits.body.began.is_some_and(|count| count.at_least() > 0);
            visits.body.note(began.filter(|_| !is_settled), may_have_run);
        }
    }

    /// How often each copy of a function was entered, by the index of its scope.
    pub fn calls(&self) -> impl Iterator<Item = (u32, Count)> {
        self.scopes.iter().filter_map(|(&index, visits)| {
            let scope = &self.dwarf.scopes[index as usize];
            let function = self.profile.function_at(scope.entry).map(|function| &self.profile.functions[function]);
            let calls = match function.filter(|function| scope.parent.is_none() && function.parent.is_none()) {
                Some(function) => function.calls.exact_if(function.calls != Count::ZERO || !self.is_empty(function)),
                None if visits.at_entry.at_least() > 0 => visits.at_entry,
                None => visits.body.count()?,
            };
            Some((index, calls))
        })
    }

    /// A function that only returns leaves no trace where it is inlined.
    fn is_empty(&self, function: &Function) -> bool {
        matches!(self.profile.blocks_in(function.range()), [Block { instructions: 1, .. }])
            && self.profile.edges_from(function.range()).is_empty()
    }

    /// A call counts for the line that makes it and, as with gcov, for the line that names the function.
    fn add_call(&mut self, index: u32, calls: Count) {
        let scope = &self.dwarf.scopes[index as usize];
        let header = self.dwarf.definition(scope).position.zip(Some(index));
        for (position, copy) in header.into_iter().chain(scope.call.zip(scope.parent)) {
            let (evidence, work, opening) = self.lines.entry((position, Instance::Scope(copy))).or_default();
            evidence.note(Some(calls), false);
            work.has_run |= calls != Count::ZERO;
            opening.add(Opening { first: None, code: Some(calls) });
        }
    }

    pub fn lines(&self) -> FxHashMap<Position, Count> {
        let definition = |scope: u32| self.dwarf.scopes[scope as usize].definition;
        let entered: FxHashSet<u32> = self.calls().filter(|(_, calls)| calls.at_least() > 0).map(|it| it.0).collect();
        let called: FxHashSet<u32> = entered.iter().map(|&scope| definition(scope)).collect();
        #[derive(Default)]
        struct Sum {
            evidence: Evidence,
            opening: Opening,
            is_in_entered_copy: bool,
            is_in_called_function: bool,
        }
        let mut sums: FxHashMap<Position, Sum> = FxHashMap::default();
        for (&(position, copy), &(mut evidence, work, opening)) in &self.lines {
            let sum = sums.entry(position).or_default();
            sum.opening.add(opening);
            if opening.was_passed_over() && evidence.began.is_some_and(|count| count.at_least() > 0) {
                evidence = Evidence { began: Some(Count::ZERO), may_have_run: false };
            }
            sum.evidence.may_have_run |= evidence.may_have_run;
            let Some(count) = evidence.began else { continue };
            *sum.evidence.began.get_or_insert_default() += if work.is_idle() { Count::ZERO } else { count };
            if let Instance::Scope(scope) = copy {
                sum.is_in_entered_copy |= entered.contains(&scope);
                sum.is_in_called_function |= called.contains(&definition(scope));
            }
        }
        let count = |(position, mut sum): (Position, Sum)| {
            // Only a later statement is left where it ran: a `;`, but just as well the test of a loop that was removed.
            if sum.opening.was_passed_over() && sum.evidence.began?.at_least() > 0 {
                return Some((position, Count::UNKNOWN));
            }
            // The copies that ran have lost the line. It may have been dead there, or have needed no code.
            sum.evidence.may_have_run |= sum.is_in_called_function && !sum.is_in_entered_copy;
            Some((position, self.profile.reported(sum.evidence.count()?)))
        };
        sums.into_iter().filter_map(count).collect()
    }
}
