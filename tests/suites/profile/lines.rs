//! Line coverage of the builds that compilers and linkers really make.

use bolt_web_tests::calls;

use crate::tracefile::Tracefile;
use crate::{assert_has, profiled};

const LINKERS: [&str; 4] = ["bfd", "gold", "lld", "mold"];
const GCC: &str = "gcc -B/usr/lib/llvm-19/bin";

#[test]
fn statements_that_share_an_address_are_all_listed_and_moved_code_is_not() {
    let tracefile = Tracefile::of(&profiled("gcc -O2 -g $F/lines/shared_address.c -o prog"), "");
    let record = tracefile.file("shared_address.c");
    assert_eq!([4, 5, 9, 10, 11, 17, 18, 19].map(|line| record.lines.get(&line)), [Some(&1); 8], "{record:?}");
    assert_eq!(record.lines.get(&12), None, "`return 0` is never reached, though its constant is loaded");
}

#[test]
fn a_semicolon_after_a_block_that_never_ran_is_no_hit() {
    for compiler in ["gcc -O0", "gcc -O2", "g++ -O2"] {
        let tracefile = Tracefile::of(&profiled(&format!("{compiler} -g $F/lines/empty_statements.c -o prog")), "");
        let record = tracefile.file("empty_statements.c");
        assert_eq!([6, 7, 9, 11, 12, 14].map(|line| record.lines[&line]), [0, 1, 0, 1, 1, 0], "{compiler}");
    }
}

#[test]
fn split_dwarf_gives_lines_and_run_does_not_warn_of_its_copy() {
    let sandbox = profiled("gcc -g -gsplit-dwarf $F/lines/empty_statements.c -o prog");
    let printed = sandbox.run("bolt-web-cli run --format lcov -- ./prog 2>&1");
    assert_has(&printed, "\nDA:6,0\nDA:7,1\n");
    assert!(!printed.contains("warning"), "{printed}");
}

#[test]
fn a_function_that_the_linker_dropped_has_no_lines() {
    for (linker, version) in LINKERS.into_iter().zip([5, 5, 5, 4]).chain([("bfd", 4)]) {
        let sandbox = profiled(&format!(
            r#"(echo 'volatile int v; int unused(int x) {{'; seq 700 | sed 's/.*/v += x * &;/'
                echo 'return v; }}'; echo 'int main(void) {{'; echo 'return v;'; echo '}}') > gc.c
               {GCC} -fuse-ld={linker} -gdwarf-{version} -fPIE -pie -ffunction-sections -Wl,--gc-sections gc.c -o prog"#
        ));
        let tracefile = Tracefile::of(&sandbox, "");
        let record = tracefile.file("gc.c");
        assert_eq!(Vec::from_iter(record.lines.clone()), [(703, 1), (704, 1), (705, 1)], "{linker}");
        assert_eq!(Vec::from_iter(record.functions.keys()), ["main"], "{linker}");
    }
}

#[test]
fn a_header_is_one_file_however_it_was_reached() {
    for include in ["../inc", "../link"] {
        let sandbox = profiled(&format!(
            "cp -r $F/lines/inc $F/lines/lib $F/lines/src .; ln -s inc link
             (cd src; gcc -g -c m.c); (cd lib; gcc -g -I{include} -c o.c); gcc src/m.o lib/o.o -o prog"
        ));
        let tracefile = Tracefile::of(&sandbox, "");
        let header = tracefile.file("h.h");
        assert_eq!(([3, 4, 5].map(|line| header.lines[&line]), header.calls("half")), ([2, 1, 1], 2));
    }
}

#[test]
fn link_time_optimisation_gives_no_file_a_second_name() {
    let sandbox = profiled(
        "cp -r $F/lines/inc $F/lines/lib $F/lines/src .; mkdir build
         (cd build; gcc -g -flto -fdebug-prefix-map=${PWD%/*}=. -I../inc -c ../src/m.c ../lib/o.c; gcc -g -flto *.o -o ../prog)",
    );
    let tracefile = Tracefile::of(&sandbox, "--source-map lib=elsewhere --keep-missing-sources");
    assert_eq!((tracefile.names(), tracefile.file("m.c").calls("main")), (vec!["h.h", "o.c", "m.c"], 1));
}

#[test]
fn an_inline_function_of_several_units_counts_once() {
    for linker in LINKERS {
        let sandbox = profiled(&format!(
            r#"echo 'inline int next(int x) {{ return x + 1; }}' > next.h
               echo 'int other() {{ return next(1); }}' > other.cpp
               echo 'int other(); int main() {{ return other() + next(-3); }}' > main.cpp
               {GCC} -fuse-ld={linker} -g -include next.h main.cpp other.cpp -o prog"#
        ));
        let tracefile = Tracefile::of(&sandbox, "");
        assert_eq!((tracefile.file("next.h").lines[&1], tracefile.file("next.h").calls("_Z4nexti")), (2, 2));
    }
}

#[test]
fn functions_that_the_linker_folded_share_their_counts() {
    for linker in ["gold", "lld", "mold"] {
        let build = format!("{GCC} -fuse-ld={linker} -g -ffunction-sections -Wl,--icf=all $F/lines/folded.c -o prog");
        let tracefile = Tracefile::of(&profiled(&build), "");
        let record = tracefile.file("folded.c");
        assert_eq!([4, 5, 6].map(|line| record.lines.get(&line)), [Some(&2), Some(&1), Some(&1)], "{linker}");
        assert_eq!((record.calls("tested"), record.lines[&17]), (2, 0), "{linker}");
    }
}

#[test]
fn a_function_that_ran_only_inlined_was_called() {
    for compiler in ["gcc", "clang-19"] {
        for storage in ["", "static"] {
            let sandbox = profiled(&format!(
                "sed 's/^int bump/{storage} &/' $F/lines/inlined.c > inlined.c; {compiler} -O2 -g inlined.c -o prog"
            ));
            let tracefile = Tracefile::of(&sandbox, "");
            assert_eq!(tracefile.file("inlined.c").functions["bump"], (3, 1), "{compiler} {storage}");
        }
    }
}

#[test]
fn basic_block_sections_are_parts_of_their_function() {
    let sandbox = profiled("clang-19 -O2 -g -fbasic-block-sections=all -fuse-ld=lld $F/lines/switches.c -o prog");
    let report = sandbox.report("prog");
    let functions = report["functions"].as_array().unwrap();
    let parts = Vec::from_iter(functions.iter().filter(|it| it["name"].as_str().unwrap().contains(".__part.")));
    assert!(parts.len() > 10 && parts.iter().all(|part| part["calls"] == 0 && part["part_of"].is_string()));
    assert!(functions.iter().all(|function| function["instructions"].is_u64()));
    assert_eq!((calls(&report, "pick"), calls(&report, "depth")), (Some(700), Some(11)));
    let tracefile = Tracefile::of(&sandbox, "");
    let names = Vec::from_iter(tracefile.file("switches.c").functions.keys());
    assert_eq!(names, ["big", "depth", "main", "never", "pick", "thrice", "twice"]);
}

#[test]
fn clones_and_split_parts_count_for_their_function() {
    let sandbox = profiled(
        r#"cat > parts.c <<'END'
#include <stdio.h>
int guarded(int x) {
  if (__builtin_expect(x < 7, 1)) return 0;
  printf("%d", x); printf("a%d", x); printf("b%d", x); printf("c%d", x); printf("d%d", x); printf("e%d", x);
  return printf("f%d", x) + printf("g%d", x) + printf("h%d", x);
}
static __attribute__((noinline)) int cloned(int x, int unused) { return printf("%d", x); }
int main(int argc, char **argv) {
  for (volatile int i = 0; i < 10; i++) guarded(i), cloned(i, 1);
}
END
           gcc -O2 -g parts.c -o prog; nm prog | grep guarded.part; nm prog | grep -F cloned."#,
    );
    let tracefile = Tracefile::of(&sandbox, "");
    let calls = Vec::from_iter(tracefile.file("parts.c").functions.iter().map(|(name, it)| (name.as_str(), it.1)));
    assert_eq!(calls, [("cloned", 10), ("guarded", 10), ("main", 1)]);
}

#[test]
fn tracefiles_keep_the_rules_of_genhtml_2() {
    for (compiler, source) in [("gcc", "one_liners.c"), ("g++", "cleanups.cpp"), ("g++", "nested.cpp")]
        .into_iter()
        .chain([("clang++-19", "nested.cpp")])
    {
        for level in ["-O0", "-O2"] {
            let sandbox = profiled(&format!("{compiler} {level} -g $F/lines/{source} -o prog"));
            let tracefile = Tracefile::of(&sandbox, "");
            let record = tracefile.file(source);
            assert_eq!(record.calls("main"), 1);
            if source == "nested.cpp" {
                assert_eq!([6, 16, 22, 25].map(|line| record.lines[&line]), [0, 0, 1, 1], "{compiler} {level}");
                assert_eq!(record.calls("_Z8idle_onev"), 0);
            }
        }
    }
}

/// Builds in `/build/tool-1.0`, as far as the program knows.
const SHIPPED: &str = "mkdir tool; cp -r $F/lines/inc $F/lines/lib $F/lines/src tool
    (cd tool; gcc -g -fdebug-prefix-map=$PWD=/build/tool-1.0 -Iinc src/m.c lib/o.c -o ../prog)";

#[test]
fn sources_are_found_mapped_and_chosen() {
    let sandbox = profiled(SHIPPED);
    let paths = |options| Vec::from_iter(Tracefile::of(&sandbox, options).0.into_keys());
    let under = |root: &str| ["inc/h.h", "lib/o.c", "src/m.c"].map(|path| format!("{root}/{path}"));
    let tool = sandbox.path("tool").canonicalize().unwrap().display().to_string();
    assert_eq!(paths(""), under("/build/tool-1.0"));
    assert_eq!(paths("--source-dir tool"), under(&tool));
    assert_eq!(paths("--source-map /build/tool-1.0/=tool --source-map /build=wrong"), under("tool"));
    assert_eq!(paths("--source-map /build/tool=wrong"), under("/build/tool-1.0"));
    assert_eq!(Tracefile::of(&sandbox, "--source '*.c' --skip-source 'lib/*'").names(), ["m.c"]);
    assert_has(&sandbox.run("cd tool; bolt-web-cli report ../prog ../profiles --format lcov"), &under(&tool)[0]);
    assert_has(&sandbox.refusal("bolt-web-cli report prog profiles --format lcov --source none"), "/build/tool-1.0/");

    sandbox.run("rm tool/lib/o.c");
    assert_eq!(Tracefile::of(&sandbox, "--source-dir tool --keep-missing-sources").names(), ["o.c", "h.h", "m.c"]);
    let note = sandbox.run("bolt-web-cli report prog profiles --format lcov --source-dir tool -o prog.info 2>&1");
    assert_has(&note, "1 of 3 source files, such as /build/tool-1.0/lib/o.c, are not here, and are left out");
    sandbox.run("genhtml prog.info -o html");
}

#[test]
fn the_working_folder_is_not_taken_for_the_sources_by_one_name() {
    let sandbox = profiled(SHIPPED);
    let export =
        |folder| sandbox.run(&format!("cd {folder}; bolt-web-cli report ../prog ../profiles --format lcov 2>&1"));
    sandbox.run("mkdir -p other/src; echo 'int main() {}' > other/src/m.c");
    assert_eq!(export("other").matches("SF:/build/tool-1.0/").count(), 3);
    assert_has(&export("tool"), "the working folder is taken for /build/tool-1.0/");
}

#[test]
fn genhtml_renders_a_rust_program_without_the_standard_librarys_source() {
    let sandbox = profiled(
        r#"printf 'fn main() {\n    for word in std::env::args() {\n        println!("{word}");\n    }\n}\n' > main.rs
           rustc -g main.rs -o prog"#,
    );
    let tracefile = Tracefile::of(&sandbox, "");
    assert_eq!((tracefile.names(), tracefile.file("main.rs").lines[&3]), (vec!["main.rs"], 1));
    sandbox.run("genhtml prog.info --branch-coverage -o html --demangle-cpp");
    assert!(Tracefile::of(&sandbox, "--keep-missing-sources").0.len() > 100);
}
