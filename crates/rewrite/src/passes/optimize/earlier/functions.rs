//! Finds each function of the new build in the old one: by its name, or else by what it does and what lies around it.

use std::borrow::Cow;

use bolt_web_analysis::Unit;
use bolt_web_elf::Address;
use bolt_web_parallel::*;
use bolt_web_profile::demangle;

use super::pairing::{Graph, Node, Pairing, only_holders};
use super::reader::{Build, Content, hash_of, mix, string_at};

/// Shorter code is too often the same by chance.
const LEAST_KEY_TOKENS: usize = 16;
/// How far behind a pointer to a string one to a function is still taken to be in the same structure.
const LARGEST_STRUCTURE: u64 = 512;

/// How much of a name must be the same, from the most to the least.
#[derive(Clone, Copy)]
enum Likeness {
    /// All but the numbers and hashes that a compiler hands out.
    Clone,
    /// Nor the suffixes of clones with other parameters, such as `.isra`. A `.part` holds only some of its function.
    Part,
    Stem,
}

/// By new unit, the old one.
pub(super) fn pair(old: &Build<'_>, new: &Build<'_>) -> Vec<Option<u32>> {
    let (old, new) = (Side::new(old), Side::new(new));
    let (mut named, mut is_named) = (Vec::new(), [&old, &new].map(|side| vec![false; side.units.len()]));
    for likeness in [Likeness::Clone, Likeness::Part, Likeness::Stem] {
        let (olds, news) = join(|| old.names(likeness, &is_named[0]), || new.names(likeness, &is_named[1]));
        for (old, new) in only_holders(&olds, &news) {
            if !is_named[0][old as usize] && !is_named[1][new as usize] {
                (is_named[0][old as usize], is_named[1][new as usize]) = (true, true);
                named.push((old, new));
            }
        }
    }
    // A name that only one build has would make its function look less like itself.
    let uses_names = old.build.symbols.are_complete() && new.build.symbols.are_complete();
    let graphs = [old.graph(&is_named[0], uses_names), new.graph(&is_named[1], uses_names)];
    let mut pairing = Pairing::new(&graphs[0], &graphs[1]);
    named.into_iter().for_each(|(old, new)| pairing.pair(old, new));
    pairing.complete();
    new.nodes.iter().map(|&node| Some(old.units[pairing.partners[node as usize]? as usize])).collect()
}

/// Where the unit is called. Its `.cold` part may lie before that.
pub(super) fn main_entry(unit: &Unit) -> u64 {
    unit.functions.iter().find(|function| !function.fragment).map_or(unit.start(), |function| function.start)
}

/// A build's units as nodes, which are in the order of their main entries.
struct Side<'a> {
    build: &'a Build<'a>,
    /// By node.
    units: Vec<u32>,
    /// By unit.
    nodes: Vec<u32>,
}

impl<'a> Side<'a> {
    fn new(build: &'a Build<'a>) -> Self {
        let mut units = Vec::from_iter(0..build.analysis.units.len() as u32);
        units.sort_by_key(|&unit| main_entry(build.unit(unit)));
        let mut nodes = vec![0; units.len()];
        units.iter().zip(0..).for_each(|(&unit, node)| nodes[unit as usize] = node);
        Self { build, units, nodes }
    }

    fn names_of(&self, unit: u32, likeness: Likeness) -> impl Iterator<Item = u32> {
        let functions = self.build.unit(unit).functions.iter().filter(|function| !function.fragment);
        functions.flat_map(|function| self.build.symbols.aliases(function.start)).map(move |it| name_hash(it, likeness))
    }

    /// The hashes of the names, each with its node.
    fn names(&self, likeness: Likeness, is_named: &[bool]) -> Vec<(u32, u32)> {
        let left = self.units.iter().zip(0..).filter(|it| !is_named[it.1 as usize]);
        left.flat_map(|(&unit, node)| self.names_of(unit, likeness).map(move |hash| (hash, node))).collect()
    }

    fn graph(&self, is_named: &[bool], uses_names: bool) -> Graph {
        let labels = labels(self.build);
        let node = |(&index, &is_named): (&u32, &bool)| {
            let (unit, mut content) = (self.build.unit(index), Content::default());
            if is_named {
                content.callees.extend(unit.exits.iter().filter_map(|exit| self.build.unit_at(exit.target)));
            } else {
                unit.blocks.iter().for_each(|block| self.build.read(block, &mut content));
                labels[index as usize].iter().for_each(|&label| content.mark(label));
                self.names_of(index, Likeness::Stem).filter(|_| uses_names).for_each(|name| content.mark(name));
            }
            let (hash, features) = (content.hash(), content.features());
            content.marks.extend((!is_named).then_some(hash));
            Node {
                key: (content.tokens.len() >= LEAST_KEY_TOKENS).then_some(hash),
                features,
                marks: content.marks,
                successors: content.callees.iter().map(|&callee| self.nodes[callee as usize]).collect(),
            }
        };
        Graph::new(self.units.par_iter().zip(is_named).with_min_len(64).map(node).collect())
    }
}

/// By unit, marks from the tables that point to it. A table of commands, methods or types has a name in each row, so the
/// last string before the pointer, and how far before it that is, tell which function this is.
fn labels(build: &Build<'_>) -> Vec<Vec<u32>> {
    let (elf, relocations) = (build.image.elf, build.image.relocations);
    let mut labels = vec![Vec::new(); build.analysis.units.len()];
    let mut last_string: Option<(u64, u32)> = None;
    for load in elf.loads().filter(|load| load.is_writable() || build.image.fixed_address && !load.is_executable()) {
        let end = load.address.0.saturating_add(elf.segment_bytes(load).len() as u64);
        for slot in (load.address.0 & !7..end).step_by(8) {
            let Some(Address(target)) = relocations.pointer_at(elf, Address(slot)) else { continue };
            if let Some(unit) = build.unit_at(target) {
                let near = last_string.filter(|&(at, _)| slot.wrapping_sub(at) <= LARGEST_STRUCTURE);
                labels[unit as usize].extend(near.map(|(at, hash)| mix(hash, (slot - at) as u32)));
            } else if let Some(text) = string_at(elf, target) {
                last_string = Some((slot, hash_of(text)));
            }
        }
    }
    // A function that many rows share is not described by them.
    labels.iter_mut().filter(|labels| labels.len() > 4).for_each(Vec::clear);
    labels
}

fn name_hash(name: &str, likeness: Likeness) -> u32 {
    let name = name.split_once('@').map_or(name, |(name, _version)| name);
    // Rust's older names have dots of their own, and end with `17h`, a hash and `E`.
    let is_old_rust = |&at: &usize| name.starts_with("_ZN") && name.as_bytes().get(at + 19) == Some(&b'E');
    let (stem, suffixes) = match name.rmatch_indices("17h").map(|it| it.0).find(is_old_rust) {
        Some(at) => (&name[..at], &name[at + 20..]),
        None => name.split_once('.').unwrap_or((name, "")),
    };
    let stem = if stem.starts_with("_R") { demangle(stem) } else { Cow::Borrowed(stem) };
    let counts = |suffix: &&str| match likeness {
        Likeness::Clone => matches!(*suffix, "part" | "isra" | "constprop" | "specialized" | "resolver"),
        Likeness::Part => *suffix == "part",
        Likeness::Stem => false,
    };
    suffixes.split('.').filter(counts).fold(hash_of(stem.as_bytes()), |hash, it| mix(hash, hash_of(it.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::Likeness::{Clone, Part, Stem};
    use super::name_hash;

    #[test]
    fn names_are_alike_but_for_what_the_compiler_adds() {
        for (old, new, expected) in [
            ("parse.lto_priv.0", "parse", [true; 3]),
            ("parse.llvm.123", "parse.llvm.987", [true; 3]),
            ("parse.part.0", "parse.part.7", [true; 3]),
            ("parse.isra.0", "parse.constprop.1", [false, true, true]),
            ("parse.part.0", "parse", [false, false, true]),
            ("_ZN3a..b3run17h0123456789abcdefE.llvm.5", "_ZN3a..b3run17hfedcba9876543210E", [true; 3]),
            ("_ZN3a..b3run17h0123456789abcdefE", "_ZN3a..b3end17h0123456789abcdefE", [false; 3]),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "_RNvCs25kBYyAo9fd_7mycrate7example", [true; 3]),
            ("parse", "parse2", [false; 3]),
        ] {
            assert_eq!([Clone, Part, Stem].map(|it| name_hash(old, it) == name_hash(new, it)), expected, "{old}");
        }
    }
}
