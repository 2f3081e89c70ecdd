//! What ran and how often, as flat lists in order of link-time address.

mod calls;
mod combine;
mod derive;
pub(crate) mod flags;

use std::ops::Range;

pub use bolt_web_format::description::EdgeKind;
pub use calls::{Call, CallKind, Place, link_calls};

use crate::{Count, Identity};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub program: Identity,
    /// Start-ups.
    pub runs: u64,
    /// Runs that reached the fini hook.
    pub finished: u64,
    /// Processes that could not keep their counts exact. Unless it is 0, no count is.
    pub lost: u64,
    /// Whether the runs were counted by several instrumented files, of different modes or functions.
    pub mixed: bool,
    /// All runs were in coverage mode: no count is known but 0, and no call's two ends.
    pub is_coverage: bool,
    pub functions: Vec<Function>,
    /// Empty unless some run counted edges.
    pub blocks: Vec<Block>,
    /// In order of source, so those without one come first.
    pub edges: Vec<Edge>,
    pub sites: Vec<Site>,
    /// In order of site.
    pub targets: Vec<Target>,
    /// In order of site.
    pub bindings: Vec<Binding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub address: u64,
    pub size: u64,
    /// For a `.cold` part, the address of the function that it belongs to.
    pub parent: Option<u64>,
    /// Entries by call, by tail call or from outside.
    pub calls: Count,
    /// Every run recorded its blocks. If not, only a function whose blocks all ran can have none that is unknown.
    pub has_all_blocks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub size: u32,
    pub instructions: u32,
    pub count: Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The last instruction of the block it leaves, or 0 if the kind has no source.
    pub from: u64,
    /// 0 if the kind has no destination.
    pub to: u64,
    pub kind: EdgeKind,
    pub count: Count,
}

/// An indirect call or jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub address: u64,
    pub is_jump: bool,
    /// Transfers whose target was not recorded.
    pub unattributed: Count,
}

/// One place that an indirect site went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub site: u64,
    /// `None` stands for all other modules.
    pub to: Option<u64>,
    /// A lower bound, unless the site has nothing unattributed.
    pub count: u64,
}

/// Where some of the transfers went that an edge gives as to a PLT stub, or a [`Target`] as to other modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub site: u64,
    pub stub: Option<u64>,
    /// `None` for this one, as when a stub leads to what an IFUNC chose.
    pub module: Option<Identity>,
    /// A link-time address of that module.
    pub to: u64,
    pub count: u64,
}

impl Function {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }
}

impl Block {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + u64::from(self.size)
    }

    pub fn instructions_executed(&self) -> Count {
        self.count.times(self.instructions.into())
    }
}

impl Edge {
    fn key(&self) -> (u64, u64, EdgeKind) {
        (self.from, self.to, self.kind)
    }
}

impl Profile {
    /// The index of the function that holds `address`.
    pub fn function_holding(&self, address: u64) -> Option<usize> {
        let index = self.functions.partition_point(|function| function.address <= address).checked_sub(1)?;
        let function = &self.functions[index];
        (address == function.address || function.range().contains(&address)).then_some(index)
    }

    /// The index of the function that starts at `address`.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        self.functions.binary_search_by_key(&address, |function| function.address).ok()
    }

    /// The addresses for which [`Self::function_holding`] gives `index`.
    pub fn extent(&self, index: usize) -> Range<u64> {
        let Range { start, end } = self.functions[index].range();
        start..self.functions.get(index + 1).map_or(end, |next| end.min(next.address))
    }

    pub fn blocks_in(&self, range: Range<u64>) -> &[Block] {
        within(&self.blocks, range, |block| block.address)
    }

    /// The edges whose source is in `range`.
    pub fn edges_from(&self, range: Range<u64>) -> &[Edge] {
        within(&self.edges, range.start.max(1)..range.end, |edge| edge.from)
    }

    /// Instructions executed in a function itself, or unknown if it has no blocks.
    pub fn instructions(&self, function: usize) -> Count {
        match self.blocks_in(self.extent(function)) {
            [] => Count::UNKNOWN,
            blocks => blocks.iter().map(Block::instructions_executed).sum(),
        }
    }
}

/// The part of a sorted list whose keys are in `range`.
pub(crate) fn within<T>(sorted: &[T], range: Range<u64>, key: impl Fn(&T) -> u64) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| key(item) < range.start)..];
    &rest[..rest.partition_point(|item| key(item) < range.end)]
}

/// Sorts `items`, and folds those with equal keys into the first.
pub(crate) fn consolidate<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K, fold: impl Fn(&mut T, &T)) {
    // Most lists are in order but for strays, such as `.cold` parts. With those set apart, two runs remain to be merged.
    let mut highest = None;
    let is_stray = |item: &mut T| {
        let key = Some(key(item));
        let is_stray = key < highest;
        if !is_stray {
            highest = key;
        }
        is_stray
    };
    let mut strays: Vec<T> = items.extract_if(.., is_stray).collect();
    strays.sort_by_key(&key);
    items.append(&mut strays);
    items.sort_by_key(&key);
    items.dedup_by(|later, first| {
        let same = key(later) == key(first);
        if same {
            fold(first, later);
        }
        same
    });
}
