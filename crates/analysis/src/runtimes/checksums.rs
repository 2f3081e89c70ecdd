//! Crypto modules that hash their own code, and stop working if it is not what was certified.
//!
//! FIPS builds of libgcrypt and GnuTLS are not among them. Those are some systems' ordinary libraries, and their check
//! counts only while FIPS mode is on.

use bolt_web_elf::Elf;

/// The name of the one that `elf` is or holds.
pub(super) fn module_in(elf: &Elf<'_>) -> Option<&'static str> {
    let exports = |name: &[u8]| elf.dynamic_symbols.iter().any(|it| it.name == name && it.is_defined());
    Some(match () {
        () if exports(b"FREEBL_GetVector") => "NSS's freebl",
        () if exports(b"NSC_ModuleDBFunc") => "NSS's softokn",
        () if exports(b"legacy_SetCryptFunctions") => "NSS's nssdbm",
        () if exports(b"OSSL_provider_init") && super::holds!(elf, b"provider=fips,fips=yes") => {
            "OpenSSL's FIPS provider"
        }
        () if super::holds!(elf, b"FIPS integrity test\0") => "the FIPS module of BoringSSL or AWS-LC",
        () => return None,
    })
}
