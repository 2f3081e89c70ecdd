//! The two text files by which lld orders functions.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::Lack;
use crate::symbols::Origin;
use crate::{Profile, Program};

/// Callers and callees further apart than this gain little from each other.
const LARGEST_CLUSTER: u64 = 1 << 20;
/// A cluster takes in none that would thin out its heat by more than this factor.
const WORST_DILUTION: f64 = 8.0;

/// For `--call-graph-ordering-file`.
pub fn call_graph_order(profile: &Profile, program: &Program) -> Result<Vec<u8>, Lack> {
    let arcs = named_arcs(profile, program)?;
    let lines = arcs.iter().map(|(caller, callee, count)| format!("{caller} {callee} {count}\n"));
    Ok(lines.collect::<String>().into_bytes())
}

/// For `--symbol-ordering-file`: the functions that ran, each near its most frequent caller, the hottest first.
pub fn symbol_order(profile: &Profile, program: &Program) -> Result<Vec<u8>, Lack> {
    let mut seen = FxHashSet::default();
    let names = clusters(profile).into_iter().filter_map(|index| link_name(profile, program, index));
    let text: String = names.filter(|name| seen.insert(name.clone())).map(|name| format!("{name}\n")).collect();
    if text.is_empty() { Err(Lack::Names) } else { Ok(text.into_bytes()) }
}

pub(super) type NamedArc<'a> = (Cow<'a, str>, Cow<'a, str>, u64);

/// The call graph, less recursion and the functions that a linker cannot be told of.
pub(super) fn named_arcs<'a>(profile: &Profile, program: &'a Program) -> Result<Vec<NamedArc<'a>>, Lack> {
    let mut arcs = profile.call_graph();
    arcs.retain(|(caller, callee, _)| caller != callee);
    let name = |index| link_name(profile, program, index);
    let named: Vec<NamedArc<'a>> =
        arcs.iter().filter_map(|&(caller, callee, count)| Some((name(caller)?, name(callee)?, count))).collect();
    match (arcs.is_empty(), named.is_empty()) {
        (true, _) => Err(Lack::Calls),
        (_, true) => Err(Lack::Names),
        _ => Ok(named),
    }
}

fn link_name<'a>(profile: &Profile, program: &'a Program, function: usize) -> Option<Cow<'a, str>> {
    let address = profile.functions[function].address;
    let is_stub = program.symbols.at(address).any(|symbol| symbol.origin == Origin::Stub);
    let fits_a_line = |name: &str| !name.starts_with('#') && !name.contains(|c: char| c == ' ' || c.is_control());
    program.symbols.declared_name(address).filter(|name| !is_stub && fits_a_line(name)).map(Cow::Borrowed)
}

#[derive(Default)]
struct Cluster {
    functions: Vec<usize>,
    heat: f64,
    size: u64,
}

impl Cluster {
    fn density(&self) -> f64 {
        self.heat / self.size.max(1) as f64
    }
}

/// Call-chain clustering: from the hottest down, each function's cluster goes after that of its likeliest caller.
fn clusters(profile: &Profile) -> Vec<usize> {
    let mut best_callers: Vec<Option<(u64, Reverse<usize>)>> = vec![None; profile.functions.len()];
    for (caller, callee, count) in profile.call_graph().into_iter().filter(|(caller, callee, _)| caller != callee) {
        best_callers[callee] = best_callers[callee].max(Some((count, Reverse(caller))));
    }
    let alone = |(index, function): (usize, &crate::Function)| Cluster {
        functions: vec![index],
        heat: profile.instructions(index).max(function.calls).at_least() as f64,
        size: function.size,
    };
    let mut clusters: Vec<Cluster> = profile.functions.iter().enumerate().map(alone).collect();
    let mut hot: Vec<usize> = (0..clusters.len()).filter(|&index| clusters[index].heat > 0.0).collect();
    hot.sort_by(|&one, &other| clusters[other].density().total_cmp(&clusters[one].density()));

    let mut leaders: Vec<usize> = (0..clusters.len()).collect();
    for callee in hot {
        let Some((_, Reverse(caller))) = best_callers[callee] else { continue };
        let (into, from) = (leader(&mut leaders, caller), leader(&mut leaders, callee));
        let size = clusters[into].size.saturating_add(clusters[from].size);
        let heat = clusters[into].heat + clusters[from].heat;
        let too_thin = heat / size.max(1) as f64 * WORST_DILUTION < clusters[into].density();
        if into != from && size <= LARGEST_CLUSTER && !too_thin {
            let absorbed = std::mem::take(&mut clusters[from]);
            clusters[into].functions.extend(absorbed.functions);
            (clusters[into].size, clusters[into].heat, leaders[from]) = (size, heat, into);
        }
    }
    clusters.retain(|cluster| cluster.heat > 0.0);
    clusters.sort_by(|one, other| other.density().total_cmp(&one.density()));
    clusters.into_iter().flat_map(|cluster| cluster.functions).collect()
}

fn leader(leaders: &mut [usize], mut function: usize) -> usize {
    while leaders[function] != function {
        leaders[function] = leaders[leaders[function]];
        function = leaders[function];
    }
    function
}
