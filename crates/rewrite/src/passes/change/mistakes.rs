//! Spots edits that are valid, but unlikely to be what was meant.

use bolt_web_elf::{Symbol, abi};
use bolt_web_profile::demangle;

use super::Change;
use super::link::Object;
use super::names::{Named, Names};
use super::objects::Scope;

/// The name that glibc's headers have turned `name` into, if the file has one.
pub(super) fn libc_spelling(names: &Names<'_>, name: &str) -> Option<String> {
    let affixes = [("", "64"), ("__", "_chk"), ("__isoc99_", ""), ("__isoc23_", "")];
    let mut spellings = affixes.iter().map(|(prefix, suffix)| format!("{prefix}{name}{suffix}"));
    spellings.find(|spelling| names.dynamic(spelling.as_bytes()).is_some())
}

/// For those who expect an object to work as a preloaded library or a linker's `--wrap` would.
pub(super) fn notes(scope: &Scope<'_>, object: &Object<'_>, changes: &[Change<'_>]) -> Vec<String> {
    let address = |name: &str| match scope.names.function(name).ok()?? {
        Named::Place(address) | Named::Defined(Symbol { value: address, .. }) => Some(address),
        Named::Imported(_) => None,
    };
    let mut notes = Vec::new();
    for symbol in object.elf.symbols.iter().filter(|symbol| symbol.binding == abi::STB_GLOBAL) {
        if !matches!(scope.names.symbol(symbol.name), Ok(Some(_))) {
            continue;
        }
        let name = &*String::from_utf8_lossy(symbol.name);
        let is_callee = |change: &Change<'_>| matches!(*change, Change::ReplaceFunction { with: it, .. } | Change::CallAt { call: it, .. } if it == name);
        if symbol.is_defined() {
            if symbol.is_function() && symbol.visibility() == abi::STV_DEFAULT && !changes.iter().any(is_callee) {
                notes.push(format!(
                    "the file still calls its own {}; a replace-function edit sends those calls to the object's",
                    demangle(name)
                ));
            }
        } else if scope.added(name).is_none() {
            notes.extend(changes.iter().find_map(|change| match *change {
                Change::ReplaceFunction { function, with, original: None, .. }
                    if object.definitions().any(|it| it.name == with.as_bytes())
                        && address(function).is_some_and(|it| address(name) == Some(it)) =>
                {
                    Some(format!(
                        "added code calls {}, which now leads to {with}; to call the old function, use \"original\"",
                        demangle(name)
                    ))
                }
                _ => None,
            }));
        }
    }
    notes
}
