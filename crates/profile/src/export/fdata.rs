//! llvm-bolt's `.fdata`, whose syntax [`crate::fdata`] describes.
//!
//! llvm-bolt drops a whole function's profile over one line that does not fit its own control-flow graph. Its blocks
//! are longer than ours, as a call does not end one. So an edge to the next instruction is written only where llvm-bolt
//! starts a block too: after a conditional branch, or at a branch target.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lack, one_line};
use crate::fdata::UNNAMED_PREFIX;
use crate::symbols::Origin;
use crate::{Edge, EdgeKind, Profile, Program};

const OUTSIDE: &str = "0 [unknown] 0";

pub fn fdata(profile: &Profile, program: &Program) -> Result<Vec<u8>, Lack> {
    let places = Places::new(profile, program);
    let mut out = String::new();
    let mut line = |from: Option<u64>, to: Option<u64>, count: u64| {
        let (from, to) = (places.spell(from), places.spell(to));
        if from != OUTSIDE || to != OUTSIDE {
            let _ = writeln!(out, "{from} {to} 0 {count}");
        }
    };
    for call in profile.calls() {
        line(call.site, call.to, call.count.at_least());
    }
    for (from, to, count) in branches(profile) {
        line(Some(from), Some(to), count);
    }
    if out.is_empty() { Err(Lack::Calls) } else { Ok(out.into_bytes()) }
}

fn branches(profile: &Profile) -> Vec<(u64, u64, u64)> {
    use EdgeKind::*;
    let starts_block = |edge: &&Edge| matches!(edge.kind, Branch | Table | Landing | TailCall | Call | Entry);
    let targets: FxHashSet<u64> = profile.edges.iter().filter(starts_block).map(|edge| edge.to).collect();
    let mut branches = Vec::new();
    for edges in profile.edges.chunk_by(|one, other| one.from == other.from) {
        let is_conditional = edges.iter().any(|edge| matches!(edge.kind, Branch | TailCall));
        for edge in edges.iter().filter(|edge| edge.count.at_least() > 0) {
            let known_to_bolt = match edge.kind {
                Branch | Table => true,
                Fallthrough => is_conditional || targets.contains(&edge.to),
                Resume => targets.contains(&edge.to),
                _ => false,
            };
            if known_to_bolt {
                branches.push((edge.from, edge.to, edge.count.at_least()));
            }
        }
    }
    branches
}

struct Places<'a> {
    profile: &'a Profile,
    /// One spelling for each function and PLT stub.
    names: FxHashMap<u64, String>,
}

impl<'a> Places<'a> {
    fn new(profile: &'a Profile, program: &Program) -> Self {
        let mut names = FxHashMap::default();
        // llvm-bolt does not read `.dynsym`.
        for (symbol, name) in program.symbols.bolt_names().filter(|(s, _)| s.is_code && s.origin != Origin::Dynamic) {
            names.entry(symbol.address).or_insert_with(|| one_line(&name).replace('\\', "\\\\").replace(' ', "\\ "));
        }
        Self { profile, names }
    }

    fn spell(&self, address: Option<u64>) -> String {
        let spell = |address: u64| {
            let function = self.profile.function_holding(address).map(|index| self.profile.functions[index].address);
            let start = function.unwrap_or(address);
            match self.names.get(&start) {
                Some(name) => Some(format!("1 {name} {:x}", address - start)),
                None => function.map(|_| format!("1 {UNNAMED_PREFIX}{start:x} {:x}", address - start)),
            }
        };
        address.and_then(spell).unwrap_or_else(|| OUTSIDE.to_owned())
    }
}
