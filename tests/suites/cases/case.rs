use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use bolt_web_tests::{Cpu, Sandbox, hex};

pub struct Build {
    pub name: &'static str,
    pub cpu: Cpu,
    pub compiler: &'static str,
    pub flags: &'static str,
    /// "optimize" must come after "edges", whose profile it uses.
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
        let lines = text.lines().map_while(|line| line.strip_prefix("// "));
        let directives = lines
            .map(|line| line.split_once(": ").unwrap_or((line, "")))
            .map(|(key, value)| (key.into(), value.into()));
        Self { name: path.file_stem().unwrap().to_str().unwrap().into(), directives: directives.collect(), path }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.directives.get(key).map(String::as_str)
    }

    fn is_cpp(&self) -> bool {
        self.path.extension().unwrap() == "cpp"
    }

    pub fn suits(&self, build: &Build) -> bool {
        let is_named = |names: &str| names.split(' ').any(|name| build.name.ends_with(&name.replace('-', "_")));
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
            if mode != "optimize" {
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

fn shell(sandbox: &Sandbox, script: &str) -> Result<(), String> {
    let output = sandbox.attempt(script);
    let text = [output.stdout, output.stderr].concat();
    if output.status.success() { Ok(()) } else { Err(format!("{script}: {}", String::from_utf8_lossy(&text))) }
}
