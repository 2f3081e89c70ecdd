//! Language runtimes are recognised by their strings and symbols.

use bolt_web_tests::sandbox;

const MARKERS: [(&str, &str); 4] = [
    ("Go", "runtime: g0 stack ["),
    ("OCaml", "OCAMLRUNPARAM"),
    ("Haskell", r#"("GHC RTS", "YES")"#),
    ("Dart", "_kDartVmSnapshotInstructions"),
];

#[test]
fn a_program_with_a_runtimes_string_or_export_is_refused() {
    let sandbox = sandbox!();
    let strings = MARKERS.map(|(name, text)| (name, format!(r#"const char text[] = "\0" {text:?};"#)));
    let exports = [("OCaml", "int camlList__frametable;".into()), ("Haskell", "int stg_ap_p_fast;".into())];
    for (name, source) in strings.into_iter().chain(exports) {
        sandbox.write("main.c", source + "int main(void) {}");
        let complaint = sandbox.refusal("gcc -rdynamic main.c -o old; bolt-web-cli instrument old -o new");
        assert!(complaint.contains(&format!("{name} program")), "{complaint}");
    }
}

#[test]
fn bolt_web_itself_holds_none_of_those_strings() {
    let sandbox = sandbox!();
    for text in MARKERS.map(|(_, text)| text).into_iter().chain(["InterpreterEntryTrampoline"]) {
        let count = |text: &str| sandbox.run(&format!("grep -caF '{text}' $(command -v bolt-web-cli) || true"));
        assert_eq!(count(text).trim(), "0", "{text}");
    }
    sandbox.run("grep -qaF 'looks up its own program counters' $(command -v bolt-web-cli)");
}

#[test]
fn a_function_that_a_runtime_knows_by_address_stays() {
    let sandbox = sandbox!();
    for (name, symbol) in [
        ("V8", "Builtins_Abort"),
        ("HotSpot", "SafeFetch32_impl"),
        ("OCaml", "caml_system__code_begin"),
        ("Rust", "_RNvMs2_NtCs1_3std9backtraceNtB5_9Backtrace7capture"),
    ] {
        sandbox.write("main.c", format!("int {symbol}(int x) {{ return x; }} int main(void) {{}}"));
        let listing = sandbox.json("gcc main.c -o old; bolt-web-cli instrument old -o new --json");
        let function = listing["functions"].as_array().unwrap().iter().find(|it| it["skipped"].is_string());
        assert!(function.unwrap()["skipped"].as_str().unwrap().starts_with(name), "{listing}");
    }
}

#[test]
fn a_template_that_dotnet_copies_elsewhere_stays() {
    let sandbox = sandbox!();
    sandbox.write(
        "main.c",
        r#"#include <string.h>
           #include <sys/mman.h>
           const char complaint[] = "CORECLR_PROFILER_PATH was not";
           int template(int x) { return x + 40; }
           int main(void) {
               int (*stub)(int) = memcpy(mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), template, 32);
               return stub(2) != 42;
           }"#,
    );
    sandbox.run("gcc -fno-builtin main.c -o old; bolt-web-cli instrument old -o new; ./new");
    let compiled_ahead = "objcopy --rename-section .text=__managedcode old; bolt-web-cli instrument old -o new";
    assert!(sandbox.refusal(compiled_ahead).contains("Native AOT"));
}
