//! Optimised programs behave as before, are laid out as their profile asks, and can still be debugged.

mod behaviour;
mod debugging;
mod inference;
mod layout;
mod origins;
mod profiles;
mod releases;
mod transfers;

use bolt_web_tests::{Cpu, Sandbox, sandbox};
use serde_json::Value;

const SOURCE: &str = "$TESTS/suites/optimize/fixtures/parcels.cpp";
/// The run that is profiled. It has no odd parcel, throws nothing and uses one carrier.
const TRAINING: &str = "2000 0";

/// Builds the fixture as `old`, and profiles it in `mode`.
fn profiled(cpu: Cpu, build: &str, mode: &str) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.run(&format!(
        "{build} {SOURCE} -o old
         bolt-web-cli instrument old -o counted --mode {mode}
         {} ./counted {TRAINING}",
        cpu.emulator()
    ));
    sandbox
}

/// Writes `new`, and returns what the command says of it.
#[track_caller]
fn optimize(sandbox: &Sandbox, profiles: &str) -> Value {
    sandbox.json(&format!("bolt-web-cli optimize old {profiles} -o new --json"))
}

/// Runs both programs on the profiled input, and on inputs that take the other paths.
#[track_caller]
fn assert_same_behaviour(sandbox: &Sandbox, cpu: Cpu) {
    for arguments in [TRAINING, "9 1", "9 2"] {
        let [old, new] = ["old", "new"].map(|file| sandbox.run(&format!("{} ./{file} {arguments}", cpu.emulator())));
        assert_eq!(new, old, "{cpu:?} {arguments}");
    }
}

#[track_caller]
fn has_moved(result: &Value, name: &str) -> bool {
    let function = result["functions"].as_array().unwrap().iter().find(|function| function["name"] == name);
    function.unwrap()["skipped"].is_null()
}

fn disassembly(sandbox: &Sandbox, function: &str) -> String {
    sandbox.run(&format!("llvm-objdump-19 --no-show-raw-insn --disassemble-symbols={function} new"))
}
