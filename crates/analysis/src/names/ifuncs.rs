//! IFUNC resolvers, the variants that they choose from, and the PLT stubs that lead to their choice.
//!
//! An IFUNC symbol such as `memcpy` has the address of a resolver, which runs once. The work is done in one of the
//! functions whose address the resolver takes.

use std::collections::{BTreeMap, BTreeSet};

use bolt_web_elf::{Address, Elf, RelocationMap, abi};
use bolt_web_isa::{Flow, Isa};

use super::is_code;
use super::sweep::Sweep;
use crate::stubs;

const LONGEST_RESOLVER: u64 = 2048;

pub(super) fn names<'s, I: Isa>(
    elf: &Elf<'_>,
    relocations: &RelocationMap,
    symbol: &dyn Fn(u64) -> Option<&'s str>,
) -> Vec<(u64, String)> {
    let symbols = elf.symbols.iter().chain(elf.dynamic_symbols.iter());
    let declared = symbols.filter(|it| it.kind == abi::STT_GNU_IFUNC && it.is_defined()).map(|it| it.value);
    let called = relocations.loaded().filter_map(|(_, entry)| Some(relocations.value(entry).resolver()?.0));
    let stem = |address| symbol(address).map_or_else(|| format!("ifunc_{address:x}"), str::to_owned);
    let resolvers: BTreeSet<u64> = declared.chain(called).collect();
    let stems: BTreeMap<u64, String> = resolvers.into_iter().map(|address| (address, stem(address))).collect();
    // Resolvers may share variants, which are best known by an exported name: `memcpy`, not `__memcpy_chk`.
    let mut resolvers = Vec::from_iter(&stems);
    resolvers.sort_by_key(|&(&address, stem)| (symbol(address).is_none(), stem.starts_with('_'), stem.len()));

    let mut names = Vec::new();
    for (&address, stem) in resolvers {
        let next = stems.range(address..).nth(1).map_or(u64::MAX, |(&next, _)| next);
        names.push((address, format!("{stem}.resolver")));
        let variants = variants::<I>(elf, relocations, address, LONGEST_RESOLVER.min(next - address));
        names.extend(variants.into_iter().zip(1..).map(|(variant, n)| (variant, format!("{stem}.variant{n}"))));
    }
    for (stub, _) in if stems.is_empty() { Vec::new() } else { stubs::find::<I>(elf, relocations) } {
        let slot = elf.bytes_at(Address(stub)).and_then(|bytes| I::stub_slot(bytes, stub));
        let resolver = slot.and_then(|(slot, _)| relocations.slot(elf, Address(slot))?.resolver());
        names.extend(resolver.and_then(|resolver| stems.get(&resolver.0)).map(|stem| (stub, format!("{stem}@PLT"))));
    }
    names
}

/// The resolver ends at the first return or jump that no branch passes over.
fn variants<I: Isa>(elf: &Elf<'_>, relocations: &RelocationMap, resolver: u64, room: u64) -> BTreeSet<u64> {
    let (mut sweep, mut variants) = (Sweep::<I>::new(elf, relocations, resolver, room), BTreeSet::new());
    let mut furthest = resolver;
    while let Some(step) = sweep.next() {
        variants.extend(step.made.filter(|&address| is_code(elf, address)));
        if let Flow::Branch(target) | Flow::Jump(target) = step.flow
            && target.wrapping_sub(resolver) < room
        {
            furthest = furthest.max(target);
        }
        if matches!(step.flow, Flow::Return | Flow::Jump(_) | Flow::IndirectJump) && sweep.address > furthest {
            break;
        }
    }
    variants
}
