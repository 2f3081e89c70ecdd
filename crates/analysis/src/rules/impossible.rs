//! Which entries of jump tables can never be used, where they hide another table's address.
//!
//! clang points the entry of an impossible case at an empty block, and so at whatever code comes next. If that code
//! jumps through a table whose address was loaded earlier, the false edge brings junk in the same register, and the
//! address is no longer a constant. No correct program takes an edge along which the address cannot arrive.
//!
//! ```text
//!         jmp  *%rax                      the outer switch, whose impossible case points at `inner`
//! case:   lea  table(%rip), %rdx
//! inner:  movslq (%rdx,%rcx,4), %rax      the inner switch
//! ```
//!
//! That is a heuristic, and `a64_table_in_table.c` takes such an entry after all. So it is cut from the graph, but the
//! copy's table still leads from it to the original code. A mistake costs counts, and does not change the program.

use rustc_hash::{FxHashMap, FxHashSet};

/// A block of a unit.
#[derive(Clone, Default)]
pub(crate) struct Node {
    pub predecessors: Vec<u32>,
    pub successors: Vec<u32>,
    pub is_entry: bool,
    /// It jumps through a table of offsets.
    pub is_switch: bool,
}

/// The edges along which a register never holds the one table's address that it otherwise brings to `jump`. Gives none
/// unless all are entries of switches. `written_in` says whether a block writes the register, and if so with what table.
pub(crate) fn edges_without_table(
    graph: &[Node],
    jump: u32,
    written_in: impl Fn(u32) -> Option<Option<u64>>,
) -> Option<Vec<(u32, u32)>> {
    // The blocks from whose start the register comes to the jump unchanged, and those that write it, with what.
    let (mut region, mut writers) = (FxHashSet::from_iter([jump]), FxHashMap::default());
    let (mut pending, mut seen) = (vec![jump], FxHashSet::default());
    while let Some(block) = pending.pop() {
        for &from in graph[block as usize].predecessors.iter().filter(|&&from| seen.insert(from)) {
            match written_in(from) {
                Some(table) => drop(writers.insert(from, table)),
                None => pending.extend(region.insert(from).then_some(from)),
            }
        }
    }
    let mut tables = writers.values().flatten();
    let table = tables.next().filter(|&first| tables.all(|other| other == first))?;

    let mut pending: Vec<u32> = writers.iter().filter(|it| *it.1 == Some(*table)).map(|it| *it.0).collect();
    let (mut bringing, mut reached) = (FxHashSet::default(), FxHashSet::default());
    while let Some(block) = pending.pop() {
        if bringing.insert(block) {
            for &to in graph[block as usize].successors.iter().filter(|to| region.contains(to)) {
                pending.extend(Some(to).filter(|to| reached.insert(*to) && !writers.contains_key(to)));
            }
        }
    }
    let edges = reached.iter().flat_map(|&to| graph[to as usize].predecessors.iter().map(move |&from| (from, to)));
    let edges: Vec<(u32, u32)> = edges.filter(|edge| !bringing.contains(&edge.0)).collect();
    let is_entered = reached.iter().any(|&block| graph[block as usize].is_entry);
    (!is_entered && edges.iter().all(|edge| graph[edge.0 as usize].is_switch)).then_some(edges)
}
