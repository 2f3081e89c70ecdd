//! Files that would break once rewritten are refused, by what they hold.

use bolt_web_tests::{Cpu, Sandbox, sandbox};

/// Both commands must give the same reason.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, file: &str, reason: &str) {
    sandbox.write("weights.fdata", "0 [unknown] 0 1 _start 0 0 5\n");
    for command in ["instrument input", "optimize input weights.fdata"] {
        let complaint = sandbox.refusal(&format!("cat {file} > input; bolt-web-cli {command} -o new"));
        assert!(complaint.contains(reason), "{command}, {file}: {complaint}");
    }
}

fn note(owner: &str, first_word: u32) -> String {
    let size = owner.len() + 1;
    format!(
        r#".section .note.tag, "a", %note; .balign 4; .long {size}, 4, 1; .asciz "{owner}"; .balign 4; .long {first_word}"#
    )
}

#[test]
fn another_systems_program_is_refused() {
    let sandbox = sandbox!();
    let build = |cpu: Cpu, more: &str, flags: &str| {
        sandbox
            .write("main.s", format!(".globl _start; _start: nop; nop; nop; nop; nop; nop; nop; nop; ret; {more}\n"));
        sandbox.run(&format!("{} -nostdlib -z noexecstack main.s {flags} -o old", cpu.tool("gcc")));
    };
    for cpu in Cpu::ALL {
        for system in ["FreeBSD", "NetBSD", "OpenBSD", "DragonFly"] {
            build(cpu, &note(system, 1), "-shared");
            assert_refused(&sandbox, "old", &format!("is for {system}"));
        }
    }
    build(Cpu::X86_64, &note("GNU", 1), "-static");
    assert_refused(&sandbox, "old", "is for GNU Hurd");
    for (system, path) in
        [("FreeBSD", "/libexec/ld-elf.so.1"), ("NetBSD", "/usr/libexec/ld.elf_so"), ("OpenBSD", "/usr/libexec/ld.so")]
    {
        build(Cpu::X86_64, "", &format!("-Wl,--dynamic-linker={path}"));
        assert_refused(&sandbox, "old", &format!("is for {system}"));
    }
    build(Cpu::X86_64, &note("GNU", 0), "-static");
    sandbox.run("bolt-web-cli instrument old -o new");
    for system in ["FreeBSD", "Solaris"] {
        sandbox.run(&format!("elfedit --output-osabi {system} old"));
        assert_refused(&sandbox, "old", &format!("is for {system}"));
    }
}

#[test]
fn valgrinds_tools_are_refused_but_not_its_other_files() {
    let sandbox = sandbox!();
    for tool in ["none", "memcheck"] {
        assert_refused(&sandbox, &format!("/usr/libexec/valgrind/{tool}-amd64-linux"), "Valgrind tool");
    }
    assert_refused(&sandbox, "/usr/libexec/valgrind/vgpreload_core-amd64-linux.so", "Valgrind tool");
    for file in ["bin/valgrind.bin", "libexec/valgrind/vgpreload_memcheck-amd64-linux.so"] {
        sandbox.run(&format!("bolt-web-cli instrument /usr/{file} -o new"));
    }
}

#[test]
fn a_crypto_module_that_checks_itself_is_refused() {
    const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";
    let sandbox = sandbox!();
    for (file, name) in [("freebl3", "freebl"), ("freeblpriv3", "freebl"), ("softokn3", "softokn")] {
        assert_refused(&sandbox, &format!("{LIBRARIES}/lib{file}.so"), &format!("NSS's {name}"));
    }
    for (source, name) in [
        (r#"const char *OSSL_provider_init(void) { return "provider=fips,fips=yes"; }"#, "OpenSSL's FIPS provider"),
        (r#"const char *self_test(void) { return "FIPS integrity test"; }"#, "BoringSSL"),
    ] {
        sandbox.write("module.c", source);
        sandbox.run("gcc -shared -fPIC -s module.c -o old");
        assert_refused(&sandbox, "old", name);
    }
    for file in ["libnss3.so", "libcrypto.so.3", "ossl-modules/legacy.so"] {
        sandbox.run(&format!("bolt-web-cli instrument {LIBRARIES}/{file} -o new --mode calls"));
    }
}
