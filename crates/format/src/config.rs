//! What the rewriter tells the runtime that it injects. Both come from one release, so nothing here is versioned.
//!
//! The runtime has no writable data and no relocations. The rewriter writes a [`Config`] into its image, and adds a
//! zero-filled segment for its state. Every field of the config that names a place is a distance from the config
//! itself, which the runtime's code finds relative to the program counter.

/// How threads keep from losing each other's counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Scheme {
    /// All threads add atomically to slab 0.
    Atomic,
    /// x86-64 executables: each thread has a slab, which `%gs` selects.
    Segment,
    /// Other x86-64 modules for glibc: each thread has a slab, which it finds in a table.
    Table,
}

/// The room for the runtime's state, which starts with the words below.
pub const STATE_SIZE: u64 = 0x1_a000;
/// The loader writes here the address of glibc's `__register_atfork`, or 0.
pub const REGISTER_ATFORK_SLOT: u64 = 0;
/// The loader writes here the address of `__cxa_finalize`, or 0.
pub const CXA_FINALIZE_SLOT: u64 = 8;
/// The loader writes here the address of its `_r_debug`, or 0.
pub const RENDEZVOUS_SLOT: u64 = 16;

/// A module's last dynamic string is [`Config::mark`], and then the config's link-time address in so many hex digits.
pub const MARK_SIZE: usize = 24;
pub const MARK_ADDRESS_DIGITS: usize = 16;
/// The words of [`Config::page_cache`]. The assembly relies on this number.
pub const CACHED_PAGES: usize = 4096;

/// The room for state that a fork's child finds zeroed, which starts with the words below. The owner words of the
/// lanes follow it, or in trace mode the table of threads.
pub const WIPED_SIZE: u64 = 0x1000;
/// A byte that is not zero once every thread may count with no more ado.
pub const ATTACHED: u64 = 0;
/// What the check in line knows the first thread by, and that thread's lane: its address, or the base of `%gs`.
pub const FIRST_STAMP: u64 = 8;
pub const FIRST_LANE: u64 = 16;

pub const THREAD_TABLE_SIZE: u64 = 0x8_0000;
/// The table of slots follows the wiped state, which ends with an owner word for each slot.
pub const SLOT_TABLE_SIZE: u64 = 0x1_0000;
pub const MOST_LANES: u64 = 127;

/// A pair lies at most this far past the slot that its hash picks. The table has as many spare slots at its end.
pub const PAIR_PROBES: u32 = 32;
/// 2^64 over the golden ratio. A hash is a key times this, shifted right.
pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
pub const HASH_SHIFT: u32 = 40;
/// Less those spare slots, the table's size is two to one of these powers.
pub const PAIR_BITS: core::ops::RangeInclusive<u32> = 10..=22;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Config {
    /// The start of the original code, which keys count from.
    pub code: i64,
    pub code_size: u64,
    /// The profile's first bytes: header, description and functions.
    pub preamble: i64,
    /// Where the probes' prefix bytes are. Each entry is the distance from the one before, or from `first_prefix`, as
    /// a run of bytes to add up that ends with the first below 255.
    pub prefixes: i64,
    pub prefixes_size: u64,
    pub first_prefix: i64,
    pub last_prefix: i64,

    /// The addresses that PLT slots hold until they are bound. Unless there are none, an i32 for each site: the place
    /// of the slot that it goes through, or 0.
    pub unbound: i64,
    pub unbound_size: u64,
    pub site_slots: i64,
    /// An executable's PLT stubs, which may stand for a function's address: in order, the i32 places of each and its slot.
    pub stubs: i64,
    pub stub_count: u64,

    /// A [`RemovableJump`] for each function id, from 1, or 0 if there are none.
    pub removable_jumps: i64,
    /// The first page of the segment that holds those jumps, and its size from there.
    pub sleeping_segment: i64,
    pub sleeping_size: u64,
    /// Room for a mapping of that segment's first page.
    pub spare_page: i64,

    /// The code that the hooks displaced, or 0.
    pub displaced_start: i64,
    pub displaced_init: i64,
    pub displaced_fini: i64,

    pub state: i64,
    /// One word for each site: the run-time address of the target that its first counter stands for.
    pub site_targets: i64,
    /// What is known of pages of other modules.
    pub page_cache: i64,
    /// One byte for each function id, from 0.
    pub patched: i64,
    pub wiped: i64,
    pub wiped_size: u64,
    /// The table of slots.
    pub slots: i64,
    /// A page for the state that a run's forks share.
    pub shared: i64,
    /// Where the profile's header, claims, keys, modules and slab 0 are mapped.
    pub header: i64,
    pub claims: i64,
    pub keys: i64,
    pub modules: i64,
    pub counters: i64,
    /// How many more slabs there is room for after slab 0.
    pub lanes: u64,

    /// The pair table, in the form that is quickest for the assembly.
    pub pair_keys: i64,
    pub pair_mask: u64,
    /// From a pair's key to its counter in slab 0.
    pub pair_key_to_counter: i64,

    /// Text that is the same in all modules with this very runtime, which alone can use each other's state.
    pub mark: [u8; MARK_SIZE],

    /// A [`Scheme`].
    pub scheme: u8,
    /// Not zero if the init hook is given `argc`, `argv` and `envp`.
    pub glibc: u8,
    /// Not zero if the start hook passes the fini hook to libc, as its exit function.
    pub takes_exit_function: u8,
    /// Not zero if the module may put its process under a seccomp filter.
    pub installs_filter: u8,
    pub unused: [u8; 4],
}

impl Config {
    pub fn to_bytes(&self) -> [u8; size_of::<Self>()] {
        // SAFETY: the struct is integers without padding.
        unsafe { core::mem::transmute(*self) }
    }
}

/// An entry jump that the runtime takes out while its function is unpatched.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct RemovableJump {
    /// From [`Config::sleeping_segment`].
    pub offset: u32,
    /// 0 if the function has no such jump.
    pub length: u16,
    /// The original's bytes.
    pub asleep: [u8; 5],
    pub awake: [u8; 5],
}

impl RemovableJump {
    pub fn to_bytes(&self) -> [u8; size_of::<Self>()] {
        // SAFETY: the struct is integers without padding.
        unsafe { core::mem::transmute(*self) }
    }
}
