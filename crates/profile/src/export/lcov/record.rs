//! One source file's record.
//!
//! genhtml 2 refuses a record that seems to contradict itself (`_checkConsistency` in lcov's `lcovutil.pm`):
//!
//! 1. A function is called if and only if one of its lines is hit. Its lines are taken to reach to the next function,
//!    since genhtml 1 and many services cannot read a last line. With `--demangle-cpp`, a lambda ends no function.
//! 2. A line with branches is listed, and is hit if and only if one of them was taken.
//! 3. No two functions on different lines have one name.
//!
//! True counts can break these: a lambda that is never called stands among lines that ran, and a line's only branch
//! may be in its exception handler. No count is changed to suit them. The fewest entries are left out instead.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::export::one_line;
use crate::{Count, demangle};

#[derive(Default)]
pub(super) struct Record {
    pub spelled: String,
    /// The calls, by first line and name.
    pub functions: BTreeMap<(u32, String), Count>,
    /// By line: for each branch there, the count of each way out.
    pub branches: BTreeMap<u32, Vec<Vec<Count>>>,
    pub lines: BTreeMap<u32, Count>,
}

fn is_hit(count: &Count) -> bool {
    count.at_least() > 0
}

impl Record {
    pub fn absorb(&mut self, other: Self) {
        other.functions.into_iter().for_each(|(key, calls)| *self.functions.entry(key).or_default() += calls);
        other.branches.into_iter().for_each(|(line, branches)| self.branches.entry(line).or_default().extend(branches));
        other.lines.into_iter().for_each(|(line, count)| *self.lines.entry(line).or_default() += count);
        self.spelled = other.spelled;
    }

    pub fn reconciled(mut self) -> Self {
        self.functions.retain(|_, calls| *calls != Count::UNKNOWN);
        for (&(line, _), calls) in &self.functions {
            let count = self.lines.entry(line).or_default();
            *count = if is_hit(count) { *count } else { *count + *calls };
        }
        self.gather_branches();
        self.lines.retain(|_, count| *count != Count::UNKNOWN);
        self.functions.retain(|(line, _), _| self.lines.contains_key(line));
        self.separate_idle_functions();
        self.branches.retain(|line, branches| {
            self.lines.get(line).is_some_and(|count| is_hit(count) == branches.iter().flatten().any(is_hit))
        });
        self.make_names_distinct();
        self
    }

    /// A branch on a later line of a statement goes to its first.
    fn gather_branches(&mut self) {
        for (line, branches) in std::mem::take(&mut self.branches) {
            if let Some((&statement, _)) = self.lines.range(..=line).next_back() {
                self.branches.entry(statement).or_default().extend(branches);
            }
        }
    }

    /// Sees that no line is hit from a function that was not called up to the next that was.
    fn separate_idle_functions(&mut self) {
        // Functions on one line are one to genhtml. For each such line: whether one was called, and one is a lambda.
        let mut starts: BTreeMap<u32, (bool, bool)> = BTreeMap::new();
        for ((line, name), calls) in &self.functions {
            let (is_called, has_lambda) = starts.entry(*line).or_default();
            *is_called |= is_hit(calls);
            *has_lambda |= name.contains("Ul") && demangle(name).contains("{lambda");
        }
        let (mut idle, mut dropped) = (Vec::new(), FxHashSet::default());
        for (&line, &(is_called, has_lambda)) in starts.iter().chain([(&u32::MAX, &(true, false))]) {
            idle.extend((!is_called).then_some(line));
            let Some(&first) = idle.first().filter(|_| is_called && !has_lambda) else { continue };
            let hits = self.lines.range(first..line).filter(|(_, count)| is_hit(count));
            let hits: Vec<u32> = hits.map(|(&line, _)| line).collect();
            // To keep the first `kept` hits, the functions up to the last of them must go, and so must the later hits.
            let before =
                |kept: usize| hits[..kept].last().map_or(0, |last| idle.partition_point(|start| start <= last));
            let kept = (0..=hits.len()).rev().min_by_key(|&kept| before(kept) + hits.len() - kept).unwrap_or(0);
            dropped.extend(idle[..before(kept)].iter().chain(&hits[kept..]).copied());
            hits[kept..].iter().for_each(|line| _ = self.lines.remove(line));
            idle.clear();
        }
        self.functions.retain(|(line, _), _| !dropped.contains(line));
    }

    fn make_names_distinct(&mut self) {
        let mut lines = FxHashMap::default();
        for ((line, name), calls) in std::mem::take(&mut self.functions) {
            let name = one_line(&name).replace(',', "_");
            // Rust's hash is part of the name for genhtml.
            let shown =
                if name.starts_with("_ZN") && name.contains("17h") { name.as_str().into() } else { demangle(&name) };
            let is_first = *lines.entry(shown.into_owned()).or_insert(line) == line;
            *self.functions.entry((line, if is_first { name } else { format!("{name}@{line}") })).or_default() += calls;
        }
    }

    pub fn write(&self, out: &mut String, path: &str) -> fmt::Result {
        writeln!(out, "TN:\nSF:{}", one_line(path))?;
        for (line, name) in self.functions.keys() {
            writeln!(out, "FN:{line},{name}")?;
        }
        for ((_, name), calls) in &self.functions {
            writeln!(out, "FNDA:{},{name}", calls.at_least())?;
        }
        write_totals(out, "FN", self.functions.values())?;
        for (line, branches) in &self.branches {
            for (branch, ways) in branches.iter().enumerate() {
                let reached = ways.iter().any(is_hit);
                for (way, count) in ways.iter().enumerate() {
                    let taken = if reached { count.at_least().to_string() } else { "-".to_owned() };
                    writeln!(out, "BRDA:{line},{branch},{way},{taken}")?;
                }
            }
        }
        write_totals(out, "BR", self.branches.values().flatten().flatten())?;
        for (line, count) in &self.lines {
            writeln!(out, "DA:{line},{}", count.at_least())?;
        }
        write_totals(out, "L", self.lines.values())?;
        writeln!(out, "end_of_record")
    }
}

/// How many were found, and how many hit.
fn write_totals<'a>(out: &mut String, prefix: &str, counts: impl Iterator<Item = &'a Count> + Clone) -> fmt::Result {
    writeln!(out, "{prefix}F:{}\n{prefix}H:{}", counts.clone().count(), counts.filter(|count| is_hit(count)).count())
}
