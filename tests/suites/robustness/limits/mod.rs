//! Small files that ask for enormous work. Each is refused at once, or costs little.

mod code;
mod debug;
mod headers;
mod profiles;
mod relocations;
mod unwind;

use bolt_web_tests::{Sandbox, sandbox};

use crate::draft::SAMPLE;

const INSTRUMENT: &str = "instrument file -o out";
const REPORT: &str = "report file profile --format lcov";
const LISTINGS: [&str; 3] = ["inspect file --json --symbols", "relocs file --summary", "check file"];

/// A sandbox that holds `file`, and the sample `program`.
struct Trial(Sandbox);

impl Trial {
    fn new(file: impl AsRef<[u8]>) -> Self {
        let sandbox = sandbox!();
        sandbox.write("file", file);
        sandbox.run(&format!("cp {SAMPLE} program"));
        Self(sandbox)
    }

    /// The status and the complaints. The limit is on CPU time, which a busy machine does not stretch.
    #[track_caller]
    fn within(&self, seconds: u32, command: &str) -> (i32, String) {
        let limits = format!("ulimit -v 1000000; ulimit -t {seconds}; ulimit -f 200000; export RAYON_NUM_THREADS=2");
        let output = self.0.attempt(&format!("{limits}; bolt-web-cli {command} > said"));
        let said = [output.stderr, self.0.read("said").into_iter().take(2000).collect()].concat();
        let said = String::from_utf8_lossy(&said).into_owned();
        let status = output.status.code().filter(|status| (0..=1).contains(status));
        (status.unwrap_or_else(|| panic!("{command}: {}\n{said}", output.status)), said)
    }

    #[track_caller]
    fn refuses(&self, command: &str, cause: &str) -> &Self {
        let (status, said) = self.within(1, command);
        assert!(status == 1 && said.contains(cause) && !self.0.path("out").exists(), "{command}\n{said}");
        self
    }

    #[track_caller]
    fn succeeds(&self, command: &str, remark: &str) -> &Self {
        let (status, said) = self.within(5, command);
        assert!(status == 0 && said.contains(remark), "{command}\n{said}");
        self
    }

    #[track_caller]
    fn never_opens(&self, cause: &str) {
        for command in LISTINGS.iter().chain(&[INSTRUMENT]) {
            self.refuses(command, cause);
        }
    }

    /// Every command ends soon, whatever it makes of the file.
    #[track_caller]
    fn costs_little(&self) -> &Self {
        for command in LISTINGS.iter().chain(&[INSTRUMENT]) {
            self.within(5, command);
        }
        self
    }
}

#[test]
fn many_threads_fit_under_the_cap_and_too_little_memory_is_a_refusal() {
    let (sandbox, command) = (sandbox!(), "bolt-web-cli instrument /usr/bin/perl -o out");
    sandbox.run(&format!("ulimit -v 1000000; RAYON_NUM_THREADS=64 {command}; rm out"));
    let said = sandbox.refusal(&format!("ulimit -v 90000; RAYON_NUM_THREADS=1 {command}"));
    assert!(said.contains("not enough memory") && !sandbox.path("out").exists(), "{said}");
}
