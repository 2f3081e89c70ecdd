//! Works out, for each change, what code is added and what leads to it.

use std::collections::BTreeSet;

use bolt_web_elf::{Class, Elf, RelocationId, Symbol, abi};
use bolt_web_isa::{Isa, Registers};
use bolt_web_profile::demangle;
use rustc_hash::FxHashMap;

use super::clobbers::{Clobbers, Sight, Tracer};
use super::functions::Functions;
use super::link::{Area, Constants, Linker, Object, Value};
use super::names::{Named, Names, address_in};
use super::objects::{Scope, Steps};
use super::{Change, EAGER_BINDING, LogType, Problem, blame, inlined, log, mistakes, stack};
use crate::{Error, Plan};

/// The bits of a `replace` thunk's value, as in `common.s`.
const WIDE_RESULT: u32 = 2;
const VECTOR_RESULT: u32 = 3;
/// More names than this are not listed in a note.
const MOST_LISTED: usize = 5;

/// A jump at the entry of a function's copy.
pub(super) struct Diversion {
    pub function: u64,
    pub to: Value,
    /// Which of the linker's later values is the address behind it.
    pub onward: usize,
}

/// A call of `thunk` before the instruction at `address`.
pub(super) struct Stop {
    pub change: usize,
    pub address: u64,
    pub thunk: Value,
}

pub(super) struct Wiring {
    pub linker: Linker,
    /// By function, and then in the order of their changes.
    pub diversions: Vec<Diversion>,
    /// By address, likewise.
    pub stops: Vec<Stop>,
    /// The relocations that named an import, and what they lead to now.
    pub redirected: Vec<(RelocationId, Value)>,
    pub steps: Steps,
    /// Writes the lines of logged calls that never returned.
    pub log_flush: Option<Value>,
    /// The address that each change concerns, if it is in the file's own code.
    pub places: Vec<(usize, u64)>,
    /// By address: the name of each function that changes, and whether the file has a symbol for it.
    pub names: FxHashMap<u64, (String, bool)>,
    pub notes: Vec<String>,
}

/// What a change's `function` is.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Own {
        address: u64,
        unit: usize,
    },
    Import(Symbol<'a>),
    /// An IFUNC: whichever function the resolver at this address picks.
    Chosen(u64),
}

struct Wirer<'a> {
    functions: &'a Functions<'a>,
    scope: Scope<'a>,
    wiring: Wiring,
    /// By dynamic symbol: what calls of an import lead to, after the changes so far.
    imports: FxHashMap<u32, Value>,
    /// The function that now gets the calls of each.
    replacements: FxHashMap<u64, u64>,
}

pub(super) fn wire<'a, I: Isa>(
    plan: &Plan<'_>,
    functions: &'a Functions<'a>,
    changes: &[Change<'a>],
    debug_file: Option<&'a Elf<'a>>,
) -> Result<Wiring, Error> {
    let (image, elf) = (functions.image, functions.image.elf);
    let (diversions, stops, redirected, steps, log_flush, places, names, notes) = Default::default();
    let wiring =
        Wiring { linker: Linker::new(elf), diversions, stops, redirected, steps, log_flush, places, names, notes };
    let (scope, (imports, replacements)) = (Scope::new(image, Names::new(elf, debug_file)), Default::default());
    let mut wirer = Wirer { functions, scope, wiring, imports, replacements };
    let with_dwarf = debug_file.filter(|_| !elf.has_dwarf()).unwrap_or(elf);

    // A change's position is also that of its later value. For the trial, each is an address just below the code.
    let start = plan.start().0 + 16 * changes.len() as u64;
    wirer.wiring.linker.later = (0..changes.len() as u64).map(|it| Value::Address(start - 16 * (it + 1))).collect();
    let (mut subjects, mut objects) = (Vec::new(), Vec::new());
    for (index, change) in changes.iter().enumerate() {
        wirer.wiring.linker.change = index;
        subjects.push(wirer.prepare::<I>(change, with_dwarf, &mut objects).map_err(blame(index))?);
    }
    wirer.wiring.steps = wirer.scope.link::<I>(&mut wirer.wiring.linker, &objects)?;

    let stand_ins = |address: u64| match subjects.get((start.checked_sub(address)? / 16).checked_sub(1)? as usize)? {
        Some(Subject::Own { address, .. }) => Some(*address),
        _ => None,
    };
    let has_tls_descriptors =
        image.relocations.loaded().any(|it| image.relocations.class(it.1) == Class::TlsDescriptor);
    let added = &wirer.wiring.linker.link::<I>(start, plan.page_size, None)?;
    let unguarded = changes.iter().zip(&subjects).filter_map(|pair| match pair {
        (Change::ReplaceFunction { .. }, &Some(Subject::Own { address, unit })) => {
            functions.callers(unit).calls.is_empty().then_some(address)
        }
        _ => None,
    });
    let tracer =
        Tracer { functions, added, stand_ins: &stand_ins, unguarded: unguarded.collect(), has_tls_descriptors };
    for (index, (change, subject)) in changes.iter().zip(&subjects).enumerate() {
        wirer.wiring.linker.change = index;
        match (change, subject) {
            (&Change::CallAt { address, call }, _) => wirer.call_at::<I>(&tracer, address, call),
            (_, &Some(subject)) => wirer.divert::<I>(&tracer, change, subject),
            _ => Ok(()),
        }
        .map_err(blame(index))?;
    }
    for (function, _) in wirer.wiring.places.iter().filter_map(|&(_, place)| functions.holding(place)) {
        let name = wirer.scope.names.at(function.start);
        let has_symbol = wirer.scope.names.is_in_file(&name);
        wirer.wiring.names.insert(function.start, (name, has_symbol));
    }
    wirer.redirect_imports();
    wirer.note_other_copies(&subjects, with_dwarf);
    wirer.wiring.notes.extend(objects.iter().flat_map(|(_, object)| mistakes::notes(&wirer.scope, object, changes)));
    wirer.wiring.diversions.sort_by_key(|diversion| diversion.function);
    wirer.wiring.stops.sort_by_key(|stop| stop.address);
    Ok(wirer.wiring)
}

fn listed(names: &[impl AsRef<str>]) -> String {
    let shown = Vec::from_iter(names.iter().take(MOST_LISTED).map(AsRef::as_ref)).join(", ");
    if names.len() > MOST_LISTED { format!("{shown} and {} more", names.len() - MOST_LISTED) } else { shown }
}

impl<'a> Wirer<'a> {
    /// Does what must come before the objects are linked, and finds the change's function.
    fn prepare<I: Isa>(
        &mut self,
        change: &Change<'a>,
        with_dwarf: &Elf<'_>,
        objects: &mut Vec<(usize, Object<'a>)>,
    ) -> Result<Option<Subject<'a>>, Problem> {
        let index = self.wiring.linker.change;
        match *change {
            Change::Return { function, .. } | Change::LogCalls { function, .. } => {
                self.subject(function, with_dwarf).map(Some)
            }
            Change::ReplaceFunction { function, original, .. } => {
                let subject = self.subject(function, with_dwarf)?;
                if let Some(original) = original {
                    // This has a branch mark, for code that calls it through a pointer.
                    let (name, target) = (original.as_bytes(), [("target", Value::Later(index))]);
                    let stub = self.wiring.linker.template::<I>("jump", Area::Code, &[name], &target)?;
                    self.scope.define(name, stub, false)?;
                }
                Ok(Some(subject))
            }
            Change::AddObject { bytes } => {
                Object::parse(bytes).map(|object| objects.push((index, object))).map(|()| None)
            }
            _ => Ok(None),
        }
    }

    fn subject(&self, name: &str, with_dwarf: &Elf<'_>) -> Result<Subject<'a>, Problem> {
        let address = match self.scope.names.function(name)? {
            Some(Named::Imported(symbol)) if matches!(symbol.kind, abi::STT_OBJECT | abi::STT_TLS) => None,
            Some(Named::Imported(symbol)) if self.uses_of(symbol).next().is_none() => {
                return Err(format!("{name} is an import that the file does not call, or only if it exists"));
            }
            Some(Named::Imported(symbol)) => return Ok(Subject::Import(symbol)),
            Some(Named::Defined(symbol)) if symbol.kind == abi::STT_GNU_IFUNC => {
                return self.functions.starting_at(symbol.value).map(|_| Subject::Chosen(symbol.value));
            }
            Some(Named::Defined(symbol)) => Some(symbol.value).filter(|_| symbol.kind != abi::STT_OBJECT),
            Some(Named::Place(address)) => Some(address),
            None if address_in(name).is_some() => return Err("that address is outside every segment".into()),
            None => return Err(self.explain_absence(name, with_dwarf)),
        };
        let address = address.ok_or_else(|| format!("{name} is a variable, not a function"))?;
        Ok(Subject::Own { address, unit: self.functions.starting_at(address)? })
    }

    fn explain_absence(&self, name: &str, with_dwarf: &Elf<'_>) -> Problem {
        let clones = self.scope.names.clones_of(name);
        let reason = match inlined::holders(with_dwarf, &[name].into()).remove(name) {
            _ if !clones.is_empty() => format!("; the compiler made {} of it", listed(&clones)),
            Some(holders) => format!("; it was inlined into {}", listed(&Vec::from_iter(holders))),
            None if let Some(other) = mistakes::libc_spelling(&self.scope.names, name) => {
                format!("; the file calls it as {other}")
            }
            None if with_dwarf.symbols.is_empty() => {
                "; the file is stripped, so give an address, as inspect --functions lists them".into()
            }
            None => String::new(),
        };
        format!("there is no function {name}{reason}")
    }

    /// The relocations through which the file calls an import. A weak one's address must stay 0 if it is missing.
    fn uses_of(&self, import: Symbol<'_>) -> impl Iterator<Item = RelocationId> + use<'a> {
        let (relocations, index, is_weak) =
            (self.functions.image.relocations, import.index, import.binding == abi::STB_WEAK);
        relocations.loaded().filter_map(move |(id, entry)| {
            let class = relocations.class(entry);
            let is_use = class == Class::JumpSlot || !is_weak && class.stores_address();
            (is_use && entry.symbol == index && entry.addend == 0).then_some(id)
        })
    }

    fn name_of(&self, subject: Subject<'_>) -> String {
        match subject {
            Subject::Own { address, .. } | Subject::Chosen(address) => self.scope.names.at(address),
            Subject::Import(symbol) => String::from_utf8_lossy(symbol.name).into_owned(),
        }
    }

    /// What `with` or `call` names: a function that is added, of the file, or imported.
    fn callee<I: Isa>(&mut self, name: &str) -> Result<Value, Problem> {
        let linker = &mut self.wiring.linker;
        let value = match self.scope.added(name) {
            Some(added) => added,
            None if linker.functions.iter().any(|function| function.0 == name.as_bytes()) => {
                return Err(format!("{name} is static in its object; make it global"));
            }
            None => match self.scope.names.function(name)? {
                Some(found) => self.scope.outside::<I>(linker, name.as_bytes(), Some(found), false)?,
                None if linker.imports.iter().any(|import| import.name == name.as_bytes()) => {
                    self.scope.outside::<I>(linker, name.as_bytes(), None, false)?
                }
                None => {
                    return Err(format!(
                        "there is no function {name} in the file or an added object; C++ and Rust need extern \"C\", \
                         and a library's function needs an add-import edit"
                    ));
                }
            },
        };
        match value {
            Value::Address(address) if !self.functions.image.elf.can_call(bolt_web_elf::Address(address)) => {}
            Value::Added(..) if !linker.is_code(value) => {}
            _ => return linker.callable::<I>(value),
        }
        Err(format!("{name} is a variable, not a function"))
    }

    /// Sends the calls of `subject` to the code that a change asks for.
    fn divert<I: Isa>(
        &mut self,
        tracer: &Tracer<'_>,
        change: &Change<'_>,
        subject: Subject<'a>,
    ) -> Result<(), Problem> {
        let (index, name) = (self.wiring.linker.change, self.name_of(subject));
        let (onward, symbol) = (Value::Later(index), name.as_bytes());
        let to = match *change {
            Change::Return { value, .. } => {
                let (template, value) = value.map_or(("return", 0), |value| ("return_value", value));
                let constants = Constants { value, ..Constants::default() };
                self.wiring.linker.thunk::<I>(template, &[symbol, b".return"], onward, constants)?
            }
            Change::LogCalls { function, arguments, returns } => {
                // The entry point never returns, and must find the stack as the kernel left it.
                let entry = self.functions.image.elf.header.entry.0;
                let returns = returns.filter(|_| !matches!(subject, Subject::Own { address, .. } if address == entry));
                let shown = if address_in(function).is_some() { &name } else { function };
                let window = match subject {
                    _ if returns.is_none() => Constants::default(),
                    Subject::Own { unit, .. } => {
                        stack::window::<I>(self.functions, unit, &self.functions.callers(unit))
                    }
                    _ => stack::unknown_window(),
                };
                let (constants, linker) = (log::constants(shown, arguments, returns, window)?, &mut self.wiring.linker);
                if returns.is_some() {
                    self.wiring.log_flush = Some(linker.support_function::<I>("bolt_web_log_unfinished")?);
                }
                let template = if returns.is_some() { "log_result" } else { "log" };
                linker.thunk::<I>(template, &[symbol, b".log"], onward, constants)?
            }
            Change::ReplaceFunction { with, returns, .. } => {
                let with = self.callee::<I>(with)?;
                match subject {
                    Subject::Own { address, unit } => self.replace::<I>(tracer, (address, unit), with, returns)?,
                    // This has the branch mark that a call through a slot needs.
                    _ => self.wiring.linker.template::<I>(
                        "jump",
                        Area::Code,
                        &[symbol, b".replace"],
                        &[("target", with)],
                    )?,
                }
            }
            _ => return Ok(()),
        };
        match subject {
            Subject::Own { address, .. } => {
                self.wiring.diversions.push(Diversion { function: address, to, onward: index });
                self.wiring.places.push((index, address));
            }
            Subject::Chosen(resolver) => {
                let linker = &mut self.wiring.linker;
                let (chosen, onward) = (Value::Added(linker.add_zeroes(8, 8), 0), linker.later.len());
                linker.later[index] = linker.stub_through::<I>(chosen, symbol)?;
                linker.later.push(chosen);
                let bindings = [("target", to), ("following", Value::Later(onward)), ("chosen", chosen)];
                let to = linker.template::<I>("choose", Area::Code, &[symbol, b".choose"], &bindings)?;
                self.wiring.diversions.push(Diversion { function: resolver, to, onward });
                self.wiring.places.push((index, resolver));
            }
            Subject::Import(symbol) => {
                let linker = &mut self.wiring.linker;
                let earlier = match self.imports.insert(symbol.index, to) {
                    Some(earlier) => earlier,
                    None => self.scope.outside::<I>(linker, symbol.name, Some(Named::Imported(symbol)), false)?,
                };
                linker.later[index] = linker.callable::<I>(earlier)?;
            }
        }
        Ok(())
    }

    /// What leads to `with` in place of the function at `address`, and gives its callers all that they count on.
    fn replace<I: Isa>(
        &mut self,
        tracer: &Tracer<'_>,
        (address, unit): (u64, usize),
        with: Value,
        returns: Option<LogType>,
    ) -> Result<Value, Problem> {
        if let Value::Address(other) = with {
            if std::iter::successors(Some(other), |it| self.replacements.get(it).copied()).any(|it| it == address) {
                return Err("its calls would go round in a circle; to call the old function, use \"original\"".into());
            }
            self.replacements.insert(address, other);
        }
        let (callers, old) = (self.functions.callers(unit), tracer.clobbers::<I>(address));
        if callers.calls.is_empty() || old.sight == Sight::Open {
            return Ok(with);
        }
        let start = tracer.added.try_address(with);
        let new = start.map_or(Clobbers { sight: Sight::Open, ..Clobbers::default() }, |it| tracer.clobbers::<I>(it));
        let spares_vectors = new.has_vectors_within(&old);
        if spares_vectors && old.general.has_all(new.general) && !new.needs_aligned_stack::<I>() {
            return Ok(with);
        }
        let shown = match returns {
            Some(kind) => (kind != LogType::Double, kind == LogType::Double),
            None => start.map_or((false, false), |start| tracer.shows_results::<I>(start..start + self.size_of(with))),
        };
        let constants =
            Constants { value: results::<I>(&old, shown), ..stack::window::<I>(self.functions, unit, &callers) };
        let is_wide = || old.vectors.is_some_and(|it| it.is_wide) || self.functions.may_hold_wide_values::<I>(unit);
        let (template, name) = (template::<I>("replace", !spares_vectors, is_wide)?, self.scope.names.at(address));
        self.wiring.linker.thunk::<I>(&template, &[name.as_bytes(), b".replace"], with, constants)
    }

    fn size_of(&self, function: Value) -> u64 {
        match function {
            Value::Address(start) => self.functions.holding(start).map_or(0, |(function, _)| function.end - start),
            _ => self.wiring.linker.functions.iter().find(|it| it.1 == function).map_or(0, |it| it.2),
        }
    }

    fn call_at<I: Isa>(&mut self, tracer: &Tracer<'_>, address: u64, call: &str) -> Result<(), Problem> {
        let (change, functions) = (self.wiring.linker.change, self.functions);
        // Every call still passes the old entry.
        if functions.analysis.entry_at(address).is_none() {
            functions.refuse_retired::<I>(address)?;
        }
        functions.instruction_at::<I>(address)?;
        let mut target = self.callee::<I>(call)?;
        let clobbers = tracer.added.try_address(target).map(|start| tracer.clobbers::<I>(start));
        let saves_vectors = clobbers.is_none_or(|clobbers| clobbers.may_use_vectors());
        let is_wide = || functions.holding(address).is_some_and(|(_, unit)| functions.may_hold_wide_values::<I>(unit));
        let template = template::<I>("call_at", saves_vectors, is_wide)?;
        let linker = &mut self.wiring.linker;
        let errno = self.scope.names.symbol(b"__errno_location")?;
        let has_libc =
            errno.is_some() || functions.image.elf.needed_libraries().iter().any(|it| it.starts_with(b"libc."));
        let holds_libc = matches!(errno, Some(Named::Defined(_)));
        let may_set_errno = clobbers.is_none_or(|it| it.sight != Sight::All || holds_libc && it.enters_file);
        if has_libc && !self.scope.uses_errno && may_set_errno {
            let errno = self.scope.outside::<I>(linker, b"__errno_location", errno, false)?;
            let bindings = [("target", target), ("errno_location", errno)];
            target = linker.template::<I>("keep_errno", Area::Code, &[call.as_bytes(), b".keep_errno"], &bindings)?;
        }
        let (name, constants) =
            (format!("{call}.at_{address:x}"), Constants { value: address, ..Constants::default() });
        let thunk = linker.thunk::<I>(&template, &[name.as_bytes()], target, constants)?;
        self.wiring.stops.push(Stop { change, address, thunk });
        self.wiring.places.push((change, address));
        Ok(())
    }

    fn redirect_imports(&mut self) {
        for symbol in self.functions.image.elf.dynamic_symbols.iter() {
            if let Some(&to) = self.imports.get(&symbol.index) {
                self.wiring.redirected.extend(self.uses_of(symbol).map(|id| (id, to)));
            }
        }
        let (elf, relocations) = (self.functions.image.elf, self.functions.image.relocations);
        let is_lazy = |&(id, _): &(RelocationId, Value)| relocations.class(&relocations[id]).binds_lazily();
        if !elf.binds_now() && self.wiring.redirected.iter().any(is_lazy) {
            self.wiring.notes.push(EAGER_BINDING.into());
        }
    }

    fn note_other_copies(&mut self, subjects: &[Option<Subject<'_>>], with_dwarf: &Elf<'_>) {
        let own = subjects.iter().flatten().filter(|subject| matches!(subject, Subject::Own { .. }));
        let names: BTreeSet<String> = own.map(|&subject| self.name_of(subject)).collect();
        let source_name = |name: &'_ String| name.split('.').next().unwrap_or_default().to_owned();
        let source_names = Vec::from_iter(names.iter().map(source_name));
        let holders = inlined::holders(with_dwarf, &source_names.iter().map(String::as_str).collect());
        for (name, source_name) in names.iter().zip(&source_names) {
            let (readable, clones) = (demangle(name), self.scope.names.clones_of(name));
            if let Some(holders) = holders.get(source_name) {
                let holders = listed(&Vec::from_iter(holders));
                self.wiring.notes.push(format!("{readable} is also inlined into {holders}, where it stays as it was"));
            }
            if !clones.is_empty() {
                let clones = listed(&clones);
                self.wiring
                    .notes
                    .push(format!("some callers of {readable} go to {clones}, which this does not change"));
            }
        }
    }
}

/// The form of a thunk that saves enough. `is_wide` says whether the vector registers of the CPU's baseline are too few.
fn template<I: Isa>(name: &str, saves_vectors: bool, is_wide: impl FnOnce() -> bool) -> Result<String, Problem> {
    match saves_vectors.then(is_wide) {
        None => Ok(name.into()),
        Some(false) => Ok(format!("{name}_vectors")),
        Some(true) if I::CONVENTION.saves_wide_state => Ok(format!("{name}_wide")),
        Some(true) => Err("scalable vectors may be in use there, and cannot be saved; \
                           the new code must use no floating point, and call nothing outside the file"
            .into()),
    }
}

/// Which results a `replace` thunk passes on: those whose registers the old function wrote, and those that are `shown`.
fn results<I: Isa>(old: &Clobbers, (integer, floating): (bool, bool)) -> u64 {
    let (vectors, (first, count)) = (old.vectors.unwrap_or_default(), I::CONVENTION.vector_results);
    let (general, written) =
        if old.sight == Sight::All { (old.general, vectors.written) } else { (Registers::ALL, !0) };
    let [one, other] = I::CONVENTION.results.map(|register| u32::from(general.has(register)));
    let vector_results = written >> first & ((1 << count) - 1) | u32::from(floating);
    let flags = one | u32::from(integer) | other << 1 | u32::from(vectors.is_wide) << WIDE_RESULT;
    (flags | vector_results << VECTOR_RESULT).into()
}
