//! DWARF follows code that is cut up at random and shuffled. These files are read, never run.

use std::collections::BTreeSet;

use bolt_web_elf::extend::{Extension, NewSection};
use bolt_web_elf::{Address, Elf};
use bolt_web_isa::NewAddress;
use bolt_web_rewrite::{AddressMap, Piece, debug};
use bolt_web_tests::{Sandbox, sandbox};

use crate::stubs::FIXTURES;

/// Moves most of `.text` from `old` to `new`. Returns pairs of an old address and a new one that stands for it, and
/// the warning.
fn shuffle(sandbox: &Sandbox, clobbers: u32) -> (Vec<(u64, u64)>, Option<String>) {
    let bytes = sandbox.read("old");
    let elf = Elf::parse(&bytes).unwrap();
    let mut extension = Extension::new(&elf).unwrap();
    let text = elf.section_named(".text").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut blocks, mut old) = (Vec::new(), text.address.0);
    while old < text.end().0 {
        let size = (4 * random.u64(1..12)).min(text.end().0 - old);
        blocks.push((old, size as u32));
        old += size;
    }
    random.shuffle(&mut blocks);

    let start = extension.free_address();
    let (mut map, mut pairs, mut new) = (AddressMap::default(), Vec::new(), start.0);
    for (index, (old, size)) in blocks.into_iter().enumerate() {
        let offsets = (0..u64::from(size)).step_by(2);
        if index % 10 == 0 {
            pairs.extend(offsets.map(|offset| (old + offset, old + offset)));
            continue;
        }
        pairs.push((old, new));
        pairs.extend(offsets.map(|offset| (old + offset, new + 8 + offset)));
        for (old_size, new_size) in [(0, 8), (size, size)] {
            map.pieces.push(Piece { old: Address(old), old_size, new: NewAddress(new), new_size, clobbers });
            new += u64::from(new_size);
        }
    }
    let code = NewSection { name: ".bolt.text", address: start, chunks: vec![vec![0; (new - start.0) as usize]] };
    extension.add_code(vec![code], false).unwrap();
    let warning = debug::translate(map, &mut extension).first().map(|warning| warning.to_string());
    extension.mark_rewritten();
    sandbox.write("new", extension.finish().unwrap());
    (pairs, warning)
}

/// Asserts that llvm-dwarfdump and readelf have no kind of complaint about `new` that they lack for `old`.
#[track_caller]
pub fn assert_verifies(sandbox: &Sandbox, old: &str, new: &str) {
    // llvm-dwarfdump 19 loops for ever on a call site in a nested block, which optimising gcc describes.
    let survey = sandbox.run(&format!("readelf -p .comment --debug-dump=abbrev {old}"));
    let verifier = if survey.contains("call_site") && !survey.contains("clang") { "true" } else { "llvm-dwarfdump-19" };
    let complaints = |file: &str| -> BTreeSet<String> {
        let printed = sandbox.run(&format!(
            "timeout 20 {verifier} --verify {file} >verdict 2>&1 || test $? = 1
             grep -E '^(error|warning)' verdict | cut -c-60
             readelf --debug-dump=info,line,aranges,macro {file} 2>&1 >/dev/null | cut -c-60"
        ));
        printed.lines().map(|line| line.replace(|c: char| c.is_ascii_hexdigit(), "")).collect()
    };
    assert_eq!(complaints(new).difference(&complaints(old)).collect::<Vec<_>>(), [""; 0]);
}

/// What `tool` prints for each old address in `old`, and for each new one in `new`.
fn answers(sandbox: &Sandbox, tool: &str, pairs: &[(u64, u64)]) -> [Vec<String>; 2] {
    ["old", "new"].map(|file| {
        let address = |&(old, new): &(u64, u64)| format!("{:#x}\n", if file == "old" { old } else { new });
        sandbox.write("addresses", pairs.iter().map(address).collect::<String>());
        let printed = sandbox.run(&format!("{tool} -a -e {file} <addresses"));
        let without_address = |answer: &str| answer.lines().skip(1).map(|line| format!("{line}\n")).collect::<String>();
        format!("\n{printed}").split("\n0x").skip(1).map(without_address).collect()
    })
}

fn build(compiler: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!("{compiler} {FIXTURES}/debugged.cpp -o old"));
    sandbox
}

fn check_translation(compiler: &str) {
    let sandbox = build(compiler);
    let (pairs, warning) = shuffle(&sandbox, 0);
    assert_eq!(warning, None);
    assert_verifies(&sandbox, "old", "new");
    // Each tool lacks some format.
    let mut known = 0;
    for tool in ["llvm-addr2line-19 -i", "addr2line -i"] {
        let [before, after] = answers(&sandbox, tool, &pairs);
        known += before.iter().filter(|answer| answer.contains("debugged.cpp")).count();
        for ((pair, before), after) in pairs.iter().zip(before).zip(after) {
            // Outside all functions, tools make do with the symbols, which this test leaves behind. GNU's names the
            // wrong file at the start of some of the original's sequences.
            assert!(
                before == after || before.contains(":?") || before.contains("<artificial>") || before.ends_with(":0\n"),
                "{tool} {pair:x?}\n{before}\n{after}"
            );
        }
    }
    assert!(known > 100);
}

macro_rules! translations {
    ($($name:ident: $compiler:literal;)*) => {$(
        #[test]
        fn $name() {
            check_translation($compiler);
        }
    )*};
}

translations! {
    gcc_5: "g++ -O2 -g3 -ffunction-sections -Wl,--gc-sections";
    gcc_4: "g++ -O2 -gdwarf-4 -fno-reorder-blocks-and-partition -fno-reorder-functions -fdebug-types-section";
    gcc_5_without_call_sites: "g++ -O2 -g -fno-var-tracking";
    gcc_4_without_call_sites: "g++ -O2 -gdwarf-4 -gstrict-dwarf";
    gcc_2: "g++ -O1 -gdwarf-2 -gz=zlib-gnu";
    gcc_64_bit: "g++ -O2 -g -gdwarf64";
    gcc_link_time: "g++ -O2 -g -flto -gz";
    clang_5: "clang++-19 -O2 -g -gpubnames -fdebug-types-section -ffunction-sections -fuse-ld=lld -Wl,--gc-sections";
    clang_4: "clang++-19 -O2 -gdwarf-4 -fuse-ld=lld -Wl,--gdb-index,--compress-debug-sections=zstd";
    aarch64: "aarch64-linux-gnu-g++ -O2 -g";
    riscv: "riscv64-linux-gnu-g++ -O2 -g";
}

/// Each entry's location list, as llvm-dwarfdump reads it.
fn locations(sandbox: &Sandbox, file: &str) -> Vec<Vec<(u64, u64, String)>> {
    let dump = sandbox.run(&format!("llvm-dwarfdump-19 --debug-info {file}"));
    let entry = |line: &str| {
        let (start, rest) = line.trim().strip_prefix("[0x")?.split_once(", 0x")?;
        let (end, expression) = rest.split_once("): ")?;
        let number = |digits| u64::from_str_radix(digits, 16).unwrap();
        Some((number(start), number(end), expression.trim_end_matches(')').to_owned()))
    };
    dump.split("DW_TAG_").map(|variable| variable.lines().filter_map(entry).collect()).collect()
}

#[test]
fn a_variable_is_where_it_was_unless_a_probe_took_its_register() {
    const RBX: u32 = 1 << 3;
    for compiler in ["g++ -O2 -g", "clang++-19 -O2 -g", "clang++-19 -O2 -gdwarf-4"] {
        let sandbox = build(compiler);
        let (pairs, _) = shuffle(&sandbox, RBX);
        let mut seen = [0, 0];
        for (before, after) in locations(&sandbox, "old").iter().zip(locations(&sandbox, "new")) {
            let at = |list: &[(u64, u64, String)], address| {
                list.iter().find(|(start, end, _)| (*start..*end).contains(&address)).map(|entry| entry.2.clone())
            };
            for &(old, new) in pairs.iter().filter(|_| !before.is_empty() || !after.is_empty()) {
                let expected = at(before, old).filter(|expression| old == new || !expression.contains("RBX"));
                assert_eq!(at(&after, new), expected, "{compiler}");
                seen[usize::from(expected.is_some())] += usize::from(at(before, old).is_some());
            }
        }
        assert!(seen[0] > 50 && seen[1] > 100, "{seen:?}");
        assert_verifies(&sandbox, "old", "new");
    }
}

#[test]
fn what_keeps_old_addresses_is_cut_loose() {
    let sandbox = build(
        "clang++-19 -O2 -g -gsplit-dwarf -fno-asynchronous-unwind-tables -fforce-dwarf-frame -fuse-ld=lld -Wl,--gdb-index",
    );
    let (pairs, _) = shuffle(&sandbox, 0);
    let [before, after] = answers(&sandbox, "rm *.dwo 2>/dev/null || true; llvm-addr2line-19", &pairs);
    assert_eq!(before, after);
    let contents = |file| sandbox.run(&format!("readelf -SW {file}; llvm-dwarfdump-19 --debug-info {file} 2>&1"));
    for stale in [".gdb_index", ".debug_frame", "DW_AT_dwo_name"] {
        assert!(contents("old").contains(stale) && !contents("new").contains(stale), "{stale}");
    }
}

#[test]
fn damaged_dwarf_is_removed_with_a_warning() {
    let sandbox = build("g++ -O2 -g");
    let sound = sandbox.read("old");
    let elf = Elf::parse(&sound).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let mut removed = 0;
    for name in [".debug_info", ".debug_abbrev", ".debug_line", ".debug_rnglists", ".debug_loclists"].repeat(6) {
        let section = elf.section_named(name).unwrap();
        let mut damaged = sound.clone();
        for _ in 0..4 {
            damaged[(section.offset.0 + random.u64(..section.size)) as usize] = random.u8(..);
        }
        sandbox.write("old", damaged);
        let has_warning = shuffle(&sandbox, 1).1.is_some();
        assert_eq!(Elf::parse(&sandbox.read("new")).unwrap().section_named(".debug_info").is_none(), has_warning);
        removed += usize::from(has_warning);
    }
    assert!(removed > 0);
}
