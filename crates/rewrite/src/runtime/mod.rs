//! What counting and tracing share: adding the runtime to an output. It comes in three pieces:
//!
//! - the *code*, which goes in the same executable segment as the probes;
//! - the *data*, a zero-filled segment;
//! - the *tables*, read-only: the start of the profile, the PLT's stubs, the sites' slots, the removable entry jumps, and
//!   where the probes' prefixes are.

mod blob;
mod data;
mod description;
mod displaced;
mod recorder;
mod scheme;

use std::ops::Range;

use bolt_web_elf::extend::Extension;
use bolt_web_elf::{Address, Elf, Error, FileKind, RelocationMap};
use bolt_web_format::Mode;
use bolt_web_format::config::{
    self, Config, MARK_ADDRESS_DIGITS, MARK_SIZE, PAIR_BITS, PAIR_PROBES, RemovableJump, Scheme,
};
use bolt_web_format::file::{HEADER_SIZE, Header, MOST_SITES, Shape};
use bolt_web_format::trace::MAX_FUNCTION_ID;
use bolt_web_isa::{CounterScheme, RuntimeSymbol};

use self::blob::Blob;
use self::data::Data;
pub(crate) use self::description::{Described, Describer};
pub use self::displaced::displaced_by;
pub(crate) use self::recorder::{Recorder, traced_flag};
pub(crate) use self::scheme::choose_scheme;
use crate::hooks::{EntryPoints, Hooks};
use crate::imports;

/// AArch64 code finds its constants by page.
pub const CODE_ALIGNMENT: u64 = 0x1000;
pub const TABLES_ALIGNMENT: u64 = 8;

const LEAST_PAIRS: u64 = 1 << *PAIR_BITS.start();
const MOST_PAIRS: u64 = 1 << *PAIR_BITS.end();

/// What the probes need room for.
#[derive(Clone, Debug)]
pub struct Needs {
    pub scheme: CounterScheme,
    pub mode: Mode,
    pub edges: u32,
    pub sites: u32,
    /// Those of them that go through a PLT stub.
    pub stub_sites: u32,
    /// All functions of the file, each of which may be an indirect call's target.
    pub functions: u32,
    /// The highest function id, or 0 outside trace mode.
    pub traced: u32,
    pub installs_filter: bool,
    /// Calls to and from other instrumented modules are to be attributed.
    pub meets_peers: bool,
    /// What PLT slots hold until they are bound.
    pub unbound: Range<u64>,
    /// The stubs that a pointer may lead to, in order, each with its slot.
    pub stubs: Vec<(u64, u64)>,
}

/// What the profile says of the program.
pub struct Contents<'a> {
    /// The program's file name.
    pub name: &'a str,
    /// The address of each traced function, in the order of ids.
    pub traced: &'a [u64],
    /// One for each traced function, or none.
    pub removable_jumps: &'a [RemovableJump],
}

pub struct Tables {
    pub bytes: Vec<u8>,
    preamble_size: u64,
    /// Where the stubs end.
    slots_offset: u64,
    /// Where the sites' slots end.
    jumps_offset: u64,
    /// Where the removable jumps end.
    prefixes_offset: u64,
    prefixes: Range<u64>,
}

pub struct Runtime {
    /// Set it, to a multiple of [`CODE_ALIGNMENT`], before asking for an address.
    pub code_address: Address,
    /// Likewise, to a multiple of the page size.
    pub data_address: Address,
    blob: Blob,
    /// The offsets of `attach`, `indirect`, `event` and `check`, which probes ask for.
    entries: [u64; 4],
    installs_filter: bool,
    meets_peers: bool,
    unbound: Range<u64>,
    stubs: Vec<(u64, u64)>,
    scheme: CounterScheme,
    header: Header,
    old_code_size: u64,
    sleeping_segment: Range<u64>,
    data: Data,
}

impl Runtime {
    pub fn new(elf: &Elf<'_>, needs: Needs, sleeping_segment: Range<u64>) -> Result<Self, Error> {
        let code = elf.loads().filter(|segment| segment.is_executable());
        let code_start = code.clone().map(|segment| segment.address.0).min().unwrap_or(0);
        let code_size = code.map(|segment| segment.end().0 - code_start).max().unwrap_or(0);
        if code_size >= u64::from(u32::MAX) {
            return Err(Error::Refused("the file's code is spread over more than 4 GB".into()));
        }
        if needs.traced > MAX_FUNCTION_ID {
            return Err(Error::Refused(format!("at most {MAX_FUNCTION_ID} functions can be traced")));
        }
        if needs.sites > MOST_SITES {
            return Err(Error::Refused(format!("at most {MOST_SITES} indirect calls and PLT calls can be counted")));
        }
        let blob = Blob::for_machine(elf.header.machine)?;
        let shape =
            Shape { edges: needs.edges, sites: needs.sites, pairs: pair_slots(&needs), functions: needs.traced };
        let header = Header {
            program: elf.identity(),
            machine: elf.header.machine.0,
            code_start,
            ..Header::new(needs.mode, shape, blob.page_size, "")
        };
        let data = Data::new(&header, needs.scheme);
        let indirect = format!("bolt_web_indirect_{}", scheme_name(needs.scheme));
        let check = match needs.scheme {
            CounterScheme::Atomic => "bolt_web_attach",
            CounterScheme::Segment => "bolt_web_check_segment",
            CounterScheme::Table => "bolt_web_check_table",
        };
        let entries = ["bolt_web_attach", &indirect, "bolt_web_event", check].map(|name| blob.offset(name));
        let (code_address, data_address) = Default::default();
        Ok(Self {
            code_address,
            data_address,
            blob,
            entries,
            installs_filter: needs.installs_filter,
            meets_peers: needs.meets_peers,
            unbound: needs.unbound,
            stubs: needs.stubs,
            scheme: needs.scheme,
            header,
            old_code_size: code_size,
            sleeping_segment,
            data,
        })
    }

    pub fn code_size(&self) -> u64 {
        self.blob.code().len() as u64
    }

    pub fn data_size(&self) -> u64 {
        self.data.size
    }

    /// The code's unwind tables, and the address that their relative pointers take them to be at.
    pub fn eh_frame(&self) -> (Address, &'static [u8]) {
        let (address, bytes) = self.blob.eh_frame();
        (Address(self.code_address.0 + address.0), bytes)
    }

    pub fn symbol(&self, symbol: RuntimeSymbol) -> Address {
        let [attach, indirect, event, check] = self.entries.map(|offset| Address(self.code_address.0 + offset));
        match symbol {
            RuntimeSymbol::Attach => attach,
            RuntimeSymbol::Indirect => indirect,
            RuntimeSymbol::Event => event,
            RuntimeSymbol::Check => check,
            RuntimeSymbol::Guard => self.in_code("bolt_web_guard"),
            RuntimeSymbol::Attached => self.in_data(self.data.wiped + config::ATTACHED),
            RuntimeSymbol::FirstStamp => self.in_data(self.data.wiped + config::FIRST_STAMP),
            RuntimeSymbol::FirstLane => self.in_data(self.data.wiped + config::FIRST_LANE),
            RuntimeSymbol::Slots => self.in_data(self.data.slots),
        }
    }

    /// As `Probe::count` takes it. Counters are numbered across the whole file: first those of edges, then of sites.
    pub fn counter(&self, number: u64, is_atomic: bool) -> u64 {
        let slab =
            if self.scheme == CounterScheme::Table && !is_atomic { 0 } else { self.in_data(self.data.counters).0 };
        slab + self.header.counter_size() * number
    }

    pub fn site_key(&self, site: u32) -> Address {
        self.in_data(self.data.site_targets + 8 * u64::from(site))
    }

    /// Ids start at 1.
    pub fn patched(&self, id: u32) -> Address {
        self.in_data(self.data.patched + u64::from(id))
    }

    /// `slots` has an item for each site. `describe` appends the description. `lock_prefixes` are the addresses of the
    /// prefixes that `lock` may replace, in order and below the runtime's code.
    pub fn tables(
        &self,
        contents: &Contents<'_>,
        slots: &[Option<u64>],
        describe: impl FnOnce(&mut Vec<u8>),
        lock_prefixes: impl Iterator<Item = u64>,
    ) -> Tables {
        let name = contents.name.replace(|character: char| character == '/' || character.is_control(), "_");
        let mut bytes = vec![0; HEADER_SIZE];
        describe(&mut bytes);
        let mut header = Header { description_size: (bytes.len() - HEADER_SIZE) as u64, ..self.header };
        bytes.resize(header.functions().start as usize, 0);
        bytes.extend(contents.traced.iter().flat_map(|address| address.to_le_bytes()));
        let part = |range: Range<u64>| &bytes[range.start as usize..range.end as usize];
        header.id = header.expected_id(part(header.description()), part(header.functions()));
        header.name = Header::new(header.mode(), header.shape, header.alignment, &name).name;
        header.checksum = header.expected_checksum();
        bytes[..HEADER_SIZE].copy_from_slice(&header.to_bytes());

        let preamble_size = bytes.len() as u64;
        let origin = self.in_code("bolt_web_config").0;
        let place = |address: u64| i32::try_from(address.wrapping_sub(origin).cast_signed()).ok();
        let stubs = self.stubs.iter().filter_map(|&(stub, slot)| Some([place(stub)?, place(slot)?]));
        bytes.extend(stubs.flatten().flat_map(i32::to_le_bytes));
        let slots_offset = bytes.len() as u64;
        if !self.unbound.is_empty() {
            bytes.extend(slots.iter().flat_map(|slot| slot.and_then(place).unwrap_or(0).to_le_bytes()));
            bytes.resize(bytes.len().next_multiple_of(TABLES_ALIGNMENT as usize), 0);
        }
        let jumps_offset = bytes.len() as u64;
        bytes.extend(contents.removable_jumps.iter().flat_map(RemovableJump::to_bytes));
        let prefixes_offset = bytes.len() as u64;
        let mut prefixes = 0..0;
        if self.scheme != CounterScheme::Atomic {
            let own = self.in_code(&format!("bolt_web_prefix_{}", scheme_name(self.scheme))).0;
            let mut all = lock_prefixes.chain([own]).peekable();
            let first = all.peek().map_or(own, |&first| first);
            prefixes = first..first;
            all.for_each(|prefix| {
                let mut step = prefix - std::mem::replace(&mut prefixes.end, prefix);
                while step >= 255 {
                    bytes.push(u8::MAX);
                    step -= 255;
                }
                bytes.push(step as u8);
            });
        }
        Tables { bytes, preamble_size, slots_offset, jumps_offset, prefixes_offset, prefixes }
    }

    /// The code with its config filled in. `tables_address` is a multiple of [`TABLES_ALIGNMENT`].
    pub fn code(&self, tables: &Tables, tables_address: Address, hooks: &Hooks) -> Vec<u8> {
        let config = self.config(tables, tables_address, hooks).to_bytes();
        let mut code = self.blob.code().to_vec();
        code[self.blob.offset("bolt_web_config") as usize..][..config.len()].copy_from_slice(&config);
        code
    }

    fn config(&self, tables: &Tables, tables_address: Address, hooks: &Hooks) -> Config {
        let origin = self.in_code("bolt_web_config").0;
        let place = |address: u64| address.wrapping_sub(origin).cast_signed();
        let in_data = |offset: u64| place(self.in_data(offset).0);
        let optional = |address: Option<Address>| address.map_or(0, |address| place(address.0));
        let (data, shape) = (&self.data, self.header.shape);
        let pair_keys = in_data(data.keys + 8 * u64::from(shape.sites));
        Config {
            code: place(self.header.code_start),
            code_size: self.old_code_size,
            preamble: place(tables_address.0),
            unbound: place(self.unbound.start),
            unbound_size: self.unbound.end - self.unbound.start,
            site_slots: place(tables_address.0 + tables.slots_offset),
            stubs: place(tables_address.0 + tables.preamble_size),
            stub_count: (tables.slots_offset - tables.preamble_size) / 8,
            removable_jumps: optional(
                (tables.jumps_offset != tables.prefixes_offset)
                    .then(|| Address(tables_address.0 + tables.jumps_offset)),
            ),
            spare_page: in_data(data.spare_page),
            sleeping_segment: place(self.sleeping_segment.start),
            sleeping_size: self.sleeping_segment.end.saturating_sub(self.sleeping_segment.start),
            prefixes: place(tables_address.0 + tables.prefixes_offset),
            prefixes_size: tables.bytes.len() as u64 - tables.prefixes_offset,
            first_prefix: place(tables.prefixes.start),
            last_prefix: place(tables.prefixes.end),
            displaced_start: optional(hooks.start),
            displaced_init: optional(hooks.displaced_init),
            displaced_fini: optional(hooks.displaced_fini),
            state: in_data(0),
            site_targets: in_data(data.site_targets),
            page_cache: in_data(data.page_cache),
            patched: in_data(data.patched),
            wiped: in_data(data.wiped),
            wiped_size: data.wiped_size,
            shared: in_data(data.shared),
            claims: in_data(data.claims),
            header: in_data(data.header),
            keys: in_data(data.keys),
            modules: in_data(data.modules),
            counters: in_data(data.counters),
            lanes: data.lanes,
            slots: in_data(data.slots),
            pair_keys,
            pair_mask: shape.pairs.saturating_sub(PAIR_PROBES + 1).into(),
            pair_key_to_counter: in_data(data.counters + 8 * shape.pair_counter(0)) - pair_keys,
            mark: mark(),
            scheme: match self.scheme {
                CounterScheme::Atomic => Scheme::Atomic,
                CounterScheme::Segment => Scheme::Segment,
                CounterScheme::Table => Scheme::Table,
            } as u8,
            glibc: hooks.glibc.into(),
            takes_exit_function: hooks.takes_exit_function.into(),
            installs_filter: self.installs_filter.into(),
            ..Config::default()
        }
    }

    /// Installs the hooks, and adds the runtime's symbols, imports and exports. Call it after adding the segments, and
    /// before [`Extension::set_relocations`].
    pub fn install(
        &self,
        out: &mut Extension<'_>,
        relocations: &mut RelocationMap,
        hooks: &Hooks,
    ) -> Result<(), Error> {
        let [start, init, fini] = ["bolt_web_start", "bolt_web_init", "bolt_web_fini"].map(|name| self.in_code(name));
        hooks.install(out, relocations, EntryPoints { start, init, fini })?;
        hooks.install_early(out, relocations, init)?;
        let elf = out.elf();
        let is_dynamic = !matches!(elf.kind(), FileKind::Static | FileKind::StaticPie);
        if self.scheme != CounterScheme::Atomic && is_dynamic && hooks.glibc {
            imports::weak_symbol(out, relocations, "__register_atfork", self.in_data(config::REGISTER_ATFORK_SLOT))?;
            if self.scheme == CounterScheme::Table {
                imports::weak_symbol(out, relocations, "__cxa_finalize", self.in_data(config::CXA_FINALIZE_SLOT))?;
            }
        }
        if self.meets_peers {
            // An executable is first in the loader's list, so the others introduce themselves to it.
            if hooks.start.is_none() {
                imports::weak_symbol(out, relocations, "_r_debug", self.in_data(config::RENDEZVOUS_SLOT))?;
            }
            let address = format!("{:0MARK_ADDRESS_DIGITS$x}", self.in_code("bolt_web_config").0);
            out.set_last_string([&mark(), address.as_bytes()].concat());
        }
        let exports_xray = self.header.mode() == Mode::Trace && is_dynamic && !has_own_xray(elf);
        for function in self.blob.functions() {
            let name = String::from_utf8_lossy(function.name);
            let address = Address(self.code_address.0 + function.value);
            if exports_xray && name.starts_with("__xray_") {
                out.export_function(&name, address, function.size)?;
            }
            out.add_function(local_name(&name).into_bytes(), address, function.size);
        }
        Ok(())
    }

    fn in_code(&self, symbol: &str) -> Address {
        Address(self.code_address.0 + self.blob.offset(symbol))
    }

    fn in_data(&self, offset: u64) -> Address {
        Address(self.data_address.0 + offset)
    }
}

/// How the assembly's symbols for a scheme end.
fn scheme_name(scheme: CounterScheme) -> &'static str {
    match scheme {
        CounterScheme::Atomic => "atomic",
        CounterScheme::Segment => "segment",
        CounterScheme::Table => "table",
    }
}

/// Names this build of the runtime, by the hash of its sources.
fn mark() -> [u8; MARK_SIZE] {
    let text = format!("bolt-web:{:.14}:", include_str!("blobs/sources.sha256"));
    text.as_bytes().try_into().expect("the mark has a fixed length")
}

/// Most sites have one target, which needs no slot, and a PLT stub seldom has more. But one site can call every function.
fn pair_slots(needs: &Needs) -> u32 {
    let wanted = 2 * (u64::from(needs.sites) + u64::from(needs.functions)) - u64::from(needs.stub_sites);
    if needs.sites == 0 { 0 } else { wanted.next_power_of_two().clamp(LEAST_PAIRS, MOST_PAIRS) as u32 + PAIR_PROBES }
}

/// Whether the file was compiled for XRay, so that those names are taken.
fn has_own_xray(elf: &Elf<'_>) -> bool {
    elf.section_named("xray_instr_map").is_some()
        || elf.dynamic_symbols.iter().any(|symbol| symbol.is_defined() && symbol.name.starts_with(b"__xray_"))
}

/// A name of the runtime's own, so that a debugger's `break memcpy` does not stop in the runtime's `memcpy`.
fn local_name(name: &str) -> String {
    if name.starts_with("bolt_web_") || name.starts_with("_R") || name.starts_with("_ZN") {
        name.into()
    } else {
        format!("bolt_web_{}", name.trim_start_matches('_'))
    }
}
