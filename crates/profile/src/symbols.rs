//! The names of a program's functions.

use std::borrow::Cow;

use bolt_web_elf::{Elf, SymbolTable, abi};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Dwarf;
use crate::model::within;

#[derive(Clone, Debug)]
pub(crate) struct Symbol {
    pub address: u64,
    size: u64,
    pub name: Box<str>,
    pub origin: Origin,
    pub is_code: bool,
    /// It names what its code returns, not that code.
    is_ifunc: bool,
    /// Among aliases the lowest gives the name.
    rank: (bool, bool, usize, bool),
}

impl Symbol {
    fn other(address: u64, name: impl Into<Box<str>>, origin: Origin) -> Self {
        Self { address, size: 0, name: name.into(), origin, is_code: true, is_ifunc: false, rank: Default::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Global,
    /// With the index of its source file's name.
    Local(usize),
    /// From `.dynsym` alone.
    Dynamic,
    Stub,
    /// From DWARF, where no symbol has the address.
    Dwarf,
    /// From the function's role. No other tool knows it by this name.
    Inferred,
}

#[derive(Clone, Debug, Default)]
pub struct Symbols {
    /// In order of address, then of rank.
    pub(crate) all: Vec<Symbol>,
    pub(crate) files: Vec<Box<str>>,
}

impl Symbols {
    /// Those of the program's own tables alone.
    pub fn of(program: &Elf<'_>) -> Self {
        Self::new(program, None, std::iter::empty::<(u64, &[u8])>())
    }

    /// Takes the fullest `.symtab` of the program, its debug file and its `.gnu_debugdata`, and what `.dynsym` adds to
    /// that. `stubs` are the program's PLT stubs, each with the name that it calls.
    pub fn new(
        program: &Elf<'_>,
        debug: Option<&Elf<'_>>,
        stubs: impl IntoIterator<Item = (u64, impl AsRef<[u8]>)>,
    ) -> Self {
        let mut symbols = Self { all: Vec::new(), files: vec!["".into()] };
        let mini = program.mini_debug_info();
        let mini = mini.as_deref().and_then(|bytes| Elf::parse(bytes).ok());
        let tables = [mini.as_ref(), Some(program), debug].into_iter().flatten().map(|elf| &elf.symbols);
        symbols.read(tables.max_by_key(|table| table.len()).into_iter().flat_map(SymbolTable::iter), false);
        let named: FxHashSet<u64> = symbols.all.iter().filter(|it| it.is_code).map(|it| it.address).collect();
        symbols.read(program.dynamic_symbols.iter().filter(|symbol| !named.contains(&symbol.value)), true);
        let stub = |name: &[u8]| format!("{}@PLT", String::from_utf8_lossy(name));
        symbols.all.extend(stubs.into_iter().map(|(at, name)| Symbol::other(at, stub(name.as_ref()), Origin::Stub)));
        symbols.all.sort_by(|one, other| {
            let key = |symbol: &Symbol| (symbol.address, symbol.origin != Origin::Stub, symbol.rank, symbol.name.len());
            key(one).cmp(&key(other)).then_with(|| one.name.cmp(&other.name))
        });
        symbols
    }

    /// Names the functions that only DWARF knows.
    pub fn add_from_dwarf(&mut self, dwarf: &Dwarf) {
        let unnamed = dwarf.functions().filter(|&(address, _)| self.name(address).is_none());
        self.insert(unnamed.map(|(address, name)| Symbol::other(address, name, Origin::Dwarf)).collect());
    }

    /// Takes names, the best first, for the functions that have none of their own.
    pub fn add_inferred(&mut self, mut names: Vec<(u64, String)>) {
        names.retain(|&(address, _)| self.at(address).all(|symbol| symbol.is_ifunc));
        self.insert(names.into_iter().map(|(address, name)| Symbol::other(address, name, Origin::Inferred)).collect());
    }

    /// Each goes before the symbols that are at its address.
    fn insert(&mut self, symbols: Vec<Symbol>) {
        self.all.splice(..0, symbols);
        self.all.sort_by_key(|symbol| symbol.address);
    }

    fn read<'a>(&mut self, table: impl Iterator<Item = bolt_web_elf::Symbol<'a>>, dynamic: bool) {
        for symbol in table {
            let name: Box<str> = String::from_utf8_lossy(symbol.name).into();
            if symbol.kind == abi::STT_FILE {
                self.files.push(name);
                continue;
            }
            // `$x` and `$d` mark code and data, and `.L` starts an assembler's own labels.
            let is_marker = !symbol.is_function() && (name.starts_with('$') || name.starts_with(".L"));
            if symbol.section.is_none() || name.is_empty() || is_marker || symbol.kind == abi::STT_TLS {
                continue;
            }
            let origin = match (dynamic, symbol.is_local()) {
                (true, _) => Origin::Dynamic,
                (false, true) => Origin::Local(self.files.len() - 1),
                (false, false) => Origin::Global,
            };
            // An IFUNC symbol has the address of its resolver, and `malloc` reads better than `__libc_malloc`.
            let underscores = name.len() - name.trim_start_matches('_').len();
            let rank = (!symbol.is_function(), symbol.kind != abi::STT_FUNC, underscores, symbol.is_local());
            let is_code = symbol.is_function() || symbol.kind == abi::STT_NOTYPE;
            let is_ifunc = symbol.kind == abi::STT_GNU_IFUNC;
            self.all.push(Symbol { address: symbol.value, size: symbol.size, name, origin, is_code, is_ifunc, rank });
        }
    }

    /// Whether they come from `.symtab` or DWARF, and so name more than the exported functions.
    pub fn are_complete(&self) -> bool {
        self.all.iter().any(|symbol| matches!(symbol.origin, Origin::Global | Origin::Local(_) | Origin::Dwarf))
    }

    /// The code symbols at `address`, best first.
    pub(crate) fn at(&self, address: u64) -> impl Iterator<Item = &Symbol> {
        within(&self.all, address..address.saturating_add(1), |symbol| symbol.address).iter().filter(|s| s.is_code)
    }

    /// The raw name of the function or PLT stub at `address`.
    pub fn name(&self, address: u64) -> Option<&str> {
        self.aliases(address).next()
    }

    /// As [`Self::name`], unless that was inferred.
    pub fn declared_name(&self, address: u64) -> Option<&str> {
        self.at(address).find(|symbol| symbol.origin != Origin::Inferred).map(|symbol| &*symbol.name)
    }

    /// The name of the function whose symbol covers `address`, and the distance from its start.
    pub fn holding(&self, address: u64) -> Option<(&str, u64)> {
        let start = self.all[..self.all.partition_point(|symbol| symbol.address <= address)].last()?.address;
        let covers = self.at(start).any(|symbol| address - start < symbol.size.max(1));
        Some((self.declared_name(start).filter(|_| covers)?, address - start))
    }

    /// The address and raw name of each function, once for each of its names.
    pub fn functions(&self) -> impl Iterator<Item = (u64, &str)> {
        self.all.iter().filter(|it| it.is_code && it.origin != Origin::Stub).map(|it| (it.address, &*it.name))
    }

    /// The address and size of each symbol of code, and whether it is a PLT stub.
    pub fn extents(&self) -> impl Iterator<Item = (u64, u64, bool)> {
        self.all.iter().filter(|it| it.is_code).map(|it| (it.address, it.size, it.origin == Origin::Stub))
    }

    /// The name of the function that the resolver at `address` stands for.
    pub fn ifunc_name(&self, address: u64) -> Option<&str> {
        self.at(address).find(|symbol| symbol.is_ifunc).map(|symbol| &*symbol.name)
    }

    /// The name, or else one made from the address.
    pub fn name_or_address(&self, address: u64) -> Cow<'_, str> {
        self.name(address).map_or_else(|| format!("sub_{address:x}").into(), Cow::Borrowed)
    }

    /// Every raw name at `address`, the best first.
    pub fn aliases(&self, address: u64) -> impl Iterator<Item = &str> {
        self.at(address).map(|symbol| &*symbol.name)
    }

    /// Every symbol with the name that llvm-bolt knows it by: a local one is `name/N`, counted by address.
    pub(crate) fn bolt_names(&self) -> impl Iterator<Item = (&Symbol, Cow<'_, str>)> {
        let mut seen: FxHashMap<&str, u32> = FxHashMap::default();
        let known = self.all.iter().filter(|symbol| !matches!(symbol.origin, Origin::Dwarf | Origin::Inferred));
        known.map(move |symbol| match symbol.origin {
            Origin::Local(_) => {
                let number = seen.entry(&symbol.name).or_default();
                *number += 1;
                (symbol, format!("{}/{number}", symbol.name).into())
            }
            _ => (symbol, Cow::Borrowed(&*symbol.name)),
        })
    }
}
