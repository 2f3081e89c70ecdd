//! Adds the counts of two differently instrumented files. What only one of them counted becomes a lower bound.

use std::cmp::Ordering;

use super::{Block, Edge, Function, Profile, Site};
use crate::Count;

impl Profile {
    pub(crate) fn combine(self, other: Self) -> Self {
        let mut sum = Self {
            program: self.program,
            runs: self.runs.saturating_add(other.runs),
            finished: self.finished.saturating_add(other.finished),
            lost: self.lost.saturating_add(other.lost),
            mixed: true,
            is_coverage: self.is_coverage && other.is_coverage,
            functions: union(&self.functions, &other.functions, |function| function.address, add_functions),
            blocks: union(&self.blocks, &other.blocks, |block| block.address, add_blocks),
            edges: union(&self.edges, &other.edges, Edge::key, |edge, other| Edge {
                count: edge.count + other.map_or(Count::UNKNOWN, |other| other.count),
                ..*edge
            }),
            sites: union(
                &self.sites,
                &other.sites,
                |site| site.address,
                |site, other| Site {
                    unattributed: site.unattributed + other.map_or(Count::UNKNOWN, |other| other.unattributed),
                    ..*site
                },
            ),
            targets: [self.targets, other.targets].concat(),
            bindings: [self.bindings, other.bindings].concat(),
        };
        sum.sort_targets();
        if sum.is_coverage {
            sum.settle_flags();
        }
        sum
    }
}

fn add_functions(function: &Function, other: Option<&Function>) -> Function {
    Function {
        calls: function.calls + other.map_or(Count::UNKNOWN, |other| other.calls),
        has_all_blocks: function.has_all_blocks && other.is_some_and(|other| other.has_all_blocks),
        ..*function
    }
}

/// Where one file splits a block that the other does not, the sum holds for the first part alone.
fn add_blocks(block: &Block, other: Option<&Block>) -> Block {
    let shorter = other.filter(|other| other.size < block.size).unwrap_or(block);
    Block { count: block.count + other.map_or(Count::UNKNOWN, |other| other.count), ..*shorter }
}

/// Merges two sorted lists. `add` gets each item with its counterpart, if it has one.
fn union<T, K: Ord>(
    mut left: &[T],
    mut right: &[T],
    key: impl Fn(&T) -> K,
    add: impl Fn(&T, Option<&T>) -> T,
) -> Vec<T> {
    let mut sum = Vec::with_capacity(left.len().max(right.len()));
    while let (Some(one), Some(other)) = (left.first(), right.first()) {
        let order = key(one).cmp(&key(other));
        sum.push(match order {
            Ordering::Less => add(one, None),
            Ordering::Greater => add(other, None),
            Ordering::Equal => add(one, Some(other)),
        });
        left = &left[usize::from(order.is_le())..];
        right = &right[usize::from(order.is_ge())..];
    }
    sum.extend(left.iter().chain(right).map(|item| add(item, None)));
    sum
}
