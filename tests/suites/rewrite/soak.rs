//! A short run of each command in `tests/soak` but CPython's, gcov's and PostgreSQL's.

use bolt_web_tests::sandbox;

fn soak(command: &str) -> String {
    format!(r#"PYTHONDONTWRITEBYTECODE=1 "$TESTS/soak/{command}" "$(command -v bolt-web-cli)""#)
}

#[test]
fn generated_programs_behave_as_before_on_every_cpu() {
    let printed = sandbox!().run(&format!("{} work --programs 3", soak("csmith")));
    assert_eq!(printed.matches("3 programs, seeds 1 to 3, 0 differ").count(), 3, "{printed}");
}

#[test]
fn the_sweep_accounts_for_every_elf_file() {
    let sandbox = sandbox!();
    sandbox.run("mkdir -p files/more; cd files; cp /bin/true /usr/lib/x86_64-linux-gnu/crt1.o more");
    sandbox.run("cd files; ln more/true same; ln -s /bin/false link; echo text >text");
    let printed = sandbox.run(&format!("{} files", soak("sweep")));
    assert!(printed.contains("1  this is an object file"), "{printed}");
    assert!(printed.contains("2 files: 1 instrumented, 1 refused, 0 faults"), "{printed}");
}

#[test]
fn the_assembly_of_gmp_and_glibc_computes_as_before() {
    let printed = sandbox!().run(&format!("{} gmp.sh ls", soak("programs")));
    assert!(printed.starts_with("1 programs and 1 workloads") && printed.ends_with(" 0 differences\n"), "{printed}");
}
