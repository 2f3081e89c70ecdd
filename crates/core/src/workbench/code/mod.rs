//! A file's functions, their instructions, what those refer to, and their copies in a rewritten file.
//!
//! Code is named by its position: an address, or in an object file a file offset.

mod changed;
mod copy;
mod decoder;
mod follow;
mod listing;
mod references;
mod subject;

use std::cell::OnceCell;

use bolt_web_analysis::Stay;
use bolt_web_analysis::unwind::Frames;
use bolt_web_elf::{Address, Elf, Offset, Place};
use bolt_web_profile::demangle;
use serde::Serialize;

pub(crate) use self::copy::CopyMap;
pub use self::decoder::ReferenceKind;
pub(super) use self::decoder::Use;
pub use self::listing::{CodeLine, CodeTarget, Disassembly};
pub use self::references::{Reference, References};
use super::names::{is_called, search_key, section_place, symbol_place};
use super::{LARGEST_WINDOW, Workbench};
use crate::Hex;

/// With more code than this, analysis takes too long to start unasked.
const MOST_CODE_TO_ANALYSE: u64 = 16 << 20;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CodeFunction {
    /// Its id in a trace of the whole file.
    pub id: Option<u32>,
    pub name: String,
    /// For a function with no name, a few words on what it seems to be.
    pub hint: Option<String>,
    pub position: Hex,
    pub size: u32,
    /// Whether it is part of another function, such as its `.cold` part.
    pub fragment: bool,
    /// Why instrumenting would leave it where it is.
    pub skipped: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct CodeFunctionWindow {
    pub total: usize,
    pub start: usize,
    /// If not, they are the functions that symbols and unwind records declare, and have no ids.
    pub analysed: bool,
    pub rows: Vec<CodeFunction>,
}

#[derive(Default)]
struct Function {
    position: u64,
    size: u64,
    id: Option<u32>,
    fragment: bool,
    stay: Option<Stay>,
    /// All its names, as a search sees them.
    search_key: OnceCell<Box<str>>,
}

pub(super) struct Functions {
    /// By position.
    all: Vec<Function>,
    analysed: bool,
    /// One for each.
    hints: OnceCell<Vec<Option<Box<str>>>>,
}

impl Functions {
    fn holding(&self, position: u64) -> Option<&Function> {
        let earlier = &self.all[..self.all.partition_point(|function| function.position <= position)];
        earlier.last().filter(|function| position - function.position < function.size.max(1))
    }

    fn next_after(&self, position: u64) -> Option<u64> {
        self.all.get(self.all.partition_point(|function| function.position <= position)).map(|next| next.position)
    }
}

impl Workbench<'_> {
    /// The functions with `text` in a name, or that hold that hex position, by position.
    pub fn functions(&self, text: &str, start: usize, count: usize) -> CodeFunctionWindow {
        let found: Vec<&Function> = self.find_functions(text).collect();
        let rows = found.iter().skip(start).take(count.min(LARGEST_WINDOW)).map(|function| self.function_row(function));
        CodeFunctionWindow { total: found.len(), start, analysed: self.function_list().analysed, rows: rows.collect() }
    }

    /// Every function. The file is analysed however large it is.
    pub fn all_functions(&self) -> Vec<CodeFunction> {
        let functions = self.functions.get_or_init(|| self.list_functions(u64::MAX));
        functions.all.iter().map(|function| self.function_row(function)).collect()
    }

    pub fn function_at(&self, position: Hex) -> Option<CodeFunction> {
        self.function_list().holding(position.0).map(|function| self.function_row(function))
    }

    /// Where the function that holds `position` is among the rows that `text` finds.
    pub fn row_of_function(&self, text: &str, position: Hex) -> Option<usize> {
        let wanted = self.function_list().holding(position.0)?;
        self.find_functions(text).position(|function| function.position == wanted.position)
    }

    fn function_list(&self) -> &Functions {
        self.functions.get_or_init(|| self.list_functions(MOST_CODE_TO_ANALYSE))
    }

    fn find_functions(&self, text: &str) -> impl Iterator<Item = &Function> {
        let (functions, needle) = (self.function_list(), text.trim().to_lowercase());
        // A function goes by its name alone.
        let needle = needle.split('@').next().unwrap_or_default().to_owned();
        let held = Hex::searched(&needle).and_then(|position| functions.holding(position.0));
        let key = move |function: &Function| {
            let aliases = self.function_names().aliases(function.position).skip(1).chain(self.hint(function));
            let aliases = aliases.map(search_key);
            aliases.chain([search_key(&self.function_name(function.position))]).collect::<Vec<_>>().join("\n").into()
        };
        functions.all.iter().filter(move |function| {
            needle.is_empty()
                || held.is_some_and(|held| held.position == function.position)
                || function.search_key.get_or_init(|| key(function)).contains(&needle)
        })
    }

    fn function_row(&self, function: &Function) -> CodeFunction {
        CodeFunction {
            id: function.id,
            name: demangle(&self.function_name(function.position)).into_owned(),
            hint: self.hint(function).map(str::to_owned),
            position: Hex(function.position),
            size: function.size.try_into().unwrap_or(u32::MAX),
            fragment: function.fragment,
            skipped: function.stay.map(|reason| reason.to_string()),
        }
    }

    fn hint(&self, function: &Function) -> Option<&str> {
        let Functions { all, hints, .. } = Some(self.function_list()).filter(|_| !self.elf().is_object())?;
        let hints = hints.get_or_init(|| {
            let code = Vec::from_iter(all.iter().map(|it| it.position..it.position.saturating_add(it.size)));
            crate::hints::hints(self.elf(), self.function_names(), &code, Vec::new, |_| false)
        });
        hints[all.binary_search_by_key(&function.position, |it| it.position).ok()?].as_deref()
    }

    /// The functions that go by a name which is in none of the file's own symbol tables.
    pub(super) fn functions_called(&self, wanted: &str) -> Vec<u64> {
        let named = self.function_names().functions();
        named.filter(|&(_, name)| name == wanted || is_called(&demangle(name), wanted)).map(|it| it.0).collect()
    }

    /// As its symbol has it.
    fn function_name(&self, position: u64) -> String {
        let label = || self.labels().at(self.place_at(position)?).filter(|&(_, delta)| delta == 0);
        let name = self.function_names().name(position).map(str::to_owned);
        name.or_else(|| Some(self.name_of(label()?.0).into_owned())).unwrap_or_else(|| format!("sub_{position:x}"))
    }

    /// The reverse of [`Workbench::position`].
    fn place_at(&self, position: u64) -> Option<Place> {
        let elf = self.elf();
        if elf.is_object() { section_place(elf, Offset(position)) } else { Some(Place::loaded(Address(position))) }
    }

    fn list_functions(&self, most_code: u64) -> Functions {
        let elf = self.elf();
        let code = elf
            .loads()
            .filter(|segment| segment.is_executable())
            .map(|segment| elf.segment_bytes(segment).len() as u64);
        let analysed = (code.sum::<u64>() <= most_code).then(|| analysed_functions(elf)).flatten();
        let hints = OnceCell::new();
        Functions { analysed: analysed.is_some(), all: analysed.unwrap_or_else(|| self.declared_functions()), hints }
    }

    /// An unwind record wins over the symbols within it.
    fn declared_functions(&self) -> Vec<Function> {
        let elf = self.elf();
        let frames = if elf.is_object() { Frames::default() } else { Frames::read(elf).unwrap_or_default() };
        let symbols = elf.symbols.iter().chain(elf.dynamic_symbols.iter()).filter(|symbol| symbol.is_function());
        let named = symbols.filter_map(|symbol| Some((self.position(symbol_place(elf, &symbol)?), symbol.size)));
        let mut extents: Vec<(u64, u64)> = named.filter(|&(position, _)| frames.covering(position).is_none()).collect();
        extents.extend(frames.fdes.iter().map(|fde| (fde.start, fde.end.saturating_sub(fde.start))));
        extents.sort_unstable_by_key(|&(position, size)| (position, std::cmp::Reverse(size)));
        extents.dedup_by_key(|&mut (position, _)| position);
        extents.into_iter().map(|(position, size)| Function { position, size, ..Function::default() }).collect()
    }
}

/// `None` for a file that cannot be rewritten.
fn analysed_functions(elf: &Elf<'_>) -> Option<Vec<Function>> {
    let mut ids = 1..;
    let found = bolt_web_rewrite::survey(elf, &|_, _, _| {}).ok()?.into_iter().map(|function| Function {
        position: function.address,
        size: function.size,
        id: if function.stay.is_none() && !function.fragment { ids.next() } else { None },
        fragment: function.fragment,
        stay: function.stay,
        search_key: OnceCell::new(),
    });
    Some(found.collect())
}
