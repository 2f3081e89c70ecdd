//! The runtime as `crates/runtime/build.sh` leaves it: for each CPU, a small ELF file linked at address 0.

use bolt_web_elf::{Address, Elf, Error, Symbol, abi};

pub(super) struct Blob {
    elf: Elf<'static>,
    /// The largest page that the CPU's kernels use.
    pub page_size: u32,
}

impl Blob {
    pub fn for_machine(machine: abi::Machine) -> Result<Self, Error> {
        let (bytes, page_size): (&'static [u8], u32) = match machine {
            abi::EM_X86_64 => (include_bytes!("blobs/x86_64.elf"), 0x1000),
            abi::EM_AARCH64 => (include_bytes!("blobs/aarch64.elf"), 0x1_0000),
            abi::EM_RISCV => (include_bytes!("blobs/riscv64.elf"), 0x1000),
            _ => return Err(Error::Refused("there is no runtime for this file's CPU".into())),
        };
        Ok(Self { elf: Elf::parse(bytes)?, page_size })
    }

    fn section(&self, name: &str) -> (Address, &'static [u8]) {
        let section = self.elf.section_named(name).expect("the linker script names this section");
        (section.address, self.elf.section_bytes(section))
    }

    pub fn code(&self) -> &'static [u8] {
        self.section(".text").1
    }

    pub fn eh_frame(&self) -> (Address, &'static [u8]) {
        self.section(".eh_frame")
    }

    /// Where a symbol lies in the code.
    pub fn offset(&self, name: &str) -> u64 {
        self.elf.symbols.named(name.as_bytes()).expect("the assembly defines this symbol").value
    }

    pub fn functions(&self) -> impl Iterator<Item = Symbol<'static>> {
        self.elf.symbols.iter().filter(|symbol| symbol.is_function() && symbol.size != 0)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn the_blobs_are_built_from_the_present_sources() {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../runtime/build.sh");
        let hash = Command::new(script).arg("--hash").output().unwrap().stdout;
        assert_eq!(String::from_utf8(hash).unwrap(), include_str!("blobs/sources.sha256"), "run {script}");
    }
}
