//! Files in each encoding, class and byte order.

use std::sync::LazyLock;

use bolt_web_tests::{Sandbox, sandbox};
use serde_json::Value;

pub const SOURCES: &str = "$TESTS/suites/workbench/fixtures";

/// Both classes in both byte orders, with and without addends in their tables.
const PACKED_TARGETS: [&str; 5] = ["x86_64", "i386", "aarch64_be", "powerpc", "arm"];
const OTHER_TARGETS: [&str; 9] =
    ["aarch64", "riscv64", "riscv32", "powerpc64", "s390x", "loongarch64", "mips", "mips64", "mips64el"];

pub struct Fixture {
    pub name: String,
    pub bytes: Vec<u8>,
}

pub static FIXTURES: LazyLock<Vec<Fixture>> = LazyLock::new(|| {
    let sandbox = sandbox!();
    let mut fixtures = Vec::new();
    let mut build = |name: String, command: String| {
        sandbox.run(&format!("{command} -o {name}"));
        fixtures.push(Fixture { bytes: sandbox.read(&name), name });
    };
    for target in PACKED_TARGETS.iter().chain(&OTHER_TARGETS) {
        let compile = format!("clang-19 --target={target}-linux-gnu -O1 -fPIC -c {SOURCES}/portable.c");
        let link = format!("ld.lld-19 -shared {target}.o");
        build(format!("{target}.o"), compile.clone());
        build(format!("{target}.so"), link.clone());
        if PACKED_TARGETS.contains(target) {
            build(format!("{target}-crel.o"), format!("{compile} -Wa,--crel,--allow-experimental-crel"));
            for packing in ["relr", "android", "android+relr"] {
                build(format!("{target}-{packing}.so"), format!("{link} --pack-dyn-relocs={packing}"));
            }
        }
    }
    build("x86_64-rel.so".into(), "ld.lld-19 -shared x86_64.o -z rel".into());
    build("x86_64-emit-relocs.so".into(), "ld.lld-19 -shared x86_64.o --emit-relocs".into());
    build(
        "x86_64-android-tags.so".into(),
        "ld.lld-19 -shared x86_64.o --pack-dyn-relocs=relr --use-android-relr-tags".into(),
    );
    // Its DT_RELASZ covers the PLT's table.
    build("riscv64-gnu.so".into(), format!("riscv64-linux-gnu-gcc -shared -fPIC {SOURCES}/portable.c"));
    fixtures
});

pub fn fixture(name: &str) -> &'static [u8] {
    &FIXTURES.iter().find(|fixture| fixture.name == name).unwrap().bytes
}

/// A copy that has lost its section headers.
pub fn without_section_headers(bytes: &[u8]) -> Vec<u8> {
    let elf = bolt_web_elf::Elf::parse(bytes).unwrap();
    let header = bolt_web_elf::Header {
        sections_offset: Default::default(),
        section_count: 0,
        section_names_index: 0,
        ..elf.header
    };
    let mut copy = Vec::new();
    header.write(&mut elf.format.writer(&mut copy));
    copy.extend_from_slice(&bytes[copy.len()..]);
    copy
}

/// Patches `file` into `out`, which must pass `check`.
#[track_caller]
pub fn patch(sandbox: &Sandbox, file: &str, edits: Value) {
    sandbox.write("edits.json", edits.to_string());
    sandbox.run(&format!("bolt-web-cli patch {file} edits.json -o out && bolt-web-cli check out"));
}

pub fn address(sandbox: &Sandbox, file: &str, symbol: &str) -> String {
    format!("{:#x}", sandbox.symbols(file)[symbol])
}
