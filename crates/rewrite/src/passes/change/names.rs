//! What a name stands for in the file. An ambiguous one is refused, never guessed.

use std::cell::OnceCell;

use bolt_web_analysis::plt_stubs;
use bolt_web_elf::{Address, Elf, Symbol, SymbolTable, Versions, abi};
use bolt_web_profile::{Symbols, demangle};
use rustc_hash::FxHashMap;

use super::Problem;

#[derive(Clone, Copy)]
pub(super) enum Named<'a> {
    /// By its address alone.
    Place(u64),
    Defined(Symbol<'a>),
    /// One of the dynamic symbols.
    Imported(Symbol<'a>),
}

type Index<'a> = FxHashMap<&'a [u8], Vec<Symbol<'a>>>;

pub(super) struct Names<'a> {
    elf: &'a Elf<'a>,
    debug_file: Option<&'a Elf<'a>>,
    versions: Versions<'a>,
    /// The file's `.symtab`, the debug file's, and `.dynsym`.
    tables: [Index<'a>; 3],
    /// The symbols' names for each C++ or Rust name, with its parameters and without.
    mangled: OnceCell<FxHashMap<String, Vec<&'a [u8]>>>,
    shown: OnceCell<Symbols>,
    stubs: OnceCell<Vec<(u64, &'a [u8])>>,
}

fn index<'a>(table: Option<&SymbolTable<'a>>, keeps_undefined: bool) -> Index<'a> {
    let mut index = Index::default();
    for symbol in table.iter().flat_map(|table| table.iter()) {
        if (symbol.section.is_some() || keeps_undefined && !symbol.is_defined()) && !symbol.name.is_empty() {
            index.entry(symbol.name).or_default().push(symbol);
        }
    }
    index
}

/// `sub_1139` is how reports name a function that has no symbol, and `data_4010` is its like for a variable.
pub(super) fn address_in(name: &str) -> Option<u64> {
    let digits = ["0x", "0X", "sub_", "data_"].iter().find_map(|prefix| name.strip_prefix(prefix))?;
    u64::from_str_radix(digits, 16).ok()
}

/// `ns::f` for `ns::f(int)`.
pub(super) fn without_parameters(name: &str) -> &str {
    let start = name.match_indices('(').map(|(at, _)| at).find(|&at| !name[at..].starts_with("(anonymous"));
    &name[..start.unwrap_or(name.len())]
}

impl<'a> Names<'a> {
    pub fn new(elf: &'a Elf<'a>, debug_file: Option<&'a Elf<'a>>) -> Self {
        let tables = [
            index(Some(&elf.symbols), false),
            index(debug_file.map(|debug| &debug.symbols), false),
            index(Some(&elf.dynamic_symbols), true),
        ];
        let (mangled, shown, stubs) = Default::default();
        Self { elf, debug_file, versions: elf.versions(), tables, mangled, shown, stubs }
    }

    /// As a linker would: by the symbol's own name. A global hides locals, and the default version hides others.
    pub fn symbol(&self, name: &[u8]) -> Result<Option<Named<'a>>, Problem> {
        let dynamic = self.dynamic(name);
        let mut found: Vec<Symbol<'a>> =
            self.tables[..2].iter().find_map(|table| table.get(name)).cloned().unwrap_or_default();
        // A local of that name, such as a static function, is not the dynamic symbol.
        if found.iter().any(|symbol| !symbol.is_local()) || dynamic.is_some() {
            found.retain(|symbol| !symbol.is_local());
        }
        found.sort_by_key(|symbol| symbol.value);
        found.dedup_by_key(|symbol| symbol.value);
        Ok(match (&found[..], dynamic) {
            (&[only], _) => Some(Named::Defined(only)),
            (_, Some(symbol)) => {
                Some(if symbol.is_defined() { Named::Defined(symbol) } else { Named::Imported(symbol) })
            }
            ([first, second, ..], None) => {
                return Err(format!(
                    "several symbols are called {}; name one by its address, as in sub_{:x} or sub_{:x}",
                    name.escape_ascii(),
                    first.value,
                    second.value
                ));
            }
            _ => {
                let address = str::from_utf8(name).ok().and_then(address_in);
                address.filter(|&address| self.elf.load_at(Address(address)).is_some()).map(Named::Place)
            }
        })
    }

    /// The dynamic symbol `name` or `name@VERSION`.
    pub fn dynamic(&self, name: &[u8]) -> Option<Symbol<'a>> {
        let mut parts = name.split(|&byte| byte == b'@');
        let (plain, wanted) =
            (parts.next()?, parts.next_back().filter(|version| !version.eq_ignore_ascii_case(b"plt")));
        let version = |symbol: &Symbol<'_>| self.versions.of(symbol.index);
        let all = self.tables[2].get(plain)?.iter();
        let fitting = all.filter(|it| wanted.is_none_or(|wanted| version(it).is_some_and(|it| it.name == wanted)));
        fitting.max_by_key(|symbol| version(symbol).is_some_and(|version| version.is_default)).copied()
    }

    /// As a user would name it: also as a report shows it, or by the address of its PLT stub.
    pub fn function(&self, name: &str) -> Result<Option<Named<'a>>, Problem> {
        match self.symbol(name.as_bytes())? {
            Some(Named::Place(address)) => {
                let stub = self.stubs.get_or_init(|| plt_stubs(self.elf)).iter().find(|stub| stub.0 == address);
                stub.map_or(Ok(Some(Named::Place(address))), |stub| self.symbol(stub.1))
            }
            Some(named) => Ok(Some(named)),
            None => match self.mangled_names().get(name).map_or(&[][..], Vec::as_slice) {
                [] => Ok(self.only_shown_as(name).map(Named::Place)),
                [first, rest @ ..] => match rest.iter().find(|other| !self.is_alias(first, other)) {
                    None => self.symbol(first),
                    Some(second) => Err(format!(
                        "several functions are called {name}; name one by its symbol, such as {} or {}",
                        first.escape_ascii(),
                        second.escape_ascii()
                    )),
                },
            },
        }
    }

    /// As a constructor's two symbols often are.
    fn is_alias(&self, one: &[u8], other: &[u8]) -> bool {
        let [one, other] = [one, other].map(|name| self.symbol(name));
        matches!((one, other), (Ok(Some(Named::Defined(one))), Ok(Some(Named::Defined(other)))) if one.value == other.value)
    }

    fn mangled_names(&self) -> &FxHashMap<String, Vec<&'a [u8]>> {
        self.mangled.get_or_init(|| {
            let mut names: Vec<&[u8]> = self.tables.iter().flat_map(|table| table.keys().copied()).collect();
            names.retain(|name| name.starts_with(b"_") && !name.contains(&b'.'));
            names.sort_unstable();
            names.dedup();
            let mut mangled: FxHashMap<String, Vec<&[u8]>> = FxHashMap::default();
            for name in names {
                let text = String::from_utf8_lossy(name);
                let readable = demangle(&text);
                let short = Some(without_parameters(&readable)).filter(|&short| short != readable);
                short.into_iter().chain([&*readable]).for_each(|key| mangled.entry(key.into()).or_default().push(name));
            }
            mangled
        })
    }

    /// The symbol's name for the function at `address`, or one made from that.
    pub fn at(&self, address: u64) -> String {
        self.shown().name_or_address(address).into_owned()
    }

    fn shown(&self) -> &Symbols {
        self.shown.get_or_init(|| {
            let mut symbols = Symbols::new(self.elf, self.debug_file, [(0, b""); 0]);
            symbols.add_inferred(bolt_web_analysis::inferred_names(self.elf, &|at| symbols.ifunc_name(at)));
            symbols
        })
    }

    /// The one function with a name that is in none of the tables, such as a stripped program's `main`.
    fn only_shown_as(&self, name: &str) -> Option<u64> {
        let is_it = |symbol: &str| [symbol, &demangle(symbol), without_parameters(&demangle(symbol))].contains(&name);
        let mut found = self.shown().functions().filter(|&(_, symbol)| is_it(symbol)).map(|(address, _)| address);
        found.next().filter(|&first| found.all(|other| other == first))
    }

    /// Whether one of the file's own tables has a symbol of this name.
    pub fn is_in_file(&self, name: &str) -> bool {
        [0, 2].iter().any(|&table| self.tables[table].contains_key(name.as_bytes()))
    }

    /// The copies that a compiler has made of `name` for some callers, such as `name.constprop.0`.
    pub fn clones_of(&self, name: &str) -> Vec<String> {
        let is_clone = |other: &[u8]| {
            let kinds =
                other.strip_prefix(name.as_bytes()).and_then(|rest| rest.strip_prefix(b".")).unwrap_or_default();
            ["constprop.", "isra.", "part.", "specialized."].iter().any(|kind| kinds.starts_with(kind.as_bytes()))
                && !kinds.ends_with(b".cold")
        };
        let symbols = self.tables[..2].iter().flat_map(|table| table.iter());
        let clones = symbols.filter(|(other, symbols)| is_clone(other) && symbols[0].kind == abi::STT_FUNC);
        let mut clones: Vec<String> = clones.map(|(other, _)| other.escape_ascii().to_string()).collect();
        clones.sort_unstable();
        clones.dedup();
        clones
    }
}
