//! Names and hints for files that have no symbols, and the debug files that do have them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use bolt_web_tests::{Cpu, Sandbox, calls, hex, sandbox};
use serde_json::Value;

use crate::{FIXTURES, assert_has, function, profiled};

/// The address of each function that `inspect` lists under `name`.
fn addresses(listing: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<u64> {
    let functions = listing["functions"].as_array().unwrap().iter();
    functions.filter(|it| is_wanted(it["name"].as_str().unwrap())).map(|it| hex(&it["position"])).collect()
}

#[test]
fn main_and_the_start_up_functions_are_named() {
    let sandbox = sandbox!();
    let kinds = ["-fPIE -pie", "-fno-pie -no-pie", "-static"];
    let builds = Cpu::ALL.into_iter().flat_map(|cpu| kinds.map(|kind| (cpu, format!("{} {kind}", cpu.tool("gcc")))));
    let others = ["musl-gcc", "musl-gcc -static", "gcc -static-pie"].map(|build| (Cpu::X86_64, build.to_owned()));
    for (cpu, build) in builds.chain(others) {
        sandbox.run(&format!("{build} -O2 {FIXTURES}/orchard.c -o twin; {} twin -o prog", cpu.tool("strip")));
        let (symbols, listing) =
            (sandbox.symbols("twin"), sandbox.json("bolt-web-cli inspect prog --functions --json"));
        for name in ["main", "_start"] {
            assert_eq!(addresses(&listing, |it| it == name), [symbols[name]], "{build}: {name}");
        }
        let constructors = addresses(&listing, |name| name.starts_with("init_array_"));
        assert!(constructors.contains(&symbols["frame_dummy"]), "{build}");
    }
}

#[test]
fn resolvers_and_their_variants_are_named_after_the_ifunc() {
    let sandbox = sandbox!();
    sandbox.write(
        "choose.c",
        "int is_fast;
         static int slow(int x) { return x + x; }
         static int fast(int x) { return x << 2; }
         static void *choose(void) { return is_fast ? fast : slow; }
         int scale(int) __attribute__((ifunc(\"choose\")));",
    );
    for cpu in [Cpu::X86_64, Cpu::AArch64] {
        sandbox.run(&format!("{} -O2 -shared -fPIC choose.c -o twin; llvm-strip-19 twin -o lib", cpu.tool("gcc")));
        let (symbols, listing) = (sandbox.symbols("twin"), sandbox.json("bolt-web-cli inspect lib --functions --json"));
        assert_eq!(addresses(&listing, |name| name == "scale.resolver"), [symbols["choose"]]);
        assert_eq!(addresses(&listing, |name| name.starts_with("scale.variant")), [symbols["slow"], symbols["fast"]]);
    }
}

#[test]
fn a_hint_gives_a_string_an_import_or_a_caller_and_is_searched() {
    let sandbox = sandbox!();
    sandbox.write(
        "hints.c",
        r#"#include <stdio.h>
           #include <stdlib.h>
           #include <unistd.h>
           #define KEPT static __attribute__((noipa))
           volatile int sink;
           KEPT void greet(void) { printf("%d: %s\n", sink, "good \033[2Jday"); puts("opening the gate"); }
           KEPT void identify(void) { sink = getpid(); }
           KEPT void leaf(void) { for (int i = 0; i < 99; i++) sink++; }
           KEPT void branch(void) { leaf(); sink--; }
           KEPT int compare(const void *one, const void *other) { return *(char *)one - *(char *)other; }
           int main(int argc, char **argv) { greet(); identify(); branch(); qsort(argv[0], 3, 1, compare); }"#,
    );
    for cpu in Cpu::ALL {
        sandbox.run(&format!(
            "{} -O2 hints.c -o twin; llvm-strip-19 twin -o prog; rm -rf profiles
             bolt-web-cli instrument prog -o counting; {} ./counting",
            cpu.tool("gcc"),
            cpu.emulator()
        ));
        let (symbols, report) = (sandbox.symbols("twin"), sandbox.report("prog"));
        let unnamed = |name: &str| format!("sub_{:x}", symbols[name]);
        let hints =
            ["greet", "identify", "branch", "leaf", "compare"].map(|it| &function(&report, &unnamed(it))["hint"]);
        assert_eq!(
            hints,
            ["\"opening the gate\"", "calls getpid", "called by main", "under main", "passed on by main"]
        );
        assert!(function(&report, "main")["hint"].is_null() && function(&report, "_start")["symbol"].is_null());
        let found = sandbox.run("bolt-web-cli report prog profiles --function GATE");
        assert_has(&found, &format!("{}  (hint: \"opening the gate\")", unnamed("greet")));
        assert_has(&found, "\nFor names, install the debug package of prog");
        assert_has(&sandbox.run("bolt-web-cli inspect prog --functions"), "(hint: calls getpid)");
    }
    assert!(!sandbox.run("bolt-web-cli report twin profiles").contains("For names"));
}

#[test]
fn the_hottest_functions_of_stock_programs_have_hints() {
    let sandbox = sandbox!();
    for command in ["ls -lR /usr/include/linux", "gzip -c /usr/bin/ls", "tar cf - -C /usr/include linux"] {
        let (name, arguments) = command.split_once(' ').unwrap();
        sandbox.run(&format!("bolt-web-cli instrument /usr/bin/{name} -o {name}; ./{name} {arguments} > output"));
        let report = sandbox.report(&format!("/usr/bin/{name} --debug-dir none"));
        assert_eq!(calls(&report, "main"), Some(1));
        let functions = report["functions"].as_array().unwrap().iter();
        let unnamed = functions.filter(|it| it["name"].as_str().unwrap().starts_with("sub_")).take(10);
        assert!(unnamed.filter(|it| it["hint"].is_string()).count() >= 8, "{name}");
    }
}

const SPLIT: &str = "gcc -O2 -g $F/orchard.c -o prog; mkdir store; objcopy --only-keep-debug prog store/prog.debug
    llvm-objcopy-19 --strip-all --keep-section='.debug*' prog dwarf-only; strip prog";

#[test]
fn every_command_takes_and_prints_the_names_in_a_debug_file() {
    let sandbox = profiled(SPLIT);
    sandbox.run(
        r"place=installed/.build-id/$(readelf -n prog | sed -n 's|.*Build ID: \(..\)|\1/|p').debug
          mkdir -p ${place%/*} tree; cp store/prog.debug $place; cp prog tree",
    );
    for option in ["--debug-file store/prog.debug", "--debug-file dwarf-only", "--debug-dir installed"] {
        let is_skipped = |listing: &Value| ["pear", "apple"].map(|it| function(listing, it)["skipped"].is_string());
        let listing = sandbox.json(&format!("bolt-web-cli instrument prog -o out --json --only pear {option}"));
        assert_eq!(is_skipped(&listing), [false, true]);
        let tree =
            sandbox.json(&format!("rm -rf copy; bolt-web-cli instrument tree -o copy --json --skip pear {option}"));
        assert_eq!(is_skipped(&tree["modules"][0]), [true, false]);
        let optimised =
            sandbox.json(&format!("bolt-web-cli optimize prog profiles -o out --json --skip pear {option}"));
        assert!(is_skipped(&optimised)[0]);
        sandbox.run(&format!("bolt-web-cli run --only pear --format json -o run.json {option} -- ./prog"));
        let report = sandbox.json("cat run.json");
        assert_eq!((calls(&report, "pear"), calls(&report, "apple")), (Some(30), None));
        for question in ["--functions", "--disassemble pear", "--references pear", "--locate pear"] {
            assert_has(&sandbox.run(&format!("bolt-web-cli inspect prog {question} {option}")), "pear");
        }
    }
    let logged = sandbox.run(
        r#"echo '[{"op": "log-calls", "function": "main"}, {"op": "log-calls", "function": "pear"}]' > edits.json
           bolt-web-cli patch prog edits.json --debug-file store/prog.debug -o out; ./out 2>&1"#,
    );
    assert_eq!((logged.matches("main(").count(), logged.matches("pear(").count()), (1, 30));
    assert_has(&sandbox.run("bolt-web-cli relocs prog --debug-file store/prog.debug"), "frame_dummy");
    let listing = sandbox.json("bolt-web-cli instrument prog -o out --json --only main");
    assert!(function(&listing, "main")["skipped"].is_null());
    let complaint = sandbox.refusal("bolt-web-cli instrument prog -o dwarf-only --debug-file dwarf-only");
    assert_has(&complaint, "would replace the input");
}

#[test]
fn a_debug_link_with_the_programs_own_name_leads_past_the_program() {
    for strip in ["--strip-all", "--strip-debug"] {
        let sandbox = profiled(&format!(
            "gcc -O2 -g $F/orchard.c -o full; mkdir .debug; objcopy --only-keep-debug full .debug/prog
             objcopy {strip} --add-gnu-debuglink=.debug/prog full prog"
        ));
        assert_has(&sandbox.run("bolt-web-cli report prog profiles --format lcov"), "FNDA:30,pear");
    }
}

#[test]
fn a_stripped_copy_is_no_debug_file() {
    let sandbox = profiled(SPLIT);
    let complaint = sandbox.refusal("cp prog copy; bolt-web-cli report prog profiles --debug-file copy");
    assert_has(&complaint, "copy: this is no debug file");
}

/// elfutils' own, with the files in `store`.
struct Server(Child, u16);

impl Server {
    fn start(sandbox: &Sandbox, path: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("debuginfod");
        command.args(["-d", ":memory:", "-p", &port.to_string(), "-F"]).arg(sandbox.path("store"));
        let child = command.env_remove("DEBUGINFOD_URLS").stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let server = Self(child.unwrap(), port);
        let has_file = || -> std::io::Result<bool> {
            let (mut stream, mut status) = (TcpStream::connect(("127.0.0.1", port))?, [0; 12]);
            write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
            stream.read_exact(&mut status).map(|()| status.ends_with(b"200"))
        };
        let wait = || std::thread::sleep(std::time::Duration::from_millis(100));
        assert!((0..1200).inspect(|_| wait()).any(|_| has_file().unwrap_or(false)), "debuginfod did not start");
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn debuginfod_is_asked_only_with_the_option_and_fills_the_shared_cache() {
    let sandbox = profiled(SPLIT);
    let id = sandbox.run("readelf -n prog | sed -n 's|.*Build ID: ||p'").trim().to_owned();
    let report = |port: u16, option: &str| {
        let variables = format!("DEBUGINFOD_CACHE_PATH=cache DEBUGINFOD_URLS=http://127.0.0.1:{port}/");
        sandbox.run(&format!("{variables} bolt-web-cli report prog profiles {option} 2>&1"))
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    assert!(!report(port, "").contains("pear"));
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "it connected unasked");
    assert_has(&sandbox.refusal("DEBUGINFOD_URLS= bolt-web-cli report prog profiles --debuginfod"), "DEBUGINFOD_URLS");

    listener.set_nonblocking(false).unwrap();
    for answer in
        ["200 OK\r\nContent-Length: 4\r\n\r\ntext", "200 OK\r\nContent-Length: 999\r\n\r\n\x7fELF", "404 No\r\n\r\n"]
    {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut stream = listener.accept().unwrap().0;
                let _ = (stream.read(&mut [0; 4096]), write!(stream, "HTTP/1.1 {answer}"));
            });
            assert_has(&report(port, "--debuginfod"), "warning: no server gave the debug file of prog");
        });
        assert!(!sandbox.path(&format!("cache/{id}/debuginfo")).exists());
    }

    let server = Server::start(&sandbox, &format!("/buildid/{id}/debuginfo"));
    assert_has(&report(server.1, "--debuginfod"), "pear");
    drop(server);
    assert_eq!(sandbox.read(&format!("cache/{id}/debuginfo")), sandbox.read("store/prog.debug"));
    assert_has(&report(port, ""), "pear");
}
