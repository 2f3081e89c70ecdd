//! Choosing how threads count. A slab for each thread is several times faster than atomic counters, but the runtime
//! must be able to tell threads apart by their thread pointers, and may need a system call when it runs out of slabs.

use bolt_web_analysis::Analysis;
use bolt_web_elf::extend::is_dynamic_loader;
use bolt_web_elf::{Elf, FileKind, abi};
use bolt_web_format::Mode;
use bolt_web_isa::{CounterScheme, Flow, Traits};
use memchr::memmem;

use crate::Plan;

/// With these a program can make a thread that shares another's pointer, fork unannounced, or change its own pointer.
const RISKY_IMPORTS: [&[u8]; 5] = [b"clone", b"__clone", b"clone3", b"_Fork", b"arch_prctl"];

/// With more counters than this, of 8 bytes each, a profile has only one slab.
const MOST_COUNTERS_FOR_LANES: usize = 8_000_000;

/// Whether the module installs a seccomp filter, or names a library function or a message that suggests so. The filter
/// may kill the process for a system call that the program itself never makes. Reads the whole file.
pub(super) fn may_install_filter(elf: &Elf<'_>, analysis: &Analysis) -> bool {
    let mentions = |word: &[u8]| elf.loads().any(|load| memmem::find(elf.segment_bytes(load), word).is_some());
    analysis.installs_filter || mentions(b"seccomp") || mentions(b"SECCOMP")
}

/// About how many counters a slab has.
fn counters(plan: &Plan<'_>, mode: Mode) -> usize {
    // An indirect site has two, and it and each function have about three in the table of pairs.
    const PAIRS: usize = 3;
    let moving = plan.analysis.units.iter().zip(&plan.units).filter(|(_, planned)| planned.moves());
    // What has no entry is most likely a PLT stub, which makes a site of a call or jump.
    let is_stub = |address: u64| plan.analysis.entry_at(address).is_none();
    let exits = moving.clone().flat_map(|(unit, _)| &unit.exits);
    let stub_sites = exits.filter(|exit| is_stub(exit.target)).count();
    let edges = moving.flat_map(|(unit, _)| &unit.blocks).map(|block| match block.flow {
        Flow::Call(_) => 1 + usize::from(mode == Mode::Edges),
        Flow::IndirectCall | Flow::IndirectJump => 2 + PAIRS + usize::from(mode == Mode::Edges),
        _ if mode != Mode::Edges => 0,
        Flow::Branch(_) => 2,
        _ => 1,
    });
    // Such a site has one counter more than an edge, and half as many pairs as another site.
    edges.sum::<usize>() + (1 + PAIRS.div_ceil(2)) * stub_sites + PAIRS * plan.analysis.entries.len()
}

/// `is_guarded` if the runtime will be shown the module's risky system calls.
pub(crate) fn choose_scheme(plan: &Plan<'_>, mode: Mode, is_for_glibc: bool, is_guarded: bool) -> CounterScheme {
    let (elf, analysis) = (plan.image.elf, plan.analysis);
    let handles_thread_pointers = is_dynamic_loader(elf)
        || analysis.units.iter().any(|unit| unit.makes_clone_call)
        || elf.dynamic_symbols.iter().any(|symbol| RISKY_IMPORTS.contains(&symbol.name));
    // A PIE without this mark can be loaded as a library, beside a program that has %gs already.
    let is_marked_pie = elf.dynamic_value(abi::DT_FLAGS_1).is_some_and(|flags| flags & abi::DF_1_PIE.0 != 0);
    let is_the_executable = elf.kind() != FileKind::Library && (is_marked_pie || !elf.kind().is_position_independent());
    if elf.header.machine != abi::EM_X86_64
        || handles_thread_pointers && !is_guarded
        || counters(plan, mode) > MOST_COUNTERS_FOR_LANES
        || may_install_filter(elf, analysis)
    {
        CounterScheme::Atomic
    } else if is_the_executable && !analysis.units.iter().any(|unit| unit.traits.has(Traits::COUNTER_SEGMENT)) {
        CounterScheme::Segment
    } else if is_for_glibc && !matches!(elf.kind(), FileKind::Static | FileKind::StaticPie) {
        CounterScheme::Table
    } else {
        CounterScheme::Atomic
    }
}
