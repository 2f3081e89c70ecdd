//! The tracefile that `genhtml` and coverage services read. What may or may not have run is left out.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::{Lack, Module, one_line};
use crate::{Count, Dwarf, Edge, EdgeKind, Profile, Program, line_counts};

#[derive(Default)]
struct SourceFile {
    /// By name: the first line, and the calls.
    functions: BTreeMap<String, (u32, Count)>,
    /// By line: for each branch there, the count of each way out.
    branches: BTreeMap<u32, Vec<Vec<Count>>>,
    lines: BTreeMap<u32, Count>,
}

type Files<'a> = BTreeMap<&'a str, SourceFile>;

/// A source file that is part of several modules has one record. Modules without DWARF add nothing.
pub fn lcov(modules: &[Module<'_>]) -> Result<Vec<u8>, Lack> {
    if modules.iter().all(|(profile, _)| profile.blocks.is_empty()) {
        return Err(Lack::Blocks);
    }
    let mut files = Files::new();
    for (profile, program) in modules {
        let Some(dwarf) = &program.dwarf else { continue };
        for (line, count) in line_counts(profile, dwarf, 0..profile.functions.len()) {
            if count != Count::UNKNOWN {
                *files.entry(line.file).or_default().lines.entry(line.number).or_default() += count;
            }
        }
    }
    if files.is_empty() {
        return Err(Lack::Lines);
    }
    for (profile, program) in modules {
        let Some(dwarf) = &program.dwarf else { continue };
        add_functions(&mut files, profile, program, dwarf);
        add_branches(&mut files, profile, dwarf);
    }
    let mut out = String::new();
    for (path, file) in &files {
        let _ = file.write(&mut out, path);
    }
    Ok(out.into_bytes())
}

fn add_functions(files: &mut Files<'_>, profile: &Profile, program: &Program, dwarf: &Dwarf) {
    for function in profile.functions.iter().filter(|function| function.parent.is_none()) {
        let Some(line) = dwarf.outer_frame(function.address).and_then(|frame| frame.line) else { continue };
        if let Some(file) = files.get_mut(line.file).filter(|_| function.calls != Count::UNKNOWN) {
            let name = one_line(&program.raw_name(function.address)).replace(',', "_");
            file.functions.entry(name).or_insert((line.number, Count::ZERO)).1 += function.calls;
        }
    }
}

fn add_branches(files: &mut Files<'_>, profile: &Profile, dwarf: &Dwarf) {
    use EdgeKind::{Branch, Fallthrough, Table, TailCall};
    for edges in profile.edges.chunk_by(|one, other| one.from == other.from) {
        let is_way_out = |edge: &&Edge| matches!(edge.kind, Fallthrough | Branch | Table | TailCall);
        let ways: Vec<Count> = edges.iter().filter(is_way_out).map(|edge| edge.count).collect();
        if ways.len() < 2 || ways.contains(&Count::UNKNOWN) {
            continue;
        }
        let Some((_, line)) = dwarf.lines(edges[0].from..edges[0].from.saturating_add(1)).next() else { continue };
        if let Some(file) = files.get_mut(line.file) {
            file.branches.entry(line.number).or_default().push(ways);
        }
    }
}

impl SourceFile {
    fn write(&self, out: &mut String, path: &str) -> fmt::Result {
        writeln!(out, "TN:\nSF:{}", one_line(path))?;
        for (name, (line, _)) in &self.functions {
            writeln!(out, "FN:{line},{name}")?;
        }
        for (name, (_, calls)) in &self.functions {
            writeln!(out, "FNDA:{},{name}", calls.at_least())?;
        }
        write_totals(out, "FN", self.functions.values().map(|(_, calls)| calls.at_least()))?;
        for (line, branches) in &self.branches {
            for (branch, ways) in branches.iter().enumerate() {
                let reached = ways.iter().any(|way| way.at_least() > 0);
                for (way, count) in ways.iter().enumerate() {
                    let taken = if reached { count.at_least().to_string() } else { "-".to_owned() };
                    writeln!(out, "BRDA:{line},{branch},{way},{taken}")?;
                }
            }
        }
        write_totals(out, "BR", self.branches.values().flatten().flatten().map(|way| way.at_least()))?;
        for (line, count) in &self.lines {
            writeln!(out, "DA:{line},{}", count.at_least())?;
        }
        write_totals(out, "L", self.lines.values().map(|count| count.at_least()))?;
        writeln!(out, "end_of_record")
    }
}

/// How many were found, and how many hit.
fn write_totals(out: &mut String, prefix: &str, counts: impl Iterator<Item = u64> + Clone) -> fmt::Result {
    writeln!(out, "{prefix}F:{}\n{prefix}H:{}", counts.clone().count(), counts.filter(|&count| count > 0).count())
}
