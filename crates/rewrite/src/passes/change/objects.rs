//! Links the user's objects with each other and with the file.
//!
//! A symbol that an object needs is, in this order: another's, the `original` of a change, the file's, or an import.

use bolt_web_analysis::Image;
use bolt_web_elf::{Address, Class, Elf, FileKind, StepKind, Symbol, abi};
use bolt_web_isa::Isa;
use bolt_web_profile::demangle;
use rustc_hash::FxHashMap;

use super::link::{Area, Import, Linker, Object, Placed, SLOTS, Value};
use super::names::{Named, Names};
use super::{Problem, blame};
use crate::Error;

/// Linkers and start files define these.
const SLOTS_SYMBOL: &[u8] = b"_GLOBAL_OFFSET_TABLE_";
const HANDLE_SYMBOL: &[u8] = b"__dso_handle";

/// An object's global functions, and the symbols that it needs and `elf` lacks.
pub fn offered_symbols(elf: &Elf<'_>, object: &[u8]) -> Result<(Vec<String>, Vec<String>), Error> {
    let object = Object::parse(object).and_then(|it| it.refuse_foreign(elf).map(|()| it)).map_err(blame(0))?;
    let (names, name) = (Names::new(elf, None), |symbol: Symbol<'_>| String::from_utf8_lossy(symbol.name).into_owned());
    let needed = object.elf.symbols.iter().filter(|it| !it.is_defined() && !it.is_local());
    let lacked = needed
        .filter(|it| ![SLOTS_SYMBOL, HANDLE_SYMBOL].contains(&it.name) && matches!(names.symbol(it.name), Ok(None)));
    Ok((object.definitions().filter(Symbol::is_function).map(name).collect(), lacked.map(name).collect()))
}

/// The symbols that added code can use.
pub(super) struct Scope<'a> {
    image: &'a Image<'a>,
    pub names: Names<'a>,
    /// Each with whether it is weak.
    added: FxHashMap<&'a [u8], (Value, bool)>,
    /// Some added code sets or reads `errno` itself.
    pub uses_errno: bool,
}

/// The constructors and the destructors, each in the order in which they run, and the change that brought the first.
#[derive(Default)]
pub(super) struct Steps {
    pub functions: [Vec<Value>; 2],
    pub change: usize,
}

impl<'a> Scope<'a> {
    pub fn new(image: &'a Image<'a>, names: Names<'a>) -> Self {
        Self { image, names, added: FxHashMap::default(), uses_errno: false }
    }

    pub fn added(&self, name: &str) -> Option<Value> {
        self.added.get(name.as_bytes()).map(|&(value, _)| value)
    }

    pub fn define(&mut self, name: &'a [u8], value: Value, is_weak: bool) -> Result<(), Problem> {
        match self.added.get(name) {
            Some(_) if is_weak => {}
            Some((_, false)) => return Err(format!("{} is already defined by another edit", name.escape_ascii())),
            _ => drop(self.added.insert(name, (value, is_weak))),
        }
        Ok(())
    }

    /// `objects` each come with their change.
    pub fn link<I: Isa>(&mut self, linker: &mut Linker, objects: &[(usize, Object<'a>)]) -> Result<Steps, Error> {
        let mut all = Vec::new();
        for &(change, ref object) in objects {
            linker.change = change;
            all.push(self.place::<I>(linker, object).map_err(blame(change))?);
        }
        let (mut lists, mut first) = ([Vec::new(), Vec::new()], None);
        for (&(change, ref object), placed) in objects.iter().zip(&all) {
            linker.change = change;
            let resolver = &mut |linker: &mut Linker, symbol: &Symbol<'_>| self.resolve::<I>(linker, symbol).map(Some);
            linker.resolve::<I>(object, placed, resolver).map_err(blame(change))?;
            for (list, step) in lists.iter_mut().zip([StepKind::InitArray, StepKind::FiniArray]) {
                list.extend(linker.steps((object, placed), step, resolver).map_err(blame(change))?);
                first = first.or((!list.is_empty()).then_some(change));
            }
        }
        lists.iter_mut().for_each(|list| list.sort_by_key(|&(priority, _)| priority));
        lists[1].reverse();
        let functions = lists.map(|list| list.into_iter().map(|(_, function)| function).collect());
        Ok(Steps { functions, change: first.unwrap_or(0) })
    }

    fn place<I: Isa>(&mut self, linker: &mut Linker, object: &Object<'a>) -> Result<Placed, Problem> {
        let elf = self.image.elf;
        object.refuse_foreign(elf)?;
        if elf.asks_for_branch_marks() && !object.elf.asks_for_branch_marks() && object.has_indirect_targets::<I>() {
            return Err("the file has the CPU check its indirect branches, and this object has no marks for them; \
                        compile with -fcf-protection, or on AArch64 with -mbranch-protection=standard"
                .into());
        }
        let placed = linker.place(object)?;
        for symbol in object.definitions() {
            let is_weak = symbol.binding != abi::STB_GLOBAL || symbol.section.is_none();
            // An inline function's static variable, say, of which there must be only one.
            let is_the_files = is_weak
                && symbol.kind == abi::STT_OBJECT
                && symbol.visibility() == abi::STV_DEFAULT
                && matches!(self.names.symbol(symbol.name), Ok(Some(Named::Defined(own))) if !own.is_local());
            if let Some(value) = placed.value_of(&symbol).filter(|_| !is_the_files) {
                self.define(symbol.name, value, is_weak)?;
            }
        }
        self.uses_errno |= object.elf.symbols.named(b"__errno_location").is_some();
        Ok(placed)
    }

    fn resolve<I: Isa>(&self, linker: &mut Linker, symbol: &Symbol<'_>) -> Result<Value, Problem> {
        match symbol.name {
            name if self.added.contains_key(name) => Ok(self.added[name].0),
            SLOTS_SYMBOL => Ok(SLOTS),
            HANDLE_SYMBOL => Ok(self.module_handle()),
            name => match self.names.symbol(name)? {
                None if let Some(value) = self.static_helper::<I>(linker, &String::from_utf8_lossy(name)) => value,
                found => self.outside::<I>(linker, name, found, symbol.binding == abi::STB_WEAK),
            },
        }
    }

    /// For what a compiler's driver would take from a static library, so that no loaded one has it.
    fn static_helper<I: Isa>(&self, linker: &mut Linker, name: &str) -> Option<Result<Value, Problem>> {
        if name == "atexit" {
            let register =
                self.names.symbol(b"__cxa_atexit").and_then(|it| self.outside::<I>(linker, b"__cxa_atexit", it, false));
            let bindings = register.map(|register| [("target", register), ("following", self.module_handle())]);
            return Some(bindings.and_then(|it| linker.template::<I>(name, Area::Code, &[b"bolt_web_atexit"], &it)));
        }
        // libgcc's arithmetic is named for the sizes of its operands, as `__udivti3` and `__floatditf` are.
        let operation = name.strip_prefix("__")?.trim_end_matches(['2', '3', '4']);
        let is_arithmetic =
            ["di", "ti", "tf", "sc", "dc"].iter().any(|size| operation.ends_with(size)) && !operation.contains('_');
        let has_libgcc = self.image.elf.needed_libraries().iter().any(|library| library.starts_with(b"libgcc_s."));
        let problem =
            || format!("{name} is in libgcc, which the file lacks; add it with gcc -r hook.o -lgcc -o whole.o");
        linker.atomic_helper::<I>(name).or_else(|| (is_arithmetic && !has_libgcc).then(|| Err(problem())))
    }

    /// What C++ passes to `__cxa_atexit`, so that a library's destructors run when it is unloaded. Stripped or not, a
    /// library has it as the one word that points at itself. For a program, any address will do.
    fn module_handle(&self) -> Value {
        if let Ok(Some(Named::Defined(symbol))) = self.names.symbol(HANDLE_SYMBOL) {
            return Value::Address(symbol.value);
        }
        let (elf, relocations) = (self.image.elf, self.image.relocations);
        let is_data = |address| elf.relro().is_none_or(|relro| !relro.contains(&address));
        let mut places = relocations.loaded().map(|(_, entry)| (Address(entry.offset), relocations.value(entry)));
        let own = places.find(|&(place, value)| value.address(elf) == Some(place) && is_data(place));
        own.map_or(SLOTS, |(place, _)| Value::Address(place.0))
    }

    /// The value of a name that no object defines. `found` is what it stands for in the file.
    pub fn outside<I: Isa>(
        &self,
        linker: &mut Linker,
        name: &[u8],
        found: Option<Named<'_>>,
        is_weak: bool,
    ) -> Result<Value, Problem> {
        let (elf, relocations) = (self.image.elf, self.image.relocations);
        let text = String::from_utf8_lossy(name);
        let readable = demangle(&text);
        let import =
            |known: Symbol<'_>| Import { name: known.name.into(), is_weak, known: Some(known.index), need: None };
        let is_looked_up = |own: &Symbol<'_>| relocations.loaded().any(|(_, entry)| entry.symbol == own.index);
        let is_static = matches!(elf.kind(), FileKind::Static | FileKind::StaticPie);
        match found {
            Some(Named::Place(address)) => Ok(Value::Address(address)),
            Some(Named::Defined(symbol) | Named::Imported(symbol)) if symbol.kind == abi::STT_TLS => {
                Err(format!("{readable} is thread-local, which added code cannot use; call a function that returns it"))
            }
            Some(Named::Defined(symbol)) if symbol.kind == abi::STT_GNU_IFUNC => {
                let mut entries = relocations.loaded().map(|(_, entry)| entry);
                let slot =
                    entries.find(|it| relocations.class(it) == Class::Irelative && it.addend as u64 == symbol.value);
                match (slot, self.names.dynamic(symbol.name)) {
                    (Some(slot), _) => linker.stub_through::<I>(Value::Address(slot.offset), name),
                    (None, Some(exported)) if !is_static => Ok(linker.import(import(exported))),
                    _ => Err(format!("{readable} is an IFUNC that the file never calls, so nothing chooses its code")),
                }
            }
            // A program may have its own copy of a library's variable, which the library then uses too.
            Some(Named::Defined(symbol)) => Ok(match self.names.dynamic(symbol.name) {
                Some(own) if elf.kind() == FileKind::Library && !own.is_function() && is_looked_up(&own) => {
                    linker.import(import(own))
                }
                _ => Value::Address(symbol.value),
            }),
            Some(Named::Imported(symbol)) if !is_static => Ok(linker.import(import(symbol))),
            _ if !is_static => Ok(linker.import(Import { name: name.into(), is_weak, known: None, need: None })),
            _ if is_weak => Ok(Value::Number(0)),
            _ => Err(format!(
                "{readable} is not among the file's symbols, and a static program cannot import it; \
                 define it in an object, or name the file's own by its address, as in sub_401136"
            )),
        }
    }
}
