//! Slabs for each thread in glibc's own libc, which is in every process and so must not be slow.
//!
//! The threads and forks that libc makes for itself are safe, as a check follows every system call. But it also lets a
//! program make any call, such as for a thread that shares another's thread pointer, a thread pointer that is not
//! glibc's, or a seccomp filter. Other modules count atomically if they might; libc can only wait and see. So:
//!
//! - A *guard* before the system call in [`WRAPPERS`] shows it to the runtime, which makes every probe atomic if need be.
//! - Those that may go on with a strange thread pointer have atomic probes from the start, which do not read it.

use bolt_web_elf::abi;
use bolt_web_isa::Flow;

use crate::Plan;

/// Each with whether it can change the thread pointer.
const WRAPPERS: [(&[u8], bool); 4] = [(b"clone", true), (b"syscall", true), (b"arch_prctl", true), (b"prctl", false)];

/// Indices of units.
#[derive(Default)]
pub(super) struct Wrappers {
    pub guarded: Vec<usize>,
    pub atomic: Vec<usize>,
}

impl Wrappers {
    /// Fails unless the file is such a libc, and all of them are counted.
    pub fn find(plan: &Plan<'_>) -> Option<Self> {
        let elf = plan.image.elf;
        let export = |name: &[u8]| elf.dynamic_symbols.iter().find(|symbol| symbol.name == name && symbol.is_defined());
        if elf.header.machine != abi::EM_X86_64 || elf.soname() != Some(b"libc.so.6") {
            return None;
        }
        // It came with version 2.34. Before that, the first thread's id was not noted before libc ran.
        export(b"_Fork")?;
        let unit_at = |address| Some(plan.unit_of(plan.analysis.entry_at(address)?)).filter(|unit| unit.moves());
        let (mut wrappers, mut pending) = (Self::default(), Vec::new());
        for (name, changes_pointer) in WRAPPERS {
            let unit = unit_at(export(name)?.value)?;
            wrappers.guarded.push(unit.index);
            pending.extend(changes_pointer.then_some(unit));
        }
        while let Some(unit) = pending.pop() {
            if !wrappers.atomic.contains(&unit.index) {
                wrappers.atomic.push(unit.index);
                let calls =
                    unit.blocks.iter().filter_map(|it| if let Flow::Call(to) = it.flow { Some(to) } else { None });
                pending.extend(calls.chain(unit.tail_calls()).map(unit_at).collect::<Option<Vec<_>>>()?);
            }
        }
        Some(wrappers)
    }
}
