//! Choosing how threads count. A slab for each thread is several times faster than atomic counters, but rests on
//! things that some programs break. Wherever the file shows a sign of that, counters are atomic.

use bolt_web_analysis::Analysis;
use bolt_web_elf::extend::is_dynamic_loader;
use bolt_web_elf::{Elf, FileKind, Segment, abi};
use bolt_web_isa::{CounterScheme, Traits};
use memchr::memmem;

use crate::hooks::Hooks;

/// With these a program can make a thread that shares another's pointer, fork unannounced, or set `%gs`.
const RISKY_IMPORTS: [&[u8]; 5] = [b"clone", b"__clone", b"clone3", b"_Fork", b"arch_prctl"];
const MOST_TLS_BYTES: u64 = 256;
const MOST_TLS_ALIGNMENT: u64 = 64;

/// A seccomp filter may kill the process for a system call that the program itself never makes. Reads the whole file.
pub(crate) fn may_be_sandboxed(elf: &Elf<'_>) -> bool {
    let mentions = |word: &[u8]| elf.loads().any(|load| memmem::find(elf.segment_bytes(load), word).is_some());
    mentions(b"seccomp") || mentions(b"SECCOMP")
}

pub(crate) fn choose_scheme(elf: &Elf<'_>, analysis: &Analysis, hooks: &Hooks) -> CounterScheme {
    let uses_gs = analysis.units.iter().any(|unit| unit.traits.has(Traits::COUNTER_SEGMENT));
    let makes_own_threads = analysis.units.iter().any(|unit| unit.makes_clone_call)
        || elf.dynamic_symbols.iter().any(|symbol| RISKY_IMPORTS.contains(&symbol.name));
    let is_marked_pie = elf.dynamic_value(abi::DT_FLAGS_1).is_some_and(|flags| flags & abi::DF_1_PIE.0 != 0);
    // A new thread opens the profile to claim a slab, which a sandbox may forbid.
    if elf.header.machine != abi::EM_X86_64 || makes_own_threads || may_be_sandboxed(elf) {
        CounterScheme::Atomic
    } else if elf.kind() == FileKind::Library {
        if hooks.glibc && can_add_tls(elf) { CounterScheme::ThreadLocal } else { CounterScheme::Atomic }
    } else if uses_gs || elf.kind().is_position_independent() && !is_marked_pie {
        // An unmarked PIE can be loaded as a library, beside a program that has %gs already.
        CounterScheme::Atomic
    } else {
        CounterScheme::Segment
    }
}

fn can_add_tls(elf: &Elf<'_>) -> bool {
    // The resolver of an exported IFUNC may run before the loader has said where our words are.
    let exports_ifunc =
        elf.dynamic_symbols.iter().any(|symbol| symbol.is_defined() && symbol.kind == abi::STT_GNU_IFUNC);
    !is_dynamic_loader(elf)
        && !exports_ifunc
        && elf.loads().any(|segment| segment.is_writable())
        && fits_static_tls(elf)
}

/// Our thread-local words make `dlopen` find room for the library's whole block in a small reserve. Libraries that are
/// closed out of order never give it back, so plugins, which have no SONAME, stay out of it.
fn fits_static_tls(elf: &Elf<'_>) -> bool {
    let is_small = |tls: &Segment| tls.memory_size <= MOST_TLS_BYTES && tls.align <= MOST_TLS_ALIGNMENT;
    let is_there_already = elf.dynamic_value(abi::DT_FLAGS).is_some_and(|flags| flags & abi::DF_STATIC_TLS.0 != 0);
    is_there_already || elf.soname().is_some() && elf.segment(abi::PT_TLS).is_none_or(is_small)
}
