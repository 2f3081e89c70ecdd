//! Changing a program: every edit is made, and the result is run.

mod assumptions;
mod logging;
mod own_code;
mod refusals;
mod simple;
mod stock;
mod together;

use bolt_web_tests::{Cpu, Sandbox, sandbox};
use rayon::prelude::*;
use serde_json::Value;

const PROGRAMS: &str = "$TESTS/suites/change/programs";
const SHIPPED: &str = "$TESTS/../crates/runtime/change";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Pie,
    Fixed,
    Static,
    Library,
}

/// A file to change, which is `original`. What runs is its copy `subject`.
struct Build {
    sandbox: Sandbox,
    cpu: Cpu,
    kind: Kind,
}

/// Runs `test` on `source` as every kind of file for every CPU.
fn on_every_build(source: &str, test: impl Fn(&Build) + Sync) {
    let kinds = [Kind::Pie, Kind::Fixed, Kind::Static, Kind::Library];
    Cpu::ALL.into_par_iter().for_each(|cpu| {
        let object = compile(cpu, source);
        kinds.into_par_iter().for_each(|kind| test(&Build::link(cpu, kind, source, &object)));
    });
}

fn compile(cpu: Cpu, source: &str) -> [Vec<u8>; 2] {
    let sandbox = sandbox!();
    let compiler = format!("{} -O2 -fPIC -fno-semantic-interposition -funwind-tables -c", cpu.tool("gcc"));
    sandbox.run(&format!("{compiler} {PROGRAMS}/{source} -o subject.o; {compiler} {PROGRAMS}/main.c"));
    ["subject.o", "main.o"].map(|name| sandbox.read(name))
}

impl Build {
    fn new(cpu: Cpu, kind: Kind, source: &str) -> Self {
        Self::link(cpu, kind, source, &compile(cpu, source))
    }

    fn link(cpu: Cpu, kind: Kind, source: &str, [subject, main]: &[Vec<u8>; 2]) -> Self {
        let (sandbox, linker) = (sandbox!(), cpu.tool(if source.ends_with(".cpp") { "g++" } else { "gcc" }));
        sandbox.write("subject.o", subject);
        sandbox.write("main.o", main);
        sandbox.run(&match kind {
            Kind::Pie => format!("{linker} -pie main.o subject.o -o subject"),
            Kind::Fixed => format!("{linker} -no-pie main.o subject.o -o subject"),
            // Added code can use only what the program has.
            Kind::Static => format!("{linker} -static -u fopen -u snprintf -u fprintf main.o subject.o -o subject"),
            Kind::Library => format!("{linker} -shared subject.o -o subject; {linker} main.o ./subject -o program"),
        });
        sandbox.run("cp subject original");
        Self { sandbox, cpu, kind }
    }

    /// Compiles `source` to `hook.o`, as a user would.
    fn hook(&self, source: &str, flags: &str) {
        self.sandbox.run(&format!("{} -O2 -c -I {SHIPPED} {flags} {source} -o hook.o", self.cpu.tool("gcc")));
    }

    /// Gives the notes.
    #[track_caller]
    fn patch(&self, edits: Value) -> String {
        self.sandbox.write("edits.json", edits.to_string());
        self.sandbox.run("bolt-web-cli patch original edits.json -o subject 2>&1; bolt-web-cli check subject >&2")
    }

    #[track_caller]
    fn refusal(&self, edits: Value) -> String {
        self.sandbox.write("edits.json", edits.to_string());
        let complaint = self.sandbox.refusal("bolt-web-cli patch original edits.json -o refused");
        assert!(!self.sandbox.path("refused").exists());
        complaint
    }

    fn command(&self, scene: &str) -> String {
        format!("{} ./{} {scene}", self.cpu.emulator(), if self.kind == Kind::Library { "program" } else { "subject" })
    }

    /// Gives stdout and stderr.
    #[track_caller]
    fn run(&self, scene: &str) -> (String, String) {
        let output = self.sandbox.attempt(&self.command(scene));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{:?} {:?} {scene}: {}\n{stdout}{stderr}", self.cpu, self.kind, output.status);
        (stdout, stderr)
    }

    #[track_caller]
    fn expect(&self, scene: &str, stdout: &str, stderr: &str) {
        assert_eq!(self.run(scene), (stdout.into(), stderr.into()), "{:?} {:?} {scene}", self.cpu, self.kind);
    }

    fn address(&self, symbol: &str) -> u64 {
        self.sandbox.symbols("original")[symbol]
    }

    /// The address and text of each instruction of a function, as objdump reads them.
    fn instructions(&self, function: &str) -> Vec<(String, String)> {
        let objdump = self.cpu.tool("objdump");
        let listing = self.sandbox.run(&format!("{objdump} --no-show-raw-insn --disassemble={function} original"));
        let lines = listing.lines().filter_map(|line| line.trim().split_once(":\t"));
        lines.map(|(address, text)| (format!("0x{address}"), text.to_owned())).collect()
    }
}
