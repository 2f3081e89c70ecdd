//! What the suites share: a scratch folder in which to build, rewrite and run programs.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Makes a [`Sandbox`] that drives the CLI built for the calling suite.
#[macro_export]
macro_rules! sandbox {
    () => {
        $crate::Sandbox::new(env!("CARGO_BIN_EXE_cli-under-test"))
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    AArch64,
    RiscV64,
}

impl Cpu {
    pub const ALL: [Cpu; 3] = [Cpu::X86_64, Cpu::AArch64, Cpu::RiscV64];

    pub fn name(self) -> &'static str {
        match self {
            Cpu::X86_64 => "x86_64",
            Cpu::AArch64 => "aarch64",
            Cpu::RiscV64 => "riscv64",
        }
    }

    /// The GNU tool, such as `gcc` or `strip`, for this CPU.
    pub fn tool(self, tool: &str) -> String {
        format!("{}-linux-gnu-{tool}", self.name())
    }

    /// What to put before a program on a command line to run it.
    pub fn emulator(self) -> String {
        match self {
            Cpu::X86_64 => String::new(),
            _ => format!("qemu-{0} -L /usr/{0}-linux-gnu", self.name()),
        }
    }
}

/// Scripts run in the sandbox's folder, with `bolt-web-cli` on the path, `$TESTS` naming this
/// package's folder, and profiles going to `profiles`.
pub struct Sandbox {
    folder: TempDir,
    /// For `run`. All sandboxes share it, so that libc is instrumented once.
    cache: PathBuf,
}

impl Sandbox {
    pub fn new(cli: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("bolt-web-").tempdir().unwrap();
        fs::create_dir(folder.path().join(".bin")).unwrap();
        std::os::unix::fs::symlink(cli, folder.path().join(".bin/bolt-web-cli")).unwrap();
        Self { folder, cache: Path::new(cli).with_file_name("test-cache") }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs a shell script, whatever its status. A hung one is killed.
    pub fn attempt(&self, script: &str) -> Output {
        Command::new("timeout")
            .args(["-k", "5", "600", "sh", "-ec", &format!("ulimit -c 0\n{script}")])
            .current_dir(self.folder.path())
            .env("PATH", format!("{}:{}", self.path(".bin").display(), std::env::var("PATH").unwrap()))
            .env("TESTS", tests_folder())
            .env("BOLT_WEB_PROFILE_DIR", self.path("profiles"))
            .env("XDG_CACHE_HOME", &self.cache)
            .env("BOLT_WEB_CACHE_MB", "1024")
            .env_remove("LD_LIBRARY_PATH")
            .stdin(Stdio::null())
            .output()
            .unwrap()
    }

    /// Runs a shell script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self.attempt(script);
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(
            output.status.success(),
            "{script}\n{}\n{stdout}{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        stdout
    }

    /// Runs a script that must end with status 1, and returns its complaint.
    #[track_caller]
    pub fn refusal(&self, script: &str) -> String {
        let output = self.attempt(script);
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(1), "{script}\n{stderr}");
        stderr
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.run(script)).unwrap()
    }

    /// The address of each symbol of `file`. A global wins over a local of the same name.
    pub fn symbols(&self, file: &str) -> HashMap<String, u64> {
        let listing = self.run(&format!("llvm-nm-19 --defined-only {file}"));
        let mut rows: Vec<Vec<&str>> = listing.lines().map(|line| line.split_whitespace().collect()).collect();
        rows.retain(|row| row.len() == 3);
        rows.sort_by_key(|row| row[1].chars().all(char::is_uppercase));
        rows.iter().map(|row| (row[2].to_owned(), u64::from_str_radix(row[0], 16).unwrap())).collect()
    }

    /// The JSON report on `file` from the sandbox's profiles.
    #[track_caller]
    pub fn report(&self, file: &str) -> Value {
        self.json(&format!("bolt-web-cli report {file} profiles --format json"))
    }
}

pub fn tests_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The number in a JSON hex string.
#[track_caller]
pub fn hex(value: &Value) -> u64 {
    u64::from_str_radix(value.as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

/// How often a report says that the named function was called, or `None` if it does not know.
#[track_caller]
pub fn calls(report: &Value, name: &str) -> Option<u64> {
    let function = report["functions"].as_array().unwrap().iter().find(|function| function["name"] == name);
    function.unwrap_or_else(|| panic!("the report has no {name}"))["calls"].as_u64()
}
