//! The output does what the original does, also where the profile never went.

use bolt_web_tests::{Cpu, sandbox};

use crate::{assert_same_behaviour, optimize, profiled};

fn check(cpu: Cpu, build: &str) {
    let sandbox = profiled(cpu, build, "edges");
    let result = optimize(&sandbox, "profiles");
    assert!(result["after"]["taken_branches"].as_u64().unwrap() < result["before"]["taken_branches"].as_u64().unwrap());
    assert!(result["retargeted_calls"].as_u64().unwrap() > 0);
    assert_same_behaviour(&sandbox, cpu);
    sandbox.run("bolt-web-cli check new");
}

macro_rules! builds {
    ($($name:ident: $cpu:ident, $build:literal;)*) => {$(
        #[test]
        fn $name() {
            check(Cpu::$cpu, $build);
        }
    )*};
}

builds! {
    stripped: X86_64, "g++ -O2 -s";
    fixed_address_with_branch_marks: X86_64, "g++ -O2 -fno-pie -no-pie -fcf-protection -Wl,-z,ibtplt";
    clang_and_lld: X86_64, "clang++-19 -O2 -fuse-ld=lld -Wl,-z,now";
    lazy_stubs_that_pass_their_index: X86_64, "g++ -O2 -fuse-ld=mold -Wl,-z,lazy";
    aarch64_guarded: AArch64, "aarch64-linux-gnu-g++ -O2 -s -mbranch-protection=standard";
    riscv_stripped: RiscV64, "riscv64-linux-gnu-g++ -O2 -s";
    riscv_unrelaxed: RiscV64, "riscv64-linux-gnu-g++ -O2 -mno-relax";
}

#[test]
fn stock_programs_do_much_that_their_profile_never_saw() {
    let script = "f() { local -A seen; for w in $(echo {a..e}{1..3}); do seen[${w%?}]+=${w#?}; done; echo ${seen[c]}; }
                  trap 'echo caught' USR1; kill -USR1 $$; f; echo $((7 ** 9)); ( echo ${unset?} ) 2>&- || echo failed";
    let runs = [
        ("bash", "-c :", "script"),
        ("perl", "-e 1", r#"-ne 'print join ",", sort map { s/(\w)(\w*)/\U$1\E$2/r } split' script"#),
        ("zstd", "--version", "-19 -c script | ./zstd -d"),
        ("busybox", "true", "awk '{ for (i = 1; i <= NF; i++) n += length($i) } END { print n / NR }' script"),
    ];
    for (name, training, work) in runs {
        let sandbox = sandbox!();
        sandbox.write("script", script);
        sandbox.run(&format!(
            "bolt-web-cli instrument /usr/bin/{name} -o {name}; ./{name} {training}
             bolt-web-cli optimize /usr/bin/{name} profiles -o {name}"
        ));
        assert_eq!(sandbox.run(&format!("./{name} {work}")), sandbox.run(&format!("/usr/bin/{name} {work}")));
    }
}

#[test]
fn a_skipped_function_stays() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2", "edges");
    let is_moved = |options: &str| {
        let listing = sandbox.json(&format!("bolt-web-cli optimize old profiles -o new --json {options}"));
        listing["functions"].as_array().unwrap().iter().any(|it| it["name"] == "main" && it["skipped"].is_null())
    };
    assert!(is_moved("") && !is_moved("--skip 'mai*'"));
    assert_eq!(sandbox.run("./new 5 0"), sandbox.run("./old 5 0"));
}

#[test]
fn the_output_has_no_runtime_and_does_not_depend_on_the_number_of_threads() {
    let sandbox = profiled(Cpu::X86_64, "g++ -O2", "edges");
    sandbox.run(
        "RAYON_NUM_THREADS=1 bolt-web-cli optimize old profiles -o one
         RAYON_NUM_THREADS=5 bolt-web-cli optimize old profiles -o new
         cmp one new
         rm -r profiles; ./new 5 0; test ! -e profiles",
    );
    let writable = |file| sandbox.run(&format!("readelf -lW {file} | grep -c 'LOAD.* RW'"));
    assert_eq!(writable("new"), writable("old"));
    assert!(!sandbox.run("readelf -SW new").contains(".bolt.runtime"));
}
