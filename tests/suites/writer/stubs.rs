//! Extends real files with a few instructions that print when they run, without any analysis.

use std::collections::BTreeSet;

use bolt_web_elf::extend::{Extension, HUGE_PAGE, NewSection};
use bolt_web_elf::{Address, Elf, RelocationMap};
use bolt_web_rewrite::hooks::{EntryPoints, Hooks};
use bolt_web_tests::{Cpu, Sandbox};

pub const FIXTURES: &str = "$TESTS/suites/writer/fixtures";
const ZEROES_SIZE: u64 = 16 << 20;

/// What eu-elflint says of sound files.
const FALSE_ALARMS: [&str; 2] = [
    // It wants symbols for a static program's IRELATIVE table, even after GNU strip. With them, llvm-strip fails.
    ": invalid symbol index",
    // It takes a relocation to be as wide as its symbol, and mold gives imports their size.
    "'.rela.plt': relocation 2: read-only section modified",
];

/// Where the stubs' parts are.
pub struct Places {
    /// A function that prints `exported`.
    pub function: Address,
    /// A word of the zero segment that the stubs leave alone.
    pub slot: Address,
}

pub fn extend(sandbox: &Sandbox, cpu: Cpu, input: &str, output: &str) -> Hooks {
    extend_with(sandbox, cpu, input, output, false, |_, _, _| {})
}

pub fn extend_with(
    sandbox: &Sandbox,
    cpu: Cpu,
    input: &str,
    output: &str,
    huge_pages: bool,
    edit: impl FnOnce(&mut Extension, &mut RelocationMap, Places),
) -> Hooks {
    let bytes = sandbox.read(input);
    let elf = Elf::parse(&bytes).unwrap();
    let mut relocations = RelocationMap::read(&elf);
    let hooks = Hooks::plan(&elf, &relocations).unwrap();
    let mut extension = Extension::new(&elf).unwrap();

    let page = extension.page_size();
    let code = extension.free_address().0.next_multiple_of(if huge_pages { HUGE_PAGE } else { page });
    let (zeroes, messages) = (code + page, code + page + ZEROES_SIZE);
    let mut flags = format!("-DTAKES_EXIT_FUNCTION={}", u8::from(hooks.takes_exit_function));
    for (name, old) in [("start", hooks.start), ("init", hooks.displaced_init), ("fini", hooks.displaced_fini)] {
        let (wanted, address) = (u8::from(old.is_some()), old.unwrap_or_default());
        flags += &format!(" -DHAS_{}={wanted} -Wl,--defsym=old_{name}={address}", name.to_uppercase());
    }
    sandbox.run(&format!(
        "{} -nostdlib -static {FIXTURES}/stubs.S {flags} -o stubs -Wl,--build-id=none,-Ttext={code:#x} \
           -Wl,--defsym=first_zero={zeroes},--defsym=last_zero={messages}-8,--defsym=messages={messages}
         {} -O binary -j .text stubs",
        cpu.tool("gcc"),
        cpu.tool("objcopy")
    ));
    let section = |name, address, chunks| vec![NewSection { name, address: Address(address), chunks }];
    extension.add_code(section(".bolt.text", code, vec![sandbox.read("stubs")]), huge_pages).unwrap();
    extension.add_zeroes(".bolt.bss", Address(zeroes), ZEROES_SIZE).unwrap();
    let chunks = vec![b"start\ninit\n".to_vec(), b"fini\nexported\n".to_vec()];
    extension.add_read_only(section(".bolt.rodata", messages, chunks)).unwrap();
    let entries = EntryPoints { start: Address(code), init: Address(code + 0x100), fini: Address(code + 0x200) };
    hooks.install(&mut extension, &mut relocations, entries).unwrap();
    edit(&mut extension, &mut relocations, Places { function: Address(code + 0x300), slot: Address(zeroes + 8) });
    extension.set_relocations(&relocations).unwrap();
    extension.mark_rewritten();
    sandbox.write(output, extension.finish().unwrap());
    sandbox.run(&format!("chmod +x {output}"));
    hooks
}

/// Asserts that `check` passes, and that readelf and eu-elflint have no kind of complaint about `output` that they lack for `input`.
#[track_caller]
pub fn assert_no_new_complaints(sandbox: &Sandbox, input: &str, output: &str) {
    let complaints = |file: &str| -> BTreeSet<String> {
        let script = format!("readelf -aW {file} 2>&1 >/dev/null; eu-elflint --gnu-ld -q {file} 2>&1 || true");
        let lines = sandbox.run(&script);
        let lines = lines.lines().filter(|line| !FALSE_ALARMS.iter().any(|alarm| line.contains(alarm)));
        lines.map(|line| line.replace(|c: char| c.is_ascii_digit() || c == ' ', "")).collect()
    };
    assert!(!sandbox.run(&format!("bolt-web-cli check {output}")).contains("RELRO"));
    let (before, after) = (complaints(input), complaints(output));
    assert_eq!(after.difference(&before).collect::<Vec<_>>(), [""; 0]);
}

/// Asserts that `command` prints `expected` with `file` as it is, and after each `strip`.
#[track_caller]
pub fn assert_survives_strip(sandbox: &Sandbox, cpu: Cpu, file: &str, command: &str, expected: &str) {
    sandbox.run(&format!("cp {file} unstripped"));
    for strip in ["true", &cpu.tool("strip"), "llvm-strip-19", "llvm-strip-19 --strip-sections"] {
        let printed = sandbox.run(&format!("cp unstripped {file}; {strip} {file} 2>&1; {} {command}", cpu.emulator()));
        assert_eq!(printed, expected, "after {strip}");
        assert!(bolt_web_elf::extend::rewritten(&Elf::parse(&sandbox.read(file)).unwrap()).is_some(), "after {strip}");
    }
    sandbox.run(&format!("cp unstripped {file}"));
}
