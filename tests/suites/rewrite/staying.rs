//! What must stay in place does, and no more.

use bolt_web_tests::sandbox;

#[test]
fn a_fragment_that_starts_with_a_no_op_moves() {
    let listing =
        sandbox!().json("gcc -O2 -s $TESTS/cases/x86_cold_no_op.c -o old; bolt-web-cli instrument old -o new --json");
    assert_eq!(listing["skipped_functions"], 0);
}

#[test]
fn a_stripped_rust_program_captures_as_many_frames() {
    let sandbox = sandbox!();
    let main = r#"fn main() { println!("{}{}", Backtrace::force_capture(), Backtrace::capture()) }"#;
    sandbox.write("main.rs", format!("use std::backtrace::Backtrace; {main}"));
    let expected = sandbox.run("rustc -C strip=symbols main.rs -o old; RUST_BACKTRACE=1 ./old");
    assert_eq!(sandbox.run("bolt-web-cli instrument old -o new >&2; RUST_BACKTRACE=1 ./new"), expected);
}
