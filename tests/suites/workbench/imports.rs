//! The version that an added import binds to.

use bolt_web_core::workbench::{Edit, Workbench};
use bolt_web_tests::{Cpu, Sandbox, sandbox};
use serde_json::{Value, json};

use crate::fixtures::patch;

fn redirect_to(symbol: &str) -> Value {
    json!([{"op": "add-import", "symbol": symbol}, {"op": "redirect-import", "from": "fake", "to": symbol}])
}

/// Builds `program`, which prints what `fake(".", 0)` returns, and needs a library with two versions of `answer`.
fn build(sandbox: &Sandbox, flags: &str) {
    sandbox.write(
        "main.c",
        r#"int puts(const char *); char *fake(const char *, char *);
        int main(void) { char *got = fake(".", 0); puts(got ? got : "NULL"); }"#,
    );
    sandbox.write(
        "lib.c",
        r#"char *fake(void) { return "fake"; }
        __attribute__((symver("answer@V1"))) char *old(void) { return "old"; }
        __attribute__((symver("answer@@V2"))) char *new(void) { return "new"; }"#,
    );
    sandbox.write("versions", "V1 { global: answer; }; V2 { global: answer; } V1;");
    sandbox.run("mkdir -p lib; gcc -shared -fPIC lib.c -Wl,--version-script=versions -o lib/libv.so");
    sandbox.run(&format!("gcc {flags} main.c -Llib -lv '-Wl,-rpath,$ORIGIN/lib' -o program"));
}

#[test]
fn an_import_binds_the_default_version_or_the_one_named() {
    let sandbox = sandbox!();
    for flags in ["", "-fuse-ld=lld -B/usr/lib/llvm-19/bin"] {
        build(&sandbox, flags);
        let here = sandbox.run("pwd -P");
        for (symbol, printed) in [
            ("realpath", &*here),
            ("realpath@GLIBC_2.2.5", "NULL\n"),
            ("realpath@@GLIBC_2.3", &here),
            ("answer", "new\n"),
            ("answer@V1", "old\n"),
        ] {
            patch(&sandbox, "program", redirect_to(symbol));
            assert_eq!(sandbox.run("./out"), printed, "{symbol}");
            assert_eq!(sandbox.run("{ readelf -aW out; llvm-readobj-19 -V out; } 2>&1 >/dev/null"), "");
        }
    }
    sandbox.write("edits.json", redirect_to("answer@V3").to_string());
    assert!(sandbox.refusal("bolt-web-cli patch program edits.json -o out").contains("defines answer@V3"));
}

#[test]
fn a_file_without_versions_gains_their_tables() {
    let sandbox = sandbox!();
    build(&sandbox, "");
    sandbox.write("relay.c", "char *fake(void); char *relay(void) { return fake(); }");
    sandbox.run("gcc -shared -fPIC -nostdlib relay.c -Llib -lv '-Wl,-rpath,$ORIGIN/lib' -o relay.so");
    sandbox.run("gcc -Dfake=relay main.c ./relay.so -o user");
    patch(&sandbox, "relay.so", redirect_to("answer"));
    assert_eq!(sandbox.run("cp out relay.so; readelf -aW out 2>&1 >/dev/null; ./user"), "new\n");
}

/// The page has no libraries, and must write what the command line does.
#[test]
fn glibcs_defaults_are_known_without_its_files() {
    let sandbox = sandbox!();
    for cpu in Cpu::ALL {
        let gcc = cpu.tool("gcc");
        sandbox.run(&format!("echo 'int main(){{}}' | {gcc} -xc - -Wl,--no-as-needed -lm -o program"));
        let (mut bare, mut supplied) = [(); 2].map(|()| Workbench::open(sandbox.read("program")).unwrap()).into();
        let mut edits = Vec::new();
        for name in ["libc.so.6", "libm.so.6"] {
            let path = sandbox.run(&format!("{gcc} -print-file-name={name}"));
            Workbench::add_library(&mut supplied, name.into(), std::fs::read(path.trim()).unwrap());
            let twice = sandbox.run(&format!("llvm-nm-19 -DUj {} | cut -d@ -f1 | sort | uniq -d", path.trim()));
            edits.extend(twice.lines().map(|symbol| Edit::AddImport { symbol: symbol.into(), weak: false }));
        }
        let notes = Workbench::set_edits(&mut bare, edits.clone()).unwrap().notes;
        assert!(notes.iter().any(|note| note.starts_with("pthread_kill needs version GLIBC_2.34")));
        assert_eq!(notes, supplied.set_edits(edits).unwrap().notes, "{cpu:?}");
        assert!(bare.patched().unwrap() == supplied.patched().unwrap());
    }
}
