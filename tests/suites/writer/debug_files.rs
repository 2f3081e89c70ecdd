//! The output of a stripped program gets a debug file of its own, and the names in `.gnu_debugdata`.

use bolt_web_elf::Elf;
use bolt_web_tests::{Sandbox, sandbox};

use crate::debuggers::{frames, gdb, hits};
use crate::dwarf::assert_verifies;
use crate::stubs::FIXTURES;

const SESSION: [&str; 4] = ["set print entry-values no", "break leaf", "run", "backtrace 3"];
const SPLIT: &str = "objcopy --only-keep-debug --compress-debug-sections full old.debug
                     objcopy --strip-all --add-gnu-debuglink=old.debug full old";

fn profiled(compiler: &str, split: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "{compiler} {FIXTURES}/debugged.cpp -o full; {split}
         bolt-web-cli instrument old -o counted; ./counted"
    ));
    sandbox
}

#[test]
fn gdb_sees_what_it_sees_in_the_output_of_the_unstripped_program() {
    for (compiler, split, option) in [
        ("g++ -O2 -g", SPLIT, ""),
        ("clang++-19 -O2 -g -fuse-ld=lld -Wl,--build-id=none", "eu-strip full -f old.debug -o old", ""),
        ("g++ -O2 -g -no-pie", "strip full -o old", "--debug-file full"),
        ("g++ -O2 -g", &format!("cp full twin; dwz -m shared -M $PWD/shared full twin; {SPLIT}"), ""),
    ] {
        println!("{compiler}; {split}");
        let sandbox = profiled(compiler, split);
        let result = sandbox.json(&format!("bolt-web-cli optimize old profiles {option} -o new --json"));
        assert_eq!((&result["debug_file"], &result["warnings"]), (&"new.debug".into(), &serde_json::json!([])));
        sandbox.run("bolt-web-cli optimize full profiles -o whole");
        let [split, whole] = ["new", "whole"].map(|file| gdb(&sandbox, file, &SESSION));
        assert!(frames(&split)[0].starts_with("leaf (depth=4, seed=42) at ") && !split.contains("warning"), "{split}");
        assert_eq!(frames(&split), frames(&whole));
        assert_eq!(hits(&sandbox, "new", &["plain", "leaf", "Square::area"]), [3, 3, 2]);

        let symbols = |file| sandbox.run(&format!("nm --defined-only {file} | grep -o ' T .*' | sort"));
        assert_eq!(symbols("new.debug"), symbols("whole"));
        assert!(!sandbox.run("readelf -SsW new").contains("leaf"), "the program is still stripped");
        // readelf misses the interpreter's name in objcopy's debug files too.
        let complaints = "readelf -SWln new.debug 2>&1 >/dev/null | sed /interpreter/d";
        assert_eq!(sandbox.run(&format!("{complaints}; eu-unstrip new new.debug -o joined")), "");
        assert_verifies(&sandbox, "whole", "joined");
    }
}

#[test]
fn an_instrumented_program_gets_one_too() {
    let printed = gdb(&profiled("g++ -O2 -g", SPLIT), "counted", &SESSION);
    assert!(frames(&printed)[0].starts_with("leaf (depth=4, seed=42) at "), "{printed}");
}

#[test]
fn it_is_found_by_its_build_id_too() {
    let sandbox = profiled("g++ -O2 -g", SPLIT);
    sandbox.run("bolt-web-cli optimize old profiles -o new");
    let id = |file| Elf::parse(&sandbox.read(file)).unwrap().build_id().map(bolt_web_core::hex_digits).unwrap();
    assert!(id("new.debug") == id("new") && id("new") != id("old"));
    let id = id("new");
    sandbox.run(&format!("mkdir -p .build-id/{0}; mv new.debug .build-id/{0}/{1}.debug", &id[..2], &id[2..]));
    let printed = sandbox.run("gdb -nx -batch -iex \"set debug-file-directory $PWD\" -ex 'info line leaf' new");
    assert!(printed.contains("debugged.cpp"), "{printed}");
}

#[test]
fn it_lies_beside_the_file_that_a_link_leads_to() {
    let sandbox = profiled("g++ -O2 -g", SPLIT);
    sandbox.run("mkdir release; ln -s release/new current; bolt-web-cli optimize old profiles -o current");
    let printed = sandbox.run("gdb -nx -batch -ex 'info line leaf' current");
    assert!(printed.contains("debugged.cpp"), "{printed}");
}

#[test]
fn it_replaces_only_an_earlier_one() {
    let sandbox = profiled("g++ -O2 -g", SPLIT);
    sandbox.run("for again in 1 2; do bolt-web-cli optimize old profiles -o new; done; cp old.debug other.debug");
    assert!(sandbox.refusal("bolt-web-cli optimize old profiles -o other").contains("would replace other.debug"));
    assert!(!sandbox.path("other").exists() && sandbox.read("other.debug") == sandbox.read("old.debug"));
    let complaint = sandbox.refusal("cp counted program.debug; bolt-web-cli optimize old profiles -o program");
    assert!(complaint.contains("would replace program.debug"), "an output of that name is no debug file");
    assert!(sandbox.json("bolt-web-cli optimize old profiles -o /dev/null --json")["debug_file"].is_null());
    // Neither the outputs nor their debug files get in the way of a report on their folder.
    sandbox.run("cp profiles/* .; bolt-web-cli report old . | grep leaf");
}

#[test]
fn the_names_in_gnu_debugdata_go_to_the_copies() {
    let sandbox = profiled(
        "g++ -O2",
        "objcopy --only-keep-debug full mini; xz mini; objcopy --strip-all --add-section .gnu_debugdata=mini.xz full old",
    );
    sandbox.run("bolt-web-cli optimize old profiles -o new");
    let [old, counted, new] = ["old", "counted", "new"].map(|file| gdb(&sandbox, file, &SESSION));
    assert!(frames(&old)[0].starts_with("leaf(int, int)"), "{old}");
    assert_eq!((frames(&counted), frames(&new)), (frames(&old), frames(&old)));
}

#[test]
fn those_of_a_tree_go_to_a_folder_by_build_id() {
    let sandbox = profiled("g++ -O2 -g", SPLIT);
    let printed = sandbox.run("mkdir app; cp old old.debug app; bolt-web-cli optimize app profiles -o fast/");
    assert!(printed.ends_with("debug information: fast.debug\n"), "{printed}");
    let printed =
        sandbox.run("gdb -nx -batch -iex \"set debug-file-directory $PWD/fast.debug\" -ex 'info line leaf' fast/old");
    assert!(printed.contains("debugged.cpp"), "{printed}");
}

#[test]
fn a_private_debug_file_stays_private() {
    let modes = sandbox!().run(
        "echo 'int main() {}' | gcc -g -x c - -o prog; objcopy --only-keep-debug prog secret; strip prog
         chmod 755 prog; chmod 600 secret; bolt-web-cli instrument prog --debug-file secret -o out >/dev/null
         stat -c %a out out.debug",
    );
    assert_eq!(modes, "755\n600\n");
}
