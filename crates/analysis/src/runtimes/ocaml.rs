//! OCaml, whose garbage collector finds a frame's roots by its return address, in each module's frame table.

pub(super) const NAME: &str = "OCaml";
/// The assembly between C and OCaml, which has a frame table too.
pub(super) const FIXED: super::FixedSymbols = (NAME, &[b"caml_system"]);

/// A library holds no runtime, but exports its tables.
pub(super) fn is_in(elf: &bolt_web_elf::Elf<'_>) -> bool {
    elf.dynamic_symbols.iter().any(|it| it.name.starts_with(b"caml") && it.name.ends_with(b"frametable"))
        || super::holds!(elf, b"\0OCAMLRUNPARAM\0")
}
