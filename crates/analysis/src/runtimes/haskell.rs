//! Haskell, for which GHC stores each frame's layout in the bytes before its return address.

/// A library holds no runtime, but names the runtime's frames among its dynamic symbols.
pub(super) fn is_in(elf: &bolt_web_elf::Elf<'_>) -> bool {
    elf.dynamic_symbols.iter().any(|it| it.name == b"stg_upd_frame_info" || it.name.starts_with(b"stg_ap_"))
        || super::holds!(elf, br#"("GHC RTS", "YES")"#)
}
