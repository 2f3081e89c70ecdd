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

#[test]
fn v8s_built_ins_are_found_with_no_symbols_and_all_else_moves() {
    let sandbox = sandbox!();
    let instrumented = |flags: &str| {
        let listing = sandbox.json(&format!(
            "gcc -O2 -s -fno-asynchronous-unwind-tables -I$TESTS/cases {flags} $TESTS/suites/rewrite/built_ins.c -o old
            bolt-web-cli instrument old -o new --json"
        ));
        assert_eq!(sandbox.run("./new"), sandbox.run("./old"), "{flags}");
        let reasons = listing["functions"].as_array().unwrap().iter().filter_map(|it| it["skipped"].as_str());
        (reasons.filter(|reason| reason.contains("V8")).count(), listing["moved_functions"].as_u64().unwrap())
    };
    // With no index that is understood, only the functions that something calls can be trusted.
    let (none, fewer) = instrumented("-DWORDS=40");
    let (all, more) = instrumented("-DWORDS=3");
    assert!(none == 0 && all == 1201 && more >= fewer + 2, "{none} {all} {fewer} {more}");
    assert_eq!(instrumented("-DWORDS=8 -DSHUFFLED"), (all, more));
    assert_eq!(instrumented("-DWORDS=3 -DBROKEN"), (none, fewer));
}

#[test]
fn traps_that_nothing_leads_to_do_not_split_a_function() {
    let sandbox = sandbox!();
    let body = "test %edi, %edi; jnz 1f; ret; int3; ud2; ud2; int3; ud2; 1: push %rax; call getpid; pop %rax; jmp 2f";
    let functions = |traps: &str| {
        sandbox.write("main.s", format!(".globl main; main: {}; 2: xor %eax, %eax; ret\n", body.replace("ud2", traps)));
        let listing = sandbox.json("gcc -s -z noexecstack main.s -o old; bolt-web-cli instrument old -o new --json");
        sandbox.run("./new");
        listing["functions"].as_array().unwrap().len()
    };
    assert_eq!(functions("ud2"), functions("int3"));
}

#[test]
fn functions_are_found_between_zeros_and_what_is_not_found_is_reported() {
    let sandbox = sandbox!();
    let functions = ".rept 19; .balign 16, 0; 1: call 1f; ret; .endr; .balign 16, 0; 1: call getpid; ret";
    sandbox.write("main.s", format!(".globl main; main: xor %eax, %eax; ret; {functions}; .fill 9000, 1, 0x06; ret\n"));
    let listing = sandbox.json("gcc -s -z noexecstack main.s -o old; bolt-web-cli instrument old -o new --json");
    let callers =
        listing["functions"].as_array().unwrap().iter().filter(|it| it["size"] == 6 && it["skipped"].is_null());
    assert_eq!((callers.count(), &listing["unknown_bytes"]), (20, &9001.into()));
    assert!(listing["warnings"][0].as_str().unwrap().contains("no function was found in 9 kB"));
}

#[test]
fn an_interpreter_that_is_resumed_from_outside_is_counted() {
    let sandbox = sandbox!();
    for flags in ["", "-fno-pie -no-pie"] {
        sandbox.run(&format!("rm -rf profiles; gcc -O2 {flags} $TESTS/cases/x86_label_from_outside.c -o old"));
        sandbox.run("bolt-web-cli instrument old -o new; ./new");
        let report = sandbox.report("old");
        let interpreter = report["functions"].as_array().unwrap().iter().find(|it| it["name"] == "interpret").unwrap();
        assert!(interpreter["blocks"].as_array().unwrap().iter().any(|block| block["count"] == 1000), "{interpreter}");
    }
}

#[test]
fn a_function_with_serialize_moves() {
    let sandbox = sandbox!();
    sandbox.write("main.c", r#"int main(int count, char **) { if (count > 1) __asm__(".byte 0x0f, 0x01, 0xe8"); }"#);
    let listing = sandbox.json("gcc main.c -o old; bolt-web-cli instrument old -o new --json");
    assert_eq!(listing["skipped_functions"], 0);
}

#[test]
fn a_long_run_of_traps_takes_no_longer_than_its_size() {
    let sandbox = sandbox!();
    sandbox.write("main.s", ".globl main; main: xor %eax, %eax; ret; .rept 100000; ud2; .endr; .byte 6\n");
    sandbox.run("gcc -s -z noexecstack main.s -o old; ulimit -t 20; bolt-web-cli instrument old -o new; ./new");
}

#[test]
fn a_warm_fragment_belongs_to_its_function() {
    let sandbox = sandbox!();
    let fragment = ".type main.warm, @function; main.warm: 1: ret; 2: ret; 3: ret; .size main.warm, 3";
    let main = ".globl main; .type main, @function; main: xor %eax, %eax; jz 2f; js 3f; jmp 1f; .size main, . - main";
    sandbox.write("main.s", format!("{main}; .type other, @function; other: ret; .size other, 1; {fragment}\n"));
    sandbox.run("gcc -z noexecstack main.s -o old; bolt-web-cli instrument old -o new; ./new");
    let report = sandbox.report("old");
    let named = |name| report["functions"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(
        (&named("main.warm")["part_of"], &named("main.warm")["instructions"]),
        (&named("main")["address"], &1.into())
    );
}

#[test]
fn an_interpreter_moves_although_a_label_follows_a_call() {
    let sandbox = sandbox!();
    let body = "push %rax; .rept 5; call getpid; .endr; 1: pop %rax";
    let leave =
        "lea 2f(%rip), %rcx; lea 1b(%rip), %rsi; test %rsp, %rsp; cmovz %rsi, %rcx; jmp *%rcx; 2: xor %eax, %eax; ret";
    sandbox.write("main.s", format!(".globl main; main: .cfi_startproc; {body}; {leave}; .cfi_endproc\n"));
    let listing = sandbox.json("gcc -z noexecstack main.s -o old; bolt-web-cli instrument old -o new --json; ./new");
    assert_eq!(listing["skipped_functions"], 0);
}
