//! What differs between CPUs. Each has a file of assembly with the entry points, which save the program's registers
//! and call into Rust.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv64.rs")]
mod cpu;
#[cfg(not(target_arch = "x86_64"))]
mod generic;

use core::mem::offset_of;

use bolt_web_format::config::{Config, HASH_FACTOR, HASH_SHIFT, PAIR_PROBES};
pub use cpu::*;
#[cfg(not(target_arch = "x86_64"))]
pub use generic::*;

use crate::{hooks, indirect, trace};

core::arch::global_asm!(
    include_str!("common.s"),
    #[cfg(target_arch = "x86_64")]
    include_str!("x86_64.s"),
    #[cfg(target_arch = "aarch64")]
    include_str!("aarch64.s"),
    #[cfg(target_arch = "riscv64")]
    include_str!("riscv64.s"),
    attach = sym hooks::attach,
    start = sym hooks::start,
    init = sym hooks::init,
    fini = sym hooks::fini,
    #[cfg(target_arch = "x86_64")]
    guard = sym crate::lanes::guard::before_system_call,
    record = sym indirect::record,
    event = sym trace::event,
    config_size = const size_of::<Config>(),
    code = const offset_of!(Config, code),
    code_size = const offset_of!(Config, code_size),
    page_cache = const offset_of!(Config, page_cache),
    pair_keys = const offset_of!(Config, pair_keys),
    pair_mask = const offset_of!(Config, pair_mask),
    pair_key_to_counter = const offset_of!(Config, pair_key_to_counter),
    #[cfg(target_arch = "x86_64")]
    wiped = const offset_of!(Config, wiped),
    #[cfg(target_arch = "x86_64")]
    lanes_end = const offset_of!(crate::module::Wiped, lanes_end),
    #[cfg(target_arch = "x86_64")]
    slots = const offset_of!(Config, slots),
    #[cfg(target_arch = "x86_64")]
    owners = const bolt_web_format::config::WIPED_SIZE,
    #[cfg(target_arch = "x86_64")]
    slot_table_size = const bolt_web_format::config::SLOT_TABLE_SIZE,
    #[cfg(target_arch = "riscv64")]
    vector_area_size = const VECTOR_AREA_SIZE,
    #[cfg(target_arch = "x86_64")]
    counters = const offset_of!(Config, counters),
    #[cfg(target_arch = "x86_64")]
    slot_word = const crate::lanes::SLOT_WORD,
    pair_probes = const PAIR_PROBES,
    hash_factor = const HASH_FACTOR,
    hash_shift = const HASH_SHIFT,
    #[cfg(target_arch = "x86_64")]
    options(att_syntax),
);

unsafe extern "C" {
    fn bolt_web_save_vectors(first: usize, second: usize, third: usize, function: usize, kind: usize, area: usize);
}

/// Calls a C function, and restores the floating-point and vector registers after it. Except on x86-64 it keeps
/// vectors in `area`, unless that is 0.
///
/// # Safety
/// It must be a function that takes these arguments.
pub unsafe fn call_saving_vectors([first, second, third]: [usize; 3], function: usize, area: usize) {
    unsafe { bolt_web_save_vectors(first, second, third, function, vector_kind(), area) }
}
