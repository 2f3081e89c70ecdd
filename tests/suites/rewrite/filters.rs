//! The analysis finds the calls that install a seccomp filter, however they get to the kernel.

use bolt_web_analysis::{Analysis, Image};
use bolt_web_elf::{Elf, RelocationMap};
use bolt_web_isa::for_machine;
use bolt_web_tests::{Cpu, Sandbox, sandbox};

const PRELUDE: &str = r#"#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#if defined __x86_64__
#define RAW(n, a) ({ long r; __asm__ volatile("syscall" : "=a"(r) : "a"((long)n), "D"((long)a) : "rcx", "r11"); r; })
#else
#ifdef __aarch64__
#define RAW(n, a) IN("svc 0", "x8", "x0", n, a)
#else
#define RAW(n, a) IN("ecall", "a7", "a0", n, a)
#endif
#define IN(call, number, first, n, a) ({ register long k __asm__(number) = n, r __asm__(first) = a; \
    __asm__ volatile(call : "+r"(r) : "r"(k)); r; })
#endif
"#;

fn installs_filter(sandbox: &Sandbox, file: &str) -> bool {
    let bytes = sandbox.read(file);
    let elf = Elf::parse(&bytes).unwrap();
    let relocations = RelocationMap::read_loaded(&elf);
    let image = Image::new(&elf, &relocations).unwrap();
    for_machine!(elf.header.machine.0, I => Analysis::of::<I>(&image, &|_, _| ()).unwrap().installs_filter).unwrap()
}

#[test]
fn filters_are_told_from_other_uses_of_prctl_and_syscall() {
    let sandbox = sandbox!();
    let innocent = "prctl(PR_SET_NAME, v) + prctl(PR_GET_SECCOMP, 22) + syscall(SYS_prctl, PR_SET_NAME, v) \
        + syscall(22) + RAW(SYS_prctl, PR_GET_SECCOMP) + close(22) + close(SYS_seccomp) + prctl(n) + syscall(n)";
    let table = [
        ("prctl(PR_SET_SECCOMP, 2, v)", true),
        ("n ? prctl(PR_SET_SECCOMP, 2, v) : prctl(PR_SET_NAME, 2, v)", true),
        ("syscall(SYS_seccomp, 1, 0, v) + 1", true),
        ("syscall(SYS_prctl, PR_SET_SECCOMP, 2, v)", true),
        ("RAW(SYS_seccomp, 1)", true),
        ("RAW(SYS_prctl, PR_SET_SECCOMP)", true),
        (innocent, false),
    ];
    for (call, expected) in table {
        sandbox.write("main.c", format!("{PRELUDE} int main(int n, char **v) {{ return {call}; }}"));
        for cpu in Cpu::ALL {
            for flags in ["-O2", "-O0 -no-pie", "-O2 -fno-plt", "-O2 -static"] {
                sandbox.run(&format!("{} -s {flags} main.c -o program", cpu.tool("gcc")));
                assert_eq!(installs_filter(&sandbox, "program"), expected, "{call} on {cpu:?} with {flags}");
            }
        }
    }
}

#[test]
fn a_rust_program_installs_a_filter_only_if_it_says_so() {
    let sandbox = sandbox!();
    for (option, expected) in [(22, true), (15, false)] {
        let main = format!("std::thread::spawn(|| unsafe {{ prctl(38, 1); prctl({option}, 1) }});");
        sandbox.write("main.rs", format!(r#"extern "C" {{ fn prctl(_: i32, ...) -> i32; }} fn main() {{ {main} }}"#));
        for flags in ["", "-C target-feature=+crt-static"] {
            sandbox.run(&format!("rustc -O -C strip=symbols {flags} main.rs -o program"));
            assert_eq!(installs_filter(&sandbox, "program"), expected, "{option} {flags}");
        }
    }
}
