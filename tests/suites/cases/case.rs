use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use bolt_web_tests::{Cpu, Sandbox, hex};

use crate::BUILDS;

const KEYS: [&str; 7] = ["calls", "arch", "flags", "exit", "library", "dynamic-only", "not"];

pub struct Build {
    pub name: &'static str,
    pub cpu: Cpu,
    pub compiler: &'static str,
    pub flags: &'static str,
    /// "optimize" and "coverage" must come after "edges", whose profile it uses.
    pub modes: &'static [&'static str],
}

pub struct Case {
    pub name: String,
    path: PathBuf,
    directives: HashMap<String, String>,
}

/// Status, stdout and stderr.
type Behaviour = (i32, String, String);

impl Case {
    pub fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).unwrap();
        let directives = directives(&text).unwrap_or_else(|fault| panic!("{}: {fault}", path.display()));
        Self { name: path.file_stem().unwrap().to_str().unwrap().into(), directives, path }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.directives.get(key).map(String::as_str)
    }

    fn is_cpp(&self) -> bool {
        self.path.extension().unwrap() == "cpp"
    }

    pub fn suits(&self, build: &Build) -> bool {
        let is_named = |names: &str| names.split(' ').any(|name| is_called(build.name, name));
        let is_ruled_out = self.get("dynamic-only").is_some() && build.flags.contains("static")
            || self.is_cpp() && build.compiler == "musl"
            || self.get("not").is_some_and(is_named);
        !is_ruled_out && self.get("arch").is_none_or(|names| names.contains(build.cpu.name()))
    }

    /// Builds into `old`, and returns the modules' names.
    fn compile(&self, sandbox: &Sandbox, build: &Build) -> Result<Vec<&str>, String> {
        let compiler = match (build.compiler, self.is_cpp()) {
            ("musl", _) => "musl-gcc".into(),
            ("clang", false) => "clang-19".into(),
            ("clang", true) => "clang++-19".into(),
            (_, is_cpp) => build.cpu.tool(if is_cpp { "g++" } else { "gcc" }),
        };
        let command = format!("{compiler} -O2 '{}' {}", self.path.display(), self.get("flags").unwrap_or(""));
        let (library, linked, modules) = match self.get("library") {
            None => (String::new(), "", vec!["prog"]),
            Some(how) => {
                let linked = if how.is_empty() { "./libcase.so" } else { "" };
                (
                    format!("{command} -DLIBRARY -shared -fPIC -Wl,--no-as-needed,-soname,./libcase.so -o libcase.so"),
                    linked,
                    vec!["prog", "libcase.so"],
                )
            }
        };
        shell(sandbox, &format!("mkdir old new; cd old\n{library}\n{command} {} -o prog {linked}", build.flags))?;
        Ok(modules)
    }

    pub fn run(&self, sandbox: &Sandbox, build: &Build) -> Result<(), String> {
        self.try_run(sandbox, build).map_err(|failure| format!("{}: {failure}", self.name))
    }

    fn try_run(&self, sandbox: &Sandbox, build: &Build) -> Result<(), String> {
        let modules = self.compile(sandbox, build)?;
        let behaviour = |folder: &str, mode: &str| -> Behaviour {
            let emulator = build.cpu.emulator();
            let output =
                sandbox.attempt(&format!("cd {folder}; BOLT_WEB_PROFILE_DIR=$PWD/../{mode} exec {emulator} ./prog"));
            let status = output.status.code().unwrap_or_else(|| -output.status.signal().unwrap());
            (status, String::from_utf8_lossy(&output.stdout).into(), String::from_utf8_lossy(&output.stderr).into())
        };
        let expected = behaviour("old", "none");
        if expected.0 != self.get("exit").map_or(0, |status| status.parse().unwrap()) {
            return Err(format!("the original gives {expected:?}"));
        }
        let symbols: Vec<_> = modules.iter().map(|module| sandbox.symbols(&format!("old/{module}"))).collect();
        if build.name.ends_with("stripped") {
            shell(sandbox, &format!("cd old; llvm-strip-19 --keep-section=.payload {}", modules.join(" ")))?;
        }

        for &mode in build.modes {
            if mode == "coverage" {
                shell(sandbox, "cp -a new counting")?;
            }
            for module in &modules {
                let rewrite = if mode == "optimize" {
                    format!("optimize old/{module} edges")
                } else {
                    format!("instrument old/{module} --mode {mode}")
                };
                shell(sandbox, &format!("bolt-web-cli {rewrite} -o new/{module}; bolt-web-cli check new/{module}"))?;
            }
            let found = behaviour("new", mode);
            if found != expected {
                return Err(format!("{mode}: {found:?}, where the original gives {expected:?}"));
            }
            if mode == "coverage" {
                // Timing can decide a branch, as when a signal comes early. A true difference shows in every pair of runs.
                let compare = || modules.iter().try_for_each(|module| crate::coverage::compare(sandbox, module));
                let again = |_| {
                    shell(sandbox, "rm -r edges coverage")?;
                    let _ = [behaviour("counting", "edges"), behaviour("new", mode)];
                    compare()
                };
                let source = std::fs::read_to_string(&self.path).unwrap();
                let is_timed = ["setitimer", "timer_create", "pthread_create", "clone(", "fork("]
                    .iter()
                    .any(|it| source.contains(it));
                (0..if is_timed { 8 } else { 0 }).fold(compare(), |outcome, _| outcome.or_else(again))?;
            } else if mode != "optimize" {
                self.compare_counts(sandbox, mode, &modules, &symbols)
                    .map_err(|failure| format!("{mode}: {failure}"))?;
            }
        }
        Ok(())
    }

    fn compare_counts(
        &self,
        sandbox: &Sandbox,
        mode: &str,
        modules: &[&str],
        symbols: &[HashMap<String, u64>],
    ) -> Result<(), String> {
        let reports: Vec<_> = modules
            .iter()
            .map(|module| sandbox.json(&format!("bolt-web-cli report old/{module} {mode} --format json")))
            .collect();
        if let Some(report) = reports.iter().find(|report| report["warnings"].to_string().contains("damaged")) {
            return Err(format!("a sound profile is doubted: {}", report["warnings"]));
        }
        for (name, wanted) in self.get("calls").unwrap().split(' ').map(|pair| pair.split_once('=').unwrap()) {
            let counts = reports.iter().zip(symbols).filter_map(|(report, symbols)| {
                let address = *symbols.get(name)?;
                let function = report["functions"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|function| hex(&function["address"]) == address);
                Some(function.and_then(|function| function["calls"].as_u64()))
            });
            match counts.sum::<Option<u64>>() {
                None if wanted.ends_with('?') => {}
                Some(calls) if calls.to_string() == wanted.trim_end_matches('?') => {}
                calls => return Err(format!("{name} was called {wanted} times, not {calls:?}")),
            }
        }
        Ok(())
    }
}

/// Reads the comment at the top of a case. A line that is one word, or starts with a word and a colon, is a directive;
/// so is every line after the first directive. The others describe the case.
fn directives(text: &str) -> Result<HashMap<String, String>, String> {
    let lines = text.lines().map_while(|line| line.strip_prefix("//")).map(str::trim);
    let pairs = lines.map(|line| line.split_once(':').unwrap_or((line, "")));
    let is_prose =
        |&(key, _): &(&str, &str)| key.contains([' ', '.']) && !KEYS.contains(&key.split(' ').next().unwrap());
    let mut directives = HashMap::new();
    for (key, value) in pairs.skip_while(is_prose).map(|(key, value)| (key, value.trim())) {
        let is_known = |word: &str| match key {
            "arch" => Cpu::ALL.iter().any(|cpu| cpu.name() == word),
            "not" => BUILDS.iter().any(|build| is_called(build, word)),
            "library" => word == "dlopen",
            _ => key != "dynamic-only",
        };
        if !KEYS.contains(&key) || directives.insert(key.into(), value.into()).is_some() {
            return Err(format!("`{key}` is no directive, or comes twice"));
        } else if let Some(word) = value.split_whitespace().find(|word| !is_known(word)) {
            return Err(format!("`{key}` cannot be `{word}`"));
        }
    }
    Ok(directives)
}

/// `not: musl-static` names a build by how its name ends.
fn is_called(build: &str, name: &str) -> bool {
    build.ends_with(&name.replace('-', "_"))
}

#[test]
fn a_misspelt_directive_is_rejected() {
    let read = |lines: &str| directives(&format!("// What it shows: two\n// lines.\n{lines}\nint x;\n// exit: 1"));
    let expected = [("arch", "x86_64 riscv64"), ("library", ""), ("not", "musl-static")];
    assert_eq!(
        read("// arch: x86_64 riscv64\n// library\n// not: musl-static"),
        Ok(expected.map(|(key, value)| (key.into(), value.into())).into())
    );
    for (lines, culprit) in [
        ("// flag: -Os", "`flag`"),
        ("// dynamic_only", "`dynamic_only`"),
        ("// flags -Os", "`flags -Os`"),
        ("// calls: f=1\n// dynamic only", "`dynamic only`"),
        ("// exit: 1\n// exit: 2", "twice"),
        ("// arch: x86-64", "`x86-64`"),
        ("// not: musl-statik", "`musl-statik`"),
        ("// library: dlopened", "`dlopened`"),
    ] {
        assert!(read(lines).is_err_and(|fault| fault.contains(culprit)), "{lines}");
    }
}

fn shell(sandbox: &Sandbox, script: &str) -> Result<(), String> {
    let output = sandbox.attempt(script);
    let text = [output.stdout, output.stderr].concat();
    if output.status.success() { Ok(()) } else { Err(format!("{script}: {}", String::from_utf8_lossy(&text))) }
}
